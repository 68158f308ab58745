"""The calibrated config as commented YAML."""

import json
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from recsim_eval.calibration.settings import Setting
from recsim_eval.worlds.twin.folder import PERSONAL_DATA

_WIDTH = 100
_OPENING = (
    "A study in a world that `recsim-eval calibrate` fitted to a real log. Settings marked "
    "`from the log` were measured on it, or tuned until the simulated log resembled it. The other "
    "settings of `logging` and `world` are assumed: vary them before you trust a result. "
    "No id from the log is in this file."
)
_HEADINGS = {
    "logging": "The deployed policy. Changing it changes the log, which then fits less well.",
    "candidates": 'Add your own, as in  mine: {kind: python, target: "my_models:MyRanker"}',
    "world": "Users and items are drawn afresh for each replicate.",
    "fitted": "Distributions over groups of users and items. Not meant to be edited.",
    "checks": "A fit to half of the log, beside the other half. For the report only.",
    "in_sample": "This fit, beside the log that it was fitted to. For the report only.",
    "assumed": "What the log could not determine. For the report only.",
}


class Style(NamedTuple):
    opening: tuple[str, ...]
    headings: dict[str, str]


FITTED_STYLE = Style((_OPENING,), _HEADINGS)
TWIN_STYLE = Style(
    (
        "A study on a twin of a real log, which `recsim-eval calibrate --twin` wrote. Settings "
        "marked `from the log` were learnt from it. The others are assumed: vary them before you "
        "trust a result.",
        PERSONAL_DATA,
    ),
    {
        "world": "The log's own users and items. Each replicate draws what the log leaves unknown.",
        "logging": "`learnt` is whatever made the real log. Name a recommender to try another.",
        "candidates": _HEADINGS["candidates"],
    },
)


def to_text(settings: dict[str, Any], notes: Sequence[str], style: Style = FITTED_STYLE) -> str:
    opening = "\n#\n".join(_comment(paragraph, "") for paragraph in (*style.opening, *notes))
    return "\n".join([opening, "", *_lines(settings, "", style.headings)]) + "\n"


def _comment(text: str, indent: str) -> str:
    return textwrap.fill(
        text, _WIDTH, initial_indent=f"{indent}# ", subsequent_indent=f"{indent}# "
    )


def _lines(group: dict[str, Any], indent: str, headings: dict[str, str]) -> Iterator[str]:
    for key, value in group.items():
        if key in headings or (isinstance(value, dict) and not indent):
            yield ""
        if key in headings:
            yield _comment(headings[key], indent)
        if isinstance(value, Setting):
            yield f"{indent}{key}: {_inline(value.value)}".ljust(38) + "  # from the log"
        elif isinstance(value, dict) and (not indent or _needs_lines(value)):
            yield f"{indent}{key}:"
            yield from _lines(value, indent + "  ", headings)
        elif isinstance(value, list) and any(isinstance(e, dict) or " " in str(e) for e in value):
            yield f"{indent}{key}:"
            yield from (_entry(entry, indent + "  ") for entry in value)
        else:
            yield f"{indent}{key}: {_inline(value)}"


def _needs_lines(group: dict[str, Any]) -> bool:
    return any(isinstance(value, Setting | list) for value in group.values())


def _entry(entry: dict[str, Any] | str, indent: str) -> str:
    if isinstance(entry, dict):
        return f"{indent}- {_inline(entry)}"
    return textwrap.fill(
        json.dumps(entry),
        _WIDTH,
        initial_indent=f"{indent}- ",
        subsequent_indent=f"{indent}  ",
        break_on_hyphens=False,
    )


def _inline(value: Any) -> str:
    """
    >>> _inline({"kind": "a b", "k": [1.0, 0.00002, True]})
    '{kind: "a b", k: [1, 0.00002, true]}'
    """
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_inline(inner)}" for key, inner in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_inline, value)) + "]"
    if isinstance(value, float):
        # Other YAML readers take an exponent without a point, as in 2e-05, for a word.
        return f"{value:z.12f}".rstrip("0").rstrip(".")
    return value if isinstance(value, str) and value.isidentifier() else json.dumps(value)
