"""The file of labels beside a table: a JSON object on each line, and only ever added to.

docs/file-format.md describes it. A log written by any release must open in every later one.
"""

import contextlib
import datetime
import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from fastmocu._extras import require
from fastmocu._files import sync_folder
from fastmocu._tables.cells import warn

VERSION = 1
_CUT = b" (cut short)"  # ends what a killed writer left of its line
_PATIENCE = 30  # seconds to wait for another writer

Entry = dict[str, Any]


class Log:
    def __init__(self, table: Path) -> None:
        self.path = table.with_name(f"{table.name}.labels.jsonl")
        self._read = 0  # bytes
        self._lines = 0

    def new_entries(self) -> Iterator[Entry]:
        """Yield what has been added since the last call, by anyone."""
        try:
            with self.path.open("rb") as file:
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
            self._read, self._lines = self._read + len(line), self._lines + is_whole
            if entry is not None:
                yield entry
            elif line.strip() and not line.rstrip().endswith(_CUT):
                warn(f"line {self._lines} of {self.path.name} is damaged, and is left out")

    @contextlib.contextmanager
    def writing(self) -> Iterator[Callable[[Entry], None]]:
        """Keep other writers out, and give a function that returns once an entry is on disk."""
        locks = require("portalocker", "tables")
        try:
            # On Windows, a lock on the log itself would keep its readers out.
            lock = locks.Lock(
                self.path.with_name(f".{self.path.name}.lock"), "a", _PATIENCE, 0.01, False
            )
            with lock, self.path.open("ab", buffering=0) as file:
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
        line = json.dumps({"version": VERSION, "when": when, **entry}, ensure_ascii=False)
        content = line.encode(errors="backslashreplace") + b"\n"
        if size:
            with self.path.open("rb") as earlier:
                earlier.seek(size - 1)
                start = b"" if earlier.read(1) == b"\n" else b"\n"
            content = _CUT * (size > self._read) + start + content
        while content:
            content = content[file.write(content) :]
        os.fsync(file.fileno())
        if not size:
            sync_folder(self.path.parent)


def _parsed(line: bytes) -> Entry | None:
    """Return an entry whose fields have the right types, or else None."""
    try:
        entry = json.loads(line)
        if entry["version"] > VERSION:
            return entry
        texts = [entry["column"], entry["who"], *entry.get("by", []), *entry.get("audit", [])]
        texts += [entry["among"]] if "audit" in entry else []
        for told in entry.get("labels", []):
            texts.append(told["key"])
            if not isinstance(told["label"], str | int | float | None):
                return None
        return entry if all(isinstance(each, str) for each in texts) else None
    except (ValueError, TypeError, KeyError, RecursionError):
        return None
