"""The policies that a log can describe in full, and that the fused kernel can serve."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from recsim_eval.core.logged_policy import LoggedPolicy

if TYPE_CHECKING:
    from recsim_eval.core.arrays import Floats, Ints
    from recsim_eval.core.log import Log
    from recsim_eval.core.serving import Action, Offer


class SlateRule(NamedTuple):
    """With probability `epsilon` a uniform slate; otherwise one from the top `depth` items."""

    epsilon: float
    depth: int
    temperature: float | None = None  # None: those items in order
    interleave: bool = False  # a team draft with a rival ranking, in place of all that

    @property
    def update_days(self) -> None:
        return None

    def learn(self, log: Log) -> Self:
        return self

    def act(self, offer: Offer) -> Action:
        from recsim_eval.policies.drawing import draw_slates

        return draw_slates(self, offer)

    def probability(self, offer: Offer, slates: Ints) -> Floats:
        """The chance that it would show each of these eligible items at its rank."""
        sizes = offer.eligibility.sizes(offer.requests.user)
        rule = LoggedPolicy(offer.slate_size, self.epsilon, self.temperature, offer.ranking, sizes)
        chances, (row, rank) = np.zeros(slates.shape), np.nonzero(slates >= 0)
        chances[row, rank] = rule.probability(row, slates[row, rank], rank + 1)
        return chances
