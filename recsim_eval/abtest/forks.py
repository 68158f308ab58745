"""Privileged: the truth, from forks in which the same users met different recommenders.

Team-draft interleaving is read here too, since its sensitivity is judged against that truth.
"""

from math import ceil, isnan, nan, sqrt
from typing import Any

import numpy as np

from recsim_eval.abtest.experiment import PerUnit
from recsim_eval.abtest.lifts import FEW_EVENTS, UNBOUNDED, errors_needed, fieller, two_sided_p
from recsim_eval.abtest.simulated import Summary
from recsim_eval.abtest.spec import Standards
from recsim_eval.core.arrays import Array
from recsim_eval.core.estimate import linearise, ratio_estimate, standard_error
from recsim_eval.core.notices import Notice, codes
from recsim_eval.core.outcomes import OUTCOMES

_FEW_PREFER = Notice("few_events", "Too few users prefer either side to test the preference.")
_PREFERENCE_UNSURE = Notice(
    "preference_unsure", "The preference may be zero, so the users it needs are unknown."
)
_WRONG_SIDE = Notice("wrong_side", "Interleaving prefers the side with the lower true CTR.")
_TRUE_LIFT_UNSURE = Notice(
    "true_lift_unsure", "The true CTR lift may be zero, so the users an A/B test needs are unknown."
)


def compare_forks(ours: Summary, theirs: Summary) -> list[dict[str, Any]]:
    """A record per outcome. Users are paired, so their common random numbers cancel."""
    records = []
    for name in ours:
        estimate = ratio_estimate(*ours[name]).within(0, OUTCOMES[name].most)._asdict()
        if estimate["value"] == 0:
            estimate |= {"low": nan, "high": nan}
        records.append({"outcome": name, **estimate, **paired_lift(ours[name], theirs[name])})
    return records


def paired_lift(treatment: PerUnit, control: PerUnit) -> dict[str, Any]:
    """The relative lift of a non-negative metric measured twice on the same units."""
    (value, ours), (base, theirs) = linearise(*treatment), linearise(*control)
    record = {"lift": nan, "lift_low": nan, "lift_high": nan, "p_value": nan, **_noted()}
    dof = np.array(len(ours) - 1)
    if isnan(value) or isnan(base):
        return record | _noted(
            "zero_denominator", "This fork or the control has a denominator of zero."
        )
    if base > 0:
        record["lift"] = value / base - 1
    if dof < 1:
        return record | _noted("few_users", "There are fewer than two users.")
    if value == base == 0:
        return record | _noted("few_events", "There are no events in this fork or the control.")
    if (error := standard_error(ours - theirs)) > 0:
        record["p_value"] = float(two_sided_p(np.array(value - base), np.array(error), dof))
    elif value == base:
        record["p_value"] = 1.0
    if value == 0 or base == 0:
        return record | _noted(
            "few_events", f"{'This fork' if base else 'The control'} has no events."
        )
    covariance = (ours - theirs) @ theirs / (dof * (dof + 1))
    spreads = error / base, standard_error(theirs) / base, covariance / base**2
    low, high = fieller(*np.array([record["lift"], *spreads, dof]))
    if isnan(low):
        return record | _noted(*UNBOUNDED)
    if 0 < np.count_nonzero(treatment.numerator != control.numerator) < FEW_EVENTS:
        record |= _noted("few_events", "Too few users differ: the interval and p-value are rough.")
    return record | {"lift_low": max(float(low), -1.0), "lift_high": float(high)}


def _noted(code: str = "", text: str = "") -> dict[str, Any]:
    return {"note": text, "warning_codes": code}


def analyse_interleaving(
    net_wins: Array, slates: Array, fork: Summary, control_fork: Summary, settings: Standards
) -> dict[str, Any]:
    """One candidate against the control, from each user's wins minus losses, and slates.

    `preference` is net wins per slate, from −1 to 1. The two forks are privileged: they give the
    users that an evenly split A/B test on CTR would need, without CUPED. Users needed go as the
    inverse square of the effect, so they are left empty when the effect may be zero.
    """
    outcomes = PerUnit(net_wins.astype(float), slates.astype(float))
    spans = errors_needed(settings.alpha, settings.power)
    preference, low, high = ratio_estimate(*outcomes).within(-1, 1)
    n, notes = len(slates), []
    p_value = users_needed = ab_users_needed = nan
    if np.count_nonzero(net_wins) < FEW_EVENTS or not (variance := _unit_variance(outcomes)) > 0:
        low = high = nan
        notes.append(_FEW_PREFER)
    else:
        error = np.array(sqrt(variance / n))
        p_value = float(two_sided_p(np.array(preference), error, np.array(n - 1)))
        if p_value <= settings.alpha:
            users_needed = ceil(variance * (spans / preference) ** 2)
        else:
            notes.append(_PREFERENCE_UNSURE)

    ours, theirs = fork["ctr"], control_fork["ctr"]
    truth = paired_lift(ours, theirs)
    if truth["p_value"] <= settings.alpha:
        difference = linearise(*ours)[0] - linearise(*theirs)[0]
        both = _unit_variance(ours) + _unit_variance(theirs)
        ab_users_needed = ceil(2 * both * (spans / difference) ** 2)
        if p_value <= settings.alpha and preference * difference < 0:
            notes.append(_WRONG_SIDE)
    else:
        notes.append(_TRUE_LIFT_UNSURE)
    return {
        "preference": preference,
        "low": low,
        "high": high,
        "p_value": p_value,
        "users": n,
        "users_needed": users_needed,
        "ab_users_needed": ab_users_needed,
        "sensitivity_ratio": ab_users_needed / users_needed if users_needed else nan,
        "true_ctr_lift": truth["lift"],
        "note": " ".join(notes),
        "warning_codes": codes(notes),
    }


def _unit_variance(values: PerUnit) -> float:
    return float(np.var(linearise(*values)[1], ddof=1))
