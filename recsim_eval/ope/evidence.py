"""What a log says about one policy and one reward: the input of every estimator."""

from typing import Literal, NamedTuple

import numpy as np

from recsim_eval.core.arrays import Bools, Floats, Ints
from recsim_eval.core.estimate import linearise

# item_position: π(a,k) / π₀(a,k).  position: e_π(a) / θ_k.  exposure: e_π(a) / e₀(a).
# prefix: π / π₀ of the slate down to rank k.  category: e_π / e₀ of the item's whole category.
Weighting = Literal["item_position", "position", "exposure", "prefix", "category"]


class Evidence(NamedTuple):
    """A unit is a user. A matched row shows an item that the policy might have shown too."""

    # One entry per unit.
    shown: Floats  # rows
    looks: Floats  # Σ θ over its rows
    direct: Floats  # the model's expected reward under the policy
    # One entry per matched row.
    unit: Ints
    weight: Floats
    examination: Floats  # θ at the logged rank
    click: Bools
    reward: Floats
    predicted: Floats  # θ × r̂
    variance: Floats  # of the reward, as the model expects it
    # Totals.
    model_variance: float  # of Σ direct, from the noise in the model's fit
    personal: bool  # whether the model has learnt users' tastes
    typical_reward: float  # Σ reward² / Σ |reward| over the log: 1 for clicks
    cap: float = np.inf  # the largest weight that clipping leaves

    def per_unit(self, per_row: Floats) -> Floats:
        return np.bincount(self.unit, per_row, len(self.shown)).astype(float)


class Terms(NamedTuple):
    """An estimate as a ratio of sums over units, with what its interval needs."""

    numerator: Floats
    denominator: Floats
    weight: Floats  # of each matched row, for the diagnostics
    step: float  # what one more click would typically add to the numerator
    extra_variance: float = 0.0  # of the numerator, beyond what differences between units show
    due_variance: float = 0.0  # of the numerator, had rewards come as the model expects
    due_total: float = 0.0  # the numerator that goes with that variance
    unseen_variance: float = 0.0  # the part of it that heavy rows with no reward did not show

    @property
    def value(self) -> float:
        return linearise(self.numerator, self.denominator)[0]
