"""The `learnt` recommender: the real ranker's lists, moved by how the simulated clicks differ.

A real ranker retrains on its own log. So it shows what models of that log rank highly, lucky clicks
included, and their offline scores gain by it. Lists that were only replayed would lose that. We
regress the real lists on such models, and refit those models to the simulated clicks.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from scipy.sparse import csr_matrix, diags

from recsim_eval.behaviour.twin.logging_policy import LoggingPolicy, merit_of_ranks
from recsim_eval.behaviour.twin.parts import RankedLists, RankedSlates
from recsim_eval.config.study import StudyConfig
from recsim_eval.core.arrays import Bools, Floats, Ints
from recsim_eval.core.history import ItemSets
from recsim_eval.core.log import Catalogue, Log
from recsim_eval.core.notices import collecting
from recsim_eval.core.protocols import Model
from recsim_eval.core.ranking import top_items
from recsim_eval.core.stream import Stream
from recsim_eval.engine.platform import Platform
from recsim_eval.recommenders.base import Fitter, Recommender
from recsim_eval.recommenders.baselines import ClickRate, Popularity
from recsim_eval.recommenders.debiased import Debiased
from recsim_eval.recommenders.factorisation import Als
from recsim_eval.recommenders.neighbours import ItemKnn
from recsim_eval.recommenders.outside import Precomputed
from recsim_eval.recommenders.scorers import Sparse
from recsim_eval.studies.precomputed import Listed
from recsim_eval.worlds.spec import Twin
from recsim_eval.worlds.twin.folder import Reaction, StoredTwin

_Pairs: TypeAlias = "csr_matrix[np.float64]"  # (users, items)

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
class _Retrained:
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

    def merit(self, name: str, users: Ints, by_place: Floats) -> _Pairs:
        lists = top_items(self.models[name], users, len(by_place), self.live, self.barred)
        row, place = np.nonzero(lists >= 0)
        merit = by_place.astype(np.float64)[place]
        return csr_matrix((merit, (row, lists[row, place])), (len(users), len(self.live)))


def learnt_ranker(config: StudyConfig, log: Log, platform: Platform) -> Model:
    """What the real ranker would have had at this point of its log, had the clicks been `log`'s.

    Lists from a file were made after the real clicks, and cannot follow simulated ones. Beside them
    the ranker does not either, or it would leave them fresh items that it really used up.
    """
    twin, days, world = config.world.twin, config.logging.days, platform.world
    assert twin is not None
    stored = StoredTwin.open(twin.location)
    about, catalogue = stored.about, world.blank_log.catalogue
    merit, overall = _real_lists(stored, platform.time, days, catalogue, world.copy_of)
    if about.reaction is None:
        return Listed(merit, overall - 1.0)
    period = int(_period(stored, np.array(platform.time / days)))
    if any(isinstance(part, Precomputed) for part in config.recommenders()):
        past = stored.log.before(period * stored.log.end / about.periods)
        gone = _pairs_in(ItemSets.barred_by(past), len(overall))
        return Listed(csr_matrix(merit - merit.multiply(gone)), overall - 1.0)
    slates = stored.part(f"habit slates.{period}", RankedSlates).of_user
    if not period or not about.reaction.weights:
        return Listed(csr_matrix(diags(slates + 1.0) @ merit), overall)
    simulated = _Retrained.on(log, period * days / about.periods, about.reaction.weights)
    real = _on_real_log(twin, stored.digest, period)
    return _Reacting(merit, overall, slates, about.reaction, real, simulated)


def _period(stored: StoredTwin, elapsed: Floats) -> Ints:
    """From a share of the log's length. After the log, the ranker stays in its last period."""
    periods = stored.about.periods
    return np.asarray(np.clip(elapsed * periods + 1e-6, 0, periods - 1), int)


def _real_lists(
    stored: StoredTwin, time: float, days: float, catalogue: Catalogue, copy_of: Ints
) -> tuple[_Pairs, Floats]:
    """The real ranker's merit for each pair that it showed, and for each item, at this time.

    An item that copies a real one ranks as that one did at the same age.
    """
    about, n = stored.about, len(copy_of)
    release = np.nan_to_num(catalogue.release_time, neginf=0, posinf=0)
    period = _period(stored, (time - release + release[copy_of]) / days)
    merit, overall = csr_matrix((about.users, n)), np.zeros(n)
    for own in np.unique(period[catalogue.live(time)]):
        lists = stored.part(f"habit.{own}", RankedLists)
        real = csr_matrix((lists.merit, (lists.user, lists.item)), (about.users, about.items))
        merit += real[:, copy_of] @ diags(1.0 * (period == own))
        overall[period == own] = lists.overall[copy_of[period == own]]
    return merit, overall


@lru_cache(maxsize=3)
def _on_real_log(twin: Twin, digest: str, period: int) -> _Retrained:
    stored = StoredTwin.open(twin.location)
    assert stored.about.reaction is not None
    time = period * stored.log.end / stored.about.periods
    return _Retrained.on(stored.log, time, stored.about.reaction.weights)


class _Reacting(Sparse):
    """Real merit, less what models of the real clicks explain, plus the same of the simulated.

    What is left of a user's merit is partly the luck of a few slates, so it is shrunk towards what
    is left for everyone. Their scores are then scaled so that an item which neither they nor the
    models had on a list scores as it does for everyone.
    """

    def __init__(
        self,
        merit: _Pairs,
        overall: Floats,
        slates: Ints,
        reaction: Reaction,
        real: _Retrained,
        simulated: _Retrained,
    ) -> None:
        self._merit, self._overall, self._slates = merit, overall, slates
        self._reaction, self._real, self._simulated = reaction, real, simulated
        self._barred = _pairs_in(real.barred, len(overall))
        users = _evenly(np.arange(len(slates)))
        could_see = len(users) - self._barred[users].sum(axis=0)
        explained = self._explained(real, users).sum(axis=0) / np.maximum(could_see, 1)
        self._usual = np.asarray(explained).ravel()
        self.rest = overall - self._usual

    def own(self, users: Ints) -> _Pairs:
        slates, merit = self._slates[users].astype(float), self._merit[users]
        real = self._explained(self._real, users) + self._barred[users] @ diags(self._usual)
        shown = diags(slates + 1) @ merit - merit.sign() @ diags(self._overall)
        prior, simulated = self._reaction.prior_slates, self._explained(self._simulated, users)
        gain = shown - diags(slates) @ real + diags(slates + prior) @ simulated
        scores = csr_matrix(gain / prior)
        scores.data += self.rest[scores.indices]
        return scores

    def _explained(self, models: _Retrained, users: Ints) -> _Pairs:
        by_place = np.array(self._reaction.by_place)
        first, *others = (
            models.merit(name, users, weight * by_place)
            for name, weight in self._reaction.weights.items()
        )
        explained = sum(others, first)
        shape = len(users), len(self._overall)  # with the items that arrive after the real log
        return csr_matrix((explained.data, explained.indices, explained.indptr), shape)


def _pairs_in(sets: ItemSets, n_items: int) -> _Pairs:
    """1 for each item in a user's set."""
    shape = len(sets.offsets) - 1, n_items
    table = csr_matrix((np.ones(len(sets.items)), sets.items, sets.offsets), shape, copy=True)
    table.sum_duplicates()
    return table.minimum(1)


def _evenly(users: Ints) -> Ints:
    return users[:: 1 + len(users) // _SAMPLED_USERS]


class _Shown(NamedTuple):
    """What some of the users were shown in one period."""

    users: Ints
    slates: Ints
    merit: _Pairs  # of those users, per slate
    noise: float  # the variance of one slate's merit, summed over items

    @classmethod
    def of(cls, log: Log) -> Self:
        slates, user = np.bincount(log.slates.user), log.per_row(log.slates.user)
        users, of_rows = _evenly(np.flatnonzero(slates)), merit_of_ranks(log)
        cells = of_rows / slates[user], (user, log.rows.item)
        merit, slates = csr_matrix(cells, (log.n_users, log.n_items))[users], slates[users]
        squares = np.bincount(user, of_rows**2)[users].sum() - (slates @ merit.power(2)).sum()
        return cls(users, slates, merit, squares / max(np.sum(slates - 1), 1))

    def lasting_variance(self, explained: _Pairs) -> float:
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
        then = _Retrained.on(log, period * log.end / n, MODELS)
        rankings.append({name: then.merit(name, own.users, by_place) for name in MODELS})
        of_pairs = [own.merit, *rankings[-1].values(), at_first[own.users]]
        barred = _pairs_in(then.barred, log.n_items)[own.users]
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


def _cross_products(of_pairs: list[_Pairs], of_items: Floats, barred: _Pairs) -> Floats:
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


def _by_place(merit: _Pairs, depth: int) -> Floats:
    """The mean merit of a user's best item, of their second best, and so on."""
    row = np.repeat(np.arange(merit.shape[0]), np.diff(merit.indptr))
    place, values = np.arange(merit.nnz) - merit.indptr[row], merit.data
    sums = np.bincount(place, values[np.lexsort((-values, row))], depth)[:depth]
    return np.asarray(sums / merit.shape[0] + _TAIL * (1 - np.arange(depth) / depth))
