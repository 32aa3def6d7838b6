"""The features of a `GaussianProcess`, from what the user has to what the kernel reads."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from fastmocu import _checks
from fastmocu._data.features import feature_matrix
from fastmocu._data.fences import Fences
from fastmocu._data.reading import Reading
from fastmocu._data.sparse_rows import SparseRows, position_of, sparse_matrix
from fastmocu._gaussian.covariance import MAX_METRIC_FEATURES, Geometry
from fastmocu._gaussian.features import Features
from fastmocu._gaussian.graph import Graph
from fastmocu._gaussian.vocabulary import Vocabulary
from fastmocu._gaussian.warping import SparseWarp, Warp
from fastmocu._storage import State, saved_array
from fastmocu._types import Floats

_LONGEST = 1e100  # a length that leaves nothing of a feature, and still does not overflow
_FARTHEST = 1e5  # lengths from the pool's middle; rounding would swamp distances further out


class Preparation(NamedTuple):
    """The way from a user's rows to prepared ones. The first pool fixes all of it but the graph."""

    reading: Reading
    fences: Fences
    warp: Warp | SparseWarp
    vocabulary: Vocabulary
    geometry: Geometry
    graph: Graph

    @classmethod
    def of(
        cls, X: Any, length_scale: Any, standardize: bool, graded: bool
    ) -> tuple["Preparation", Features]:
        """The preparation that suits this pool, and the pool prepared by it."""
        # Narrow sparse rows take less room as dense ones than their labels' covariances do.
        reading, features = Reading.of(
            X, MAX_METRIC_FEATURES + 1, by_column=np.iterable(length_scale)
        )
        fences = Fences()
        if standardize:
            fences = Fences.of(features, reading.measures, reading.name_of)
        features = fences.apply(features)
        warp = _warp(reading, features, length_scale, standardize)
        main = warp.apply(features)
        del features
        if isinstance(main, SparseRows):
            _refuse_far(main, 1e100, "X", reading)  # so that no square overflows
        vocabulary, words = Vocabulary.of(reading, X)
        owners = None if reading.encoding is None else reading.encoding.owners()
        geometry = Geometry.of(main, float(length_scale is not None), owners)
        geometry = geometry._replace(graded=graded, word_blocks=len(words))
        preparation = cls(reading, fences, warp, vocabulary, geometry, Graph())
        _refuse_far(main, preparation._reach, "X", reading)
        preparation = preparation.for_pool(main)
        return preparation, preparation.joined(main, words)

    def for_pool(self, main: Any) -> "Preparation":
        """This preparation, or one with a new graph if the pool has outgrown the old one.

        With a fixed length or a threshold there is none: the user has said what is near.
        """
        if self.geometry.length or self.geometry.graded or not self.graph.is_outgrown(len(main)):
            return self
        return self._replace(graph=Graph.of(main))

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

    def rows(self, X: Any, name: str, joining: bool = False) -> Features:
        """Prepare new rows. If they are `joining` the pool, warn of what it cannot use in them."""
        features = self.reading.read(X, name, self._middle, joining)
        if joining and isinstance(self.warp, Warp) and (flat := self.warp.flattened).any():
            varying = np.flatnonzero(flat)[
                (features[:, flat] != self.warp.centre[flat]).any(axis=0)
            ]
            if len(varying):
                warnings.warn(
                    f"{self.reading.name_of(varying[0])} was constant in the first pool, so the "
                    "model ignores it, but it varies in the new rows. Make a new model on all "
                    "rows to use it",
                    stacklevel=4,
                )
        main = self.warp.apply(self.fences.apply(features))
        _refuse_far(main, self._reach, name, self.reading)
        return self.joined(main, self.vocabulary.words(self.reading, X, name))

    def joined(self, main: Any, words: tuple[SparseRows, ...]) -> Features:
        return Features(main, words, *self.graph.locate(main))

    def state(self, pool: Features, targets: Features) -> State:
        graph = self.graph._replace(coordinates=self.graph.coordinates.astype(np.float32))
        return {
            **self.reading.state(),
            "width": self.reading.width,
            "fences": self.fences._asdict(),
            "warp": self.warp._asdict(),
            "vocabulary": self.vocabulary.state(),
            "geometry": self.geometry._asdict(),
            "graph": {key: getattr(graph, key) for key in Graph._fields[:-1]},
            "features": _saved_rows(pool.main),
            "words": _saved_words(pool),
            "targets": None if targets is pool else _saved_rows(targets.main),
            "target_words": {} if targets is pool else _saved_words(targets),
        }

    @classmethod
    def from_state(cls, state: State) -> tuple["Preparation", Features, Features]:
        """The saved preparation, pool and targets."""
        width, saved = _checks.count(state["width"], "width"), state["warp"]
        warp: Warp | SparseWarp
        if "columns" in saved:
            warp = SparseWarp.from_state(saved, width)
        else:
            warp = Warp(*(saved_array(saved, key, width) for key in Warp._fields))
        main = _loaded_rows(state["features"], "features", warp, width)
        preparation = cls(
            Reading.from_state(state, main.matrix if isinstance(main, SparseRows) else main),
            Fences.from_state(state["fences"], width),
            warp,
            vocabulary := Vocabulary.from_state(state["vocabulary"]),
            _loaded_geometry(state["geometry"], width, len(vocabulary.blocks)),
            _loaded_graph(state["graph"], main),
        )
        pool = targets = preparation.joined(main, _loaded_words(state["words"], vocabulary))
        target_words = state["target_words"]
        if state["targets"] is not None:
            main = _loaded_rows(state["targets"], "targets", warp, width)
            targets = preparation.joined(main, _loaded_words(target_words, vocabulary))
        return preparation, pool, targets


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
    )


def _loaded_graph(saved: State | None, main: Any) -> Graph:
    if saved is None:
        return Graph()
    landmarks = _checks.positions(saved["landmarks"], "landmarks", len(main))
    depth, modes = len(saved["directions"]), saved["coordinates"].shape[1]
    directions = saved_array(saved, "directions", depth, depth and main.shape[1])
    coordinates = saved_array(saved, "coordinates", len(landmarks), modes)
    n_rows = _checks.count(saved["n_rows"], "n_rows", 0)
    return Graph(n_rows, landmarks, directions, coordinates).over(main)


def _saved_rows(rows: Any) -> Any:
    if not isinstance(rows, SparseRows):
        return rows
    return {key: getattr(rows.matrix, key) for key in ("data", "indices", "indptr")}


def _saved_words(features: Features) -> State:
    return {str(i): _saved_rows(block) for i, block in enumerate(features.words)}


def _loaded_words(saved: State, vocabulary: Vocabulary) -> tuple[SparseRows, ...]:
    pairs = enumerate(zip(*vocabulary, strict=True))
    return tuple(_loaded_rows(saved[str(i)], "words", w, len(b.terms)) for i, (b, w) in pairs)


def _loaded_rows(saved: Any, name: str, warp: Warp | SparseWarp, width: int) -> Any:
    if isinstance(warp, Warp):
        return _checks.finite(
            feature_matrix(saved), name, (len(saved), width), "as the warp implies"
        )
    from scipy.sparse import csr_array

    parts = saved["data"], saved["indices"], saved["indptr"]
    matrix = csr_array(parts, shape=(len(saved["indptr"]) - 1, width))
    matrix.check_format()
    return warp.centred(sparse_matrix(matrix, name))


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
        return warp
    given = _checks.real_array(length_scale, "length_scale")
    if given.ndim and reading.encoding is not None:
        raise ValueError("length_scale must be one number, as the columns of X are not all numbers")
    shape = features.shape[1:] if given.ndim else ()
    lengths = _checks.finite(given, "length_scale", shape, "one length or one per feature")
    _checks.refuse(lengths <= 0, lengths, "length_scale", "a length must be positive")
    return warp.over(np.minimum(lengths, _LONGEST))


def _refuse_far(rows: Any, reach: float, name: str, reading: Reading) -> None:
    values = rows.matrix.data if isinstance(rows, SparseRows) else rows
    if values.size and not max(values.max(), -values.min()) <= reach:
        position = _checks.first(~(np.abs(values) <= reach))
        position = position if values is rows else position_of(rows.matrix, position[0])
        where = _checks.place(name, position)
        if reading.columns:
            where = f"{reading.name_of(position[1])} of {name}, at position {position[0]},"
        raise ValueError(
            f"{where} is over {_FARTHEST:,.0f} lengths or deviations from "
            "the middle of the pool. Check that value and its unit, and length_scale if you set it"
        )
