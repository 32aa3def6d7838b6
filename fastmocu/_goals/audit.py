"""The rows that were drawn at random, what they were drawn from, and their labels."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from fastmocu import _checks
from fastmocu._storage import State
from fastmocu._types import Floats, Ints, Mask

_NONE = np.empty(0, np.int64)


class Draw(NamedTuple):
    """Rows drawn one after another, each uniformly from those that were left."""

    rows: Ints
    n_pool: int  # the pool's size at the time
    closed: Ints  # its rows that could not be drawn, in increasing order

    def population(self, n: int) -> Mask:
        """[n]: the rows that the first was drawn from."""
        inside = np.arange(n) < self.n_pool
        inside[self.closed] = False
        return inside


class Audit(NamedTuple):
    """A value, like the log of labels. The model never sees it."""

    draws: tuple[Draw, ...] = ()
    answered: Ints = _NONE  # the rows that have labels, in the order told
    labels: tuple[Any, ...] = ()  # in the user's form, as the model may not have met them
    places: Ints = _NONE  # how many of the model's own labels came before each
    mocu: Floats = np.empty(0)

    @property
    def rows(self) -> Ints:
        """In the order drawn."""
        return np.concatenate([_NONE, *(draw.rows for draw in self.draws)])

    def with_draws(self, draws: Iterable[Draw]) -> "Audit":
        """With these in place of its own. One continues the last if nothing happened between."""
        merged: list[Draw] = []
        for new in draws:
            last = merged[-1] if merged else new._replace(n_pool=-1)
            closed = np.union1d(last.closed, last.rows)
            if last.n_pool == new.n_pool and np.array_equal(closed, new.closed):
                merged[-1] = last._replace(rows=np.r_[last.rows, new.rows])
            else:
                merged.append(new)
        return self._replace(draws=tuple(merged))

    def with_labels(self, rows: Ints, labels: list[Any], places: Ints, mocu: float) -> "Audit":
        return self._replace(
            answered=np.r_[self.answered, rows],
            labels=(*self.labels, *labels),
            places=np.r_[self.places, places],
            mocu=np.r_[self.mocu, np.full(len(rows), mocu)],
        )

    def without(self, rows: Ints, gone: Mask) -> "Audit":
        """Without the labels of these rows. `gone` marks the model's own that go with them."""
        kept = ~np.isin(self.answered, rows)
        labels = tuple(label for label, keep in zip(self.labels, kept, strict=True) if keep)
        places = (self.places - np.r_[0, gone.cumsum()][self.places])[kept]
        return Audit(self.draws, self.answered[kept], labels, places, self.mocu[kept])

    def state(self) -> State:
        draws = {str(i): draw._asdict() for i, draw in enumerate(self.draws)}
        return {**self._asdict(), "draws": draws, "labels": list(self.labels)}

    @classmethod
    def from_state(cls, state: State, n_pool: int, n_labels: int) -> "Audit":
        draws = []
        for saved in (state["draws"][str(i)] for i in range(len(state["draws"]))):
            n = int(_checks.positions(saved["n_pool"], "n_pool", n_pool + 1)[0])
            rows, closed = (_checks.positions(saved[key], key, n) for key in ("rows", "closed"))
            draws.append(Draw(rows, n, closed))
        answered = _checks.positions(state["answered"], "answered", n_pool)
        places = _checks.positions(state["places"], "places", n_labels + 1)
        if not len(answered) == len(places) == len(state["labels"]) == len(state["mocu"]):
            raise ValueError("the audit's arrays differ in length")
        return cls(tuple(draws), answered, tuple(state["labels"]), places, state["mocu"])
