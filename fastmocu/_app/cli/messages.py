"""Errors, warnings and notes, each as one line on standard error."""

import contextlib
import re
import sys
import warnings
from collections.abc import Iterator
from typing import Any

from fastmocu._progress import SlowCallWarning
from fastmocu._tables.cells import escaped

# These describe bad input. Any other exception is a bug, and keeps its traceback.
# A warning is raised only if the user asks for that, as with `python -W error`.
USER_ERRORS = (ValueError, TypeError, OSError, ImportError, MemoryError, UserWarning)

# What moves a terminal's cursor, changes its state or reorders its text, and halves of characters.
# Not tabs and line ends.
_CONTROLS = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def harmless(text: str) -> str:
    """Write control characters as escapes, which a terminal shows and does not obey."""
    return escaped(_CONTROLS, text)


def print_note(message: str) -> None:
    print(harmless(re.sub(r"\s", " ", message)), file=sys.stderr)


def print_error(message: object) -> None:
    print_note(" ".join(["fastmocu: error:", *str(message).split()]))


def print_warning(message: object) -> None:
    print_note(" ".join(["fastmocu: warning:", *str(message).split()]))


@contextlib.contextmanager
def printing_warnings() -> Iterator[set[str]]:
    """Print each kind of UserWarning as one line, at the end. Yields the texts given so far.

    Warnings are of one kind if they differ only in their numbers.
    """
    given: set[str] = set()
    kinds: dict[str, list[str]] = {}
    show_as_usual = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *where: Any, **more: Any) -> None:
        if category is SlowCallWarning:  # it is of no use once the call is over
            print_warning(message)
        elif issubclass(category, UserWarning):
            given.add(str(message))
            kinds.setdefault(re.sub(r"\b\d[\d,.]*", "", str(message)), []).append(str(message))
        else:
            show_as_usual(message, category, *where, **more)

    with warnings.catch_warnings():  # puts `showwarning` and the filters back
        warnings.filterwarnings("always", category=UserWarning, append=True)
        warnings.showwarning = show
        try:
            yield given
        finally:
            for first, *others in kinds.values():
                print_warning(first + f" (and {len(others):,} more like it)" * bool(others))
