"""The checks that a file's rows can be added up: of one kind, and each counted once."""

import re
from collections.abc import Iterator
from shlex import quote

import numpy as np
from scipy.special import chdtrc

from recsim_eval.abtest.api.checks import (
    FEW_VALUES,
    LEVEL,
    Found,
    PerRow,
    RowTest,
    holds_beyond_chance,
    p_alike_within,
)
from recsim_eval.abtest.api.units import UnitRows, Unread, parts
from recsim_eval.abtest.lifts import FEW_EVENTS, estimate_means
from recsim_eval.core.arrays import Bools, Floats, Ints
from recsim_eval.core.errors import InputError
from recsim_eval.core.wording import p_value
from recsim_eval.readers.names import listed, words
from recsim_eval.readers.sheet import combine
from recsim_eval.results.verdict import Check

# Values cannot always tell a second test or metric from a segment, so a few names are evidence too.
_TEST = r"(ab |a b |feature )?(experiment|exp|expt|test|abtest|study|flag)s?"
_TEST_HEADER = re.compile(rf"{_TEST}( (id|name|key|slug|code|label|no|number))?")
_TEST_NAME = re.compile(rf"(?:{_TEST}|ab)\b")
_METRICS = {"metric", "kpi", "measure", "variable", "indicator"}
_ANY_VALUE = {*_METRICS, "value", "val", "result", "event", "stat"}
_MONEY = {"revenue", "price", "amount", "spend", "sales", "gmv", "total", "value", "paid", "cost"}
_TRAITS = re.compile(
    r"\b(country|region|city|market|geo|locale|lang(uage)?|device|platform|os|browser|gender|sex"
    r"|age|segment|tenure|plan|tier|channel|ios|android|desktop|returning|female)\b"
)
_CURRENCY = re.compile(
    "usd|eur|jpy|gbp|cny|aud|cad|chf|hkd|sgd|sek|krw|nok|nzd|inr|mxn|twd|zar|brl|dkk|pln|thb|ils"
    "|idr|czk|aed|try|huf|clp|sar|php|myr|cop|rub|ron|pen|ars|vnd|egp|ngn|uah|[$€£¥₹]"
)


def check_rows(test: RowTest) -> list[Check]:
    """Rows that are not of one test, metric and currency have no answer, so they are refused."""
    checks = [test.check("mixed_rows", _mixed_rows(test))]
    if checks[0].status == "failed":
        raise InputError(checks[0].detail)
    if test.units.row_counts.max() > 1:
        checks.append(test.check("repeated_rows", _repeated_rows(test)))
        checks.append(test.check("running_totals", _running_totals(test)))
    return checks


def _mixed_rows(test: RowTest) -> Found:
    """An unread column of few values that says the rows are not one test, metric or currency."""
    levels = {id(column): level for column, level in test.groupings}
    for file in test.units.files:
        for column in file.unread:
            if not (column.has_few and (column.is_label or column.kind == "whole")):
                continue
            values, level = np.array(column.texts)[~column.blank].tolist(), levels.get(id(column))
            if len(values) < 2:
                continue
            problem = _named_tests(test, file, column, values)
            if len(values) <= FEW_VALUES and (file is test.units.events or level is not None):
                problem = (
                    problem
                    or _several_scales(test, column, level)
                    or _unlike_lifts(test, column, level)
                )
            if problem:
                yield (
                    f'{file.table.label}: "{column.header}" holds {listed(values, 4)}, {problem}.',
                    f"To choose one, pass --where {quote(f'{column.header}={values[0][:60]}')}.",
                )


def _spelt(text: str) -> str:
    return " ".join(words(text))


def _named_tests(test: RowTest, file: UnitRows, column: Unread, values: list[str]) -> str:
    named = _TEST_HEADER.fullmatch(_spelt(column.header))
    if not (named or all(_TEST_NAME.match(_spelt(value)) for value in values)):
        return ""
    n_arms, arm = len(test.experiment.names), test.experiment.arm[file.unit]
    cells = np.bincount(
        column.codes * np.int64(n_arms) + arm, minlength=len(column.values) * n_arms
    )
    with_two_arms = (np.count_nonzero(cells.reshape(-1, n_arms), axis=1) > 1) & ~column.blank
    return "which look like separate tests" if with_two_arms.sum() > 1 else ""


def _unlike_lifts(test: RowTest, column: Unread, level: Ints | None) -> str:
    if level is None or not column.is_label or _is_trait(column):
        return ""
    if (p := _p_lifts_alike(test, level)) >= LEVEL:
        return ""
    return (
        f"whose lifts differ as those of separate tests would ({p_value(p, named=True)}). If they "
        f"are segments of one test, pass --segment {quote(column.header)}"
    )


def _is_trait(column: Unread) -> bool:
    """Whether it describes people, among whom one test's lift may well differ."""
    countries = all(re.fullmatch("[A-Z]{2}|", text) for text in column.texts)
    spelt = (f"{_spelt(text)} {text.lower()}" for text in (column.header, *column.texts))
    return countries or any(map(_TRAITS.search, spelt))


@np.errstate(divide="ignore", invalid="ignore")
def _p_lifts_alike(test: RowTest, level: Ints) -> float:
    """Cochran's Q over the levels. Both the differences and the ratios must vary."""
    experiment, n_arms = test.experiment, len(test.experiment.names)
    values = test.metrics[0][2].weighted(experiment.weights)
    cells = level.astype(np.int64) * n_arms + experiment.arm
    means = estimate_means(values, cells, (int(level.max()) + 1) * n_arms)
    solid = np.minimum(means.above_least, means.below_most) >= FEW_EVENTS
    value, variance = (
        np.where(solid & (means.variance > 0), each, np.nan).reshape(-1, n_arms)
        for each in (means.value, means.variance)
    )
    p_values = []
    for size, noise in (value, variance), (np.log(np.abs(value)), variance / value**2):
        gap = size - size[:, [experiment.control]]
        weight = np.where(np.isnan(gap), 0, 1 / (noise + noise[:, [experiment.control]]))
        gap = np.nan_to_num(gap)
        misfit = (weight * (gap - (weight * gap).sum(0) / weight.sum(0)) ** 2).sum(0)
        freedom = np.count_nonzero(weight, axis=0) - 1
        p_values.append(np.where(freedom > 0, chdtrc(np.maximum(freedom, 1), misfit), 1))
    return float(np.max(p_values, axis=0).min() * (n_arms - 1))


def _several_scales(test: RowTest, column: Unread, level: Ints | None) -> str:
    """Whether a metric adds up figures in different currencies, or of different kinds."""
    rows = test.stages[0]
    unit = test.units.events.unit[rows]
    codes = column.codes[rows] if level is None else level[unit]
    for name, metric, _ in test.metrics:
        values = metric.numerator[rows]
        filled = (values != 0) & ~column.blank[codes]
        sizes = [np.abs(values[filled & (codes == code)]) for code in np.unique(codes[filled])]
        if len(sizes) < 2:
            continue
        named, solid = {*words(parts(name)[0])}, [each for each in sizes if len(each) >= 8]
        if _are_currencies(column, named, np.abs(values[filled]), codes[filled]):
            return f"so {name} adds up different currencies. Convert them to one, if you can"
        if level is not None and column.is_label and solid:
            low, high = np.transpose([np.quantile(each, [0.25, 0.75]) for each in solid])
            if low.max() > 10 * high.min():
                return f"among which {name} differs in size over tenfold, as currencies would"
        if level is None and _are_metrics(column, named, solid, unit, values, codes):
            return f"which look like separate metrics, and {name} adds them up"
    return ""


def _are_currencies(column: Unread, metric: set[str], sizes: Floats, codes: Ints) -> bool:
    """`metric` holds the words of its header, which may say that it was converted."""
    known = sum(bool(_CURRENCY.fullmatch(text.strip().lower())) for text in column.texts)
    if known < 2 or any(map(_CURRENCY.fullmatch, metric)) or not np.ptp(sizes):
        return False
    return bool(metric & _MONEY) or p_alike_within(np.log(sizes), codes) < LEVEL


def _are_metrics(
    column: Unread, metric: set[str], sizes: list[Floats], unit: Ints, values: Floats, codes: Ints
) -> bool:
    """Of a column that varies within units. `sizes` are its levels' values other than zero."""
    header = {*words(column.header)}
    if column.is_label and header & _METRICS:
        return True
    if not column.is_label or _is_trait(column):
        return False
    fractions = [float(np.mean(each % 1 > 0)) for each in sizes] or [0.0]
    if min(fractions) == 0 and max(fractions) > 0.5:  # counts beside amounts
        return True
    # A wide table that was made long gives every unit every metric equally often.
    counts = np.bincount(combine(unit, codes))
    was_wide = len(counts) == len(np.unique(unit)) * len(np.unique(codes)) and not np.ptp(counts)
    counted = {"count", "n", "amount", "total"} if header <= {"event", "name", "type"} else set()
    nameless = bool(metric) and metric <= _ANY_VALUE | counted
    return (was_wide or nameless) and p_alike_within(values, codes) < LEVEL


def _repeated_rows(test: RowTest) -> Found:
    """Events that were sent twice, and totals that stand on each line of their order."""
    events = test.units.events
    for name, metric, _ in test.metrics:
        if not all(any(_copies(test, metric, rows)) for rows in test.stages[:-1]):
            continue
        for key, rows in _copies(test, metric, test.stages[-1]):
            kept = np.ones(len(events.unit), bool)
            kept[rows] = False
            if test.differs(once := test.over(name, kept), errors=1):
                yield (
                    f"{len(rows):,} rows, such as {events.table.where(int(rows[0]))}, repeat the "
                    f"{parts(name)[0]} of an earlier row {key}. Without them, "
                    f"{test.instead(once)}.",
                    "If they are copies of one event or one total, keep one row of each.",
                )


def _copies(test: RowTest, metric: PerRow, stage: Bools) -> Iterator[tuple[str, Ints]]:
    """Each key under which rows repeat a value more than chance would, and the later rows."""
    events, rows = test.units.events.only(stage), np.flatnonzero(stage)
    unit, own, counted = events.unit, np.arange(len(rows)), metric.numerator[rows] != 0
    value = combine(metric.numerator[rows])
    chance_differs = 1 - (np.bincount(value) / len(rows))[value]
    numbers = events.table.frame.select_dtypes("float").to_numpy().T
    whole = combine(unit, *numbers, *(column.codes for column in events.unread))

    for key, group, one_event in _keys(events, whole, test.experiment.arm[unit]):
        first = _first_of(group)
        later, same = first != own, value == value[first]
        tried = later & counted[first]
        resent = one_event and tried.any() and same.all()
        if resent or holds_beyond_chance(~same[tried], chance_differs[first][tried]):
            yield key, rows[later & same]

    later, of_unit = _first_of(whole) != own, np.bincount(unit, counted)
    shares = np.bincount(value, counted) / max(counted.sum(), 1)
    if np.sum(later & counted) >= 5 + 10 * (of_unit @ (of_unit - 1) / 2) * (shares @ shares):
        yield "that is equal in every column", rows[later]


def _first_of(group: Ints) -> Ints:
    """For each row, the first of its group. Groups count from 0, with no gaps."""
    first: Ints = np.unique(group, return_index=True)[1][group]
    return first


def _keys(events: UnitRows, whole: Ints, arm: Ints) -> Iterator[tuple[str, Ints, bool]]:
    """The ways to group a unit's rows, and whether each group is plainly one event.

    That matters for a count of events, which is 1 on every row, and so says nothing of copies.
    """
    unit, by_unit = events.unit, combine(events.unit)

    def only_copies_share(group: Ints) -> bool:
        if group.max() != whole.max() or group.max() == by_unit.max():
            return False
        share = 1 / np.bincount(group)[group]
        return bool(np.any(np.bincount(arm, share == 1) > 0.7 * np.bincount(arm, share)))

    for column in events.unread:
        codes, owner = column.codes, np.zeros(len(column.values), unit.dtype)
        owner[codes] = unit
        known = ~column.blank[codes]
        within_units = np.sum(known & (owner[codes] != unit)) < 0.01 * known.sum()
        if within_units and column.kind in ("text", "whole"):
            group = combine(unit, np.where(known, codes, len(owner) + np.arange(len(unit))))
            named = {*words(column.header)}
            one_event = bool(named & {"event", "insert", "message"}) or (
                only_copies_share(group) and not named & {"session", "visit"}
            )
            yield f'with the same "{column.header}"', group, one_event
    for header, times in events.times().items():
        group, to_the_second = combine(unit, times), np.rint(times * 86_400) % 60 > 0
        one_event = bool(to_the_second.any()) and only_copies_share(group)
        yield f'with the same unit and "{header}"', group, one_event
    yield "of the same unit", by_unit, False


def _running_totals(test: RowTest) -> Found:
    """A metric that never falls from one of a unit's rows to the next."""
    events = test.units.events
    for name, metric, _ in test.metrics:
        for header, times in [*events.times().items(), ("", None)]:
            if any(_totals(events, metric, times, rows) is None for rows in test.stages[:-1]):
                continue
            if (last := _totals(events, metric, times, test.stages[-1])) is None:
                continue
            latest = test.over(name, np.isin(np.arange(len(events.unit)), last))
            # With no time to go by, the file may just have been sorted by the metric.
            if header or test.differs(latest, errors=1):
                order = f'as "{header}" goes on' if header else "down the file, or never rises"
                yield (
                    f"Within a unit, {parts(name)[0]} never falls {order}, so it looks like a "
                    f"running total. From each unit's total, {test.instead(latest)}.",
                    "Keep each unit's last row, or give each row's own amount.",
                )


def _totals(events: UnitRows, metric: PerRow, times: Floats | None, stage: Bools) -> Ints | None:
    """Each unit's last row, if the metric is a running total."""
    rows, unit = np.flatnonzero(stage), events.unit[stage]
    rows = rows[
        np.argsort(unit, kind="stable") if times is None else np.lexsort((times[rows], unit))
    ]
    values, within = metric.numerator[rows], np.diff(events.unit[rows]) == 0
    if np.isin(values, (0, 1)).all():
        return None
    steps = np.diff(values)[within if times is None else within & (np.diff(times[rows]) > 0)]
    rises, falls = np.sum(steps > 0), np.sum(steps < 0)
    newest_first = times is None and falls > rises
    if max(rises, falls) < 15 + 100 * min(rises, falls) or (falls > rises and not newest_first):
        return None
    return np.asarray(rows[np.append(True, ~within) if newest_first else np.append(~within, True)])
