"""Estimate what other policies would have earned, from a log with propensities."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from math import isnan
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recsim_eval.cli.columns import add_column_option, parse_columns
from recsim_eval.cli.output import print_json, print_table, say, tell
from recsim_eval.core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from recsim_eval.ope.files.evaluation import EvaluationResult

HELP = "estimate a policy's clicks, conversions and revenue from a real log: IPS, DR and more"
_TITLES = {"click": "Clicks", "conversion": "Conversions", "revenue": "Revenue"}
_RANKS_SHOWN = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--log", required=True, metavar="FILE", help="a row per shown item, with its propensity")
    add(
        "--policy",
        action="extend",
        nargs="+",
        required=True,
        metavar="NAME=FILE|uniform",
        help="user, item, and rank or score; or item, rank, probability; repeat for more",
    )
    add_column_option(parser)
    add(
        "--reward",
        action="append",
        metavar="NAME",
        help="click, conversion or revenue; repeat for more (default: all that the log has)",
    )
    add(
        "--test-fraction",
        type=float,
        default=1.0,
        metavar="X",
        help="evaluate on this last share of the log's time span, on which the policies were not "
        "trained (default: 1)",
    )
    add(
        "--weight-cap",
        type=float,
        default=10.0,
        metavar="X",
        help="the largest weight in clipped_ips (default: 10)",
    )
    add(
        "--estimator",
        action="append",
        default=[],
        metavar="NAME=MODULE:CLASS",
        help="run your own estimator too, looked up in the current folder first",
    )
    add("--json", action="store_true", help="print one list of records")


def run(args: argparse.Namespace) -> None:
    policies = _by_name([_split_policy(text) for text in args.policy], "--policy NAME=FILE")
    custom = _by_name(
        [text.partition("=")[::2] for text in args.estimator], "--estimator NAME=MODULE:CLASS"
    )
    columns = parse_columns(args)

    from recsim_eval.ope.files.evaluation import evaluate

    result = evaluate(
        args.log,
        policies,
        columns=columns,
        rewards=args.reward,
        test_fraction=args.test_fraction,
        weight_cap=args.weight_cap,
        estimators=custom,
    )
    for note in result.notes:
        tell(note)
    if args.json:
        print_json(result.estimates)
    else:
        _print_tables(result)
    for policy, rows in result.estimates.groupby("policy", sort=False):
        _tell_warnings(str(policy), rows)


def _split_policy(text: str) -> tuple[str, str]:
    """A bare file is named by its stem."""
    if "=" not in text or Path(text).exists():
        return Path(text).stem, text
    return text.partition("=")[::2]


def _by_name(pairs: Sequence[tuple[str, str]], form: str) -> dict[str, str]:
    named: dict[str, str] = {}
    for name, value in pairs:
        if not name or not value:
            raise InputError(f'"{name}={value}" is incomplete. Write {form}.')
        if name in named:
            raise InputError(f'"{name}" is used twice. Give each {form} its own name.')
        named[name] = value
    return named


def _amount(value: float, reward: str) -> str:
    if isnan(value):
        return "n/a"
    return f"{value:,.4f}" if reward == "revenue" else f"{value:.{3 if reward == 'click' else 4}%}"


def _interval(row: Any, reward: str) -> str:
    return "n/a" if isnan(row.low) else f"{_amount(row.low, reward)} to {_amount(row.high, reward)}"


def _cells(row: Any, reward: str) -> list[str]:
    diagnostics = (
        f"{row.ess:,.0f}",
        f"{row.max_weight:,.{0 if row.max_weight >= 10 else 2}f}",
        f"{row.unsupported:.0%}",
        f"{row.matched_clicks:,}",
    )
    return [
        row.estimator + (" !" if row.warnings else ""),
        _amount(row.value, reward),
        _interval(row, reward),
        *(["n/a"] * 4 if isnan(row.ess) else diagnostics),
    ]


def _print_tables(result: EvaluationResult) -> None:
    header = ["estimator", "value", "95% interval", "ESS", "max w", "unsup.", "clicks"]
    estimates = result.estimates.dropna(subset=["value", "ess"], how="all")
    rewards = estimates["estimator"].str.partition(":")[2].replace("", "click")
    observed: Any = result.observed
    for logged in observed.itertuples():
        reward = logged.reward
        for policy, rows in estimates[rewards == reward].groupby("policy", sort=False):
            say(
                f"{_TITLES[reward]} per shown item under {policy}. The log's own: "
                f"{_amount(logged.value, reward)} ({_interval(logged, reward)})."
            )
            bare = rows.assign(estimator=rows["estimator"].str.partition(":")[0])
            print_table(header, (_cells(row, reward) for row in bare.itertuples()))
            say()
    say(
        "ESS: effective sample size, in rows. max w: the largest weight. unsup.: exposure that the "
        "log does not cover. clicks: those that match the policy. !: see the warnings."
    )
    if len(result.position_bias) > 1:
        _print_position_bias(result.position_bias)


def _print_position_bias(table: pd.DataFrame) -> None:
    method = "by EM" if table["method"].iloc[0] == "em" else "from randomised traffic"
    say()
    say(f"Position bias, {method}:")
    rows: Any = table.head(_RANKS_SHOWN)
    print_table(
        ["rank", "examination", "95% interval"],
        (
            [str(row.rank), f"{row.value:.2f}", f"{row.low:.2f} to {row.high:.2f}"]
            for row in rows.itertuples()
        ),
    )


def _tell_warnings(policy: str, rows: pd.DataFrame) -> None:
    """Each sentence once, with the estimators that it concerns."""
    concerned: dict[str, list[str]] = {}
    for estimator, sentences in zip(rows["estimator"], rows["warnings"], strict=True):
        for sentence in sentences:
            concerned.setdefault(sentence, []).append(estimator)
    for sentence, names in concerned.items():
        if len({name.partition(":")[2] for name in names}) > 1:
            names = list(dict.fromkeys(name.partition(":")[0] for name in names))
        which = "" if len(concerned[sentence]) == len(rows) else f" ({', '.join(names)})"
        tell(f"warning: {policy}{which}: {sentence}")
