"""Ship, do not ship, or inconclusive: the verdict on each arm, with its reason."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from recsim_eval.abtest.analysis import MetricAnalysis
from recsim_eval.abtest.experiment import MISMATCH_LEVEL, Experiment
from recsim_eval.core.wording import p_value, with_interval
from recsim_eval.results.verdict import Check

SHIP, DO_NOT_SHIP, INCONCLUSIVE = "ship", "do not ship", "inconclusive"

_p = partial(p_value, named=True)


def decide(
    primary: MetricAnalysis,
    guardrails: Sequence[MetricAnalysis],
    checks: Sequence[Check] | None = None,
) -> pd.DataFrame:
    """A row for each arm but the control. With no `checks` given, only the split is checked."""
    experiment, rows = primary.experiment, []
    if checks is None:
        found = mismatch(experiment)
        checks = [Check("sample_ratio_mismatch", "failed" if found else "passed", found)]
    others = [guardrail for guardrail in guardrails if guardrail is not primary]
    for arm in np.flatnonzero(experiment.treated).tolist():
        name = experiment.names[arm]
        if failed := [check.detail for check in checks if check.withholds(name)]:
            rows.append((name, INCONCLUSIVE, " ".join(["The verdict is withheld.", *failed])))
        else:
            rows.append((name, *_verdict(primary, others, arm)))
    return pd.DataFrame(rows, columns=["arm", "decision", "reason"])


def mismatch(experiment: Experiment) -> str:
    """What is wrong with the arms' sizes, if anything is."""
    if not experiment.srm_p_value < MISMATCH_LEVEL:
        return ""
    total = experiment.sizes.sum()
    arms = zip(experiment.names, experiment.sizes, experiment.shares, strict=True)
    sizes = ", ".join(f"{name} has {n / total:.1%} for {share:.1%}" for name, n, share in arms)
    return (
        f"Sample ratio mismatch ({_p(experiment.srm_p_value)}): the arms' sizes do not match the "
        f"planned split ({sizes}), so they may not be comparable."
    )


def _verdict(
    primary: MetricAnalysis, guardrails: Sequence[MetricAnalysis], arm: int
) -> tuple[str, str]:
    alpha, name = primary.standards.alpha, primary.metric.name
    for guardrail in guardrails:
        # Not adjusted: a correction for many arms would make it easier to ship harm.
        p = guardrail.overall.p_value[arm]
        if _testable(guardrail, arm) and p <= alpha and not is_better(guardrail, arm):
            harm = f"{guardrail.metric.name} is worse: {change_in(guardrail, arm)}, {_p(p)}"
            return DO_NOT_SHIP, f"The guardrail {harm}."
    if not _testable(primary, arm):
        return INCONCLUSIVE, f"{name} cannot be judged. {' '.join(primary.notes()[arm])}"
    adjusted = "adjusted " if len(primary.experiment.names) > 2 else ""
    evidence = f"{change_in(primary, arm)}, {adjusted}{_p(primary.p_adjusted[arm])}"
    if primary.p_adjusted[arm] > alpha:
        return INCONCLUSIVE, f"No clear change in {name}: {evidence}.{_reach(primary, arm)}"
    if not is_better(primary, arm):
        return DO_NOT_SHIP, f"{name} is worse: {evidence}."
    return _clear_guardrails(f"{name} is better: {evidence}.", guardrails, arm)


def _clear_guardrails(gain: str, guardrails: Sequence[MetricAnalysis], arm: int) -> tuple[str, str]:
    """No guardrail is significantly worse. Say how much harm each could still hide."""
    sentences = [gain]
    for guardrail in guardrails:
        name, margin = guardrail.metric.name, guardrail.standards.guardrail_margin
        if reason := guardrail.metric.unmovable:
            sentences.append(f"The guardrail {name} is not checked. {reason}")
            continue
        loss = _possible_loss(guardrail, arm)
        if margin is not None and not loss < margin:
            doubt = f"a {100 * margin:g}% worsening of the guardrail {name} is not ruled out"
            return INCONCLUSIVE, f"{gain} But {doubt}."
        if np.isnan(loss):
            sentences.append(f"The guardrail {name} has too little data to check.")
        elif loss > 0:
            sentences.append(f"The guardrail {name} could still be up to {loss:.1%} worse.")
        else:
            sentences.append(f"The guardrail {name} is no worse.")
    return SHIP, " ".join(sentences)


def _possible_loss(analysis: MetricAnalysis, arm: int) -> float:
    if not _testable(analysis, arm):
        return np.nan
    low, high = analysis.overall.lift_interval
    return float(high[arm] if analysis.metric.lower_is_better else -low[arm])


def _testable(analysis: MetricAnalysis, arm: int) -> bool:
    overall = analysis.overall
    return not (
        analysis.metric.unmovable or np.isnan(overall.p_value[arm]) or overall.few_events[arm]
    )


def is_better(analysis: MetricAnalysis, arm: int) -> bool:
    return bool(analysis.overall.difference[arm] > 0) != analysis.metric.lower_is_better


def change_in(analysis: MetricAnalysis, arm: int) -> str:
    overall = analysis.overall
    low, high = (bound[arm] for bound in overall.lift_interval)
    if not np.isnan(low):
        form = "{:+z.2%}" if min(abs(low), abs(high)) < 0.001 else "{:+z.1%}"
        return with_interval(overall.lift[arm], low, high, form.format)
    low, high = (bound[arm] for bound in overall.difference_interval())
    return with_interval(overall.difference[arm], low, high, "{:+.3g}".format)


def _reach(analysis: MetricAnalysis, arm: int) -> str:
    lift = analysis.errors_needed * analysis.overall.null_error[arm]
    return "" if np.isnan(lift) else f" The test could reliably detect a lift of {lift:.1%}."
