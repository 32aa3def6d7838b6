"""Posteriors that a `Learner` can hold."""

from fastmocu.models._dirichlet import DirichletBins, bin_features
from fastmocu.models._gaussian_process import GaussianProcess
from fastmocu.models._gaussian_regression import GaussianRegression
from fastmocu.models._logistic import Logistic
from fastmocu.models._parametric import Parametric
from fastmocu.models._particles import Particles

__all__ = [
    "DirichletBins",
    "GaussianProcess",
    "GaussianRegression",
    "Logistic",
    "Parametric",
    "Particles",
    "bin_features",
]
