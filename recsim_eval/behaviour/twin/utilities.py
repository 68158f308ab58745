"""Bayesian matrix factorisation of latent utilities. A sweep costs the pairs that were seen.

    utility = slopes · (1, covariates) + user's bias + item's bias + its category's
              + user's factors · (item's factors + its category's)

Each term has a normal prior whose standard deviation is learnt too, under a half-normal prior that
lets a term vanish. Users, items, categories and the shared parameters take turns, each by a
preconditioned Metropolis-adjusted Langevin step (Roberts and Rosenthal, 1998). The shared
parameters move both with the terms held and with the terms carried along, since one way mixes well
on rich data and the other on thin.

Items' biases may have Student's t as their prior instead, as a gamma mixture of normals.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix

from recsim_eval.behaviour.twin.likelihoods import Likelihood, Terms
from recsim_eval.behaviour.twin.parts import Covariates, Utility, products
from recsim_eval.core.arrays import Bools, Floats, Ints
from recsim_eval.core.jit import kernel
from recsim_eval.core.log import Log

FACTORS = 6
_WIDTH = 1 + FACTORS
_SLOPES = 3
_SLOPE_PRIOR = (3.0, 1.0, 1.0)  # standard deviations
_SWEEPS_BEFORE_FACTORS, _SWEEPS_WITH_FACTORS = 6, 18
_PAIRS_TO_MONITOR, _NEGLIGIBLE = 4000, (0.002, 0.01, 0.02)  # relative changes in the summary
_DEGREES_OF_FREEDOM = 5
# A step of 1 would be an independent draw, were the posterior normal with the assumed precision.
_STEPS = (0.3, 1.3)


@dataclass
class _Block:
    """Users, items or categories: a bias and then factors for each."""

    values: Floats  # (owners, 1 + FACTORS)
    owner: Ints  # of each pair
    partner: Ints  # of each pair: its item if the owners are users, and its user if not
    information: Floats  # (owners, 2): on a bias, and on a factor whose partners have variance 1
    tightness: Floats  # each bias's prior precision, relative to its term's


class _State(NamedTuple):
    """For each pair."""

    utility: Floats
    fit: Floats  # the log-likelihood
    slope: Floats  # its derivative


class UtilitySampler:
    """A `Chain`, once it has been started. `factors` is FACTORS or 0.

    With `heavy_tails`, a few items may stand far out without the rest being taken to differ more.
    """

    def __init__(
        self,
        log: Log,
        likelihood: Likelihood,
        covariates: Covariates,
        factors: int,
        rng: np.random.Generator,
        heavy_tails: bool = False,
    ) -> None:
        self.sweeps, self._likelihood, self._rng = 0, likelihood, rng
        self._heavy_tails = heavy_tails
        self._covariates, self._factors, self._with_factors = covariates, factors, False
        user, item, self._category = likelihood.user, likelihood.item, log.catalogue.category
        owners = [(log.n_users, user, item), (log.n_items, item, user)]
        if np.ptp(self._category):
            owners.append((self._category.max() + 1, self._category[item].astype(np.int32), user))
        self._blocks = [
            _Block(np.zeros((n, _WIDTH), "f"), owner, partner, np.zeros((n, 2), "f"), np.ones(n))
            for n, owner, partner in owners
        ]
        # The terms with a deviation to learn. That of users' factors is 1, which sets the scale.
        self._priors = [(block, slice(0, 1)) for block in self._blocks]
        self._priors += [(block, slice(1, _WIDTH)) for block in self._blocks[1:] if factors]
        self._deviations = slice(_SLOPES, _SLOPES + len(self._priors))
        self._free = slice(self._deviations.stop, None)

        self._columns = np.ones((self._deviations.stop, len(user)), np.float32)
        self._columns[1:_SLOPES] = covariates.values(user, item)
        # Centred, a slope does not drag the mean with it.
        self._centres = self._columns[1:_SLOPES].mean(axis=1, dtype=float)
        self._columns[1:_SLOPES] -= self._centres[:, None]

        (mean, free), (free_mean, free_deviation) = likelihood.start(), likelihood.prior()
        scales = np.array([(part.stop - part.start) ** -0.5 for _, part in self._priors])
        self._shared: Floats = np.array([mean, 0, 0, *0.6 * scales, *free])
        self._prior_mean = np.array([mean, 0, 0, *0 * scales, *free_mean])
        self._prior_precision = np.array([*_SLOPE_PRIOR, *scales, *free_deviation]) ** -2
        self._moving = np.ones(len(self._shared), bool)
        self._information: Floats = np.zeros((len(self._shared),) * 2)
        self._monitored = [rng.integers(n, size=_PAIRS_TO_MONITOR) for n, _, _ in owners[:2]]
        self.terms = likelihood.terms(free)
        self._state = self._evaluate(np.full(len(user), mean, np.float32), self.terms)

    @property
    def shape(self) -> Floats:
        return self._likelihood.shape(self._shared[self._free])

    def start(self) -> None:
        """A fast fit: biases first, then factors from a truncated SVD of what they leave."""
        self.warm_up(_SWEEPS_BEFORE_FACTORS)
        if self._factors:
            self._start_factors()
        self.warm_up(_SWEEPS_WITH_FACTORS)

    def warm_up(self, sweeps: int) -> None:
        """Sweeps that measure the curvature afresh, and take every step that goes uphill."""
        for sweep in range(sweeps):
            self.sweep(warming=True, measure=sweep < 3 or sweep % 3 == 2)

    def switch_off(self, place: int) -> None:
        """Hold one of the likelihood's free parameters at 0."""
        self._shared[self._free.start + place] = 0
        self._moving[self._free.start + place] = False
        self.terms = self._likelihood.terms(self._shared[self._free])
        self._state = self._evaluate(self._state.utility, self.terms)

    def sweep(self, warming: bool = False, measure: bool = False) -> None:
        self.sweeps += 1
        for block in self._blocks:
            self._move_block(block, warming, measure)
        if not warming or self.sweeps > 2:
            self._redraw_priors()
        self._move_shared(warming, measure)

    def draw(self) -> Utility:
        slopes = self._shared[:_SLOPES].copy()
        slopes[0] -= slopes[1:] @ self._centres
        users, items = self._blocks[0].values, self._of_items()
        factors = (side[:, 1 : 1 + self._factors].copy() for side in (users, items))
        biases = users[:, 0].copy(), items[:, 0].copy()
        return Utility(slopes, *biases, next(factors), next(factors), self.shape)

    def summary(self) -> Floats:
        """The log-likelihood, and the mean and spread of random pairs' responses."""
        utility = self.draw().of(self._covariates, *self._monitored)
        response = self._likelihood.response(utility, self._shared[self._free])
        fit = self._state.fit.mean(dtype=float) + self.terms.constant.mean()
        return np.log([1 + abs(fit), response.mean(), response.std()]) / _NEGLIGIBLE

    def _of_items(self) -> Floats:
        """Each item's own values plus its category's."""
        own = self._blocks[1].values
        return own + self._blocks[2].values[self._category] if self._blocks[2:] else own

    def _evaluate(self, utility: Floats, terms: Terms) -> _State:
        return _State(utility, *self._likelihood.evaluate(utility, terms))

    def _start_factors(self) -> None:
        (users, items), (user, item) = self._blocks[:2], (b.owner for b in self._blocks[:2])
        sizes = (np.bincount(user)[user] + 10.0) * (np.bincount(item)[item] + 10.0)
        shape = len(users.values), len(items.values)
        residuals = csr_matrix((self._state.slope / np.sqrt(sizes), (user, item)), shape)
        left = self._rng.standard_normal((shape[0], FACTORS))
        for _ in range(12):
            left = np.linalg.qr(np.asarray(residuals @ (residuals.T @ left)))[0]
        right, deviation = np.asarray(residuals.T @ left), 0.6 * FACTORS**-0.5
        users.values[:, 1:] = np.clip(left * np.sqrt(len(left)), -3, 3)
        items.values[:, 1:] = deviation * np.clip(right / (right.std() or 1), -3, 3)
        for block in self._blocks[2:]:
            block.values[:, 1:] = (
                0.1 * deviation * self._rng.standard_normal(block.values[:, 1:].shape)
            )
        self._shared[_SLOPES + len(self._blocks) : self._free.start] = deviation
        self._state = self._evaluate(self._utilities(self._shared, True), self.terms)
        self._with_factors = True

    def _move_block(self, block: _Block, warming: bool, measure: bool) -> None:
        """Move every owner at once, since they are independent given the rest."""
        is_users, now, rng = block is self._blocks[0], self._state, self._rng
        design = (self._of_items() if is_users else self._blocks[0].values).copy()
        design[:, 0] = 1
        design[:, 1:] *= self._with_factors
        size = np.mean(design[:, 1:] ** 2) + 1e-12
        if measure:
            squares = _sums(block.owner, block.partner, now.slope**2, design**2, len(block.values))
            found = np.column_stack([squares[:, 0], squares[:, 1:].mean(axis=1) / size])
            block.information[:] = np.where(
                block.information, (block.information + found) / 2, found
            )
        prior = np.ones_like(block.values)
        for (own, part), deviation in zip(
            self._priors, self._shared[self._deviations], strict=True
        ):
            if own is block:
                prior[:, part] = max(deviation, 1e-6) ** -2
        prior[:, 0] *= block.tightness
        columns = np.array([[1] + [0] * FACTORS, [0] + [size] * FACTORS], np.float32)
        precision = prior + block.information @ columns
        pairs, n = (block.owner, block.partner), len(precision)
        step, noise = rng.uniform(*_STEPS, n).astype("f"), rng.standard_normal(precision.shape, "f")
        given = block.values, prior, precision, step, noise
        move = _propose(*given, _sums(*pairs, now.slope, design, n))
        then = self._evaluate(now.utility + products(move, design, *pairs), self.terms)
        gain, needed = _gains(block.owner, now.fit, then.fit, n), np.log(rng.random(n))
        back = _sums(*pairs, then.slope, design, n)
        accepted = _accept(*given, back, move, gain, needed, warming)
        _keep(block.owner, accepted, *now, *then)

    def _redraw_priors(self) -> None:
        """Gibbs steps that leave every utility as it is."""
        rng, shared, blocks = self._rng, self._shared, self._blocks
        deviations = shared[self._deviations]
        if self._heavy_tails:
            squares = (blocks[1].values[:, 0] / max(deviations[1], 1e-6)) ** 2
            drawn = rng.chisquare(_DEGREES_OF_FREEDOM + 1, len(squares))
            blocks[1].tightness = drawn / (_DEGREES_OF_FREEDOM + squares)
        for term, (block, part) in enumerate(self._priors):
            if part.start and not self._with_factors:
                continue
            values = block.values[:, part] * (1 if part.start else block.tightness[:, None] ** 0.5)
            tried = np.sqrt(np.sum(values**2, dtype=float) / rng.chisquare(max(values.size - 1, 1)))
            gain = (deviations[term] ** 2 - tried**2) * self._prior_precision[_SLOPES + term] / 2
            if tried > 0 and gain > np.log(rng.random()):
                deviations[term] = tried
        # The mean and the items' slope against the biases, which could stand in for them.
        of_item = self._covariates.item - self._centres[0]
        trades = [(0, term, np.ones(len(b.values))) for term, b in enumerate(blocks)]
        for place, term, column in [*trades, (1, 1, of_item)]:
            bias, own = blocks[term].values[:, 0], blocks[term].tightness / deviations[term] ** 2
            precision = self._prior_precision[place] + own * column @ column
            pull = self._prior_precision[place] * (shared[place] - self._prior_mean[place])
            shift = rng.normal((own * column @ bias - pull) / precision, precision**-0.5)
            shared[place] += shift
            bias -= shift * column
        if len(blocks) > 2:  # and each category's values against its items'
            of_items = blocks[1].tightness / deviations[1] ** 2
            self._trade_with_categories(slice(0, 1), of_items, deviations[2] ** -2)
            if self._with_factors:
                of_items = np.full(len(of_items), deviations[3] ** -2)
                self._trade_with_categories(slice(1, _WIDTH), of_items, deviations[4] ** -2)
        if self._with_factors:
            self._trade_factors()

    def _trade_factors(self) -> None:
        """What all of one side's factors share can stand in for the other side's biases."""
        rng, (users, items) = self._rng, (block.values for block in self._blocks[:2])
        of_biases, of_factors = np.split(self._shared[self._deviations], [len(self._blocks)])
        tight = [self._blocks[term].tightness / of_biases[term] ** 2 for term in (0, 1)]
        sides = (users, 1, items, tight[1]), (items, of_factors[0], users, tight[0])
        for own, deviation, other, of_other in sides:
            partners = (self._of_items() if other is items else users)[:, 1:].astype(float)
            precision = partners.T * of_other @ partners
            precision += np.eye(FACTORS) * len(own) / deviation**2
            pull = other[:, 0] * of_other @ partners
            pull -= np.ones(len(own)) @ own[:, 1:] / deviation**2
            noise = np.linalg.cholesky(precision) @ rng.standard_normal(FACTORS)
            shift = np.linalg.solve(precision, pull + noise)
            own += np.append(0, shift).astype(np.float32)
            other[:, 0] -= partners @ shift
        # And the users' factors can grow as the items' shrink.
        degrees = len(users) * FACTORS - len(of_factors)
        growth = np.sqrt(rng.chisquare(degrees) / np.sum(users[:, 1:] ** 2, dtype=float))
        if FACTORS * (1 - growth**-2) * (of_factors @ of_factors) / 2 > np.log(rng.random()):
            of_factors /= growth
            users[:, 1:] *= growth
            for block in self._blocks[1:]:
                block.values[:, 1:] /= growth

    def _trade_with_categories(self, part: slice, of_items: Floats, of_categories: float) -> None:
        """Given the prior precisions of both."""
        items, categories = (block.values[:, part] for block in self._blocks[1:])
        sums = np.array([np.bincount(self._category, of_items * column) for column in items.T]).T
        precision = np.bincount(self._category, of_items)[:, None] + of_categories
        mean = (sums - categories * of_categories) / precision
        shift = self._rng.normal(mean, precision**-0.5).astype(np.float32)
        categories += shift
        items -= shift[self._category]

    def _utilities(self, shared: Floats, refill: bool = False) -> Floats:
        """Under these shared parameters, with each term scaled along with its deviation."""
        for row, (block, part) in enumerate(self._priors if refill else (), _SLOPES):
            unit = block.values[:, part] / np.float32(self._shared[row])
            if part.start:
                users = self._blocks[0].values[:, part]
                self._columns[row] = products(unit, users, block.owner, block.partner)
            else:
                unit[:, 0].take(block.owner, out=self._columns[row], mode="clip")
        return np.asarray(shared[: self._free.start].astype(np.float32) @ self._columns)

    def _move_shared(self, warming: bool, measure: bool) -> None:
        shared, moving, rng = self._shared, self._moving.copy(), self._rng
        moving[_SLOPES + len(self._blocks) : self._free.start] = self._with_factors
        if not self._with_factors:
            for block in self._blocks:
                block.values[:, 1:] = 0
        now = self._state._replace(utility=self._utilities(shared, refill=True))
        if measure:
            found = self._measure_information(now)
            self._information = (self._information + found) / 2 if self.sweeps > 3 else found
        precision = (self._information + np.diag(self._prior_precision))[np.ix_(moving, moving)]
        covariance = np.linalg.inv(precision)

        def newton(values: Floats, state: _State, terms: Terms) -> Floats:
            of_free = self._likelihood.gradient(state.utility, terms, values[self._free])
            gradient = np.concatenate([self._columns @ state.slope, of_free])
            gradient -= self._prior_precision * (values - self._prior_mean)
            return np.asarray(covariance @ gradient[moving])

        step, noise = rng.uniform(*_STEPS), rng.standard_normal(moving.sum())
        move = step * newton(shared, now, self.terms)
        move += np.sqrt(step * (2 - step)) * np.linalg.cholesky(covariance) @ noise
        tried = shared.copy()
        tried[moving] += move / max(np.abs(move).max(), 1) if warming else move
        terms = self._likelihood.terms(tried[self._free])
        then = self._evaluate(self._utilities(tried), terms)
        back = move + step * newton(tried, then, terms)
        gain = np.sum(then.fit - now.fit, dtype=float) + np.sum(
            terms.constant - self.terms.constant
        )
        gain -= (
            self._prior_precision @ ((tried - shared) * (tried + shared - 2 * self._prior_mean)) / 2
        )
        correction = (noise @ noise - back @ precision @ back / (step * (2 - step))) / 2
        if gain + correction > np.log(rng.random()) or (warming and gain > 0):
            for row, (block, part) in enumerate(self._priors, _SLOPES):
                block.values[:, part] *= tried[row] / shared[row]
            # A term and its deviation can change sign together.
            tried[self._deviations] = np.abs(tried[self._deviations])
            self._shared, self._state, self.terms = tried, then, terms

    def _measure_information(self, now: _State) -> Floats:
        """The outer product of the pairs' scores."""
        free, scores = self._shared[self._free], list(self._columns * now.slope)
        for nudge in 0.01 * np.eye(len(free)):
            terms = self._likelihood.terms(free + nudge)
            change = self._likelihood.evaluate(now.utility, terms)[0] - now.fit
            scores.append((change + (terms.constant - self.terms.constant)) / 0.01)
        table = np.array(scores, np.float32)
        return np.asarray(table @ table.T, float)


@kernel
def _propose(
    values: Floats, prior: Floats, precision: Floats, step: Floats, noise: Floats, slope: Floats
) -> Floats:
    """Each owner's move, in place of the `slope` of its log-likelihood."""
    for own in range(len(values)):
        for j in range(_WIDTH):
            reach = step[own] / precision[own, j]
            drift = reach * (slope[own, j] - prior[own, j] * values[own, j])
            slope[own, j] = drift + np.sqrt(reach * (np.float32(2) - step[own])) * noise[own, j]
    return slope


@kernel
def _accept(
    values: Floats,
    prior: Floats,
    precision: Floats,
    step: Floats,
    noise: Floats,
    new_slope: Floats,
    move: Floats,
    gain: Floats,
    needed: Floats,
    uphill_suffices: bool,
) -> Bools:
    """Make the moves that pass the Metropolis test. `gain` is in the log-likelihood."""
    accepted = np.zeros(len(values), np.bool_)
    for own in range(len(values)):
        uphill, correction = gain[own], 0.0
        for j in range(_WIDTH):
            reach, tried = step[own] / precision[own, j], values[own, j] + move[own, j]
            back = move[own, j] + reach * (new_slope[own, j] - prior[own, j] * tried)
            uphill -= prior[own, j] * move[own, j] * (tried + values[own, j]) / 2
            correction += (noise[own, j] ** 2 - back * back / (reach * (2 - step[own]))) / 2
        accepted[own] = uphill + correction > needed[own] or (uphill_suffices and uphill > 0)
        for j in range(_WIDTH if accepted[own] else 0):
            values[own, j] += move[own, j]
    return accepted


@kernel
def _sums(owner: Ints, partner: Ints, weights: Floats, design: Floats, n: int) -> Floats:
    """For each owner, the weighted sum of its partners' rows."""
    sums = np.zeros((n, _WIDTH), np.float32)
    for pair in range(len(owner)):
        own, other, weight = np.uint32(owner[pair]), np.uint32(partner[pair]), weights[pair]
        for column in range(_WIDTH):
            sums[own, column] += weight * design[other, column]
    return sums


@kernel
def _gains(owner: Ints, before: Floats, after: Floats, n: int) -> Floats:
    gains = np.zeros(n)
    for pair in range(len(owner)):
        gains[np.uint32(owner[pair])] += after[pair] - before[pair]
    return gains


@kernel
def _keep(
    owner: Ints,
    accepted: Bools,
    utility: Floats,
    fit: Floats,
    slope: Floats,
    new_utility: Floats,
    new_fit: Floats,
    new_slope: Floats,
) -> None:
    for pair in range(len(owner)):
        if accepted[np.uint32(owner[pair])]:
            utility[pair], fit[pair], slope[pair] = (
                new_utility[pair],
                new_fit[pair],
                new_slope[pair],
            )
