"""Estimate what other policies would have earned, from a log with propensities."""

from __future__ import annotations

import argparse
from functools import partial
from typing import TYPE_CHECKING

from recsim_eval.cli import options
from recsim_eval.cli.output import Cell, figure, interval, label, nested, print_frame, say
from recsim_eval.core.wording import percent
from recsim_eval.ope import CHECKS
from recsim_eval.ope.estimators import EXTRA

if TYPE_CHECKING:
    import pandas as pd

    from recsim_eval.ope.api.result import EvaluationResult

HELP = "estimate a policy's clicks, conversions and revenue from a real log: IPS, DR and more"
_RANKS_SHOWN = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--log", required=True, metavar="FILE", help="a row per impression, with its propensity")
    options.add_list(
        parser,
        "--policy",
        "NAME=FILE|uniform",
        "user, item, and rank or score; or item, rank, probability; repeat for more",
        required=True,
    )
    options.add_column_option(parser)
    options.add_repeated(
        parser,
        "--reward",
        "NAME",
        "click, conversion, revenue, time_spent or retention; repeat for more. The verdict is "
        "on the first (default: all that the log has but retention)",
    )
    options.add_number(
        parser,
        "--test-fraction",
        "evaluate on this last share of the log's time span, on which no policy was trained; "
        "1 if they saw none of it. A policy by user gets no verdict without this",
    )
    options.add_number(
        parser, "--weight-cap", "the largest weight in clipped_ips and switch_dr", 10.0
    )
    options.add_repeated(
        parser,
        "--estimator",
        "NAME[=MODULE:CLASS]",
        f"run {' or '.join(EXTRA)} too, or a class of your own, which is looked up in the "
        "current folder first",
    )
    options.add_result_options(parser)
    options.add_overrule(parser, CHECKS)
    options.add_fail_on(parser, "a policy, against the logger and on the first reward,")


def run(args: argparse.Namespace) -> int:
    policies = options.named_files(args.policy, "--policy NAME=FILE")
    own = [text.partition("=")[::2] for text in args.estimator if "=" in text or ":" in text]
    custom = options.by_name(own, "--estimator NAME=MODULE:CLASS")
    columns = options.parse_columns(args)
    options.check_out(args, "evaluation")

    from recsim_eval.ope.api.evaluation import evaluate

    result = evaluate(
        args.log,
        policies,
        columns=columns,
        rewards=args.reward or None,
        test_fraction=args.test_fraction,
        weight_cap=args.weight_cap,
        estimators=custom,
        extra_estimators=[text for text in args.estimator if "=" not in text and ":" not in text],
        overrule=args.overrule,
    )
    return options.conclude(args, result, _records, _print)


def _records(result: EvaluationResult) -> pd.DataFrame:
    """A record for each estimate, which holds its differences."""
    keys = result["estimates"][["policy", "estimator"]]
    return result["estimates"].assign(differences=nested(result.differences, keys))


def _print(result: EvaluationResult) -> None:
    from recsim_eval.ope.api.result import UNITS, available

    for sentence in result.verdict.sentences:
        say(sentence)
    say()
    for logged in result.observed.to_dict("records"):
        unit, form = UNITS[reward := logged["reward"]]
        own = f"{figure('value', form)(logged)} ({interval(form)(logged)})"
        estimates = _of_reward(available(result.estimates), reward)
        for policy, rows in estimates.groupby("policy", sort=False):
            say(f"{unit.capitalize()} under {policy}. The log's own: {own}.")
            _print_estimates(rows, form)
        _print_differences(_of_reward(result.differences, reward), f"+z{form}")
    say(
        "ESS: effective sample size, in rows. max w: the largest weight. unsup.: exposure that the "
        "log does not cover. clicks: those that match the policy. !: see the warnings."
    )
    if len(bias := result.position_bias) > 1:
        method = "by EM" if bias["method"].iloc[0] == "em" else "from randomised traffic"
        say()
        say(f"Position bias, {method}:")
        cells = {"rank": label("rank"), "examination": figure("value", ".2f")}
        print_frame(bias.head(_RANKS_SHOWN), cells | {"95% interval": interval(".2f")})


def _of_reward(table: pd.DataFrame, reward: str) -> pd.DataFrame:
    suffix = "" if reward in ("click", "reward") else reward
    return table[table["estimator"].map(lambda name: name.partition(":")[2]) == suffix]


def _print_estimates(table: pd.DataFrame, form: str) -> None:
    cells: dict[str, Cell] = {
        "estimator": lambda row: row["estimator"].partition(":")[0] + " !" * bool(row["warnings"]),
        "value": figure("value", form),
        "95% interval": interval(form),
        "ESS": figure("ess", ",.0f"),
        "max w": figure("max_weight", lambda weight: f"{weight:,.{0 if weight >= 10 else 2}f}"),
        "unsup.": figure("unsupported", ".0%"),
        "clicks": figure("matched_clicks", ",.0f"),
    }
    of_weights = ["max_weight", "unsupported", "matched_clicks"]
    print_frame(table.assign(**table[of_weights].where(table["ess"].notna(), axis=0)), cells)
    say()


def _print_differences(table: pd.DataFrame, form: str) -> None:
    """By `recommended`, and each pair once: a policy against the logger and those before it."""
    table = table[table["estimator"].str.match("recommended(:|$)")]
    place = {name: index for index, name in enumerate(table["policy"].unique())}
    table = table[table["baseline"].map(place).fillna(-1) < table["policy"].map(place)]
    cells: dict[str, Cell] = {
        "policy": lambda row: row["policy"] + " !" * bool(row["warning_codes"]),
        "against": label("baseline"),
        "difference": figure("difference", form),
        "95% interval": interval(form),
        "lift": figure("lift", partial(percent, signed=True)),
        "verdict": label("verdict"),
    }
    if len(table):
        say("Paired differences, by recommended:")
        print_frame(table, cells, 2)
        say()
