"""``fastmocu label``: serve the page, and run its learner until Ctrl-C."""

import argparse
import contextlib
import logging
import sys
import threading
import time
from functools import partial

from fastmocu._app.cli.command import Command
from fastmocu._app.cli.messages import print_note, printing_warnings
from fastmocu._app.cli.table_options import Project, add_table_options
from fastmocu._app.page.address import listening, opened_in_browser, secret_of
from fastmocu._app.page.cards import Cards
from fastmocu._app.page.desk import Desk
from fastmocu._app.page.views import Views
from fastmocu._app.page.worker import Worker
from fastmocu._app.project.output import earlier_predictions
from fastmocu._extras import require
from fastmocu._tables.pictures import folder_of

_TURN = 5e-4  # seconds for which the model's thread can keep a request waiting, each time
_BROWSER_START = 5  # seconds, after which the file that leads a browser to the page can go


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"must be a whole number up to 65535, not {text!r}")
    return int(text)


def _add_options(parser: argparse.ArgumentParser) -> None:
    add_table_options(parser)
    parser.add_argument("--port", type=_port, help="0 for any; default: the last one, or 8765")
    parser.add_argument("--no-browser", action="store_true", help="only print the address")


def _label(args: argparse.Namespace) -> int:
    for module in ("flask", "pandas", "platformdirs", "portalocker"):
        require(module, "label")
    waitress = require("waitress", "label")
    from fastmocu._app.page.server import make_app

    with printing_warnings():
        project = Project(args, offers_column=True)
        table, task = project.table, project.task
    secret = secret_of(args.table.resolve(), table.names[table.label], task.is_numeric)
    with listening(secret, args.port) as (listener, address), contextlib.ExitStack() as stack:
        if listener is None:
            print(address, flush=True)
            print_note("The table is being served there already. To change options, stop that one")
            if not args.no_browser:
                with opened_in_browser(address, args.table.parent):
                    time.sleep(_BROWSER_START)
            return 0
        with printing_warnings():
            make_learner = partial(project.learner_maker(), ())
            source = make_learner()  # any error in the table comes before the address
            project.describe()
        desk = Desk(project.answers, task, args.seed, project.person)
        hidden = {table.label, *earlier_predictions(table), *project.guess_positions}
        cards = Cards(table, folder_of(args.table), hidden)
        views = Views(args.table.name, table, cards, desk, worker := Worker(desk))
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # that requests had to wait
        server = waitress.create_server(
            make_app(args.table, views, secret), sockets=[listener], threads=8
        )
        stack.callback(server.close)
        sys.setswitchinterval(_TURN)
        threading.Thread(target=server.run, daemon=True).start()
        print(address, flush=True)
        print_note(f"Labels go to {project.answers.log.path} as you give them. Ctrl-C stops")
        port = listener.getsockname()[1]
        print_note(
            f"A colleague elsewhere runs 'ssh -L {port}:127.0.0.1:{port} THIS-MACHINE', opens that "
            "address, and types their name"
        )
        if not args.no_browser:
            stack.enter_context(opened_in_browser(address, args.table.parent))
        try:
            with printing_warnings():
                worker.run(source, make_learner)
        except KeyboardInterrupt:
            print_note("Stopped. The same command goes on from here")
    return 0


LABEL = Command("label", "Label a table in the browser.", _add_options, _label)
