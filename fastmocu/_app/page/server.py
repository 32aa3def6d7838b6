"""The page's addresses, and who may use them."""

import hmac
import io
import re
import tempfile
from pathlib import Path
from typing import Any

import flask
from flask import abort, request
from werkzeug.exceptions import HTTPException

from fastmocu._app.page.desk import Desk, Given
from fastmocu._app.page.progress import progress
from fastmocu._app.page.views import Json, Views
from fastmocu._app.project.output import laid_out, predictions, refuse_unless_trained
from fastmocu._features.pretrained import opened_picture
from fastmocu._saving import learners
from fastmocu._tables.cells import tidy
from fastmocu._tables.writing import table_bytes

_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}
# Windows' registry may give a script another type, which a browser then refuses.
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_MOST_HELD = 10  # rows that a tab is given at once
_LARGEST = 2048  # pixels along a picture that is converted


def _guard(secret: str) -> None:
    """Keep out the machine's other users, and other sites, even by a name that leads here."""
    host = request.headers.get("Host", "")
    if not _OWN_HOST.fullmatch(host):
        abort(403, "this page answers only to localhost and 127.0.0.1")
    is_link = request.path == f"/{secret}/" and request.headers.get("Sec-Fetch-Dest") == "document"
    is_own = request.headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin")
    if request.headers.get("Origin", f"http://{host}") != f"http://{host}" or not (
        is_own or is_link
    ):
        abort(403, "this page does not answer other sites")
    if not hmac.compare_digest(
        request.path.split("/")[1].encode(errors="replace"), secret.encode()
    ):
        abort(403, "this is not the address that 'fastmocu label' printed for the table now open")


def _field(body: Any, name: str, *kinds: type | None) -> Any:
    value = body.get(name) if isinstance(body, dict) else None
    if (None if value is None else type(value)) not in kinds:
        abort(400, f"the request has no fitting {name!r}")
    return value


def make_app(path: Path, views: Views, secret: str) -> flask.Flask:
    """Every address starts with the `secret`."""
    app, table, desk, worker = (
        flask.Flask(__name__, static_folder=None),
        views.table,
        views.desk,
        views.worker,
    )
    page = flask.Blueprint("page", __name__, url_prefix=f"/{secret}")
    app.config["MAX_CONTENT_LENGTH"] = 1 << 22
    app.before_request(lambda: _guard(secret))

    @app.after_request
    def protect(response: flask.Response) -> flask.Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(HTTPException)
    def refused(error: HTTPException) -> tuple[Json, int]:
        return {"error": error.description}, error.code or 500

    @app.errorhandler(ValueError)
    @app.errorhandler(OSError)
    def failed(error: Exception) -> tuple[Json, int]:
        return {"error": str(error)}, 422

    @page.get("/")
    @page.get("/static/<name>")
    def static(name: str = "index.html") -> flask.Response:
        return flask.send_from_directory("static", name, mimetype=_TYPES.get(Path(name).suffix))

    @page.get("/image/<key>/<int:position>")
    def image(key: str, position: int) -> flask.Response:
        row = desk.answers.rows.row_of(key)
        if row is None or not isinstance(file := views.cards.picture(row, position), Path):
            abort(404)
        return _picture(file)

    @page.post("/api/sync")
    def sync() -> Json:
        """Save a tab's labels in order, until one cannot be. Then renew its rows."""
        tab, wanted = _sent("tab", str), min(_sent("wanted", int), _MOST_HELD)
        outcomes: list[str | None] = []  # why each label was refused, or None if it is on disk
        with desk.lock:
            failure = None
            try:
                desk.refresh()
                for told in _sent("labels", list):
                    outcomes.append(_saved(desk, told, tab))
            except (OSError, ValueError) as error:
                failure = str(error)
            held, stale = (_rows(desk, _sent(name, list)) for name in ("held", "stale"))
            kept, new = desk.lend(tab, held, wanted, who := _who(desk))
            audited = desk.record.drawn
            return {
                "outcomes": outcomes,
                "failure": failure,
                "kept": {key: row in audited for row in kept for key in held[row]},
                "renewed": {
                    key: views.rows([row], True, who=who)[0] for row in stale for key in stale[row]
                },
                "rows": views.rows(new, True, who=who),
                "state": views.state(),
            }

    @page.post("/api/leave")
    def leave() -> Json:
        with desk.lock:
            desk.release(_sent("tab", str))
        return {}

    @page.post("/api/classes")
    def classes() -> Json:
        action, name, who = _sent("action", str), _sent("name", str), _who(desk)
        with desk.lock:
            desk.refresh()
            added, own = None, desk.classes
            if desk.task.is_numeric:
                abort(400, "numbers have no classes")
            elif action in ("add", "keep"):
                added = own.add(name, action == "keep", who)
            elif action in ("rename", "merge"):
                (own.rename if action == "rename" else own.merge)(name, _sent("other", str), who)
            elif action in ("part", "remove"):
                (own.part if action == "part" else own.remove)(name, who)
            desk.changed.set()
            return {"added": added, "state": views.state()}

    @page.post("/api/audit")
    def audit() -> Json:
        """Draw n rows, or end the audit if that is 0."""
        n, tab = _sent("n", int), _sent("tab", str)
        with desk.lock:
            desk.refresh()
            if n < 1:
                desk.end_audit(_who(desk), tab)
            elif not desk.record.waiting:  # or it has been started already
                desk.audit(n, _who(desk), tab, _sent("sawGuesses", bool))
            return {"state": views.state()}

    @page.post("/api/progress")
    def standing() -> Json:
        precision = _sent("precision", int, float)
        return worker.call(lambda: progress(views, precision))

    @page.post("/api/review")
    def review() -> Json:
        most = _sent("most", int)
        return worker.call(lambda: views.review(most))

    @page.post("/api/earlier")
    def earlier() -> Json:
        return views.earlier(_sent("most", int), _sent("only", str, None), _who(desk))

    @page.post("/api/search")
    def search() -> Json:
        return views.search(_sent("most", int), _sent("words", str), _who(desk))

    @page.post("/api/download")
    def download() -> flask.Response:
        suffix, precision = _sent("format", str), _sent("accept", int, float, None)
        each = _sent("probabilities", bool)
        added, summary = worker.call(
            lambda: (
                predictions(table, worker.source, each, precision)
                if worker.source.can_predict
                else ({}, "It has no predictions, as the model has no labels to learn from.")
            )
        )
        with desk.lock:
            rows = laid_out(desk.answers.table(), range(len(table.rows)), added)
        content = table_bytes(rows, suffix, table)
        return flask.Response(content, 200, {"Accepted": summary}, "application/octet-stream")

    @page.post("/api/model")
    def model() -> flask.Response:
        def content() -> bytes:
            refuse_unless_trained(worker.source, column := tidy(table.names[table.label]))
            with tempfile.TemporaryDirectory() as folder:
                file = Path(folder, "model.zip")
                learners.write(file, worker.source.finished(column), path)
                return file.read_bytes()

        _sent("tab", str)
        return flask.Response(worker.call(content), mimetype="application/zip")

    app.register_blueprint(page)
    return app


def _sent(name: str, *kinds: type | None) -> Any:
    return _field(request.get_json(), name, *kinds)


def _who(desk: Desk) -> str | None:
    return desk.person(_sent("who", str, None))


def _rows(desk: Desk, keys: list[Any]) -> dict[int, list[str]]:
    """Find the rows that a tab names. After a restart it may have two keys for one."""
    found: dict[int, list[str]] = {}
    for key in map(str, keys):
        if (row := desk.answers.rows.row_of(key)) is not None:
            found.setdefault(row, []).append(key)
    return found


def _saved(desk: Desk, told: Any, tab: str) -> str | None:
    """Return why this label can never be taken, or None once it is on disk."""
    name = _field(told, "id", str)
    if (row := desk.answers.rows.row_of(_field(told, "key", str))) is None:
        return (
            None if desk.answers.log.has(name) else "the row has changed in the table, or is gone"
        )
    label, seen = (_field(told, own, str, int, float, list, None) for own in ("label", "seen"))
    how = _field(told, "picked", str, None), bool(told.get("undo")), bool(told.get("rules"))
    # A label that waited to be sent belongs to whoever gave it.
    who = desk.person(_field(told, "who", str, None)) if "who" in told else _who(desk)
    try:
        desk.answer(row, Given(name, label, seen, *how), who, tab)
    except ValueError as error:
        return str(error)
    return None


def _picture(file: Path) -> flask.Response:
    """Send a picture as it is, or as PNG if browsers cannot show its kind."""
    if (kind := file.suffix.lower()[1:]) not in ("tif", "tiff"):
        return flask.send_file(file, f"image/{kind.replace('jpg', 'jpeg')}")
    if (picture := opened_picture(str(file), _LARGEST)) is None:
        abort(404)
    picture.thumbnail((_LARGEST, _LARGEST))
    picture.save(content := io.BytesIO(), "png", compress_level=1)
    return flask.Response(content.getvalue(), mimetype="image/png")
