"""Which of a table's columns matter, as the labels show.

The fit's own steps are too small to silence forty columns, or to find the one among them. So each
text or column of pictures is tested alone, and so are all other columns together, by how well they
forecast the labels. The result moves the prior that the fit starts from.
"""

from typing import Any, NamedTuple

import numpy as np

from fastmocu._features.kernels.covariance import product
from fastmocu._features.reading import Reading
from fastmocu._features.vocabulary import Vocabulary
from fastmocu._gaussian.covariance import Geometry
from fastmocu._gaussian.features import Features
from fastmocu._sampling import evenly
from fastmocu._types import Floats, Ints, Mask

_MOST_LABELS = 300
_SIGNALS = np.array([0.3, 1, 3, 10])  # the variances that a part may explain, against the noise's
_LEAST = 1e-3  # of its share is always left to a part
_MOST_BLOCKS = 3  # all the blocks of words have no more variance than so many
_BEYOND_DOUBT = 2.0  # the log odds from which a part counts in full, however good another is
_BY_CHANCE, _TELLING = 6.0, 10.0  # a chi-squared that means nothing, and one that doubles a weight


class Parts(NamedTuple):
    """A table's features, parted by column. Part 0 has all but the texts and pictures."""

    shares: Floats = np.empty(0)  # [P]: each part's share before any label; 0 if it has no features
    of_features: Ints = np.empty(0, np.int64)  # [D]
    of_weights: Ints = np.empty(0, np.int64)  # [M]
    of_blocks: tuple[list[int], ...] = ()  # the parts whose words each block holds

    @classmethod
    def of(cls, reading: Reading, vocabulary: Vocabulary, geometry: Geometry) -> "Parts":
        encoding, owners = reading.encoding, reading.owners()
        if encoding is None or owners is None or not encoding.shares() or geometry.length:
            return cls()
        numbers = {column: i for i, column in enumerate(encoding.shares(), 1)}
        features = np.array([numbers.get(column, 0) for column in owners.tolist()], np.int64)
        weights = features[: len(geometry.variances)].copy()
        if len(geometry.groups):
            weights = np.zeros(len(geometry.variances), np.int64)
            weights[geometry.groups] = features
        varies = (geometry.variances[weights == 0] > 1e-12).any()
        shares = np.array([encoding.plain_share * varies, *encoding.shares().values()])
        blocks = tuple([numbers[column] for column in block.columns] for block in vocabulary.blocks)
        return cls(shares, features, weights, blocks)

    @property
    def compete(self) -> bool:
        return bool(np.count_nonzero(self.shares) > 1)

    def weighed(self, geometry: Geometry, evidence: Floats | None = None) -> Geometry:
        """Return the geometry given each part's `evidence`, the log of its Bayes factor."""
        if not self.compete:
            return geometry
        before = np.maximum(self.shares / self.shares.max(), 1e-300)
        after = before
        if evidence is not None:
            odds = np.minimum(np.log(before) + evidence, _BEYOND_DOUBT)
            after = np.maximum(np.exp(odds - odds[self.shares > 0].max()), _LEAST * before)
        weights = np.log(after / before)[self.of_weights] / 2
        texts = after / max(1, after[1:].sum() / _MOST_BLOCKS)
        blocks = [texts[parts].mean() for parts in self.of_blocks]
        return geometry._replace(relevance=np.r_[weights, np.log(blocks)])

    def evidence(self, labelled: Features, labels: Floats, is_numeric: bool) -> Floats:
        """[P]: how much better each part forecasts the labels than a constant does."""
        if len(labels) < 3:
            return np.zeros(len(self.shares))
        some = evenly(len(labelled), _MOST_LABELS)
        rows = labelled if len(some) == len(labelled) else labelled[some]
        if labels.ndim == 2:  # the marks of tags
            answers: Any = labels[some]
        else:
            ranks = np.sort(labels[some]).searchsorted(labels[some])[:, None]
            answers = ranks if is_numeric else ranks == np.unique(ranks)
        answers = answers - answers.mean(axis=0)
        alone = np.zeros(len(self.shares))
        if not answers.any():
            return alone
        likeness = {
            part: self._likeness(rows, part) for part in np.flatnonzero(self.shares).tolist()
        }
        alone[list(likeness)] = [_log_bayes_factor(own, answers) for own in likeness.values()]
        # A part may say nothing alone, and still change what the best one means.
        best, found = max(likeness, key=lambda i: alone[i] + np.log(self.shares[i])), alone.copy()
        for part in likeness.keys() - {best}:
            pair = _standard(likeness[best] + likeness[part] * (1 + 2 * likeness[best]))
            both = _log_bayes_factor(pair, answers)
            found[[best, part]] = np.maximum(
                found[[best, part]], both - np.maximum(alone[[part, best]], 0)
            )
        return found

    def _likeness(self, rows: Features, part: int) -> Floats:
        own = np.ascontiguousarray(rows.main[:, self.of_features == part])
        likeness = _standard(product(own, own))
        if part == 0:  # a border among numbers is often curved
            squares = likeness.diagonal() + likeness.diagonal()[:, None] - 2 * likeness
            distances = 2 * np.sqrt(np.maximum(squares, 0))
            likeness = likeness + 2 * _standard((1 + distances) * np.exp(-distances))
        elif [part] in self.of_blocks:
            likeness = likeness + _standard(rows.word_dots(self.of_blocks.index([part])))
        return _standard(likeness)


def with_keywords(geometry: Geometry, labelled: Features, marks: Mask, adds: bool) -> Geometry:
    """Give more weight to the features that go with some tag. It `adds` to the columns' relevance.

    Among many features, a tag often depends on a few, such as the words that name it.
    """
    some = evenly(len(marks), 4 * _MOST_LABELS)
    weights = np.zeros(len(geometry.variances))
    if len(some):
        x, y = (own - own.mean(axis=0) for own in (labelled.main[some], 1.0 * marks[some]))
        # With a square more in each sum, one row alone shows nothing.
        spreads = np.square(x).sum(axis=0) + np.square(np.ptp(x, axis=0)) + 1e-300
        chi = len(x) * np.square(product(x.T, y.T)) / np.outer(spreads, np.square(y).sum(0) + 1)
        shown = np.maximum(chi - _BY_CHANCE, 0).sum(axis=1)
        sizes = np.maximum(np.bincount(geometry.groups), 1)
        weights = np.log1p(np.bincount(geometry.groups, shown) / sizes / _TELLING)
    relevance = geometry.relevance.copy() if adds else 0 * weights
    relevance[: len(weights)] += weights
    return geometry._replace(relevance=relevance)


def _standard(likeness: Floats) -> Floats:
    """Centre a matrix of products, and give its diagonal a mean of 1, or of 0 if nothing varies."""
    means, size = likeness.mean(axis=0), likeness.diagonal().mean()
    centred = likeness - means - means[:, None] + means.mean()
    # Words that every row has leave products that are nothing but rounding, of either sign.
    spread = centred.diagonal().mean()
    return centred / spread if spread > max(1e-9 * size, 1e-13) else 0 * centred


def _log_bayes_factor(likeness: Floats, answers: Floats) -> float:
    """Compare answers that covary by this likeness with independent ones, of any variance."""
    values, axes = np.linalg.eigh(likeness)
    variances = 1 + _SIGNALS[:, None] * np.maximum(values, 0)
    squares = np.square(axes.T @ answers).sum(axis=1)
    left = (squares / variances).sum(axis=1) / squares.sum()
    n_functions = np.square(answers).sum() ** 2 / np.square(answers.T @ answers).sum()
    fits = -n_functions / 2 * (np.log(variances).sum(axis=1) + (len(values) - 1) * np.log(left))
    return float(np.logaddexp.reduce(fits) - np.log(len(fits)))
