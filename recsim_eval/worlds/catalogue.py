"""When items are released and expire, how long they are, and who makes them.

Every item of a study is drawn on the first morning, and has an index of its own for good. Releases
and expiries fall at midnight.
"""

from dataclasses import dataclass, replace
from math import sqrt
from typing import Self

import numpy as np

from recsim_eval.core.arrays import Bools, Floats, Ints
from recsim_eval.core.log import Catalogue, Log
from recsim_eval.core.protocols import Reactions
from recsim_eval.core.stream import Stream
from recsim_eval.worlds.parts import Creators, TimeSpent
from recsim_eval.worlds.responses import LogOdds, ResponseModel
from recsim_eval.worlds.spec import WorldSpec


def draw_releases(spec: WorldSpec, days: int, stream: Stream) -> Floats:
    """A release day for each item of a study that lasts `days`, in random order."""
    n, rng = spec.items, stream.child("release").generator()
    if lifetime := spec.catalogue.lifetime_days:
        first = _evenly_aged(n, lifetime)
        successors = first[:, None] + lifetime * np.arange(1, days // lifetime + 2)
        release = rng.permutation(np.append(first, successors[successors < days]))
    else:
        late = rng.permutation(n) >= spec.first_items
        day = rng.integers(spec.arrivals.days, size=n)
        release = np.where(late, day + 1, -day).astype(float)
    if spec.has_creators:  # who make one planned item in two, until their exposure says otherwise
        release = rng.permutation(np.append(release, release[release > 0]))
    return release


def _evenly_aged(n: int, lifetime: int) -> Floats:
    """Release days for the first morning, such that as many items expire on each day.

    >>> _evenly_aged(4, lifetime=2).tolist()
    [0.0, 0.0, -1.0, -1.0]
    """
    return (-(np.arange(n) * lifetime // max(n, 1))).astype(float)


def staleness(release_time: Floats, day: int, ageing: float) -> Floats:
    """The log-odds of a click that each item has lost by that day. An unknown age counts as 0."""
    age = np.where(np.isfinite(release_time), np.maximum(day - release_time, 0), 0)
    return ageing * np.log1p(age)


def with_lengths(catalogue: Catalogue, settings: TimeSpent, stream: Stream) -> Catalogue:
    """Log-normal lengths, unrelated to anything else, for the items that have none."""
    spread = settings.length_spread * stream.generator().standard_normal(len(catalogue.category))
    drawn = np.maximum(np.round(settings.median_length * np.exp(spread), 1), 0.1)
    known = catalogue.length
    return catalogue._replace(length=drawn if known is None else np.where(known > 0, known, drawn))


def reissue(known: Log, lifetime: int, days: int, stream: Stream) -> tuple[Log, Ints]:
    """Real items that expire, followed by copies that take their place until the study ends.

    Also gives the real item that each one copies. A real item keeps its index.
    """
    rng, real = stream.generator(), known.catalogue
    release = real.release_time.copy()
    undated = release == -np.inf
    release[undated] = rng.permutation(_evenly_aged(int(undated.sum()), lifetime))
    expiry = np.where(real.expiry < np.inf, np.ceil(real.expiry), release + lifetime)

    # Copies carry on the log's own arrivals, if those were enough to keep its catalogue stocked.
    stock = np.flatnonzero((release <= 0) & (expiry > 0))
    arrivals = np.flatnonzero((release > 0) & (release < np.inf))
    last_day = release[arrivals].max(initial=1)
    originals, per_day, first_day = arrivals, len(arrivals) / last_day, last_day + 1
    if per_day < len(stock) / lifetime / 2:
        originals, per_day, first_day = stock, len(stock) / lifetime, 1
    n = int(per_day * max(days - first_day, 0))
    later = rng.permutation(first_day + np.arange(n) // per_day)
    copied = np.resize(rng.permutation(originals), n)

    copy_of = np.append(np.arange(known.n_items), copied)
    columns = {name: values[copy_of] for name, values in real.columns().items()}
    columns["release_time"] = np.append(release, later)
    columns["expiry_time"] = np.append(expiry, later + lifetime)
    ids = [str(own) for own in known.item_ids]
    ids += [f"{ids[item]} (copy {number})" for number, item in enumerate(copied, 1)]
    log = replace(
        known,
        catalogue=Catalogue(**columns),
        item_ids=np.array(ids, object),
        item_features={name: values[copy_of] for name, values in known.item_features.items()},
    )
    return log, copy_of


@dataclass
class AgeingResponses:
    """Real people's responses to items that age, some of which are copies of others."""

    fresh: ResponseModel  # to the real items, on the day of their release
    copy_of: Ints
    release_time: Floats
    ageing: float
    day: int = 0
    ages: bool = True

    def _originals(self, items: Ints) -> Ints:
        return np.where(items < 0, items, self.copy_of[items])

    def log_odds(self, users: Ints, items: Ints) -> LogOdds:
        odds = self.fresh.log_odds(users, self._originals(items))
        odds.click[:] -= staleness(self.release_time[items], self.day, self.ageing)
        return odds

    def absorb(self, users: Ints, slates: Ints, reactions: Reactions) -> None:
        self.fresh.absorb(users, self._originals(slates), reactions)

    def pass_night(self) -> None:
        self.day += self.ages
        self.fresh.pass_night()

    def fork(self) -> Self:
        return replace(self, fresh=self.fresh.fork())

    def aged_until(self, day: int) -> Self:
        return replace(self.fork(), day=day, ages=False)


def assign_creators(category: Ints, merit: Floats, settings: Creators, stream: Stream) -> Ints:
    """Share items out equally, so that a creator's are of one category and alike in merit.

    The items are drawn first, so they have the same distribution with creators as without.
    """
    rng, n = stream.generator(), len(category)
    standard = (merit - merit.mean()) / (merit.std() or 1)
    noise = sqrt(1 - settings.consistency) * rng.standard_normal(n)
    standing = sqrt(settings.consistency) * standard + noise
    # Every other category runs backwards, so that a creator who spans two has like with like.
    order = np.lexsort((np.where(category % 2, -standing, standing), category))
    creator = np.empty(n, np.int32)
    creator[order] = rng.permutation(settings.count)[np.arange(n) * settings.count // n]
    return creator


@dataclass(frozen=True)
class CreatorState:
    """Every creator at one midnight. It never changes, so forks can share it.

    They make more items when they have an audience and leave when they have none, after Mladenov
    and others, "Optimizing Long-term Social Welfare in Recommender Systems" (ICML 2020).
    """

    settings: Creators
    exposure: Floats  # impressions of their items so far
    audience: Floats  # their recent share of all impressions, where an equal share is 1
    active: Bools
    reacts: bool = True  # otherwise they carry on as they are

    @classmethod
    def start(cls, settings: Creators) -> Self:
        n = settings.count
        return cls(settings, np.zeros(n), np.ones(n), np.ones(n, bool))

    def after_day(self, catalogue: Catalogue, impressions: Ints, day: int, stream: Stream) -> Self:
        """At the midnight that starts `day`, given each item's impressions so far."""
        assert catalogue.creator is not None
        settings, n = self.settings, self.settings.count
        exposure = np.bincount(catalogue.creator, impressions, n).astype(float)
        today = exposure - self.exposure
        if not (self.reacts and today.any()):
            return replace(self, exposure=exposure)
        audience = self.audience + (today / today.mean() - self.audience) / settings.memory_days
        shortfall = np.maximum(1 - audience / settings.enough, 0)
        leaves = stream.child("leave").uniform(np.arange(n), day) < settings.churn * shortfall
        return replace(self, exposure=exposure, audience=audience, active=self.active & ~leaves)

    def publish(self, catalogue: Catalogue, day: int, stream: Stream) -> Catalogue:
        """Make some of the items that are planned for this day. The rest are never released."""
        assert catalogue.creator is not None
        planned = np.flatnonzero(catalogue.release_time == day)
        odds = (self.active * self.audience**self.settings.responsiveness)[
            catalogue.creator[planned]
        ]
        dropped = planned[stream.child("publish").uniform(planned) >= odds / (1 + odds)]
        release_time, expiry_time = catalogue.release_time.copy(), catalogue.expiry.copy()
        release_time[dropped] = expiry_time[dropped] = np.inf
        expires = catalogue.expiry_time is not None
        return catalogue._replace(
            release_time=release_time, expiry_time=expiry_time if expires else None
        )
