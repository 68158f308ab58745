"""Offline against online: the order of the candidates, and their scores."""

import pandas as pd

from recsim_eval.report.marks import FADE, GREY, INK, by_candidate, joined, layer, layers, scatter
from recsim_eval.report.parts import Chart, Content, Feed, Json, word
from recsim_eval.report.study import Study

_METRIC, _OUTCOME = word("metric"), word("outcome")
_ROW_HEIGHT = 36
_TIGHT_ROW_HEIGHT = 18


def section(study: Study) -> Content:
    return Content({"ranks": _ranks(study), "scores": _scores(study)})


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
        f"Rank by {_METRIC} against rank by true {_OUTCOME}",
        "Lines that cross are pairs that the metric puts in the wrong order. Ranks are of mean "
        "values, among ordinary candidates. The truth is privileged.",
        _slopes(study),
        {
            "offline": Feed(offline, {"metric": "metric"}),
            "online": Feed(online, {"outcome": "outcome"}),
        },
        f"There is no order to compare: no ordinary candidates differ on {_METRIC}, "
        f"or none differ on {_OUTCOME}.",
    )


def _slopes(study: Study) -> Json:
    count = max(len(study.ordinary), 1)
    colour = by_candidate(study.cast, "color", legend=False)
    shape = by_candidate(study.cast, "shape", legend=False)
    scale = {"domain": [count + 0.5, -0.2], "nice": False, "zero": False}
    y = {"field": "place", "type": "quantitative", "axis": None, "scale": scale}
    first = "datum.place === 1 || datum.online_place === 1"
    # Room for the longest name, as far as that leaves room for the lines.
    longest = max((len(study.cast[name].label) for name in study.ordinary), default=0)
    share = min(0.41, (7 * longest + 48) / 380)
    side = f"(width || 400) * {share:.3f}"  # beside other charts, Vega's `width` is 0
    across = {"type": "quantitative", "axis": None, "scale": {"domain": [0, 1]}}
    left, right = across | {"datum": share}, across | {"datum": 1 - share}
    parts = [
        layer(
            {"type": "rule", "strokeCap": "round"},
            x=left,
            x2={"datum": 1 - share},
            y=y,
            y2={"field": "online_place"},
            color=colour,
            opacity=FADE,
            strokeWidth={"condition": {"test": first, "value": 4}, "value": 1.5},
        )
    ]
    sides = (
        (left, "place", "left_text", "right", -10, "Offline"),
        (right, "online_place", "right_text", "left", 10, "Online"),
    )
    for x, field, text, align, shift, title in sides:
        words = {"type": "text", "align": align, "dx": shift, "fontSize": 12, "color": INK}
        dot = {"type": "point", "filled": True, "size": 110}
        limit = {"limit": {"expr": f"{side} - 12"}}
        at = y | {"field": field}
        head = layer(
            words | {"color": GREY, "fontWeight": "bold", "text": title}, x=x, y={"value": 5}
        )
        parts += [
            layer(dot, x=x, y=at, color=colour, shape=shape, opacity=FADE),
            layer(
                words | limit,
                x=x,
                y=at,
                text={"field": text},
                opacity=FADE,
                tooltip={"field": "label"},
            ),
            head | {"data": {"values": [{}]}},
        ]
    name = f"truncate(datum.label, floor(({side} - 32) / 6.2), 'center', '…')"
    transform = [
        *joined("online", {"place": "online_place", "rank": "online_rank"}),
        {"calculate": f"datum.rank + '. ' + {name}", "as": "left_text"},
        {"calculate": f"datum.online_rank + '. ' + {name}", "as": "right_text"},
    ]
    height = (count + 1) * (_ROW_HEIGHT if count < 16 else _TIGHT_ROW_HEIGHT)
    return layers("offline", height, *parts, transform=transform)


def _scores(study: Study) -> Chart:
    shared = " Part of an interval is common to all candidates, so overlap does not mean a tie."
    return Chart(
        f"{_METRIC} against true {_OUTCOME}",
        study.intervals + shared,
        scatter(study.cast, f"Offline {_METRIC}", f"True {_OUTCOME} (privileged)", 270),
        {
            "x": Feed(study.plotted_scores, {"metric": "metric"}),
            "y": Feed(study.labelled(study.truth), {"outcome": "outcome"}),
        },
        f"No candidate has both a score on {_METRIC} and a value of {_OUTCOME}.",
        keyed=True,
    )
