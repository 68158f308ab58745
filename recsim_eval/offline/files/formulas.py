"""The accuracy metrics under a set of conventions."""

from collections.abc import Callable
from dataclasses import dataclass
from math import isinf

import numpy as np

from recsim_eval.core.arrays import Array, Bools, Floats, Ints
from recsim_eval.offline.accuracy import ACCURACY, Metric, share
from recsim_eval.offline.files.conventions import Conventions
from recsim_eval.offline.hits import Hits, Judgements

GAINS: dict[str, Callable[[Floats, Bools], Floats]] = {
    "linear": lambda grade, _: np.maximum(grade, 0),
    "exponential": lambda grade, _: 2 ** np.maximum(grade, 0) - 1,
    "binary": lambda _, relevant: relevant.astype(float),
}
_DISCOUNTS: dict[str, Callable[[Array], Floats]] = {
    "log2": lambda rank: 1 / np.log2(rank + 1),
    "clipped": lambda rank: 1 / np.log2(np.maximum(rank, 2)),
}


@dataclass(frozen=True)
class Formulas:
    """For one system, whose lists have these lengths. Over whole lists, k is a list's length."""

    conventions: Conventions
    lengths: Ints

    def by_name(self) -> dict[str, Metric]:
        return ACCURACY | {
            "ndcg": self.ndcg,
            "precision": self.precision,
            "recall": self.recall,
            "map": self.average_precision,
            "dcg": self.dcg,
        }

    def precision(self, hits: Hits, answers: Judgements, k: float) -> Floats:
        whole = self._denominator(self.conventions.precision_denominator, answers, k)
        return share(answers.total(hits, hits.relevant, k), whole)

    def recall(self, hits: Hits, answers: Judgements, k: float) -> Floats:
        whole = self._denominator(self.conventions.recall_denominator, answers, k)
        return share(answers.total(hits, hits.relevant, k), whole)

    def average_precision(self, hits: Hits, answers: Judgements, k: float) -> Floats:
        whole = self._denominator(self.conventions.map_denominator, answers, k)
        return share(answers.total(hits, hits.found / hits.rank, k), whole)

    def dcg(self, hits: Hits, answers: Judgements, k: float) -> Floats:
        return answers.total(hits, hits.gain * self._discounts(hits.rank)[hits.rank], k)

    def ndcg(self, hits: Hits, answers: Judgements, k: float) -> Floats:
        if self.conventions.ideal == "truth":
            return share(self.dcg(hits, answers, k), self.dcg(answers.ideal, answers, k))
        slots = self._slots(k)
        best = answers.gain.max() * np.cumsum(self._discounts(slots))[slots]
        return share(self.dcg(hits, answers, k), best)

    def _discounts(self, ranks: Ints) -> Floats:
        """The weight of each rank from 0 to the deepest of these."""
        every = np.arange(1, ranks.max(initial=0) + 1)
        return np.append(0, _DISCOUNTS[self.conventions.discount](every))

    def _slots(self, k: float) -> Ints:
        return self.lengths if isinf(k) else np.full(len(self.lengths), int(k))

    def _denominator(self, name: str, answers: Judgements, k: float) -> Ints:
        slots = self._slots(k)
        options: dict[str, Ints] = {
            "relevant": answers.n_relevant,
            "capped": np.minimum(answers.n_relevant, slots),
            "listed": np.minimum(self.lengths, slots),
            "k": slots,
        }
        return options[name]
