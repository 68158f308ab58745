"""Moves the few parameters that bear on every pair: slopes, spreads, and the observations' shape.

They trade off against each other, as likes do against clicks per like, so they move together, by
Metropolis steps whose covariance comes from the pairs' scores.
"""

from dataclasses import dataclass

import numpy as np

from recsim_eval.calibration.twin.observations import Observations
from recsim_eval.calibration.twin.slicing import chances, log_likelihood
from recsim_eval.core.arrays import Floats

N_SLOPES = 3
_PAIRS_FOR_CURVATURE = 200_000
_NUDGE = 1e-4


@dataclass
class Overall:
    """`values` holds the slopes, the log of each term's spread, and the observations' own."""

    observations: Observations
    values: Floats
    prior_mean: Floats
    prior_spread: Floats
    n_terms: int

    def __post_init__(self) -> None:
        self._kinds = self.observations.pairs.kind
        self._per_kind = np.bincount(self._kinds)
        self._root = np.zeros((len(self.values),) * 2)

    @property
    def spreads(self) -> slice:
        return slice(N_SLOPES, N_SLOPES + self.n_terms)

    @property
    def free(self) -> Floats:
        return self.values[self.spreads.stop :]

    def leaning(self, columns: Floats, values: Floats) -> Floats:
        """`columns` has a row for each slope, then for each term at a spread of 1."""
        weights = np.concatenate([values[:N_SLOPES], np.exp(values[self.spreads])])
        return np.asarray(weights.astype(columns.dtype) @ columns, float)

    def walk(self, columns: Floats, steps: int, rng: np.random.Generator) -> None:
        now, n = self._log_posterior(columns, self.values), len(self.values)
        for _ in range(steps):
            step = rng.uniform(0.5, 2.5) / np.sqrt(n) * self._root @ rng.standard_normal(n)
            if (then := self._log_posterior(columns, self.values + step)) > now + np.log(
                rng.random()
            ):
                self.values, now = self.values + step, then

    def climb(self, columns: Floats, rng: np.random.Generator) -> None:
        """For burn-in only: measure the curvature again, and take a Newton step if it helps."""
        stride = -(-len(self._kinds) // _PAIRS_FOR_CURVATURE)
        some = slice(int(rng.integers(stride)), None, stride)
        sample, kinds = columns[:, some].astype(float), self._kinds[some].copy()

        def logs(values: Floats) -> Floats:
            table, factor = self.observations.table(values[self.spreads.stop :])
            return np.log(chances(self.leaning(sample, values), kinds, table)) + factor[kinds]

        here = logs(self.values)
        nudges = _NUDGE * np.eye(len(self.values))
        scores = np.array([(logs(self.values + nudge) - here) / _NUDGE for nudge in nudges])
        precision = self.prior_spread**-2.0
        covariance = np.linalg.inv(stride * scores @ scores.T + np.diag(precision))
        self._root = np.linalg.cholesky(covariance)
        slope = stride * scores.sum(axis=1) - precision * (self.values - self.prior_mean)
        tried = [self.values + length * covariance @ slope for length in (0, 0.3, 1)]
        self.values = max(tried, key=lambda values: self._log_posterior(columns, values))

    def log_prior(self, values: Floats) -> float:
        return -0.5 * float((((values - self.prior_mean) / self.prior_spread) ** 2).sum())

    def _log_posterior(self, columns: Floats, values: Floats) -> float:
        table, factor = self.observations.table(values[self.spreads.stop :])
        fit = log_likelihood(self.leaning(columns, values), self._kinds, table)
        return fit + float(self._per_kind @ factor[: len(self._per_kind)]) + self.log_prior(values)
