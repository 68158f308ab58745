"""What a model and a policy are, and what passes around the serving loop in a wave."""

from __future__ import annotations

from typing import NamedTuple, Protocol, Self, runtime_checkable

import numpy as np

from recsim_eval.core.arrays import Bools, Floats, Ints
from recsim_eval.core.history import Eligibility
from recsim_eval.core.log import Log
from recsim_eval.core.requests import RequestModel, Requests
from recsim_eval.core.stream import Stream


class Offer(NamedTuple):
    """What a policy may choose from."""

    requests: Requests
    slate_size: int
    ranking: Ints  # the model's best eligible items, padded with -1
    rival: Ints  # the same from a second model, when two are interleaved
    eligibility: Eligibility
    stream: Stream

    def luck(self, name: str, n: int) -> Floats:
        """n uniform numbers for each request, which do not depend on the rest of the batch."""
        requests = self.requests
        keys = (key[:, None] for key in (requests.user, requests.session, requests.step))
        return self.stream.child(name).uniform(*keys, np.arange(n))


class Action(NamedTuple):
    """A policy's slates."""

    items: Ints  # (requests, slate_size), padded with -1 at the end
    team: Ints  # in a team draft, 1 for the model's items and -1 for the rival's; else 0
    propensity: Floats | None = None  # of each item at its rank, unless a `SlateRule` implies it


class Reactions(NamedTuple):
    """What users did at each rank. The last four are set only where there is a click."""

    examined: Bools  # hidden
    pleased: Bools  # hidden
    clicked: Bools
    rating: Floats
    conversion_time: Floats
    revenue: Floats
    time_spent: Floats  # seconds; 0 in a world without it

    @classmethod
    def blank(cls, rows: int, slate_size: int) -> Self:
        return cls(*np.zeros((3, rows, slate_size), bool), *np.zeros((4, rows, slate_size)))


class Sales(NamedTuple):
    """Purchases that followed no click, with an entry for each."""

    user: Ints
    time: Floats
    revenue: Floats


class Scorer(Protocol):
    """A model with fixed scores. `core.ranking` turns them into its top k."""

    def score(self, users: Ints) -> Floats:
        """(users,) -> (users, n_items); higher is better. Changes nothing."""


Model = RequestModel | Scorer


@runtime_checkable
class RatingPredictor(Protocol):
    def predict(self, users: Ints, items: Ints) -> Floats:
        """The predicted rating of each (user, item) pair."""


class Policy(Protocol):
    """Turns rankings into slates. It never changes, so forks can share it."""

    @property
    def depth(self) -> int:
        """How much of the model's ranking it needs."""

    @property
    def update_days(self) -> float | None:
        """How often it learns, if it does."""

    def act(self, offer: Offer) -> Action: ...

    def learn(self, log: Log) -> Policy:
        """The policy that it becomes on seeing the traffic since it last learnt."""
