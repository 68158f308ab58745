"""What a log shows of a pair's lasting feeling, which is its leaning plus logistic noise.

Pairs that show the same thing are of one kind. Given the leaning x, a kind's likelihood is
base + gain × P(low < x + noise < high).
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import numpy as np
from scipy.sparse import csr_matrix
from scipy.special import expit, logit

from recsim_eval.core.arrays import Bools, Floats, Ints

_USUAL_DECAY, _DECAY_DOUBT = 0.8, 0.4
# How many times a pair is likely to have been examined and passed over before a showing.
_PASSES = np.array([0, 0.3, 0.7, 1.4, 2.5, 4.5, 8, 16])


class Pairs(NamedTuple):
    user: Ints
    item: Ints
    kind: Ints


class Observations(Protocol):
    """`free` is the unbounded form of the parameters that `shape` gives."""

    @property
    def pairs(self) -> Pairs: ...

    @property
    def information(self) -> float:
        """Roughly, what one pair tells of its leaning. It sets step sizes, and nothing else."""

    def start(self) -> tuple[float, Floats]:
        """The mean leaning and the free parameters to start from."""

    def prior(self) -> tuple[Floats, Floats]:
        """The free parameters' normal means and standard deviations."""

    def shape(self, free: Floats) -> Floats: ...

    def table(self, free: Floats) -> tuple[Floats, Floats]:
        """(kinds, 4): base, gain, exp(low) and exp(high). And the log of a factor left out."""


@dataclass(frozen=True)
class Grades:
    """Ordered answers: ratings, or whether a click converted. The cut at `pleased` is 0."""

    pairs: Pairs
    levels: int
    pleased: int

    @property
    def information(self) -> float:
        shares = np.bincount(self.pairs.kind) / len(self.pairs.kind)
        return float(1 - (shares**3).sum()) / 3

    def start(self) -> tuple[float, Floats]:
        counts = np.bincount(self.pairs.kind, minlength=self.levels) + 0.5
        cuts = logit(np.cumsum(counts)[:-1] / counts.sum())
        return -float(cuts[self.pleased - 1]), np.log(np.diff(cuts))

    def prior(self) -> tuple[Floats, Floats]:
        return np.zeros(self.levels - 2), np.full(self.levels - 2, 2.0)

    def shape(self, free: Floats) -> Floats:
        cuts = np.concatenate([[0], np.cumsum(np.exp(free))])
        return np.asarray(cuts - cuts[self.pleased - 1])

    def table(self, free: Floats) -> tuple[Floats, Floats]:
        edges = np.exp(np.concatenate([[-np.inf], np.clip(self.shape(free), -30, 30), [np.inf]]))
        zeros = np.zeros(self.levels)
        return np.column_stack([zeros, zeros + 1, edges[:-1], edges[1:]]), zeros


@dataclass(frozen=True)
class Showings:
    """Every showing of a pair. A like is a feeling above 0, and makes each look likelier to click.

    The shape is the chance of a click with a like, the same without, the rank decay, and the
    log-odds lost each time that the item is passed over, which is 0 unless people may `tire`.
    """

    pairs: Pairs
    cells: "csr_matrix[np.float64]"  # (kinds, clicked or not × passes × ranks): showings
    top: float
    ranks: int
    tire: bool = False

    @classmethod
    def of(cls, user: Ints, item: Ints, rank: Ints, click: Bools, top: float) -> Self:
        """From rows in time order."""
        ranks, n_items = int(rank.max()), int(item.max()) + 1
        key = user.astype(np.int64) * n_items + item
        order = np.argsort(key, kind="stable")
        key, rank, click = key[order], rank[order].astype(np.int64), click[order]
        opens = np.diff(key, prepend=-1) != 0
        keys, pair = key[opens], np.cumsum(opens) - 1
        looks = top * rank**-_USUAL_DECAY * ~click
        before = np.cumsum(looks) - looks
        passes = np.searchsorted((_PASSES[1:] + _PASSES[:-1]) / 2, before - before[opens][pair])
        cell = (click * len(_PASSES) + passes) * ranks + rank - 1
        size = 2 * len(_PASSES) * ranks
        cells = csr_matrix((np.ones(len(pair)), (pair, cell)), (len(keys), size))
        fingerprint = np.asarray(cells @ np.random.default_rng(0).random(size))
        _, first, kind = np.unique(fingerprint, return_index=True, return_inverse=True)
        pairs = Pairs._make(a.astype(np.int32) for a in (keys // n_items, keys % n_items, kind))
        return cls(pairs, cells[first], top, ranks)

    @property
    def _totals(self) -> Floats:
        """(passed over or clicked, ranks)"""
        totals = np.asarray(np.bincount(self.pairs.kind) @ self.cells)
        return np.asarray(totals.reshape(2, -1, self.ranks).sum(axis=1))

    @property
    def information(self) -> float:
        return float(min(self._totals[1].sum() / len(self.pairs.kind), 0.25))

    def start(self) -> tuple[float, Floats]:
        looks = self._totals.sum(axis=0) @ self._seen(_USUAL_DECAY)
        rate = float(np.clip(self._totals[1].sum() / looks, 1e-5, 0.7))
        liked = min(max(4 * rate, 0.3), 0.9)
        free = np.array([logit(liked), logit(0.2 * rate / liked), _USUAL_DECAY, 0])
        return float(logit(0.8 * rate / liked)), free[: 3 + self.tire]

    def prior(self) -> tuple[Floats, Floats]:
        means, doubts = [-0.5, -4, _USUAL_DECAY, 0], [1.5, 2, _DECAY_DOUBT, 0.3]
        return np.array(means[: 3 + self.tire]), np.array(doubts[: 3 + self.tire])

    def shape(self, free: Floats) -> Floats:
        liked = expit(free[0])
        return np.array([liked, liked * expit(free[1]), free[2], free[3] if self.tire else 0])

    def table(self, free: Floats) -> tuple[Floats, Floats]:
        liked, otherwise, decay, tiring = self.shape(free)
        attraction = expit(logit([otherwise, liked]) - tiring * _PASSES[:, None, None])
        chances = np.clip(self._seen(decay)[:, None] * attraction, 1e-12, 1 - 1e-9).reshape(-1, 2)
        logs = self.cells @ np.vstack([np.log1p(-chances), np.log(chances)])
        factor = logs.max(axis=1)
        without, with_like = np.exp(logs.T - factor)
        columns = without, with_like - without, np.ones(len(logs)), np.full(len(logs), np.inf)
        return np.column_stack(columns), factor

    def _seen(self, decay: float) -> Floats:
        return self.top * np.arange(1.0, self.ranks + 1) ** -decay
