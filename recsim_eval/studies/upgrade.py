"""Gives a study or a sweep that an earlier release saved what today's results hold.

It only adds tables, columns and keys of the summary, so whatever was stored stays as it was.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from recsim_eval.core.wording import OUTCOME_NAMES, percent, with_interval
from recsim_eval.results.contents import Contents, gather
from recsim_eval.studies.evidence import RUNGS, compare_with_reality, evidence, no_advice
from recsim_eval.studies.means import means_table
from recsim_eval.studies.scoring import Record
from recsim_eval.studies.verdict import reality_by_metric


def upgraded(results: Contents) -> Contents:
    kind = results.manifest["kind"]
    if kind == "log":
        return results
    if "evidence" not in results.summary:
        # It speaks of its headline metric alone, names no rung, and gives its warnings no codes.
        rung = _evidence(results.config["world"].get("fitted"))
        added = (_sweep if kind == "sweep" else _study)(results, rung)
        results = replace(results, summary=results.summary | {"evidence": rung} | added)
    return _with_means(results) if kind == "study" and "means" not in results.tables else results


def _with_means(results: Contents) -> Contents:
    tables, summary = dict(results.tables), results.summary
    for name in {"online", "lift_by_day", "lift_by_segment"} & tables.keys():
        if "warning_codes" not in (table := tables[name]):
            # Few events were then the only thing that a lift with an interval had a note on.
            codes = np.where(table["note"] == "", "", "few_events")
            tables[name] = table.assign(warning_codes=codes)
    if "judged_per" not in tables["metrics"]:
        estimated = set(tables["estimators"]["metric"] if "estimators" in tables else ())
        units = np.where(tables["metrics"]["metric"].isin(estimated), "request", "user")
        tables["metrics"] = tables["metrics"].assign(judged_per=units)
    tables["means"] = means_table(tables, RUNGS[summary["evidence"]["rung"]].draws, {})
    reality = {}
    if "real_offline" in tables:
        ordinary = list(tables["candidates"].query("role == 'ordinary'")["candidate"])
        reality = compare_with_reality(tables["real_offline"], tables["means"], ordinary)
    typed = gather("study", tables, {})
    return Contents(
        results.manifest | {"tables": typed.manifest["tables"]},
        results.config,
        typed.tables,
        summary | {"reality_by_metric": reality_by_metric(reality)},
    )


def _evidence(fitted: Record | None) -> Record:
    if not fitted:
        return evidence("invented", ())
    # No log records what a recommender does to sessions and returns.
    sold = any(check["statistic"] == "conversions per click" for check in fitted.get("checks", ()))
    sales = [] if sold else ["conversion", "revenue"]
    return evidence("calibrated", [*sales, "session_length", "retention"])


def _closed(sentences: list[str], outcome: str, rung: Record) -> list[str]:
    said = [no_advice(outcome)] if outcome in rung["unrecorded"] else sentences
    return [*said, rung["sentence"]]


def _study(results: Contents, rung: Record) -> Record:
    summary, outcomes = results.summary, {}
    for outcome, rows in results.tables["agreement"].groupby("outcome", sort=False):
        found = summary["outcomes"][outcome]
        views = {row.metric: _view(summary, row) for row in rows.itertuples()}
        cost = found["cost"] and {k: v and min(v, 1) for k, v in found["cost"].items()}
        views[summary["headline_metric"]] |= {
            "verdict": found["verdict"],
            "cost": cost and cost | {"over": "over users"},
            "gap": found["gap"],
        }
        for view in views.values():
            view["verdict"] = _closed(view["verdict"], str(outcome), rung)
        trust = found["trust"] and found["trust"] | {"switch": True, "compared": len(views)}
        outcomes[outcome] = found | {"by_metric": views, "trust": trust}
    return {"upgraded_outcomes": outcomes, "warning_codes": _warning_codes(results)}


def _view(summary: Record, row: Any) -> Record:
    """One metric on one outcome, from their row of the agreement table."""
    pick, outcome = summary["offline_winners"].get(row.metric), OUTCOME_NAMES[row.outcome]
    picking = f"Offline, {row.metric} " + (f"picks {pick}" if pick else "has no single pick")
    cost = None
    if pd.notna(row.regret):
        ends = {"value": row.regret, "low": row.regret_low, "high": row.regret_high}
        cost = {key: None if pd.isna(end) else end for key, end in ends.items()}
        cost["over"] = "shipping its pick in each world"
        picking += (
            f"; trusting it world by world would have cost {percent(row.regret)} of {outcome}"
        )
    order = [f"Its order agrees with the truth's at tau {_tau(row)}."] * pd.notna(row.kendall_tau)
    winner = summary["outcomes"][row.outcome]["verdict"][0]
    verdict = [winner, f"{picking}.", *order]
    return {"verdict": verdict, "picks": [pick] * bool(pick), "cost": cost, "gap": None}


def _tau(row: Any) -> str:
    return with_interval(row.kendall_tau, row.low, row.high, "{:z.2f}".format)


def _warning_codes(results: Contents) -> list[str]:
    """Only one warning was about the primary outcome, and at most two others came before it."""
    summary = results.summary
    codes = ["other"] * len(summary["warnings"])
    trust = summary["outcomes"][summary["primary_outcome"]]["trust"]
    if trust and trust["level_with"]:
        ordinary = int((results.tables["candidates"]["role"] == "ordinary").sum())
        codes[(ordinary < 5) + (results.config["replicates"] < 3)] = "best_of_many"
    return codes


def _sweep(results: Contents, rung: Record) -> Record:
    summary, table = results.summary, results.tables.get("agreement")
    views: Record = {}
    for (outcome, metric), rows in () if table is None else table.groupby(["outcome", "metric"]):
        stored = (outcome, metric) == (summary["primary_outcome"], summary["headline_metric"])
        verdict = summary["verdict"] if stored else [_range(rows)]
        views.setdefault(str(outcome), {})[metric] = {
            "verdict": _closed(verdict, str(outcome), rung)
        }
    return {"by_view": views, "warning_codes": ["of_primary"] * len(summary["warnings"])}


def _range(rows: pd.DataFrame) -> str:
    cells: list[Any] = sorted(
        (row for row in rows.itertuples() if pd.notna(row.kendall_tau)),
        key=lambda row: row.kendall_tau,
    )
    subject = f"{rows['metric'].iloc[0]} with true {OUTCOME_NAMES[rows['outcome'].iloc[0]]}"
    if not cells:
        return f"No cell can measure the agreement of {subject}."
    low, high = (f"{_tau(row)} in cell {row.cell}" for row in (cells[0], cells[-1]))
    span = f"runs from {low} to {high}" if len(cells) > 1 else f"is {low}"
    return f"The agreement of {subject}, as Kendall's tau, {span}."
