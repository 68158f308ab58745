"""Draw report.html again, from the tables in a result folder."""

import argparse
from pathlib import Path

from recsim_eval.cli.output import say
from recsim_eval.core.errors import InputError
from recsim_eval.core.files import check_new_file

HELP = "rebuild a result folder's report.html"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a result folder")


def run(args: argparse.Namespace) -> None:
    from jinja2 import TemplateError

    from recsim_eval.api.studies import files_do_not_fit, load
    from recsim_eval.results.base import BaseResult

    folder, page = args.folder, args.folder / "report.html"
    result = load(folder)
    if (kind := result.manifest["kind"]) == "log":
        raise InputError(
            f"{folder} holds only a log, from `simulate`, so it has no report. "
            "Use `run` for a whole study."
        )
    if type(result)._write_report is BaseResult._write_report:
        raise InputError(
            f'{folder} holds a result of the kind "{kind}", which has no report. '
            "Its figures are in its CSV files."
        )
    check_new_file(page, force=True)
    faults = ArithmeticError, AttributeError, LookupError, TypeError, ValueError, TemplateError
    try:
        result._write_report(result._contents, folder)
    except faults as error:
        raise files_do_not_fit(folder, error) from None
    say(f"Wrote {page}.")
