"""What a report is made of: charts and tables that follow the reader's choices."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

from recsim_eval.report.cast import Member

Json = dict[str, Any]

# Users' text reaches a chart with its control characters spelt out, so it cannot hold this mark.
_WORD = re.compile("\x01(\\w+)\x01")


def word(choice: str) -> str:
    """Stands in a chart's text for whatever the reader has chosen."""
    return f"\x01{choice}\x01"


def fill_words(value: Any, words: Mapping[str, str]) -> Any:
    """Replace each `word` in plain data.

    >>> fill_words({"title": [f"True {word('outcome')}"]}, {"outcome": "CTR"})
    {'title': ['True CTR']}
    """
    if isinstance(value, dict):
        return {key: fill_words(inner, words) for key, inner in value.items()}
    if isinstance(value, list):
        return [fill_words(inner, words) for inner in value]
    return _WORD.sub(lambda found: words[found[1]], value) if isinstance(value, str) else value


class Choice(NamedTuple):
    """A selector."""

    label: str
    options: Mapping[str, str]  # each value, and the words for it
    default: str
    groups: Mapping[str, str] = {}  # the heading above each value
    argument: str = ""  # what sets it in `Result.chart`, if that is not its own name
    meanings: Mapping[str, Any] = {}  # what each value stands for in the config
    follows: str = ""  # a choice whose value it takes where it can, and its default elsewhere


class Feed(NamedTuple):
    """The rows that a chart may draw. `where` maps columns to the choices that they must equal."""

    frame: pd.DataFrame
    where: Mapping[str, str] = {}
    optional: bool = False  # else the chart is empty without these rows


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    spec: Json  # Vega-Lite, with a named data set for each feed
    feeds: Mapping[str, Feed]
    empty: str = "There is nothing to draw."
    keyed: bool = False  # its only legend is the candidates', which the page draws by itself


class HtmlCell(NamedTuple):
    text: str
    detail: str = ""  # in small print below
    value: float | None = None  # what it sorts by; None for text
    tint: str = ""
    tags: Sequence[str] = ()
    member: Member | None = None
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
