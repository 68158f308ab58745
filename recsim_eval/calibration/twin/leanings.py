"""Draws users' leanings towards items from their posterior. A sweep costs the pairs seen.

leaning = slopes · (1, link) + user's bias + item's bias + its category's
          + user's vector · (item's vector + its category's)

Each of those terms has a normal prior whose spread is learnt too. A spread is updated both with
its term held and with its term scaled along, since one way mixes well on thin data and the other
on rich.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix

from recsim_eval.calibration.twin.observations import Observations
from recsim_eval.calibration.twin.overall import N_SLOPES, Overall
from recsim_eval.calibration.twin.schedule import Schedule
from recsim_eval.calibration.twin.slicing import Grouping, chances, redraw
from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.core.log import Log
from recsim_eval.worlds.twin.parts import Leaning, Link, products

FACTORS = 6
_USUAL_SPREAD, _LOG_SPREAD_DOUBT = 0.6, 0.7
_MEAN_DOUBT, _SLOPE_DOUBT = 3.0, 1.0
_SWEEPS_BEFORE_FACTORS = 6
_PAIR_STEPS_PER_SWEEP = 5_000_000


@dataclass
class _Term:
    values: Floats  # (owners, 1 or factors)
    group: Grouping
    of_pair: Ints  # each pair's owner
    of_item: Ints | None  # each item's owner, unless the owners are users
    factored: bool


def fit_leanings(
    log: Log,
    observations: Observations,
    link: Link,
    factors: int,
    schedule: Schedule,
    rng: np.random.Generator,
    tick: Callable[[], None],
) -> list[Leaning]:
    sampler, draws = _Sampler(log, observations, link, factors, rng), []
    for sweep in range(schedule.sweeps):
        if sweep == _SWEEPS_BEFORE_FACTORS and factors:
            sampler.start_factors()
        settling = sweep < 2 * _SWEEPS_BEFORE_FACTORS or sweep % 10 == 0
        sampler.sweep(climb=settling and 3 * sweep < schedule.sweeps)
        if schedule.keeps(sweep):
            draws.append(sampler.draw())
        tick()
    return draws


class _Sampler:
    def __init__(
        self,
        log: Log,
        observations: Observations,
        link: Link,
        factors: int,
        rng: np.random.Generator,
    ) -> None:
        self._observations, self._rng = observations, rng
        self._information = observations.information
        user, item, kind = observations.pairs
        self._by_user = Grouping.of(user, log.n_users, item, kind)
        self._users = rng.standard_normal((log.n_users, factors))
        self._terms = [_Term(np.zeros((log.n_users, 1)), self._by_user, user, None, False)]
        category = log.catalogue.category
        for of_item in (np.arange(log.n_items), category)[: 1 + bool(np.ptp(category))]:
            n = int(of_item.max()) + 1
            group = Grouping.of(of_item[item], n, user, kind)
            for width, factored in ((1, False), (factors, True))[: 1 + bool(factors)]:
                self._terms.append(
                    _Term(np.zeros((n, width)), group, of_item[item], of_item, factored)
                )
        self._columns = np.ones((N_SLOPES + len(self._terms), len(user)), np.float32)
        self._columns[1:N_SLOPES] = link.values(user, item)
        # Centred, a slope does not drag the mean with it.
        self._centres = self._columns[1:N_SLOPES].mean(axis=1, dtype=float)
        self._columns[1:N_SLOPES] -= self._centres[:, None]

        (mean, free), (free_mean, free_doubt) = observations.start(), observations.prior()
        spreads = [np.log(_USUAL_SPREAD / np.sqrt(t.values.shape[1])) for t in self._terms]
        doubts = [_MEAN_DOUBT, _SLOPE_DOUBT, _SLOPE_DOUBT, *[_LOG_SPREAD_DOUBT] * len(spreads)]
        self._overall = Overall(
            observations,
            np.array([mean, 0, 0, *spreads, *free]),
            np.array([mean, 0, 0, *spreads, *free_mean]),
            np.array([*doubts, *free_doubt]),
            len(self._terms),
        )
        for term, spread in zip(self._terms, self._spreads, strict=True):
            term.values[:] = 0.3 * spread * rng.standard_normal(term.values.shape)
        self._leaning = self._overall.leaning(self._filled_columns(), self._overall.values)

    @property
    def _spreads(self) -> Floats:
        return np.exp(self._overall.values[self._overall.spreads])

    def _of_items(self, factored: bool) -> Floats:
        """Each item's own values plus its category's."""
        parts = [t.values[t.of_item] for t in self._terms[1:] if t.factored == factored]
        return np.sum(parts, axis=0) if parts else np.zeros((len(self._terms[1].values), 0))

    def _filled_columns(self) -> Floats:
        user = self._observations.pairs.user
        for row, (term, spread) in enumerate(
            zip(self._terms, self._spreads, strict=True), N_SLOPES
        ):
            unit = term.values / spread
            self._columns[row] = (
                products(self._users, unit, user, term.of_pair)
                if term.factored
                else unit[term.of_pair, 0]
            )
        return self._columns

    def sweep(self, climb: bool) -> None:
        overall, rng = self._overall, self._rng
        rest = self._leaning, self._observations.table(overall.free)[0], self._information, rng
        for term, spread in zip(self._terms, self._spreads, strict=True):
            others = self._users if term.factored else np.zeros((0, 1))
            redraw(term.values, others, spread, term.group, *rest)
        if self._users.size:
            redraw(self._users, self._of_items(True), 1.0, self._by_user, *rest)
        self._redraw_spreads()
        columns, before = self._filled_columns(), self._spreads
        if climb:
            overall.climb(columns, rng)
        overall.walk(columns, int(np.clip(_PAIR_STEPS_PER_SWEEP // len(self._leaning), 2, 8)), rng)
        for term, growth in zip(self._terms, self._spreads / before, strict=True):
            term.values *= growth
        self._leaning = overall.leaning(columns, overall.values)

    def _redraw_spreads(self) -> None:
        """Propose as if the log spread had a flat prior, and accept by the real prior."""
        overall, rng = self._overall, self._rng
        for place, term in enumerate(self._terms, N_SLOPES):
            tried = overall.values.copy()
            tried[place] = np.log((term.values**2).sum() / rng.chisquare(term.values.size)) / 2
            if overall.log_prior(tried) - overall.log_prior(overall.values) > np.log(rng.random()):
                overall.values = tried

    def start_factors(self) -> None:
        """Point the vectors along what the biases leave unexplained, which saves many sweeps."""
        user, item, kind = self._observations.pairs
        table = self._observations.table(self._overall.free)[0]
        up, down = (chances(self._leaning + nudge, kind, table) for nudge in (0.01, -0.01))
        term, spread = self._terms[2], self._spreads[2]
        shape = len(self._users), len(term.values)
        heft = np.sqrt((np.bincount(user)[user] + 10.0) * (np.bincount(item)[item] + 10.0))
        surprise = csr_matrix((np.log(up / down) / np.sqrt(heft), (user, item)), shape)
        users = self._users
        for _ in range(12):
            users = np.linalg.qr(np.asarray(surprise @ (surprise.T @ users)))[0]
        items = np.asarray(surprise.T @ users)
        self._users = np.ascontiguousarray(np.clip(users * np.sqrt(len(users)), -3, 3))
        term.values[:] = spread * np.clip(items / (items.std() or 1), -3, 3)
        self._leaning = self._overall.leaning(self._filled_columns(), self._overall.values)

    def draw(self) -> Leaning:
        slopes = self._overall.values[:N_SLOPES].copy()
        slopes[0] -= slopes[1:] @ self._centres
        own = self._terms[0].values[:, 0], self._of_items(False)[:, 0]
        user_bias, item_bias, users, items = (
            values.astype(np.float32) for values in (*own, self._users, self._of_items(True))
        )
        shape = self._observations.shape(self._overall.free)
        return Leaning(slopes, user_bias, item_bias, users, items, shape)
