"""Accuracy of ranked lists, as trec_eval defines it. Each metric gives a value per user.

k is infinite for the whole list. A user with nothing to find scores 0.
"""

from collections.abc import Callable

import numpy as np

from recsim_eval.core.arrays import Array, Floats
from recsim_eval.offline.hits import Hits, Judgements

Metric = Callable[[Hits, Judgements, float], Floats]


def share(part: Array, whole: Array, otherwise: float = 0.0) -> Floats:
    """part / whole, where the whole is above zero."""
    result: Floats = np.divide(part, whole, out=np.full(len(part), otherwise), where=whole > 0)
    return result


def precision(hits: Hits, answers: Judgements, k: float) -> Floats:
    """Relevant items in the top k, over k, however short the list is.

    >>> answers = Judgements.of_clicks(np.array([0, 0]), np.array([3, 5]), shape=(1, 6))
    >>> precision(answers.hits(answers.ranks_in(np.array([[3, 1]]))), answers, k=4)
    array([0.25])
    """
    return answers.total(hits, hits.relevant, k) / k


def recall(hits: Hits, answers: Judgements, k: float) -> Floats:
    """Relevant items in the top k, over all relevant items."""
    return share(answers.total(hits, hits.relevant, k), answers.n_relevant)


def gain_recall(hits: Hits, answers: Judgements, k: float) -> Floats:
    """Gain in the top k, over all the gain there is."""
    everything = np.bincount(answers.user, answers.gain, answers.n_users)
    return share(answers.total(hits, hits.gain, k), everything)


def hit_rate(hits: Hits, answers: Judgements, k: float) -> Floats:
    """1 if the top k holds a relevant item."""
    return answers.total(hits, hits.first, k)


def reciprocal_rank(hits: Hits, answers: Judgements, k: float) -> Floats:
    """1 / the rank of the first relevant item, if it is in the top k."""
    return answers.total(hits, hits.first / hits.rank, k)


def average_precision(hits: Hits, answers: Judgements, k: float) -> Floats:
    """The precision at each relevant item in the top k, summed, over all relevant items."""
    return share(answers.total(hits, hits.found / hits.rank, k), answers.n_relevant)


def dcg(hits: Hits, answers: Judgements, k: float) -> Floats:
    """The sum of gain / log2(rank + 1) over the top k."""
    return answers.total(hits, hits.gain / np.log2(hits.rank + 1), k)


def ndcg(hits: Hits, answers: Judgements, k: float) -> Floats:
    """DCG, over that of the best list that the user could be given."""
    return share(dcg(hits, answers, k), dcg(answers.ideal, answers, k))


ACCURACY: dict[str, Metric] = {
    "ndcg": ndcg,
    "precision": precision,
    "recall": recall,
    "hit_rate": hit_rate,
    "map": average_precision,
    "mrr": reciprocal_rank,
    "dcg": dcg,
}
