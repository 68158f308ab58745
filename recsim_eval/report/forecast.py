"""The page of a forecast: each candidate's lift with NDCG beside it, the reasons and the checks."""

from typing import Any

import pandas as pd

from recsim_eval.core.estimate import Z_95
from recsim_eval.core.wording import OUTCOME_NAMES, chance
from recsim_eval.report import marks
from recsim_eval.report.cells import COUNT, LIFT, SHARE, Layout, figure, tables_of, text
from recsim_eval.report.page import render_page
from recsim_eval.report.parts import (
    Chart,
    Choice,
    Content,
    Dataset,
    HtmlTable,
    distinct,
    shorten,
    word,
)
from recsim_eval.results.contents import Contents

_OF_OUTCOME = {"outcome": "outcome"}
_ADVICE = {"test": marks.BLUE, "cannot tell": marks.GREY, "skip": marks.ORANGE}
_USERS = {"new": "New users", "light": "Light users", "heavy": "Heavy users"}
_SLATES = {"random": marks.ORANGE, "candidates": marks.BLUE}


def forecast_page(contents: Contents) -> str:
    tables, summary = contents.tables, contents.summary
    rows = tables["forecast"][tables["forecast"]["advice"] != "control"]
    clicks = rows[rows["outcome"] == "ctr"].sort_values("lift", ascending=False, kind="stable")
    names = list(clicks["candidate"])
    labels = dict(zip(names, distinct(shorten(name, 28) for name in names), strict=True))
    rows = rows.assign(
        label=rows["candidate"].map(labels), place=rows["candidate"].map(names.index)
    )
    rows = rows.sort_values("place", kind="stable")
    outcomes = {name: OUTCOME_NAMES[name] for name in tables["forecast"]["outcome"].unique()}
    charts = {"lifts": _lifts(rows, summary["control"]), "ndcg": _ndcg(rows, summary["ndcg_at"])}
    if "track_record" in tables:
        charts["track_record"] = _track_record(tables["track_record"])
    if len(tables.get("exploration", ())):
        charts["exploration"] = _exploration(tables["exploration"])
    choices = {"outcome": Choice("Outcome", outcomes, "ctr")}
    content = Content(charts, _tables(tables, rows), choices)
    version = contents.manifest["versions"]["recsim-eval"]
    return render_page("forecast.html", content, summary=summary, version=version)


def _by_candidate(title: str, colour: dict[str, Any], missing: str) -> dict[str, Any]:
    x = marks.amount("value", title, "+.0%", zero=True)
    tooltip = marks.tips({"label": "Candidate"}, "Change", "+.1%")
    dots = marks.dots_and_whiskers(x, marks.rows(), colour, tooltip)
    words = marks.in_words(missing, marks.rows())
    return marks.layers("rows", {"step": 26}, marks.zero_line("x"), *dots, words)


def _lifts(rows: pd.DataFrame, control: str) -> Chart:
    frame = rows[["outcome", "label", "place", "low", "high"]].assign(
        value=rows["lift"], series=rows["advice"]
    )
    return Chart(
        f"Forecast lift in {word('outcome')}",
        f"Against {control}, with 95% intervals.",
        _by_candidate("Lift", marks.by_series(_ADVICE), "withheld"),
        {"rows": Dataset(frame, _OF_OUTCOME)},
    )


def _ndcg(rows: pd.DataFrame, depth: int) -> Chart:
    ends = {"value": rows["ndcg_lift"], "low": rows["ndcg_low"], "high": rows["ndcg_high"]}
    frame = rows[["outcome", "label", "place"]].assign(**ends, series="on the held-out rows")
    colour = marks.by_series({"on the held-out rows": marks.INK})
    return Chart(
        f"Change in NDCG@{depth}",
        "What an offline score would have said, paired by user, with 95% intervals.",
        _by_candidate("Change", colour, "no ranking to score"),
        {"rows": Dataset(frame, _OF_OUTCOME)},
    )


def _track_record(record: pd.DataFrame) -> Chart:
    record, margin = record.dropna(subset="uncorrected_lift"), Z_95 * record["observed_se"]
    value = record["observed"]
    points = record[["outcome", "candidate"]].assign(
        forecast=record["uncorrected_lift"], value=value, low=value - margin, high=value + margin
    )
    x = marks.amount("forecast", "Forecast lift", "+.0%")
    y = marks.amount("value", "Observed lift", "+.0%")
    diagonal = {"type": "line", "color": marks.GREY, "strokeDash": [4, 3]}
    whisker = {"type": "rule", "opacity": 0.4, "color": marks.BLUE}
    tooltip = marks.tips({"candidate": "Candidate"}, "Observed", "+.1%")
    spec = marks.layers(
        "points",
        320,
        marks.layer(diagonal, x=x, y=y | {"field": "forecast"}),
        marks.layer(whisker, x=x, y=y | {"field": "low"}, y2={"field": "high"}),
        marks.layer(marks.dot(45, opacity=0.85, color=marks.BLUE), x=x, y=y, tooltip=tooltip),
    )
    return Chart(
        f"Past forecasts of {word('outcome')}, and what their tests found",
        "Each dot is a tested candidate, with the test's 95% interval. A right forecast lies on "
        "the dashed line.",
        spec,
        {"points": Dataset(points, _OF_OUTCOME)},
        "No past test has a result on this outcome.",
    )


def _exploration(plans: pd.DataFrame) -> Chart:
    frame = plans.assign(series=plans["slates"], lost=plans["cost"] * plans["days"])
    tooltip = [{"field": name} for name in ("slates", "share", "days")]
    dots = marks.layer(
        marks.dot(70, opacity=0.85),
        x=marks.amount("lost", "Clicks lost, in days' worth"),
        y=marks.amount("resolvable_lift", "Smallest lift resolved", ".1%", zero=True),
        color=marks.by_series(_SLATES),
        tooltip=tooltip,
    )
    return Chart(
        "What each plan would cost, and what it would resolve",
        "Each dot is a plan. Lower and further left is better.",
        marks.layers("plans", 280, dots),
        {"plans": Dataset(frame, {})},
    )


def _tables(tables: dict[str, pd.DataFrame], rows: pd.DataFrame) -> dict[str, list[HtmlTable]]:
    def laid_out(frame: pd.DataFrame | None, layout: Layout) -> list[HtmlTable]:
        if frame is None:
            return []
        return (
            tables_of(frame, layout, "outcome") if "outcome" in frame else tables_of(frame, layout)
        )

    lift = figure(LIFT, "lift", "low", "high")
    forecast = {
        "Candidate": text("candidate"),
        "Advice": text("advice"),
        "Lift": lift,
        "Chance of being better": figure(chance, "chance_better"),
        "Change in NDCG": figure(LIFT, "ndcg_lift", "ndcg_low", "ndcg_high"),
        "Days needed": figure(COUNT, "days_needed"),
        "Users needed": figure(COUNT, "users_needed"),
    }
    parts = tables["reasons"].pivot_table("lift", ["outcome", "candidate"], "part", sort=False)
    with_parts = rows.join(parts, on=["outcome", "candidate"], how="inner") if len(parts) else None
    reasons = {
        "Candidate": text("candidate"),
        "Lift": figure(LIFT, "uncorrected_lift"),
        **{_USERS.get(part, part.capitalize()): figure(LIFT, part) for part in map(str, parts)},
    }
    assumptions = {
        "Candidate": text("candidate"),
        "Clicks follow": text("assumption"),
        "Lift": lift,
        "Advice": text("advice"),
    }
    exploration = {
        "Slates": text("slates"),
        "Share of traffic": figure(SHARE, "share"),
        "Days": figure(COUNT, "days"),
        "Clicks lost": figure(SHARE, "cost"),
        "Smallest lift resolved": figure(SHARE, "resolvable_lift"),
    }
    checks = {"Check": text("name"), "Result": text("status"), "Finding": text("detail")}
    failed_first = tables["checks"].sort_values(
        "status", key=lambda x: x == "passed", kind="stable"
    )
    return {
        "forecast": laid_out(rows, forecast),
        "reasons": laid_out(with_parts, reasons),
        "assumptions": laid_out(tables.get("assumptions"), assumptions),
        "exploration": laid_out(tables.get("exploration"), exploration),
        "checks": laid_out(failed_first, checks),
    }
