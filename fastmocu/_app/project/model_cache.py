"""Models of tables, kept between commands in the user's own cache folder.

An entry is used only if all that it was made from is unchanged, the package's own files included.
So it gives just what making the model again would give, and may be deleted at any time.
"""

import contextlib
import hashlib
import json
import os
import pickle
import time
import warnings
from collections.abc import Callable, Iterator
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar

from fastmocu import _tuning
from fastmocu._files import private_cache, replacing
from fastmocu._progress import SlowCallWarning

Made = TypeVar("Made")

_MOST_BYTES, _MOST_DAYS = 2 << 30, 30  # of all entries together, and since one was last used
_LIBRARIES = ("numpy", "scipy", "pandas", "numba", "sentence_transformers")


class Entry(NamedTuple):
    place: str  # a later entry with the same place replaces this one
    inputs: str  # the `digest` of all that it is made from
    outside: Any = None  # a large array that the model refers to, and that is not copied

    def then(self, step: str, *inputs: Any) -> "Entry":
        """Return the entry of something that is made from this one's model and more inputs."""
        return Entry(f"{self.place} {step}", digest(self.inputs, *inputs), self.outside)

    def kept(self, make: Callable[[], Made]) -> Made:
        """Return what `make` returns and give its warnings, from the cache if it is there."""
        try:
            path = private_cache() / f"model-{digest(self.place)[:32]}.pickle"
        except OSError:
            return make()
        stamp = digest(self.inputs, _code(), _tuning.current()).encode()
        if (found := self._read(path, stamp)) is not None:
            for message, category in found[1]:
                warnings.warn(message, category, stacklevel=2)
            return found[0]
        start = time.perf_counter()
        with _noted_warnings() as noted:
            made = make()
        with contextlib.suppress(OSError):  # a full disk only makes the next command slower
            if time.perf_counter() - start >= _tuning.current().worth_keeping_seconds:
                self._write(path, stamp, (made, noted))
            _remove_old(path.parent)
        return made

    def _read(self, path: Path, stamp: bytes) -> Any:
        with contextlib.suppress(OSError), path.open("rb") as file:
            checksum = file.read(len(stamp)) == stamp and file.read(32)
            if checksum and hashlib.file_digest(file, "sha256").digest() == checksum:
                os.utime(path)
                file.seek(len(stamp) + 32)
                return _Unpickler(file, self.outside).load()
        return None

    def _write(self, path: Path, stamp: bytes, value: Any) -> None:
        with replacing(path, path.parent, durable=False) as file:
            file.write(stamp + bytes(32))
            _Pickler(summed := _Summed(file), self.outside).dump(value)
            file.seek(len(stamp))
            file.write(summed.checksum.digest())


def digest(*parts: Any) -> str:
    """Hash values that JSON can hold, or that their `repr` tells apart."""
    total = hashlib.sha256()
    for part in parts:
        total.update(json.dumps(part, default=repr).encode() + b"\n")
    return total.hexdigest()


@cache
def _code() -> str:
    files = sorted(Path(__file__).parents[2].rglob("*.py"))
    versions = [found.version for name in _LIBRARIES for found in distributions(name=name)]
    return digest([(own.st_size, own.st_mtime_ns) for own in map(os.stat, files)], versions)


class _Summed:
    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.checksum = file, hashlib.sha256()

    def write(self, data: Any) -> None:
        data = data.raw() if isinstance(data, pickle.PickleBuffer) else data
        self.checksum.update(data)
        self._file.write(data)


class _Pickler(pickle.Pickler):
    def __init__(self, file: _Summed, outside: Any) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._outside = outside

    def persistent_id(self, value: Any) -> str | None:
        return "outside" if value is not None and value is self._outside else None


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes], outside: Any) -> None:
        super().__init__(file)
        self._outside = outside

    def persistent_load(self, name: str) -> Any:
        return self._outside


@contextlib.contextmanager
def _noted_warnings() -> Iterator[list[tuple[str, type[Warning]]]]:
    noted, show = [], warnings.showwarning

    def note(message: Warning | str, category: type[Warning], *more: Any, **named: Any) -> None:
        if category is not SlowCallWarning:
            noted.append((str(message), category))
        show(message, category, *more, **named)

    warnings.showwarning = note
    try:
        yield noted
    finally:
        warnings.showwarning = show


def _remove_old(folder: Path) -> None:
    """Keep the entries that were used last. The very last stays, however large."""
    entries = sorted(((path.stat(), path) for path in folder.glob("*model-*")), key=_newest_first)
    total = 0
    for place, (about, path) in enumerate(entries):
        total += about.st_size
        if time.time() - about.st_mtime > 86_400 * _MOST_DAYS or (place and total > _MOST_BYTES):
            path.unlink(missing_ok=True)


def _newest_first(entry: tuple[os.stat_result, Path]) -> float:
    return -entry[0].st_mtime
