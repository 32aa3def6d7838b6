"""The extras of the query strategies ask for everything that the strategies use."""

import tomllib
from pathlib import Path

import pytest

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))
EXTRAS = PROJECT["project"]["optional-dependencies"]


@pytest.mark.parametrize("extra", ["modal", "skactiveml"])
def test_a_strategy_brings_the_scikit_learn_that_from_ensemble_needs(extra):
    """modAL itself accepts scikit-learn 0.18, but `validate_data` came with 1.6."""
    assert "fastmocu[sklearn]" in EXTRAS[extra]
    (requirement,) = EXTRAS["sklearn"]
    oldest = requirement.removeprefix("scikit-learn>=")
    assert tuple(map(int, oldest.split("."))) >= (1, 6)
