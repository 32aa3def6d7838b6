"""Pools that are read in chunks, and long calls."""

import tracemalloc

import naive
import numpy as np
import pools
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastmocu as fm


def stored(kind, probs, folder):
    if kind == "memmap":
        np.save(folder / "pool.npy", probs)
        return np.load(folder / "pool.npy", mmap_mode="r")
    if kind == "hdf5":
        file = pytest.importorskip("h5py").File(folder / "pool.h5", "w")
        return file.create_dataset("probs", data=probs)
    if kind == "zarr":
        return pytest.importorskip("zarr").array(probs)
    return fm.LazyProbs(lambda rows: probs[rows], np.arange(len(probs)))


@pytest.mark.parametrize("kind", ["memmap", "hdf5", "zarr", "lazy"])
@pytest.mark.parametrize("c", [2, 3])
def test_stored_pools_equal_arrays(kind, c, tmp_path, eager):
    probs = pools.logistic(np.random.default_rng(0), 600, 12, c).astype(np.float32)
    source = stored(kind, probs, tmp_path)
    assert_array_equal(fm.score(source), fm.score(probs))
    assert fm.mocu(source) == fm.mocu(probs)
    learners = fm.Learner(source, seed=0), fm.Learner(probs, seed=0)
    for size in (1, 3):
        first, second = (learner.ask(size).indices for learner in learners)
        assert_array_equal(first, second)
        for learner in learners:
            learner.tell(first, [1] * size)


@pytest.mark.parametrize("name", naive.SCORED)
@pytest.mark.parametrize("n", [49, 50, 51, 101])
def test_chunks_change_nothing(name, n, tune):
    probs = pools.wide(np.random.default_rng(1), n, 9)
    whole, few_targets = fm.score(probs, name), fm.score(probs, name, targets=probs[:20])
    tune(chunk_probabilities=100)
    assert_allclose(fm.score(probs, name), whole, rtol=1e-13)
    assert_array_equal(fm.score(probs, name, targets=probs[:20]), few_targets)


def test_a_fault_deep_in_a_lazy_pool_is_placed(small_chunks):
    probs = pools.noise(np.random.default_rng(2), 300, 4)
    probs[222, 3] = np.nan
    lazy = stored("lazy", probs, None)
    with pytest.raises(ValueError, match=r"probs\[222, 3\] is NaN"):
        fm.score(lazy)
    learner = fm.Learner(lazy)
    with pytest.raises(ValueError, match=r"probs\[222, 3\] is NaN"):
        learner.tell(0, 1)
    assert_array_equal(learner.model.weights, 0.25)
    assert not len(learner.history.indices)


def test_slices_of_a_long_kernel_call_change_nothing(tune):
    probs = pools.wide(np.random.default_rng(5), 333, 9)
    whole = fm.score(probs)
    tune(slice_nanoseconds=1)
    assert_array_equal(fm.score(probs), whole)


def test_targets_that_cannot_flip_are_read_once(small_chunks, tune):
    tune(call_cache_bytes=0)
    probs, reads = np.tile([0.45, 0.7, 0.7, 0.7], (500, 1)), []
    targets = fm.LazyProbs(lambda rows: reads.append(len(rows)) or probs[rows], np.arange(500))
    assert_array_equal(fm.score(probs, "elr", targets=targets), 0)
    assert sum(reads) < 2 * 500


def test_bad_likelihood_functions():
    with pytest.raises(ValueError, match=r"has shape \(2, 3\), not \(1, 3\)"):
        fm.score(fm.LazyProbs(lambda x: np.full((2, 3), 0.1), np.arange(9)))
    with pytest.raises(ValueError, match="ambiguous"):
        fm.score(fm.LazyProbs(lambda x: np.full((len(x), 4), 0.25), np.arange(9)))
    with pytest.raises(TypeError, match="likelihood must be callable"):
        fm.LazyProbs(np.ones(3), np.arange(9))
    with pytest.raises(ValueError, match="X is empty"):
        fm.LazyProbs(np.sin, [])


def test_a_data_frame_is_sliced_by_position():
    frame = pytest.importorskip("pandas").DataFrame({"x": [0.2, 0.9, 0.5]}, index=[7.0, 3.0, 3.0])
    lazy = fm.LazyProbs(lambda rows: rows.to_numpy() ** [1, 2, 3], frame)
    assert_array_equal(fm.score(lazy), fm.score(frame.to_numpy() ** [1, 2, 3]))


@pytest.mark.parametrize("function", [fm.score, fm.select])
@pytest.mark.parametrize("kind", ["array", "memmap"])
def test_the_pool_is_never_copied_whole(function, kind, tmp_path):
    probs = np.random.default_rng(3).random((150_000, 100), np.float32)
    targets = probs[:40]
    source = probs if kind == "array" else stored(kind, probs, tmp_path)
    function(probs[:20_000], targets=targets)
    tracemalloc.start()
    try:
        function(source, targets=targets)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < probs.nbytes / 2


@pytest.mark.parametrize(
    "setting, terminal, delay, shown",
    [
        (None, True, 0, True),
        (None, True, 1e6, False),
        (None, False, 0, False),
        (True, False, 1e6, True),
        (False, True, 0, False),
    ],
)
def test_when_progress_is_shown(setting, terminal, delay, shown, monkeypatch, tune, capsys):
    tune(progress_delay_seconds=delay)
    monkeypatch.setattr("sys.stderr.isatty", lambda: terminal)
    fm.select(pools.noise(np.random.default_rng(4), 30, 5), progress=setting)
    assert ("scoring" in capsys.readouterr().err) == shown
