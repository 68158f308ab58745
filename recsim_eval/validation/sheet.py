"""Reads a sheet of past tests: which column holds what, and each treatment's numbers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.core.errors import InputError, suggest
from recsim_eval.core.notices import collecting
from recsim_eval.readers.options import as_names
from recsim_eval.readers.sheet import distinct
from recsim_eval.readers.table import Source
from recsim_eval.validation import cells
from recsim_eval.validation.cells import Typed, read_typed, respell
from recsim_eval.validation.history import FEWEST_TESTS, Changes, PastTests

Names = str | Sequence[str]
Deltas = float | str | Sequence[float | str]

MOST_PAIRS, MOST_POINTS, MOST_ARMS = 1000, 500_000, 200
_NOTHING = r"^([-+±]?[0.,]* ?%?|n/?a)$"


class NoiseColumns(NamedTuple):
    headers: list[str]
    to_errors: Callable[..., Floats]  # takes the lifts, then a column for each header


@dataclass(frozen=True)
class SheetColumns:
    offline: list[str]
    online: list[str]
    noise: dict[str, NoiseColumns]  # by outcome
    test: str | None
    lower_is_better: list[str]

    @property
    def headers(self) -> list[str]:
        of_noise = [header for each in self.noise.values() for header in each.headers]
        test = [] if self.test is None else [self.test]
        return list(dict.fromkeys([*self.offline, *self.online, *of_noise, *test]))


def choose_columns(
    offline: Names,
    online: Names,
    se: Mapping[str, str],
    interval: Mapping[str, Names],
    p_value: Mapping[str, str],
    test: str | None,
    lower_is_better: Names,
) -> SheetColumns:
    """Refuse, before any file is read, choices that contradict each other."""
    metrics, outcomes, lower = as_names(offline), as_names(online), as_names(lower_is_better)
    if not (metrics and outcomes):
        raise InputError("Name at least one column for --offline, and one for --online.")
    if both := [name for name in metrics if name in outcomes]:
        raise InputError(f'"{both[0]}" is named as both --offline and --online. Keep one.')
    if len(metrics) * len(outcomes) > MOST_PAIRS:
        raise InputError(f"At most {MOST_PAIRS:,} pairs of a metric and an outcome can be judged.")
    for name in lower:
        _check_among("--lower-is-better", name, "--offline or --online", metrics + outcomes)
    chosen: dict[str, NoiseColumns] = {}
    for flag, given, most, to_errors in (
        ("--se", se, 1, cells.from_standard_errors),
        ("--interval", interval, 2, cells.from_interval),
        ("--p-value", p_value, 1, cells.from_p_values),
    ):
        if not isinstance(given, Mapping):
            raise InputError(f"{flag} must map each online column to the column of its noise.")
        for outcome, headers in given.items():
            _check_among(flag, outcome, "--online", outcomes)
            if outcome in chosen:
                raise InputError(
                    f'"{outcome}" has two measures of its noise. Keep one of --se, --interval and '
                    "--p-value."
                )
            chosen[outcome] = NoiseColumns(as_names(headers), to_errors)
            if not 0 < len(chosen[outcome].headers) <= most:
                columns = "one column" if most == 1 else "two columns, LOW,HIGH"
                raise InputError(f'{flag} for "{outcome}" takes {columns}.')
    return SheetColumns(metrics, outcomes, chosen, None if test is None else str(test), lower)


def _check_among(flag: str, name: str, role: str, names: Sequence[str]) -> None:
    if name not in names:
        raise InputError(f'{flag}: "{name}" is not an {role} column. {suggest(str(name), names)}')


def read_past_tests(source: Source, columns: SheetColumns) -> PastTests:
    with collecting() as notices:
        table, typed = read_typed(source, columns.headers, texts=[columns.test])
        rows = len(table.frame)
        if rows > (most := MOST_POINTS // (len(columns.offline) * len(columns.online))):
            raise InputError(
                f"{table.label} has {rows:,} rows, and the limit for this many columns is "
                f"{most:,}. Name fewer metrics or outcomes."
            )
        typed = _without_controls(typed, columns)
        offline = {name: _changes(name, typed, columns) for name in columns.offline}
        online = {name: _changes(name, typed, columns) for name in columns.online}
        if columns.test is not None:
            test, names = _tests(table.frame[columns.test], typed[columns.test])
        else:
            test, names = np.arange(rows), [""] * rows
    places = [table.where(row) for row in range(rows)]
    notes = table.notes[:-1]  # the last only repeats the columns that were asked for
    unread = {header: distinct(column.cells)[0] for header, column in table.others.items()}
    past = PastTests(
        table.label, places, test, names, offline, online, notes, tuple(notices), unread
    )
    _check_length(past)
    return past


def _check_length(past: PastTests) -> None:
    samples = (past.sample(metric, outcome) for metric in past.offline for outcome in past.online)
    if (most := max(sample.n_tests for sample in samples)) < FEWEST_TESTS:
        raise InputError(
            f"{past.label} has {most} test{'s' * (most != 1)} with both an offline delta and an "
            f"online lift. At least {FEWEST_TESTS} are needed, and a clear answer often takes 20 "
            "or more."
        )


def _changes(name: str, typed: dict[str, Typed], columns: SheetColumns) -> Changes:
    with collecting() as notices:
        numbers, errors = typed[name].numbers(), None
        if name in columns.noise and not np.isnan(numbers.values).all():
            headers, to_errors = columns.noise[name]
            errors = to_errors(numbers, *(typed[header] for header in headers))
    direction = -1 if name in columns.lower_is_better else 1
    return Changes(numbers.values, direction, numbers.percent, errors, tuple(notices))


def _without_controls(typed: dict[str, Typed], columns: SheetColumns) -> dict[str, Typed]:
    """Blank the rows that compare a control with itself: no change, and no noise."""
    judged = [header for header in typed if header != columns.test]
    control = np.all([typed[header].has(_NOTHING) for header in judged], axis=0)
    first = typed[columns.online[0]]
    control &= first.has("0")
    if control.sum() < (1 if columns.noise else 2):  # with no noise to go by, one may be real
        return typed
    remark = ", and nothing else in the row changes. It was left out as a control's own row."
    first.warn("control_rows", control, remark)
    return typed | {header: typed[header].blanked(control) for header in judged}


def _tests(names: "pd.Series[str]", column: Typed) -> tuple[Ints, list[str]]:
    """Merged cells are saved as one name with blanks below it."""
    blank = (names == "").to_numpy()
    column.refuse(blank & (np.arange(len(blank)) == 0), ". Name the first row's test.")
    column.warn("blank_tests", blank, ". It was taken to be an arm of the test above it.")
    above = np.maximum.accumulate(np.where(blank, 0, np.arange(len(blank))))
    filled = names.iloc[above]
    test = pd.factorize(filled.str.casefold())[0]
    problem = f", a test of over {MOST_ARMS} arms. Give --test the column that names each test."
    column.refuse(np.bincount(test)[test] > MOST_ARMS, problem)
    return test, filled.tolist()


def read_deltas(past: PastTests, predict: Mapping[str, Deltas]) -> dict[str, list[float]]:
    """The offline deltas to predict from, which may be written as the sheet's are."""
    if not isinstance(predict, Mapping):
        raise InputError('predict must map offline columns to deltas, as in {"ndcg": 0.02}.')
    deltas = {}
    for metric, given in predict.items():
        _check_among("--predict", metric, "--offline", list(past.offline))
        texts = [respell(str(each)) for each in np.atleast_1d(np.array(given, object))]
        column = Typed(metric, texts, lambda _: "--predict", frozenset("."))
        values = column.numbers().values
        column.refuse(np.isnan(values), ", but must be a number.")
        deltas[metric] = values.tolist()
    return deltas
