"""Files that reach the disk, whole or not at all, and are no more open than their sources."""

import contextlib
import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from fastmocu._extras import require


@contextlib.contextmanager
def replacing(
    path: str | os.PathLike[str], source: Path | None = None, durable: bool = True
) -> Iterator[IO[bytes]]:
    """A file to write in place of `path`. Stopped at any point, this leaves `path` old or new.

    A new file is no more open than the `source` of its contents. A `durable` one also outlasts a
    power cut.
    """
    target = Path(os.path.realpath(path))  # write through a link, and keep the link
    if not target.parent.is_dir():
        raise FileNotFoundError(f"path: the folder {str(target.parent)!r} does not exist")
    if target.exists() and not target.is_file():
        raise ValueError(f"path must name a regular file, but {os.fspath(path)!r} is not one")
    draft = target.with_name(f".{target.name[:40]}.{secrets.token_hex(6)}.tmp")
    try:
        with opened_like(draft, "xb", source) as file:
            if target.exists():
                with contextlib.suppress(OSError):  # some file systems have no permissions
                    shutil.copymode(target, draft)
            yield file
            file.flush()
            if durable:
                sync(file.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)
    if durable:
        sync_folder(target.parent)


def private_cache() -> Path:
    """Return the package's folder in the user's cache. Nobody else can read it or write to it."""
    folder: Path = require("platformdirs", "tables").user_cache_path("fastmocu", appauthor=False)
    folder.mkdir(0o700, parents=True, exist_ok=True)
    if hasattr(os, "geteuid") and folder.stat().st_uid != os.geteuid():
        raise PermissionError(f"the cache {folder} belongs to another user")
    folder.chmod(0o700)
    return folder


def opened_like(path: Path, mode: str, source: Path | None) -> IO[bytes]:
    """Open a file to write. If it is new, only those who can read the `source` can read it."""
    allowed = 0o666 if source is None else source.stat().st_mode & 0o666 | 0o600
    file = open(path, mode, opener=lambda name, flags: os.open(name, flags, allowed))  # noqa: SIM115
    if source is not None:
        restrict(file.fileno(), source)
    return file


def restrict(file: int, source: Path) -> None:
    """Close an open file to those who cannot read the `source`, where that can be done."""
    if sys.platform == "win32":  # there a file inherits its folder's
        return
    own, theirs = os.fstat(file), source.stat()
    with contextlib.suppress(OSError):
        if own.st_gid != theirs.st_gid:
            os.fchown(file, -1, theirs.st_gid)
    allowed = theirs.st_mode | 0o600 | (theirs.st_mode & 0o044) >> 1  # its readers may label
    if os.fstat(file).st_gid != theirs.st_gid:  # its group are strangers to the source
        allowed &= ~0o070 | (theirs.st_mode & 0o007) << 3
    with contextlib.suppress(OSError):
        os.fchmod(file, own.st_mode & allowed & 0o777)


def sync(file: int) -> None:
    """Wait until an open file is on the drive. On macOS, `fsync` stops at the drive's cache."""
    if sys.platform == "darwin":
        import fcntl

        with contextlib.suppress(OSError):  # network drives lack it
            fcntl.fcntl(file, fcntl.F_FULLFSYNC)
            return
    os.fsync(file)


def sync_folder(path: Path) -> None:
    """Make a file's new name outlast a power cut, where a folder can be opened."""
    with contextlib.suppress(OSError):
        folder = os.open(path, os.O_RDONLY)
        try:
            sync(folder)
        finally:
            os.close(folder)
