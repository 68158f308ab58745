"""Every offline metric of a fitted model, on the test period of a log."""

from typing import NamedTuple

import numpy as np

from recsim_eval.core.arrays import Array, Floats, Ints
from recsim_eval.core.estimate import Estimate
from recsim_eval.core.log import Log
from recsim_eval.core.protocols import RatingPredictor, Scorer
from recsim_eval.core.ranking import ItemSets, top_of_scores, user_blocks
from recsim_eval.core.stream import Stream
from recsim_eval.offline import beyond
from recsim_eval.offline.accuracy import ACCURACY, dcg, ndcg, precision
from recsim_eval.offline.custom import CustomMetric
from recsim_eval.offline.debiased import STRATIFIED, WEIGHTED, PopularityCorrection
from recsim_eval.offline.hits import Judgements
from recsim_eval.offline.intervals import defined_mean, rating_errors, user_mean
from recsim_eval.offline.sampled import Negatives, sampled_metrics, share_above
from recsim_eval.offline.spec import MetricSettings
from recsim_eval.offline.splits import Split

LOWER_IS_BETTER = frozenset({"gini", "rmse", "mae"})


class Ranked(NamedTuple):
    """All that the metrics need of a model."""

    lists: Ints  # (every user, the largest k), padded with -1
    sampled_ranks: Ints  # per clicked pair of the test period
    predictions: Floats | None  # per rated click of the test period


def _gains(log: Log) -> Floats:
    return np.select([log.converted, log.responses.rating >= 4], [3.0, 2.0], 1.0)


class Scoreboard:
    """Does the work that all candidates share once. Scoring one leaves no trace on the next."""

    def __init__(self, split: Split, settings: MetricSettings, stream: Stream) -> None:
        train, test = split
        self._k, self._depth = settings.k, min(max(settings.k), test.n_items)
        self._shape = (test.n_users, test.n_items)
        self._allowed = test.catalogue.release_time < test.end
        self._barred = ItemSets.barred_by(train)
        self._category = test.catalogue.category

        clicks = test.clicks
        self._graded = Judgements.of_clicks(clicks.user, clicks.item, self._shape, _gains(test))
        self._answers = self._graded.with_gains(np.ones(len(self._graded.user)))
        self._clickers = np.flatnonzero(self._answers.n_relevant)
        self._visitors = np.unique(test.slates.user)
        rated = ~np.isnan(test.responses.rating)
        self._rated = (clicks.user[rated], clicks.item[rated])
        self._ratings = test.responses.rating[rated]

        history = Judgements.of_clicks(train.clicks.user, train.clicks.item, self._shape)
        audience = np.bincount(history.item, minlength=test.n_items)
        self._surprisal = beyond.surprisal(audience, int(np.count_nonzero(history.n_relevant)))
        popular = np.argsort(-audience, kind="stable")
        self._popular_ranks = beyond.popular_ranks(
            self._answers,
            popular[self._allowed[popular]],
            history if train.exclude_clicked else None,
        )
        self._correction = PopularityCorrection(
            self._answers,
            audience + np.bincount(self._answers.item, minlength=test.n_items),
            settings.popularity_power,
            settings.strata,
        )
        self._negatives = Negatives(
            self._answers, settings.sampled_negatives, max(self._k), stream.child("negatives")
        )
        self._custom = [CustomMetric.from_plugin(*entry) for entry in settings.metrics.items()]
        for metric in self._custom:
            metric.fit(train)

    def rank(self, scorer: Scorer) -> Ranked:
        """One pass over the model's scores."""
        users = np.arange(self._shape[0])
        lists, above = np.empty((len(users), self._depth), np.int32), []
        rule = (self._allowed, self._barred)
        for block in user_blocks(*self._shape):
            scores = scorer.score(users[block])
            lists[block] = top_of_scores(scores, users[block], self._depth, *rule)
            above.append(share_above(scores, block.start, self._answers, *rule))
        predictions = None
        if isinstance(scorer, RatingPredictor) and len(self._ratings):
            predictions = np.asarray(scorer.predict(*self._rated), float)
        return Ranked(lists, self._negatives.ranks(np.concatenate(above)), predictions)

    def score(self, ranked: Ranked) -> dict[str, Estimate]:
        """Every metric. `rmse` and `mae` need a model that predicts ratings, and some ratings."""
        ranks = self._answers.ranks_in(ranked.lists)
        at_k = {k: self._at(ranked, ranks, k) for k in self._k}
        scores = {f"{name}@{k}": at_k[k][name] for name in at_k[self._k[0]] for k in self._k}
        if ranked.predictions is not None:
            scores |= rating_errors(self._rated[0], ranked.predictions - self._ratings)
        return scores

    def accuracy(self, ranked: Ranked, users: Ints, items: Ints) -> dict[str, float]:
        """The plain binary metrics of the same lists, against other clicks."""
        answers = Judgements.of_clicks(users, items, self._shape)
        hits, clickers = answers.hits(answers.ranks_in(ranked.lists)), answers.n_relevant > 0
        return {
            f"{name}@{k}": float(metric(hits, answers, k)[clickers].mean())
            if len(users)
            else np.nan
            for name, metric in ACCURACY.items()
            for k in self._k
        }

    def lower_is_better(self, name: str) -> bool:
        own = {metric.name for metric in self._custom if metric.lower_is_better}
        return name.partition("@")[0] in LOWER_IS_BETTER | own

    def _at(self, ranked: Ranked, ranks: Ints, k: int) -> dict[str, Estimate]:
        scores = {
            name: user_mean(name, values[self._clickers])
            for name, values in self._per_user(ranked, ranks, k).items()
        }
        for name, metric in STRATIFIED.items():
            scores[name] = self._correction.stratified(metric, lambda band: band.hits(ranks), k)
        shown = ranked.lists[self._visitors, :k]
        scores["coverage"] = beyond.coverage(shown, self._allowed)
        scores["gini"] = beyond.gini(shown, self._allowed)
        scores["diversity"] = user_mean("diversity", beyond.diversity(shown, self._distance))
        scores["novelty"] = user_mean("novelty", beyond.novelty(shown, self._surprisal))
        ids = np.arange(self._shape[1])
        for own in self._custom:
            values = own.values(ranked.lists, self._graded, self._clickers, k, ids)
            scores[own.name] = defined_mean(values)
        return scores

    def _per_user(self, ranked: Ranked, ranks: Ints, k: int) -> dict[str, Floats]:
        surprises = self._answers.with_gains(beyond.unexpected(self._popular_ranks, k))
        families = (
            (self._answers, ACCURACY),
            (self._graded, {"graded_ndcg": ndcg, "graded_dcg": dcg}),
            (self._correction.weighted, WEIGHTED),
            (surprises, {"serendipity": precision}),
        )
        values: dict[str, Floats] = {}
        for answers, metrics in families:
            hits = answers.hits(ranks)
            values |= {name: metric(hits, answers, k) for name, metric in metrics.items()}
        return values | sampled_metrics(ranked.sampled_ranks, self._answers, k)

    def _distance(self, items: Ints, others: Ints) -> Array:
        """1 between categories. A catalogue that has only one says nothing about distance."""
        if np.ptp(self._category) == 0:
            return np.full(items.shape, np.nan)
        differ: Array = self._category[items] != self._category[others]
        return differ
