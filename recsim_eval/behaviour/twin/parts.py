"""The fitted parts of a twin, as its folder stores them. docs/twin.md gives their equations."""

from typing import NamedTuple

import numpy as np

from recsim_eval.core.arrays import Array, Floats, Ints
from recsim_eval.core.jit import kernel


class Covariates(NamedTuple):
    """What an earlier part says of an item and of a pair, for a later part to regress on."""

    item: Floats
    users: Floats  # a pair's value is the product of these two, which may have no columns,
    items: Floats
    floor: Floats  # or the log of that plus this one number, if there is one,
    pairs: Ints  # or 1 for these sorted pairs: user × items + item

    def values(self, users: Ints, items: Ints) -> tuple[Floats, Floats]:
        """For equally long arrays of users and items."""
        if len(self.pairs):
            asked = users.astype(np.int64) * len(self.item) + items
            return self.item[items], 1.0 * is_among(asked, self.pairs)
        product = products(self.users, self.items, users, items)
        return self.item[items], np.log(product + self.floor) if len(self.floor) else product


class Utility(NamedTuple):
    """One posterior draw of each user's latent utility for each item, less the pair effect."""

    slopes: Floats  # the mean, then the weights of the two covariates
    user_bias: Floats
    item_bias: Floats
    users: Floats
    items: Floats
    shape: Floats  # the likelihood's own parameters, such as the cuts between ratings

    def of(self, covariates: Covariates, users: Ints, items: Ints) -> Floats:
        of_item, of_pair = covariates.values(users, items)
        explained = self.slopes[0] + self.slopes[1] * of_item + self.slopes[2] * of_pair
        own = self.user_bias[users] + self.item_bias[items]
        utility: Floats = explained + own + products(self.users, self.items, users, items)
        return utility


class PairEvidence(NamedTuple):
    """What each pair's own impressions say of whether it is a like."""

    pairs: Ints  # sorted: user × items + item
    log_ratio: Floats  # of their likelihood with a like to that without

    def of(self, pairs: Ints) -> Floats:
        place = np.minimum(np.searchsorted(self.pairs, pairs), len(self.pairs) - 1)
        return np.where(self.pairs[place] == pairs, self.log_ratio[place], 0)


class Topics(NamedTuple):
    """One posterior draw of why people chose what they did."""

    of_pick: Ints  # the topic behind each of the log's clicks
    band_of_pick: Ints  # how popular its item is, in tenths of all choices
    band: Ints  # the same for each item
    weights: Floats  # (items, topics): each column sums to 1
    mix: Floats  # (users, topics): how often each user looked to each


class RankedLists(NamedTuple):
    """What the logging ranker showed in one period: to each user, and to users at large."""

    user: Ints
    item: Ints
    merit: Floats
    overall: Floats


class RankedSlates(NamedTuple):
    """How much evidence lies behind one period's `RankedLists`."""

    of_user: Ints  # the slates that their own list was learnt from


class VisitRates(NamedTuple):
    """The gamma posterior of each user's visit rate, relative to the mean."""

    shape: Floats
    scale: Floats


def is_among(keys: Ints, sorted_keys: Ints) -> Array:
    """
    >>> is_among(np.array([9, 3, 4]), np.array([3, 5])).tolist()
    [False, True, False]
    """
    if not len(sorted_keys):
        return np.zeros(len(keys), bool)
    place = np.minimum(np.searchsorted(sorted_keys, keys), len(sorted_keys) - 1)
    return np.asarray(sorted_keys[place] == keys)


def products(of_users: Array, of_items: Array, users: Ints, items: Ints) -> Floats:
    """The dot product of each pair's two vectors."""
    tables = (np.require(table, np.float32, ["C", "W"]) for table in (of_users, of_items))
    pairs = (np.require(codes, np.int32, ["C", "W"]) for codes in (users, items))
    return _products(*tables, *pairs)


@kernel
def _products(of_users: Floats, of_items: Floats, users: Ints, items: Ints) -> Floats:
    found = np.empty(len(users), np.float32)
    for pair in range(len(users)):
        user, item, total = np.uint32(users[pair]), np.uint32(items[pair]), np.float32(0)
        for column in range(of_users.shape[1]):
            total += of_users[user, column] * of_items[item, column]
        found[pair] = total
    return found
