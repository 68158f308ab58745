"""Forecast the A/B test from your own log and models: which to test, its lift, and for how long."""

from __future__ import annotations

import argparse
from math import isnan
from typing import TYPE_CHECKING, Any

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
from recsim_eval.core.errors import InputError
from recsim_eval.core.outcomes import OUTCOMES
from recsim_eval.core.wording import chance, listing
from recsim_eval.forecasting import CHECKS

if TYPE_CHECKING:
    import pandas as pd

    from recsim_eval.api.forecasts import ForecastResult

HELP = "say which of your models to A/B test, from your own log"
_LIFT, _VISIBLE = "+z.1%", 0.001
_PLAN = {
    "exploring slates": label("slates"),
    "share": figure("share", ".0%"),
    "days": label("days"),
    "clicks lost": figure("cost", "z.1%"),
    "resolves a lift of": figure("resolvable_lift", ".1%"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("log", metavar="LOG", help="a row per impression; ratings or purchases will also do")
    options.add_list(
        parser,
        "--candidate",
        "NAME=SOURCE",
        "a file of lists, uniform, a built-in kind such as als, or module:Class; repeat it",
        required=True,
    )
    add("--control", metavar="NAME", help="a candidate (default: production, which made the log)")
    options.add_number(
        parser,
        "--test-fraction",
        "the last share of the log's time span, on which no candidate was trained (default: 0.25)",
    )
    add("--trained-until", metavar="TIME", help="instead, when that part begins")
    add("--days", type=float, default=14, metavar="N", help="the test's length (default: 14)")
    add("--users-per-day", type=float, metavar="N", help="if the log is a sample of your visitors")
    options.add_repeated(
        parser,
        "--observed",
        "NAME=LIFT,SE",
        "a pilot's lift in CTR and its standard error, as in new=3%%,1.2%%",
    )
    options.add_list(
        parser,
        "--past-tests",
        "FILE",
        "earlier forecast.csv files, with their tests' results filled in",
    )
    add("--plan-exploration", action="store_true", help="price ways to log what is missing")
    options.add_column_option(parser)
    options.add_result_options(parser)
    options.add_overrule(parser, CHECKS)
    options.add_fail_on(parser, "a candidate's CTR, against the control's,")


def run(args: argparse.Namespace) -> int:
    candidates = options.named_files(args.candidate, "--candidate NAME=SOURCE")
    pilots = (text.rpartition("=")[::2] for text in args.observed)
    named = options.by_name(pilots, "--observed NAME=LIFT,SE")
    observed = {name: _pilot(name, text) for name, text in named.items()}
    columns = options.parse_columns(args)
    options.check_out(args, "forecast")

    from recsim_eval.api.forecasts import forecast

    with progress_bar("Forecasting") as progress:
        result = forecast(
            args.log,
            candidates,
            control=args.control,
            columns=columns,
            test_fraction=args.test_fraction,
            trained_until=args.trained_until,
            days=args.days,
            users_per_day=args.users_per_day,
            observed=observed,
            past_tests=args.past_tests or None,
            plan_exploration=args.plan_exploration,
            overrule=args.overrule,
            progress=progress,
        )
    if args.json:
        tell(_basis(result.summary))
    return options.conclude(args, result, lambda result: result["forecast"], _print)


def _pilot(name: str, text: str) -> tuple[float, float]:
    """
    >>> _pilot("new", "3%, 0.012")
    (0.03, 0.012)
    """
    parts = [part.strip() for part in text.split(",")]
    try:
        lift, error = map(options.fraction, parts)
    except ValueError:
        raise InputError(
            f'--observed "{name}={text}" needs a lift and its standard error, as in {name}=3%,1.2%.'
        ) from None
    if any(abs(float(part)) >= 1 for part in parts if not part.endswith("%")):
        raise InputError(
            f'--observed "{name}={text}" is very large for fractions. Write % signs, as in 3%,1.2%.'
        )
    return lift, error


def _basis(summary: dict[str, Any]) -> str:
    length = f", over {summary['days']:g} days" if summary["days"] else ""
    return (
        f"Lifts are against {summary['control']}{length}. Candidates are taken to have been "
        f"trained on the rows before {summary['held_out_from']}."
    )


def _print(result: ForecastResult) -> None:
    for sentence in result.verdict.sentences:
        say(sentence)
    say()
    table, summary = result["forecast"], result.summary
    table = table[table["advice"] != "control"]
    rows = table[table["outcome"] == "ctr"].sort_values("lift", ascending=False, kind="stable")
    rest = table[(table["outcome"] != "ctr") & table["lift"].notna()]
    moved = list(rest["outcome"][rest["lift"].abs() >= _VISIBLE].unique())
    still = [OUTCOMES[name].label for name in rest["outcome"].unique() if name not in moved]
    lifts = table.set_index(["candidate", "outcome"])

    def other(outcome: str) -> Cell:
        return lambda row: _starred(lifts.loc[row["candidate"], outcome])

    cells = {
        "candidate": label("candidate"),
        "advice": label("advice"),
        "CTR": figure("lift", _LIFT),
        "95% interval": interval(_LIFT),
        "better": figure("chance_better", chance),
        f"NDCG@{summary['ndcg_at']}": figure("ndcg_lift", _LIFT),
        "days": _length,
    }
    print_frame(rows, cells | {OUTCOMES[name].label: other(name) for name in moved}, 2)
    say()
    key = " A * marks an outcome whose interval leaves out 0." * bool(moved)
    say(_basis(summary) + key + f" No candidate moves {listing(still)}." * bool(still))
    if result.exploration is not None and len(result.exploration):
        say()
        print_frame(_efficient(result.exploration), _PLAN)


def _efficient(plans: pd.DataFrame) -> pd.DataFrame:
    """The plans that resolve clearly more than every cheaper one."""
    plans = plans.assign(lost=(plans["cost"] * plans["days"]).clip(lower=0))
    plans = plans.sort_values(["lost", "days", "share"], kind="stable")
    least = plans["resolvable_lift"].cummin().shift(fill_value=float("inf"))
    return plans[plans["resolvable_lift"] < 0.98 * least]


def _starred(row: Any) -> str:
    return figure("lift", _LIFT)(row) + ("*" if row["low"] > 0 or row["high"] < 0 else "")


def _length(row: Any) -> str:
    """Days or, where the traffic is too thin, users."""
    if not isnan(days := row["days_needed"]):
        return f"{days:.0f}"
    return figure("users_needed", lambda users: f"{_short(users)} users")(row)


def _short(count: float) -> str:
    """
    >>> _short(870), _short(21_600), _short(2_400_000)
    ('870', '22k', '2.4M')
    """
    size, mark = (1e6, "M") if count >= 1e6 else (1e3, "k") if count >= 1e3 else (1, "")
    return f"{float(f'{count / size:.2g}'):,g}{mark}"
