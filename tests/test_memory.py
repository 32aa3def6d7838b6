"""Work that cannot fit in memory is refused before it starts."""

import numpy as np
import pytest
from scipy import sparse

import fastmocu as fm
from fastmocu._limits import check_memory, memory


def test_work_that_cannot_fit_here_is_refused():
    check_memory(memory(), "This", "Do less.")
    with pytest.raises(MemoryError, match=r"This needs about .* Do less"):
        check_memory(2**70, "This", "Do less.")


PROBS, ROWS = np.array([[0.2, 0.6], [0.7, 0.9]]), np.eye(2)


def endless(row):
    return np.broadcast_to(row, (10**13, *np.shape(row)))


def parametric(X=ROWS, **options):
    return fm.models.Parametric(lambda x, a: x[:, :1] * a, X, {"a": [0.2, 0.8]}, **options)


@pytest.mark.parametrize(
    "name, call",
    [
        ("targets", lambda: fm.score(PROBS, targets=endless(PROBS[0]))),
        ("targets", lambda: fm.select(PROBS, targets=endless(PROBS[0]))),
        ("probs", lambda: fm.mocu(endless(PROBS[0]))),
        ("targets", lambda: fm.models.Particles(PROBS, targets=endless(PROBS[0]))),
        ("targets", lambda: fm.models.Logistic(ROWS, targets=endless(ROWS[0]))),
        ("targets", lambda: fm.models.Logistic(ROWS, targets=sparse.coo_array((10**13, 2)))),
        ("X", lambda: fm.models.Logistic(endless(ROWS[0]))),
        ("X", lambda: fm.Learner(fm.models.Logistic(ROWS)).predict(endless(ROWS[0]))),
        ("targets", lambda: parametric(targets=endless(ROWS[0]))),
        ("X", lambda: parametric(endless(ROWS[0]))),
        ("X", lambda: fm.Learner(parametric()).add(endless(ROWS[0]))),
        ("bins", lambda: fm.models.DirichletBins(endless(0), [[1, 1]])),
    ],
)
def test_rows_that_cannot_fit_are_refused_before_they_are_read(name, call):
    with pytest.raises(MemoryError, match=f"10,000,000,000,000 rows of {name} needs about"):
        call()
