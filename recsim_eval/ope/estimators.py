"""The built-in estimators, as pure functions from evidence to per-user terms.

To add one, write a function and list it in `ESTIMATORS`. Configs and reports read that list, so
this module imports nothing heavier than numpy.

The methods are published as follows.

- `item_position_ips`: the item-position estimator, or independent IPS. Li et al. (2018), "Offline
  Evaluation of Ranking Policies with Click Models".
- `position_ips`: Joachims, Swaminathan and Schnabel (2017), "Unbiased Learning-to-Rank with Biased
  Feedback".
- `ips`: the policy-aware estimator. Oosterhuis and de Rijke (2020), "Policy-Aware Unbiased Learning
  to Rank for Top-k Rankings".
- `clipped_ips`: Strehl et al. (2010), "Learning from Logged Implicit Exploration Data".
- `snips`: Swaminathan and Joachims (2015), "The Self-normalized Estimator for Counterfactual
  Learning".
- `dm` and `dr`: Dudík et al. (2014), "Doubly Robust Policy Evaluation and Optimization".
- `switch_dr`: Wang, Agarwal and Dudík (2017), "Optimal and Adaptive Off-policy Evaluation in
  Contextual Bandits".
- `cascade_dr` has the weights of Kiyohara et al. (2022), "Doubly Robust Off-Policy Evaluation for
  Ranking Policies under the Cascade Behavior Model", with a model of each row's own reward.
- `mips`: marginalised IPS, with the category as the embedding. Saito and Joachims (2022),
  "Off-Policy Evaluation for Large Action Spaces via Embeddings".
- `recommended`, in one step, follows Su et al. (2020), "Doubly Robust Off-policy Evaluation with
  Shrinkage". Its rule for how far to shrink is our own.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from recsim_eval.core.arrays import Bools, Floats, Ints
from recsim_eval.core.estimate import linearise

_BANDS = (4.0, 32.0)
# The relative error expected of the model's form, before the noise in its fit.
_MODEL_ERROR, _IMPERSONAL_MODEL_ERROR = 0.1, 0.3
_SURPRISING = 2.0  # standard errors

# item_position: π(a,k) / π₀(a,k).  position: e_π(a) / θ_k.  exposure: e_π(a) / e₀(a).
# prefix: π / π₀ of the slate down to rank k.  category: e_π / e₀ of the item's whole category.
Weighting = Literal["item_position", "position", "exposure", "prefix", "category"]


class Evidence(NamedTuple):
    """What a log says about one policy and one reward.

    A unit is a user. A matched row shows an item that the policy might have shown too. In a thinned
    log, every amount but `weight` is already multiplied by the row's sampling weight.
    """

    # One entry per unit.
    shown: Floats  # rows
    looks: Floats  # Σ θ over its rows
    direct: Floats  # the model's expected reward under the policy
    # One entry per matched row.
    unit: Ints
    weight: Floats  # the importance weight
    examination: Floats  # θ at the logged rank
    click: Bools
    reward: Floats
    predicted: Floats  # θ × r̂
    variance: Floats  # of the reward, as the model expects it
    # Totals.
    model_variance: float  # of Σ direct, from the noise in the model's fit
    personal: bool  # whether the model has learnt users' factors
    typical_reward: float  # Σ reward² / Σ |reward| over the log: 1 for clicks
    cap: float = np.inf  # the largest weight that clipping leaves
    sample_weight: Floats | float = 1.0  # of each matched row

    def per_unit(self, per_row: Floats) -> Floats:
        return np.bincount(self.unit, per_row, len(self.shown)).astype(float)


class Terms(NamedTuple):
    """An estimate as a ratio of sums over units, with what its interval needs."""

    numerator: Floats
    denominator: Floats
    weight: Floats  # of each matched row, for the diagnostics
    step: float  # what one more click would typically add to the numerator
    extra_variance: float = 0.0  # of the numerator, beyond what differences between units show
    expected_variance: float = 0.0  # of the numerator, had rewards come as the model expects
    expected_total: float = 0.0  # the numerator that goes with that variance
    unseen_variance: float = 0.0  # the part of it that heavy rows with no reward did not show

    @property
    def value(self) -> float:
        return linearise(self.numerator, self.denominator)[0]


def _typical_step(evidence: Evidence, weight: Floats) -> float:
    """The size of a weighted reward, averaged over the places where one could have come."""
    mass = weight * evidence.examination
    total = mass.sum()
    return evidence.typical_reward * float(mass @ weight / total) if total else np.inf


def _weighing(evidence: Evidence, rewards: Floats) -> Terms:
    """Σ rewards·w, with the variance that comes from rewards and not from what was shown."""
    weight, variance = evidence.weight, evidence.variance
    unseen = (weight - 1) ** 2 @ (variance - (evidence.reward - evidence.predicted) ** 2)
    return Terms(
        evidence.per_unit(weight * rewards),
        evidence.shown,
        weight,
        _typical_step(evidence, weight),
        expected_variance=float(weight**2 @ variance),
        expected_total=float(weight @ evidence.predicted),
        unseen_variance=max(float(unseen), 0),
    )


def weighted(evidence: Evidence) -> Terms:
    """Inverse propensity scoring: Σ c·w"""
    terms, weight = _weighing(evidence, evidence.reward), evidence.weight
    of_impressions = max(float(weight * (weight - 1) @ evidence.predicted**2), 0)
    return terms._replace(expected_variance=terms.expected_variance + of_impressions)


def clipped(evidence: Evidence) -> Terms:
    """Clipped IPS: Σ c·min(w, cap)"""
    return weighted(evidence._replace(weight=np.minimum(evidence.weight, evidence.cap)))


def normalised_by_rows(evidence: Evidence) -> Terms:
    """Self-normalised IPS: Σ c·w / Σ w"""
    return _normalised(evidence, evidence.per_unit(evidence.weight * evidence.sample_weight))


def normalised_by_looks(evidence: Evidence) -> Terms:
    """Self-normalised IPS for weights by exposure: (mean θ) · Σ c·w / Σ w·θ"""
    looks = evidence.per_unit(evidence.weight * evidence.examination)
    mean_examination = evidence.looks.sum() / evidence.shown.sum() if looks.any() else 1.0
    return _normalised(evidence, looks / mean_examination)


def _normalised(evidence: Evidence, denominator: Floats) -> Terms:
    return _weighing(evidence, evidence.reward)._replace(denominator=denominator)


def direct(evidence: Evidence) -> Terms:
    """The direct method: Σ over all items of e_π·r̂"""
    terms = Terms(evidence.direct, evidence.shown, evidence.weight, 0.0, evidence.model_variance)
    return terms._replace(expected_total=float(evidence.direct.sum()))


def doubly_robust(evidence: Evidence) -> Terms:
    """Doubly robust: dm + Σ w·(c − θ·r̂)"""
    terms = _weighing(evidence, evidence.reward - evidence.predicted)
    total = float(evidence.direct.sum())
    return terms._replace(numerator=evidence.direct + terms.numerator, expected_total=total)


def switched(evidence: Evidence) -> Terms:
    """Switch-DR: dm + Σ w·(c − θ·r̂) over the rows with w ≤ cap"""
    light = evidence.weight * (evidence.weight <= evidence.cap)
    total = float(evidence.direct.sum())
    modelled = 1 - float(light @ evidence.predicted) / total if total else 0.0
    extra = modelled**2 * evidence.model_variance
    terms = doubly_robust(evidence._replace(weight=light))
    return terms._replace(weight=evidence.weight, extra_variance=extra)


def shrunk(evidence: Evidence) -> Terms:
    """Doubly robust with shrinkage, which is chosen from the data for each band of weights.

    A band's correction is scaled by prior / (prior + noise), which minimises the squared error.
    The prior is the variance of the model's error there, and noise that of the correction.
    """
    weight, total = evidence.weight, float(evidence.direct.sum())
    if not total or not np.isfinite(evidence.typical_reward):
        return doubly_robust(evidence)
    band, mass = np.sum([weight >= edge for edge in _BANDS], axis=0), weight * evidence.predicted
    error = _MODEL_ERROR if evidence.personal else _IMPERSONAL_MODEL_ERROR
    relative_prior = error**2 + evidence.model_variance / total**2
    expected = np.bincount(band, mass).astype(float)
    noise = np.bincount(band, weight**2 * evidence.variance)
    surprise = np.bincount(band, weight * evidence.reward) - expected
    # A correction far beyond its own noise shows the model to be worse than was thought.
    prior = np.maximum(relative_prior * expected**2, surprise**2 - _SURPRISING**2 * noise)
    kept = prior / np.maximum(prior + noise, 1e-300)
    terms = doubly_robust(evidence._replace(weight=weight * kept[band]))
    unchecked = relative_prior * (total - kept @ expected) ** 2
    # The diagnostics keep the full weights, which show how little the log says on its own.
    return terms._replace(weight=weight, extra_variance=max(unchecked, (1 - kept) ** 2 @ prior))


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
        shrunk,
        ("exposure", "item_position"),
        modelled=True,
        leans=True,
    ),
    "item_position_ips": Estimator(
        "an estimate from items logged at the very rank the candidate gives them",
        weighted,
        ("item_position",),
    ),
    "item_position_snips": Estimator(
        "item_position_ips, self-normalised", normalised_by_rows, ("item_position",)
    ),
    "item_position_dr": Estimator(
        "item_position_ips with a model of the reward",
        doubly_robust,
        ("item_position",),
        modelled=True,
    ),
    "position_ips": Estimator(
        "an estimate that corrects for position bias alone", weighted, ("position",)
    ),
    "ips": Estimator(
        "an estimate that reweights the log by each item's chance of being seen",
        weighted,
    ),
    "clipped_ips": Estimator("ips with its largest weights capped", clipped),
    "snips": Estimator("ips, self-normalised", normalised_by_looks),
    "dm": Estimator("a model's prediction of the reward", direct, modelled=True, leans=True),
    "dr": Estimator(
        "a model's prediction of the reward, corrected by ips",
        doubly_robust,
        modelled=True,
    ),
    "switch_dr": Estimator(
        "dr where weights are small, and the model alone where they are large",
        switched,
        ("exposure", "item_position"),
        modelled=True,
        leans=True,
        extra=True,
    ),
    "cascade_dr": Estimator(
        "dr for users who read from the top, from slates that begin as the candidate's do",
        doubly_robust,
        ("prefix",),
        modelled=True,
        extra=True,
    ),
    "mips": Estimator(
        "ips that reweights whole categories, and takes their items to be alike",
        weighted,
        ("category",),
        extra=True,
    ),
}
EXTRA = tuple(name for name, estimator in ESTIMATORS.items() if estimator.extra)
