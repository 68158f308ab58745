"""A log as a real file would show it, so that real and simulated logs are measured alike."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np

from recsim_eval.core.arrays import Bools, Floats, Ints
from recsim_eval.core.log import Log

SESSION_GAP_DAYS = 30 / 1440


@dataclass(frozen=True)
class Form:
    """What the real file records."""

    showings: bool  # items that were not clicked, too
    users: bool
    ranks: bool
    slates: bool
    times: bool
    session_ids: bool
    whole_days: bool  # its times are dates
    conversions: bool
    span_days: float

    @classmethod
    def of(cls, log: Log) -> Self:
        showings, missing = not log.rows.click.all(), log.missing
        times = "time" not in missing and log.slates.time[-1] > log.slates.time[0]
        whole_days = times and bool(np.ptp(log.slates.time % 1) < 1e-6)
        return cls(
            showings=showings,
            users="user" not in missing,
            ranks=showings and bool(np.ptp(log.rows.rank) > 0),
            slates=showings and "slate" not in missing,
            times=times,
            session_ids="session" not in missing,
            whole_days=whole_days,
            conversions=bool(log.converted.any()),
            span_days=log.end - log.start + whole_days if times else 0.0,
        )

    @property
    def units(self) -> str:
        """What is sampled and held out."""
        known = {"users": self.users, "sessions": self.session_ids, "slates": self.slates}
        return next((name for name in known if known[name]), "rows")

    @property
    def sessions(self) -> bool:
        return self.session_ids or (self.users and self.times)


@dataclass(frozen=True)
class Events:
    """A row per shown item, or per click where only clicks are recorded, in time order."""

    unit: Ints  # as `Form.units` says
    item: Ints
    rank: Ints
    click: Bools
    late: Bools  # in the second half of the period
    opens_slate: Bools
    opens_session: Bools
    days_away: Floats  # on the first row of a session that is not the user's first; else NaN
    pleased: Floats  # 1 or 0 where rated; else NaN
    converted: Bools

    @classmethod
    def of(cls, log: Log, form: Form, pleased_from: float = 4) -> Self:
        """`pleased_from` is the least rating that counts as high."""
        row = np.arange(len(log)) if form.showings else log.clicks.row
        slate = log.per_row(np.arange(log.n_slates))[row] if form.showings else log.clicks.slate
        opens_slate = np.diff(slate, prepend=-1) != 0
        opens_session = np.zeros(len(row), bool)
        days_away, pleased = np.full((2, len(row)), np.nan, np.float32)
        if form.sessions:
            opens_session[opens_slate], days_away[opens_slate] = sessions_of(
                log, slate[opens_slate], form
            )
        click, rating = log.rows.click[row], log.responses.rating
        converted = np.zeros(len(row), bool)
        pleased[click] = np.where(np.isnan(rating), np.nan, rating >= pleased_from)
        converted[click] = log.converted
        return cls(
            unit=_units(log, slate, form),
            item=log.rows.item[row],
            rank=log.rows.rank[row],
            click=click,
            late=(log.slates.time > (log.start + log.end) / 2)[slate],
            opens_slate=opens_slate,
            opens_session=opens_session,
            days_away=days_away,
            pleased=pleased,
            converted=converted,
        )

    def __len__(self) -> int:
        return len(self.item)

    @cached_property
    def units(self) -> Ints:
        return np.flatnonzero(np.bincount(self.unit))

    @cached_property
    def per_unit(self) -> Ints:
        return np.bincount(self.unit)[self.units]

    @cached_property
    def per_item(self) -> Ints:
        """Rows of each item that has any."""
        counts = np.bincount(self.item)
        return counts[counts > 0]

    def only(self, units: Ints) -> Self:
        wanted = np.zeros(self.units[-1] + 1, bool)
        wanted[units] = True
        rows = np.flatnonzero(wanted[self.unit])
        return replace(self, **{f.name: getattr(self, f.name)[rows] for f in fields(self)})

    def samples(self, size: int, most: int, rng: np.random.Generator) -> list[Self]:
        """Up to `most` disjoint random samples of `size` units, or all the units if fewer."""
        if len(self.units) <= size:
            return [self]
        order = rng.permutation(self.units)
        count = min(most, len(order) // size)
        return [self.only(part) for part in order[: count * size].reshape(count, size)]


def _units(log: Log, slate: Ints, form: Form) -> Ints:
    if form.users:
        return log.slates.user[slate]
    if form.session_ids:
        return np.unique(log.slates.session, return_inverse=True)[1][slate]
    return slate if form.slates else np.arange(len(slate))


def sessions_of(log: Log, slates: Ints, form: Form) -> tuple[Bools, Floats]:
    """Whether each of these slates opens a session, and how long its user had been away."""
    order = np.argsort(log.slates.user[slates], kind="stable")
    by_user = slates[order]
    first = np.diff(log.slates.user[by_user], prepend=-1) != 0
    time = log.slates.time[by_user]
    gap = np.diff(np.floor(time) if form.whole_days else time, prepend=time[:1])
    if form.session_ids:
        opens = np.zeros(len(slates), bool)
        opens[np.unique(log.slates.session[by_user], return_index=True)[1]] = True
    else:
        opens = first | (gap > SESSION_GAP_DAYS)
    back = np.empty_like(order)
    back[order] = np.arange(len(order))
    return opens[back], np.where(opens & ~first & form.times, gap, np.nan)[back]
