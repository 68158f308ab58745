"""The page that sets offline metrics against a team's past A/B tests."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import pandas as pd

from recsim_eval import __version__
from recsim_eval.core.estimate import Z_95
from recsim_eval.core.wording import chance, p_value
from recsim_eval.report import cells, marks
from recsim_eval.report.cells import CHANGE, COUNT, RATE, TAU, figure, text, with_ends
from recsim_eval.report.page import render_page
from recsim_eval.report.parts import (
    Chart,
    Choice,
    Content,
    Dataset,
    HtmlTable,
    Json,
    distinct,
    shorten,
    word,
)
from recsim_eval.validation.history import change

_METRIC, _OUTCOME = word("metric"), word("outcome")
_OF_OUTCOME, _OF_PAIR = {"outcome": "outcome"}, {"outcome": "outcome", "metric": "metric"}
_VERDICTS = {"predicts": marks.BLUE, "cannot tell": marks.GREY, "misleads": marks.ORANGE}


def validation_page(tables: Mapping[str, pd.DataFrame], summary: Json) -> str:
    agreement = tables["agreement"]
    ranked = agreement.sort_values("correlation", ascending=False, kind="stable")
    outcome = agreement["outcome"].iloc[0]
    choices = {
        "outcome": _choice("Outcome", agreement["outcome"], outcome),
        "metric": _choice(
            "Metric", agreement["metric"], ranked["metric"][ranked["outcome"] == outcome].iloc[0]
        ),
    }
    content = Content(
        {
            "scatter": _scatter(tables, summary["in_percent"]),
            "correlations": _correlations(ranked, choices["metric"]),
        },
        _tables({**tables, "agreement": ranked}, summary["in_percent"]),
        choices,
    )
    counts = {name: agreement[name].max() for name in ("tests", "treatments")}
    return render_page("validation.html", content, summary=summary, version=__version__, **counts)


def _choice(label: str, column: "pd.Series[str]", default: str) -> Choice:
    names = list(column.unique())
    labels = distinct(shorten(name, 35) for name in names)
    return Choice(label, dict(zip(names, labels, strict=True)), default)


def _scatter(tables: Mapping[str, pd.DataFrame], in_percent: Sequence[str]) -> Chart:
    def scaled(frame: pd.DataFrame, lifts: Mapping[str, Any]) -> pd.DataFrame:
        """One chart serves every column, so percentages are drawn as their numbers."""
        across, up = (1 + 99 * frame[key].isin(in_percent) for key in ("metric", "outcome"))
        columns = {name: up * values for name, values in lifts.items()}
        return frame[["metric", "outcome"]].assign(delta=across * frame["delta"], **columns)

    rows, curves = tables["treatments"], tables["curves"]
    lift, margin = rows["lift"], Z_95 * rows["standard_error"]
    points = scaled(rows, {"value": lift, "low": lift - margin, "high": lift + margin})
    points = points.assign(row=rows["row"], test=rows["test"].mask(rows["test"] == ""))
    ends = {"value": curves["lift"], "low": curves["lift_low"], "high": curves["lift_high"]}

    def axis(field: str, title: str, key: str) -> Json:
        signs = rows[key].isin(in_percent)
        unit = " (%)" if signs.all() else " (% if so in the sheet)" if signs.any() else ""
        return marks.amount(field, title + unit) | {"scale": {"nice": False, "padding": 12}}

    x = axis("delta", f"Offline change in {_METRIC}", "metric")
    y = axis("value", f"Lift in {_OUTCOME}", "outcome")
    span = {"x": x, "y": y | {"field": "low"}, "y2": {"field": "high"}}
    tooltip = marks.tips({"test": "Test", "row": "Row"}, "Lift", ".3~r")
    tooltip.insert(2, {"field": "delta", "type": "quantitative", "format": ".3~r"})
    dot = marks.dot(45, opacity=0.85, color=marks.INK)
    fitted = {"data": {"name": "curve"}}
    spec = marks.layers(
        "points",
        360,
        marks.layer({"type": "area", "opacity": 0.13, "color": marks.BLUE}, **span) | fitted,
        marks.zero_line("x"),
        marks.zero_line("y"),
        marks.layer({"type": "rule", "opacity": 0.45, "color": marks.GREY}, **span),
        marks.layer({"type": "line", "strokeWidth": 2, "color": marks.BLUE}, x=x, y=y) | fitted,
        marks.layer(dot, x=x, y=y, tooltip=tooltip),
    )
    return Chart(
        f"{_METRIC} offline against {_OUTCOME} online",
        "Each dot is a treatment, with its 95% interval if it has an error. The line is the "
        "expected true lift, and the band should hold the true lift of 95% of new treatments.",
        spec,
        {
            "points": Dataset(points, _OF_PAIR),
            "curve": Dataset(scaled(curves, ends), _OF_PAIR, optional=True),
        },
        "No treatment has both of these.",
    )


def _correlations(ranked: pd.DataFrame, metrics: Choice) -> Chart:
    names = {"correlation": "value", "correlation_low": "low", "correlation_high": "high"}
    frame = ranked[["outcome", *names]].rename(columns=names)
    frame = frame.assign(
        label=ranked["metric"].map(metrics.options),
        series=ranked["verdict"],
        place=range(len(ranked)),
    ).dropna()
    x = marks.amount("value", "Correlation with the true lift", ".1f")
    tooltip = marks.tips({"label": "Metric", "series": "Verdict"}, "Correlation", ".2f")
    dots = marks.dots_and_whiskers(
        x | {"scale": {"domain": [-1, 1]}}, marks.rows(), marks.by_series(_VERDICTS), tooltip
    )
    return Chart(
        f"How closely each metric follows {_OUTCOME}",
        "With 95% intervals. The verdict also allows for the number of metrics tried.",
        marks.layers("rows", {"step": 30}, marks.zero_line("x"), *dots),
        {"rows": Dataset(frame, _OF_OUTCOME)},
        "No metric could be judged.",
    )


def _tables(
    tables: Mapping[str, pd.DataFrame], in_percent: list[str]
) -> dict[str, list[HtmlTable]]:
    def changed(key: str, *columns: str) -> cells.Column:
        return lambda row: figure(partial(change, percent=row[key] in in_percent), *columns)(row)

    agreement = {
        "Metric": text("metric"),
        "Verdict": text("verdict"),
        "Tests": figure(COUNT, "tests"),
        "Correlation": lambda row: cells.tau_cell(*(row[key] for key in with_ends("correlation"))),
        "Adjusted p": figure(p_value, "p_adjusted"),
        "Same sign": figure(RATE, *with_ends("sign_agreement")),
        "By chance": figure(RATE, "sign_by_chance"),
        "Sign ceiling": figure(RATE, "sign_ceiling"),
        "Tau": figure(TAU, *with_ends("kendall_tau")),
        "Tau ceiling": figure(TAU, *with_ends("tau_ceiling")),
        "More tests to tell": figure(COUNT, "more_tests"),
    }
    comparisons = {
        "Best metric": text("best"),
        "Against": text("rival"),
        "Tests": figure(COUNT, "tests"),
        "Lead": figure(CHANGE, *with_ends("lead")),
        "p": figure(p_value, "p_value"),
        "More tests to tell": figure(COUNT, "more_tests"),
    }
    predictions = {
        "Metric": text("metric"),
        "Offline change": changed("metric", "delta"),
        "Expected lift": changed("outcome", *with_ends("lift")),
        "Chance of a win": figure(chance, "chance_of_win"),
    }
    rules = {
        "Test": text("rule"),
        "Threshold": changed("metric", "threshold"),
        "Tested": figure(COUNT, "tested"),
        "Their mean lift": changed("outcome", *with_ends("lift_tested")),
        "Wins kept": figure(COUNT, "wins_kept"),
        "Skipped": figure(COUNT, "skipped"),
        "Mean lift missed": changed("outcome", *with_ends("lift_skipped")),
        "Wins missed": figure(COUNT, "wins_missed"),
        "Losses avoided": figure(COUNT, "losses_avoided"),
    }
    return {
        "agreement": cells.tables_of(tables["agreement"], agreement, "outcome"),
        "comparisons": cells.tables_of(tables["comparisons"], comparisons, "outcome"),
        "predictions": cells.tables_of(tables["predictions"], predictions, "outcome"),
        "rules": cells.tables_of(tables["rules"], rules, "outcome", "metric"),
    }
