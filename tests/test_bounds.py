"""Narrow rows, ceilings and the bounds made from them, each tested as a bound."""

import naive
import numpy as np
import pools
import pytest
from numpy.testing import assert_allclose
from sweeps import cases, make_passes, plain

import fastmocu as fm
from fastmocu._progress import SILENT
from fastmocu._samples.kernels.narrow import narrow
from fastmocu._samples.scoring.bounds import (
    NarrowBounds,
    ceilings_at,
    main_directions,
    principal_directions,
)
from fastmocu._select.scorer import TargetSample

CRITERIA = [*naive.LOOK_AHEAD, fm.WeightedMOCU(c=6), fm.SoftMOCU(k=2000)]


def bounds_and_scores(probs, criterion, **options):
    if criterion in ("epig", "brier"):
        options.pop("loss", None)
    everyone = np.arange(len(probs))
    bounds = NarrowBounds(make_passes(probs, criterion, **options), everyone)
    return bounds.on_all(everyone, SILENT), plain(probs, criterion, **options)


def assert_bounds(upper, scores):
    """The scores' own rounding is relative to the top one."""
    assert (upper >= scores - 1e-12 * np.abs(scores).max()).all()


@pytest.mark.parametrize("size, rank", [(1, 0), (7, 0), (200, 0), (4096, 0), (50, 3), (50, 50)])
def test_narrow_products_are_within_their_errors(size, rank):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(40, size)) * 10.0 ** rng.integers(-140, 1, (40, 1))
    rows[0], rows[1], rows[2] = 0, np.eye(size)[0], 1
    basis = np.linalg.qr(rng.normal(size=(size, rank)))[0].T
    words, error = narrow(rows, np.arange(40), np.zeros(size), np.ones(size), basis)
    rounded = words[:, :-1].copy().view(np.int16) * words[:, -1:]
    rounded = rounded[:, : rank or size]
    assert (np.abs(rounded @ rounded.T - rows @ rows.T) <= np.outer(error, error)).all()
    if rank in (0, size):
        assert (error <= 0.05 * np.linalg.norm(rows * 1e100, axis=1) / 1e100).all()


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("make", pools.ALL)
@pytest.mark.parametrize("projected", [False, True])
def test_bounds_are_bounds(make, criterion, projected, tune):
    if projected:
        tune(projected_rows=0, max_residual=0.7, always_use_gram=True, chunk_probabilities=100)
    for probs, options in cases(make, 100):
        assert_bounds(*bounds_and_scores(probs, criterion, **options))


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("c", [2, 6])
@pytest.mark.parametrize("cause", ["weights", "likelihoods"])
def test_bounds_hold_for_tiny_scores(criterion, c, cause):
    rng = np.random.default_rng(1)
    targets = probs = naive.classes(pools.wide(rng, 60, 30, c))
    weights = rng.random(30)
    if cause == "weights":
        weights[1:] *= 1e-15
    else:
        probs = probs * 1e-30
        probs[..., 0] = 1
    upper, scores = bounds_and_scores(probs, criterion, weights=weights, targets=targets)
    assert np.abs(scores).max() < 1e-25
    assert (upper >= scores - 1e-9 * np.abs(scores).max()).all()
    if criterion in ("wmocu", "epig", "brier"):
        assert upper.max() <= 1.1 * scores.max()


@pytest.mark.parametrize("criterion", [*naive.LOOK_AHEAD, fm.WeightedMOCU(c=1)])
@pytest.mark.parametrize("make, c", [(pools.wide, 2), (pools.wide, 6), (pools.logistic, 2)])
def test_bounds_are_tight(criterion, make, c, tune):
    tune(projected_rows=0)
    upper, scores = bounds_and_scores(make(np.random.default_rng(2), 300, 90, c), criterion)
    assert (upper - scores).max() < 0.04 * np.abs(scores).max()


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("c", [2, 3, 6])
def test_a_sample_gives_bounds_on_both_sums_and_on_each_draw(criterion, c):
    rng = np.random.default_rng(3)
    probs, targets, everyone = (
        pools.wide(rng, 600, 20, c),
        pools.wide(rng, 9, 20, c),
        np.arange(600),
    )
    probs[1::2] = pools.one_hot(rng, 300, 20, c)
    probs[::2] = 0.9 / c + 0.1 * probs[::2]
    bounds = NarrowBounds(make_passes(probs, criterion, targets=targets), everyone[::2])
    drawn = np.array([0, 0, 1, 4, 8])
    share = 1 / np.maximum(bounds.ceilings()[drawn], 1e-300)
    total, squares, top, largest = bounds.on_sample(everyone, TargetSample(drawn, share), SILENT)
    z = share[:, None] * [plain(probs, criterion, targets=targets[[t]]) for t in drawn]
    assert_bounds(total, z.sum(axis=0))
    assert (z <= top * (1 + 1e-9)).all()
    assert top.max() > 10
    assert_bounds(largest, z.max(axis=0))
    if c == 2:  # with more outcomes, it adds up the largest of each
        assert (np.square(largest) <= squares * (1 + 1e-9)).all()
    if z.min() >= 0:
        assert_bounds(squares, np.square(z).sum(axis=0))


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("make", [pools.noise, pools.logistic, pools.one_hot, pools.rare])
@pytest.mark.parametrize("c", [2, 3])
def test_no_candidate_gains_more_than_a_targets_ceiling(make, criterion, c):
    rng = np.random.default_rng(5)
    targets, weights = naive.classes(make(rng, 12, 5, c)), rng.dirichlet(np.ones(5))
    probs = naive.classes(pools.rare(rng, 40, 5, 5) ** 0.3)
    probs[0] = np.eye(5)  # tells the samples apart at once
    probs /= probs.sum(axis=2, keepdims=True)
    passes = make_passes(probs, criterion, weights=weights, targets=targets)
    gains = np.array([plain(probs, criterion, weights=weights, targets=t[None]) for t in targets])
    mass = np.einsum("nsc,s->nc", probs, weights)
    variance = np.einsum("nsc,s->nc", np.square(probs - mass[:, None]), weights)
    for i, power in enumerate(np.minimum((variance / mass).sum(axis=1), 1)):
        (ceilings,) = passes.over_targets(lambda cache, power=power: ceilings_at(power, cache))
        assert (gains[:, i] <= ceilings * (1 + 1e-6) + 1e-300).all()


@pytest.mark.parametrize("name", ["smocu", "epig", "brier"])
def test_a_concave_ceiling_is_what_knowing_the_sample_gains(name):
    targets = pools.wide(np.random.default_rng(6), 10, 19, 3)
    (ceilings,) = make_passes(targets, name).over_targets(lambda cache: ceilings_at(1.0, cache))
    expected = [naive.score(np.eye(19)[None], name, targets=t[None])[0] for t in targets]
    assert_allclose(ceilings, expected, rtol=1e-7)


@pytest.mark.parametrize("make", pools.ALL)
def test_directions_against_the_svd(make):
    rows = naive.classes(make(np.random.default_rng(11), 90, 40))[..., 1]
    rows -= rows.mean(axis=1, keepdims=True)
    energy = np.linalg.svd(rows, compute_uv=False) ** 2
    best = np.sqrt(np.r_[energy[::-1].cumsum()[::-1], 0] / energy.sum())
    for rank, (basis, residual) in enumerate(principal_directions(rows), 1):
        assert_allclose(basis @ basis.T, np.eye(rank), atol=1e-14)
        assert best[rank] - 1e-9 <= residual <= 1.5 * best[rank] + 1e-9
    assert residual < 1e-6


def test_only_a_low_rank_pool_is_projected():
    rng = np.random.default_rng(12)
    low, high = (make(rng, 200, 100) for make in (pools.logistic, pools.noise))
    assert 0 < len(main_directions(low, 0.01)) <= 12
    assert len(main_directions(high, 0.01)) == 0
