"""Self-selected histories made again: which items go together, and what follows what.

Topics are too coarse for a large catalogue, so a choice may instead be copied from what someone did
around an item that this user has just chosen. That is a mixture transition distribution (Raftery,
1985), with a Pólya urn for each item: the urn starts with the real histories, and takes in the
simulated ones, so that the two logs are alike without either being a copy.

There are four ways to copy. The strength of each is set by the method of simulated moments. Copying
what came nearby also copies what came next, and a strength below 0 for the latter holds that back.
"""

from itertools import cycle
from typing import NamedTuple, Self

import numpy as np

from recsim_eval.behaviour.twin.parts import Topics
from recsim_eval.core.arrays import Bools, Floats, Ints
from recsim_eval.core.jit import helper, kernel
from recsim_eval.core.log import Log

# What came next, or what came nearby; after a choice in the same session, or in an earlier one.
NEXT_IN_SESSION, NEXT_LATER, NEAR_IN_SESSION, NEAR_LATER = range(4)
WAYS = 4
# A log cannot say how many more items its people would have chosen, had they seen them all.
SEARCH_LENGTHS = 3

_WINDOW = 8  # choices
_URN_PRIOR = 12.0  # occurrences of an item, at a strength near 0
_PLENTY = 20  # occurrences in an urn, or choices in a history
_TRIES, _TRIES_TO_COPY = 200, 24
_BANDS_APART = 3
_CLEAR = 2.5  # standard errors
_WORTH_SIMULATING, _WORTH_THAT_COST = 0.1, 0.5  # shares of the real statistic
# Strengths are tuned to the end of a history, which is what a split holds out.
_LATE = 4
_TRIAL, _GAINS = 0.4, (1, 1, 0.8, 0.6, 0.4)  # a strength, and the shares of a step that are taken
_FEW_CHOICES = 20_000
_BY_CHANCE = 1e-3
_TRIAL_POWER, _HIGHEST_POWER = 1.5, 2.5


class Choices(NamedTuple):
    """Each user's first click on each item, user by user and in time order."""

    starts: Ints  # user u has starts[u] to starts[u + 1]
    user: Ints
    item: Ints
    session_start: Ints  # the first choice of the same session
    moment: Floats  # the share of all choices that came before
    of_click: Ints  # for each of the log's clicks, the choice that it is or repeats
    click: Ints  # for each choice, its first click
    lifespan: Floats  # (items, 2): the moments between which people chose it

    @classmethod
    def of(cls, log: Log) -> Self:
        clicks = log.clicks
        keys = clicks.user.astype(np.int64) * log.n_items + clicks.item
        _, first, pair = np.unique(keys, return_index=True, return_inverse=True)
        order = np.argsort(clicks.user[first].astype(np.int64) * len(keys) + first)
        click, place = first[order], np.empty(len(order), np.int32)
        place[order] = turn = np.arange(len(order))
        user, item = clicks.user[click].astype(np.int32), clicks.item[click].astype(np.int32)
        session = log.slates.session[clicks.slate[click]]
        opens = (np.diff(session, prepend=-1) != 0) | (np.diff(user, prepend=-1) != 0)
        moment = (np.cumsum(np.bincount(click))[click] - 0.5) / len(click)
        return cls(
            np.searchsorted(user, np.arange(log.n_users + 1)),
            user,
            item,
            np.maximum.accumulate(turn * opens),
            moment,
            place[pair],
            click,
            _lifespans(item, moment, log.n_items),
        )

    @property
    def n_users(self) -> int:
        return len(self.starts) - 1

    @property
    def n_items(self) -> int:
        return len(self.lifespan)

    @property
    def simulations(self) -> int:
        """How many times each statistic is simulated. Few choices need several."""
        return 4 if len(self.item) < _FEW_CHOICES else 1

    @property
    def are_long(self) -> bool:
        """Whether most choices are in long histories."""
        return bool(np.median(np.diff(self.starts)[self.user]) > _PLENTY)


def _lifespans(item: Ints, moment: Floats, n_items: int) -> Floats:
    """From 0 to 1, unless an item's choices start too late or end too early to be chance."""
    counts, first, last = np.bincount(item, minlength=n_items), np.ones(n_items), np.zeros(n_items)
    np.minimum.at(first, item, moment)
    np.maximum.at(last, item, moment)
    gap, several = (last - first) / np.maximum(counts - 1, 1), counts > 2
    start = np.where(several & ((1 - first) ** counts < _BY_CHANCE), first - gap, 0)
    end = np.where(several & (last**counts < _BY_CHANCE), last + gap, 1)
    return np.column_stack([start, end]).clip(0, 1)


class Simulated(NamedTuple):
    item: Ints  # for each choice
    also_liked: Ints  # sorted keys, user × items + item, that a longer search would have copied
    copied: float  # the share of that search's choices that were copied


def weights_in_life(choices: Choices, topics: Topics) -> Floats:
    """The topics' weights, for the time during which each item was chosen at all."""
    length = np.maximum(np.diff(choices.lifespan), 0.01)
    return np.asarray(topics.weights / length, np.float32)


def choose_again(
    choices: Choices, topics: Topics, strengths: Floats, rng: np.random.Generator, searches: int = 0
) -> Simulated:
    """Make each choice afresh: by the same person, at the same moment, and unless it is copied,
    from the same topic and among items about as popular.

    Where anything is copied, each history starts at its real first item, which ties it to its user.
    """
    by_band = np.argsort(topics.band, kind="stable")
    edges = np.searchsorted(topics.band[by_band], np.arange(int(topics.band.max()) + 2))
    cumulative = np.zeros((topics.weights.shape[1], len(by_band) + 1))
    np.cumsum(weights_in_life(choices, topics)[by_band].T, 1, float, cumulative[:, 1:])
    labels = topics.of_pick[choices.click], topics.band_of_pick[choices.click]
    n, counts = len(choices.item), np.bincount(choices.item, minlength=choices.n_items)
    room = 3 * counts + 4
    urns = _Urns(
        np.tile(choices.item, 2),
        np.cumsum(room) - room,
        np.zeros_like(room),
        room,
        np.empty(room.sum(), np.int64),
        np.full(choices.n_items, -1),
    )
    by_topic = _ByTopic(*labels, by_band, edges, cumulative)
    later = np.diff(choices.user, prepend=-1) == 0
    goes_on = np.count_nonzero(choices.session_start < np.arange(n)) / max(later.sum(), 1)
    found = np.full((n, searches), -1)
    _simulate(choices, urns, by_topic, np.asarray(strengths, float), goes_on, found, rng)
    liked = choices.user[:, None].astype(np.int64) * choices.n_items + found
    copied = float(np.mean(found >= 0)) if searches else 0.0
    return Simulated(urns.item[n:], np.unique(liked[found >= 0]), copied)


def sharpened(choices: Choices, draws: list[Topics], rng: np.random.Generator) -> list[Topics]:
    """The draws, with topics that are distinct enough to keep long histories as alike as they are.

    A few dozen topics blur finer tastes. Where that clearly shows, each item's leaning to its
    topics is raised to a power, which is set by simulated moments. Histories are shuffled first, so
    that only lasting preferences count.
    """
    if not choices.are_long:
        return draws
    shuffled, turns = np.argsort(choices.user + rng.random(len(choices.user))), cycle(draws[::-1])
    repeats = choices.simulations

    def alike(items: Ints) -> Floats:
        return np.asarray(predictability(choices, items[shuffled])[:, NEAR_IN_SESSION:].sum(axis=1))

    def simulated(power: float) -> Floats:
        tried = (_to_the_power(next(turns), power) for _ in range(repeats))
        logs = (choose_again(choices, topics, np.zeros(WAYS), rng).item for topics in tried)
        return np.asarray(np.mean([alike(items) for items in logs], axis=0))

    (real, real_variance), (found, variance) = alike(choices.item), simulated(1)
    error = np.sqrt(real_variance + variance / repeats)
    if real - found < _CLEAR * error or (gain := simulated(_TRIAL_POWER)[0] - found) < error:
        return draws
    power = min(1 + (_TRIAL_POWER - 1) * (real - found) / gain, _HIGHEST_POWER)
    return [_to_the_power(topics, power) for topics in draws]


def _to_the_power(topics: Topics, power: float) -> Topics:
    """Items and topics keep their shares of all choices, by iterative proportional fitting."""
    counts = np.bincount(topics.of_pick, minlength=topics.weights.shape[1]) + 0.5
    of_topics = (counts / counts.sum()).astype(np.float32)
    of_items = topics.weights @ of_topics
    lifts = (topics.weights / of_items[:, None]) ** np.float32(power) + np.float32(1e-12)
    by_topic = of_topics
    for _ in range(10):
        by_item = of_items / (lifts @ by_topic)
        by_topic = of_topics / (by_item @ lifts)
    return topics._replace(weights=lifts * by_item[:, None] * (by_topic / of_topics))


def fit_strengths(
    choices: Choices, draws: list[Topics], ordered: bool, rng: np.random.Generator
) -> Floats:
    """(draws, WAYS). A way stays at 0 unless topics alone fall clearly short of the log."""
    turns, repeats = cycle(reversed(draws)), choices.simulations

    def again(strengths: Floats) -> Ints:
        return choose_again(choices, next(turns), strengths, rng).item

    def simulated(strengths: Floats) -> Floats:
        return np.asarray(predictability(choices, again(strengths), _LATE)[0])

    by_topics = [again(np.zeros(WAYS)) for _ in range(repeats)]
    clear, relative_error = _clearly_short(choices, by_topics)
    clear[[NEXT_IN_SESSION, NEXT_LATER]] &= ordered
    real = predictability(choices, choices.item, _LATE)[0]
    by_chance = np.mean([predictability(choices, items, _LATE)[0] for items in by_topics], axis=0)
    excess = real - by_chance
    clear &= excess > 0
    slope = np.zeros(WAYS)
    for way in np.flatnonzero(clear):
        slope[way] = (simulated(_TRIAL * np.eye(WAYS)[way]) - by_chance)[way] / _TRIAL
    # A copy may say less of its neighbours than the topic that it replaces.
    clear &= slope > 0
    excess, slope = np.where(clear, excess, 1), np.where(clear, slope, np.inf)
    strengths = np.minimum(np.sqrt(_TRIAL * excess / slope), 0.7)
    least = np.append(-1.0 * ordered * clear[NEAR_IN_SESSION:], [0, 0])
    for gain in _GAINS if clear.any() else ():
        found = np.mean([simulated(strengths) for _ in range(repeats)], axis=0)
        # Two histories must copy alike to agree, so a statistic rises ever faster with a strength.
        rise = np.where(strengths > 0, slope * (1 + 3 * strengths), np.maximum(found, 1e-9))
        step = np.clip(gain * (real - found) / rise, -0.3, np.where(strengths > 0, 0.2, 0.1))
        strengths = np.clip(strengths + step, least, clear)
    noise = np.exp(relative_error / 2 * rng.standard_normal((len(draws), WAYS)))
    return np.asarray(np.clip(strengths * noise, -1, 1))


def _clearly_short(choices: Choices, by_topics: list[Ints]) -> tuple[Bools, Floats]:
    """For each way: whether those histories lack what it adds, and that lack's relative error."""
    real, real_variance = predictability(choices, choices.item)
    found, variance = np.mean([predictability(choices, items) for items in by_topics], axis=0)
    excess = real - found
    error = np.sqrt((real_variance + variance) / 2 + variance / len(by_topics))
    least = np.full(WAYS, _WORTH_SIMULATING)
    # In long histories, a copy of what came nearby costs some of a user's lasting preferences.
    if choices.are_long:
        least[NEAR_IN_SESSION:] = _WORTH_THAT_COST
    clear = excess > np.maximum(_CLEAR * error, least * real)
    return clear, error / np.maximum(excess, error + 1e-12)


def predictability(choices: Choices, items: Ints, late: int = 0) -> Floats:
    """(2, WAYS): how well other users' histories foretell a choice, and the variance of that.

    It is the mean, over pairs of an earlier and a later choice, of the root of the share of the
    earlier item's other users who also went on to the later one. The root makes it about
    proportional to the gain in a ranked list. A pair's weight is the share of its history that
    has passed, to the power `late`.
    """
    counts = np.bincount(items, minlength=choices.n_items)
    pairs, sums, squares = totals = np.zeros((3, WAYS))
    room = np.empty(len(items), np.int64), np.zeros((choices.n_items, 2), np.int32)
    _foretold(choices, items, late, np.cumsum(counts) - counts, *room, totals)
    pairs = np.maximum(pairs, 1e-9)
    # Two histories that agree count for each other, which doubles the variance.
    return np.array([sums / pairs, 2 * squares / pairs**2])


@kernel
def _foretold(
    choices: Choices,
    items: Ints,
    late: int,
    filled: Ints,
    places: Ints,
    others: Ints,
    totals: Floats,
) -> None:
    for place in range(len(items)):
        places[filled[items[place]]] = place
        filled[items[place]] += 1
    for item in range(len(filled)):
        own = places[filled[item - 1] if item else 0 : filled[item]]
        _tally(choices, items, own, others, True)
        for place in own:
            first, last = (
                choices.starts[choices.user[place]],
                choices.starts[choices.user[place] + 1],
            )
            for later in range(place + 1, min(place + _WINDOW + 1, last)):
                across = choices.session_start[later] > place
                weight = ((later + 1 - first) / (last - first)) ** late
                for near in range(int(later > place + 1), 2):
                    share = (others[items[later], near] - 1) / (len(own) + 1)
                    totals[0, 2 * near + across] += weight
                    totals[1, 2 * near + across] += weight * np.sqrt(share)
                    totals[2, 2 * near + across] += weight * weight * share
        _tally(choices, items, own, others, False)


@helper
def _tally(choices: Choices, items: Ints, places: Ints, others: Ints, add: bool) -> None:
    """Count the items that came next after these places, and those that came near them."""
    change = 1 if add else -1
    for place in places:
        first, last = choices.starts[choices.user[place]], choices.starts[choices.user[place] + 1]
        for near in range(max(place - _WINDOW, first), min(place + _WINDOW + 1, last)):
            others[items[near], 1] += change
        if place + 1 < last:
            others[items[place + 1], 0] += change


class _Urns(NamedTuple):
    """Where each item has been chosen so far."""

    item: Ints  # the real choices, and then the simulated ones
    start: Ints  # by item: of its part of `places`
    size: Ints
    room: Ints
    places: Ints
    taken_by: Ints  # by item: the last user who chose it


class _ByTopic(NamedTuple):
    topic: Ints  # by choice
    band: Ints
    items: Ints  # band by band
    edges: Ints
    cumulative: Floats  # (topics, 1 + items): of the weights, in that order


@kernel
def _simulate(
    choices: Choices,
    urns: _Urns,
    by_topic: _ByTopic,
    strengths: Floats,
    goes_on: float,
    found: Ints,
    rng: np.random.Generator,
) -> None:
    """Fill in the simulated items, and in `found` what some more choices after each would copy.

    `goes_on` is the chance that such a choice is in the same session.
    """
    n = len(choices.item)
    copying = max(strengths[0], strengths[1], strengths[2], strengths[3]) > 0
    _remember(urns, 0, n)
    for user in range(len(choices.starts) - 1):
        first, last = choices.starts[user], choices.starts[user + 1]
        for step in range((last - first) * (1 + found.shape[1] * copying)):
            search, turn = step // (last - first), first + step % (last - first)
            item, start = -1, choices.session_start[turn]
            if search and rng.random() >= goes_on:
                start = turn + 1
            if copying:
                item = _copy(choices, urns, by_topic, strengths, turn, search > 0, start, rng)
            if search:
                found[turn, search - 1] = item
                continue
            if copying and turn == first:
                item = choices.item[turn]
            if item < 0:
                item = _from_topic(choices, urns, by_topic, turn, rng)
            urns.item[n + turn], urns.taken_by[item] = item, user
        _remember(urns, n + first, n + last)


@helper
def _remember(urns: _Urns, first: int, last: int) -> None:
    for place in range(first, last):
        item = urns.item[place]
        if urns.size[item] < urns.room[item]:
            urns.places[urns.start[item] + urns.size[item]] = place
            urns.size[item] += 1


@helper
def _copy(
    choices: Choices,
    urns: _Urns,
    by_topic: _ByTopic,
    strengths: Floats,
    choice: int,
    after: bool,
    session_start: int,
    rng: np.random.Generator,
) -> int:
    """The item that the user copies at this choice, or just `after` it; or else -1."""
    n, user, turn = len(choices.item), choices.user[choice], choice + after
    for way in range(WAYS):
        near = way >= NEAR_IN_SESSION
        low, high = max(turn - (_WINDOW if near else 1), choices.starts[user]), turn
        low, high = (low, session_start) if way % 2 else (max(low, session_start), high)
        if low >= high or strengths[way] <= 0:
            continue
        earlier = urns.item[n + low + int(rng.random() * (high - low))]
        size = urns.size[earlier]
        if rng.random() * (size + _URN_PRIOR * (1 - strengths[way])) >= strengths[way] * size:
            continue
        short = choices.starts[user + 1] - choices.starts[user] <= _PLENTY
        lenient = short and rng.random() * (size + _PLENTY) < _PLENTY
        tries = min(3 * size * (1 + near), _TRIES_TO_COPY)
        for attempt in range(tries):
            place = urns.places[urns.start[earlier] + int(rng.random() * size)]
            own = place - n * (place >= n)
            first, last = choices.starts[choices.user[own]], choices.starts[choices.user[own] + 1]
            other = own + 1
            if near:
                first, last = max(first, own - _WINDOW), min(last, own + _WINDOW + 1)
                other = first + int(rng.random() * (last - first - 1))
                other += other >= own
            item = urns.item[place + min(other, last - 1) - own]
            if other >= last or urns.taken_by[item] == user:
                continue
            if near and other == own + 1 and rng.random() < -strengths[way - NEAR_IN_SESSION]:
                continue
            # Where there is plenty to go on, keep to the real choice's topic and popularity.
            # Elsewhere only prefer its popularity, which may rise or fall along a session.
            apart = np.int64(by_topic.band[other]) - np.int64(by_topic.band[choice])
            if abs(apart) > _BANDS_APART and 2 * attempt < tries:
                continue
            if lenient or (by_topic.topic[other] == by_topic.topic[choice] and abs(apart) <= short):
                return int(item)
    return -1


@helper
def _from_topic(
    choices: Choices, urns: _Urns, by_topic: _ByTopic, turn: int, rng: np.random.Generator
) -> int:
    """Someone who has used a topic up turns to any other, and at last to any item."""
    first, last = by_topic.edges[by_topic.band[turn]], by_topic.edges[by_topic.band[turn] + 1]
    for attempt in range(3 * _TRIES):
        topic = by_topic.topic[turn] if attempt < _TRIES else attempt % len(by_topic.cumulative)
        sums, low, high = by_topic.cumulative[topic], first, last - 1
        goal = sums[first] + rng.random() * (sums[last] - sums[first])
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if sums[middle + 1] < goal else (low, middle)
        item = by_topic.items[low]
        alive = choices.lifespan[item, 0] <= choices.moment[turn] <= choices.lifespan[item, 1]
        if attempt >= 2 * _TRIES:
            item, alive = int(rng.random() * len(by_topic.items)), True
        if alive and urns.taken_by[item] != choices.user[turn]:
            break
    return int(item)
