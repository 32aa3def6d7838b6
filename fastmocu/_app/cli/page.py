"""``fastmocu label``: serve the page, and run its learner until Ctrl-C."""

import argparse
import contextlib
import logging
import os
import socket
import threading

from fastmocu._app.cli.command import Command
from fastmocu._app.cli.messages import print_note, printing_warnings
from fastmocu._app.cli.table_options import Project, add_table_options
from fastmocu._app.page.cards import Cards
from fastmocu._app.page.desk import Desk
from fastmocu._app.page.secret import opened_in_browser, secret_of
from fastmocu._app.page.worker import Worker
from fastmocu._app.project.output import earlier_predictions
from fastmocu._app.project.table_learner import TableLearner
from fastmocu._extras import require
from fastmocu._tables.pictures import folder_of


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"must be a whole number up to 65535, not {text!r}")
    return int(text)


def _add_options(parser: argparse.ArgumentParser) -> None:
    add_table_options(parser)
    parser.add_argument("--port", type=_port, default=8765, help="0 for any; default: %(default)s")
    parser.add_argument("--no-browser", action="store_true", help="only print the address")


def _label(args: argparse.Namespace) -> int:
    for module in ("flask", "pandas", "platformdirs", "portalocker"):
        require(module, "label")
    waitress = require("waitress", "label")
    from fastmocu._app.page.server import make_app

    with _listening(args.port) as listener, contextlib.ExitStack() as stack:
        with printing_warnings():
            project = Project(args)
            table, task, make_model = project.table, project.task, project.model_maker()
            project.describe()
        desk = Desk(project.answers, task, args.seed)
        cards = Cards(table, folder_of(args.table), {table.label, *earlier_predictions(table)})
        secret = secret_of(args.table.resolve(), table.names[table.label], task.is_numeric)
        app = make_app(args.table, table, cards, desk, worker := Worker(desk), secret)
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # that requests had to wait
        server = waitress.create_server(app, sockets=[listener], threads=8)
        stack.callback(server.close)
        threading.Thread(target=server.run, daemon=True).start()

        def make_learner() -> TableLearner:
            with printing_warnings():
                return TableLearner(make_model(), table, task, args.seed)

        address = f"http://127.0.0.1:{listener.getsockname()[1]}/{secret}/"
        print(address, flush=True)
        print_note(f"Labels go to {project.answers.log.path} as you give them. Ctrl-C stops")
        if not args.no_browser:
            stack.enter_context(opened_in_browser(address, args.table.parent))
        try:
            with printing_warnings():
                worker.run(make_learner)
        except KeyboardInterrupt:
            print_note("Stopped. The same command goes on from here")
    return 0


def _listening(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        cause = os.strerror(error.errno or 0).lower()
        raise OSError(f"cannot use port {port}: {cause}. Choose another with --port") from error


LABEL = Command("label", "Label a table in the browser.", _add_options, _label)
