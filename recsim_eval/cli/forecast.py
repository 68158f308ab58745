"""Forecast the A/B test from your own log and models: which to test, its lift, and for how long."""

from __future__ import annotations

import argparse
from math import isnan
from typing import TYPE_CHECKING, Any

from recsim_eval.cli import options
from recsim_eval.cli.options import add_column_option, by_name, named_files, parse_columns
from recsim_eval.cli.output import print_json, print_table, progress_bar, say, tell
from recsim_eval.core.errors import InputError
from recsim_eval.core.outcomes import OUTCOMES
from recsim_eval.core.wording import chance, listing, span
from recsim_eval.forecasting import CHECKS

if TYPE_CHECKING:
    from recsim_eval.api.forecasts import ForecastResult

HELP = "say which of your models to A/B test, from your own log"
_LIFT, _VISIBLE = "{:+z.1%}".format, 0.001


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("log", metavar="LOG", help="a row per impression; ratings or purchases will also do")
    add(
        "--candidate",
        action="extend",
        nargs="+",
        required=True,
        metavar="NAME=SOURCE",
        help="a file of lists, uniform, a built-in kind such as als, or module:Class; repeat it",
    )
    add("--control", metavar="NAME", help="a candidate (default: production, which made the log)")
    add(
        "--test-fraction",
        type=float,
        metavar="X",
        help="the last share of the log's time span, on which no candidate was trained "
        "(default: 0.25)",
    )
    add("--trained-until", metavar="TIME", help="instead, when that part begins")
    add("--days", type=float, default=14, metavar="N", help="the test's length (default: 14)")
    add("--users-per-day", type=float, metavar="N", help="if the log is a sample of your visitors")
    add(
        "--observed",
        action="append",
        default=[],
        metavar="NAME=LIFT,SE",
        help="a pilot's lift in CTR and its standard error, as in new=3%%,1.2%%",
    )
    add(
        "--past-tests",
        action="extend",
        nargs="+",
        metavar="FILE",
        help="earlier forecast.csv files, with their tests' results filled in",
    )
    add("--plan-exploration", action="store_true", help="price ways to log what is missing")
    add_column_option(parser)
    options.add_result_options(parser)
    options.add_overrule(parser, CHECKS)
    options.add_fail_on(parser, "a candidate's CTR, against the control's,")


def run(args: argparse.Namespace) -> int:
    candidates = named_files(args.candidate, "--candidate NAME=SOURCE")
    pilots = by_name(
        [text.rpartition("=")[::2] for text in args.observed], "--observed NAME=LIFT,SE"
    )
    observed = {name: _pilot(name, text) for name, text in pilots.items()}
    columns = parse_columns(args)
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
            past_tests=args.past_tests,
            plan_exploration=args.plan_exploration,
            overrule=args.overrule,
            progress=progress,
        )
    for note in result.notes:
        tell(note)
    if args.out:
        result.save(args.out, force=args.force)
    if args.json:
        print_json(result["forecast"])
        tell(_basis(result.summary))
    else:
        _print_forecast(result)
    if args.out:
        tell(f"Wrote {args.out}. Open {args.out / 'report.html'} for the reasons and the checks.")
    return options.gate(args.fail_on, result.verdict.standings)


def _pilot(name: str, text: str) -> tuple[float, float]:
    """
    >>> _pilot("new", "3%, 0.012")
    (0.03, 0.012)
    """
    try:
        parts = [part.strip() for part in text.split(",")]
        lift, error = (float(x.removesuffix("%")) / (100 if x.endswith("%") else 1) for x in parts)
    except ValueError:
        raise InputError(
            f'--observed "{name}={text}" needs a lift and its standard error, as in {name}=3%,1.2%.'
        ) from None
    if any(
        abs(x) >= 1 and not part.endswith("%") for x, part in zip((lift, error), parts, strict=True)
    ):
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


def _print_forecast(result: ForecastResult) -> None:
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
    header = ["candidate", "advice", "CTR", "95% interval", "better", f"NDCG@{summary['ndcg_at']}"]

    def cells(row: Any) -> list[str]:
        return [
            row.candidate,
            row.advice,
            _lift(row.lift),
            span(row.low, row.high, _LIFT),
            "n/a" if isnan(row.chance_better) else chance(row.chance_better),
            _lift(row.ndcg_lift),
            _length(row),
            *(_other(lifts.loc[(row.candidate, name)]) for name in moved),
        ]

    labels = (OUTCOMES[name].label for name in moved)
    print_table([*header, "days", *labels], map(cells, rows.itertuples()), 2)
    say()
    key = " A * marks an outcome whose interval leaves out 0." * bool(moved)
    say(_basis(summary) + key + f" No candidate moves {listing(still)}." * bool(still))
    if (plans := result.exploration) is not None and len(plans):
        # Only the plans that resolve clearly more than every cheaper one.
        price = {"lost": (plans["cost"] * plans["days"]).clip(lower=0), "size": plans["share"]}
        plans = plans.assign(**price).sort_values(["lost", "days", "size"], kind="stable")
        least = plans["resolvable_lift"].cummin().shift(fill_value=float("inf"))
        plans = plans[plans["resolvable_lift"] < 0.98 * least]
        say()
        print_table(
            ["exploring slates", "share", "days", "clicks lost", "resolves a lift of"],
            (
                [
                    x["slates"],
                    f"{x['share']:.0%}",
                    str(x["days"]),
                    f"{x['cost']:z.1%}",
                    f"{x['resolvable_lift']:.1%}",
                ]
                for x in plans.to_dict("records")
            ),
        )


def _lift(lift: float) -> str:
    return "n/a" if isnan(lift) else _LIFT(lift)


def _other(row: Any) -> str:
    return _lift(row["lift"]) + ("*" if row["low"] > 0 or row["high"] < 0 else "")


def _length(row: Any) -> str:
    """Days or, where the traffic is too thin, users."""
    if not isnan(row.days_needed):
        return f"{row.days_needed:.0f}"
    return "n/a" if isnan(row.users_needed) else f"{_short(row.users_needed)} users"


def _short(count: float) -> str:
    """
    >>> _short(870), _short(21_600), _short(2_400_000)
    ('870', '22k', '2.4M')
    """
    size, mark = (1e6, "M") if count >= 1e6 else (1e3, "k") if count >= 1e3 else (1, "")
    return f"{float(f'{count / size:.2g}'):,g}{mark}"
