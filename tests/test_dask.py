"""Dask arrays, on the local schedulers and on a cluster of two worker processes on loopback."""

import gc
import os
import pickle
import re
import signal
import subprocess
import sys
import threading
import time
import weakref
from contextlib import nullcontext
from functools import partial

import naive
import numpy as np
import pools
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastmocu as fm
from fastmocu._jit.compile import threads_for
from fastmocu._loss import Loss
from fastmocu._progress import SILENT, Progress
from fastmocu._samples import pool
from fastmocu._samples.posterior import Posterior
from fastmocu._samples.scoring import rules
from fastmocu._samples.scoring.cache import passes_over
from fastmocu._samples.scoring.exact import pairwise_sums
from fastmocu._samples.scoring.target_cache import TargetCache
from fastmocu._select.contest import Contest
from fastmocu._tuning import Tuning

cloudpickle = pytest.importorskip("cloudpickle")
dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")

PROBS = pools.logistic(np.random.default_rng(0), 900, 16)


def chunked(probs):
    """Uneven chunks, one of them empty, that also cut the sample axis."""
    return da.from_array(probs, ((300, 0, 1, len(probs) - 301), 9, *probs.shape[2:]))


def by_rows(probs):
    return da.from_array(probs, (300, *probs.shape[1:]))


def dask_passes(probs, budget, rule=rules.ELR):
    posterior = Posterior.checked(probs, None, None, None)
    return passes_over(posterior, rule, Loss.default(2), budget, Tuning())


def spy(monkeypatch, owner, name, note):
    """A list that gets note(*arguments) for each call of this method."""
    method, notes = getattr(owner, name), []

    def noted(*args, **options):
        notes.append(note(*args))
        return method(*args, **options)

    monkeypatch.setattr(owner, name, noted)
    return notes


def eventually(holds):
    deadline = time.monotonic() + 20
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "set_as_default": False}
    # By default, 15 s after a test kills a worker, the cluster closes its nanny for good if the
    # worker is absent at that moment, as it is while a later test restarts it.
    with (
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        distributed.Client(n_workers=2, threads_per_worker=1, **options) as client,
    ):
        yield client


@pytest.fixture
def client(cluster):
    cluster.wait_for_workers(2)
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
    finalists = spy(monkeypatch, Contest, "exact_scores", lambda _, rows: len(rows))
    assert fm.select(chunked(PROBS)).indices[0] == fm.score(PROBS).argmax()
    targets = pools.logistic(np.random.default_rng(0), 9000, 16)
    scores = fm.score(targets[:900], "epig", targets=targets)
    pick = fm.select(chunked(targets[:900]), "epig", targets=chunked(targets), rtol=0.1, seed=0)
    assert pick.scores[0] == pytest.approx(scores[pick.indices[0]])
    assert pick.scores[0] >= 0.9 * scores.max()
    assert len(finalists) == 2 and max(finalists) < 450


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
@pytest.mark.slow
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


QUERY_PLANNING = """
import dask.array as da, numpy as np, fastmocu as fm
probs = np.random.default_rng(0).random((90, 16))
ours, theirs = fm.Learner(da.from_array(probs, (40, 9))), fm.Learner(probs)
for learner in (ours, theirs):
    learner.tell([3, 70], [0, 1])
np.testing.assert_allclose(ours.scores(), theirs.scores(), rtol=1e-11)
assert (ours.predict() == theirs.predict()).all()
assert fm.select(da.from_array(probs, 40)).indices == fm.select(probs).indices
"""


@pytest.mark.slow
def test_arrays_made_under_query_planning():
    pytest.importorskip("dask", minversion="2025.2")
    env = {**os.environ, "DASK_ARRAY__QUERY_PLANNING": "True"}  # Dask reads it once, at import
    subprocess.run([sys.executable, "-c", QUERY_PLANNING], env=env, check=True, timeout=120)


def test_tasks_keep_to_one_thread():
    passes = dask_passes(chunked(PROBS), 0)
    assert passes.over_targets(lambda targets: threads_for(1e12)) == [1, 1, 1]


@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.mark.parametrize("mapped", ["probs", "targets"])
@pytest.mark.slow
def test_a_memory_map_is_sent_once(mapped, client, eager, monkeypatch, tmp_path):
    probs = pools.logistic(np.random.default_rng(3), 900, 64)
    np.save(tmp_path / "pool.npy", probs)
    pair = dict.fromkeys(["probs", "targets"], client.persist(by_rows(probs)))
    pair[mapped] = np.load(tmp_path / "pool.npy", mmap_mode="r")
    row = probs[450].tobytes()
    copies = spy(
        monkeypatch, type(client), "get", lambda *args: cloudpickle.dumps(args[1]).count(row)
    )
    assert fm.select(**pair, seed=0).indices[0] == fm.score(probs).argmax()
    assert len(copies) > 5
    assert sum(copies) == 1


@pytest.mark.parametrize("persisted", [False, True])
def test_chunks_are_checked_and_packed_once(persisted, eager, monkeypatch):
    best, probs = fm.score(PROBS).argmax(), by_rows(PROBS) * 1
    probs = probs.persist() if persisted else probs

    def unchecked(self, raw, rows):
        return 0 if self._checked else len(raw)

    def of_whole_chunk(self, slot):
        return len(slot.labels) if self.pool.rows is None and len(self) == 300 else 0

    checked = spy(monkeypatch, pool.Pool, "_convert", unchecked)
    packed = spy(monkeypatch, TargetCache, "_visit", of_whole_chunk)
    assert fm.select(probs, seed=0).indices[0] == best
    assert sum(checked) == sum(packed) == 900


@pytest.mark.parametrize("n_candidates, n_targets", [(800, 40), (40, 800), (40, None)])
def test_a_few_rows_make_a_task_per_chunk_and_not_per_pair(n_candidates, n_targets):
    sizes, rng = [], np.random.default_rng(5)

    def job(candidates, targets, *rest):
        sizes.append((len(candidates), len(targets)))
        return pairwise_sums(candidates, targets, *rest)

    both = [dask_passes(probs, 1 << 20) for probs in (by_rows(PROBS), PROBS)]
    if n_targets:
        sample = np.sort(rng.integers(900, size=n_targets)), rng.random(n_targets)
        both = [passes.with_targets(*sample) for passes in both]
    rows = np.sort(rng.choice(900, n_candidates, replace=False))
    assert_allclose(*(p.over_pairs(job, rows, SILENT) for p in both), rtol=1e-11, atol=1e-20)
    assert [min(pair) for pair in sizes] == [40] * (3 + 1)


def test_packed_targets_stay_on_the_workers(client):
    def visits(targets):
        """How many tasks have been given this very block."""
        block = next(targets.blocks())
        block.summary.classes[0, 0] += 1000
        return int(block.summary.classes[0, 0]) // 1000

    passes = dask_passes(client.persist(by_rows(PROBS)), 1 << 20)
    counts = [passes.over_targets(visits) for _ in range(6)]
    # Dask may move a task to the other worker, which then packs its own.
    assert (np.max(counts, axis=0) >= 2).all()


def test_packed_targets_keep_to_the_budget_of_a_process(monkeypatch):
    passes = dask_passes(by_rows(PROBS), 60_000)
    passes._kept.workers = 100  # were there so many, each part would get the whole budget
    rooms = spy(monkeypatch, TargetCache, "__init__", lambda *args: args[-1])
    passes.over_targets(TargetCache.regret)
    assert sum(rooms) == 60_000


def test_an_array_is_kept_only_within_the_budget(eager, tune):
    made = []

    def counted(block, block_id=None):
        made.append((block_id[0], weakref.ref(copy := block.copy())))
        return copy

    tune(dask_pinned_bytes=PROBS[:300].nbytes)
    learner = fm.Learner(by_rows(PROBS).map_blocks(counted, meta=PROBS[:0]), seed=0)
    made.clear()
    assert learner.ask().indices[0] == fm.score(PROBS).argmax()
    gc.collect()
    assert [i for i, block in made if block() is not None] == [0]
    assert np.bincount([i for i, _ in made])[0] == 1


def test_a_chunk_that_is_made_anew_is_checked_anew(tune):
    tune(dask_pinned_bytes=0)
    probs = PROBS.copy()
    lazy = by_rows(PROBS).map_blocks(
        lambda _, block_id=None: probs[300 * block_id[0] :][:300], meta=PROBS[:0]
    )
    learner = fm.Learner(lazy)
    learner.ask()
    probs[777, 12] = 3
    with pytest.raises(ValueError, match=r"probs\[777, 12\] is 3.0"):
        learner.scores()


def test_faults_are_placed_from_a_cluster(client, eager):
    probs = PROBS.copy()
    probs[777, 12] = 3
    with pytest.raises(ValueError, match=r"targets\[777, 12\] is 3.0"):
        fm.select(PROBS, targets=client.persist(by_rows(probs)))


def test_nothing_is_left_on_the_cluster(client, eager):
    probs = client.persist(by_rows(PROBS) + 0)
    distributed.wait(probs)
    before = client.who_has().keys()
    fm.select(probs * 1, targets=PROBS, seed=0)
    gc.collect()
    eventually(lambda: client.who_has().keys() <= before)


def steps(learner, between=lambda: None):
    found = []
    for _ in range(3):
        pick = learner.ask()
        found += [pick.indices, pick.scores, learner.scores()]
        learner.tell(pick.indices, [1])
        between()
    return np.concatenate(found)


@pytest.mark.parametrize("name", ["wmocu", "epig"])
@pytest.mark.slow
def test_a_learner_gets_the_same_bits_from_any_scheduler(name, cluster, eager, tune):
    def run():
        return steps(fm.Learner(by_rows(PROBS), name, seed=0))

    with dask.config.set(scheduler="synchronous"):
        expected = run()
    assert_allclose(expected, steps(fm.Learner(PROBS, name, seed=0)), rtol=1e-9)
    with dask.config.set(scheduler="threads", num_workers=4):
        assert_array_equal(run(), expected)
    with cluster.as_current():
        assert_array_equal(run(), expected)
    tune(learner_cache_bytes=150_000)  # for some of the blocks
    assert_array_equal(run(), expected)


def test_tasks_share_packed_targets_at_the_same_time():
    both = threading.Barrier(2, timeout=30)

    def job(pool, targets, first, progress):
        before = targets.regret()
        both.wait()
        return np.full(len(pool), before + targets.regret())

    posterior = Posterior.checked(by_rows(PROBS[:600]), None, PROBS, None)
    passes = passes_over(posterior, rules.ELR, Loss.default(2), 1 << 20, Tuning())
    with dask.config.set(scheduler="threads", num_workers=2):
        for weights in np.random.default_rng(4).dirichlet(np.ones(16), 3):
            passes.reweight(weights)
            expected = 2 * fm.mocu(PROBS, weights=weights)
            assert_allclose(passes.over_pairs(job, None, SILENT), expected)


def test_new_weights_do_not_reach_a_task_that_still_runs():
    from fastmocu._samples.scoring.cluster.packed import PackedTargets, PackingBudget

    targets, share = pool.Pool(PROBS, "targets"), np.full(900, 1 / 900)
    packed = PackedTargets(
        share, rules.ELR, Loss.default(2), PackingBudget(1 << 20, 1 << 20, "test")
    )
    old, new = np.random.default_rng(4).dirichlet(np.ones(16), 2)
    with packed.reading(targets, old) as slow, packed.reading(targets, new) as quick:
        for cache, weights in ((slow, old), (quick, new)):
            total = sum(share[b.rows] @ b.summary.mean[:, 0] for b in cache.blocks())
            assert total == pytest.approx(fm.mocu(PROBS, weights=weights))


def beside_an_array(probs):
    return fm.Learner(fm.models.Particles(probs, targets=PROBS[:500]), seed=0)


def test_a_learner_is_pickled_and_changes_scheduler(cluster):
    ours, theirs = beside_an_array(by_rows(PROBS)), beside_an_array(PROBS)
    with cluster.as_current():
        ours.ask()
        copy = pickle.loads(pickle.dumps(ours))
    theirs.ask()
    expected = steps(theirs)
    assert_allclose(steps(ours), expected, rtol=1e-9)
    with cluster.as_current():
        assert_allclose(steps(copy), expected, rtol=1e-9)


def test_a_scheduler_that_wraps_a_client(client, eager):
    probs = client.persist(by_rows(PROBS) + 0)
    with dask.config.set(scheduler=partial(client.get, retries=1)):
        assert fm.select(probs, seed=0).indices[0] == fm.score(PROBS).argmax()


def test_calls_from_tasks_that_fill_the_cluster(client):
    def pick(size):
        return fm.select(da.from_array(probs, (size, 16))).indices[0]

    probs = PROBS
    picks = [client.submit(pick, 300 + i, workers=[w]) for i, w in enumerate(client.nthreads())]
    assert [future.result(60) for future in picks] == [fm.score(PROBS).argmax()] * 2


def kill_workers(client):
    """All of them, so that whatever was kept is lost. Their nannies start others."""
    before = client.run(os.getpid)
    for pid in before.values():
        os.kill(pid, getattr(signal, "SIGKILL", signal.SIGTERM))
    eventually(lambda: not before.keys() & client.nthreads().keys())


@pytest.mark.parametrize("beside", [False, True])
@pytest.mark.slow
def test_workers_killed_between_the_passes_of_select(beside, client, eager, monkeypatch):
    probs, scores = client.persist(by_rows(PROBS)), fm.score(PROBS)
    calls = spy(
        monkeypatch, type(client), "get", lambda *_: len(calls) == 6 and kill_workers(client)
    )
    pick = fm.select(probs, targets=PROBS if beside else None, seed=0)
    assert len(calls) > 7
    assert pick.indices[0] == scores.argmax()
    assert pick.scores[0] == pytest.approx(scores.max(), rel=1e-10)


@pytest.mark.slow
def test_a_learner_outlives_a_restart_of_the_cluster(client):
    ours, theirs = beside_an_array(by_rows(PROBS)), beside_an_array(PROBS)
    assert ours.ask().indices == theirs.ask().indices
    client.restart()
    assert_allclose(steps(ours), steps(theirs), rtol=1e-9)
