"""The family of recommenders, with the wrappers that take any member of it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import product
from math import prod
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, JsonValue, ValidationError, model_validator

from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.core.errors import InputError, suggest
from recsim_eval.core.log import Log
from recsim_eval.core.protocols import Model
from recsim_eval.core.requests import RequestModel, reacts
from recsim_eval.core.spec import KIND_ALONE
from recsim_eval.recommenders.base import Fitter, Recommender
from recsim_eval.recommenders.baselines import ClickRate, Popularity, Random
from recsim_eval.recommenders.content import ContentBased
from recsim_eval.recommenders.debiased import Conversion, D2q, Debiased, TimeSpent
from recsim_eval.recommenders.factorisation import Als, Bpr, RatingModel
from recsim_eval.recommenders.neighbours import Ease, ItemKnn
from recsim_eval.recommenders.outside import Learnt, Oracle, Precomputed, PythonRecommender
from recsim_eval.recommenders.scorers import click_counts
from recsim_eval.recommenders.sessions import Markov, SessionKnn
from recsim_eval.recommenders.wrapping import (
    Edited,
    Reordered,
    capped,
    lister_of,
    marginal_relevance,
    opinion_of,
    relevance_by_rank,
    reordering,
    without,
)

_MOST_VARIANTS = 200


class _Reranker(Recommender):
    base: RecommenderSpec = Field(description="The recommender whose ranking is reordered.")
    pool: int = Field(100, ge=1, le=1000, description="How many of its best items are reordered.")

    def _merit(self, log: Log) -> Callable[[Ints, Floats], Floats]:
        raise NotImplementedError

    def make(self, fitter: Fitter) -> Model:
        base, merit = fitter.fit(self.base), self._merit(fitter.log)
        if not isinstance(base, RequestModel):
            return Reordered.over(base, fitter.log, self.pool, merit)
        lister = reordering(
            lister_of(base),
            self.pool,
            lambda _, pools: merit(pools, relevance_by_rank(pools)),
        )
        return Edited.over(fitter.log, lister, base.reacts)


class Mmr(_Reranker):
    """Maximal marginal relevance (Carbonell and Goldstein, 1998), for a mix of categories."""

    kind: Literal["mmr"] = "mmr"
    diversity: float = Field(0.3, ge=0, le=1, description="0 changes nothing.")
    window: int = Field(9, ge=1, le=1000, description="How many earlier picks are compared.")

    def _merit(self, log: Log) -> Callable[[Ints, Floats], Floats]:
        category = log.catalogue.category
        self.warn_if(not np.ptp(category), "categories that differ", "keeps its base's order")
        return lambda items, relevance: marginal_relevance(
            items, relevance, category, self.diversity, self.window
        )


class Novelty(_Reranker):
    """Trades relevance for items that few have clicked."""

    kind: Literal["novelty"] = "novelty"
    weight: float = Field(0.3, ge=0, le=1, description="0 changes nothing.")

    def _merit(self, log: Log) -> Callable[[Ints, Floats], Floats]:
        popularity = np.log1p(click_counts(log))
        novelty = 1 - popularity / max(popularity.max(), 1e-12)
        return lambda items, relevance: (1 - self.weight) * relevance + self.weight * novelty[items]


class TwoStage(Recommender):
    """Retrieve, then rank: one recommender picks a pool of items, and another orders it."""

    kind: Literal["two_stage"] = "two_stage"
    retrieve: RecommenderSpec = Field(description="The recommender that picks the pool.")
    rank: RecommenderSpec = Field(description="The recommender that orders it.")
    pool: int = Field(100, ge=1, le=1000, description="How many items are retrieved.")

    @model_validator(mode="after")
    def _rules_hold(self) -> Self:
        if any(isinstance(part, Rules) for part in self.rank.parts()):
            raise ValueError("rules within `rank` would not hold. Make two_stage the base of rules")
        return self

    def make(self, fitter: Fitter) -> Model:
        log, retriever, ranker = fitter.log, fitter.fit(self.retrieve), fitter.fit(self.rank)
        lister = reordering(lister_of(retriever), self.pool, opinion_of(ranker, log.n_items))
        return Edited.over(log, lister, reacts(retriever) or reacts(ranker))


class Rules(Recommender):
    """Hard rules on another recommender's lists. A policy's exploration is not bound by them."""

    kind: Literal["rules"] = "rules"
    base: RecommenderSpec = Field(description="The recommender that must obey.")
    never: tuple[str, ...] = Field((), description="The ids of items that are never shown.")
    max_per_category: int | None = Field(
        None, ge=1, le=1000, description="The most items of one category in a slate."
    )
    max_per_creator: int | None = Field(
        None, ge=1, le=1000, description="The most items of one creator in a slate."
    )

    def make(self, fitter: Fitter) -> Model:
        log, base = fitter.log, fitter.fit(self.base)
        ids, lister = log.item_ids.astype(str), lister_of(base)
        for unknown in np.setdiff1d(self.never, ids).tolist():
            raise InputError(f'never: there is no item "{unknown}". {suggest(unknown, ids)}')
        caps = []
        if self.max_per_category:
            if np.ptp(log.catalogue.category) == 0:
                raise InputError(
                    "max_per_category needs categories, and these items have none, or all the "
                    "same. Give a table of items with a category column."
                )
            caps.append((log.catalogue.category, self.max_per_category))
        if self.max_per_creator:
            if (creator := log.catalogue.creator) is None:
                raise InputError(
                    "max_per_creator needs creators, and these items have none. Turn on "
                    "world.creators, or give a table of items with a creator column."
                )
            # Items whose creators are unknown are not taken for one creator's.
            own = np.where(creator < 0, -1 - np.arange(log.n_items), creator)
            caps.append((own, self.max_per_creator))
        lister = capped(lister, caps) if caps else lister
        # A click frees a place under a cap, so a capped list is made afresh at each request.
        reacting = reacts(base) or bool(caps)
        return Edited.over(log, without(lister, np.isin(ids, self.never)), reacting)


class Tuned(Recommender):
    """The best settings of a grid, by a validation split inside the training period."""

    kind: Literal["tuned"] = "tuned"
    base: RecommenderSpec = Field(description="The recommender, with the settings that stay fixed.")
    grid: dict[str, Annotated[list[JsonValue], Field(min_length=1)]] = Field(
        min_length=1, description="Its settings, dotted if nested, and the values to try."
    )
    by: str = Field("ndcg@10", description="An offline metric or an estimator.")

    @model_validator(mode="after")
    def _every_variant_is_valid(self) -> Self:
        self.variants()
        return self

    def variants(self) -> list[Variant]:
        return _variants(self.base, self.grid)

    def parts(self) -> list[Recommender]:
        return [self, *(part for one in self.variants() for part in one.spec.parts())]

    def make(self, fitter: Fitter) -> Model:
        raise InputError(
            "tuned can only be a candidate. Run it as one, and deploy the settings that the "
            "table `tuning` says it chose."
        )


class Variant(NamedTuple):
    settings: dict[str, Any]
    spec: Recommender


def _variants(base: Recommender, grid: Mapping[str, Sequence[Any]]) -> list[Variant]:
    """The last key changes fastest. A bad key or value is a ValueError that names it."""
    if (size := prod(map(len, grid.values()))) > _MOST_VARIANTS:
        raise ValueError(f"the grid has {size:,} combinations. Keep it to {_MOST_VARIANTS}")
    for key, values in grid.items():
        if len({repr(value) for value in values}) < len(values):
            raise ValueError(f"grid.{key} has a value twice")
    found = []
    for values in product(*grid.values()):
        settings, spec = dict(zip(grid, values, strict=True)), base
        for key, value in settings.items():
            try:
                spec = _with(spec, key.split("."), value)
            except ValidationError as error:
                problem = error.errors()[0]["msg"].removeprefix("Value error, ")
                problem = problem.replace("Input should", "It must")
                raise ValueError(f"grid.{key} cannot be {value!r}. {problem}") from None
        found.append(Variant(settings, spec))
    return found


def _with(owner: Any, keys: list[str], value: Any) -> Any:
    if not keys:
        if isinstance(value, bool) and type(owner) in (int, float):
            raise ValueError(f"the grid has {str(value).lower()} where a number belongs")
        return value
    key, *rest = keys
    if not isinstance(owner, Recommender):  # the `params` of a user's class
        given = owner if isinstance(owner, dict) else {}
        return {**given, key: _with(given.get(key) if rest else None, rest, value)}
    known = [name for name in type(owner).model_fields if name != "kind"]
    if key not in known:
        hint = f"Did you mean params.{key}?" if "params" in known else suggest(key, known)
        raise ValueError(f'the grid\'s "{key}" is not a setting of {owner.kind}. {hint}')
    return type(owner).model_validate({**dict(owner), key: _with(getattr(owner, key), rest, value)})


AnyRecommender = (
    Random | Popularity | ClickRate | ItemKnn | Ease | Als | Bpr | Debiased | Conversion
    | TimeSpent | D2q | RatingModel | Markov | SessionKnn | ContentBased | Mmr | Novelty | TwoStage
    | Rules | Tuned | Oracle | PythonRecommender | Precomputed | Learnt
)  # fmt: skip
RecommenderSpec = Annotated[Annotated[AnyRecommender, Field(discriminator="kind")], KIND_ALONE]
