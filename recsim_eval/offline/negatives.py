"""Ranks each click among a few random items, for the sampled metrics."""

from dataclasses import dataclass

import numpy as np

from recsim_eval.core.arrays import Bools, Floats, Ints
from recsim_eval.core.ranking import ItemSets, user_blocks
from recsim_eval.core.stream import Stream
from recsim_eval.offline.hits import Judgements, share


@dataclass(frozen=True, eq=False)
class Negatives:
    """`n` items drawn with replacement from those that a user could be shown and did not click.

    Every candidate has the same luck. A tie goes to the lower item index, as it does in a list.
    """

    answers: Judgements
    allowed: Bools
    barred: ItemSets
    n: int
    stream: Stream

    def share_above(self, scores: Floats, first_user: int) -> Floats:
        """For each pair of a block of users, the share of all their negatives that outrank it."""
        answers, barred = self.answers, self.barred
        pairs = slice(*np.searchsorted(answers.user, [first_user, first_user + len(scores)]))
        row, item = answers.user[pairs] - first_user, answers.item[pairs]
        offsets = barred.offsets[first_user : first_user + len(scores) + 1]
        negative = np.tile(self.allowed, (len(scores), 1))
        negative[row, item] = False
        barred_row = np.repeat(np.arange(len(scores)), np.diff(offsets))
        negative[barred_row, barred.items[offsets[0] : offsets[-1]]] = False
        above, index = np.zeros(len(row)), np.arange(answers.n_items, dtype=np.int32)
        for part in user_blocks(len(row), answers.n_items):
            rivals, own = scores[row[part]], scores[row[part], item[part]]
            above[part] = _count(_outranks(rivals, index, own, item[part]) & negative[row[part]])
        return share(above, _count(negative)[row])

    def ranks_from_shares(self, above: Floats, depth: int) -> Ints:
        """Each pair's rank among its negatives, exact down to the depth.

        A negative is a uniform position in the user's ranking of all negatives. Only the best
        `depth` of them can affect a metric, so just those order statistics are drawn.
        """
        rank, below = np.ones(len(above), np.int64), np.ones(len(above))
        for nth in range(min(depth, self.n)):
            luck = self.stream.uniform(self.answers.user, self.answers.item, nth)
            below *= luck ** (1 / (self.n - nth))
            rank += 1 - below < above
        return rank


def _outranks(scores: Floats, items: Ints, own_score: Floats, own_item: Ints) -> Bools:
    """(pairs, rivals): whether each rival goes before the pair's own item."""
    own, earlier = own_score[:, None], items < own_item[:, None].astype(np.int32)
    wins: Bools = (scores > own) | ((scores == own) & earlier)
    return wins


def _count(flags: Bools) -> Ints:
    counts: Ints = np.bitwise_count(np.packbits(flags, axis=1)).sum(axis=1)
    return counts
