"""When each unit entered a real test, and the test as it stood on each evening (UTC)."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from recsim_eval.abtest.analysis import retention_curves
from recsim_eval.abtest.api.design import Design
from recsim_eval.abtest.api.units import ASSIGNMENT_TIMES, UnitRows, Units, is_among
from recsim_eval.abtest.experiment import Day, Experiment, PerUnit, View, sum_by
from recsim_eval.core.arrays import Bools, Floats, Ints
from recsim_eval.core.errors import InputError
from recsim_eval.readers.names import listed, usual_names
from recsim_eval.results.verdict import Check

MOST_DAYS = 1000
_MS_PER_SECOND, _MS_PER_DAY = 1000, 86_400_000
_EARLY = "events_before_assignment"


class _Entry(NamedTuple):
    """One reading of when units were assigned, and of when their events happened."""

    assigned_header: str
    event_header: str
    assigned: Floats  # of the roster's rows
    early: Bools  # of the events


def since_assignment(units: Units, design: Design, notes: list[str]) -> tuple[Units, list[Check]]:
    """Leave out the events from before their unit's assignment, which are no result of its arm.

    The two times are found by their values, so this does not wait for `--time`.
    """
    if units.one_row_each and not units.has_assignments:
        return units, []
    try:
        assigned, named = _assignment_times(units)
        entries = list(_entries(units, assigned, named, notes)) if assigned else []
    except InputError as error:
        return units, [
            design.check(_EARLY, "The order of events could not be checked.", str(error))
        ]
    if named:
        units = _entering_at(units, *assigned.values())
    if not (suspects := [entry for entry in entries if entry.early.any()]):
        return units, [design.check(_EARLY)] * bool(entries)
    entry, events = suspects[0], units.events
    advice = "Check that both times use one time zone, and that the time is of first assignment."
    if entry.early.all() and "time" in events.table.frame and _EARLY not in design.overrule:
        raise InputError(
            f"Every row of {events.table.label} is from before its unit's assignment in "
            f"{units.roster.table.label}. {advice}"
        )
    found = (
        f"{entry.early.sum():,} of {len(entry.early):,} events came before their unit's "
        f'assignment, going by "{entry.event_header}" and "{entry.assigned_header}". The first is '
        f"at {events.table.where(int(entry.early.argmax()))}."
    )
    if entry.early.all():
        return units, [design.check(_EARLY, found, advice)]
    if len(suspects) > 1 or not (named or entry.early.mean() < 0.5):
        headers = list(dict.fromkeys(name for each in suspects for name in each[:2]))
        advice += (
            f" Of {listed(headers)}, name the events' time with --time, and call the time of "
            "assignment assigned_at."
        )
        return units, [design.check(_EARLY, found, advice)]
    check = design.check(_EARLY, found, mend=f"They are left out. {advice}")
    if check.status == "mended":
        units = replace(_entering_at(units, entry.assigned), events=events.only(~entry.early))
    return units, [check]


def _entering_at(units: Units, assigned: Floats) -> Units:
    table = replace(units.roster.table, frame=units.roster.table.frame.assign(time=assigned))
    table = replace(table, roles={**table.roles, "time": table.roles.get("time") or "time"})
    return replace(units, roster=replace(units.roster, table=table))


def _assignment_times(units: Units) -> tuple[dict[str, Floats], bool]:
    """The roster's columns that may be, and whether a header says that the one given is."""
    roster = units.roster
    stated = [str(roster.table.roles["time"])] if "time" in roster.table.frame else []
    names = [*stated, *ASSIGNMENT_TIMES] if units.has_assignments else [*ASSIGNMENT_TIMES]
    has_time = "time" in units.events.table.frame
    event_times = has_time + sum(each.kind == "time" for each in units.events.unread)
    if event_times < 2 and not units.has_assignments:
        return {}, False
    if units.has_assignments and not has_time:
        names += usual_names("time")
    for column in roster.unread:
        if event_times and column.kind == "time" and is_among(column.header, ASSIGNMENT_TIMES):
            _ = column.days  # Unlike any other column, this one must be readable.
    times = {
        header: days
        for header, days in roster.times().items()
        if not np.isnan(days).any()
        and (units.has_assignments or units.per_unit(roster, days) is not None)
    }
    for name in names:
        for header in times:
            if is_among(header, [name]):
                return {header: times[header]}, True
    return times, False


def _event_times(units: Units) -> dict[str, Floats]:
    """The column that was named, or else one of a usual name, or else all that vary by unit."""
    events = units.events
    if "time" in events.table.frame:
        header = str(events.table.roles["time"])
        if units.has_assignments or not is_among(header, ASSIGNMENT_TIMES):
            return {header: events.table.frame["time"].to_numpy()}
    others = [other for other in events.unread if other.kind == "time"]
    for name in usual_names("time"):
        for other in others:
            if is_among(other.header, [name]):
                return {other.header: other.days}
    return {
        other.header: times
        for other in others
        if np.any((times := other.days) > units.earliest(events, times)[events.unit])
    }


def _entries(
    units: Units, assigned: dict[str, Floats], named: bool, notes: list[str]
) -> Iterator[_Entry]:
    events = units.events
    for event_header, days in _event_times(units).items():
        times = np.rint(days * _MS_PER_DAY)
        # Events that are stamped to the day or the second may have come at any moment within it.
        steps = _MS_PER_DAY, _MS_PER_SECOND, 1
        step = next(step for step in steps if not np.any(times % step > 0))
        for header, entered in assigned.items():
            start = np.rint(units.earliest(units.roster, entered) * _MS_PER_DAY)
            floor = (start // step * step)[events.unit]
            # No event follows a last visit, and day numbers cannot be set against dates.
            is_entry = named or np.any(times > floor)
            comparable = "time" in events.table.frame or np.nanmax(days) > entered.min() - MOST_DAYS
            if is_entry and comparable:
                if named and step == _MS_PER_DAY and np.any(start % step):
                    notes.append(
                        f"{events.table.label} has no times of day, so all of the day of "
                        "assignment counts."
                    )
                yield _Entry(header, event_header, entered, times < floor)


class Timeline:
    """Days count from 0, the first day on which a unit entered."""

    def __init__(self, units: Units) -> None:
        self._units = units
        timed = [rows for rows in (units.roster, units.events) if "time" in rows.table.frame]
        start = _first_day(timed)
        self._day = _days(units.events, start)
        self._entry = np.zeros(len(units), np.int16)
        if timed[0] is units.roster:
            self._entry += MOST_DAYS
            np.minimum.at(self._entry, units.roster.unit, _days(units.roster, start))
        self._rows = _group(self._day)

    def note(self) -> str:
        """What was taken as each unit's entry into the test."""
        units = self._units
        if self.by_cohort:
            return (
                "With one row per unit, the time is taken as when it entered: a day's lift is "
                "that of the units who entered on it, and there is no retention curve."
            )
        if units.roster is units.events:
            return (
                "Each unit is taken to enter on the day of its first row. Retention is fair only "
                "if the arms cannot affect that day; otherwise give assignments with their times."
            )
        if "time" not in units.roster.table.frame:
            return (
                f"{units.roster.table.label} has no time column, so every unit is taken to enter "
                "on the first day. If some entered later, retention is understated: add the column."
            )
        return "Each unit enters on the day of its assignment."

    @property
    def by_cohort(self) -> bool:
        return self._units.one_row_each and self._units.roster is self._units.events

    def days(self, numerator: Floats, denominator: Floats | None) -> Iterator[Day]:
        """From a metric's values on each row. Days with no rows are skipped."""
        n = len(self._units)
        ones, totals = np.ones(n), np.zeros((2, n))
        for day, rows in enumerate(self._rows):
            if not len(rows):
                continue
            unit = self._units.events.unit[rows]
            top = sum_by(unit, numerator[rows], n)
            bottom = ones if denominator is None else sum_by(unit, denominator[rows], n)
            totals = totals + np.array([top, bottom])
            so_far = PerUnit(totals[0], ones if denominator is None else totals[1])
            entered = self._entry <= day
            present = self._entry == day if self.by_cohort else entered
            yield Day(day + 1, View(PerUnit(top, bottom), present), View(so_far, entered))

    def retention(self, experiment: Experiment) -> pd.DataFrame | None:
        if self._units.row_counts.max() <= 1:
            return None
        events = self._units.events
        by_age = _group(np.maximum(self._day - self._entry[events.unit], 0))

        def visited_on(day: int) -> Bools:
            visited = np.zeros(len(self._units), bool)
            if day < len(by_age):
                visited[events.unit[by_age[day]]] = True
            return visited

        # Dates stand for whole days. Times of day mean that the last one was cut short.
        times = events.table.frame["time"].to_numpy()
        last_whole_day = int(self._day.max()) - bool(np.any(times != np.floor(times)))
        return retention_curves(experiment, visited_on, last_whole_day - self._entry)


def _first_day(timed: list[UnitRows]) -> float:
    times = [(rows.table, rows.table.frame["time"].to_numpy()) for rows in timed]
    early, first = min(times, key=lambda each: each[1].min())
    late, last = max(times, key=lambda each: each[1].max())
    start = float(np.floor(first.min()))
    if (span := last.max() - start) >= MOST_DAYS:
        raise InputError(
            f"{early.where(int(first.argmin()))} and {late.where(int(last.argmax()))} are "
            f"{span:,.0f} days apart, and the limit is {MOST_DAYS:,}. Check their times."
        )
    return start


def _days(rows: UnitRows, start: float) -> Ints:
    days: Ints = (rows.table.frame["time"].to_numpy() - start).astype(np.int16)
    return days


def _group(days: Ints) -> list[Ints]:
    """The rows of each day."""
    return list(np.split(np.argsort(days, kind="stable"), np.cumsum(np.bincount(days))[:-1]))
