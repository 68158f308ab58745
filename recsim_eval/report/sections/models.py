"""How the candidates were judged, what tuning chose, and how they serve newcomers."""

import json

import pandas as pd

from recsim_eval.report.cells import SHARE, candidate_cell, four_figures, heading, number
from recsim_eval.report.parts import Content, HtmlCell, HtmlTable
from recsim_eval.report.sections.dashboard import ScoreColumn, by_candidate
from recsim_eval.report.study import Study

_MOST_SETTINGS = 10  # of each candidate


def section(study: Study) -> Content:
    builders = {"tuning": _tuning, "cold_start": _cold_start}
    metrics = study.tables["metrics"].set_index("metric")
    judged_per = metrics["judged_per"].get(study.headline) if "judged_per" in metrics else "user"
    return Content(
        tables={name: [build(study)] for name, build in builders.items() if name in study.tables},
        facts={"judged_per": judged_per, "most_settings": _MOST_SETTINGS},
    )


def _tuning(study: Study) -> HtmlTable:
    tried, keys = study.tables["tuning"], ["candidate", "by", "settings"]
    scores = study.mean(tried, keys).join(tried.groupby(keys)["chosen"].sum(), on=keys)
    rows = []
    for (name, by), own in scores.groupby(keys[:2], sort=False):
        form = four_figures(own["value"])
        for row in own.nlargest(_MOST_SETTINGS, "chosen").sort_index().to_dict("records"):
            settings = (f"{key}: {json.dumps(v)}" for key, v in json.loads(row["settings"]).items())
            rows.append(
                [
                    candidate_cell(study.cast[str(name)]),
                    HtmlCell(", ".join(settings)),
                    HtmlCell(str(by)),
                    number(form, row["value"], row["low"], row["high"]),
                    HtmlCell(f"{row['chosen']} of {study.worlds}", value=row["chosen"]),
                ]
            )
    return HtmlTable(
        heading("Candidate", "Settings", "Tuned by", "Validation score", "Chosen"), rows
    )


def _cold_start(study: Study) -> HtmlTable:
    table, depth = study.tables["cold_start"], study.headline.partition("@")[2]
    columns = []
    for group, rows in table[table["metric"] == f"ndcg@{depth}"].groupby("group", sort=False):
        clicks = rows.groupby("replicate")["clicks"].first().sum() / study.worlds
        title = f"ndcg@{depth}, {str(group).replace('_', ' ')} ({clicks:,.0f} clicks)"
        columns.append(_column(study, title, rows, is_share=False))
    shares = table[(table["metric"] == f"list_share@{depth}") & (table["group"] == "new_items")]
    if len(shares):
        columns.append(_column(study, "New items' share of lists", shares, is_share=True))
    return by_candidate(study, [column.cell for column in columns])


def _column(study: Study, title: str, rows: pd.DataFrame, is_share: bool) -> ScoreColumn:
    means = study.mean(rows, ["candidate"], within=(0, 1))
    form = SHARE if is_share else "{:.3f}".format
    figures = means[["candidate", "value", "low", "high"]].to_numpy()
    return ScoreColumn(HtmlCell(title), {name: number(form, *rest) for name, *rest in figures})
