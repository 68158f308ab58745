"""A world: any response model, under the attention, sessions and returns that all worlds share."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit

from recsim_eval.core.arrays import Array, Bools, Floats, Ints
from recsim_eval.core.errors import InputError
from recsim_eval.core.log import Catalogue, Log
from recsim_eval.core.protocols import Reactions, Sales
from recsim_eval.core.stream import Stream
from recsim_eval.worlds.attention import ClickModel
from recsim_eval.worlds.browsing import (
    Behaviour,
    Browsing,
    Progress,
    Readers,
    StreamKeys,
    Viewing,
    browse,
)
from recsim_eval.worlds.catalogue import CreatorState
from recsim_eval.worlds.mechanisms import BaseWorld, Mechanism, RequestState, with_features
from recsim_eval.worlds.parts import TimeSpent
from recsim_eval.worlds.responses import NEVER, LogOdds, ResponseModel
from recsim_eval.worlds.spec import WorldSpec


class People(NamedTuple):
    """What sets one kind of world apart from another."""

    blank_log: Log
    visits_per_day: Floats
    arrival_time: Floats
    responses: ResponseModel
    copy_of: Ints | None = None  # among real items, the one that each item is or copies


def draw_arrivals(spec: WorldSpec, stream: Stream) -> Floats:
    n, rng = spec.users, stream.child("arrival").generator()
    late = rng.permutation(n) < int(n * spec.arrivals.new_users)
    return np.where(late, rng.uniform(0, spec.arrivals.days, n), 0.0)


@dataclass
class Population:
    """The users, with all their hidden state, at one moment.

    `blank_log` is all that a platform can know before anyone visits. Its catalogue changes at
    midnight, when creators drop items that they had planned.
    """

    blank_log: Log
    arrival_time: Floats
    responses: ResponseModel
    mechanisms: Mapping[str, Mechanism]
    browsing: Browsing
    stream: Stream
    copy_of: Ints  # each item's own index or, for a copy of a real item, that item's
    creators: CreatorState | None
    day: int = 0

    @classmethod
    def of(cls, people: People, spec: WorldSpec, slate_size: int, stream: Stream) -> Self:
        """On its first morning, with the random numbers of `stream`."""
        catalogue, n_items = people.blank_log.catalogue, people.blank_log.n_items
        browsing = Browsing(
            _behaviour(spec),
            spec.attention.click_model(slate_size),
            _keys(stream),
            _first_visits(people.visits_per_day, people.arrival_time, stream),
            people.visits_per_day,
            catalogue.category.astype(np.int32),
            np.nan_to_num(catalogue.price, nan=1.0),
            _viewing(catalogue, spec.time_spent),
            np.zeros(n_items if spec.has_creators or spec.has_time_spent else 0, np.int64),
        )
        looks = people.visits_per_day * spec.sessions.slates * browsing.click_model.seen.sum()
        base = BaseWorld(people.blank_log, people.responses, people.arrival_time, looks)
        known = with_features(base, spec.features, stream.child("features"))
        mechanisms = spec.mechanisms(base, stream.child("mechanisms"))
        return cls(
            known,
            people.arrival_time,
            people.responses,
            mechanisms,
            browsing,
            stream,
            np.arange(n_items) if people.copy_of is None else people.copy_of,
            CreatorState.start(spec.creators) if spec.creators and spec.creators.is_on else None,
        )

    def arrived(self, time: float) -> Ints:
        """The users who have arrived by then, churned or not."""
        return np.flatnonzero(self.arrival_time <= time)

    def will_request(self, users: Ints, until: float) -> Bools:
        """Whether each of these users will ask for a slate before then."""
        return self.browsing.progress.next_time[users] < until

    def next_request(self, users: Ints) -> tuple[Floats, Ints, Ints]:
        """The time, session and step of each user's next request."""
        progress = self.browsing.progress
        return progress.next_time[users], progress.visit[users], progress.step[users]

    def context(self, users: Ints) -> Mapping[str, Array]:
        """What a platform would record about each user's next request."""
        at, mechanisms = self._request_state(users), self.mechanisms.values()
        return {name: values for one in mechanisms for name, values in one.context(at).items()}

    def _request_state(self, users: Ints) -> RequestState:
        return RequestState(users, *self.next_request(users)[:2], self.stream)

    def log_odds(self, users: Ints, items: Ints) -> LogOdds:
        """As users usually are, without what passes with a session or a purchase."""
        odds = self.responses.log_odds(users, items)
        for mechanism in self.mechanisms.values():
            if mechanism.LASTING:
                mechanism.adjust(self._request_state(users), items, odds)
        return odds

    def respond(self, users: Ints, slates: Ints) -> Reactions:
        """Show each user a slate, padded with -1, and move them on to their next request."""
        at, reactions = self._request_state(users), Reactions.blank(*slates.shape)
        odds = self.responses.log_odds(users, slates)
        examination = np.tile(self.browsing.click_model.examination, (len(users), 1))
        for mechanism in self.mechanisms.values():
            mechanism.adjust(at, slates, odds)
            mechanism.distract(at, examination)
        readers = Readers.blank(len(users))
        readers.user[:], readers.size[:] = users, np.count_nonzero(slates >= 0, axis=1)
        browse(slates, examination.T.copy(), odds, self.browsing, readers, reactions)
        self.responses.absorb(users, slates, reactions)
        for mechanism in self.mechanisms.values():
            mechanism.absorb(at, slates, reactions)
        return reactions

    def pass_night(self) -> None:
        self.day += 1
        self.responses.pass_night()
        for mechanism in self.mechanisms.values():
            mechanism.pass_night(self.stream)
        if self.creators:
            catalogue, day, stream = self.blank_log.catalogue, self.day, self.stream
            self.creators = self.creators.after_day(catalogue, self.impressions, day, stream)
            catalogue = self.creators.publish(catalogue, day, stream)
            self.blank_log = replace(self.blank_log, catalogue=catalogue)

    @property
    def impressions(self) -> Ints:
        """How often each item has been shown. Empty without creators or time spent."""
        return self.browsing.impressions

    @property
    def active_creators(self) -> Bools | None:
        """Which creators have not left, if there are any."""
        return None if self.creators is None else self.creators.active

    def organic_sales(self, since: float) -> Sales | None:
        """What users bought on their own from then until last midnight, if they ever do."""
        found = (mechanism.sales(since) for mechanism in self.mechanisms.values())
        return next((sales for sales in found if sales is not None), None)

    def fork(self, stream: Stream | None = None) -> Self:
        """An independent copy. Forks on the same stream have common random numbers."""
        progress = Progress._make(array.copy() for array in self.browsing.progress)
        keys = self.browsing.keys if stream is None else _keys(stream)
        return replace(
            self,
            responses=self.responses.fork(),
            mechanisms={name: mechanism.fork() for name, mechanism in self.mechanisms.items()},
            browsing=self.browsing._replace(
                progress=progress, keys=keys, impressions=self.impressions.copy()
            ),
            stream=stream or self.stream,
        )

    def stand_ins(self, stream: Stream) -> Self:
        """A fork of the first morning, whose users also come at other times."""
        progress = _first_visits(self.browsing.visits_per_day, self.arrival_time, stream)
        return replace(self, browsing=self.browsing._replace(progress=progress)).fork(stream)

    def standing_still(self, time: float) -> Self:
        """A fork in which the items that are live at that time stay so, and no other arrives."""
        catalogue = self.blank_log.catalogue
        catalogue = catalogue._replace(
            release_time=np.where(catalogue.live(time), catalogue.release_time, np.inf),
            expiry_time=None if catalogue.expiry_time is None else catalogue.expiry_time + np.inf,
        )
        return replace(self, blank_log=replace(self.blank_log, catalogue=catalogue)).fork()

    # The rest is privileged.

    @property
    def examination(self) -> Floats:
        """The chance that each rank is examined when nothing above it is clicked."""
        seen = self.browsing.click_model.seen
        for mechanism in self.mechanisms.values():
            seen = seen * mechanism.usual_attention(len(seen))
        return seen

    @property
    def causes(self) -> list[str]:
        """The optional mechanisms that are on and that change what is clicked."""
        causes = [name for name, mechanism in self.mechanisms.items() if mechanism.MOVES_CLICKS]
        if (self.blank_log.catalogue.expiry < np.inf).any():
            causes.append("stale_items")
        if self.creators and self.creators.reacts:
            causes.append("creators")
        return causes

    def without(self, causes: Collection[str], since: float) -> Self:
        """A fork with those switched off. Without stale items, all stay as they were at `since`."""
        kept = {name: one for name, one in self.mechanisms.items() if name not in causes}
        world = replace(self, mechanisms=kept)
        if "stale_items" in causes:
            world = world.standing_still(since)
            world.responses = world.responses.aged_until(int(since))
        if "creators" in causes and self.creators:
            world.creators = replace(self.creators, reacts=False)
        return world.fork()

    def without_position_bias(self) -> Self:
        """A fork whose users spread the same attention evenly over the ranks."""
        seen = self.examination
        even = ClickModel.flat(len(seen), float(seen[0] if np.ptp(seen) == 0 else seen.mean()))
        browsing = self.browsing._replace(click_model=even)
        mechanisms = {name: one.undistracted() for name, one in self.mechanisms.items()}
        return replace(self, browsing=browsing, mechanisms=mechanisms).fork()

    def visit_rate(self, users: Ints) -> Floats:
        """Each user's usual visits a day."""
        return self.browsing.visits_per_day[users]

    def expected_value(self, users: Ints, items: Ints, outcome: str) -> Floats:
        """What examining each of a user's (users, k) items is expected to add to the outcome."""
        odds = self.log_odds(users, items)
        return _chance(odds.click) * _VALUE_OF_A_CLICK[outcome](odds, items, self.browsing)

    def expected_clicks(self, users: Ints, slates: Ints) -> Floats:
        """The chance of a click at each rank of each user's slate."""
        odds, model = self.log_odds(users, slates), self.browsing.click_model
        category, penalty = (
            self.browsing.category[slates],
            self.browsing.behaviour.lookalike_penalty,
        )
        clicks, reading = np.zeros(slates.shape), np.ones(len(users))
        for k in range(slates.shape[1]):
            lookalikes = (category[:, :k] == category[:, k, None]).sum(axis=1)
            attraction = expit(odds.click[:, k] - penalty * lookalikes)
            chance = model.examination[k] * (
                model.click_if_attracted[k] * attraction
                + model.click_otherwise[k] * (1 - attraction)
            )
            pleased = expit(odds.satisfaction[:, k])
            stop = model.stop_if_satisfied[k] * pleased + model.stop_if_unsatisfied[k] * (
                1 - pleased
            )
            reading *= model.carry_on[k] * (slates[:, k] >= 0)
            clicks[:, k] = reading * chance
            reading *= 1 - chance * stop
        return clicks


def _chance(log_odds: Floats) -> Floats:
    """Four times as quick as `expit`, which tells when an oracle scores every pair."""
    chance: Floats = 1 / (1 + np.exp(-np.maximum(log_odds, NEVER)))
    return chance


def _expected_seconds(odds: LogOdds, items: Ints, browsing: Browsing) -> Floats:
    if not len(browsing.viewing.length):
        raise InputError("The outcome time_spent needs `world.time_spent: on`.")
    length, *means = (values[items] for values in browsing.viewing)
    if_pleased, if_displeased = (-mean * np.expm1(-length / mean) for mean in means)
    seconds: Floats = if_displeased + _chance(odds.satisfaction) * (if_pleased - if_displeased)
    return np.where(np.isnan(odds.seconds), seconds, odds.seconds)


def _experience(odds: LogOdds, items: Ints, browsing: Browsing) -> Floats:
    pleased = _chance(odds.satisfaction)
    return pleased - browsing.behaviour.disappointment * (1 - pleased)


_VALUE_OF_A_CLICK: dict[str, Callable[[LogOdds, Ints, Browsing], Floats | float]] = {
    "ctr": lambda odds, items, browsing: 1.0,
    "conversion": lambda odds, items, browsing: _chance(odds.conversion),
    "revenue": lambda odds, items, browsing: _chance(odds.conversion) * browsing.price[items],
    "session_length": _experience,
    "retention": _experience,
    "time_spent": _expected_seconds,
}


def _keys(stream: Stream) -> StreamKeys:
    return StreamKeys._make(np.uint64(stream.child(name).key) for name in StreamKeys._fields)


def _first_visits(visits_per_day: Floats, arrival_time: Floats, stream: Stream) -> Progress:
    """New users visit as they arrive."""
    n = len(arrival_time)
    wait_days = -np.log(stream.child("first").uniform(np.arange(n))) / visits_per_day
    first = np.where(arrival_time > 0, arrival_time, wait_days)
    return Progress(first, np.zeros(n, np.int64), np.zeros(n, np.int64), np.zeros(n))


def _viewing(catalogue: Catalogue, settings: TimeSpent | None) -> Viewing:
    if not (settings and settings.is_on):
        return Viewing(*np.zeros((3, 0)))
    # A twin that has learnt its users' times has only the lengths that its log gave.
    known = np.zeros(len(catalogue.category)) if catalogue.length is None else catalogue.length
    length = np.where(known > 0, known, settings.median_length)
    median = np.median(length)
    patience = settings.patience * median * (length / median) ** settings.length_effect
    return Viewing(length, patience, settings.if_displeased * patience)


def _behaviour(spec: WorldSpec) -> Behaviour:
    extra_slates = spec.sessions.slates - 1
    behaviour = Behaviour(
        lookalike_penalty=0 if spec.has_real_people else spec.clicks.lookalike_penalty,
        disappointment=spec.satisfaction.disappointment,
        rating_rate=spec.ratings.rate,
        delay_days=spec.conversions.delay_days,
        stay_base=np.log(extra_slates) if extra_slates else -np.inf,
        experience_effect=spec.sessions.experience_effect,
        mood_rate=1 / spec.retention.memory_slates,
        churn=spec.retention.churn,
        churn_effect=spec.retention.churn_effect,
        return_effect=spec.retention.return_effect,
    )
    return Behaviour._make(float(value) for value in behaviour)
