"""Warns of a column that looks like one a log needs, and was not read."""

import re
from collections.abc import Mapping

from recsim_eval.core.notices import warn
from recsim_eval.readers.names import listed, words
from recsim_eval.readers.table import Table

# role -> what it is called, and the words of a header that suggest it
_LOOKS = {
    "rating": ("a rating", r"\b(ratings?|stars?|grade|review score|user score)\b"),
    "click": (
        "a label",
        r"click|\b(labels?|liked?|tapped|watched|feedback|outcome|response|relevance|relevant)\b"
        r"|^(y|target|score)$",
    ),
    "time": (
        "a time",
        r"time(stamp)?s?\b|\b(dates?|ts|dt|unix|epoch|when|year|month|week|hour)\b|ed (at|on)$",
    ),
}
# Totals, lengths of time, and facts about an item or a user.
_OTHERWISE = re.compile(
    r"\b(avg|average|mean|count|num|total|rate|watch|play|dwell|duration|spent|release"
    r"|birth|signup|published|conversion|purchase)\b|(life|run|play|watch)time"
)


def report_unread(table: Table, columns: Mapping[str, str]) -> None:
    """Naming a role's column, even as `none`, settles it."""
    found = {role for role, header in table.roles.items() if header is not None}
    if found & {"event", "rank", "propensity"}:
        found.add("click")  # events stand for it, or its absence has a warning of its own
    unread = {name: " ".join(words(name)) for name in table.unread()}
    for role, (meaning, pattern) in _LOOKS.items():
        alike = [
            name
            for name, text in unread.items()
            if re.search(pattern, text) and not _OTHERWISE.search(text)
        ]
        if alike and role not in found and role not in columns:
            warn(
                "unread_column",
                f"{table.label}: {listed(alike, 4)} may hold {meaning}, but was not read. "
                f"Pass --column {role}=HEADER to read it, or --column {role}=none.",
            )
