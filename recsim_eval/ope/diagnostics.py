"""An estimate with its diagnostics, and the words for when the log cannot answer."""

from math import nan
from typing import Any, NamedTuple

import numpy as np

from recsim_eval.core.arrays import Floats
from recsim_eval.core.notices import Notice, codes
from recsim_eval.ope.estimators import Evidence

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
    margins: Floats | None = None  # for paired differences: see `comparison.py`

    def columns(self) -> dict[str, Any]:
        """Its row in a table."""
        fields = self._asdict()
        del fields["margins"]
        return fields | {"warning_codes": codes(self.warnings)}


class FewMatches(Notice):
    """About the rows that match a policy's slates, on which a forecast does not rest."""


def effective_sample_size(weight: Floats) -> float:
    """How many equally weighted rows would be as informative.

    >>> effective_sample_size(np.array([1.0, 3.0]))
    1.6
    """
    squares = weight @ weight
    return float(weight.sum() ** 2 / squares) if squares else 0.0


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


def sample_warnings(evidence: Evidence, ess: float, events: str, leans: bool) -> list[Notice]:
    """`events` names the rewarded rows: clicks or conversions."""
    warnings: list[Notice] = [
        FewMatches(w.code, w) for w in _few_matches(evidence, ess, events, leans)
    ]
    if len(evidence.weight) and (effective := effective_sample_size(evidence.shown)) < FEW_USERS:
        users = np.count_nonzero(evidence.shown)
        text = f"The interval is rough: it rests on too few users ({users})."
        if users >= FEW_USERS:
            text = (
                f"The interval is rough: a few users have so many rows that all {users:,} count "
                f"for only {effective:.0f}. The busiest has "
                f"{evidence.shown.max() / evidence.shown.sum():.0%} of them."
            )
        warnings.append(Notice("few_users", text))
    return warnings


def _few_matches(evidence: Evidence, ess: float, events: str, leans: bool) -> list[Notice]:
    weight, matched = evidence.weight, np.count_nonzero(evidence.reward != 0)
    if not len(weight):
        return [cannot_answer(": none of its rows shows what this policy would show.")]
    warnings = []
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
            f"leave its {matched:,} matched {events} as informative as about {expected:.2g}."
        )
        if leans and expected >= VERY_FEW_CLICKS:
            warnings.append(Notice("leans_on_model", f"This leans on the reward model{reason}"))
        else:
            warnings.append(cannot_answer(f" with any precision{reason}"))
    return warnings
