"""``fastmocu label`` in a process of its own, and Chromium to drive it."""

import contextlib
import shutil
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


@contextlib.contextmanager
def serving(*options: object, port: int = 0) -> Iterator[tuple[str, subprocess.Popen[str]]]:
    """The page's address, and its process."""
    command = [sys.executable, "-m", "fastmocu", "label", "--no-browser", "--port", port, *options]
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip(), process
        finally:
            process.kill()


@contextlib.contextmanager
def chromium() -> Iterator[Any]:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)
