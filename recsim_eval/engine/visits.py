"""The kernel: serves each user's slates and draws their responses, up to the next event.

Every draw repeats `Stream.uniform` bit for bit, keyed by (user, visit, step) and then by item or
rank. tests/engine/reference.py tells the same story one plain SimPy process per user.
"""

from math import exp, floor, inf, log, nan, sqrt

import numpy as np

from recsim_eval.core.arrays import Ints
from recsim_eval.core.jit import helper, kernel
from recsim_eval.engine.layout import History, Keys, Lists, Progress, Scratch, Serving, Tally, Tape
from recsim_eval.worlds.attention import ClickModel
from recsim_eval.worlds.model import ItemTraits, ResponseParameters, UserState, UserTraits

SLATE_DAYS = 30 / 86_400
CLICK_DAYS = 120 / 86_400
MOST_LIKELY_STAY = 0.98


@kernel
def serve_wave(
    due: Ints,
    served: Ints,
    serving: Serving,
    lists: Lists,
    rivals: Lists,
    users: UserTraits,
    items: ItemTraits,
    laws: ResponseParameters,
    gaze: ClickModel,
    keys: Keys,
    mind: UserState,
    progress: Progress,
    history: History,
    tape: Tape,
    tally: Tally,
    scratch: Scratch,
) -> tuple[int, int]:
    """Advance the users at positions `due` of `served`. Returns the users reached, and the slates.

    A user whose list runs out is left waiting at that slate. The wave ends early if the tape or
    the history is full.
    """
    slates = 0
    for reached in range(len(due)):
        index = due[reached]
        user = served[index]
        who = _join(np.uint64(0), user)
        while progress.next_time[user] < serving.until:
            if _is_full(tape, history, serving.slate_size):
                return reached, slates
            n_eligible = len(serving.released_items) - history.length[user]
            depth = min(serving.depth, n_eligible)
            if not _read_list(lists, index, depth, serving, scratch.base):
                break
            if serving.interleave and not _read_list(rivals, index, depth, serving, scratch.rival):
                break
            when = _join(_join(who, progress.visit[user]), progress.step[user])
            size = min(serving.slate_size, n_eligible)
            _make_slate(when, user, size, depth, serving, keys, history, scratch)
            slates += size > 0
            first_click = tape.used[1]
            clicks, experience = _respond(
                who, when, user, index, size, users, items, laws, gaze, keys,
                mind, progress, tape, tally, scratch,
            )  # fmt: skip
            if size > 0 and len(tape.time) > 0:
                _record(user, size, depth, n_eligible, first_click, progress, tape, scratch)
            if size > 0 and len(tally.counts) > 0:
                _count(user, index, size, clicks, serving.interleave, progress, tally, scratch)
            if clicks > 0 and serving.exclude_clicked:
                for rank in range(size):
                    if scratch.clicked[rank]:
                        _bar(history, user, scratch.slate[rank])
                        _strike(lists, index, scratch.slate[rank])
                        if serving.interleave:
                            _strike(rivals, index, scratch.slate[rank])
            _move_on(when, user, clicks, experience, users, laws, keys, mind, progress)
    return len(due), slates


@helper
def _mix(word: np.uint64) -> np.uint64:
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@helper
def _join(word: np.uint64, key: int) -> np.uint64:
    return _mix(word + np.uint64(key + 1) * np.uint64(0x9E3779B97F4A7C15))


@helper
def _uniform(word: np.uint64, stream: np.uint64) -> float:
    return float(np.int64(_mix(word ^ stream) >> np.uint64(12)) + 0.5) * 2.0**-52


@helper
def _sigmoid(log_odds: float) -> float:
    return 1 / (1 + exp(-log_odds))


@helper
def _is_full(tape: Tape, history: History, slate_size: int) -> bool:
    if history.used[0] + slate_size > len(history.item):
        return True
    return len(tape.time) > 0 and (
        tape.used[0] == len(tape.time) or tape.used[1] + slate_size > len(tape.responses)
    )


@helper
def _read_list(lists: Lists, index: int, depth: int, serving: Serving, out: Ints) -> bool:
    """Copy the user's best `depth` released items, if the list still holds that many."""
    found = 0
    for place in range(lists.length[index]):
        if found == depth:
            break
        out[found] = lists.items[index, place]
        found += serving.released[out[found]]
    return found == depth and (depth == 0 or lists.valid_until[index] >= serving.until)


@helper
def _strike(lists: Lists, index: int, item: int) -> None:
    kept = 0
    for place in range(lists.length[index]):
        other = lists.items[index, place]
        lists.items[index, kept] = other
        kept += other != item
    lists.length[index] = kept


@helper
def _bar(history: History, user: int, item: int) -> None:
    entry = history.used[0]
    history.item[entry], history.earlier[entry] = item, history.latest[user]
    history.latest[user] = entry
    history.length[user] += 1
    history.used[0] += 1


@helper
def _make_slate(
    when: np.uint64,
    user: int,
    size: int,
    depth: int,
    serving: Serving,
    keys: Keys,
    history: History,
    scratch: Scratch,
) -> None:
    if serving.interleave:
        _draft_teams(when, size, keys, scratch)
    elif _uniform(when, keys.explore) < serving.epsilon:
        _draw_uniform(when, user, size, serving, keys, history, scratch)
    elif len(serving.weights) > 0:
        _draw_weighted(when, size, depth, serving, keys, scratch)
    else:
        for rank in range(size):
            scratch.slate[rank] = scratch.base[rank]


@helper
def _draw_uniform(
    when: np.uint64,
    user: int,
    size: int,
    serving: Serving,
    keys: Keys,
    history: History,
    scratch: Scratch,
) -> None:
    _mark_barred(history, user, scratch, True)
    found = attempt = 0
    while found < size:
        luck = _uniform(_join(when, attempt), keys.pick)
        item = serving.released_items[int(luck * len(serving.released_items))]
        attempt += 1
        if not scratch.marks[item]:
            scratch.marks[item] = True
            scratch.slate[found] = item
            found += 1
    _mark_barred(history, user, scratch, False)
    for rank in range(size):
        scratch.marks[scratch.slate[rank]] = False


@helper
def _mark_barred(history: History, user: int, scratch: Scratch, mark: bool) -> None:
    entry = history.latest[user]
    while entry >= 0:
        scratch.marks[history.item[entry]] = mark
        entry = history.earlier[entry]


@helper
def _draw_weighted(
    when: np.uint64, size: int, depth: int, serving: Serving, keys: Keys, scratch: Scratch
) -> None:
    # tail[p] is the weight left at places p and beyond. Summing from the light end, and never
    # subtracting, keeps it exact however uneven the weights are.
    tail = scratch.weights
    tail[depth] = 0.0
    changed = depth - 1
    for rank in range(size):
        for place in range(changed, -1, -1):
            weight = 0.0 if scratch.marks[scratch.base[place]] else serving.weights[place]
            tail[place] = tail[place + 1] + weight
        goal = tail[0] * _uniform(_join(when, rank), keys.pick)
        changed = 0
        while tail[changed + 1] > goal:
            changed += 1
        scratch.slate[rank] = scratch.base[changed]
        scratch.marks[scratch.base[changed]] = True
    for rank in range(size):
        scratch.marks[scratch.slate[rank]] = False


@helper
def _draft_teams(when: np.uint64, size: int, keys: Keys, scratch: Scratch) -> None:
    """Team draft: in each round a coin says which ranking picks first."""
    team = 0
    for rank in range(size):
        if rank % 2 == 0:
            team = 1 if _uniform(_join(when, rank), keys.draft) < 0.5 else -1
        else:
            team = -team
        for place in range(size):
            item = scratch.base[place] if team == 1 else scratch.rival[place]
            if not scratch.marks[item]:
                scratch.marks[item] = True
                scratch.slate[rank], scratch.team[rank] = item, team
                break
    for rank in range(size):
        scratch.marks[scratch.slate[rank]] = False


@helper
def _respond(
    who: np.uint64,
    when: np.uint64,
    user: int,
    index: int,
    size: int,
    users: UserTraits,
    items: ItemTraits,
    laws: ResponseParameters,
    gaze: ClickModel,
    keys: Keys,
    mind: UserState,
    progress: Progress,
    tape: Tape,
    tally: Tally,
    scratch: Scratch,
) -> tuple[int, float]:
    """Read the slate from the top. Returns the number of clicks, and the experience."""
    clicks, experience = 0, 0.0
    for turn in range(_choose_ranks(when, size, gaze, keys, scratch)):
        rank = scratch.looks[turn]
        item = scratch.slate[rank]
        # Keyed by item, not rank, so that two forks showing the same item share its luck.
        what = _join(when, item)
        liking = _liking(who, user, item, items, laws, keys, mind)
        lookalikes = 0
        for above in range(rank):
            lookalikes += items.category[scratch.slate[above]] == items.category[item]
        attraction = _sigmoid(
            users.readiness[user]
            + items.appeal[item]
            + liking
            - laws.lookalike_penalty * lookalikes
        )
        chance = gaze.click_if_attracted[rank] * attraction
        if _uniform(what, keys.click) >= chance + gaze.click_otherwise[rank] * (1 - attraction):
            continue
        scratch.clicked[rank] = True
        clicks += 1
        satisfied = _consume(
            what, user, index, item, liking, users, items, laws, keys, progress, tape, tally
        )
        experience += 1.0 if satisfied else -laws.disappointment
        scratch.pleased[rank] = satisfied
        stop = gaze.stop_if_satisfied[rank] if satisfied else gaze.stop_if_unsatisfied[rank]
        if stop > 0 and _uniform(what, keys.stop) < stop:
            break
    if clicks > 0:
        _absorb(user, size, items, laws, mind, scratch)
    return clicks, experience


@helper
def _choose_ranks(
    when: np.uint64, size: int, gaze: ClickModel, keys: Keys, scratch: Scratch
) -> int:
    """List the ranks that the user will examine unless a click stops them."""
    n_looks, reading = 0, True
    for rank in range(size):
        where = _join(when, rank)
        if gaze.carry_on[rank] < 1:
            reading &= _uniform(where, keys.carry_on) < gaze.carry_on[rank]
        scratch.clicked[rank] = False
        scratch.looks[n_looks] = rank
        n_looks += reading & (_uniform(where, keys.examine) < gaze.examination[rank])
    return n_looks


@helper
def _liking(
    who: np.uint64,
    user: int,
    item: int,
    items: ItemTraits,
    laws: ResponseParameters,
    keys: Keys,
    mind: UserState,
) -> float:
    fit = 0.0
    for dimension in range(mind.taste.shape[1]):
        fit += np.float64(mind.taste[user, dimension]) * items.features[item, dimension]
    quirk = laws.quirk * sqrt(12) * (_uniform(_join(who, item), keys.quirk) - 0.5)
    boredom: float = laws.boredom * mind.fatigue[user, items.category[item]]
    return laws.taste_strength * fit + quirk - boredom


@helper
def _consume(
    what: np.uint64,
    user: int,
    index: int,
    item: int,
    liking: float,
    users: UserTraits,
    items: ItemTraits,
    laws: ResponseParameters,
    keys: Keys,
    progress: Progress,
    tape: Tape,
    tally: Tally,
) -> bool:
    """Draw what follows a click, and return whether it pleased."""
    enjoyment = laws.taste_weight * liking + items.quality[item]
    luck = _uniform(what, keys.satisfy)
    verdict: float = laws.satisfaction_base + enjoyment - log(luck / (1 - luck))
    rating, conversion_time, revenue = nan, nan, 0.0
    if _uniform(what, keys.rate) < laws.rating_rate:
        rating = min(max(floor(4 + 0.6 * verdict), 1), 5)
    expense = users.price_sensitivity[user] * items.log_price[item]
    chance = _sigmoid(laws.conversion_base + laws.enjoyment_weight * enjoyment - expense)
    if _uniform(what, keys.convert) < chance:
        delay_days = -laws.delay_days * log(_uniform(what, keys.delay))
        conversion_time, revenue = progress.next_time[user] + delay_days, items.price[item]
        day = int(conversion_time - tally.start)
        if len(tally.counts) > 0 and day < len(tally.counts):
            tally.counts[day, index, 4] += 1
            tally.counts[day, index, 5] += revenue
    if len(tape.time) > 0:
        entry = tape.used[1]
        tape.responses[entry, 0] = rating
        tape.responses[entry, 1] = conversion_time
        tape.responses[entry, 2] = revenue
        tape.used[1] += 1
    return verdict >= 0


@helper
def _absorb(
    user: int,
    size: int,
    items: ItemTraits,
    laws: ResponseParameters,
    mind: UserState,
    scratch: Scratch,
) -> None:
    """Clicks tire the user of a category, and those that pleased draw the taste towards them."""
    dimensions = mind.taste.shape[1]
    for rank in range(size):
        if scratch.clicked[rank]:
            item = scratch.slate[rank]
            mind.fatigue[user, items.category[item]] += 1
            if scratch.pleased[rank] and laws.pull > 0:
                for dimension in range(dimensions):
                    goal = sqrt(dimensions) * items.features[item, dimension]
                    mind.taste[user, dimension] += laws.pull * (goal - mind.taste[user, dimension])


@helper
def _record(
    user: int,
    size: int,
    depth: int,
    n_eligible: int,
    first_click: int,
    progress: Progress,
    tape: Tape,
    scratch: Scratch,
) -> None:
    entry = tape.used[0]
    tape.time[entry] = progress.next_time[user]
    tape.facts[entry, 0], tape.facts[entry, 1] = user, progress.step[user]
    tape.facts[entry, 2], tape.facts[entry, 3] = n_eligible, first_click
    for rank in range(size):
        tape.items[entry, rank] = scratch.slate[rank]
        tape.clicked[entry, rank] = scratch.clicked[rank]
    for place in range(tape.base.shape[1]):
        tape.base[entry, place] = scratch.base[place] if place < depth else -1
    tape.used[0] += 1


@helper
def _count(
    user: int,
    index: int,
    size: int,
    clicks: int,
    interleave: bool,
    progress: Progress,
    tally: Tally,
    scratch: Scratch,
) -> None:
    day = int(progress.next_time[user] - tally.start)
    tally.counts[day, index, 0] += progress.step[user] == 0
    tally.counts[day, index, 1] += 1
    tally.counts[day, index, 2] += size
    tally.counts[day, index, 3] += clicks
    if interleave:
        lead = 0
        for rank in range(size):
            lead += scratch.team[rank] * scratch.clicked[rank]
        tally.counts[day, index, 6] += (lead > 0) - (lead < 0)


@helper
def _move_on(
    when: np.uint64,
    user: int,
    clicks: int,
    experience: float,
    users: UserTraits,
    laws: ResponseParameters,
    keys: Keys,
    mind: UserState,
    progress: Progress,
) -> None:
    """Ask for another slate, come back later, or leave for good."""
    mind.mood[user] += laws.mood_rate * (experience - mind.mood[user])
    progress.next_time[user] += SLATE_DAYS + clicks * CLICK_DAYS
    stay = min(_sigmoid(laws.stay_base + laws.experience_effect * experience), MOST_LIKELY_STAY)
    if _uniform(when, keys.stay) < stay:
        progress.step[user] += 1
        return
    # Keyed by the visit alone, so that forks whose sessions differ in length share this luck.
    visit = _join(_join(np.uint64(0), user), progress.visit[user])
    progress.visit[user] += 1
    progress.step[user] = 0
    mood = min(max(mind.mood[user], -1.0), 1.0)
    if _uniform(visit, keys.churn) < laws.churn * exp(-laws.churn_effect * mood):
        progress.next_time[user] = inf
    else:
        rate = users.visits_per_day[user] * exp(laws.return_effect * mood)
        progress.next_time[user] -= log(_uniform(visit, keys.revisit)) / rate
