"""Arrays in files that the command line names."""

from pathlib import Path
from typing import Any

import numpy as np


def open_array(path: Path | None) -> Any:
    """A saved array, mapped rather than read, and never unpickled."""
    if path is None:
        return None
    if not path.is_file():
        raise FileNotFoundError(f"{path} is a folder" if path.is_dir() else f"{path}: no such file")
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except ValueError as error:
        raise ValueError(
            f"{path} is not a whole .npy file of numbers, as numpy.save writes ({error})"
        ) from error
