"""A sweep's result: the cells' tables stacked, and a verdict on how agreement moves across them."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import isnan
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.core.estimate import Estimate
from recsim_eval.core.notices import Notice
from recsim_eval.core.wording import OUTCOME_NAMES, listing, percent, span, with_interval
from recsim_eval.results.contents import Contents, gather
from recsim_eval.results.verdict import warnings_and_codes
from recsim_eval.studies.agreement import Measurements, kendall_tau, mean_tau, shortlist_outcome
from recsim_eval.studies.evidence import RUNGS, evidence, no_advice
from recsim_eval.studies.findings import USABLE_CEILING
from recsim_eval.studies.means import has_code, over_replicates
from recsim_eval.studies.scoring import Record
from recsim_eval.studies.verdict import metric_in_words
from recsim_eval.sweep.grid import Cell, Grid, as_text, describe
from recsim_eval.sweep.jobs import Failure

Done = list[tuple[Cell, Contents]]

_MOST_WARNINGS = 8
_AGREEMENT = ("kendall_tau", "low", "high")


class Measured(NamedTuple):
    """A metric against an outcome, as (cells, replicates), with NaN where it was not measured."""

    taus: Floats
    regrets: Floats


Views = dict[tuple[str, str], Measured]  # by outcome and metric


def sweep_results(grid: Grid, outcomes: Sequence[Contents | Failure]) -> Contents:
    settings = pd.DataFrame(
        {key: _column([cell.settings[key] for cell in grid.cells]) for key in grid.axes}
    )
    errors = [outcome.message if isinstance(outcome, Failure) else None for outcome in outcomes]
    statuses = ["ok" if error is None else "failed" for error in errors]
    cells = settings.assign(status=statuses, error=[error or "" for error in errors])
    cells.insert(0, "cell", settings.index)
    studies = {i: each for i, each in enumerate(outcomes) if isinstance(each, Contents)}
    tables = {"cells": cells}
    for name in dict.fromkeys(name for study in studies.values() for name in study.tables):
        parts = {i: study.tables[name] for i, study in studies.items() if name in study.tables}
        cell = np.repeat(list(parts), [len(part) for part in parts.values()])
        leading = settings.iloc[cell].assign(cell=cell).reset_index(drop=True)
        tables[name] = pd.concat([leading, pd.concat(parts.values(), ignore_index=True)], axis=1)
    slates = sum(study.manifest["slates"] for study in studies.values())
    results = gather("sweep", tables, _summarise(grid, outcomes), grid.config(), slates)
    results.manifest["swept"] = list(grid.axes)
    return results


def _column(values: list[Any]) -> list[Any]:
    """Numbers if all of them are, and otherwise text."""
    if all(type(value) is float or (type(value) is int and abs(value) < 2**63) for value in values):
        return values
    return [as_text(value) for value in values]


def _summarise(grid: Grid, outcomes: Sequence[Contents | Failure]) -> Record:
    pairs = list(zip(grid.cells, outcomes, strict=True))
    done = [(cell, outcome) for cell, outcome in pairs if isinstance(outcome, Contents)]
    failures = [
        Notice("cell_failed", cell.failure(outcome.message))
        for cell, outcome in pairs
        if isinstance(outcome, Failure)
    ]
    worlds = [cell.config.world for cell in grid.cells]
    weakest = min((world.rung for world in worlds), key=list(RUNGS).index)
    rung = evidence(weakest, (name for world in worlds for name in world.unrecorded))
    reasons = {key: [cell.config.why_unused(key) for cell in grid.cells] for key in grid.axes}
    idle = {key: str(why[0]) for key, why in reasons.items() if all(why)}
    trends = Trends(grid, [key for key in grid.axes if key not in idle])
    opening = [f"{len(failures)} of {len(pairs)} cells failed."] * bool(failures)
    headline = done[0][1].summary["headline_metric"] if done else None

    def verdict(metric: str, outcome: str | None, measured: Measured) -> list[str]:
        said = [*opening, *idle.values()]
        if outcome and outcome in rung["unrecorded"]:
            return [*said, no_advice(outcome), rung["sentence"]]
        failed = {cell.index: _failed_checks(finished, outcome, metric) for cell, finished in done}
        if withheld := [index for index in failed if failed[index]]:
            said.append(_withheld(withheld, len(done), failed))
            measured.taus[withheld] = measured.regrets[withheld] = np.nan
        if len(withheld) < len(done):
            name = OUTCOME_NAMES[outcome] if outcome else "primary outcomes"
            subject = f"{metric_in_words(metric, headline)} with {RUNGS[weakest].true} {name}"
            said += trends.sentences(subject, measured)
        return [*said, rung["sentence"]]

    by_view: Record = {}
    views = _every_view(grid, done)
    overall = verdict(*_headline_view(grid, done, views)) if done else opening
    for (outcome, metric), measured in views.items():
        by_view.setdefault(outcome, {})[metric] = {"verdict": verdict(metric, outcome, measured)}
    return {
        "verdict": overall,
        "evidence": rung,
        **warnings_and_codes([*failures, *_warnings(done)]),
        "primary_outcome": (done[0][0] if done else grid.cells[0]).config.online.primary,
        "headline_metric": headline,
        "cells": [_entry(cell, outcome) for cell, outcome in pairs],
        "by_view": by_view,
    }


def _failed_checks(finished: Contents, outcome: str | None, metric: str) -> list[str]:
    """Those that withhold a cell's verdict on a metric and an outcome, by default its primary."""
    summary = finished.summary
    found = summary["outcomes"].get(outcome or summary["primary_outcome"], {})
    unlike = summary["reality_by_metric"].get(metric, {}).get("differs")
    unlike = unlike and metric != summary["headline_metric"]  # whose check may be overruled
    return list(found.get("withheld") or ["model_does_not_fit"] * bool(unlike))


def _withheld(cells: list[int], n_done: int, failed: dict[int, list[str]]) -> str:
    names = list(dict.fromkeys(name for cell in cells for name in failed[cell]))
    cause = f"the check{'s' * (len(names) > 1)} {listing(names, most=len(names))} failed"
    if len(cells) == n_done:
        return f"There is no verdict on agreement: {cause} in every cell."
    which = f"cell{'s' * (len(cells) > 1)} {listing([str(cell) for cell in cells], most=5)}"
    return f"The verdict leaves out {which}, where {cause}."


def _entry(cell: Cell, outcome: Contents | Failure) -> Record:
    entry = {"cell": cell.index, "settings": cell.settings}
    if isinstance(outcome, Failure):
        return entry | {"status": "failed", "error": outcome.message, "summary": None}
    summary = outcome.summary
    outcomes = {
        name: {key: value for key, value in found.items() if key != "by_metric"}
        for name, found in summary["outcomes"].items()
    }
    entry |= {"status": "ok", "error": None, "summary": summary | {"outcomes": outcomes}}
    return entry | {"best_estimator": _best_estimator(cell, outcome)}


def _best_estimator(cell: Cell, finished: Contents) -> Record | None:
    """The one that agrees best with the primary outcome, of those that mostly give an answer."""
    config, tables, outcome = cell.config, finished.tables, cell.config.online.primary
    if "estimators" not in tables or config.offline.position_bias == "privileged":
        return None
    if outcome in config.world.unrecorded or _failed_checks(finished, outcome, ""):
        return None
    rows = tables["estimators"][tables["estimators"]["candidate"].isin(_ordinary(cell))]
    answered = rows["value"].notna() & ~has_code(rows["warning_codes"], "cannot_answer")
    usable = answered.groupby(rows["metric"]).mean().loc[lambda share: share >= 0.5].index
    table = tables["agreement"].dropna(subset="kendall_tau")
    table = table[(table["outcome"] == outcome) & table["metric"].isin(usable)]
    if table.empty:
        return None
    table = table.assign(favoured=table["metric"] == "recommended")
    best = table.sort_values(["kendall_tau", "favoured"], kind="stable").iloc[-1]
    figures = {key: None if isnan(best[key]) else float(best[key]) for key in _AGREEMENT}
    return {"metric": best["metric"], **figures}


def _ordinary(cell: Cell) -> list[str]:
    return [name for name, spec in cell.config.candidates.items() if spec.role == "ordinary"]


def _unmeasured(grid: Grid) -> Measured:
    return Measured(*np.full((2, len(grid.cells), grid.cells[0].config.replicates), np.nan))


def _headline_view(grid: Grid, done: Done, views: Views) -> tuple[str, str | None, Measured]:
    """Each cell's own headline metric and primary outcome, with their names if cells share them."""
    measured = _unmeasured(grid)
    for cell, finished in done:
        if (primary := cell.config.online.primary) not in cell.config.world.unrecorded:
            view, row = views[primary, finished.summary["headline_metric"]], cell.index
            measured.taus[row], measured.regrets[row] = view.taus[row], view.regrets[row]
    metrics = {finished.summary["headline_metric"] for _, finished in done}
    outcomes = {cell.config.online.primary for cell, _ in done}
    metric = metrics.pop() if len(metrics) == 1 else "each cell's headline NDCG"
    return metric, outcomes.pop() if len(outcomes) == 1 else None, measured


def _every_view(grid: Grid, done: Done) -> Views:
    views: Views = defaultdict(lambda: _unmeasured(grid))
    for cell, finished in done:
        values = Measurements.of(finished.tables, _ordinary(cell), cell.config.replicates)
        scores = np.array(list(values.scores.values()))
        preferences = np.array([values.preferences(metric) for metric in values.scores])
        for outcome, truth in values.truth.items():
            taus, regrets = kendall_tau(scores, truth), shortlist_outcome(preferences, truth, 1)[1]
            for index, metric in enumerate(values.scores):
                view = views[outcome, metric]
                view.taus[cell.index], view.regrets[cell.index] = taus[index], regrets[index]
    return views


def _warnings(done: Done) -> Iterator[Notice]:
    """Each warning once, with the cells that it is about."""
    cells: dict[Notice, list[str]] = {}
    for cell, outcome in done:
        for notice in _cell_warnings(outcome.summary):
            cells.setdefault(notice, []).append(str(cell.index))
    for notice in sorted(cells, key=lambda notice: -len(cells[notice]))[:_MOST_WARNINGS]:
        count = len(cells[notice])
        where = f"In cell{'s' * (count > 1)} {listing(cells[notice], most=5)}: "
        yield Notice(notice.code, where * (count < len(done)) + notice)
    if (more := len(cells) - _MOST_WARNINGS) > 0:
        yield Notice("more_warnings", f"{more} more warnings are under `cells` in summary.json.")


def _cell_warnings(summary: Record) -> Iterator[Notice]:
    ceiling = summary["outcomes"][summary["primary_outcome"]]["noise_ceiling"]
    if ceiling is not None and ceiling < USABLE_CEILING:
        yield Notice(
            "noisy_truth",
            f"Two measurements of the truth agree at a tau under {USABLE_CEILING}, so low "
            "agreement may be only noise. Raise world.users.",
        )
    yield from map(Notice, summary["warning_codes"], summary["warnings"])


@dataclass(frozen=True)
class _Axis:
    key: str
    values: list[str]
    cells: Ints  # (values, combinations of the other settings)


class Trends:
    """Says in plain words how one metric's agreement and regret move along some swept keys."""

    def __init__(self, grid: Grid, keys: list[str]) -> None:
        self._cells, self._candidates = grid.cells, [len(_ordinary(cell)) for cell in grid.cells]
        self._axes = [_axis(grid, key, grid.axes[key]) for key in keys]

    def sentences(self, subject: str, measured: Measured) -> Iterator[str]:
        """`subject` is what agrees with what, as in "NDCG@10 with true CTR"."""
        judged = np.isfinite(measured.taus).sum(axis=1) > 0
        if not judged.any():
            yield "No agreement can be measured: that takes two ordinary candidates that differ."
            return
        yield self._range(subject, measured.taus, np.flatnonzero(judged))
        for axis in self._axes:
            if len(present := np.flatnonzero(judged[axis.cells].any(axis=1))) < 2:
                continue
            # The ends are chosen before any result is seen.
            ends = present[[0, -1]]
            first, last = axis.cells[ends][:, judged[axis.cells[ends]].all(axis=0)]
            if len(first):
                over = ", averaged over the other settings" * (len(first) > 1)
                change = f"{axis.key}={axis.values[ends[0]]} to {axis.values[ends[1]]}"
                yield f"From {change}{over}, {self._effect(measured, first, last)}."

    def _range(self, subject: str, taus: Floats, judged: Ints) -> str:
        means = np.nanmean(taus[judged], axis=1)
        lowest, highest = judged[np.argsort(means, kind="stable")[[0, -1]]]

        def figure(cell: int) -> str:
            tau = with_interval(*mean_tau(taus[cell], self._candidates[cell]), "{:z.2f}".format)
            return f"{tau} at {describe(self._cells[cell].settings)}"

        start = f"The agreement of {subject}, as Kendall's tau,"
        if len(judged) == 1:
            return f"{start} is {figure(lowest)}."
        if means.min() == means.max():
            return f"{start} averages {means[0]:z.2f} in every cell that can be judged."
        return f"{start} runs from {figure(lowest)} to {figure(highest)}."

    def _effect(self, measured: Measured, first: Ints, last: Ints) -> str:
        # Cells share a replicate's luck, so replicates are the units.
        moves, losses = (np.mean(each[last] - each[first], axis=0) for each in measured)
        candidates = self._candidates[first[0]]
        tau = mean_tau(moves, candidates, 2) if moves.any() else over_replicates(moves)
        regret = _change(over_replicates(losses, -1, 1), _points)
        return f"tau {_change(tau, '{:z.2f}'.format)}, and regret {regret}"


def _axis(grid: Grid, key: str, values: list[Any]) -> _Axis:
    if all(type(value) in (int, float) for value in values):
        values = sorted(values)
    cells: dict[str, list[int]] = {as_text(value): [] for value in values}
    for cell in grid.cells:  # A full grid meets the other settings in one order at every value.
        cells[as_text(cell.settings[key])].append(cell.index)
    return _Axis(key, list(cells), np.array(list(cells.values())))


def _points(share: float) -> str:
    return percent(share).replace("%", " points")


def _change(change: Estimate, spell: Callable[[float], str]) -> str:
    value, low, high = change
    if isnan(value):
        return "cannot be compared"
    if isnan(low):
        return f"moves by {spell(value)}, which one replicate cannot tell from chance"
    if low == high == 0:
        return "is the same in every replicate"
    if low <= 0 <= high:
        return f"shows no clear change (95% interval {span(low, high, spell)})"
    near, far = sorted((abs(low), abs(high)))
    way = "rises" if value > 0 else "falls"
    return f"{way} by {with_interval(abs(value), near, far, spell)}"
