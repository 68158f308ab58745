"""Mechanisms over any response model: repetition, context, intent, organic sales and features."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from math import pi, sqrt
from typing import ClassVar, NamedTuple, Self

import numpy as np
from scipy.special import expit

from recsim_eval.core.arrays import Array, Bools, Floats, Ints
from recsim_eval.core.jit import helper, kernel
from recsim_eval.core.log import Log
from recsim_eval.core.protocols import Reactions, Sales
from recsim_eval.core.ranking import user_blocks
from recsim_eval.core.stream import Stream, word_of
from recsim_eval.worlds.parts import Features
from recsim_eval.worlds.responses import NEVER, LogOdds, ResponseModel, shift_to_rate

_MOST_TOPICS = 12
_PAIRS_FOR_THE_RATE = 20_000
_CERTAIN = 30.0  # log-odds

_ITEMS_CONSIDERED = 100


class BaseWorld(NamedTuple):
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


class RequestState(NamedTuple):
    """Some users' next requests, and the random stream of the fork that they are in."""

    user: Ints
    time: Floats
    visit: Ints
    stream: Stream


class Mechanism:
    """Each hook does nothing, until a mechanism overrides it."""

    LASTING: ClassVar[bool] = False  # whether it is part of how a user usually is
    MOVES_CLICKS: ClassVar[bool] = True  # whether it is meant to, and so is tried with CTR

    def adjust(self, at: RequestState, items: Ints, odds: LogOdds) -> None:
        """Change the odds of each of a user's (users, k) items."""

    def distract(self, at: RequestState, examination: Floats) -> None:
        """Change each user's (users, ranks) chances of looking."""

    def usual_attention(self, slate_size: int) -> Floats | float:
        """What `distract` multiplies each rank's chance by, on average."""
        return 1.0

    def undistracted(self) -> Self:
        return self

    def context(self, at: RequestState) -> Mapping[str, Array]:
        """What a platform would record."""
        return {}

    def sales(self, since: float) -> Sales | None:
        return None

    def absorb(self, at: RequestState, slates: Ints, reactions: Reactions) -> None:
        pass

    def pass_night(self, stream: Stream) -> None:
        pass

    def fork(self) -> Self:
        """A copy that shares nothing that can change."""
        return self


def rate_keeping_offset(mechanism: Mechanism, base: BaseWorld, stream: Stream) -> float:
    """What it must add to all log-odds, for random items to be clicked as often as without it."""
    rng, n = stream.generator(), _PAIRS_FOR_THE_RATE
    users = rng.integers(base.known.n_users, size=n)
    items = rng.integers(base.known.n_items, size=(n, 1))
    odds = base.responses.log_odds(users, items)
    rate = float(expit(odds.click.clip(-_CERTAIN, _CERTAIN)).mean())
    mechanism.adjust(RequestState(users, rng.random(n), np.arange(n), stream), items, odds)
    return shift_to_rate(odds.click.clip(-_CERTAIN, _CERTAIN).ravel(), np.ones(n), rate)


@dataclass
class RepetitionFatigue(Mechanism):
    """Counts, in a hash table of pairs, how often each item was examined and passed over."""

    LASTING = True

    strength: float
    kept_per_night: float
    n_items: int
    pairs: Ints = field(default_factory=lambda: np.full(1024, -1))
    counts: Floats = field(default_factory=lambda: np.zeros(1024))
    used: int = 0

    def adjust(self, at: RequestState, items: Ints, odds: LogOdds) -> None:
        asked = (at.user[:, None].astype(np.int64) * self.n_items + items).ravel()
        times = _look_up(self.pairs, self.counts, asked).reshape(items.shape)
        odds.click[:] -= self.strength * times

    def absorb(self, at: RequestState, slates: Ints, reactions: Reactions) -> None:
        row, rank = np.nonzero(reactions.examined & ~reactions.clicked)
        if 2 * (self.used + len(row)) > len(self.pairs):
            held, room = self.pairs >= 0, 1 << (4 * (self.used + len(row))).bit_length()
            pairs, counts = self.pairs[held], self.counts[held]
            self.pairs, self.counts = np.full(room, -1), np.zeros(room)
            _add(self.pairs, self.counts, pairs, counts)
        passed = at.user[row].astype(np.int64) * self.n_items + slates[row, rank]
        self.used += _add(self.pairs, self.counts, passed, np.ones(len(passed)))

    def pass_night(self, stream: Stream) -> None:
        self.counts *= self.kept_per_night

    def fork(self) -> Self:
        return replace(self, pairs=self.pairs.copy(), counts=self.counts.copy())


@helper
def _slot(pairs: Ints, pair: int) -> int:
    last = len(pairs) - 1
    slot = np.int64(word_of(pair) >> np.uint64(1)) & last
    while pairs[slot] >= 0 and pairs[slot] != pair:
        slot = (slot + 1) & last
    return int(slot)


@kernel
def _look_up(pairs: Ints, counts: Floats, asked: Ints) -> Floats:
    found = np.empty(len(asked))
    for index in range(len(asked)):
        found[index] = counts[_slot(pairs, asked[index])]
    return found


@kernel
def _add(pairs: Ints, counts: Floats, added: Ints, amounts: Floats) -> int:
    new = 0
    for index in range(len(added)):
        slot = _slot(pairs, added[index])
        new += pairs[slot] < 0
        pairs[slot] = added[index]
        counts[slot] += amounts[index]
    return new


DEVICES = np.array(["desktop", "mobile"])
# A situation is device × 24 + hour.
_MOBILE, _HOUR = np.divmod(np.arange(48), 24)
_ANGLE = 2 * pi * _HOUR / 24
# Half of the variance is the device's, and half the hour's.
_SIDES = np.stack([(2 * _MOBILE - 1) / sqrt(2), np.cos(_ANGLE) / sqrt(2), np.sin(_ANGLE) / sqrt(2)])
_HASTE = 0.4 * _MOBILE + 0.1 * (1 + np.cos(_ANGLE))  # most on a phone at midnight


@dataclass(frozen=True)
class DeviceAndHour(Mechanism):
    mobile_share: Floats  # of each user's sessions
    effect: Floats  # (items, situations), in log-odds
    decay: Floats  # (situations,): rank k's examination is multiplied by k ** -decay

    @classmethod
    def draw(cls, strength: float, base: BaseWorld, stream: Stream) -> Self:
        topic, rng = base.topics(stream.child("topics")), stream.child("traits").generator()
        shared, own = rng.standard_normal((2, len(topic), len(_SIDES)))
        effect = strength * (shared[topic] + own) / sqrt(2) @ _SIDES
        drawn = cls(rng.random(base.known.n_users), effect, strength * _HASTE)
        return replace(drawn, effect=effect + rate_keeping_offset(drawn, base, stream))

    def _situation(self, at: RequestState) -> Ints:
        mobile = at.stream.child("device").uniform(at.user, at.visit) < self.mobile_share[at.user]
        # Somebody who has left for good has a next request at infinity.
        hour = (24 * np.nan_to_num(at.time, posinf=0)).astype(np.int64) % 24
        return 24 * mobile + hour

    def _attention(self, slate_size: int) -> Floats:
        return np.arange(1.0, slate_size + 1) ** -self.decay[:, None]

    def adjust(self, at: RequestState, items: Ints, odds: LogOdds) -> None:
        odds.click[:] += self.effect[items, self._situation(at)[:, None]]

    def distract(self, at: RequestState, examination: Floats) -> None:
        examination *= self._attention(examination.shape[1])[self._situation(at)]

    def usual_attention(self, slate_size: int) -> Floats:
        usual: Floats = self._attention(slate_size).mean(axis=0)
        return usual

    def undistracted(self) -> Self:
        return replace(self, decay=np.zeros_like(self.decay))

    def context(self, at: RequestState) -> Mapping[str, Array]:
        situation = self._situation(at)
        return {"device": DEVICES[_MOBILE[situation]], "hour": _HOUR[situation]}


@dataclass(frozen=True)
class SessionGoals(Mechanism):
    topic: Ints
    n_topics: int
    gain: float  # in log-odds, for an item of the session's topic
    offset: float = 0.0

    @classmethod
    def draw(cls, strength: float, base: BaseWorld, stream: Stream) -> Self:
        topic = base.topics(stream.child("topics"))
        n = int(topic.max()) + 1
        goals = cls(topic, n, strength * n / sqrt(n - 1))
        return replace(goals, offset=rate_keeping_offset(goals, base, stream))

    def adjust(self, at: RequestState, items: Ints, odds: LogOdds) -> None:
        goal = (self.n_topics * at.stream.child("goal").uniform(at.user, at.visit)).astype(np.int64)
        odds.click[:] += self.gain * (self.topic[items] == goal[:, None]) + self.offset


class Plans(NamedTuple):
    pair: Ints  # user × items + item; rising, and each once
    buy_time: Floats  # when the user will buy it on their own
    met: Bools  # whether a recommendation got in first


@dataclass
class PlannedPurchases(Mechanism):
    """Users come to want items, and buy them whether or not they are recommended.

    Nothing that is shown changes who wants what, so forks on one stream have the same plans. A
    recommender can only get in first, and be credited with the sale.
    """

    MOVES_CLICKS = False

    base: BaseWorld  # with a response model of its own, which sees days pass but no slates
    plans_per_day: Floats
    delay_days: float
    plans: Plans
    bought: tuple[Sales, ...] = ()  # on each day so far

    @classmethod
    def draw(cls, share: float, delay_days: float, base: BaseWorld, stream: Stream) -> Self:
        """The yardstick for `share` is slates whose items are drawn in proportion to attraction."""
        users, rng = np.arange(base.known.n_users), stream.generator()
        sales_per_look = np.zeros(len(users))
        for block in user_blocks(len(users), _ITEMS_CONSIDERED):
            _, click, sale = _consider(base, users[block], 0, rng)
            sales_per_look[block] = (click * sale).sum(axis=1) / click.sum(axis=1)
        rate = share / (1 - share) * base.looks_per_day * sales_per_look
        none = Plans(np.zeros(0, np.int64), np.zeros(0), np.zeros(0, bool))
        return cls(base, rate, delay_days, none).fork()

    def _find(self, users: Ints, time: Floats, items: Ints) -> tuple[Ints, Bools]:
        """Where each pair's plan would be, and whether there is one that is still open."""
        plans, asked = self.plans, users.astype(np.int64) * self.base.known.n_items + items
        if not len(plans.pair):
            return asked, np.zeros(asked.shape, bool)
        place = np.minimum(np.searchsorted(plans.pair, asked), len(plans.pair) - 1)
        return place, (plans.pair[place] == asked) & (plans.buy_time[place] > time) & ~plans.met[
            place
        ]

    def adjust(self, at: RequestState, items: Ints, odds: LogOdds) -> None:
        _, wanted = self._find(at.user[:, None], at.time[:, None], items)
        odds.click[wanted] = np.maximum(odds.click[wanted], 0)
        odds.conversion[wanted] = np.inf

    def absorb(self, at: RequestState, slates: Ints, reactions: Reactions) -> None:
        row, rank = np.nonzero(reactions.clicked)
        place, wanted = self._find(at.user[row], at.time[row], slates[row, rank])
        self.plans.met[place[wanted]] = True

    def pass_night(self, stream: Stream) -> None:
        plans, known, today = self.plans, self.base.known, len(self.bought) + 1
        over = plans.buy_time < today
        alone = over & ~plans.met
        user, item = np.divmod(plans.pair[alone], known.n_items)
        price = np.nan_to_num(known.catalogue.price[item], nan=1.0)
        self.bought += (Sales(user, plans.buy_time[alone], price),)
        self.base.responses.pass_night()
        fresh = self._new_plans(today, stream.child("plans").child(today).generator())
        both = [np.concatenate([old[~over], new]) for old, new in zip(plans, fresh, strict=True)]
        first = np.unique(both[0], return_index=True)[1]
        self.plans = Plans._make(column[first] for column in both)

    def _new_plans(self, today: int, rng: np.random.Generator) -> Plans:
        """Each item is wanted in proportion to the chance that a look at it would sell it."""
        counts = rng.poisson(self.plans_per_day * (self.base.arrival_time <= today))
        users = np.repeat(np.arange(len(counts)), counts)
        pair = users * self.base.known.n_items
        for block in user_blocks(len(users), _ITEMS_CONSIDERED):
            items, _, sale = _consider(self.base, users[block], today, rng)
            chosen = np.argmax(sale / rng.exponential(size=sale.shape), axis=1)
            pair[block] += items[np.arange(len(items)), chosen]
        buy_time = today + rng.exponential(self.delay_days, len(users))
        return Plans(pair, buy_time, np.zeros(len(users), bool))

    def sales(self, since: float) -> Sales:
        days = self.bought[int(since) :]
        return Sales._make(np.concatenate(column) for column in zip(*days, strict=True))

    def fork(self) -> Self:
        base = self.base._replace(responses=self.base.responses.fork())
        return replace(self, base=base, plans=self.plans._replace(met=self.plans.met.copy()))


def _consider(
    base: BaseWorld, users: Ints, day: int, rng: np.random.Generator
) -> tuple[Ints, Floats, Floats]:
    """Some live items for each user, with a look's chances of a click and of a sale."""
    live = np.flatnonzero(base.known.catalogue.live(day))
    items = rng.choice(live if len(live) else base.known.n_items, (len(users), _ITEMS_CONSIDERED))
    odds = base.responses.log_odds(users, items)
    click, conversion = expit(np.maximum([odds.click, odds.conversion], NEVER))
    return items, click, click * conversion


_PANEL = 200
_STRONGEST = 10.0  # log-odds


def with_features(base: BaseWorld, spec: Features | None, stream: Stream) -> Log:
    """Features that a platform can see: noisy hints of the main ways in which tastes differ.

    The sides of taste are the singular vectors of some users' log-odds for some items.
    """
    known, rng = base.known, stream.generator()
    if not (spec and spec.count):
        return known

    def odds(users: Ints, items: Ints) -> Floats:
        grid = np.tile(items, (len(users), 1))
        return base.responses.log_odds(users, grid).click.clip(-_STRONGEST, _STRONGEST)

    users, items = np.arange(known.n_users), np.arange(known.n_items)
    some_users, some_items = (np.resize(rng.permutation(of), _PANEL) for of in (users, items))
    panel = odds(some_users, some_items)
    panel -= panel.mean(axis=0)
    left, size, right = np.linalg.svd(panel - panel.mean(axis=1, keepdims=True))
    # Beyond the sides that tastes have, a feature is all noise.
    real = size[: spec.count] > max(0.05 * size[0], 1e-6)
    left, right = left[:, : spec.count] * real, right[: spec.count].T * real
    of_users = [odds(users[block], some_items) @ right for block in user_blocks(len(users), _PANEL)]
    of_items = [odds(some_users, items[part]).T @ left for part in user_blocks(len(items), _PANEL)]

    def hints(name: str, blocks: list[Floats]) -> dict[str, Floats]:
        sides = np.concatenate(blocks)
        sides = (sides - sides.mean(axis=0)) / np.maximum(sides.std(axis=0), 1e-9)
        noise = sqrt(1 - spec.correlation**2) * rng.standard_normal(sides.shape)
        columns = (spec.correlation * sides + noise).T
        return {f"{name}_{number}": column.copy() for number, column in enumerate(columns, 1)}

    return replace(
        known,
        user_features={**known.user_features, **hints("profile", of_users)},
        item_features={**known.item_features, **hints("attribute", of_items)},
    )
