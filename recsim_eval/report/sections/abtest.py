"""The A/B test beside the truth: lifts, retention, decisions, planning, interleaving and sales."""

from math import inf, nan

import pandas as pd

from recsim_eval.core.wording import p_value
from recsim_eval.report import cells, marks
from recsim_eval.report.cells import (
    COUNT,
    LIFT,
    RATE,
    SHARE,
    TOO_FEW,
    figure,
    privileged,
    tables_of,
)
from recsim_eval.report.parts import Chart, Choice, Content, Dataset, HtmlCell, HtmlTable, word
from recsim_eval.report.study import MEAN, Study
from recsim_eval.studies.means import ESTIMATE

_OUTCOME, _ARM, _TEST = word("outcome"), word("arm"), word("test")
_ROUGH = f"A hollow dot rests on few events, so it is rough. {marks.CUT_OFF}"
_OF_ONE_ARM = {"outcome": "outcome", "candidate": "arm", "test": "test"}
_DECISIONS = ("ship", "inconclusive", "do not ship")
_TIMES = "{:,.1f}×".format
_PLANNING = {
    "detectable_lift_adjusted": ("Smallest lift it can see", SHARE),
    "users_needed": ("Users needed", COUNT),
    "days_needed": ("Days needed", COUNT),
    "power": (privileged("Power"), RATE),
    "wrong_sign": (privileged("Chance of the wrong sign"), RATE),
    "exaggeration": (privileged("Exaggeration if significant"), _TIMES),
    "wrong_winner": (privileged("Chance of the wrong winner"), RATE),
}
_INTERLEAVING = {
    "true_ctr_lift": (privileged("CTR lift"), LIFT),
    "users_needed": ("Users needed", COUNT),
    "ab_users_needed": (privileged("Users an A/B test needs"), COUNT),
    "sensitivity_ratio": (privileged("Sensitivity"), _TIMES),
}


def section(study: Study) -> Content:
    return _charts(study) | _tables(study)


def _charts(study: Study) -> Content:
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


def _plotted(study: Study, lifts: pd.DataFrame, views: list[str]) -> pd.DataFrame:
    """Rows with no lift stay, to be named as such, unless their whole view has none."""
    lifts = lifts[lifts.groupby(views)["value"].transform("count") > 0]
    return marks.within_reach(lifts, views).assign(label=lifts["candidate"].map(study.labels))


def _lifts(study: Study) -> Chart:
    frame = _plotted(study, study.overall_lifts, ["outcome", "test"])
    sources = {"abtest": "A/B test", "truth": f"{study.true.capitalize()} lift (privileged)"}
    truth = frame["value"].where(frame["source"] == "truth")
    place = -truth.groupby([frame["outcome"], frame["test"], frame["label"]]).transform("max")
    frame = frame.assign(place=place.fillna(1), series=frame["source"].map(sources))
    x = marks.amount("value", f"Lift in {_OUTCOME}", "+.1~%", zero=True)
    colour = marks.by_candidate(study.candidates, "color", legend=False)
    paints = {sources["abtest"]: colour, sources["truth"]: {"value": marks.INK}}
    untold = marks.in_words(TOO_FEW.text, marks.rows())
    untold["transform"].append({"filter": "datum.source === 'abtest'"})
    untold["mark"]["dy"] = -7
    estimates = marks.paired(x, paints, "+.1%")
    for whiskers in estimates[::2]:
        marks.cut_off(whiskers)
    parts = [marks.zero_line("x"), *estimates, untold]
    return Chart(
        f"Lift in {_OUTCOME} over {study.labels[study.control]}, {_TEST}",
        f"{study.test_intervals} {_ROUGH}",
        marks.layers("lifts", {"step": 30}, *parts),
        {"lifts": Dataset(frame.drop(columns="candidate"), {"outcome": "outcome", "test": "test"})},
        f"No lift can be measured: the control has no {_OUTCOME} or too few to tell, "
        "or there is no other candidate.",
    )


def _retention(study: Study) -> Chart:
    curves = study.by_test(study.table("retention"), ["candidate", "day"], "value", (0, 1))
    frame = study.labelled(curves).drop(columns="worlds", errors="ignore")
    x = marks.steps("day", "Day of the test")
    y = marks.amount("value", "Users who visit that day", ".0%")
    colour = marks.by_candidate(study.candidates, "color")
    tooltip = marks.tips({"label": "Candidate", "day": "Day"}, "Share", ".1%")
    band, line, dots = marks.line_and_band(x, y, colour, tooltip)
    band["data"] = {"name": "band"}
    line["mark"]["strokeWidth"] = 1.5
    dots["encoding"]["shape"] = marks.by_candidate(study.candidates, "shape")
    for part in (line, dots):
        part["encoding"]["opacity"] = marks.FADE
    banded = Dataset(frame, {"test": "test", "candidate": "banded"}, optional=True)
    return Chart(
        f"Retention in each arm of the A/B test, {_TEST}",
        f"The band is for {word('banded')}. {study.test_intervals}",
        marks.layers("curves", 290, band, line, dots),
        {"curves": Dataset(frame, {"test": "test"}), "band": banded},
        keyed=True,
    )


def _of_one_arm(study: Study, name: str, key: str) -> Dataset:
    lifts = study.lifts(study.table(name), ["outcome", "candidate", key])
    frame = _plotted(study, lifts, list(_OF_ONE_ARM))
    return Dataset(frame.assign(place=pd.factorize(frame[key])[0]), _OF_ONE_ARM)


def _no_lift(study: Study) -> str:
    return (
        f"Too few to tell: a lift needs enough {_OUTCOME} both in {_ARM} and in the control, "
        f"{study.labels[study.control]}."
    )


def _by_day(study: Study) -> Chart:
    x = marks.steps("day", "Day of the test")
    y = marks.amount("value", "Lift on that day", "+.1~%", zero=True)
    colour = marks.by_candidate(study.candidates, "color", legend=False)
    curve = marks.line_and_band(x, y, colour, marks.tips({"day": "Day"}, "Lift", "+.1%"))
    marks.cut_off(curve[0])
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
    colour = marks.by_candidate(study.candidates, "color", legend=False)
    tooltip = marks.tips({"segment": "Segment"}, "Lift", "+.1%")
    dots = marks.dots_and_whiskers(x, marks.rows("segment"), colour, tooltip)
    marks.cut_off(dots[0])
    marks.hollow_if("rough", dots[-1])
    untold = marks.in_words(TOO_FEW.text, marks.rows("segment"))
    return Chart(
        f"A/B lift of {_ARM} in {_OUTCOME}, by segment, {_TEST}",
        f"Segments are fixed before the test. {study.test_intervals} {_ROUGH}",
        marks.layers("rows", 200, marks.zero_line("x"), *dots, untold),
        {"rows": _of_one_arm(study, "lift_by_segment", "segment")},
        _no_lift(study),
    )


def _tables(study: Study) -> Content:
    makers = {"decisions": _decisions, "planning": _planning, "interleaving": _interleaving}
    tables = {name: make(study) for name, make in makers.items() if name in study.tables}
    if "incrementality" in study.tables:
        tables["sales"] = _sales(study)
    return Content(tables=tables | {"lifts": _lift_tables(study)})


def _lift_tables(study: Study) -> list[HtmlTable]:
    def lift(suffix: str) -> cells.Column:
        return lambda row: cells.lift_cell(*(row[key + suffix] for key in (*ESTIMATE, "rough")))

    keys, lifts = ["outcome", "test", "candidate"], study.overall_lifts
    tested, truth = (lifts[lifts["source"] == source] for source in ("abtest", "truth"))
    both = tested.merge(truth, on=keys, suffixes=("", "_true"))
    layout = {
        "Candidate": study.candidate,
        "A/B lift": lift(""),
        privileged(f"{study.true.capitalize()} lift"): lift("_true"),
    }
    p_values = study.in_each_test("online").query("source == 'abtest'")[[*keys, "p_adjusted"]]
    alone = both[both["test"] != MEAN].merge(p_values, on=keys)
    return [
        *tables_of(both[both["test"] == MEAN], layout, *keys[:2]),
        *tables_of(alone, layout | {"Adjusted p": figure(p_value, "p_adjusted")}, *keys[:2]),
    ]


def _decisions(study: Study) -> list[HtmlTable]:
    """A tally over the worlds, and the reasons in each."""

    def count(decision: str) -> cells.Column:
        return lambda row: HtmlCell(f"{row[decision]} of {study.worlds}", value=row[decision])

    rows, name = study.in_each_test("decisions"), {"Candidate": study.candidate}
    is_mean = rows["test"] == MEAN
    tally = rows.assign(**{decision: rows["decision"] == decision for decision in _DECISIONS})
    tally = tally[is_mean].groupby(["test", "candidate"], sort=False)[list(_DECISIONS)].sum()
    tally = tally.sort_values(["ship", "inconclusive"], ascending=False, kind="stable")
    reasons = {"Decision": cells.text("decision"), "Reason": cells.text("reason")}
    return [
        *tables_of(tally.reset_index(), name | {one: count(one) for one in _DECISIONS}, "test"),
        *tables_of(rows[~is_mean], name | reasons, "test"),
    ]


def _planning(study: Study) -> list[HtmlTable]:
    # A test that no number of days would satisfy counts as the longest, not as missing.
    table = study.in_each_test("planning").fillna({"days_needed": inf})
    medians = table.groupby(["outcome", "test", "candidate"], sort=False)[list(_PLANNING)].median()
    layout = {title: figure(form, column) for column, (title, form) in _PLANNING.items()}
    layout = {"Candidate": study.candidate} | layout
    return tables_of(medians.reset_index(), layout, "outcome", "test")


def _interleaving(study: Study) -> list[HtmlTable]:
    wins = study.by_test(study.tables["interleaving"], ["candidate"], "preference", (-1, 1))
    keys = ["test", "candidate"]
    medians = study.in_each_test("interleaving").groupby(keys)[list(_INTERLEAVING)].median()
    layout = {
        "Candidate": study.candidate,
        "Net wins per slate": figure("{:+z.3f}".format, *ESTIMATE),
        **{title: figure(form, column) for column, (title, form) in _INTERLEAVING.items()},
    }
    return tables_of(wins.join(medians, on=keys), layout, "test")


def _sales(study: Study) -> list[HtmlTable]:
    def means(column: str, least: float) -> pd.DataFrame:
        keys = ["outcome", "candidate"]
        found = study.by_test(study.tables["incrementality"], keys, column, (least, inf))
        return found.set_index(["test", *keys])

    ratios = means("overstatement", -1)
    if "worlds" in ratios:  # A mean of only the worlds that bound the ratio would be too low.
        ratios.loc[ratios["worlds"] < study.worlds, ESTIMATE] = nan
    others = means("incremental", -inf).add_prefix("true_"), ratios.add_prefix("ratio_")
    sales, tables = means("attributed", 0).join(list(others)).reset_index(), []
    for outcome in study.outcomes:
        shown, noun = ("revenue",) * 2 if outcome == "revenue" else ("conversion", "conversions")
        rows, unit = sales[sales["outcome"] == shown], "per assigned user"
        amount = cells.four_figures(rows["value"])
        layout = {
            "Candidate": study.candidate,
            HtmlCell(f"Attributed {noun}", unit): figure(amount, *ESTIMATE),
            privileged(f"Incremental {noun}", unit): figure(amount, *_prefixed("true_")),
            privileged("Overstated by"): figure(LIFT, *_prefixed("ratio_")),
        }
        tables += tables_of(rows.assign(outcome=outcome), layout, "outcome", "test")
    return tables


def _prefixed(prefix: str) -> list[str]:
    return [prefix + name for name in ESTIMATE]
