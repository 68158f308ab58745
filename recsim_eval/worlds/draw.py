"""Draws an invented or calibrated world's people from its settings."""

import numpy as np

from recsim_eval.core.arrays import Floats
from recsim_eval.core.log import Catalogue
from recsim_eval.core.log_builder import blank_log
from recsim_eval.core.stream import Stream
from recsim_eval.worlds.invented import (
    Equations,
    InventedResponses,
    ItemTraits,
    ResponseParameters,
    UserState,
    UserTraits,
)
from recsim_eval.worlds.population import People
from recsim_eval.worlds.responses import shift_to_rate as shift_to_rate
from recsim_eval.worlds.responses import sigmoid
from recsim_eval.worlds.shapes import Gaussian, Shapes
from recsim_eval.worlds.spec import WorldSpec

_PAIRS_FOR_BASE_RATES = 20_000
_PRICE_SENSITIVITY_SPREAD = 0.5


def invent_people(spec: WorldSpec, stream: Stream) -> People:
    """Each trait has its own stream, so changing one setting leaves the other traits alone."""
    shapes: Shapes = spec.fitted or Gaussian(spec.tastes, spec.catalogue, spec.visits)
    users, state, activity = _draw_users(spec, shapes, stream.child("users"))
    items, catalogue = _draw_items(spec, shapes, stream.child("items"))
    terms = Equations(users, items, _parameters(spec), state, np.uint64(stream.child("quirks").key))
    responses = InventedResponses(spec, terms, items.appeal, catalogue.release_time.copy())
    _set_base_rates(responses, stream.child("base rates").generator())
    return People(
        blank_log(np.arange(spec.users), np.arange(spec.items), catalogue),
        visits_per_day=spec.visits.per_day * np.maximum(activity, 1e-9, dtype=float),
        arrival_time=draw_arrivals(spec, stream.child("users")),
        responses=responses,
    )


def draw_arrivals(spec: WorldSpec, stream: Stream) -> Floats:
    n, rng = spec.users, stream.child("arrival").generator()
    late = rng.permutation(n) < int(n * spec.arrivals.new_users)
    return np.where(late, rng.uniform(0, spec.arrivals.days, n), 0.0)


def draw_releases(spec: WorldSpec, stream: Stream) -> Floats:
    n, rng = spec.items, stream.child("release").generator()
    late, day = rng.permutation(n) >= spec.first_items, rng.integers(spec.arrivals.days, size=n)
    return np.where(late, day + 1, -day).astype(float)


def _draw_users(
    spec: WorldSpec, shapes: Shapes, stream: Stream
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


def _draw_items(spec: WorldSpec, shapes: Shapes, stream: Stream) -> tuple[ItemTraits, Catalogue]:
    n, settings = spec.items, spec.catalogue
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
    return traits, Catalogue(traits.category.copy(), price, draw_releases(spec, stream))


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
    click, satisfaction, conversion, _ = np.squeeze(responses.log_odds(users, items[:, None]))
    click_base = shift_to_rate(click, np.ones(len(users)), spec.clicks.rate)
    clicked = sigmoid(click + click_base)
    responses.terms = terms._replace(
        users=terms.users._replace(readiness=terms.users.readiness + click_base),
        parameters=terms.parameters._replace(
            satisfaction_base=shift_to_rate(satisfaction, clicked, spec.satisfaction.rate),
            conversion_base=shift_to_rate(conversion, clicked, spec.conversions.rate),
        ),
    )
