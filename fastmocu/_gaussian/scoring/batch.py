"""Gains given earlier picks, for a Gaussian posterior.

A label that is not known yet is expected to leave the means where they are, and to take a share of
the variance along one direction. So a pick is a rank-one change to a shortlist's correlations, and
no paths of outcomes are needed. For numbers that is exact.
"""

from functools import partial
from typing import Any

import numpy as np

from fastmocu._features.kernels.covariance import product
from fastmocu._features.sparse_rows import SparseRows
from fastmocu._gaussian.kernels.gains import CandidateColumns
from fastmocu._gaussian.likelihoods.forecast import Moments
from fastmocu._gaussian.posterior import GaussianPosterior
from fastmocu._gaussian.scoring.pairs import Pairs
from fastmocu._progress import Progress
from fastmocu._select.request import Request
from fastmocu._select.scorer import Conditioning, TargetSample
from fastmocu._select.varied import Shortlist
from fastmocu._types import Floats, Ints

# A label tells the sign of a noisy value and not the value: at best 2 / pi of the information.
_INFORMATION = 0.6
_CONDITIONED = 128
_SHORTLIST = 256  # or four for each pick
_TARGETS = 1024
_RESCORED = 32  # candidates at a time; a multiple of any vector's lanes
_SKETCH = 32


class _Shortlisted:
    """A shortlist and a batch's first picks, with their correlations given the picks so far."""

    def __init__(
        self,
        posterior: GaussianPosterior,
        request: Request,
        merit: Floats,
        sample: TargetSample | None,
        rng: np.random.Generator,
    ) -> None:
        self._posterior, self._request, self._sample = posterior, request, sample
        size = max(_SHORTLIST, 4 * min(request.total, _CONDITIONED)) - 1
        self._rows = Shortlist(partial(_sketch, posterior), merit, size, rng).rows
        self._merit = merit[self._rows]  # as last worked out
        self._open = np.ones(0, bool)

    def add(self, row: int) -> None:
        if not len(self._open):
            start = np.unique(np.r_[self._request.pending, row])
            self._rows = np.r_[self._rows, start]
            self._merit = np.r_[self._merit, np.full(len(start), -np.inf)]
            self._open = np.ones(len(self._rows), bool)
            self._begin()
        place = int((self._rows == row).argmax())
        self._open[place] = False
        if self._posterior.process.likelihood.tells_value:
            pull = self._among[place].copy()
            self._condition(place, pull, 1 / np.sqrt(np.maximum(1 - pull**2, 1e-12)))
        else:
            self._condition(place, _INFORMATION * self._among[place], None)

    def _begin(self) -> None:
        process, rows = self._posterior.process, self._posterior.candidates.take(self._rows)
        sd = process.likelihood.noisy_sd(rows.moments.variance)
        if process.likelihood.tells_value:
            sd = process.likelihood.forecast(rows.moments).noisy_sd
        self._among = process.among(rows, 1 / sd)

    def _condition(self, place: int, pull: Floats, shrunk: Floats | None) -> None:
        """`shrunk` is each noisy value's deviation before the pick over that after, if it moves."""
        self._among -= np.outer(self._among[:, place], pull)
        if shrunk is not None:
            self._among *= np.outer(shrunk, shrunk)


class _LookAheadBatch(_Shortlisted):
    def __init__(self, pairs: Pairs, request: Request, *start: Any) -> None:
        super().__init__(pairs.posterior, request, *start)
        self._pairs = pairs

    def _begin(self) -> None:
        super()._begin()
        share = self._pairs.view.share
        self._candidates = self._pairs.candidates(self._rows, solved=True)
        sample = self._sample or TargetSample(np.arange(len(share)), share)
        self._targets = self._pairs.targets(sample, solved=False)
        prior = self._posterior.process.prior
        self._rho = prior.between(self._targets.points, self._candidates.points)

    def _condition(self, place: int, pull: Floats, shrunk: Floats | None) -> None:
        super()._condition(place, pull, shrunk)
        self._rho[:, : len(pull)] -= np.outer(self._rho[:, place], pull)

    def gains(self, progress: Progress) -> tuple[Ints, Floats]:
        """Open rows and their gains. Gains seldom rise, so only rows that may lead are scored."""
        gain, stale = np.zeros(len(self._open)), self._open.copy()
        while stale.any():
            merit = np.where(self._open, self._merit, -np.inf)
            if not stale[merit.argmax()]:
                break
            places = np.flatnonzero(stale)
            places = places[np.argsort(-merit[places], kind="stable")[:_RESCORED]]
            gain[places], stale[places] = self._gains_of(places), False
            self._merit[places] = self._request.per_cost(gain[places], self._rows[places])
        progress.advance(1)
        fresh = self._open & ~stale
        return self._rows[fresh], gain[fresh]

    def _gains_of(self, places: Ints) -> Floats:
        padded = np.resize(places, _RESCORED)
        return self._sums(padded, self._rho.take(padded, axis=1))[: len(places)]

    def _sums(self, places: Ints, rho: Floats) -> Floats:
        columns = CandidateColumns(*(a.take(places, axis=1) for a in self._candidates.columns))
        return self._pairs.rule.gains(columns, self._targets.columns, self._targets.weights, rho)[0]


class _NumberBatch(_LookAheadBatch):
    """A batch of measurements, which gains as much on a target as would one measurement whose
    squared correlation with it is the sum of theirs, each given the earlier ones.
    """

    def _begin(self) -> None:
        super()._begin()
        self._explained, self._gained = np.zeros((len(self._rho), 1)), 0.0

    def _condition(self, place: int, pull: Floats, shrunk: Floats | None) -> None:
        self._gained += float(self._gains_of(np.array([place]))[0])
        self._explained += np.square(self._rho[:, [place]])
        super()._condition(place, pull, shrunk)
        self._rho[:, : len(pull)] *= 1 if shrunk is None else shrunk

    def _sums(self, places: Ints, rho: Floats) -> Floats:
        return super()._sums(places, np.sqrt(self._explained + rho * rho)) - self._gained


class _BaldBatch(_Shortlisted):
    def gains(self, progress: Progress) -> tuple[Ints, Floats]:
        """Open rows and their BALD scores, with the variance that the picks explain as noise."""
        rows, likelihood = self._rows[self._open], self._posterior.process.likelihood
        mean, variance = self._posterior.candidates.moments.take(rows)
        unknown = np.clip(self._among.diagonal()[self._open], 1e-12, 1 - 1e-12)
        left = likelihood.noise * unknown / (1 - unknown)
        shrink = likelihood.noisy_sd(left) / likelihood.noisy_sd(variance)
        progress.advance(1)
        return rows, likelihood.information(
            likelihood.forecast(Moments(mean * shrink[:, None], left))
        )


def look_ahead_conditioning(pairs: Pairs, request: Request) -> Conditioning:
    kind = _NumberBatch if pairs.view.likelihood.tells_value else _LookAheadBatch
    start = partial(kind, pairs, request)
    sketch = partial(_sketch, pairs.posterior)
    return Conditioning(start, _CONDITIONED, _TARGETS, sketch, always_search=not request.rtol)


def bald_conditioning(posterior: GaussianPosterior, request: Request) -> Conditioning:
    start = partial(_BaldBatch, posterior, request)
    return Conditioning(start, _CONDITIONED, sketch=partial(_sketch, posterior))


def _sketch(posterior: GaussianPosterior, rows: Ints, rng: np.random.Generator) -> Floats:
    """[d, n]: the rows' places, randomly projected if they have many dimensions."""
    place = posterior.process.prior.placed(posterior.candidates.features[rows]).points.place
    if isinstance(place, SparseRows):
        place = place.sketch(_SKETCH, rng)
    elif place.shape[1] > _SKETCH:
        place = product(place, rng.normal(size=(_SKETCH, place.shape[1])))
    return np.ascontiguousarray(place.T)
