"""The family of policies, which turn a recommender's ranking into slates."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, Literal, NoReturn, Self

import numpy as np
from pydantic import Field

from recsim_eval.core.arrays import Bools, Floats, Ints
from recsim_eval.core.errors import InputError
from recsim_eval.core.log import Log
from recsim_eval.core.notices import warn
from recsim_eval.core.plugins import Plugin, blame, checked_lists
from recsim_eval.core.protocols import Action, Offer
from recsim_eval.core.spec import Spec
from recsim_eval.policies.bandits import Bandit, ThompsonBandit, UcbBandit
from recsim_eval.policies.rule import SlateRule


class _Rule(Spec):
    def start(self, slate_size: int) -> SlateRule:
        raise NotImplementedError

    def depth(self, slate_size: int) -> int:
        return self.start(slate_size).depth


class Greedy(_Rule):
    """Always shows the recommender's best items, in order."""

    kind: Literal["greedy"] = "greedy"

    def start(self, slate_size: int) -> SlateRule:
        return SlateRule(0.0, slate_size)


class EpsilonGreedy(_Rule):
    """Greedy, but now and then the whole slate is uniform over the eligible items."""

    kind: Literal["epsilon_greedy"] = "epsilon_greedy"
    epsilon: float = Field(0.1, ge=0, le=1, description="Share of slates that are random.")

    def start(self, slate_size: int) -> SlateRule:
        return SlateRule(self.epsilon, slate_size)


class Softmax(_Rule):
    """Draws without replacement from a softmax of -log(place in the ranking) / temperature.

    Using places, not raw scores, makes a temperature mean the same for every recommender.
    """

    kind: Literal["softmax"] = "softmax"
    temperature: float = Field(
        1.0, ge=0.05, le=1e6, description="Low is near greedy; high is near uniform over the pool."
    )
    pool: int = Field(
        100, ge=1, le=1000, description="How many of the best can be drawn; at least a slate."
    )
    epsilon: float = Field(0.0, ge=0, le=1, description="Share of slates that are wholly random.")

    def start(self, slate_size: int) -> SlateRule:
        return SlateRule(self.epsilon, max(self.pool, slate_size), self.temperature)


class Uniform(_Rule):
    """Ignores the recommender: every slate is uniform over the eligible items."""

    kind: Literal["uniform"] = "uniform"

    def start(self, slate_size: int) -> SlateRule:
        return SlateRule(1.0, 0)


class _Learner(Spec):
    pool: int = Field(
        100, ge=1, le=1000, description="How many of the recommender's best items it chooses among."
    )
    update_hours: float = Field(6.0, ge=0.25, description="Time between looks at new clicks.")

    def depth(self, slate_size: int) -> int:
        return max(self.pool, slate_size)

    def _ignorant(self, slate_size: int) -> tuple[int, float, Floats, int]:
        return self.depth(slate_size), self.update_hours / 24, np.zeros((2, 1, slate_size)), 0


class Thompson(_Learner):
    """A bandit that ranks items by a draw from the posterior of their click rates."""

    kind: Literal["thompson"] = "thompson"
    draws: int = Field(
        128, ge=2, le=4096, description="Posterior draws at each update. A request gets one."
    )

    def start(self, slate_size: int) -> Bandit:
        return ThompsonBandit(*self._ignorant(slate_size), self.draws)


class Ucb(_Learner):
    """A bandit that ranks items by an upper confidence bound on their click rates."""

    kind: Literal["ucb"] = "ucb"
    exploration: float = Field(
        1.0, ge=0, le=100, description="Scales the bound's width. 0 ranks by the posterior mean."
    )

    def start(self, slate_size: int) -> Bandit:
        return UcbBandit(*self._ignorant(slate_size), self.exploration)


class PythonPolicy(Plugin):
    """Your own class, with `act(requests, ranking, k, luck)` and perhaps `update(log)`."""

    pool: int = Field(
        100, ge=1, le=1000, description="How many of the recommender's best items it is given."
    )
    update_hours: float = Field(24.0, ge=0.25, description="Time between calls of its `update`.")

    def depth(self, slate_size: int) -> int:
        return max(self.pool, slate_size)

    def start(self, slate_size: int) -> CustomPolicy:
        own = self.build()
        if not callable(getattr(own, "act", None)):
            raise InputError(f"{self.label} needs a method act(requests, ranking, k, luck).")
        period = self.update_hours / 24 if hasattr(own, "update") else None
        if approximate := bool(getattr(own, "approximate", False)):
            warn(
                "approximate_propensities",
                f"The propensities of {self.label} are approximate, so off-policy estimates from "
                "its log may be biased. A study's true outcomes do not use them.",
            )
        return CustomPolicy(own, self.label, self.depth(slate_size), period, approximate)


BuiltInPolicy = Greedy | EpsilonGreedy | Softmax | Uniform | Thompson | Ucb


@dataclass(frozen=True)
class CustomPolicy:
    """A user's own policy, checked at every step."""

    own: Any
    label: str
    depth: int
    update_days: float | None
    approximate: bool  # whether the class says that its propensities are

    def learn(self, log: Log) -> Self:
        if self.update_days is None:
            return self
        with blame(f"{self.label}.update"):
            own = deepcopy(self.own)
            own.update(log)
        return replace(self, own=own)

    def act(self, offer: Offer) -> Action:
        n, size, where = len(offer.requests), offer.slate_size, f"{self.label}.act"
        requests, luck = offer.requests[np.arange(n)], offer.luck("pick", self.depth)
        with blame(where):
            result = self.own.act(requests, offer.ranking.copy(), size, luck)
        if not (isinstance(result, tuple) and len(result) == 2):
            raise InputError(f"{where} must return a pair: the slates and their propensities.")
        lists = checked_lists(result[0], where, n, len(offer.eligibility.released))
        with blame(f"Reading the propensities from {where} as numbers"):
            chances = np.asarray(result[1], float)
        if lists.shape[1] > size or chances.shape != lists.shape:
            raise InputError(
                f"{where} returned slates of shape {lists.shape} and propensities of shape "
                f"{chances.shape}. Both must have the shape ({n}, at most {size})."
            )
        shown = lists >= 0
        if (bad := shown & ~offer.eligibility.allows(offer.requests.user, lists)).any():
            self._refuse(
                bad, lists, "which is unreleased, expired or already clicked. Choose from `ranking`"
            )
        if (bad := shown & ~((chances > 0) & (chances <= 1 + 1e-9))).any():
            self._refuse(
                bad, lists, f"with the propensity {chances[bad][0]:g}. It must be above 0, up to 1"
            )
        items, propensity = np.full((n, size), -1, np.int32), np.zeros((n, size))
        items[:, : lists.shape[1]], propensity[:, : lists.shape[1]] = lists, np.minimum(chances, 1)
        return Action(items, np.zeros_like(items), propensity)

    def _refuse(self, bad: Bools, lists: Ints, problem: str) -> NoReturn:
        raise InputError(f"{self.label}.act returned item {lists[bad][0]}, {problem}.")
