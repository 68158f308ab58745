"""What the optional mechanisms have in common. They work over any response model."""

from collections.abc import Mapping
from typing import ClassVar, NamedTuple, Self

import numpy as np

from recsim_eval.core.arrays import Array, Floats, Ints
from recsim_eval.core.log import Log
from recsim_eval.core.serving import Reactions, Sales
from recsim_eval.core.stream import Stream
from recsim_eval.worlds.responses import LogOdds, ResponseModel, shift_to_rate, sigmoid

_MOST_TOPICS = 12
_PAIRS_FOR_THE_RATE = 20_000
_CERTAIN = 30.0  # log-odds


class Scene(NamedTuple):
    """The world that a mechanism is added to, on its first morning."""

    known: Log
    responses: ResponseModel
    arrival_time: Floats
    looks_per_day: Floats  # how many shown items each user examines

    def topics(self, stream: Stream) -> Ints:
        """Each item's topic, from 0: its category, or a hidden random group if there is only one.

        Many categories share a few topics.
        """
        group = np.unique(self.known.catalogue.category, return_inverse=True)[1]
        if not group.any():
            group = stream.generator().permutation(len(group))
        return group % _MOST_TOPICS


class Occasion(NamedTuple):
    """Some users' next requests, and the luck of the fork that they are in."""

    user: Ints
    time: Floats
    visit: Ints
    luck: Stream


class Mechanism:
    """Each hook does nothing, until a mechanism overrides it."""

    LASTING: ClassVar[bool] = False  # whether it is part of how a user usually is
    MOVES_CLICKS: ClassVar[bool] = True  # whether it is meant to, and so is tried with CTR

    def adjust(self, at: Occasion, items: Ints, odds: LogOdds) -> None:
        """Change the odds of each of a user's (users, k) items."""

    def distract(self, at: Occasion, examination: Floats) -> None:
        """Change each user's (users, ranks) chances of looking."""

    def usual_attention(self, slate_size: int) -> Floats | float:
        """What `distract` multiplies each rank's chance by, on average."""
        return 1.0

    def undistracted(self) -> Self:
        return self

    def context(self, at: Occasion) -> Mapping[str, Array]:
        """What a platform would record."""
        return {}

    def sales(self, since: float) -> Sales | None:
        return None

    def absorb(self, at: Occasion, slates: Ints, reactions: Reactions) -> None:
        pass

    def pass_night(self, luck: Stream) -> None:
        pass

    def fork(self) -> Self:
        """A copy that shares nothing that can change."""
        return self


def rate_keeping_offset(mechanism: Mechanism, scene: Scene, stream: Stream) -> float:
    """What it must add to all log-odds, for random items to be clicked as often as without it."""
    rng, n = stream.generator(), _PAIRS_FOR_THE_RATE
    users = rng.integers(scene.known.n_users, size=n)
    items = rng.integers(scene.known.n_items, size=(n, 1))
    odds = scene.responses.log_odds(users, items)
    rate = float(sigmoid(odds.click.clip(-_CERTAIN, _CERTAIN)).mean())
    mechanism.adjust(Occasion(users, rng.random(n), np.arange(n), stream), items, odds)
    return shift_to_rate(odds.click.clip(-_CERTAIN, _CERTAIN).ravel(), np.ones(n), rate)
