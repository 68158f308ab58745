"""Which ordinary candidate is truly best on one outcome, and what shipping another would cost."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recsim_eval.core.arrays import Floats
from recsim_eval.core.estimate import Estimate
from recsim_eval.studies.margins import over_worlds


def ranking_means(values: Floats) -> Floats:
    """Means to rank by: (replicates, candidates) -> (candidates,).

    Where some are missing, each world's level is taken out, so that a candidate gains nothing by
    missing a world in which all are low. One that misses half of the worlds has no mean.
    """
    values = values[~np.isnan(values).all(axis=1)]
    known = ~np.isnan(values)
    if not known.all() and (always := known.all(axis=0)).any():
        values = values - values[:, always].mean(axis=1, keepdims=True)
    counts = known.sum(axis=0)
    means: Floats = np.nansum(values, axis=0) / np.where(2 * counts > len(values), counts, np.nan)
    return means


@dataclass(frozen=True)
class Contest:
    """Arrays are (replicates, candidates), and the leader is the best on average."""

    names: list[str]
    truth: Floats
    leader: str
    margins: Floats  # of each difference from the leader, over that world's users
    draws: bool

    @property
    def wins(self) -> int:
        return int((self._of(self.leader) >= np.nan_to_num(self.truth).max(axis=1)).sum())

    @cached_property
    def level_with(self) -> list[str]:
        """Those that the leader is not shown to beat, nearest first."""
        losses = {name: self._loss(name) for name in self.names if name != self.leader}
        level = [name for name, loss in losses.items() if not loss.low > 0]
        return sorted(level, key=lambda name: losses[name].value)

    def cost(self, pick: str) -> Estimate:
        """The share of the leader's outcome that is lost by shipping `pick`."""
        # The leader was chosen on this same noise, so allow for every rival it might have been.
        might_lead = min(1 + len(self.level_with), max(len(self.names) - 1, 1))
        return self._loss(pick, might_lead).within(0, 1)

    def _loss(self, name: str, comparisons: int = 1) -> Estimate:
        best, margins = self._of(self.leader), self.margins[:, self.names.index(name)]
        return over_worlds(
            best - self._of(name), margins, per=best, draws=self.draws, comparisons=comparisons
        )

    def _of(self, name: str) -> Floats:
        return self.truth[:, self.names.index(name)]
