"""The 32-bit MurmurHash3 of many short strings at once."""

import numpy as np
from numpy.typing import NDArray


def murmur3(strings: list[str]) -> NDArray[np.int32]:
    """Hash each string's UTF-8 bytes, with a seed of 0."""
    encoded = [string.encode() for string in strings]
    sizes = np.array(list(map(len, encoded)), np.uint32)
    n_blocks = int(sizes.max(initial=0)) // 4 + 1
    blocks = np.array(encoded, f"S{4 * n_blocks}").view("<u4").reshape(-1, n_blocks)
    state = np.zeros_like(sizes)
    for i, block in enumerate(blocks.T):
        state ^= _rotated(block * np.uint32(0xCC9E2D51), 15) * np.uint32(0x1B873593)
        state = np.where(i < sizes // 4, _rotated(state, 13) * 5 + np.uint32(0xE6546B64), state)
    state ^= sizes
    state = (state ^ state >> 16) * np.uint32(0x85EBCA6B)
    state = (state ^ state >> 13) * np.uint32(0xC2B2AE35)
    return (state ^ state >> 16).view(np.int32)


def _rotated(x: NDArray[np.uint32], places: int) -> NDArray[np.uint32]:
    return (x << places | x >> 32 - places).astype(np.uint32)
