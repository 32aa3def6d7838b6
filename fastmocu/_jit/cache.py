"""The files in which compiled code is kept between processes.

Numba's own format is an index and numbered files with no checksum. It runs damaged machine code,
never mends a damaged index, and lets two machines that share a folder take the same number. Here
each function has one file, which is either exactly right or compiled and written again.
"""

import contextlib
import hashlib
import inspect
import pickle
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba

from fastmocu._jit.cpu import LANES, TILE
from fastmocu._jit.numba_private import dumps

_ROOT = Path(__file__).parents[1]
# Read at import, so that a later edit or upgrade cannot lend its name to the code in memory.
_SOURCES = {
    path: path.read_bytes()
    for folder in ("_jit", "_epilogues", "*/kernels")
    for path in sorted(_ROOT.glob(f"{folder}/*.py"))
}
_IMPORT = re.compile(rb"^ *(?:from|import) fastmocu\.([^(\n]*(?:\([^)]*)?)", re.MULTILINE)
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def cache_name(use: str, function: Callable[..., None]) -> str:
    """Return a name for a function's compiled code that carries what Numba's cache key misses.

    That is the compile options (so each `use` needs its own name), the vector shape, the closure
    and the source of helpers in other files. So an edit voids only the code that it can affect.
    """
    digest, files = hashlib.sha256(), set()
    for item in _with_closure(function):
        if inspect.isfunction(item):
            files.add(Path(item.__code__.co_filename))
            digest.update(f"{item.__module__}.{item.__name__}".encode() + item.__code__.co_code)
        else:
            digest.update(dumps(item))
    digest.update(b"".join(_SOURCES[path] for path in sorted(_with_imports(files))))
    return f"{use}_{LANES}x{TILE}_{digest.hexdigest()[:12]}"


def _with_closure(item: Any) -> Iterator[Any]:
    """Yield a function and all in its closure, to be hashed in place of its unstable pickle."""
    item = inspect.unwrap(item)  # an intrinsic's wrapper holds a random name
    yield item
    for cell in getattr(item, "__closure__", None) or ():
        yield from _with_closure(cell.cell_contents)


def _with_imports(files: set[Path]) -> set[Path]:
    """Return these files and all kernel files that they import, directly or not.

    If one of them is not a kernel file, its imports are unknown, so every kernel file is returned.
    """
    if not files <= _SOURCES.keys():
        return set(_SOURCES)
    imports = b" ".join(line for path in files for line in _IMPORT.findall(_SOURCES[path]))
    names = set(re.findall(r"\w+", imports.decode()))
    more = files | {path for path in _SOURCES if path.stem in names}
    return files if more == files else _with_imports(more)


class CheckedFiles:
    """Stores one function's compiled code, in files that hold a checksum and then a pickle.

    A `key` is (argument types, CPU). All else that the code depends on is in its `cache_name`.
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
        types_and_cpu = hashlib.sha256(repr(key).encode()).hexdigest()[:8]
        return Path(f"{self._stem}.{types_and_cpu}.nbc")

    def _checksum(self, key: tuple[Any, ...], pickled: bytes) -> bytes:
        """Hash the code with its origin, so that a stale or misplaced file fails the check too."""
        origin = repr((self._stem.name, key, self._source_stamp, numba.__version__))
        return hashlib.sha256(origin.encode() + pickled).digest()
