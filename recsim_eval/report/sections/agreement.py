"""How well each metric agrees with each outcome, and what it is worth as a filter."""

from typing import Any

import pandas as pd

from recsim_eval.report import marks
from recsim_eval.report.cells import RATE, SHARE, TAU, heading, number, tau_cell
from recsim_eval.report.parts import Chart, Content, Feed, HtmlCell, HtmlTable, word
from recsim_eval.report.study import Study, own_interval

_METRIC, _OUTCOME = word("metric"), word("outcome")
_BEST_SHOWN = 8
_CANNOT = (
    f"No metric can be judged on {_OUTCOME}: that takes two ordinary candidates that differ on it."
)


def section(study: Study) -> Content:
    table = study.table("agreement")
    charts = {"agreement": _leaders(study, table)}
    if "filter" in study.tables:
        shortlists = study.table("filter")
        charts["filter_winner_rate"] = _filter(
            study, shortlists, "winner_rate", "Chance that the true winner is kept"
        )
        charts["filter_regret"] = _filter(study, shortlists, "regret", f"Share of {_OUTCOME} lost")
    details = [_details(study, str(name), rows) for name, rows in table.groupby("outcome")]
    return Content(charts, {"agreement": [_matrix(study, table)], "agreement_details": details})


def _best_first(table: pd.DataFrame, column: str) -> pd.DataFrame:
    """Taus that differ only by rounding error keep their order, as they do in the verdict."""
    return table.sort_values(column, ascending=False, kind="stable", key=lambda tau: tau.round(9))


def _leaders(study: Study, table: pd.DataFrame) -> Chart:
    ceiling = own_interval(table.drop_duplicates("outcome"), ["outcome"], "noise_ceiling")
    taus = own_interval(table, ["outcome", "metric"], "kendall_tau").dropna(subset="value")
    taus = _best_first(taus, "value")
    family = taus["metric"].map({name: m.family for name, m in study.metrics.items()})
    place = taus.groupby("outcome").cumcount()
    best_of_family = taus.groupby(["outcome", family]).cumcount() == 0
    taus = taus.assign(
        place=place,
        label=taus["metric"].map({name: m.label for name, m in study.metrics.items()}),
        always=(place < _BEST_SHOWN) | best_of_family | (taus["metric"] == study.headline),
    )
    top = ceiling.assign(place=-1, label="Noise ceiling", always=True).dropna(subset="value")
    frame = pd.concat([top, taus])
    x = marks.amount("value", "Agreement (Kendall's tau)", ".1f", zero=True)
    x["scale"] |= {"domainMax": 1}
    colour = marks.by_series({"ceiling": marks.INK, "chosen": marks.ORANGE, "other": marks.BLUE})
    colour["legend"] = None
    chosen = {"data": {"name": "chosen"}, "key": "label", "fields": ["label"]}
    series = "datum.place < 0 ? 'ceiling' : datum.chosen ? 'chosen' : 'other'"
    line = marks.layer({"type": "rule", "strokeDash": [4, 3], "color": marks.INK}, x=x)
    spec = marks.layers(
        "taus",
        {"step": 23},
        marks.zero_line("x"),
        line | {"transform": [{"filter": "datum.place < 0"}]},
        *marks.dots_and_whiskers(
            x, marks.rows(), colour, marks.tips({"label": "Metric"}, "Tau", ".2f")
        ),
        transform=[
            {"lookup": "label", "from": chosen, "as": ["chosen"]},
            {"filter": "datum.always || datum.chosen"},
            {"calculate": series, "as": "series"},
        ],
    )
    return Chart(
        f"How {_METRIC} agrees with true {_OUTCOME}, beside the metrics that do best",
        f"{_METRIC} is in orange, if it can be judged. The others are the best {_BEST_SHOWN}, "
        f"the best of each family, and the usual NDCG. {study.agreement_intervals}",
        spec,
        {
            "taus": Feed(frame, {"outcome": "outcome"}),
            "chosen": Feed(frame, {"outcome": "outcome", "metric": "metric"}, optional=True),
        },
        _CANNOT,
    )


def _matrix(study: Study, table: pd.DataFrame) -> HtmlTable:
    found: dict[tuple[Any, Any], Any] = {(r.metric, r.outcome): r for r in table.itertuples()}
    rows = []
    for name, metric in study.metrics.items():
        cells = (found[name, outcome] for outcome in study.outcomes)
        rows.append([metric.cell, *(tau_cell(c.kendall_tau, c.low, c.high) for c in cells)])
    ceilings = [
        tau_cell(row.noise_ceiling, row.noise_ceiling_low, row.noise_ceiling_high)
        for row in (found[study.headline, outcome] for outcome in study.outcomes)
    ]
    return HtmlTable(
        heading("Metric", *study.outcomes.values()),
        rows,
        pinned=[HtmlCell("Noise ceiling"), *ceilings],
    )


def _details(study: Study, outcome: str, table: pd.DataFrame) -> HtmlTable:
    rows = [
        [
            study.metrics[row["metric"]].cell._replace(detail=study.metrics[row["metric"]].meaning),
            tau_cell(row["kendall_tau"], row["low"], row["high"]),
            *(
                number(form, row[name], row[f"{name}_low"], row[f"{name}_high"])
                for name, form in (("spearman", TAU), ("winner_rate", RATE), ("regret", SHARE))
            ),
        ]
        for row in _best_first(table, "kendall_tau").to_dict("records")
    ]
    header = heading("Metric", "Kendall's tau", "Spearman", "Picks the winner", "Regret")
    return HtmlTable(header, rows, {"outcome": outcome})


def _filter(study: Study, table: pd.DataFrame, column: str, title: str) -> Chart:
    frame = own_interval(table, ["metric", "outcome", "top"], column).dropna(subset="value")
    x = marks.steps("top", "Candidates kept for the A/B test")
    y = marks.amount("value", title, ".1~%", zero=True)
    tooltip = marks.tips({"top": "Kept"}, "Value", ".1%")
    return Chart(
        f"{title}, shortlisting by {_METRIC}",
        study.agreement_intervals,
        marks.layers("rows", 210, *marks.line_and_band(x, y, {"value": marks.BLUE}, tooltip)),
        {"rows": Feed(frame, {"metric": "metric", "outcome": "outcome"})},
        f"Too few candidates have {_METRIC} and differ on {_OUTCOME}.",
    )
