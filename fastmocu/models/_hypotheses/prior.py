"""Each parameter's prior, as a rising function of a standard normal variable z."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastmocu import _checks
from fastmocu._labels.training import Counts
from fastmocu._storage import State, saved_array
from fastmocu._types import Floats, Mask

Hypotheses: TypeAlias = dict[str, NDArray[Any]]  # an array [S] for each parameter
# [S]: the log-likelihood of some labels under these values of the parameters.
LogLikelihood: TypeAlias = Callable[[Counts, Hypotheses], Floats]

_KNOTS = np.linspace(-8, 8, 8193)  # of z. A distribution is kept as its quantiles at these
_FAR_KNOTS = np.linspace(8, 37, 233)[1:]  # and on both sides at these, as far as floats reach
_ALL_KNOTS = np.r_[-_FAR_KNOTS[::-1], _KNOTS, _FAR_KNOTS]
_TAIL = 1e-12  # that is cut from an endless discrete distribution
_MOST_DISCRETE = 1 << 20


class ParameterPrior(NamedTuple):
    """The prior of one parameter."""

    values: NDArray[Any]  # of a grid, or the quantiles of a continuous distribution
    weights: Floats | None  # None if it is continuous
    tails: Floats | None = None  # [2, far knots]: the lower and upper quantiles, going outwards

    def _quantiles(self) -> tuple[Floats, Floats]:
        """The values of z at which a continuous prior is known, and its quantiles there."""
        if self.tails is None:
            return _KNOTS, self.values
        return _ALL_KNOTS, np.concatenate([self.tails[0, ::-1], self.values, self.tails[1]])

    def is_beyond(self, z: Floats) -> Mask:
        """Which z are so far into a continuous prior's tail that its quantiles have run out."""
        if self.weights is not None:
            return np.zeros(len(z), bool)
        values, (_, quantiles) = self.at(z), self._quantiles()
        return (np.abs(z) > 5) & ((values == quantiles[0]) | (values == quantiles[-1]))

    def at(self, z: Floats) -> NDArray[Any]:
        from scipy.special import ndtr

        if self.weights is None:
            return np.interp(z, *self._quantiles())
        order = np.argsort(self.values)
        order = order[self.weights[order] > 0]
        places = self.weights[order].cumsum().searchsorted(ndtr(z))
        return self.values[order[np.minimum(places, len(order) - 1)]]


class JointPrior(NamedTuple):
    """Independent priors, by the names of their parameters."""

    parameters: dict[str, ParameterPrior]

    @classmethod
    def of(cls, prior: Any) -> "JointPrior":
        if (
            not isinstance(prior, Mapping)
            or not prior
            or not all(isinstance(k, str) for k in prior)
        ):
            raise TypeError("prior must be a dictionary with an entry for each parameter's name")
        return cls({name: _parameter(given, f"prior[{name!r}]") for name, given in prior.items()})

    @property
    def is_grid(self) -> bool:
        return all(parameter.weights is not None for parameter in self.parameters.values())

    def at(self, z: Floats) -> Hypotheses:
        """The hypotheses that standard normal values z [P, S] stand for."""
        return {name: p.at(row) for (name, p), row in zip(self.parameters.items(), z, strict=True)}

    def state(self) -> State:
        return {
            str(i): {"name": name, **p._asdict()}
            for i, (name, p) in enumerate(self.parameters.items())
        }

    @classmethod
    def from_state(cls, state: State) -> "JointPrior":
        parameters = {}
        for saved in (state[str(i)] for i in range(len(state))):
            values, weights = saved["values"], saved["weights"]
            saved_array(saved, "values", len(_KNOTS if weights is None else weights))
            if (tails := saved.get("tails")) is not None:
                tails = saved_array(saved, "tails", 2, len(_FAR_KNOTS))
            parameters[str(saved["name"])] = ParameterPrior(values, weights, tails)
        return cls(parameters)


def _parameter(given: Any, name: str) -> ParameterPrior:
    if hasattr(given, "ppf") or hasattr(given, "icdf"):
        return _distribution(given, name)
    weights = None
    if isinstance(given, tuple | list) and len(given) == 2 and all(map(np.iterable, given)):
        given, weights = given
    elif isinstance(given, tuple) and len(given) == 2:
        raise ValueError(
            f"{name} is {given}, which could be a range or just those two values. For a range, use "
            "np.linspace or stats.uniform; for two values, a list"
        )
    values = np.array(_checks.real_array(given, name), ndmin=1)
    if values.ndim != 1 or not len(values):
        raise ValueError(
            f"{name} must be a flat sequence of values, a pair (values, weights) or a frozen SciPy "
            f"distribution, but has shape {values.shape}"
        )
    floats = _checks.finite(values, name, values.shape, "one per value")
    weights = _checks.weights(weights, f"the weights of {name}", len(values), "value")
    return ParameterPrior(values if values.dtype.kind in "biu" else floats, weights)


def _distribution(given: Any, name: str) -> ParameterPrior:
    from scipy.special import ndtr

    old = hasattr(given, "ppf")
    rising, falling = (given.ppf, given.isf) if old else (given.icdf, given.iccdf)
    try:
        middle = np.asarray(rising(0.5), float)
    except TypeError:
        middle = np.array(np.nan)
    if middle.shape or not np.isfinite(middle):
        raise ValueError(
            f"{name} must be one distribution with valid arguments, as stats.norm(0, 1) is"
        )
    # SciPy exports no base class for its newer discrete distributions.
    kinds = {kind.__name__ for kind in type(getattr(given, "dist", given)).__mro__}
    if kinds & {"rv_discrete", "DiscreteDistribution"}:
        return _parameter(_discrete(given, name), name)
    chances = ndtr(_KNOTS[: len(_KNOTS) // 2])
    quantiles = np.r_[rising(chances), middle, falling(chances[::-1])]
    known = np.isfinite(quantiles)  # far out, some distributions give up
    quantiles = np.maximum.accumulate(np.interp(_KNOTS, _KNOTS[known], quantiles[known]))
    lower = np.fmin.accumulate(np.r_[quantiles[0], _far_quantiles(rising)])[1:]
    upper = np.fmax.accumulate(np.r_[quantiles[-1], _far_quantiles(falling)])[1:]
    low, high = given.support()
    inside = np.nextafter(low, high), np.nextafter(high, low)
    return ParameterPrior(np.clip(quantiles, *inside), None, np.clip([lower, upper], *inside))


def _far_quantiles(quantile: Callable[[Floats], Floats]) -> Floats:
    """One tail's quantiles at the far knots, with NaN where the distribution cannot give them."""
    from scipy.special import ndtr

    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        try:
            found = quantile(ndtr(-_FAR_KNOTS))
        except (ArithmeticError, RuntimeError, ValueError):
            return np.full(len(_FAR_KNOTS), np.nan)
    return np.where(np.abs(found) < 1e150, found, np.nan)  # squares must be finite


def _discrete(given: Any, name: str) -> tuple[NDArray[Any], Floats]:
    """A discrete distribution's values and their probabilities."""
    shift = 0
    if hasattr(given, "dist"):  # take its `loc` off, as a shifted value rounds to a chance of 0
        options, n_shapes = dict(given.kwds), given.dist.numargs
        shift = given.args[n_shapes] if given.args[n_shapes:] else options.pop("loc", 0)
        shift = int(shift) if shift == int(shift) else shift
        given = given.dist(*given.args[:n_shapes], **options)
    if hasattr(listed := getattr(given, "dist", given), "xk"):
        return listed.xk + shift, listed.pk
    if hasattr(given, "ppf"):
        low, high = given.ppf(_TAIL), given.isf(_TAIL)
    else:
        low, high = given.icdf([_TAIL, 1 - _TAIL])
    if not high - low < _MOST_DISCRETE:
        raise ValueError(f"{name} has over {_MOST_DISCRETE:,} likely values; use a continuous one")
    values = np.arange(int(low), int(high) + 1)
    return values + shift, given.pmf(values)
