"""What the planner needs to know about a criterion."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from fastmocu._kernels.epilogues import elr
from fastmocu._kernels.sweep import STAIRCASE, Candidates, Gain, Plan
from fastmocu._kernels.targets import GAPS, Description
from fastmocu._types import Floats

PerTarget: TypeAlias = Callable[[Description], Floats]


class Rule(NamedTuple):
    """A look-ahead criterion under one loss. Gains are in units of the loss's scale."""

    gain: Gain  # the epilogue
    kind: int  # the target columns that it reads: GAPS or CLASSES
    plan: Plan
    ceiling: PerTarget  # [t]: no candidate gains more on this target; 0 leaves the target out
    extra: PerTarget | None = None  # [t, Q]: constants for the epilogue
    flips: bool = False  # the gain is a flip term, plus `plan.smooth` times a quadratic one
    signed: bool = False  # a target's gain can be negative, though never below -ceiling
    # Set if concave in the posterior mean alone: what perfect knowledge gains is then a ceiling.
    uncertainty: Callable[[Floats], Floats] | None = None


class Baseline(NamedTuple):
    """A criterion that looks at each candidate alone."""

    name: str
    function: Callable[[Candidates, Floats], Floats] | None  # of a chunk and w; None for random


def regret(facts: Description) -> Floats:
    """K, which is all that a target has to lose."""
    return facts.mean[:, 0]


# Plain MOCU. Its targets give MOCU itself to the criteria whose own columns do not.
REGRET = Rule(elr, GAPS, Plan(1, 1, STAIRCASE, 0.0, 0.0), regret, flips=True)
