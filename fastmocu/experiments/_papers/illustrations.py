"""The two figures that are computed from a prior rather than averaged over runs.

Each draws on the figure it is given, and returns its numbers and a table of the main ones.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import logsumexp

import fastmocu as fm
from fastmocu.experiments._comparing.comparison import aligned
from fastmocu.experiments._comparing.plots import plot_scores
from fastmocu.experiments._papers.synthetic import LINE, one_dimension

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TWO_MODELS = np.array([[0.4, 0.7], [0.3, 0.6]])  # Appendix D: P(class 1), [candidate, model]
_PRIOR = np.array([0.15, 0.85])


def concavity(figure: "Figure") -> tuple[dict[str, Any], str]:
    """Figure 2: MOCU is linear between the two posteriors, and its stand-ins are curved."""
    first = np.linspace(0, 1, 301)
    priors = np.column_stack([first, 1 - first])
    K = np.array([[fm.mocu(row[None], weights=w) for row in _TWO_MODELS] for w in priors])
    class_1 = priors @ _TWO_MODELS.T
    mean = np.stack([1 - class_1, class_1])
    curves = {"MOCU": K.mean(axis=1)}
    criteria: dict[str, Any] = {"MOCU": fm.ELR()}
    for c in (0.5, 1.0):
        curves[f"weighted, c={c:g}"] = (K * (1 - c * K)).mean(axis=1)
        criteria[f"weighted, c={c:g}"] = fm.WeightedMOCU(c=c)
    for k in (10, 100):
        softening = logsumexp(k * mean, axis=0) / k - mean.max(axis=0)
        curves[f"soft, k={k}"] = (K - softening).mean(axis=1)
        criteria[f"soft, k={k}"] = fm.SoftMOCU(k=k)
    scores = {name: fm.score(_TWO_MODELS, how, weights=_PRIOR) for name, how in criteria.items()}

    posteriors = []
    for label in (0, 1):
        learner = fm.Learner(model := fm.models.Particles(_TWO_MODELS, weights=_PRIOR))
        learner.tell(0, label)
        posteriors.append(float(model.weights[0]))

    figure.set_size_inches(9, 3.4)
    for ax, family in zip(figure.subplots(1, 2), ("weighted", "soft"), strict=True):
        for name in curves:
            if name == "MOCU" or name.startswith(family):
                ax.plot(first, curves[name], label=name)
        ax.axvline(_PRIOR[0], color="0.3", linestyle=":", label="prior")
        ax.axvspan(min(posteriors), max(posteriors), color="0.9", label="reach of one label")
        ax.set(xlabel="weight of the first model", ylabel=f"MOCU and {family} MOCU", xlim=(0, 1))
        ax.legend(fontsize="small")

    rows = [("expected fall in", "query x1", "query x2")]
    rows += [(name, f"{x1:.6e}", f"{x2:.6e}") for name, (x1, x2) in scores.items()]
    numbers = {"weight": first, "curves": curves, "posteriors": posteriors, "scores": scores}
    return numbers, aligned(rows)


def profiles(figure: "Figure") -> tuple[dict[str, Any], str]:
    """Figures 1a and S1: the prior of `one_dimension`, and where each criterion would ask."""
    probs = one_dimension().probs
    criteria = {"BALD": "bald", "ELR": "elr", "weighted MOCU": "wmocu"}
    scores = {name: fm.score(probs, criterion) for name, criterion in criteria.items()}

    figure.set_size_inches(9, 5.6)
    prior, *panels = figure.subplots(2, 2).flat
    prior.fill_between(LINE, probs.min(axis=1), probs.max(axis=1), alpha=0.25, label="range")
    prior.plot(LINE, probs.mean(axis=1), label="mean")
    prior.axhline(0.5, color="0.3", linestyle=":")
    prior.set(title="prior", xlabel="x", ylabel="P(class 1)")
    prior.legend(fontsize="small")

    rows = [("", "first query at x", "its score", "score at x = 4")]
    for ax, (name, criterion) in zip(panels, criteria.items(), strict=True):
        pick = fm.select(probs, criterion, seed=0)
        plot_scores(LINE, scores[name], queries=pick.indices, ax=ax).set_title(name)
        ax.ticklabel_format(axis="y", scilimits=(-2, 2))
        x, top, end = LINE[pick.indices[0]], pick.scores[0], scores[name][-1]
        rows.append((name, f"{x:.2f}", f"{top:.3e}", f"{end:.3e}"))
    return {"x": LINE, "scores": scores}, aligned(rows)
