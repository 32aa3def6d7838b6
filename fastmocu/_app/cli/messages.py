"""Errors, warnings and notes, each as one line on standard error."""

import contextlib
import re
import sys
import warnings
from collections.abc import Iterator
from typing import Any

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
    """Print each distinct UserWarning as one line, at once. Yields the texts printed so far."""
    printed: set[str] = set()
    show_as_usual = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *where: Any, **more: Any) -> None:
        if not issubclass(category, UserWarning):
            show_as_usual(message, category, *where, **more)
        elif str(message) not in printed:
            printed.add(str(message))
            print_warning(message)

    with warnings.catch_warnings():  # puts `showwarning` back
        warnings.showwarning = show
        yield printed
