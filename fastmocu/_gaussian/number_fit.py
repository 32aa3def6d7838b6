"""The full fit of a Gaussian process to numbers: outliers, scale, kernel and noise."""

from dataclasses import replace

import numpy as np

from fastmocu._gaussian import ep, fit
from fastmocu._gaussian.condensed import condensed
from fastmocu._gaussian.covariance import Covariance, Strengths
from fastmocu._gaussian.features import Features
from fastmocu._gaussian.likelihoods.base import LEAST_PRECISION, Sites
from fastmocu._gaussian.likelihoods.forecast import Moments
from fastmocu._gaussian.likelihoods.numbers import OUTLYING, Numbers
from fastmocu._gaussian.outliers import outliers
from fastmocu._gaussian.posterior import Process
from fastmocu._gaussian.value_scale import ValueScale
from fastmocu._labels.training import Training
from fastmocu._progress import Progress
from fastmocu._sampling import evenly
from fastmocu._types import Floats, Mask

_USUAL_NOISE, _NOISE_DEVIATION = 0.02, 1.5  # of the values' variance, and of its logarithm
_JITTER = 1e-10  # of the prior variance: the least noise
_CONDENSED_NOISE = 1e-4  # the least for a fit whose loadings are in float32
_STEPS = 15  # in a round
_RESTARTED_LABELS = 200
_COVERED, _COVERED_Z = 0.9, 1.645  # the share of labels by which the deviations are calibrated
_CHANCE_NOISE = 1.0  # times the share of a fit that may be chance, and its mean square miss
_FEW = 10  # labels, which count as much as the model's own word in that


def unlearned(kind: Numbers, sd: float | None, value: float | None = None) -> Numbers:
    """The likelihood before there are two different labels. `sd` is the noise's, if it is known."""
    other = kind.threshold or 0.0
    value = other if value is None else value
    scale = ValueScale(value, max(abs(value - other) or abs(value) or 1.0, sd or 0.0))
    return replace(kind, scale=scale, noise=_noise(sd, scale, _USUAL_NOISE) + _JITTER)


def _noise(sd: float | None, scale: ValueScale, learned: float) -> float:
    return learned if sd is None else min(sd / scale.unit, 1e3) ** 2


def refitted(
    start: Process,
    features: Features,
    log: Training,
    sd: float | None,
    exact: int,
    progress: Progress,
) -> Process:
    """The fit to these labels, which begin with `start`'s. Over `exact` of them are condensed."""
    likelihood, values, n = start.likelihood, log.values, len(log)
    assert isinstance(likelihood, Numbers)
    some = np.sort(log.shuffled_within_tells()[evenly(n, fit.HYPERPARAMETER_LABELS)])
    trusted, geometry = np.ones(len(some), bool), start.prior.geometry
    if n and np.ptp(values):
        if not np.ptp(values[some]):
            some[0] = np.argmax(values != values[some[0]])
        rounds = fit.n_rounds(n, len(start.sites.shift))
        prior, likelihood, trusted = _learned(
            start, features[some], values[some], sd, rounds, progress
        )
    else:
        prior = Covariance(geometry, geometry.usual())
        likelihood = unlearned(likelihood, sd, float(values[0]) if n else None)

    if n > exact:
        likelihood = replace(likelihood, noise=max(likelihood.noise, _CONDENSED_NOISE))
    kept, sites = some[trusted], likelihood.plain_sites(values)
    if len(some) < n:
        pilot = fit.solved(prior, likelihood, features[kept], sites.take(kept))
        if n > exact:
            return condensed(pilot, features, values, kept[:0], exact, progress)
        sites = new_sites(pilot, features, values)[0]
    sites.precision[some[~trusted]], sites.shift[some[~trusted]] = LEAST_PRECISION, 0
    return fit.solved(prior, likelihood, features, sites)


def new_sites(process: Process, features: Features, values: Floats) -> tuple[Sites, bool]:
    """The sites of labels that the process has not seen, and whether any lies far from it."""
    likelihood, moments = process.likelihood, process.moments(features)
    assert isinstance(likelihood, Numbers)
    sites = likelihood.plain_sites(values)
    far = np.flatnonzero(abs(likelihood.surprises(moments, values)) > OUTLYING)
    if not likelihood.is_exact:
        sites.precision[far], sites.shift[far] = likelihood.sites(moments.take(far), values[far])
    return sites, bool(len(far))


def _learned(
    start: Process,
    features: Features,
    values: Floats,
    sd: float | None,
    rounds: int,
    progress: Progress,
) -> tuple[Covariance, Numbers, Mask]:
    """The prior and likelihood that suit these labels, and which of them are no outliers."""
    assert isinstance(start.likelihood, Numbers)
    prior, trusted = start.prior.with_strengths(Strengths()), np.ones(len(values), bool)
    noise = start.likelihood.noise / start.prior.strengths.overall
    progress.start("learning the kernel", rounds)
    for _ in range(rounds):
        matrix, theirs = prior.among(features), features
        noise = max(noise, _JITTER * prior.size)
        whitener = _whitener(matrix, noise)
        scale = ValueScale.of(values) if sd else ValueScale.likeliest(values, whitener)
        if sd != 0:
            trusted = ~outliers(matrix, whitener, scale.latent(values))
        if not trusted.all():
            theirs, kept = features[np.flatnonzero(trusted)], values[trusted]
            whitener = _whitener(matrix[np.ix_(trusted, trusted)], noise)
            scale = ValueScale.of(kept) if sd else ValueScale.likeliest(kept, whitener)
        latent = scale.latent(values[trusted])
        prior, noise = _improved(prior, _noise(sd, scale, noise), sd is None, theirs, latent)
        progress.advance(1)
    likelihood = replace(start.likelihood, scale=scale, noise=noise)
    if sd:
        return prior, likelihood, trusted
    return *_calibrated(prior, theirs, likelihood, values[trusted]), trusted


def _whitener(matrix: Floats, noise: float) -> Floats:
    return ep.inverse_root(matrix + noise * np.eye(len(matrix)))


def _improved(
    prior: Covariance, noise: float, learns_noise: bool, features: Features, latent: Floats
) -> tuple[Covariance, float]:
    """A covariance and a noise under which these latent values are likelier."""
    geometry = prior.geometry

    def parts(parameters: Floats) -> tuple[Covariance, float]:
        trial = Covariance(geometry, parameters[:-1])
        return trial, (np.exp(parameters[-1]) if learns_noise else given) + _JITTER * trial.size

    def value(parameters: Floats) -> tuple[float, Floats]:
        trial, variance = parts(parameters)
        sites = Sites(np.full(len(latent), 1 / variance), latent[:, None] / variance)
        total, gradient, each = fit.log_marginal_likelihood(trial, features, sites, 1.0)
        return total, np.r_[gradient, np.exp(parameters[-1]) * each.sum()]

    given, start = noise, np.r_[prior.hyperparameters, np.log(max(noise, _JITTER))]
    usual = np.r_[geometry.usual(), np.log(_USUAL_NOISE)]
    deviations = np.r_[geometry.deviations(1.0), _NOISE_DEVIATION * learns_noise]
    starts = [start]
    if learns_noise and noise > _USUAL_NOISE and len(latent) <= _RESTARTED_LABELS:
        # Detail that was once taken for noise would stay so, as that is a local optimum.
        starts.append(np.r_[usual[:-1], np.log(_USUAL_NOISE / 10)])
    return parts(fit.likeliest(value, starts, usual, deviations, _STEPS))


def _calibrated(
    prior: Covariance, features: Features, likelihood: Numbers, values: Floats
) -> tuple[Covariance, Numbers]:
    """With variances under which the labels' intervals, each given the other labels, hold.

    The hyperparameters have seen every label. The more of them there are to a label, the more of
    what they explain is chance, so both the noise and the intervals are made larger.
    """
    matrix, n = prior.among(features), len(values)
    chance = min(3 + len(prior.geometry.variances), 2 * _FEW, n) / (n + 2)

    def cavities() -> Moments:
        return ep.solve(matrix, likelihood.plain_sites(values)).cavities()

    if not likelihood.is_exact:
        misses = likelihood.scale.latent(values) - cavities().mean[:, 0]
        noise = likelihood.noise + _CHANCE_NOISE * chance * float(np.square(misses).mean())
        likelihood = replace(likelihood, noise=noise)
    found = np.quantile(abs(likelihood.surprises(cavities(), values)), _COVERED) / _COVERED_Z
    factor = float((1 + chance) * (n * found + _FEW) / (n + _FEW)) ** 2
    likelihood = replace(likelihood, noise=factor * likelihood.noise)
    return prior.with_strengths(Strengths(overall=factor)), likelihood
