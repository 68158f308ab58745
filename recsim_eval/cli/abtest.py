"""Analyse a real A/B test from a file with a row per user, per event or per arm."""

from __future__ import annotations

import argparse
from collections.abc import Mapping
from dataclasses import asdict
from functools import partial
from math import isnan
from typing import TYPE_CHECKING, Any

from recsim_eval.abtest.api import CHECKS
from recsim_eval.cli import options, output
from recsim_eval.cli.output import Cell, label, print_frame, say
from recsim_eval.core.errors import InputError
from recsim_eval.core.wording import p_value

if TYPE_CHECKING:
    import pandas as pd

    from recsim_eval.abtest.api.analyse import ABTestResult

HELP = "analyse a real A/B test's file: lifts, checks and a verdict"

_NEEDS = {
    "lift_by_day": "It needs --time.",
    "lift_by_segment": "It needs --segment.",
    "retention": "It needs --time, and a row per event.",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, add_many = parser.add_argument, partial(options.add_list, parser)
    add("file", metavar="FILE", help="a row per unit or per event; with --summary, per arm")
    add("--unit", metavar="COL", help="what was randomised, usually the user; none if each row is")
    add("--arm", required=True, metavar="COL", help="the column that names each unit's arm")
    add("--control", required=True, metavar="VALUE", help="the arm to compare the others with")
    add_many(
        "--metric",
        "COL|NUM/DEN",
        "COL is summed per unit and then averaged; NUM/DEN is a ratio of sums; "
        "the first metric decides whether to ship",
    )
    add_many("--split", "ARM=SHARE", "each arm's planned share, in any units (default: equal)")
    add("--assignments", metavar="FILE", help="every assigned unit, so those with no events count")
    add_many("--guardrail", "METRIC", "a metric that an arm must not harm to ship")
    options.add_number(
        parser,
        "--guardrail-margin",
        "to ship, a relative loss this large (such as 0.02) must be ruled out on every "
        "guardrail (default: a guardrail blocks only when significantly worse)",
    )
    add_many("--lower-is-better", "METRIC", "a metric for which down is good")
    add_many(
        "--covariate",
        "[METRIC=]COL|NUM/DEN",
        "a unit's value before the test, to reduce noise (CUPED); for every metric, or for one",
    )
    add_many("--cap", "METRIC=QUANTILE", "cap unit totals at a quantile of the positive ones")
    add("--time", metavar="COL", help="adds the sequential test, lift by day and retention")
    add_many("--segment", "COL", "break the lifts down by a column that was fixed before the test")
    options.add_number(parser, "--alpha", "significance level", 0.05)
    options.add_number(parser, "--power", "power to plan for", 0.8)
    options.add_number(
        parser, "--target-lift", "the relative lift to plan users and days for", 0.05
    )
    add(
        "--table",
        choices=[*_PRINTERS, "decisions"],
        help="print only this table, with all its rows",
    )
    options.add_result_options(parser)
    options.add_overrule(parser, CHECKS)
    options.add_fail_on(parser, "any arm, against the control,")

    summary = parser.add_argument_group(
        "summaries", "--metric chooses among a summary's metrics, and --time dates running totals."
    )
    add = summary.add_argument
    add("--summary", action="store_true", help="the file has a row per arm")
    add("--count", metavar="COL", help="the number of units")
    options.add_list(
        summary, "--total", "COL", "the sum; with no variance, how many units had a yes"
    )
    options.add_list(summary, "--mean", "COL", "or the mean over units")
    options.add_list(summary, "--variance", "COL", "the sample variance over units, for each mean")
    options.add_list(summary, "--sd", "COL", "or the standard deviation")
    add("--metric-column", metavar="COL", help="names the metric, if each has its own rows")


def run(args: argparse.Namespace) -> int:
    split = _numbers(args.split, "--split ARM=SHARE, such as control=0.9")
    caps = _numbers(args.cap, "--cap METRIC=QUANTILE, such as revenue=0.99")
    covariates = _covariates(args.covariate, [*args.metric, *args.guardrail])
    options.check_out(args, "abtest")

    from recsim_eval.abtest.api.analyse import analyse_abtest

    result = analyse_abtest(
        args.file,
        unit=args.unit,
        arm=args.arm,
        control=args.control,
        metrics=args.metric,
        split=split,
        assignments=args.assignments,
        guardrails=args.guardrail,
        lower_is_better=args.lower_is_better,
        covariates=covariates,
        caps=caps,
        time=args.time,
        segments=args.segment,
        alpha=args.alpha,
        power=args.power,
        target_lift=args.target_lift,
        guardrail_margin=args.guardrail_margin,
        summary=args.summary,
        count=args.count,
        total=args.total,
        mean=args.mean,
        variance=args.variance,
        sd=args.sd,
        metric_column=args.metric_column,
        overrule=args.overrule,
    )
    if args.table and getattr(result, args.table) is None:
        needs = "It needs a row per unit or per event." if args.summary else _NEEDS[args.table]
        raise InputError(f"There is no {args.table} table. {needs}")
    return options.conclude(
        args, result, partial(_records, args.table), partial(_print, args.table)
    )


def _numbers(texts: list[str], usage: str) -> dict[str, float]:
    """Read NAME=NUMBER, where the number may be a percentage.

    >>> _numbers(["a=0.9", "b=10%"], "--split ARM=SHARE")
    {'a': 0.9, 'b': 0.1}
    """
    pairs = (text.rpartition("=")[::2] for text in texts)
    named = options.by_name(((name.strip(), text.strip()) for name, text in pairs), usage)
    numbers = {}
    for name, text in named.items():
        try:
            numbers[name] = options.fraction(text)
        except ValueError:
            flag, _, form = usage.partition(" ")
            raise InputError(f'{flag} "{name}={text}" must be {form}.') from None
    return numbers


def _covariates(texts: list[str], metrics: list[str]) -> dict[str, str]:
    """Metric -> covariate. One given with no metric serves all that have none of their own."""
    given: dict[str, str] = {}
    for text in texts:
        metric, _, covariate = (part.strip() for part in text.rpartition("="))
        if not covariate or given.setdefault(metric, covariate) != covariate:
            raise InputError(
                f'--covariate "{text}": each metric takes one covariate. '
                "Give it as METRIC=COL, such as revenue=revenue_before."
            )
    shared = given.pop("", None)
    return (dict.fromkeys(metrics, shared) if shared else {}) | given


def _records(table: str | None, result: ABTestResult) -> pd.DataFrame:
    """One table, or else the rows of `results` with each arm's decision, standing and checks."""
    if table:
        return result[table]
    verdict = result.verdict
    rows = result["results"].merge(result["decisions"], on="arm", how="left")
    checks: list[Any] = [
        [asdict(check) for check in verdict.checks if check.concerns(arm)] for arm in rows["arm"]
    ]
    return rows.assign(standing=rows["arm"].map(verdict.standings), checks=checks)


def _print(only: str | None, result: ABTestResult) -> None:
    if only in (None, "decisions"):
        say("Verdict")
        for sentence in result.verdict.sentences:
            say(sentence)
        names = result["checks"].groupby("status")["name"].unique()
        say(" ".join(f"Checks {status}: {', '.join(names[status])}." for status in names.index))
        say()
    for name, printer in _PRINTERS.items():
        if only in (None, name) and name in result:
            printer(result[name], only is not None)


# The control's own row has no lift, so what is missing is left blank.
_figure, _interval = partial(output.figure, blank=""), partial(output.interval, blank="")


def _lift_interval(row: Any) -> str:
    if isnan(row["p_value"]):
        return ""
    unbounded = "unbounded_lift" in row["warning_codes"].split()
    return "unbounded" if unbounded else _interval("+z.2%", "lift_")(row)


_LIFT: dict[str, Cell] = {
    "lift": lambda row: "" if isnan(row["p_value"]) else _figure("lift", "+z.2%")(row),
    "95% interval": _lift_interval,
    "p": _figure("p_value", p_value),
}


def _table(title: str, frame: pd.DataFrame, keys: list[str], cells: Mapping[str, Cell]) -> None:
    """Rows that share their first two keys stand together, in the order in which those appear."""
    order = frame.groupby(keys[:2], sort=False).ngroup().to_numpy().argsort(kind="stable")
    say(title)
    print_frame(frame.iloc[order], {**{key: label(key) for key in keys}, **cells}, len(keys))
    say()


def _results(frame: pd.DataFrame, whole: bool) -> None:
    value = _figure("value", lambda x: format(x, ",.0f" if 1e4 <= abs(x) < 1e15 else ".5g"))
    cells = {"value": value, **_LIFT}
    if frame["arm"].nunique() > 2:
        cells["Holm p"] = _figure("p_adjusted", p_value)
    arms = frame.drop_duplicates("arm")
    sizes = ", ".join(f"{arm} {n:,}" for arm, n in zip(arms["arm"], arms["users"], strict=True))
    say(f"Units: {sizes}. Sample-ratio check: {p_value(frame['srm_p_value'].iloc[0], named=True)}.")
    say()
    _table("Results", frame, ["metric", "arm"], cells)

    treated = frame[frame["p_value"].notna()]
    cells = {
        "difference": _figure("difference", "+.4g"),
        "95% interval": _interval("+.4g", "difference_"),
    }
    if (treated["variance_reduction"].fillna(0) != 0).any():
        cells["variance cut by CUPED"] = _figure("variance_reduction", "z.0%")
    _table("Absolute differences", treated, ["metric", "arm"], cells)
    if "sequential_day" in frame:
        cells = {
            "always-valid p": _figure("sequential_p_adjusted", p_value),
            "significant from day": _figure("sequential_day", ".0f"),
        }
        _table("Sequential test, for reading every day", treated, ["metric", "arm"], cells)


def _planning(frame: pd.DataFrame, whole: bool) -> None:
    def days(row: Any) -> str:
        hopeless = "needs_more_users" in row["warning_codes"].split()
        return "needs more units" if hopeless else _figure("days_needed", ",.0f")(row)

    target = f"{100 * frame['target_lift'].iloc[0]:g}%"
    cells = {
        "smallest detectable lift": _figure("detectable_lift", ".2%"),
        f"units for {target}": _figure("users_needed", ",.0f"),
    }
    if any(map(days, frame.to_dict("records"))):
        cells[f"or days for {target}"] = days
    arms, units, length = frame[["arms", "users", "days"]].iloc[0]
    period = "" if isnan(length) else f" in {length:,.0f} day{'s' * int(length > 1)}"
    traffic = f"this test's split and traffic ({units:,.0f} units{period})"
    _table(f"Planning, for {arms:.0f} arms with {traffic}", frame, ["metric", "arm"], cells)


def _lift_by_day(frame: pd.DataFrame, whole: bool) -> None:
    title = "Lift on each day alone"
    if not whole:
        days = frame["day"].unique()
        shown = {*days[:: -(-len(days) // 7)], days[-1]}
        kept = (frame["metric"] == frame["metric"].iloc[0]) & frame["day"].isin(shown)
        title += "" if kept.all() else " (all rows: --table lift_by_day)"
        frame = frame[kept]
    cells = {**_LIFT, "so far": _figure("cumulative_lift", "+z.2%")}
    _table(title, frame, ["metric", "arm", "day"], cells)


def _lift_by_segment(frame: pd.DataFrame, whole: bool) -> None:
    cells = {**_LIFT, "p, differs from rest": _figure("p_differs", p_value)}
    title = "Lift by segment (exploratory: not adjusted for the number of segments)"
    _table(title, frame, ["metric", "arm", "segment"], cells)


def _retention(frame: pd.DataFrame, whole: bool) -> None:
    from recsim_eval.abtest.analysis import LANDMARK_DAYS

    title = "Retention, among units that have had the time"
    if not whole:
        frame = frame[frame["day"].isin(LANDMARK_DAYS)]
        title += " (every day: --table retention)"
    cells = {"units": _figure("users", ","), "returned": _figure("value", ".2%"), **_LIFT}
    reached = frame.groupby("day")["users"].transform("sum") > 0
    if reached.any():
        _table(title, frame[reached], ["day", "arm"], cells)
    if not reached.all():
        say(f"No unit has been watched for long enough to give day {frame['day'][~reached].min()}.")
        say()


def _checks(frame: pd.DataFrame, whole: bool) -> None:
    for name, status, detail in frame[["name", "status", "detail"]].to_numpy() if whole else ():
        say(f"{name}: {status}. {detail}")


_PRINTERS = {
    "results": _results,
    "planning": _planning,
    "lift_by_day": _lift_by_day,
    "lift_by_segment": _lift_by_segment,
    "retention": _retention,
    "checks": _checks,
}
