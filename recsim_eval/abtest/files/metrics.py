"""Turns a file's rows into per-unit metrics, and refuses those that cannot be tested."""

import warnings
from functools import partial

import numpy as np

from recsim_eval.abtest.analysis import MetricAnalysis
from recsim_eval.abtest.experiment import OnlineMetric, PerUnit, sum_by
from recsim_eval.abtest.files.files import first_row, numbers, roles_of
from recsim_eval.abtest.files.timeline import Timeline
from recsim_eval.abtest.files.units import Units
from recsim_eval.core.errors import DataWarning, InputError


def sum_by_unit(
    formula: str, units: Units, timeline: Timeline | None, notes: list[str]
) -> OnlineMetric:
    table, unit = units.events.table, units.events.unit
    roles = roles_of(table, "metric", formula) or []
    numerator, denominator = numbers(table, roles[0]), None
    values = PerUnit(sum_by(unit, numerator, len(units)), np.ones(len(units)))
    if len(roles) == 2:
        denominator = numbers(table, roles[1])
        if (row := first_row(denominator < 0)) is not None:
            raise InputError(
                f'{table.where(row)}: the denominator of "{formula}" is {denominator[row]:g}. '
                "It must be 0 or more."
            )
        values = values._replace(denominator=sum_by(unit, denominator, len(units)))
        _report_empty_units(formula, values, units)
    elif values.numerator.max() > 1 and np.isin(numerator, (0, 1)).all():
        notes.append(
            f"{formula} is 0 or 1 on each row, and is summed: its value is events per unit, not "
            "the share of units with one."
        )
    if timeline is None:
        return OnlineMetric(formula, values)
    days = partial(timeline.days, numerator, denominator)
    return OnlineMetric(formula, values, days, by_cohort=timeline.by_cohort)


def _report_empty_units(formula: str, values: PerUnit, units: Units) -> None:
    odd = (values.denominator == 0) & (values.numerator != 0)
    if (unit := first_row(odd)) is not None and values.denominator.any():
        warnings.warn(
            f'{formula}: {odd.sum():,} of the units, such as "{units.ids[unit]}", have a '
            "numerator but a denominator of zero. They count in the sums; check the logging.",
            DataWarning,
            stacklevel=4,
        )


def check_testable(analysis: MetricAnalysis, label: str) -> None:
    """Refuse a metric with no answer at all, and warn of each empty or doubtful cell."""
    overall, name, arms = analysis.overall, analysis.metric.name, analysis.experiment.names
    if (arm := first_row(np.isnan(overall.means.value))) is not None:
        raise InputError(
            f'{label}: the denominator of "{name}" sums to zero in arm "{arms[arm]}", so the '
            "ratio does not exist. Check that column, or leave this metric out."
        )
    if not np.any(overall.means.variance > 0):
        raise InputError(
            f'{label}: "{name}" has no variance: within each arm, every unit has the same value, '
            "so there is nothing to test. If the file lists only units with events, give the "
            "assignments too; otherwise leave this metric out."
        )
    messages = [
        f'{name}, arm "{arm}": {note}'
        for arm, note in zip(arms, overall.notes(), strict=True)
        if note
    ]
    if overall.means.cuped_note:
        messages.append(f"{name}: {overall.means.cuped_note}")
    for message in messages:
        warnings.warn(message, DataWarning, stacklevel=3)
