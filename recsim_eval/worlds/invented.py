"""The response model of an invented or calibrated world: the equations of docs/world.md."""

from copy import copy
from dataclasses import dataclass
from math import sqrt
from typing import NamedTuple, Self

import numpy as np

from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.core.compiled_stream import join, linked_kernel, uniform, word_of
from recsim_eval.core.jit import helper
from recsim_eval.core.serving import Reactions
from recsim_eval.worlds.responses import LogOdds
from recsim_eval.worlds.spec import WorldSpec


class UserTraits(NamedTuple):
    readiness: Floats  # log-odds of a click, before the item is considered
    price_sensitivity: Floats


class ItemTraits(NamedTuple):
    features: Floats
    category: Ints
    appeal: Floats
    quality: Floats
    log_price: Floats  # relative to the median


class UserState(NamedTuple):
    """What changes inside users as time passes."""

    taste: Floats  # (users, dimensions)
    next_taste: Floats  # where drift is taking it
    fatigue: Floats  # (users, categories): recent clicks


class ResponseParameters(NamedTuple):
    taste_strength: float
    quirk: float
    boredom: float
    satisfaction_base: float
    taste_weight: float
    conversion_base: float
    enjoyment_weight: float
    pull: float


class Equations(NamedTuple):
    """All that the equations read on one day."""

    users: UserTraits
    items: ItemTraits
    parameters: ResponseParameters
    state: UserState
    quirks: np.uint64  # a stream's key


@dataclass
class InventedResponses:
    spec: WorldSpec
    terms: Equations
    fresh_appeal: Floats
    release_time: Floats
    day: int = 0

    def __post_init__(self) -> None:
        age = np.maximum(self.day - self.release_time, 0)
        appeal = self.fresh_appeal - self.spec.catalogue.ageing * np.log1p(age)
        self.terms = self.terms._replace(items=self.terms.items._replace(appeal=appeal))

    def log_odds(self, users: Ints, items: Ints) -> LogOdds:
        odds = LogOdds.blank(items.shape)
        _all_odds(users.astype(np.int64), items.astype(np.int32, order="C"), self.terms, odds)
        return odds

    def absorb(self, users: Ints, slates: Ints, reactions: Reactions) -> None:
        _absorb_all(users, slates, reactions, self.terms)

    def pass_night(self) -> None:
        """Age the items, fade boredom and turn tastes by one day."""
        self.day += 1
        if self.spec.catalogue.ageing:
            self.__post_init__()
        state = self.terms.state
        if self.spec.boredom.strength:
            state.fatigue[:] *= 0.5 ** (1 / self.spec.boredom.half_life_days)
        if angle := self.spec.drift.per_day:
            cos, sin = float(np.cos(angle)), float(np.sin(angle))
            turned = sin * state.taste
            state.taste[:] *= cos
            state.taste[:] += sin * state.next_taste
            state.next_taste[:] *= cos
            state.next_taste[:] -= turned

    def fork(self) -> Self:
        fork = copy(self)
        state = UserState._make(array.copy() for array in self.terms.state)
        fork.terms = self.terms._replace(state=state)
        return fork


@helper
def set_odds(user: int, item: int, row: int, rank: int, terms: Equations, odds: LogOdds) -> None:
    users, items, state, given = terms.users, terms.items, terms.state, terms.parameters
    fit = 0.0
    for dimension in range(state.taste.shape[1]):
        fit += np.float64(state.taste[user, dimension]) * items.features[item, dimension]
    quirk = given.quirk * sqrt(12) * (uniform(join(word_of(user), item), terms.quirks) - 0.5)
    boredom = given.boredom * state.fatigue[user, items.category[item]]
    liking = given.taste_strength * fit + quirk - boredom
    enjoyment = given.taste_weight * liking + items.quality[item]
    expense = users.price_sensitivity[user] * items.log_price[item]
    odds.click[row, rank] = users.readiness[user] + items.appeal[item] + liking
    odds.satisfaction[row, rank] = given.satisfaction_base + enjoyment
    odds.conversion[row, rank] = (
        given.conversion_base + given.enjoyment_weight * enjoyment - expense
    )


@helper
def absorb_click(user: int, item: int, pleased: bool, terms: Equations) -> None:
    """A click tires the user of a category, and one that pleased draws the taste towards it."""
    taste, pull = terms.state.taste, terms.parameters.pull
    terms.state.fatigue[user, terms.items.category[item]] += 1
    if pleased and pull > 0:
        for dimension in range(taste.shape[1]):
            goal = sqrt(taste.shape[1]) * terms.items.features[item, dimension]
            taste[user, dimension] += pull * (goal - taste[user, dimension])


@linked_kernel
def _all_odds(users: Ints, items: Ints, terms: Equations, odds: LogOdds) -> None:
    for row in range(len(users)):
        for rank in range(items.shape[1]):
            set_odds(users[row], items[row, rank], row, rank, terms, odds)


@linked_kernel
def _absorb_all(users: Ints, slates: Ints, reactions: Reactions, terms: Equations) -> None:
    for row in range(len(users)):
        for rank in range(slates.shape[1]):
            if reactions.clicked[row, rank]:
                absorb_click(users[row], slates[row, rank], reactions.pleased[row, rank], terms)
