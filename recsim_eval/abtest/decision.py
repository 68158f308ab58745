"""Ship, do not ship, or inconclusive: the verdict on each arm, with its reason."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from recsim_eval.abtest import planning
from recsim_eval.abtest.analysis import MetricAnalysis
from recsim_eval.abtest.assignment import MISMATCH_LEVEL
from recsim_eval.core.wording import p_value

SHIP, DO_NOT_SHIP, INCONCLUSIVE = "ship", "do not ship", "inconclusive"

_p = partial(p_value, named=True)


def decide(primary: MetricAnalysis, guardrails: Sequence[MetricAnalysis]) -> pd.DataFrame:
    """A row for each arm but the control."""
    names = primary.experiment.names
    others = [guardrail for guardrail in guardrails if guardrail is not primary]
    rows = [
        (names[arm], *_verdict(primary, others, arm))
        for arm in np.flatnonzero(primary.experiment.treated).tolist()
    ]
    return pd.DataFrame(rows, columns=["arm", "decision", "reason"])


def _verdict(
    primary: MetricAnalysis, guardrails: Sequence[MetricAnalysis], arm: int
) -> tuple[str, str]:
    if (srm := primary.experiment.srm_p_value) < MISMATCH_LEVEL:
        return INCONCLUSIVE, (
            f"The arms' sizes do not match the planned split ({_p(srm)}), so they may not be "
            "comparable. Check the split, and look for lost users, before reading any result."
        )
    alpha, name = primary.standards.alpha, primary.metric.name
    for guardrail in guardrails:
        # Not adjusted: a correction for many arms would make it easier to ship harm.
        p = guardrail.overall.p_value[arm]
        if _testable(guardrail, arm) and p <= alpha and not _better(guardrail, arm):
            harm = f"{guardrail.metric.name} is worse: {_change(guardrail, arm)}, {_p(p)}"
            return DO_NOT_SHIP, f"The guardrail {harm}."
    if not _testable(primary, arm):
        return INCONCLUSIVE, f"{name} cannot be judged. {' '.join(primary.notes()[arm])}"
    adjusted = "adjusted " if len(primary.experiment.names) > 2 else ""
    evidence = f"{_change(primary, arm)}, {adjusted}{_p(primary.p_adjusted[arm])}"
    if primary.p_adjusted[arm] > alpha:
        return INCONCLUSIVE, f"No clear change in {name}: {evidence}.{_reach(primary, arm)}"
    if not _better(primary, arm):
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


def _better(analysis: MetricAnalysis, arm: int) -> bool:
    return bool(analysis.overall.difference[arm] > 0) != analysis.metric.lower_is_better


def _change(analysis: MetricAnalysis, arm: int) -> str:
    overall = analysis.overall
    low, high = (bound[arm] for bound in overall.lift_interval)
    if not np.isnan(low):
        form = "+.2%" if min(abs(low), abs(high)) < 0.001 else "+.1%"
        return f"{overall.lift[arm]:{form}} (95% interval {low:{form}} to {high:{form}})"
    low, high = (bound[arm] for bound in overall.difference_interval())
    return f"{overall.difference[arm]:+.3g} (95% interval {low:+.3g} to {high:+.3g})"


def _reach(analysis: MetricAnalysis, arm: int) -> str:
    lift = analysis.errors_needed * planning.null_error(analysis.overall)[arm]
    return "" if np.isnan(lift) else f" The test could reliably detect a lift of {lift:.1%}."
