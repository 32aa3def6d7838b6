"""The algorithms that fit the models."""
