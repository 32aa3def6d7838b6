"""Vectors that a pretrained model has worked out, kept on disk for their owner alone."""

import contextlib
import hashlib
import sqlite3
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fastmocu._files import private_cache
from fastmocu._progress import Progress
from fastmocu._types import Floats

_READER = 2  # it is raised whenever a model is applied in a new way


def cached(
    model: str,
    items: Sequence[str],
    key_of: Callable[[str], bytes],
    embed: Callable[[list[str]], Any],
    chunk: int,
) -> Floats:
    """Return each item's vector. `embed` gets only new items, `chunk` at a time."""
    path = private_cache() / f"embeddings-{digest(f'{_READER} {identity(model)}').hex()}.sqlite"
    keys = {item: key_of(item) for item in dict.fromkeys(items)}
    path.touch(0o600)
    path.chmod(0o600)  # a vector gives its text away
    try:
        with contextlib.closing(sqlite3.connect(path, timeout=60)) as cache, Progress(None) as bar:
            cache.execute("create table if not exists vectors (key primary key, vector)")
            find = "select vector from vectors where key = ?"
            found = {item: cache.execute(find, (key,)).fetchone() for item, key in keys.items()}
            missing = sorted((item for item in found if found[item] is None), key=len)
            bar.start("embedding", len(missing))
            for start in range(0, len(missing), chunk):
                vectors = np.asarray(embed(part := missing[start : start + chunk]), "<f4")
                found |= {item: (v.tobytes(),) for item, v in zip(part, vectors, strict=True)}
                with cache:
                    new = [(keys[item], *found[item]) for item in part]
                    cache.executemany("insert or ignore into vectors values (?, ?)", new)
                bar.advance(len(part))
    except sqlite3.Error as error:
        raise OSError(f"cannot use the cache {path} ({error}). It can be deleted") from error
    return np.array([np.frombuffer(found[item][0], "<f4") for item in items], np.float64)


def digest(content: str | bytes) -> bytes:
    content = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    return hashlib.sha256(content).digest()[:16]


def identity(name: str) -> str:
    """Name a model. One in a folder may be trained further, so its files count too."""
    if not (folder := Path(name).resolve()).is_dir():
        return name.removeprefix("sentence-transformers/")
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return repr([(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in files])
