"""Everything that the commands print. Users' text is never read as markup or control codes."""

from __future__ import annotations

import json
import shutil
import sys
import textwrap
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from math import inf, isnan
from typing import TYPE_CHECKING, Any

from recsim_eval.core.wording import printable, span

if TYPE_CHECKING:
    import pandas as pd

Cell = Callable[[Any], str]  # from a row, by its columns' names
Form = str | Callable[[float], str]  # such as ".1%"

_SECONDS_BETWEEN_LINES = 30


def _encodable(text: str) -> str:
    encoding = sys.stdout.encoding or "utf-8"
    return printable(text).encode(encoding, "backslashreplace").decode(encoding)


def tell(text: str) -> None:
    """A note, warning or error, on stderr."""
    print(printable(text), file=sys.stderr)


def say(text: str = "") -> None:
    """A paragraph of the result, on stdout, wrapped to fit a terminal."""
    if sys.stdout.isatty():
        width = min(shutil.get_terminal_size().columns, 100)
        text = textwrap.fill(text, width, break_long_words=False, break_on_hyphens=False)
    print(_encodable(text))


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1
) -> None:
    """A table of formatted cells. All but the first `text_columns` are aligned right."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, name in enumerate(header):
        table.add_column(
            Text(_encodable(name)),
            justify="left" if index < text_columns else "right",
            overflow="fold",
        )
    for row in rows:
        table.add_row(*(Text(_encodable(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 200).print(table)


def print_frame(frame: pd.DataFrame, cells: Mapping[str, Cell], text_columns: int = 1) -> None:
    """A line for each row, with a cell under each of these headings."""
    rows = ([cell(row) for cell in cells.values()] for row in frame.to_dict("records"))
    print_table(list(cells), rows, text_columns)


def label(column: str) -> Cell:
    return lambda row: str(row[column])


def figure(column: str, form: Form, blank: str = "n/a") -> Cell:
    return lambda row: blank if isnan(row[column]) else _formatter(form)(row[column])


def interval(form: Form, prefix: str = "", blank: str = "n/a") -> Cell:
    """From the columns `low` and `high`, after this prefix."""

    def cell(row: Any) -> str:
        low, high = row[f"{prefix}low"], row[f"{prefix}high"]
        return blank if isnan(low) else span(low, high, _formatter(form))

    return cell


def _formatter(form: Form) -> Callable[[float], str]:
    return f"{{:{form}}}".format if isinstance(form, str) else form


def print_json(frame: pd.DataFrame) -> None:
    """One list of records at full precision, with null for what is missing."""
    print(json.dumps(_with_nulls(frame).to_dict("records"), indent=2, allow_nan=False))


def nested(table: pd.DataFrame, within: pd.DataFrame) -> list[Any]:
    """For each row of `within`, the records of `table` that agree with it in all its columns."""
    keys = list(within.columns)
    groups = _with_nulls(table).groupby(keys)
    records = {key: rows.drop(columns=keys).to_dict("records") for key, rows in groups}
    return [records.get(key, []) for key in within.itertuples(index=False, name=None)]


def _with_nulls(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.astype(object).where(frame.notna(), None)


def duration(seconds: float) -> str:
    """Rounded, since it is an estimate.

    >>> duration(0.2), duration(200), duration(9000)
    ('1 s', '3 min', '2.5 h')
    """
    if seconds < 100:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[float, float], None]]:
    """Yield `update(done, total)`, which shows the share done and the time left.

    It draws a bar on a terminal. Elsewhere it prints a line at each fifth, and more in a long run.
    """
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[left]}"),
        console=Console(stderr=True),
        transient=True,
        speed_estimate_period=inf,
        get_time=time.monotonic,
    )
    task, on_terminal = bar.add_task(title, total=None, left=""), sys.stderr.isatty()
    fifths, told_at = 0, time.monotonic()

    def update(done: float, total: float) -> None:
        nonlocal fifths, told_at
        share, now = done / total, time.monotonic()
        bar.update(task, completed=share, total=1)
        seconds = bar.tasks[0].time_remaining
        bar.update(task, left=(left := f"about {duration(seconds)} left" if seconds else ""))
        if not on_terminal and (int(5 * share) > fifths or now - told_at >= _SECONDS_BETWEEN_LINES):
            fifths, told_at = int(5 * share), now
            tell(f"{title}: {share:.0%}" + (left and f", {left}"))

    with bar if on_terminal else nullcontext():
        yield update
