"""An estimate's interval, its diagnostics, and the words for when the log cannot answer."""

from math import inf, isfinite, nan, sqrt
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from recsim_eval.core.arrays import Floats
from recsim_eval.core.estimate import Estimate
from recsim_eval.core.notices import Notice
from recsim_eval.ope.evidence import Evidence, Terms

FEW_CLICKS, VERY_FEW_CLICKS = 30, 5
TINY_SAMPLE = 100
FEW_USERS = 30
MUCH_UNSUPPORTED = 0.01


class PolicyEstimate(NamedTuple):
    """Reward per shown item with its 95% interval. NaN marks what the log cannot give."""

    value: float
    low: float = nan
    high: float = nan
    ess: float = nan  # effective sample size, in rows: (Σ w)² / Σ w²
    max_weight: float = nan
    unsupported: float = nan  # share of the policy's exposure that the log could never show
    matched_clicks: int = 0
    warnings: tuple[Notice, ...] = ()


def interval(terms: Terms, least: float = -inf, most: float = inf) -> Estimate:
    """A user-clustered interval, within the range that the reward can take.

    Rewards are rare, so a log that happens to hold few of them also understates their variance.
    The upper end is therefore a score bound: it uses the variance that would go with that value,
    and never less than the reward model expects.
    """
    value, n = terms.value, int(np.count_nonzero(terms.denominator))
    if not isfinite(value) or n < 2:
        return Estimate(max(value, least))
    total = float(terms.denominator.sum())
    residuals = terms.numerator - value * terms.denominator
    variance = (float(residuals @ residuals) * n / (n - 1) + terms.extra_variance) / total**2
    cautious = max(variance, terms.due_variance / total**2)
    t = float(stdtrit(n - 1, 0.975))
    shift = t * t * terms.step / total / 2
    value = max(value, least)
    low = max(min(terms.value - t * sqrt(variance), most), least)
    high = min(value + shift + sqrt(shift**2 + t * t * cautious), max(most, value))
    return Estimate(value, low, high if isfinite(high) else nan)


def effective_sample_size(weight: Floats) -> float:
    """How many equally weighted rows would be as informative.

    >>> effective_sample_size(np.array([1.0, 3.0]))
    1.6
    """
    return float(weight.sum() ** 2 / (weight @ weight)) if weight.any() else 0.0


def cannot_answer(reason: str) -> Notice:
    return Notice("cannot_answer", f"The log cannot answer{reason}")


def support_warnings(unsupported: float, modelled: bool) -> list[Notice]:
    if not unsupported > MUCH_UNSUPPORTED:
        return []
    fate = "is a model's guess" if modelled else "is left out"
    return [
        cannot_answer(
            f" for {unsupported:.0%} of this policy's exposure, which it "
            f"does not cover. That part {fate}, and the interval does not allow for it."
        )
    ]


def sample_warnings(evidence: Evidence, events: str, leans: bool) -> list[Notice]:
    """`events` names the rewarded rows: clicks or conversions."""
    weight, matched = evidence.weight, np.count_nonzero(evidence.reward)
    if not len(weight):
        return [cannot_answer(": none of its rows shows what this policy would show.")]
    warnings = []
    ess = effective_sample_size(weight)
    expected = ess * matched / len(weight)
    if ess < TINY_SAMPLE:
        warnings.append(
            cannot_answer(
                f": the effective sample size is only {ess:.0f} of its "
                f"{evidence.shown.sum():,.0f} rows."
            )
        )
    if matched < FEW_CLICKS:
        warnings.append(
            cannot_answer(
                f": too few of its {events} match this policy ({matched}, where "
                f"{FEW_CLICKS} is the least that says much)."
            )
        )
    elif expected < FEW_CLICKS:
        reason = (
            f": weights of up to {weight.max():,.0f} "
            f"leave its {matched:,} matched {events} worth about {expected:.2g}."
        )
        if leans and expected >= VERY_FEW_CLICKS:
            warnings.append(Notice("leans_on_model", f"This leans on the reward model{reason}"))
        else:
            warnings.append(cannot_answer(f" with any precision{reason}"))
    if (users := np.count_nonzero(evidence.shown)) < FEW_USERS:
        warnings.append(
            Notice("few_users", f"The interval is rough: it rests on too few users ({users}).")
        )
    return warnings
