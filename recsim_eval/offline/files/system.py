"""Every metric of one system."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from recsim_eval.core.arrays import Bools, Floats, Ints
from recsim_eval.core.errors import InputError
from recsim_eval.core.estimate import Estimate
from recsim_eval.offline import beyond
from recsim_eval.offline.accuracy import Metric, precision
from recsim_eval.offline.debiased import STRATIFIED, WEIGHTED
from recsim_eval.offline.files.context import Context
from recsim_eval.offline.files.formulas import Formulas
from recsim_eval.offline.files.inputs import Run
from recsim_eval.offline.files.lists import rank_rows
from recsim_eval.offline.files.request import Request, label
from recsim_eval.offline.hits import Hits, Judgements
from recsim_eval.offline.intervals import defined_mean, rating_errors, user_mean
from recsim_eval.offline.ties import shuffled_hits

MAX_PLACES = 200_000_000
_POOLED_OVER_LISTS = {"coverage": beyond.coverage, "gini": beyond.gini}
_ERRORS = ("rmse", "mae")


class System:
    def __init__(self, run: Run, context: Context, request: Request) -> None:
        self._context, self._request = context, request
        answers, conventions = context.answers, context.conventions
        self._depth = int(min(request.cutoffs[-1], len(run.merit)))
        priority = context.text_order * (conventions.ties != "row")
        self.lists = rank_rows(
            run, self._depth, priority, answers, context.history, conventions.seen == "remove"
        )
        self.has_list = (self.lists.lengths > 0) | self.lists.seen
        self.scored = (
            context.judged
            & (self.has_list | (conventions.no_list == "zero"))
            & ((answers.n_relevant > 0) | (conventions.no_relevant == "zero"))
        )
        self._formulas = Formulas(conventions, self.lists.lengths).by_name()

    @cached_property
    def per_user(self) -> dict[str, Floats]:
        """The metrics that are means over users. NaN marks a user who is left out."""
        return {
            label(name, k): np.where(self.scored, self._values(name, k), np.nan)
            for name in self._request.names
            if name not in (*_POOLED_OVER_LISTS, *STRATIFIED, *_ERRORS)
            for k in self._request.cutoffs_of(name)
        }

    def estimates(self, group: Bools) -> dict[str, tuple[Estimate, int]]:
        """Each metric over a group of users, with the number of them that it rests on."""
        users = group & self.scored
        found: dict[str, tuple[Estimate, int]] = {}
        for name in self._request.names:
            if name in _ERRORS:
                found |= self._error(name, group)
                continue
            for k in self._request.cutoffs_of(name):
                found[label(name, k)] = self._estimate(name, k, users)
        return found

    @cached_property
    def predictions(self) -> Floats:
        """For each pair of the truth, or NaN. Of several for one pair, the highest counts."""
        answers, run = self._context.answers, self.lists.run
        values = np.full(len(answers.user), np.nan)
        if run.prediction is not None:
            keys = answers.user * answers.n_items + answers.item
            asked = run.pairs.user.astype(np.int64) * answers.n_items + run.pairs.item
            pair = np.minimum(np.searchsorted(keys, asked), len(keys) - 1)
            rated = keys[pair] == asked
            np.fmax.at(values, pair[rated], run.prediction[rated])
        return values

    def _estimate(self, name: str, k: float, users: Bools) -> tuple[Estimate, int]:
        if name in _POOLED_OVER_LISTS:
            lists = self._table(k)[users]
            return _POOLED_OVER_LISTS[name](lists, self._context.catalogue), len(lists)
        if name in STRATIFIED:
            metric = self._formulas[name.removeprefix("stratified_")]
            estimate = self._context.correction.stratified(metric, self._hits, k, users)
            return estimate, int(np.count_nonzero(self._context.answers.n_relevant[users]))
        values = self.per_user[label(name, k)][users]
        estimate = defined_mean(values) if name in self._request.custom else user_mean(name, values)
        return estimate, int(np.count_nonzero(~np.isnan(values)))

    def _error(self, name: str, group: Bools) -> dict[str, tuple[Estimate, int]]:
        if self.lists.run.prediction is None:
            return {}
        user, errors = self._context.answers.user, self.predictions - self._context.grade
        known = group[user] & ~np.isnan(errors)
        return {name: (rating_errors(user[known], errors[known])[name], len(set(user[known])))}

    def _values(self, name: str, k: float) -> Floats:
        if name in self._formulas:
            return self._formulas[name](self._plain_hits, self._context.answers, k)
        if name in self._request.custom:
            return self._custom(name, int(k))
        others: dict[str, Callable[[], Floats]] = {
            "weighted_ndcg": lambda: self._weighted(self._formulas["ndcg"], k),
            "weighted_recall": lambda: self._weighted(WEIGHTED[name], k),
            "serendipity": lambda: self._serendipity(int(k)),
            "novelty": lambda: beyond.novelty(self._table(k), self._context.surprisal),
            "diversity": lambda: beyond.diversity(self._table(k), self._context.distance),
        }
        return others[name]()

    def _weighted(self, metric: Metric, k: float) -> Floats:
        answers = self._context.correction.weighted
        return metric(self._hits(answers), answers, k)

    def _serendipity(self, k: int) -> Floats:
        answers = self._context.answers
        surprises = beyond.unexpected(self._context.popular_ranks, k) * answers.relevant
        answers = answers.with_gains(surprises)
        return precision(self._hits(answers), answers, k)

    def _custom(self, name: str, k: int) -> Floats:
        context, users = self._context, np.flatnonzero(self.scored)
        values = np.full(len(self.scored), np.nan)
        values[users] = self._request.custom[name].values(
            self._table(k), context.answers, users, k, context.inputs.item_ids
        )
        return values

    def _table(self, k: float) -> Ints:
        lengths = self.lists.lengths
        if len(lengths) * min(k, lengths.max()) > MAX_PLACES:
            raise InputError(
                f"{len(lengths):,} users at k = {k} is more than the {MAX_PLACES:,} places that "
                "metrics of whole lists can hold. Use a smaller k, or pick metrics with --only."
            )
        return self.lists.table(int(k))

    @cached_property
    def _plain_hits(self) -> Hits:
        return self._hits(self._context.answers)

    @cached_property
    def _hits(self) -> Callable[[Judgements], Hits]:
        """The hits against the truth's pairs, whatever gains those are given."""
        n_pairs = len(self._context.answers.user)
        if self._context.conventions.ties == "average":
            starts, sizes = self.lists.ties(n_pairs)
            return lambda answers: shuffled_hits(answers, starts, sizes, self._depth)
        ranks = self.lists.per_pair(self.lists.rank, n_pairs)
        return lambda answers: answers.hits(ranks)
