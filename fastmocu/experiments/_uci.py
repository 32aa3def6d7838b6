"""The papers' two UCI data sets: found in a folder, or downloaded once."""

import contextlib
import io
import os
import re
import string
import sys
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastmocu._extras import require
from fastmocu._files import replacing
from fastmocu._tables import cells, sheets
from fastmocu._types import Floats

Labelled = tuple[Floats, NDArray[np.str_]]

_UCI = "https://archive.ics.uci.edu/static/public/"
_SUFFIXES = (".data", ".csv", ".tsv", ".txt", ".xls", ".zip", ".xlsx")  # in order of preference
_LARGEST_MEMBER = 50_000_000  # bytes; far above either data set


class Dataset(NamedTuple):
    title: str
    url: str
    keyword: str  # a pattern for part of its file's name
    features: str  # their names, in order
    label: str
    classes: Sequence[str]
    largest: float  # features lie between 0 and this
    n_rows: int


LETTERS = Dataset(
    "Letter Recognition",
    _UCI + "59/letter+recognition.zip",
    "letter",
    "x-box y-box width high onpix x-bar y-bar x2bar y2bar xybar x2ybr xy2br "
    "x-ege xegvy y-ege yegvx",
    "lettr",
    string.ascii_uppercase,
    largest=15,
    n_rows=20_000,
)
KNOWLEDGE = Dataset(
    "User Knowledge Modeling",
    _UCI + "257/user+knowledge+modeling.zip",
    "knowledge|user.?modeling",
    "STG SCG STR LPR PEG",
    "UNS",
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
    return load(KNOWLEDGE, path)


def load(data: Dataset, path: str | os.PathLike[str] | None, timeout: float = 30) -> Labelled:
    """Read the data at `path`, or else in the cache, which a download fills if it is empty."""
    usual = {"win32": "AppData/Local", "darwin": "Library/Caches"}.get(sys.platform, ".cache")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or f"~/{usual}", "fastmocu")
    place = Path(cache if path is None else path).expanduser()
    is_file = place.is_file() or (place.suffix.casefold() in _SUFFIXES and not place.is_dir())
    advice = f"Fetch {data.url} and put it, zipped or not, in {place.parent if is_file else place}"
    failures: list[Exception] = []
    for file in [place] if place.is_file() else _files_in(place, data):
        try:
            return _parse(file.read_bytes(), data)
        except ValueError as error:  # a sound copy may lie beside a damaged one
            failures.append(ValueError(f"{file} is not the {data.title} data: {error}. {advice}"))
        except ImportError as error:
            failures.append(error)
    if failures:
        raise failures[0]
    if path is not None:
        absent = f"{place}: no such file" if is_file else f"no {data.title} data in {place}"
        raise FileNotFoundError(f"{absent}. {advice}")
    try:
        content = io.BytesIO()
        require("pooch", "demo").HTTPDownloader(timeout=timeout)(data.url, content, None)
        parsed = _parse(content.getvalue(), data)  # first, so that an error page is not kept
        place.mkdir(parents=True, exist_ok=True)
        with replacing(place / data.url.rpartition("/")[2]) as saved:
            saved.write(content.getvalue())
    except (OSError, ValueError) as error:
        raise OSError(f"could not download the {data.title} data: {error}. {advice}") from error
    return parsed


def _is_named_for(data: Dataset, path: PurePath) -> bool:
    visible = re.match(rf"(?![.~]).*({data.keyword})", path.name.casefold())
    return bool(visible) and path.suffix.casefold() in _SUFFIXES


def _files_in(folder: Path, data: Dataset) -> list[Path]:
    """List the files that may hold the data. Unzipping may have made a subfolder."""
    inner = [path for path in folder.glob("*") if re.search(data.keyword, path.name.casefold())]
    paths = [*inner, *(file for path in inner if path.is_dir() for file in path.glob("*"))]
    found = [path for path in paths if _is_named_for(data, path) and path.is_file()]
    return sorted(found, key=lambda file: (_SUFFIXES.index(file.suffix.casefold()), file.name))


def _parse(content: bytes, data: Dataset, in_archive: bool = False) -> Labelled:
    """Read delimited text, a workbook, or a zip that holds either."""
    if content.startswith(b"PK") and not in_archive and (members := _unzipped(content, data)):
        for member in members[:-1]:  # a description may lie beside the data
            with contextlib.suppress(ValueError):
                return _parse(member, data, in_archive=True)
        return _parse(members[-1], data, in_archive=True)
    if content.startswith((b"PK", b"\xd0\xcf\x11\xe0")):
        found = {f"{name}, ": rows for name, rows in sheets.workbook(content).items()}
    else:  # only ASCII matters in these files, so no encoding need be known, and no extra installed
        text = content.replace(b"\0", b"").decode("ascii", "replace").replace("\ufffd", " ")
        text = re.sub("(?i)very low", "very_low", text)  # spaces may be what separates the cells
        found = {"": sheets.delimited(text, ";\t|, ", _is_data, strict=False)[0]}
    records = [record for name, rows in found.items() for record in _records(name, rows, data)]
    if len(records) != data.n_rows:
        raise ValueError(f"it holds {len(records):,} rows of data instead of {data.n_rows:,}")
    features, labels = zip(*records, strict=True)
    return np.array(features), np.array(labels)


def _unzipped(content: bytes, data: Dataset) -> list[bytes]:
    """Return the members that may hold the data, smallest first, or none if it is a workbook."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if "xl/workbook.xml" in archive.namelist():
                return []
            named = [m for m in archive.infolist() if _is_named_for(data, PurePath(m.filename))]
            members = [archive.read(m) for m in named if m.file_size < _LARGEST_MEMBER]
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ValueError(f"the zip archive is damaged ({error})") from error
    if not members:
        raise ValueError("it is an archive with no data file inside")
    return sorted(members, key=len)


def _number(cell: str) -> float:
    """Return the cell's value, or NaN. No feature reaches 1,000, so a comma is a decimal mark."""
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return np.nan


def _is_data(row: list[str]) -> bool:
    filled = [cell for cell in row if cell]
    is_header = all(cell == str(i) for i, cell in enumerate(filled))  # of pandas' nameless columns
    return not is_header and sum(_number(cell) >= 0 for cell in filled) >= 3


def _positions(header: list[str], rows: sheets.Rows, data: Dataset) -> list[int]:
    """Find the label and then each feature: by name if there are names, and else by order."""
    features = {cells.letters(name): name for name in data.features.split()}
    first = int(len(rows) > 1 and all(np.diff([_number(row[0]) for row in rows]) == 1))  # an index
    last, classes = first + len(features), set(map(cells.letters, data.classes))
    label = next((i for r in rows for i, c in enumerate(r) if cells.letters(c) in classes), last)
    label = header.index(name) if (name := cells.letters(data.label)) in header else label
    if set(features) <= set(header):
        return [label, *map(header.index, features)]
    label = first if label == first else last
    in_order = [i for i in range(first, last + 1) if i != label]
    if any(n in header and header.index(n) != i for n, i in zip(features, in_order, strict=True)):
        missing = next(features[name] for name in features if name not in header)
        raise ValueError(f"its columns are out of order, and the header has no {missing!r}")
    return [label, *in_order]


def _records(sheet: str, rows: sheets.Rows, data: Dataset) -> Iterator[tuple[list[float], str]]:
    """Yield the rows of data. Titles and notes are passed over: the row count catches any loss."""
    rows = [[cells.text(cell).strip() for cell in row] for row in rows]
    names = set(map(cells.letters, [data.label, *data.features.split()]))
    classes = {cells.letters(name): name for name in data.classes}
    header: list[str] = []
    positions: list[int] = []
    for i, row in enumerate(rows):
        if not _is_data(row):
            words = list(map(cells.letters, row))
            enough = 2 if header or positions else 1  # a later note may mention one column
            if len(row) >= len(names) and len(names.intersection(words)) >= enough:
                header, positions = words, []
            continue
        positions = positions or _positions(header, list(filter(_is_data, rows[i : i + 99])), data)
        place = f"{sheet}row {i + 1}"
        if len(row) <= max(positions):
            raise ValueError(f"{place} has {len(row)} columns instead of {max(positions) + 1}")
        label, *values = (row[position] for position in positions)
        if cells.letters(label) not in classes:
            raise ValueError(f"{place} has {label!r} where the class should be")
        if odd := [cell for cell in values if not 0 <= _number(cell) <= data.largest]:
            raise ValueError(
                f"{place} has {odd[0]!r} where a number from 0 to {data.largest:g} should be"
            )
        yield list(map(_number, values)), classes[cells.letters(label)]
