"""A test from a summary, with a row per arm, by the same statistics as from the rows behind it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from recsim_eval.abtest.analysis import MetricAnalysis
from recsim_eval.abtest.api.design import Analysed, Design, check_are_metrics
from recsim_eval.abtest.api.units import first_row, numbers, read_named, role
from recsim_eval.abtest.experiment import MISMATCH_LEVEL, OnlineMetric, PerArm
from recsim_eval.core.arrays import Bools, Floats, Ints
from recsim_eval.core.errors import InputError
from recsim_eval.core.notices import warn
from recsim_eval.readers.names import fold, listed
from recsim_eval.readers.options import check_where
from recsim_eval.readers.table import Field, Source, Table
from recsim_eval.results.verdict import Check

_MOST_UNITS = 1e12
_NO_COLUMN = "none"
_SUM_ROWS = {"total", "totals", "grandtotal", "all", "overall", "sum"}
_DEVIATIONS = ("sd", "std", "stdev", "stddev", "standarddeviation")
_ERRORS = ("se", "sem", "stderr", "stderror", "standarderror")


@dataclass(frozen=True)
class SummaryHeaders:
    """A summary's columns, as the user typed them. The nth spread goes with the nth value."""

    arm: str
    count: str | None
    metric: str | None
    time: str | None
    totals: Sequence[str]
    means: Sequence[str]
    variances: Sequence[str]
    deviations: Sequence[str]

    @property
    def values(self) -> Sequence[str]:
        return self.totals or self.means

    @property
    def spreads(self) -> Sequence[str]:
        return self.variances or self.deviations or [_NO_COLUMN] * len(self.values)

    def check(self) -> None:
        if self.count is None or bool(self.totals) == bool(self.means):
            raise InputError(
                "A summary needs --count, and either --total (for a yes or no outcome) or --mean "
                "with --variance."
            )
        if self.variances and self.deviations:
            raise InputError("Give --variance or --sd, not both.")
        if self.means and _NO_COLUMN in self.spreads:
            raise InputError(
                "--mean needs --variance or --sd. For a yes or no outcome, give instead the number "
                "of units with a yes, as --total."
            )
        if len(self.spreads) != len(self.values):
            raise InputError(
                "Give one --variance or --sd for each --mean or --total, in the same order, and "
                f'"{_NO_COLUMN}" for the total of a yes or no outcome.'
            )
        if self.metric is not None and len(self.values) > 1:
            raise InputError("With --metric-column, give one --mean or --total.")
        for spread in self.spreads:
            if fold(spread) in _ERRORS:
                raise InputError(
                    f'"{spread}" looks like a standard error. Multiply it by the square root of '
                    "the count, and give that as --sd."
                )
            if self.variances and fold(spread) in _DEVIATIONS:
                raise InputError(f'"{spread}" looks like a standard deviation. Give it as --sd.')


class _Cells(NamedTuple):
    """Where one metric stands in the table."""

    rows: Ints
    value: str
    spread: str


class SummaryFile:
    """`metrics` holds the names of those in the file, in its order."""

    def __init__(self, data: Source, headers: SummaryHeaders) -> None:
        headers.check()
        self._headers = headers
        self.table = read_named(data, dict(_fields(headers)), "the DataFrame")
        check_where()
        frame = self.table.frame
        pairs = list(zip(headers.values, headers.spreads, strict=True))
        if headers.metric is None:
            self.metrics = {pair[0]: _Cells(np.arange(len(frame)), *pair) for pair in pairs}
        else:
            groups = frame.groupby("metric", observed=True).indices
            names = frame["metric"].unique()
            self.metrics = {name: _Cells(np.asarray(groups[name]), *pairs[0]) for name in names}

    def read(self, metric: str, notes: list[str]) -> tuple[list[str], PerArm]:
        """The arms' names in order, and their figures for one metric."""
        table, headers, (rows, value, spread) = self.table, self._headers, self.metrics[metric]
        rows = _without_sum_row(table, _latest(table, rows, notes), notes)
        n = _filled(table, rows, "count")
        if (at := first_row((n < 0) | (n % 1 != 0) | (n > _MOST_UNITS))) is not None:
            raise InputError(
                f"{table.where(rows[at])}: the count is {n[at]:g}, but must be a whole number of "
                "units. Check --count."
            )
        given = _filled(table, rows, role("value", value), needed=n > 0)
        mean = np.where(n > 0, given / np.maximum(n, 1) if headers.totals else given, np.nan)
        name = role("spread", spread)
        if headers.totals and (spread == _NO_COLUMN or np.isnan(numbers(table, name)[rows]).all()):
            _check_yes_or_no(table, rows, given, n)
            notes.append(f"{metric} is taken to be 0 or 1 for each unit.")
            variance = mean * (1 - mean) * n / np.maximum(n - 1, 1)
        else:
            variance = _filled(table, rows, name, needed=n > 1)
            if (at := first_row(variance < 0)) is not None:
                raise InputError(
                    f"{table.where(rows[at])}: {spread} is {variance[at]:g}, but must be 0 or more."
                )
            variance = variance**2 if headers.deviations else variance
        return table.frame["arm"].iloc[rows].tolist(), PerArm(n.astype(np.int64), mean, variance)


def _fields(headers: SummaryHeaders) -> Iterator[tuple[str, Field]]:
    yield "arm", Field("id", names=(headers.arm,))
    yield "count", Field("number", names=(str(headers.count),), blanks=True)
    if headers.metric is not None:
        yield "metric", Field("id", names=(headers.metric,))
    if headers.time is not None:
        yield "time", Field("time", names=(headers.time,))
    for value, spread in zip(headers.values, headers.spreads, strict=True):
        yield role("value", value), Field("number", names=(value,), blanks=True)
        if spread != _NO_COLUMN:
            yield role("spread", spread), Field("number", names=(spread,), blanks=True)


def _latest(table: Table, rows: Ints, notes: list[str]) -> Ints:
    """Each arm's one row, or the last of its running totals, in order of name."""
    frame = table.frame.iloc[rows].astype({"arm": str}).assign(row=rows)
    keys = [key for key in ("arm", "time") if key in frame]
    if (at := first_row(frame.duplicated(keys).to_numpy())) is not None:
        raise InputError(
            f'{table.where(rows[at])}: this is a second row for arm "{frame["arm"].iloc[at]}". '
            "Name a column of metrics with --metric-column, and the time of running totals with "
            "--time. If the rows are of several tests or segments, keep those of one."
        )
    frame = frame.sort_values(keys)
    rows = frame["row"].to_numpy()
    if "time" not in frame:
        return rows
    if (at := first_row(frame.groupby("arm")["count"].diff().to_numpy() < 0)) is not None:
        raise InputError(
            f"{table.where(rows[at])}: the count is lower than it was before, so these are not "
            "running totals. Days cannot be added up, since a unit may come on several: export "
            "the figures for the whole test."
        )
    last = frame.drop_duplicates("arm", keep="last")
    if (at := first_row((last["time"] < last["time"].max()).to_numpy())) is not None:
        raise InputError(
            f'{table.where(last["row"].iloc[at])}: arm "{last["arm"].iloc[at]}" ends here, earlier '
            "than another. Give every arm a row at the last time."
        )
    notes.append("The rows are taken to be running totals, and only the latest are read.")
    return last["row"].to_numpy()


def _without_sum_row(table: Table, rows: Ints, notes: list[str]) -> Ints:
    counts = table.frame["count"].to_numpy()[rows]
    for at, name in enumerate(table.frame["arm"].iloc[rows]):
        if len(rows) > 2 and fold(name) in _SUM_ROWS and 2 * counts[at] == counts.sum():
            notes.append(f'"{name}" is the sum of the arms, and is left out.')
            return np.delete(rows, at)
    return rows


def _filled(table: Table, rows: Ints, name: str, needed: Bools | bool = True) -> Floats:
    values = numbers(table, name)[rows]
    if (at := first_row(np.isnan(values) & needed)) is not None:
        raise InputError(
            f"{table.where(rows[at])}: {table.roles[name]} is blank, so this metric cannot be "
            "tested. Fill it in, or name other metrics with --metric."
        )
    return values


def _check_yes_or_no(table: Table, rows: Ints, total: Floats, n: Floats) -> None:
    if (at := first_row((total < 0) | (total > n) | (total % 1 > 0))) is not None:
        raise InputError(
            f"{table.where(rows[at])}: the total {total[at]:,.10g} cannot be how many of "
            f"{n[at]:,.0f} units had a yes. Any other total needs --variance or --sd, over units."
        )


def analyse_summary(data: Source, headers: SummaryHeaders, design: Design) -> Analysed:
    file = SummaryFile(data, headers)
    label, notes = file.table.label, list(file.table.notes)
    check_are_metrics(design.judged, list(file.metrics), "--metric")
    check_are_metrics(design.guardrails, list(file.metrics), "--guardrail")
    read = {name: file.read(name, notes) for name in design.metrics(file.metrics)}
    primary = next(iter(read))
    if len(read) > 1 and not design.judged:
        notes.append(f"The first metric, {primary}, decides the verdict. Choose with --metric.")
    in_file, sizes = read[primary][0], read[primary][1].n
    strays = {in_file[at] for at in np.flatnonzero(design.strays(in_file, sizes, label))}
    found = sorted({arm for arms, _ in read.values() for arm in arms} - strays)

    analyses: list[MetricAnalysis] = []
    checks = []
    for name, (arms, values) in read.items():
        if missing := [arm for arm in found if arm not in arms]:
            raise InputError(
                f'{label} has no row of "{name}" for {listed(missing)}. Give every arm one, or '
                "name other metrics with --metric."
            )
        values = PerArm(*(each[np.isin(arms, found)] for each in values))  # type: ignore[arg-type]
        checks.append(_check_spread(name, file.metrics[name].spread, values, design))
        if not analyses:
            experiment = design.experiment(np.zeros(0, int), found, label, values.n)
        values = _padded(values, experiment.names)
        metric = OnlineMetric(name, values, lower_is_better=name in design.lower_is_better)
        own = replace(experiment, counts=values.n)
        analyses.append(MetricAnalysis(own, metric, design.standards))
        if np.any(values.n != experiment.sizes):
            checks += _check_counts(analyses[-1], analyses[0], design)
    return Analysed(label, analyses, checks, notes)


def _padded(values: PerArm, names: Sequence[str]) -> PerArm:
    """With the planned arms that have no row."""
    extra = 0, len(names) - len(values.n)
    mean, variance = (np.pad(each, extra, constant_values=np.nan) for each in values[1:])
    return PerArm(np.pad(values.n, extra), mean, variance)


def _check_spread(metric: str, header: str, values: PerArm, design: Design) -> Check:
    """A standard error, read as the spread of single units, makes any difference significant."""
    n, mean, variance = (each[values.n > 30] for each in values)
    if header == _NO_COLUMN or len(n) < 2 or not np.all((variance > 0) & (mean != 0)):
        return design.check("variance_of_mean")
    spread = np.sqrt(variance)
    # What a unit with a yes or a no would vary by, if the mean is a share or a percentage.
    yes_or_no = mean * (1 - mean), mean * (100 - mean)
    of_a_rate = np.all(variance * n < 2 * yes_or_no[0]) or np.allclose(
        variance * n, yes_or_no[1], rtol=0.1, atol=0
    )
    # People differ by more than a few percent of the mean, and by more than a treatment moves them.
    relative, effect = (spread / np.abs(mean)).max(), np.ptp(mean) / spread.max()
    too_alike = n.min() >= 100 and relative < (0.1 if effect > 0.2 else 0.03)
    shrinks = relative < 0.3 and n.max() > 3 * n.min() and np.ptp(np.log(variance * n)) < 0.2
    found = ""
    if of_a_rate or too_alike or shrinks:
        found = "looks like the standard error of the mean, or its square"
    elif np.allclose(spread, yes_or_no[0], rtol=0.01, atol=0):
        found = "looks like a variance"
    return design.check(
        "variance_of_mean",
        found and f'For {metric}, "{header}" {found}. If so, the p-values are far too small.',
        "Give the standard deviation of single units, which is the standard error times the square "
        "root of the count. For a yes or no outcome, give the number with a yes as --total.",
    )


def _check_counts(other: MetricAnalysis, primary: MetricAnalysis, design: Design) -> list[Check]:
    """Of a metric that was counted over other units than the primary one."""
    found = f"{other.metric.name} has other counts than {primary.metric.name}."
    fair = (
        "Its test is fair only if they count randomised units, whom the arms did not select: not "
        "sessions, orders or buyers."
    )
    if other.metric.name not in design.guardrails:
        warn("counts_differ", f"{found} {fair}")
        return []
    too_many = np.any(other.experiment.sizes > 1.05 * primary.experiment.sizes)
    unfair = too_many or other.experiment.srm_p_value < MISMATCH_LEVEL
    return [design.check("counts_differ", found if unfair else "", fair)]
