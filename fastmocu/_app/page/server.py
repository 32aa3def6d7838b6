"""The page's addresses, and who may use them."""

import hmac
import re
import tempfile
from pathlib import Path
from typing import Any

import flask
from flask import abort, request
from werkzeug.exceptions import HTTPException

from fastmocu._app.page.cards import Cards
from fastmocu._app.page.desk import Desk
from fastmocu._app.page.views import Json, Views
from fastmocu._app.page.worker import Worker
from fastmocu._app.project.output import acceptance, laid_out, predictions, refuse_unless_trained
from fastmocu._saving import learners
from fastmocu._tables.cells import tidy
from fastmocu._tables.table import Table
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


def make_app(
    path: Path, table: Table, cards: Cards, desk: Desk, worker: Worker, secret: str
) -> flask.Flask:
    """Every address starts with the `secret`."""
    app, views = flask.Flask(__name__, static_folder=None), Views(table, cards, desk, worker)
    page = flask.Blueprint("page", __name__, url_prefix=f"/{secret}")
    app.config["MAX_CONTENT_LENGTH"] = 1 << 22
    app.before_request(lambda: _guard(secret))
    column, goal = tidy(table.names[table.label]), desk.task.goal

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

    def body() -> Json:
        return request.get_json()

    def who() -> str | None:
        return tidy(_field(body(), "who", str, None))[:100] or None

    @page.get("/")
    @page.get("/static/<name>")
    def static(name: str = "index.html") -> flask.Response:
        return flask.send_from_directory("static", name, mimetype=_TYPES.get(Path(name).suffix))

    @page.get("/image/<key>/<int:position>")
    def image(key: str, position: int) -> flask.Response:
        row = desk.answers.rows.row_of(key)
        if row is None or (found := cards.image(row, position)) is None:
            abort(404)
        return flask.send_file(*found)

    @page.get("/api/project")
    def about() -> Json:
        measure = "accuracy" if goal.has_classes else "error"
        return {
            "id": secret,
            "table": path.name,
            "column": column,
            "rows": len(table.rows),
            "numeric": desk.task.is_numeric,
            "hasClasses": goal.has_classes,
            "closed": bool(desk.task.labels.declared),
            "measure": measure if goal.sought is None else "found",
        }

    @page.post("/api/sync")
    def sync() -> Json:
        """Save a tab's labels in order, until one cannot be. Then renew its rows."""
        tab, held = _field(body(), "tab", str), _field(body(), "held", list)
        wanted = min(_field(body(), "wanted", int), _MOST_HELD)
        outcomes: list[str | None] = []  # why each label was refused, or None if it is on disk
        with desk.lock:
            failure = None
            try:
                desk.refresh()
                for told in _field(body(), "labels", list):
                    outcomes.append(_saved(desk, told, who(), tab))
            except (OSError, ValueError) as error:
                failure = str(error)
            found = {desk.answers.rows.row_of(str(key)): key for key in held}
            kept, new = desk.lend(tab, [row for row in found if row is not None], wanted)
            audited = set(desk.record.audited.tolist())
            return {
                "outcomes": outcomes,
                "failure": failure,
                "kept": {found[row]: row in audited for row in kept},
                "rows": views.rows(new),
                "state": views.state(),
            }

    @page.post("/api/leave")
    def leave() -> Json:
        with desk.lock:
            desk.release(_field(body(), "tab", str))
        return {}

    @page.post("/api/audit")
    def audit() -> Json:
        if (n := _field(body(), "n", int)) < 1:
            abort(400, "an audit needs at least one row")
        with desk.lock:
            desk.audit(n, who())
            return views.state()

    @page.post("/api/progress")
    def progress() -> Json:
        body()
        return worker.call(views.progress)

    @page.post("/api/suspects")
    def suspects() -> Json:
        body()
        return worker.call(views.suspects)

    @page.post("/api/earlier")
    def earlier() -> Json:
        with desk.lock:
            return views.earlier(_field(body(), "start", int), _field(body(), "only", str, None))

    @page.post("/api/download")
    def download() -> flask.Response:
        suffix, precision = (
            _field(body(), "format", str),
            _field(body(), "accept", int, float, None),
        )
        every_class = _field(body(), "probabilities", bool)
        added = worker.call(lambda: predictions(table, worker.source, every_class, precision))
        with desk.lock:
            rows = laid_out(desk.answers.table(), range(len(table.rows)), added)
        content = table_bytes(rows, suffix, table)
        headers = {"Accepted": acceptance(added["accepted"])} if "accepted" in added else {}
        return flask.Response(content, headers=headers, mimetype="application/octet-stream")

    @page.post("/api/model")
    def model() -> flask.Response:
        def content() -> bytes:
            refuse_unless_trained(worker.source, column)
            with tempfile.TemporaryDirectory() as folder:
                learners.write(
                    file := Path(folder, "model.zip"), worker.source.finished(column), path
                )
                return file.read_bytes()

        body()
        return flask.Response(worker.call(content), mimetype="application/zip")

    app.register_blueprint(page)
    return app


def _saved(desk: Desk, told: Any, who: str | None, tab: str) -> str | None:
    """Return why this label can never be taken, or None once it is on disk."""
    if (row := desk.answers.rows.row_of(_field(told, "key", str))) is None:
        return "the row has changed in the table, or is gone"
    try:
        label, seen = (_field(told, name, str, int, float, None) for name in ("label", "seen"))
        desk.answer(row, label, seen, _field(told, "picked", str, None), who, tab)
    except ValueError as error:
        return str(error)
    return None
