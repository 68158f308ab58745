"""An invented or calibrated world: drawing its people, and the equations of docs/world.md."""

from copy import copy
from dataclasses import dataclass, replace
from math import sqrt
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit

from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.core.jit import helper, lean_kernel, unsigned
from recsim_eval.core.log import Catalogue, blank_log
from recsim_eval.core.protocols import Reactions
from recsim_eval.core.stream import Stream, join, uniform, word_of
from recsim_eval.worlds import parts
from recsim_eval.worlds.catalogue import assign_creators, draw_releases, staleness
from recsim_eval.worlds.fitted import Fitted, ItemDraw, UserDraw
from recsim_eval.worlds.population import People, draw_arrivals
from recsim_eval.worlds.responses import LogOdds, shift_to_rate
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
    day: int = 0  # by the items' ages
    ages: bool = True

    def __post_init__(self) -> None:
        self._age_items()

    def _age_items(self) -> None:
        lost = staleness(self.release_time, self.day, self.spec.catalogue.ageing)
        appeal = self.fresh_appeal - lost
        self.terms = self.terms._replace(items=self.terms.items._replace(appeal=appeal))

    def log_odds(self, users: Ints, items: Ints) -> LogOdds:
        odds = LogOdds.blank(items.shape)
        _all_odds(users.astype(np.int64), items.astype(np.int32, order="C"), self.terms, odds)
        return odds

    def absorb(self, users: Ints, slates: Ints, reactions: Reactions) -> None:
        _absorb_all(users, slates, reactions, self.terms)

    def pass_night(self) -> None:
        """Age the items, fade boredom and turn tastes by one day."""
        self.day += self.ages
        if self.spec.catalogue.ageing:
            self._age_items()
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

    def aged_until(self, day: int) -> Self:
        return replace(self.fork(), day=day, ages=False)


@helper
def set_odds(user: int, item: int, row: int, rank: int, terms: Equations, odds: LogOdds) -> None:
    users, items, state, given = terms.users, terms.items, terms.state, terms.parameters
    fit = 0.0
    for dimension in range(state.taste.shape[1]):
        fit += np.float64(state.taste[user, dimension]) * items.features[item, dimension]
    quirk = given.quirk * sqrt(12) * (uniform(join(word_of(user), item), terms.quirks) - 0.5)
    boredom = given.boredom * state.fatigue[user, unsigned(items.category[item])]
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


@lean_kernel
def _all_odds(users: Ints, items: Ints, terms: Equations, odds: LogOdds) -> None:
    for row in range(len(users)):
        for rank in range(items.shape[1]):
            item = unsigned(max(items[row, rank], 0))
            set_odds(unsigned(users[row]), item, row, rank, terms, odds)


@lean_kernel
def _absorb_all(users: Ints, slates: Ints, reactions: Reactions, terms: Equations) -> None:
    for row in range(len(users)):
        for rank in range(slates.shape[1]):
            if reactions.clicked[row, rank]:
                absorb_click(users[row], slates[row, rank], reactions.pleased[row, rank], terms)


def log_normal_activity(visits: parts.Visits, n: int, rng: np.random.Generator) -> Floats:
    activity: Floats = np.exp(visits.spread * rng.standard_normal(n) - visits.spread**2 / 2)
    return activity


@dataclass(frozen=True)
class Gaussian:
    """Gaussian clusters, normal appeal in log-odds, and log-normal activity.

    As in `Fitted`, draws are in random order, since an index may say nothing about its owner.
    """

    tastes: parts.Tastes
    items: parts.ItemSettings
    visits: parts.Visits

    def draw_users(self, n: int, rng: np.random.Generator) -> UserDraw:
        segment, taste = self._clustered(n, self.tastes.segments, self.tastes.segment_share, rng)
        return UserDraw(segment, taste, log_normal_activity(self.visits, n, rng))

    def draw_items(self, n: int, rng: np.random.Generator) -> ItemDraw:
        category, vector = self._clustered(n, self.items.categories, self.items.category_share, rng)
        return ItemDraw(category, vector / np.sqrt(self.tastes.dimensions), rng.standard_normal(n))

    def _clustered(
        self, n: int, clusters: int, share: float, rng: np.random.Generator
    ) -> tuple[Ints, Floats]:
        dimensions = self.tastes.dimensions
        centres = rng.standard_normal((clusters, dimensions), np.float32)
        # Equal lengths keep one lucky cluster from making a replicate unlike the others.
        centres *= np.sqrt(share * dimensions) / np.linalg.norm(centres, axis=1, keepdims=True)
        cluster = rng.integers(clusters, size=n)
        own = rng.standard_normal((n, dimensions), np.float32) * (1 - share) ** 0.5
        return cluster, centres[cluster] + own


_PAIRS_FOR_BASE_RATES = 20_000
_PRICE_SENSITIVITY_SPREAD = 0.5


def invent_people(spec: WorldSpec, stream: Stream, days: int) -> People:
    """Each trait has its own stream, so changing one setting leaves the other traits alone."""
    shapes = spec.fitted or Gaussian(spec.tastes, spec.catalogue, spec.visits)
    users, state, activity = _draw_users(spec, shapes, stream.child("users"))
    items, catalogue = _draw_items(spec, shapes, days, stream.child("items"))
    terms = Equations(users, items, _parameters(spec), state, np.uint64(stream.child("quirks").key))
    responses = InventedResponses(spec, terms, items.appeal, catalogue.release_time.copy())
    _set_base_rates(responses, stream.child("base rates").generator())
    return People(
        blank_log(np.arange(spec.users), np.arange(len(items.appeal)), catalogue),
        visits_per_day=spec.visits.per_day * np.maximum(activity, 1e-9, dtype=float),
        arrival_time=draw_arrivals(spec, stream.child("users")),
        responses=responses,
    )


def _draw_users(
    spec: WorldSpec, shapes: Fitted | Gaussian, stream: Stream
) -> tuple[UserTraits, UserState, Floats]:
    n = spec.users
    drawn = shapes.draw_users(n, stream.child("shape").generator())
    readiness, thrift = stream.child("traits").generator().standard_normal((2, n))
    spread = _PRICE_SENSITIVITY_SPREAD
    traits = UserTraits(
        readiness=spec.clicks.user_spread * readiness,
        price_sensitivity=spec.conversions.price_sensitivity
        * np.exp(spread * thrift - spread**2 / 2),
    )
    taste = np.ascontiguousarray(drawn.taste, np.float32)
    # Drift heads for the tastes of another segment, so that like-minded users stay alike.
    other = shapes.draw_users(n, stream.child("drift").generator())
    next_taste = np.empty_like(taste)
    next_taste[np.argsort(drawn.segment, kind="stable")] = other.taste[
        np.argsort(other.segment, kind="stable")[::-1]
    ]
    fatigue = np.zeros((n, spec.categories), np.float32)
    return traits, UserState(taste, next_taste, fatigue), drawn.activity


def _draw_items(
    spec: WorldSpec, shapes: Fitted | Gaussian, days: int, stream: Stream
) -> tuple[ItemTraits, Catalogue]:
    release_time = draw_releases(spec, days, stream)
    n, settings = len(release_time), spec.catalogue
    drawn = shapes.draw_items(n, stream.child("shape").generator())
    own_quality, dearness = stream.child("traits").generator().standard_normal((2, n))
    link = settings.appeal_quality_correlation
    quality = link * drawn.appeal + np.sqrt(1 - link**2) * own_quality
    log_price = settings.price_spread * dearness
    traits = ItemTraits(
        features=np.ascontiguousarray(drawn.features, np.float32),
        category=drawn.category.astype(np.int32),
        appeal=settings.appeal_spread * drawn.appeal.astype(float),
        quality=spec.satisfaction.quality_weight * settings.quality_spread * quality,
        log_price=log_price,
    )
    price = np.maximum(np.round(settings.median_price * np.exp(log_price), 2), 0.01)
    catalogue = Catalogue(traits.category.copy(), price, release_time)
    if settings.lifetime_days:
        catalogue = catalogue._replace(expiry_time=release_time + settings.lifetime_days)
    if spec.creators and spec.creators.is_on:
        merit = traits.appeal + traits.quality
        creator = assign_creators(traits.category, merit, spec.creators, stream.child("creators"))
        catalogue = catalogue._replace(creator=creator)
    return traits, catalogue


def _parameters(spec: WorldSpec) -> ResponseParameters:
    parameters = ResponseParameters(
        taste_strength=spec.tastes.strength,
        quirk=spec.tastes.quirk,
        boredom=spec.boredom.strength,
        satisfaction_base=0,
        taste_weight=spec.satisfaction.taste_weight,
        conversion_base=0,
        enjoyment_weight=spec.conversions.enjoyment_weight,
        pull=spec.drift.per_click,
    )
    return ResponseParameters._make(float(value) for value in parameters)


def _set_base_rates(responses: InventedResponses, rng: np.random.Generator) -> None:
    """Shift the log-odds so that random items meet the configured rates on the first day."""
    spec, terms = responses.spec, responses.terms
    users = rng.integers(spec.users, size=_PAIRS_FOR_BASE_RATES)
    items = rng.choice(np.flatnonzero(responses.release_time <= 0), _PAIRS_FOR_BASE_RATES)
    click, satisfaction, conversion, *_ = np.squeeze(responses.log_odds(users, items[:, None]))
    click_base = shift_to_rate(click, np.ones(len(users)), spec.clicks.rate)
    clicked = expit(click + click_base)
    responses.terms = terms._replace(
        users=terms.users._replace(readiness=terms.users.readiness + click_base),
        parameters=terms.parameters._replace(
            satisfaction_base=shift_to_rate(satisfaction, clicked, spec.satisfaction.rate),
            conversion_base=shift_to_rate(conversion, clicked, spec.conversions.rate),
        ),
    )
