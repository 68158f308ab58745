"""Rankers that read the hidden truth. Privileged."""

from dataclasses import dataclass

import numpy as np

from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.core.protocols import World


@dataclass(frozen=True)
class OracleScorer:
    """Ranks by an item's expected immediate worth for one outcome, in a fork that stands still.

    It is greedy and frozen, so it is a strong reference and not an upper bound: it foresees
    neither look-alikes nor boredom nor drift.
    """

    world: World
    outcome: str

    def score(self, users: Ints) -> Floats:
        items = np.arange(self.world.blank_log.n_items, dtype=np.int32)
        return self.world.worth(users, np.tile(items, (len(users), 1)), self.outcome)
