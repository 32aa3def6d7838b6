"""The range that measured numbers keep to, and the map from them to latent values."""

from typing import NamedTuple

import numpy as np

from fastmocu._features.kernels.covariance import product
from fastmocu._types import Floats, Ints

_BENDS = np.array([0, 1, 2, 3, 4, 5, 6.5, 8, 10, 12, -1, -2, -3, -4, -5, -6.5, -8, -10, -12])
_BEND_COST = 3.0  # in log likelihood: any bend must gain this much, and each unit of it half a unit
_TIED = 0.15  # so many labels at one end are a floor or a ceiling, which no bend straightens
_PILE = 5  # the fewest rows whose equal values make a floor or a ceiling


class Limits(NamedTuple):
    """What the user's bounds, and labels that are exactly equal, say about the values."""

    low: float = -np.inf  # the floor that many labels share, or else the lower bound
    high: float = np.inf
    # Where the two sides part. Labels equal to the threshold are not above it, so if there are
    # several, this lies half way to the next value.
    level: float = 0.0
    censors: bool = False  # whether a label at `low` or `high` stands for any latent value beyond

    @classmethod
    def of(
        cls, rows: Ints, values: Floats, threshold: float | None, bounds: tuple[float, float]
    ) -> "Limits":
        distinct, (low, high), level = np.unique(values), bounds, threshold or 0.0

        def sharing(value: float | None) -> int:
            return len(np.unique(rows[values == value]))

        if len(distinct) > 1:
            # Among a few round numbers ties are usual, so a pile must also stand out.
            many = max(_PILE, min(_TIED, 2 / len(distinct)) * len(values))
            low = distinct[0] if sharing(distinct[0]) >= many else low
            high = distinct[-1] if sharing(distinct[-1]) >= many else high
        if threshold == bounds[1]:
            level = np.inf
        elif sharing(threshold) >= np.clip(len(distinct), 1, 3):
            above, below = distinct[distinct > level], distinct[distinct < level]
            steps = np.r_[above[:1] - level, level - below[-1:], abs(level) or 1.0]
            level += steps[0] / 2
        # To look for a side that lies beyond an end, the fit must stay free to pass that end.
        censors = np.isfinite([low, high]).any() and (threshold is None or low <= threshold < high)
        censors = censors and len(distinct) > 1 and ((low < distinct) & (distinct < high)).any()
        return cls(float(low), float(high), float(level), bool(censors))


class ValueScale(NamedTuple):
    """The latent value is (h(u) - centre) / spread, where u = (number - low) / span.

    For u from 0 to 1, which is the labels' range, h(u) = log(1 + (exp(bend) - 1) u) / bend. Outside
    it h goes straight on, so that every number has a latent value and no prediction explodes.
    """

    low: float = 0.0
    span: float = 1.0
    bend: float = 0.0
    centre: float = 0.0
    spread: float = 1.0

    @classmethod
    def of(cls, values: Floats, bend: float = 0.0) -> "ValueScale":
        """The scale on which these values, not all equal, have mean 0 and variance 1."""
        plain = cls(float(values.min()), float(np.ptp(values)), float(bend))
        unit = plain.latent(values)
        return plain._replace(centre=float(unit.mean()), spread=float(unit.std()))

    @classmethod
    def likeliest(cls, values: Floats, whitener: Floats) -> "ValueScale":
        """The scale on which these values best suit the covariance that `whitener` inverts."""
        distinct, places, counts = np.unique(values, return_inverse=True, return_counts=True)
        if max(counts[0], counts[-1]) > max(1, _TIED * len(values)):
            return cls.of(values)
        scales = [cls.of(values, bend) for bend in _BENDS]
        latent = np.array([scale.latent(distinct) for scale in scales])
        # Slopes are taken between neighbours, or the label at an end would earn any bend.
        slopes = np.maximum(np.gradient(latent, axis=1), 1e-300)[:, places]
        misfit = np.square(product(latent[:, places], whitener, triangular=True)).sum(axis=1)
        gain = np.log(slopes).sum(axis=1) - len(values) / 2 * np.log(misfit)
        return scales[int(np.argmax(gain - _BEND_COST * (_BENDS != 0) - np.abs(_BENDS) / 2))]

    @property
    def unit(self) -> float:
        """The numbers' change for a unit of latent value, if there is no bend."""
        return self.span * self.spread

    def latent(self, values: Floats) -> Floats:
        u = (values - self.low) / self.span
        if self.bend:
            rate, inside = np.expm1(self.bend), np.clip(u, 0, 1)
            u = (np.log1p(rate * inside) + (u - inside) * rate / (1 + rate * inside)) / self.bend
        return (u - self.centre) / self.spread

    def offsets(self, latent: Floats) -> Floats:
        """The numbers of these latent values, less `low`."""
        h = latent * self.spread + self.centre
        if self.bend:
            inside = np.clip(h, 0, 1)
            grown = np.expm1(self.bend * inside)
            h = (grown + self.bend * (h - inside) * (1 + grown)) / np.expm1(self.bend)
        return self.span * h

    def values(self, latent: Floats) -> Floats:
        return self.low + self.offsets(latent)
