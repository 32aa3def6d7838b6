"""Learning curves, and scores over a pool. Matplotlib is imported on use."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from fastmocu import _checks
from fastmocu._extras import require
from fastmocu.experiments._comparing.comparison import Comparison

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_AXIS_LABELS = {
    "mocu": "MOCU",
    "ess": "effective sample size",
    "top_score": "top score",
    "stuck": "share of runs stuck",
}
_LINE_STYLES = ("-", "--", ":", "-.")  # a second cue besides colour, one for each five curves


def _axes(ax: "Axes | None") -> "Axes":
    if ax is None:
        _, ax = require("matplotlib.pyplot", "plot").subplots(layout="constrained")
    return ax


def _percent(share: float, position: float | None) -> str:
    return f"{round(100 * share, 6):g}%"


def plot_curves(
    comparison: Comparison,
    measure: str | None = None,
    *,
    against: str | None = None,
    log: bool = False,
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot each criterion's mean against labels spent, in a band of one standard error.

    Parameters
    ----------
    comparison : Comparison
    measure : str, optional
        One of ``comparison.measures``; regret or error by default.
    against : str, optional
        Plot paired differences from this criterion.
    log : bool, default False
        Use a logarithmic axis. A curve that reaches zero drops off the bottom, and a band
        stops at a tenth of its mean.
    ax : matplotlib.axes.Axes, optional
        Where to draw; a new figure by default.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from fastmocu.experiments import SimulatedProblem, compare, plot_curves
    >>> problem = SimulatedProblem([[0.4, 0.7], [0.3, 0.6]])
    >>> result = compare(problem, ["wmocu", "random"], steps=10, runs=1, seed=0)
    >>> plot_curves(result, "mocu").get_ylabel()
    'MOCU'
    """
    if not isinstance(comparison, Comparison):
        raise TypeError(f"comparison must come from compare, not be a {type(comparison).__name__}")
    if log and against is not None:
        raise ValueError("differences may be negative, so log=True cannot go with against")
    measure = comparison.measures[0] if measure is None else measure
    curves = {name: comparison.curve(name, measure, against=against) for name in comparison.names}

    ax = _axes(ax)
    for number, (name, (mean, se)) in enumerate(curves.items()):
        labels = np.arange(len(mean))
        style = _LINE_STYLES[number // 5 % len(_LINE_STYLES)]
        layer = 2 + 1 / (number + 1)  # the first criterion on top
        (line,) = ax.plot(labels, mean, style, label=name, linewidth=1.4, zorder=layer)
        if log:  # a band that reaches zero must not stretch the axis
            se = np.minimum(se, 0.9 * mean)
        ax.fill_between(labels, mean - se, mean + se, color=line.get_color(), alpha=0.18, lw=0)
    if log and any(mean.max() > 0 for mean, _ in curves.values()):
        ax.set_yscale("log")
    if measure in ("error", "stuck"):
        ax.yaxis.set_major_formatter(_percent)
        if ax.get_yscale() == "log":
            ticker = require("matplotlib.ticker", "plot")
            ax.yaxis.set_minor_locator(ticker.LogLocator(subs=(1.5, 2, 3, 4, 5, 7)))
            ax.yaxis.set_minor_formatter(_percent)
    quantity = _AXIS_LABELS.get(measure, measure)
    ax.set_ylabel(quantity if against is None else f"{quantity} minus that of {against}")
    ax.set_xlabel("labels")
    ax.set_xlim(0, comparison.steps)
    ax.locator_params(axis="x", integer=True)
    ax.grid(alpha=0.25)
    ax.legend(fontsize="small")
    return ax


def plot_scores(
    X: ArrayLike, scores: ArrayLike, *, queries: ArrayLike | None = None, ax: "Axes | None" = None
) -> "Axes":
    """Plot the score over a pool with one or two features, and mark the queries.

    Parameters
    ----------
    X : array_like of shape (N,), (N, 1) or (N, 2)
        Where each candidate lies. One feature gives a line, and two give coloured points.
    scores : array_like of shape (N,)
    queries : array_like of int, optional
        Positions in the pool to mark, such as ``learner.history.indices``.
    ax : matplotlib.axes.Axes, optional
        Where to draw; a new figure by default.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from fastmocu.experiments import plot_scores
    >>> plot_scores([-1.0, 0.0, 1.0], [0.1, 0.4, 0.2], queries=[1]).get_ylabel()
    'score'
    """
    points = np.asarray(X, dtype=np.float64)
    points = points[:, None] if points.ndim == 1 else points
    if points.ndim != 2 or points.shape[1] not in (1, 2):
        raise ValueError(f"X must have one or two features, but has shape {points.shape}")
    heights = np.asarray(scores, dtype=np.float64)
    if heights.shape != (len(points),):
        raise ValueError(f"scores has shape {heights.shape}, but X has {len(points)} rows")
    marked = _checks.positions(np.ravel([] if queries is None else queries), "queries", len(points))

    ax = _axes(ax)
    if points.shape[1] == 1:
        x, y = points[:, 0], heights
        order = np.argsort(x)
        ax.plot(x[order], y[order])
        ax.set(xlabel="x", ylabel="score")
    else:
        x, y = points.T
        order = np.argsort(heights)  # the best on top
        size = np.clip(20_000 / max(len(x), 1), 2, 36)
        dots = ax.scatter(x[order], y[order], c=heights[order], s=size, linewidths=0)
        ax.figure.colorbar(dots, ax=ax, label="score")
        ax.set(xlabel="$x_1$", ylabel="$x_2$")
    if marked.size:
        ax.plot(x[marked], y[marked], "o", color="C3", mfc="none", ms=9, mew=1.5, label="queries")
        ax.legend(fontsize="small")
    return ax
