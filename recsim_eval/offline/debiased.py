"""Metrics that discount popular items, for logs that do not say what was shown or why."""

from collections.abc import Callable
from math import nan

import numpy as np

from recsim_eval.core.arrays import Bools, Floats, Ints
from recsim_eval.core.estimate import Estimate, standard_error, t_interval
from recsim_eval.offline.hits import Judgements
from recsim_eval.offline.intervals import by_user, without_spread


class PopularityCorrection:
    """Takes an item's chance of having been seen to be its audience to a power."""

    def __init__(self, answers: Judgements, audience: Ints, power: float, n_strata: int) -> None:
        relevant = answers.relevant
        propensity = np.maximum(audience[answers.item], 1).astype(float) ** power
        self.weighted = answers.with_gains(relevant / propensity)
        band = bands(propensity, propensity[relevant], n_strata)
        self._strata = [
            answers.with_gains((relevant & (band == index)).astype(float))
            for index in np.unique(band[relevant])
        ]

    def stratified(
        self, metric: Callable[[Judgements], Floats], users: Bools, owners: Ints | None = None
    ) -> Estimate:
        """The metric in each band of popularity, averaged by the bands' shares of the answers.

        Where the "users" are requests, `owners` says whose each of those chosen is.
        """
        strata = [stratum for stratum in self._strata if stratum.n_relevant[users].any()]
        if not strata:
            return Estimate(nan)
        counts = np.array([stratum.n_relevant[users] for stratum in strata])
        values = np.array([metric(stratum)[users] for stratum in strata])
        present, shares = counts > 0, counts.sum(axis=1) / counts.sum()
        means = values.sum(axis=1) / present.sum(axis=1)
        value, n = float(shares @ means), int(present.any(axis=0).sum())
        if owners is not None:
            n = len(np.unique(owners))
        if n < 2:
            return Estimate(value)
        # A user moves both the mean of a band and its share.
        influence = (shares / present.sum(axis=1)) @ ((values - means[:, None]) * present)
        influence += (means - value) @ counts / counts.sum()
        if owners is not None:
            influence = by_user(owners, influence)[0]
        error = standard_error(influence * len(influence), n)
        return (
            t_interval(value, error, n).within(0, 1) if error > 1e-12 else without_spread(value, n)
        )


def bands(values: Floats, span: Floats, n: int) -> Ints:
    """Which of n equally wide bands of the span each value is in. An edge goes to the lower.

    >>> bands(np.array([1.0, 2.0, 2.1, 3.0]), np.array([1.0, 3.0]), 2)
    array([0, 0, 1, 1])
    """
    edges = np.linspace(span.min(), span.max(), n + 1)[1:-1] if len(span) else np.empty(0)
    return np.searchsorted(edges, values)
