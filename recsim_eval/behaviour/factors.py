"""Clicks per look for each user and item, by Bayesian matrix factorisation.

The log rate is a user's readiness, plus an item's appeal, plus a dot product of their factors. Each
pair also has an effect of its own, so a tenth impression says less than the first. The fit is
variational, and the priors are learnt from the data: factors that are not there shrink away.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recsim_eval.behaviour.pair_effects import Gamma, PairEffects, likeliest
from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.core.jit import kernel, unsigned

FACTORS = 8
_SIZE = 2 + FACTORS
_PRODUCTS = _SIZE * (_SIZE + 1) // 2
_ROUNDS, _ROUNDS_THAT_LEARN_PAIR_EFFECTS = 12, (2, 5, 8)
_HEAD_START_SIZE = 0.3  # the prior's standard deviation, for the slope of appeal in it
_FIXED = 1e-9  # the variance of a constant


class Gaussians(NamedTuple):
    """Two tables of (users or items, 2 + FACTORS). A user is [a, 1, ...], an item [1, b, ...]."""

    mean: Floats
    variance: Floats


class Cells(NamedTuple):
    """Looks and clicks by pair, grouped by one side: owner j has offsets[j] to offsets[j + 1]."""

    offsets: Ints
    other: Ints
    looks: Floats
    clicks: Floats

    @classmethod
    def of(cls, owner: Ints, other: Ints, looks: Floats, clicks: Floats, n: int) -> "Cells":
        keys = owner.astype(np.min_scalar_type(n))  # small keys sort fast
        order = np.argsort(keys, kind="stable")
        offsets = np.append(0, np.cumsum(np.bincount(owner, minlength=n)))
        amounts = (column[order].astype(np.float32) for column in (looks, clicks))
        return cls(offsets, other[order].astype(np.int32), *amounts)

    def step(
        self, own: Gaussians, prior: Gaussians, other: Gaussians, effects: PairEffects
    ) -> None:
        """One Newton step for each owner, with the other side held still."""
        log_rate = _log_rates(self.offsets, self.other, own.mean, other.mean)
        terms = effects.slopes_and_curves(log_rate, self.looks, self.clicks)
        slopes, curves = (x.astype(np.float32, copy=False) for x in terms)
        table = _products(*other)
        _step(self.offsets, self.other, slopes, curves, *own, *prior, other.mean, table)


class Factorisation(NamedTuple):
    users: Gaussians
    items: Gaussians
    item_prior: Gaussians
    effects: PairEffects

    def refitted(self, items: Ints, cells: Cells) -> Gaussians:
        """These items, refitted to their cells, with the users held still."""
        fit, prior = (Gaussians(*(part[items] for part in one)) for one in self[1:3])
        for _ in range(2):
            cells.step(fit, prior, self.users, self.effects)
        return fit


def log_rates(users: Gaussians, items: Gaussians, user: Ints, item: Ints) -> tuple[Floats, Floats]:
    """The mean and variance of each pair's log rate."""
    return _moments(user.astype(np.int32), item.astype(np.int32), *users, *items)


def without_own_history(
    effects: PairEffects, log_rate: Floats, variance: Floats, looks: Floats, clicks: Floats
) -> Floats:
    """What the fit would have predicted had it not seen the pair, to first order."""
    return log_rate - variance * effects.slopes_and_curves(log_rate, looks, clicks)[0]


def factorise(
    user: Ints,
    item: Ints,
    looks: Floats,
    clicks: Floats,
    clicked_looks: Floats,
    n_users: int,
    category: Ints,
    head_start: Floats,
    rng: np.random.Generator,
) -> Factorisation:
    """From a row per pair. `clicked_looks` are the looks that brought its clicks.

    An item's prior is centred on its category and, for its appeal, on a line in its `head_start`.
    """
    by_user = Cells.of(user, item, looks, clicks, n_users)
    by_item = Cells.of(item, user, looks, clicks, len(category))
    rate = float(np.log(clicks.sum() / looks.sum()))
    user_prior = _alike(n_users, [0, 1] + [0] * FACTORS, [0.2, _FIXED] + [1] * FACTORS)
    item_prior = _alike(len(category), [1, rate] + [0] * FACTORS, [_FIXED, 0.4] + [0.1] * FACTORS)
    users, items = (Gaussians(p.mean.copy(), p.variance / 2) for p in (user_prior, item_prior))
    users.mean[:, 2:] = 0.7 * _leading_factors(user, item, looks, clicks, n_users, rng)
    effects: PairEffects = Gamma()
    for turn in range(_ROUNDS):
        if turn in _ROUNDS_THAT_LEARN_PAIR_EFFECTS:
            moments = log_rates(users, items, user, item)
            predicted = without_own_history(effects, *moments, looks, clicks)
            effects = likeliest(effects, rate, predicted, looks - clicked_looks / 2, clicks)
        by_item.step(items, item_prior, users, effects)
        _learn_prior(item_prior, items, category, head_start)
        by_user.step(users, user_prior, items, effects)
        readiness = user_prior.variance[:, 0]
        readiness[:] = _spread(users.mean[:, 0], users.variance[:, 0], readiness)
    return Factorisation(users, items, item_prior, effects)


def _alike(n: int, mean: Sequence[float], variance: Sequence[float]) -> Gaussians:
    return Gaussians._make(np.tile(np.array(row, np.float32), (n, 1)) for row in (mean, variance))


def _leading_factors(
    user: Ints, item: Ints, looks: Floats, clicks: Floats, n_users: int, rng: np.random.Generator
) -> Floats:
    """A start for the fit: the main directions in which users' clicks surprise."""
    from scipy.sparse import csr_matrix

    rate = clicks.sum() / looks.sum()
    seen = looks / (1 + rate * looks)
    of_item = (np.bincount(item, clicks) + 2) / (np.bincount(item, seen) + 2 / rate)
    expected = seen * of_item[item]
    scale = np.sqrt(
        (np.bincount(item, expected)[item] + 5) * (np.bincount(user, expected)[user] + 5)
    )
    surprise = csr_matrix(((clicks - expected) / scale, (user, item)), (n_users, len(of_item)))
    factors = rng.standard_normal((n_users, FACTORS))
    for _ in range(8):
        factors = surprise @ (surprise.T @ factors)
        factors = np.linalg.qr(factors)[0] if n_users >= FACTORS else 0 * factors
    return np.asarray(np.clip(factors * np.sqrt(n_users), -3, 3))


def _learn_prior(prior: Gaussians, items: Gaussians, category: Ints, head_start: Floats) -> None:
    """Centre each item on its category, as far as categories differ, and learn the spread."""
    line, ridge = np.array([head_start**0, head_start]), np.diag([1e-6, _HEAD_START_SIZE**-2])
    for column in range(1, prior.mean.shape[1]):
        mean, spread, own = prior.mean[:, column], prior.variance[:, column], items.mean[:, column]
        # How much the data say of each item, and by how much they depart from its prior.
        known = np.maximum(1 - items.variance[:, column] / spread, 0)
        weight, said = known / spread, (own - (1 - known) * mean) / spread
        centre = np.zeros(len(mean))
        if column == 1:
            centre = np.linalg.solve((line * weight) @ line.T + ridge, line @ said) @ line
        off, sure = np.bincount(category, said - weight * centre), np.bincount(category, weight)
        noise = 1 / (sure + 1 / spread.mean())
        between = max(noise @ (off**2 - sure), 1e-3) / (noise @ sure**2 + 1 / spread.mean())
        # Half a step, since the items' own estimates lag behind.
        move = (centre + (off / (sure + 1 / between))[category] - mean) / 2
        own += (1 - known) * move
        mean += move
        spread[:] = _spread(own - mean, items.variance[:, column], spread)


def _spread(offset: Floats, variance: Floats, prior: Floats) -> Floats:
    """MacKay's update of a prior's variance, which is quick even where most rows say nothing."""
    squares = float(offset @ offset) + prior
    known = np.maximum(1 - variance / prior, 0).sum() + 1
    return np.asarray(np.clip(squares / known, prior / 1.5, prior * 1.5))


@kernel
def _moments(
    users: Ints,
    items: Ints,
    user_mean: Floats,
    user_variance: Floats,
    item_mean: Floats,
    item_variance: Floats,
) -> tuple[Floats, Floats]:
    means, variances = np.zeros(len(users)), np.zeros(len(users))
    for row in range(len(users)):
        u, i, mean, variance = unsigned(users[row]), unsigned(items[row]), 0.0, 0.0
        for d in range(_SIZE):
            mean += user_mean[u, d] * item_mean[i, d]
            variance += user_variance[u, d] * item_mean[i, d] ** 2
            variance += item_variance[i, d] * user_mean[u, d] ** 2
        means[row], variances[row] = mean, variance
    return means, variances


@kernel
def _log_rates(offsets: Ints, other: Ints, mean: Floats, other_mean: Floats) -> Floats:
    log_rate = np.zeros(len(other), np.float32)
    for own in range(len(offsets) - 1):
        for cell in range(offsets[own], offsets[own + 1]):
            j, total = unsigned(other[cell]), np.float32(0)
            for d in range(_SIZE):
                total += mean[own, d] * other_mean[j, d]
            log_rate[cell] = total
    return log_rate


@kernel
def _products(mean: Floats, variance: Floats) -> Floats:
    """For each row: the product of each two of its means, and then its variances."""
    products = np.empty((len(mean), _PRODUCTS + _SIZE), np.float32)
    for row in range(len(mean)):
        for d in range(_SIZE):
            for e in range(d + 1):
                products[row, d * (d + 1) // 2 + e] = mean[row, d] * mean[row, e]
            products[row, _PRODUCTS + d] = variance[row, d]
    return products


@kernel
def _step(
    offsets: Ints,
    other: Ints,
    slopes: Floats,
    curves: Floats,
    mean: Floats,
    variance: Floats,
    prior_mean: Floats,
    prior_variance: Floats,
    other_mean: Floats,
    products: Floats,
) -> None:
    slope, move, diagonal = np.empty(_SIZE), np.empty(_SIZE), np.empty(_SIZE)
    sums, curve = np.empty(products.shape[1], np.float32), np.empty(_SIZE * _SIZE)
    for own in range(len(offsets) - 1):
        sums[:], slope[:] = 0, 0
        last = offsets[own + 1] - 1
        for a in range(offsets[own], last + 1, 2):  # two at a time spare half of the writes
            b, second = min(a + 1, last), np.float32(a < last)
            i, j = unsigned(other[a]), unsigned(other[b])
            rise, more = slopes[a], second * slopes[b]
            for d in range(_SIZE):
                slope[d] = slope[d] + rise * other_mean[i, d] + more * other_mean[j, d]
            bend, more = curves[a], second * curves[b]
            for k in range(_PRODUCTS + _SIZE):
                sums[k] = sums[k] + bend * products[i, k] + more * products[j, k]
        for d in range(_SIZE):
            unsure, precision = sums[_PRODUCTS + d], 1 / prior_variance[own, d]
            slope[d] += (prior_mean[own, d] - mean[own, d]) * precision - unsure * mean[own, d]
            diagonal[d] = precision + unsure
            for e in range(d + 1):
                curve[d * _SIZE + e] = curve[e * _SIZE + d] = sums[d * (d + 1) // 2 + e]
        move[:] = 0
        for _ in range(3):  # Gauss-Seidel
            for d in range(_SIZE):
                left = slope[d] - diagonal[d] * move[d]
                for e in range(_SIZE):
                    left -= curve[d * _SIZE + e] * move[e]
                move[d] += left / (diagonal[d] + curve[d * _SIZE + d])
        longest = 1.0
        for d in range(_SIZE):
            longest = max(longest, abs(move[d]))
        for d in range(_SIZE):
            mean[own, d] += move[d] / longest
            variance[own, d] = 1 / (diagonal[d] + curve[d * _SIZE + d])
