"""What is known of users, items and requests. What followed an impression is never a feature."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from recsim_eval.core.arrays import Array, Ints
from recsim_eval.core.errors import InputError, suggest
from recsim_eval.core.log import COLUMNS, Catalogue, Log
from recsim_eval.core.notices import warn
from recsim_eval.readers.ids import align_ids, likely_marks
from recsim_eval.readers.log_rows import LogRows
from recsim_eval.readers.names import fold, no_such_column, usual_names, words
from recsim_eval.readers.table import Field, Table

Named = Mapping[str, str | Iterable[str]]

# What a feature describes -> how its header starts in Open Bandit and logs like it.
_PREFIXES = {"user": "user feature", "item": "item feature", "context": "context "}
_RESPONSES = ("click", "rating", "conversion", "conversion_time", "revenue", "event")
_RESERVED = {
    fold(name)
    for names in (COLUMNS, ["time_spent"], Catalogue._fields, *map(usual_names, _RESPONSES))
    for name in names
}
_LIKE_AN_OUTCOME = re.compile(
    r"click|purchas|conver[ts]|\b(ctr|cvr|ratings?|stars|revenue|sales|sold|orders|spen[dt]|views"
    r"|plays|likes?|votes?|reviews|watch(ed)?|dwell|popularity|churn(ed)?|ltv|retained|retention"
    r"|labels?|reward|outcome|last|next|updated|cnt)\b|\b(view|play|order|review) (count|num)"
)
_ROW_NUMBERS = ("", "index", "unnamed:0")
# What an items file, or a log's own columns, may say of an item.
ITEM_FACTS = {
    "release_time": Field("time", False, blanks=True, spare=True),
    "expiry_time": Field("time", False, blanks=True, spare=True),
    "length": Field("number", False, blanks=True, spare=True, seconds=True, also_feature=True),
    "creator": Field("id", False, blanks=True, spare=True, also_feature=True),
}
CATALOGUE_FIELDS = {
    "item": Field("id"),
    "category": Field("id", required=False, blanks=True),
    "price": Field("number", required=False, blanks=True, spare=True),
    **ITEM_FACTS,
}
_MOSTLY_CONSTANT = 0.05  # the share of an item's later rows that may differ from its first


class FeatureChoice:
    """Which columns are features: those named, and those that a layout or a whole file declares."""

    def __init__(self, named: Named | None = None) -> None:
        self._named: dict[str, tuple[str, str]] = {}  # folded header -> its owner, and as typed
        if not isinstance(named, Mapping | None):
            raise InputError('features must be a mapping, such as {"context": ["device"]}.')
        for owner, headers in (named or {}).items():
            if owner not in _PREFIXES:
                raise InputError(f'features: "{owner}" has none. {suggest(str(owner), _PREFIXES)}')
            for header in [headers] if isinstance(headers, str) else map(str, headers):
                if fold(header) in _RESERVED:
                    raise InputError(
                        f'features: "{header}" names a response or a column that every log has. '
                        "If it was known before the item was shown, rename it."
                    )
                self._named[fold(header)] = owner, header

    def is_named(self, header: str) -> bool:
        return fold(header) in self._named

    def owner_in_log(self, header: str) -> str | None:
        if self.is_named(header):
            return self._named[fold(header)][0]
        text = " ".join(words(header)) + " "
        owners = (owner for owner, start in _PREFIXES.items() if text.startswith(start))
        return None if _may_be_an_outcome(header) else next(owners, None)

    def in_log(self, header: str) -> bool:
        return self.owner_in_log(header) is not None

    def in_listing(self, header: str) -> bool:
        """In a table of users or items."""
        is_plain = fold(header) not in _ROW_NUMBERS and not _may_be_an_outcome(header)
        return is_plain or self.is_named(header)

    def check_found(self, tables: Iterable[Table]) -> None:
        tables = list(tables)
        found = {fold(header) for table in tables for header in table.features}
        headers = [header for table in tables for header in table.headers]
        for key, (_, header) in self._named.items():
            if key not in map(fold, headers):
                label = " or ".join(table.label for table in tables) or "the log"
                raise no_such_column(f"features: {label}", header, headers)
            if key not in found:
                raise InputError(
                    f'features: "{header}" is read in another role, or does not hold one number '
                    "or text on each row."
                )
            if _may_be_an_outcome(header):
                warn(
                    "outcome_as_feature",
                    f'The feature "{header}" sounds like an outcome. Unless it was known before '
                    "each impression, it tells a model its own test.",
                )


def _may_be_an_outcome(header: str) -> bool:
    return fold(header) in _RESERVED or bool(_LIKE_AN_OUTCOME.search(" ".join(words(header))))


def with_features(log: Log, table: Table, rows: LogRows, choice: FeatureChoice) -> Log:
    """Give each slate its own row's context, and each user and item their earliest features."""
    if not table.features:
        return log
    source = rows.source
    by_id = np.argsort(log.slates.id)
    slate = by_id[np.unique(rows.values.get("slate", source), return_inverse=True)[1]]
    in_time = np.argsort(slate, kind="stable")
    owners = {"user": log.slates.user[slate], "item": rows.values["item"], "context": slate}
    found: dict[str, dict[str, Array]] = {owner: {} for owner in owners}
    for header, column in table.features.items():
        owner, values = str(choice.owner_in_log(header)), column[source]
        earliest = in_time[np.unique(owners[owner][in_time], return_index=True)[1]]
        codes = pd.factorize(values)[0]
        if (differs := codes != codes[earliest][owners[owner]]).any():
            where = f'{rows.where(int(differs.argmax()))}: "{header}" differs'
            if owner == "context" and choice.is_named(header):
                raise InputError(f"{where} within a slate, so it is not a request's context.")
            if owner == "context":
                table.notes.append(f"{where} within a slate, so it was not read")
                continue
            table.notes.append(f"{where} from its {owner}'s earliest value, which is the one kept")
        found[owner][header] = values[earliest]
    return replace(
        log, user_features=found["user"], item_features=found["item"], context=found["context"]
    )


def _listed_features(table: Table, row: Ints) -> dict[str, Array]:
    """The features on these rows of a table of users or items. The row -1 is blank."""
    return {
        header: np.append(values, np.array([None], values.dtype))[row]
        for header, values in table.features.items()
    }


def with_item_facts(log: Log, table: Table, rows: LogRows, named: Collection[str]) -> Log:
    """The log with what its own columns say of each item, if they say the same on each row."""
    facts = {}
    for role in [role for role in ITEM_FACTS if role in rows.values]:
        known = np.flatnonzero(~rows.blank(role))
        item, values, header = rows.values["item"][known], rows.values[role], table.roles[role]
        items, first = np.unique(item, return_index=True)
        fact = np.full(log.n_items, -1 if role in rows.ids else np.nan)
        fact[items] = values[known[first]]
        differs, repeats = fact[item] != values[known], len(item) - len(items)
        problem = ""
        if differs.sum() > _MOSTLY_CONSTANT * repeats:
            where = rows.where(int(known[differs.argmax()]))
            problem = f'{where}: "{header}" differs between rows of one item, so it is no {role}.'
            if role in named:
                raise InputError(f"{problem} Name another column, or pass --column {role}=none.")
        elif role == "length" and not repeats and role not in named and _may_be_spent(table):
            problem = f'{table.label}: "{header}" could be an item\'s length or the time spent.'
        if not problem:
            facts[role] = _unmarked(fact, rows.ids[role]) if role in rows.ids else fact
            continue
        advice = f" If it is the time spent, pass --column time_spent={header}."
        warn("unread_column", f"{problem} It was not read.{advice * (role == 'length')}")
    return _with_facts(log, facts)


def _may_be_spent(table: Table) -> bool:
    """A bare `duration` in a log, as against a `video_duration`."""
    is_bare = words(str(table.roles["length"]))[0] in ("length", "duration")
    return is_bare and table.roles["time_spent"] is None


def with_catalogue(log: Log, items: Table, log_label: str) -> Log:
    """The log with what a table says of its items. Other items are ignored."""
    frame = items.frame
    conflicts = frame["item"].duplicated() & ~frame.duplicated()
    items.refuse("item", conflicts.to_numpy(), ", which an earlier row describes differently.")
    row = _rows_of(log.item_ids, items, "item", log_label)
    facts: dict[str, Array] = {
        role: np.append(frame[role].to_numpy(), np.nan)[row]
        for role in CATALOGUE_FIELDS
        if role in frame and CATALOGUE_FIELDS[role].kind != "id"
    }
    if "category" in frame:
        facts["category"] = _categories(frame["category"], row)
    if "creator" in frame:
        creator = frame["creator"].cat
        facts["creator"] = _unmarked(np.append(creator.codes, -1)[row], creator.categories)
    features = {**log.item_features, **_listed_features(items, row)}
    return replace(_with_facts(log, facts), item_features=features)


def _unmarked(creators: Array, ids: "pd.Index[str]") -> Array:
    """The items of `null` or `unknown` have no creator in common."""
    return np.where(np.isin(creators, np.concatenate(likely_marks(ids))), -1, creators)


def _with_facts(log: Log, facts: dict[str, Array]) -> Log:
    """Put these values for each item in the catalogue, in its conventions."""
    if "creator" in facts:
        found, codes = np.unique(facts["creator"], return_inverse=True)
        facts["creator"] = (codes - (found[0] < 0)).astype(np.int32)
    # Whatever the file says, an item that was shown was live at the time.
    for role, unknown, widen in (
        ("release_time", -np.inf, np.minimum),
        ("expiry_time", np.inf, np.maximum),
    ):
        if (times := facts.pop(role, None)) is not None and "time" not in log.missing:
            facts[role] = np.where(np.isnan(times), unknown, times)
            shown = np.nextafter(log.slates.time, np.inf) if unknown > 0 else log.slates.time
            widen.at(facts[role], log.rows.item, log.per_row(shown))
    return replace(log, catalogue=log.catalogue._replace(**facts))


def with_users(log: Log, users: Table, log_label: str) -> Log:
    """The log with its users' features. Other users are ignored."""
    if "user" in log.missing:
        raise InputError(f"{log_label} has no user column for {users.label} to describe.")
    frame = pd.DataFrame({"user": users.frame["user"], **users.features})
    conflicts = frame["user"].duplicated() & ~frame.duplicated()
    users.refuse("user", conflicts.to_numpy(), ", whom an earlier row describes differently.")
    features = _listed_features(users, _rows_of(log.user_ids, users, "user", log_label))
    return replace(log, user_features={**log.user_features, **features})


def _rows_of(own: Array, table: Table, role: str, log_label: str) -> Ints:
    """The table's first row for each of the log's users or items, or -1."""
    known = pd.Series(pd.Categorical(own, categories=own))
    (_, codes), ids = align_ids([known, table.frame[role]], [log_label, table.label], role)
    row = np.full(len(ids), -1)
    listed, first = np.unique(codes, return_index=True)
    row[listed] = first
    if len(absent := np.flatnonzero(row[: len(own)] < 0)):
        warn(
            f"{role}s_not_listed",
            f"{table.label} lacks {len(absent):,} of the {role}s in {log_label}, such as "
            f'"{ids[absent[0]]}". All that it says of others is blank for them.',
        )
    return row[: len(own)]


def _categories(column: "pd.Series[Any]", row: Ints) -> Ints:
    """Dense codes. Of several genres, as in `Action|Comedy`, the first is the category."""
    firsts = [str(name).partition("|")[0] for name in column.cat.categories]
    of_name = np.append(np.unique(firsts, return_inverse=True)[1], len(firsts))
    of_item = of_name[np.append(column.cat.codes, -1)[row]]
    return np.unique(of_item, return_inverse=True)[1].astype(np.int32)
