"""Parses the command line, and turns failures into messages and exit codes.

A command is a module with `HELP`, `add_arguments(parser)` and `run(args)`. It imports what does
the work inside `run`, so that `--help` stays quick.
"""

import argparse
import importlib
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from recsim_eval import __version__
from recsim_eval.cli.options import add_reading_options, reading_as_stated
from recsim_eval.cli.output import tell
from recsim_eval.core.allocator import tune_allocator
from recsim_eval.core.errors import DataWarning, InputError
from recsim_eval.core.own_code import showing_warnings_once

COMMANDS = (
    "init",
    "forecast",
    "run",
    "simulate",
    "calibrate",
    "metrics",
    "evaluate",
    "abtest",
    "validate",
    "sweep",
    "report",
)
_READ_TABLES = ("forecast", "calibrate", "metrics", "evaluate", "abtest", "validate")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="recsim-eval",
        description="Forecast a recommender's A/B test, and explain why offline scores miss it.",
        epilog="Start with: recsim-eval init example-log",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"recsim-eval {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        module = importlib.import_module(f"recsim_eval.cli.{name}")
        command = commands.add_parser(
            name, help=module.HELP, description=module.__doc__, allow_abbrev=False
        )
        module.add_arguments(command)
        if name in _READ_TABLES:
            add_reading_options(command)
        command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command: 0 when done, 2 for bad input, 1 for any other failure."""
    # Being told to stop cleans up just as Ctrl-C does.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    tune_allocator()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", DataWarning)
            warnings.showwarning = lambda message, *_, **__: tell(f"warning: {message}")
            args = build_parser().parse_args(argv)
            with reading_as_stated(args), showing_warnings_once():
                return int(args.run(args) or 0)
    except InputError as error:
        tell(f"error: {error}")
        return 2
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        tell("Stopped.")
    except MemoryError:
        tell("error: Out of memory. Use less data, or fewer --workers.")
    except OSError as error:
        tell(f"error: {error}")
    finally:
        signal.signal(signal.SIGTERM, previous)
    return 1
