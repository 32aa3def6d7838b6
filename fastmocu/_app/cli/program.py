"""Parse the command line, run the command, and turn the outcome into an exit status."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

import fastmocu
from fastmocu._app.cli.applying import APPLY
from fastmocu._app.cli.command import Command
from fastmocu._app.cli.compiling import COMPILE
from fastmocu._app.cli.experiments import DEMONSTRATE, REPRODUCE
from fastmocu._app.cli.labelling import ASK, PREDICT, REPORT
from fastmocu._app.cli.messages import USER_ERRORS, print_error
from fastmocu._app.cli.page import LABEL
from fastmocu._app.cli.select import SELECT
from fastmocu._app.cli.telling import TELL

COMMANDS = (LABEL, ASK, TELL, REPORT, PREDICT, APPLY, DEMONSTRATE, SELECT, REPRODUCE, COMPILE)


def run(argv: Sequence[str] | None, commands: Sequence[Command] = COMMANDS) -> int:
    """Run the one of `commands` that `argv` names, and return the exit status."""
    args = _parser(commands).parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="replace")  # an ASCII terminal cannot print a table's ±
    try:
        status = args.run(args)
        sys.stdout.flush()
    except BrokenPipeError:  # as in `fastmocu select ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except USER_ERRORS as error:
        print_error(error)
        return 1
    except KeyboardInterrupt:
        print("fastmocu: interrupted", file=sys.stderr)
        return 130
    return status


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        print_error(f"{message} (see '{self.prog} --help')")
        self.exit(2)


def _parser(commands: Sequence[Command]) -> argparse.ArgumentParser:
    parser = _Parser(prog="fastmocu", description="Bayesian active learning by weighted MOCU.")
    parser.add_argument("--version", action="version", version=f"fastmocu {fastmocu.__version__}")
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary, add_options, run_command in commands:
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(run=run_command)
        add_options(subparser)
    return parser
