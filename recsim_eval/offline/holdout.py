"""What every system is scored against, in a study or on users' files."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from recsim_eval.core.arrays import Array, Bools, Floats, Ints
from recsim_eval.offline import beyond
from recsim_eval.offline.conventions import Conventions
from recsim_eval.offline.debiased import PopularityCorrection
from recsim_eval.offline.hits import Judgements


class HeldOutRatings(NamedTuple):
    user: Ints
    item: Ints
    value: Floats


@dataclass(frozen=True, eq=False)
class Holdout:
    """What metrics derive from it is worked out on first use, and once for all systems."""

    answers: Judgements
    graded: Judgements  # the same pairs, with the gains of graded metrics and of users' own
    ratings: HeldOutRatings
    history: Judgements  # the training data
    catalogue: Bools
    item_ids: Array  # what users' own metrics call the items
    distance: beyond.Distance
    eligible: Bools  # the items that a popularity ranker could list
    priority: Ints  # of two items that tie, the higher goes first
    conventions: Conventions
    popularity_power: float
    strata: int
    likes: Judgements | None = None  # the same pairs, where the log holds nothing but ratings
    # Where lists are judged per request, the answers' "users" are requests, and these are given.
    user_of: Ints | None = None
    popular_lists: Ints | None = None  # what a popularity ranker would list for each

    def users_of(self, lists: Bools) -> Ints | None:
        """Whose these lists are, unless each user has just one."""
        return None if self.user_of is None else self.user_of[lists]

    @cached_property
    def audience(self) -> Ints:
        """How many users have each item in training."""
        return np.bincount(self.history.item, minlength=self.answers.n_items)

    @cached_property
    def popular_ranks(self) -> Ints:
        if self.popular_lists is not None:
            return self.answers.ranks_in(self.popular_lists)
        popular = np.lexsort((-self.priority, -self.audience))
        seen = self.history if self.conventions.seen == "remove" else None
        return beyond.popular_ranks(self.answers, popular[self.eligible[popular]], seen)

    @cached_property
    def surprisal(self) -> Floats:
        return beyond.surprisal(self.audience, int(np.count_nonzero(self.history.n_relevant)))

    @cached_property
    def correction(self) -> PopularityCorrection:
        answers = self.answers
        wanted = np.bincount(answers.item[answers.relevant], minlength=answers.n_items)
        return PopularityCorrection(
            answers, self.audience + wanted, self.popularity_power, self.strata
        )
