"""The papers' two UCI data sets: found in a folder, or downloaded once."""

import http.client
import os
import re
import string
import sys
import urllib.request
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastmocu._files import replacing
from fastmocu._types import Floats
from fastmocu.experiments._datasets.tables import SUFFIXES, Schema, is_named_for, parse

Table = tuple[Floats, NDArray[np.str_]]


class Archive(NamedTuple):
    """A server to download from."""

    url: str
    timeout: float  # seconds of silence before a download is given up


class Dataset(NamedTuple):
    """Where a data set lies in the archive, and what it must look like."""

    title: str
    address: str  # follows the archive's URL
    schema: Schema


_UCI = Archive("https://archive.ics.uci.edu/static/public/", timeout=30.0)
_LETTER_COLUMNS = (
    "lettr x-box y-box width high onpix x-bar y-bar x2bar y2bar xybar x2ybr xy2br "
    "x-ege xegvy y-ege yegvx"
)
LETTERS = Dataset(
    "Letter Recognition",
    "59/letter+recognition.zip",
    Schema(
        keyword="letter",
        columns=tuple(_LETTER_COLUMNS.split()),
        label="lettr",
        classes=tuple(string.ascii_uppercase),
        largest=15,
        n_rows=20_000,
    ),
)
KNOWLEDGE = Dataset(
    "User Knowledge Modeling",
    "257/user+knowledge+modeling.zip",
    Schema(
        keyword="knowledge|user.?modeling",
        columns=("STG", "SCG", "STR", "LPR", "PEG", "UNS"),
        label="UNS",
        classes=("Very Low", "Low", "Middle", "High"),
        largest=1,
        n_rows=403,
    ),
)


def load_letters(path: str | os.PathLike[str] | None = None) -> Table:
    """Load UCI Letter Recognition (David Slate; doi 10.24432/C5ZP40).

    Parameters
    ----------
    path : path, optional
        The data file, UCI's zip, or a folder that holds one with "letter" in its name. By
        default the zip is downloaded to the user's cache, once.

    Returns
    -------
    X : ndarray of shape (20000, 16)
        Shape statistics from 0 to 15.
    y : ndarray of shape (20000,)
        "A" to "Z".

    Raises
    ------
    OSError
        If the file is missing or cannot be downloaded.
    ValueError
        If it is damaged.

    Examples
    --------
    >>> from fastmocu.experiments import load_letters
    >>> X, y = load_letters()  # doctest: +SKIP
    """
    return load(LETTERS, path, _UCI)


def load_knowledge(path: str | os.PathLike[str] | None = None) -> Table:
    """Load UCI User Knowledge Modeling (Kahraman, Colak and Sagiroglu; doi 10.24432/C5231X).

    Parameters
    ----------
    path : path, optional
        A .csv file, a workbook, UCI's zip, or a folder that holds one with "knowledge" or "user
        modeling" in its name. By default the zip is downloaded to the user's cache, once.

    Returns
    -------
    X : ndarray of shape (403, 5)
        STG, SCG, STR, LPR and PEG, from 0 to 1. UCI's training rows come before its test rows.
    y : ndarray of shape (403,)
        "Very Low", "Low", "Middle" or "High".

    Raises
    ------
    OSError
        If the file is missing or cannot be downloaded.
    ValueError
        If it is damaged.

    Examples
    --------
    >>> from fastmocu.experiments import load_knowledge
    >>> X, y = load_knowledge()  # doctest: +SKIP
    """
    return load(KNOWLEDGE, path, _UCI)


def load(dataset: Dataset, path: str | os.PathLike[str] | None, archive: Archive) -> Table:
    """Read the data at `path`, or else in the cache, which `archive` fills if it is empty."""
    url = archive.url + dataset.address
    place = _cache_folder() if path is None else Path(path).expanduser()
    files = [place] if place.is_file() else _files_in(place, dataset.schema)
    if not files:
        if path is None:
            return _download(dataset, archive, place)
        if place.suffix.casefold() in SUFFIXES and not place.is_dir():
            raise FileNotFoundError(f"{place}: no such file. {_advice(url, place.parent)}")
        raise FileNotFoundError(f"no {dataset.title} data in {place}. {_advice(url, place)}")

    failures: list[Exception] = []
    for file in files:  # a sound copy may lie beside a damaged one
        try:
            return parse(file.read_bytes(), dataset.schema)
        except ValueError as error:
            advice = _advice(url, file.parent)
            failures.append(
                ValueError(f"{file} is not the {dataset.title} data: {error}. {advice}")
            )
        except ImportError as error:
            failures.append(error)
    raise failures[0]


def _cache_folder() -> Path:
    """This package's place in the user's cache. It may not exist yet."""
    if chosen := os.environ.get("XDG_CACHE_HOME"):
        return Path(chosen, "fastmocu")
    usual = {"win32": "AppData/Local", "darwin": "Library/Caches"}.get(sys.platform, ".cache")
    return Path.home() / usual / "fastmocu"


def _files_in(folder: Path, schema: Schema) -> list[Path]:
    """The files that may hold the data, plain text first. Unzipping may have made a subfolder."""
    inner = [path for path in folder.glob("*") if re.search(schema.keyword, path.name.casefold())]
    paths = [*inner, *(file for path in inner if path.is_dir() for file in path.glob("*"))]
    found = [path for path in paths if is_named_for(schema, path.name) and path.is_file()]
    return sorted(found, key=lambda file: (SUFFIXES.index(file.suffix.casefold()), file.name))


def _download(dataset: Dataset, archive: Archive, folder: Path) -> Table:
    url = archive.url + dataset.address
    try:
        with urllib.request.urlopen(url, timeout=archive.timeout) as response:
            content = response.read()
        table = parse(content, dataset.schema)  # before saving, so that an error page is not kept
        folder.mkdir(parents=True, exist_ok=True)
        with replacing(folder / dataset.address.rpartition("/")[2]) as file:
            file.write(content)
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise OSError(
            f"could not download the {dataset.title} data: {error}. {_advice(url, folder)}"
        ) from error
    return table


def _advice(url: str, folder: Path) -> str:
    return f"Fetch {url} and put it, zipped or not, in {folder}"
