"""The steps that turn a user's rows into the features that a Gaussian process's kernel reads."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from fastmocu import _checks
from fastmocu._features.fences import Fences
from fastmocu._features.large_arrays import LargeArray, is_large_array
from fastmocu._features.reading import Reading
from fastmocu._features.sparse_rows import SparseRows, is_sparse, position_of, product_cost
from fastmocu._features.vocabulary import Vocabulary
from fastmocu._features.warping import SparseWarp, Warp
from fastmocu._gaussian.covariance import MAX_METRIC_FEATURES, Geometry
from fastmocu._gaussian.features import Features
from fastmocu._gaussian.graph import Graph
from fastmocu._gaussian.guessing import Guessing
from fastmocu._gaussian.relevance import Parts, with_keywords
from fastmocu._gaussian.stored import StoredRows
from fastmocu._gaussian.tag_guessing import guessing_for
from fastmocu._jit.threads import in_threads
from fastmocu._labels.guesses import Guesses, Machines, refuse_guesses
from fastmocu._limits import BYTES_PER_ROW, check_memory
from fastmocu._sampling import as_slice, evenly
from fastmocu._storage import State, saved_array
from fastmocu._tuning import Tuning
from fastmocu._types import Floats, Ints

if TYPE_CHECKING:
    from fastmocu._features.encoding import Encoding

_CHUNK = 1 << 21  # numbers in the prepared rows that are worked on at a time
_ECHOES = 1 << 24  # the most numbers of their echoes that a pool's rows keep
_LONGEST = 1e100  # a length that leaves nothing of a feature, and still does not overflow
_ROUNDING = 1e-12  # of a constant feature: a smaller change is no variation
_FARTHEST = 1e5  # lengths from the pool's middle; rounding would swamp distances further out


class Preparation(NamedTuple):
    """How rows are read, scaled and placed on the graph, as learned from the first pool."""

    reading: Reading
    fences: Fences
    warp: Warp | SparseWarp
    vocabulary: Vocabulary
    geometry: Geometry
    graph: Graph
    guessing: Guessing | None = None

    @classmethod
    def of(
        cls, X: Any, length_scale: Any, standardize: bool, tuning: Tuning, **kind: bool
    ) -> tuple["Preparation", StoredRows]:
        """The preparation that suits this pool, and the pool's rows. `kind` is the `Geometry`'s."""
        if (array := _surveyed(X, "X", tuning)) is not None and array.survey is not None:
            X = np.r_[array.survey.values, array.survey.ends]  # they stand in for the pool
        _check_room(X)
        # Narrow sparse rows take less room as dense ones than their labels' covariances do.
        reading, features = Reading.of(X, MAX_METRIC_FEATURES + 1, np.iterable(length_scale))
        fences = Fences()
        if standardize:
            reading, fences, features = reading.fenced(features, not np.iterable(length_scale))
        warp = _warp(reading, features, length_scale, standardize)
        main = warp.apply(features)
        del features
        if isinstance(main, SparseRows):
            _refuse_far(main, 1e100, "X", reading)  # so that no square overflows
        vocabulary, words = Vocabulary.of(reading, X)
        geometry = Geometry.of(
            main[:-2] if array else main, float(length_scale is not None), reading.owners()
        )
        geometry = geometry._replace(word_blocks=len(words), **cast(Any, kind))
        geometry = Parts.of(reading, vocabulary, geometry).weighed(geometry)
        preparation = cls(reading, fences, warp, vocabulary, geometry, Graph())
        if array is None:
            _refuse_far(main, preparation._reach, "X", reading)
        stored = preparation._checked(array) if array else StoredRows(None, main, words)
        return preparation.for_pool(stored), stored

    def with_guesses(
        self, pool: StoredRows, machines: Machines, guesses: Guesses
    ) -> tuple["Preparation", StoredRows]:
        """Return the preparation and the pool, once they have the pool's guesses."""
        take = partial(self.take, pool)
        guessing = guessing_for(self.geometry).of(machines, guesses, take, self.geometry)
        return self._replace(guessing=guessing), replace(pool, guesses=guesses)

    def guessed(self, rows: StoredRows, guesses: Any) -> StoredRows:
        """Return new rows with the user's `guesses` for them, which may be None."""
        if self.guessing is None:
            refuse_guesses(guesses)
            return rows
        return replace(rows, guesses=self.guessing.machines.read(guesses, len(rows)))

    def for_pool(self, pool: StoredRows) -> "Preparation":
        """This preparation, or one with a new graph if the old one is outdated.

        With a fixed length or a threshold there is none: the user has said what is near. Nor do
        numbers have one, as they vary within a cluster.
        """
        geometry = self.geometry
        plain = geometry.length or geometry.graded or geometry.numeric
        if plain or not self.graph.is_outdated(len(pool), geometry):
            return self
        return self._replace(graph=Graph.of(len(pool), partial(self.main_of, pool), geometry))

    def weighed(self, labelled: Features, labels: Floats) -> "Preparation":
        """This preparation, with a table's columns weighed by how well they forecast the labels."""
        geometry, parts = self.geometry, Parts.of(self.reading, self.vocabulary, self.geometry)
        if parts.compete:
            geometry = parts.weighed(geometry, parts.evidence(labelled, labels, geometry.numeric))
        if geometry.tagged and len(geometry.groups):
            geometry = with_keywords(geometry, labelled, labels > 0, parts.compete)
        return self if geometry is self.geometry else self._replace(geometry=geometry)

    @property
    def encoding(self) -> "Encoding":
        """How a frame with the pool's columns is read, if it is not all numbers."""
        from fastmocu._features.encoding import Encoding  # it needs pandas

        reading = self.reading
        return reading.encoding or Encoding.of_numbers(
            reading.columns, self._middle[: reading.plain_width]
        )

    def without_graph(self) -> "Preparation":
        """A quicker preparation, for a pass that does not read the rows' coordinates."""
        return self._replace(graph=Graph())

    def of_features_alone(self) -> "Preparation":
        """A still quicker one, for a pass that does not read their hints either."""
        return self._replace(graph=Graph(), guessing=None)

    @property
    def _reach(self) -> float:
        return _FARTHEST * min(self.geometry.length or np.inf, self.geometry.radius)

    @property
    def _middle(self) -> Floats:
        return self.warp.centre if isinstance(self.warp, Warp) else np.empty(0)

    def undo(self, main: Floats) -> Floats:
        """Dense main features in the user's units."""
        assert isinstance(self.warp, Warp)
        return self.reading.points(self.fences.undo(self.warp.undo(main)))

    def rows(self, X: Any, name: str, joining: bool = False, guesses: Any = None) -> Features:
        """Prepare new rows. `joining` says that they may be added to the pool."""
        _check_room(X)
        stored = self._stored(X, self.reading.read(X, name, self._middle, joining), name)
        return self._located(stored.main, stored.words, self.guessed(stored, guesses).guesses)

    def stored(self, X: Any, name: str) -> StoredRows:
        """New rows, prepared but for their place on the graph."""
        _check_room(X)
        return self._stored(X, self.reading.read(X, name, self._middle), name)

    def joined_by(self, X: Any) -> tuple["Preparation", StoredRows]:
        """The preparation once these rows have joined the pool, and the rows.

        A feature that was constant gets its scale from them. It stays 0 in the earlier rows.
        """
        _check_room(X)
        features, new = self.reading.read(X, "X", self._middle, True), self
        if isinstance(warp := self.warp, Warp) and warp.flattened.any():
            reach = np.abs(features - warp.centre).max(axis=0, initial=0)
            varies = warp.flattened & (reach > _ROUNDING * np.abs(warp.centre))
            if varies.any():
                width, scale = np.where(varies, reach, warp.width), np.where(varies, 1, warp.scale)
                shift = np.where(varies, 0, warp.shift)
                new = self._replace(warp=Warp(warp.centre, width, shift, scale))
        return new, new._stored(X, features, "X")

    def _stored(self, X: Any, features: Any, name: str) -> StoredRows:
        words = self.vocabulary.words(self.reading, X, name)
        return StoredRows(None, self._prepared(features, name), words)

    def kept(self, X: Any, name: str, tuning: Tuning) -> StoredRows:
        """New rows that the model is to keep. A large array stays as it is."""
        array = _surveyed(X, name, tuning) if self._takes_as_it_is(X, tuning) else None
        return self.stored(X, name) if array is None else self._checked(array)

    def passing(self, X: Any, name: str, tuning: Tuning) -> StoredRows:
        """New rows that are read once. A large array is not copied."""
        if self._takes_as_it_is(X, tuning):
            return StoredRows(LargeArray.of(X, name), np.empty((0, self.reading.width)))
        return self.stored(X, name)

    def _takes_as_it_is(self, X: Any, tuning: Tuning) -> bool:
        plain = self.reading.encoding is None and not self.reading.sparse
        return (
            plain
            and is_large_array(X, tuning.working_rows)
            and X.shape[1] == self.reading.plain_width
        )

    def _checked(self, array: LargeArray) -> StoredRows:
        """The rows of a surveyed array, if none is too far out."""
        assert array.survey is not None
        ends: Any = self.warp.apply(self.fences.apply(self.reading.marked(array.survey.ends)))
        if not np.abs(ends).max() <= self._reach:
            array.map(lambda first, chunk: self._from_array(chunk, array.name, first).shape)
        return StoredRows(array, np.empty((0, self.reading.width)))

    def _from_array(self, rows: Any, name: str, first: int = 0) -> Floats:
        return self._prepared(self.reading.marked(rows), name, first)

    def _prepared(self, features: Any, name: str, first: int = 0) -> Any:
        features = features if is_sparse(features) else np.asarray(features, np.float64)
        main = self.warp.apply(self.fences.apply(features))
        _refuse_far(main, self._reach, name, self.reading, first)
        return main

    def _located(
        self,
        main: Any,
        words: tuple[SparseRows, ...],
        guesses: Guesses | None,
        echo: Floats | None = None,
    ) -> Features:
        features = Features(main, words, *self.graph.locate(main))
        return features if self.guessing is None else self.guessing.hinted(features, guesses, echo)

    def _run(self, stored: StoredRows, first: int, main: Any) -> Features:
        """Prepare the rows from `first` on, in a pass over all, given their main features."""
        ends = first, first + len(main)
        words = tuple(block[slice(*ends)] for block in stored.words)
        guesses = None if stored.guesses is None else stored.guesses[slice(*ends)]
        features = self._located(main, words, guesses, stored.echoes.get(ends))
        if features.hints is not None and ends[1] * features.hints.echo.shape[1] <= _ECHOES:
            stored.echoes[ends] = features.hints.echo
        return features

    def main_of(self, stored: StoredRows, rows: Ints) -> Any:
        if stored.array is None:
            return stored.main[as_slice(rows)]
        main, early = np.empty((len(rows), self.reading.width)), rows < stored.n_unprepared
        main[early] = self._from_array(stored.array.read(rows[early]), stored.array.name)
        main[~early] = stored.main[rows[~early] - stored.n_unprepared]
        return main

    def take(self, stored: StoredRows, rows: Ints) -> Features:
        words = tuple(block[as_slice(rows)] for block in stored.words)
        guesses = None if stored.guesses is None else stored.guesses[rows]
        return self._located(self.main_of(stored, rows), words, guesses)

    def map(self, function: Callable[[Features], Floats], stored: StoredRows) -> Floats:
        """A function of every row, worked out a chunk at a time."""
        parts = []
        if (array := stored.array) is not None:  # it may be on Dask, and must not be sent there
            rest = replace(stored, array=None) if stored.is_outside else stored
            parts = array.map(partial(self._on_chunk, function, array.name, rest))
        n, step = len(stored), max(256, _CHUNK // (product_cost(stored.main) + 256))
        starts = range(stored.n_unprepared, n, step) if n else range(1)

        def on_rows(start: int) -> Floats:
            main = self.main_of(stored, np.arange(start, min(start + step, n)))
            return function(self._run(stored, start, main))

        parts += in_threads(on_rows, starts, len(starts))
        return np.concatenate(parts)

    def _on_chunk(
        self,
        function: Callable[[Features], Floats],
        name: str,
        rows: StoredRows,
        first: int,
        chunk: Any,
    ) -> Floats:
        return function(self._run(rows, first, self._from_array(chunk, name, first)))

    def state(self) -> State:
        graph = self.graph._replace(coordinates=self.graph.coordinates.astype(np.float32))
        return {
            **self.reading.state(),
            "width": self.reading.width,
            "fences": self.fences._asdict(),
            "warp": self.warp._asdict(),
            "vocabulary": self.vocabulary.state(),
            "geometry": self.geometry._asdict(),
            "graph": {key: getattr(graph, key) for key in Graph._fields[:-1]},
            "guessing": None if self.guessing is None else self.guessing.state(),
        }

    @classmethod
    def from_state(cls, state: State) -> tuple["Preparation", StoredRows]:
        """The saved preparation and pool."""
        width, saved = _checks.count(state["width"], "width"), state["warp"]
        warp: Warp | SparseWarp
        if "columns" in saved:
            warp = SparseWarp.from_state(saved, width)
        else:
            warp = Warp(*(saved_array(saved, key, width) for key in Warp._fields))
        vocabulary = Vocabulary.from_state(state["vocabulary"])
        pool = StoredRows.from_state(state["pool"], width, warp, vocabulary)
        reading = Reading.from_state(state, getattr(pool.main, "matrix", pool.main))
        geometry = _loaded_geometry(state["geometry"], width, len(vocabulary.blocks))
        fences = Fences.from_state(state["fences"], width)
        preparation = cls(reading, fences, warp, vocabulary, geometry, Graph())
        if state["graph"] is not None:
            graph = _loaded_graph(state["graph"], len(pool), width)
            graph = graph.over(preparation.main_of(pool, graph.landmarks))
            preparation = preparation._replace(graph=graph)
        if state.get("guessing") is not None:
            take = partial(preparation.without_graph().take, pool)
            guessing = guessing_for(geometry).from_state(
                state["guessing"], len(pool), take, geometry
            )
            guesses = guessing.machines.saved_guesses(state["pool"]["guesses"], len(pool))
            return preparation._replace(guessing=guessing), replace(pool, guesses=guesses)
        return preparation, pool


def _surveyed(X: Any, name: str, tuning: Tuning) -> LargeArray | None:
    if not is_large_array(X, tuning.working_rows):
        return None
    array = LargeArray.of(X, name)
    what = f"Working on {array.n_rows:,} rows of {X.shape[1]:,} features"
    check_memory(array.n_rows * BYTES_PER_ROW, what, "Pass a random part of them.")
    array = array.owned(tuning.copied_feature_bytes)
    return array.surveyed(evenly(array.n_rows, tuning.working_rows))


def _check_room(X: Any) -> None:
    shape: Any = getattr(X, "shape", ())
    if len(shape) == 2:
        n, width = shape[0], X.nnz / max(shape[0], 1) if is_sparse(X) else shape[1]
        what = f"Working on {n:,} rows of {shape[1]:,} features"
        check_memory(n * (16 * width + BYTES_PER_ROW), what, "Pass a random part of the rows.")


def _loaded_geometry(saved: State, width: int, word_blocks: int) -> Geometry:
    size = len(saved["axes"]) and width
    groups = _checks.positions(saved.get("groups", []), "groups", width)
    return Geometry(
        _checks.number(saved["radius"], "radius"),
        _checks.number(saved["radial_mean"], "radial_mean"),
        saved_array(saved, "variances", size or groups.max(initial=-1) + 1),
        saved_array(saved, "axes", size, size),
        saved_array(saved, "axis_variances", size),
        _checks.number(saved["length"], "length"),
        _checks.flag(saved.get("graded", False), "graded"),
        groups,
        word_blocks,
        _checks.flag(saved.get("numeric", False), "numeric"),
        _checks.flag(saved.get("exact", False), "exact"),
        np.asarray(saved.get("relevance", ()), np.float64),
        _checks.flag(saved.get("tagged", False), "tagged"),
    )


def _loaded_graph(saved: State, n_rows: int, width: int) -> Graph:
    landmarks = _checks.positions(saved["landmarks"], "landmarks", n_rows)
    depth, modes = len(saved["directions"]), saved["coordinates"].shape[1]
    directions = saved_array(saved, "directions", depth, depth and width)
    coordinates = saved_array(saved, "coordinates", len(landmarks), modes)
    n_rows, weights = _checks.count(saved["n_rows"], "n_rows", 0), saved.get("weights", ())
    return Graph(n_rows, landmarks, directions, coordinates, np.asarray(weights, np.float64))


def _warp(
    reading: Reading, features: Any, length_scale: Any, standardize: bool
) -> Warp | SparseWarp:
    """The warp for this pool. With a fixed length, distances come out in units of it."""
    scaled = Warp.robust if length_scale is None else Warp.standard
    if reading.sparse:
        warp: Warp | SparseWarp = SparseWarp.of(features, standardize)
    elif (measures := reading.measures).all():
        warp = (scaled if standardize else Warp.centring)(features)
    else:
        fit = scaled if standardize and measures.any() else Warp.centring
        warp = fit(features[:, measures]).within(features, measures)
    if length_scale is None:
        if standardize and reading.encoding is not None and isinstance(warp, Warp):
            shrunk = reading.is_plain() & ~warp.flattened
            return warp.over(np.where(shrunk, reading.encoding.plain_share**-0.5, 1))
        return warp
    given = _checks.real_array(length_scale, "length_scale")
    if given.ndim and reading.encoding is not None:
        raise ValueError("length_scale must be one number, as the columns of X are not all numbers")
    shape = features.shape[1:] if given.ndim else ()
    lengths = _checks.finite(given, "length_scale", shape, "one length or one per feature")
    _checks.refuse(lengths <= 0, lengths, "length_scale", "a length must be positive")
    return warp.over(np.minimum(lengths, _LONGEST))


def _refuse_far(rows: Any, reach: float, name: str, reading: Reading, first: int = 0) -> None:
    values = rows.matrix.data if isinstance(rows, SparseRows) else rows
    if values.size and not max(values.max(), -values.min()) <= reach:
        position = _checks.first(~(np.abs(values) <= reach))
        position = position if values is rows else position_of(rows.matrix, position[0])
        position = first + position[0], position[1]
        where = _checks.place(name, position)
        if reading.columns:
            where = f"{reading.name_of(position[1])} of {name}, at position {position[0]},"
        raise ValueError(
            f"{where} is over {_FARTHEST:,.0f} lengths or deviations from "
            "the middle of the pool. Check that value and its unit, and length_scale if you set it"
        )
