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
    tune(chunk_probabilities=500, **_tuning.EVERY_SHORTCUT)
