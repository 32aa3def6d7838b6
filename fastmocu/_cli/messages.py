"""Errors and warnings, each as one line on standard error."""

import contextlib
import sys
import warnings
from collections.abc import Iterator
from typing import Any

# These describe bad input. Any other exception is a bug, and keeps its traceback.
# A warning is raised only if the user asks for that, as with `python -W error`.
USER_ERRORS = (ValueError, TypeError, OSError, ImportError, MemoryError, UserWarning)


def print_error(message: object) -> None:
    print("fastmocu: error:", *str(message).split(), file=sys.stderr)


def print_warning(message: object) -> None:
    print("fastmocu: warning:", *str(message).split(), file=sys.stderr)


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
