"""Which goal a learner has."""

from typing import Any

from fastmocu._goals.certifying import Certifying
from fastmocu._goals.classes import Classes
from fastmocu._goals.finding import Finding
from fastmocu._goals.goal import Goal
from fastmocu._goals.measurements import Measurements
from fastmocu._goals.tags import CertifyingTags, FindingTag, Tagging
from fastmocu.criteria import Certify, Criterion, Find


def goal_of(
    criterion: Criterion,
    is_numeric: bool,
    threshold: float | None,
    bounds: tuple[float, float],
    has_tags: bool = False,
) -> Goal:
    """Return the goal under this criterion, for labels that are classes, numbers or tags."""
    if has_tags:
        kind: Any = {Certify: CertifyingTags, Find: FindingTag}.get(type(criterion), Tagging)
        return kind(criterion)
    if is_numeric and threshold is None:
        if isinstance(criterion, Certify):
            raise ValueError(
                "Certify counts the rows that are right, which has no meaning for plain numbers. "
                "Give the model a threshold"
            )
        return Measurements(criterion, bounds)
    if isinstance(criterion, Certify):
        return Certifying(criterion, threshold)
    if isinstance(criterion, Find):
        return Finding(criterion, threshold)
    return Classes(criterion, threshold)
