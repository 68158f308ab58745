"""How agreement and regret move with each swept setting, and a row for each cell.

Every point is one cell's own figure: the other settings are held at a chosen value, not averaged.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import pandas as pd

from recsim_eval.core.wording import CAUSE_NAMES, OUTCOME_NAMES, listing
from recsim_eval.report import marks
from recsim_eval.report.cells import MISSING, SHARE, TAU, heading, number, tau_cell
from recsim_eval.report.parts import (
    Chart,
    Choice,
    Content,
    Dataset,
    HtmlCell,
    HtmlTable,
    Json,
    Varied,
    distinct,
    shorten,
    word,
)
from recsim_eval.report.sections.verdict import VIEW, Verdict
from recsim_eval.report.study import describe_metrics, explained, metric_choice, outcome_choice
from recsim_eval.results.contents import Contents
from recsim_eval.studies.evidence import RUNGS
from recsim_eval.studies.findings import USABLE_CEILING
from recsim_eval.studies.means import own_interval

# What the page has room for, when `room` is 1.
_SCORES = 3_000
_CELLS_LISTED = 400
_MOST_WARNINGS = 12
_WORTH_A_LOG_SCALE = 20
_INTERVALS = "Means of each cell's worlds, with 95% intervals over them if there are several."
_OUTCOME, _METRIC, _VERSUS = word("outcome"), word("metric"), word("versus")
_TITLES = (
    "Online winner", "Offline pick", "Agreement", "Regret",
    "Noise ceiling", "Metric to trust", "Main cause",
)  # fmt: skip
_NONE, _NOT_SHOWN = HtmlCell("n/a"), HtmlCell("none shown")
_FAILED = [HtmlCell("failed"), _NONE, MISSING, MISSING, MISSING, _NONE, _NONE]


class _Series(NamedTuple):
    label: str
    expression: str  # Vega's, which gives that label for a row
    colour: str


_SERIES = {
    "metric": _Series(_METRIC, "datum.name", marks.ORANGE),
    "versus": _Series(f"versus {_VERSUS}", "'versus ' + datum.name", marks.BLUE),
    "ceiling": _Series("Noise ceiling", "'Noise ceiling'", marks.GREY),
}


class Axis(NamedTuple):
    """A swept setting."""

    key: str
    choice: str  # the selector that holds it still while another setting moves
    values: pd.Series  # by cell

    @property
    def numeric(self) -> bool:
        return self.values.dtype.kind in "if"

    @property
    def texts(self) -> pd.Series:
        return self.values.map("{:.12g}".format) if self.numeric else self.values

    @property
    def cells(self) -> list[HtmlCell]:
        pairs = zip(self.texts, self.values, strict=True)
        return [HtmlCell(text, value=value if self.numeric else None) for text, value in pairs]

    @property
    def labels(self) -> dict[str, str]:
        texts = list(self.texts.unique())
        return dict(zip(texts, distinct(shorten(text, 35) for text in texts), strict=True))


def _axes_of(results: Contents) -> list[Axis]:
    cells = results.tables["cells"].set_index("cell")
    return [Axis(key, f"held{i}", cells[key]) for i, key in enumerate(results.manifest["swept"])]


def section(results: Contents, room: float | None) -> Content:
    summary, axes = results.summary, _axes_of(results)
    entries = summary["cells"][: None if room is None else max(int(room * _CELLS_LISTED), 10)]
    listed = Content(
        tables={"cells": [_cells_table(results, axes, entries)]},
        choices={"outcome": outcome_choice(summary)},
        facts={
            "axes": axes,
            "entries": entries,
            "verdict": Verdict(summary["verdict"], []),
            "warnings": Varied(["outcome"], partial(_warnings, summary)),
        },
    )
    if "agreement" not in results.tables:
        return listed
    most = None if room is None else int(room * _SCORES / len(summary["cells"]))
    metrics = describe_metrics(results, most)
    others = [name for name in metrics if name != summary["headline_metric"]]
    versus = "recommended" if "recommended" in metrics else next(iter(others), "")
    first = next(entry["cell"] for entry in summary["cells"] if entry["summary"])
    choices = {
        "metric": metric_choice("Metric", metrics, summary["headline_metric"]),
        "versus": metric_choice("Compare with", metrics, versus),
    } | {axis.choice: _held(axis, summary["cells"], first) for axis in axes}
    table = results.tables["agreement"]
    table = table.assign(name=table["metric"].map(choices["metric"].options)).dropna(subset="name")
    verdict = Varied(VIEW, lambda o, m: Verdict(summary["by_view"][o][m]["verdict"], explained()))
    return listed | Content(
        _charts(axes, table, RUNGS[summary["evidence"]["rung"]].true),
        choices=choices,
        facts={"verdict": verdict},
    )


def _warnings(summary: Json, outcome: str) -> list[str]:
    """Some of the summary's warnings are about the primary outcome alone."""
    texts, primary = list(summary["warnings"]), summary["primary_outcome"]
    if outcome != primary:
        coded = zip(texts, summary["warning_codes"], strict=True)
        texts = [
            f"Written for {OUTCOME_NAMES[primary]}: " * (code == "of_primary") + text
            for text, code in coded
            if code not in ("best_of_many", "noisy_truth")
        ]
        done = [entry for entry in summary["cells"] if entry["summary"]]
        ceilings = {str(e["cell"]): _found(e, outcome)["noise_ceiling"] for e in done}
        if noisy := [n for n, tau in ceilings.items() if tau is not None and tau < USABLE_CEILING]:
            where = f"cell{'s' * (len(noisy) > 1)} {listing(noisy, most=5)}"
            texts.insert(
                0, f"In {where}, the online order on {OUTCOME_NAMES[outcome]} is mostly noise."
            )
    more = len(texts) - _MOST_WARNINGS
    return texts[:_MOST_WARNINGS] + [f"{more} more warnings are in summary.json."] * (more > 0)


def _held(axis: Axis, entries: list[Json], first: int) -> Choice:
    texts = axis.texts
    meanings = {texts[entry["cell"]]: entry["settings"][axis.key] for entry in entries}
    return Choice(axis.key, axis.labels, texts[first], argument=axis.key, meanings=meanings)


def _charts(axes: list[Axis], table: pd.DataFrame, true: str) -> dict[str, Chart]:
    def figures(rows: pd.DataFrame, keys: list[str], column: str) -> pd.DataFrame:
        frame = own_interval(rows, keys, column).dropna(subset="value")
        return frame.assign(**{axis.choice: frame["cell"].map(axis.texts) for axis in axes})

    keys = ["cell", "outcome", "metric", "name"]
    taus = dict.fromkeys(("metric", "versus"), figures(table, keys, "kendall_tau"))
    taus["ceiling"] = figures(table.drop_duplicates(keys[:2]), keys[:2], "noise_ceiling")
    regrets = dict.fromkeys(("metric", "versus"), figures(table, keys, "regret"))
    tau = marks.amount("value", "Agreement (Kendall's tau)", ".1f", zero=True)
    regret = marks.amount("value", f"Share of {_OUTCOME} lost", ".1~%", zero=True)
    kinds = {
        "agreement": (f"Agreement with {true} {_OUTCOME}", tau, taus),
        "regret": (f"Regret in {_OUTCOME}", regret, regrets),
    }
    return {
        f"{kind}:{axis.key}": _chart(axes, axis, *kinds[kind]) for axis in axes for kind in kinds
    }


def _chart(
    axes: list[Axis], axis: Axis, title: str, y: Json, frames: dict[str, pd.DataFrame]
) -> Chart:
    """`frames` has the figures of each of the `_SERIES` that is drawn."""
    others = [other for other in axes if other is not axis]
    held = {other.choice: other.choice for other in others} | {"outcome": "outcome"}
    colour = marks.by_series({_SERIES[name].label: _SERIES[name].colour for name in frames})
    tooltip = marks.tips({axis.choice: "Setting"}, "Value", ".3f")
    parts, datasets = [], {}
    for index, (name, frame) in enumerate(frames.items()):
        where = held if name == "ceiling" else held | {"metric": name}
        datasets[name] = Dataset(frame, where, optional=name != "metric")
        shift = 7 * index - 3.5 * (len(frames) - 1)
        transform = [{"calculate": _SERIES[name].expression, "as": "series"}, *_position(axis)]
        drawn = (partial(_along, axis) if axis.numeric else _by_row)(y, colour, tooltip, shift)
        parts.append({"data": {"name": name}, "transform": transform, "layer": drawn})
    settings = ", ".join(f"{other.key} = {word(other.choice)}" for other in others)
    return Chart(
        f"{title}, by {axis.key}",
        f"At {settings}. " * bool(others) + _INTERVALS,
        marks.layers("metric", 240 if axis.numeric else {"step": 44}, *parts),
        datasets,
        f"No cell with these settings can judge {_METRIC} on {_OUTCOME}.",
    )


def _position(axis: Axis) -> list[Json]:
    if axis.numeric:
        return [{"calculate": f"toNumber(datum.{axis.choice})", "as": "setting"}]
    places = [
        {"text": text, "label": label, "place": place}
        for place, (text, label) in enumerate(axis.labels.items())
    ]
    source = {"data": {"values": places}, "key": "text", "fields": ["label", "place"]}
    return [{"lookup": axis.choice, "from": source}]


def _along(axis: Axis, y: Json, colour: Json, tooltip: list[Json], shift: float) -> list[Json]:
    values = sorted(axis.values.unique().tolist())
    wide = values[0] > 0 and values[-1] >= _WORTH_A_LOG_SCALE * values[0]
    x = marks.amount("setting", axis.key + " (log scale)" * wide)
    x["scale"] = {"type": "log" if wide else "linear", "nice": False, "padding": 24}
    x["scale"] |= {} if wide else {"zero": False}
    x["axis"] = {"values": values, "format": ",.6~r", "labelOverlap": "greedy"}
    whisker = {"type": "rule", "strokeWidth": 1.5, "opacity": 0.5, "xOffset": shift}
    dot = marks.dot(60, opacity=1, xOffset=shift)
    return [
        marks.layer(whisker, x=x, y=y | {"field": "low"}, y2={"field": "high"}, color=colour),
        marks.layer({"type": "line", "strokeWidth": 2, "xOffset": shift}, x=x, y=y, color=colour),
        marks.layer(dot, x=x, y=y, color=colour, tooltip=tooltip),
    ]


def _by_row(x: Json, colour: Json, tooltip: list[Json], shift: float) -> list[Json]:
    """Settings that are not numbers have no order, so no line joins them."""
    rows = marks.rows()
    rows["axis"] |= {"labelLimit": 190}
    drawn = marks.dots_and_whiskers(x, rows, colour, tooltip)
    return [part | {"mark": part["mark"] | {"yOffset": 1.4 * shift}} for part in drawn]


def _cells_table(results: Contents, axes: list[Axis], entries: list[Json]) -> HtmlTable:
    settings = {axis.key: axis.cells for axis in axes}
    found = _Figures(results)
    rows = [
        [
            HtmlCell(str(entry["cell"])),
            *(values[entry["cell"]] for values in settings.values()),
            *(found.row(entry) if entry["summary"] else _FAILED),
        ]
        for entry in entries
    ]
    return HtmlTable(heading("Cell", *settings, *_TITLES), rows)


def _found(entry: Json, outcome: str) -> Json:
    """What a cell found about an outcome, which its world may not have."""
    nothing: Json = dict.fromkeys(("withheld", "leader", "noise_ceiling", "trust"))
    return nothing | dict(entry["summary"]["outcomes"].get(outcome, {}))


def _by_view(table: pd.DataFrame | None) -> dict[Any, Any]:
    """The last row of each cell, outcome and metric."""
    rows = () if table is None else table.itertuples()
    return {(row.cell, row.outcome, row.metric): row for row in rows}


class _Figures:
    def __init__(self, results: Contents) -> None:
        self._worlds = results.config["replicates"]
        self._unrecorded = results.summary["evidence"]["unrecorded"]
        self._agreement = _by_view(results.tables.get("agreement"))
        if (gap := results.tables.get("gap")) is not None:
            gap = gap[gap["step"] != "ab_noise"].dropna(subset="change")
            gap = gap.sort_values("change", kind="stable")
        self._largest_steps = _by_view(gap)

    def row(self, entry: Json) -> list[HtmlCell | Varied]:
        def column(cell: Callable[..., HtmlCell], *by: str) -> Varied:
            return Varied(by, partial(cell, entry))

        return [
            column(self._winner, "outcome"),
            column(self._pick, "metric"),
            column(self._tau, "outcome", "metric"),
            column(self._regret, "outcome", "metric"),
            column(self._ceiling, "outcome"),
            column(self._trust, "outcome"),
            column(self._cause, "outcome", "metric"),
        ]

    def _winner(self, entry: Json, outcome: str) -> HtmlCell:
        found = _found(entry, outcome)
        if found["withheld"]:
            return HtmlCell("withheld", ", ".join(found["withheld"]))
        if outcome in self._unrecorded or found["leader"] is None:
            return _NONE
        if found["winner"] is None:
            return HtmlCell("too close to call")
        wins = f"best in {found['wins']} of {self._worlds} worlds"
        return HtmlCell(found["winner"], wins * (self._worlds > 1))

    def _pick(self, entry: Json, metric: str) -> HtmlCell:
        picks = entry["summary"]["offline_winners"]
        return HtmlCell(picks[metric] or "no single pick") if metric in picks else _NONE

    def _tau(self, entry: Json, *view: str) -> HtmlCell:
        row = self._agreement.get((entry["cell"], *view))
        return tau_cell(row.kendall_tau, row.low, row.high) if row else MISSING

    def _regret(self, entry: Json, *view: str) -> HtmlCell:
        row = self._agreement.get((entry["cell"], *view))
        return number(SHARE, row.regret, row.regret_low, row.regret_high) if row else MISSING

    def _ceiling(self, entry: Json, outcome: str) -> HtmlCell:
        return number(TAU, _found(entry, outcome)["noise_ceiling"])

    def _trust(self, entry: Json, outcome: str) -> HtmlCell:
        if outcome in self._unrecorded:
            return _NONE
        trust = _found(entry, outcome)["trust"]
        return HtmlCell(trust["metric"]) if trust else _NOT_SHOWN

    def _cause(self, entry: Json, outcome: str, metric: str) -> HtmlCell:
        step = self._largest_steps.get((entry["cell"], outcome, metric))
        if step is None or outcome in self._unrecorded or _found(entry, outcome)["withheld"]:
            return _NONE
        ceiling = _found(entry, outcome)["noise_ceiling"]
        clear = step.low > 0 and (ceiling or 0) >= USABLE_CEILING
        return HtmlCell(CAUSE_NAMES.get(step.step, step.step)) if clear else _NOT_SHOWN
