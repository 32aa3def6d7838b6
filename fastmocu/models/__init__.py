"""Posteriors that a `Learner` can hold."""

from fastmocu.models._particles import Particles

__all__ = ["Particles"]
