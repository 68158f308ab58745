"""Accuracy of ranked lists, by default as trec_eval defines it. Each gives a value per user.

k is infinite for the whole list. A user with nothing to find scores 0.
"""

from math import isinf

import numpy as np

from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.offline.conventions import Conventions
from recsim_eval.offline.hits import Hits, share
from recsim_eval.offline.system import System


def precision(system: System, k: float) -> Floats:
    """Relevant items in the top k, over k, however short the list is."""
    whole = _denominator(system, system.conventions.precision_denominator, k)
    return share(system.total(system.hits.relevant, k), whole)


def recall(system: System, k: float) -> Floats:
    """Relevant items in the top k, over all relevant items."""
    whole = _denominator(system, system.conventions.recall_denominator, k)
    return share(system.total(system.hits.relevant, k), whole)


def hit_rate(system: System, k: float) -> Floats:
    """1 if the top k holds a relevant item."""
    return system.total(system.hits.first, k)


def reciprocal_rank(system: System, k: float) -> Floats:
    """1 / the rank of the first relevant item, if it is in the top k."""
    return system.total(system.hits.first / system.hits.rank, k)


def average_precision(system: System, k: float) -> Floats:
    """The precision at each relevant item in the top k, summed, over all relevant items."""
    whole = _denominator(system, system.conventions.map_denominator, k)
    return share(system.total(system.hits.found / system.hits.rank, k), whole)


def dcg(system: System, k: float) -> Floats:
    """The sum of gain / log2(rank + 1) over the top k."""
    return _discounted_gain(system, system.hits, k)


def ndcg(system: System, k: float) -> Floats:
    """DCG, over that of the best list that the user could be given."""
    if system.conventions.ideal == "truth":
        return share(dcg(system, k), _discounted_gain(system, system.answers.ideal, k))
    slots = _slots(system, k)
    all_hits = np.cumsum(1 / _discounts(system.conventions, slots))[slots]
    return share(dcg(system, k), system.answers.gain.max() * all_hits)


def _discounted_gain(system: System, hits: Hits, k: float) -> Floats:
    discounts = _discounts(system.conventions, hits.rank)
    return system.answers.total(hits, hits.gain / discounts[hits.rank], k)


def _discounts(conventions: Conventions, ranks: Ints) -> Floats:
    """What divides the gain at each rank, from 0 to the deepest of these."""
    every = np.arange(1, ranks.max(initial=0) + 1)
    shifted = every + 1 if conventions.discount == "log2" else np.maximum(every, 2)
    return np.append(np.inf, np.log2(shifted))


def _slots(system: System, k: float) -> Ints:
    """Over whole lists, k is a list's length."""
    return system.lengths if isinf(k) else np.full(len(system.lengths), int(k))


def _denominator(system: System, name: str, k: float) -> Ints:
    slots, n_relevant = _slots(system, k), system.answers.n_relevant
    options: dict[str, Ints] = {
        "relevant": n_relevant,
        "capped": np.minimum(n_relevant, slots),
        "listed": np.minimum(system.lengths, slots),
        "k": slots,
    }
    return options[name]
