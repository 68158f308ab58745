"""The family of recommenders, with the re-rankers that wrap any member of it."""

from __future__ import annotations

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from recsim_eval.core.protocols import Scorer
from recsim_eval.core.spec import KIND_ALONE
from recsim_eval.recommenders.base import Fitter, Recommender
from recsim_eval.recommenders.baselines import ClickRate, Popularity, Random
from recsim_eval.recommenders.bpr import Bpr
from recsim_eval.recommenders.debiased import Conversion, Debiased
from recsim_eval.recommenders.factorisation import Als
from recsim_eval.recommenders.neighbours import Ease, ItemKnn
from recsim_eval.recommenders.outside import Learnt, Oracle, Precomputed, PythonRecommender
from recsim_eval.recommenders.ratings import RatingModel
from recsim_eval.recommenders.scorers import click_counts
from recsim_eval.recommenders.sessions import Markov, SessionKnn


class _Reranker(Recommender):
    base: RecommenderSpec = Field(description="The recommender whose ranking is reordered.")
    pool: int = Field(100, ge=1, le=1000, description="How many of its best items are reordered.")

    @property
    def role(self) -> str:
        return self.base.role

    def parts(self) -> list[Recommender]:
        return [self, *self.base.parts()]


class Mmr(_Reranker):
    """Maximal marginal relevance: trades relevance for a mix of categories."""

    kind: Literal["mmr"] = "mmr"
    diversity: float = Field(0.3, ge=0, le=1, description="0 changes nothing.")
    window: int = Field(9, ge=1, le=1000, description="How many earlier picks are compared.")

    def make(self, fitter: Fitter) -> Scorer:
        from recsim_eval.recommenders.reordering import Reordered, marginal_relevance

        category = fitter.log.catalogue.category
        return Reordered.over(
            fitter.fit_scorer(self.base, self.kind),
            fitter.log,
            self.pool,
            lambda items, relevance: marginal_relevance(
                items, relevance, category, self.diversity, self.window
            ),
        )


class Novelty(_Reranker):
    """Trades relevance for items that few have clicked."""

    kind: Literal["novelty"] = "novelty"
    weight: float = Field(0.3, ge=0, le=1, description="0 changes nothing.")

    def make(self, fitter: Fitter) -> Scorer:
        from recsim_eval.recommenders.reordering import Reordered

        fame = np.log1p(click_counts(fitter.log))
        novelty = 1 - fame / max(fame.max(), 1e-12)
        return Reordered.over(
            fitter.fit_scorer(self.base, self.kind),
            fitter.log,
            self.pool,
            lambda items, relevance: (1 - self.weight) * relevance + self.weight * novelty[items],
        )


AnyRecommender = (
    Random | Popularity | ClickRate | ItemKnn | Ease | Als | Bpr | Debiased | Conversion
    | RatingModel | Markov | SessionKnn | Mmr | Novelty
    | Oracle | PythonRecommender | Precomputed | Learnt
)  # fmt: skip
RecommenderSpec = Annotated[Annotated[AnyRecommender, Field(discriminator="kind")], KIND_ALONE]
