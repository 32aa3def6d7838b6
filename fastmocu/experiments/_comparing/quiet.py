"""Hold back the learner's warnings, which would otherwise come once per run and criterion."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any

# Patterns for the text of a UserWarning.
COLLAPSE = "(?s).*effective sample size"
ARBITRARY_PICK = "(?s).*the pick is arbitrary"


@contextlib.contextmanager
def ignoring(*patterns: str) -> Iterator[None]:
    """Drop the warnings that match."""
    with warnings.catch_warnings():
        for pattern in patterns:
            warnings.filterwarnings("ignore", pattern, UserWarning)
        yield


@contextlib.contextmanager
def showing_each_once() -> Iterator[None]:
    """Show no warning whose text has been shown already, wherever it comes from."""
    shown: set[str] = set()
    show_as_usual = warnings.showwarning

    def show(message: Warning | str, *details: Any, **more: Any) -> None:
        if str(message) not in shown:
            shown.add(str(message))
            show_as_usual(message, *details, **more)

    with warnings.catch_warnings():  # puts `showwarning` back
        warnings.showwarning = show
        yield
