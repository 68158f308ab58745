"""The line from an offline gain to the true lift: a random-effects meta-regression.

    measured lift = level + slope × gain + scatter + noise

The noise has each row's known standard error, and arms of one test share the control's half of it.
The scatter is what the metric does not explain. Its size, and the share of it that arms of one test
have in common, are unknown, so the posterior is summed over a grid of both.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from math import sqrt
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, ndtr, ndtri, stdtr, stdtrit
from scipy.stats import qmc

from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.core.estimate import Z_95, Estimate
from recsim_eval.validation.history import Treatments

SHARED_NOISE = 0.5  # the correlation of two lifts over one control, when arms are equal in size
_SHARES = np.linspace(0, 0.96, 7)
_USUALLY_EFFECTIVE = 1 / 3  # of the tests, when the gains are normal
_SIZES = 48
_NEGLIGIBLE = 18  # a drop in log likelihood
_DRAWS = 2048
_SPREADS = 128


class _Posterior(NamedTuple):
    """The weighted least-squares line at each point of the grid."""

    chance: Floats
    scatter: Floats  # a standard deviation
    centre: Floats  # the gain at which the level and the slope are independent
    level: Floats
    level_variance: Floats
    slope: Floats
    slope_variance: Floats


@dataclass(frozen=True)
class Regression:
    """The posterior. `lift` is always the true one, with no noise."""

    grid: _Posterior
    gain_spread: Floats  # draws of the gains' standard deviation
    slopes_without: Floats  # each test in turn
    robust_error: float  # of the slope, if each test has a scatter of its own
    effective_tests: float  # that error's degrees of freedom
    widening: float = 1  # of the slope's standard error, by the jackknife
    least_p_value: float = 0

    @cached_property
    def _draws(self) -> _Posterior:
        ends = np.cumsum(self.grid.chance)
        points = np.searchsorted(ends, _uniforms()[0] * ends[-1])
        return _Posterior(*(values[points] for values in self.grid))

    def _slopes(self) -> Floats:
        return self._draws.slope + np.sqrt(self._draws.slope_variance) * _normals()

    def slope(self) -> Estimate:
        return _summary(self._slopes())

    def correlation(self) -> Estimate:
        explained = self._slopes() * self.gain_spread
        return _summary(explained / np.hypot(explained, self._draws.scatter))

    def p_value(self) -> float:
        """Twice the chance that the slope has the other sign."""
        z = self.grid.slope / np.sqrt(self.grid.slope_variance)
        p_value = 2 * float(min(self.grid.chance @ ndtr(z), self.grid.chance @ ndtr(-z)))
        return max(p_value, self.least_p_value)

    def allowing_for_bold_tests(self) -> "Regression":
        """Bold changes scatter more than others. If a few tests hold most of the gains' spread,
        the slope must also pass a t-test of its robust error, which rests on those few.
        """
        if self.effective_tests >= _USUALLY_EFFECTIVE * len(self.slopes_without):
            return self
        t = (self.grid.chance @ self.grid.slope) / max(self.robust_error, 1e-300)
        margin = self.robust_error * float(stdtrit(self.effective_tests, 0.975))
        line = _widened(self, margin / Z_95)
        p_value = 2 * float(stdtr(self.effective_tests, -abs(t)))
        return replace(line, widening=self.widening, least_p_value=p_value)

    def lift(self, gain: float) -> Estimate:
        """Of a treatment in a new test, with its prediction interval."""
        mean, spread = _predictive(self._draws, gain)
        return _summary(mean + spread * _normals())

    def chance_of_win(self, gain: float) -> float:
        mean, spread = _predictive(self.grid, gain)
        return float(self.grid.chance @ ndtr(mean / spread))


def regress(sample: Treatments) -> Regression:
    """The prior is flat in the level, the slope and the shared share, and for the scatter is flat
    below the typical error and falls as 1 / scatter above it. Without noise, that gives Student's
    interval for the slope and Fisher's exact one for the correlation.
    """
    middle, level = sample.gain.mean(), sample.lift.mean()
    columns = np.column_stack(
        [np.ones(len(sample.gain)), sample.gain - middle, sample.lift - level]
    )
    shares = _SHARES if sample.n_tests < len(sample.test) else _SHARES[:1]
    noise, rotated = _independent_rows(sample, columns, shares)
    products = rotated[..., [0, 0, 0, 1, 1, 2]] * rotated[..., [0, 1, 2, 1, 2, 2]]
    # The rotation's own determinant: that of each test's matrix of shared scatter.
    arms = np.bincount(sample.test)[:, None]
    constant = ((arms - 1) * np.log1p(-shares) + np.log1p((arms - 1) * shares)).sum(0)[:, None]

    unit = max(float(np.median(sample.error)), 1e-6 * sample.lift.std())
    low, high = 0.0, np.arcsinh(200 * max(sample.lift.std() / unit, 1))
    for _ in range(3):  # each pass closes in on where the posterior lies
        step = (high - low) / _SIZES
        steps = low + step * (np.arange(_SIZES) + 0.5)
        scatter = unit * np.sinh(steps)  # the prior is flat in the steps
        weights = 1 / (noise[:, None, :] + scatter[:, None] ** 2)
        total, centre, mean, moment, slope, misfit = _least_squares(weights @ products)
        log_chance = (np.log(weights).sum(-1) - constant - np.log(total * moment) - misfit) / 2
        kept = steps[log_chance.max(0) > log_chance.max() - _NEGLIGIBLE]
        if len(kept) > _SIZES / 2:
            break
        low, high = max(kept[0] - step, 0), kept[-1] + step

    chance = np.exp(log_chance - log_chance.max())
    chance /= chance.sum()
    parts = chance, scatter, middle + centre, level + mean, 1 / total, slope, 1 / moment
    # Ordered by scatter, so that evenly spread draws cover its range evenly.
    grid = _Posterior(*(part.T.ravel() for part in np.broadcast_arrays(*parts)))
    share, size = np.unravel_index(chance.argmax(), chance.shape)
    terms = weights[share, size, :, None] * products[share]
    sums = np.column_stack([sample.by_test(term) for term in terms.T])
    slopes_without = _least_squares(sums.sum(0) - sums)[4]
    line = Regression(grid, _gain_spread(sample), slopes_without, *_robust(sums, slopes_without))
    # The model expects even scatter. If the slope leans on a few tests, believe the jackknife.
    return _widened(line, jackknife_error(slopes_without))


def _robust(sums: Floats, slopes_without: Floats) -> tuple[float, float]:
    """The slope's cluster-robust standard error, and its degrees of freedom, from each test's sums.

    After Bell and McCaffrey's bias-reduced linearisation (CR2), with Satterthwaite's degrees of
    freedom. Each test is taken to have one leverage.
    """
    total, centre, _, moment, slope, _ = _least_squares(sums.sum(0))
    weight, x, _, xx, _, _ = sums.T
    share = (xx - 2 * centre * x + centre**2 * weight) / moment  # of the gains' spread
    leverage = np.minimum(share + weight / total, 0.999)
    return sqrt((1 - leverage) @ (slopes_without - slope) ** 2), float(1 / (share @ share))


def jackknife_error(without: Floats) -> float:
    """A statistic's standard error, from its value with each test left out in turn.

    >>> round(jackknife_error(np.array([2.5, 2.0, 1.5])) ** 2, 4)  # the mean of 1, 2 and 3
    0.3333
    """
    return float(np.sqrt((len(without) - 1) * without.var()))


def _widened(line: Regression, least_error: float) -> Regression:
    variance = line.grid.slope_variance
    widening = max(least_error / sqrt(line.grid.chance @ variance), 1)
    grid = line.grid._replace(slope_variance=variance * widening**2)
    return replace(line, grid=grid, widening=widening)


def _independent_rows(sample: Treatments, columns: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """Mix each test's rows so that their variance is noise + scatter², with no covariance.

    Gives the noise as (shares, rows), and the mixed columns as (shares, rows, columns).
    """
    noise = np.empty((len(shares), len(columns)))
    rotated = np.empty((len(shares), *columns.shape))
    for rows in _tests_by_size(sample.test):
        same = np.eye(rows.shape[1])
        error = sample.error[rows]
        covariance = error[:, :, None] * error[:, None, :] * np.maximum(same, SHARED_NOISE)
        whiten = np.linalg.inv(np.linalg.cholesky(np.maximum(same, shares[:, None, None, None])))
        noise[:, rows], axes = np.linalg.eigh(whiten @ covariance @ whiten.mT)
        rotated[:, rows] = axes.mT @ whiten @ columns[rows]
    return np.maximum(noise, 0), rotated


def _tests_by_size(test: Ints) -> list[Ints]:
    """For each number of arms, the rows of the tests that have so many, as (tests, arms)."""
    order = np.argsort(test, kind="stable")
    arms = np.bincount(test)[test[order]]
    return [order[arms == size].reshape(-1, size) for size in np.unique(arms)]


def _least_squares(sums: Floats) -> tuple[Floats, Floats, Floats, Floats, Floats, Floats]:
    """From the weighted sums of 1, x, y, x², xy and y², along the last axis."""
    total, x, y, xx, xy, yy = np.moveaxis(sums, -1, 0)
    moment, cross = xx - x * x / total, xy - x * y / total
    slope = cross / moment
    return total, x / total, y / total, moment, slope, yy - y * y / total - slope * cross


def _gain_spread(sample: Treatments) -> Floats:
    """Arms of one test tend to be alike offline, and then say less about how far gains spread."""
    gain, n = sample.gain - sample.gain.mean(), len(sample.gain)
    pairs = int((np.bincount(sample.test) ** 2).sum()) - n
    squares = gain @ gain
    alike = ((sample.by_test(gain) ** 2).sum() / squares - 1) * n / max(pairs, 1)
    freedom = n / (1 + np.clip(alike, 0, 1) ** 2 * pairs / n) - 1
    quantiles = chdtri(freedom, (np.arange(_SPREADS) + 0.5) / _SPREADS)
    spreads = np.sqrt(squares / (n - 1) * freedom / quantiles)
    return np.asarray(spreads[(_uniforms()[1] * _SPREADS).astype(int)])


def _predictive(grid: _Posterior, gain: float) -> tuple[Floats, Floats]:
    away = gain - grid.centre
    variance = grid.scatter**2 + grid.level_variance + away**2 * grid.slope_variance
    return grid.level + grid.slope * away, np.sqrt(variance)


@cache
def _uniforms() -> Floats:
    """Three rows of Sobol points, in place of random numbers, so that a sheet has one answer."""
    return np.asarray(qmc.Sobol(3, scramble=False).random(_DRAWS).T + 0.5 / _DRAWS)


@cache
def _normals() -> Floats:
    """Each draw and its mirror image, so that turning a column over turns the answer over."""
    return np.outer([1, -1], ndtri(_uniforms()[2]))


def _summary(draws: Floats) -> Estimate:
    return Estimate(*np.quantile(draws, [0.5, 0.025, 0.975]).tolist())
