"""The lines of a text file, in whichever encoding it has."""

import codecs
import io
import re
from collections.abc import Callable, Iterator
from typing import IO

from fastmocu._extras import require

Open = Callable[[], IO[bytes]]  # opens a file anew, at its start
Lines = Callable[[], Iterator[str]]  # reads it anew, with its line ends

_ENCODINGS = [
    *("utf-8", "utf-16", "utf-16-le", "utf-16-be", "cp932", "gb18030", "cp949", "big5hkscs"),
    *(f"cp{page}" for page in range(1250, 1258)),
]
# A lone £ or Tromsø would pass for Cyrillic or Baltic. These two make the library ask for more.
_ODDS, _WESTERN = {"cp1252": 2}, b" the name of the place and the size "
_WORD = re.compile(r"[A-Za-z]{0,20}[\x80-\xff][@-~\x80-\xff]*")  # bytes, read as Latin-1
_WORDS = 2000
_ADVICE = "Save it as CSV UTF-8, or as .xlsx"


def lines_of(opened: Open) -> Lines:
    ranked = require("chardet", "tables").detect_all(
        _sample(opened), ignore_threshold=True, include_encodings=_ENCODINGS, compat_names=False
    )
    best = max(ranked, key=lambda one: one["confidence"] * _ODDS.get(one["encoding"], 1))
    if (encoding := best["encoding"]) is None:
        raise ValueError(f"it is not text in a usual encoding. {_ADVICE}")

    def lines() -> Iterator[str]:
        with io.TextIOWrapper(opened(), encoding, newline="") as file:
            try:
                yield file.readline().removeprefix("\ufeff")
                yield from file
            except UnicodeDecodeError as error:
                raise _stray(error.object[max(0, error.start - 20) : error.end], encoding) from None

    return lines


def _sample(opened: Open) -> bytes:
    """Pick the words that show an encoding. A table's digits and separators would drown them."""
    with opened() as file:
        head = file.read(4096)
    if (
        head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        or head.count(0) > len(head) / 10
    ):
        return head  # its letters are not single bytes, so it cannot be cut into words
    found: dict[str, None] = {}
    with io.TextIOWrapper(opened(), "latin-1") as lines:
        for line in (line for line in lines if not line.isascii()):
            found |= dict.fromkeys(_WORD.findall(line))
            if len(found) >= _WORDS:
                break
    words = [word.encode("latin-1") for word in found]
    # Any one encoding would garble a file that mixes UTF-8 with another.
    others = [word for word in words if word.decode(errors="ignore").encode() != word]
    if 0 < len(others) <= 0.75 * len(words):
        raise _stray(others[0][:40], "utf-8")
    return _WESTERN * bool(words) + b"".join(b" %s " % word for word in words)


def _stray(piece: bytes, encoding: str) -> ValueError:
    shown = piece.decode(encoding, "replace")
    return ValueError(
        f"it is {encoding.upper()} text, but for a stray byte in {shown!r}. Type that letter "
        f"again. {_ADVICE}"
    )
