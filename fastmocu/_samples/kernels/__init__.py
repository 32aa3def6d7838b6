"""Numba kernels on posterior samples. They only fill the arrays that they are given."""
