"""Exact scores for independent Dirichlet bins, worked out once per bin."""
