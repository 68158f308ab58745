"""One posterior draw of a twin, as a world's people, and the log that they make by themselves."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import expit, logit

from recsim_eval.behaviour.twin.choices import (
    SEARCH_LENGTHS,
    WAYS,
    Simulated,
    choose_again,
    weights_in_life,
)
from recsim_eval.behaviour.twin.parts import (
    Covariates,
    PairEvidence,
    Topics,
    Utility,
    VisitRates,
    is_among,
    products,
)
from recsim_eval.core.arrays import Bools, Floats, Ints
from recsim_eval.core.log import Log, Responses, blank_log
from recsim_eval.core.stream import Stream
from recsim_eval.worlds.population import People, draw_arrivals
from recsim_eval.worlds.responses import LogOdds, Unchanging
from recsim_eval.worlds.spec import Matrix, Twin, WorldSpec
from recsim_eval.worlds.twin.folder import COVARIATES, StoredTwin

_AS_IN_A_MATRIX = Matrix(path="")


@dataclass(frozen=True)
class _Part:
    """A fitted utility, with an effect for each pair that is the same at every impression."""

    utility: Utility
    covariates: Covariates
    pair_effects: Stream

    def expected(self, users: Ints, items: Ints) -> Floats:
        return self.utility.of(self.covariates, users, items)

    def lasting(self, users: Ints, items: Ints) -> Floats:
        return np.asarray(
            self.expected(users, items) + logit(self.pair_effects.uniform(users, items))
        )


@dataclass(frozen=True)
class _Choosers:
    """People whose real log holds only what they chose."""

    stored: StoredTwin
    topics: Topics
    copying: Floats
    stream: Stream

    @cached_property
    def simulated(self) -> Simulated:
        rng = self.stream.child("choices").generator()
        return choose_again(self.stored.choices, self.topics, self.copying, rng, SEARCH_LENGTHS)

    @cached_property
    def _weights(self) -> Floats:
        """Of the items that are still being chosen as the log ends."""
        choices = self.stored.choices
        weights = weights_in_life(choices, self.topics) * (choices.lifespan[:, 1:] == 1)
        share = SEARCH_LENGTHS * (1 - self.simulated.copied) / (weights.sum(axis=0) + 1e-30)
        return np.asarray(weights * share, np.float32)

    @cached_property
    def _particular_likes(self) -> Ints:
        """The pairs that a longer search would copy, and those that it would come back to."""
        choices, rng = self.stored.choices, self.stream.child("repeats").generator()
        repeats = len(choices.of_click) / len(choices.item) - 1
        again = rng.poisson(SEARCH_LENGTHS * repeats, len(choices.item)) > 0
        own = choices.user.astype(np.int64) * choices.n_items + self.simulated.item
        return np.union1d(self.simulated.also_liked, own[again])

    def would_choose(self, users: Ints, items: Ints) -> Bools:
        """In a search that is SEARCH_LENGTHS times as long as their history."""
        chance = -np.expm1(-products(self.topics.mix, self._weights, users, items))
        pairs = users.astype(np.int64) * len(self._weights) + items
        by_topic = self.stream.child("picks").uniform(users, items) < chance
        return np.asarray(by_topic | is_among(pairs, self._particular_likes))


@dataclass(frozen=True)
class TwinResponses(Unchanging):
    """A part that the log could not teach is None, and the config's rate stands in for it."""

    spec: WorldSpec
    stored: StoredTwin
    choosers: _Choosers | None
    evidence: PairEvidence | None
    attraction: _Part | None
    satisfaction: _Part | None
    conversion: _Part | None
    time_spent: _Part | None

    @classmethod
    def draw(cls, spec: WorldSpec, twin: Twin, stream: Stream) -> Self:
        stored, stream = StoredTwin.open(twin.location), stream.child("twin")
        about, choosers = stored.about, None
        draw = int(stream.generator().integers(about.draws))

        def part(name: str, record: str) -> _Part | None:
            if record not in about.records:
                return None
            covariates = stored.part(COVARIATES[name], Covariates)
            return _Part(stored.part(f"{name}.{draw}", Utility), covariates, stream.child(name))

        if "showings" not in about.records:
            copying = np.array(about.copying[draw]) if about.copying else np.zeros(WAYS)
            choosers = _Choosers(stored, stored.part(f"interests.{draw}", Topics), copying, stream)
        return cls(
            spec,
            stored,
            choosers,
            stored.part("evidence", PairEvidence) if about.pair_evidence else None,
            part("attraction", "showings"),
            part("satisfaction", "ratings"),
            part("conversion", "conversion"),
            part("time_spent", "time_spent"),
        )

    def log_odds(self, users: Ints, items: Ints) -> LogOdds:
        pairs = np.repeat(users, items.shape[1]), np.maximum(items, 0).ravel()
        odds, spec = LogOdds.blank((items.size,)), self.spec
        odds.satisfaction[:] = logit(spec.satisfaction.rate)
        odds.conversion[:] = logit(spec.conversions.rate)
        if self.satisfaction:
            odds.rating[:] = self.ratings(*pairs)
            pleased = odds.rating >= (self.stored.about.pleased_from or 0)
            odds.satisfaction[:] = np.where(pleased, np.inf, -np.inf)
        if self.conversion:
            odds.conversion[:] = self.conversion.expected(*pairs)
        if self.time_spent:
            odds.seconds[:] = np.exp(self.time_spent.expected(*pairs))
        liked, chances = self._liked(*pairs, odds.satisfaction > 0)
        odds.click[:] = np.where(liked, *logit(chances))
        return LogOdds._make(values.reshape(items.shape) for values in odds)

    def ratings(self, users: Ints, items: Ints) -> Floats:
        if not self.satisfaction:
            return np.full(len(users), np.nan)
        cuts, utility = self.satisfaction.utility.shape, self.satisfaction.lasting(users, items)
        return np.array(self.stored.about.levels)[np.searchsorted(cuts, utility)]

    def _liked(self, users: Ints, items: Ints, pleased: Bools) -> tuple[Bools, Floats]:
        """Whether each pair is a lasting like, and the chances of a click with one and without."""
        if self.attraction:
            utility = self.attraction.lasting(users, items)
            if self.evidence:
                utility += self.evidence.of(
                    users.astype(np.int64) * self.stored.about.items + items
                )
            return utility > 0, self.attraction.utility.shape[:2]
        assumed = np.array([_AS_IN_A_MATRIX.click_if_liked, _AS_IN_A_MATRIX.click_otherwise])
        assert self.choosers is not None
        assert self.spec.twin is not None
        if self.satisfaction and self.spec.twin.clicks_follow == "ratings":
            return pleased, assumed
        return self.choosers.would_choose(users, items), assumed


def twin_people(spec: WorldSpec, twin: Twin, stream: Stream) -> People:
    responses = TwinResponses.draw(spec, twin, stream)
    real, users = responses.stored.log, stream.child("users")
    known = replace(
        blank_log(real.user_ids, real.item_ids, real.catalogue),
        user_features=real.user_features,
        item_features=real.item_features,
    )
    activity = users.child("shape").generator().gamma(*responses.stored.part("pace", VisitRates))
    visits_per_day = spec.visits.per_day * np.maximum(activity, 1e-9)
    return People(known, visits_per_day, draw_arrivals(spec, users), responses)


def self_selected_log(spec: WorldSpec, source: Twin, days: float, stream: Stream) -> Log:
    """The log that a twin's people make by themselves, where no recommender made the real one.

    A real click that repeats an earlier one repeats it here too. `stream` is the one that the
    world's people were drawn with.
    """
    twin, rng = TwinResponses.draw(spec, source, stream), stream.child("choices").generator()
    assert twin.choosers is not None
    real, users = twin.stored.log, twin.stored.log.clicks.user
    items = twin.choosers.simulated.item[twin.stored.choices.of_click]
    if "times" not in twin.stored.about.records:  # the real rows were put in a random order too
        items[np.argsort(users, kind="stable")] = items[np.lexsort((rng.random(len(users)), users))]
    time = real.slates.time * (days / real.end)
    chance = (
        expit(twin.conversion.expected(users, items)) if twin.conversion else spec.conversions.rate
    )
    converts = rng.random(len(users)) < chance
    responses = Responses(
        np.where(np.isnan(real.responses.rating), np.nan, twin.ratings(users, items)),
        np.where(converts, time[real.clicks.slate], np.nan),
        np.where(converts, np.nan_to_num(real.catalogue.price, nan=1.0)[items], 0.0),
    )
    seconds = None
    if twin.time_spent:
        deviation = twin.time_spent.utility.shape[0]
        seconds = rng.lognormal(
            twin.time_spent.expected(users, items) - deviation**2 / 2, deviation
        )
    return replace(
        real,
        slates=real.slates._replace(time=time, id=np.arange(real.n_slates)),
        rows=real.rows._replace(item=items),
        responses=responses,
        end=float(days),
        context={},
        time_spent=seconds,
    )
