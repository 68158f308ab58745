"""The fitted parts of a twin. docs/twin.md gives their equations."""

from typing import NamedTuple

import numpy as np

from recsim_eval.core.arrays import Array, Floats, Ints
from recsim_eval.core.jit import kernel


class Link(NamedTuple):
    """What an earlier part says of an item and of a pair, for a later part to lean on."""

    item: Floats
    users: Floats  # a pair's value is the product of these two, which may have no columns,
    items: Floats
    floor: Floats  # or the log of that plus this one number, if there is one,
    pairs: Ints  # or 1 for these sorted pairs: user × items + item

    def values(self, users: Ints, items: Ints) -> tuple[Floats, Floats]:
        """For equally long arrays of users and items."""
        if len(self.pairs):
            asked = users.astype(np.int64) * len(self.item) + items
            place = np.minimum(np.searchsorted(self.pairs, asked), len(self.pairs) - 1)
            return self.item[items], 1.0 * (self.pairs[place] == asked)
        product = products(self.users, self.items, users, items)
        return self.item[items], np.log(product + self.floor) if len(self.floor) else product


class Leaning(NamedTuple):
    """One draw of how each user leans towards each item, in log-odds."""

    slopes: Floats  # the mean, then the weights of a link's two values
    user_bias: Floats
    item_bias: Floats
    users: Floats
    items: Floats
    shape: Floats  # of the observations: cuts between ratings, or click chances and rank decay

    def log_odds(self, link: Link, users: Ints, items: Ints) -> Floats:
        of_item, of_pair = link.values(users, items)
        linked = self.slopes[0] + self.slopes[1] * of_item + self.slopes[2] * of_pair
        own = self.user_bias[users] + self.item_bias[items]
        log_odds: Floats = linked + own + products(self.users, self.items, users, items)
        return log_odds


class Interests(NamedTuple):
    """One draw of why people picked what they did."""

    of_pick: Ints  # the interest behind each of the log's picks
    band_of_pick: Ints  # how popular its item is, in tenths of all picks
    band: Ints  # the same for each item
    weights: Floats  # (items, interests): each column sums to 1
    mix: Floats  # (users, interests): how often each user looked to each, repeats included


class Habit(NamedTuple):
    """What the deployed ranker showed in one period: to each user, and to users at large."""

    user: Ints
    item: Ints
    merit: Floats
    overall: Floats


def products(of_users: Array, of_items: Array, users: Ints, items: Ints) -> Floats:
    """The dot product of each pair's two vectors."""
    tables = (np.require(table, np.float32, ["C", "W"]) for table in (of_users, of_items))
    return _products(*tables, users.astype(np.int32), items.astype(np.int32))  # type: ignore[call-arg]


@kernel
def _products(of_users: Floats, of_items: Floats, users: Ints, items: Ints) -> Floats:
    found = np.zeros(len(users))
    for pair in range(len(users)):
        for column in range(of_users.shape[1]):
            found[pair] += of_users[users[pair], column] * of_items[items[pair], column]
    return found
