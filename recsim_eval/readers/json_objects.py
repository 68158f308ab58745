"""The tables that a file of one JSON object can hold."""

from typing import Any

from recsim_eval.readers.names import fold

Record = dict[str, Any]

# What the number in {user: {item: number}} is: the first of these that the caller looks for.
_MEANINGS = ("relevance", "score", "probability", "rating")


def as_records(document: Record, spellings: set[str]) -> tuple[list[Record], str]:
    """The rows, and the form of the object if its keys were taken as users.

    >>> as_records({"q1": {"d1": 2.5}}, {"user", "item", "score"})
    ([{'user': 'q1', 'item': 'd1', 'score': 2.5}], '{user: {item: score}}')
    >>> as_records({"user": {"0": "a"}, "item": {"0": 7}}, {"user", "item"})[0]
    [{'user': 'a', 'item': 7}]
    """

    def has_headers(record: Record) -> bool:
        return sum(fold(key) in spellings for key in list(record)[:200]) >= min(2, len(record) or 1)

    values, rows = list(document.values()), document.get("data")
    if isinstance(rows, list) and all(isinstance(row, dict) for row in rows):
        return rows, ""
    if all(isinstance(value, dict) for value in values):
        if has_headers(document):
            return _from_columns(document), ""
        if values and has_headers(values[0]):
            return values, ""
        role = next((name for name in _MEANINGS if name in spellings), "score")
        pairs = ((user, *pair) for user, numbers in document.items() for pair in numbers.items())
        records = [{"user": user, "item": item, role: number} for user, item, number in pairs]
        return records, f"{{user: {{item: {role}}}}}"
    is_table = "columns" in document or any(fold(key) in spellings for key in list(document)[:200])
    if all(isinstance(value, list) for value in values) and not is_table:
        lists = [{"user": user, "items": items} for user, items in document.items()]
        return lists, "{user: [items]}"
    return [document], ""


def _from_columns(document: Record) -> list[Record]:
    """pandas writes {column: {row number: value}}. Without such numbers it is one nested record."""
    rows = dict.fromkeys(row for column in document.values() for row in column)
    if not all(map(str.isdecimal, rows)):
        return [document]
    return [{name: column.get(row) for name, column in document.items()} for row in rows]
