"""What a command is, and the kinds of option that commands share, arrays among them."""

import argparse
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.format import MAGIC_PREFIX, open_memmap


class Command(NamedTuple):
    """One word after ``fastmocu``."""

    name: str
    summary: str
    add_options: Callable[[argparse.ArgumentParser], None]
    run: Callable[[argparse.Namespace], int]  # returns the exit status


def seed(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"must be a whole number from 0 up, not {text!r}")
    return int(text)


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number from 1 up, not {text!r}")
    return int(text)


def path(text: str) -> Path:
    given = Path(os.path.expanduser(text))  # shells leave the ~ of --out=~/results alone
    return given.resolve() if given.name in ("", "..") else given  # a log is named after its table


def open_array(path: Path | None) -> Any:
    """A saved array, mapped rather than read, and never unpickled."""
    if path is None:
        return None
    if not path.is_file():
        raise FileNotFoundError(f"{path} is a folder" if path.is_dir() else f"{path}: no such file")
    try:
        with warnings.catch_warnings(action="ignore"):  # Python's parser warns of odd headers
            array = open_memmap(path, mode="r")
        _check_length(path, array)
    except OSError as error:
        raise OSError(f"cannot read {path}: {error.strerror or error}") from error
    except Exception as error:  # the header is parsed as Python, which fails in many ways
        reason = error if isinstance(error, ValueError) else "its header is damaged"
        raise ValueError(
            f"{path} is not a whole .npy file of numbers, as numpy.save writes ({reason})"
        ) from error
    return array


def _check_length(path: Path, array: np.memmap) -> None:
    """Refuse a header that understates the data, which NumPy would read as the wrong rows."""
    with path.open("rb") as file:
        file.seek(array.offset + array.nbytes)
        following = file.read(len(MAGIC_PREFIX))
    if following not in (b"", MAGIC_PREFIX):  # numpy.save can append further arrays
        raise ValueError(f"it holds more data than its header's {array.shape} of {array.dtype}")
