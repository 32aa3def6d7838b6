"""What the options say that a table is labelled for: how its labels are read, and the goal."""

import math
from collections.abc import Sequence
from typing import Any

from fastmocu._goals.choosing import goal_of
from fastmocu._tables.labels import SKIP, ClassColumn, LabelColumn
from fastmocu._tables.values import NumberColumn
from fastmocu.criteria import Find, WeightedMOCU
from fastmocu.models import GaussianProcess, GaussianRegression
from fastmocu.models._process_model import ProcessModel

_SIDES = {"above": True, "below": False, "true": True, "false": False}


class Task:
    def __init__(
        self,
        classes: Sequence[str] = (),
        numeric: bool = False,
        above: float | None = None,
        bounds: Sequence[float] | None = None,
        find: str | None = None,
    ) -> None:
        """The arguments are the command line's options, with `bounds` for --range."""
        self.is_numeric, self._above = numeric or above is not None or bounds is not None, above
        low, high = self._bounds = (-math.inf, math.inf) if bounds is None else tuple(bounds)
        if classes and self.is_numeric:
            raise ValueError("--classes cannot be given with --numeric, --above or --range")
        if not low < high or not (above is None or low <= above <= high):
            raise ValueError("--range needs a low end, then a higher one, and --above within them")
        self.labels: LabelColumn = (
            NumberColumn(low, high) if self.is_numeric else ClassColumn(classes)
        )
        criterion = WeightedMOCU() if find is None else Find(self._sought(find))
        self.goal = goal_of(criterion, self.is_numeric, above, (low, high))

    def _sought(self, name: str) -> Any:
        if self.is_numeric:
            if self._above is None or (side := _SIDES.get(name.strip().lower())) is None:
                raise ValueError("with numbers, --find is 'above' or 'below', and needs --above")
            return side
        answer, allowed = self.labels.answer(name), self.labels.declared
        if answer is None or answer.value == SKIP or (allowed and answer.value not in allowed):
            raise ValueError(f"--find needs the name of a class, not {name!r}")
        return answer.value

    def search_name(self, sought: Any) -> str | None:
        """Name a search for the log. One for a side of a limit is no search for another limit's."""
        if sought is None or not self.is_numeric:
            return sought
        return f"{'above' if sought else 'below'} {self._above!r}"

    def sought_by(self, name: str | None) -> Any:
        """Undo `search_name`, if the search is this task's."""
        return self.goal.sought if name == self.search_name(self.goal.sought) else name

    def model(self, X: Any) -> ProcessModel:
        if self.is_numeric:
            low, high = self._bounds
            return GaussianRegression(X, threshold=self._above, bounds=(low, high))
        return GaussianProcess(X, list(self.labels.declared) or None)
