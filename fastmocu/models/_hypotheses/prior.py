"""Each parameter's prior, as a rising function of a standard normal variable z."""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastmocu import _checks
from fastmocu._storage import State
from fastmocu._types import Floats

Hypotheses: TypeAlias = dict[str, NDArray[Any]]  # an array [S] for each parameter

_KNOTS = np.linspace(-8, 8, 8193)  # of z. A distribution is kept as its quantiles at these
_TAIL = 1e-12  # that is cut from an endless discrete distribution
_MOST_DISCRETE = 1 << 20


class ParameterPrior(NamedTuple):
    """The prior of one parameter."""

    values: NDArray[Any]  # of a grid, or the quantiles of a continuous distribution
    weights: Floats | None  # None if it is continuous

    def at(self, z: Floats) -> NDArray[Any]:
        from scipy.special import ndtr

        if self.weights is None:
            return np.interp(z, _KNOTS, self.values)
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
            _checks.finite(
                values, "values", (_KNOTS if weights is None else weights).shape, "as saved"
            )
            parameters[str(saved["name"])] = ParameterPrior(values, weights)
        return cls(parameters)


def _parameter(given: Any, name: str) -> ParameterPrior:
    if hasattr(given, "ppf") or hasattr(given, "icdf"):
        return _distribution(given, name)
    weights = None
    if isinstance(given, tuple | list) and len(given) == 2 and all(map(np.iterable, given)):
        given, weights = given
    elif isinstance(given, tuple) and len(given) == 2:
        warnings.warn(
            f"{name} is {given}, which is read as just those two values. For a range, use "
            "np.linspace or stats.uniform; for two values, a list",
            stacklevel=5,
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
    from scipy import stats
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
    family = getattr(given, "dist", given)
    if isinstance(family, stats.rv_discrete) or (not old and given.pmf(middle) > 0):
        low, high = rising(_TAIL), falling(_TAIL)
        if not high - low < _MOST_DISCRETE:
            raise ValueError(
                f"{name} has over {_MOST_DISCRETE:,} likely values; use a continuous one"
            )
        values = np.arange(int(low), int(high) + 1)
        if hasattr(family, "xk"):  # it lists its values, before any shift
            values = family.xk + (given.support()[0] - family.xk.min())
        return _parameter((values, given.pmf(values)), name)
    tails = ndtr(_KNOTS[: len(_KNOTS) // 2])
    quantiles, (low, high) = np.r_[rising(tails), middle, falling(tails[::-1])], given.support()
    known = np.isfinite(quantiles)  # far out, some distributions give up
    quantiles = np.maximum.accumulate(np.interp(_KNOTS, _KNOTS[known], quantiles[known]))
    return ParameterPrior(
        np.clip(quantiles, np.nextafter(low, high), np.nextafter(high, low)), None
    )
