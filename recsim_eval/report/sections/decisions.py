"""The A/B test's tables: lifts, ship decisions, planning and interleaving."""

from math import inf

import pandas as pd

from recsim_eval.core.wording import p_value
from recsim_eval.report.cells import COUNT, LIFT, RATE, SHARE, candidate_cell, heading, number
from recsim_eval.report.parts import Cell, Content, Table
from recsim_eval.report.sections.abtest import MEAN, lifts_by_test
from recsim_eval.report.study import Study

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


def section(study: Study) -> Content:
    makers = {"decisions": _decisions, "planning": _planning, "interleaving": _interleaving}
    tables = {name: make(study) for name, make in makers.items() if name in study.tables}
    return Content(tables=tables | {"lifts": _lifts(study)})


def _lifts(study: Study) -> list[Table]:
    online = study.tables["online"]
    tested = online[(online["source"] == "abtest") & online["replicate"].isin(study.single_tests)]
    keys = zip(tested["replicate"].astype(str), tested["outcome"], tested["candidate"], strict=True)
    p_values = dict(zip(keys, tested["p_adjusted"], strict=True))
    tables = []
    for (outcome, test), group in lifts_by_test(study).groupby(["outcome", "test"], sort=False):
        lifts = {
            (row["candidate"], row["source"]): number(LIFT, row["value"], row["low"], row["high"])
            for row in group.to_dict("records")
        }
        header = [*heading("Candidate", "A/B lift"), Cell("True lift", tags=["privileged"])]
        rows = {
            name: [candidate_cell(study.cast[name]), lifts[name, "abtest"], lifts[name, "truth"]]
            for name in group["candidate"].unique()
        }
        if test != MEAN:
            header.append(Cell("Adjusted p"))
            for name, row in rows.items():
                row.append(number(p_value, p_values[str(test), outcome, name]))
        tables.append(
            Table(header, list(rows.values()), {"outcome": str(outcome), "test": str(test)})
        )
    return tables


def _decisions(study: Study) -> list[Table]:
    table = study.tables["decisions"]
    counts = pd.crosstab(table["candidate"], table["decision"]).reindex(
        index=table["candidate"].unique(), columns=list(_DECISIONS), fill_value=0
    )
    rows = [
        [
            candidate_cell(study.cast[str(name)]),
            *(Cell(f"{n} of {study.worlds}", value=n) for n in row),
        ]
        for name, row in counts.sort_values(
            ["ship", "inconclusive"], ascending=False, kind="stable"
        ).iterrows()
    ]
    tables = [Table(heading("Candidate", *_DECISIONS), rows, {"test": MEAN})]
    for index in study.single_tests:
        rows = [
            [
                candidate_cell(study.cast[row["candidate"]]),
                Cell(row["decision"]),
                Cell(row["reason"]),
            ]
            for row in table[table["replicate"] == index].to_dict("records")
        ]
        tables.append(Table(heading("Candidate", "Decision", "Reason"), rows, {"test": str(index)}))
    return tables


def _planning(study: Study) -> list[Table]:
    table = study.tables["planning"]
    # A test that no number of days would satisfy counts as the longest, not as missing.
    table = table.assign(days_needed=table["days_needed"].fillna(inf))
    header = [Cell("Candidate")] + [
        Cell(title, tags=["privileged"] * (column in _PRIVILEGED))
        for column, (title, _) in _PLANNING.items()
    ]
    tables = []
    for outcome, group in table.groupby("outcome"):
        medians = group.groupby("candidate", sort=False)[list(_PLANNING)].median()
        rows = [
            [candidate_cell(study.cast[str(name)])]
            + [number(form, row[column]) for column, (_, form) in _PLANNING.items()]
            for name, row in medians.iterrows()
        ]
        tables.append(Table(header, rows, {"outcome": str(outcome)}))
    return tables


def _interleaving(study: Study) -> list[Table]:
    table = study.tables["interleaving"]
    groups = table.groupby("candidate", sort=False)
    medians = groups[
        ["true_ctr_lift", "users_needed", "ab_users_needed", "sensitivity_ratio"]
    ].median()
    forms = (LIFT, COUNT, COUNT, _TIMES)
    rows = [
        [
            candidate_cell(study.cast[row["candidate"]]),
            number("{:+z.3f}".format, row["value"], row["low"], row["high"]),
            *map(number, forms, medians.loc[row["candidate"]]),
        ]
        for row in study.mean(table, ["candidate"], "preference", (-1, 1)).to_dict("records")
    ]
    header = [
        *heading("Candidate", "Net wins per slate"),
        Cell("True CTR lift", tags=["privileged"]),
        Cell("Users needed"),
        Cell("Users an A/B test needs", tags=["privileged"]),
        Cell("Sensitivity", tags=["privileged"]),
    ]
    return [Table(header, rows)]
