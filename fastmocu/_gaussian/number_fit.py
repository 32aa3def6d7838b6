"""The full fit of a Gaussian process to numbers: outliers, scale, kernel and noise."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from fastmocu._features.kernels.covariance import product
from fastmocu._gaussian import ep, fit
from fastmocu._gaussian.condensed import condensed
from fastmocu._gaussian.covariance import Covariance, Strengths
from fastmocu._gaussian.features import Features
from fastmocu._gaussian.likelihoods.base import LEAST_PRECISION, Sites
from fastmocu._gaussian.likelihoods.numbers import OUTLYING, NumberLikelihood
from fastmocu._gaussian.outliers import finds, outliers
from fastmocu._gaussian.posterior import Process
from fastmocu._gaussian.value_scale import ValueScale
from fastmocu._labels.training import Training
from fastmocu._progress import Progress
from fastmocu._sampling import evenly
from fastmocu._types import Floats, Mask

_USUAL_NOISE, _NOISE_DEVIATION = 0.02, 1.5  # of the values' variance, and of its logarithm
# Censored labels say little about the noise, and a rough function could explain it all away.
_CENSORED_NOISE = 0.3
_JITTER = 1e-10  # of the prior variance: the least noise
_CUT_JITTER = 1e-6  # the same for a censored label
_CONDENSED_NOISE = 1e-4  # the least for a fit whose loadings are in float32
_FIND_NOISE = 0.03  # of the labels' deviation: the least that is assumed beside a find
_STEPS = 15  # in a round
_RESTARTED_LABELS = 200
_COVERED, _COVERED_Z = 0.9, 1.645  # the share of labels by which the deviations are calibrated
_CHANCE_NOISE = 1.0  # times the share of a fit that may be chance, and its mean square miss
_FEW = 10  # labels, which count as much as the model's own word in that


class _Measured(NamedTuple):
    """Labels as normal measurements of their latent values, which a censored one nearly is."""

    likelihood: NumberLikelihood
    latent: Floats
    extra: Floats  # the variance that censoring adds to each one's noise
    whitener: Floats


def unlearned(
    kind: NumberLikelihood, sd: float | None, value: float | None = None
) -> NumberLikelihood:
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
    assert isinstance(likelihood, NumberLikelihood)
    some = np.sort(log.shuffled_within_tells()[evenly(n, fit.HYPERPARAMETER_LABELS)])
    trusted, geometry = np.ones(len(some), bool), start.prior.geometry
    if n and np.ptp(values):
        if not np.ptp(values[some]):
            some[0] = np.argmax(values != values[some[0]])
        rounds, robust = fit.n_rounds(n, len(start.sites.shift)), sd != 0
        if (found := finds(values, likelihood.threshold)).any() and robust:
            # The noise is that of the other labels, or it would grow to explain a find away.
            sd, robust = sd or max(values[~found].std(), _FIND_NOISE * values.std()), False
            some = np.union1d(some, np.flatnonzero(found)[evenly(found.sum(), _RESTARTED_LABELS)])
        learn = partial(_learned, start, features[some], values[some], rounds, progress)
        prior, likelihood, trusted = learn(sd, robust)
        above = values[some] > (likelihood.threshold or 0)
        if likelihood.threshold is not None and len(set(above[trusted])) < len(set(above)):
            # Outliers that are a side's only labels are finds too.
            noise = max(likelihood.noise**0.5 * likelihood.scale.unit, _FIND_NOISE * values.std())
            prior, likelihood, trusted = learn(sd or noise, False)
    else:
        prior = Covariance(geometry, geometry.usual())
        likelihood = unlearned(likelihood, sd, float(values[0]) if n else None)

    if n > exact:
        likelihood = replace(likelihood, noise=max(likelihood.noise, _CONDENSED_NOISE))
    kept, sites = some[trusted], likelihood.plain_sites(values)
    if likelihood.censored(values).any():
        own = _sites(likelihood, prior.among(features[kept]), values[kept])
        sites.precision[kept], sites.shift[kept] = own
    if len(some) < n:
        pilot = fit.solved(prior, likelihood, features[kept], sites.take(kept))
        if n > exact:
            return condensed(pilot, features, values, kept[:0], exact, progress)
        sites = new_sites(pilot, features, values)[0]
        sites.precision[kept], sites.shift[kept] = pilot.sites
    sites.precision[some[~trusted]], sites.shift[some[~trusted]] = LEAST_PRECISION, 0
    return fit.solved(prior, likelihood, features, sites)


def new_sites(process: Process, features: Features, values: Floats) -> tuple[Sites, bool]:
    """The sites of labels that the process has not seen, and whether any lies far from it."""
    likelihood, moments = process.likelihood, process.moments(features)
    assert isinstance(likelihood, NumberLikelihood)
    sites = likelihood.plain_sites(values)
    far = abs(likelihood.surprises(moments, values)) > OUTLYING
    own = np.flatnonzero((far & (not likelihood.is_exact)) | (likelihood.censored(values) != 0))
    sites.precision[own], sites.shift[own] = likelihood.sites(moments.take(own), values[own])
    return sites, bool(far.any())


def set_aside(process: Process, features: Features, values: Floats) -> Mask:
    """Which of its labels the process leaves out as outliers, wholly or for the most part."""
    likelihood, (precision, shift) = process.likelihood, process.sites
    assert isinstance(likelihood, NumberLikelihood)
    aside, plain = (
        (precision <= LEAST_PRECISION) & (shift[:, 0] == 0),
        likelihood.censored(values) == 0,
    )
    if len(values) > fit.HYPERPARAMETER_LABELS and not likelihood.is_exact:
        weak = np.flatnonzero(~aside & (precision < np.median(precision[plain]) / 2))
        moments = process.moments(features[weak])
        aside[weak] = abs(likelihood.surprises(moments, values[weak])) > OUTLYING
    return aside


def _sites(likelihood: NumberLikelihood, matrix: Floats, values: Floats) -> Sites:
    """The sites of labels that are no outliers, given the prior covariance of their rows."""
    sites, sides = likelihood.plain_sites(values), likelihood.censored(values)
    if len(cut := np.flatnonzero(sides)):  # only these need propagation, given all the others
        plain, left, mean = np.flatnonzero(sides == 0), matrix[np.ix_(cut, cut)], np.zeros((1, 1))
        if len(plain):
            given = ep.solve(matrix[np.ix_(plain, plain)], sites.take(plain))
            v = product(matrix[np.ix_(cut, plain)], given.whitener, triangular=True)
            left, mean = left - product(v, v), product(v, given.whitened_means.T)
        noise = max(likelihood.noise, _CUT_JITTER * float(matrix.diagonal().mean()))
        # They start with next to no say, but not blank, as a blank site marks an outlier.
        faint = Sites(np.full(len(cut), LEAST_PRECISION), LEAST_PRECISION * sides[cut, None])
        trusting = replace(likelihood, is_exact=True, noise=noise)
        found = ep.propagate(trusting, left, cast(Any, values[cut]), faint, mean).sites
        sites.precision[cut], sites.shift[cut] = found
    return sites


def _learned(
    start: Process,
    features: Features,
    values: Floats,
    rounds: int,
    progress: Progress,
    sd: float | None,
    robust: bool,
) -> tuple[Covariance, NumberLikelihood, Mask]:
    """The prior and likelihood that suit these labels, and which of them are no outliers."""
    kind, prior = start.likelihood, start.prior.with_strengths(Strengths())
    assert isinstance(kind, NumberLikelihood)
    noise = kind.noise / start.prior.strengths.overall
    trusted = everyone = np.ones(len(values), bool)
    straight = bool(sd) or kind.threshold == kind.limits.low

    def measured(rows: Mask, scale: ValueScale | None = None) -> _Measured:
        """These labels on this scale, or on their best one."""
        own, among = values[rows], matrix if rows.all() else matrix[np.ix_(rows, rows)]
        whitener = _whitener(among, np.full(len(own), noise))
        scale = scale or (ValueScale.of(own) if straight else ValueScale.likeliest(own, whitener))
        likelihood = replace(kind, scale=scale, noise=noise)
        if not likelihood.censored(own).any():
            return _Measured(likelihood, scale.latent(own), np.zeros(len(own)), whitener)
        precision, shift = _sites(likelihood, among, own)
        extra = np.maximum(1 / precision - noise, 0)
        return _Measured(
            likelihood, shift[:, 0] / precision, extra, _whitener(among, noise + extra)
        )

    def ordinary(every: _Measured) -> Mask:
        n_plain = int(np.count_nonzero(every.likelihood.censored(values) == 0))
        return ~outliers(matrix, every.whitener, every.latent, n_plain)

    progress.start("learning the kernel", rounds)
    for _ in range(rounds):
        matrix, noise = prior.among(features), max(noise, _JITTER * prior.size)
        kept = every = measured(everyone)
        if robust and not (trusted := ordinary(every)).all():
            kept = measured(trusted)
            if kept.likelihood.scale.bend != every.likelihood.scale.bend:
                # Outliers at one end bent the scale, which made false ones at the other.
                kept = measured(trusted := ordinary(measured(everyone, kept.likelihood.scale)))
        theirs = features if trusted.all() else features[np.flatnonzero(trusted)]
        noise = _noise(sd, kept.likelihood.scale, noise)
        prior, noise = _improved(prior, noise, sd is None, theirs, kept.latent, kept.extra)
        progress.advance(1)
    likelihood = replace(kept.likelihood, noise=noise)
    if sd:
        return prior, likelihood, trusted
    return *_calibrated(prior, theirs, likelihood, values[trusted]), trusted


def _whitener(matrix: Floats, noise: Floats) -> Floats:
    return ep.inverse_root(matrix + np.diag(noise))


def _improved(
    prior: Covariance,
    noise: float,
    learns_noise: bool,
    features: Features,
    latent: Floats,
    extra: Floats,
) -> tuple[Covariance, float]:
    """A covariance and a noise under which these latent values are likelier.

    `extra` is the variance that each has beside the noise.
    """
    geometry = prior.geometry

    def parts(parameters: Floats) -> tuple[Covariance, float]:
        trial = Covariance(geometry, parameters[:-1])
        return trial, (np.exp(parameters[-1]) if learns_noise else given) + _JITTER * trial.size

    def value(parameters: Floats) -> tuple[float, Floats]:
        trial, variance = parts(parameters)
        sites = Sites(1 / (variance + extra), (latent / (variance + extra))[:, None])
        total, gradient, each = fit.log_marginal_likelihood(trial, features, sites, 1.0)
        return total, np.r_[gradient, np.exp(parameters[-1]) * each.sum()]

    given, start = noise, np.r_[prior.hyperparameters, np.log(max(noise, _JITTER))]
    usual_noise = _CENSORED_NOISE if extra.any() else _USUAL_NOISE
    usual = np.r_[geometry.usual(), np.log(usual_noise)]
    deviations = np.r_[geometry.deviations(1.0), _NOISE_DEVIATION * learns_noise]
    starts = [start]
    if learns_noise and noise > usual_noise and len(latent) <= _RESTARTED_LABELS:
        # Detail that was once taken for noise would stay so, as that is a local optimum.
        starts.append(np.r_[usual[:-1], np.log(usual_noise / 10)])
    return parts(fit.likeliest(value, starts, usual, deviations, _STEPS))


def _calibrated(
    prior: Covariance, features: Features, likelihood: NumberLikelihood, values: Floats
) -> tuple[Covariance, NumberLikelihood]:
    """The prior and likelihood, rescaled so that the labels' leave-one-out intervals hold.

    The hyperparameters have seen every label. The more of them there are to a label, the more of
    what they explain is chance, so both the noise and the intervals are made larger.
    """
    matrix, n = prior.among(features), len(values)
    chance = min(3 + len(prior.geometry.variances), 2 * _FEW, n) / (n + 2)

    def misses() -> tuple[Floats, Floats]:
        """The labels' surprises and deviations. One that is censored as forecast has neither."""
        cavities = ep.solve(matrix, _sites(likelihood, matrix, values)).cavities()
        z = likelihood.surprises(cavities, values)
        telling = (z != 0) | (likelihood.censored(values) == 0)
        return z[telling], likelihood.noisy_sd(cavities.variance[telling])

    if not likelihood.is_exact:
        square = float(np.square(np.multiply(*misses())).mean())
        likelihood = replace(likelihood, noise=likelihood.noise + _CHANCE_NOISE * chance * square)
    n = len(surprises := abs(misses()[0]))
    found = np.quantile(surprises, _COVERED) / _COVERED_Z
    factor = float((1 + chance) * (n * found + _FEW) / (n + _FEW)) ** 2
    likelihood = replace(likelihood, noise=factor * likelihood.noise)
    return prior.with_strengths(Strengths(overall=factor)), likelihood
