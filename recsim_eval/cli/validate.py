"""Check offline metrics against your own past A/B tests, from a sheet with a row for each
treatment, or from the forecast.csv files of past forecasts with their results filled in. For an
example sheet, run `recsim-eval init past-tests`.
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import partial
from math import isnan
from typing import TYPE_CHECKING, Any

from recsim_eval.cli import options
from recsim_eval.cli.output import Cell, figure, interval, label, nested, print_frame, say
from recsim_eval.core.errors import InputError
from recsim_eval.core.wording import chance
from recsim_eval.validation import CHECKS

if TYPE_CHECKING:
    import pandas as pd

    from recsim_eval.api.validation import ValidationResult

HELP = "check offline metrics against your past A/B tests"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, add_many = parser.add_argument, partial(options.add_list, parser)
    add("files", nargs="+", metavar="FILE", help="one sheet, or a forecast.csv for each test")
    add_many("--offline", "COL", "a sheet's offline deltas: the treatment against its control")
    add_many("--online", "COL", "the lifts that its A/B tests measured")
    add_many("--se", "ONLINE=COL", "a lift's standard error")
    add_many("--interval", "ONLINE=LOW,HIGH", "its 95%% interval, in two columns or in one")
    add_many("--p-value", "ONLINE=COL", "its two-sided p-value")
    add("--test", metavar="COL", help="names the test, where several arms share a control")
    add_many("--lower-is-better", "COL", "an offline or online column for which down is good")
    add_many("--predict", "OFFLINE=DELTA", "predict the lift of a new treatment with this delta")
    options.add_result_options(parser)
    options.add_overrule(parser, CHECKS)
    options.add_fail_on(parser, "any metric, against chance,")


def run(args: argparse.Namespace) -> int:
    noise = {"--se": args.se, "--interval": args.interval, "--p-value": args.p_value}
    se, ends, p_value = (
        options.by_name(dict.fromkeys(_pairs(flag, texts, args.online)), f"{flag} ONLINE=COL")
        for flag, texts in noise.items()
    )
    predict: dict[str, list[str]] = {}
    for metric, delta in _pairs("--predict", args.predict, args.offline):
        predict.setdefault(metric, []).append(delta)
    options.check_out(args, "validation")

    from recsim_eval.api.validation import validate

    result = validate(
        args.files,
        offline=args.offline,
        online=args.online,
        se=se,
        interval={name: list(map(str.strip, ends[name].split(","))) for name in ends},
        p_value=p_value,
        test=args.test,
        lower_is_better=args.lower_is_better,
        predict=predict,
        overrule=args.overrule,
    )
    return options.conclude(args, result, _records, partial(_print, list(predict)))


def _pairs(flag: str, texts: Sequence[str], names: Sequence[str]) -> Iterator[tuple[str, str]]:
    """NAME=VALUE, where a name may hold "=", and may be left out if there is only one.

    >>> list(_pairs("--predict", ["k=5=1%", "2%"], ["k=5"]))
    [('k=5', '1%'), ('k=5', '2%')]
    """
    for text in texts:
        name, equals, value = text.partition("=")
        if known := [name for name in names if text.startswith(f"{name}=")]:
            name = max(known, key=len)
            value = text[len(name) + 1 :]
        elif not equals and len(names) == 1:
            name, value = names[0], text
        if not (name and value):
            example = names[0] if names else "ndcg" if flag == "--predict" else "ctr"
            raise InputError(f'{flag} "{text}" must say what it is for, as in "{example}=...".')
        yield name, value


def _records(result: ValidationResult) -> pd.DataFrame:
    """A record for each metric and outcome, which holds its rows of the other tables."""
    keys, verdict = result["agreement"][["metric", "outcome"]], result.verdict
    checks: list[Any] = [
        [asdict(check) for check in verdict.checks if check.concerns(outcome, name)]
        for name, outcome in zip(verdict.standings, keys["outcome"], strict=True)
    ]
    return result["agreement"].assign(
        standing=list(verdict.standings.values()),
        checks=checks,
        predictions=nested(result.predictions, keys),
        rules=nested(result.rules, keys),
        comparisons=nested(result.comparisons.rename(columns={"best": "metric"}), keys),
    )


def _print(asked: list[str], result: ValidationResult) -> None:
    """`asked` are the metrics to give predictions for, in place of those that predict."""
    for outcome, sentences in result.summary["verdict"].items():
        for sentence in sentences:
            say(sentence)
        say()
        rows = result.agreement[result.agreement["outcome"] == outcome]
        rows = rows.sort_values("correlation", ascending=False, kind="stable")
        print_frame(rows, {f"for {outcome}": label("metric"), **_AGREEMENT}, 2)
        shown = asked or rows["metric"][rows["verdict"] == "predicts"]
        found = result.predictions
        found = found[(found["outcome"] == outcome) & found["metric"].isin(shown)]
        if len(found):
            say()
            print_frame(found, _predictions(outcome, result.summary["in_percent"]))
        say()
    say(
        "The correlation allows for the errors that were given. Same sign and tau are with the "
        "measured lift, and brackets show what a perfect metric would get in that noise. All of it "
        "holds only for treatments like those that were chosen for a test."
    )
    if passed := [check.name for check in result.verdict.checks if check.status == "passed"]:
        say(f"Checks passed: {', '.join(passed)}.")


def _with_ceiling(column: str, ceiling: str, form: str) -> Cell:
    own, most = figure(column, form), figure(ceiling, lambda x: f" ({x:{form}})", blank="")
    return lambda row: own(row) + ("" if isnan(row[column]) else most(row))


_AGREEMENT = {
    "verdict": label("verdict"),
    "tests": figure("tests", ","),
    "correlation": figure("correlation", "z.2f"),
    "95% interval": interval("z.2f", "correlation_"),
    "same sign": _with_ceiling("sign_agreement", "sign_ceiling", ".0%"),
    "tau": _with_ceiling("kendall_tau", "tau_ceiling", "z.2f"),
}


def _predictions(outcome: str, in_percent: list[str]) -> dict[str, Cell]:
    from recsim_eval.validation.history import change

    lift = partial(change, percent=outcome in in_percent)
    return {
        "if": label("metric"),
        "moves by": lambda row: change(row["delta"], row["metric"] in in_percent),
        "expect a lift of": figure("lift", lift),
        "95% prediction interval": interval(lift, "lift_"),
        "chance of a win": figure("chance_of_win", chance),
    }
