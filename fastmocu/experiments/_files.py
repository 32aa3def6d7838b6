"""Files that are whole or absent, and the folder that downloads go to."""

import os
import sys
import uuid
from pathlib import Path


def write_atomically(path: Path, content: bytes) -> None:
    """Leave the old file or the new one, however the process ends."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def cache_folder() -> Path:
    """This package's place in the user's cache. It may not exist yet."""
    if chosen := os.environ.get("XDG_CACHE_HOME"):
        return Path(chosen, "fastmocu")
    usual = {"win32": "AppData/Local", "darwin": "Library/Caches"}.get(sys.platform, ".cache")
    return Path.home() / usual / "fastmocu"
