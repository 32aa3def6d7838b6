"""What the options say that a table is labelled for: how its labels are read, and the goal."""

import math
from collections.abc import Sequence
from typing import Any, cast

from fastmocu._app.project.class_book import ClassBook
from fastmocu._app.project.tag_book import TagBook
from fastmocu._goals.choosing import goal_of
from fastmocu._goals.goal import Goal
from fastmocu._labels.tags import tag_set
from fastmocu._tables.doubts import has_tags
from fastmocu._tables.labels import SKIP, LabelColumn, Labelled
from fastmocu._tables.names import near_spellings
from fastmocu._tables.values import NumberColumn
from fastmocu.criteria import Certify, Criterion, Find, WeightedMOCU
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
        certify: float | None = None,
        tags: bool = False,
    ) -> None:
        """The arguments are the command line's options, with `bounds` for --range."""
        self.is_numeric, self._above = numeric or above is not None or bounds is not None, above
        low, high = self.bounds = (
            (-math.inf, math.inf) if bounds is None else (bounds[0], bounds[1])
        )
        if classes and self.is_numeric:
            raise ValueError("--classes cannot be given with --numeric, --above or --range")
        if not low < high or not (above is None or low <= above <= high):
            raise ValueError("--range needs a low end, then a higher one, and --above within them")
        if tags and self.is_numeric:
            raise ValueError("--tags cannot be given with --numeric, --above or --range")
        self.has_tags, book = tags, TagBook if tags else ClassBook
        self.labels: LabelColumn = NumberColumn(low, high) if self.is_numeric else book(classes)
        if certify is not None and (find is not None or (self.is_numeric and above is None)):
            raise ValueError("--certify needs classes or --above, and cannot be given with --find")
        self.certify = certify
        self.find, self._goals = find, dict[Any, Goal]()
        if find is not None:
            self._sought(find)  # a bad one is refused at once

    @property
    def goal(self) -> Goal:
        """It is the same object until the class that is sought gets another name."""
        sought = None if self.find is None else self._sought(self.find)
        if sought not in self._goals:
            criterion: Criterion = WeightedMOCU() if sought is None else Find(sought)
            criterion = criterion if self.certify is None else Certify(self.certify)
            self._goals[sought] = goal_of(
                criterion, self.is_numeric, self._above, self.bounds, self.has_tags
            )
        return self._goals[sought]

    def unfound(self, record: Labelled) -> str | None:
        """Say so if no row has the class that is sought, and name any that may have been meant."""
        sought = self.goal.sought
        if (
            sought is None
            or self.is_numeric
            or any(self.goal.is_find(y.value) for y in record.labels)
        ):
            return None
        near = near_spellings(str(self.find), list(self.labels.names(record).values()))
        meant = [f" Did you mean {name!r}?" for name in near if self._sought(name) != sought]
        return f"No row has the label {self.find!r} yet.{''.join(meant[:1])}"

    def _sought(self, name: str) -> Any:
        if self.is_numeric:
            if self._above is None or (side := _SIDES.get(name.strip().lower())) is None:
                raise ValueError("with numbers, --find is 'above' or 'below', and needs --above")
            return side
        answer, allowed = cast(ClassBook, self.labels).one(name), self.labels.declared
        if self.has_tags and name not in allowed.values() and has_tags(name):
            raise ValueError(f"--find seeks one tag, not {name!r}")
        if answer is None or answer.value == SKIP or (allowed and answer.value not in allowed):
            raise ValueError(f"--find needs the name of a class, not {name!r}")
        return answer.value

    def search_name(self, sought: Any) -> str | None:
        """Name a search for the log. One for a side of a limit is no search for another limit's."""
        if sought is None or not self.is_numeric:
            return sought
        return f"{'above' if sought else 'below'} {self._above!r}"

    def class_now(self, label: Any) -> Any:
        """Return what has become of a class that the log names."""
        if isinstance(label, list):
            return tag_set(map(self.class_now, label))
        is_named = isinstance(self.labels, ClassBook) and isinstance(label, str)
        return cast(ClassBook, self.labels).resolved(label) if is_named else label

    def sought_by(self, name: str | None) -> Any:
        """Undo `search_name`, if the search is this task's."""
        if isinstance(self.labels, ClassBook):
            return name and self.labels.resolved(name)
        return self.goal.sought if name == self.search_name(self.goal.sought) else name

    @property
    def settings(self) -> list[Any]:
        """All that `model` depends on, but for the features."""
        return [
            self.is_numeric,
            self._above,
            self.bounds,
            list(self.labels.declared),
            self.has_tags,
        ]

    def model(self, X: Any) -> ProcessModel:
        if self.is_numeric:
            low, high = self.bounds
            return GaussianRegression(X, threshold=self._above, bounds=(low, high))
        if len(self.labels.declared) == 1 and not self.has_tags:
            raise ValueError("the --classes were merged into one on the page. List another too")
        return GaussianProcess(X, list(self.labels.declared) or None, multilabel=self.has_tags)
