"""The sales that a recommender is credited with, beside those that it causes."""

from math import inf

from recsim_eval.report.cells import LIFT, candidate_cell, four_figures, number
from recsim_eval.report.parts import Content, HtmlCell, HtmlTable
from recsim_eval.report.study import Study

_KEYS = ["outcome", "candidate"]
# column -> its least value
_COLUMNS = {"attributed": 0, "incremental": -inf, "overstatement": -1}


def section(study: Study) -> Content:
    if "incrementality" not in study.tables:
        return Content()
    table, tables = study.tables["incrementality"], []
    found = {
        column: study.by_test(table, _KEYS, column, (least, inf))
        .set_index(["test", *_KEYS])
        .sort_index()
        for column, least in _COLUMNS.items()
    }
    # A mean of only the worlds that bound the ratio would be too low.
    ratios = found["overstatement"]
    if "worlds" in ratios:
        ratios.loc[ratios["worlds"] < study.worlds, ["value", "low", "high"]] = float("nan")
    for test in study.tests:
        for outcome in study.outcomes:
            shown = "revenue" if outcome == "revenue" else "conversion"
            figures = {
                column: rows.xs((test, shown))[["value", "low", "high"]]
                for column, rows in found.items()
            }
            amount = four_figures(figures["attributed"]["value"])
            noun = "revenue" if shown == "revenue" else "conversions"
            header = [
                HtmlCell("Candidate"),
                HtmlCell(f"Attributed {noun}"),
                HtmlCell(f"Incremental {noun}", tags=["privileged"]),
                HtmlCell("Overstated by", tags=["privileged"]),
            ]
            rows = [
                [candidate_cell(member)]
                + [
                    number(form, *figures[column].loc[name])
                    for column, form in zip(_COLUMNS, (amount, amount, LIFT), strict=True)
                ]
                for name, member in study.cast.items()
            ]
            tables.append(HtmlTable(header, rows, {"outcome": outcome, "test": test}))
    return Content(tables={"sales": tables})
