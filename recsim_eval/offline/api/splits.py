"""The public splits, for real logs.

A `Log` gives two logs. A DataFrame gives two selections of its own rows. A file, or a DataFrame
of events or lists, gives two DataFrames with a row per item and the original ids.
"""

from collections.abc import Callable, Iterator, Mapping
from datetime import date
from functools import partial
from numbers import Real
from typing import Literal, get_args, overload

import numpy as np
import pandas as pd

from recsim_eval.core.errors import InputError, suggest
from recsim_eval.core.log import Log, usual_span
from recsim_eval.core.notices import warn
from recsim_eval.core.stream import Stream
from recsim_eval.offline.splits import LeaveLastOut, Split, Temporal, split_at
from recsim_eval.readers.features import ITEM_FACTS
from recsim_eval.readers.logs import read_log, read_log_with_slates
from recsim_eval.readers.names import find_header, usual_names
from recsim_eval.readers.table import Field, Source, read_table

_Frames = tuple[pd.DataFrame, pd.DataFrame]
_Columns = Mapping[str, str] | None
_Ties = Literal["random", "row"]
_Moment = str | date | float | None
_UNUSED = ("propensity", "conversion", "conversion_time", "rating", "weight", "time_spent")
_YEAR_1971, _YEAR_2200 = 365, 84_006  # in days since 1970


@overload
def temporal_split(
    log: Log, *, test_fraction: float | None = None, at: _Moment = None, columns: _Columns = None
) -> tuple[Log, Log]: ...
@overload
def temporal_split(
    log: Source, *, test_fraction: float | None = None, at: _Moment = None, columns: _Columns = None
) -> _Frames: ...
def temporal_split(
    log: Source | Log,
    *,
    test_fraction: float | None = None,
    at: _Moment = None,
    columns: _Columns = None,
) -> tuple[Log, Log] | _Frames:
    """Divide a log at one moment into `(train, test)`.

    Args:
        log: a `Log`, which gives logs, or a DataFrame or file, which give DataFrames.
        test_fraction: the last share of the log's time span to hold out. By default 0.25. A few
            times that lie far from all the others do not count towards the span.
        at: instead, when the test period begins, spelled like the log's own times.
        columns: role -> header, for columns whose names are not recognised.

    >>> log = pd.DataFrame({"user": "ann", "item": list("abcd"), "time": [0, 1, 2, 10]})
    >>> [part["item"].tolist() for part in temporal_split(log)]
    [['a', 'b', 'c'], ['d']]
    """
    if at is not None:
        if test_fraction is not None:
            raise InputError("Give test_fraction or at, not both.")
        moment = read_table(pd.DataFrame({"time": [at]}), {"time": Field("time")}, label="at")
        cut, advice = float(moment.frame["time"].item()), f"Choose a time inside the log, not {at}."
        return _split(log, lambda whole: split_at(whole, cut, advice), columns, ("time",))
    share = Temporal().test_fraction if test_fraction is None else test_fraction
    if not isinstance(share, Real) or not 0 < float(share) < 1:
        raise InputError(f"test_fraction must be between 0 and 1, not {share!r}.")
    return _split(log, partial(_last_share, float(share)), columns, ("time",))


def _last_share(share: float, log: Log) -> Split:
    start, end = usual_span(log)
    time = log.slates.time
    if (stray := (time < start) | (time >= end)).any():
        n, first = log.slates.size[stray].sum(), time[stray][0]
        moment = str(_as_dates(pd.Series([first]))[0]) if _is_dated(log) else f"{first:g} (in days)"
        warn(
            "stray_times",
            f"{n:,} {'row lies' if n == 1 else 'rows lie'} far in time from all the others, as at "
            f"{moment}. The time span was measured without such rows, which stay in the split.",
        )
    advice = f"Use a longer or busier log, or another test_fraction than {share:g}."
    return split_at(log, Temporal(test_fraction=share).cut(start, end), advice)


@overload
def leave_last_out(
    log: Log, *, columns: _Columns = None, ties: _Ties = "random"
) -> tuple[Log, Log]: ...
@overload
def leave_last_out(log: Source, *, columns: _Columns = None, ties: _Ties = "random") -> _Frames: ...
def leave_last_out(
    log: Source | Log, *, columns: _Columns = None, ties: _Ties = "random"
) -> tuple[Log, Log] | _Frames:
    """Hold out each user's last click, with its slate if the log has slates: `(train, test)`.

    Training keeps only what that user was shown before.

    Args:
        log: a `Log`, which gives logs, or a DataFrame or file, which give DataFrames.
        columns: role -> header, for columns whose names are not recognised.
        ties: which of a user's last clicks is held out if they have one time: one drawn at random,
            the same in every run, or the later "row". Files are often sorted by item within a day.

    >>> log = pd.DataFrame({"user": [1, 1, 2, 2], "item": list("abcd"), "time": [5, 6, 2, 1]})
    >>> [part["item"].tolist() for part in leave_last_out(log)]
    [['a', 'd'], ['b', 'c']]
    """
    if ties not in get_args(_Ties):
        raise InputError(f"ties cannot be {ties!r}. {suggest(str(ties), get_args(_Ties))}")
    return _split(log, partial(_last_clicks, ties), columns, ("user", "time"))


def _last_clicks(ties: _Ties, log: Log) -> Split:
    if ties == "row" or log.policy is not None:  # a simulated log is in its true order
        return LeaveLastOut().split(log)
    slates, clicked = log.slates, np.unique(log.clicks.slate)
    user, time = slates.user[clicked], slates.time[clicked]
    last = np.full(log.n_users, -np.inf)
    np.maximum.at(last, user, time)
    if not (tied := np.bincount(user[time == last[user]], minlength=log.n_users) > 1).any():
        return LeaveLastOut().split(log)
    warn(
        "tied_times",
        f"{tied.sum():,} of {len(np.unique(user)):,} users have a tie for their last click, since "
        'several share its time. One was drawn at random; ties="row" takes the later row.',
    )
    # The draw goes by the ids, so it does not depend on the order of the rows.
    users, items = (
        pd.util.hash_array(ids.astype(str).astype(object)) for ids in (log.user_ids, log.item_ids)
    )
    draw = Stream.from_seed(0).uniform(users[slates.user], items[log.rows.item[log.offsets[:-1]]])
    return LeaveLastOut().split(log, np.lexsort((draw * tied[slates.user], slates.time)))


def _split(
    source: Source | Log, split: Callable[[Log], Split], columns: _Columns, needs: tuple[str, ...]
) -> tuple[Log, Log] | _Frames:
    if isinstance(source, pd.DataFrame):
        unused = dict.fromkeys(_unused_roles(source, columns or {}, needs), "none")
        log, slates = read_log_with_slates(source, {**(columns or {}), **unused})
        if slates is not None:
            train, test = split(_with_roles(log, needs))
            return source[np.isin(slates, train.slates.id)], source[np.isin(slates, test.slates.id)]
    log = _with_roles(read_log(source, columns=columns), needs)
    train, test = split(log)
    if isinstance(source, Log):
        return train, test
    return _to_frame(train, _is_dated(log)), _to_frame(test, _is_dated(log))


def _unused_roles(
    frame: pd.DataFrame, columns: Mapping[str, str], needs: tuple[str, ...]
) -> Iterator[str]:
    """A DataFrame's own rows come back, so what the split does not look at may hold anything."""
    yield from (*_UNUSED, *ITEM_FACTS)
    revenue = {"revenue": Field("number", False, blanks=True, spare=True)}
    if not (read_table(frame, revenue, columns=columns).frame < 0).any(axis=None):
        yield "revenue"  # it marks no returns
    if "user" in needs:
        return
    # A cut in time is the same whichever rows are clicks, so there is no need to ask.
    headers = [str(name) for name in frame.columns]
    for role in {"click", "event", "quantity"} - columns.keys():
        if find_header(headers, [*usual_names(role), *usual_names(f"{role}s")], "the log") is None:
            yield role


def _with_roles(log: Log, needs: tuple[str, ...]) -> Log:
    for role in needs:
        if role in log.missing:
            raise InputError(
                f"This split needs a {role} column, and the log has none. "
                f'If it has another name, pass columns={{"{role}": "HEADER"}}.'
            )
    return log


def _is_dated(log: Log) -> bool:
    start, end = usual_span(log)
    return log.policy is None and start > _YEAR_1971 and end < _YEAR_2200


def _as_dates(days: "pd.Series[float]") -> "pd.Series[pd.Timestamp]":
    """In milliseconds, which reach a stray year 9999 as nanoseconds do not."""
    return (days * 86_400_000).round().astype("datetime64[ms]").dt.tz_localize("UTC")


def _to_frame(log: Log, dated: bool) -> pd.DataFrame:
    """The columns that the source had, with its own ids."""
    frame = log.to_pandas()
    frame["user"], frame["item"] = log.user_ids[frame["user"]], log.item_ids[frame["item"]]
    for name in ("time", "conversion_time") if dated else ():
        frame[name] = _as_dates(frame[name])
    return frame.drop(columns=[name for name in frame.columns if name in log.missing])
