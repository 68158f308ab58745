"""Which column of the sheet holds what."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from recsim_eval.core.arrays import Floats
from recsim_eval.core.errors import InputError, suggest
from recsim_eval.validation import noise

MOST_PAIRS = 1000
Names = str | Sequence[str]


class NoiseColumns(NamedTuple):
    headers: list[str]
    to_errors: Callable[..., Floats]  # takes the lifts, then a column for each header


@dataclass(frozen=True)
class SheetColumns:
    offline: list[str]
    online: list[str]
    noise: dict[str, NoiseColumns]  # by outcome
    test: str | None
    lower_is_better: list[str]

    @property
    def headers(self) -> list[str]:
        of_noise = [header for each in self.noise.values() for header in each.headers]
        test = [] if self.test is None else [self.test]
        return list(dict.fromkeys([*self.offline, *self.online, *of_noise, *test]))


def choose_columns(
    offline: Names,
    online: Names,
    se: Mapping[str, str],
    interval: Mapping[str, Names],
    p_value: Mapping[str, str],
    test: str | None,
    lower_is_better: Names,
) -> SheetColumns:
    """Refuse, before any file is read, choices that contradict each other."""
    metrics, outcomes, lower = _listed(offline), _listed(online), _listed(lower_is_better)
    if not (metrics and outcomes):
        raise InputError("Name at least one column for --offline, and one for --online.")
    if both := [name for name in metrics if name in outcomes]:
        raise InputError(f'"{both[0]}" is named as both --offline and --online. Keep one.')
    if len(metrics) * len(outcomes) > MOST_PAIRS:
        raise InputError(f"At most {MOST_PAIRS:,} pairs of a metric and an outcome can be judged.")
    for name in lower:
        check_among("--lower-is-better", name, "--offline or --online", metrics + outcomes)
    chosen: dict[str, NoiseColumns] = {}
    for flag, given, most, to_errors in (
        ("--se", se, 1, noise.from_standard_errors),
        ("--interval", interval, 2, noise.from_interval),
        ("--p-value", p_value, 1, noise.from_p_values),
    ):
        if not isinstance(given, Mapping):
            raise InputError(f"{flag} must map each online column to the column of its noise.")
        for outcome, headers in given.items():
            check_among(flag, outcome, "--online", outcomes)
            if outcome in chosen:
                raise InputError(
                    f'"{outcome}" has two measures of its noise. Keep one of --se, --interval and '
                    "--p-value."
                )
            chosen[outcome] = NoiseColumns(_listed(headers), to_errors)
            if not 0 < len(chosen[outcome].headers) <= most:
                columns = "one column" if most == 1 else "two columns, LOW,HIGH"
                raise InputError(f'{flag} for "{outcome}" takes {columns}.')
    return SheetColumns(metrics, outcomes, chosen, None if test is None else str(test), lower)


def check_among(flag: str, name: str, role: str, names: Sequence[str]) -> None:
    if name not in names:
        raise InputError(f'{flag}: "{name}" is not an {role} column. {suggest(str(name), names)}')


def _listed(names: Names) -> list[str]:
    several = isinstance(names, Iterable) and not isinstance(names, str)
    return list(dict.fromkeys(map(str, names if several else [names])))
