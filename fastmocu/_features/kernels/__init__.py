"""Numba kernels on rows of features."""
