"""Runs a Markov chain until its draws have converged.

The test is the split form of the potential scale reduction factor, R-hat (Gelman and Rubin, 1992).
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol, Self, TypeVar

import numpy as np

from recsim_eval.core.arrays import Floats

CONVERGED_BELOW = 1.1
UNUSABLE_ABOVE = 1.5  # the halves of the draws then differ by more than their own spread
_STRIDES = (2, 2, 3, 4, 5, 6, 8, 12, 16, 24)  # sweeps between draws, in each round
_SMALL_ROWS, _LARGE_ROWS = 50_000, 1_000_000
_CHEAP_PAIR_SWEEPS = 36_000_000

Draw_co = TypeVar("Draw_co", covariant=True)


class Chain(Protocol[Draw_co]):
    sweeps: int

    def sweep(self) -> None: ...

    def draw(self) -> Draw_co: ...

    def summary(self) -> Floats:
        """A few figures of the present state, each in units of a change too small to matter."""


class Convergence(NamedTuple):
    sweeps: int
    r_hat: float


class Schedule(NamedTuple):
    draws: int
    rounds: int  # at most
    least_rounds: int = 2

    @classmethod
    def for_rows(cls, rows: int) -> Self:
        """A small log's posterior is wide and slow to cross, and its sweeps are cheap."""
        return cls(10 if rows > _LARGE_ROWS else 20, 10 if rows < _SMALL_ROWS else 7)

    def for_impressions(self, items: int, pairs: int) -> Self:
        """With as many sweeps as there are items, if those are cheap.

        Most items have few impressions, so how far they differ is learnt in small steps. A chain
        that stops at its first good R-hat has often seen only one corner of that.
        """
        sweeps = np.cumsum(_STRIDES[:-1]) * self.draws // 2
        least = int(np.count_nonzero(sweeps <= min(items, _CHEAP_PAIR_SWEEPS / pairs)))
        return self._replace(rounds=max(self.rounds, least + 1), least_rounds=max(least, 2))


def sample(
    chain: Chain[Draw_co], schedule: Schedule, progress: Callable[[float], None]
) -> tuple[list[Draw_co], Convergence]:
    """Each round makes half of the draws afresh, and the oldest half becomes burn-in."""
    draws: list[Draw_co] = []
    n, summaries, found = schedule.draws, [], np.inf
    for done, stride in enumerate(_STRIDES[: schedule.rounds]):
        for _ in range(n // 2):
            for _ in range(stride):
                chain.sweep()
            draws.append(chain.draw())
            summaries.append(chain.summary())
        del draws[:-n]
        progress(1 - 0.6 ** (done + 1))
        if done + 1 < schedule.least_rounds:
            continue
        if (found := r_hat(np.array(summaries[-n:]))) < CONVERGED_BELOW:
            break
    return draws, Convergence(chain.sweeps, found)


def r_hat(summaries: Floats) -> float:
    """The largest over the columns. Adding 1 to the variance forgives what does not matter.

    >>> r_hat(np.array([[5.0], [5.0], [5.0], [5.0]])), r_hat(np.array([[0.0], [0], [4], [4]]))
    (1.0, 3.0)
    """
    halves = summaries.reshape(2, -1, summaries.shape[1])
    within = halves.var(axis=1, ddof=1).mean(axis=0)
    pooled = halves.var(axis=1).mean(axis=0) + halves.mean(axis=1).var(axis=0, ddof=1)
    return float(np.sqrt((pooled + 1) / (within + 1)).max())
