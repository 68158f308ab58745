"""Records what is served: in full, as a log in time order, and as counts by day and user."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from math import isnan
from typing import NamedTuple, Self

import numpy as np

from recsim_eval.core.activity import Activity
from recsim_eval.core.arrays import Array, Bools, Floats, Ints
from recsim_eval.core.jit import helper, lean_kernel
from recsim_eval.core.log import EXACT_PROPENSITY, Log, Responses, Rows, Slates, merge
from recsim_eval.core.logged_policy import LoggedPolicy
from recsim_eval.core.protocols import Policy, Reactions
from recsim_eval.engine.platform import Platform
from recsim_eval.policies.rule import Desk, SlateRule
from recsim_eval.policies.spec import CustomPolicy

# The columns of a tally: the fields of Activity, and interleaved slates won less those lost. The
# last is there only in a world that has it.
SESSIONS, SLATES, SHOWN, CLICKS, CONVERSIONS, REVENUE, NET_WINS, TIME_SPENT = range(8)
# The columns of a buffer's facts.
USER, STEP, SIZE, N_ELIGIBLE, FIRST_CLICK, END_OF_CLICKS = range(6)


class Tally(NamedTuple):
    """Counts by day and served user. With no days, nothing is counted."""

    start: float
    counts: Floats  # (days, users, columns)

    @classmethod
    def blank(cls, platform: Platform, days: int, n_users: int) -> Self:
        timed = platform.world.blank_log.time_spent is not None
        return cls(platform.time, np.zeros((days, n_users, TIME_SPENT + timed)))

    @property
    def activity(self) -> Activity:
        columns = np.moveaxis(self.counts, 2, 0)
        unrecorded = np.broadcast_to(np.nan, columns.shape[1:])
        time_spent = columns[TIME_SPENT] if len(columns) > TIME_SPENT else unrecorded
        return Activity._make([*columns[:NET_WINS], time_spent])

    @property
    def net_wins(self) -> Floats:
        wins: Floats = self.counts[:, :, NET_WINS].sum(axis=0)
        return wins


class SlateBuffer(NamedTuple):
    """Slates and clicks in the order of serving. With no room, nothing is recorded."""

    used: Ints  # two numbers: slates and clicks
    time: Floats
    facts: Ints  # (slates, columns)
    items: Ints  # (slates, slate_size)
    ranking: Ints  # (slates, depth)
    clicked: Bools  # (slates, slate_size)
    responses: Floats  # (clicks, 4): the fields of Responses, then the time spent

    @classmethod
    def blank(cls, room: int, slate_size: int, depth: int) -> Self:
        return cls(
            used=np.zeros(2, np.int64),
            time=np.empty(room),
            facts=np.empty((room, END_OF_CLICKS + 1), np.int32),
            items=np.empty((room, slate_size), np.int32),
            ranking=np.empty((room, depth), np.int32),
            clicked=np.empty((room, slate_size), bool),
            responses=np.empty((room, 4)),
        )

    def with_room(self, slates: int, clicks: int) -> Self:
        """The buffer, made longer if that many more would not fit."""
        room, slate_size = self.items.shape
        needed = int(max(self.used[0] + slates, self.used[1] + clicks))
        if room == 0 or needed <= room:
            return self
        longer = self.blank(2 * needed, slate_size, self.ranking.shape[1])
        for new, old in zip(longer, self, strict=True):
            new[: len(old)] = old
        return longer


class Served(NamedTuple):
    """The circumstances of each slate of a batch."""

    user: Ints
    position: Ints  # of the user, among those of the arm
    time: Floats
    step: Ints
    size: Ints
    n_eligible: Ints

    @classmethod
    def blank(cls, n: int) -> Self:
        return cls._make(np.empty(n, float if name == "time" else np.int64) for name in cls._fields)


@lean_kernel
def record_wave(
    served: Served, desk: Desk, reactions: Reactions, buffer: SlateBuffer, tally: Tally
) -> None:
    record_slates(len(served.user), served, desk, reactions, buffer, tally)


@helper
def record_slates(
    n: int, served: Served, desk: Desk, reactions: Reactions, buffer: SlateBuffer, tally: Tally
) -> None:
    """The first n of a batch, but for those that are empty."""
    if len(buffer.time) > 0:
        _record(n, served, desk, reactions, buffer)
    if len(tally.counts) > 0:
        _count(n, served, desk.team, reactions, tally)


@helper
def _record(n: int, served: Served, desk: Desk, reactions: Reactions, buffer: SlateBuffer) -> None:
    facts = buffer.facts
    for row in range(n):
        entry, click = np.uint64(buffer.used[0]), buffer.used[1]
        buffer.time[entry] = served.time[row]
        facts[entry, USER], facts[entry, STEP] = served.user[row], served.step[row]
        facts[entry, SIZE], facts[entry, N_ELIGIBLE] = served.size[row], served.n_eligible[row]
        facts[entry, FIRST_CLICK] = click
        for rank in range(desk.items.shape[1]):
            buffer.items[entry, rank] = desk.items[row, rank]
            buffer.clicked[entry, rank] = reactions.clicked[row, rank]
            if reactions.clicked[row, rank]:
                buffer.responses[click, 0] = reactions.rating[row, rank]
                buffer.responses[click, 1] = reactions.conversion_time[row, rank]
                buffer.responses[click, 2] = reactions.revenue[row, rank]
                buffer.responses[click, 3] = reactions.time_spent[row, rank]
                click += 1
        for place in range(buffer.ranking.shape[1]):
            buffer.ranking[entry, place] = desk.ranking[row, place]
        buffer.used[0] += served.size[row] > 0
        facts[entry, END_OF_CLICKS], buffer.used[1] = click, click


@helper
def _count(n: int, served: Served, team: Ints, reactions: Reactions, tally: Tally) -> None:
    counts = tally.counts
    for row in range(n):  # on its own, so that the waits for memory overlap
        own, day = np.uint64(served.position[row]), np.uint32(served.time[row] - tally.start)
        if served.size[row] > 0:
            counts[day, own, SESSIONS] += served.step[row] == 0
            counts[day, own, SLATES] += 1
            counts[day, own, SHOWN] += served.size[row]
    for row in range(n):
        own, day = np.uint64(served.position[row]), np.uint32(served.time[row] - tally.start)
        lead = 0
        for rank in range(served.size[row]):
            if reactions.clicked[row, rank]:
                counts[day, own, CLICKS] += 1
                lead += team[row, rank]
                if counts.shape[2] > TIME_SPENT:
                    counts[day, own, TIME_SPENT] += reactions.time_spent[row, rank]
                sale = reactions.conversion_time[row, rank] - tally.start
                if not isnan(sale) and sale < len(counts):
                    counts[int(sale), own, CONVERSIONS] += 1
                    counts[int(sale), own, REVENUE] += reactions.revenue[row, rank]
        if lead:
            counts[day, own, NET_WINS] += 1 if lead > 0 else -1


@dataclass
class WaveColumns:
    """What only the general loop has to note, wave by wave, in the buffer's order."""

    propensity: list[Floats] = field(default_factory=list)
    context: list[Mapping[str, Array]] = field(default_factory=list)


@dataclass
class Recorder:
    """Numbers slates and sessions across all the parts of one log."""

    session: Ints  # each user's current one
    issued: Ints  # two numbers: slates and sessions so far
    keeps_policy: bool = True  # if not, the log has no rankings and no propensities

    @classmethod
    def start(cls, platform: Platform) -> Self:
        return cls(np.zeros_like(platform.everyone), np.zeros(2, np.int64))

    def copy(self) -> Self:
        return replace(self, session=self.session.copy(), issued=self.issued.copy())

    def to_log(
        self,
        buffer: SlateBuffer,
        columns: WaveColumns,
        platform: Platform,
        policy: Policy,
        end: float,
    ) -> Log:
        """Empty the buffer into a log that runs from the platform's time to `end`.

        It holds conversions that are still to come: `Log.before` hides them.
        """
        n, n_clicks = buffer.used
        order = np.argsort(buffer.time[:n])
        # Taking an array at a time waits on memory much less than taking a slate at a time.
        time, facts = buffer.time.take(order), buffer.facts.take(order, axis=0)
        items, ranking = buffer.items.take(order, axis=0), buffer.ranking.take(order, axis=0)
        clicked = buffer.clicked.take(order, axis=0)
        user, size, n_eligible = (facts[:, column].copy() for column in (USER, SIZE, N_ELIGIBLE))
        slates = Slates(self.issued[0] + np.arange(n), user, np.empty(n, np.int64), time, size)
        responses = np.empty((4, n_clicks))
        _number(facts, buffer.responses, self.session, self.issued, slates.session, responses)
        ranks = np.arange(1, platform.slate_size + 1, dtype=np.int16)
        shown = slice(None) if size.sum() == items.size else (ranks <= size[:, None]).ravel()
        logged = None
        if not self.keeps_policy:
            chances = np.full(items.shape, np.nan)
        elif isinstance(policy, SlateRule):
            epsilon, heat = float(policy.epsilon), policy.temperature
            logged = LoggedPolicy(platform.slate_size, epsilon, heat, ranking, n_eligible)
            chances = logged.of_slates(items)
        else:
            chances = np.concatenate([np.zeros((0, len(ranks))), *columns.propensity])[order]
        rows = Rows._make(of.ravel()[shown] for of in (items, np.tile(ranks, n), chances, clicked))
        known = platform.world.blank_log
        waves = [platform.world.context(np.zeros(0, np.int64)), *columns.context]
        buffer.used[:] = 0
        rough = isinstance(policy, CustomPolicy) and policy.approximate
        return replace(
            known,
            missing=known.missing | {EXACT_PROPENSITY} if rough else known.missing,
            slates=slates,
            rows=rows,
            responses=Responses(*responses[:3]),
            time_spent=None if known.time_spent is None else responses[3],
            start=platform.time,
            end=end,
            exclude_clicked=platform.exclude_clicked,
            policy=logged,
            context={name: np.concatenate([w[name] for w in waves])[order] for name in waves[0]},
        )


@lean_kernel
def _number(
    facts: Ints, of_clicks: Floats, current: Ints, issued: Ints, sessions: Ints, responses: Floats
) -> None:
    """Give each slate its session, and put the responses in the slates' order."""
    latest, click = issued[1], 0
    for slate in range(len(facts)):
        user, opens = np.uint32(facts[slate, USER]), facts[slate, STEP] == 0
        current[user] += opens * (latest - current[user])
        sessions[slate], latest = current[user], latest + opens
    for slate in range(len(facts)):
        for source in range(facts[slate, FIRST_CLICK], facts[slate, END_OF_CLICKS]):
            for column in range(4):
                responses[column, click] = of_clicks[source, column]
            click += 1
    issued[0], issued[1] = issued[0] + len(facts), latest


class _Column:
    def __init__(self, first: Array, room: int) -> None:
        # Room that is never written to takes no memory.
        self._values, self._used = np.empty((room, *first.shape[1:]), first.dtype), 0

    def append(self, values: Array) -> None:
        end = self._used + len(values)
        if end > len(self._values):
            old, self._values = self.values, np.empty((2 * end, *values.shape[1:]), values.dtype)
            self._values[: self._used] = old
        self._values[self._used : end], self._used = values, end

    @property
    def values(self) -> Array:
        return self._values[: self._used]


class LogBuffer:
    """Joins consecutive parts without ever holding two copies of the log.

    `days` is how long it is expected to grow.
    """

    def __init__(self, days: float) -> None:
        self._days = days
        self._columns: list[list[_Column]] = []
        self._log: Log | None = None

    def append(self, part: Log) -> None:
        policy = (part.policy.base, part.policy.n_eligible) if part.policy else ()
        timed = () if part.time_spent is None else (part.time_spent,)
        responses = *part.responses, *timed
        tables = (part.slates, part.rows, responses, policy, tuple(part.context.values()))
        if self._log is None:
            growth = 1.5 * self._days / max(part.end - part.start, 0.1)
            self._columns = [[_Column(a, int(growth * len(a))) for a in table] for table in tables]
        for columns, table in zip(self._columns, tables, strict=True):
            for column, values in zip(columns, table, strict=True):
                column.append(values)
        slates, rows, of_clicks, kept, context = ([c.values for c in of] for of in self._columns)
        self._log = replace(
            part,
            slates=Slates(*slates),
            rows=Rows(*rows),
            responses=Responses(*of_clicks[:3]),
            time_spent=of_clicks[3] if timed else None,
            start=(part if self._log is None else self._log).start,
            policy=part.policy and replace(part.policy, base=kept[0], n_eligible=kept[1]),
            context=dict(zip(part.context, context, strict=True)),
        )

    @property
    def log(self) -> Log:
        assert self._log is not None, "nothing has been recorded"
        return self._log


class MergedLog:
    """The same for the parts of arms that are served side by side."""

    def __init__(self, first: Log) -> None:
        self._parts = [first]

    def append(self, part: Log) -> None:
        self._parts.append(part)

    @property
    def log(self) -> Log:
        if len(self._parts) > 1:
            self._parts = [merge(self._parts)]
        return self._parts[0]
