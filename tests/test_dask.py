"""Dask arrays, on the local schedulers and on a cluster of two worker processes on loopback."""

import os
import re
import signal
from contextlib import nullcontext

import naive
import numpy as np
import pools
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastmocu as fm
from fastmocu._data import pool
from fastmocu._data.loss import Loss
from fastmocu._data.posterior import Posterior
from fastmocu._kernels.simd.compile import threads_for
from fastmocu._progress import SILENT, Progress
from fastmocu._scorers.sampled import rules
from fastmocu._scorers.sampled.passes import passes_over
from fastmocu._select import choose
from fastmocu._tuning import Tuning

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")

PROBS = pools.logistic(np.random.default_rng(0), 900, 16)


def chunked(probs):
    """Uneven chunks, one of them empty, that also cut the sample axis."""
    return da.from_array(probs, ((300, 0, 1, len(probs) - 301), 9, *probs.shape[2:]))


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "set_as_default": False}
    with distributed.Client(n_workers=2, threads_per_worker=1, **options) as client:
        yield client


@pytest.fixture
def client(cluster):
    with cluster.as_current():
        yield cluster


@pytest.mark.parametrize("name", naive.SCORED)
def test_scores(name):
    rng = np.random.default_rng(1)
    probs = pools.noise(rng, 400, 16, 3)
    options = {"weights": np.arange(16) % 2, "target_weights": rng.random(900)}
    expected = fm.score(probs, name, targets=PROBS, **options)
    for pair in ((chunked(probs), PROBS), (probs, chunked(PROBS))):
        assert_allclose(fm.score(pair[0], name, targets=pair[1], **options), expected, rtol=1e-11)


def test_bounds_and_races_apply_across_chunks(eager, monkeypatch):
    finalists, leaders = [], choose.leaders

    def counted(*args):
        found = leaders(*args)
        finalists.append(len(found.scores))
        return found

    monkeypatch.setattr(choose, "leaders", counted)
    assert fm.select(chunked(PROBS)).indices[0] == fm.score(PROBS).argmax()
    targets = pools.logistic(np.random.default_rng(0), 9000, 16)
    scores = fm.score(targets[:900], "epig", targets=targets)
    pick = fm.select(chunked(targets[:900]), "epig", targets=chunked(targets), rtol=0.1, seed=0)
    assert pick.scores[0] == pytest.approx(scores[pick.indices[0]])
    assert pick.scores[0] >= 0.9 * scores.max()
    assert max(finalists) < 450


def test_a_learner_and_its_batches():
    ours, theirs = fm.Learner(chunked(PROBS), seed=0), fm.Learner(PROBS, seed=0)
    for size in (1, 3):
        indices = ours.ask(size).indices
        assert_array_equal(indices, theirs.ask(size).indices)
        ours.tell(indices, [1] * size)
        theirs.tell(indices, [1] * size)
    assert ours.mocu == pytest.approx(theirs.mocu)
    assert_allclose(ours.predict_proba(), theirs.predict_proba())


@pytest.mark.parametrize("name", ["wmocu", "brier"])
def test_the_matrix_is_summed_over_many_chunks(name, eager):
    assert_allclose(fm.score(da.from_array(PROBS, (90, 16)), name), fm.score(PROBS, name), 1e-10)


@pytest.mark.parametrize("on_cluster", [False, True])
def test_progress_advances_chunk_by_chunk(on_cluster, cluster, monkeypatch):
    steps = []
    monkeypatch.setattr(Progress, "advance", lambda self, n: self is SILENT or steps.append(n))
    with cluster.as_current() if on_cluster else nullcontext():
        fm.score(chunked(PROBS), "bald")
    assert sorted(steps) == [1, 300, 599]


def test_faults_are_placed_in_the_whole_pool():
    probs = PROBS.copy()
    probs[777, 12] = 3
    with pytest.raises(ValueError, match=r"probs\[777, 12\] is 3.0"):
        fm.score(chunked(probs))
    with pytest.raises(ValueError, match=r"probs\[777, 12\] is masked"):
        fm.score(da.ma.masked_greater(chunked(probs), 2))
    unknown = chunked(PROBS)
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        fm.score(unknown[unknown[:, 0] > 0.5])


@pytest.mark.parametrize(
    "declared, actual",
    [
        (None, (30, 20, 3)),
        ((30, 20, 3), (30, 25, 3)),
        ((30, 20, 3), (30, 20, 2)),
        ((30, 20, 3), (31, 20, 3)),
        ((30, 20, 3), (29, 20, 3)),
        ((30, 20, 3), (30, 20)),
    ],
)
def test_blocks_of_another_shape_than_declared_are_refused(declared, actual):
    wrong = da.zeros((60, 50), chunks=(30, 50)).map_blocks(
        lambda _: np.full(actual, 1 / actual[-1]), new_axis=2, chunks=declared, dtype=float
    )
    sound = pools.noise(np.random.default_rng(2), 9, wrong.shape[1], max(2, wrong.shape[2]))
    calls = [
        lambda: fm.select(wrong),
        lambda: fm.score(wrong, "bald"),
        lambda: fm.score(sound, targets=wrong),
        lambda: fm.mocu(wrong),
        lambda: fm.Learner(wrong).tell(3, 0),
        lambda: fm.Learner(sound).predict(wrong),
    ]
    message = re.escape(f"{wrong.chunksize}, but has shape {actual}") + ".*chunks="
    for call in calls:
        with pytest.raises(ValueError, match=message):
            call()


def test_one_row_is_read_without_its_block():
    sizes = []

    class Store:
        shape, dtype, ndim = PROBS.shape, PROBS.dtype, 2

        def __getitem__(self, index):
            sizes.append(PROBS[index].size)
            return PROBS[index]

    pool.Pool(da.from_array(Store(), (450, 16), name="store"), "probs").read(7, 8)
    assert sum(sizes) == 16


def test_tasks_keep_to_one_thread():
    posterior = Posterior.checked(chunked(PROBS), None, None, None)
    passes = passes_over(posterior, rules.ELR, Loss.default(2), 0, Tuning())
    assert passes.over_targets(lambda targets: threads_for(1e12)) == [1, 1, 1]


def test_the_work_stays_on_the_workers(client, monkeypatch):
    expected, left, rows_here = fm.score(PROBS), fm.mocu(PROBS), []
    convert = pool.Pool._convert
    monkeypatch.setattr(
        pool.Pool,
        "_convert",
        lambda self, *args: rows_here.append(len(args[0])) or convert(self, *args),
    )
    probs = client.persist(chunked(PROBS))
    assert_allclose(fm.score(probs), expected, rtol=1e-11)
    assert fm.select(probs).indices[0] == expected.argmax()
    assert fm.mocu(probs) == pytest.approx(left)
    assert not rows_here


def test_a_worker_killed_in_mid_run(client, tmp_path):
    marker, parent = tmp_path / "killed", os.getpid()

    def dies_once(block, block_id=None):
        if block_id[0] == 3 and os.getpid() != parent and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
        return block

    probs = chunked(PROBS).rechunk({1: -1}).map_blocks(dies_once, meta=PROBS[:0])
    assert_allclose(fm.score(probs), fm.score(PROBS), rtol=1e-11)
    assert marker.exists()
