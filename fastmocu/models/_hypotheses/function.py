"""A user's likelihood or goal, whose every result is checked, and its fingerprint in a file."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from fastmocu import _checks, _tuning
from fastmocu._samples.action_costs import ActionCosts
from fastmocu._samples.lazy import LazyProbs
from fastmocu._samples.pool import Pool, open_targets
from fastmocu._sampling import evenly
from fastmocu._types import Floats, Ints
from fastmocu.models._hypotheses.prior import Hypotheses, JointPrior

_CHUNK = 1 << 15  # probabilities per call, so that the function's temporaries stay in the cache
_ROWS, _HYPOTHESES = 96, 101  # of a fingerprint: unequal, so that swapped axes show
_TOLERANCE = 1e-6  # a function may round differently on another machine


def place(where: tuple[int, ...], rows: Floats, values: Hypotheses) -> str:
    """The row and the parameters behind one result, for a message."""
    parameters = ", ".join(f"{name}={array[where[1]]:.6g}" for name, array in values.items())
    return f"at x={rows[where[0]].tolist()} with {parameters}"


class UserFunction:
    """A likelihood or a goal, as `role` says. The first call fixes its number of outcomes."""

    def __init__(self, function: Callable[..., Any], role: str) -> None:
        if not callable(function):
            raise TypeError(f"{role} must be a function, not {type(function).__name__}")
        self._function, self._role = function, role
        self._tail: tuple[int, ...] | None = None  # of a result's shape, after its first two axes
        self.actions: NDArray[Any] | None = None  # if it returns `ActionCosts`
        self.is_one_decision = False  # whether those are the same for all rows

    def __str__(self) -> str:
        name = getattr(self._function, "__name__", "<lambda>")
        return self._role if name in ("<lambda>", self._role) else f"{self._role} {name!r}"

    @property
    def n_outcomes(self) -> int:
        return self._tail[0] if self._tail else 2

    def __call__(self, rows: Floats, values: Hypotheses) -> Floats:
        """Call the function and check its probabilities: [n, S] for two outcomes, or [n, S, C].

        A goal may give costs [n, S, A] instead.
        """
        arguments = {name: _checks.read_only(array) for name, array in values.items()}
        try:
            result = self._function(_checks.read_only(rows), **arguments)
        except Exception as error:
            sizes = ", ".join(f"{name} {array.shape}" for name, array in values.items())
            error.add_note(
                f"{self} was called with x {rows.shape}, {sizes}. An input must be a column, as "
                "x[:, :1] is, to broadcast against the parameters"
            )
            raise
        shape = (len(rows), len(next(iter(values.values()))))
        if isinstance(result, ActionCosts) or self.actions is not None:
            return self._costs(result, shape)
        probs = _checks.real_array(result, f"the result of {self}").astype(np.float64, copy=False)
        probs = probs[..., 0] if probs.shape[2:] == (1,) else probs
        if probs.shape[:2] != shape or probs.ndim > 3 or self._tail not in (None, probs.shape[2:]):
            tail = ", C" if self._tail is None else "".join(f", {n}" for n in self._tail)
            wanted = f"({shape[0]}, {shape[1]}{tail})" + (
                f" or {shape}" if self._tail is None else ""
            )
            raise ValueError(
                f"{self} returned shape {probs.shape} for {shape[0]} rows and {shape[1]} values of "
                f"each of {list(values)}, and must return {wanted}. Index a row's inputs as "
                "x[:, :1], which broadcasts against the parameters"
            )
        if not 0 <= probs.min() <= probs.max() <= 1:
            probs = self._within_rounding(probs, rows, values)
        if probs.ndim == 3:
            sums = probs.sum(axis=2)
            if (bad := np.abs(sums - 1) > _checks.sum_tolerance(False)).any():
                where = _checks.first(bad)
                self._refuse(
                    f"probabilities that sum to {sums[where]:.6g}",
                    where,
                    rows,
                    values,
                    "The last axis must hold the outcomes",
                )
            probs = probs / sums[..., None]
        self._tail = probs.shape[2:]
        return probs

    def _costs(self, result: Any, shape: tuple[int, int]) -> Floats:
        if self._role != "goal":
            raise TypeError(f"{self} must return probabilities; ActionCosts are for the goal")
        if self._tail is None:
            self.actions, self.is_one_decision = result.actions, result.costs.ndim == 2
            self._tail = result.actions.shape
        wanted = (*shape[self.is_one_decision :], *self._tail)
        if self.actions is None or not isinstance(result, ActionCosts):
            raise TypeError(f"{self} must return ActionCosts always, or never")
        if result.costs.shape != wanted or not np.array_equal(result.actions, self.actions):
            raise ValueError(
                f"{self} returned costs of shape {result.costs.shape} for {shape[0]} rows and "
                f"{shape[1]} hypotheses. They must be [hypotheses, actions] or [rows, hypotheses, "
                "actions], with the same actions each time"
            )
        return np.broadcast_to(np.asarray(result.costs, np.float64), (*shape, *self._tail))

    def _within_rounding(self, probs: Floats, rows: Floats, values: Hypotheses) -> Floats:
        bad = ~((probs >= -1e-12) & (probs <= 1 + 1e-12))
        if not bad.any():
            return np.clip(probs, 0, 1)
        value = probs[where := _checks.first(bad)]
        if np.isnan(value):
            self._refuse("NaN", where, rows, values, "Mend it there, or narrow the prior")
        advice = "It must return probabilities, not logits: apply scipy.special.expit or softmax"
        if self._role == "goal":
            advice += ". For a choice among actions, such as doses, return their ActionCosts"
        self._refuse(f"{value:.6g}", where, rows, values, advice)

    def _refuse(
        self, what: str, where: tuple[int, ...], rows: Floats, values: Hypotheses, advice: str
    ) -> NoReturn:
        raise ValueError(f"{self} returned {what} {place(where, rows, values)}. {advice}")

    def _step(self, values: Hypotheses) -> int:
        return max(1, _CHUNK // len(next(iter(values.values()))))

    def table(self, values: Hypotheses, rows: Floats) -> Floats:
        step = self._step(values)
        return np.concatenate([self(rows[i : i + step], values) for i in range(0, len(rows), step)])

    def pool(self, rows: Floats, values: Hypotheses, first: Pool | None = None) -> Pool:
        """The probabilities of `rows` as a pool.

        If `first` is the pool of the leading rows, only the rest are computed, and checked at once.
        """
        size = len(rows) * len(next(iter(values.values()))) * (self.n_outcomes - 1)
        held = size <= _tuning.current().held_probabilities
        if first is not None and self.actions is None:
            rest = self.table(values, rows[len(first) :])
            if held and first.is_array:
                return Pool(np.concatenate([first.source, rest]), self._role, trusted=True)
        source = self.table(values, rows) if held else LazyProbs(partial(self.table, values), rows)
        if self.actions is not None:
            return open_targets(ActionCosts(source), self._role)
        return Pool(source, self._role, trusted=True)

    def log_likelihood(
        self, values: Hypotheses, rows: Floats, outcomes: Ints, times: Ints
    ) -> Floats:
        """Each hypothesis's log-likelihood [S] of outcomes at rows, each told so many times."""
        total, step = np.zeros(len(next(iter(values.values())))), self._step(values)
        for start in range(0, len(rows), step):
            probs, part = self(rows[start : start + step], values), slice(start, start + step)
            if probs.ndim == 3:
                chances = probs[np.arange(len(probs)), :, outcomes[part]]
            else:
                chances = np.abs((1.0 - outcomes[part, None]) - probs)
            with np.errstate(divide="ignore"):
                total += np.einsum("n,ns->s", times[part].astype(float), np.log(chances))
        return total


class Fingerprint(NamedTuple):
    """A few results of the user's functions. A saved file holds these in place of their code."""

    z: Floats  # [P, hypotheses]
    rows: Floats
    likelihood: Floats
    targets: Floats
    goal: Floats | None  # None if it is the likelihood

    @classmethod
    def of(
        cls,
        likelihood: UserFunction,
        goal: UserFunction,
        rows: Floats,
        targets: Floats | None,
        prior: JointPrior,
    ) -> "Fingerprint":
        z = np.random.default_rng(0).standard_normal((len(prior.parameters), _HYPOTHESES))
        targets = rows if targets is None else targets
        rows, targets = (
            x if len(x) <= _ROWS else x[evenly(len(x), _ROWS)] for x in (rows, targets)
        )
        results = likelihood(rows, prior.at(z))
        return cls(
            z, rows, results, targets, None if goal is likelihood else goal(targets, prior.at(z))
        )

    def checked(self, given: dict[str, Any], prior: JointPrior) -> dict[str, UserFunction]:
        """The likelihood and the goal that were passed again, if they give the same results."""
        if self.goal is None and given["goal"] not in (None, given["likelihood"]):
            raise ValueError("goal was passed, but the saved model has none")
        likelihood = self._same(given, "likelihood", self.rows, prior)
        goal = likelihood if self.goal is None else self._same(given, "goal", self.targets, prior)
        return {"likelihood": likelihood, "goal": goal}

    def _same(
        self, given: dict[str, Any], role: str, rows: Floats, prior: JointPrior
    ) -> UserFunction:
        if given[role] is None:
            raise ValueError(
                f"{role} is needed, as a file holds no code. Call Learner.load(path, {role}=...) "
                "with the same function"
            )
        function, saved, values = (
            UserFunction(given[role], role),
            getattr(self, role),
            prior.at(self.z),
        )
        results = function(rows, values)
        size = 1 if function.actions is None else np.abs(saved).max()
        if results.shape != saved.shape:
            why = f"it gives the shape {results.shape} and not {saved.shape}"
        elif (differs := np.abs(results - saved) > _TOLERANCE * size).any():
            at = _checks.first(differs)
            why = f"it gives {results[at]:.6g} and not {saved[at]:.6g} {place(at, rows, values)}"
        else:
            return function
        raise ValueError(f"{function} is not the function that was saved: {why}")
