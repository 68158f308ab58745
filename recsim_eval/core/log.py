"""The one log type, for simulated and real data. Its schema is closed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from recsim_eval.core.arrays import Array, Bools, Floats, Ints
from recsim_eval.core.logged_policy import LoggedPolicy

if TYPE_CHECKING:
    import pandas as pd
    from scipy.sparse import csr_matrix

EXACT_PROPENSITY = "exact_propensity"  # in `Log.missing` when the policy gave approximate ones


class Slates(NamedTuple):
    """One entry per slate, in time order. No slate is empty."""

    id: Ints
    user: Ints
    session: Ints
    time: Floats  # days: from the start of a simulation, or since 1970 in a real log
    size: Ints


class Rows(NamedTuple):
    """One entry per shown item, slate after slate."""

    item: Ints
    rank: Ints  # from 1
    propensity: Floats  # NaN where unknown
    click: Bools


class Responses(NamedTuple):
    """One entry per click, in row order."""

    rating: Floats  # NaN where none was given
    conversion_time: Floats  # NaN where there was none by the log's end
    revenue: Floats


class Clicks(NamedTuple):
    """Where each click is, aligned with `Responses`."""

    row: Ints
    slate: Ints  # a position in `Slates`
    user: Ints
    item: Ints


class Catalogue(NamedTuple):
    """What a platform knows of each item. An item is live from its release until its expiry."""

    category: Ints
    price: Floats  # NaN where unknown
    release_time: Floats  # -inf where unknown
    expiry_time: Floats | None = None  # inf for an item that never expires
    length: Floats | None = None  # seconds; NaN where unknown
    creator: Ints | None = None  # numbered from 0; -1 where unknown

    @classmethod
    def unknown(cls, n_items: int) -> Catalogue:
        return cls(np.zeros(n_items, np.int32), np.full(n_items, np.nan), np.full(n_items, -np.inf))

    def columns(self) -> dict[str, Array]:
        """The fields that it has."""
        return {name: values for name, values in self._asdict().items() if values is not None}

    @property
    def expiry(self) -> Floats:
        """`expiry_time`, or inf for every item where there is none."""
        return np.full(len(self.category), np.inf) if self.expiry_time is None else self.expiry_time

    @property
    def turns_over(self) -> bool:
        """Whether items may expire or never be made, so that many of them cannot be shown."""
        return self.expiry_time is not None or self.creator is not None

    def live(self, time: float) -> Bools:
        """The items that may be shown at that time."""
        return (self.release_time <= time) & (time < self.expiry)

    def live_during(self, start: float, end: float) -> Bools:
        """The items that may be shown at some time from `start` until just before `end`."""
        return (self.release_time < end) & (start < self.expiry)

    def with_unreleased_item(self) -> Catalogue:
        """With one more item, of which nothing is known and which is never live."""
        blank = Catalogue(*map(np.array, (np.int32(0), np.nan, np.inf, np.inf, np.nan, -1)))
        columns = self.columns().items()
        return Catalogue(**{name: np.append(own, getattr(blank, name)) for name, own in columns})


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    """What was shown to whom, and what they did.

    The public members are `to_pandas`, `n_users`, `n_items`, `user_ids`, `item_ids`, `users` and
    `items`. Users and items are dense indices into `user_ids` and `item_ids`.

    `user_features`, `item_features` and `context` map a name to an array with an entry for each
    user, item or slate. They hold only what was known before a slate was served, and no name of
    theirs is a column of `to_pandas` or `items` already.
    """

    slates: Slates
    rows: Rows
    responses: Responses
    catalogue: Catalogue
    user_ids: Array
    item_ids: Array
    start: float
    end: float
    exclude_clicked: bool = False  # the platform never shows a user an item again after a click
    policy: LoggedPolicy | None = None
    missing: frozenset[str] = frozenset()  # columns that a real source lacked, so were filled in
    user_features: Mapping[str, Array] = field(default_factory=dict)
    item_features: Mapping[str, Array] = field(default_factory=dict)
    context: Mapping[str, Array] = field(default_factory=dict)
    weight: Floats | None = None  # in a thinned log, how many rows each row stands for
    time_spent: Floats | None = None  # seconds, for each click; NaN where unknown

    def __repr__(self) -> str:
        return (
            f"Log({len(self):,} rows, {len(self.responses.rating):,} clicks, "
            f"{self.n_users:,} users, {self.n_items:,} items)"
        )

    def __len__(self) -> int:
        return len(self.rows.item)

    @property
    def n_users(self) -> int:
        return len(self.user_ids)

    @property
    def n_items(self) -> int:
        return len(self.item_ids)

    @property
    def n_slates(self) -> int:
        return len(self.slates.user)

    @property
    def users(self) -> pd.DataFrame:
        """Any features of the users, a row per user index."""
        import pandas as pd

        return pd.DataFrame(dict(self.user_features), pd.RangeIndex(self.n_users, name="user"))

    @property
    def items(self) -> pd.DataFrame:
        """Category, price, release time and any other features, a row per item index."""
        import pandas as pd

        return pd.DataFrame({**self.catalogue.columns(), **self.item_features}).rename_axis("item")

    def to_pandas(self) -> pd.DataFrame:
        """A row per shown item."""
        import pandas as pd

        return pd.DataFrame(self.columns())

    def columns(self) -> dict[str, Array]:
        slates, rows, responses = self.slates, self.rows, self.responses
        columns = {
            "user": self.per_row(slates.user),
            "session": self.per_row(slates.session),
            "slate": self.per_row(slates.id),
            "time": self.per_row(slates.time),
            "rank": rows.rank.astype(np.int32),
            "item": rows.item,
            "propensity": rows.propensity,
            "click": rows.click.astype(np.int32),
            "conversion": self.on_clicked_rows(self.converted.astype(np.int32), 0),
            "conversion_time": self.on_clicked_rows(responses.conversion_time, np.nan),
            "revenue": self.on_clicked_rows(responses.revenue, 0),
            "rating": self.on_clicked_rows(responses.rating, np.nan),
        }
        if self.time_spent is not None:
            columns["time_spent"] = self.on_clicked_rows(self.time_spent, 0)
        if self.weight is not None:
            columns["weight"] = self.weight
        return columns | {name: self.per_row(values) for name, values in self.context.items()}

    def per_row(self, per_slate: Array) -> Array:
        return np.repeat(per_slate, self.slates.size)

    def on_clicked_rows(self, per_click: Array, elsewhere: float) -> Array:
        values = np.full(len(self), elsewhere, per_click.dtype)
        values[self._click_rows] = per_click
        return values

    @cached_property
    def offsets(self) -> Ints:
        """Slate s holds rows offsets[s] to offsets[s + 1]."""
        return np.concatenate([[0], np.cumsum(self.slates.size, dtype=np.int64)])

    @cached_property
    def _click_rows(self) -> Ints:
        return np.flatnonzero(self.rows.click)

    @cached_property
    def clicks(self) -> Clicks:
        row = self._click_rows
        size = self.slates.size
        if len(size) and len(size) * int(size.max()) == len(self):  # all are of one size
            slate = row // size[0]
        else:
            slate = np.searchsorted(self.offsets, row, side="right") - 1
        return Clicks(row, slate, self.slates.user[slate], self.rows.item[row])

    @property
    def converted(self) -> Bools:
        """Whether each click had converted by the log's end."""
        return ~np.isnan(self.responses.conversion_time)

    def click_matrix(self, weights: Array | None = None) -> csr_matrix[np.float32]:
        """Sparse users × items: clicks, or a weight per click, summed over repeats."""
        from scipy.sparse import csr_matrix

        clicks = self.clicks
        values = np.ones(len(clicks.row)) if weights is None else weights
        entries = (values.astype(np.float32), (clicks.user, clicks.item))
        return csr_matrix(entries, shape=(self.n_users, self.n_items))

    def eligible(self, slates: Ints, items: Ints) -> Bools:
        """Whether the platform could have shown each item in that slate (by position)."""
        allowed: Bools = self.catalogue.release_time[items] <= self.slates.time[slates]
        if self.catalogue.expiry_time is not None:
            allowed &= self.slates.time[slates] < self.catalogue.expiry_time[items]
        pairs, first_slate = self._first_clicks
        if self.exclude_clicked and len(pairs):
            asked = self.slates.user[slates].astype(np.int64) * self.n_items + items
            found = np.minimum(np.searchsorted(pairs, asked), len(pairs) - 1)
            allowed &= (pairs[found] != asked) | (first_slate[found] >= slates)
        return allowed

    @cached_property
    def _first_clicks(self) -> tuple[Ints, Ints]:
        clicks = self.clicks
        pairs = clicks.user.astype(np.int64) * self.n_items + clicks.item
        unique, first = np.unique(pairs, return_index=True)
        return unique, clicks.slate[first]

    def before(self, time: float) -> Log:
        """The log as it stood at that time, without conversions that were yet to come."""
        part = self.select(slice(0, int(np.searchsorted(self.slates.time, time))))
        known = part.responses.conversion_time < time
        responses = part.responses._replace(
            conversion_time=np.where(known, part.responses.conversion_time, np.nan),
            revenue=np.where(known, part.responses.revenue, 0.0),
        )
        return replace(part, responses=responses, end=time)

    def since(self, time: float) -> Log:
        first = int(np.searchsorted(self.slates.time, time))
        return replace(self.select(slice(first, self.n_slates)), start=time)

    def with_unknown_item(self) -> Log:
        """With one more item at the end, which stands for any that the log does not know."""
        ids = np.append(self.item_ids.astype(object), np.array([None]))
        return replace(self, catalogue=self.catalogue.with_unreleased_item(), item_ids=ids)

    def clicked_rows(self) -> Log:
        """The clicks alone, in a small fraction of the memory."""
        kept, size = np.unique(self.clicks.slate, return_counts=True)
        slates = Slates._make(column[kept] for column in self.slates)._replace(size=size)
        rows = Rows._make(column[self.clicks.row] for column in self.rows)
        context = {name: values[kept] for name, values in self.context.items()}
        weight = _part(self.weight, self.clicks.row)
        return replace(self, slates=slates, rows=rows, policy=None, context=context, weight=weight)

    def some_users(self, rows: int) -> Log:
        """Every so many users' whole histories, which come to about that many rows at most."""
        return self.select(self.slates.user % (1 + len(self) // rows) == 0)

    def select(self, slates: Bools | slice) -> Log:
        """Some of the slates. A slice shares memory with this log."""
        rows: Bools | slice
        clicks: Bools | slice
        if isinstance(slates, slice):
            first, last, _ = slates.indices(self.n_slates)
            rows = slice(self.offsets[first], self.offsets[last])
            clicks = slice(*np.searchsorted(self._click_rows, self.offsets[[first, last]]))
        else:
            rows, clicks = self.per_row(slates), slates[self.clicks.slate]
        policy = self.policy and replace(
            self.policy, base=self.policy.base[slates], n_eligible=self.policy.n_eligible[slates]
        )
        part = replace(
            self,
            slates=Slates._make(column[slates] for column in self.slates),
            rows=Rows._make(column[rows] for column in self.rows),
            responses=Responses._make(column[clicks] for column in self.responses),
            policy=policy,
            context={name: values[slates] for name, values in self.context.items()},
            weight=_part(self.weight, rows),
            time_spent=_part(self.time_spent, clicks),
        )
        if isinstance(rows, slice):  # then its clicks need not be looked for again
            vars(part)["_click_rows"] = self._click_rows[clicks] - rows.start
        return part


def _part(column: Floats | None, index: Array | slice) -> Floats | None:
    return None if column is None else column[index]


def merge(parts: Sequence[Log]) -> Log:
    """One log in time order, from periods or from arms served side by side. It has no policy."""

    def joined(tables: Sequence[Sequence[Array]]) -> list[Array]:
        return [np.concatenate(columns) for columns in zip(*tables, strict=True)]

    def optional(columns: Sequence[Floats | None], order: Ints) -> Floats | None:
        present = [column for column in columns if column is not None]
        assert sum(map(len, present)) == len(order) or not present, "only some parts have a column"
        return np.concatenate(present)[order] if present else None

    slates = Slates(*joined([part.slates for part in parts]))
    rows = Rows(*joined([part.rows for part in parts]))
    by_time = np.argsort(slates.time, kind="stable")
    row_order = np.argsort(np.repeat(slates.time, slates.size), kind="stable")
    click_order = (np.cumsum(rows.click) - 1)[row_order[rows.click[row_order]]]
    responses = joined([part.responses for part in parts])
    latest = max(parts, key=lambda part: part.end)
    return replace(
        parts[0],
        slates=Slates._make(column[by_time] for column in slates),
        rows=Rows._make(column[row_order] for column in rows),
        responses=Responses._make(column[click_order] for column in responses),
        catalogue=latest.catalogue,  # items that were planned may never have been made
        end=latest.end,
        policy=None,
        context={
            name: np.concatenate([part.context[name] for part in parts])[by_time]
            for name in parts[0].context
        },
        weight=optional([part.weight for part in parts], row_order),
        time_spent=optional([part.time_spent for part in parts], click_order),
    )


COLUMNS = (
    "user", "session", "slate", "time", "rank", "item", "propensity", "click",
    "conversion", "conversion_time", "revenue", "rating",
)  # fmt: skip
OPTIONAL_COLUMNS = ("time_spent", "weight")  # a log that lacks one has None, and no such column


def build_log(
    columns: Mapping[str, ArrayLike], user_ids: Array | None = None, item_ids: Array | None = None
) -> Log:
    """Make a log from checked columns, of which only `item` is needed.

    `user`, `item`, `session` and `slate` are integer codes, and rows of one slate share their user.
    Without `slate` each row is a slate, without `user` each slate has its own user, without `time`
    the order of rows is the order of events, and without `click` every row is one.

    >>> build_log({"user": [0, 0, 1], "item": [2, 0, 2], "click": [1, 0, 1]})
    Log(3 rows, 2 clicks, 2 users, 3 items)
    """
    given = {name: np.asarray(values) for name, values in columns.items()}
    n = len(given["item"])

    def column(name: str, default: float) -> Array:
        return given[name] if name in given else np.full(n, default)

    ids, first, slate = np.unique(
        given.get("slate", np.arange(n)), return_index=True, return_inverse=True
    )
    time = given.get("time", np.arange(n)).astype(float)
    by_time = np.lexsort((first, time[first]))
    rows = np.lexsort((column("rank", 1), np.argsort(by_time)[slate]))
    heads = first[by_time]
    slates = Slates(
        id=ids[by_time].astype(np.int64),
        user=given.get("user", slate)[heads].astype(np.int32),
        session=given.get("session", slate)[heads].astype(np.int64),
        time=time[heads],
        size=np.bincount(slate, minlength=len(ids))[by_time].astype(np.int32),
    )
    click = column("click", 1)[rows].astype(bool)
    clicked = rows[click]
    revenue = np.nan_to_num(column("revenue", 0.0)[clicked].astype(float))
    conversion_time = column("conversion_time", np.nan)[clicked].astype(float)
    converted = given["conversion"][clicked] > 0 if "conversion" in given else revenue != 0
    conversion_time = np.where(
        converted & np.isnan(conversion_time), time[clicked], conversion_time
    )
    item = given["item"][rows].astype(np.int32)
    if user_ids is None:
        user_ids = np.arange(slates.user.max(initial=-1) + 1)
    if item_ids is None:
        item_ids = np.arange(item.max(initial=-1) + 1)
    return Log(
        slates,
        Rows(
            item,
            column("rank", 1)[rows].astype(np.int16),
            column("propensity", np.nan)[rows].astype(float),
            click,
        ),
        Responses(column("rating", np.nan)[clicked].astype(float), conversion_time, revenue),
        Catalogue.unknown(len(item_ids)),
        user_ids,
        item_ids,
        start=float(time.min()) if n else 0.0,
        end=float(np.nextafter(time.max(), np.inf)) if n else 0.0,
        missing=frozenset(COLUMNS) - given.keys(),
        weight=given["weight"][rows].astype(float) if "weight" in given else None,
        time_spent=given["time_spent"][clicked].astype(float) if "time_spent" in given else None,
    )


def usual_span(log: Log) -> tuple[float, float]:
    """A log's start and end, without the stray times that a wrong clock or a default date gives.

    Up to a tenth of the slates at each end are stray if a gap cuts them off that is over a tenth
    of the others' span, and over three times their longest gap.
    """
    time, few = log.slates.time, log.n_slates // 10
    gaps = np.diff(time)
    if not few or not (inner := gaps[few:-few]).any():
        return log.start, log.end
    wide = np.flatnonzero(gaps > max(inner.sum() / 10, 3 * inner.max()))
    early, late = wide[wide < few], wide[wide >= few]
    start = time[early[-1] + 1] if len(early) else log.start
    return float(start), float(np.nextafter(time[late[0]], np.inf) if len(late) else log.end)


def blank_log(user_ids: Array, item_ids: Array, catalogue: Catalogue) -> Log:
    """A log with no rows yet."""
    empty = build_log({"item": np.zeros(0, np.int32)}, user_ids, item_ids)
    return replace(empty, catalogue=catalogue, missing=frozenset())


# Of the way up the rating scale: 4 and 5 on a scale from 1 to 5, and 8 to 10 on one from 1 to 10.
_PLEASED_FROM = 0.7


def least_pleasing(levels: Floats) -> float:
    """Of the distinct ratings, in rising order.

    >>> least_pleasing(np.arange(1, 6)), least_pleasing(np.arange(0.5, 5.5, 0.5))
    (4.0, 4.0)
    """
    return float(levels[levels >= levels[0] + _PLEASED_FROM * np.ptp(levels)][0])
