"""The ask-and-tell loop."""

import os
import warnings
from collections.abc import Callable
from functools import partial
from itertools import compress
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastmocu import _checks, _saving, _storage, _tuning
from fastmocu._goals.accepting import accepted
from fastmocu._goals.audit import Draw
from fastmocu._goals.report import Report
from fastmocu._goals.sentences import FOLLOWED_UP
from fastmocu._labels.classes import as_array, told_labels, warn_of_new_classes
from fastmocu._loss import Loss
from fastmocu._progress import Progress
from fastmocu._sampling import evenly
from fastmocu._select import box
from fastmocu._select.choose import all_scores, choose, distinct_picks
from fastmocu._select.request import Request, Selection
from fastmocu._select.scorer import Scoring
from fastmocu._types import Floats, Ints, Mask, Seed
from fastmocu.criteria import Criterion, Find, _resolve
from fastmocu.models import _evidence
from fastmocu.models._base import Knowledge, Model, Outline
from fastmocu.models._figure import figure_of
from fastmocu.models._particles import Particles


class History(NamedTuple):
    """The labels that a learner holds, oldest first, and the MOCU after the `tell` of each."""

    indices: Ints
    labels: NDArray[Any]
    mocu: Floats


class _Setup(NamedTuple):
    """What a learner keeps for as long as its model has the same rows and classes."""

    outline: Outline
    own_loss: Loss | None
    criterion: Criterion  # the one that is scored by, for now
    loss: Loss
    scoring: Scoring[Any]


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
        Whether a candidate can be labelled again, as a noisy experiment can be repeated. If not, a
        model of features asks copies of a row that is labelled, skipped or in the same batch last.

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
        outline = self._model._outline
        self._repeats, self._tuning = _checks.flag(repeats, "repeats"), _tuning.current()
        self._costs = _checks.query_costs(query_costs, outline.n_candidates)
        if loss is not None and outline.is_open:
            raise ValueError("loss needs fixed classes: give the model their number or their list")
        self._model._loss(cast(Any, loss), self._criterion, self._model._knowledge)
        self._loss_matrix = None if loss is None else np.array(loss, np.float64)
        self._latest: _Setup | None = None
        self._setup(self._model._knowledge)
        self._warned = False
        self._asked: set[int] = set()  # `report` trusts the order of these rows alone
        self._halved: tuple[Any, Floats] | None = None  # a fit, and what half its labels predict

    def _setup(self, knowledge: Knowledge[Any]) -> _Setup:
        model, (_, fit, outline) = self._model, knowledge
        key = outline, model._own_loss(fit), model._criterion_now(self._criterion, knowledge)
        if self._latest is None or self._latest[:3] != key:
            loss = model._loss(self._loss_matrix, self._criterion, knowledge)
            scoring = model._scoring(fit, key[2], loss, self._rng, self._tuning)
            self._latest = _Setup(*key, loss, scoring)
        return self._latest

    @property
    def _scoring(self) -> Scoring[Any]:
        return self._setup(self._model._knowledge).scoring

    def _all_costs(self) -> Floats | None:
        """Rows that were added without a cost have the mean of the others."""
        costs, n = self._costs, self._model._outline.n_candidates
        if costs is None or len(costs) == n:
            return costs
        return np.r_[costs, np.full(n - len(costs), costs.mean())]

    @property
    def model(self) -> Any:
        """The model, as updated so far."""
        return self._model

    @property
    def mocu(self) -> float:
        """The Bayes classifier's expected excess loss. For when to stop, see `report`."""
        return self._scoring.mocu(self._model._fit.posterior)

    @property
    def history(self) -> History:
        """Copies of the `indices` and `labels` told so far, and the `mocu` after each `tell`."""
        log, audit = self._model._knowledge.labels, self._model._audit
        rows, labels, mocu = log.rows, self._model._as_told(log), log.mocu
        if not len(audit.answered):
            return History(rows, labels, mocu)
        order = np.insert(
            np.arange(len(log)), audit.places, len(log) + np.arange(len(audit.places))
        )
        labels = as_array([*labels.tolist(), *audit.labels])
        return History(
            np.r_[rows, audit.answered][order], labels[order], np.r_[mocu, audit.mocu][order]
        )

    @property
    def audited(self) -> Ints:
        """A copy of the positions that `audit` has drawn, in order, labelled or not."""
        return self._model._audit.rows

    @property
    def skipped(self) -> Ints:
        """A copy of the positions that are skipped, in increasing order."""
        return self._model._knowledge.labels.skipped.copy()

    @property
    def points(self) -> Floats:
        """The candidates as an array [N, D], in the user's units, wherever `propose` works."""
        self._model._inputs().n_inputs()  # refuses a model whose candidates are not points
        return self._model._points(np.arange(self._model._outline.n_candidates))

    def scores(self) -> Floats:
        """Every candidate's score, labelled or not."""
        setup = self._setup(self._model._knowledge)
        parts = self._model._posteriors(getattr(setup.criterion, "label", None))
        return np.concatenate([all_scores(setup.scoring, part, self._progress) for part in parts])

    def ask(
        self,
        batch_size: int = 1,
        *,
        batch_rule: str = "greedy",
        exclude: ArrayLike | None = None,
        pending: ArrayLike | None = None,
    ) -> Selection:
        """The candidates to label next; see `fastmocu.select`.

        Only the random state changes, so a pick can be ignored. Pass the picks that are still out
        as `pending`, and the new ones will not repeat what those are going to teach.
        """
        n, warn = self._model._outline.n_candidates, not self._model._agreement_is_learned()
        open_, waiting = self._open(), _checks.positions_or_mask(pending, "pending", n)
        if open_ is not None and len(waiting):  # the answer has come for those that are closed
            waiting = waiting[open_[waiting]]
        open_ = _checks.open_candidates(exclude, n, open_)
        request = Request.checked(
            n, batch_size, batch_rule, open_, self._rtol, self._all_costs(), self._tuning, waiting
        )
        setup = self._setup(self._model._knowledge)
        focus = self._model._focus(request, self._repeats, getattr(setup.criterion, "label", None))
        posterior, request, rows, copies, closed = focus
        pick = partial(
            choose, setup.scoring, posterior, rng=self._rng, shown=self._progress, warn=warn
        )
        picks = pick(request) if copies is None else distinct_picks(pick, request, copies, closed)
        picks = picks if rows is None else Selection(rows[picks.indices], picks.scores, picks.stuck)
        self._asked.update(picks.indices.tolist())
        return picks

    def propose(
        self,
        bounds: ArrayLike,
        batch_size: int = 1,
        *,
        pending: ArrayLike | None = None,
        allowed: Callable[[Floats], ArrayLike] | None = None,
    ) -> Floats:
        """The points to try next anywhere in a box, as an array [batch_size, D].

        Only the random state changes. Record a trial, there or elsewhere, by
        ``tell(add(point), label)``. After ``skip(add(point))`` that point's surroundings are left
        alone. `query_costs` play no part.

        Parameters
        ----------
        bounds : array_like, [D, 2]
            A pair (low, high) for each input. Equal ends hold an input fixed. An input of
            numbered categories takes their values, if any is in its range.
        batch_size : int
        pending : array_like, [n, D], optional
            Points whose trials are under way. They count as the earlier picks of the batch.
        allowed : callable, optional
            Maps points [n, D] to n booleans, and so limits the search to a part of the box. For a
            mixture, leave out the last component, and allow the sums up to 1.

        Examples
        --------
        >>> import numpy as np, fastmocu as fm
        >>> learner = fm.Learner(fm.models.GaussianProcess(np.linspace(0, 1, 9)[:, None], 2))
        >>> point = learner.propose([(0.2, 0.8)])
        >>> learner.tell(learner.add(point), [1])
        """
        model, size = self._model, _checks.count(batch_size, "batch_size")
        inputs = model._inputs()
        limits = box.checked_bounds(bounds, inputs.n_inputs())
        waiting = box.checked_points(pending, len(limits), inputs.columns)
        _, _, criterion, loss, _ = self._setup(model._knowledge)
        # A scoring of its own leaves the pool's caches as they are.
        scoring = model._scoring(model._fit, criterion, loss, self._rng, self._tuning)

        def score(points: Floats) -> Floats:
            return all_scores(scoring, model._posterior_at(points), self._progress)

        def pick(points: Floats, size: int) -> Ints:
            every, warn = np.r_[points, waiting], not model._agreement_is_learned()
            n, last = len(every), np.arange(len(points), len(every))
            request = Request.checked(n, size, "greedy", None, self._rtol, None, self._tuning, last)
            posterior = model._posterior_at(every)
            return choose(scoring, posterior, request, self._rng, self._progress, warn).indices

        skipped = model._points(self.skipped)
        known = None if allowed is None else model._points(evenly(model._outline.n_candidates, 512))
        search = box.Search(limits, score, pick, waiting, skipped, inputs.levels(), allowed, known)
        return search.best_points(size, self._rng)

    def add(self, X: Any, *, query_costs: ArrayLike | None = None) -> Ints:
        """Take new candidates, and return their positions.

        Unless the model was given targets, they become targets too, each of the mean weight.

        Parameters
        ----------
        X
            Feature rows, bin numbers, or probabilities under the model's samples.
        query_costs : array_like, optional
            Their costs, if the learner has costs. The default is the mean of those.

        Examples
        --------
        >>> import fastmocu as fm
        >>> learner = fm.Learner(fm.models.GaussianProcess([[0.0], [1.0], [3.0]]))
        >>> learner.add([[2.0], [0.5]])
        array([3, 4])
        """
        model, costs = self._model, self._all_costs()
        if query_costs is not None and costs is None:
            raise ValueError("query_costs was given, but this learner was made without any")
        n = model._outline.n_candidates
        if getattr(X, "shape", (1,))[:1] == (0,) or (isinstance(X, list | tuple) and not X):
            return np.empty(0, np.int64)
        with Progress(self._progress) as progress:
            after = model._added(X, progress)
        if query_costs is not None:
            costs = np.r_[costs, _checks.query_costs(query_costs, after.outline.n_candidates - n)]
        model._knowledge, self._costs = after, costs
        return np.arange(n, after.outline.n_candidates)

    def skip(self, indices: ArrayLike) -> None:
        """Set aside candidates that cannot be answered. They remain targets.

        They are not asked again until `forget` reopens them or `tell` labels them. With a
        Gaussian process, rows like them are asked less.
        """
        labels, _, outline = knowledge = self._model._knowledge
        rows = _checks.positions(indices, "indices", outline.n_candidates)
        skipping = labels.with_skipped(np.union1d(labels.skipped, rows))
        self._model._knowledge = knowledge._replace(labels=skipping)

    def tell(self, indices: ArrayLike, labels: ArrayLike) -> None:
        """Update the model with one label or several, for any candidates and in any order.

        If one label is refused, none is taken. After Ctrl-C, `history` shows whether all or none
        were.
        """
        model = self._model
        rows = _checks.positions(indices, "indices", model._outline.n_candidates)
        told = told_labels(labels)
        if len(told) != len(rows):
            raise ValueError(f"got {len(rows)} indices but {len(told)} labels")
        if not told:
            return
        self._refuse_repeats(rows)
        if model._audit.draws and (drawn := np.isin(rows, self.audited)).any():
            self._tell_with_audit(rows, told, drawn)
            return
        with Progress(self._progress, model._QUICKER_FIT) as progress:
            after = model._told(rows, told, progress)
        try:
            self._record_mocu(after, len(rows))
        except KeyboardInterrupt:
            model._knowledge = after  # the labels matter more than the MOCU, which stays NaN
            raise
        model._knowledge = after
        self._warn()

    def _record_mocu(self, after: Knowledge[Any], count: int) -> float:
        mocu = self._setup(after).scoring.mocu(after.fit.posterior)
        after.labels.record_mocu(count, mocu)
        return mocu

    def _tell_with_audit(self, rows: Ints, told: list[Any], drawn: Mask) -> None:
        """Keep the labels of the `drawn` rows from the model, and give it the others."""
        model, after = self._model, self._model._knowledge
        labels = model._checked_labels(told)
        if model._outline.is_open:
            warn_of_new_classes(self.history.labels.tolist(), list(compress(labels, drawn)))
        places = len(after.labels) + np.cumsum(~drawn)[drawn]
        if own := list(compress(labels, ~drawn)):
            with Progress(self._progress, model._QUICKER_FIT) as progress:
                after = model._told(rows[~drawn], own, progress)
        mocu = self._record_mocu(after, len(own))
        audit = model._audit.with_labels(rows[drawn], list(compress(labels, drawn)), places, mocu)
        log = after.labels.with_skipped(np.setdiff1d(after.labels.skipped, rows))
        model._knowledge, model._audit = after._replace(labels=log), audit
        self._warn()

    def forget(self, indices: ArrayLike) -> None:
        """Withdraw every label and skip of these candidates, which reopens any not in an audit."""
        model = self._model
        log, _, outline = knowledge = model._knowledge
        rows = _checks.positions(indices, "indices", outline.n_candidates)
        known = np.isin(rows, np.r_[log.rows, log.skipped, model._audit.answered])
        _checks.refuse(~known, rows, "indices", "it has no label to forget, and is not skipped")
        log, gone = log.with_skipped(np.setdiff1d(log.skipped, rows)), np.isin(log.rows, rows)
        after = knowledge._replace(labels=log)
        if gone.any():
            with Progress(self._progress, model._QUICKER_FIT) as progress:
                after = model._forgotten(log.where(gone), log.where(~gone), progress)
        model._knowledge, model._audit = after, model._audit.without(rows, gone)
        self._warn()

    def audit(self, n: int) -> Ints:
        """Draw n more rows at random, from those that are neither labelled nor skipped.

        `tell` their labels as usual. The model does not learn from them, and `ask` never returns
        them: they are what `report` and `accept` rest on. One that is skipped, or passed over,
        counts as the worst that it could be, and so widens the intervals.

        Examples
        --------
        >>> import numpy as np, fastmocu as fm
        >>> x = np.linspace(0, 1, 1000)
        >>> learner = fm.Learner(fm.models.GaussianProcess(x[:, None]), seed=0)
        >>> learner.tell(np.arange(0, 1000, 40), x[::40] > 0.3)
        >>> rows = learner.audit(200)
        >>> learner.tell(rows, x[rows] > 0.3)
        >>> learner.report().accuracy.low > 0.9, len(learner.accept(0.95)) > 700
        (True, True)
        """
        model, n = self._model, _checks.count(n, "n", 0)
        _evidence.has_classes(model)
        log, _, outline = model._knowledge
        closed = np.unique(np.r_[log.rows, log.skipped, self.audited])
        draw = Draw(closed[:0], outline.n_candidates, closed)
        open_ = np.flatnonzero(draw.population(outline.n_candidates))
        if n > len(open_):
            raise ValueError(f"n is {n}, but only {len(open_):,} rows are left to audit")
        rows = self._rng.choice(open_, n, replace=False)
        if n:
            model._audit = model._audit.with_draws(
                [*model._audit.draws, draw._replace(rows=rows.copy())]
            )
        return rows

    def report(self, level: float = 0.95) -> Report:
        """How good the predictions are, how common each class is, and whether to stop.

        Each interval holds with the chance `level` even if the model is wrong, and however often
        you look and `audit` more. With no audit they are as wide as they must be. They assume that

        - rows labelled after an audit were not chosen by its answers, as those of `ask` are not;
        - for numbers, no prediction is off by much more than the audit's worst;
        - under `Find`, for the share found, the model ranks rows better than chance.

        It is about the pool, whatever the targets. The advice on stopping costs one more fit.
        """
        log, audit = self._model._knowledge.labels, self._model._audit
        asked = np.isin(log.rows, list(self._asked))
        report = self._report(level, _evidence.Course(log.shuffled_within_tells(), asked))
        if len(audit.places) and not asked[audit.places[0] :].all():
            report._text = (*report._text[:-1], FOLLOWED_UP, report._text[-1])
        return report

    def _report(
        self, level: float, course: _evidence.Course, name: Callable[[Any], Any] = lambda y: y
    ) -> Report:
        """`name` shows a label."""
        level, loss = _checks.level(level, "level"), self._setup(self._model._knowledge).loss
        sought = self._criterion.label if isinstance(self._criterion, Find) else None

        def earlier() -> Floats:
            if self._halved is None or self._halved[0] is not self._model._fit:
                with Progress(self._progress) as progress:
                    predictions = _evidence.with_half(self._model, course.order, progress)
                self._halved = self._model._fit, predictions
            return self._halved[1]

        return _evidence.report_of(
            self._model, loss, self.mocu, level, course, sought, earlier, name
        )

    def accept(self, precision: float = 0.95, level: float = 0.95) -> Ints:
        """As many unlabelled rows as the `audit` can vouch for, which may be none.

        With the chance `level`, at least `precision` of their predictions are right, on the
        terms of `report`. They are positions in the pool, so if the model has targets of its own,
        pass the pool to `predict`.
        """
        model, level = self._model, _checks.level(level, "level")
        if not 0 < _checks.number(precision, "precision") <= 1:
            raise ValueError(f"precision is a share above 0, such as 0.95, not {precision}")
        if not _evidence.has_classes(model):
            raise TypeError("a number is never exactly right. Use predict_interval, or a threshold")
        loss = self._setup(model._knowledge).loss
        evidence = _evidence.of_classes(model, loss, _evidence.Course.unknown(model))
        return accepted(evidence, float(precision), 1 - level)

    def suspects(self) -> Ints:
        """Every labelled row, with the one whose label the others make least likely first.

        Audit rows come last: correcting only those that the model doubts would flatter it.

        Examples
        --------
        >>> import numpy as np, fastmocu as fm
        >>> learner = fm.Learner(fm.models.GaussianProcess(np.arange(12.0)[:, None], 2))
        >>> learner.tell(np.arange(12), [0, 0, 1, 0, 0, 0, 1, 1, 1, 1, 1, 1])
        >>> int(learner.suspects()[0])
        2
        """
        rows = self._model._knowledge.labels.rows
        if len(rows):
            rows = rows[np.argsort(self._model._left_out_chances(), kind="stable")]
        rows = np.r_[rows, self._model._audit.answered]
        return rows[np.sort(np.unique(rows, return_index=True)[1])]

    def predict_proba(self, X: Any = None) -> Floats:
        """Posterior mean class probabilities, [n, C], of new inputs or else of the targets."""
        return self._model._predict_proba(X)

    def predict(self, X: Any = None) -> NDArray[Any]:
        """The labels, numbers or actions of least expected loss. A tie goes to the first class."""
        return self._model._predict(X, self._setup(self._model._knowledge).loss)

    def predict_interval(self, X: Any = None, level: float = 0.9) -> tuple[Floats, Floats]:
        """The ends between which a new measurement of each row lies, with the chance `level`.

        It is for `GaussianRegression`, and in the user's units even if there is a threshold.

        Examples
        --------
        >>> import fastmocu as fm
        >>> learner = fm.Learner(fm.models.GaussianRegression([[0.0], [1.0], [2.0], [3.0]]))
        >>> learner.tell([0, 1, 3], [10.2, 11.9, 16.1])
        >>> low, high = learner.predict_interval([[2.0]])
        >>> bool(low[0] < 14 < high[0])
        True
        """
        low, high = self._model._interval(X, _checks.level(level, "level")).T.copy()
        return low, high

    def plot(self, bounds: ArrayLike | None = None) -> Any:
        """A Matplotlib figure of the prediction, its uncertainty and the trials so far.

        It is for a model of one or two inputs, and needs the `plot` extra. `bounds` are as for
        `propose`, and default to the range of the pool.
        """
        return figure_of(self, bounds)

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
        options = _saving.Options(
            self._repeats, self._rtol, self._loss_matrix, self._all_costs(), self._progress
        )
        saved = _saving.Saved(
            self._model,
            self._criterion,
            options,
            self._rng,
            self._warned,
            np.array(sorted(self._asked), np.int64),
        )
        _saving.write(path, saved)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        *,
        probs: Any = None,
        targets: Any = None,
        likelihood: Any = None,
        goal: Any = None,
    ) -> "Learner":
        """A learner that goes on as the saved one would have. No code in the file is run.

        Parameters
        ----------
        path : str or path
            A file written by `save`, in this or any earlier release.
        probs, targets : optional
            The pools of a `Particles` model, or the features of a Gaussian process, if they were
            outside memory. Each is checked against the fingerprint in the file.
        likelihood, goal : callable, optional
            The functions of a `Parametric` model. Each is checked against results in the file.

        Raises
        ------
        ValueError
            If the file is truncated, foreign or newer, or a pool or function is missing or changed.
        """
        given = {"probs": probs, "targets": targets, "likelihood": likelihood, "goal": goal}
        saved = _saving.read(path, given)
        with _storage.damage_reported(path):
            learner = cls(saved.model, saved.criterion, seed=saved.rng, **saved.options._asdict())
        learner._warned, learner._asked = saved.warned, set(saved.asked.tolist())
        return learner

    def _warn(self) -> None:
        if not self._warned and (message := self._model._warning()):
            self._warned = True
            warnings.warn(message, stacklevel=3)

    def _open(self) -> Mask | None:
        """The candidates that can be asked, or None for all."""
        labels, _, outline = self._model._knowledge
        open_ = None if self._repeats else labels.unlabelled(outline.n_candidates)
        if not len(labels.skipped) and not self._model._audit.draws:
            return open_
        closed = np.r_[labels.skipped, self.audited]
        return _checks.open_candidates(closed, outline.n_candidates, open_)

    def _refuse_repeats(self, rows: Ints) -> None:
        if self._repeats:
            return
        labels, _, outline = self._model._knowledge
        open_ = labels.unlabelled(outline.n_candidates)
        seen = set(self._model._audit.answered.tolist())
        for i, row in enumerate(rows.tolist()):
            if row in seen or not open_[row]:
                raise ValueError(
                    f"indices[{i}] is {row}, which is already labelled. To correct its label, "
                    "forget it first; to label it again, make the learner with repeats=True"
                )
            seen.add(row)
