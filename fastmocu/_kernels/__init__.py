"""Numba code only. Kernels allocate nothing, raise nothing and fill the arrays they are given."""
