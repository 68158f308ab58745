"""Everything that the commands print. Users' text is never read as markup or control codes."""

from __future__ import annotations

import json
import shutil
import sys
import textwrap
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from recsim_eval.core.text import printable

if TYPE_CHECKING:
    import pandas as pd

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


def print_json(frame: pd.DataFrame) -> None:
    """One list of records at full precision, with null for what is missing."""
    records = frame.astype(object).where(frame.notna(), None).to_dict("records")
    print(json.dumps(records, indent=2, allow_nan=False))


class _Countdown:
    """Foresees the time left. The pace is taken from the first step on, which pays for starting."""

    def __init__(self) -> None:
        self._first: tuple[float, float] | None = None

    def __call__(self, share: float) -> str:
        now = time.monotonic()
        if self._first is None or share < self._first[1]:
            self._first = now, share
        since, done_then = self._first
        if share >= 1 or share - done_then < 0.02 or now - since < 1:
            return ""
        return f"about {duration((now - since) * (1 - share) / (share - done_then))} left"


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
    time_left = _Countdown()
    if not sys.stderr.isatty():
        fifths, told_at = 0, time.monotonic()

        def print_line(done: float, total: float) -> None:
            nonlocal fifths, told_at
            share, now = done / total, time.monotonic()
            left = time_left(share)
            if int(5 * share) > fifths or now - told_at >= _SECONDS_BETWEEN_LINES:
                fifths, told_at = int(5 * share), now
                tell(f"{title}: {share:.0%}" + (left and f", {left}"))

        yield print_line
        return

    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[left]}"),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(title, total=None, left="")
        yield lambda done, total: bar.update(
            task, completed=done, total=total, left=time_left(done / total)
        )
