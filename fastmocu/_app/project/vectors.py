"""The vectors of --features, each kept with its row when the table or the file is reordered."""

import zlib
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from fastmocu._app.project.journal import Journal
from fastmocu._app.project.log import packed, unpacked
from fastmocu._tables.cells import counted
from fastmocu._types import Ints

_CHUNK = 4096


class Vectors(NamedTuple):
    array: Any
    prints: Ints  # of each row


def in_table_order(array: Any, answers: Journal) -> Vectors:
    """Return a vector for each row. The log says which each had. New rows take the rest."""
    n, prints, known = len(answers.rows.prints), _fingerprints(array), None
    if (entry := answers.vectors) is not None:
        rows, earlier = answers.rows.match(entry["in"]).rows, unpacked(entry["vectors"], "<u4")
        rows, known = rows[: len(earlier)], np.zeros(n, np.int64)
        known[rows[rows >= 0]] = earlier[rows >= 0]
        if 2 * np.isin(prints, earlier).sum() < min(len(prints), np.count_nonzero(earlier)):
            known = None  # they were worked out anew
    if known is not None and (len(prints) != n or ((known != prints) & (known > 0)).any()):
        array = _reordered(array, prints, known, earlier, answers)
        prints = _fingerprints(array)
    elif len(array) != n:
        raise ValueError(
            f"it has the shape {array.shape}, but must be ({n}, features): one row for each of the "
            "table's, in order, without the header and the blank rows"
        )
    if known is None or not np.array_equal(known, prints):

        def make(places: Ints) -> dict[str, str]:
            by_place = np.zeros(places.max() + 1, np.uint32)
            by_place[places] = prints
            return {"vectors": packed(by_place, "<u4")}

        answers.write_if_able(make)
    return Vectors(array, prints)


def _fingerprints(array: Any) -> Ints:
    """None is 0, which marks a row that has no vector yet."""
    chunks = (np.asarray(array[i : i + _CHUNK], "<f4", "C") for i in range(0, len(array), _CHUNK))
    return np.array([zlib.crc32(row) or 1 for chunk in chunks for row in chunk], np.int64)


def _reordered(array: Any, prints: Ints, known: Ints, earlier: Ints, answers: Journal) -> Any:
    places = defaultdict(list)
    for place, fingerprint in reversed(list(enumerate(prints.tolist()))):
        places[fingerprint].append(place)
    order = np.array([places[own].pop() if places.get(own) else -1 for own in known.tolist()])
    unused, lacking = np.setdiff1d(np.arange(len(prints)), order), np.flatnonzero(order < 0)
    new = unused[~np.isin(prints[unused], earlier)]
    if np.array_equal(unused, lacking) or len(new) == len(lacking):
        order[lacking] = unused if np.array_equal(unused, lacking) else new
    else:
        raise ValueError(
            f"it has no vector for {counted(len(lacking), 'row')} of the table. Make it anew, with "
            "one for each row, in order"
        )
    whole = answers.rows.prints.of_rows(answers.rows.prints.filled)
    _, first, twin = np.unique(whole, return_index=True, return_inverse=True)
    twins = np.flatnonzero(first[twin] != np.arange(len(whole)))
    if not np.allclose(array[order[twins]], array[order[first[twin[twins]]]], 1e-3, 1e-5):
        raise ValueError(
            "its rows or the table's have moved, and some rows that are alike in every cell have "
            "different vectors. Put both back in their earlier order, and add a column of ids"
        )
    return array[order]
