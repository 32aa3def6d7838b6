"""The secret in the page's address, which keeps other users of the machine out."""

import contextlib
import hmac
import os
import secrets
import tempfile
import webbrowser
from collections.abc import Iterator
from pathlib import Path
from threading import Thread

from fastmocu._extras import require


def secret_of(*project: object) -> str:
    """Return a secret that is the same for this user and project at every start.

    So open tabs outlast a restart, and an address that is shared opens no other table.
    """
    folder = require("platformdirs", "label").user_state_path("fastmocu", appauthor=False)
    folder.mkdir(0o700, parents=True, exist_ok=True)
    if not (path := folder / "page-key").exists():
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as draft:  # it is private
            draft.write(secrets.token_bytes(32))
        os.replace(draft.name, path)
    if len(key := path.read_bytes()) < 32:
        raise OSError(f"{path} is damaged. Delete it, and a new one is made")
    return hmac.new(key, ascii(project).encode(), "sha256").hexdigest()[:32]


@contextlib.contextmanager
def opened_in_browser(address: str, folder: Path) -> Iterator[None]:
    """Open the page through a private file, as anyone can read a browser's command line.

    The file lies in `folder`, since a browser in a sandbox cannot see the temporary one.
    """
    handle, name = tempfile.mkstemp(".html", ".fastmocu-", folder)
    try:
        with open(handle, "w") as file:
            file.write(f'<meta http-equiv="refresh" content="0; url={address}">')
        Thread(target=webbrowser.open, args=[Path(name).resolve().as_uri()], daemon=True).start()
        yield
    finally:
        Path(name).unlink(missing_ok=True)
