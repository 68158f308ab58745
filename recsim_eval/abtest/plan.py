"""The planning table: the lift that a test can see, and the users or days that it needs."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from recsim_eval.abtest import planning
from recsim_eval.abtest.analysis import MetricAnalysis
from recsim_eval.abtest.columns import Columns, note_columns
from recsim_eval.abtest.lifts import Comparison
from recsim_eval.core.arrays import Bools, Floats
from recsim_eval.core.notices import Notice

NEEDS_MORE_USERS = Notice(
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
    error = planning.null_error(analysis.overall)
    needed = planning.errors_needed(standards.alpha, standards.power)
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
            notes[arm].append(NEEDS_MORE_USERS if np.isinf(days[arm]) else _TOO_FEW_DAYS)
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
        return np.where(so_far.few_events, np.nan, np.maximum(planning.null_error(so_far), own))

    return np.array([error(each) for each in analysis.looks.so_far] if analysis.looks else [])


def _days(analysis: MetricAnalysis, errors: Floats, wanted: Floats) -> Floats:
    """When each arm's error falls to what is wanted: inf if never, and NaN if it is unknown."""
    metric, days = analysis.metric, analysis.every(np.nan)
    if metric.unmovable or not (looks := analysis.looks):
        return days
    for arm in np.flatnonzero(wanted > 0):
        days[arm] = planning.days_needed(looks.days, errors[:, arm], wanted[arm], metric.by_cohort)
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
        "power": planning.power(z, alpha),
        "wrong_sign": np.where(z == 0, np.nan, ndtr(-np.abs(z))),
        "wrong_winner": analysis.every(planning.wrong_winner(values, errors)),
        "exaggeration": planning.exaggeration(z, alpha),
    }
