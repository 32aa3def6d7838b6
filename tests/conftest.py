import pytest

from fastmocu._data import pool
from fastmocu._scorers.sampled import exact
from fastmocu._scorers.sampled import low_rank as certify
from fastmocu._select import contest
from fastmocu._select import search as planner


@pytest.fixture
def small_chunks(monkeypatch):
    """Pools of a few dozen rows span several chunks."""
    monkeypatch.setattr(pool, "CHUNK_PROBABILITIES", 100)


@pytest.fixture
def eager(monkeypatch):
    """The planner takes every shortcut on pools small enough to check."""
    monkeypatch.setattr(pool, "CHUNK_PROBABILITIES", 500)
    monkeypatch.setattr(exact, "_gram_pays", lambda problem, n: bool(problem.rule.plan.smooth))
    monkeypatch.setattr(planner, "WORTH_PRUNING", 0)
    monkeypatch.setattr(planner, "TARGETS_PER_SAMPLE", 0)
    monkeypatch.setattr(certify, "MAX_RESIDUAL", 1)
    monkeypatch.setattr(certify, "MAX_SURVIVORS", 1)
    monkeypatch.setattr(certify, "_TRIAL_ROWS", 16)
    monkeypatch.setattr(contest, "SETTLED", 1)
