"""Metrics that rank each click against a few random items. They are biased, and named so."""

import numpy as np

from recsim_eval.core.arrays import Bools, Floats, Ints
from recsim_eval.core.ranking import ItemSets, user_blocks
from recsim_eval.core.stream import Stream
from recsim_eval.offline.accuracy import share
from recsim_eval.offline.hits import Judgements


def share_above(
    scores: Floats, first_user: int, answers: Judgements, allowed: Bools, barred: ItemSets
) -> Floats:
    """For each pair of a block of users, the share of the user's negatives that outrank it.

    Negatives are the items that the user could be shown and did not click.
    """
    pairs = slice(*np.searchsorted(answers.user, [first_user, first_user + len(scores)]))
    row, item = answers.user[pairs] - first_user, answers.item[pairs]
    offsets = barred.offsets[first_user : first_user + len(scores) + 1]
    negative = np.tile(allowed, (len(scores), 1))
    negative[row, item] = False
    barred_row = np.repeat(np.arange(len(scores)), np.diff(offsets))
    negative[barred_row, barred.items[offsets[0] : offsets[-1]]] = False
    above, index = np.zeros(len(row)), np.arange(len(allowed), dtype=np.int32)
    for part in user_blocks(len(row), len(allowed)):
        rivals, own = scores[row[part]], scores[row[part], item[part], None]
        wins = (rivals > own) | ((rivals == own) & (index < item[part, None].astype(np.int32)))
        above[part] = _count(wins & negative[row[part]])
    return share(above, _count(negative)[row])


def _count(flags: Bools) -> Ints:
    counts: Ints = np.bitwise_count(np.packbits(flags, axis=1)).sum(axis=1)
    return counts


class Negatives:
    """Negatives drawn with replacement for each pair, with the same luck for every candidate.

    A negative is a uniform position in the user's ranking of all negatives. Only the best `depth`
    of them can affect a metric, so just those order statistics are drawn.
    """

    def __init__(self, answers: Judgements, n: int, depth: int, stream: Stream) -> None:
        self._answers, self._n, self._depth, self._stream = answers, n, min(depth, n), stream

    def ranks(self, above: Floats) -> Ints:
        """Each pair's rank among its negatives, exact down to the depth."""
        rank, below = np.ones(len(above), np.int64), np.ones(len(above))
        for nth in range(self._depth):
            luck = self._stream.uniform(self._answers.user, self._answers.item, nth)
            below *= luck ** (1 / (self._n - nth))
            rank += 1 - below < above
        return rank


def sampled_metrics(ranks: Ints, answers: Judgements, k: int) -> dict[str, Floats]:
    """Per user, the mean over their clicks, each the one relevant item of its own small list."""
    found = ranks <= k
    per_click = {"biased_sampled_ndcg": found / np.log2(ranks + 1), "biased_sampled_recall": found}
    return {
        name: share(np.bincount(answers.user, values, answers.n_users), answers.n_relevant)
        for name, values in per_click.items()
    }
