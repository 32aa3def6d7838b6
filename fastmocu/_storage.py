"""The container of a saved learner: a ZIP of one JSON header and .npy arrays, with no pickle.

docs/file-format.md describes it. A file written by any release must open in every later one.
"""

import contextlib
import json
import os
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from fastmocu import _checks
from fastmocu._files import replacing
from fastmocu._types import Floats

FORMAT = "fastmocu.Learner"
VERSION = 4
_HEADER = "header.json"

# Nested dictionaries whose leaves are arrays or anything that JSON holds.
State: TypeAlias = dict[str, Any]


def write(path: str | os.PathLike[str], state: State, source: Path | None = None) -> None:
    """Replace the file at `path` in one step. It is no more open than the file of its `source`."""
    arrays: dict[str, Any] = {}

    def lift(value: Any, name: str) -> Any:
        if isinstance(value, dict):
            return {key: lift(item, f"{name}{key}.") for key, item in value.items()}
        if isinstance(value, np.ndarray):
            arrays[f"{name}npy"] = value
            return {"$array": f"{name}npy"}
        return value

    header = {"format": FORMAT, "version": VERSION, **lift(state, "")}
    text = json.dumps(header, allow_nan=False)
    with replacing(path, source) as file:
        archive = zipfile.ZipFile(file, "w")
        try:
            archive.writestr(zipfile.ZipInfo(_HEADER), text)
            for name, array in arrays.items():
                with archive.open(name, "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)
            archive.close()
        finally:
            archive.fp = None  # closing a half-written archive would raise, and so hide a Ctrl-C


def read(path: str | os.PathLike[str]) -> State:
    """What `write` was given. Any other file gets a ValueError that says what it is instead."""
    foreign = ValueError(f"path: {os.fspath(path)!r} is not a learner saved by fastmocu")
    with open(path, "rb") as file:
        if not b"PK\x03\x04".startswith(file.read(4)):
            raise foreign
        with damage_reported(path):
            archive = zipfile.ZipFile(file)
            header = json.loads(archive.read(_HEADER)) if _HEADER in archive.namelist() else None
        if not isinstance(header, dict) or header.get("format") != FORMAT:
            raise foreign
        version = header.get("version")
        if type(version) is not int or version < 1:
            raise foreign
        if version > VERSION:
            raise ValueError(
                f"path: {os.fspath(path)!r} has format version {version}, and this release of "
                f"fastmocu reads up to version {VERSION}; upgrade fastmocu to open it"
            )

        def lower(value: Any) -> Any:
            if not isinstance(value, dict):
                return value
            if "$array" not in value:
                return {key: lower(item) for key, item in value.items()}
            with archive.open(value["$array"]) as member:
                return np.lib.format.read_array(member, allow_pickle=False)

        with damage_reported(path):
            # Checksums first: a damaged shape would otherwise be believed, and allocated.
            if (name := archive.testzip()) is not None:
                raise ValueError(f"{name} fails its checksum")
            return lower(header)


@contextlib.contextmanager
def damage_reported(path: str | os.PathLike[str]) -> Iterator[None]:
    """Turn whatever a damaged file makes the code inside raise into one kind of error."""
    try:
        yield
    except (MemoryError, ImportError):
        raise
    except Exception as error:
        raise ValueError(
            f"path: {os.fspath(path)!r} is truncated or damaged ({type(error).__name__}: {error})"
        ) from error


def saved_array(holder: State, key: str, *shape: int) -> Floats:
    """An array from a file, which must be finite and have this shape."""
    return _checks.finite(holder[key], key, shape, "as the other fields imply")
