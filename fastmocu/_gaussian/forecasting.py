"""Three settings of a classifier, chosen by how well it would have forecast its own labels.

They are the graph term's variance, the share of wrong labels, and the *boldness*: a factor on the
latent means that calibrates the probabilities, and does not change which class is likeliest.

Each label is forecast from those before it, and then taken in by one step of expectation
propagation. That test stays fair although the labels were chosen to be hard. Cavities are not: with
many classes, the other labels' sites already hold a little of the one that is left out.
"""

from typing import Any, NamedTuple

import numpy as np

from fastmocu._features.kernels.covariance import product
from fastmocu._gaussian.covariance import MAX_METRIC_FEATURES, Covariance
from fastmocu._gaussian.features import Features
from fastmocu._gaussian.likelihoods.classes import ClassLikelihood
from fastmocu._gaussian.likelihoods.forecast import Moments
from fastmocu._types import Floats, Ints

# What is tried, and how likely each is beforehand.
_GRAPHS, _GRAPH_ODDS = np.array([0, 40, 1000.0]), np.array([1, 1, 0.5])
_WRONG, _WRONG_ODDS = np.array([0.005, 0.03, 0.08, 0.15, 0.25]), np.array([2, 1, 1, 1.5, 1])
_LOG_BOLDNESS, _BOLDNESS_DEVIATION = np.linspace(-0.8, 1.3, 8), 0.3
_GRAPH_OFFSET = 5.0  # variances are averaged as log(variance + this)
_LOPSIDED = 0.25  # if fewer labels than this are outside the commonest class, they may all be slips
_INTRICATE = 60  # labels times features, below which surprises are trusted
_LEAST_WRONG = 1e-4
_FAINT = 2.0  # a graph term with less variance is not worth its time
_FEW_FEATURES, _MANY_FEATURES = 8, 16
_TEMPERED = 0.7  # the power of the forecasts' likelihood by which the graph's variances are weighed
_WITNESSES = 55  # for the boldness, the forecasts together weigh as much as this many labels
_FITTED = 0.92  # the hyperparameters have seen the labels, so the forecasts are a little too good
_CROWDED = 0.11  # the power of the number of classes by which forecasts are too modest
_STRONG_GRAPH = 100.0  # the variance from which the graph term outweighs the others
_FEW_LABELS, _UNTESTED_BOLDNESS = 2.5, 0.82  # up to so many labels a class, it gets this boldness
# A normal posterior leaves a chance on the wrong side of an exact label, which would be asked about
# again and again. Bolder means take most of it away.
EXACT_BOLDNESS = 2.0


class Verdict(NamedTuple):
    graph: float  # the graph term's variance
    wrong: float  # the share of wrong labels
    boldness: float  # the factor on the latent means that makes the chances honest


def judged(
    prior: Covariance,
    likelihood: ClassLikelihood,
    features: Features,
    told: Any,
    wrong: float | None,
) -> Verdict:
    """Choose the three settings from these labels, in order. `wrong` is None to learn it."""
    labels, n = likelihood.codes(told), len(told)
    tried = slice(len(_GRAPHS) if features.graph.size else 1)
    graphs = likelihood.graph_scale * _GRAPHS[tried]
    plain = prior.with_strengths(prior.strengths._replace(graph=0.0)).among(features)
    graph = prior.strengths.overall * product(features.graph, features.graph)
    priors = (prior.with_strengths(prior.strengths._replace(graph=g)) for g in graphs)
    means = np.array([own.mean(features) for own in priors])
    z, variances = _forecasts(likelihood, means, plain + graphs[:, None, None] * graph, told)

    logs = _LOG_BOLDNESS if likelihood.learns_boldness else np.zeros(1)
    bold = likelihood.emboldening(np.exp(logs)[:, None, None], variances)[..., None] * z
    shares, odds = (
        (likelihood.slips * _WRONG, _WRONG_ODDS)
        if wrong is None
        else (np.array([wrong]), np.ones(1))
    )
    fits = likelihood.log_chances(bold, told, shares).sum(axis=3)  # [wrong, boldness, graph]
    # Learned slips cannot be told from classes that overlap, so the chances stay modest.
    by_boldness = fits[1 if wrong is None else 0] * _WITNESSES / max(n, _WITNESSES / 2)
    beforehand = -((logs[:, None] / _BOLDNESS_DEVIATION) ** 2) / 2
    fits += np.log(odds)[:, None, None] + beforehand

    by_graph = _TEMPERED * np.logaddexp.reduce(fits, axis=(0, 1))
    by_graph = _chances(by_graph + np.log(_graph_odds(features)[tried]))
    by_share = _chances(np.logaddexp.reduce(fits, axis=1)) @ by_graph
    variance = _mean_graph(by_graph, graphs)
    boldness = float(np.exp(logs @ _chances(by_boldness + beforehand) @ by_graph))
    boldness = _for_the_pool(boldness, labels, variance) if likelihood.learns_boldness else 1.0
    boldness *= EXACT_BOLDNESS if wrong == 0 else 1
    # Allowing for too many slips costs less than trusting one, so the share is a deviation above
    # its mean. But among few labels or few features, a surprise is more often an intricate border.
    others = min(1 - np.bincount(labels).max() / len(labels), 0.5)
    balance = (others - _LOPSIDED) / (0.5 - _LOPSIDED) if others else 1
    width = min(features.main.shape[1], MAX_METRIC_FEATURES)  # unused sparse columns must not count
    doubt = 1.5 + 10 / n if width < _FEW_FEATURES else _INTRICATE / (n * width)
    caution = np.clip(balance * doubt - 1, -1, 1.5)
    mean = by_share @ shares
    share = max(float(mean - caution * np.sqrt(by_share @ (shares - mean) ** 2)), _LEAST_WRONG)
    return Verdict(variance, share if wrong is None else wrong, boldness)


def _for_the_pool(boldness: float, labels: Ints, graph: float) -> float:
    """From the boldness that best forecasts the labels, the one that suits all the rows.

    A strong graph term takes each cluster to be of one class, and its centre is asked first. Until
    the classes have a few labels each, no forecast has tested that belief on the other rows.
    """
    n_met = len(np.unique(labels))
    boldness *= _FITTED * (max(n_met, 2) / 2) ** _CROWDED
    untested = graph / (graph + _STRONG_GRAPH) * min(_FEW_LABELS * n_met / len(labels), 1) ** 2
    return float(boldness ** (1 - untested) * _UNTESTED_BOLDNESS**untested)


def boldness_of(likelihood: ClassLikelihood, moments: Moments, labels: Ints) -> float:
    """The boldness that best forecasts these labels, from moments that have not seen them."""
    if not likelihood.learns_boldness:
        return 1.0
    tried, likelihood = (
        np.geomspace(0.5, 8, 17),
        likelihood.with_wrong(max(likelihood.wrong, _WRONG[0])),
    )
    factors = (likelihood.emboldening(boldness, moments.variance) for boldness in tried)
    bold = (moments._replace(mean=factor[:, None] * moments.mean) for factor in factors)
    fits = np.array([likelihood.derivatives(each, labels).log_chance.sum() for each in bold])
    return float(np.exp(_chances(fits - np.log(tried) ** 2) @ np.log(tried)))


def usual_graph(features: Features) -> float:
    """The graph term's variance before any label."""
    return _mean_graph(_chances(np.log(_graph_odds(features))), _GRAPHS)


def _graph_odds(features: Features) -> Floats:
    """The prior odds of `_GRAPHS`. With few features, a graph adds little to plain distances."""
    odds = np.clip(features.main.shape[1] / _MANY_FEATURES, 0.2, 1) ** 2
    return _GRAPH_ODDS * [1, odds, odds]


def _mean_graph(chances: Floats, graphs: Floats) -> float:
    variance = np.exp(chances @ np.log(graphs + _GRAPH_OFFSET)) - _GRAPH_OFFSET
    return float(variance) if variance > _FAINT else 0.0


def _chances(logs: Floats) -> Floats:
    odds = np.exp(logs - logs.max(axis=0))
    return odds / odds.sum(axis=0)


def _forecasts(
    likelihood: ClassLikelihood, means: Floats, covariances: Floats, labels: Ints
) -> tuple[Floats, Floats]:
    """Each row's standardised means [k, n, K] and variance [k, n], given the earlier labels alone.

    `means` [k, n, K or 1] and `covariances` [k, n, n] are those of the priors that are compared.
    """
    k, n, _ = covariances.shape
    z, pushes = np.empty((2, k, n, likelihood.n_latent))
    # Row j has each later row's covariance with row j, as it was when label j came.
    loadings, shrinks = np.zeros((k, n, n)), np.empty((k, 1, n))
    for i in range(n):
        own = loadings[:, None, :i, i]
        explained = (own * shrinks[..., :i]) @ loadings[:, :i, i:]
        loadings[:, i, i:] = covariances[:, i, i:] - explained[:, 0]
        s = likelihood.noisy_sd(np.maximum(loadings[:, i, i], 0))
        z[:, i] = (means[:, i] + (own @ pushes[:, :i])[:, 0]) / s[:, None]
        gradient, curvature, _ = likelihood.told_pull(z[:, i], labels[[i] * k])
        pushes[:, i], shrinks[:, 0, i] = gradient / s[:, None], np.clip(curvature, 0, 1) / s**2
    return z, np.maximum(loadings.diagonal(axis1=1, axis2=2), 0)
