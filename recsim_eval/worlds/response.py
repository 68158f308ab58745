"""The chances of each response, with users frozen as they are. Privileged.

The engine's kernel holds the same equations in a faster form; a test keeps the two identical.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.worlds.attention import ClickModel
from recsim_eval.worlds.model import UserState, World


def sigmoid(log_odds: Floats) -> Floats:
    chance: Floats = 1 / (1 + np.exp(-np.maximum(log_odds, -500)))
    return chance


class LogOdds(NamedTuple):
    click: Floats  # once examined, with no look-alike above
    satisfaction: Floats  # once clicked
    conversion: Floats  # once clicked


@dataclass(frozen=True)
class Snapshot:
    """A world with its users as they are on one day."""

    world: World
    mind: UserState
    day: int

    def log_odds(self, users: Ints, items: Ints) -> LogOdds:
        """For each broadcast pair of user and item."""
        world, mind, laws = self.world, self.mind, self.world.laws
        traits = world.items_on(self.day)
        fit = np.einsum("...d,...d->...", mind.taste[users], traits.features[items], dtype=float)
        liking = (
            laws.taste_strength * fit
            + laws.quirk * np.sqrt(12) * (world.quirks.uniform(users, items) - 0.5)
            - laws.boredom * mind.fatigue[users, traits.category[items]].astype(float)
        )
        enjoyment = laws.taste_weight * liking + traits.quality[items]
        expense = world.users.price_sensitivity[users] * traits.log_price[items]
        return LogOdds(
            click=world.users.readiness[users] + traits.appeal[items] + liking,
            satisfaction=laws.satisfaction_base + enjoyment,
            conversion=laws.conversion_base + laws.enjoyment_weight * enjoyment - expense,
        )

    def expected_clicks(self, users: Ints, slates: Ints, gaze: ClickModel) -> Floats:
        """The chance of a click at each rank of each user's slate. An item of -1 is a gap."""
        odds = self.log_odds(users[:, None], slates)
        category = self.world.items.category[slates]
        clicks, reading = np.zeros(slates.shape), np.ones(len(users))
        for k in range(slates.shape[1]):
            lookalikes = (category[:, :k] == category[:, k, None]).sum(axis=1)
            attraction = sigmoid(odds.click[:, k] - self.world.laws.lookalike_penalty * lookalikes)
            chance = gaze.examination[k] * (
                gaze.click_if_attracted[k] * attraction + gaze.click_otherwise[k] * (1 - attraction)
            )
            pleased = sigmoid(odds.satisfaction[:, k])
            stop = gaze.stop_if_satisfied[k] * pleased + gaze.stop_if_unsatisfied[k] * (1 - pleased)
            reading *= gaze.carry_on[k] * (slates[:, k] >= 0)
            clicks[:, k] = reading * chance
            reading *= 1 - chance * stop
        return clicks
