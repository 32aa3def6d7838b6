"""The ask-and-tell loop."""

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastmocu import _checks, _storage
from fastmocu._features.drift import Drift
from fastmocu._goals.goal import Names
from fastmocu._goals.report import Report, Source
from fastmocu._labels.record import Told
from fastmocu._labels.votes import people, person
from fastmocu._saving import learners
from fastmocu._select.request import Selection
from fastmocu._types import Floats, Ints, Seed
from fastmocu.criteria import Criterion, _resolve
from fastmocu.models._base import Model
from fastmocu.models._figure import figure_of
from fastmocu.models._keeper import Keeper
from fastmocu.models._particles import Particles
from fastmocu.models._picker import Options, Picker
from fastmocu.models._tag_predictor import predictor_of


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
        As for `fastmocu.select`. `loss` also applies to `mocu` and `predict`. The criterion may
        also be `Certify`.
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
        chosen, rtol, shown = _resolve(criterion), _checks.rtol(rtol), _checks.progress(progress)
        rng = _checks.generator(seed)
        self._keeper = Keeper(model if isinstance(model, Model) else Particles(model), shown)
        if loss is not None and self._keeper.outline.is_open and not self._keeper.outline.has_tags:
            raise ValueError("loss needs fixed classes: give the model their number or their list")
        costs = _checks.query_costs(query_costs, self._n_rows)
        options = Options(_checks.flag(repeats, "repeats"), rtol, cast(Any, loss), costs, shown)
        self._picker = Picker(self._keeper.model, chosen, options, rng)
        self._predictor = predictor_of(self._keeper, self._picker)
        self._warned = False

    @property
    def _n_rows(self) -> int:
        return self._keeper.outline.n_candidates

    def _positions(self, indices: ArrayLike) -> Ints:
        return _checks.positions(indices, "indices", self._n_rows)

    @property
    def model(self) -> Any:
        """The model, as updated so far."""
        return self._keeper.model

    @property
    def mocu(self) -> float:
        """The Bayes classifier's expected excess loss. For when to stop, see `report`."""
        return self._picker.mocu()

    @property
    def history(self) -> History:
        """Copies of the `indices` and `labels` told so far, and the `mocu` after each `tell`."""
        labels, events = self._keeper.record.labels, self._keeper.record.events
        mocu = np.array([cast(Told, events[label.batch]).mocu for label in labels], np.float64)
        rows = np.array([label.row for label in labels], np.int64)
        return History(rows, self._keeper.values(), mocu)

    @property
    def audited(self) -> Ints:
        """A copy of the positions that `audit` has drawn, in order, labelled or not."""
        return self._keeper.record.audited.copy()

    @property
    def skipped(self) -> Ints:
        """A copy of the positions that are skipped, in increasing order."""
        return np.array(sorted(self._keeper.record.skipped), np.int64)

    @property
    def points(self) -> Floats:
        """The candidates as an array [N, D], in the user's units, wherever `propose` works."""
        return self._picker.points()

    @property
    def sources(self) -> dict[str, Source]:
        """The accuracy of each machine, and of each person of a team, as (estimate, low, high).

        If one's attribute `audited` is true, its ends hold with 95% confidence, on the terms of
        `report`. If not, they are the model's own word.
        """
        return self._picker.goal.sources(self._predictor, 0.95)

    def scores(self) -> Floats:
        """Every candidate's score, labelled or not."""
        return self._picker.scores()

    def ask(
        self,
        batch_size: int = 1,
        *,
        batch_rule: str = "greedy",
        exclude: ArrayLike | None = None,
        pending: ArrayLike | None = None,
        by: str | None = None,
    ) -> Selection:
        """The candidates to label next; see `fastmocu.select`.

        The model does not change, so a pick can be ignored. Pass the picks that are still out as
        `pending`, and the new ones will not repeat what those are going to teach. Under
        `Certify`, a row that was drawn at random is asked again until it is answered or `pending`.

        `by` names the person who will answer. They get the rows where their answer is worth most,
        new ones or second opinions, and none that they have answered.
        """
        request = batch_size, batch_rule, exclude, pending, by if by is None else person(by, "by")
        picks, *events = self._picker.ask(self._predictor, *request)
        self._keeper.note(*events)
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
        size = _checks.count(batch_size, "batch_size")
        return self._picker.propose(bounds, size, pending, allowed)

    def add(
        self,
        X: Any,
        *,
        query_costs: ArrayLike | None = None,
        guesses: Mapping[str, Any] | None = None,
    ) -> Ints:
        """Take new candidates, and return their positions.

        Unless the model was given targets, they become targets too, each of the mean weight.

        Parameters
        ----------
        X
            Feature rows, bin numbers, or probabilities under the model's samples.
        query_costs : array_like, optional
            Their costs, if the learner has costs. The default is the mean of those.
        guesses : dict, optional
            Those of any of the model's machines, for these rows.

        Examples
        --------
        >>> import fastmocu as fm
        >>> learner = fm.Learner(fm.models.GaussianProcess([[0.0], [1.0], [3.0]]))
        >>> learner.add([[2.0], [0.5]])
        array([3, 4])
        """
        n, costs = self._n_rows, self._picker.costs
        if query_costs is not None and costs is None:
            raise ValueError("query_costs was given, but this learner was made without any")
        if getattr(X, "shape", (1,))[:1] == (0,) or (isinstance(X, list | tuple) and not X):
            return np.empty(0, np.int64)
        X = self._predictor.with_guesses(X, guesses)
        self._keeper.add(X, lambda count: _checks.query_costs(query_costs, count))
        if query_costs is not None:
            costs = np.r_[costs, _checks.query_costs(query_costs, self._n_rows - n)]
        self._picker.options = self._picker.options._replace(query_costs=costs)
        return np.arange(n, self._n_rows)

    def skip(self, indices: ArrayLike) -> None:
        """Set aside candidates that cannot be answered. They remain targets.

        They are not asked again until `forget` reopens them or `tell` labels them. With a
        Gaussian process, rows like them are asked less.
        """
        self._keeper.skip(self._positions(indices))

    def tell(
        self, indices: ArrayLike, labels: Any, *, by: str | Sequence[str] | None = None
    ) -> None:
        """Update the model with one label or several, for any candidates and in any order.

        If one label is refused, none is taken. After Ctrl-C, `history` shows whether all or none
        were.

        For a model of tags, they are booleans [n, tags], or a collection of tags for each row.

        `by` is the name of the person who gave them, or one for each label. Different people may
        label one row, and a person's later answer replaces their own.

        Examples
        --------
        >>> import numpy as np, fastmocu as fm
        >>> learner = fm.Learner(fm.models.GaussianProcess(np.arange(6.0)[:, None]))
        >>> learner.tell([0, 5, 5, 5], ["low", "high", "high", "low"], by=["A", "A", "B", "C"])
        >>> str(learner.final_labels()[5])
        'high'
        """
        rows = self._positions(indices)
        told, columns = self._keeper.read(labels, np.ndim(indices) == 0)
        if len(told) != len(rows):
            raise ValueError(f"got {len(rows)} indices but {len(told)} labels")
        names = None if by is None else people(by, rows, self._predictor.machine_names())
        if not told:
            return
        may_repeat = self._picker.options.repeats or names is not None
        if not may_repeat and (i := self._keeper.first_repeat(rows)) is not None:
            raise ValueError(
                f"indices[{i}] is {rows[i]}, which is already labelled. To correct its label, "
                "forget it first; to label it again, make the learner with repeats=True, or for "
                "another person's answer pass by"
            )
        self._keeper.tell(rows, told, self._picker.mocu, names, columns)
        self._warn()

    def forget(self, indices: ArrayLike) -> None:
        """Withdraw every label and skip of these candidates, which reopens any not in an audit."""
        rows = self._positions(indices)
        is_open = np.array([self._keeper.record.is_open(row) for row in rows.tolist()], bool)
        _checks.refuse(is_open, rows, "indices", "it has no label to forget, and is not skipped")
        self._keeper.forget(rows)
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
        n = _checks.count(n, "n", 0)
        self._predictor.check_own_labels()
        draw = self._keeper.record.draw(n, self._n_rows, self._picker.rng)
        if n > len(draw.rows):
            raise ValueError(f"n is {n}, but only {len(draw.rows):,} rows are left to audit")
        if n:
            self._keeper.note(draw)
        return draw.rows.copy()

    def report(self, level: float = 0.95) -> Report:
        """How good the predictions are, how common each class is, and whether to stop.

        Each interval holds with the chance `level` even if the model is wrong, however often you
        look and `audit` more, and whichever rows you label afterwards. With no audit they are as
        wide as they must be. Under `Find`, the share found also counts the rows that `ask` picked,
        and for those assumes that the model ranks rows better than chance.

        It is about the pool, whatever the targets. The advice on stopping costs one more fit.
        """
        return self._picker.goal.report(self._predictor, _checks.level(level, "level"), Names())

    def accept(self, precision: float = 0.95, level: float = 0.95) -> Ints:
        """As many unlabelled rows as the `audit` can vouch for, which may be none.

        With the chance `level`, at least `precision` of their predictions are right, on the
        terms of `report`. They are positions in the pool, so if the model has targets of its own,
        pass the pool to `predict`.
        """
        level = _checks.level(level, "level")
        if not 0 < _checks.number(precision, "precision") <= 1:
            raise ValueError(f"precision is a share above 0, such as 0.95, not {precision}")
        return self._picker.goal.accept(self._predictor, float(precision), level)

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
        rows, chances = self._predictor.left_out()
        rows = rows[np.argsort(chances, kind="stable")]
        is_drawn = np.isin(rows, self._keeper.record.drawn_for_certificate)
        rows = np.r_[rows[~is_drawn], self.history.indices]
        return rows[np.sort(np.unique(rows, return_index=True)[1])]

    def final_labels(self) -> NDArray[Any]:
        """Each row's label if it has one, the audit's included, and otherwise its prediction.

        It is about the pool, whatever the targets. A team's votes give their consensus. Of one
        person's repeated labels, a class is the commonest, with ties going to the latest. Numbers
        give their mean, or with a threshold whether that is above it.

        Examples
        --------
        >>> import numpy as np, fastmocu as fm
        >>> learner = fm.Learner(fm.models.GaussianProcess(np.arange(6.0)[:, None]))
        >>> learner.tell([0, 5], ["low", "high"])
        >>> learner.final_labels().tolist()
        ['low', 'low', 'low', 'high', 'high', 'high']
        """
        return self._predictor.final_labels()

    def predict_proba(self, X: Any = None, guesses: Mapping[str, Any] | None = None) -> Floats:
        """Posterior mean class probabilities, [n, C], of new inputs or else of the targets.

        `guesses` are those of any of the model's machines, for the new inputs.
        """
        return self._predictor.probabilities(self._predictor.with_guesses(X, guesses))

    def predict(self, X: Any = None, guesses: Mapping[str, Any] | None = None) -> NDArray[Any]:
        """The labels, numbers or actions of least expected loss. A tie goes to the first class.

        Tags are booleans [n, tags]. With no `loss`, they are cut where the expected F1 is highest.
        """
        return self._predictor.best(self._predictor.with_guesses(X, guesses))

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
        low, high = self._predictor.interval(X, _checks.level(level, "level")).T.copy()
        return low, high

    def drift(self, X: Any) -> Drift:
        """Whether new rows come from the pool's distribution, and which are unlike the pool.

        What an audit shows is about the pool, so check this before you trust predictions for later
        rows. It compares features, and cannot see labels that have changed their meaning.

        Examples
        --------
        >>> import numpy as np, fastmocu as fm
        >>> pool, new = np.random.default_rng(0).normal(size=(2, 500, 4))
        >>> learner = fm.Learner(fm.models.GaussianProcess(pool))
        >>> learner.drift(new).p_value > 0.01, learner.drift(new + [0, 1, 0, 0]).p_value > 0.01
        (True, False)
        """
        test = self._predictor.drift_test()
        unfamiliar = np.flatnonzero(self._predictor.unfamiliar(test, X))
        return Drift(test.p_value, unfamiliar)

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
        picker, options = (
            self._picker,
            self._picker.options._replace(query_costs=self._picker.costs),
        )
        saved = learners.Saved(self.model, picker.goal.criterion, options, picker.rng, self._warned)
        learners.write(path, saved)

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
        saved = learners.read(path, given)
        with _storage.damage_reported(path):
            learner = cls(saved.model, saved.criterion, seed=saved.rng, **saved.options._asdict())
        learner._warned = saved.warned
        return learner

    def _warn(self) -> None:
        if not self._warned and (message := self._keeper.warning):
            self._warned = True
            warnings.warn(message, stacklevel=3)
