"""The words for outcomes, causes and numbers, and users' text made safe to show."""

import re
from collections.abc import Callable, Sequence
from math import isfinite, isnan

from recsim_eval.core.outcomes import OUTCOMES

OUTCOME_NAMES = {name: outcome.label for name, outcome in OUTCOMES.items()}

CAUSE_NAMES = {
    "split": "the leave-last-out split",
    "position_bias": "position bias",
    "exposure_bias": "exposure bias",
    "metric": "the metric's own form and noise",
    "dynamics": "users changing over time",
    "repetition": "users tiring of repeated items",
    "context": "the device and the hour",
    "intent": "intent within sessions",
    "stale_items": "items going stale and new ones arriving",
    "creators": "creators reacting to their exposure",
    "serving": "retraining or exploring online",
    "objective": "clicks being the wrong objective",
    "organic": "sales that would have happened anyway",
    "ab_noise": "the A/B test's noise",
}

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_ACTIVE_IN_A_CELL = ("=", "+", "-", "@", "\t", "\r", "'")


def percent(share: float | None, signed: bool = False) -> str:
    """A share as a percentage, with a decimal only where it matters.

    >>> percent(0.384), percent(0.0123, signed=True), percent(None)
    ('38%', '+1.2%', 'n/a')
    """
    if share is None or isnan(share):
        return "n/a"
    return f"{share:{'+' if signed else ''}z,.{0 if abs(share) >= 0.0995 else 1}%}"


def chance(share: float) -> str:
    """No model earns certainty.

    >>> chance(0.734), chance(0.9999)
    ('73%', '>99%')
    """
    return ">99%" if share > 0.99 else "<1%" if share < 0.01 else f"{share:.0%}"


def span(low: float | None, high: float | None, form: Callable[[float], str]) -> str:
    """An interval, wherever one is shown.

    >>> span(0.012, 0.25, percent), span(None, 0.25, percent)
    ('1.2% to 25%', 'n/a')
    """
    if low is None or high is None or not (isfinite(low) and isfinite(high)):
        return "n/a"
    return f"{form(low)} to {form(high)}"


def with_interval(
    value: float, low: float | None, high: float | None, form: Callable[[float], str], of: str = ""
) -> str:
    """An estimate in a sentence. `of` says what the interval is over.

    >>> with_interval(0.1, 0.012, 0.25, percent, "over 4 worlds")
    '10% (95% interval 1.2% to 25%, over 4 worlds)'
    >>> with_interval(0.1, None, None, percent)
    '10%'
    """
    if (ends := span(low, high, form)) == "n/a":
        return form(value)
    return f"{form(value)} (95% interval {ends}{of and ', '}{of})"


def p_value(p: float | None, named: bool = False) -> str:
    """A p-value for a table's cell or, if `named`, for a sentence.

    >>> p_value(0.01234), p_value(1e-9), p_value(None)
    ('0.0123', '<0.0001', 'n/a')
    >>> p_value(0.01234, named=True), p_value(1e-9, named=True)
    ('p = 0.0123', 'p < 0.0001')
    """
    if p is not None and p < 0.0001:
        return "p < 0.0001" if named else "<0.0001"
    return ("p = " if named else "") + ("n/a" if p is None or isnan(p) else f"{p:.4f}")


def listing(names: Sequence[str], most: int = 3) -> str:
    """Names in a sentence.

    >>> listing(["a", "b", "c"]), listing(["a", "b", "c", "d"], most=2)
    ('a, b and c', 'a, b and 2 others')
    """
    if len(names) > most + 1:
        names = [*names[:most], f"{len(names) - most} others"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def printable(text: str) -> str:
    r"""Spell out the control characters that a terminal would obey.

    >>> print(printable("a\x1b[31m"))
    a\x1b[31m
    """
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def to_cell(text: str) -> str:
    """Stop a spreadsheet from running text as a formula. `from_cell` undoes it.

    >>> to_cell("=1+1"), from_cell(to_cell("'quoted"))
    ("'=1+1", "'quoted")
    """
    return f"'{text}" if text.startswith(_ACTIVE_IN_A_CELL) else text


def from_cell(text: str) -> str:
    return text.removeprefix("'")
