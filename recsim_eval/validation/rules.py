"""What a rule such as "test only what gains this much offline" would have earned and missed.

Each test is judged by a threshold that was set without it.
"""

from collections.abc import Callable, Iterator
from math import inf, nan
from typing import NamedTuple

import numpy as np

from recsim_eval.core.arrays import Bools, Floats
from recsim_eval.core.estimate import Z_95, Estimate, ratio_estimate
from recsim_eval.validation.history import Treatments

TUNED = "tuned threshold"
_MOST_FOLDS = 200


def _most_lift(gain: Floats, lift: Floats) -> float:
    """The threshold above which lifts sum highest. It lies midway between two gains.

    >>> _most_lift(np.array([1.0, 2, 4, 5]), np.array([1.0, -3, 2, 1]))
    3.0
    """
    below = np.concatenate([[0], np.cumsum(lift[:-1])])
    below[1:][gain[1:] == gain[:-1]] = inf
    first = int(below.argmin())
    return float(gain[first - 1] + gain[first]) / 2 if first else -inf


# Each takes other tests' gains, in rising order, and their lifts. A gain must exceed its answer.
RULES: dict[str, Callable[[Floats, Floats], float]] = {
    "everything": lambda gain, lift: -inf,
    "any gain": lambda gain, lift: 0,
    "top half": lambda gain, lift: float(gain[(len(gain) - 1) // 2] + gain[len(gain) // 2]) / 2,
    TUNED: _most_lift,
}


class RuleRecord(NamedTuple):
    rule: str
    threshold: float  # set on all the tests, for use on the next; NaN if everything passes
    tested: int
    skipped: int
    wins_kept: int
    wins_missed: int
    losses_avoided: int
    lift_tested: Estimate  # the mean
    lift_skipped: Estimate


def try_rules(sample: Treatments) -> Iterator[RuleRecord]:
    order, fold = np.argsort(sample.gain, kind="stable"), sample.test % _MOST_FOLDS
    thresholds = np.empty((len(RULES), fold.max() + 1))
    for held in range(fold.max() + 1):
        others = order[fold[order] != held]
        known = sample.gain[others], sample.lift[others]
        thresholds[:, held] = [choose(*known) for choose in RULES.values()]
    won, lost = (sign * sample.lift > Z_95 * sample.error for sign in (1, -1))
    for (name, choose), held_out in zip(RULES.items(), thresholds, strict=True):
        tested = sample.gain > held_out[fold]
        threshold = choose(sample.gain[order], sample.lift[order])
        counts = tested, ~tested, won & tested, won & ~tested, lost & ~tested
        tried, skipped, kept, missed, avoided = (int(each.sum()) for each in counts)
        yield RuleRecord(
            name,
            threshold if threshold > -inf else nan,
            *(tried, skipped, kept, missed, avoided),
            _mean_lift(sample, tested),
            _mean_lift(sample, ~tested),
        )


def _mean_lift(sample: Treatments, chosen: Bools) -> Estimate:
    arms = sample.by_test(chosen.astype(float))
    return ratio_estimate(sample.by_test(chosen * sample.lift)[arms > 0], arms[arms > 0])
