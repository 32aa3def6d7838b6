"""Files of records, whose keys are the columns: JSON Lines, and JSON arrays."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from fastmocu._tables.cells import folded, listed
from fastmocu._tables.decoding import Lines

Record = dict[str, Any]
Records = Callable[[], Iterator[tuple[int, Record]]]  # reads them anew, after their numbers


def json_records(lines: Lines) -> tuple[Records, str]:
    """Return the objects of a JSON file, and a description of it."""
    if not next(filter(None, map(str.strip, lines())), "").startswith("["):
        return lambda: _one_on_each(lines), "(JSON Lines), numbered by line"
    try:
        found = json.loads("".join(lines()), object_pairs_hook=_object)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not one whole JSON array ({error})") from error
    if others := [n for n, item in enumerate(found, 1) if not isinstance(item, dict)]:
        raise ValueError(f"item {listed(others)} of its array is not an object, with named cells")
    return lambda: enumerate(found, 1), "(a JSON array), numbered from 1"


def _one_on_each(lines: Lines) -> Iterator[tuple[int, Record]]:
    bad, cause = list[int](), ""
    for n, line in enumerate(lines(), 1):
        if not (line := line.strip().lstrip("\ufeff")):  # joined files each bring their mark
            continue
        try:
            if not isinstance(record := json.loads(line, object_pairs_hook=_object), dict):
                raise ValueError("it does not start with {")
        except (ValueError, RecursionError) as error:
            bad.append(n)
            cause = cause or str(getattr(error, "msg", error))
        else:
            yield n, record
    if bad:
        others = f", nor is line {listed(bad[1:])}" * (len(bad) > 1)
        raise ValueError(
            f"line {bad[0]} is not one whole JSON object ({cause}){others}. JSON Lines has one on "
            "each line"
        )


def _object(pairs: list[tuple[str, Any]]) -> Record:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError(f"it has {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} twice")
    return found


def keys_of(records: Records) -> list[str]:
    """List the keys in the order in which they first occur."""
    spelt, most = dict[str, str](), 10  # the first spelling of each
    keys: dict[str, None] = {}
    doubtful = set[tuple[str, str]]()  # two spellings that no record has shown to be two keys
    for _, record in records():
        most = max(most, len(record))
        for key in [key for key in record if key not in keys]:
            keys[key] = None
            if (other := spelt.setdefault(folded(key), key)) != key:
                doubtful.add((other, key))
        doubtful -= {pair for pair in doubtful if all(key in record for key in pair)}
    if not keys:
        raise ValueError("it is empty")
    if len(keys) > 100 * most:
        raise ValueError(f"its lines have {len(keys):,} different keys. Give all the same ones")
    if doubtful:
        raise ValueError(
            "some lines have the key {!r} and some {!r}. Use one".format(*min(doubtful))
        )
    return list(keys)
