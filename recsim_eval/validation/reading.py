"""Reads a sheet of past tests."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from recsim_eval.core.arrays import Ints
from recsim_eval.core.errors import InputError
from recsim_eval.core.notices import collecting, warn
from recsim_eval.readers.table import Field, Source, Table, read_table
from recsim_eval.validation.cells import Typed, respell, sheet_marks
from recsim_eval.validation.columns import SheetColumns, check_among
from recsim_eval.validation.history import Changes, PastTests

Deltas = float | str | Sequence[float | str]

MOST_ROWS, MOST_POINTS, MOST_ARMS = 20_000, 500_000, 200
_NOTHING = r"^([-+±]?[0.,]* ?%?|n/?a)$"


def read_past_tests(source: Source, columns: SheetColumns) -> PastTests:
    roles = {f"column {place}": header for place, header in enumerate(columns.headers)}
    fields = {role: Field("id", names=(header,), blanks=True) for role, header in roles.items()}
    with collecting() as notices:
        # As text, since a plain number has lost its percent sign, and `<0.001` is none.
        table = read_table(source, fields, columns=roles)
        _check_size(table, columns)
        frame = table.frame.astype(object).fillna("").rename(columns=roles)
        texts = {header: [respell(text) for text in frame[header]] for header in roles.values()}
        marks = sheet_marks(texts[header] for header in texts if header != columns.test)
        typed = {header: Typed(header, texts[header], table.where, marks) for header in texts}
        typed = _without_controls(typed, columns)
        offline = {name: _changes(name, typed, columns) for name in columns.offline}
        online = {name: _changes(name, typed, columns) for name in columns.online}
        places = [table.where(row) for row in range(len(frame))]
        measured = np.any([~np.isnan(lifts.values) for lifts in online.values()], axis=0)
        if (again := frame.duplicated().to_numpy() & measured).any():
            warn(
                "repeated_rows",
                f"{places[again.argmax()]} repeats an earlier row in every column that was read "
                f"({again.sum():,} in all). If it is the same treatment, remove it.",
            )
        if columns.test is not None:
            test, names = _tests(frame[columns.test], typed[columns.test])
        else:
            test, names = np.arange(len(frame)), [""] * len(frame)
    notices = [each for each in notices if each.code != "respelled_ids"]  # 1 and 1.0 are no ids
    notes = table.notes[:-1]  # the last only repeats the columns that were asked for
    return PastTests(table.label, places, test, names, offline, online, notes, tuple(notices))


def _check_size(table: Table, columns: SheetColumns) -> None:
    pairs = len(columns.offline) * len(columns.online)
    if len(table.frame) > (most := min(MOST_ROWS, MOST_POINTS // pairs)):
        raise InputError(
            f"{table.label} has {len(table.frame):,} rows, and the limit for this many columns is "
            f"{most:,}. Give a row for each treatment. For a row for each user, use `abtest`."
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
        check_among("--predict", metric, "--offline", list(past.offline))
        texts = [respell(str(each)) for each in np.atleast_1d(np.array(given, object))]
        column = Typed(metric, texts, lambda _: "--predict", frozenset("."))
        values = column.numbers().values
        column.refuse(np.isnan(values), ", but must be a number.")
        deltas[metric] = values.tolist()
    return deltas
