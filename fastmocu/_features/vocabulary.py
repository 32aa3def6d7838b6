"""The blocks of words that a table's texts add to a Gaussian process's features."""

from typing import Any, NamedTuple

from fastmocu import _checks
from fastmocu._features.reading import FileFrame, Reading
from fastmocu._features.sparse_rows import SparseRows
from fastmocu._features.warping import SparseWarp
from fastmocu._storage import State


class Vocabulary(NamedTuple):
    blocks: tuple[Any, ...] = ()  # of `WordBlock`, which needs the tables extra
    warps: tuple[SparseWarp, ...] = ()  # they centre the blocks

    @classmethod
    def of(cls, reading: Reading, X: Any) -> tuple["Vocabulary", tuple[SparseRows, ...]]:
        """The vocabulary of a pool, and the pool's own words."""
        if reading.encoding is None:
            return cls(), ()
        from fastmocu._features.words import word_blocks

        counts = reading.encoding.term_counts(X.frame if isinstance(X, FileFrame) else X, "X")
        blocks = tuple(word_blocks(counts, reading.encoding.shares()))
        matrices = [block.encode(counts) for block in blocks]
        warps = tuple(SparseWarp.of(matrix, standardize=False) for matrix in matrices)
        return cls(blocks, warps), tuple(map(SparseWarp.centred, warps, matrices))

    def words(self, reading: Reading, X: Any, name: str) -> tuple[SparseRows, ...]:
        if reading.encoding is None or not self.blocks:
            return ()
        counts = reading.encoding.term_counts(X, name)
        return tuple(map(SparseWarp.centred, self.warps, (b.encode(counts) for b in self.blocks)))

    def state(self) -> State:
        pairs = enumerate(zip(self.blocks, self.warps, strict=True))
        return {str(i): {**block._asdict(), "warp": warp._asdict()} for i, (block, warp) in pairs}

    @classmethod
    def from_state(cls, state: State) -> "Vocabulary":
        blocks, warps = [], []
        for saved in (state[str(i)] for i in range(len(state))):
            from fastmocu._features.words import WordBlock

            terms = _checks.positions(saved["terms"], "terms", 1 << 24)
            weights = _checks.finite(saved["weights"], "weights", terms.shape, "one per term")
            blocks.append(WordBlock([int(column) for column in saved["columns"]], terms, weights))
            warps.append(SparseWarp.from_state(saved["warp"], len(terms)))
        return cls(tuple(blocks), tuple(warps))
