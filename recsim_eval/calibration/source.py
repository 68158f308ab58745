"""The real log: refused if it is too thin, and sampled if it is too large."""

from dataclasses import dataclass, replace

import numpy as np

from recsim_eval.calibration.events import Events, Form
from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.core.errors import InputError
from recsim_eval.core.log import Log
from recsim_eval.core.ratings import least_pleasing

ASSUMED_CLICK_RATE = 0.04
USERS_ASSUMED = 2000
# The size of a log on which a study takes a minute or two.
MOST_ROWS, MOST_SLATES, MOST_USERS, MOST_PAIRS = 3_500_000, 500_000, 20_000, 100_000_000
_FEWEST_CLICKS, _FEWEST_USERS, _FEWEST_ITEMS = 20, 30, 10
_FEWEST_SAMPLED_USERS = 300
_RECENT_DAYS = 28


@dataclass(frozen=True)
class Real:
    """All that the fit sees of a real log."""

    events: Events
    form: Form
    category: Ints | None  # of each item, where a catalogue gives them
    prices: Floats  # of the catalogue's items or, failing that, of the purchases
    delay_days: float | None  # from click to conversion
    pleased_from: float  # the least rating that counts as high
    notes: tuple[str, ...]
    visitors_per_day: int | None  # in the whole log, not the sample


def prepare(log: Log, label: str, rng: np.random.Generator) -> Real:
    refuse_if_thin(log, label)
    sample, notes = _sampled(log, rng)
    form, category = Form.of(sample), log.catalogue.category
    if notes and any(count < fewest for _, count, fewest, _ in _sizes(sample)):
        raise InputError(
            f"{label} is too large to simulate, and a few users make so much of it that no sample "
            "can stand for it. Remove the busiest users, who may be bots."
        )
    ratings = np.unique(log.responses.rating[~np.isnan(log.responses.rating)])
    pleased_from = least_pleasing(ratings) if len(ratings) > 1 else np.inf
    events = Events.of(sample, form, pleased_from)
    if len(ratings) == 1:
        events.pleased[:] = np.nan
    prices = log.catalogue.price[log.catalogue.price > 0]
    if not len(prices):
        prices = log.responses.revenue[log.responses.revenue > 0]
    stated = category if np.ptp(category) else None
    visitors = visitors_per_day(log, Form.of(log))
    return Real(events, form, stated, prices, _delay_days(log), pleased_from, notes, visitors)


def visitors_per_day(log: Log, form: Form) -> int | None:
    """The mean number of distinct users on the log's last days, if it is enough to plan with."""
    if not (form.times and form.users):
        return None
    day = np.floor(log.slates.time).astype(np.int64)
    age = day[-1] - day
    visits = len(np.unique((age * log.n_users + log.slates.user)[age < _RECENT_DAYS]))
    visitors = round(visits / min(age[0] + 1, _RECENT_DAYS))
    return visitors if visitors >= _FEWEST_USERS else None


def _distinct(codes: Ints) -> int:
    return int(np.count_nonzero(np.bincount(codes)))


def _sizes(log: Log) -> list[tuple[str, int, int, str]]:
    """What is counted, how many there are, how many are needed, and how to get them."""
    fix = "Use more of the log, or name the right column with --column {}=HEADER."
    return [
        ("clicks", len(log.responses.rating), _FEWEST_CLICKS, fix.format("click")),
        ("items", _distinct(log.rows.item), _FEWEST_ITEMS, fix.format("item")),
        (Form.of(log).units, _distinct(log.slates.user), _FEWEST_USERS, fix.format("user")),
    ]


def refuse_if_thin(log: Log, label: str) -> None:
    for name, count, fewest, fix in _sizes(log):
        if count < fewest:
            raise InputError(
                f"{label} has too few {name} to calibrate from: {count:,}, where at least "
                f"{fewest} are needed. {fix}"
            )
    if np.bincount(log.rows.item).max() == 1:
        raise InputError(
            f"{label} has a different item on every row, so nothing can be learnt of items. "
            "Name the right column with --column item=HEADER."
        )


def _sampled(log: Log, rng: np.random.Generator) -> tuple[Log, tuple[str, ...]]:
    """Whole users, few enough to simulate. Where that would leave too few, their latest rows."""
    form = Form.of(log)
    load = _load(log, form)
    if load <= 1:
        return log, ()
    luck = rng.random(log.n_users)[log.slates.user]
    least = _FEWEST_SAMPLED_USERS / _distinct(log.slates.user)
    sample, share, cut = replace(log, policy=None), 1.0, False
    while load > 1 and sample.n_slates > 1:
        keep = min(1 / load, 0.9)
        if share > least:
            share = max(share * keep, least)
            sample, luck = sample.select(luck < share), luck[luck < share]
        else:
            first = max(int(sample.n_slates * (1 - keep)), 1)
            sample = sample.select(slice(first, sample.n_slates))
            sample, cut = replace(sample, start=float(sample.slates.time[0])), True
        load = _load(sample, form)
    parts = ["the latest part"] * cut + [f"a random sample of the {form.units}"] * (share < 1)
    return sample, (
        f"The log is larger than a quick study can simulate, so {' of '.join(parts)} was used: "
        f"{len(sample):,} of {len(log):,} rows. Every comparison is with that sample.",
    )


def _load(log: Log, form: Form) -> float:
    """How many times the log exceeds what a quick study can simulate."""
    rows = len(log) if form.showings else len(log) / ASSUMED_CLICK_RATE
    slates = log.n_slates if form.slates else np.count_nonzero(log.rows.rank == 1)
    if form.showings and not form.slates and not form.ranks:
        slates //= 3
    users = _distinct(log.slates.user) if form.users else USERS_ASSUMED
    pairs = users * _distinct(log.rows.item) / MOST_PAIRS
    # Fewer users also means fewer items, so the pairs fall faster than the share that is kept.
    return float(max(rows / MOST_ROWS, slates / MOST_SLATES, users / MOST_USERS, pairs**0.5))


def _delay_days(log: Log) -> float | None:
    if "conversion_time" in log.missing or not log.converted.any():
        return None
    return float(np.nanmean(log.responses.conversion_time - log.slates.time[log.clicks.slate]))
