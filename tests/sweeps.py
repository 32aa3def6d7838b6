"""The sampled scorer's parts, set up as a call would, and the sweep with no shortcut."""

import numpy as np
import pools
from numpy.testing import assert_allclose

from fastmocu import _tuning
from fastmocu._epilogues.interface import NEVER
from fastmocu._progress import SILENT
from fastmocu._samples.posterior import Posterior
from fastmocu._samples.scoring import exact
from fastmocu._samples.scoring.cache import passes_over
from fastmocu._samples.scoring.scoring import sampled_scoring
from fastmocu.criteria import _resolve, _resolve_loss


def make_passes(probs, criterion, screened=True, loss=None, budget=1 << 30, **options):
    names = ("weights", "targets", "target_weights")
    posterior = Posterior.checked(probs, *(options.get(name) for name in names))
    criterion, pool, tuning = _resolve(criterion), posterior.targets, _tuning.current()
    loss = _resolve_loss(loss, pool.n_classes, criterion)
    scoring = sampled_scoring(criterion, loss, None, 0, tuning)
    rule = scoring.run(posterior, lambda scorer: (scorer.passes.rule, np.inf))
    if rule.flips and not screened:
        rule = rule._replace(settings=rule.settings._replace(screened=pool.n_classes, stop=NEVER))
    return passes_over(posterior, rule, loss, budget, tuning)


def plain(probs, criterion, **options):
    """Every pair and every rival, with no S x S matrix."""
    passes = make_passes(probs, criterion, screened=False, **options)
    return passes.over_pairs(exact.pairwise_sums, None, SILENT)[0] * passes.loss.scale


def cases(make, n=400):
    """Pools and options of growing awkwardness. The last has more samples than rows."""
    rng = np.random.default_rng(0)
    yield make(rng, n, 24), {}
    yield make(rng, n, 17), {"weights": pools.uneven(rng, 17), "loss": [[0, 1], [4, 0]]}
    yield make(rng, n, 20, 3), {"target_weights": pools.uneven(rng, n)}
    yield make(rng, n, 33, 4), {"targets": make(rng, 150, 33), "weights": rng.random(33)}
    yield make(rng, n // 3, 21, 7), {"weights": pools.uneven(rng, 21)}
    yield make(rng, 60, 130), {}


def assert_same_scores(actual, expected):
    assert_allclose(actual, expected, rtol=0, atol=1e-10 * np.abs(expected).max())
