"""What the deployed policy showed, and how far the log can speak for the candidates."""

from collections.abc import Mapping
from functools import partial
from math import inf
from typing import Any

import pandas as pd

from recsim_eval.report import marks
from recsim_eval.report.cells import COUNT, SHARE, Layout, figure, four_figures, tables_of
from recsim_eval.report.parts import (
    Chart,
    Choice,
    Content,
    Dataset,
    HtmlCell,
    HtmlTable,
    Json,
    word,
)
from recsim_eval.report.sections.world import is_self_selected
from recsim_eval.report.study import Study
from recsim_eval.studies.means import ESTIMATE

_COLOURS = (marks.BLUE, marks.ORANGE, marks.INK)
_DIAGNOSTICS = {
    "ess": ("Effective sample", COUNT),
    "max_weight": ("Largest weight", "{:,.1f}".format),
    "unsupported": ("Unsupported", SHARE),
    "matched_clicks": ("Matched events", COUNT),
}


def section(study: Study) -> Content:
    if is_self_selected(study.config):
        return Content({"long_tail": _long_tail(study)})
    charts = {
        "clicks_by_rank": _clicks_by_rank(study),
        "position_bias": _position_bias(study),
        "long_tail": _long_tail(study),
        "concentration": _concentration(study),
    }
    if "estimators" not in study.tables:
        return Content(charts)
    table = study.table("estimators")
    table = table.assign(reward=[study.metrics[name].estimates for name in table["metric"]])
    rewards = {
        name: words for name, words in study.outcomes.items() if name in set(table["reward"])
    }
    if not rewards:
        return Content(charts)
    first = study.leader or study.control
    choices = {
        "candidate": Choice("Candidate", study.labels, first, follows="focus"),
        "reward": Choice(
            "Outcome", rewards, next(iter(rewards)), argument="outcome", follows="outcome"
        ),
    }
    return Content(
        charts | {"estimators": _estimates(study, table)},
        {"estimators": _diagnostics(study, table)},
        choices,
    )


def _series(
    study: Study, name: str, key: str, columns: Mapping[str, str], most: float
) -> pd.DataFrame:
    table, frames = study.tables[name], []
    for column, series in columns.items():
        bounds = [end for end in (f"{column}_low", f"{column}_high") if end in table]
        own = table[[key, column, *bounds]]
        frames.append(study.mean(own, [key], column, (0, most)).assign(series=series))
    return pd.concat(frames).dropna(subset="value")


def _curves(frame: pd.DataFrame, x: Json, y_title: str) -> Json:
    colour = marks.by_series(dict(zip(frame["series"].unique(), _COLOURS, strict=False)))
    y = marks.amount("value", y_title, ".1~%", zero=True)
    tooltip = marks.tips({"series": "Series", x["field"]: x["title"]}, "Value", ".1%")
    return marks.layers("rows", 200, *marks.line_and_band(x, y, colour, tooltip))


def _clicks_by_rank(study: Study) -> Chart:
    frame = study.mean(study.tables["clicks_by_rank"], ["rank"], "ctr", (0, 1))
    spec = marks.one_curve(marks.steps("rank", "Rank in the slate"), "Clicks per impression", 236)
    datasets = {"rows": Dataset(frame.dropna(subset="value"))}
    return Chart("Clicks by rank", study.intervals, spec, datasets)


def _position_bias(study: Study) -> Chart:
    given = study.config["offline"]["position_bias"] == "privileged"
    source = "Given to the estimators (privileged)" if given else "Estimated from the log"
    names = {"examination": source, "true_examination": f"{study.true.capitalize()} (privileged)"}
    frame = _series(study, "clicks_by_rank", "rank", names, inf)
    spec = _curves(frame, marks.steps("rank", "Rank in the slate"), "Looks, relative to rank 1")
    title = "Position bias: how often each rank is looked at"
    return Chart(title, study.intervals, spec, {"rows": Dataset(frame)})


def _long_tail(study: Study) -> Chart:
    names = {
        "exposure_share": "Times shown",
        "click_share": "Clicks",
        "true_relevance_share": "What users would like (privileged)",
    }
    if is_self_selected(study.config):
        del names["exposure_share"]
    frame = _series(study, "exposure_by_popularity", "decile", names, 1)
    x = marks.steps("decile", "Tenth of the catalogue, most clicked first")
    caption = study.intervals if study.worlds > 1 else "Shares of the one simulated log."
    return Chart(
        "The long tail", caption, _curves(frame, x, "Share of the total"), {"rows": Dataset(frame)}
    )


def _concentration(study: Study) -> Chart:
    names = {
        "gini": "Gini of exposure (100% is one item)",
        "similarity": "Overlap of two users' slates",
        "coverage": "Share of the catalogue shown",
    }
    frame = study.mean(study.table("exposure_by_day"), ["measure", "day"], within=(0, 1))
    frame = frame.assign(series=frame["measure"].map(names)).dropna(subset=["series", "value"])
    spec = _curves(
        frame, marks.steps("day", "Day of the log"), "On each user's first slate of the day"
    )
    return Chart("Concentration over time", study.intervals, spec, {"rows": Dataset(frame)})


def _estimates(study: Study, table: pd.DataFrame) -> Chart:
    keys, names = ["candidate", "metric"], list(table["metric"].unique())
    warned = table.assign(warned=table["warnings"] != "").groupby([*keys, "reward"])["warned"]
    frame = study.plotted_scores.merge((warned.mean() >= 0.5).reset_index(), on=keys)
    frame = frame.assign(
        estimator=frame["metric"].map({name: study.metrics[name].label for name in names}),
        place=frame["metric"].map(names.index),
    )
    frame = marks.within_reach(frame, ["candidate", "reward"])
    x = marks.amount("value", "Estimate, per impression", zero=True)
    colour = marks.by_candidate(study.candidates, "color", legend=False)
    tooltip = marks.tips({"estimator": "Estimator"}, "Estimate", ".4~r")
    whiskers, dots = marks.dots_and_whiskers(x, marks.rows("estimator"), colour, tooltip)
    marks.cut_off(whiskers)
    marks.hollow_if("warned", dots)
    often = " in at least half of the worlds" * (study.worlds > 1)
    return Chart(
        f"Off-policy estimates of {word('reward')} for {word('candidate')}",
        f"A hollow dot came with a warning{often}. Only recommended forecasts a whole test: the "
        f"others hold users as they were in the log. {study.intervals} {marks.CUT_OFF}",
        marks.layers("rows", {"step": 22}, whiskers, dots),
        {"rows": Dataset(frame, {"candidate": "candidate", "reward": "reward"})},
        f"The log gives no estimate of {word('reward')} for {word('candidate')}.",
    )


def _diagnostics(study: Study, table: pd.DataFrame) -> list[HtmlTable]:
    keys = ["candidate", "metric"]
    medians = (
        table.groupby([*keys, "reward"], sort=False)[list(_DIAGNOSTICS)].median().reset_index()
    )
    warned = table[table["warnings"] != ""].groupby(keys)["warnings"].agg(["first", "size"])
    found = medians.merge(study.scores, on=keys).merge(warned.reset_index(), how="left", on=keys)
    forms = {name: four_figures(values) for name, values in found.groupby("metric")["value"]}
    unit = HtmlCell("Estimate", "per impression")
    layout: Layout = {
        "Estimator": lambda row: study.metrics[row["metric"]].cell,
        unit: lambda row: figure(forms[row["metric"]], *ESTIMATE)(row),
        **{title: figure(form, column) for column, (title, form) in _DIAGNOSTICS.items()},
        "Warning": partial(_warning, study),
    }
    return tables_of(found, layout, "candidate", "reward")


def _warning(study: Study, row: Any) -> HtmlCell:
    if pd.isna(worlds := row["size"]):
        return HtmlCell("")
    often = f"warned in {worlds:.0f} of {study.worlds} worlds; this is the first"
    return HtmlCell(row["first"], often * (study.worlds > 1))
