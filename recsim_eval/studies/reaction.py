"""How a twin's logging ranker follows clicks: its real lists, regressed on models of those clicks.

A real ranker retrains on its own log. So it shows what models of that log rank highly, lucky clicks
included, and their offline scores gain by it. Lists that were only replayed would lose that.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_matrix

from recsim_eval.behaviour.twin.logging_policy import LoggingPolicy, merit_of_ranks
from recsim_eval.core.arrays import Bools, Floats, Ints
from recsim_eval.core.history import ItemSets
from recsim_eval.core.log import Log
from recsim_eval.core.notices import collecting
from recsim_eval.core.protocols import Model
from recsim_eval.core.ranking import top_items
from recsim_eval.core.stream import Stream
from recsim_eval.recommenders.base import Fitter, Recommender
from recsim_eval.recommenders.baselines import ClickRate, Popularity
from recsim_eval.recommenders.debiased import Debiased
from recsim_eval.recommenders.factorisation import Als
from recsim_eval.recommenders.neighbours import ItemKnn
from recsim_eval.worlds.twin.folder import Reaction

# Twins store these names.
MODELS: dict[str, Recommender] = {
    "popularity": Popularity(),
    "trending": Popularity(half_life_days=1),
    "click_rate": ClickRate(),
    "debiased": Debiased(),
    "item_knn": ItemKnn(),
    "als": Als(),
}
_SAMPLED_USERS = 1000
_SLATES_DEEP, _DEEPEST = 4, 200
_TAIL = 0.05  # of merit, so that places which were never shown still have an order
_LEAST_WEIGHT = 0.05
_MOST_PRIOR_SLATES = 30
_AGES = 5


@dataclass(frozen=True)
class Retrained:
    """Models of a log's clicks up to some time, and what they could then have shown."""

    models: dict[str, Model]
    live: Bools
    barred: ItemSets

    @classmethod
    def on(cls, log: Log, time: float, names: Iterable[str]) -> Self:
        past = log.before(time)
        fitter = Fitter(past, Stream.from_seed(0).child("reaction"))
        with collecting():  # the user did not ask for these models
            models = {name: fitter.fit(MODELS[name]) for name in names}
        return cls(models, log.catalogue.live(time), ItemSets.barred_by(past))

    def merit(self, name: str, users: Ints, by_place: Floats) -> "csr_matrix[np.float64]":
        """(users, items)"""
        lists = top_items(self.models[name], users, len(by_place), self.live, self.barred)
        row, place = np.nonzero(lists >= 0)
        merit = by_place.astype(np.float64)[place]
        return csr_matrix((merit, (row, lists[row, place])), (len(users), len(self.live)))


def pairs_in(sets: ItemSets, n_items: int) -> "csr_matrix[np.float64]":
    """(users, items): 1 for each item in a user's set."""
    shape = len(sets.offsets) - 1, n_items
    table = csr_matrix((np.ones(len(sets.items)), sets.items, sets.offsets), shape, copy=True)
    table.sum_duplicates()
    return table.minimum(1)


def evenly(users: Ints) -> Ints:
    return users[:: 1 + len(users) // _SAMPLED_USERS]


class _Shown(NamedTuple):
    """What some of the users were shown in one period."""

    users: Ints
    slates: Ints
    merit: "csr_matrix[np.float64]"  # (those users, items), per slate
    noise: float  # the variance of one slate's merit, summed over items

    @classmethod
    def of(cls, log: Log) -> Self:
        slates, user = np.bincount(log.slates.user), log.per_row(log.slates.user)
        users, of_rows = evenly(np.flatnonzero(slates)), merit_of_ranks(log)
        cells = of_rows / slates[user], (user, log.rows.item)
        merit, slates = csr_matrix(cells, (log.n_users, log.n_items))[users], slates[users]
        squares = np.bincount(user, of_rows**2)[users].sum() - (slates @ merit.power(2)).sum()
        return cls(users, slates, merit, squares / max(np.sum(slates - 1), 1))

    def lasting_variance(self, explained: "csr_matrix[np.float64]") -> float:
        """Of the merit that is neither explained, nor the same for everyone, nor `noise`."""
        left = self.merit - explained
        total = left.power(2).sum() / len(self.users) - np.square(left.mean(axis=0)).sum()
        return float(total - self.noise * np.mean(1 / self.slates))


def fit_reaction(log: Log, logger: LoggingPolicy, slate_size: int) -> Reaction:
    """Non-negative least squares of each pair's merit, in up to two of the later periods.

    What was shown before any click is a regressor too, or the ranker would seem to follow clicks
    that it had itself brought about.
    """
    n, depth = len(logger.lists), min(_SLATES_DEEP * slate_size, _DEEPEST, log.n_items)
    later = [p for p in sorted({n // 2, n - 1} - {0}) if (logger.period == p).any()]
    if not later or not logger.reorders:
        return Reaction()
    shown = [_Shown.of(log.select(logger.period == period)) for period in later]
    by_place = np.mean([_by_place(own.merit, depth) for own in shown], axis=0)
    first, products, rankings = logger.lists[0], [], []
    cells = first.merit.astype(np.float64), (first.user, first.item)
    at_first = csr_matrix(cells, (log.n_users, log.n_items))
    for period, own in zip(later, shown, strict=True):
        then = Retrained.on(log, period * log.end / n, MODELS)
        rankings.append({name: then.merit(name, own.users, by_place) for name in MODELS})
        of_pairs = [own.merit, *rankings[-1].values(), at_first[own.users]]
        barred = pairs_in(then.barred, log.n_items)[own.users]
        products.append(_cross_products(of_pairs, _by_age(log, logger, period) * then.live, barred))
    if not (weights := _weights(np.sum(products, axis=0))):
        return Reaction()
    noise, lasting = 0.0, 0.0
    for own, ranked in zip(shown, rankings, strict=True):
        explained = sum((weights[name] * ranked[name] for name in weights), 0 * own.merit)
        noise, lasting = noise + own.noise, lasting + own.lasting_variance(explained)
    prior = noise / max(lasting, noise / _MOST_PRIOR_SLATES, 1e-9)
    return Reaction(
        weights=weights, by_place=by_place.round(4).tolist(), prior_slates=round(max(prior, 1), 1)
    )


def _by_age(log: Log, logger: LoggingPolicy, period: int) -> Floats:
    """(regressors, items): for each age in periods, 1 and an item's merit when it was new."""
    n = len(logger.lists)
    born = np.clip(np.nan_to_num(log.catalogue.release_time * n / log.end), 0, n - 1).astype(int)
    when_new = np.array([lists.overall for lists in logger.lists])[born, np.arange(log.n_items)]
    ages = np.minimum(period - born, _AGES - 1) == np.arange(_AGES)[:, None]
    return np.vstack([ages, ages * when_new])


def _cross_products(
    of_pairs: list["csr_matrix[np.float64]"], of_items: Floats, barred: "csr_matrix[np.float64]"
) -> Floats:
    """Of all these columns with each other, over every pair that is not barred."""
    columns = [column - column.multiply(barred) for column in of_pairs]
    own = np.array([[one.multiply(other).sum() for other in columns] for one in columns])
    mixed = np.array([(column @ of_items.T).sum(axis=0) for column in columns])
    users = barred.shape[0] - barred.getnnz(axis=0)
    return np.block([[own, mixed], [mixed.T, of_items * users @ of_items.T]])


def _weights(products: Floats) -> dict[str, float]:
    """Of the models that explain the first column, largest first. Their columns come next."""
    from scipy.optimize import nnls  # slow to import, and every study imports this module

    values, vectors = np.linalg.eigh(products)
    table = (vectors * np.sqrt(np.maximum(values, 0))).T  # it has the same cross products
    kept = np.ones(table.shape[1] - 1, bool)
    for _ in range(2):  # a model that adds little is not worth refitting in every replicate
        weights = nnls(table[:, 1:] * kept, table[:, 0])[0]
        kept[: len(MODELS)] = weights[: len(MODELS)] >= _LEAST_WEIGHT
    found = sorted(zip(weights.round(3).tolist(), MODELS, strict=False), reverse=True)
    return {name: weight for weight, name in found if weight >= _LEAST_WEIGHT}


def _by_place(merit: "csr_matrix[np.float64]", depth: int) -> Floats:
    """The mean merit of a user's best item, of their second best, and so on."""
    row = np.repeat(np.arange(merit.shape[0]), np.diff(merit.indptr))
    place, values = np.arange(merit.nnz) - merit.indptr[row], merit.data
    sums = np.bincount(place, values[np.lexsort((-values, row))], depth)[:depth]
    return np.asarray(sums / merit.shape[0] + _TAIL * (1 - np.arange(depth) / depth))
