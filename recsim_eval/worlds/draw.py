"""Draws a world from its settings."""

from dataclasses import replace

import numpy as np

from recsim_eval.core.arrays import Floats
from recsim_eval.core.stream import Stream
from recsim_eval.worlds.model import ItemTraits, ResponseParameters, UserState, UserTraits, World
from recsim_eval.worlds.response import Snapshot, sigmoid
from recsim_eval.worlds.shapes import Gaussian, Shapes
from recsim_eval.worlds.spec import WorldSpec

_PAIRS_FOR_BASE_RATES = 20_000
_PRICE_SENSITIVITY_SPREAD = 0.5


def draw_world(spec: WorldSpec, stream: Stream) -> World:
    """Each trait has its own stream, so changing one setting leaves the other traits alone."""
    shapes: Shapes = spec.fitted or Gaussian(spec.tastes, spec.catalogue, spec.visits)
    users, mind = _draw_users(spec, shapes, stream.child("users"))
    items = _draw_items(spec, shapes, stream.child("items"))
    world = World(spec, users, items, _laws(spec), mind, stream.child("quirks"))
    return _with_base_rates(world, stream.child("base rates").generator())


def _draw_users(spec: WorldSpec, shapes: Shapes, stream: Stream) -> tuple[UserTraits, UserState]:
    n = spec.users
    drawn = shapes.draw_users(n, stream.child("shape").generator())
    readiness, thrift = stream.child("traits").generator().standard_normal((2, n))
    rng = stream.child("arrival").generator()
    late = rng.permutation(n) < int(n * spec.arrivals.new_users)
    spread = _PRICE_SENSITIVITY_SPREAD
    traits = UserTraits(
        readiness=spec.clicks.user_spread * readiness,
        price_sensitivity=spec.conversions.price_sensitivity
        * np.exp(spread * thrift - spread**2 / 2),
        visits_per_day=spec.visits.per_day * np.maximum(drawn.activity, 1e-9, dtype=float),
        arrival_time=np.where(late, rng.uniform(0, spec.arrivals.days, n), 0.0),
    )
    taste = np.ascontiguousarray(drawn.taste, np.float32)
    # Drift heads for the tastes of another segment, so that like-minded users stay alike.
    other = shapes.draw_users(n, stream.child("drift").generator())
    next_taste = np.empty_like(taste)
    next_taste[np.argsort(drawn.segment, kind="stable")] = other.taste[
        np.argsort(other.segment, kind="stable")[::-1]
    ]
    fatigue = np.zeros((n, spec.categories), np.float32)
    return traits, UserState(taste, next_taste, fatigue, np.zeros(n))


def _draw_items(spec: WorldSpec, shapes: Shapes, stream: Stream) -> ItemTraits:
    n, settings, days = spec.items, spec.catalogue, spec.arrivals.days
    drawn = shapes.draw_items(n, stream.child("shape").generator())
    own_quality, dearness = stream.child("traits").generator().standard_normal((2, n))
    link = settings.appeal_quality_correlation
    quality = link * drawn.appeal + np.sqrt(1 - link**2) * own_quality
    log_price = settings.price_spread * dearness
    rng = stream.child("release").generator()
    late, day = rng.permutation(n) >= spec.first_items, rng.integers(days, size=n)
    return ItemTraits(
        features=np.ascontiguousarray(drawn.features, np.float32),
        category=drawn.category.astype(np.int32),
        appeal=settings.appeal_spread * drawn.appeal.astype(float),
        quality=spec.satisfaction.quality_weight * settings.quality_spread * quality,
        price=np.maximum(np.round(settings.median_price * np.exp(log_price), 2), 0.01),
        log_price=log_price,
        release_time=np.where(late, day + 1, -day).astype(float),
    )


def _laws(spec: WorldSpec) -> ResponseParameters:
    extra_slates = spec.sessions.slates - 1
    laws = ResponseParameters(
        taste_strength=spec.tastes.strength,
        quirk=spec.tastes.quirk,
        boredom=spec.boredom.strength,
        lookalike_penalty=spec.clicks.lookalike_penalty,
        satisfaction_base=0,
        taste_weight=spec.satisfaction.taste_weight,
        disappointment=spec.satisfaction.disappointment,
        rating_rate=spec.ratings.rate,
        conversion_base=0,
        enjoyment_weight=spec.conversions.enjoyment_weight,
        delay_days=spec.conversions.delay_days,
        stay_base=np.log(extra_slates) if extra_slates else -np.inf,
        experience_effect=spec.sessions.experience_effect,
        mood_rate=1 / spec.retention.memory_slates,
        churn=spec.retention.churn,
        churn_effect=spec.retention.churn_effect,
        return_effect=spec.retention.return_effect,
        pull=spec.drift.per_click,
    )
    return ResponseParameters._make(float(value) for value in laws)


def _with_base_rates(world: World, rng: np.random.Generator) -> World:
    """Shift the log-odds so that random items meet the configured rates on the first day."""
    spec = world.spec
    users = rng.integers(spec.users, size=_PAIRS_FOR_BASE_RATES)
    items = rng.choice(np.flatnonzero(world.items.release_time <= 0), _PAIRS_FOR_BASE_RATES)
    odds = Snapshot(world, world.first_mind, 0).log_odds(users, items)
    click_base = _shift(odds.click, np.ones(len(users)), spec.clicks.rate)
    clicked = sigmoid(odds.click + click_base)
    return replace(
        world,
        users=world.users._replace(readiness=world.users.readiness + click_base),
        laws=world.laws._replace(
            satisfaction_base=_shift(odds.satisfaction, clicked, spec.satisfaction.rate),
            conversion_base=_shift(odds.conversion, clicked, spec.conversions.rate),
        ),
    )


def _shift(log_odds: Floats, weights: Floats, rate: float) -> float:
    """What to add to the log-odds for their weighted mean probability to equal `rate`."""
    from scipy.optimize import brentq

    if rate == 0:
        return -np.inf

    def excess(shift: float) -> float:
        return float(np.average(sigmoid(log_odds + shift), weights=weights)) - rate

    target = np.log(rate / (1 - rate))
    return float(brentq(excess, target - log_odds.max() - 1, target - log_odds.min() + 1))
