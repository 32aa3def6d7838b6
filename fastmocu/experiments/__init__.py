"""Compare query criteria over repeated runs, on the papers' problems or on your own.

Describe the task as a `SimulatedProblem` (one sample is the truth) or a `LabelledProblem` (the
labels are real), hand it to `compare`, and print or plot the `Comparison` that comes back.
"""

from fastmocu.experiments._comparing.comparison import Comparison, Estimate
from fastmocu.experiments._comparing.plots import plot_curves, plot_scores
from fastmocu.experiments._comparing.problems import LabelledProblem, SimulatedProblem
from fastmocu.experiments._comparing.runner import compare
from fastmocu.experiments._uci import load_knowledge, load_letters

__all__ = [
    "Comparison",
    "Estimate",
    "LabelledProblem",
    "SimulatedProblem",
    "compare",
    "load_knowledge",
    "load_letters",
    "plot_curves",
    "plot_scores",
]
