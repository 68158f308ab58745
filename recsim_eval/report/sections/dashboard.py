"""Every metric of every candidate, and what accuracy is traded against."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import pandas as pd

from recsim_eval.report.cells import MISSING, candidate_cell, four_figures, number
from recsim_eval.report.marks import scatter
from recsim_eval.report.parts import Chart, Choice, Content, Feed, HtmlCell, HtmlTable, Varied, word
from recsim_eval.report.study import Study

_TRADED = ("diversity", "novelty", "coverage")
_BEST_TINT = "#0072B222"


class ScoreColumn(NamedTuple):
    title: HtmlCell
    cells: dict[str, HtmlCell]  # by candidate

    def cell(self, candidate: str | None) -> HtmlCell:
        """A candidate's cell, or for None the title."""
        return self.title if candidate is None else self.cells.get(candidate, MISSING)


Cells = Callable[[str | None], HtmlCell | Varied]  # as `ScoreColumn.cell`


def section(study: Study) -> Content:
    depth = study.headline.partition("@")[2]
    scores = score_columns(study, study.scores)
    truth = {
        str(name): _column(
            study, HtmlCell(f"True {study.outcomes[str(name)]}", tags=["privileged"]), rows
        )
        for name, rows in study.truth.groupby("outcome", sort=False)
    }
    families: dict[str, list[Cells]] = {
        "Overview": _overview(study, truth, scores, depth),
        "True outcomes": [column.cell for column in truth.values()],
    }
    for name, metric in study.metrics.items():
        families.setdefault(metric.family, []).append(scores[name].cell)
    tables = [by_candidate(study, cs)._replace(when={"family": f}) for f, cs in families.items()]
    return Content(
        {name: _trade_off(study, f"{name}@{depth}") for name in _TRADED},
        {"dashboard": tables},
        {"family": Choice("Show", {family: family for family in families}, "Overview")},
    )


def score_columns(study: Study, scores: pd.DataFrame) -> dict[str, ScoreColumn]:
    return {
        str(name): _column(study, study.metrics[str(name)].cell, rows)
        for name, rows in scores.groupby("metric", sort=False)
    }


def varying(by: list[str], column: Callable[..., ScoreColumn]) -> Cells:
    """The column that `column` gives for the values of the choices `by`."""
    return lambda candidate: Varied(by, lambda *values: column(*values).cell(candidate))


def _overview(
    study: Study, truth: dict[str, ScoreColumn], scores: dict[str, ScoreColumn], depth: str
) -> list[Cells]:
    """The chosen outcome and metric, then a few others. The headline fills in for a repeat."""

    def unless_chosen(name: str, metric: str) -> ScoreColumn:
        return scores[study.headline if name == metric else name]

    def forecast(metric: str, outcome: str) -> ScoreColumn:
        own = f"recommended:{outcome}"
        return unless_chosen(own if own in scores else "recommended", metric)

    def other(name: str) -> list[Cells]:
        return [varying(["metric"], partial(unless_chosen, name))] * (name in scores)

    return [
        varying(["outcome"], truth.__getitem__),
        varying(["metric"], scores.__getitem__),
        *other(f"recall@{depth}"),
        *[varying(["metric", "outcome"], forecast)] * ("recommended" in scores),
        *(column for name in _TRADED for column in other(f"{name}@{depth}")),
    ]


def _column(study: Study, title: HtmlCell, rows: pd.DataFrame) -> ScoreColumn:
    found = {name: figures for name, *figures in rows[["candidate", "value", "low", "high"]].values}
    form = four_figures(value for value, _, _ in found.values())
    cells = {name: number(form, *figures) for name, figures in found.items()}
    rivals = {n: found[n][0] for n in study.ordinary if cells.get(n, MISSING) is not MISSING}
    if len(set(rivals.values())) > 1:
        best = (min if "lower is better" in title.tags else max)(rivals.values())
        cells |= {n: cells[n]._replace(tint=_BEST_TINT) for n in rivals if rivals[n] == best}
    for name, worlds in zip(rows["candidate"], rows.get("worlds", ()), strict=False):
        if 0 < worlds < study.worlds:
            detail = ", ".join(filter(None, [cells[name].detail, f"in {worlds} of the worlds"]))
            cells[name] = cells[name]._replace(detail=detail)
    return ScoreColumn(title, cells)


def by_candidate(study: Study, columns: list[Cells]) -> HtmlTable:
    rows: list[list[HtmlCell | Varied]] = [
        [candidate_cell(member, name == study.control), *(cell(name) for cell in columns)]
        for name, member in study.cast.items()
    ]
    return HtmlTable([HtmlCell("Candidate"), *(cell(None) for cell in columns)], rows)


def _trade_off(study: Study, other: str) -> Chart:
    scores = study.plotted_scores
    return Chart(
        f"{other} against {word('metric')}",
        study.intervals,
        scatter(study.cast, word("metric"), other, 220),
        {"x": Feed(scores, {"metric": "metric"}), "y": Feed(scores[scores["metric"] == other])},
        f"No candidate has both {other} and {word('metric')}.",
        keyed=True,
    )
