"""Reads a team-draft interleaving test, and sets its sensitivity beside an A/B test's."""

from math import ceil, nan, sqrt
from typing import Any

import numpy as np

from recsim_eval.abtest.experiment import PerUnit
from recsim_eval.abtest.forks import paired_lift
from recsim_eval.abtest.lifts import FEW_EVENTS, two_sided_p
from recsim_eval.abtest.outcomes import Summary, as_summary
from recsim_eval.abtest.planning import errors_needed
from recsim_eval.abtest.spec import Standards
from recsim_eval.core.activity import Activity
from recsim_eval.core.arrays import Array
from recsim_eval.core.estimate import linearise, ratio_estimate
from recsim_eval.core.notices import Notice, codes

_FEW_PREFER = Notice("few_events", "Too few users prefer either side to test the preference.")
_PREFERENCE_UNSURE = Notice(
    "preference_unsure", "The preference may be zero, so the users it needs are unknown."
)
_WRONG_SIDE = Notice("wrong_side", "Interleaving prefers the side with the lower true CTR.")
_TRUE_LIFT_UNSURE = Notice(
    "true_lift_unsure", "The true CTR lift may be zero, so the users an A/B test needs are unknown."
)


def analyse_interleaving(
    net_wins: Array,
    slates: Array,
    activity: Activity | Summary,
    control_activity: Activity | Summary,
    settings: Standards,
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

    ours, theirs = as_summary(activity)["ctr"], as_summary(control_activity)["ctr"]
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
