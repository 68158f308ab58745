"""A drawn world, as arrays and constants. All of it is hidden from recommenders."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.core.log import Catalogue
from recsim_eval.core.stream import Stream
from recsim_eval.worlds.spec import WorldSpec


class UserTraits(NamedTuple):
    readiness: Floats  # log-odds of a click, before the item is considered
    price_sensitivity: Floats
    visits_per_day: Floats
    arrival_time: Floats


class ItemTraits(NamedTuple):
    features: Floats
    category: Ints
    appeal: Floats
    quality: Floats
    price: Floats
    log_price: Floats  # relative to the median
    release_time: Floats


class UserState(NamedTuple):
    """What changes inside users as time passes."""

    taste: Floats  # (users, dimensions)
    next_taste: Floats  # where drift is taking it
    fatigue: Floats  # (users, categories): recent clicks
    mood: Floats

    def copy(self) -> "UserState":
        return UserState._make(array.copy() for array in self)


class ResponseParameters(NamedTuple):
    """The constants in the equations of docs/world.md."""

    taste_strength: float
    quirk: float
    boredom: float
    lookalike_penalty: float
    satisfaction_base: float
    taste_weight: float
    disappointment: float
    rating_rate: float
    conversion_base: float
    enjoyment_weight: float
    delay_days: float
    stay_base: float
    experience_effect: float
    mood_rate: float
    churn: float
    churn_effect: float
    return_effect: float
    pull: float


@dataclass(frozen=True)
class World:
    spec: WorldSpec
    users: UserTraits
    items: ItemTraits
    laws: ResponseParameters
    first_mind: UserState
    quirks: Stream

    @property
    def catalogue(self) -> Catalogue:
        """The part of the items that a platform can see."""
        items = self.items
        return Catalogue(items.category.copy(), items.price.copy(), items.release_time.copy())

    def items_on(self, day: int) -> ItemTraits:
        """The items with their appeal as it stands on that day."""
        age = np.maximum(day - self.items.release_time, 0)
        faded = self.items.appeal - self.spec.catalogue.ageing * np.log1p(age)
        return self.items._replace(appeal=faded)

    def pass_night(self, mind: UserState) -> None:
        """Fade boredom and turn tastes by one day, in place."""
        if self.spec.boredom.strength:
            mind.fatigue[:] *= 0.5 ** (1 / self.spec.boredom.half_life_days)
        if angle := self.spec.drift.per_day:
            cos, sin = float(np.cos(angle)), float(np.sin(angle))
            turned = sin * mind.taste
            mind.taste[:] *= cos
            mind.taste[:] += sin * mind.next_taste
            mind.next_taste[:] *= cos
            mind.next_taste[:] -= turned
