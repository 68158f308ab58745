"""`analyse_abtest`: from a real test's file to its tables and verdict."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from math import nan
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from pydantic import ValidationError

from recsim_eval.abtest.analysis import MetricAnalysis, stack
from recsim_eval.abtest.api import CHECKS
from recsim_eval.abtest.api.checks import thin_guardrails
from recsim_eval.abtest.api.design import Analysed, ArmName, Design, check_are_metrics
from recsim_eval.abtest.api.rows import POINTER, analyse_rows
from recsim_eval.abtest.api.summary import SummaryHeaders, analyse_summary
from recsim_eval.abtest.api.units import Wanted, first_row
from recsim_eval.abtest.decision import DO_NOT_SHIP, SHIP
from recsim_eval.abtest.planning import plan
from recsim_eval.abtest.spec import Standards
from recsim_eval.core.errors import InputError
from recsim_eval.core.notices import collecting, warn
from recsim_eval.readers.options import as_list, as_names
from recsim_eval.readers.table import Source
from recsim_eval.results.base import BaseResult
from recsim_eval.results.contents import gather
from recsim_eval.results.folder import paths_in
from recsim_eval.results.verdict import Check, Standing, Verdict, check_overruled, checklist

_STANDINGS: dict[str, Standing] = {SHIP: "better", DO_NOT_SHIP: "worse"}


class ABTestResult(BaseResult):
    """The tables of one test: `results`, `decisions`, `checks` and `planning`.

    `lift_by_day`, `lift_by_segment` and `retention` need a time or a segment, and are None without.
    """

    _optional = ("lift_by_day", "lift_by_segment", "retention")

    def _headline(self) -> pd.DataFrame:
        shown = ["arm", "metric", "value", "lift", "lift_low", "lift_high", "p_adjusted"]
        return self["results"][shown]


def analyse_abtest(
    data: Source,
    *,
    unit: str | None = None,
    arm: str,
    control: ArmName,
    metrics: str | Sequence[str] = (),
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
    summary: bool = False,
    count: str | None = None,
    total: str | Sequence[str] = (),
    mean: str | Sequence[str] = (),
    variance: str | Sequence[str] = (),
    sd: str | Sequence[str] = (),
    metric_column: str | None = None,
    overrule: str | Sequence[str] = (),
) -> ABTestResult:
    """Analyse an A/B test from a file or DataFrame with a row per unit, per event or per arm.

    Args:
        data: A path or a DataFrame.
        unit: The column of what was randomised, usually the user, or "none" if each row is one.
        arm: The column that names each unit's arm.
        control: The arm that the others are compared with.
        metrics: "COL" is summed per unit and then averaged; "NUM/DEN" is a ratio of sums.
            The first decides whether to ship. In a summary, they choose among its metrics.
        split: Each arm's planned share, in any units. Equal when left out. An arm with a share
            of 0 is set aside.
        assignments: Every assigned unit and its arm, so that those with no events count.
        guardrails: Metrics that an arm must not harm to ship.
        lower_is_better: The metrics for which down is good.
        covariates: Metric -> its "COL" or "NUM/DEN" from before the test, for CUPED.
        caps: Metric -> the quantile of positive unit totals at which to cap it.
        time: The column of each row's time, for the sequential test, lift by day and retention.
            In a summary, the time of running totals, of which the latest are read.
        segments: Columns, fixed before the test, by which to break the lifts down.
        alpha: The two-sided significance level of decisions. Intervals are always 95%.
        power: The chance of detection that planning figures aim for.
        target_lift: The relative lift for which users and days needed are worked out.
        guardrail_margin: A relative loss that must be ruled out on every guardrail.
        summary: Whether the data has a row per arm. The arguments below name its columns.
        count: The number of units.
        total: Each metric's sum. With no variance, it is the number of units with a yes.
        mean: Or each metric's mean over units.
        variance: Each metric's sample variance over units, in the same order.
        sd: Or its standard deviation.
        metric_column: The name of each row's metric, where there is a row per arm and metric.
        overrule: The validity checks that may fail without changing or withholding the verdict.

    Raises:
        InputError: The message names the cause. Doubts are emitted as `DataWarning`.
    """
    standards = _check_standards(
        alpha=alpha, power=power, target_lift=target_lift, guardrail_margin=guardrail_margin
    )
    design = Design(
        control,
        _checked_split(_as_mapping(split, "split", '{"control": 0.9, "new": 0.1}')),
        as_names(metrics),
        as_names(guardrails),
        as_names(lower_is_better),
        standards,
        check_overruled(as_names(overrule), CHECKS),
    )
    if guardrail_margin is not None and not design.guardrails:
        raise InputError("A guardrail margin needs a guardrail. Name one, or leave the margin out.")
    covariates = _as_mapping(covariates, "covariates", '{"revenue": "revenue_before"}')
    caps = _as_mapping(caps, "caps", '{"revenue": 0.99}')
    count, metric_column, time = (x if x is None else str(x) for x in (count, metric_column, time))

    if summary:
        per_unit = {"--unit": unit, "--assignments": assignments, "--segment": segments}
        reason = "needs a row per unit or event. Drop it, or --summary."
        _refuse_given({**per_unit, "--covariate": covariates, "--cap": caps}, reason)
        figures = ([*map(str, as_list(names))] for names in (total, mean, variance, sd))
        headers = SummaryHeaders(str(arm), count, metric_column, time, *figures)
        return _conclude(partial(analyse_summary, data, headers, design), design, [data])

    per_arm = {"--count": count, "--total": total, "--mean": mean, "--variance": variance}
    per_arm |= {"--sd": sd, "--metric-column": metric_column}
    _refuse_given(per_arm, "is for a summary. Add --summary (in Python, summary=True).")
    if unit is None:
        raise InputError(
            "--unit must name what was randomised, usually the user, or be none if each row is a "
            f"unit. {POINTER}"
        )
    column = None if str(unit).casefold() == "none" else str(unit)
    if column is None and assignments is not None:
        raise InputError("--assignments needs a --unit column, by which to match the two files.")
    names = design.metrics()
    check_are_metrics(covariates, names, "A covariate")
    check_are_metrics(caps, names, "A cap")
    _check_caps(caps)
    before = as_names(covariates.values())
    wanted = Wanted(column, str(arm), names, before, as_names(segments), time)
    analyse = partial(analyse_rows, data, assignments, wanted, design, covariates, caps)
    return _conclude(analyse, design, [data, assignments])


def _conclude(analyse: Callable[[], Analysed], design: Design, inputs: list[Any]) -> ABTestResult:
    with collecting() as notices:
        test = analyse()
        for analysis in test.analyses:
            _check_testable(analysis, test.label)
    checks = _all_checks(test, design)
    decisions = design.decide(test.analyses, checks)
    rows = decisions.to_numpy().tolist()
    standings: dict[str, Standing] = {
        arm: "withheld"
        if any(check.withholds(arm) for check in checks)
        else _STANDINGS.get(decision, "unclear")
        for arm, decision, _ in rows
    }
    sentences = [f"{arm}: {decision.upper()}. {reason}" for arm, decision, reason in rows]
    assumed = [] if design.split else ["No split was given, so equal shares are assumed."]
    notes = dict.fromkeys([*test.notes, *assumed])
    summary = Verdict(sentences, standings, checks).summary(notices, notes)
    tables = _tables(test, decisions, checks)
    result = ABTestResult(gather("abtest", tables, summary), paths_in(inputs))
    for notice in result.warnings:
        warn(notice.code, notice)
    return result


def _all_checks(test: Analysed, design: Design) -> list[Check]:
    """In one order. A check that was made of several things has passed only if all of them did."""
    made = [design.check_split(test.analyses[0].experiment), *test.checks]
    made += thin_guardrails(test.analyses, design)
    applied = {name: CHECKS[name] for name in CHECKS if any(one.name == name for one in made)}
    return checklist(applied, [one for one in dict.fromkeys(made) if one.status != "passed"])


def _tables(
    test: Analysed, decisions: pd.DataFrame, checks: Sequence[Check]
) -> dict[str, pd.DataFrame]:
    analyses, experiment = test.analyses, test.analyses[0].experiment
    results = stack(each.results() for each in analyses)
    not_passed = [check for check in checks if check.status != "passed"]
    results["warning_codes"] = [
        " ".join(dict.fromkeys([*own.split(), *(c.name for c in not_passed if c.concerns(arm))]))
        for arm, own in results[["arm", "warning_codes"]].to_numpy()
    ]
    looks = analyses[0].looks
    traffic = {
        "arms": len(experiment.names),
        "users": experiment.sizes.sum(),
        "days": looks.days[-1] if looks else nan,
    }
    by_day = [block for each in analyses for block in each.by_day()]
    by_segment = [block for each in analyses for block in each.by_segment(test.segments)]
    tables = {
        "results": results,
        "decisions": decisions,
        "checks": pd.DataFrame(map(asdict, checks)),
        "planning": stack(map(plan, analyses)).assign(**traffic),
        "lift_by_day": stack(by_day) if by_day else None,
        "lift_by_segment": stack(by_segment) if test.segments else None,
        "retention": test.retention,
    }
    return {name: table for name, table in tables.items() if table is not None}


def _check_testable(analysis: MetricAnalysis, label: str) -> None:
    """Refuse a metric with no answer at all, and warn of each empty or doubtful cell."""
    overall, name, arms = analysis.overall, analysis.metric.name, analysis.experiment.names
    if (arm := first_row(np.isnan(overall.means.value) & (overall.means.n > 0))) is not None:
        raise InputError(
            f'{label}: the denominator of "{name}" sums to zero in arm "{arms[arm]}", so the '
            "ratio does not exist. Check that column, or leave this metric out."
        )
    if not np.any(overall.means.variance > 0):
        raise InputError(
            f'{label}: "{name}" has no variance: within each arm, every unit has the same value, '
            "so there is nothing to test. If the file lists only units with events, give the "
            "assignments too; otherwise leave this metric out."
        )
    for arm_name, notes in zip(arms, analysis.notes(), strict=True):
        for note in notes:
            warn(note.code, f'{name}, arm "{arm_name}": {note}')
    if skipped := overall.means.cuped_note:
        warn(skipped.code, f"{name}: {skipped}")


def _refuse_given(options: Mapping[str, object], reason: str) -> None:
    """`options` maps each flag that does not apply to its value."""
    for flag, value in options.items():
        if value is not None and not (isinstance(value, list | tuple | dict) and not value):
            raise InputError(f"{flag} {reason}")


def _as_mapping(given: object, option: str, example: str) -> dict[str, Any]:
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise InputError(f"{option} must be a dict, such as {example}.")
    return {str(name): value for name, value in given.items()}


def _check_standards(**values: float | None) -> Standards:
    try:
        return Standards.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0]).replace("_", " ")
        message = problem["msg"].replace("Input", "It")
        raise InputError(f"The {name} is {problem['input']}. {message}.") from None


def _check_caps(caps: Mapping[str, float]) -> None:
    for name, quantile in caps.items():
        if not (isinstance(quantile, Real) and 0.5 <= quantile < 1):
            raise InputError(
                f'The cap of "{name}" is {quantile}. Give a quantile from 0.5 to below 1, '
                "such as 0.99."
            )


def _checked_split(split: dict[str, Any]) -> dict[str, float]:
    for name, share in split.items():
        if not (isinstance(share, Real) and (share == 0 or 1e-9 <= float(share) <= 1e15)):
            raise InputError(
                f'The split gives "{name}" a share of {share}. Use a number above 0, or 0 to set '
                "the arm aside."
            )
    if 0 in split.values() and sum(map(bool, split.values())) < 2:
        raise InputError("The split must give at least two arms a share above 0.")
    return split
