"""A Gaussian process on more rows or labels than it works on at once."""

import copy
import tracemalloc

import dask.array as da
import h5py
import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_allclose
from scipy import sparse

import fastmocu as fm
from fastmocu import _limits, _tuning
from fastmocu._features.kernels.nearest import nearest
from fastmocu._features.warping import SparseWarp
from fastmocu._gaussian import condensed, fit
from fastmocu._gaussian.likelihoods.base import Sites
from fastmocu._jit.threads import in_threads
from fastmocu.models import GaussianProcess

RNG = np.random.default_rng(0)
X = RNG.normal(size=(3000, 4)).astype(np.float32)
TRUTH = X[:, :3].argmax(axis=1)


@pytest.fixture
def small(tune):
    tune(working_rows=512, copied_feature_bytes=0)


def taught(model, truth=TRUTH, rounds=4):
    learner = fm.Learner(model, seed=0)
    for _ in range(rounds):
        picks = learner.ask(10).indices
        learner.tell(picks, truth[picks])
    return learner


def mapped(values, folder):
    np.save(folder / "rows.npy", values)
    return np.load(folder / "rows.npy", mmap_mode="r")


def in_hdf5(values, folder):
    return h5py.File(folder / "rows.h5", "w").create_dataset("X", data=values, chunks=(300, 2))


STORES = {
    "memory map": mapped,
    "zarr": lambda values, _: zarr.array(values, chunks=(700, 4)),
    "hdf5": in_hdf5,
    "dask": lambda values, _: da.from_array(values, chunks=(700, 3)),
}


@pytest.mark.parametrize("weighted", [False, True])
def test_the_working_set_stands_for_the_pool(weighted, small):
    weights = (X[:, 3] > 1) * 1.0 if weighted else None
    learner = taught(GaussianProcess(X, 3, target_weights=weights), rounds=8)
    working, doubt = learner.model._fit.pool, 1 - learner.predict_proba().max(axis=1)
    assert len(working.rows) == 512 < working.drawn
    for values in (X[:, 0] > 1, np.abs(X[:, 3])):
        expected = np.average(values, weights=weights)
        assert working.share @ values[working.rows] == pytest.approx(expected, rel=0.25)
    assert doubt[working.rows].mean() > doubt.mean()
    assert np.mean((learner.predict() != TRUTH)[X[:, 3] > 1]) < 0.06


@pytest.mark.slow
def test_a_large_pool_is_scored_and_predicted_whole(small):
    learner = taught(GaussianProcess(X, 3))
    assert_allclose(learner.predict_proba(), learner.predict_proba(X.tolist()), atol=1e-9)
    assert_allclose(learner.predict_proba(X), learner.predict_proba(), atol=1e-9)
    assert_allclose(learner.points, X, atol=1e-9)
    picks = learner.ask(5)
    assert_allclose(picks.scores, learner.scores()[picks.indices], rtol=1e-8)
    assert learner.model.sample(n_samples=3)[0].shape == (3000, 3, 3)


def test_requests_reach_rows_outside_the_working_set(small):
    learner = taught(GaussianProcess(X, 3))
    known = np.r_[learner.model._fit.pool.rows, learner.history.indices]
    outside = np.setdiff1d(np.arange(3000), known)[:6]
    others = np.setdiff1d(np.arange(3000), outside)
    picks = learner.ask(4, exclude=others, pending=outside[:2]).indices
    assert sorted(picks) == outside[2:].tolist()
    assert len(set(learner.ask(2000, batch_rule="top").indices)) == 2000
    costs = np.where(np.arange(3000) == outside[0], 1e-12, 1.0)
    assert fm.Learner(learner.model, query_costs=costs).ask().indices == outside[0]
    learner.skip(outside[0])
    learner.tell(outside[1:], TRUTH[outside[1:]])
    learner.forget(outside[1])
    assert sorted(learner.suspects()) == sorted(learner.history.indices) and learner.ask()


@pytest.mark.parametrize("form", [np.asarray, lambda X: sparse.csr_array(np.tile(X, 40))])
@pytest.mark.slow
def test_a_pool_that_outgrows_the_working_set(form, small, tmp_path):
    learner = taught(GaussianProcess(form(X[:400]), 3), rounds=2)
    assert learner.add(form(X[400:])).tolist() == list(range(400, 3000))
    learner.tell(2999, TRUTH[2999])
    assert len(learner.model._fit.pool.rows) == 512
    learner.save(tmp_path / "learner.zip")
    both = learner, fm.Learner.load(tmp_path / "learner.zip")
    for _ in range(2):
        first, second = (each.ask(10).indices for each in both)
        assert first.tolist() == second.tolist()
        for each in both:
            each.tell(first, TRUTH[first])
    assert np.mean(learner.predict() != TRUTH) < 0.15


@pytest.mark.parametrize("store", STORES)
@pytest.mark.slow
def test_features_outside_memory(store, small, tmp_path):
    source, path = STORES[store](X, tmp_path), tmp_path / "learner.zip"
    learner, plain = (fm.Learner(GaussianProcess(rows, 3), seed=0) for rows in (source, X))
    assert learner.ask(10).indices.tolist() == plain.ask(10).indices.tolist()
    for each in (learner, plain):
        each.tell(np.arange(0, 3000, 75), TRUTH[::75])
    assert_allclose(learner.predict_proba(), plain.predict_proba(), atol=2e-3)
    assert_allclose(plain.predict_proba(source), plain.predict_proba(), atol=1e-9)

    learner.add(X[:2])
    learner.save(path)
    assert not any("values" in name for name in np.load(path).files)
    with pytest.raises(ValueError, match="probs is needed"):
        fm.Learner.load(path)
    for other in (X[::-1], X[:, ::-1], -X, X[1:], np.r_[X[:-1], X[:1]]):
        with pytest.raises(ValueError, match="probs is not the array that was saved"):
            fm.Learner.load(path, probs=other)
    for same in (source, X.astype(np.float64)):
        assert_allclose(fm.Learner.load(path, probs=same).scores(), learner.scores(), atol=1e-12)


def test_a_large_array_in_memory_is_copied_and_saved_in_its_own_type(small, tmp_path):
    given = X.copy()
    learner = taught(GaussianProcess(given, 3, targets=given[:1000]))
    before, given[:] = learner.predict_proba(), 0
    learner.save(tmp_path / "learner.zip")
    assert np.load(tmp_path / "learner.zip")["model.pool.array.values"].dtype == np.float32
    for each in (learner, fm.Learner.load(tmp_path / "learner.zip")):
        assert_allclose(each.predict_proba(), before, atol=1e-9)


def test_a_small_memory_map_is_still_saved_whole(tune, tmp_path):
    tune(working_rows=512)
    fm.Learner(GaussianProcess(mapped(X, tmp_path), 3)).save(tmp_path / "learner.zip")
    assert_allclose(fm.Learner.load(tmp_path / "learner.zip").points, X, atol=1e-9)


@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize(("value", "message"), [(np.nan, "is NaN"), (1e9, "is over 100,000")])
def test_a_bad_value_anywhere_is_named_at_once(store, value, message, small, tmp_path):
    values = X.copy()
    values[2345, 1] = value
    with pytest.raises(ValueError, match=rf"X\[2345, 1\] {message}"):
        GaussianProcess(STORES[store](values, tmp_path), 3, standardize=False)


@pytest.mark.slow
def test_a_memory_map_is_never_held_and_its_rare_class_is_found(tune, tmp_path):
    tune(working_rows=4096, copied_feature_bytes=0)
    rng, truth = np.random.default_rng(1), np.r_[np.arange(399_600) % 2, np.full(400, 2)]
    values = (
        rng.standard_normal((400_000, 32), np.float32) + 5 * np.eye(3, 32, dtype=np.float32)[truth]
    )
    source = mapped(values, tmp_path)
    taught(GaussianProcess(values[:3000]), truth, 1)  # compiles
    tracemalloc.start()
    learner = taught(GaussianProcess(source), truth, rounds=10)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * values.nbytes  # what the rows would take in float64
    assert np.mean(learner.predict(values[-400:]) == 2) > 0.5


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_basis_of_all_labels_gives_the_exact_process(n_classes):
    learner = fm.Learner(GaussianProcess(X[:200], n_classes))
    learner.tell(np.arange(40), TRUTH[:40] % n_classes)
    state, rng = learner.model._fit, np.random.default_rng(2)
    sites = Sites(rng.uniform(0.1, 1, 40), rng.normal(size=state.process.sites.shift.shape))
    given = state.process.prior, state.process.likelihood, state.labelled, sites
    ours, exact = condensed.solved_on_basis(*given, np.arange(40)), fit.solved(*given)
    for a, b in zip(
        ours.moments(state.pool.features), exact.moments(state.pool.features), strict=True
    ):
        assert_allclose(a, b, atol=2e-3)


@pytest.mark.parametrize("classes", [2, 3, None])
@pytest.mark.slow
def test_error_keeps_falling_when_labels_are_condensed(classes, tune, tmp_path):
    tune(exact_labels=100)
    truth, errors = TRUTH % (classes or 3), []
    slips = np.arange(3000) % 250 == 249
    told = np.where(slips, truth == 0, truth)
    learner = fm.Learner(GaussianProcess(X, classes), seed=0)
    for rows in np.split(np.arange(1020), [100, 115, 1000]):
        learner.tell(rows, told[rows])
        errors.append(np.mean(learner.predict()[1020:] != truth[1020:]))
    assert errors[1] < 1.2 * errors[0] and errors[3] < 0.6 * errors[0]
    assert learner.model._fit.process.n_points == 120
    assert 0.4 < (1 - learner.predict_proba()[1020:].max(axis=1).mean()) / errors[3] < 3
    assert slips[learner.suspects()[:6]].sum() >= 3
    learner.save(tmp_path / "learner.zip")
    loaded = fm.Learner.load(tmp_path / "learner.zip")
    assert_allclose(loaded.predict_proba(), learner.predict_proba(), atol=1e-6)
    assert loaded.ask(5).indices.tolist() == learner.ask(5).indices.tolist()
    learner.forget(np.arange(90, 1020))
    assert np.mean(learner.predict() != truth) < 2 * errors[0]


def test_labels_that_cannot_fit_are_refused_and_none_is_taken():
    if _limits.memory() > 2**38:
        pytest.skip("this machine could hold them")
    learner = fm.Learner(GaussianProcess(X[:50], 3), repeats=True)
    with pytest.raises(MemoryError, match="Fitting 200,000,000 labels"):
        learner.model._fit.with_labelled(np.broadcast_to(0, 200_000_000))
    assert not len(learner.history.indices)


@pytest.mark.parametrize(("n", "count", "width"), [(1, 11, 1), (150, 200, 3), (37, 1003, 50)])
def test_the_nearest_landmarks_are_the_plain_ones(n, count, width):
    rows, landmarks = RNG.normal(size=(n, width)), RNG.normal(size=(count, width))
    every = np.square(rows[:, None] - landmarks).sum(axis=2)
    found, squares = nearest(rows, landmarks, 11)
    assert (found == every.argsort()[:, :11]).all()
    np.testing.assert_allclose(squares, np.sort(every)[:, :11], atol=1e-12)


def test_distinct_rows_are_asked_before_copies_wherever_they_are(small):
    pool = np.r_[np.tile(X[:10], (2000, 1)), X[10:40]]
    learner = fm.Learner(GaussianProcess(pool, 3), seed=0)
    learner.tell(np.arange(10), TRUTH[:10])
    assert learner.ask(20).indices.min() >= 20_000


def test_added_rows_are_considered(small):
    learner = taught(GaussianProcess(X, 3), rounds=1)
    added = learner.add(RNG.normal(size=(30, 4)))
    assert np.isin(added, learner.model._fit.pool.rows).mean() > 0.6  # all but some sure ones


def test_an_hdf5_pool_can_be_copied_and_must_stay_open(small, tmp_path):
    source = in_hdf5(X, tmp_path)
    learner = copy.deepcopy(taught(GaussianProcess(source, 3), rounds=1))
    source.file.close()
    with pytest.raises(ValueError, match="HDF5 file must stay open"):
        learner.tell(np.arange(5), TRUTH[:5])
    assert len(learner.history.indices) == 10


def test_a_large_frame_may_have_a_column_named_dtype(small):
    assert fm.Learner(GaussianProcess(pd.DataFrame(X, columns=["dtype", *"abc"]))).ask()


@pytest.mark.parametrize("n_classes", [2, 7])
@pytest.mark.parametrize("is_open", [False, True])
def test_predictions_from_the_means_are_the_likeliest_classes(n_classes, is_open):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, n_classes))
    learner = fm.Learner(GaussianProcess(X, None if is_open else n_classes))
    learner.tell(np.arange(60), (X[:60] + np.linspace(1.5, 0, n_classes)).argmax(axis=1))
    new = rng.normal(size=(20_000, n_classes))
    best = learner.predict_proba(new).argmax(axis=1)
    assert (learner.predict(new) == learner.model.classes[best]).all()


def test_remembered_products_of_sparse_rows_are_the_plain_ones():
    from scipy.sparse import csr_array

    dense = RNG.normal(size=(40, 30)) * (RNG.random((40, 30)) < 0.2)
    rows = SparseWarp.of(csr_array(dense), standardize=False).apply(csr_array(dense))
    centred, some = dense - dense.mean(axis=0), np.array([7, 3, 3, 20])
    before = (2 * rows[5:30]).dots(rows[some])
    rows[some].remember()
    assert len(rows.whole.remembered) == 3
    np.testing.assert_array_equal((2 * rows[5:30]).dots(rows[some]), before)
    np.testing.assert_allclose(before, 2 * centred[5:30] @ centred[some].T, atol=1e-12)


def test_work_in_threads_keeps_its_order_its_settings_and_its_errors(tune):
    tune(applied_rows=5)
    found = in_threads(lambda i: i * _tuning.current().applied_rows, range(100), 100)
    assert list(found) == list(range(0, 500, 5))
    with pytest.raises(ZeroDivisionError):
        list(in_threads(lambda i: 1 / (i - 50), range(100), 100))
