"""The classifier's probabilities are calibrated, and slips are found, before and after a refit."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_blobs

import fastmocu as fm
from fastmocu._gaussian import class_fit
from fastmocu._goals.suspects import suspected
from fastmocu.models import GaussianProcess

SHARED = Path(__file__).parents[2] / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.exists(), reason="needs the shared data")
BLOBS, KINDS = make_blobs(400, 8, centers=12, cluster_std=3.5, random_state=0)


def taught(model, truth, n, size, slips=()):
    """A learner that has asked for n labels. Those at the places `slips` were of a wrong class."""
    learner, rng = fm.Learner(model, seed=0), np.random.default_rng(0)
    for start in range(0, n, size):
        picks = learner.ask(size).indices
        labels = truth[picks]
        for i in np.flatnonzero(np.isin(start + np.arange(size), slips)):
            labels[i] = rng.choice(np.setdiff1d(learner.history.labels, labels[i]))
        learner.tell(picks, labels)
    return learner


def restarted(model, learner):
    new = fm.Learner(model)
    new.tell(learner.history.indices, learner.history.labels)
    return new


def listed(learner):
    chances = learner.model._left_out_chances()
    return set(np.flatnonzero(suspected(chances, len(learner.model.classes))).tolist())


def expected_over_true_error(probs, truth):
    return (1 - probs.max(axis=1).mean()) / np.mean(probs.argmax(axis=1) != truth)


def test_the_limit_for_a_suspect_falls_with_the_number_of_classes():
    chances = np.array([0.3, 0.1, 0.02, 0.005, 1e-4])
    assert [suspected(chances, n).sum() for n in (1, 2, 0, 77)] == [4, 4, 2, 1]


@pytest.mark.slow
def test_a_left_out_chance_is_near_that_of_a_model_without_the_label():
    learner = fm.Learner(GaussianProcess(BLOBS, 12, noise=0.01))
    labels = (KINDS[:60] + 5 * (np.arange(60) < 4)) % 12
    learner.tell(np.arange(60), labels)
    found, without = learner.model._left_out_chances()[:8], []
    for row in range(8):
        other, kept = fm.Learner(GaussianProcess(BLOBS, 12, noise=0.01)), np.arange(60) != row
        other.tell(np.flatnonzero(kept), labels[kept])
        without.append(other.predict_proba()[row, labels[row]])
    assert_allclose(found, without, atol=0.15)
    assert found[:4].max() < 1 / 12


def test_a_model_told_all_labels_at_once_agrees_with_the_one_that_asked():
    learner = taught(GaussianProcess(BLOBS, 12), KINDS, 80, 20, slips=[25, 45, 65])
    again = restarted(GaussianProcess(BLOBS, 12), learner)
    assert np.abs(again.predict_proba() - learner.predict_proba()).max(axis=1).mean() < 0.01
    assert listed(again) == listed(learner)


def test_only_labels_in_runs_count_as_sorted():
    labels = np.random.default_rng(0).integers(5, size=60)
    assert class_fit._is_sorted(np.sort(labels)) and not class_fit._is_sorted(labels)


@pytest.mark.slow
@needs_shared
@pytest.mark.parametrize("size", [10, 30, 60, 120])
def test_the_expected_error_holds_while_classes_have_few_labels(size):
    with np.load(SHARED / "sets" / "banking77.npz") as data:
        rows = np.random.default_rng(0).permutation(len(data["y"]))[:2000]
        X, y = data["X"][rows].astype(float), data["y"][rows].astype(int)
    probs = taught(GaussianProcess(X, 77), y, 120, size).predict_proba()
    assert 0.5 < expected_over_true_error(probs, y) < 2
    assert np.mean((probs.argmax(axis=1) == y)[probs.max(axis=1) > 0.8]) > 0.8


@pytest.mark.slow
@needs_shared
def test_slips_among_many_classes_of_texts_are_listed_before_and_after_a_restart():
    table = pd.read_csv(SHARED / "tables" / "banking77_test.csv")
    X, y, slips = table[["text"]], pd.factorize(table["category"])[0], range(50, 400, 45)
    learner = taught(GaussianProcess(X), y, 400, 40, slips)
    before, after = listed(learner), listed(restarted(GaussianProcess(X), learner))
    assert len(before & after & set(slips)) >= 5
    assert len(before | after) < 45 and len(before & after) > 0.75 * len(before | after)


@pytest.mark.parametrize("constant", [0.0, 7.0])
def test_a_feature_that_was_constant_is_learned_once_it_varies(constant, tmp_path):
    x = np.random.default_rng(0).normal(size=(120, 2))
    X = np.c_[x, constant + (np.arange(120) >= 60)]
    y = (x[:, 0] > 0) ^ (X[:, 2] > constant)
    learner = fm.Learner(GaussianProcess(X[:60], 2))
    learner.add(X[60:])
    learner.tell(np.arange(0, 120, 2), y[::2])
    assert np.mean(learner.predict() == y) > 0.85
    learner.save(tmp_path / "learner.zip")
    loaded = fm.Learner.load(tmp_path / "learner.zip")
    assert_allclose(loaded.predict_proba(X), learner.predict_proba(), atol=1e-9)


def test_rows_are_refused_if_they_vary_in_a_feature_that_the_targets_have_lost():
    X = np.c_[BLOBS[:30, :2], np.ones(30)]
    learner = fm.Learner(GaussianProcess(X, 2, targets=BLOBS[:5, :3]))
    with pytest.raises(ValueError, match="feature 2 was constant in the first pool"):
        learner.add([[0, 0, 5]])
    assert learner.add([[0, 0, 1]]).tolist() == [30]
