"""What a test can detect, what it would take to detect more, and how it misleads."""

from math import inf, nan
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from recsim_eval.abtest.analysis import Columns, MetricAnalysis, note_columns
from recsim_eval.abtest.lifts import Comparison, errors_needed
from recsim_eval.core.arrays import Bools, Floats, Ints
from recsim_eval.core.notices import Notice

_MOST_DAYS = 365
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(96)
_NEEDS_MORE_USERS = Notice(
    "needs_more_users", "More days alone are unlikely to be enough: the test needs more users."
)
_TOO_FEW_DAYS = Notice("few_days", "Too few days with enough events to say how many are needed.")
_TRUE_LIFT_UNSURE = Notice(
    "true_lift_unsure", "The true lift may be zero, so the days to detect it are unknown."
)
_TRUE_LIFT_TOO_SMALL = Notice(
    "true_lift_too_small", "The true lift is too small to detect at this traffic."
)
_EXTRAPOLATED = Notice(
    "days_extrapolated",
    "Days beyond this test's length are a rough guide, and too few if users leave.",
)


class TrueLifts(NamedTuple):
    """Privileged: each arm's true lift, and whether its own interval holds zero."""

    lift: Floats
    unsure: Bools | bool = False


def plan(analysis: MetricAnalysis, truth: TrueLifts | None = None, traffic: float = 1) -> Columns:
    """A row for each arm but the control. With the truth, also how the test would fare.

    Days are for a platform with `traffic` times as many users as this test had, who behave alike.
    """
    standards = analysis.standards
    error = analysis.overall.null_error
    needed = errors_needed(standards.alpha, standards.power)
    wanted = standards.target_lift / needed
    errors = _daily_errors(analysis, cautious=False) / np.sqrt(traffic)
    days = _days(analysis, errors, analysis.every(wanted))
    columns = {
        "detectable_lift": needed * error,
        "detectable_lift_adjusted": analysis.errors_needed * error,
        "target_lift": analysis.every(standards.target_lift),
        "users_needed": np.ceil(analysis.experiment.sizes.sum() * (error / wanted) ** 2),
        "days_needed": np.where(np.isfinite(days), days, np.nan),
    }
    notes = analysis.notes()
    for arm in np.flatnonzero(~np.isnan(error)):
        if not notes[arm] and analysis.looks and not np.isfinite(days[arm]):
            notes[arm].append(_NEEDS_MORE_USERS if np.isinf(days[arm]) else _TOO_FEW_DAYS)
    if truth is not None:
        columns |= _risks(analysis, truth.lift)
        lifts = np.where(truth.unsure, np.nan, np.abs(truth.lift))
        errors = _daily_errors(analysis, cautious=True) / np.sqrt(traffic)
        days = _days(analysis, errors, lifts / analysis.errors_needed)
        columns["days_for_true_lift"] = np.where(np.isfinite(days), days, np.nan)
        _add(notes, _TRUE_LIFT_UNSURE, truth.unsure)
        _add(notes, _TRUE_LIFT_TOO_SMALL, np.isinf(days))
    if analysis.looks:
        longest = np.fmax(columns["days_needed"], columns.get("days_for_true_lift", np.nan))
        _add(notes, _EXTRAPOLATED, longest > analysis.looks.days[-1])
    return analysis.treated(columns | note_columns(notes))


def _add(notes: list[list[Notice]], notice: Notice, arms: Bools | bool) -> None:
    for arm in np.flatnonzero(arms):
        notes[arm].append(notice)


def _daily_errors(analysis: MetricAnalysis, cautious: bool) -> Floats:
    """The lift's standard error on all data up to each day: (days, arms).

    If `cautious`, an arm that is noisier than the control counts as it is.
    """

    def error(so_far: Comparison) -> Floats:
        own = so_far.error_and_dof[0] / (abs(so_far.base) or np.nan) if cautious else 0
        return np.where(so_far.few_events, np.nan, np.maximum(so_far.null_error, own))

    return np.array([error(each) for each in analysis.looks.so_far] if analysis.looks else [])


def _days(analysis: MetricAnalysis, errors: Floats, wanted: Floats) -> Floats:
    """When each arm's error falls to what is wanted: inf if never, and NaN if it is unknown."""
    metric, days = analysis.metric, analysis.every(np.nan)
    if metric.unmovable or not (looks := analysis.looks):
        return days
    for arm in np.flatnonzero(wanted > 0):
        days[arm] = days_needed(looks.days, errors[:, arm], wanted[arm], metric.by_cohort)
    if metric.accumulates:
        return days
    # At another length it is another quantity, whose lift and noise this test does not show.
    return np.where(days > looks.days[-1], np.inf, np.maximum(days, looks.days[-1]))


@np.errstate(divide="ignore", invalid="ignore")
def _risks(analysis: MetricAnalysis, true_lifts: Floats) -> Columns:
    overall, means, alpha = analysis.overall, analysis.overall.means, analysis.standards.alpha
    scale = abs(overall.base) or np.nan
    z = true_lifts * scale / overall.error_and_dof[0]
    # An arm that happened to have no events is as noisy as the others, user for user.
    typical = np.nansum(means.variance * means.n**2) / means.n.sum() / means.n
    errors = np.sqrt(np.where(means.variance > 0, means.variance, typical)) / scale
    values = np.where(analysis.experiment.treated, true_lifts, 0)
    return {
        "true_lift": true_lifts,
        "power": power(z, alpha),
        "wrong_sign": np.where(z == 0, np.nan, ndtr(-np.abs(z))),
        "wrong_winner": analysis.every(wrong_winner(values, errors)),
        "exaggeration": exaggeration(z, alpha),
    }


def days_needed(days: Ints, errors: Floats, wanted: float, by_cohort: bool = False) -> float:
    """When the standard error falls to `wanted`: inf if not in a year, NaN if it is too soon.

    Extrapolates variance = floor + rest / days. Users differ in ways that no length of test
    averages away, so a fixed group of users has a floor. Steady arrivals have none, and
    `by_cohort` says so in advance, where a fit to a few noisy days might find one.

    >>> days = np.arange(1, 9)
    >>> days_needed(days, np.sqrt(1 + 10 / days), 1.2), days_needed(days, np.sqrt(1 + 10 / days), 1)
    (23.0, inf)
    """
    known = ~np.isnan(errors)
    days, variance = days[known], (errors[known] / wanted) ** 2
    if len(days) and variance[-1] <= 1:
        return float(days[np.flatnonzero(variance > 1).max(initial=-1) + 1])
    if len(days) < 3:
        return nan
    # Fitted to the later half, and through the last day: arrivals may have slowed since the start.
    later = slice(-max(len(days) // 2, 3), None)
    step = 1 / days[later] - 1 / days[-1]
    fitted = inf if by_cohort else step @ (variance[later] - variance[-1]) / (step @ step)
    rest = min(fitted, variance[-1] * days[-1])
    floor = variance[-1] - rest / days[-1]
    return float(np.ceil(rest / (1 - floor))) if floor + rest / _MOST_DAYS < 1 and rest > 0 else inf


def power(z: Floats, alpha: float) -> Floats:
    """The chance of a significant result when the true effect is z standard errors."""
    cut = ndtri(1 - alpha / 2)
    chance: Floats = ndtr(z - cut) + ndtr(-z - cut)
    return chance


def exaggeration(z: Floats, alpha: float) -> Floats:
    """The type M error: the mean size of a significant estimate, over that of the true effect.

    >>> exaggeration(np.array([1.0, 2.8, 0.0]), 0.05).round(2)
    array([2.49, 1.13,  nan])
    """
    cut, z = ndtri(1 - alpha / 2), np.where(z == 0, nan, np.abs(z))
    edges = (np.exp(-((cut - z) ** 2) / 2) + np.exp(-((cut + z) ** 2) / 2)) / np.sqrt(2 * np.pi)
    size = z * (ndtr(z - cut) - ndtr(-z - cut)) + edges
    ratio: Floats = size / power(z, alpha) / z
    return ratio


def wrong_winner(values: Floats, errors: Floats) -> float:
    """The chance that the arm with the highest estimate is not truly the best.

    >>> round(wrong_winner(np.array([0.0, 1.0]), np.sqrt([0.5, 0.5])), 4)
    0.1587
    """
    if not (np.isfinite(values).all() and (errors > 0).all()):
        return nan
    right = 0.0
    for best in np.flatnonzero(values == values.max()):
        estimates = values[best] + errors[best] * _NODES[:, None]
        beaten = np.delete(ndtr((estimates - values) / errors), best, axis=1)
        right += beaten.prod(axis=1) @ _WEIGHTS / _WEIGHTS.sum()
    return max(1 - float(right), 0.0)
