"""A world: any response model, under the attention, sessions and returns that all worlds share."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from recsim_eval.core.arrays import Array, Bools, Floats, Ints
from recsim_eval.core.log import Log
from recsim_eval.core.serving import Reactions, Sales
from recsim_eval.core.stream import Stream
from recsim_eval.worlds.attention import ClickModel
from recsim_eval.worlds.browsing import Browsing, Habits, Keys, Progress, browse
from recsim_eval.worlds.hints import with_hints
from recsim_eval.worlds.mechanism import Mechanism, Occasion, Scene
from recsim_eval.worlds.responses import LogOdds, ResponseModel, sigmoid
from recsim_eval.worlds.spec import WorldSpec


class People(NamedTuple):
    """What sets one kind of world apart from another."""

    blank_log: Log
    visits_per_day: Floats
    arrival_time: Floats
    responses: ResponseModel


@dataclass(frozen=True)
class Population:
    """The one implementation of `core.protocols.World`."""

    blank_log: Log
    arrival_time: Floats
    responses: ResponseModel
    mechanisms: Mapping[str, Mechanism]
    browsing: Browsing
    luck: Stream

    @classmethod
    def of(cls, people: People, spec: WorldSpec, slate_size: int, stream: Stream) -> Self:
        """On its first morning, with the luck of `stream`."""
        catalogue = people.blank_log.catalogue
        browsing = Browsing(
            _habits(spec),
            spec.attention.click_model(slate_size),
            _keys(stream),
            _first_visits(people.visits_per_day, people.arrival_time, stream),
            people.visits_per_day,
            catalogue.category.astype(np.int32),
            np.nan_to_num(catalogue.price, nan=1.0),
        )
        looks = people.visits_per_day * spec.sessions.slates * browsing.click_model.seen.sum()
        scene = Scene(people.blank_log, people.responses, people.arrival_time, looks)
        known = with_hints(scene, spec.features, stream.child("features"))
        mechanisms = spec.mechanisms(scene, stream.child("mechanisms"))
        return cls(known, people.arrival_time, people.responses, mechanisms, browsing, stream)

    def arrived(self, time: float) -> Ints:
        return np.flatnonzero(self.arrival_time <= time)

    def due(self, users: Ints, until: float) -> Bools:
        return self.browsing.progress.next_time[users] < until

    def whereabouts(self, users: Ints) -> tuple[Floats, Ints, Ints]:
        progress = self.browsing.progress
        return progress.next_time[users], progress.visit[users], progress.step[users]

    def context(self, users: Ints) -> Mapping[str, Array]:
        at, mechanisms = self._occasion(users), self.mechanisms.values()
        return {name: values for one in mechanisms for name, values in one.context(at).items()}

    def _occasion(self, users: Ints) -> Occasion:
        progress = self.browsing.progress
        return Occasion(users, progress.next_time[users], progress.visit[users], self.luck)

    def log_odds(self, users: Ints, items: Ints) -> LogOdds:
        """As users usually are, without what passes with a session or a purchase."""
        odds = self.responses.log_odds(users, items)
        for mechanism in self.mechanisms.values():
            if mechanism.LASTING:
                mechanism.adjust(self._occasion(users), items, odds)
        return odds

    def respond(self, users: Ints, slates: Ints) -> Reactions:
        at, reactions = self._occasion(users), Reactions.blank(*slates.shape)
        odds = self.responses.log_odds(users, slates)
        examination = np.tile(self.browsing.click_model.examination, (len(users), 1))
        for mechanism in self.mechanisms.values():
            mechanism.adjust(at, slates, odds)
            mechanism.distract(at, examination)
        browse(users, slates, examination, odds, self.browsing, reactions)
        self.responses.absorb(users, slates, reactions)
        for mechanism in self.mechanisms.values():
            mechanism.absorb(at, slates, reactions)
        return reactions

    def pass_night(self) -> None:
        self.responses.pass_night()
        for mechanism in self.mechanisms.values():
            mechanism.pass_night(self.luck)

    def organic_sales(self, since: float) -> Sales | None:
        found = (mechanism.sales(since) for mechanism in self.mechanisms.values())
        return next((sales for sales in found if sales is not None), None)

    def fork(self, stream: Stream | None = None) -> Self:
        progress = Progress._make(array.copy() for array in self.browsing.progress)
        keys = self.browsing.keys if stream is None else _keys(stream)
        return replace(
            self,
            responses=self.responses.fork(),
            mechanisms={name: mechanism.fork() for name, mechanism in self.mechanisms.items()},
            browsing=self.browsing._replace(progress=progress, keys=keys),
            luck=stream or self.luck,
        )

    def stand_ins(self, stream: Stream) -> Self:
        progress = _first_visits(self.browsing.visits_per_day, self.arrival_time, stream)
        return replace(self, browsing=self.browsing._replace(progress=progress)).fork(stream)

    @property
    def examination(self) -> Floats:
        seen = self.browsing.click_model.seen
        for mechanism in self.mechanisms.values():
            seen = seen * mechanism.usual_attention(len(seen))
        return seen

    @property
    def causes(self) -> list[str]:
        return [name for name, mechanism in self.mechanisms.items() if mechanism.MOVES_CLICKS]

    def without(self, causes: Collection[str]) -> Self:
        kept = {name: one for name, one in self.mechanisms.items() if name not in causes}
        return replace(self, mechanisms=kept).fork()

    def without_position_bias(self) -> Self:
        seen = self.examination
        even = ClickModel.flat(len(seen), float(seen[0] if np.ptp(seen) == 0 else seen.mean()))
        browsing = self.browsing._replace(click_model=even)
        mechanisms = {name: one.undistracted() for name, one in self.mechanisms.items()}
        return replace(self, browsing=browsing, mechanisms=mechanisms).fork()

    def pace(self, users: Ints) -> Floats:
        return self.browsing.visits_per_day[users]

    def worth(self, users: Ints, items: Ints, outcome: str) -> Floats:
        odds = self.log_odds(users, items)
        return sigmoid(odds.click) * _WORTH_OF_A_CLICK[outcome](odds, items, self.browsing)

    def expected_clicks(self, users: Ints, slates: Ints) -> Floats:
        odds, model = self.log_odds(users, slates), self.browsing.click_model
        category, penalty = self.browsing.category[slates], self.browsing.habits.lookalike_penalty
        clicks, reading = np.zeros(slates.shape), np.ones(len(users))
        for k in range(slates.shape[1]):
            lookalikes = (category[:, :k] == category[:, k, None]).sum(axis=1)
            attraction = sigmoid(odds.click[:, k] - penalty * lookalikes)
            chance = model.examination[k] * (
                model.click_if_attracted[k] * attraction
                + model.click_otherwise[k] * (1 - attraction)
            )
            pleased = sigmoid(odds.satisfaction[:, k])
            stop = model.stop_if_satisfied[k] * pleased + model.stop_if_unsatisfied[k] * (
                1 - pleased
            )
            reading *= model.carry_on[k] * (slates[:, k] >= 0)
            clicks[:, k] = reading * chance
            reading *= 1 - chance * stop
        return clicks


def _experience(odds: LogOdds, items: Ints, browsing: Browsing) -> Floats:
    pleased = sigmoid(odds.satisfaction)
    return pleased - browsing.habits.disappointment * (1 - pleased)


_WORTH_OF_A_CLICK: dict[str, Callable[[LogOdds, Ints, Browsing], Floats | float]] = {
    "ctr": lambda odds, items, browsing: 1.0,
    "conversion": lambda odds, items, browsing: sigmoid(odds.conversion),
    "revenue": lambda odds, items, browsing: sigmoid(odds.conversion) * browsing.price[items],
    "session_length": _experience,
    "retention": _experience,
}


def _keys(stream: Stream) -> Keys:
    return Keys._make(np.uint64(stream.child(name).key) for name in Keys._fields)


def _first_visits(visits_per_day: Floats, arrival_time: Floats, stream: Stream) -> Progress:
    """New users visit as they arrive."""
    n = len(arrival_time)
    wait_days = -np.log(stream.child("first").uniform(np.arange(n))) / visits_per_day
    first = np.where(arrival_time > 0, arrival_time, wait_days)
    return Progress(first, np.zeros(n, np.int64), np.zeros(n, np.int64), np.zeros(n))


def _habits(spec: WorldSpec) -> Habits:
    extra_slates = spec.sessions.slates - 1
    habits = Habits(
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
    return Habits._make(float(value) for value in habits)
