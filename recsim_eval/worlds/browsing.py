"""How users of every world read a slate, stay, come back and leave.

Every draw is keyed by (user, visit, step) and then by item or rank. tests/engine/reference.py tells
the same story with one plain SimPy process per user.

A batch of users reads rank by rank, and each step is one short loop over the batch. Whether a user
looks, clicks or stays cannot be foreseen, so those who do are listed without a branch.
"""

from math import exp, floor, inf, isnan, log, nan
from typing import NamedTuple, Self

import numpy as np

from recsim_eval.core.arrays import Bools, Floats, Ints
from recsim_eval.core.jit import helper, lean_kernel
from recsim_eval.core.protocols import Reactions
from recsim_eval.core.stream import join, uniform, word_of
from recsim_eval.worlds.attention import ClickModel
from recsim_eval.worlds.responses import LogOdds

SLATE_DAYS = 30 / 86_400
CLICK_DAYS = 120 / 86_400
MOST_LIKELY_STAY = 0.98


class Behaviour(NamedTuple):
    """The constants of docs/world.md that all worlds share."""

    lookalike_penalty: float
    disappointment: float
    rating_rate: float
    delay_days: float
    stay_base: float
    experience_effect: float
    mood_rate: float
    churn: float
    churn_effect: float
    return_effect: float


class StreamKeys(NamedTuple):
    """The key of each named stream."""

    carry_on: np.uint64
    examine: np.uint64
    click: np.uint64
    satisfy: np.uint64
    stop: np.uint64
    rate: np.uint64
    convert: np.uint64
    delay: np.uint64
    stay: np.uint64
    churn: np.uint64
    revisit: np.uint64
    watch: np.uint64


class Progress(NamedTuple):
    """Where each user is in their life on the platform."""

    next_time: Floats  # of the next slate; infinite after churn
    visit: Ints
    step: Ints  # slates so far in this visit
    mood: Floats


class Viewing(NamedTuple):
    """How long each item holds a user who clicks it, in seconds. Empty without `time_spent`.

    A user would stay for an exponential time, which the item's end cuts short: the counterfactual
    watch time of Zhao and others, "Counteracting Duration Bias in Video Recommendation" (2024).
    """

    length: Floats
    if_pleased: Floats  # the mean of that time
    if_displeased: Floats


class Browsing(NamedTuple):
    behaviour: Behaviour
    click_model: ClickModel
    keys: StreamKeys
    progress: Progress
    visits_per_day: Floats
    category: Ints
    price: Floats
    viewing: Viewing
    impressions: Ints  # of each item so far; empty unless something reads them


class Readers(NamedTuple):
    """A batch of users who each have a slate before them, with a row for each."""

    user: Ints  # unsigned, like `listed`, so that no index is checked for wrapping
    size: Ints  # of the slate
    when: Ints  # the word that keys the draws of this (user, visit, step)
    reading: Bools
    looks: Bools  # at the current rank
    clicks: Ints
    experience: Floats
    seconds: Floats
    chance: Floats
    draw: Floats
    listed: Ints  # the rows that the current step concerns

    @classmethod
    def blank(cls, n: int) -> Self:
        (user, listed), (size, clicks) = np.empty((2, n), np.uint32), np.empty((2, n), np.int64)
        (reading, looks), when = np.empty((2, n), bool), np.empty(n, np.uint64)
        experience, seconds, chance, draw = np.empty((4, n))
        return cls(
            user, size, when, reading, looks, clicks, experience, seconds, chance, draw, listed
        )


@lean_kernel
def browse(
    slates: Ints,
    examination: Floats,
    odds: LogOdds,
    browsing: Browsing,
    readers: Readers,
    reactions: Reactions,
) -> None:
    """Fill in each user's reactions to their slate, and move them on."""
    n = len(slates)
    arrive(n, browsing.progress, readers)
    for rank in range(slates.shape[1]):
        n_looks = look(n, rank, examination, browsing.click_model, browsing.keys, readers)
        click(n_looks, rank, slates, odds, browsing, readers, reactions)
    move_on(n, slates, browsing, readers)


@helper
def arrive(n: int, progress: Progress, readers: Readers) -> None:
    for row in range(n):
        user = readers.user[row]
        readers.when[row] = join(join(word_of(user), progress.visit[user]), progress.step[user])
        readers.reading[row], readers.clicks[row] = True, 0
        readers.experience[row] = readers.seconds[row] = 0


@helper
def look(
    n: int, rank: int, examination: Floats, model: ClickModel, keys: StreamKeys, readers: Readers
) -> int:
    """List the rows whose users examine this rank. Returns how many.

    `examination` is (ranks, rows).
    """
    when, reading = readers.when, readers.reading
    carry_on = model.carry_on[rank]
    if carry_on < 1:
        for row in range(n):
            reading[row] &= uniform(join(when[row], rank), keys.carry_on) < carry_on
    for row in range(n):
        looks = uniform(join(when[row], rank), keys.examine) < examination[rank, row]
        readers.looks[row] = looks & reading[row] & (rank < readers.size[row])
    n_looks = 0
    for row in range(n):
        readers.listed[np.uint64(n_looks)] = row
        n_looks += readers.looks[row]
    return n_looks


@helper
def click(
    n_looks: int,
    rank: int,
    slates: Ints,
    odds: LogOdds,
    browsing: Browsing,
    readers: Readers,
    reactions: Reactions,
) -> None:
    """The listed users click at this rank or do not, and those who do may stop reading."""
    model, keys, category = browsing.click_model, browsing.keys, browsing.category
    listed, n_clicks = readers.listed, 0
    for turn in range(n_looks):
        row, lookalikes = listed[turn], 0
        own = category[np.uint32(slates[row, rank])]
        for above in range(rank):
            lookalikes += category[np.uint32(slates[row, above])] == own
        penalty = browsing.behaviour.lookalike_penalty * lookalikes
        readers.chance[turn] = odds.click[row, rank] - penalty
        reactions.examined[row, rank] = True
    if_attracted, otherwise = model.click_if_attracted[rank], model.click_otherwise[rank]
    chance, draws, n_close = readers.chance, readers.draw, 0
    for turn in range(n_looks):  # most draws are so high that the exact chance is not needed
        row, log_odds, close = listed[turn], chance[turn], np.uint64(n_close)
        # Keyed by item, not rank, so that two forks showing the same item share its draws.
        draw = uniform(join(readers.when[row], slates[row, rank]), keys.click)
        listed[close], chance[close], draws[close] = row, log_odds, draw
        n_close += (draw - otherwise) * (1 + _under_exp(-log_odds)) < 1.001
    for turn in range(n_close):
        attraction = _sigmoid(chance[turn])
        listed[np.uint64(n_clicks)] = listed[turn]
        n_clicks += draws[turn] < if_attracted * attraction + otherwise * (1 - attraction)
    for turn in range(n_clicks):
        row = listed[turn]
        item = slates[row, rank]
        what = join(readers.when[row], item)
        pleased = _consume(what, readers.user[row], item, row, rank, odds, browsing, reactions)
        if len(browsing.viewing.length) > 0:
            usual = odds.seconds[row, rank]
            seconds = _time_spent(uniform(what, keys.watch), item, pleased, usual, browsing.viewing)
            reactions.time_spent[row, rank] = seconds
            readers.seconds[row] += seconds
        readers.clicks[row] += 1
        readers.experience[row] += 1.0 if pleased else -browsing.behaviour.disappointment
        stop = model.stop_if_satisfied[rank] if pleased else model.stop_if_unsatisfied[rank]
        readers.reading[row] = uniform(what, keys.stop) >= stop


@helper
def _under_exp(x: float) -> float:
    """(1 + x / 8) ** 8, which is finite here, and never above exp(x)."""
    return min(max(1 + x / 8, 0.0), 8.0) ** 8


@helper
def _sigmoid(log_odds: float) -> float:
    return 1 / (1 + exp(-log_odds))


@helper
def _consume(
    what: np.uint64,
    user: int,
    item: int,
    row: int,
    rank: int,
    odds: LogOdds,
    browsing: Browsing,
    reactions: Reactions,
) -> bool:
    """Draw what follows a click, and return whether it pleased."""
    behaviour, keys = browsing.behaviour, browsing.keys
    draw = uniform(what, keys.satisfy)
    verdict: float = odds.satisfaction[row, rank] - log(draw / (1 - draw))
    rating, conversion_time, revenue = nan, nan, 0.0
    if uniform(what, keys.rate) < behaviour.rating_rate:
        rating = odds.rating[row, rank]
        if isnan(rating):
            rating = floor(min(max(4 + 0.6 * verdict, 1.0), 5.0))
    if uniform(what, keys.convert) < _sigmoid(odds.conversion[row, rank]):
        delay_days = -behaviour.delay_days * log(uniform(what, keys.delay))
        conversion_time = browsing.progress.next_time[user] + delay_days
        revenue = browsing.price[item]
    reactions.clicked[row, rank], reactions.pleased[row, rank] = True, verdict >= 0
    reactions.rating[row, rank], reactions.revenue[row, rank] = rating, revenue
    reactions.conversion_time[row, rank] = conversion_time
    return verdict >= 0


@helper
def _time_spent(draw: float, item: int, pleased: bool, given: float, viewing: Viewing) -> float:
    if not isnan(given):
        return given * -log(draw)
    mean = viewing.if_pleased[item] if pleased else viewing.if_displeased[item]
    seconds: float = min(mean * -log(draw), viewing.length[item])
    return seconds


@helper
def move_on(n: int, slates: Ints, browsing: Browsing, readers: Readers) -> None:
    """Each user asks for another slate, comes back later, or leaves for good."""
    behaviour, keys, progress = browsing.behaviour, browsing.keys, browsing.progress
    for row in range(n if len(browsing.impressions) else 0):
        for rank in range(readers.size[row]):
            browsing.impressions[slates[row, rank]] += 1
    for row in range(n):
        stay = behaviour.stay_base + behaviour.experience_effect * readers.experience[row]
        readers.chance[row] = min(_sigmoid(stay), MOST_LIKELY_STAY)
    timed, n_leaving = len(browsing.viewing.length) > 0, 0
    for row in range(n):
        user = readers.user[row]
        busy_days = readers.seconds[row] / 86_400 if timed else readers.clicks[row] * CLICK_DAYS
        progress.mood[user] += behaviour.mood_rate * (readers.experience[row] - progress.mood[user])
        progress.next_time[user] += SLATE_DAYS + busy_days
        progress.step[user] += 1
        readers.listed[np.uint64(n_leaving)] = row
        n_leaving += uniform(readers.when[row], keys.stay) >= readers.chance[row]
    for turn in range(n_leaving):
        user = readers.user[readers.listed[turn]]
        # Keyed by the visit alone, so that forks whose sessions differ in length share these draws.
        visit = join(word_of(user), progress.visit[user])
        progress.visit[user] += 1
        progress.step[user] = 0
        mood = min(max(progress.mood[user], -1.0), 1.0)
        if uniform(visit, keys.churn) < behaviour.churn * exp(-behaviour.churn_effect * mood):
            progress.next_time[user] = inf
        else:
            rate = browsing.visits_per_day[user] * exp(behaviour.return_effect * mood)
            progress.next_time[user] -= log(uniform(visit, keys.revisit)) / rate
