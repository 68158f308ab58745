"""The real log as a twin keeps it: with sessions, and on a clock that starts at 0."""

from dataclasses import replace

import numpy as np

from recsim_eval.calibration.events import Form, sessions_of
from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.core.log import Log, merge

_LONGEST_CALENDAR_DAYS, _LAID_OVER_DAYS = 92, 28
_REPEATS_ALLOWED = 0.005


def on_own_clock(log: Log, form: Form, rng: np.random.Generator) -> tuple[Log, list[str]]:
    """The log, from 0 to a whole number of days, and what that assumed."""
    log, assumed = _with_sessions(replace(log, policy=None), form), []
    slates, release = log.slates, np.full(log.n_items, -np.inf)
    if form.times and (form.span_days <= _LONGEST_CALENDAR_DAYS or not form.users):
        days = min(max(round(form.span_days), 1), _LONGEST_CALENDAR_DAYS)
        stretch = days / form.span_days
        time = (slates.time - log.start) * stretch
        release = np.floor((log.catalogue.release_time - log.start) * stretch)
    else:
        days = _LAID_OVER_DAYS
        order = np.arange(log.n_slates) if form.times or form.showings else None
        time = days * _share_of_own_history(log, form, order, rng)
        why = f"spans {form.span_days:,.0f} days" if form.times else "has no times"
        assumed.append(
            f"The log {why}, so each user's history is spread evenly over {days} days"
            f"{', in a random order' * (order is None)}. The temporal split then holds out each "
            "user's last rows, in the real log and in the simulated ones."
        )
    time = np.minimum(time, np.nextafter(days, 0))
    delay = np.maximum(log.responses.conversion_time - slates.time[log.clicks.slate], 0)
    clicks = log.clicks
    distinct = len(np.unique(clicks.user.astype(np.int64) * log.n_items + clicks.item))
    log = replace(
        log,
        slates=slates._replace(time=time),
        responses=log.responses._replace(conversion_time=time[clicks.slate] + delay),
        catalogue=log.catalogue._replace(release_time=release),
        start=0.0,
        end=float(days),
        exclude_clicked=form.users and distinct >= (1 - _REPEATS_ALLOWED) * len(clicks.row),
        missing=log.missing - {"time"},
    )
    log = merge([log])
    return replace(log, slates=log.slates._replace(id=np.arange(log.n_slates))), assumed


def _with_sessions(log: Log, form: Form) -> Log:
    if form.session_ids or not form.sessions:
        return log
    opens, _ = sessions_of(log, np.arange(log.n_slates), form)
    by_user, session = np.argsort(log.slates.user, kind="stable"), np.empty(log.n_slates, np.int64)
    session[by_user] = np.cumsum(opens[by_user]) - 1
    return replace(log, slates=log.slates._replace(session=session))


def _share_of_own_history(
    log: Log, form: Form, order: Ints | None, rng: np.random.Generator
) -> Floats:
    """For each slate, from 0 to 1."""
    user = log.slates.user if form.users else np.zeros(log.n_slates, np.int32)
    by_user = np.lexsort((rng.random(log.n_slates) if order is None else order, user))
    counts = np.bincount(user)
    place = np.empty(log.n_slates)
    place[by_user] = np.arange(log.n_slates) - (np.cumsum(counts) - counts)[user[by_user]]
    shares: Floats = (place + rng.random(len(counts))[user]) / counts[user]
    return shares
