"""A Gaussian process, from a user's features to its posterior. docs/method.md derives it.

`features` prepares the rows, `covariance` is the prior over latent functions, and a likelihood
links those functions to labels. `fit` combines the three, by expectation propagation (`ep`), into
a `posterior`.
"""
