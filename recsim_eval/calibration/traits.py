"""The world's distributions that can be read off a log without simulating."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import expit, logit, logsumexp, ndtri

from recsim_eval.calibration.events import Events
from recsim_eval.calibration.tastes import SMALLEST_GROUP
from recsim_eval.core.arrays import Array, Floats

SHARES = (0, 0.02, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.995, 1)
NORMAL = ndtri(np.clip(SHARES, 0.001, 0.999))

_NODES = np.linspace(-4, 4, 41)
_NODE_WEIGHTS = -(_NODES**2) / 2 - logsumexp(-(_NODES**2) / 2)
_SPREADS = np.linspace(0, 2.5, 26)
_MOST_ITEMS = 5000
# A spread whose 95% interval is wider than this is left to its assumed value.
_WIDEST_INTERVAL = 0.6


def log_quantiles(counts: Array) -> Floats:
    """At `SHARES`. Each extreme is the mean of a group, so that no one's own count shows."""
    ordered = np.sort(counts).astype(float)
    size = min(SMALLEST_GROUP, len(ordered))
    ordered[:size], ordered[-size:] = ordered[:size].mean(), ordered[-size:].mean()
    return np.asarray(np.log(np.quantile(ordered, SHARES)))


def standardised(quantiles: Floats) -> Floats:
    """With mean 0 and standard deviation 1, or the normal's if they are all alike."""
    values = np.interp(np.linspace(0, 1, 2001), SHARES, quantiles)
    return (quantiles - values.mean()) / values.std() if values.std() > 1e-6 else NORMAL


def appeal_spread(events: Events) -> float | None:
    """The likeliest spread of items' log click rates, allowing for the ranks they were shown at."""
    by_rank = np.bincount(events.rank, events.click) / np.maximum(np.bincount(events.rank), 1)
    clicks, expected = (np.bincount(events.item, w) for w in (events.click, by_rank[events.rank]))
    kept = np.flatnonzero(expected)[:: 1 + np.count_nonzero(expected) // _MOST_ITEMS]
    profile = np.array([_likelihood(clicks[kept], expected[kept], spread) for spread in _SPREADS])
    plausible = _SPREADS[profile >= profile.max() - 1.92]
    return float(_SPREADS[profile.argmax()]) if np.ptp(plausible) <= _WIDEST_INTERVAL else None


def _likelihood(clicks: Array, expected: Array, spread: float) -> float:
    """Of Poisson clicks at log-normal rates, whose mean takes its likeliest value."""
    clicks, expected = clicks[:, None], expected[:, None]
    peak = clicks * (np.log(np.maximum(clicks, 1e-9) / expected) - 1)
    # A much-clicked item's likelihood is narrower than the grid, so it is widened to meet it.
    width = 1 + clicks * (spread * (_NODES[1] - _NODES[0]) / 2) ** 2

    def cost(mean: float) -> float:
        effect = mean + spread * _NODES
        terms = (clicks * effect - expected * np.exp(effect) - peak) / width - np.log(width) / 2
        return -float(logsumexp(terms + _NODE_WEIGHTS, axis=1).sum())

    best = minimize_scalar(cost, bounds=(-5, 1), method="bounded", options={"xatol": 0.01})
    return -float(best.fun)


class Quality(NamedTuple):
    spread: float
    appeal_correlation: float


def quality(events: Events, showings: bool) -> Quality | None:
    """How items differ in the share of their ratings that are high, by the method of moments."""
    rated = ~np.isnan(events.pleased)
    size = int(events.item.max()) + 1
    n = np.bincount(events.item[rated], minlength=size)
    known = n >= 3
    if known.sum() < 20 or not 0 < np.nanmean(events.pleased) < 1:
        return None
    share = np.bincount(events.item[rated], events.pleased[rated], size)[known] / n[known]
    noise = share * (1 - share) / (n[known] - 1)
    weight = n[known] / (n[known] + 10)
    clicks = np.bincount(events.item, events.click)[known]
    appeal = np.log(clicks / np.bincount(events.item)[known] if showings else clicks)
    (total, link), (_, appeal_variance) = np.cov(share, appeal, aweights=weight)
    variance = max(total - np.average(noise, weights=weight), 1e-6)
    centre = logit(np.clip(np.average(share, weights=weight), 0.01, 0.99))
    chance, node_weight = expit(centre + _SPREADS[:, None] * _NODES), np.exp(_NODE_WEIGHTS)
    variances = chance**2 @ node_weight - (chance @ node_weight) ** 2
    return Quality(
        float(np.interp(variance, variances, _SPREADS)),
        float(np.clip(link / np.sqrt(variance * max(appeal_variance, 1e-6)), -0.9, 0.9)),
    )
