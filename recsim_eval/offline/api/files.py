"""Reads each file of `metrics`, and asks where its columns could mean two things."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from recsim_eval.core.arrays import Array, Bools, Floats, Ints
from recsim_eval.core.errors import InputError
from recsim_eval.core.log import Log
from recsim_eval.core.notices import warn
from recsim_eval.readers.log_rows import clicking_events
from recsim_eval.readers.names import check_roles, fold, listed, spellings, usual_names
from recsim_eval.readers.options import stated
from recsim_eval.readers.ranked_lists import LIST_FIELDS, OrderRule, RankedRows, read_systems
from recsim_eval.readers.table import Field, Source, Table, read_table

_ROLES = (
    "user", "item", "items", "score", "rank", "prediction", "system", "request",
    "relevance", "click", "event", "time_spent", "category",
)  # fmt: skip
_SYNONYMS = {"rating": "relevance", "slate": "request"}
_LABELS = (
    "target", "y_true", "true_label", "ground_truth", "truth", "actual", "true_rating", "gold",
    "is_positive", "y",
)  # fmt: skip
# A click column goes before these. A score comes last, since it is often the model's own.
_LOOSE_GRADES = (*_LABELS, "score")
_GRADES = (*usual_names("relevance"), *usual_names("rating"), *_LOOSE_GRADES)
_PREDICTIONS = ("prediction", "predicted_rating", "rating_pred", "pred", "est")

_REQUEST = Field("id", False, tuple(usual_names("slate")), blanks=True, spare=True)
_RUN = {
    **LIST_FIELDS,
    "score": replace(LIST_FIELDS["score"], names=(*usual_names("score"), *_PREDICTIONS)),
    "prediction": Field("number", False, _PREDICTIONS, blanks=True, spare=True, minus_inf=True),
    "request": _REQUEST,
}
_TRAIN = {
    "user": Field("id"),
    "item": Field("id"),
    "click": Field("number", False, spare=True),
    "event": Field("id", False, blanks=True),
}
_TRUTH = {
    **_TRAIN,
    "relevance": Field("number", False, _GRADES, blanks=True, spare=True),
    "time_spent": Field("number", False, blanks=True, spare=True, seconds=True),
    "request": _REQUEST,
}
_ITEMS = {"item": Field("id"), "category": Field("id", False, blanks=True)}

_ROW_NUMBERS = {"", "index", "unnamed:0"}
_BYSTANDERS = _ROW_NUMBERS | spellings(
    dict.fromkeys(("time", "session", "slate", "rank", "category", "price", "event"), Field("id")),
    {},
)
_ORDERS = {"auto": ("score", "rank"), "score": ("score",), "rank": ("rank",), "row": ()}
_MOST_GRADES = 21  # from 0 to 10 in halves
_MOST_LABELS = 5
_ENOUGH_ROWS = 20  # to see that a column never varies within a user


def check_columns(columns: Mapping[str, str]) -> dict[str, str]:
    """Role -> header. A rating is one kind of relevance, and a slate answers a request."""
    check_roles(columns, [*_ROLES, *_SYNONYMS])
    return {_SYNONYMS.get(role, role): header for role, header in columns.items()}


def is_named(role: str, columns: Mapping[str, str]) -> bool:
    return columns.get(role, "none") != "none"


def read_items(source: Source, columns: Mapping[str, str]) -> Table:
    return _read(source, _ITEMS, columns, "items")


def _read(
    source: Source | Log,
    fields: Mapping[str, Field],
    columns: Mapping[str, str],
    name: str,
    all_but: Collection[str] | None = None,
) -> Table:
    """With `all_but`, the values of unread columns other than those come as `features`."""
    if isinstance(source, Log):
        return read_table(_clicks_of(source), fields, label=f"the {name} log's clicks")
    return read_table(
        source,
        fields,
        columns=columns,
        label=f"the {name} DataFrame",
        shared=_ROLES,
        is_feature=lambda header: all_but is not None and fold(header) not in all_but,
    )


def _clicks_of(log: Log) -> pd.DataFrame:
    """A log's clicks by original id, graded if it is a log of ratings."""
    clicks, rating = log.clicks, log.responses.rating
    frame = pd.DataFrame({"user": log.user_ids[clicks.user], "item": log.item_ids[clicks.item]})
    if log.time_spent is not None:
        frame = frame.assign(click=1, time_spent=log.time_spent)
    return frame if np.isnan(rating).any() else frame.assign(rating=rating)


def _pairs(first: Ints, second: Ints) -> Ints:
    """A code for each distinct pair, from 0 in order of appearance."""
    return pd.factorize(first.astype(np.int64) * (int(second.max()) + 2) + second)[0]


def _distinct(codes: Ints) -> int:
    return len(pd.unique(codes))


# Recommendations


def read_run(
    name: str, source: Source, columns: Mapping[str, str], order_by: str, real_items: Array
) -> Mapping[str, RankedRows]:
    """The systems in one file, as `read_systems` names them."""
    unused = {"rank": ("score",), "row": ("score", "rank")}.get(order_by, ())
    fields = {role: field for role, field in _RUN.items() if role not in unused}
    settled = "request" in columns or columns.get("system") == "none"
    known = None if settled else _ROW_NUMBERS | spellings(_RUN | _TRUTH, columns)
    table = _read(source, fields, columns, name, known)
    unordered = "score" in fields and table.roles["score"] is None and table.roles["rank"] is None
    if unordered and is_named("prediction", columns):
        table = _read(source, fields, {**columns, "score": columns["prediction"]}, name, known)
    for role in ("rank", "prediction", "request"):
        if role in table.unreadable and is_named(role, columns):
            raise table.unreadable[role]
    if table.roles["prediction"] != table.roles.get("score"):
        if "prediction" in table.unreadable:
            warn("unread_column", f"{table.unreadable['prediction']} That column was left unread.")
    elif "score" in table.frame:
        table = _with_predictions(table)
    by = _ORDERS[order_by]
    rule = OrderRule(
        by,
        f"has no {' or '.join(by)} column. Name it with "
        f"{' or '.join(f'--column {role}=HEADER' for role in by)}, "
        "or pass --order-by row if each user's rows are best first.",
        "--order-by rank uses the ranks, and --order-by score confirms the scores.",
    )
    systems = read_systems(table, rule, real_items, system_named=is_named("system", columns))
    for rows in () if settled else systems.values():
        if not has_several_requests(rows.table):
            _check_one_list_each(rows)
    return systems


def _with_predictions(table: Table) -> Table:
    """Libraries predict NaN for a user or an item that they do not know."""
    blank = np.isnan(table.frame["score"].to_numpy())
    if blank.all() or not blank.any():
        return table
    warn(
        "no_prediction",
        f"{table.where(int(blank.argmax()))}: {blank.sum():,} of {len(blank):,} rows "
        f"{'has' if blank.sum() == 1 else 'have'} no prediction. Such rows are left out.",
    )
    return table.only(~blank)


def unusual_score(rows: RankedRows) -> str | None:
    """The header of the scores, if they give the order and were read only because it was named."""
    header = rows.table.roles.get("score")
    usual = fold(header or "") in spellings({"score": _RUN["score"]}, {})
    return header if rows.ordered_by == "score" and not usual else None


def has_several_requests(table: Table) -> bool:
    """Whether a user has lists for several requests. An id of each row is no request's."""
    if "request" not in table.frame:
        return False
    user = table.codes("user")
    return _distinct(user) < _distinct(_pairs(user, table.codes("request"))) < len(user)


def _check_one_list_each(rows: RankedRows) -> None:
    """Lists of several requests or systems, under a header that we do not know, must not pool."""
    table, user = rows.table, rows.table.codes("user")
    if rows.rank is not None:
        top = rows.rank == rows.rank.min()
        if _distinct(user[top]) == top.sum():
            return
    for header, values in table.features.items():
        if _divides_lists(rows, pd.factorize(values)[0]):
            raise InputError(
                f'{table.label}: "{header}" divides a user\'s rows into several lists. If it names '
                f"a request, pass --column request={header}, and if a system, --column "
                f"system={header}. If each user has one list, pass --column request=none."
            )
    if rows.rank is not None and _ranks_restart(user, rows.rank):
        warn(
            "several_lists",
            f"{table.label}: some users' ranks start again, so several lists were pooled. Tell "
            "them apart in a column, and name it with --column request=HEADER or system=HEADER.",
        )


def _ranks_restart(user: Ints, rank: Floats) -> bool:
    """Whether a user has both of the first two ranks twice, which a tie seldom gives."""
    first, second = (np.bincount(user, rank == rank.min() + step) > 1 for step in (0, 1))
    return bool((first & second).any())


def _divides_lists(rows: RankedRows, value: Ints) -> bool:
    user, item = rows.table.codes("user"), rows.table.codes("item")
    part = _pairs(user, value)
    sizes = np.bincount(part)
    if len(sizes) == _distinct(user) or np.mean(sizes[part] > 1) < 0.9:
        return False
    if rows.rank is not None:
        tops = np.bincount(part, rows.rank == rows.rank.min())
        return bool((tops == 1).all())
    of_items = _distinct(_pairs(item, value)) == _distinct(item) < len(item)
    one_order = not ((np.diff(rows.merit) > 0) & (np.diff(user) == 0)).any()
    in_blocks = np.count_nonzero(np.diff(part)) + 1 == len(sizes)
    nested = _distinct(value) == len(sizes)
    repeats = _distinct(_pairs(part, item)) > _distinct(_pairs(user, item))
    return not of_items and bool(nested or repeats or (in_blocks and not one_order))


# The truth and the training data


def read_truth(source: Source | Log, columns: Mapping[str, str]) -> tuple[Table, Floats | None]:
    """The table, and each row's grade if it has grades."""
    table = _read(source, _TRUTH, columns, "truth", None if "relevance" in columns else _BYSTANDERS)
    if is_named("time_spent", columns):
        _need(table, "time_spent")
    if (time := table.numbers("time_spent")) is not None:
        table.refuse("time_spent", time < 0, ", below 0. If that marks no value, pass --missing.")
    if _has_grades(table, columns):
        _need(table, "relevance")
        _report_unread_labels(table, "relevance", columns)
        table = _graded_rows(table)
        return table, table.numbers("relevance")
    if table.roles["click"] is not None:
        _need(table, "click")
        _report_unread_labels(table, "click", columns)
        if table.roles["relevance"] is not None:
            table.notes.append(f"{table.label}: the click column gives the grades.")
        return table, table.numbers("click")
    if "event" in table.frame:
        return _clicking_rows(table), None
    _check_no_grades(table)
    which = "every row is relevant" if time is None else "a row is relevant if time was spent"
    unread = f" Not read: {listed(list(table.features))}." if table.features else ""
    table.notes.append(f"{table.label} has no relevance column, so {which}.{unread}")
    return table, None if time is None else (time > 0).astype(float)


def read_train(source: Source | Log, columns: Mapping[str, str]) -> Table:
    table = _read(source, _TRAIN, columns, "train")
    table.refuse_unreadable()
    _report_unread_labels(table, "click", columns)
    return _clicking_rows(table) if "event" in table.frame and "click" not in table.frame else table


def check_grades_are_not_scores(
    truth: Table, runs: Iterable[RankedRows], columns: Mapping[str, str]
) -> None:
    """A model that is graded by its own scores looks perfect."""
    header, grade = truth.roles["relevance"], truth.numbers("relevance")
    if header is None or grade is None or fold(header) != "score":
        return
    if "relevance" in columns or not _has_grades(truth, columns):
        return
    own = any(np.array_equal(grade, run.merit) for run in runs) and np.ptp(grade) > 0
    unread = list(truth.features)
    text = f'{truth.label}: the grades come from "{header}"'
    text += ", and equal the scores being judged." if own else ", which may be a model's own."
    text += f" Not read: {listed(unread)}." if unread else ""
    text += " Name the column of true grades with --column relevance=HEADER."
    if own and unread:
        raise InputError(text)
    if own or unread:
        warn("graded_by_scores", text)


def check_ratings(truth: Table) -> None:
    """A mark for "not rated", such as -1 or 99, would count as a huge error of prediction."""
    grade = truth.numbers("relevance")
    if grade is None or stated().missing is not None or len(levels := np.unique(grade)) < 3:
        return
    below = levels[0] < 0 <= levels[1] and levels[-1] > -levels[0]
    above = levels[-1] in (99, 999, 9999) and levels[-1] > 3 * levels[-2]
    if below or above:
        mark, rest = (levels[0], levels[1:]) if below else (levels[-1], levels[:-1])
        header = truth.roles["relevance"]
        raise InputError(
            f"{truth.where(int(np.argmax(grade == mark)))}: {header} is {mark:g}, where the others "
            f"run from {rest[0]:g} to {rest[-1]:g}. If it means not rated, pass --missing "
            f"{header}={mark:g}; if it is a rating, --missing ''."
        )


def _need(table: Table, role: str) -> None:
    if role in table.unreadable:
        raise InputError(
            f"{table.unreadable[role]} If it holds something else, pass --column {role}=none."
        )


def _has_grades(table: Table, columns: Mapping[str, str]) -> bool:
    """Whether the relevance column is what counts, and not the clicks or events beside it."""
    if (header := table.roles["relevance"]) is None:
        return False
    if is_named("relevance", columns) or not (table.roles["click"] or table.roles["event"]):
        return True
    # In a log of impressions few rows have a rating, and a score is the model's own.
    grade = table.numbers("relevance")
    complete = grade is None or not np.isnan(grade).any()
    loose = fold(header) in map(fold, _LOOSE_GRADES)
    return complete and not loose and not is_named("click", columns)


def _graded_rows(table: Table) -> Table:
    """A blank grade could mean relevant or not, unless the user has said what is missing."""
    blank = np.isnan(table.frame["relevance"].to_numpy())
    if not blank.any():
        return table
    if stated().missing is None or blank.all():
        raise InputError(
            f"{table.where(int(blank.argmax()))}: the relevance is blank. Give a grade, or pass "
            "--missing '' to leave out the rows that have none."
        )
    table.notes.append(f"{table.label}: left out {blank.sum():,} rows with no grade.")
    return _only(table, ~blank)


def _clicking_rows(table: Table) -> Table:
    """The clicks and purchases of a log of events."""
    codes, names = table.codes("event"), list(table.frame["event"].cat.categories)
    table.refuse("event", codes < 0, ". Fill it in, or remove the row.")
    kept = clicking_events(codes, names, table.label, table.notes)
    if not kept.any():
        raise InputError(f"{table.label} has no clicks: none of its events is a click or purchase.")
    return _only(table, kept)


def _only(table: Table, kept: Bools) -> Table:
    """These rows, and no id that only the others had."""
    table = table.only(kept)
    ids = {role: table.frame[role].cat.remove_unused_categories() for role in ("user", "item")}
    return replace(table, frame=table.frame.assign(**ids))


def _check_no_grades(table: Table) -> None:
    """An unread column may be the grade under another name, and its zeros would count as hits.

    Numbers are known by their values. A few labels could as well be devices, so they fail a check.
    """
    user = table.codes("user")
    for header, values in table.features.items():
        code, levels = pd.factorize(values, use_na_sentinel=False)
        of_users = _distinct(_pairs(user, code)) == _distinct(user) <= len(user) - _ENOUGH_ROWS
        if len(levels) == 1 or of_users:
            continue
        doubt = f'{table.label} has no relevance column, but "{header}" could hold grades.'
        otherwise = "If every row is relevant, pass --column relevance=none."
        if values.dtype.kind == "f":
            is_row_number = len(values) > 2 and (np.diff(values) == 1).all()
            repeats = len(levels) <= _MOST_GRADES and np.nanmax(values) <= 100
            if not is_row_number and (repeats or (values <= 0).any()):
                raise InputError(f"{doubt} If so, pass --column relevance={header}. {otherwise}")
        elif len(levels) <= _MOST_LABELS and len(levels) < len(values):
            keep = f"If so, keep the relevant rows with --where {header}=VALUE."
            warn("unread_grades", f"{doubt} {keep} {otherwise}")


def _report_unread_labels(table: Table, role: str, columns: Mapping[str, str]) -> None:
    """A row with a label of 0 would count, if the label is passed over."""
    labels = {*map(fold, _LABELS), "label"}
    unread = [name for name in table.headers if fold(name) in labels and name != table.roles[role]]
    if unread and not {role, "relevance"} & columns.keys():
        warn(
            "unread_label",
            f"{table.label}: {listed(unread)} looks like a label, but was not used. If it is one, "
            f"pass --column {role}=HEADER; if not, name the right column, or none.",
        )
