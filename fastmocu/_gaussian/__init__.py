"""A Gaussian process, from a user's features to its posterior. See docs/method.md.

`features` prepares the rows, `covariance` is the prior over latent functions, and a likelihood
links those functions to labels. `fit` combines the three, by expectation propagation (`ep`), into
a `posterior`.
"""
