"""How attraction varies between pairs of a user and an item that look alike to the model.

This decides what a history of impressions says. If most pairs are hopeless and a few are loved, one
pass says much. If pairs are alike, ten say little. So two distributions are fitted, a gamma and a
mixture of two classes, and the likelier is kept.

Arrays have an entry per pair: its predicted log rate, and the looks and clicks that it has had.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit, gammaln

from recsim_eval.core.arrays import Floats

_LARGEST_LOG_RATE = 1.0
_USUAL_EXAMINATION = 0.7
_MOST_PAIRS_FOR_THE_FIT, _MOST_PAIRS_FOR_THE_CHOICE, _MOST_STEPS = 20_000, 500_000, 6
_UNDERSTATED = 1.5  # a variational fit's variances are too small, by about this ratio
_MORE_THAN_ONE_LOOK, _FEW_REPEATS = 1.5, 0.01  # a number of looks, and a share of pairs
_NUDGE = 1e-3  # for slopes by finite differences
_CURVE_SIZES = np.array([1, 1, 0.5])  # of the prior on a curve through the predictions


@dataclass(frozen=True, eq=False)
class Gamma:
    """Attraction is the predicted rate times a gamma variable, so clicks are negative binomial."""

    parameters: Floats = field(default_factory=partial(np.zeros, 1))  # sets the gamma's shape
    rate_variance: Floats | float = 0.0  # of each pair's predicted log rate
    SIZES = np.array([1.5])  # the prior's standard deviations, about 0

    @cached_property
    def shape(self) -> Floats | float:
        own = float(np.exp(-np.clip(self.parameters[0], -4, 7))) / 1.5
        return 1 / (own + _UNDERSTATED * self.rate_variance)

    def given(self, rate_variance: Floats) -> "Gamma":
        """For pairs whose rates are that uncertain. Their histories then say more."""
        return replace(self, rate_variance=rate_variance)

    def beliefs(self, log_rate: Floats, looks: Floats, clicks: Floats) -> Floats:
        """Each posterior's shape and rate: (pairs, 2)."""
        return np.column_stack([self.shape + clicks, self.shape / _rate(log_rate) + looks])

    def attraction(self, log_rate: Floats, looks: Floats, clicks: Floats) -> Floats:
        """The posterior's mean, bent towards 1 as it nears it."""
        rate = _rate(log_rate)
        return _bent(rate * (self.shape + clicks) / (self.shape + rate * looks))

    def relative_spread(self, log_rate: Floats, looks: Floats, clicks: Floats) -> Floats:
        """The posterior's standard deviation, over its mean."""
        return np.asarray((self.shape + clicks) ** -0.5)

    def log_likelihood(self, log_rate: Floats, waited: Floats, clicks: Floats) -> Floats:
        rate, shape = _rate(log_rate), self.shape
        ways, some = np.zeros(len(rate)), np.flatnonzero(clicks > 0)  # few pairs have any
        count, own = clicks[some], np.broadcast_to(shape, rate.shape)[some]
        ways[some] = gammaln(own + count) - gammaln(own) + count * np.log(rate[some] / own)
        return np.asarray(ways - (shape + clicks) * np.log1p(rate * waited / shape))

    def slopes_and_curves(
        self, log_rate: Floats, looks: Floats, clicks: Floats
    ) -> tuple[Floats, Floats]:
        """Of the log likelihood in the log rate: its gradient, and how much it bends."""
        rate = _rate(log_rate)
        evidence = self.shape + rate * looks
        expected = looks * _bent(rate * (self.shape + clicks) / evidence)
        return clicks - expected, expected * self.shape / evidence


@dataclass(frozen=True, eq=False)
class TwoClasses:
    """A pair is liked or it is not, and its predicted rate sets the odds of that."""

    centre: float  # the log rate at which attraction is that rate, and rises in step with it
    parameters: Floats = field(default_factory=partial(np.zeros, 2))  # set the `levels`
    SIZES = np.array([0.5, 0.8])

    def given(self, rate_variance: Floats) -> "TwoClasses":
        """An uncertain rate leaves a pair in one of the same two classes."""
        return self

    @property
    def levels(self) -> tuple[float, float]:
        """The attraction of a pair that is not liked, and of one that is."""
        depth, height = np.clip(self.parameters, [-1.5, -2], [1.5, 4]).tolist()
        return float(np.exp(self.centre - 1.8 * np.exp(depth))), float(
            np.exp(self.centre * expit(-height))
        )

    @property
    def per_pass(self) -> tuple[float, float]:
        """The log likelihood of a look that brings no click, in each class."""
        low, high = np.log1p(-_USUAL_EXAMINATION * np.array(self.levels)) / _USUAL_EXAMINATION
        return float(low), float(high)

    @property
    def _line(self) -> tuple[float, float]:
        """The log odds at the centre, and their slope."""
        (low, high), rate = self.levels, float(np.exp(self.centre))
        liked = (rate - low) / (high - low)
        return float(np.log(liked / (1 - liked))), min(rate / (rate - low) / (1 - liked), 5)

    def _odds(self, log_rate: Floats, looks: Floats, clicks: Floats) -> tuple[Floats, Floats]:
        """The log odds of being liked, before and after the history."""
        (low, high), (level, slope), per_pass = self.levels, self._line, self.per_pass
        before, passes = level + slope * (log_rate - self.centre), _passes(looks, clicks)
        evidence = clicks * float(np.log(high / low)) + passes * (per_pass[1] - per_pass[0])
        return before, before + evidence

    def beliefs(self, log_rate: Floats, looks: Floats, clicks: Floats) -> Floats:
        """The chance that each is liked, and that it is not: (pairs, 2)."""
        odds = self._odds(log_rate, looks, clicks)[1]
        return np.column_stack([expit(odds), expit(-odds)])

    def attraction(self, log_rate: Floats, looks: Floats, clicks: Floats) -> Floats:
        low, high = self.levels
        return np.asarray(low + (high - low) * expit(self._odds(log_rate, looks, clicks)[1]))

    def relative_spread(self, log_rate: Floats, looks: Floats, clicks: Floats) -> Floats:
        (low, high), mean = self.levels, self.attraction(log_rate, looks, clicks)
        return np.asarray(np.sqrt(np.abs((high - mean) * (mean - low))) / mean)

    def log_likelihood(self, log_rate: Floats, waited: Floats, clicks: Floats) -> Floats:
        (low, high), before = -np.array(self.per_pass), self._odds(log_rate, waited, clicks)[0]
        after = before + clicks * np.log(high / low) - waited * (high - low)
        if_not = clicks * np.log(low) - waited * low
        return np.asarray(if_not + _softplus(after) - _softplus(before))

    def slopes_and_curves(
        self, log_rate: Floats, looks: Floats, clicks: Floats
    ) -> tuple[Floats, Floats]:
        """The bend is Fisher's information, had those looks brought no click."""
        before, after = self._odds(log_rate, looks, clicks)
        (low, high), slope, liked = self.per_pass, self._line[1], expit(before)
        passed = np.exp((high - low) * looks)
        unclicked = np.maximum(1 - liked + liked * passed, 1e-30)
        hazard = np.maximum(-np.log(unclicked) - low * looks, 1e-9)
        fall = slope * liked * (1 - passed / unclicked)
        return slope * (expit(after) - liked), fall**2 / hazard


PairEffects = Gamma | TwoClasses


def _rate(log_rate: Floats) -> Floats:
    return np.exp(np.minimum(log_rate, _LARGEST_LOG_RATE))


def _bent(mean: Floats) -> Floats:
    return np.asarray(mean / np.sqrt(np.sqrt(1 + np.square(np.square(mean)))))


def _softplus(x: Floats) -> Floats:
    """log(1 + eˣ). This form is several times as fast as numpy's or SciPy's."""
    return np.asarray(np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))))


def _passes(looks: Floats, clicks: Floats) -> Floats:
    return np.maximum(looks - _USUAL_EXAMINATION * clicks, 0)


def moved(effects: PairEffects, change: Floats) -> PairEffects:
    return replace(effects, parameters=effects.parameters + change)


def attraction_and_slopes(
    effects: PairEffects, log_rate: Floats, looks: Floats, clicks: Floats
) -> tuple[Floats, Floats, Floats]:
    """Attraction, and the slopes of its log: in the log rate, and in each parameter."""
    mean, nudges = effects.attraction(log_rate, looks, clicks), np.eye(len(effects.SIZES)) * _NUDGE
    others = [moved(effects, nudge).attraction(log_rate, looks, clicks) for nudge in nudges]
    others.append(effects.attraction(log_rate + _NUDGE, looks, clicks))
    slopes = (np.array(others) / mean - 1) / _NUDGE
    return mean, slopes[-1], slopes[:-1]


def likeliest(
    start: PairEffects, centre: float, log_rate: Floats, waited: Floats, clicks: Floats
) -> PairEffects:
    """The likelier distribution at its posterior mode. `centre` is the log's own log rate.

    `waited` counts a look that brought a click as half of one, since it ended there. Whole looks
    would make pairs seem alike, as no look brings two clicks.
    """
    kinds = [start, TwoClasses(min(centre, -0.1)) if isinstance(start, Gamma) else Gamma()]
    if np.mean(waited > _MORE_THAN_ONE_LOOK) < _FEW_REPEATS:
        # Only repeats can show classes, and made-up ones would put a ceiling on attraction.
        kinds = [kind for kind in kinds if isinstance(kind, Gamma)]
    few, many = (
        _Sample.of(centre, log_rate, waited, clicks, most)
        for most in (_MOST_PAIRS_FOR_THE_FIT, _MOST_PAIRS_FOR_THE_CHOICE)
    )
    # A sample that is enough to find each mode is too noisy to choose between them.
    modes = [(one, _mode(one, few)) for one in kinds]
    best, point = max(modes, key=lambda mode: many.log_density(*mode)[0])
    return replace(best, parameters=point[: len(best.SIZES)])


class _Sample(NamedTuple):
    """Some pairs, each of which stands for `weight` of them.

    The rates were fitted to these very pairs, and perhaps under the other distribution. So a curve
    through them is fitted too and then dropped, or their errors would pass for the pairs' effects.
    A `point` holds a distribution's parameters, and then the curve's.
    """

    log_rate: Floats
    waited: Floats
    clicks: Floats
    weight: Floats
    curve: Floats

    @classmethod
    def of(
        cls, centre: float, log_rate: Floats, waited: Floats, clicks: Floats, most: int
    ) -> "_Sample":
        every = 1 + len(waited) // most
        rows = np.flatnonzero((clicks > 0) | (np.arange(len(waited)) % every == 0))
        rows = rows[:: 1 + len(rows) // (3 * most)]
        log_rate, waited, clicks = [x[rows].astype(float) for x in (log_rate, waited, clicks)]
        height = np.clip(log_rate - centre, -2, 2)
        curve = np.array([np.ones(len(rows)), height, height**2]).T
        return cls(log_rate, waited, clicks, np.where(clicks > 0, 1.0, every), curve)

    def log_likelihoods(self, kind: PairEffects, point: Floats, shift: float = 0) -> Floats:
        n = len(kind.SIZES)
        rate = self.log_rate + self.curve @ point[n:] + shift
        return replace(kind, parameters=point[:n]).log_likelihood(rate, self.waited, self.clicks)

    def log_density(self, kind: PairEffects, point: Floats) -> tuple[float, Floats]:
        """The posterior's, and each pair's log likelihood."""
        prior = np.sum((point / np.append(kind.SIZES, _CURVE_SIZES)) ** 2) / 2
        by_pair = self.log_likelihoods(kind, point)
        return float(self.weight @ by_pair - prior), by_pair


def _mode(start: PairEffects, sample: _Sample) -> Floats:
    """By the method of Berndt, Hall, Hall and Hausman."""
    n, sizes, weight = len(start.SIZES), np.append(start.SIZES, _CURVE_SIZES), sample.weight
    by_pair, height = partial(sample.log_likelihoods, start), partial(sample.log_density, start)
    point = np.append(start.parameters, np.zeros(3))
    before, here = height(point)
    for _ in range(_MOST_STEPS):
        own = [by_pair(point + nudge) - here for nudge in _NUDGE * np.eye(n + 3)[:n]]
        by_rate = by_pair(point, _NUDGE) - here
        scores = np.column_stack([*own, sample.curve * by_rate[:, None]]) / _NUDGE
        information = (scores.T * weight) @ scores + np.diag(sizes**-2)
        slope = weight @ scores - point / sizes**2
        step = np.linalg.solve(information, slope)
        step /= max(1, np.abs(step).max())
        reached, here = height(point + step)
        if reached < before + slope @ step / 4:  # it overshot
            step *= 0.3
            reached, here = height(point + step)
        point = point + step * (reached > before)
        if reached < before + 0.5:
            break
        before = reached
    return point
