"""The behaviour model, corrected on the held-out rows, which neither it nor a candidate has seen.

This is one Poisson regression of held-out clicks, with the model's prediction as its offset and a
random effect for each item and user. It also has a term for how high each candidate ranks the row's
item. If a candidate's top items get more clicks than the model predicted, the candidate knows
something that the model does not. Most candidates know little, so those terms have a sparse prior.
"""

from typing import NamedTuple

import numpy as np

from recsim_eval.behaviour.pair_effects import PairEffects, attraction_and_slopes, moved
from recsim_eval.behaviour.regression import sparse_posterior
from recsim_eval.core.arrays import Bools, Floats, Ints
from recsim_eval.core.jit import kernel, unsigned
from recsim_eval.forecasting.held_out import FEATURE_SIZES, Circumstances, HeldOut
from recsim_eval.forecasting.playing import CLICK_ABOVE, LOOKALIKES
from recsim_eval.forecasting.rankings import Heights

# The priors' standard deviations, in log clicks. A sparse term's is the most that it may be.
_CONSENSUS_SIZE, _CANDIDATE_SIZE, _RANK_SIZE = 0.15, 0.3, 0.2
_CIRCUMSTANCE_SIZES = [0.3, 1.0, 2.0, 1.0, 0.7, 1.0]
_SHARE_OF_PAIR_EFFECTS = 0.06  # of the prior under which they were first fitted
_DRIFT = 0.003  # the variance of an item's or a user's change since the training period
_MOST_STEPS = 12


class Pairs(NamedTuple):
    """Users and items, with all that is fixed about each pair."""

    user: Ints
    row: Ints  # of the item, in the reward model
    offset: Floats  # the model's log rate
    variance: Floats  # of that
    features: Floats  # (features, pairs)

    def keeping(self, kept: Bools) -> "Pairs":
        rows = np.flatnonzero(kept)
        return Pairs._make(column.take(rows, axis=-1) for column in self)


class Slopes(NamedTuple):
    """Of some pairs' log clicks, and the point at which they were taken."""

    by_coefficient: Floats  # (coefficients, pairs)
    by_rate: Floats
    log_rate: Floats
    attraction: Floats


class Information(NamedTuple):
    """Fisher's, about the coefficients and each item's effect."""

    coefficients: Floats
    items: Floats  # a diagonal
    between: Floats  # (items, coefficients)

    def plus(self, other: "Information", times: float = 1) -> "Information":
        return Information._make(a + times * b for a, b in zip(self, other, strict=True))

    @classmethod
    def of(cls, slopes: Slopes, row: Ints, expected: Floats, n: int) -> "Information":
        """From the slopes of some rows' log clicks, and the clicks that they should get."""
        weighted = slopes.by_coefficient * np.sqrt(expected, dtype=np.float32)
        by_rate = np.asarray(expected * slopes.by_rate, float)
        items = np.bincount(row, by_rate * slopes.by_rate, n).astype(float)
        between = _sums_by_item(slopes.by_coefficient, by_rate, row, n).T
        return cls(np.asarray(weighted @ weighted.T, float), items, between)

    @property
    def following(self) -> Floats:
        """How far each item's effect falls as each coefficient rises."""
        return self.between / self.items[:, None]

    @property
    def marginal(self) -> Floats:
        """About the coefficients, whatever the items' effects are."""
        return self.coefficients - self.between.T @ self.following


@kernel
def _sums_by_item(values: Floats, weight: Floats, row: Ints, n: int) -> Floats:
    sums = np.zeros((len(values), n))
    for column in range(len(values)):
        for entry in range(len(row)):
            sums[column, unsigned(row[entry])] += weight[entry] * values[column, entry]
    return sums


class Response:
    """The coefficients are the features', the candidates', the circumstances' and the shape's."""

    def __init__(self, held_out: HeldOut, heights: Heights) -> None:
        self.held_out, self.heights, fit = held_out, heights, held_out.model.fit
        own, n = len(FEATURE_SIZES), len(heights)
        groups = [
            (list(FEATURE_SIZES.values()), False),
            ([_CONSENSUS_SIZE], False),
            ([_CANDIDATE_SIZE] * n, True),
            (_CIRCUMSTANCE_SIZES, True),
            ([_RANK_SIZE], False),
            (list(_SHARE_OF_PAIR_EFFECTS * fit.effects.SIZES), False),
        ]
        self._sizes = np.concatenate([sizes for sizes, _ in groups])
        self._sparse = np.concatenate([np.full(len(sizes), flag) for sizes, flag in groups])
        self.of_candidates, self._of_pairs = slice(own, own + 1 + n), slice(0, own + 1 + n)
        self._of_terms = slice(own + 1 + n, -len(fit.effects.SIZES))
        self.item_variance = fit.items.variance[:, 1] + _DRIFT
        self._user_variance = fit.users.variance[:, 0] + _DRIFT

        self._centre = np.zeros((own + 1 + n, 1), np.float32)
        self.rows = self.pairs(held_out.user, held_out.item, held_out.time)
        clicks = held_out.clicks + 1e-9
        self._centre[1:, 0] = self.rows.features[1:] @ (clicks / clicks.sum()).astype(np.float32)
        self.rows.features[:] -= self._centre
        self._terms = held_out.circumstances.terms()
        self.coefficients = np.zeros(len(self._sizes))
        self.of_items, self._users = np.zeros(len(fit.items.mean)), np.zeros(len(fit.users.mean))
        self._fit()

    @property
    def effects(self) -> PairEffects:
        return moved(self.held_out.model.fit.effects, self.coefficients[self._of_terms.stop :])

    @property
    def of_circumstances(self) -> Floats:
        return self.coefficients[self._of_terms][:-1]

    @property
    def examination(self) -> Floats:
        return np.asarray(self.held_out.examination ** (1 + self.coefficients[self._of_terms][-1]))

    def pairs(self, users: Ints, items: Ints, time: Floats | float) -> Pairs:
        predicted, features = self.held_out.features(users, items, time)
        heights = self.heights.of(users, items)
        shared = heights.sum(axis=0, keepdims=True) / max(len(self.heights), 1)
        features = np.vstack([features, shared, heights])
        features -= self._centre
        return Pairs(users, self.held_out.model.row.take(items), *predicted[:2], features)

    def log_rate(self, pairs: Pairs) -> Floats:
        fitted = self.coefficients[self._of_pairs].astype(np.float32) @ pairs.features
        return np.asarray(
            pairs.offset + fitted + self.of_items.take(pairs.row) + self._users.take(pairs.user)
        )

    def slopes(self, pairs: Pairs, circumstances: Circumstances) -> Slopes:
        effects, log_rate = self.effects.given(pairs.variance), self.log_rate(pairs)
        attraction, by_rate, by_shape = attraction_and_slopes(effects, log_rate, *circumstances[:2])
        slopes = np.empty((len(self.coefficients), len(log_rate)), np.float32)
        np.multiply(pairs.features, by_rate.astype(np.float32), out=slopes[self._of_pairs])
        slopes[self._of_terms], slopes[self._of_terms.stop :] = circumstances.terms(), by_shape
        return Slopes(slopes, by_rate, log_rate, attraction)

    def further_fatigue(self, slopes: Floats) -> float:
        """The log of what fatigue does to clicks with these mean slopes, over the held-out ones."""
        further = slopes[self._of_terms] - np.average(self._terms, 1, self.held_out.clicks)
        return float(further[:LOOKALIKES] @ self.of_circumstances[:LOOKALIKES])

    def expected_clicks(self) -> Floats:
        """Of the held-out rows."""
        history = self.held_out.circumstances[:2]
        return self._expected(
            self.effects.given(self.rows.variance).attraction(self.log_rate(self.rows), *history)
        )

    def surprise_by_item(self) -> tuple[Floats, Floats]:
        """How far each item's held-out rows put it from its prior, and the precision of that."""
        _, by_rate, _, attraction = self.slopes(self.rows, self.held_out.circumstances)
        expected, row, n = self._expected(attraction), self.rows.row, len(self.of_items)
        known = np.bincount(row, expected * by_rate**2, n)
        said = np.bincount(row, (self.held_out.clicks - expected) * by_rate, n)
        surprise = self.of_items + said / np.maximum(known, 1e-9)
        return surprise, known / (1 + known * self.item_variance)

    def _expected(self, attraction: Floats) -> Floats:
        shift = self.coefficients[self._of_terms].astype(np.float32) @ self._terms
        shift += self.held_out.circumstances.log_examination
        return np.asarray(self.held_out.weight * self.held_out.worth * attraction * np.exp(shift))

    def _fit(self) -> None:
        """Fisher scoring under normal priors, and then from there under the sparse ones."""
        above, shrunk = self._of_terms.start + CLICK_ABOVE, np.where(self._sparse, 0.3, 1)
        self._climb(np.diag((self._sizes * shrunk) ** -2.0), 0.0)
        if self.coefficients[above] > 0:
            # A click higher in the slate can end the reading. Where it goes with more clicks
            # instead, it only marks an attentive visit, and to condition on it would bias the rest.
            self.coefficients[above], self._sizes[above] = 0, 1e-3
            self._climb(np.diag((self._sizes * shrunk) ** -2.0), 0.0)
        information, score, _ = self._linearised()
        score += information.marginal @ self.coefficients
        rng = self.held_out.stream.child("scales").generator()
        mean, covariance = sparse_posterior(
            information.marginal, score, self._sizes, self._sparse, rng
        )
        # A normal prior that would give the same mean, since the model is not quite linear.
        spread = np.sqrt(np.maximum(np.diag(covariance), (0.03 * self._sizes) ** 2) + mean**2)
        prior = np.diag(np.where(self._sparse, spread, self._sizes) ** -2.0)
        self._climb(prior, (information.marginal + prior) @ mean - score)
        # The posterior's precision.
        explained = information.between.T @ information.following
        self.precision = information._replace(coefficients=np.linalg.inv(covariance) + explained)

    def _climb(self, prior: Floats, pull: Floats | float) -> None:
        """To the mode, under the log prior pull·x − x·prior·x / 2."""

        def height() -> float:
            expected, point = self.expected_clicks(), self.coefficients
            odds = (pull - prior @ point / 2) @ point - self.of_items**2 @ (
                0.5 / self.item_variance
            )
            return float(self.held_out.clicks @ np.log(expected + 1e-300) - expected.sum() + odds)

        for _ in range(_MOST_STEPS):
            information, score, of_items = self._linearised()
            score += pull - prior @ self.coefficients
            step = np.linalg.solve(information.marginal + prior, score)
            of_items -= information.following @ step
            before, start = height(), (self.coefficients, self.of_items)
            for share in (1, 0.5, 0.2, 0.05, 0):
                self.coefficients = start[0] + share * step
                self.of_items = start[1] + share * of_items
                if (gain := height() - before) >= 0:
                    break
            if gain < 0.5:
                return

    def _linearised(self) -> tuple[Information, Floats, Floats]:
        """Move the users' effects. Gives the information, the score, and the items' own steps."""
        rows, clicks = self.rows, self.held_out.clicks
        slopes = self.slopes(rows, self.held_out.circumstances)
        expected, by_rate, n = self._expected(slopes.attraction), slopes.by_rate, len(self._users)
        known = np.bincount(rows.user, expected * by_rate**2, n) + 1 / self._user_variance
        said = np.bincount(rows.user, (clicks - expected) * by_rate, n)
        if self.coefficients.any():
            step = np.clip((said - self._users / self._user_variance) / known, -1, 1)
            self._users += step
            expected *= np.exp(by_rate * step[rows.user])
        information = Information.of(slopes, rows.row, expected, len(self.of_items))
        information.items[:] += 1 / self.item_variance
        of_items = np.bincount(rows.row, (clicks - expected) * by_rate, len(self.of_items))
        of_items = of_items - self.of_items / self.item_variance
        score = slopes.by_coefficient @ (clicks - expected).astype(np.float32)
        return information, score - of_items @ information.following, of_items / information.items
