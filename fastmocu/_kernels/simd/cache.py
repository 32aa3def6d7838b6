"""The files in which compiled code is kept between processes.

Numba's own format is an index and numbered files with no checksum. It runs damaged machine code,
never mends a damaged index, and lets two machines that share a folder take the same number. Here
each function has one file, which is either exactly right or compiled and written again.
"""

import contextlib
import hashlib
import pickle
from pathlib import Path
from typing import Any

import numba

from fastmocu._kernels.simd.cpu import LANES, TILE
from fastmocu._kernels.simd.numba_private import dumps

_SOURCES = sorted(Path(__file__).parents[1].rglob("*.py"))
_SOURCE_DIGEST = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:12]
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def cache_name(use: str) -> str:
    """Return a name for compiled code that carries what Numba's cache key misses.

    That is the compile options (so each `use` needs its own name), the vector shape, and the
    source of helpers in other files.
    """
    return f"{use}_{LANES}x{TILE}_{_SOURCE_DIGEST}"


class CheckedFiles:
    """One function's compiled code. A file holds a checksum, then a pickle.

    A `key` is Numba's: (argument types, CPU, digests of the bytecode).
    """

    def __init__(self, stem: Path, source_stamp: object) -> None:
        self._stem = stem
        self._source_stamp = source_stamp

    def load(self, key: tuple[Any, ...]) -> Any:
        """Return what was saved under `key`, or None if that is missing, stale or damaged."""
        try:
            content = self._path(key).read_bytes()
        except OSError:
            return None
        checksum, pickled = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        return pickle.loads(pickled) if checksum == self._checksum(key, pickled) else None

    def save(self, key: tuple[Any, ...], code: Any) -> None:
        """Write the file if the disk allows. Half a file fails its checksum, so it does no harm."""
        path, pickled = self._path(key), dumps(code)
        with contextlib.suppress(OSError):
            path.unlink(missing_ok=True)  # another user's file can be removed but not overwritten
            path.write_bytes(self._checksum(key, pickled) + pickled)

    def _path(self, key: tuple[Any, ...]) -> Path:
        """Return the file for `key`. Machines that share a folder get a file each."""
        types_and_cpu = hashlib.sha256(repr(key[:2]).encode()).hexdigest()[:8]
        return Path(f"{self._stem}.{types_and_cpu}.nbc")

    def _checksum(self, key: tuple[Any, ...], pickled: bytes) -> bytes:
        """Hash the code with its origin, so that a stale or misplaced file fails the check too."""
        origin = repr((self._stem.name, key, self._source_stamp, numba.__version__))
        return hashlib.sha256(origin.encode() + pickled).digest()
