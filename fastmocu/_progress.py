"""A progress bar that stays away unless the work is long and someone is watching."""

import contextlib
import functools
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, Self

from fastmocu import _tuning

_WATCHER: ContextVar[Callable[[str, float | None], None] | None] = ContextVar(
    "watcher", default=None
)


class SlowCallWarning(UserWarning):
    """A call is going to take long."""


def _on_terminal() -> bool:
    return bool(getattr(sys.stderr, "isatty", bool)())


def is_watched() -> bool:
    return "ipykernel" in sys.modules or _on_terminal()


@contextlib.contextmanager
def watching(watcher: Callable[[str, float | None], None]) -> Iterator[None]:
    """Pass this thread's stages to a function too, each with the share that is done."""
    token = _WATCHER.set(watcher)
    try:
        yield
    finally:
        _WATCHER.reset(token)


def announce_compiling() -> None:
    if watcher := _WATCHER.get():
        watcher("compiling for this machine, which only the first run needs", None)
    _print_compiling()


@functools.cache
def _print_compiling() -> None:
    """Tell someone at a terminal why they wait, once in a process."""
    if _on_terminal():
        print("fastmocu: compiling for this machine. Later runs reuse the code", file=sys.stderr)


class Progress:
    """Shows each stage of a call. `enabled` is True for always, and None for when it helps.

    Given a `way_out`, it also warns once if the call is going to be long, bar or no bar.
    """

    def __init__(self, enabled: bool | None, way_out: str | None = None) -> None:
        self._enabled, self._way_out, self._tuning = enabled, way_out, _tuning.current()
        self._begun = time.monotonic()
        self._first_step: tuple[float, float] | None = None  # its end, and the work done by then
        self._due = self._begun + (0 if enabled else self._tuning.progress_delay_seconds)
        self._bar: Any = None
        self._watcher = None if enabled is False else _WATCHER.get()
        self._stage, self._total, self._done = "", 1.0, 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def start(self, stage: str, total: float) -> None:
        if self._watcher:
            self._watcher(stage, 0.0)
        if self._enabled is not False or self._way_out or self._watcher:
            self._stage, self._total, self._done = stage, total, 0.0
            self._first_step = None
            if self._bar is not None:
                self._bar.set_description(stage, refresh=False)
                self._bar.reset()

    def advance(self, amount: float) -> None:
        if self._enabled is False and not self._way_out and not self._watcher:
            return
        self._done += amount
        if self._watcher:
            self._watcher(self._stage, min(self._done / (self._total or 1), 1.0))
        if self._way_out:
            self._warn_if_long()
        if self._enabled is False:
            return
        if self._bar is None and time.monotonic() >= self._due:
            if not (self._enabled or is_watched()):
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

    def _warn_if_long(self) -> None:
        """The pace is taken from the stage's first step on, as that may have been compiling."""
        now, long = time.monotonic(), self._tuning.long_call_seconds
        if self._first_step is None:
            self._first_step = now, self._done
        spent, done = now - self._first_step[0], self._done - self._first_step[1]
        if spent > long / 20 and done > 0:
            expected = now - self._begun + spent * max(self._total - self._done, 0) / done
            if expected > long:
                way_out, self._way_out = self._way_out, None
                message = f"this call will take about {expected / 60:,.0f} min. {way_out}"
                warnings.warn(message, SlowCallWarning, stacklevel=2)


SILENT = Progress(False)
