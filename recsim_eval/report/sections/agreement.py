"""Offline against online: the two orders, each metric's agreement, and its use as a filter."""

from typing import Any

import pandas as pd

from recsim_eval.report import cells, marks
from recsim_eval.report.cells import RATE, SHARE, TAU, figure, heading, tau_cell, with_ends
from recsim_eval.report.parts import Chart, Content, Dataset, HtmlCell, HtmlTable, Json, word
from recsim_eval.report.study import Study
from recsim_eval.studies.means import own_interval

_METRIC, _OUTCOME = word("metric"), word("outcome")
_BEST_SHOWN = 8
_CANNOT = (
    f"No metric can be judged on {_OUTCOME}: that takes two ordinary candidates that differ on it."
)
_ROW_HEIGHT = 36
_TIGHT_ROW_HEIGHT = 18


def section(study: Study) -> Content:
    table = study.table("agreement")
    charts = {"ranks": _ranks(study), "scores": _scores(study), "agreement": _leaders(study, table)}
    if "filter" in study.tables:
        shortlists = study.table("filter")
        charts["filter_winner_rate"] = _filter(
            study, shortlists, "winner_rate", f"Chance that the {study.true} winner is kept"
        )
        charts["filter_regret"] = _filter(study, shortlists, "regret", f"Share of {_OUTCOME} lost")
    tables = {"agreement": [_matrix(study, table)], "agreement_details": _details(study, table)}
    return Content(charts, tables)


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
        f"How {_METRIC} agrees with {study.true} {_OUTCOME}, beside the metrics that do best",
        f"{_METRIC} is in orange, if it can be judged. The others are the best {_BEST_SHOWN}, "
        f"the best of each family, and the usual NDCG. {study.agreement_intervals}",
        spec,
        {
            "taus": Dataset(frame, {"outcome": "outcome"}),
            "chosen": Dataset(frame, {"outcome": "outcome", "metric": "metric"}, optional=True),
        },
        _CANNOT,
    )


def _matrix(study: Study, table: pd.DataFrame) -> HtmlTable:
    found: dict[tuple[Any, Any], Any] = {(r.metric, r.outcome): r for r in table.itertuples()}
    rows = []
    for name, metric in study.metrics.items():
        taus = (found[name, outcome] for outcome in study.outcomes)
        rows.append([metric.cell, *(tau_cell(c.kendall_tau, c.low, c.high) for c in taus)])
    ceilings = [
        tau_cell(row.noise_ceiling, row.noise_ceiling_low, row.noise_ceiling_high)
        for row in (found[study.headline, outcome] for outcome in study.outcomes)
    ]
    return HtmlTable(
        heading("Metric", *study.outcomes.values()),
        rows,
        pinned=[HtmlCell("Noise ceiling"), *ceilings],
    )


def _details(study: Study, table: pd.DataFrame) -> list[HtmlTable]:
    names = {name: one.cell._replace(detail=one.meaning) for name, one in study.metrics.items()}
    layout: cells.Layout = {
        "Metric": lambda row: names[row["metric"]],
        "Kendall's tau": lambda row: tau_cell(row["kendall_tau"], row["low"], row["high"]),
        "Spearman": figure(TAU, *with_ends("spearman")),
        "Picks the winner": figure(RATE, *with_ends("winner_rate")),
        "Regret": figure(SHARE, *with_ends("regret")),
    }
    return cells.tables_of(_best_first(table, "kendall_tau"), layout, "outcome")


def _filter(study: Study, table: pd.DataFrame, column: str, title: str) -> Chart:
    frame = own_interval(table, ["metric", "outcome", "top"], column).dropna(subset="value")
    return Chart(
        f"{title}, shortlisting by {_METRIC}",
        study.agreement_intervals,
        marks.one_curve(marks.steps("top", "Candidates kept for the A/B test"), title, 210),
        {"rows": Dataset(frame, {"metric": "metric", "outcome": "outcome"})},
        f"Too few candidates have {_METRIC} and differ on {_OUTCOME}.",
    )


def _placed(study: Study, frame: pd.DataFrame, key: str, sign: pd.Series) -> pd.DataFrame:
    """`place` is a row of the chart. Candidates that tie share a rank, but not a row."""
    frame = study.labelled(frame.assign(value=frame["value"] * sign))
    frame = frame[frame["candidate"].isin(study.ordinary)]
    values = frame.groupby(key)["value"]
    rank = values.rank(method="min", ascending=False)
    tied = rank != values.rank(method="max", ascending=False)
    text = tied.map({True: "=", False: ""}).astype(str) + rank.astype(int).astype(str)
    placed = frame[[key, "label"]].assign(
        place=values.rank(method="first", ascending=False), rank=text
    )
    return placed[(values.transform("nunique") > 1) | (len(study.ordinary) == 1)]


def _ranks(study: Study) -> Chart:
    signs = {name: -1 if m.lower_is_better else 1 for name, m in study.metrics.items()}
    offline = _placed(study, study.scores, "metric", study.scores["metric"].map(signs))
    online = _placed(study, study.truth, "outcome", pd.Series(1, study.truth.index))
    return Chart(
        f"Rank by {_METRIC} against rank by {study.true} {_OUTCOME}",
        "Lines that cross are pairs that the metric puts in the wrong order. Ranks are of mean "
        "values, among ordinary candidates. The online order is privileged.",
        _slopes(study),
        {
            "offline": Dataset(offline, {"metric": "metric"}),
            "online": Dataset(online, {"outcome": "outcome"}),
        },
        f"There is no order to compare: no ordinary candidates differ on {_METRIC}, "
        f"or none differ on {_OUTCOME}.",
    )


def _slopes(study: Study) -> Json:
    count = max(len(study.ordinary), 1)
    colour = marks.by_candidate(study.candidates, "color", legend=False)
    shape = marks.by_candidate(study.candidates, "shape", legend=False)
    scale = {"domain": [count + 0.5, -0.2], "nice": False, "zero": False}
    y = {"field": "place", "type": "quantitative", "axis": None, "scale": scale}
    first = "datum.place === 1 || datum.online_place === 1"
    # Room for the longest name, as far as that leaves room for the lines.
    longest = max((len(study.candidates[name].label) for name in study.ordinary), default=0)
    share = min(0.41, (7 * longest + 48) / 380)
    side = f"(width || 400) * {share:.3f}"  # beside other charts, Vega's `width` is 0
    across = {"type": "quantitative", "axis": None, "scale": {"domain": [0, 1]}}
    left, right = across | {"datum": share}, across | {"datum": 1 - share}
    parts = [
        marks.layer(
            {"type": "rule", "strokeCap": "round"},
            x=left,
            x2={"datum": 1 - share},
            y=y,
            y2={"field": "online_place"},
            color=colour,
            opacity=marks.FADE,
            strokeWidth={"condition": {"test": first, "value": 4}, "value": 1.5},
        )
    ]
    sides = (
        (left, "place", "left_text", "right", -10, "Offline"),
        (right, "online_place", "right_text", "left", 10, "Online"),
    )
    for x, field, text, align, shift, title in sides:
        words = {"type": "text", "align": align, "dx": shift, "fontSize": 12, "color": marks.INK}
        dot = marks.dot(110)
        limit = {"limit": {"expr": f"{side} - 12"}}
        at = y | {"field": field}
        head = marks.layer(
            words | {"color": marks.GREY, "fontWeight": "bold", "text": title}, x=x, y={"value": 5}
        )
        parts += [
            marks.layer(dot, x=x, y=at, color=colour, shape=shape, opacity=marks.FADE),
            marks.layer(
                words | limit,
                x=x,
                y=at,
                text={"field": text},
                opacity=marks.FADE,
                tooltip={"field": "label"},
            ),
            head | {"data": {"values": [{}]}},
        ]
    name = f"truncate(datum.label, floor(({side} - 32) / 6.2), 'center', '…')"
    transform = [
        *marks.joined("online", {"place": "online_place", "rank": "online_rank"}),
        {"calculate": f"datum.rank + '. ' + {name}", "as": "left_text"},
        {"calculate": f"datum.online_rank + '. ' + {name}", "as": "right_text"},
    ]
    height = (count + 1) * (_ROW_HEIGHT if count < 16 else _TIGHT_ROW_HEIGHT)
    return marks.layers("offline", height, *parts, transform=transform)


def _scores(study: Study) -> Chart:
    shared = " Part of an interval is common to all candidates, so overlap does not mean a tie."
    return Chart(
        f"{_METRIC} against {study.true} {_OUTCOME}",
        study.intervals + shared,
        marks.scatter(
            study.candidates,
            f"Offline {_METRIC}",
            f"{study.true.capitalize()} {_OUTCOME} (privileged)",
            270,
        ),
        {
            "x": Dataset(study.plotted_scores, {"metric": "metric"}),
            "y": Dataset(study.labelled(study.truth), {"outcome": "outcome"}),
        },
        f"No candidate has both a score on {_METRIC} and a value of {_OUTCOME}.",
        keyed=True,
    )
