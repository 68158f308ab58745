"""How long a sampler runs, and which of its sweeps are kept."""

from typing import NamedTuple, Self

_ROW_SWEEPS = 400_000_000
_FEWEST_SWEEPS, _MOST_SWEEPS = 80, 400
_LARGE_ROWS = 1_000_000


class Schedule(NamedTuple):
    """The first half is burn-in. The draws are spread evenly over the second."""

    sweeps: int
    draws: int

    @classmethod
    def for_rows(cls, rows: int) -> Self:
        """A small log's posterior is wide and slow to cross, and its sweeps are cheap."""
        sweeps = min(max(_ROW_SWEEPS // rows, _FEWEST_SWEEPS), _MOST_SWEEPS, max(rows // 10, 100))
        return cls(sweeps, 10 if rows > _LARGE_ROWS else 20)

    def keeps(self, sweep: int) -> bool:
        """
        >>> [sweep for sweep in range(12) if Schedule(12, 3).keeps(sweep)]
        [7, 9, 11]
        """
        steps, between = divmod(self.sweeps - 1 - sweep, self.sweeps // 2 // self.draws)
        return between == 0 and steps < self.draws
