"""A progress bar that stays away unless the work is long and someone is watching."""

import sys
import time
from typing import Any, Self

from fastmocu import _tuning


def _watched() -> bool:
    return "ipykernel" in sys.modules or bool(getattr(sys.stderr, "isatty", bool)())


class Progress:
    """Shows each stage of a call. `enabled` is True for always, and None for when it helps."""

    def __init__(self, enabled: bool | None) -> None:
        self._enabled = enabled
        self._due = time.monotonic() + (0 if enabled else _tuning.current().progress_delay_seconds)
        self._bar: Any = None
        self._stage, self._total, self._done = "", 1.0, 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def start(self, stage: str, total: float) -> None:
        if self._enabled is not False:
            self._stage, self._total, self._done = stage, total, 0.0
            if self._bar is not None:
                self._bar.set_description(stage, refresh=False)
                self._bar.reset()

    def advance(self, amount: float) -> None:
        if self._enabled is False:
            return
        self._done += amount
        if self._bar is None and time.monotonic() >= self._due:
            if not (self._enabled or _watched()):
                self._enabled = False
                return
            from tqdm import tqdm

            self._bar = tqdm(
                desc=self._stage,
                total=1.0,
                initial=min(self._done / self._total, 1.0),
                leave=False,
                bar_format="{l_bar}{bar}| {elapsed}<{remaining}",
            )
        elif self._bar is not None:
            self._bar.update(min(self._done / self._total, 1.0) - self._bar.n)


SILENT = Progress(False)
