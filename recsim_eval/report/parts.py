"""What a report is made of: charts and tables that follow the reader's choices."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

from recsim_eval.core.wording import printable

# Paul Tol's "muted" scheme, which stays distinct under the common kinds of colour blindness.
_COLOURS = (
    "#332288", "#CC6677", "#117733", "#88CCEE", "#882255",
    "#999933", "#44AA99", "#AA4499", "#DDCC77",
)  # fmt: skip
_ROLE_COLOURS = {"random": "#9A9A9A", "privileged": "#111111"}
# Eight symbols against nine colours: a pair comes round again only after 72 candidates.
_SYMBOLS = (
    "M-1,0A1,1 0 1,0 1,0A1,1 0 1,0 -1,0Z",
    "M-.9,-.9H.9V.9H-.9Z",
    "M0,-1.1L1.1,.9H-1.1Z",
    "M0,-1.2L1.2,0L0,1.2L-1.2,0Z",
    "M0,1.1L1.1,-.9H-1.1Z",
    "M-.4,-1.1H.4V-.4H1.1V.4H.4V1.1H-.4V.4H-1.1V-.4H-.4Z",
    "M1.1,0L-.9,1.1V-1.1Z",
    "M-1.1,0L.9,1.1V-1.1Z",
)
_LONGEST_LABEL = 25
# Vega keys plain JavaScript objects by label, and these are taken.
_RESERVED = (
    "constructor", "hasOwnProperty", "isPrototypeOf", "propertyIsEnumerable",
    "toLocaleString", "toString", "valueOf",
)  # fmt: skip
Json = dict[str, Any]

# Users' text reaches a chart with its control characters spelt out, so it cannot hold this mark.
WORD = re.compile("\x01(\\w+)\x01")


class Style(NamedTuple):
    """A candidate's colour, symbol and short name, the same in every chart and table."""

    name: str
    label: str  # short and unique, for charts
    role: str
    colour: str
    symbol: str  # an SVG path


def shorten(text: str, length: int = _LONGEST_LABEL) -> str:
    """One line that keeps both ends, since long names often differ only at the last.

    >>> shorten("two-tower-with-reranker-v2", 11)
    'two-t…er-v2'
    """
    text = " ".join(printable(text).split())
    if text in _RESERVED or text.startswith("__"):
        text += "\N{NO-BREAK SPACE}"
    half = (length - 1) // 2
    return text if len(text) <= length else f"{text[:half]}…{text[-half:]}"


def distinct(labels: Iterable[str]) -> list[str]:
    """Number the labels that repeat.

    >>> distinct(["a", "b", "a"])
    ['a', 'b', 'a #2']
    """
    taken: dict[str, None] = {}
    for label in labels:
        unique, count = label, 1
        while unique in taken:
            count += 1
            unique = f"{label} #{count}"
        taken[unique] = None
    return list(taken)


def styles_of(names: Iterable[str], roles: Iterable[str]) -> dict[str, Style]:
    role_of = dict(zip(names, roles, strict=True))
    labels = distinct(
        f"{shorten(name, 13)} (privileged)" if role == "privileged" else shorten(name)
        for name, role in role_of.items()
    )
    styles, seen = {}, Counter[str]()
    for (name, role), label in zip(role_of.items(), labels, strict=True):
        colour = _ROLE_COLOURS.get(role, _COLOURS[seen[role] % len(_COLOURS)])
        styles[name] = Style(name, label, role, colour, _SYMBOLS[seen[role] % len(_SYMBOLS)])
        seen[role] += 1
    return styles


def word(choice: str) -> str:
    """Stands in a chart's text for whatever the reader has chosen."""
    return f"\x01{choice}\x01"


class Choice(NamedTuple):
    """A selector."""

    label: str
    options: Mapping[str, str]  # each value, and the words for it
    default: str
    groups: Mapping[str, str] = {}  # the heading above each value
    argument: str = ""  # what sets it in `Result.chart`, if that is not its own name
    meanings: Mapping[str, Any] = {}  # what each value stands for in the config
    follows: str = ""  # a choice whose value it takes where it can, and its default elsewhere


class Dataset(NamedTuple):
    """The rows that a chart may draw. `where` maps columns to the choices that they must equal."""

    frame: pd.DataFrame
    where: Mapping[str, str] = {}
    optional: bool = False  # else the chart is empty without these rows


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    spec: Json  # Vega-Lite, which refers to the datasets by name
    datasets: Mapping[str, Dataset]
    empty: str = "There is nothing to draw."
    keyed: bool = False  # its only legend is the candidates', which the page draws by itself


class HtmlCell(NamedTuple):
    text: str
    detail: str = ""  # in small print below
    value: float | None = None  # what it sorts by; None for text
    tint: str = ""
    tags: Sequence[str] = ()
    style: Style | None = None
    lit_by: str = ""  # "choice:words": its row is picked out while that option is chosen


class Varied(NamedTuple):
    """A cell, or any other part, that depends on choices. `make` takes their values in order."""

    by: Sequence[str]
    make: Callable[..., Any]


class HtmlTable(NamedTuple):
    header: Sequence[HtmlCell | Varied]
    rows: Sequence[Sequence[HtmlCell | Varied]]
    when: Mapping[str, str] = {}  # the choices under which it is shown
    pinned: Sequence[HtmlCell] = ()  # a row that stays on top


@dataclass(frozen=True)
class Content:
    """A section, or several joined with `|`. `facts` is whatever else its template needs."""

    charts: dict[str, Chart] = field(default_factory=dict)
    tables: dict[str, list[HtmlTable]] = field(default_factory=dict)
    choices: dict[str, Choice] = field(default_factory=dict)
    facts: Json = field(default_factory=dict)

    def __or__(self, other: "Content") -> "Content":
        return Content(
            self.charts | other.charts,
            self.tables | other.tables,
            self.choices | other.choices,
            self.facts | other.facts,
        )
