"""Free text by its meaning: the vectors of a pretrained sentence model, kept on disk."""

import contextlib
import hashlib
import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fastmocu._extras import require
from fastmocu._progress import Progress
from fastmocu._tables.cells import text
from fastmocu._types import Floats

_CHUNK = 256  # texts
_NORM = 2.0  # as that of a text's spelling


class Embedded(NamedTuple):
    """A column of text. Only the table commands make one, so no saved learner has it."""

    embed: Callable[[list[str]], Floats]
    width: int

    @classmethod
    def of(cls, column: Any, embed: Callable[[list[str]], Floats]) -> "Embedded":
        return cls(embed, embed([text(column.dropna().iloc[0])]).shape[1])

    def measures(self) -> list[bool]:
        return [False] * self.width

    def encode(self, column: Any) -> Floats:
        found = self.embed([text(cell) for cell in column.tolist()])
        return found * (_NORM / np.maximum(np.linalg.norm(found, axis=1, keepdims=True), 1e-9))

    def describe(self) -> str:
        return "free text, embedded"


def embedder(name: str) -> Callable[[list[str]], Floats]:
    """Return a function from texts to vectors. The model is loaded only if some text is new."""
    folder = require("platformdirs", "embed").user_cache_path("fastmocu", appauthor=False)
    path = folder / f"embeddings-{_digest(_identity(name)).hex()}.sqlite"
    loaded: list[Any] = []

    def embed(texts: list[str]) -> Floats:
        keys = {written: _digest(written) for written in texts}
        folder.mkdir(0o700, parents=True, exist_ok=True)
        path.touch(0o600)
        for own, mode in ((folder, 0o700), (path, 0o600)):  # a vector gives its text away
            own.chmod(mode)
        try:
            with contextlib.closing(sqlite3.connect(path, timeout=60)) as cache:
                cache.execute("create table if not exists vectors (key primary key, vector)")
                find = "select vector from vectors where key = ?"
                found = {w: cache.execute(find, (key,)).fetchone() for w, key in keys.items()}
                missing = sorted((w for w in found if found[w] is None), key=len)
                with Progress(None) as progress:
                    if missing and not loaded:
                        progress.start("loading the sentence model", 1)
                        loaded.append(_load(name))
                    progress.start("embedding", len(missing))
                    for start in range(0, len(missing), _CHUNK):
                        part = missing[start : start + _CHUNK]
                        vectors = np.asarray(loaded[0].encode(part, show_progress_bar=False), "<f4")
                        found |= {w: (v.tobytes(),) for w, v in zip(part, vectors, strict=True)}
                        with cache:
                            new = [(keys[w], *found[w]) for w in part]
                            cache.executemany("insert or ignore into vectors values (?, ?)", new)
                        progress.advance(len(part))
        except sqlite3.Error as error:
            raise OSError(f"cannot use the cache {path} ({error}). It can be deleted") from error
        return np.array([np.frombuffer(found[written][0], "<f4") for written in texts], np.float64)

    return embed


def _digest(written: str) -> bytes:
    return hashlib.sha256(written.encode(errors="backslashreplace")).digest()[:16]


def _identity(name: str) -> str:
    """A folder's model may be trained further, so its files count too."""
    if not (folder := Path(name).resolve()).is_dir():
        return name.removeprefix("sentence-transformers/")
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return repr([(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in files])


def _load(name: str) -> Any:
    library = require("sentence_transformers", "embed")
    try:
        return library.SentenceTransformer(name)
    except Exception as error:  # the hub, its client and each kind of model raise their own
        cause = str(error).strip().partition("\n")[0]
        raise ValueError(f"cannot load the sentence model {name!r}: {cause}") from error
