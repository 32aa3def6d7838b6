"""The ask-and-tell loop."""

import dataclasses
import os
import warnings
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastmocu import _checks, _storage, _tuning
from fastmocu._data.classes import told_labels
from fastmocu._labels import Labels
from fastmocu._progress import Progress
from fastmocu._select.choose import all_scores, choose
from fastmocu._select.request import Request, Selection
from fastmocu._types import Floats, Ints, Mask, Seed
from fastmocu.criteria import Criterion, _resolve, _resolve_loss
from fastmocu.models._base import Knowledge, Model
from fastmocu.models._dirichlet import DirichletBins
from fastmocu.models._gaussian_process import GaussianProcess
from fastmocu.models._logistic import Logistic
from fastmocu.models._particles import Particles
from fastmocu.models._saved_pool import SavedPool

# By the names that saved files use.
_MODELS: dict[str, type[Model[Any]]] = {
    "Particles": Particles,
    "Logistic": Logistic,
    "DirichletBins": DirichletBins,
    "GaussianProcess": GaussianProcess,
}
_BIT_GENERATORS = ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")


class History(NamedTuple):
    """The labels that a learner holds, oldest first, and the MOCU after the `tell` of each."""

    indices: Ints
    labels: NDArray[Any]
    mocu: Floats


class Learner:
    """Asks which candidates to label, and updates its model with the answers.

    Parameters
    ----------
    model : a model from `fastmocu.models`, or array_like
        It is updated in place, and holds the labels: a learner on a used model has those told
        before. An array stands for ``models.Particles(array)``.
    criterion, rtol, loss, query_costs, seed, progress
        As for `fastmocu.select`. `loss` also applies to `mocu` and `predict`.
    repeats : bool
        Whether a candidate can be labelled again, as a noisy experiment can be repeated.

    Examples
    --------
    >>> import numpy as np, fastmocu as fm
    >>> x, thresholds = np.linspace(0, 1, 50), np.linspace(0, 1, 200)
    >>> learner = fm.Learner(np.where(x[:, None] > thresholds, 0.9, 0.1), seed=0)
    >>> for _ in range(8):
    ...     pick = learner.ask()
    ...     learner.tell(pick.indices, x[pick.indices] > 0.3)
    >>> bool((learner.predict() == (x > 0.3)).all())
    True
    """

    def __init__(
        self,
        model: Any,
        criterion: str | Criterion = "wmocu",
        *,
        repeats: bool = False,
        rtol: float = 0.0,
        loss: ArrayLike | None = None,
        query_costs: ArrayLike | None = None,
        seed: Seed = None,
        progress: bool | None = None,
    ) -> None:
        self._criterion = _resolve(criterion)
        self._rtol, self._progress = _checks.rtol(rtol), _checks.progress(progress)
        self._rng = _checks.generator(seed)
        self._model: Model[Any] = model if isinstance(model, Model) else Particles(model)
        n = self._model._n_candidates
        self._repeats, self._tuning = _checks.flag(repeats, "repeats"), _tuning.current()
        self._costs = _checks.query_costs(query_costs, n)
        self._loss = _resolve_loss(loss, len(self._model._classes), self._criterion)
        self._loss_matrix = None if loss is None else np.array(loss, np.float64)
        self._scoring = self._model._scoring(self._criterion, self._loss, self._rng, self._tuning)
        self._codes = {label: code for code, label in enumerate(self._model._outcomes.tolist())}
        self._warned = False

    @property
    def model(self) -> Any:
        """The model, as updated so far."""
        return self._model

    @property
    def mocu(self) -> float:
        """The Bayes classifier's expected excess loss. Stop when it is small enough."""
        return self._scoring.mocu(self._model._fit.posterior)

    @property
    def history(self) -> History:
        """Copies of the `indices` and `labels` told so far, and the `mocu` after each `tell`."""
        labels = self._model._knowledge.labels
        return History(labels.rows, self._model._outcomes[labels.outcomes], labels.mocu)

    def scores(self) -> Floats:
        """Every candidate's score, labelled or not."""
        return all_scores(self._scoring, self._model._fit.posterior, self._progress)

    def ask(
        self, batch_size: int = 1, *, batch_rule: str = "greedy", exclude: ArrayLike | None = None
    ) -> Selection:
        """The candidates to label next; see `fastmocu.select`.

        Only the random state changes, so a pick can be ignored.
        """
        n = self._model._n_candidates
        open_ = _checks.open_candidates(exclude, n, self._open())
        request = Request.checked(
            n, batch_size, batch_rule, open_, self._rtol, self._costs, self._tuning
        )
        posterior, warn = self._model._fit.posterior, not self._model._agreement_is_learned()
        return choose(self._scoring, posterior, request, self._rng, self._progress, warn)

    def tell(self, indices: ArrayLike, labels: ArrayLike) -> None:
        """Update the model with one label or several, for any candidates and in any order.

        If one label is refused, none is taken. After Ctrl-C, `history` shows whether all or none
        were.
        """
        model = self._model
        rows = _checks.positions(indices, "indices", model._n_candidates)
        codes = _checks.label_codes(told_labels(labels), "labels", self._codes)
        if len(codes) != len(rows):
            raise ValueError(f"got {len(rows)} indices but {len(codes)} labels")
        if not codes:
            return
        self._refuse_repeats(rows)
        outcomes = np.array(codes, np.int64)
        log = model._knowledge.labels.extended(rows, outcomes)
        with Progress(self._progress) as progress:
            after = Knowledge(log, model._fit_with(rows, outcomes, log, progress))
        try:
            log.record_mocu(len(rows), self._scoring.mocu(after.fit.posterior))
        except KeyboardInterrupt:
            model._knowledge = after  # the labels matter more than the MOCU, which stays NaN
            raise
        model._knowledge = after
        self._warn()

    def forget(self, indices: ArrayLike) -> None:
        """Withdraw every label told for these candidates, which can then be asked again."""
        model = self._model
        rows = _checks.positions(indices, "indices", model._n_candidates)
        log = model._knowledge.labels
        _checks.refuse(~np.isin(rows, log.rows), rows, "indices", "it has no label to forget")
        if not len(rows):
            return
        gone = np.isin(log.rows, rows)
        kept = log.where(~gone)
        with Progress(self._progress) as progress:
            fit = model._fit_without(log.where(gone), kept, progress)
        model._knowledge = Knowledge(kept, fit)
        self._warn()

    def predict_proba(self, X: Any = None) -> Floats:
        """Posterior mean class probabilities, [n, C], of new inputs or else of the targets."""
        return self._model._predict_proba(X)

    def predict(self, X: Any = None) -> NDArray[Any]:
        """The labels with the least expected loss. A tie goes to the first class."""
        utility = self.predict_proba(X)
        if not self._loss.zero_one:
            utility = utility @ self._loss.utility
        return self._model._classes[utility.argmax(axis=1)]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the learner, its model and its labels to one file.

        The file is replaced in one step, so a save that is cut short leaves the old one whole. A
        pool that is on disk or a function is not copied: pass it to `load` again.

        Examples
        --------
        >>> import pathlib, tempfile, fastmocu as fm
        >>> learner = fm.Learner([[0.4, 0.7], [0.3, 0.6]])
        >>> learner.tell(1, 0)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     learner.save(pathlib.Path(folder, "learner.zip"))
        ...     fm.Learner.load(pathlib.Path(folder, "learner.zip")).history.indices
        array([1])
        """
        rng = dict(self._rng.bit_generator.state)
        if rng["bit_generator"] not in _BIT_GENERATORS:
            raise TypeError(f"seed: only NumPy's own generators can be saved, not {self._rng}")
        kind = next(name for name, kind in _MODELS.items() if isinstance(self._model, kind))
        log = self._model._knowledge.labels
        criterion: Any = self._criterion
        state = {
            "criterion": {"name": criterion._name, **dataclasses.asdict(criterion)},
            "repeats": self._repeats,
            "rtol": self._rtol,
            "loss": self._loss_matrix,
            "query_costs": self._costs,
            "progress": self._progress,
            "rng": rng,
            "warned": self._warned,
            "history": {"indices": log.rows, "labels": log.outcomes, "mocu": log.mocu},
            "model": {"kind": kind, **self._model._state()},
        }
        _storage.write(path, state)

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], *, probs: Any = None, targets: Any = None
    ) -> "Learner":
        """A learner that goes on as the saved one would have. No code in the file is run.

        Parameters
        ----------
        path : str or path
            A file written by `save`, in this or any earlier release.
        probs, targets : optional
            The pools of a `Particles` model, if they were on disk or functions. Each is checked
            against the fingerprint in the file.

        Raises
        ------
        ValueError
            If the file is truncated, foreign or newer, or a pool is missing or has changed.
        """
        state = _storage.read(path)
        with _storage.damage_reported(path):
            model = state["model"]
            saved = {name: SavedPool.from_state(p) for name, p in model.get("pools", {}).items()}
        given = {"probs": probs, "targets": targets}
        for name, pool in given.items():
            if pool is not None and name not in saved and not (pool is probs and "probs" in saved):
                raise ValueError(f"{name} was passed, but the saved model has no such pool")
        model["pools"] = {name: pool.source(given.get(name), name) for name, pool in saved.items()}
        with _storage.damage_reported(path):
            return cls._from_state(state)

    @classmethod
    def _from_state(cls, state: _storage.State) -> "Learner":
        saved = state["history"]
        rows, outcomes = (_checks.positions(saved[k], k, 1 << 53) for k in ("indices", "labels"))
        if not rows.shape == outcomes.shape == saved["mocu"].shape:
            raise ValueError("the history's arrays differ in length")
        history = Labels.of(rows, outcomes, saved["mocu"])
        model = _MODELS[state["model"]["kind"]]._from_state(state["model"], history)
        criterion = type(_resolve(state["criterion"].pop("name")))(**state["criterion"])
        generators = {name: getattr(np.random, name) for name in _BIT_GENERATORS}
        bits = generators[state["rng"]["bit_generator"]]()
        bits.state = state["rng"]
        options = ("repeats", "rtol", "loss", "query_costs", "progress")
        learner = cls(
            model, criterion, seed=np.random.Generator(bits), **{k: state[k] for k in options}
        )
        learner._warned = bool(state["warned"])
        return learner

    def _warn(self) -> None:
        if not self._warned and (message := self._model._warning()):
            self._warned = True
            warnings.warn(message, stacklevel=3)

    def _open(self) -> Mask | None:
        """The candidates that can be asked, or None for all."""
        if self._repeats:
            return None
        return self._model._knowledge.labels.unlabelled(self._model._n_candidates)

    def _refuse_repeats(self, rows: Ints) -> None:
        if (open_ := self._open()) is None:
            return
        seen = set()
        for i, row in enumerate(rows.tolist()):
            if row in seen or not open_[row]:
                raise ValueError(
                    f"indices[{i}] is {row}, which is already labelled. To correct its label, "
                    "forget it first; to label it again, make the learner with repeats=True"
                )
            seen.add(row)
