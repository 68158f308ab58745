"""The A/B test beside the truth: lifts, retention, and lifts by day and by segment."""

import pandas as pd

from recsim_eval.report import marks
from recsim_eval.report.cells import TOO_FEW
from recsim_eval.report.parts import Chart, Choice, Content, Feed, word
from recsim_eval.report.study import Study

_OUTCOME, _ARM, _TEST = word("outcome"), word("arm"), word("test")
_SOURCES = {"abtest": "A/B test", "truth": "Truth (privileged)"}
_ROUGH = "A hollow dot rests on few events, so it is rough."
_OF_ONE_ARM = {"outcome": "outcome", "candidate": "arm", "test": "test"}


def section(study: Study) -> Content:
    charts = {"lifts": _lifts(study), "retention": _retention(study)}
    banded = Choice("Candidate", study.labels, study.control, argument="candidate", follows="focus")
    choices = {
        "test": Choice("Show", study.tests, next(iter(study.tests)), argument="replicate"),
        "banded": banded,
    }
    if arms := {name: label for name, label in study.labels.items() if name != study.control}:
        first = next(name for name in (study.leader, *arms) if name in arms)
        choices["arm"] = banded._replace(options=arms, default=str(first))
        makers = {"lift_by_day": _by_day, "lift_by_segment": _by_segment}
        charts |= {name: make(study) for name, make in makers.items() if name in study.tables}
    return Content(charts, choices=choices)


def overall_lifts(study: Study) -> pd.DataFrame:
    online = study.tables["online"]
    treated = online[online["candidate"] != study.control]
    return study.lifts(treated, ["outcome", "source", "candidate"])


def _plotted(study: Study, lifts: pd.DataFrame, views: list[str]) -> pd.DataFrame:
    """Rows with no lift stay, to be named as such, unless their whole view has none."""
    lifts = lifts[lifts.groupby(views)["value"].transform("count") > 0]
    return lifts.assign(label=lifts["candidate"].map(study.labels))


def _lifts(study: Study) -> Chart:
    frame = _plotted(study, overall_lifts(study), ["outcome", "test"])
    truth = frame["value"].where(frame["source"] == "truth")
    place = -truth.groupby([frame["outcome"], frame["test"], frame["label"]]).transform("max")
    frame = frame.assign(place=place.fillna(1), series=frame["source"].map(_SOURCES))
    x = marks.amount("value", f"Lift in {_OUTCOME}", "+.1~%", zero=True)
    colour = marks.by_candidate(study.cast, "color", legend=False)
    paints = {_SOURCES["abtest"]: colour, _SOURCES["truth"]: {"value": marks.INK}}
    untold = marks.in_words(TOO_FEW.text, marks.rows())
    untold["transform"].append({"filter": "datum.source === 'abtest'"})
    untold["mark"]["dy"] = -7
    parts = [marks.zero_line("x"), *marks.paired(x, paints, "+.1%"), untold]
    return Chart(
        f"Lift in {_OUTCOME} over {study.labels[study.control]}, {_TEST}",
        f"{study.test_intervals} {_ROUGH}",
        marks.layers("lifts", {"step": 30}, *parts),
        {"lifts": Feed(frame.drop(columns="candidate"), {"outcome": "outcome", "test": "test"})},
        f"No lift can be measured: the control has no {_OUTCOME} or too few to tell, "
        "or there is no other candidate.",
    )


def _retention(study: Study) -> Chart:
    curves = study.by_test(study.table("retention"), ["candidate", "day"], "value", (0, 1))
    frame = study.labelled(curves).drop(columns="worlds", errors="ignore")
    x, y = (
        marks.steps("day", "Day of the test"),
        marks.amount("value", "Users who visit that day", ".0%"),
    )
    colour = marks.by_candidate(study.cast, "color")
    tooltip = marks.tips({"label": "Candidate", "day": "Day"}, "Share", ".1%")
    band, line, dots = marks.line_and_band(x, y, colour, tooltip)
    band["data"] = {"name": "band"}
    line["mark"]["strokeWidth"] = 1.5
    dots["encoding"]["shape"] = marks.by_candidate(study.cast, "shape")
    for part in (line, dots):
        part["encoding"]["opacity"] = marks.FADE
    banded = Feed(frame, {"test": "test", "candidate": "banded"}, optional=True)
    return Chart(
        f"Retention in each arm of the A/B test, {_TEST}",
        f"The band is for {word('banded')}. {study.test_intervals}",
        marks.layers("curves", 290, band, line, dots),
        {"curves": Feed(frame, {"test": "test"}), "band": banded},
        keyed=True,
    )


def _of_one_arm(study: Study, name: str, key: str) -> Feed:
    lifts = study.lifts(study.table(name), ["outcome", "candidate", key])
    frame = _plotted(study, lifts, list(_OF_ONE_ARM))
    return Feed(frame.assign(place=pd.factorize(frame[key])[0]), _OF_ONE_ARM)


def _no_lift(study: Study) -> str:
    return (
        f"Too few to tell: a lift needs enough {_OUTCOME} both in {_ARM} and in the control, "
        f"{study.labels[study.control]}."
    )


def _by_day(study: Study) -> Chart:
    x, y = (
        marks.steps("day", "Day of the test"),
        marks.amount("value", "Lift on that day", "+.1~%", zero=True),
    )
    colour = marks.by_candidate(study.cast, "color", legend=False)
    curve = marks.line_and_band(x, y, colour, marks.tips({"day": "Day"}, "Lift", "+.1%"))
    marks.hollow_if("rough", curve[-1])
    return Chart(
        f"A/B lift of {_ARM} in {_OUTCOME}, by day, {_TEST}",
        f"{study.test_intervals} {_ROUGH} A day with no dot has too few to tell.",
        marks.layers("rows", 200, marks.zero_line("y"), *curve),
        {"rows": _of_one_arm(study, "lift_by_day", "day")},
        _no_lift(study),
    )


def _by_segment(study: Study) -> Chart:
    x = marks.amount("value", "Lift in the segment", "+.1~%", zero=True)
    colour = marks.by_candidate(study.cast, "color", legend=False)
    tooltip = marks.tips({"segment": "Segment"}, "Lift", "+.1%")
    dots = marks.dots_and_whiskers(x, marks.rows("segment"), colour, tooltip)
    marks.hollow_if("rough", dots[-1])
    untold = marks.in_words(TOO_FEW.text, marks.rows("segment"))
    return Chart(
        f"A/B lift of {_ARM} in {_OUTCOME}, by segment, {_TEST}",
        f"Segments are fixed before the test. {study.test_intervals} {_ROUGH}",
        marks.layers("rows", 200, marks.zero_line("x"), *dots, untold),
        {"rows": _of_one_arm(study, "lift_by_segment", "segment")},
        _no_lift(study),
    )
