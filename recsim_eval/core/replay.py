"""What a model would have shown at each request of a log."""

import numpy as np

from recsim_eval.core.arrays import Bools, Floats, Ints
from recsim_eval.core.jit import kernel
from recsim_eval.core.log import Log
from recsim_eval.core.protocols import Model
from recsim_eval.core.ranking import ItemSets, top_items


def replay_slates(model: Model, past: Log, requests: Log, slate_size: int) -> Ints:
    """The model's top eligible items at each slate of `requests`: (slates, slate_size).

    Eligibility follows what really happened, in `past` and earlier in `requests`. A slate with too
    few eligible items is padded with -1.
    """
    slates = np.full((requests.n_slates, slate_size), -1, np.int32)
    release = requests.catalogue.release_time
    allowed, barred = release < requests.end, ItemSets.barred_by(past)
    by_user = ItemSets.from_pairs(requests.slates.user, np.arange(len(slates)), requests.n_users)
    removed = requests.rows.click & requests.exclude_clicked
    users, depth = np.flatnonzero(np.diff(by_user.offsets)), 2 * slate_size + 8
    while len(users):
        lists = top_items(model, users, min(depth, requests.n_items + 1), allowed, barred)
        ran_out = _replay(
            lists, users, by_user.offsets, by_user.items, requests.slates.time, release,
            requests.offsets, requests.rows.item, removed, slates,
        )  # fmt: skip
        users, depth = users[ran_out], 4 * depth
    return slates


@kernel
def _replay(
    lists: Ints,
    users: Ints,
    user_offsets: Ints,
    user_slates: Ints,
    time: Floats,
    release: Floats,
    row_offsets: Ints,
    row_item: Ints,
    removed: Bools,
    slates: Ints,
) -> Bools:
    ran_out = np.zeros(len(users), np.bool_)
    removed_for = np.full(len(release), -1, np.int64)
    for index in range(len(users)):
        for entry in range(user_offsets[users[index]], user_offsets[users[index] + 1]):
            slate, size = user_slates[entry], 0
            for item in lists[index]:
                if item < 0 or size == slates.shape[1]:
                    break
                if removed_for[item] != index and release[item] <= time[slate]:
                    slates[slate, size] = item
                    size += 1
            if size < slates.shape[1] and lists[index, -1] >= 0:
                ran_out[index] = True
            for row in range(row_offsets[slate], row_offsets[slate + 1]):
                if removed[row]:
                    removed_for[row_item[row]] = index
    return ran_out
