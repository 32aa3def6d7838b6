"""Posteriors that a `Learner` can hold."""

from fastmocu.models._dirichlet import DirichletBins, bin_features
from fastmocu.models._gaussian_process import GaussianProcess
from fastmocu.models._gaussian_regression import GaussianRegression
from fastmocu.models._logistic import Logistic
from fastmocu.models._parametric import Parametric
from fastmocu.models._particles import Particles
from fastmocu.models._tag_process import TagProcess as _TagProcess  # noqa: F401  GaussianProcess makes it

__all__ = [
    "DirichletBins",
    "GaussianProcess",
    "GaussianRegression",
    "Logistic",
    "Parametric",
    "Particles",
    "bin_features",
]
