"""Takes down slates as they are served: in full on a tape, and as counts in a tally."""

from math import isnan
from typing import NamedTuple, Self

import numpy as np

from recsim_eval.core.activity import Activity
from recsim_eval.core.arrays import Bools, Floats, Ints
from recsim_eval.core.jit import helper, kernel
from recsim_eval.core.serving import Reactions
from recsim_eval.policies.drawing import Desk

# The columns of a tally: the fields of Activity, then interleaved slates won less those lost.
SESSIONS, SLATES, SHOWN, CLICKS, CONVERSIONS, REVENUE, NET_WINS = range(len(Activity._fields) + 1)
# The columns of a tape's facts.
USER, STEP, SIZE, N_ELIGIBLE, FIRST_CLICK = range(5)


class Tally(NamedTuple):
    """Counts by day and served user. With no days, nothing is counted."""

    start: float
    counts: Floats  # (days, users, columns)

    @classmethod
    def blank(cls, start: float, days: int, n_users: int) -> Self:
        return cls(start, np.zeros((days, n_users, NET_WINS + 1)))

    @property
    def activity(self) -> Activity:
        return Activity._make(np.moveaxis(self.counts, 2, 0)[:NET_WINS])

    @property
    def net_wins(self) -> Floats:
        wins: Floats = self.counts[:, :, NET_WINS].sum(axis=0)
        return wins


class Tape(NamedTuple):
    """Slates and clicks in the order of serving. With no room, nothing is recorded."""

    used: Ints  # two numbers: slates and clicks
    time: Floats
    facts: Ints  # (slates, columns)
    items: Ints  # (slates, slate_size)
    ranking: Ints  # (slates, depth)
    clicked: Bools  # (slates, slate_size)
    responses: Floats  # (clicks, 3): the fields of Responses

    @classmethod
    def blank(cls, room: int, slate_size: int, depth: int) -> Self:
        return cls(
            used=np.zeros(2, np.int64),
            time=np.empty(room),
            facts=np.empty((room, FIRST_CLICK + 1), np.int32),
            items=np.empty((room, slate_size), np.int32),
            ranking=np.empty((room, depth), np.int32),
            clicked=np.empty((room, slate_size), bool),
            responses=np.empty((room, 3)),
        )

    def in_order(self, order: Ints) -> Self:
        """Copies of those slates, sharing `used` and the clicks.

        Taking an array at a time waits on memory much less than taking a slate at a time.
        """
        names = ("time", "facts", "items", "ranking", "clicked")
        return self._replace(**{name: getattr(self, name).take(order, axis=0) for name in names})

    def with_room(self, slates: int, clicks: int) -> Self:
        """The tape, made longer if that many more would not fit."""
        room, slate_size = self.items.shape
        needed = int(max(self.used[0] + slates, self.used[1] + clicks))
        if room == 0 or needed <= room:
            return self
        longer = self.blank(2 * needed, slate_size, self.ranking.shape[1])
        for new, old in zip(longer, self, strict=True):
            new[: len(old)] = old
        return longer


class Served(NamedTuple):
    """One slate's circumstances. In a wave, each field is an array."""

    user: int
    position: int  # of the user, among those of the arm
    time: float
    step: int
    size: int
    n_eligible: int


@kernel
def take_down_all(
    wave: tuple[Ints, Ints, Floats, Ints, Ints, Ints],
    desk: Desk,
    reactions: Reactions,
    tape: Tape,
    tally: Tally,
) -> None:
    user, position, time, step, size, n_eligible = wave
    for row in range(len(user)):
        served = Served(user[row], position[row], time[row], step[row], size[row], n_eligible[row])
        take_down(served, row, desk, reactions, tape, tally)


@helper
def take_down(
    served: Served, row: int, desk: Desk, reactions: Reactions, tape: Tape, tally: Tally
) -> None:
    if served.size > 0 and len(tape.time) > 0:
        _record(served, row, desk, reactions, tape)
    if served.size > 0 and len(tally.counts) > 0:
        _count(served, row, desk, reactions, tally)


@helper
def _record(served: Served, row: int, desk: Desk, reactions: Reactions, tape: Tape) -> None:
    entry, click = tape.used[0], tape.used[1]
    tape.time[entry] = served.time
    tape.facts[entry, USER], tape.facts[entry, STEP] = served.user, served.step
    tape.facts[entry, SIZE], tape.facts[entry, N_ELIGIBLE] = served.size, served.n_eligible
    tape.facts[entry, FIRST_CLICK] = click
    for rank in range(served.size):
        tape.items[entry, rank] = desk.items[row, rank]
        tape.clicked[entry, rank] = reactions.clicked[row, rank]
        if reactions.clicked[row, rank]:
            tape.responses[click, 0] = reactions.rating[row, rank]
            tape.responses[click, 1] = reactions.conversion_time[row, rank]
            tape.responses[click, 2] = reactions.revenue[row, rank]
            click += 1
    for place in range(tape.ranking.shape[1]):
        tape.ranking[entry, place] = desk.ranking[row, place]
    tape.used[0], tape.used[1] = entry + 1, click


@helper
def _count(served: Served, row: int, desk: Desk, reactions: Reactions, tally: Tally) -> None:
    counts, own, day = tally.counts, served.position, int(served.time - tally.start)
    clicks = lead = 0
    for rank in range(served.size):
        if reactions.clicked[row, rank]:
            clicks += 1
            lead += desk.team[row, rank]
            sale = reactions.conversion_time[row, rank] - tally.start
            if not isnan(sale) and sale < len(counts):
                counts[int(sale), own, CONVERSIONS] += 1
                counts[int(sale), own, REVENUE] += reactions.revenue[row, rank]
    counts[day, own, SESSIONS] += served.step == 0
    counts[day, own, SLATES] += 1
    counts[day, own, SHOWN] += served.size
    counts[day, own, CLICKS] += clicks
    counts[day, own, NET_WINS] += (lead > 0) - (lead < 0)
