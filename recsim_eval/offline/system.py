"""One system's lists, held against the right answers. It is all that a metric is given."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from recsim_eval.core.arrays import Array, Bools, Floats, Ints
from recsim_eval.offline.conventions import Conventions
from recsim_eval.offline.hits import Hits, Judgements
from recsim_eval.offline.holdout import Holdout


@dataclass(frozen=True, eq=False)
class System:
    holdout: Holdout
    answers: Judgements
    find: Callable[[Judgements], Hits]  # the hits on those pairs, whatever gains they are given
    top: Callable[[int], Ints]  # k -> (users, at most k) items, padded with -1
    lengths: Ints  # of each user's whole list
    scored: Bools  # the users whose hits count
    served: Bools  # the users whose lists count, hit or miss
    predictions: Floats | None = None  # per held-out rating, or NaN
    sampled_ranks: Ints | None = None  # per pair of the answers
    rated_ranks: Ints | None = None  # the same, among the pairs of its user

    def against(self, answers: Judgements) -> Self:
        """The same lists, with other gains for the same pairs."""
        return replace(self, answers=answers)

    @property
    def conventions(self) -> Conventions:
        return self.holdout.conventions

    @cached_property
    def hits(self) -> Hits:
        return self.find(self.answers)

    def total(self, per_hit: Array, k: float) -> Floats:
        """Each user's sum of a value per hit, down to rank k."""
        return self.answers.total(self.hits, per_hit, k)
