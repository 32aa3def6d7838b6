from contextlib import ExitStack

import pytest

from fastmocu import _tuning


@pytest.fixture
def tune():
    """Changes thresholds for the rest of the test."""
    with ExitStack() as stack:
        yield lambda **changes: stack.enter_context(
            _tuning.using(_tuning.current()._replace(**changes))
        )


@pytest.fixture
def small_chunks(tune):
    """Pools of a few dozen rows span several chunks."""
    tune(chunk_probabilities=100)


@pytest.fixture
def eager(tune):
    """The search takes every shortcut on pools small enough to check."""
    tune(
        chunk_probabilities=500,
        always_use_gram=True,
        worth_pruning=0,
        worth_tabulating=0,
        first_draw=32,
        idle_share=1e9,
        least_saving=-9,
        candidates_per_pass=0,
        projected_rows=0,
        scored_per_pass=1,
    )
