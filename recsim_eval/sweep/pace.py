"""Estimates how long the rest of a sweep will take."""

import time
from collections.abc import Callable

from recsim_eval.config.memory import slates_per_day
from recsim_eval.config.study import StudyConfig


def size_of(config: StudyConfig) -> float:
    """Roughly how long a replicate takes, next to those of other cells: the slates it serves."""
    days = config.logging.days + config.online.days * (2 * len(config.candidates) + 1)
    return slates_per_day(config) * days


class Throughput:
    """The first round of runs pays for starting and compiling, so it counts only until the second.

    >>> pace = Throughput(iter([0, 30, 32]).__next__)
    >>> pace.started(), pace.finished(1), pace.seconds_for(10)
    (None, None, 300.0)
    >>> pace.started(), pace.finished(1), pace.seconds_for(9)
    (None, None, 18.0)
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._round = clock, 0
        self._marks = [(clock(), 0.0)]  # when, and the size done by then

    def started(self) -> None:
        self._round += len(self._marks) == 1

    def finished(self, size: float) -> None:
        self._marks.append((self._clock(), self._marks[-1][1] + size))

    def seconds_for(self, size: float) -> float | None:
        warm = len(self._marks) > 2 * self._round
        (start, before), (end, done) = self._marks[self._round * warm], self._marks[-1]
        return (end - start) * size / (done - before) if done > before else None
