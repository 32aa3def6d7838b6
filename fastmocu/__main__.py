"""The entry point of ``fastmocu`` and ``python -m fastmocu``."""

import gc
import sys
from collections.abc import Sequence

from fastmocu._app.cli import program


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line and return its exit status.

    That is 0 for success, 1 for bad input, 2 for bad usage and 130 after Ctrl-C.
    """
    if argv is None:  # a table's million cells would be searched for cycles again and again
        gc.set_threshold(200_000)
    return program.run(argv)


if __name__ == "__main__":
    sys.exit(main())
