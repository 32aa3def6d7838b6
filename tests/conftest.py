import os
from contextlib import ExitStack
from pathlib import Path

import pytest

from fastmocu import _tuning


@pytest.fixture(scope="session", autouse=True)
def own_cache_folder(tmp_path_factory):
    """No test reads or fills the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HOME", os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface")))
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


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
