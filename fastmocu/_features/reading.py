"""How a model reads its pool, so that it can read all later rows in the same way."""

import numbers
import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastmocu import _checks
from fastmocu._features.fences import Fences, GapCodes
from fastmocu._features.matrices import (
    column_names,
    feature_matrix,
    like_pool,
    refuse_empty,
    snapped,
)
from fastmocu._features.pretrained import Pretrained
from fastmocu._features.sparse_rows import is_sparse, sparse_matrix
from fastmocu._limits import check_memory
from fastmocu._storage import State
from fastmocu._tables import cells
from fastmocu._types import Floats, Ints, Mask

if TYPE_CHECKING:
    from fastmocu._features.encoding import Encoding


@dataclass(frozen=True)
class FileFrame:
    """A data frame of a file's cells, with what else its encoding depends on."""

    frame: Any
    separator: str  # of the file's cells, or ""
    models: Pretrained | None = None  # that embed its texts and pictures

    @property
    def shape(self) -> tuple[int, int]:
        return self.frame.shape


class Reading(NamedTuple):
    width: int  # features, with the marks of any `codes` last
    columns: list[str]  # of a data frame
    encoding: "Encoding | None" = None  # for a frame that is not all numbers
    sparse: bool = False
    codes: GapCodes | None = None

    @classmethod
    def of(
        cls, X: Any, sparse_from: float = np.inf, by_column: bool = False
    ) -> tuple["Reading", Any]:
        """Return the reading that suits the pool `X`, and the pool's features.

        A sparse `X` stays sparse if it has `sparse_from` columns or more.
        `by_column` says that an argument has a value for each column, so each must be one feature.
        """
        options = (X.separator, X.models) if isinstance(X, FileFrame) else (None, None)
        X = X.frame if isinstance(X, FileFrame) else X
        X, columns, encoding = _narrowed(X), column_names(X), None
        declared = is_frame(X) and _has_categories(X)
        if declared and by_column and _is_plain(X):
            declared = False
            cells.warn(
                "the categories of X are read as numbers, as length_scale or prior_mean has a "
                "value for each column. Leave that out to have them read as categories"
            )
        if is_sparse(X) and sparse_from < np.inf:
            features = sparse_matrix(X, "X")
            features = features if features.shape[1] >= sparse_from else features.toarray()
        elif is_frame(X) and 0 not in X.shape and (declared or not _is_plain(X)):
            from fastmocu._features.encoding import Encoding

            encoding = Encoding.of(X, *options)
            features = _encoded(encoding, X, "X")
        else:
            features = _array_pool(X)
        refuse_empty(features)
        return cls(features.shape[1], columns, encoding, is_sparse(features)), features

    def fenced(self, features: Any, may_mark: bool = True) -> tuple["Reading", Fences, Any]:
        """Deal with the far values in the pool's features: codes are gaps, and others are fenced.

        Return the reading and the fences for later rows, and the features after both. Unless it
        `may_mark` the pool's codes with more features, they are fenced too.
        """
        reading, fences = self, Fences.of(features, self.measures)
        if not self.sparse:
            codes = GapCodes.of(features, self.measures, fences if may_mark else Fences())
            reading = self._replace(width=self.width + len(codes.columns), codes=codes)
            if reading.n_marks:
                features = codes.apply(features)
                fences = Fences.of(features, reading.measures)
        return reading, fences, fences.apply(features)

    @property
    def n_marks(self) -> int:
        return 0 if self.codes is None else len(self.codes.columns)

    @property
    def plain_width(self) -> int:
        """The number of features before the marks are added."""
        return self.width - self.n_marks

    @property
    def measures(self) -> Mask:
        """Which features are in the user's units, and so may need scaling."""
        own = np.broadcast_to(True, self.plain_width)  # a sparse pool may be very wide
        own = own if self.encoding is None else self.encoding.measures()
        return np.r_[own, np.zeros(self.n_marks, bool)] if self.n_marks else own

    def owners(self) -> Ints | None:
        """Return the column that each feature comes from, or None if the pool is an array."""
        if self.encoding is None:
            return None
        owners = self.encoding.owners()
        return owners if self.codes is None else np.r_[owners, owners[self.codes.columns]]

    def is_plain(self) -> Mask:
        """Mark the features that come from no text or picture."""
        if self.encoding is None or (owners := self.owners()) is None:
            return np.ones(self.width, bool)
        return ~np.isin(owners, list(self.encoding.shares()))

    def is_spelling(self) -> Mask:
        """Mark the features that come from the runs of letters in a text."""
        own = (
            np.zeros(self.plain_width, bool)
            if self.encoding is None
            else self.encoding.is_spelling()
        )
        return np.r_[own, np.zeros(self.n_marks, bool)]

    def read(self, X: Any, name: str, middle: Floats, joining: bool = False) -> Any:
        """Return the features of new rows.

        `middle` fills the gaps of a frame, if the pool was a frame of numbers. Rows that are
        `joining` the pool get a warning if their categories are new.
        """
        return self.marked(self._plain(X, name, middle, joining))

    def marked(self, features: Any) -> Any:
        """Return these plain features with their codes read as gaps."""
        return features if self.codes is None else self.codes.apply(np.asarray(features, float))

    def _plain(self, X: Any, name: str, middle: Floats, joining: bool) -> Any:
        X = _narrowed(X)
        if self.encoding is not None:
            if not hasattr(X, "columns") and (levels := self.levels()):
                rows = _checks.real_array(X, name).astype(np.float64)
                if rows.shape[1:] == (len(self.columns),):
                    X = np.where(np.isfinite(rows), snapped(rows, levels), rows)
            features = _encoded(self.encoding, X, name)
            if joining:
                self.encoding.warn_of_strangers(X)
            return features
        if self.sparse or is_sparse(X):
            matrix = sparse_matrix(X if is_sparse(X) else feature_matrix(X, name), name)
            if matrix.shape[1] != self.plain_width:
                raise ValueError(
                    f"{name} has {matrix.shape[1]} features, but the pool has {self.plain_width}"
                )
            return matrix if self.sparse else matrix.toarray()
        if self.columns and is_frame(X) and not _is_plain(X):
            from fastmocu._features.encoding import Encoding

            return _encoded(Encoding.of_numbers(self.columns, middle[: self.plain_width]), X, name)
        return like_pool(X, name, self.plain_width, self.columns)

    def levels(self) -> dict[int, Floats]:
        """The values of each column of categories, if they and all other columns are numbers."""
        if self.encoding is None:
            return {}
        from fastmocu._features.columns import Categories, Numbers

        found = {}
        for i, column in enumerate(self.encoding.columns):
            if isinstance(column, Categories) and (values := column.numbers()) is not None:
                found[i] = np.sort(values)
            elif not isinstance(column, Numbers) or column.gaps:
                return {}
        return found

    def n_inputs(self) -> int:
        """The dimensions of the space that rows are points of."""
        if self.levels():
            return len(self.columns)
        if self.encoding is not None or self.sparse:
            raise TypeError(
                "this needs a model whose features are all numbers, dense and with no gaps"
            )
        return self.plain_width

    def points(self, features: Floats) -> Floats:
        """The points that have these features. A category that the pool lacked is its mean."""
        features = features if self.codes is None else self.codes.undo(features)
        if self.encoding is None:
            return features
        kinds: list[Any] = self.encoding.columns
        parts = np.split(features, np.cumsum([len(kind.measures()) for kind in kinds])[:-1], axis=1)
        points = np.column_stack([part[:, 0] for part in parts])
        for i in self.levels():
            values, is_known = kinds[i].numbers(), parts[i].max(axis=1) > 0.5
            points[:, i] = np.where(is_known, values[parts[i].argmax(axis=1)], values.mean())
        return points

    def name_of(self, feature: int) -> str:
        """Name the column that a feature comes from, for a message."""
        if self.codes is not None and feature >= self.plain_width:
            feature = int(self.codes.columns[feature - self.plain_width])
        if self.encoding is not None:
            feature = int(self.encoding.owners()[feature])
        return f"column {self.columns[feature]!r}" if self.columns else f"feature {feature}"

    def names_of(self, features: Ints) -> list[str]:
        return list(map(self.name_of, features.tolist()))

    def descriptions(self) -> dict[str, str]:
        """How each column of a frame was read."""
        found = dict.fromkeys(self.columns, "numbers")
        if self.encoding is not None:
            found = dict(zip(found, (c.describe() for c in self.encoding.columns), strict=True))
        if self.codes is not None and found:
            owners = self.owners()
            for feature, value in zip(self.codes.columns, self.codes.numbers, strict=True):
                column = self.columns[feature if owners is None else owners[feature]]
                found[column] += f", with {value:.15g} as a gap"
        return found

    def state(self) -> State:
        table = None if self.encoding is None else self.encoding.state()
        codes = None if self.codes is None else self.codes._asdict()
        return {"columns": self.columns, "table": table, "gap_codes": codes}

    @classmethod
    def from_state(cls, state: State, features: Any) -> "Reading":
        columns, width = [str(name) for name in state.get("columns", ())], features.shape[1]
        encoding, codes = None, state.get("gap_codes")
        if state["table"] is not None:
            from fastmocu._features.encoding import Encoding

            encoding = Encoding.from_state(columns, state["table"])
        codes = None if codes is None else GapCodes.from_state(codes, width)
        reading = cls(width, columns, encoding, is_sparse(features), codes)
        if len(reading.measures) != width:
            raise ValueError("the table's encoding does not give the pool's features")
        return reading


def _encoded(encoding: "Encoding", X: Any, name: str) -> Floats:
    n, width = len(X) if is_frame(X) else 0, len(encoding.measures())
    advice = "Drop the columns of text that do not matter, or pass a part of the rows."
    check_memory(24 * n * width, f"Encoding {n:,} rows as {width:,} features", advice)
    return encoding.encode(X, name)


def _array_pool(X: Any) -> Floats:
    try:
        return feature_matrix(X)
    except TypeError as error:
        if is_sparse(X):
            raise
        advice = "Words and dates must come in a data frame, such as table[['text']]"
        raise TypeError(f"{error}. {advice}") from None


def is_frame(X: Any) -> bool:
    """Whether it is a data frame of pandas or polars, neither of which this imports."""
    libraries = map(sys.modules.get, ("pandas", "polars"))
    return any(isinstance(X, getattr(library, "DataFrame", ())) for library in libraries)


def _narrowed(X: Any) -> Any:
    """Make floats of a polars frame's integers of 128 bits, which NumPy has no type for."""
    if not is_frame(X) or hasattr(X, "iloc"):
        return X
    return X.cast({name: float for name, kind in X.schema.items() if str(kind).endswith("Int128")})


def _has_categories(frame: Any) -> bool:
    return any(str(kind) == "category" for kind in frame.dtypes)


def _is_plain(frame: Any) -> bool:
    """Whether it is all finite numbers, and so needs neither an encoding nor the extra."""
    if hasattr(frame, "iloc"):
        if any(
            kind.kind not in "biuf" and str(kind) not in ("object", "category")
            for kind in frame.dtypes
        ):
            return False
    elif not all(kind.is_numeric() or str(kind) == "Boolean" for kind in frame.dtypes):
        return False
    values = np.asarray(frame)
    if values.dtype == object and not all(isinstance(x, numbers.Real) for x in values.flat):
        return False
    return bool(np.isfinite(values.astype(np.float64, copy=False)).all())
