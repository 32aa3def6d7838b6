"""The plots draw the numbers that they are given."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from fastmocu.experiments import compare, plot_curves, plot_scores
from fastmocu.experiments._papers.synthetic import block

Figure = pytest.importorskip("matplotlib.figure").Figure


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture(scope="module")
def result():
    with ThreadPoolExecutor(1) as executor:
        return compare(block, ["wmocu", "random"], steps=6, runs=3, seed=0, executor=executor)


@pytest.mark.parametrize("against", [None, "wmocu"])
def test_curves_and_their_bands(result, against, ax):
    assert plot_curves(result, "mocu", against=against, ax=ax) is ax
    mean, se = result.curve("random", "mocu", against=against)
    assert [line.get_label() for line in ax.lines] == ["wmocu", "random"]
    np.testing.assert_array_equal(ax.lines[1].get_ydata(), mean)
    x, y = ax.collections[1].get_paths()[0].vertices.T
    assert [y[x == 3].min(), y[x == 3].max()] == pytest.approx([mean[3] - se[3], mean[3] + se[3]])


def test_a_log_axis_is_used_only_if_something_is_positive(result):
    assert plot_curves(result, log=True, ax=Figure().subplots()).get_yscale() == "log"
    assert plot_curves(result, "stuck", log=True, ax=Figure().subplots()).get_yscale() == "linear"


def test_scores_along_one_feature(ax):
    plot_scores([2.0, 0.0, 1.0], [5, 3, 4], queries=[0], ax=ax)
    assert ax.lines[0].get_xydata().tolist() == [[0, 3], [1, 4], [2, 5]]
    assert ax.lines[1].get_xydata().tolist() == [[2, 5]]


def test_scores_over_two_features(ax):
    plot_scores([[0, 1], [2, 3]], [9, 8], queries=1, ax=ax)
    assert ax.collections[0].get_offsets().tolist() == [[2, 3], [0, 1]]
    assert ax.collections[0].get_array().tolist() == [8, 9]
    assert ax.lines[0].get_xydata().tolist() == [[2, 3]]


def test_bad_input_draws_nothing(result, ax):
    with pytest.raises(ValueError, match="one or two features"):
        plot_scores(np.zeros((2, 3)), [1, 2], ax=ax)
    with pytest.raises(ValueError, match="X has 2 rows"):
        plot_scores([0, 1], [1, 2, 3], ax=ax)
    with pytest.raises(ValueError, match="queries is 2"):
        plot_scores([0, 1], [1, 2], queries=[2], ax=ax)
    with pytest.raises(TypeError, match="integer positions"):
        plot_scores([0, 1], [1, 2], queries=[0.5], ax=ax)
    with pytest.raises(ValueError, match="unknown measure"):
        plot_curves(result, "loss", ax=ax)
    with pytest.raises(ValueError, match="log=True"):
        plot_curves(result, against="wmocu", log=True, ax=ax)
    assert not ax.has_data()
