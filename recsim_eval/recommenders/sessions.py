"""Recommenders that react to the latest clicks."""

from typing import Any, Literal

import numpy as np
from pydantic import Field

from recsim_eval.core.log import Log
from recsim_eval.core.notices import warn
from recsim_eval.core.protocols import RequestModel
from recsim_eval.core.requests import RECENT_CLICKS, next_requests, sessions
from recsim_eval.recommenders.base import Recommender
from recsim_eval.recommenders.scorers import click_counts

_FEW_CLICKS = 100  # as in a short warm-up, from which no model learns much


class Markov(Recommender):
    """What is most often clicked after the user's last click."""

    kind: Literal["markov"] = "markov"
    steps: int = Field(
        1, ge=1, le=50, description="Also count clicks up to this far apart, at 1 / their distance."
    )
    within_sessions: bool = Field(False, description="Count only pairs from one session.")
    smoothing: float = Field(
        20.0, ge=0, description="Weight of popularity among an item's followers, in clicks."
    )

    def fit(self, log: Log, rng: np.random.Generator) -> RequestModel:
        from scipy.sparse import csr_matrix

        from recsim_eval.recommenders.sequences import Followers

        order = np.argsort(log.clicks.user, kind="stable")
        user, item = log.clicks.user[order], log.clicks.item[order]
        session = sessions(log.slates, log.missing)[log.clicks.slate[order]] * self.within_sessions
        pairs: Any = csr_matrix((log.n_items, log.n_items))
        for gap in range(1, self.steps + 1):
            same = (user[gap:] == user[:-gap]) & (session[gap:] == session[:-gap])
            cells = item[:-gap][same], item[gap:][same]
            pairs += csr_matrix((np.full(same.sum(), 1 / gap), cells), pairs.shape)
        return Followers.of(pairs, click_counts(log), self.smoothing, next_requests(log))


class SessionKnn(Recommender):
    """What was clicked in the past sessions that are most like the user's latest clicks."""

    kind: Literal["session_knn"] = "session_knn"
    clicks: int = Field(
        5, ge=1, le=RECENT_CLICKS, description="Latest clicks compared. The nth weighs 1 / n."
    )
    neighbours: int = Field(100, ge=1, le=10_000, description="Sessions that vote.")
    sample: int = Field(
        200, ge=1, le=100_000, description="For each click, the latest sessions that are searched."
    )

    def fit(self, log: Log, rng: np.random.Generator) -> RequestModel:
        from recsim_eval.recommenders.sequences import SimilarSessions

        model = SimilarSessions.of(log, self.clicks, self.neighbours, self.sample)
        if len(log.clicks.row) > _FEW_CLICKS and not len(model.items_of.column):
            warn(
                "no_sessions",
                "No session in session_knn's training data has clicks on two items, so it ranks by "
                "popularity alone. markov can learn across sessions.",
            )
        return model
