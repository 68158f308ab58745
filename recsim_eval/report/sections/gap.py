"""The gap ladder: a waterfall, and a sentence for each of its steps."""

from math import isnan
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from recsim_eval.core.wording import CAUSE_NAMES, with_interval
from recsim_eval.report import marks
from recsim_eval.report.cells import CHANGE, TAU
from recsim_eval.report.parts import Chart, Content, Dataset, word
from recsim_eval.report.study import Study, metric_choice

# Each step's name, and the condition under which it scores the candidates.
STEPS = {
    "logged": ("As logged", "On the log as it is"),
    "split": ("The split", "On fresh traffic in place of each user's last click"),
    "position_bias": ("Position bias", "Had every impression been looked at alike"),
    "exposure_bias": ("Exposure bias", "Had every item also been shown alike"),
    "metric": ("The metric's form", "With expected clicks in place of the metric"),
    "dynamics": ("Users changing", "With users free to change, leave and return"),
    "repetition": ("Repetition", "With users tiring of items that they passed over"),
    "context": ("Context", "With the device and the hour changing what users want"),
    "intent": ("Intent", "With a goal in each session"),
    "stale_items": ("Stale items", "With items ageing and expiring, and new ones arriving"),
    "creators": ("Creators", "With creators making more or leaving, according to their exposure"),
    "serving": ("Serving", "With the retraining and exploration of the online test"),
    "objective": ("The objective", "With {outcome} as the goal in place of clicks"),
    "organic": ("Organic sales", "With every sale counted, and not only those after a click"),
    "ab_noise": ("A/B noise", "With one A/B test in place of giving every user each candidate"),
}
_COLOURS = {"Agreement": marks.INK, "Gained": marks.BLUE, "Lost": marks.ORANGE}


class Ladder(NamedTuple):
    metric: str
    outcome: str
    sentences: list[tuple[str, str]]  # each step's name, and what it shows


def section(study: Study) -> Content:
    if "gap" not in study.tables:
        return Content()
    table = study.table("gap")
    metrics = {name: study.metrics[name] for name in table["metric"].unique()}
    table = table.dropna(subset="kendall_tau")
    sentences: dict[tuple[Any, Any], list[tuple[str, str]]] = {}
    for row in table.itertuples():
        sentences.setdefault((row.metric, row.outcome), []).append(_sentence(study, row))
    ladders = [Ladder(*view, steps) for view, steps in sentences.items()]
    choice = metric_choice("Metric", metrics, study.headline)
    choices = {"ladder": choice._replace(argument="metric", follows="metric")}
    return Content({"gap": _waterfall(study, table)}, choices=choices, facts={"ladders": ladders})


def _step(step: str) -> tuple[str, str]:
    cause = CAUSE_NAMES.get(step, step.replace("_", " "))
    return STEPS.get(step, (cause[:1].upper() + cause[1:], f"Allowing for {cause}"))


def _sentence(study: Study, row: Any) -> tuple[str, str]:
    name, condition = _step(row.step)
    condition, tau = condition.format(outcome=study.outcomes[row.outcome]), TAU(row.kendall_tau)
    if row.step == "objective" and row.outcome == "ctr":
        return name, "The outcome is CTR itself, so there is nothing left to change."
    if isnan(row.change):
        return name, f"{condition}, agreement is {tau}."
    if abs(row.change) < 0.005:
        start, doubt = f"{condition}, agreement stays at {tau}", ""
    else:
        move = "rises" if row.change > 0 else "falls"
        start = f"{condition}, agreement {move} from {TAU(row.kendall_tau - row.change)} to {tau}"
        doubt = ", which could be chance" if row.low <= 0 <= row.high else ""
    change = with_interval(row.change, row.low, row.high, CHANGE)
    return name, f"{start}: a change of {change}{doubt}."


def _waterfall(study: Study, table: pd.DataFrame) -> Chart:
    level = table["step"] == "logged"
    start = (table["kendall_tau"] - table["change"]).mask(level, 0)
    figure = table["change"].map(CHANGE).mask(level, table["kendall_tau"].map(TAU))
    frame = table[["metric", "outcome"]].assign(
        place=table.groupby(["metric", "outcome"]).cumcount(),
        label=[
            f"{_step(step)[0]}  {text}" for step, text in zip(table["step"], figure, strict=True)
        ],
        series=np.select([level, table["change"] >= 0], list(_COLOURS)[:2], "Lost"),
        start=start,
        value=table["kendall_tau"],
        low=(start + table["low"]).clip(-1, 1),
        high=(start + table["high"]).clip(-1, 1),
    )
    x = marks.amount(
        "value", f"Agreement with {study.true} {word('outcome')} (tau)", ".1f", zero=True
    )
    y, colour = marks.rows(), marks.by_series(_COLOURS) | {"legend": None}
    tooltip = [
        {"field": "label", "title": "Step"},
        {"field": "value", "type": "quantitative", "title": "Agreement after it", "format": ".2f"},
    ]
    bar = {"type": "bar", "size": 24, "opacity": 0.85}
    whisker = {"type": "rule", "color": marks.INK, "opacity": 0.6}
    tick = {"type": "tick", "color": marks.INK, "size": 32, "thickness": 2, "opacity": 1}
    spec = marks.layers(
        "steps",
        {"step": 46},
        marks.zero_line("x"),
        marks.layer(bar, x=x, x2={"field": "start"}, y=y, color=colour, tooltip=tooltip),
        marks.layer(whisker, x=x | {"field": "low"}, x2={"field": "high"}, y=y),
        marks.layer(tick, x=x, y=y),
    )
    cut = " They bound each change, and are cut off at ±1." * (study.worlds > 1)
    return Chart(
        f"From {word('ladder')} to {study.true} {word('outcome')}, one cause at a time",
        f"Every step after the first is privileged. {study.agreement_intervals}{cut}",
        spec,
        {"steps": Dataset(frame, {"metric": "ladder", "outcome": "outcome"})},
        "There is no gap to explain: that takes two ordinary candidates that differ "
        f"on {word('outcome')}.",
    )
