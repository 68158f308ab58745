"""Lifts and their standard errors, as people type them into a sheet of results.

A cell may be `+1.2%*`, `1.2 ± 0.4`, `<0.001` or `n.s.`, and the noise may be given as an error, an
interval or a p-value.
"""

import re
import unicodedata
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.special import ndtri

from recsim_eval.core.arrays import Bools, Floats
from recsim_eval.core.errors import InputError
from recsim_eval.core.estimate import Z_95
from recsim_eval.core.notices import collecting, warn
from recsim_eval.readers.numbers import FALSE, TRUE, Marks, decimal_marks, read_numbers
from recsim_eval.readers.sheet import Column, Where, matches
from recsim_eval.readers.table import Field, Source, Table, read_table

LARGEST = 1e15
MOST_ROWS = 20_000
_LONGEST = 100  # characters of a cell. No number is longer, and patterns are slow on long text.
_NUMBER = r"[-+]?[\d.,]*\d(?:e[-+]?\d+)? ?%?"
_PLAIN = re.compile(r"[-+]?[0-9.]+%?")
_AFTER = re.compile(r"(?<=[\d%]) ?(±.*|[\[(].*([,;]|to).*[\])])$")  # a margin or an interval
_RANGE = re.compile(rf"(?:.*[\[(])? ?({_NUMBER}) ?(?:, |;|to|,(?=[^,]*$)) ?({_NUMBER}) ?[\])]?")
_RESPELLINGS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"[−\u2010-\u2014]", "-"),
        (r"\+ ?/? ?-", "±"),
        (r"^([-+]) ", r"\1"),
        (r"(?<=\d) ?(pp|p\.p\.|%pts?)", "%"),
        (r"(?<=[\d%]) ?(\*+|†|\(?n\.?s\.?\)?)", ""),  # marks of significance
        (r"^\(([\d.]+%)\)$", r"-\1"),  # an accountant's minus
        (r"^([^%]*\d) ?(±.*%)$", r"\1% \2"),  # one percent sign for both numbers
    ]
]
_P_WORDS = {"ns": ">0.05", "notsig": ">0.05", "notsignificant": ">0.05"}
_P_WORDS |= {"sig": "<0.05", "significant": "<0.05"}
# The median of |lift| / error is 0.67 under pure noise. This range spans a factor of 100, so of two
# readings of a percent sign only one falls in it.
LIKELY_Z = (0.15, 15)
_WELL_KNOWN = 4  # the most that rounding may leave between the largest error and the smallest


class Numbers(NamedTuple):
    values: Floats  # 1.2% is 0.012
    percent: bool


@dataclass(frozen=True)
class Typed:
    """A column's text, with one spelling of each sign."""

    header: str
    texts: Sequence[str]
    where: Where
    marks: frozenset[str] = frozenset()  # the sheet's decimal marks

    def refuse(self, bad: Bools, problem: str) -> None:
        self._column().refuse(bad, problem)

    def warn(self, code: str, odd: Bools, remark: str) -> None:
        self._column().warn(code, odd, remark)

    def has(self, pattern: str) -> Bools:
        return matches(self._column().cells, pattern)

    def blanked(self, rows: Bools) -> "Typed":
        return replace(self, texts=np.where(rows, "", self.texts).tolist())

    def numbers(self) -> Numbers:
        """Each cell's first number: an interval or a margin after it is left out."""
        return self._read(lambda text: _AFTER.sub("", text))

    def margins(self) -> Numbers:
        """The number after ±, or else the only one."""
        return self._read(lambda text: text.rpartition("±")[2])

    def ends(self) -> tuple[Numbers, Numbers]:
        """Both ends of `[0.1%, 0.5%]` or `0.1 to 0.5`."""

        def end(text: str, which: int) -> str:
            if not (found := _RANGE.fullmatch(text)):
                return text
            return found[which].rstrip(" %") + "%" * ("%" in text)

        odd = self.has(r"\d") & np.array([not _RANGE.fullmatch(text) for text in self.texts])
        self.refuse(odd, ', which is no interval. Write it as "[0.1%, 0.5%]" or as "±0.2%".')
        return self._read(lambda text: end(text, 1)), self._read(lambda text: end(text, 2))

    def p_values(self) -> tuple[Floats, Bools, Bools]:
        """Each p-value, and whether it is only known to be below that, or above it."""
        texts = (_P_WORDS.get(re.sub(r"[ .]", "", text), text) for text in self.texts)
        spelt = replace(self, texts=[re.sub(r"^p? ?=? ?(?=[<>≤≥\d.])", "", text) for text in texts])
        if self.marks == {","}:
            spelt = replace(spelt, texts=[text.replace(".", ",") for text in spelt.texts])
        bare = replace(spelt, texts=[text.lstrip("<>≤≥= ") for text in spelt.texts])
        values = bare._parse()
        self.refuse((values < 0) | (values > 1), ", but a p-value lies between 0 and 1.")
        return values, spelt.has("^[<≤]"), spelt.has("^[>≥]")

    def _column(self) -> Column:
        return Column(self.header, pa.array(self.texts, pa.string()), self.where)

    def _parse(self) -> Floats:
        self.refuse(np.isin(self.texts, TRUE + FALSE), ", but must be a number.")
        values = read_numbers(self._column(), True, Marks(self.marks))
        self.refuse(np.abs(values) > LARGEST, ", which is too large to be a change. Correct it.")
        return values

    def _read(self, part: Callable[[str], str]) -> Numbers:
        cells = replace(self, texts=[part(text).strip() for text in self.texts])
        values, marked = cells._parse(), cells.has("%$")
        sizes = np.abs(np.nan_to_num(values))
        plain, percents = (sizes > 0) & ~marked, sizes[(sizes > 0) & marked]
        if plain.any() and len(percents):
            problem = ", with no % sign, but other rows have one."
            if np.median(sizes[plain]) > 5 * np.median(percents):
                cells.refuse(plain, f"{problem} Write every row of the column in one way.")
            cells.warn("mixed_units", plain, f"{problem} It was read as a fraction: 0.01 is 1%.")
        return Numbers(values, bool(marked.any()))


def respell(text: str) -> str:
    """One spelling of each sign, with no marks of significance.

    >>> [respell(text) for text in ("− 1.2 pp**", "1.2 +/- 0.4%", "(0.5%)")]
    ['-1.2%', '1.2% ± 0.4%', '-0.5%']
    """
    if _PLAIN.fullmatch(text):
        return text
    text = " ".join(unicodedata.normalize("NFKC", text[:_LONGEST]).lower().split())
    for pattern, replacement in _RESPELLINGS:
        text = pattern.sub(replacement, text)
    return text


def read_typed(
    source: Source,
    headers: Sequence[str],
    texts: Collection[str | None] = (),
    optional: Collection[str] = (),
    label: str = "the DataFrame",
) -> tuple[Table, dict[str, Typed]]:
    """The table, with its frame's cells as text under their headers, and each column respelt.

    All is read as text, since a plain number has lost its percent sign, and `<0.001` is no number.
    The columns in `texts` hold names, and say nothing of the decimal mark.
    """
    roles = {f"column {place}": header for place, header in enumerate(headers)}
    fields = {role: Field("id", h not in optional, (h,), blanks=True) for role, h in roles.items()}
    named = {role: header for role, header in roles.items() if header not in optional}
    with collecting() as notices:
        table = read_table(source, fields, columns=named, label=label, keep_others=True)
    for notice in notices:
        if notice.code != "respelled_ids":  # 1 and 1.0 are no ids
            warn(notice.code, notice)
    if len(table.frame) > MOST_ROWS:
        raise InputError(
            f"{table.label} has {len(table.frame):,} rows, and the limit is {MOST_ROWS:,}. Give a "
            "row for each treatment. For a row for each user, use `abtest`."
        )
    frame = table.frame.astype(object).fillna("").rename(columns=roles)
    cells = {str(header): [respell(text) for text in column] for header, column in frame.items()}
    marks = decimal_marks(pa.array(cells[name], pa.string()) for name in cells if name not in texts)
    typed = {header: Typed(header, cells[header], table.where, marks) for header in cells}
    return replace(table, frame=frame), typed


def from_standard_errors(lifts: Numbers, column: Typed) -> Floats:
    column.warn(
        "plus_minus",
        column.has("±"),
        ". The number after ± was read as a standard error. If it is the margin of a 95% interval, "
        "use --interval.",
    )
    return _from_margins(lifts, column, 1)


def from_interval(lifts: Numbers, low: Typed, high: Typed | None = None) -> Floats:
    """A 95% interval: in two columns, or in one as `[low, high]` or as `±margin`."""
    if high is None and low.has("±").any():
        return _from_margins(lifts, low, Z_95)
    ends = low.ends() if high is None else (low.numbers(), high.numbers())
    low.refuse(ends[0].values >= ends[1].values, ", but must be below the interval's high end.")
    least, most = (end.values for end in ends)

    def outside(scale: float) -> Floats:
        return np.asarray(np.abs(lifts.values / scale - (least + most) / 2) > 0.75 * (most - least))

    scale = min(_scales(lifts, ends[0]), key=lambda scale: outside(scale).sum())
    problem = ", but the lift lies outside this interval. Give both in the same units."
    low.refuse(outside(scale) > 0, problem)
    _tell_scale(low, scale)
    return _filled(lifts, low, scale * (most - least) / (2 * Z_95))


def from_p_values(lifts: Numbers, column: Typed) -> Floats:
    """The error is |lift| / z, for a two-sided p-value.

    A bound, or rounding near a lift of 0 or a p-value of 1, leaves only a range for it. Such a row
    gets the typical error, moved into its range.
    """
    p, below, above = column.p_values()
    size, rounding = np.abs(lifts.values), rounding_of(p[~below & ~above])
    # 0.000 is a bound too, and a p-value too small for a float is no less than the smallest.
    least_p = np.where(below, 0, np.where(above, p, np.maximum(p - rounding, 0)))
    most_p = np.where(above, 1, np.where(below, p, np.minimum(p + rounding, 1)))
    with np.errstate(divide="ignore", invalid="ignore"):
        least = np.maximum(size - rounding_of(size), 0) / np.abs(ndtri(least_p / 2))
        most = (size + rounding_of(size)) / np.abs(ndtri(np.maximum(most_p, 1e-300) / 2))
        errors = size / np.abs(ndtri(p / 2))
        exact = (most < _WELL_KNOWN * least) | ((p > 0) & (p < 0.5) & (size > 0) & ~below & ~above)
    vague = ~exact & ~np.isnan(p + size)
    if vague.any():
        typical = np.median(errors[exact]) if exact.any() else _best_fit(least[vague], most[vague])
        errors = np.where(exact, errors, np.clip(typical, np.nan_to_num(least), most))
        remark = ", which does not fix the lift's error. The nearest to a typical one was used."
        column.warn("errors_inferred", vague, remark)
    return _filled(lifts, column, errors)


def _from_margins(lifts: Numbers, column: Typed, errors_wide: float) -> Floats:
    margins = column.margins()
    measured = np.nan_to_num(lifts.values) != 0
    bad = (margins.values < 0) | ((margins.values == 0) & measured)
    column.refuse(bad, ", but must be above 0. Give more digits, or leave it blank.")
    errors = np.where(margins.values > 0, margins.values / errors_wide, np.nan)
    z = np.abs(lifts.values / errors)[measured & ~np.isnan(errors)]
    typical = float(np.median(z)) if len(z) else 1
    least, most = LIKELY_Z
    likely = [scale for scale in _scales(lifts, margins) if least <= typical / scale < most]
    if not likely and typical >= 3 * most:  # Errors that are too large fail a check instead.
        warn(
            "odd_errors",
            f'The typical lift is {typical:.2g} times its error in "{column.header}", so the lifts '
            "count as almost exact. Check that both are in the same units: percent or fraction, "
            "relative or absolute.",
        )
    scale = likely[0] if likely else 1
    _tell_scale(column, scale)
    return _filled(lifts, column, scale * errors)


def _scales(lifts: Numbers, noise: Numbers) -> list[float]:
    """Where only one of the two has percent signs, the other may be in percent without them."""
    return [1] if lifts.percent == noise.percent else [1, 0.01 if lifts.percent else 100]


def _tell_scale(column: Typed, scale: float) -> None:
    if scale != 1:
        warn(
            "mixed_units",
            f'Only one of "{column.header}" and its lifts has % signs. Going by their sizes, both '
            "were read as percentages.",
        )


def _filled(lifts: Numbers, column: Typed, errors: Floats) -> Floats:
    wanted = ~np.isnan(lifts.values)
    known = wanted & (errors > 0) & np.isfinite(errors)
    if not known.any():
        raise InputError(
            f'{column.where(0)}: "{column.header}" gives no error for any lift. Fill it in, or do '
            "without it."
        )
    column.warn("errors_inferred", wanted & ~known, ". The median error was used in its place.")
    return np.where(known, errors, np.median(errors[known]))


def rounding_of(values: Floats) -> float:
    """Half of the last decimal place that the column uses.

    >>> rounding_of(np.array([0.5, 0.012, np.nan]))
    0.0005
    """
    known = values[~np.isnan(values)]
    exact = (d for d in range(15) if np.allclose(known.round(d), known, rtol=1e-9, atol=1e-15))
    return float(0.5 / 10 ** next(exact, 15))


def _best_fit(least: Floats, most: Floats) -> float:
    """The one error that strays least from all these ranges. NaN if they set no limit."""
    ends = np.unique([least, most])
    ends = ends[(ends > 0) & np.isfinite(ends)]
    strays = np.array([np.abs(np.log(np.clip(end, least, most) / end)).sum() for end in ends])
    return float(ends[np.isclose(strays, strays.min())].mean()) if len(ends) else np.nan
