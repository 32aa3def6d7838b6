"""The parts of `Parametric`: the user's functions, the prior, and two kinds of posterior."""
