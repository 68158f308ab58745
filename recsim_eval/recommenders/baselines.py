"""Recommenders that are not personalised."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from recsim_eval.core.arrays import Bools, Floats, Ints
from recsim_eval.core.log import Log
from recsim_eval.core.protocols import Scorer
from recsim_eval.recommenders.base import Recommender
from recsim_eval.recommenders.scorers import SameForAll, click_counts

if TYPE_CHECKING:
    from recsim_eval.core.ranking import ItemSets


class Random(Recommender):
    """A fixed random order for each user. Shown, but kept out of agreement."""

    ROLE = "random"
    kind: Literal["random"] = "random"

    def fit(self, log: Log, rng: np.random.Generator) -> Scorer:
        return _Shuffled(
            *(rng.integers(2**32, size=n, dtype=np.uint32) for n in (log.n_users, log.n_items))
        )


@dataclass(frozen=True)
class _Shuffled:
    searches = True
    user_keys: NDArray[np.uint32]
    item_keys: NDArray[np.uint32]

    def score(self, users: Ints) -> Floats:
        from recsim_eval.recommenders.searches import shuffled_scores

        return shuffled_scores(self.user_keys[users], self.item_keys[None])

    def score_pairs(self, users: Ints, items: Ints) -> Floats:
        from recsim_eval.recommenders.searches import shuffled_scores

        return shuffled_scores(self.user_keys[users], self.item_keys[items, None])[:, 0]

    def best_items(self, users: Ints, depth: int, allowed: Bools, barred: "ItemSets") -> Ints:
        from recsim_eval.core.best_list import BestLists
        from recsim_eval.recommenders.searches import search_shuffled

        best = BestLists.blank(users, depth, allowed, barred, np.float32)
        search_shuffled(self.user_keys[users], self.item_keys, best)
        return best.items


class Popularity(Recommender):
    """The most clicked items."""

    kind: Literal["popularity"] = "popularity"
    half_life_days: float | None = Field(
        None, gt=0, description="Count older clicks less, for what is trending."
    )

    def fit(self, log: Log, rng: np.random.Generator) -> Scorer:
        age_days = log.end - log.slates.time[log.clicks.slate]
        return SameForAll(click_counts(log, 0.5 ** (age_days / (self.half_life_days or np.inf))))


class ClickRate(Recommender):
    """Clicks per showing, smoothed towards the typical item's. Blind to rank."""

    READS_UNCLICKED_ROWS = True
    kind: Literal["click_rate"] = "click_rate"
    smoothing: float = Field(100.0, gt=0, description="Weight of the prior, in showings.")

    def fit(self, log: Log, rng: np.random.Generator) -> Scorer:
        shown = np.zeros(log.n_items)
        np.add.at(shown, log.rows.item, 1.0)  # bincount would copy the whole column
        return SameForAll(smoothed_rates(click_counts(log), shown, self.smoothing))


def smoothed_rates(events: Floats, trials: Floats, smoothing: float) -> Floats:
    """Each item's rate, shrunk to a mean in which no item counts for much more than another.

    The pooled rate would be that of the few items which the logger favours, and so would lift
    every rarely shown item above its worth.

    >>> smoothed_rates(np.array([2.0, 0.0, 0.0]), np.array([4.0, 4.0, 0.0]), smoothing=4)
    array([0.375, 0.125, 0.25 ])
    """
    weight: Floats = 1 / (trials + smoothing)
    prior = float(events @ weight) / max(float(trials @ weight), 1e-12)
    rates: Floats = (events + smoothing * prior) * weight
    return rates
