"""A column read as numbers, in whichever notation it writes them."""

import re
from typing import Any

import numpy as np

from fastmocu._tables import cells, codes
from fastmocu._tables.dates import date_format
from fastmocu._tables.series import holds_words, pd, refuse
from fastmocu._types import Floats

EITHER = "?"  # as a table's decimal mark: even a point may part thousands
_OTHER_NOTATION = r"[-+(−]?[$€£¥]?\s?[-+]?\d[\d.,'\s]*(?:%|[$€£¥]|\)|-)?"  # noqa: RUF001
_PLAIN_LINES = re.compile(r"(?:(?:-?[0-9]{1,15}+(?:\.[0-9]++)?+(?:e[-+][0-9]{2})?+)?+\n)*+")
_STRAY_WORDS = 5  # more kinds than this among numbers are codes, and not slips


def plain_numbers(X: Any, position: int) -> tuple[Any, set[str]] | None:
    """Read at once a frame's column of text that is all numbers as Python writes them, or empty.

    Also return the decimal marks that it shows. None leaves the column to the full rules.
    """
    if not hasattr(X, "iloc") or not holds_words(column := X.iloc[:, position]):
        return None
    if set(map(type, written := column.tolist())) != {str}:
        return None
    joined = "\n".join(written) + "\n"
    if not _PLAIN_LINES.fullmatch(joined) or joined.count("\n") > len(written) or joined.isspace():
        return None
    shows_point = any(cells.decimal_marks(cell) == ["."] for cell in written if "." in cell)
    if ("." in joined and not shows_point) or ("e" in joined and codes.is_named_so(column)):
        return None
    values = pd.to_numeric(column.astype(object), errors="coerce").astype(np.float64)
    return values, {"."} if shows_point else set()


def _written(column: Any) -> dict[str, list[str]]:
    """Map each distinct text of a column to the decimal marks with which it is a number."""
    distinct = column.unique() if column.dtype.kind in "OUS" else ()
    return {cell: cells.decimal_marks(cell) for cell in distinct if isinstance(cell, str)}


def _lists_choices(column: Any) -> bool:
    """Say whether the commas part the ticked boxes of a survey, as in 1, 2, 1,2 and 1,3."""
    written = _written(column)
    if not all(re.fullmatch(r"[1-9](,[1-9])*", cell) for cell in written):
        return False
    lists = [cell.split(",") for cell in written]
    later = {choice for own in lists for choice in own[1:]}
    return (
        not later <= {"5"}  # halves
        and all(own == sorted(set(own)) for own in lists)
        and (len(lists) <= _STRAY_WORDS or later <= {own[0] for own in lists})
    )


def marks_shown(column: Any) -> set[str]:
    """Find the decimal marks that a column, if it is mostly numbers, leaves no doubt of."""
    written = _written(column)
    if column.isin([cell for cell in written if not written[cell]]).sum() > 0.2 * column.count():
        return set()
    shown = {marks[0] for marks in written.values() if len(marks) == 1}
    return set() if _lists_choices(column) else shown


def usual_marks(shown: list[set[str]], separator: str | None) -> list[str]:
    """Choose the decimal mark to assume in each column: the one it shows, or else the others'."""
    anywhere = set[str]().union(*shown)
    # Where semicolons separated the cells of a file, a point is as likely to mark thousands.
    unknown = EITHER if separator == ";" else ""
    return [min(m) if len(m := own or anywhere) == 1 else unknown for own in shown]


def _plain(column: Any, usual: str) -> Any:
    """Rewrite numbers plainly. The `usual` decimal mark holds unless the column shows its own."""
    written = {cell: marks for cell, marks in _written(column).items() if marks}
    shown = list(dict.fromkeys(marks[0] for marks in written.values() if len(marks) == 1))
    mark = shown[0] if shown else usual
    if len(shown) == 2:
        odd = [cell for cell in written if mark not in written[cell]]
        refuse(column, column.isin(odd), f"but {mark!r} above. Use one decimal mark throughout")
    if mark in ("", EITHER):
        doubtful = [cell for cell in written if re.search("[,.]" if mark else ",", cell)]
        why = "and nothing shows whether that mark is for decimals or thousands. Write thousands "
        refuse(column, column.isin(doubtful), why + "without a mark, or add a 0 to one decimal")
    plain = {cell: cells.plain_number(cell, "," if mark == "," else ".") for cell in written}
    return column.astype(object).map(lambda cell: plain.get(cell, cell)) if plain else column


def _parsed(column: Any) -> Floats:
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    elif column.dtype.kind not in "biuf":
        column = pd.to_numeric(column.astype(object).map(str, na_action="ignore"), errors="coerce")
    return np.array(column.to_numpy(np.float64, na_value=np.nan))


def holds_times(column: Any) -> bool:
    """Say whether every filled cell is a time of day or a duration."""
    return all(cells.seconds(str(cell)) is not None for cell in column.dropna())


def numbers(column: Any, usual: str, times: bool, are_labels: bool = False) -> Floats:
    """Read a column, with NaN for a gap and `times` in seconds, or refuse its first stray cell.

    Issues and pages that were all numbers in the pool may be codes in later rows. Those are gaps.
    """
    refuse(column, column.notna() & (column.dtype.kind == "c"), "but numbers must be real")
    plain = _plain(column, usual)
    if plain.dtype == object:
        plain = plain.map(lambda cell: int(cell) if isinstance(cell, bool) else cell)
    values = _parsed(plain)
    if times:
        timed = np.array([cells.seconds(str(cell)) for cell in column], float)
        values = np.where(np.isnan(values), timed, values)
    strays = np.isnan(values) & column.notna()
    if strays.any() and (are_labels or not codes.is_named_so(column)):
        refuse(column, strays, "among numbers. Correct it or leave it empty")
    refuse(column, np.isinf(values), "but numbers must be finite. Correct it or leave it empty")
    return values


def _are_plain(column: Any, usual: str) -> bool:
    """Say whether a column's decimal marks leave no doubt."""
    try:
        _plain(column, usual)
    except ValueError:
        return False
    return True


def holds_numbers(column: Any, usual: str) -> bool:
    """Say whether a column is meant as numbers, even if they are text, or have a stray word."""
    if not holds_words(column):
        return column.dtype.kind in "iufcm"
    if usual not in (",", EITHER) and _lists_choices(column):
        return False
    filled = column.dropna()
    written = _written(filled)
    is_number = filled.isin([cell for cell, marks in written.items() if marks]).to_numpy()
    has_digits = is_number.any() or len(written) < filled.nunique()
    if has_digits and not all(map(str.isdecimal, written)) and codes.holds_codes(filled):
        is_clean = all(marks and "e" not in cell.lower() for cell, marks in written.items())
        return is_clean and _are_plain(filled, usual)
    if filled.nunique() <= _STRAY_WORDS and usual != EITHER and not _are_plain(filled, usual):
        return False  # so few values can be categories, whatever their marks mean
    is_number = is_number | ~np.isnan(_parsed(filled))
    kinds, strays = filled[is_number].nunique(), filled[~is_number].nunique()
    if not strays:
        return bool(kinds)
    other = filled.map(str).str.fullmatch(_OTHER_NOTATION).to_numpy(bool)
    if (other | is_number).mean() > 0.8 and kinds + strays > _STRAY_WORDS:
        why = "which is a number in another notation. Write numbers plainly, as in 1234.5, "
        why += "or put a word in front if they are names"
        if date_format(column) is None:
            refuse(filled, other & ~is_number, why)
    if kinds > _STRAY_WORDS:
        return bool(is_number.mean() >= (0.5 if strays <= _STRAY_WORDS else 0.9))
    # Among a few numbers, as of a rating, a word that recurs is one more level.
    return bool(kinds > 1 and is_number.mean() >= 0.9 and strays == (~is_number).sum())
