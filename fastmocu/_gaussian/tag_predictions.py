"""From a process of tags to each tag's chance, and the cut above which it is given."""

from typing import NamedTuple

import numpy as np

from fastmocu._features.kernels.covariance import product
from fastmocu._gaussian.exact_labels import ExactLabels
from fastmocu._gaussian.likelihoods.base import Likelihood
from fastmocu._gaussian.likelihoods.forecast import Moments
from fastmocu._gaussian.posterior import LatentRows
from fastmocu._types import Floats, Mask

_RIDGE, _SHARED_RIDGE = 2.0, 4.0  # the precisions of the priors on the `companions_of`
_FEW = 0.1  # tags in a row, below which their number tells no more
_OWN_SHARE = 0.2  # of a tag's cut. The rest is the cut that suits all tags together
_CUTS = 0.1, 0.4  # the lowest and the highest
_STEPS = 8
_NEVER = 1e-12


def companions_of(left_out: Floats, told: Mask) -> Floats:
    """[T + 2, T]: what each of a row's `_signs` adds to each tag's log odds.

    They are Newton steps of logistic regressions of the labels on their `left_out` chances. The
    first is shared by all tags, and learns how many a row has. The second learns which go together,
    and the third how common each is.
    """
    signs, spread = _signs(left_out), left_out * (1 - left_out)
    found, shared = np.zeros((signs.shape[1], told.shape[1])), signs[:, :2].T
    curvature = product(shared * spread.sum(axis=1), shared) + _SHARED_RIDGE * np.eye(2)
    slopes = np.einsum("kn,nt->k", shared, told - left_out)
    found[:2] = np.linalg.solve(curvature, slopes)[:, None]
    middle = left_out.mean(axis=0)
    excess, misses = (left_out - middle).T, told - _moved(left_out, found)
    values, axes = np.linalg.eigh(product(excess, excess))
    curvature = np.outer(np.maximum(values, 0), spread.mean(axis=0)) + _RIDGE
    found[2:] = product(axes, (product(axes.T, product(misses.T, excess)) / curvature).T)
    found[0] -= np.einsum("s,st->t", middle, found[2:])
    moved = _moved(left_out, found)
    found[0] += (told - moved).sum(axis=0) / ((moved * (1 - moved)).sum(axis=0) + _RIDGE)
    return found


def _signs(probs: Floats) -> Floats:
    """[n, T + 2]: 1, the logarithm of the expected number of tags, and each one's chance."""
    return np.c_[np.ones(len(probs)), np.log(probs.sum(axis=1) + _FEW), probs]


def _moved(probs: Floats, companions: Floats) -> Floats:
    odds = probs * np.exp(np.clip(product(_signs(probs), companions.T), -30, 30))
    return odds / (odds + (1 - probs))


class TagChances(NamedTuple):
    likelihood: Likelihood
    companions: Floats  # as `companions_of` gives them, or empty
    exact: ExactLabels | None = None

    def of_rows(self, rows: LatentRows) -> Floats:
        probs = rows.moments.in_chunks(self.at)
        if self.exact is not None:
            known, marks = self.exact.among(rows.features)
            probs[known] = marks
        return probs

    def at(self, moments: Moments) -> Floats:
        probs = self.likelihood.forecast(moments).probs
        probs = _moved(probs, self.companions) if len(self.companions) else probs
        return np.clip(probs, _NEVER, 1 - _NEVER)


def cuts(probs: Floats, weights: Floats, is_seen: Mask) -> Floats:
    """[T]: the cuts that about maximise the expected F1 of rows with these chances and weights.

    The best cut is half the F1 that it gives (Lipton et al., 2014). A rare tag's own is lower than
    that of all tags together. One that no row `is_seen` to have needs a chance above a half.
    """
    probs, shared, own = probs * is_seen, 0.0, np.zeros(len(is_seen))

    def sums(cut: Floats | float) -> Floats:
        given = probs > cut
        return np.einsum("n,knt->kt", weights, [probs * given, probs + given + 1e-300])

    for _ in range(_STEPS):
        shared, own = np.divide(*sums(shared).sum(axis=1)), np.divide(*sums(own))
    return np.where(is_seen, np.clip(shared + _OWN_SHARE * (own - shared), *_CUTS), 0.5)
