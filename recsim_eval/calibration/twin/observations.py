"""What a log shows of a pair's lasting feeling, which is its leaning plus logistic noise.

Pairs that show the same thing are of one kind. Given the leaning x, a kind's likelihood is
base + gain × P(low < x + noise < high).
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import numpy as np
from scipy.sparse import csr_matrix
from scipy.special import expit, logit

from recsim_eval.core.arrays import Array, Bools, Floats, Ints

_USUAL_DECAY, _DECAY_DOUBT = 0.8, 0.4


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

    The shape is the chance of a click with a like, the same without, and the rank decay.
    """

    pairs: Pairs
    cells: "csr_matrix[np.float64]"  # (kinds, 2 × ranks): showings passed over, then clicked
    top: float

    @classmethod
    def of(cls, user: Ints, item: Ints, rank: Ints, click: Bools, top: float) -> Self:
        ranks, n_items = int(rank.max()), int(item.max()) + 1
        keys, pair = np.unique(user.astype(np.int64) * n_items + item, return_inverse=True)
        cell = rank.astype(np.int64) - 1 + ranks * click
        cells = csr_matrix((np.ones(len(pair)), (pair, cell)), (len(keys), 2 * ranks))
        fingerprint: Array = cells @ np.random.default_rng(0).random(2 * ranks)
        _, first, kind = np.unique(fingerprint, return_index=True, return_inverse=True)
        pairs = Pairs._make(a.astype(np.int32) for a in (keys // n_items, keys % n_items, kind))
        return cls(pairs, cells[first], top)

    @property
    def _totals(self) -> Floats:
        """(passed over or clicked, ranks)"""
        return np.asarray(np.bincount(self.pairs.kind) @ self.cells).reshape(2, -1)

    @property
    def information(self) -> float:
        return float(min(self._totals[1].sum() / len(self.pairs.kind), 0.25))

    def start(self) -> tuple[float, Floats]:
        looks = self._totals.sum(axis=0) @ self._seen(_USUAL_DECAY)
        rate = float(np.clip(self._totals[1].sum() / looks, 1e-5, 0.7))
        liked = min(max(4 * rate, 0.3), 0.9)
        free = np.array([logit(liked), logit(0.2 * rate / liked), _USUAL_DECAY])
        return float(logit(0.8 * rate / liked)), free

    def prior(self) -> tuple[Floats, Floats]:
        return np.array([-0.5, -4, _USUAL_DECAY]), np.array([1.5, 2, _DECAY_DOUBT])

    def shape(self, free: Floats) -> Floats:
        return np.array([expit(free[0]), expit(free[0]) * expit(free[1]), free[2]])

    def table(self, free: Floats) -> tuple[Floats, Floats]:
        liked, otherwise, decay = self.shape(free)
        chances = np.clip(np.outer(self._seen(decay), [otherwise, liked]), 1e-12, 1 - 1e-9)
        logs = self.cells @ np.vstack([np.log1p(-chances), np.log(chances)])
        factor = logs.max(axis=1)
        without, with_like = np.exp(logs.T - factor)
        columns = without, with_like - without, np.ones(len(logs)), np.full(len(logs), np.inf)
        return np.column_stack(columns), factor

    def _seen(self, decay: float) -> Floats:
        return self.top * np.arange(1.0, self.cells.shape[1] // 2 + 1) ** -decay
