"""``fastmocu label`` in a process of its own, and a browser to drive it."""

import contextlib
import shutil
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

BROWSERS = {
    "chromium": shutil.which("chromium") or shutil.which("chromium-browser"),
    "firefox": shutil.which("firefox-esr"),
}


@contextlib.contextmanager
def serving(*options: object, port: int = 0) -> Iterator[tuple[str, subprocess.Popen[str]]]:
    """The page's address, and its process."""
    command = [sys.executable, "-m", "fastmocu", "label", "--no-browser", "--port", port, *options]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
    with subprocess.Popen(list(map(str, command)), **pipes, text=True) as process:
        try:
            yield process.stdout.readline().strip(), process
        finally:
            process.kill()


@contextlib.contextmanager
def launched(name: str = "chromium") -> Iterator[Any]:
    from playwright.sync_api import sync_playwright

    # A Firefox that was not built for Playwright is driven through WebDriver BiDi.
    options = {"channel": "moz-firefox"} if name == "firefox" else {}
    with sync_playwright() as playwright:
        yield getattr(playwright, name).launch(executable_path=BROWSERS[name], **options)
