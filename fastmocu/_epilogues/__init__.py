"""Epilogues turn the covariances of a candidate with a target into a criterion's gain."""
