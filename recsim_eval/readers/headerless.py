"""The formats that have no header row, and how a row of each looks."""

from typing import NamedTuple


class Headerless(NamedTuple):
    name: str
    pattern: str  # of a row, its cells joined by tabs
    headers: tuple[str, ...]
    separators: tuple[str, ...] = (" ", ",", ";")
    unquoted: tuple[str, ...] = ("::",)  # the separators beside which a quote is plain text
    only_for: str = ""  # a loose pattern is tried only when this column is looked for


_CELL = r"[^\t]+"
_RUN = ("query", "", "document", "", "score", "")
_QRELS = ("query", "", "document", "relevance")
_GRADE = r"-?\d{1,3}(\.0+)?"
HEADERLESS = (
    # The rank of a TREC run is not read: as in trec_eval, the score alone gives the order.
    Headerless(
        "a TREC run",
        rf"{_CELL}\t([Qq]0\t{_CELL}\t{_CELL}\t{_CELL}|0\t{_CELL}\t\d+\t{_CELL}\t\D[^\t]*)(\t.*)?",
        _RUN,
        unquoted=(" ",),
    ),
    Headerless(
        "TREC qrels",
        rf"{_CELL}\t([Qq]?0\t{_CELL}|[\d.]+\t[^\t]*[A-Za-z][^\t]*)\t{_GRADE}",
        _QRELS,
        unquoted=(" ",),
    ),
    Headerless(
        "MovieLens ratings",
        r"\d+(\.0)?\t\d+(\.0)?\t\d([.,]\d+)?\t\d{9,10}(\.0)?",
        ("user", "item", "rating", "timestamp"),
        ("::", " ", ",", ";"),
    ),
    Headerless(
        "MovieLens ratings",
        rf"{_CELL}\t{_CELL}\t[\d.]+\t\d+",
        ("user", "item", "rating", "timestamp"),
        ("::",),
    ),
    Headerless(
        "MovieLens ratings", rf"{_CELL}\t{_CELL}\t[\d.]+", ("user", "item", "rating"), ("::",)
    ),
    Headerless(
        "MovieLens movies", rf"\d+\t{_CELL}\t\D{_CELL}", ("item", "title", "genres"), ("::",)
    ),
    Headerless(
        "MIND behaviours",
        rf"\d+\t{_CELL}\t{_CELL}\t[^\t]*\t\w+-[01]( \w+-[01])*",
        ("impression_id", "user", "time", "history", "impressions"),
        ("\t",),
    ),
    # trec_eval ignores the second field, whatever it holds.
    Headerless(
        "a TREC run",
        rf"({_CELL}\t){{3}}\d+\t[-+]?[\d.]+([eE][-+]?\d+)?\t.+",
        _RUN,
        (" ",),
        (" ",),
        only_for="score",
    ),
    Headerless("TREC qrels", rf"({_CELL}\t){{3}}{_GRADE}", _QRELS, (" ",), (" ",), "relevance"),
)
