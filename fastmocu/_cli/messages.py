"""Errors and warnings, each as one line on standard error."""

import sys

# These describe bad input. Any other exception is a bug, and keeps its traceback.
USER_ERRORS = (ValueError, TypeError, OSError, ImportError, MemoryError)


def print_error(message: object) -> None:
    print("fastmocu: error:", *str(message).split(), file=sys.stderr)


def print_warning(message: object) -> None:
    print("fastmocu: warning:", *str(message).split(), file=sys.stderr)
