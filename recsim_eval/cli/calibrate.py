"""Fit a world to a real log of ratings, clicks or shown items, and write a config that runs."""

from __future__ import annotations

import argparse
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from recsim_eval.cli import options
from recsim_eval.cli.output import (
    Cell,
    figure,
    interval,
    label,
    print_frame,
    progress_bar,
    say,
    tell,
)
from recsim_eval.core.wording import span

if TYPE_CHECKING:
    import pandas as pd

    from recsim_eval.calibration.calibrate import Calibration
    from recsim_eval.core.log import Log

HELP = "write a config whose world resembles a real log"
_ASSUMED = "Assumed, since the log could not determine it:"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("log", metavar="LOG", help="a file of ratings, clicks or shown items")
    add("--out", type=Path, required=True, metavar="FILE", help="the config to write")
    add(
        "--twin",
        action="store_true",
        help="keep the log's own users and items, in a folder beside FILE; it holds personal data",
    )
    add("--items", metavar="FILE", help="each item's category, price and release time")
    options.add_column_option(parser)
    add("--seed", type=int, default=0, metavar="N", help="of the fit and the config (default: 0)")
    options.add_number(
        parser,
        "--pleased-from",
        "the least rating that means pleased (default: 70%% of the way up the scale)",
    )
    add("--force", action="store_true", help="replace FILE if it exists")


def run(args: argparse.Namespace) -> None:
    columns = options.parse_columns(args)

    from recsim_eval.behaviour.twin.real_log import Form
    from recsim_eval.calibration.calibrate import Request, fit, open_log

    request = Request(args.out, args.seed, args.force, args.twin, args.pleased_from)
    opened = open_log(args.log, columns, args.items, request)
    for note in opened.notes:
        tell(note)
    with progress_bar("Fitting the twin" if args.twin else "Calibrating") as progress:
        result = fit(opened._replace(notes=[]), request, lambda share: progress(share, 1))
    if args.twin:
        _report_twin(result, opened.log, args.out)
    else:
        _report(result, Form.of(opened.log).units)
    out, folder = (shlex.quote(str(path)) for path in (args.out, Path("results", args.out.stem)))
    say(f"Wrote {args.out}. Next: recsim-eval run {out} --out {folder}")


def _report(result: Calibration, units: str) -> None:
    config = result.config
    world, days = config["world"], config["logging"]["days"]
    say(
        f"A world of {world['users']:,} users and {world['items']:,} items, logged for {days} days."
    )
    for note in result.notes:
        say(note)
    _table(f"Held out: a fit to half of the {units}, beside the other half.", result.checks)
    _table("In sample: the fit that was written, beside all that it saw.", result.in_sample)
    say("close: within 10%. within noise: further off, but inside the sampling error.")
    say()
    _list(_ASSUMED, result.assumed)


def _report_twin(result: Calibration, log: Log, out: Path) -> None:
    from recsim_eval.calibration.calibrate import folder_beside
    from recsim_eval.worlds.twin.folder import PERSONAL_DATA

    say(f"A twin of {log.n_users:,} users and {log.n_items:,} items, in {folder_beside(out)}.")
    say(PERSONAL_DATA)
    say()
    _list("Learnt, with the range of the twin's draws:", result.notes)
    _list(_ASSUMED, result.assumed)


def _list(title: str, sentences: list[str]) -> None:
    say(title)
    for sentence in sentences:
        say(f"- {sentence}")
    say()


def _table(title: str, checks: pd.DataFrame) -> None:
    say()
    say(title)
    if checks.empty:
        say("There is too little data to compare.")
        return
    cells: dict[str, Cell] = {
        "statistic": label("statistic"),
        "real": figure("real", _number),
        "95% interval": interval(_number, "real_"),
        "simulated": figure("simulated", _number),
        "over 3 worlds": lambda row: span(row["simulated_least"], row["simulated_most"], _number),
        "verdict": label("verdict"),
    }
    print_frame(checks, cells)


def _number(value: float) -> str:
    """
    >>> [_number(x) for x in (0.004213, 70.5, 1256.2)]
    ['0.00421', '70.5', '1,256']
    """
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
