"""Numba kernels. They allocate nothing, raise nothing and fill the arrays that they are given."""
