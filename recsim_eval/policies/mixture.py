"""Several loggers share the traffic, and the log holds the whole mixture's propensities."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from recsim_eval.core.log import Log
from recsim_eval.core.protocols import Action, Model, Offer
from recsim_eval.core.ranking import top_at
from recsim_eval.policies.bandits import Bandit
from recsim_eval.policies.rule import SlateRule

if TYPE_CHECKING:
    from recsim_eval.recommenders.base import Recommender


class Component(NamedTuple):
    share: float
    policy: SlateRule | Bandit
    recommender: Recommender | None  # None: it takes the ranking that the mixture is offered
    model: Model | None = None

    def own(self, offer: Offer) -> Offer:
        depth = min(self.policy.depth, offer.ranking.shape[1])
        if self.model is None or not depth:
            return offer._replace(ranking=offer.ranking[:, :depth].copy())
        rule = offer.eligibility.released, offer.eligibility.barred(offer.requests.user)
        return offer._replace(ranking=top_at(self.model, offer.requests, depth, *rule))


@dataclass(frozen=True)
class MixedPolicy:
    members: tuple[Component, ...]

    @property
    def depth(self) -> int:
        return max(member.policy.depth for member in self.members)

    @property
    def update_days(self) -> float | None:
        return min(filter(None, (one.policy.update_days for one in self.members)), default=None)

    def learn(self, log: Log) -> Self:
        members = tuple(one._replace(policy=one.policy.learn(log)) for one in self.members)
        return replace(self, members=members)

    def refitted(self, fit: Callable[[Recommender], Model]) -> Self:
        members = (
            one._replace(model=fit(one.recommender)) if one.recommender else one
            for one in self.members
        )
        return replace(self, members=tuple(members))

    def act(self, offer: Offer) -> Action:
        shares = np.array([member.share for member in self.members])
        shares /= shares.sum()
        chosen = np.searchsorted(np.cumsum(shares)[:-1], offer.luck("mixture", 1)[:, 0])
        offers = [member.own(offer) for member in self.members]
        items = np.full((len(chosen), offer.slate_size), -1, np.int32)
        for index, (member, own) in enumerate(zip(self.members, offers, strict=True)):
            items[chosen == index] = member.policy.act(own).items[chosen == index]
        chances = [
            m.policy.probability(own, items) for m, own in zip(self.members, offers, strict=True)
        ]
        propensity = np.minimum(np.tensordot(shares, chances, 1), 1)
        return Action(items, np.zeros_like(items), propensity)
