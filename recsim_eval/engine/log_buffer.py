"""Collects a log's parts without ever holding two copies of it."""

from dataclasses import replace

import numpy as np

from recsim_eval.core.arrays import Array
from recsim_eval.core.log import Log, Responses, Rows, Slates, merge


class _Column:
    def __init__(self, first: Array, room: int) -> None:
        # Room that is never written to takes no memory.
        self._values, self._used = np.empty((room, *first.shape[1:]), first.dtype), 0

    def append(self, values: Array) -> None:
        end = self._used + len(values)
        if end > len(self._values):
            old, self._values = self.values, np.empty((2 * end, *values.shape[1:]), values.dtype)
            self._values[: self._used] = old
        self._values[self._used : end], self._used = values, end

    @property
    def values(self) -> Array:
        return self._values[: self._used]


class LogBuffer:
    """Consecutive parts in, one log out. `days` is how long it is expected to grow."""

    def __init__(self, days: float) -> None:
        self._days = days
        self._columns: list[list[_Column]] = []
        self._log: Log | None = None

    def append(self, part: Log) -> None:
        policy = (part.policy.base, part.policy.n_eligible) if part.policy else ()
        tables = (part.slates, part.rows, part.responses, policy, tuple(part.context.values()))
        if self._log is None:
            growth = 1.5 * self._days / max(part.end - part.start, 0.1)
            self._columns = [[_Column(a, int(growth * len(a))) for a in table] for table in tables]
        for columns, table in zip(self._columns, tables, strict=True):
            for column, values in zip(columns, table, strict=True):
                column.append(values)
        slates, rows, responses, kept, context = ([c.values for c in of] for of in self._columns)
        self._log = replace(
            part,
            slates=Slates(*slates),
            rows=Rows(*rows),
            responses=Responses(*responses),
            start=(part if self._log is None else self._log).start,
            policy=part.policy and replace(part.policy, base=kept[0], n_eligible=kept[1]),
            context=dict(zip(part.context, context, strict=True)),
        )

    @property
    def log(self) -> Log:
        assert self._log is not None, "nothing has been recorded"
        return self._log


class MergedLog:
    """The same for the parts of arms that are served side by side."""

    def __init__(self, first: Log) -> None:
        self._parts = [first]

    def append(self, part: Log) -> None:
        self._parts.append(part)

    @property
    def log(self) -> Log:
        if len(self._parts) > 1:
            self._parts = [merge(self._parts)]
        return self._parts[0]
