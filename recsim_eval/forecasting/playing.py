"""The two loops over slates: reading a log's, and playing rankings forward."""

from typing import NamedTuple

import numpy as np

from recsim_eval.behaviour.fatigue import Fatigue
from recsim_eval.behaviour.looks import FARTHEST, Stopping
from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.core.jit import kernel, unsigned

# What a row's circumstances are, in the order of their effects. A count n acts through
# n / (n + scale), which a test that outlasts the log cannot take far afield.
FATIGUE_SCALES, LOOKALIKE_SCALE = np.array([1.0, 8.0, 64.0]), 8.0
LOOKALIKES, CLICKED_BEFORE, CLICK_ABOVE = 3, 4, 5
_LOOKS_OF_A_CHOICE = 4.0
_STEPS, _MIDDLE = 2048, 8.0  # of a table by looks, and the looks that are half way along it


class Multipliers(NamedTuple):
    """What each circumstance multiplies the chance of a click by."""

    by_earlier_looks: Floats  # those that a pair had when the test began
    by_looks: Floats
    by_lookalikes: Floats
    clicked_before: float
    click_above: float

    @classmethod
    def of(cls, effects: Floats, size: int, logger_chooses: bool) -> "Multipliers":
        """Where clicks rise with a pair's looks, that shows the logger's good judgement.

        Another ranker cannot earn that rise by showing a pair again. So unless the logger still
        chooses, a pair keeps the rise that it had, and only the falls go on.
        """
        along = np.arange(_STEPS) / _STEPS
        looks, alike = _MIDDLE * along / (1 - along), np.arange(size)
        curve = effects[:LOOKALIKES] @ (looks / (looks + FATIGUE_SCALES[:, None]))
        chosen = (looks < _LOOKS_OF_A_CHOICE) & (not logger_chooses)
        rises = np.cumsum(np.maximum(np.diff(curve, prepend=0), 0) * chosen)
        by_alike = effects[LOOKALIKES] * alike / (alike + LOOKALIKE_SCALE)
        logs = rises, curve - rises, by_alike, effects[CLICKED_BEFORE], effects[CLICK_ABOVE]
        return cls._make(map(np.exp, logs))


@kernel
def read_slates(offsets: Ints, category: Ints, click: Floats) -> Floats:
    """For each row: how many items of its category are above it, and whether a click is."""
    above, alike = np.zeros((len(click), 2), np.float32), np.zeros(category.max() + 1)
    for slate in range(len(offsets) - 1):
        clicked = 0.0
        for row in range(offsets[slate], offsets[slate + 1]):
            above[row, 0], above[row, 1] = alike[category[row]], clicked
            alike[category[row]] += 1
            clicked = max(clicked, click[row])
        for row in range(offsets[slate], offsets[slate + 1]):
            alike[category[row]] = 0
    return above


# The columns of an item's state while it is in the slate. The first two are its beliefs, and
# the scale is what its history multiplies its clicks by.
_SCALE, _LOOKS, _CLICKS, _UNCLICKED, _UNIFORM, _STANDS_IN = range(2, 8)


@kernel
def play(
    offsets: Ints,
    slates: Floats,
    pace: Floats,
    category: Ints,
    beliefs: Floats,
    history: Floats,
    life: Floats,
    uniform: Floats,
    draws: int,
    levels: Floats,
    theta: Floats,
    looks: Floats,
    times: Multipliers,
    fatigue: Fatigue,
    stopping: Stopping,
    clicked_leave: bool,
    shown_leave: bool,
) -> tuple[Floats, Floats]:
    """Serve list j, which is entries offsets[j] to offsets[j + 1], slates[j] times.

    An entry has a `history` of looks and clicks, a `life` as a share of the test, and two
    `beliefs`: the chance of each of two `levels` of attraction or, with no levels, a gamma's shape
    and rate. Rank k counts theta[k] × pace[j] towards a click, and looks[k] × pace[j] as history.
    Both fall with `fatigue` and `stopping`.
    An entry is clicked once its chance of having been passed over so far falls below its `uniform`.
    When a list runs out, its last entries stand in for the rest.

    Gives, for each entry, its expected clicks, their sums over the earlier looks, earlier clicks
    and look-alikes at which they came, and its exposure. For each list, it gives the exposure of
    stand-ins, and the clicks of its last slate and of its first.
    """
    size, alike = len(theta), np.zeros(category.max() + 1, np.int64)
    found, totals = np.zeros((len(uniform), 5)), np.zeros((len(slates), 3))
    entry, state = np.zeros(size, np.uint64), np.zeros((size, 8))
    by_earlier_looks, by_looks, by_lookalikes, clicked_before, click_above = times
    for run in range(len(slates) * draws):
        own, draw = run // draws, run % draws
        filled, waiting, stop = 0, offsets[own], offsets[own + 1]
        tail, turns, speed = min(size, stop - waiting), slates[own], pace[own]
        for turn in range(int(np.ceil(turns)) if tail else 0):
            while filled < size:
                new = waiting if waiting < stop else stop - 1 - (waiting - stop) % tail
                if waiting >= stop or life[new] * turns > turn:
                    entry[filled], seen, clicks = new, history[new, 0], history[new, 1]
                    scale = by_earlier_looks[int(_STEPS * seen / (seen + _MIDDLE))]
                    turned = uniform[new] + draw / draws + 0.618034 * (waiting - new)
                    state[filled, 0], state[filled, 1] = beliefs[new, 0], beliefs[new, 1]
                    state[filled, _SCALE] = scale * (clicked_before if clicks > 0 else 1)
                    state[filled, _LOOKS], state[filled, _CLICKS] = seen, clicks
                    state[filled, _UNCLICKED], state[filled, _UNIFORM] = 1, turned - int(turned)
                    state[filled, _STANDS_IN] = waiting >= stop
                    filled += 1
                waiting += 1
            share, none_above = min(1.0, turns - turn) / draws, 1.0
            total, guessed, above, filled = 0.0, 0.0, 0.0, 0
            for rank in range(size):
                alike[unsigned(category[entry[rank]])] = 0
            for rank in range(size):
                at, seen, clicks = entry[rank], state[rank, _LOOKS], state[rank, _CLICKS]
                group = unsigned(category[at])
                first, second, similar = state[rank, 0], state[rank, 1], unsigned(alike[group])
                alike[group] = similar + 1
                if len(levels):
                    attraction = first * levels[0] + second * levels[1]
                else:
                    attraction = first / second
                    if attraction > 0.2:  # below that, the bend is under 0.04%
                        attraction /= np.sqrt(np.sqrt(1 + attraction**4))
                scale = state[rank, _SCALE] * by_looks[unsigned(_STEPS * seen / (seen + _MIDDLE))]
                worth = fatigue.after_click if clicks > 0 else 1.0
                if fatigue.rate or stopping.rate:
                    worth *= np.exp(-fatigue.rate * seen)
                    beyond, above = above - stopping.usual[rank], above + attraction * worth
                    worth *= np.exp(min(max(-stopping.rate * beyond, -FARTHEST), FARTHEST))
                scale *= worth
                exposure, look = theta[rank] * speed, looks[rank] * speed * worth
                alone = min(exposure * attraction * scale * by_lookalikes[similar], 0.99)
                chance = min(alone * (none_above + (1 - none_above) * click_above), 0.99)
                none_above, total = none_above * (1 - alone), total + chance
                found[at, 0] += share * chance
                found[at, 1] += share * chance * seen
                found[at, 2] += share * chance * clicks
                found[at, 3] += share * chance * similar
                found[at, 4] += share * exposure
                guessed += exposure * state[rank, _STANDS_IN]

                unclicked = state[rank, _UNCLICKED] * (1 - chance)
                clicked = unclicked < state[rank, _UNIFORM]
                expired = life[at] * turns <= turn + 1 and not state[rank, _STANDS_IN]
                if expired or shown_leave or (clicked and clicked_leave):
                    continue
                if not len(levels):
                    first, second = first + clicked, second + look
                elif clicked:
                    first, second = first * levels[0] / attraction, second * levels[1] / attraction
                else:
                    passed = 1 / (1 - min(look, 1) * attraction)
                    first *= (1 - min(look, 1) * levels[0]) * passed
                    second *= (1 - min(look, 1) * levels[1]) * passed
                if clicked:
                    state[rank, _SCALE] *= 1 if clicks > 0 else clicked_before
                    state[rank, _CLICKS], unclicked = clicks + 1, 1.0
                    state[rank, _UNIFORM] = (state[rank, _UNIFORM] * 9973) % 1
                if filled < rank:
                    entry[filled] = at
                    for column in range(8):
                        state[filled, column] = state[rank, column]
                kept = unsigned(filled)
                state[kept, 0], state[kept, 1] = first, second
                state[kept, _LOOKS], state[kept, _UNCLICKED] = seen + look, unclicked
                filled += 1
            totals[own, 0] += share * guessed
            totals[own, 1] += total / draws * (turn + 1 >= turns)
            totals[own, 2] += total / draws * (turn == 0)
    return found, totals
