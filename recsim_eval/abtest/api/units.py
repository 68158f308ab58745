"""Reads who was in the test: each unit's rows, arm, covariates and segments."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsim_eval.abtest.experiment import PerUnit
from recsim_eval.core.arrays import Array, Bools, Floats, Ints
from recsim_eval.core.errors import InputError
from recsim_eval.core.notices import collecting
from recsim_eval.readers.ids import align_ids
from recsim_eval.readers.names import fold, no_such_column, usual_names, words
from recsim_eval.readers.numbers import FALSE, TRUE, Marks
from recsim_eval.readers.options import check_where, stated
from recsim_eval.readers.sheet import (
    NO_VALUE,
    Cells,
    Column,
    chunks_of,
    distinct,
    flags,
    is_text,
    join_chunks,
    matches,
    whole,
)
from recsim_eval.readers.table import Field, Source, Table, read_table
from recsim_eval.readers.times import plain_times, read_times

MOST_SEGMENTS = 50
# Beyond this, sums of squares overflow.
_LARGEST = 1e60
ASSIGNMENT_TIMES = (
    "assigned_at", "assignment_time", "assignment_timestamp", "assignment_date", "enrolled_at",
    "exposed_at", "exposure_time", "first_exposure", "first_exposure_time",
)  # fmt: skip
_DATE = r"^\d{4}[-/.]\d\d?[-/.]\d|^\d\d?[-/. ](\d\d?|[a-z]{3,9})[-/. ]\d\d|^[a-z]{3,9} \d\d?, \d{4}"
_PROBE = 1000


@dataclass(frozen=True)
class Wanted:
    """Headers, as the user typed them. A metric or covariate is COL or NUM/DEN."""

    unit: str | None  # None if each row is a unit
    arm: str
    metrics: Sequence[str]
    covariates: Sequence[str]
    segments: Sequence[str]
    time: str | None


def parts(formula: str) -> list[str]:
    """The numerator and denominator of NUM/DEN, or the one column of anything else.

    >>> parts("clicks / views"), parts("revenue")
    (['clicks', 'views'], ['revenue'])
    """
    halves = [half.strip() for half in formula.split("/")]
    return halves if len(halves) == 2 and all(halves) else [formula]


def role(kind: str, header: str) -> str:
    """What a column is called in the table and in the reader's messages."""
    return f"{kind} {header}"


def roles_of(table: Table, kind: str, formula: str) -> list[str] | None:
    """The one or two columns of a formula, if the table has them. A header may hold a slash."""
    for headers in ([formula], parts(formula)):
        roles = [role(kind, header) for header in headers]
        if all(name in table.frame for name in roles):
            return roles
    return None


def numbers(table: Table, name: str) -> Floats:
    values = table.frame[name].to_numpy(float)
    if (huge := (values > _LARGEST) | (values < -_LARGEST)).any():
        row = int(huge.argmax())
        raise InputError(f"{table.where(row)}: {name} is {values[row]:g}, too large to be real.")
    return values


def _unit_fields(wanted: Wanted, arm_required: bool, time_required: bool) -> dict[str, Field]:
    fields = {} if wanted.unit is None else {"unit": Field("id", names=(wanted.unit,))}
    fields["arm"] = Field("id", arm_required, (wanted.arm,))
    if wanted.time is not None:
        others = () if time_required else ASSIGNMENT_TIMES
        fields["time"] = Field("time", time_required, (wanted.time, *others))
    for header in wanted.segments:
        fields[role("segment", header)] = Field("id", False, (header,), blanks=True)
    return fields | _formula_fields("covariate", wanted.covariates, blanks=True)


def _formula_fields(kind: str, formulas: Sequence[str], blanks: bool = False) -> dict[str, Field]:
    headers = [header for formula in formulas for header in (formula, *parts(formula))]
    return {role(kind, header): Field("number", False, (header,), blanks) for header in headers}


def read_named(source: Source, fields: dict[str, Field], label: str, others: bool = False) -> Table:
    # Naming a column outright makes the reader suggest the nearest header when it is absent.
    named = {name: field.names[0] for name, field in fields.items() if field.required}
    return read_table(source, fields, columns=named, label=label, keep_others=others)


def _require(tables: Sequence[Table], kind: str, formulas: Sequence[str]) -> None:
    """Refuse a formula that no table has, by a column that the first lacks."""
    for formula in formulas:
        if not any(roles_of(table, kind, formula) for table in tables):
            headers = [formula] if kind == "segment" else parts(formula)
            absent = next(h for h in headers if role(kind, h) not in tables[0].frame)
            raise no_such_column(tables[0].label, absent, tables[0].headers)


def is_among(header: str, names: Sequence[str]) -> bool:
    return fold(header) in map(fold, names)


def header_among(table: Table, names: Sequence[str]) -> str | None:
    """The table's first header that is one of these names, whether or not it was read."""
    return next((header for header in table.headers if is_among(header, names)), None)


def first_row(mask: Bools) -> int | None:
    return int(mask.argmax()) if mask.any() else None


@dataclass(frozen=True)
class Unread:
    """A column that the analysis does not name, but which may show that it is not valid."""

    header: str
    cells: Cells

    @cached_property
    def _coded(self) -> tuple[Ints, pa.Array]:
        """This is slow for a long column of times or ids, where some rows usually say enough."""
        return distinct(self.cells)

    @property
    def codes(self) -> Ints:
        """Each row's place among the values."""
        return self._coded[0]

    @property
    def values(self) -> pa.Array:
        return self._coded[1]

    def only(self, kept: Bools) -> "Unread":
        return self if kept.all() else Unread(self.header, self.cells.filter(kept))

    @cached_property
    def blank(self) -> Bools:
        """Which values are."""
        if not is_text(self.values.type):
            return flags(self.values.is_null(nan_is_null=True))
        return flags(pc.is_in(pc.ascii_lower(self.values.fill_null("")), value_set=NO_VALUE))

    @cached_property
    def texts(self) -> list[str]:
        """The first `_PROBE` values, or all of them if the column `has_few`."""
        first = distinct(self.cells[: 10 * _PROBE])[1]
        values = first if len(first) >= _PROBE else self.values
        return list(values[:_PROBE].cast(pa.string()).fill_null("").to_pylist())

    @property
    def has_few(self) -> bool:
        return len(self.texts) < _PROBE

    @cached_property
    def kind(self) -> Literal["time", "flag", "whole", "fraction", "text"]:
        texts = pa.array([text.strip().lower() for text in self.texts], pa.string())
        texts = texts.filter(pc.invert(pc.is_in(texts, value_set=NO_VALUE)))
        if {*texts.to_pylist()} <= {"0", "1", *TRUE, *FALSE} and not self._counts_days:
            return "flag"
        if matches(texts, _DATE).all():
            return "time"
        if not matches(texts, r"^[-+]?[$€£¥]?[\d.,]+(e[-+]?\d+)?%?$").all():
            return "text"
        timely = {*words(self.header)} & {"at", "on", "time", "ts", "timestamp"}
        if self._counts_days or (timely and matches(texts, r"^1\d{9}").all()):
            return "time"
        return "whole" if matches(texts, r"^-?\d+(\.0)?$").all() else "fraction"

    @property
    def is_label(self) -> bool:
        """Whether its values name groups. Other whole numbers may count what units did."""
        numbered = {*words(self.header)[-1:]} & {"id", "code", "phase", "wave", "batch", "period"}
        return self.kind == "text" or (self.kind in ("whole", "flag") and bool(numbered))

    @property
    def _counts_days(self) -> bool:
        last = words(self.header)[-1:]
        return is_among(self.header, usual_names("time")) or last in (["day"], ["week"], ["date"])

    @cached_property
    def days(self) -> Floats:
        """Each row's time, with NaN for a blank."""
        are_times = pa.types.is_timestamp(self.cells.type)
        cells = self.cells if are_times else self.values
        column = Column(self.header, cells, lambda _: "In a column that was not named")
        with collecting():
            days = read_times(column, True, Marks(), [])
        return days if are_times else days[self.codes]


def _unread(table: Table) -> list[Unread]:
    found = []
    for header, column in table.others.items():
        with suppress(pa.ArrowException):  # Lists and bytes are no evidence.
            cells = column.cells
            if is_text(cells.type) and matches(whole(cells[:1]), r"^\d{4}-\d\d-").any():
                # As times, they are far quicker to compare and to read.
                cells = join_chunks([plain_times(part) for part in chunks_of(cells)])
            other = Unread(header, cells)
            if len(other.texts) > 1 or (other.kind == "time" and not other.blank.all()):
                found.append(other)
    return found


@dataclass(frozen=True)
class UnitRows:
    """A table, and the unit that each of its rows belongs to."""

    table: Table
    unit: Ints
    unread: Sequence[Unread]

    def only(self, kept: Bools) -> "UnitRows":
        if kept.all():
            return self
        unread = [column.only(kept) for column in self.unread]
        return UnitRows(self.table.only(kept), self.unit[kept], unread)

    def times(self) -> dict[str, Floats]:
        """Every column of times by its header: the one that was named, and then the unread."""
        frame, roles = self.table.frame, self.table.roles
        found = {str(roles["time"]): frame["time"].to_numpy()} if "time" in frame else {}
        for other in self.unread:
            with suppress(InputError):
                found |= {other.header: other.days} if other.kind == "time" else {}
        return found


@dataclass(frozen=True)
class Units:
    """Every unit in the test. `roster` lists them: the assignments, or else the events."""

    events: UnitRows
    roster: UnitRows
    ids: Array
    has_assignments: bool

    @classmethod
    def read(cls, data: Source, assignments: Source | None, wanted: Wanted) -> Self:
        """What describes a unit (its arm, covariates and segments) may be in either file."""
        fields = _unit_fields(wanted, arm_required=assignments is None, time_required=True)
        fields |= _formula_fields("metric", wanted.metrics)
        tables = [read_named(data, fields, "the DataFrame", others=True)]
        _require(tables, "metric", wanted.metrics)
        if assignments is not None:
            fields = _unit_fields(wanted, arm_required=True, time_required=False)
            tables.insert(0, read_named(assignments, fields, "the assignments", others=True))
        _require(tables, "covariate", wanted.covariates)
        _require(tables, "segment", wanted.segments)
        check_where()
        if wanted.unit is None:
            codes: list[Ints] = [np.arange(len(tables[0].frame))]
            ids: Array = codes[0]
        else:
            codes, ids = _align(tables, "unit")
        listed = np.bincount(codes[0], minlength=len(ids)) > 0
        # A --where on the assignments chooses units, and so leaves out the others' events too.
        chosen = header_among(tables[0], [condition.column for condition in stated().where])
        if not chosen and (row := first_row(~listed[codes[-1]])) is not None:
            raise InputError(
                f'{tables[-1].where(row)}: unit "{ids[codes[-1][row]]}" is not in '
                f"{tables[0].label}. List every assigned unit there, or remove the rows of units "
                "outside the test."
            )
        rows = [
            UnitRows(replace(table, others={}), unit, _unread(table))
            for table, unit in zip(tables, codes, strict=True)
        ]
        # A DataFrame's categories may outlive their rows.
        return cls(rows[-1], rows[0], ids, assignments is not None).only(listed)

    def only(self, kept: Bools) -> Self:
        if kept.all():
            return self
        place = np.cumsum(kept, dtype=np.int32) - 1
        parts = [rows.only(kept[rows.unit]) for rows in self.files]
        parts = [replace(rows, unit=place[rows.unit]) for rows in parts]
        return replace(self, events=parts[-1], roster=parts[0], ids=self.ids[kept])

    @property
    def files(self) -> list[UnitRows]:
        return [self.roster, self.events] if self.has_assignments else [self.events]

    def per_unit(self, rows: UnitRows, values: Array) -> Array | None:
        """Each unit's one value, if every unit has just one on its rows."""
        if rows is self.events and not self.row_counts.all():
            return None
        own = np.zeros(len(self), values.dtype)
        own[rows.unit] = values
        return own if np.array_equal(own[rows.unit], values) else None

    def earliest(self, rows: UnitRows, times: Floats) -> Floats:
        """Infinite for a unit with no time."""
        first = np.full(len(self), np.inf)
        np.fmin.at(first, rows.unit, times)
        return first

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def row_counts(self) -> Ints:
        return np.bincount(self.events.unit, minlength=len(self))

    @property
    def one_row_each(self) -> bool:
        return bool(np.all(self.row_counts == 1))

    def where(self, unit: int) -> str:
        """The first row that names a unit."""
        return self.roster.table.where(int(np.argmax(self.roster.unit == unit)))

    def arms(self) -> tuple[Ints, list[str]]:
        """Each unit's arm, and the arms' names in order. No unit may be in two."""
        sources = [self.roster]
        if self.has_assignments and "arm" in self.events.table.frame:
            sources.append(self.events)
        codes, names = _align([rows.table for rows in sources], "arm")
        first = _first_rows(self.roster.unit, len(self))
        arm = codes[0][first]
        for rows, seen in zip(sources, codes, strict=True):
            if (row := first_row(wrong := seen != arm[rows.unit])) is not None:
                unit, count = rows.unit[row], len(np.unique(rows.unit[wrong]))
                raise InputError(
                    f'{rows.table.where(row)}: unit "{self.ids[unit]}" is in two arms: '
                    f'"{names[seen[row]]}" here and "{names[arm[unit]]}" at '
                    f"{self.roster.table.where(int(first[unit]))}. Units in more than one arm: "
                    f"{count:,}. Check that the unit column is what was randomised. If the file "
                    "holds several tests, choose one with --where; otherwise fix those units' "
                    "assignment, or remove them."
                )
        used = np.flatnonzero(np.bincount(arm))
        used = used[np.argsort(names[used])]
        place = np.zeros(len(names), np.intp)
        place[used] = np.arange(len(used))
        return place[arm], names[used].tolist()

    def covariate(self, formula: str) -> tuple[PerUnit, int]:
        """A pre-period value, and how many units lack it. Those count as average."""
        rows, roles = self._holder("covariate", formula)
        columns = [self._constant(rows, name, numbers(rows.table, name)) for name in roles]
        known = ~np.isnan(columns).any(axis=0)
        numerator, denominator = (*columns, np.ones(len(self)))[:2]
        values = PerUnit(np.where(known, numerator, 0), np.where(known, denominator, 0))
        return values, int(np.count_nonzero(~known))

    def segments(self, header: str) -> dict[str, Bools]:
        rows, _ = self._holder("segment", header)
        codes = rows.table.codes(name := role("segment", header))
        level = self._constant(rows, name, np.where(codes < 0, np.nan, codes))
        level = np.nan_to_num(level, nan=-1).astype(int)
        texts = [*rows.table.frame[name].cat.categories, "(blank)"]
        if len(used := np.unique(level)) > MOST_SEGMENTS:
            raise InputError(
                f'{rows.table.label}: the segment "{header}" has {len(used):,} values, and the '
                f"limit is {MOST_SEGMENTS}. Group them first."
            )
        return {f"{header}={texts[at]}": level == at for at in sorted(used, key=texts.__getitem__)}

    def _holder(self, kind: str, formula: str) -> tuple[UnitRows, list[str]]:
        if roles := roles_of(self.roster.table, kind, formula):
            return self.roster, roles
        roles = roles_of(self.events.table, kind, formula)
        if roles and self.row_counts.all():
            return self.events, roles
        # Whether a unit has events depends on its arm, so filling the gaps would bias the lift.
        raise InputError(
            f'The {kind} "{formula}" is unknown for units with no rows in '
            f"{self.events.table.label}. Put it in {self.roster.table.label}."
        )

    def _constant(self, rows: UnitRows, name: str, values: Floats) -> Floats:
        """The one value that each unit has on its rows, blanks aside."""
        per_unit, filled = np.full(len(self), np.nan), ~np.isnan(values)
        per_unit[rows.unit[filled][::-1]] = values[filled][::-1]
        if (row := first_row(filled & (values != per_unit[rows.unit]))) is not None:
            raise InputError(
                f'{rows.table.where(row)}: {name} changes within unit "{self.ids[rows.unit[row]]}"'
                ". It must describe the unit before the test, and be the same on all its rows."
            )
        return per_unit


def _align(tables: Sequence[Table], name: str) -> tuple[list[Ints], Array]:
    return align_ids([each.frame[name] for each in tables], [each.label for each in tables], name)


def _first_rows(unit: Ints, n_units: int) -> Ints:
    first = np.full(n_units, len(unit))
    np.minimum.at(first, unit, np.arange(len(unit)))
    return first
