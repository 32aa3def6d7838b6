"""What `compare` recorded, and its means and standard errors."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastmocu._checks import read_only
from fastmocu._types import Floats


class Estimate(NamedTuple):
    """A mean over runs.

    Attributes
    ----------
    mean : float or ndarray
    se : float or ndarray
        Its standard error; NaN if there is only one run.

    Examples
    --------
    >>> from fastmocu.experiments import Estimate
    >>> mean, se = Estimate(0.25, 0.01)
    """

    mean: Any
    se: Any


def estimate(values: Floats) -> Estimate:
    """The mean over the first axis, which counts the runs."""
    mean, runs = values.mean(axis=0), len(values)
    return Estimate(mean, values.std(axis=0, ddof=1) / np.sqrt(runs) if runs > 1 else mean * np.nan)


class Comparison:
    """Every step of every run of `compare`, which is the only way to make one.

    Printing it gives a table. Along the step axis, entry n is the value with n labels in hand.

    ================== ============ ============================================================
    Measure            Entries      Meaning
    ================== ============ ============================================================
    "regret", "error"  steps + 1    The problem's own measure, and the default
    "mocu"             steps + 1    The regret that the model expects
    "ess"              steps + 1    Effective sample size, for models that have samples
    "top_score"        steps        The score of the next query
    "stuck"            steps        Whether the criterion was stuck; never, for a policy
    "indices"          steps        The candidate queried next
    ================== ============ ============================================================

    Attributes
    ----------
    names : tuple of str
        The criteria, in the order given.
    measures : tuple of str
        What was recorded, the default first.
    runs, steps : int

    Examples
    --------
    >>> from fastmocu.experiments import SimulatedProblem, compare
    >>> problem = SimulatedProblem([[0.4, 0.7], [0.3, 0.6]], weights=[0.15, 0.85])
    >>> result = compare(problem, ["wmocu", "random"], steps=10, runs=1, seed=0)
    >>> result.values("wmocu").shape
    (1, 11)
    >>> result.curve("wmocu", "mocu").mean[0].round(3).item()
    0.045
    """

    def __init__(self, values: dict[str, dict[str, NDArray[Any]]]) -> None:
        self._values = values
        self.names = tuple(values)
        self.measures = tuple(values[self.names[0]])
        self.runs, self.steps = self.values(self.names[0], "indices").shape

    def values(self, name: str, measure: str | None = None) -> NDArray[Any]:
        """The raw record of one criterion.

        Parameters
        ----------
        name : str
            One of `names`.
        measure : str, optional
            One of `measures`.

        Returns
        -------
        ndarray of shape (runs, steps + 1) or (runs, steps)
            Read-only.
        """
        measure = self.measures[0] if measure is None else measure
        if name not in self.names:
            raise ValueError(f"unknown name {name!r}; choose from {self.names}")
        if measure not in self.measures:
            raise ValueError(f"unknown measure {measure!r}; choose from {self.measures}")
        return read_only(self._values[name][measure])

    def curve(
        self, name: str, measure: str | None = None, *, against: str | None = None
    ) -> Estimate:
        """The mean at each step.

        Parameters
        ----------
        name, measure : str
            As for `values`.
        against : str, optional
            Subtract this criterion run by run, which gives the paired standard error.

        Returns
        -------
        Estimate
            Two arrays over the steps.
        """
        return estimate(self._paired(name, measure, against))

    def auc(self, name: str, measure: str | None = None, *, against: str | None = None) -> Estimate:
        """The area under the curve: the mean over the steps, from the first label to the last.

        Parameters
        ----------
        name, measure, against : str
            As for `curve`.

        Returns
        -------
        Estimate
            Two floats.
        """
        per_run = self._paired(name, measure, against)[:, -self.steps :].mean(axis=1)
        return Estimate(*map(float, estimate(per_run)))

    def _paired(self, name: str, measure: str | None, against: str | None) -> Floats:
        values = self.values(name, measure).astype(np.float64)
        return values if against is None else values - self.values(against, measure)

    def __repr__(self) -> str:
        measure, first = self.measures[0], self.names[0]
        typical = np.median([self.auc(name).mean for name in self.names])
        if measure == "error" or typical == 0:
            scale, unit = 100.0, "%"
        else:
            exponent = int(np.floor(np.log10(typical))) - 1
            scale, unit = 10.0**-exponent, f"units of 1e{exponent}"

        def shown(value: Estimate, sign: str = "") -> str:
            plus_minus = "" if self.runs == 1 else f" ± {value.se * scale:.2f}"
            return f"{value.mean * scale:{sign}.2f}{plus_minus}"

        rows = [("", f"mean {measure}", "minus first", f"last {measure}", "mean MOCU", "stuck")]
        rows += [
            (
                name,
                shown(self.auc(name)),
                "" if name == first else shown(self.auc(name, against=first), "+"),
                shown(estimate(self.values(name)[:, -1])),
                shown(self.auc(name, "mocu")),
                f"{self.values(name, 'stuck').any(axis=1).sum()}/{self.runs}",
            )
            for name in self.names
        ]
        caption = f"{self.runs} run{'s' * (self.runs > 1)} of {self.steps} labels, in {unit}"
        return f"{caption}\n{aligned(rows)}"


def aligned(rows: list[Any]) -> str:
    """A text table, with the first column on the left and the others on the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    )
