"""The full fit of a Gaussian process to classes, or to tags.

It alternates two steps. Expectation propagation replaces each label by a normal site, and the
hyperparameters then move to where those sites, held fixed, are likeliest.
"""

from functools import partial
from typing import Any

import numpy as np

from fastmocu._features.kernels.covariance import product
from fastmocu._features.sparse_rows import dots, squared_norms, stacked
from fastmocu._gaussian import ep, fit, tag_prior
from fastmocu._gaussian.condensed import condensed
from fastmocu._gaussian.covariance import LENGTH, Covariance, Strengths
from fastmocu._gaussian.features import Features
from fastmocu._gaussian.fit import HYPERPARAMETER_LABELS
from fastmocu._gaussian.forecasting import EXACT_BOLDNESS, boldness_of, judged
from fastmocu._gaussian.likelihoods.base import Sites
from fastmocu._gaussian.likelihoods.classes import ClassLikelihood
from fastmocu._gaussian.likelihoods.tags import Tags
from fastmocu._gaussian.posterior import Process
from fastmocu._labels.training import Training
from fastmocu._progress import Progress
from fastmocu._sampling import evenly
from fastmocu._types import Floats, Ints

_HELD_OUT = 1000
_ROUGHLY = 3e-2  # EP's tolerance while the hyperparameters are still changing
_REACH = 0.8  # the covering length, over a usual row's distance from its nearest label
_RIM_LABELS = 20
_STEPS = 8  # in a round. The sites go stale as the hyperparameters move, so more would be wasted


def refitted(
    start: Process,
    features: Features,
    log: Training,
    pool: Features,
    wrong: float | None,
    exact: int,
    progress: Progress,
    labels: Any,
) -> Process:
    """Learn the kernel and every label's site. `start` is a fit to the first of these labels.

    `wrong` is the share of wrong labels, or None to learn it. With more than `exact` labels, the
    fit is `condensed`. `labels` are the log's, as the likelihood reads them.
    """
    prior, likelihood, n, known = start.prior, start.likelihood, len(log), len(start.sites.shift)
    assert isinstance(likelihood, ClassLikelihood)
    boldness = EXACT_BOLDNESS if wrong == 0 else 1.0
    sites = Sites(*map(stacked, start.sites, Sites.blank(n - known, likelihood.n_latent)))
    alike = n and not np.ptp(log.outcomes) and prior.trust is None  # guesses show where to look
    strengths = prior.strengths._replace(covering=0.0, trend=1.0)
    prior = prior.with_strengths(_covering(prior, features, pool) if alike else strengths)
    if prior.geometry.tagged and prior.trust is None:
        prior = prior.with_strengths(prior.strengths._replace(lean=tag_prior.lean(labels)))
    order = log.shuffled_within_tells() if _is_sorted(log.outcomes) else np.arange(n)
    some = order[evenly(n, HYPERPARAMETER_LABELS)]
    theirs, their_sites = features[some], sites.take(some)
    if len(start.basis):  # a condensed fit's sites are a poor start for a fit to fewer labels
        their_sites = Sites.blank(len(some), likelihood.n_latent)
    if n and not alike:
        rounds = fit.n_rounds(n, known)
        progress.start("learning the kernel", rounds)
        once = np.sort(np.unique(log.rows[some], return_index=True)[1])  # repeats would mislead
        for number in range(rounds):
            prior, their_sites = _learned(prior, likelihood, theirs, labels[some], their_sites)
            if number in (0, rounds - 1) and not prior.geometry.graded:
                verdict = judged(prior, likelihood, theirs[once], labels[some[once]], wrong)
                prior = prior.with_strengths(prior.strengths._replace(graph=verdict.graph))
                likelihood, boldness = likelihood.with_wrong(verdict.wrong), verdict.boldness
            progress.advance(1)
    # A part of the labels says little about how bold a fit to all can be, so the last are held out.
    judging = len(some) < n and not alike and not prior.geometry.graded
    held = order[n - judging * min(n // 8, _HELD_OUT) :]
    if n > exact:
        solution = ep.propagate(
            likelihood, prior.among(theirs), labels[some], their_sites, prior.mean(theirs)
        )
        pilot = Process(prior, likelihood, prior.placed(theirs), *solution, boldness)
        return condensed(pilot, features, labels, held, exact, progress)
    if len(some) == n:
        sites.precision[some], sites.shift[some] = their_sites
    elif len(held):
        kept = order[: -len(held)]
        matrix, mean = prior.among(features[kept]), prior.mean(features[kept])
        solution = ep.propagate(
            likelihood, matrix, labels[kept], sites.take(kept), mean, _ROUGHLY, progress
        )
        sites.precision[kept], sites.shift[kept] = solution.sites
        moments = Process(prior, likelihood, prior.placed(features[kept]), *solution).moments(
            features[held]
        )
        boldness = boldness_of(likelihood, moments, labels[held])
    matrix, mean = prior.among(features), prior.mean(features)
    solution = ep.propagate(likelihood, matrix, labels, sites, mean, progress=progress)
    return Process(prior, likelihood, prior.placed(features), *solution, boldness)


def _is_sorted(labels: Ints) -> bool:
    """Whether a label equals the one before it far more often than by chance.

    Such labels are too easy to forecast. Any others keep their order, so that a model that is told
    them all at once judges them as the one that asked for them did.
    """
    expected = np.square(np.bincount(labels)).sum() / max(len(labels), 1)
    deviation = np.sqrt(expected * (1 - expected / max(len(labels), 1)))
    return bool(np.count_nonzero(np.diff(labels) == 0) + 1 > expected + 2 * deviation)


def _covering(prior: Covariance, labelled: Features, pool: Features) -> Strengths:
    """Settings that spread the queries over the pool, for as long as all labels are the same.

    Such labels say nothing about the length, and the linear and radial terms would rule out rows
    that no label is near. Those terms do send the first queries to the rim, where a rare class
    often is. So they fade, while the length shrinks to the distance between the labels.
    """
    length, early = float(np.exp(prior.geometry.usual()[LENGTH])), _RIM_LABELS / len(labelled)
    if not prior.geometry.length:
        rows, known = (x.main[evenly(len(x), HYPERPARAMETER_LABELS)] for x in (pool, labelled))
        squares = squared_norms(rows)[:, None] + squared_norms(known) - 2 * dots(rows, known)
        gap = np.sqrt(np.maximum(squares.min(axis=1), 0).mean()) / prior.geometry.radius
        length = float(np.clip((_REACH + early**2) * gap, 1e-3 * length, length))
    return prior.strengths._replace(covering=length, trend=min(early, 1) ** 4)


def _learned(
    prior: Covariance, likelihood: ClassLikelihood, features: Features, labels: Any, sites: Sites
) -> tuple[Covariance, Sites]:
    """Find the labels' sites under this prior, and then a prior under which they are likelier."""
    matrix, geometry = prior.among(features), prior.geometry
    solution = ep.propagate(likelihood, matrix, labels, sites, prior.mean(features), _ROUGHLY)
    # Each site counts along its label's direction alone, so two covary by their cosine.
    directions = likelihood.directions(cavities := solution.cavities(), labels)
    precision = solution.sites.precision
    cosines, along = (
        product(directions, directions),
        (directions * solution.sites.shift).sum(axis=1),
    )
    if prior.trust is not None and features.hints is not None:
        whitener = ep.solve(matrix * cosines, Sites(precision, along[:, None])).whitener
        measured = directions, whitener, along / precision
        prior = prior.with_trust(prior.trust.learned(features.hints, prior.noisy_sd, *measured))
    if isinstance(likelihood, Tags):
        each = tag_prior.own_sites(likelihood, cavities, labels, prior.mean(features))
        score: Any = partial(tag_prior.evidence, features=features, each=each)
    else:
        along = along - precision * (directions * prior.mean(features)).sum(axis=1)
        scalar = Sites(precision, along[:, None])
        score = partial(
            fit.log_marginal_likelihood, features=features, sites=scalar, factor=cosines
        )

    def value(hyperparameters: Floats) -> tuple[float, Floats]:
        return score(Covariance(geometry, hyperparameters, prior.strengths, prior.trust))[:2]

    deviations = geometry.deviations(likelihood.prior_spread)
    best = fit.likeliest(value, [prior.hyperparameters], geometry.usual(), deviations, _STEPS)
    return Covariance(geometry, best, prior.strengths, prior.trust), solution.sites
