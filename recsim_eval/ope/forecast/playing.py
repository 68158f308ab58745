"""The two loops over slates: reading a log's history, and playing rankings forward."""

import numpy as np

from recsim_eval.core.arrays import Bools, Floats, Ints
from recsim_eval.core.jit import kernel

# A count n acts through n / (n + scale), which a test that outlasts the log cannot take far afield.
# Three scales are for earlier looks at an item, and one for its category's items higher up.
SCALES = np.array([1.0, 8.0, 64.0, 8.0])


@kernel
def read_history(
    offsets: Ints, category: Ints, theta: Floats, click: Bools, pair: Ints, n_pairs: int
) -> Floats:
    """For each row: its pair's earlier looks and clicks, and its category's items higher up."""
    history, so_far = np.zeros((len(click), 3), np.float32), np.zeros((n_pairs, 2))
    alike = np.zeros(category.max() + 1)
    for slate in range(len(offsets) - 1):
        for row in range(offsets[slate], offsets[slate + 1]):
            own, kind = pair[row], category[row]
            history[row, 0], history[row, 1] = so_far[own, 0], so_far[own, 1]
            history[row, 2] = alike[kind]
            alike[kind] += 1
            so_far[own, 0] += theta[row]
            so_far[own, 1] += click[row]
        for row in range(offsets[slate], offsets[slate + 1]):
            alike[category[row]] = 0
    return history


@kernel
def play(
    offsets: Ints,
    slates: Floats,
    category: Ints,
    level: Floats,
    rate: Floats,
    due: Floats,
    looks: Floats,
    clicks: Floats,
    luck: Floats,
    theta: Floats,
    effects: Floats,
    shape: float,
    clicked_leave: bool,
    deeper: Bools,
) -> tuple[Floats, Floats]:
    """Serve each user their list, which is entries offsets[user] to offsets[user + 1].

    Gives each entry's expected clicks and, for each user: the rows shown, the CTR of the first and
    of the last slate, and the slope of their clicks in log `shape`. An entry is clicked when its
    chance of having been passed over so far falls below its `luck`. Where a list goes on `deeper`,
    its last entries stand for the rest.
    """
    size, alike = len(theta), np.zeros(category.max() + 1)
    expected, totals = np.zeros(len(level)), np.zeros((len(slates), 4))
    entry, state = np.zeros(size, np.int64), np.zeros((size, 4))  # looks, clicks, passed, luck
    for user in range(len(slates)):
        filled, waiting, stop = 0, offsets[user], offsets[user + 1]
        for turn in range(int(np.ceil(slates[user]))):
            while filled < size and (waiting < stop or deeper[user]):
                place = waiting if waiting < stop else stop - 1 - (waiting - stop) % size
                entry[filled], state[filled, 2] = place, 1
                state[filled, 0], state[filled, 1] = looks[place], clicks[place]
                state[filled, 3] = (luck[place] + 0.618034 * (waiting - place)) % 1
                filled, waiting = filled + 1, waiting + 1
            share, total = min(1.0, slates[user] - turn), 0.0
            for rank in range(filled):
                place, seen = entry[rank], state[rank, 0]
                kind, doubt = category[place], due[place] + rate[place] * (seen - looks[place])
                shift = effects[3] * alike[kind] / (alike[kind] + SCALES[3])
                for index in range(3):
                    shift += effects[index] * seen / (seen + SCALES[index])
                liking = (shape + state[rank, 1]) / (shape + doubt)
                chance = min(theta[rank] * level[place] * liking * np.exp(shift), 0.99)
                alike[kind] += 1
                state[rank, 0] += theta[rank]
                state[rank, 2] *= 1 - chance
                expected[place] += share * chance
                total += chance
                totals[user, 3] += (
                    share * chance * (shape / (shape + state[rank, 1]) - shape / (shape + doubt))
                )
            totals[user, 0] += share * filled
            totals[user, 2] = total / max(filled, 1)
            if turn == 0:
                totals[user, 1] = totals[user, 2]
            kept = 0
            for rank in range(filled):
                alike[category[entry[rank]]] = 0
                if state[rank, 2] < state[rank, 3]:
                    if clicked_leave:
                        continue
                    # A click says less of the liking where more of them were expected.
                    state[rank, 1] += rate[entry[rank]] / level[entry[rank]]
                    state[rank, 2], state[rank, 3] = 1, (state[rank, 3] * 9973) % 1
                if kept < rank:
                    entry[kept] = entry[rank]
                    for index in range(4):
                        state[kept, index] = state[rank, index]
                kept += 1
            filled = kept
    return expected, totals
