"""The page's address: its secret, which keeps the machine's other users out, and its port."""

import contextlib
import hashlib
import hmac
import os
import secrets
import socket
import tempfile
import webbrowser
from collections.abc import Iterator
from pathlib import Path
from threading import Thread

from fastmocu._extras import require

_USUAL_PORT = 8765


def _own_folder() -> Path:
    folder = require("platformdirs", "label").user_state_path("fastmocu", appauthor=False)
    folder.mkdir(0o700, parents=True, exist_ok=True)
    return folder


def secret_of(*project: object) -> str:
    """Return a secret that is the same for this user and project at every start.

    So open tabs outlast a restart, and an address that is shared opens no other table.
    """
    if not (path := (folder := _own_folder()) / "page-key").exists():
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as draft:  # it is private
            draft.write(secrets.token_bytes(32))
        os.replace(draft.name, path)
    if len(key := path.read_bytes()) < 32:
        raise OSError(f"{path} is damaged. Delete it, and a new one is made")
    return hmac.new(key, ascii(project).encode(), "sha256").hexdigest()[:32]


@contextlib.contextmanager
def listening(secret: str, port: int | None) -> Iterator[tuple[socket.socket | None, str]]:
    """Give a socket for a project's page and its address, or no socket if it is served already.

    With no `port` or 0, the project's last one is tried first, so that open tabs find it again.
    """
    locks, name = require("portalocker", "label"), hashlib.sha256(secret.encode()).hexdigest()[:16]
    last = _own_folder() / f"port-{name}"
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(locks.Lock(last.with_suffix(".lock"), fail_when_locked=True))
        except locks.LockException:
            listener = None
        else:
            known = last.read_text() if last.exists() else ""
            ports = [int(known)] if known.isdecimal() else []
            listener = stack.enter_context(
                _bound([port] if port else [*ports, *[_USUAL_PORT] * (port is None), 0])
            )
            last.write_text(str(listener.getsockname()[1]))
        yield listener, f"http://127.0.0.1:{last.read_text()}/{secret}/"


def _bound(ports: list[int]) -> socket.socket:
    """Listen on the first of these ports that is free."""
    for port in ports[:-1]:
        with contextlib.suppress(OSError):
            return socket.create_server(("127.0.0.1", port))
    try:
        return socket.create_server(("127.0.0.1", ports[-1]))
    except OSError as error:
        cause = os.strerror(error.errno or 0).lower()
        raise OSError(
            f"cannot use port {ports[-1]}: {cause}. Choose another with --port"
        ) from error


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
