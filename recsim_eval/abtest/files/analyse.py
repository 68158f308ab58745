"""`analyse_abtest`: from a real test's file to its tables and verdict."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from recsim_eval.abtest.analysis import MetricAnalysis, stack
from recsim_eval.abtest.decision import decide
from recsim_eval.abtest.experiment import OnlineMetric
from recsim_eval.abtest.files import options
from recsim_eval.abtest.files.arms import ArmName, build_experiment
from recsim_eval.abtest.files.files import Wanted, read_files, roles_of
from recsim_eval.abtest.files.metrics import check_testable, sum_by_unit
from recsim_eval.abtest.files.timeline import Timeline
from recsim_eval.abtest.files.units import Units
from recsim_eval.core.errors import DataWarning, InputError
from recsim_eval.readers.table import Source


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ABTestResult:
    """The tables of one test. Those that need a time or a segment are None without it."""

    results: pd.DataFrame
    decisions: pd.DataFrame
    planning: pd.DataFrame
    lift_by_day: pd.DataFrame | None
    lift_by_segment: pd.DataFrame | None
    retention: pd.DataFrame | None
    notes: list[str]

    def __repr__(self) -> str:
        shown = ["arm", "metric", "value", "lift", "lift_low", "lift_high", "p_adjusted"]
        verdicts = [f"{arm}: {what}. {why}" for arm, what, why in self.decisions.to_numpy()]
        return "\n".join([self.results[shown].to_string(index=False, na_rep=""), "", *verdicts])


def analyse_abtest(
    data: Source,
    *,
    unit: str,
    arm: str,
    control: ArmName,
    metrics: str | Sequence[str],
    split: Mapping[Any, float] | None = None,
    assignments: Source | None = None,
    guardrails: str | Sequence[str] = (),
    lower_is_better: str | Sequence[str] = (),
    covariates: Mapping[str, str] | None = None,
    caps: Mapping[str, float] | None = None,
    time: str | None = None,
    segments: str | Sequence[str] = (),
    alpha: float = 0.05,
    power: float = 0.8,
    target_lift: float = 0.05,
    guardrail_margin: float | None = None,
) -> ABTestResult:
    """Analyse an A/B test from a file or DataFrame with a row per unit or per event.

    Args:
        data: A path or a DataFrame.
        unit: The column of what was randomised, usually the user.
        arm: The column that names each unit's arm.
        control: The arm that the others are compared with.
        metrics: "COL" is summed per unit and then averaged; "NUM/DEN" is a ratio of sums.
            The first decides whether to ship.
        split: Each arm's planned share, in any units. Equal when left out.
        assignments: Every assigned unit and its arm, so that those with no events count.
        guardrails: Metrics that an arm must not harm to ship.
        lower_is_better: The metrics for which down is good.
        covariates: Metric -> its "COL" or "NUM/DEN" from before the test, for CUPED.
        caps: Metric -> the quantile of positive unit totals at which to cap it.
        time: The column of each row's time, for the sequential test, lift by day and retention.
        segments: Columns, fixed before the test, by which to break the lifts down.
        alpha: The two-sided significance level of decisions. Intervals are always 95%.
        power: The chance of detection that planning figures aim for.
        target_lift: The relative lift for which users and days needed are worked out.
        guardrail_margin: A relative loss that must be ruled out on every guardrail.

    Raises:
        InputError: The message names the cause. Doubts are emitted as `DataWarning`.
    """
    standards = options.check_standards(
        {
            "alpha": alpha,
            "power": power,
            "target_lift": target_lift,
            "guardrail_margin": guardrail_margin,
        }
    )
    if not (judged := options.as_names(metrics)):
        raise InputError("Name at least one metric.")
    guarded, lower = options.as_names(guardrails), options.as_names(lower_is_better)
    names = options.as_names([*judged, *guarded])
    headers = options.as_names(segments)
    split = options.as_mapping(split, "split", '{"control": 0.9, "new": 0.1}')
    covariates = options.as_mapping(covariates, "covariates", '{"revenue": "revenue_before"}')
    caps = options.as_mapping(caps, "caps", '{"revenue": 0.99}')
    options.check_are_metrics(lower, names, "Lower-is-better")
    options.check_are_metrics(covariates, names, "A covariate")
    options.check_are_metrics(caps, names, "A cap")
    options.check_caps(caps)
    if guardrail_margin is not None and not guarded:
        raise InputError("A guardrail margin needs a guardrail. Name one, or leave the margin out.")

    before, when = options.as_names(covariates.values()), None if time is None else str(time)
    wanted = Wanted(str(unit), str(arm), names, before, headers, when)
    units = Units.of(*read_files(data, assignments, wanted))
    experiment = build_experiment(units, control, split)
    notes = _describe(units, equal_shares=not split)
    timeline = None if time is None else Timeline(units)
    if timeline:
        notes.append(timeline.note())
    groups = {name: mask for header in headers for name, mask in units.segments(header).items()}

    analyses = {}
    for name in names:
        metric = replace(sum_by_unit(name, units, timeline, notes), lower_is_better=name in lower)
        if name in covariates:
            metric = _with_covariate(metric, str(covariates[name]), units, notes)
        if name in caps:
            metric = _with_cap(metric, caps[name], units, notes)
        analyses[name] = MetricAnalysis(experiment, metric, standards)
        check_testable(analyses[name], units.events.table.label)

    every = analyses.values()
    by_day = [block for analysis in every for block in analysis.by_day()]
    by_segment = [block for analysis in every for block in analysis.by_segment(groups)]
    return ABTestResult(
        results=stack(analysis.results() for analysis in every),
        decisions=decide(analyses[names[0]], [analyses[name] for name in guarded]),
        planning=stack(analysis.plan() for analysis in every),
        lift_by_day=stack(by_day) if timeline else None,
        lift_by_segment=stack(by_segment) if groups else None,
        retention=timeline.retention(experiment) if timeline else None,
        notes=notes,
    )


def _describe(units: Units, equal_shares: bool) -> list[str]:
    label, rows = units.events.table.label, len(units.events.unit)
    notes = [*units.events.table.notes, f"Read {rows:,} rows of {len(units):,} units."]
    if units.has_assignments:
        notes += units.roster.table.notes
        silent = np.count_nonzero(units.row_counts == 0)
        notes.append(f"Assigned units with no rows, which count as zero: {silent:,}.")
    elif units.one_row_each:
        notes.append("Each unit has one row, so the file is taken to list every assigned unit.")
    else:
        warnings.warn(
            f"There are several rows per unit in {label}, so users with no events are missing. "
            "An arm that drives users away can then look better. Pass --assignments (in Python, "
            "assignments=) with every assigned unit.",
            DataWarning,
            stacklevel=3,
        )
    if equal_shares:
        notes.append("No split was given, so equal shares are assumed.")
    return notes


def _with_covariate(
    metric: OnlineMetric, formula: str, units: Units, notes: list[str]
) -> OnlineMetric:
    covariate, blanks = units.covariate(formula)
    if blanks:
        notes.append(f"{formula} is blank for {blanks:,} of the units, which are not adjusted.")
    return replace(metric, covariate=covariate)


def _with_cap(
    metric: OnlineMetric, quantile: float, units: Units, notes: list[str]
) -> OnlineMetric:
    if len(roles_of(units.events.table, "metric", metric.name) or []) == 2:
        raise InputError(
            f'"{metric.name}" is a ratio, and capping only its numerator would distort it. '
            "Cap a one-column metric."
        )
    before, after = metric.values.numerator, metric.values.capped(quantile).numerator
    notes.append(
        f"{metric.name} is capped at {after.max():.6g} per unit, which lowers "
        f"{np.count_nonzero(after < before):,} of the units. Its lift is that of the capped metric."
    )
    return replace(metric, cap_quantile=quantile)
