"""Rates of rare events and means by item, shrunk towards the average by empirical Bayes."""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from recsim_eval.core.arrays import Bools, Floats

_SHAPES = 2.0 ** np.arange(-1, 6.5, 0.5)
_MOST_ITEMS_FOR_PRIOR = 100_000
_FAVOURED = 1.5  # times the median item's trials
_LEAST_EVENTS_IN_A_BAND = 100
_PAIR_PRIOR = 2.0  # in clicks


class Rates(NamedTuple):
    """Each item's gamma posterior."""

    mean: Floats
    events: Floats  # the prior's and the item's own: the relative variance is 1 / events
    pooled_events: float  # the same for the average to which they are shrunk


def shrunk_rates(events: Floats, trials: Floats) -> Rates:
    """The prior's mean and spread are those that make the data most likely."""
    shape, every = _SHAPES[:, None], 1 + len(events) // _MOST_ITEMS_FOR_PRIOR
    all_events, all_trials, events, trials = events, trials, events[::every], trials[::every]
    mean = np.full_like(shape, (events.sum() + 0.5) / (trials.sum() + 1))
    for _ in range(6):
        trust = 1 / (1 + mean * trials / shape)
        mean = ((trust @ events + 0.5) / (trust @ trials + 1))[:, None]
    scale = shape / mean
    fit = gammaln(shape + events) - gammaln(shape) - events * np.log(scale + trials)
    fit -= shape * np.log1p(trials / scale)
    # With few items or events the fit is flat, and a middling spread is the safer guess.
    best = np.argmax(fit.sum(axis=1) - np.log(_SHAPES / 3) ** 2 / 2)
    total = shape[best] + all_events
    return Rates(total / (scale[best] + all_trials), total, float(trust[best] @ events) + 0.5)


def _logger_favours(clicks: Floats, looks: Floats) -> Bools:
    """The items that were shown most, or none if either side has too few clicks for its own prior.

    A logger has reasons that are not in the log, so what it passes over is worse than average.
    """
    favoured = looks > _FAVOURED * np.median(looks[looks > 0]) if looks.any() else looks > 0
    return favoured & (min(clicks @ favoured, clicks @ ~favoured) >= _LEAST_EVENTS_IN_A_BAND)


def click_rates(clicks: Floats, looks: Floats) -> Rates:
    """`shrunk_rates`, with one prior for the items that the logger favours and one for the rest."""
    favoured = _logger_favours(clicks, looks)
    if not favoured.any():
        return shrunk_rates(clicks, looks)
    mean, events, pooled = np.zeros(len(looks)), np.zeros(len(looks)), np.inf
    for band in (favoured, ~favoured):
        mean[band], events[band], of_band = shrunk_rates(clicks[band], looks[band])
        pooled = min(pooled, of_band)
    return Rates(mean, events, pooled)


def given_history(rate: Floats, looks: Floats, clicks: Floats) -> Floats:
    """Each pair's rate, from its item's and its own history, where no pair effects are fitted."""
    return np.asarray(rate * (_PAIR_PRIOR + clicks) / (_PAIR_PRIOR + rate * looks))


def shrunk_means(sums: Floats, squares: Floats, counts: Floats) -> tuple[Floats, Floats]:
    """Each item's mean under a normal prior that is fitted by moments, and its variance.

    Items that differ by no more than chance all get the average:

    >>> shrunk_means(np.array([1.0, 1.0]), np.array([1.0, 1.0]), np.array([2.0, 2.0]))[0]
    array([0.5, 0.5])
    """
    total, seen, some = counts.sum(), np.count_nonzero(counts), np.maximum(counts, 1)
    if not total:
        return np.zeros(len(counts)), np.zeros(len(counts))
    mean, explained = sums.sum() / total, sums @ (sums / some)
    if total == seen or seen == 1:
        within, between = max(squares.sum() / total - mean**2, 0), 0.0
    else:
        within = max(squares.sum() - explained, 0) / (total - seen)
        excess = explained - total * mean**2 - (seen - 1) * within
        between = max(excess, 0) / (total - counts @ counts / total)
    trust = counts * between / np.maximum(counts * between + within, 1e-300)
    mean = trust @ (sums / some) / trust.sum() if trust.any() else mean
    return mean + trust * (sums / some - mean), (1 - trust) * between
