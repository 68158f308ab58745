"""Items that expire, time spent, and creators. Each is drawn only where the study has it."""

from collections.abc import Mapping
from math import inf
from typing import Any

import pandas as pd

from recsim_eval.report import marks
from recsim_eval.report.cells import COUNT, RATE, Form, cells_by, heading, lift_cell, privileged
from recsim_eval.report.parts import Chart, Content, Dataset, HtmlCell, HtmlTable, Json
from recsim_eval.report.study import ScoreColumn, Study

_TENTHS: Form = "{:,.1f}".format
_HUNDREDTHS: Form = "{:.2f}".format


def section(study: Study) -> Content:
    content = Content()
    if "clicks_by_age" in study.tables:
        content |= _turnover(study)
    if "time_by_length" in study.tables:
        content |= _time_spent(study)
    if "creators" in study.tables:
        content |= _creators(study)
    return content


def _turnover(study: Study) -> Content:
    table, x = study.tables["clicks_by_age"], marks.steps("age_days", "Whole days since release")
    return Content(
        {
            "clicks_by_age": _curve(study, table, x, "ctr", "Clicks per impression"),
            "exposure_by_age": _curve(study, table, x, "exposure_share", "Share of impressions"),
        }
    )


def _curve(study: Study, table: pd.DataFrame, x: Json, column: str, title: str) -> Chart:
    frame = study.mean(table, [x["field"]], column, (0, inf)).dropna(subset="value")
    has_interval = study.worlds > 1 or f"{column}_low" in table
    caption = study.intervals if has_interval else "Shares of the one simulated log."
    spec = marks.one_curve(x, title)
    return Chart(f"{title}, by the item's age", caption, spec, {"rows": Dataset(frame)})


def _cells(
    study: Study, table: pd.DataFrame, key: str, column: str, form: Form, most: float = inf
) -> Mapping[Any, HtmlCell]:
    return cells_by(study.mean(table, [key], column, (0, most)), key, form)


def _lift_cells(study: Study, outcome: str, source: str) -> Mapping[Any, HtmlCell]:
    lifts, overall = study.overall_lifts, next(iter(study.tests))
    rows = lifts[lifts[["outcome", "source", "test"]].eq([outcome, source, overall]).all(axis=1)]
    cells = {
        row["candidate"]: lift_cell(row["value"], row["low"], row["high"], row["rough"])
        for row in rows.to_dict("records")
    }
    return cells | {study.control: HtmlCell("", value=0)}


def _by_candidate(study: Study, source: str, columns: Mapping[str, Any]) -> list[HtmlTable]:
    titles = {title: privileged(title, only_if=source == "truth") for title in columns}
    return [study.by_candidate(ScoreColumn(titles[key], columns[key]).cell for key in columns)]


def _time_spent(study: Study) -> Content:
    table, shown = study.tables["time_by_length"], study.tables["shown_length"]
    by_length = {
        "Length, seconds": _cells(study, table, "fifth", "length", COUNT),
        "Seconds per click": _cells(study, table, "fifth", "time_spent", _TENTHS),
        "Completion": _cells(study, table, "fifth", "completion", RATE, 1),
        "Mean rating": _cells(study, table, "fifth", "rating", _HUNDREDTHS),
    }
    rows = [[cells[fifth] for cells in by_length.values()] for fifth in table["fifth"].unique()]
    shown = shown[shown["source"] == "truth"]
    by_candidate = {
        "Length shown, seconds": _cells(study, shown, "candidate", "value", COUNT),
        "Lift in time spent": _lift_cells(study, "time_spent", "truth"),
        "Lift in retention": _lift_cells(study, "retention", "truth"),
    }
    tables = {
        "time_by_length": [HtmlTable(heading(*by_length), rows)],
        "shown_length": _by_candidate(study, "truth", by_candidate),
    }
    return Content(tables=tables)


def _creators(study: Study) -> Content:
    table, primary, tables = study.tables["creators"], study.summary["primary_outcome"], {}
    for source in ("truth", "abtest"):
        own = table[table["source"] == source]
        columns = {
            "Gini of exposure": _cells(study, own, "candidate", "gini", _HUNDREDTHS, 1),
            "Small creators' share": _cells(study, own, "candidate", "small_exposure", RATE, 1),
            "Stayed": _cells(study, own, "candidate", "stayed", RATE, 1),
            "Small ones who stayed": _cells(study, own, "candidate", "small_stayed", RATE, 1),
            "New items each": _cells(study, own, "candidate", "new_items", _TENTHS),
            f"Lift in {study.outcomes[primary]}": _lift_cells(study, primary, source),
        }
        tables[f"creators_{source}"] = _by_candidate(study, source, columns)
    return Content(tables=tables)
