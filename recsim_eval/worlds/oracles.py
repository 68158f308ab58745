"""Rankers that read the hidden truth. Privileged."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.worlds.model import World
from recsim_eval.worlds.response import LogOdds, Snapshot, sigmoid


def _experience(odds: LogOdds, world: World) -> Floats:
    pleased = sigmoid(odds.satisfaction)
    return pleased - world.laws.disappointment * (1 - pleased)


_WORTH_OF_A_CLICK: dict[str, Callable[[LogOdds, World], Floats | float]] = {
    "ctr": lambda odds, world: 1.0,
    "conversion": lambda odds, world: sigmoid(odds.conversion),
    "revenue": lambda odds, world: sigmoid(odds.conversion) * world.items.price,
    "session_length": _experience,
    "retention": _experience,
}


@dataclass(frozen=True)
class OracleScorer:
    """Ranks by an item's expected immediate worth for one outcome.

    It is greedy and frozen, so it is a strong reference and not an upper bound: it foresees
    neither look-alikes nor boredom nor drift.
    """

    snapshot: Snapshot
    outcome: str

    def score(self, users: Ints) -> Floats:
        world = self.snapshot.world
        odds = self.snapshot.log_odds(users[:, None], np.arange(world.spec.items))
        return sigmoid(odds.click) * _WORTH_OF_A_CLICK[self.outcome](odds, world)
