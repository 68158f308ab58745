"""The built-in estimators. To add one, write a function in `estimators.py` and a record here.

Configs and reports read this list, so it imports nothing heavier than numpy.
"""

from collections.abc import Callable
from typing import NamedTuple

from recsim_eval.ope import estimators
from recsim_eval.ope.evidence import Evidence, Terms, Weighting


class Estimator(NamedTuple):
    meaning: str  # in plain words, for the report's glossary
    terms: Callable[[Evidence], Terms]
    weightings: tuple[Weighting, ...] = ("exposure",)  # the first that the log allows is used
    modelled: bool = False  # fills in from r̂ what the log never shows
    leans: bool = False  # relies on r̂ where weights are large, too
    extra: bool = False  # runs only when it is asked for


ESTIMATORS = {
    "recommended": Estimator(
        "the off-policy estimator that forecasts a whole test from the log alone",
        estimators.shrunk,
        ("exposure", "item_position"),
        modelled=True,
        leans=True,
    ),
    "item_position_ips": Estimator(
        "an estimate from items logged at the very rank the candidate gives them",
        estimators.weighted,
        ("item_position",),
    ),
    "item_position_snips": Estimator(
        "item_position_ips, self-normalised", estimators.normalised_by_rows, ("item_position",)
    ),
    "item_position_dr": Estimator(
        "item_position_ips with a model of the reward",
        estimators.doubly_robust,
        ("item_position",),
        modelled=True,
    ),
    "position_ips": Estimator(
        "an estimate that corrects for position bias alone", estimators.weighted, ("position",)
    ),
    "ips": Estimator(
        "an estimate that reweights the log by each item's chance of being seen",
        estimators.weighted,
    ),
    "clipped_ips": Estimator("ips with its largest weights capped", estimators.clipped),
    "snips": Estimator("ips, self-normalised", estimators.normalised_by_looks),
    "dm": Estimator(
        "a model's prediction of the reward", estimators.direct, modelled=True, leans=True
    ),
    "dr": Estimator(
        "a model's prediction of the reward, corrected by ips",
        estimators.doubly_robust,
        modelled=True,
    ),
    "switch_dr": Estimator(
        "dr where weights are small, and the model alone where they are large",
        estimators.switched,
        ("exposure", "item_position"),
        modelled=True,
        leans=True,
        extra=True,
    ),
    "cascade_dr": Estimator(
        "dr for users who read from the top, from slates that begin as the candidate's do",
        estimators.doubly_robust,
        ("prefix",),
        modelled=True,
        extra=True,
    ),
    "mips": Estimator(
        "ips that reweights whole categories, and takes their items to be alike",
        estimators.weighted,
        ("category",),
        extra=True,
    ),
}
EXTRA = tuple(name for name, estimator in ESTIMATORS.items() if estimator.extra)
