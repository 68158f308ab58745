"""What the simulated world assumes, and how to run it again."""

from base64 import b64encode
from collections.abc import Iterator
from typing import Any

from recsim_eval.config.document import without_folders
from recsim_eval.core import yaml_text
from recsim_eval.report.cells import four_figures, heading, number
from recsim_eval.report.parts import Content, HtmlCell, HtmlTable, Json
from recsim_eval.results.contents import Contents

_LARGEST_CONFIG_BYTES = 500_000
_LARGEST_LISTING_BYTES = 50_000
# What each part of the world stands for. Its settings are shown beside these words.
_PARTS = {
    "attention": ("Attention", "How the chance of being looked at depends on rank."),
    "tastes": ("Tastes", "Hidden tastes, shared within segments, and pair effects (quirk)."),
    "catalogue": ("Catalogue", "Appeal, quality, price and ageing. What attracts may not satisfy."),
    "visits": ("Visits", "How often users come, and how much more often some do than others."),
    "arrivals": ("Arrivals", "The shares of users and of items that appear after the start."),
    "clicks": ("Clicks", "The chance that a seen item is clicked, less after look-alikes."),
    "satisfaction": ("Satisfaction", "Whether a clicked item pleases, by taste and by quality."),
    "ratings": ("Ratings", "The share of clicks that are rated."),
    "conversions": ("Conversions", "Purchases after a click, some of them days later."),
    "sessions": ("Sessions", "How many slates a visit lasts, and how much a good one prolongs it."),
    "retention": ("Retention", "How recent experience moves the next visit, and leaving for good."),
    "boredom": ("Boredom", "How fast users tire of a category, and recover."),
    "drift": ("Drift", "How tastes move by themselves, and towards what pleased."),
    "intent": ("Intent", "How far a session has a goal, which its first clicks reveal."),
    "repetition": ("Repetition", "How much less an item attracts once seen and passed over."),
    "context": ("Context", "How device and hour change attention and taste."),
    "organic": ("Organic", "What users find and buy without the recommender."),
    "features": ("Features", "What the log is told of each user and item, with noise."),
    "time_spent": ("Time spent", "How long items are, and how long users stay with them."),
    "creators": ("Creators", "Who makes the items, and how exposure keeps them going."),
    "response": ("Responses", "Your own model of what attracts and pleases."),
    "matrix": ("The matrix", "Real people's answers to every item, and how they become clicks."),
    "twin": ("The twin", "The source log's users and items, and what was learnt about them."),
}  # fmt: skip
# Where the users are real, their data takes the place of these parts.
_INVENTED = ("tastes", "catalogue", "clicks", "satisfaction", "drift")
_RUNG_NAMES = {
    "invented": "Invented world",
    "calibrated": "Calibrated world",
    "twin": "Twin of a real log",
    "matrix": "Matrix world",
}


def section(results: Contents) -> Content:
    config, fitted = without_folders(results.config), results.config["world"].get("fitted") or {}
    swept = results.manifest.get("swept", [])
    rows = [
        [
            HtmlCell(name, meaning),
            HtmlCell(
                settings,
                tags=["swept: first value shown"] * any(f"{k}.".startswith(keys) for k in swept),
            ),
        ]
        for name, meaning, settings, keys in _assumptions(config)
    ]
    tables = {"assumptions": [HtmlTable(heading("Part", "Settings"), rows)]}
    if checks := fitted.get("checks"):
        tables["calibration"] = [_calibration(checks)]
    whole = yaml_text.dump(config).encode()
    listed = yaml_text.dump(
        config | {"world": config["world"] | {"fitted": "..."}} if fitted else config
    )
    facts = {
        "rung": _RUNG_NAMES[results.summary["evidence"]["rung"]],
        "calibrated": bool(fitted),
        "self_selected": is_self_selected(config),
        "assumed": (config["world"].get("twin") or fitted).get("assumed", []),
        "config_text": listed if len(listed) <= _LARGEST_LISTING_BYTES else "",
        "config_file": b64encode(whole).decode() if len(whole) <= _LARGEST_CONFIG_BYTES else "",
    }
    return Content(tables=tables, facts=facts)


def is_self_selected(config: Json) -> bool:
    """Whether the log is self-selected, so that no policy served it."""
    twin, logger = config["world"].get("twin"), config["logging"]["recommender"]
    return bool(twin) and logger["kind"] == "learnt" and "showings" not in twin["records"]


def _assumptions(config: Json) -> Iterator[tuple[str, str, str, tuple[str, ...]]]:
    """Each row's name, meaning and settings, and how the dotted keys of those settings start."""
    world = config["world"]
    size = f"{world['users']:,} users, {world['items']:,} items"
    turnover = {key: world["catalogue"].get(key) for key in ("lifetime_days", "ageing")}
    size += " live at once" if turnover["lifetime_days"] else ""
    yield "Size", "Later arrivals included.", size, ("world.users.", "world.items.")
    logging, source = config["logging"], "The deployed policy"
    if is_self_selected(config):
        logging, source = {"days": logging["days"]}, "People who choose for themselves"
    meaning = f"{source}, whose simulated log the candidates are judged on."
    yield "The log", meaning, _settings(logging), ("logging.",)
    yield (
        "The split",
        "How the log is cut into training and test data.",
        _settings(config["offline"]["split"]),
        ("offline.split.",),
    )
    yield "The A/B test", "It starts where the log ends.", _settings(config["online"]), ("online.",)
    replaced = _INVENTED if world.get("twin") or world.get("matrix") else ()
    if replaced and any(turnover.values()):
        yield "Catalogue", "How items age and expire.", _settings(turnover), ("world.catalogue.",)
    for key, value in world.items():
        if key not in ("users", "items", "fitted", *replaced) and value is not None:
            name, meaning = _PARTS.get(key, (key, ""))
            yield name, meaning, _settings(value), (f"world.{key}.",)


def _settings(value: Any, nested: bool = False) -> str:
    """Settings on one line, with the kind first, and without those that are unset.

    >>> _settings({"days": 14, "policy": {"epsilon": 0.1, "kind": "greedy"}, "cap": None})
    'days 14, policy greedy (epsilon 0.1)'
    """
    if isinstance(value, list):
        return " and ".join(_settings(inner, True) for inner in value[:10])
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, dict):
        return f"{value:.4g}" if isinstance(value, float) else str(value)
    rest = ", ".join(
        f"{key} {_settings(inner, True)}"
        for key, inner in value.items()
        if key not in ("kind", "assumed", "save_personal_data") and inner not in (None, {}, [])
    )
    if "kind" in value:
        return f"{value['kind']} ({rest})" if rest else str(value["kind"])
    return f"({rest})" if nested else rest


def _calibration(checks: list[Json]) -> HtmlTable:
    rows = []
    for check in checks:
        form = four_figures([check["real"], check["simulated"]])
        real = number(form, check["real"], check["real_low"], check["real_high"])
        verdict = HtmlCell(check.get("verdict", ""))
        rows.append([HtmlCell(check["statistic"]), real, number(form, check["simulated"]), verdict])
    return HtmlTable(heading("Statistic", "Real log", "Simulated", "Match"), rows)
