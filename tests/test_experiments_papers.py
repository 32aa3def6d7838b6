"""The papers' problems are as described, and their robust findings hold on a few runs."""

from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import fastmocu as fm
from fastmocu.experiments._papers import synthetic
from fastmocu.experiments._papers.catalogue import EXPERIMENTS

pytestmark = pytest.mark.slow

SHARED = Path(__file__).parents[2] / "shared" / "data"
needs_data = pytest.mark.skipif(not SHARED.is_dir(), reason="the UCI files are not here")
W = "weighted MOCU"


def run(name, methods, *, runs, study=0, **changes):
    study = EXPERIMENTS[name].studies[study]
    study = study._replace(methods={method: study.methods[method] for method in methods}, **changes)
    with ThreadPoolExecutor(1) as executor:
        return study.run(runs, SHARED, executor=executor)


def assert_behind(result, name, measure=None):
    gap = result.auc(name, measure, against=W)
    assert gap.mean > 2 * gap.se


def test_the_quadratic_labels_are_exact_on_the_boundary():
    problem = synthetic.quadratic(truth=(-4, 0, 1.1))
    assert problem.probs.shape == (441, 2541)
    points = [(Fraction(i, 20), Fraction(j, 10)) for i in range(-10, 11) for j in range(21)]
    gaps = np.array([x2 - (-4 * x1**2 + Fraction(11, 10)) for x1, x2 in points])
    assert (gaps == 0).sum() == 3
    np.testing.assert_array_equal(problem.targets[:, problem.truth], gaps > 0)
    flips = [0.3 * (1 - 4 * float(x1) ** 2) + 0.1 for x1, _ in points]
    assert np.abs(problem.probs - problem.targets)[:, 0] == pytest.approx(flips)


def test_mes_is_the_entropy_of_the_clean_labels():
    problem = synthetic.block(np.random.default_rng(0), half_width=2)
    learner = fm.Learner(fm.models.Particles(problem.probs, targets=problem.targets))
    learner.tell([3, 4], [0, 1])
    expected = fm.score(problem.targets, "entropy", weights=learner.model.weights)
    assert synthetic.clean_entropy(learner, problem, None) == pytest.approx(expected)


def test_in_one_dimension_elr_gets_stuck_and_bald_is_distracted():
    result = run("one-dimension", [W, "ELR", "BALD"], runs=12, steps=100)
    assert result.values("ELR", "stuck").any(axis=1).sum() >= 10
    assert not result.values(W, "stuck").any()
    assert_behind(result, "BALD", "mocu")


def test_on_the_block_weighted_mocu_beats_mes_and_random():
    result = run("block", [W, "MES", "random"], runs=12, steps=150)
    assert_behind(result, "MES", "mocu")
    assert_behind(result, "random", "mocu")


@needs_data
def test_on_the_bad_prior_weighted_mocu_beats_elr_and_bald():
    result = run("knowledge-bad-prior", [W, "ELR", "BALD"], runs=8)
    assert_behind(result, "ELR")
    assert_behind(result, "BALD")


@needs_data
def test_on_the_good_prior_bald_is_far_behind():
    result = run("knowledge-good-prior", [W, "BALD"], runs=4)
    assert result.auc("BALD").mean > 2 * result.auc(W).mean


@needs_data
def test_on_letters_fixed_particles_collapse_and_moved_ones_do_not():
    pytest.importorskip("sklearn")
    with pytest.warns(UserWarning, match="effective sample size"):
        fixed = run("letter-ef", ["MES"], runs=1, steps=60)
    moved = run("letter-ef", ["MES"], runs=1, steps=60, study=1)
    assert moved.values("MES", "ess")[0, -1] > 100
    assert moved.values("MES")[0, -1] < fixed.values("MES")[0, -1]
