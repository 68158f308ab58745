"""Real statistics, with their sampling error, beside simulated ones."""

from collections.abc import Collection, Sequence
from math import inf, sqrt

import numpy as np

from recsim_eval.calibration.events import Events, Form
from recsim_eval.calibration.statistics import RANKS_CHECKED, Statistics, measure
from recsim_eval.worlds.fitted import Check

_CLOSE = 0.1
_HALVES = 30
_T = 2.045  # Student's 97.5% point for a deviation from that many halves
_FEWEST_CLICKS = 5


def _titles(form: Form) -> dict[str, tuple[str, float]]:
    """Each statistic that is checked: its name in words, and the most that it can be."""
    rows = "items shown" if form.showings else "clicks"
    return {
        "click_rate": ("click rate", 1),
        **{f"click_rate_{rank}": (f"click rate at rank {rank}", 1) for rank in RANKS_CHECKED},
        "activity_median": (f"{rows} per user, median", inf),
        "activity_p90": (f"{rows} per user, 90th percentile", inf),
        "activity_mean": (f"{rows} per user, mean", inf),
        "item_gini": ("item Gini of clicks", 1),
        "exposure_gini": ("item Gini of exposure", 1),
        "head_share": ("share of clicks on the top 1% of items", 1),
        "taste_signal": ("taste signal (AUC)", 1),
        "session_length": (f"{'slates' if form.slates else rows} per session", inf),
        "return_days": ("days between sessions, median", inf),
        "newcomers": ("share of users seen only in the second half", 1),
        "leavers": ("share of users seen only in the first half", 1),
        "pleased": ("share of ratings that are high", 1),
        "conversion_rate": ("conversions per click", 1),
    }


def compare(
    events: Events,
    form: Form,
    simulated: Sequence[Statistics],
    names: Collection[str],
    held_out: bool,
    rng: np.random.Generator,
) -> list[Check]:
    """A check for each of `names` that both logs can show.

    A random half of the users strays from the whole by as much as the whole does from its
    population, which gives the error. A bootstrap's repeated users would distort Gini and tastes.
    """
    size = len(events.units)
    real = measure(events, form, events, rng)
    halves = [
        measure(events.samples(max(size // 2, 1), 1, rng)[0], form, events, rng)
        for _ in range(_HALVES)
    ]
    checks = []
    for name, (title, most) in _titles(form).items():
        values = [half[name] for half in halves if name in half]
        found = [one[name] for one in simulated if name in one]
        known = name in names and name in real and found
        if not known or len(values) < _HALVES / 2 or _too_few_clicks(name, events):
            continue
        value, error = real[name], _T * float(np.std(values, ddof=1))
        # The half that was fitted has as much sampling error as the half that was held out.
        noise = error * (sqrt(2) if held_out else 1)
        checks.append(
            Check(
                statistic=title,
                real=_short(value),
                real_low=_short(max(value - error, 0)),
                real_high=_short(min(value + error, most)),
                simulated=_short(mean := float(np.mean(found))),
                simulated_least=_short(min(found)),
                simulated_most=_short(max(found)),
                verdict=verdict(value, mean, noise, 0.5 * (name == "taste_signal")),
            )
        )
    return checks


def verdict(real: float, simulated: float, noise: float, zero: float = 0.0) -> str:
    """`zero` is the statistic's value when there is nothing to measure.

    >>> [verdict(100, simulated, noise=20) for simulated in (91, 115, 121)]
    ['close', 'within noise', 'differs']
    """
    miss = abs(simulated - real)
    if miss <= _CLOSE * abs(real - zero):
        return "close"
    return "within noise" if miss <= noise else "differs"


def _too_few_clicks(name: str, events: Events) -> bool:
    rank = name.removeprefix("click_rate_")
    clicks = events.click[events.rank == int(rank)] if rank.isdecimal() else events.click
    return bool(clicks.sum() < _FEWEST_CLICKS)


def _short(value: float) -> float:
    return float(f"{value:.4g}")
