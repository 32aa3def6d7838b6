"""A few results of the user's functions. A saved file holds these in place of their code."""

from typing import Any, NamedTuple

import numpy as np

from fastmocu import _checks
from fastmocu._data.sampling import evenly
from fastmocu._types import Floats
from fastmocu.models._hypotheses.function import Function, place
from fastmocu.models._hypotheses.prior import Prior

_ROWS, _HYPOTHESES = 96, 101  # unequal, so that a result with its axes swapped shows
_TOLERANCE = 1e-6  # a function may round differently on another machine


class Fingerprint(NamedTuple):
    z: Floats  # [P, hypotheses]
    rows: Floats
    likelihood: Floats
    targets: Floats
    goal: Floats | None  # None if it is the likelihood

    @classmethod
    def of(
        cls,
        likelihood: Function,
        goal: Function,
        rows: Floats,
        targets: Floats | None,
        prior: Prior,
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

    def checked(self, given: dict[str, Any], prior: Prior) -> tuple[Function, Function]:
        """The likelihood and the goal that were passed again, if they give the same results."""
        if self.goal is None and given["goal"] not in (None, given["likelihood"]):
            raise ValueError("goal was passed, but the saved model has none")
        likelihood = self._same(given, "likelihood", self.rows, prior)
        return likelihood, likelihood if self.goal is None else self._same(
            given, "goal", self.targets, prior
        )

    def _same(self, given: dict[str, Any], role: str, rows: Floats, prior: Prior) -> Function:
        if given[role] is None:
            raise ValueError(
                f"{role} is needed, as a file holds no code. Call Learner.load(path, {role}=...) "
                "with the same function"
            )
        function, saved, values = Function(given[role], role), getattr(self, role), prior.at(self.z)
        results = function(rows, values)
        if results.shape != saved.shape:
            why = f"it gives the shape {results.shape} and not {saved.shape}"
        elif (differs := np.abs(results - saved) > _TOLERANCE).any():
            at = _checks.first(differs)
            why = f"it gives {results[at]:.6g} and not {saved[at]:.6g} {place(at, rows, values)}"
        else:
            return function
        raise ValueError(f"{function} is not the function that was saved: {why}")
