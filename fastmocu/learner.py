"""The ask-and-tell loop."""

import dataclasses
import os
import warnings
from array import array
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastmocu import _checks, _storage
from fastmocu._select.picks import Request, Selection
from fastmocu._types import Floats, Ints, Seed
from fastmocu.criteria import Criterion, _resolve, _resolve_loss
from fastmocu.models._base import Model
from fastmocu.models._dirichlet import DirichletBins
from fastmocu.models._logistic import Logistic
from fastmocu.models._particles import Particles
from fastmocu.models._saved_pool import SavedPool

# By the names that saved files use.
_MODELS: dict[str, type[Model]] = {
    "Particles": Particles,
    "Logistic": Logistic,
    "DirichletBins": DirichletBins,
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
        It is updated in place. An array stands for ``models.Particles(array)``.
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
        self._model = model if isinstance(model, Model) else Particles(model)
        n = self._model._n_candidates
        self._open = None if _checks.flag(repeats, "repeats") else np.ones(n, bool)
        self._costs = _checks.query_costs(query_costs, n)
        self._loss = _resolve_loss(loss, len(self._model._classes), self._criterion)
        self._loss_matrix = None if loss is None else np.array(loss, np.float64)
        self._engine = self._model._engine(self._criterion, self._loss)
        self._codes = {label: code for code, label in enumerate(self._model._outcomes.tolist())}
        self._indices, self._outcomes, self._mocus = array("q"), array("q"), array("d")
        self._warned = False

    @property
    def model(self) -> Any:
        """The model, as updated so far."""
        return self._model

    @property
    def mocu(self) -> float:
        """The Bayes classifier's expected excess loss. Stop when it is small enough."""
        return self._engine.mocu()

    @property
    def history(self) -> History:
        """Copies of the `indices` and `labels` told so far, and the `mocu` after each `tell`."""
        labels = self._model._outcomes[np.array(self._outcomes, np.int64)]
        return History(np.array(self._indices, np.int64), labels, np.array(self._mocus))

    def scores(self) -> Floats:
        """Every candidate's score, labelled or not."""
        return self._engine.scores(self._rng, self._progress)

    def ask(
        self, batch_size: int = 1, *, batch_rule: str = "greedy", exclude: ArrayLike | None = None
    ) -> Selection:
        """The candidates to label next; see `fastmocu.select`.

        Only the random state changes, so a pick can be ignored.
        """
        n = self._model._n_candidates
        open_ = _checks.open_candidates(exclude, n, self._open)
        request = Request.checked(n, batch_size, batch_rule, open_, self._rtol, self._costs)
        return self._engine.select(request, self._rng, self._progress)

    def tell(self, indices: ArrayLike, labels: ArrayLike) -> None:
        """Update the model with one label or several, for any candidates and in any order.

        If one label is refused, none is taken. After Ctrl-C, `history` shows whether all or none
        were.
        """
        positions = _checks.positions(indices, "indices", self._model._n_candidates)
        outcomes = self._encode(labels)
        if len(outcomes) != len(positions):
            raise ValueError(f"got {len(positions)} indices but {len(outcomes)} labels")
        if not outcomes:
            return
        if self._open is not None:
            self._refuse_repeats(positions)
        codes = np.array(outcomes, np.int64)
        restore, start, taken = self._model._checkpoint(positions, codes), len(self._mocus), False
        try:
            self._model._observe(positions, codes)
            self._record(positions, outcomes)
            taken = True
            self._mocus[start:] = array("d", [self._engine.mocu()] * len(outcomes))
        except BaseException as error:
            # Ctrl-C while MOCU is worked out keeps the labels, and leaves NaN in the history.
            if not taken or isinstance(error, Exception):
                restore()
                self._unrecord(positions, start)
            raise
        self._warn()

    def forget(self, indices: ArrayLike) -> None:
        """Withdraw every label told for these candidates, which can then be asked again."""
        positions = _checks.positions(indices, "indices", self._model._n_candidates)
        told, outcomes = np.array(self._indices, np.int64), np.array(self._outcomes, np.int64)
        _checks.refuse(~np.isin(positions, told), positions, "indices", "it has no label to forget")
        gone = np.isin(told, positions)
        if not gone.any():
            return
        kept: list[Any] = [
            array(log.typecode, np.array(log)[~gone].tobytes()) for log in self._logs()
        ]
        open_ = None if self._open is None else self._open.copy()
        if open_ is not None:
            open_[positions] = True
        before = self._logs(), self._open
        restore = self._model._checkpoint(told[gone], outcomes[gone])
        try:
            self._model._retract(told[gone], outcomes[gone])
            (self._indices, self._outcomes, self._mocus), self._open = kept, open_
        except BaseException:
            restore()
            (self._indices, self._outcomes, self._mocus), self._open = before
            raise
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
        indices, labels, mocu = (np.array(log) for log in self._logs())
        criterion: Any = self._criterion
        state = {
            "criterion": {"name": criterion._name, **dataclasses.asdict(criterion)},
            "repeats": self._open is None,
            "rtol": self._rtol,
            "loss": self._loss_matrix,
            "query_costs": self._costs,
            "progress": self._progress,
            "rng": rng,
            "warned": self._warned,
            "history": {"indices": indices, "labels": labels, "mocu": mocu},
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
        model = _MODELS[state["model"]["kind"]]._from_state(state["model"])
        criterion = type(_resolve(state["criterion"].pop("name")))(**state["criterion"])
        generators = {name: getattr(np.random, name) for name in _BIT_GENERATORS}
        bits = generators[state["rng"]["bit_generator"]]()
        bits.state = state["rng"]
        options = ("repeats", "rtol", "loss", "query_costs", "progress")
        learner = cls(
            model, criterion, seed=np.random.Generator(bits), **{k: state[k] for k in options}
        )
        history = state["history"]
        positions = _checks.positions(history["indices"], "indices", model._n_candidates)
        outcomes = _checks.positions(history["labels"], "labels", len(model._outcomes))
        if not positions.shape == outcomes.shape == history["mocu"].shape:
            raise ValueError("the history's arrays differ in length")
        learner._record(positions, outcomes.tolist())
        learner._mocus = array("d", history["mocu"].tolist())
        learner._warned = bool(state["warned"])
        return learner

    def _warn(self) -> None:
        if not self._warned and (message := self._model._warning()):
            self._warned = True
            warnings.warn(message, stacklevel=3)

    def _logs(self) -> tuple["array[Any]", ...]:
        return self._indices, self._outcomes, self._mocus

    def _record(self, positions: Ints, outcomes: list[int]) -> None:
        self._indices.fromlist(positions.tolist())
        self._outcomes.fromlist(outcomes)
        self._mocus.fromlist([np.nan] * len(outcomes))
        if self._open is not None:
            self._open[positions] = False

    def _unrecord(self, positions: Ints, start: int) -> None:
        for log in self._logs():
            del log[start:]
        if self._open is not None:
            self._open[positions] = True

    def _encode(self, labels: Any) -> list[int]:
        if type(labels) in (int, str):
            values = [labels]
        elif type(labels) is np.ndarray and labels.ndim == 1:
            values = labels.tolist()
        elif isinstance(labels, list | tuple):
            values = list(labels)  # NumPy would turn a mix of numbers and strings into strings
        else:
            given = _checks.array(labels, "labels")
            if given.ndim > 1:
                raise ValueError(f"labels must be one label or a flat sequence, not {given.ndim}-D")
            values = given.reshape(-1).tolist()
        return _checks.label_codes(values, "labels", self._codes)

    def _refuse_repeats(self, positions: Ints) -> None:
        assert self._open is not None
        seen = set()
        for i, position in enumerate(positions.tolist()):
            if position in seen or not self._open[position]:
                raise ValueError(
                    f"indices[{i}] is {position}, which is already labelled. To correct its label, "
                    "forget it first; to label it again, make the learner with repeats=True"
                )
            seen.add(position)
