"""Prepares a study's test period, and its fitted models, for the scorecard."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import nan
from typing import Any, NamedTuple, Self, cast

import numpy as np

from recsim_eval.core.arrays import Bools, Floats, Ints
from recsim_eval.core.estimate import Estimate
from recsim_eval.core.history import ItemSets
from recsim_eval.core.log import Log, least_pleasing
from recsim_eval.core.protocols import Model, RatingPredictor, Scorer
from recsim_eval.core.ranking import (
    DENSE_ITEMS,
    among,
    score_pairs,
    top_by_scoring,
    top_items,
    user_blocks,
)
from recsim_eval.core.replay import Replay
from recsim_eval.core.stream import Stream
from recsim_eval.offline.conventions import Conventions
from recsim_eval.offline.formulas import ndcg, recall
from recsim_eval.offline.negatives import Negatives
from recsim_eval.offline.registry import METRICS, CustomMetric
from recsim_eval.offline.scorecard import Scorecard, at_cutoffs, user_mean
from recsim_eval.offline.spec import MetricSettings
from recsim_eval.offline.splits import Split
from recsim_eval.offline.system import (
    Distance,
    HeldOutRatings,
    Holdout,
    Judgements,
    System,
    places,
    share,
)


class Ranked(NamedTuple):
    """All that the metrics need of a model."""

    lists: Ints  # (every user or judged request, the largest k), padded with -1
    sampled_ranks: Ints | None  # per clicked pair of the test period
    predictions: Floats | None  # per rated click of the test period
    rated_ranks: Ints | None = None  # per clicked pair, among its user's


class Newcomers(NamedTuple):
    users: Bools
    items: Bools

    @classmethod
    def after(cls, train: Log) -> Self:
        """Those that have no row in it, clicked or not."""
        users, items = np.ones(train.n_users, bool), np.ones(train.n_items, bool)
        users[train.slates.user], items[train.rows.item] = False, False
        return cls(users, items)


class Scoreboard:
    """Does the work that all candidates share once. Scoring one leaves no trace on the next."""

    judged_per = "user"

    def __init__(self, split: Split, settings: MetricSettings, stream: Stream) -> None:
        self._split = train, test = split
        self._k, self._depth = settings.k, min(max(settings.k), test.n_items)
        self._shape = (test.n_users, test.n_items)
        self._holdout = holdout = _holdout(split, settings)
        self._ratings = holdout.ratings
        self._visitors = np.bincount(test.slates.user, minlength=test.n_users) > 0
        self._rule = (holdout.eligible, ItemSets.barred_by(train))
        self._negatives = Negatives(
            holdout.answers, *self._rule, settings.sampled_negatives, stream.child("negatives")
        )
        own = [CustomMetric.from_plugin(*entry) for entry in settings.metrics.items()]
        for custom in own:
            custom.fit(train)
        metrics = (METRICS | {custom.record.name: custom.record for custom in own}).values()
        self._metrics = sorted(metrics, key=lambda metric: not metric.takes_k)

    def rank(self, model: Model) -> Ranked:
        predictions = self._predictions(model)
        scorer = (
            among(cast(Scorer, model), self._holdout.eligible) if hasattr(model, "score") else None
        )
        rated = None if scorer is None else self._ranks_among_rated(scorer)
        if scorer is not None and self._shape[1] <= DENSE_ITEMS:
            return Ranked(*self._rank_in_one_pass(scorer), predictions, rated)
        lists = top_items(model, np.arange(self._shape[0]), self._depth, *self._rule)
        sampled = None if scorer is None else self._negatives.ranks_among_drawn(scorer)
        return Ranked(lists, sampled, predictions, rated)

    def score(self, ranked: Ranked) -> dict[str, Estimate]:
        """Every metric. Rating errors need predictions, and sampled metrics need scores."""
        system = self._system(ranked, self._holdout.answers)
        everyone = system.served | system.scored
        found = Scorecard(system, at_cutoffs(self._metrics, self._k)).estimates(everyone)
        return {label: estimate for label, (estimate, _) in found.items()}

    def ndcg_by_user(self, lists: Ints, k: int) -> Floats:
        """Of (users, k) lists, for each user who clicked in the test period."""
        system = self._system(Ranked(lists, None, None), self._holdout.answers)
        return np.asarray(ndcg(system, k)[system.scored])

    def cold_start(self, ranked: Ranked) -> list[dict[str, Any]]:
        """Accuracy on the clicks of new and known users, and on those of new and known items."""
        return cold_start(self._system(ranked, self._holdout.answers), self._newcomers, self._k)

    def accuracy(
        self, ranked: Mapping[str, Ranked], users: Ints, items: Ints
    ) -> dict[str, dict[str, float]]:
        """The plain binary metrics of each model's lists, against other clicks."""
        answers = Judgements.of_clicks(users, items, self._shape)
        return {name: self._plain(self._system(own, answers)) for name, own in ranked.items()}

    def lower_is_better(self, name: str) -> bool:
        base = name.partition("@")[0]
        return any(metric.name == base and metric.lower_is_better for metric in self._metrics)

    def _plain(self, system: System) -> dict[str, float]:
        plain = [metric for metric in METRICS.values() if metric.needs is None]
        found = Scorecard(system, at_cutoffs(plain, self._k)).estimates(system.scored)
        return {label: estimate.value for label, (estimate, _) in found.items()}

    @cached_property
    def _newcomers(self) -> Newcomers:
        return Newcomers.after(self._split.train)

    def _predictions(self, model: Model) -> Floats | None:
        if isinstance(model, RatingPredictor) and len(self._ratings.value):
            return np.asarray(model.predict(self._ratings.user, self._ratings.item), float)
        return None

    def _ranks_among_rated(self, scorer: Scorer) -> Ints | None:
        if (likes := self._holdout.likes) is None:
            return None
        scores, ranks = score_pairs(scorer, likes.user, likes.item), places(likes.user)
        ranks[np.lexsort((-scores, likes.user))] = ranks.copy()
        return ranks

    def _rank_in_one_pass(self, scorer: Scorer) -> tuple[Ints, Ints]:
        """The lists and the sampled ranks, from a score for every item."""
        users = np.arange(self._shape[0])
        lists, above = np.empty((len(users), self._depth), np.int32), []
        for block in user_blocks(*self._shape):
            scores = scorer.score(users[block])
            lists[block] = top_by_scoring(scorer, users[block], self._depth, *self._rule, scores)
            above.append(self._negatives.share_above(scores, block.start))
        return lists, self._negatives.ranks_from_shares(np.concatenate(above), max(self._k))

    def _system(self, ranked: Ranked, answers: Judgements) -> System:
        return System(
            self._holdout,
            answers,
            find=answers.finder(answers.ranks_in(ranked.lists)),
            top=lambda k: ranked.lists[:, :k],
            lengths=(ranked.lists >= 0).sum(axis=1),
            scored=answers.n_relevant > 0,
            served=self._visitors,
            predictions=ranked.predictions,
            sampled_ranks=ranked.sampled_ranks,
            rated_ranks=ranked.rated_ranks,
        )


def _holdout(split: Split, settings: MetricSettings) -> Holdout:
    train, test = split
    shape, clicks, rating = (test.n_users, test.n_items), test.clicks, test.responses.rating
    graded = Judgements.of_clicks(clicks.user, clicks.item, shape, gains_of(test))
    live, rated = test.catalogue.live_during(test.start, test.end), ~np.isnan(rating)
    timed = None
    if test.time_spent is not None:
        timed = Judgements.of_time_spent(clicks.user, clicks.item, shape, test.time_spent)
    return Holdout(
        answers=graded.with_gains(np.ones(len(graded.user))),
        graded=graded,
        ratings=HeldOutRatings(clicks.user[rated], clicks.item[rated], rating[rated]),
        history=Judgements.of_clicks(train.clicks.user, train.clicks.item, shape),
        catalogue=live,
        item_ids=np.arange(test.n_items),
        distance=_category_distance(test.catalogue.category),
        eligible=live,
        priority=-np.arange(test.n_items),
        conventions=Conventions(seen="remove" if train.exclude_clicked else "keep"),
        popularity_power=settings.popularity_power,
        n_strata=settings.strata,
        likes=_likes(split),
        time_spent=timed,
    )


def _category_distance(category: Ints) -> Distance:
    """1 between categories. A catalogue that has only one says nothing about distance."""
    if np.ptp(category) == 0:
        return lambda items, _: np.full(items.shape, nan)
    return lambda items, others: category.take(items) != category.take(others)


def _likes(split: Split) -> Judgements | None:
    test, rating = split.test, split.test.responses.rating
    if len(rating) < len(test) or np.isnan(rating).any():
        return None
    levels = np.unique(np.append(split.train.responses.rating, rating))
    if len(levels := levels[~np.isnan(levels)]) < 2:
        return None
    liked = (rating >= least_pleasing(levels)).astype(float)
    pairs = Judgements.of_clicks(
        test.clicks.user, test.clicks.item, (test.n_users, test.n_items), liked
    )
    return pairs.with_gains(pairs.gain)


def gains_of(log: Log) -> Floats:
    return np.select([log.converted, log.responses.rating >= 4], [3.0, 2.0], 1.0)


class RequestScoreboard(Scoreboard):
    """Judges a list for each request that led to a click, made with the history known by then.

    The right answers of a request are the clicks on its own slate.
    Metrics of the lists themselves take one list a user, clicked or not: that of their first
    request. The sampled metrics need scores, which not every candidate has, so none gets them.
    """

    judged_per = "request"

    def __init__(self, split: Split, settings: MetricSettings, stream: Stream) -> None:
        super().__init__(split, settings, stream)
        train, test = split
        visitors, firsts = np.unique(test.slates.user, return_index=True)
        self._replay = replay = Replay(train, test, np.union1d(test.clicks.slate, firsts))
        self._visitors = np.isin(replay.asked, firsts)
        graded, per_user = _answers(replay, gains_of(test)), self._holdout
        time = test.time_spent
        timed = None if time is None else _answers(replay, time, Judgements.of_time_spent)
        first_of_rater = firsts[np.searchsorted(visitors, per_user.ratings.user)]
        self._holdout = replace(
            per_user,
            answers=graded.with_gains(np.ones(len(graded.user))),
            graded=graded,
            time_spent=timed,
            ratings=per_user.ratings._replace(user=np.searchsorted(replay.asked, first_of_rater)),
            user_of=test.slates.user[replay.asked],
            popular_lists=replay.lists(_ByAudience(per_user.audience.astype(float)), self._depth),
        )

    def rank(self, model: Model) -> Ranked:
        return Ranked(self._replay.lists(model, self._depth), None, self._predictions(model))

    def accuracy_in(
        self, replay: Replay, models: Mapping[str, Model]
    ) -> dict[str, dict[str, float]]:
        """Each model's plain binary metrics, on the requests and clicks of another log."""
        answers = _answers(replay, np.ones(len(replay.log.clicks.row)))
        holdout = replace(self._holdout, user_of=replay.log.slates.user[replay.asked])
        found = {}
        for name, model in models.items():
            system = self._system(Ranked(replay.lists(model, self._depth), None, None), answers)
            found[name] = self._plain(replace(system, holdout=holdout))
        return found


def _answers(
    replay: Replay, gains: Floats, of: Callable[..., Judgements] = Judgements.of_clicks
) -> Judgements:
    clicks, shape = replay.log.clicks, (len(replay.asked), replay.log.n_items)
    kept = np.isin(clicks.slate, replay.asked)
    request = np.searchsorted(replay.asked, clicks.slate[kept])
    return of(request, clicks.item[kept], shape, gains[kept])


@dataclass(frozen=True)
class _ByAudience:
    audience: Floats

    def score(self, users: Ints) -> Floats:
        return np.tile(self.audience, (len(users), 1))


def cold_start(system: System, new: Newcomers, cutoffs: Sequence[int]) -> list[dict[str, Any]]:
    """A record for each group and metric. Users, or items, are left out if none is new."""
    answers, user_of = system.answers, system.holdout.user_of
    owner = np.arange(answers.n_users) if user_of is None else user_of
    groups: dict[str, tuple[Bools, Bools | None]] = {}
    if (by_new_user := new.users[owner[answers.user]]).any():
        groups |= {"new_users": (by_new_user, None), "known_users": (~by_new_user, None)}
    if (new.items & system.holdout.catalogue).any():
        for group, items in (("new_items", new.items), ("known_items", ~new.items)):
            groups[group] = items[answers.item], items
    return [
        {"group": group, "metric": label}
        | user_mean(values[counted], 0, 1, system.holdout.users_of(counted))._asdict()
        | {"users": int(np.count_nonzero(np.bincount(owner[counted]))), "clicks": int(pairs.sum())}
        for group, (pairs, members) in groups.items()
        for label, values, counted in _measures(system, pairs, members, cutoffs)
    ]


def _measures(
    system: System, pairs: Bools, items: Bools | None, cutoffs: Sequence[int]
) -> Iterator[tuple[str, Floats, Bools]]:
    """With only these pairs as the right answers: a label, a value per list, and which count."""
    own = system.against(system.answers.with_gains(pairs.astype(float)))
    for k in cutoffs:
        for name, metric in (("ndcg", ndcg), ("recall", recall)):
            yield f"{name}@{k}", metric(own, k), own.answers.n_relevant > 0
        if items is not None:
            by_rank, length = system.top(k).T.copy(), np.minimum(system.lengths, k)
            listed = np.append(items, False).take(by_rank).sum(axis=0)
            yield f"list_share@{k}", share(listed, length), system.served & (length > 0)
