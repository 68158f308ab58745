"""Every built-in offline metric. To add one, write its function and give it a record here.

Configs and reports read these records, so nothing here may import pandas, scipy or numba.
"""

from dataclasses import dataclass
from enum import Enum
from math import inf

import numpy as np

from recsim_eval.offline import accuracy, beyond, formulas
from recsim_eval.offline.formulas import PerUser, Pooled

ACCURACY = "Accuracy"
CORRECTED = "Corrected for popularity"
SAMPLED = "Sampled (biased)"
BEYOND = "Beyond accuracy"
OWN = "Your own"


class Need(Enum):
    """What a metric takes besides lists and answers, in the words of the `metrics` command."""

    TRAINING = "--train"
    CATALOGUE = "--items or --train"
    CATEGORIES = "a category column in --items"
    PREDICTIONS = "a prediction column, and ratings in the truth"
    RESPONSES = "a study: on files, ndcg and dcg already use the grades"
    SCORES = "a study, whose models can score any item"
    RATED = "a study on a log of ratings: on files, list only each user's rated items, and use ndcg"


@dataclass(frozen=True)
class OfflineMetric:
    name: str
    formula: PerUser | Pooled
    family: str
    meaning: str  # in plain words, to follow "It is ..."
    needs: Need | None = None
    bounds: tuple[float, float] = (0, 1)
    lower_is_better: bool = False
    of_hits: bool = True  # else it also counts users who have nothing to find
    takes_k: bool = True
    deepest: float = 10_000  # the largest k on files; infinite if it can score whole lists


def _plain(name: str, formula: PerUser, meaning: str, most: float = 1) -> OfflineMetric:
    return OfflineMetric(name, formula, ACCURACY, meaning, bounds=(0, most), deepest=inf)


def _error(name: str, power: int, meaning: str) -> OfflineMetric:
    return OfflineMetric(
        name, formulas.error(power), ACCURACY, meaning, Need.PREDICTIONS, (0, inf),
        lower_is_better=True, takes_k=False,
    )  # fmt: skip


_RECORDS = (
    _plain("ndcg", accuracy.ndcg, "how high the list puts the items that were clicked in the log"),
    _plain("precision", accuracy.precision, "the share of the list that was clicked in the log"),
    _plain("recall", accuracy.recall, "the share of a user's logged clicks that the list holds"),
    _plain("hit_rate", accuracy.hit_rate, "the share of users whose list holds a logged click"),
    _plain(
        "map", accuracy.average_precision, "precision, averaged over the ranks of the logged clicks"
    ),
    _plain("mrr", accuracy.reciprocal_rank, "one over the rank of the first logged click"),
    _plain("dcg", accuracy.dcg, "logged clicks in the list, discounted by rank", most=inf),
    OfflineMetric(
        "graded_ndcg", formulas.graded(accuracy.ndcg), ACCURACY,
        "NDCG in which purchases and good ratings count for more", Need.RESPONSES,
    ),
    OfflineMetric(
        "graded_dcg", formulas.graded(accuracy.dcg), ACCURACY,
        "DCG in which purchases and good ratings count for more", Need.RESPONSES, (0, inf),
    ),
    OfflineMetric(
        "rated_ndcg", formulas.rated_ndcg, ACCURACY,
        "how high the liked items come, among only those that the user rated", Need.RATED,
    ),
    OfflineMetric(
        "weighted_ndcg", formulas.weighted_ndcg, CORRECTED,
        "NDCG in which clicks on popular items count for less", Need.TRAINING,
    ),
    OfflineMetric(
        "weighted_recall", formulas.weighted_recall, CORRECTED,
        "recall in which clicks on popular items count for less", Need.TRAINING,
    ),
    OfflineMetric(
        "serendipity", formulas.serendipity, BEYOND,
        "logged clicks in the list that a popularity ranker would miss", Need.TRAINING,
    ),
    OfflineMetric(
        "biased_sampled_ndcg", formulas.sampled(lambda rank: 1 / np.log2(rank + 1)), SAMPLED,
        "NDCG against a sample of items, a shortcut that is biased", Need.SCORES,
    ),
    OfflineMetric(
        "biased_sampled_recall", formulas.sampled(np.ones_like), SAMPLED,
        "recall against a sample of items, a shortcut that is biased", Need.SCORES,
    ),
    OfflineMetric(
        "stratified_ndcg", formulas.stratified(accuracy.ndcg), CORRECTED,
        "NDCG within bands of popularity", Need.TRAINING,
    ),
    OfflineMetric(
        "stratified_recall", formulas.stratified(accuracy.recall), CORRECTED,
        "recall within bands of popularity", Need.TRAINING,
    ),
    OfflineMetric(
        "coverage", formulas.of_all_lists(beyond.coverage), BEYOND,
        "the share of the catalogue that is recommended to anyone", Need.CATALOGUE,
    ),
    OfflineMetric(
        "gini", formulas.of_all_lists(beyond.gini), BEYOND,
        "how much the recommendations pile up on few items", Need.CATALOGUE, lower_is_better=True,
    ),
    OfflineMetric(
        "diversity", formulas.diversity, BEYOND,
        "the share of pairs in a list that differ in category", Need.CATEGORIES,
        of_hits=False, deepest=100,
    ),
    OfflineMetric(
        "novelty", formulas.novelty, BEYOND,
        "how little known the recommended items are", Need.TRAINING, (0, inf), of_hits=False,
    ),
    _error("rmse", 2, "the root mean square error of predicted ratings"),
    _error("mae", 1, "the mean absolute error of predicted ratings"),
)  # fmt: skip
METRICS = {metric.name: metric for metric in _RECORDS}
