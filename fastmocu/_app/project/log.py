"""The file of labels beside a table: a JSON object on each line, and only ever added to.

docs/file-format.md describes it. A log written by any release must open in every later one.
"""

import base64
import contextlib
import datetime
import json
import os
import secrets
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmocu._extras import require
from fastmocu._files import opened_like, restrict, sync, sync_folder
from fastmocu._tables.cells import folded

VERSION = 2
_SUFFIX = ".labels.jsonl"
_CUT = b" (cut short)"  # ends what a killed writer left of its line
_PATIENCE = 30  # seconds to wait for another writer

Entry = dict[str, Any]


class Log:
    def __init__(self, table: Path) -> None:
        self.path, self._table = table.with_name(table.name + _SUFFIX), table
        self._seen: set[str] = set()  # the entries' ids. Joined logs repeat what they share
        self._read = 0  # bytes
        self._lines = 0

    def new_entries(self) -> Iterator[Entry]:
        """Yield what has been added since the last call, by anyone."""
        try:
            with self.path.open("rb") as file:
                if not self._read:
                    restrict(file.fileno(), self._table)
                file.seek(self._read)
                content = file.read()
        except FileNotFoundError:
            return
        except OSError as error:
            raise OSError(f"cannot read {self.path}: {error.strerror}") from error
        for line in content.splitlines(keepends=True):
            entry, is_whole = _parsed(line), line.endswith(b"\n")
            if entry is None and not is_whole:
                return  # it may still be on its way
            if entry is not None and entry["version"] > VERSION:
                raise ValueError(f"{self.path} was written by a later fastmocu. Upgrade to read it")
            if entry is None and line.strip() and not line.rstrip().endswith(_CUT):
                raise ValueError(
                    f"line {self._lines + 1} of {self.path} is damaged. Restore it from a copy, or "
                    "delete it to go on without what it held"
                )
            self._read, self._lines = self._read + len(line), self._lines + is_whole
            if entry is not None and entry.get("id") not in self._seen:
                self._seen.update([entry["id"]] if "id" in entry else [])
                yield entry

    def has(self, name: str) -> bool:
        """Say whether an entry with this id has been read."""
        return name in self._seen

    def left_behind(self, column: str) -> Path | None:
        """Find a log of labels for this column, of a table whose name differs only in its type."""
        for path in sorted(self.path.parent.glob(f"*{_SUFFIX}")):
            table = path.with_name(path.name.removesuffix(_SUFFIX))
            if path != self.path and table.stem == self._table.stem:
                entries = filter(None, map(_parsed, path.read_bytes().splitlines()))
                if any("labels" in e and folded(e["column"]) == folded(column) for e in entries):
                    return path
        return None

    @contextlib.contextmanager
    def writing(self) -> Iterator[Callable[[Entry], None]]:
        """Keep other writers out, and give a function that returns once an entry is on disk."""
        locks = require("portalocker", "tables")
        try:
            # On Windows, a lock on the log itself would keep its readers out.
            lock = locks.Lock(
                self.path.with_name(f".{self.path.name}.lock"), "a", _PATIENCE, 0.01, False
            )
            with lock, opened_like(self.path, "ab", self._table) as file:
                yield lambda entry: self._append(file, entry)
        except locks.LockException as error:
            raise OSError(f"another program keeps {self.path} locked") from error
        except OSError as error:
            raise OSError(f"cannot write {self.path}: {error.strerror or error}") from error

    def _append(self, file: Any, entry: Entry) -> None:
        """All whole lines must have been read."""
        size = os.fstat(file.fileno()).st_size
        if size < self._read:
            raise OSError("it was shortened or removed while in use. Start again")
        when = datetime.datetime.now().astimezone().isoformat(timespec="seconds")
        about = {"version": VERSION, "id": secrets.token_hex(8), "when": when}
        line = json.dumps(about | entry, ensure_ascii=False)
        content = line.encode(errors="backslashreplace") + b"\n"
        if size:
            with self.path.open("rb") as earlier:
                earlier.seek(size - 1)
                start = b"" if earlier.read(1) == b"\n" else b"\n"
            content = _CUT * (size > self._read) + start + content
        while content:
            content = content[os.write(file.fileno(), content) :]
        sync(file.fileno())
        if not size:
            sync_folder(self.path.parent)


def packed(array: NDArray[Any], kind: str) -> str:
    """Write an array as text for an entry, in this NumPy type."""
    return base64.b64encode(zlib.compress(array.astype(kind).tobytes(), 1)).decode()


def unpacked(written: str, kind: str) -> NDArray[Any]:
    try:
        return np.frombuffer(zlib.decompress(base64.b64decode(written)), kind)
    except (zlib.error, ValueError) as error:
        raise ValueError(f"a line of the log of labels is damaged ({error})") from error


def _parsed(line: bytes) -> Entry | None:
    """Return an entry whose fields have the right types, or else None."""
    try:
        entry = json.loads(line)
        if entry["version"] > VERSION:
            return entry
        texts = [entry["column"], entry["who"], entry.get("id", ""), *entry.get("by", [])]
        for told in entry.get("labels", []):
            texts.append(told.get("by", ""))
            if not isinstance(told["label"], str | int | float | None):
                return None
        return entry if all(isinstance(each, str) for each in texts) else None
    except (ValueError, TypeError, KeyError, RecursionError):
        return None
