"""Bayesian active learning by expected loss reduction: weighted and soft MOCU."""

import importlib
from types import ModuleType

from fastmocu import interop, models
from fastmocu._features.drift import Drift
from fastmocu._goals.report import Report
from fastmocu._samples.action_costs import ActionCosts
from fastmocu._samples.lazy import LazyProbs
from fastmocu._select.request import Selection
from fastmocu.acquisition import mocu, score, select
from fastmocu.criteria import (
    ELR,
    EPIG,
    Brier,
    Certify,
    Find,
    SoftmaxWeightedMOCU,
    SoftMOCU,
    WeightedMOCU,
)
from fastmocu.interop._arrays import as_probs
from fastmocu.interop._ensembles import from_ensemble
from fastmocu.learner import Learner

__version__ = "0.4.0"

__all__ = [
    "ELR",
    "EPIG",
    "ActionCosts",
    "Brier",
    "Certify",
    "Drift",
    "Find",
    "LazyProbs",
    "Learner",
    "Report",
    "Selection",
    "SoftMOCU",
    "SoftmaxWeightedMOCU",
    "WeightedMOCU",
    "as_probs",
    "from_ensemble",
    "interop",
    "mocu",
    "models",
    "score",
    "select",
]


def __getattr__(name: str) -> ModuleType:
    if name == "experiments":
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
