"""The papers' two UCI data sets: found in a folder, or downloaded once."""

import io
import os
import re
import string
import zipfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastmocu._extras import require
from fastmocu._tables import cells, sheets
from fastmocu._types import Floats

Labelled = tuple[Floats, NDArray[np.str_]]

_UCI = "https://archive.ics.uci.edu/static/public/"
_SUFFIXES = (".data", ".csv", ".tsv", ".xls", ".xlsx", ".zip", ".txt")  # in order of preference


class Dataset(NamedTuple):
    title: str
    url: str
    keyword: str  # a pattern for part of its file's name
    features: str  # their names, in order
    classes: Sequence[str]
    largest: float  # features lie between 0 and this
    n_rows: int


LETTERS = Dataset(
    "Letter Recognition",
    _UCI + "59/letter+recognition.zip",
    "letter",
    "x-box y-box width high onpix x-bar y-bar x2bar y2bar xybar x2ybr xy2br "
    "x-ege xegvy y-ege yegvx",
    string.ascii_uppercase,
    largest=15,
    n_rows=20_000,
)
KNOWLEDGE = Dataset(
    "User Knowledge Modeling",
    _UCI + "257/user+knowledge+modeling.zip",
    "knowledge|user.?modeling",
    "STG SCG STR LPR PEG",
    ("Very Low", "Low", "Middle", "High"),
    largest=1,
    n_rows=403,
)


def load_letters(path: str | os.PathLike[str] | None = None) -> Labelled:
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
    return load(LETTERS, path)


def load_knowledge(path: str | os.PathLike[str] | None = None) -> Labelled:
    """Load UCI User Knowledge Modeling (Kahraman, Colak and Sagiroglu; doi 10.24432/C5231X).

    Parameters
    ----------
    path : path, optional
        As for `load_letters`, with "knowledge" or "user modeling" in the name.

    Returns
    -------
    X : ndarray of shape (403, 5)
        STG, SCG, STR, LPR and PEG, from 0 to 1. UCI's training rows come before its test rows.
    y : ndarray of shape (403,)
        "Very Low", "Low", "Middle" or "High".

    Examples
    --------
    >>> from fastmocu.experiments import load_knowledge
    >>> X, y = load_knowledge()  # doctest: +SKIP
    """
    return load(KNOWLEDGE, path)


def load(data: Dataset, path: str | os.PathLike[str] | None) -> Labelled:
    """Read the data at `path`, or else in the cache, which a download fills if it is empty."""
    place = Path(
        require("pooch", "demo").os_cache("fastmocu") if path is None else path
    ).expanduser()
    advice = (
        f"Fetch {data.url} and put it, zipped or not, in {place.parent if place.suffix else place}"
    )
    file = place if place.is_file() else _best([*place.glob("*"), *place.glob("*/*")], data)
    if is_new := file is None:
        if path is not None:
            raise FileNotFoundError(f"no {data.title} data in {place}. {advice}")
        try:
            name = data.url.rpartition("/")[2]
            file = Path(require("pooch", "demo").retrieve(data.url, None, name, place))
        except OSError as error:
            raise OSError(f"could not download the {data.title} data: {error}. {advice}") from error
    try:
        return _parse(file, data)
    except (ValueError, zipfile.BadZipFile) as error:
        if is_new:  # such as a page that asks for a login
            file.unlink()
        raise ValueError(f"{file} is not the {data.title} data: {error}. {advice}") from error


def _best(files: list[Any], data: Dataset) -> Any:
    """Return the file on disk or in an archive that is likeliest to hold the data, or None."""
    named = (f for f in files if re.match(rf"(?![.~]).*({data.keyword})", f.name.casefold()))
    usable = [file for file in named if file.suffix.casefold() in _SUFFIXES]
    return min(usable, key=lambda f: (_SUFFIXES.index(f.suffix.casefold()), f.name), default=None)


def _parse(file: Any, data: Dataset) -> Labelled:
    """Read the rows that name a class. Titles and notes are passed over, and the rows counted."""
    if file.suffix.casefold() == ".zip":
        with zipfile.ZipFile(file) as archive:
            member = _best([zipfile.Path(archive, name) for name in archive.namelist()], data)
            if member is None:
                raise ValueError("it is an archive with no data file inside")
            return _parse(member, data)
    classes, names = {cells.letters(name): name for name in data.classes}, data.features.split()
    keys, features, labels = list(map(cells.letters, names)), [], []
    opened = partial(io.BytesIO, file.read_bytes())
    found = sheets.read_sheets(opened, file.suffix.casefold(), lambda rows: None)
    order: list[int] = []
    for row in (row for sheet in found for row in sheet.rows()):
        words = [cell if str(cell).isdigit() else cells.letters(cell) for cell in row]
        label = next((i for i, word in enumerate(words) if word in classes), None)
        if set(keys) <= set(words):
            order = list(map(words.index, keys))
        elif label is not None and len(row) > len(keys):
            # With no header, the features lie beside the label, in UCI's order.
            start = label - len(keys) if label >= len(keys) else label + 1
            values = [row[i] for i in order] if order else row[start : start + len(keys)]
            features.append([float(str(value).replace(",", ".")) for value in values])
            labels.append(classes[words[label]])
        elif any(word in keys for word in words) and len(row) > len(keys):
            raise ValueError(f"its header must name all of {', '.join(names)}, or none")
    if len(labels) != data.n_rows:
        raise ValueError(f"it holds {len(labels):,} rows of data instead of {data.n_rows:,}")
    X = np.array(features)
    if X.shape[1] != len(keys) or not ((X >= 0) & (data.largest >= X)).all():
        raise ValueError(f"a row must have {len(keys)} numbers from 0 to {data.largest:g}")
    return X, np.array(labels)
