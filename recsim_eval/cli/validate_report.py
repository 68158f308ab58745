"""Lays out a validation for a terminal, or as JSON."""

from __future__ import annotations

from math import isnan
from typing import TYPE_CHECKING, Any

from recsim_eval.cli.output import print_table, say

if TYPE_CHECKING:
    import pandas as pd

    from recsim_eval.api.validation import ValidationResult


def records(result: ValidationResult) -> pd.DataFrame:
    """A record for each metric and outcome, which holds its rows of the other tables."""
    keys = ["metric", "outcome"]
    pairs = list(result.agreement[keys].itertuples(index=False, name=None))

    def nested(table: pd.DataFrame) -> list[Any]:
        plain = table.astype(object).where(table.notna(), None)
        rows = {key: own.drop(columns=keys).to_dict("records") for key, own in plain.groupby(keys)}
        return [rows.get(pair, []) for pair in pairs]

    return result.agreement.assign(
        predictions=nested(result.predictions),
        rules=nested(result.rules),
        comparisons=nested(result.comparisons.rename(columns={"best": "metric"})),
    )


def print_report(result: ValidationResult, asked: list[str]) -> None:
    """`asked` are the metrics to give predictions for, beside those that predict."""
    for outcome, sentences in result.summary["verdict"].items():
        for sentence in sentences:
            say(sentence)
        say()
        rows = result.agreement[result.agreement["outcome"] == outcome]
        _print_agreement(rows.sort_values("correlation", ascending=False, kind="stable"), outcome)
        shown = asked or rows["metric"][rows["verdict"] == "predicts"]
        found = result.predictions
        found = found[(found["outcome"] == outcome) & found["metric"].isin(shown)]
        if len(found):
            say()
            _print_predictions(found, result.summary["in_percent"])
        say()
    say(
        "correlation: with the true lift, allowing for the errors given. same sign and tau: "
        "with the measured lift, and in brackets what a perfect metric would get in that noise. "
        "All of it holds only for treatments like those that were chosen for a test."
    )


def _number(value: float, form: str, ceiling: float | None = None) -> str:
    if isnan(value):
        return "n/a"
    return f"{value:{form}}" + ("" if ceiling is None or isnan(ceiling) else f" ({ceiling:{form}})")


def _print_agreement(rows: Any, outcome: str) -> None:
    print_table(
        [f"for {outcome}", "verdict", "tests", "correlation", "95% interval", "same sign", "tau"],
        (
            [
                row.metric,
                row.verdict,
                f"{row.tests:,}",
                _number(row.correlation, "z.2f"),
                "n/a"
                if isnan(row.correlation)
                else f"{row.correlation_low:z.2f} to {row.correlation_high:z.2f}",
                _number(row.sign_agreement, ".0%", row.sign_ceiling),
                _number(row.kendall_tau, "z.2f", row.tau_ceiling),
            ]
            for row in rows.itertuples()
        ),
        text_columns=2,
    )


def _print_predictions(rows: Any, in_percent: list[str]) -> None:
    from recsim_eval.validation.sentences import chance, change

    def lift(row: Any, value: float) -> str:
        return change(value, row.outcome in in_percent)

    print_table(
        ["if", "moves by", "expect a lift of", "95% prediction interval", "chance of a win"],
        (
            [
                row.metric,
                change(row.delta, row.metric in in_percent),
                lift(row, row.lift),
                f"{lift(row, row.lift_low)} to {lift(row, row.lift_high)}",
                chance(row.chance_of_win),
            ]
            for row in rows.itertuples()
        ),
    )
