"""What the table commands are after: classes, a number, a side of a limit, or one class's rows."""

import argparse
import math
from typing import Any, NamedTuple

from fastmocu import Find, Learner
from fastmocu._tables.labels import Labels, key_of, read_labels
from fastmocu._tables.table import Table
from fastmocu.models import GaussianProcess, GaussianRegression
from fastmocu.models._process_model import ProcessModel

_SIDES = {"above": True, "below": False, "true": True, "false": False}


def add_goal_options(parser: argparse.ArgumentParser) -> None:
    option = parser.add_argument
    option("--numeric", action="store_true", help="the labels are measurements")
    option("--above", type=_limit, metavar="LIMIT", help="predict which measurements pass this")
    option("--find", metavar="CLASS", help="ask for the rows that are likeliest to have this label")


def _limit(text: str) -> float:
    try:
        if math.isfinite(limit := float(text)):
            return limit
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"must be a number such as 12.5, not {text!r}")


class Goal(NamedTuple):
    is_numeric: bool
    limit: float | None
    sought: Any  # a class's key, a side of the limit, or None

    @classmethod
    def of(cls, args: argparse.Namespace) -> "Goal":
        is_numeric = args.numeric or args.above is not None
        sought: Any = None if args.find is None else key_of(args.find)
        if sought is not None and is_numeric:
            if args.above is None or sought not in _SIDES:
                raise ValueError("with numbers, --find is 'above' or 'below', and needs --above")
            sought = _SIDES[sought]
        if sought == "":
            raise ValueError("--find needs the name of a class")
        return cls(is_numeric, args.above, sought)

    @property
    def has_classes(self) -> bool:
        """Whether predictions are classes, as the sides of a limit are."""
        return not self.is_numeric or self.limit is not None

    @property
    def criterion(self) -> str | Find:
        return "wmocu" if self.sought is None else Find(self.sought)

    def labels(self, table: Table) -> Labels:
        if not self.is_numeric:
            return read_labels(table)
        from fastmocu._tables.values import read_values  # it needs pandas

        return read_values(table)

    def model(self, X: Any) -> ProcessModel:
        return (
            GaussianRegression(X, threshold=self.limit) if self.is_numeric else GaussianProcess(X)
        )

    def name(self, key: Any, labels: Labels) -> str:
        """Return a predicted class as it is shown."""
        return ("above" if key else "below") if self.is_numeric else labels.name(key)

    def predictions(self, learner: Learner, labels: Labels, column: str) -> dict[str, list[Any]]:
        """Return the columns that `predict` adds."""
        predicted = learner.predict().tolist()
        if not self.has_classes:
            found = predicted, *(end.tolist() for end in learner.predict_interval())
            digits = _digits(labels.keys)
            rounded = ([float(f"{value:.{digits}g}") for value in values] for values in found)
            return dict(zip((f"predicted {column}", "low", "high"), rounded, strict=True))
        return {
            f"predicted {column}": [self.name(key, labels) for key in predicted],
            "probability": learner.predict_proba().max(axis=1).round(4).tolist(),
        }


def _digits(values: list[float]) -> int:
    """Count the digits that show a ten-thousandth of the values' range."""
    span, size = max(values) - min(values), max(map(abs, values))
    return min(15, 5 + math.ceil(math.log10(size / span))) if span else 15
