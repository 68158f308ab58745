"""Says in plain words how one metric's agreement and regret move across a grid."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import isnan
from typing import Any, NamedTuple

import numpy as np

from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.core.estimate import Estimate
from recsim_eval.core.wording import percent
from recsim_eval.studies.margins import mean_tau, over_replicates
from recsim_eval.sweep.grid import Grid, as_text, describe


class Measured(NamedTuple):
    """A metric against an outcome, as (cells, replicates), with NaN where it was not measured."""

    taus: Floats
    regrets: Floats


@dataclass(frozen=True)
class _Axis:
    key: str
    values: list[str]
    cells: Ints  # (values, combinations of the other settings)


class Trends:
    """`candidates` is how many ordinary ones each cell has."""

    def __init__(self, grid: Grid, candidates: list[int]) -> None:
        self._cells, self._candidates = grid.cells, candidates
        self._axes = [_axis(grid, key, values) for key, values in grid.axes.items()]

    def sentences(self, subject: str, measured: Measured) -> Iterator[str]:
        """`subject` is what agrees with what, as in "NDCG@10 with true CTR"."""
        judged = np.isfinite(measured.taus).sum(axis=1) > 0
        if not judged.any():
            yield "No agreement can be measured: that takes two ordinary candidates that differ."
            return
        yield self._range(subject, measured.taus, np.flatnonzero(judged))
        for axis in self._axes:
            if len(present := np.flatnonzero(judged[axis.cells].any(axis=1))) < 2:
                continue
            # The ends are chosen before any result is seen.
            ends = present[[0, -1]]
            first, last = axis.cells[ends][:, judged[axis.cells[ends]].all(axis=0)]
            if len(first):
                over = ", averaged over the other settings" * (len(first) > 1)
                span = f"{axis.key}={axis.values[ends[0]]} to {axis.values[ends[1]]}"
                yield f"From {span}{over}, {self._effect(measured, first, last)}."

    def _range(self, subject: str, taus: Floats, judged: Ints) -> str:
        means = np.nanmean(taus[judged], axis=1)
        lowest, highest = judged[np.argsort(means, kind="stable")[[0, -1]]]

        def figure(cell: int) -> str:
            value, low, high = mean_tau(taus[cell], self._candidates[cell])
            interval = "" if isnan(low) else f" (95% interval {low:z.2f} to {high:z.2f})"
            return f"{value:z.2f}{interval} at {describe(self._cells[cell].settings)}"

        start = f"The agreement of {subject}, as Kendall's tau,"
        if len(judged) == 1:
            return f"{start} is {figure(lowest)}."
        if means.min() == means.max():
            return f"{start} averages {means[0]:z.2f} in every cell that can be judged."
        return f"{start} runs from {figure(lowest)} to {figure(highest)}."

    def _effect(self, measured: Measured, first: Ints, last: Ints) -> str:
        # Cells share a replicate's luck, so replicates are the units.
        moves, losses = (np.mean(each[last] - each[first], axis=0) for each in measured)
        candidates = self._candidates[first[0]]
        tau = mean_tau(moves, candidates, 2) if moves.any() else over_replicates(moves)
        regret = _change(over_replicates(losses, -1, 1), _points)
        return f"tau {_change(tau, '{:z.2f}'.format)}, and regret {regret}"


def _axis(grid: Grid, key: str, values: list[Any]) -> _Axis:
    if all(type(value) in (int, float) for value in values):
        values = sorted(values)
    cells: dict[str, list[int]] = {as_text(value): [] for value in values}
    for cell in grid.cells:  # A full grid meets the other settings in one order at every value.
        cells[as_text(cell.settings[key])].append(cell.index)
    return _Axis(key, list(cells), np.array(list(cells.values())))


def _points(share: float) -> str:
    return percent(share).replace("%", " points")


def _change(change: Estimate, spell: Callable[[float], str]) -> str:
    value, low, high = change
    if isnan(value):
        return "cannot be compared"
    if isnan(low):
        return f"moves by {spell(value)}, which one replicate cannot tell from chance"
    if low == high == 0:
        return "is the same in every replicate"
    if low <= 0 <= high:
        return f"shows no clear change (95% interval {spell(low)} to {spell(high)})"
    near, far = sorted((abs(low), abs(high)))
    way = "rises" if value > 0 else "falls"
    return f"{way} by {spell(abs(value))} (95% interval {spell(near)} to {spell(far)})"
