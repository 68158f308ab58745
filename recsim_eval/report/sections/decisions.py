"""The A/B test's tables: lifts, ship decisions, planning and interleaving."""

from math import inf

import pandas as pd

from recsim_eval.core.wording import p_value
from recsim_eval.report.cells import (
    COUNT,
    LIFT,
    RATE,
    SHARE,
    candidate_cell,
    heading,
    lift_cell,
    number,
)
from recsim_eval.report.parts import Content, HtmlCell, HtmlTable
from recsim_eval.report.sections.abtest import overall_lifts
from recsim_eval.report.study import MEAN, Study

_LIFT = ("value", "low", "high", "rough")
_DECISIONS = ("ship", "inconclusive", "do not ship")
_TIMES = "{:,.1f}×".format
_PLANNING = {
    "detectable_lift_adjusted": ("Smallest lift it can see", SHARE),
    "users_needed": ("Users needed", COUNT),
    "days_needed": ("Days needed", COUNT),
    "power": ("Power", RATE),
    "wrong_sign": ("Chance of the wrong sign", RATE),
    "exaggeration": ("Exaggeration if significant", _TIMES),
    "wrong_winner": ("Chance of the wrong winner", RATE),
}
_PRIVILEGED = ("power", "wrong_sign", "exaggeration", "wrong_winner")
_INTERLEAVING = {
    "true_ctr_lift": ("True CTR lift", LIFT),
    "users_needed": ("Users needed", COUNT),
    "ab_users_needed": ("Users an A/B test needs", COUNT),
    "sensitivity_ratio": ("Sensitivity", _TIMES),
}


def section(study: Study) -> Content:
    makers = {"decisions": _decisions, "planning": _planning, "interleaving": _interleaving}
    tables = {name: make(study) for name, make in makers.items() if name in study.tables}
    return Content(tables=tables | {"lifts": _lifts(study)})


def _lifts(study: Study) -> list[HtmlTable]:
    online = study.tables["online"]
    tested = online[online["source"] == "abtest"]
    keys = zip(tested["replicate"].astype(str), tested["outcome"], tested["candidate"], strict=True)
    p_values = dict(zip(keys, tested["p_adjusted"], strict=True))
    tables = []
    for (outcome, test), group in overall_lifts(study).groupby(["outcome", "test"], sort=False):
        lifts = {
            (row["candidate"], row["source"]): lift_cell(*(row[key] for key in _LIFT))
            for row in group.to_dict("records")
        }
        header = [*heading("Candidate", "A/B lift"), HtmlCell("True lift", tags=["privileged"])]
        rows = {
            name: [candidate_cell(study.cast[name]), lifts[name, "abtest"], lifts[name, "truth"]]
            for name in group["candidate"].unique()
        }
        if test != MEAN:
            header.append(HtmlCell("Adjusted p"))
            for name, row in rows.items():
                row.append(number(p_value, p_values[str(test), outcome, name]))
        tables.append(
            HtmlTable(header, list(rows.values()), {"outcome": str(outcome), "test": str(test)})
        )
    return tables


def _decisions(study: Study) -> list[HtmlTable]:
    return [
        (_tally if test == MEAN else _reasons)(study, rows)._replace(when={"test": test})
        for test, rows in study.each_test(study.tables["decisions"])
    ]


def _tally(study: Study, table: pd.DataFrame) -> HtmlTable:
    decisions = list(dict.fromkeys([*_DECISIONS, *table["decision"]]))
    counts = pd.crosstab(table["candidate"], table["decision"]).reindex(
        index=table["candidate"].unique(), columns=decisions, fill_value=0
    )
    rows = [
        [
            candidate_cell(study.cast[str(name)]),
            *(HtmlCell(f"{n} of {study.worlds}", value=n) for n in row),
        ]
        for name, row in counts.sort_values(
            ["ship", "inconclusive"], ascending=False, kind="stable"
        ).iterrows()
    ]
    return HtmlTable(heading("Candidate", *decisions), rows)


def _reasons(study: Study, table: pd.DataFrame) -> HtmlTable:
    rows = [
        [
            candidate_cell(study.cast[row["candidate"]]),
            HtmlCell(row["decision"]),
            HtmlCell(row["reason"]),
        ]
        for row in table.to_dict("records")
    ]
    return HtmlTable(heading("Candidate", "Decision", "Reason"), rows)


def _planning(study: Study) -> list[HtmlTable]:
    table = study.tables["planning"]
    # A test that no number of days would satisfy counts as the longest, not as missing.
    table = table.assign(days_needed=table["days_needed"].fillna(inf))
    header = [HtmlCell("Candidate")] + [
        HtmlCell(title, tags=["privileged"] * (column in _PRIVILEGED))
        for column, (title, _) in _PLANNING.items()
    ]
    tables = []
    for test, worlds in study.each_test(table):
        for outcome, group in worlds.groupby("outcome"):
            medians = group.groupby("candidate", sort=False)[list(_PLANNING)].median()
            rows = [
                [candidate_cell(study.cast[str(name)])]
                + [number(form, row[column]) for column, (_, form) in _PLANNING.items()]
                for name, row in medians.iterrows()
            ]
            tables.append(HtmlTable(header, rows, {"outcome": str(outcome), "test": test}))
    return tables


def _interleaving(study: Study) -> list[HtmlTable]:
    table = study.tables["interleaving"]
    wins = study.by_test(table, ["candidate"], "preference", (-1, 1))
    header = [HtmlCell("Candidate"), HtmlCell("Net wins per slate")] + [
        HtmlCell(title, tags=["privileged"] * (column != "users_needed"))
        for column, (title, _) in _INTERLEAVING.items()
    ]
    tables = []
    for test, worlds in study.each_test(table):
        medians = worlds.groupby("candidate")[list(_INTERLEAVING)].median().to_dict("index")
        rows = [
            [
                candidate_cell(study.cast[row["candidate"]]),
                number("{:+z.3f}".format, row["value"], row["low"], row["high"]),
                *(
                    number(form, medians[row["candidate"]][column])
                    for column, (_, form) in _INTERLEAVING.items()
                ),
            ]
            for row in wins[wins["test"] == test].to_dict("records")
        ]
        tables.append(HtmlTable(header, rows, {"test": test}))
    return tables
