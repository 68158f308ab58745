"""Recommendations, truth, training data and the catalogue, with shared codes for their ids."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from recsim_eval.core.arrays import Array, Floats, Ints
from recsim_eval.core.errors import InputError
from recsim_eval.core.log import Log
from recsim_eval.offline.files import files
from recsim_eval.readers.ids import align_ids
from recsim_eval.readers.table import Source, Table, check_found


class Pairs(NamedTuple):
    label: str
    user: Ints
    item: Ints


class Run(NamedTuple):
    """One system's rows."""

    pairs: Pairs
    merit: Floats  # higher is better
    ordered_by: str
    rank: Floats | None
    prediction: Floats | None


class ItemFile(NamedTuple):
    label: str
    item: Ints
    category: pd.Categorical | None


@dataclass(frozen=True)
class MetricFiles:
    runs: dict[str, Run]
    truth: Pairs
    grade: Floats | None
    train: Pairs | None
    items: ItemFile | None
    user_ids: Array
    item_ids: Array
    notes: list[str]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.user_ids), len(self.item_ids)


def read_inputs(
    recs: Mapping[str, Source],
    truth: Source | Log,
    train: Source | Log | None,
    items: Source | None,
    columns: Mapping[str, str],
    order_by: str,
) -> MetricFiles:
    columns = files.check_columns(columns)
    if order_by == "auto" and files.is_named("rank", columns):
        order_by = "auto" if files.is_named("score", columns) else "rank"
    judged, grade = files.read_truth(truth, columns)
    runs = [files.read_run(name, source, columns, order_by) for name, source in recs.items()]
    history = [] if train is None else [files.read_train(train, columns)]
    listing = [] if items is None else [files.read_items(items, columns)]
    tables = [*runs, judged, *history, *listing]
    check_found(columns, tables)
    users, user_ids = _align("user", [judged, *runs], history)
    codes, item_ids = _align("item", [judged, *runs], history + listing)
    pairs = [
        Pairs(table.label, user, item)
        for table, user, item in zip([judged, *runs, *history], users, codes, strict=False)
    ]
    return MetricFiles(
        {name: _run(runs[i], pairs[i + 1], order_by) for i, name in enumerate(recs)},
        pairs[0],
        grade,
        _clicked(history[0], pairs[-1]) if history else None,
        _items(listing[0], codes[-1]) if listing else None,
        user_ids,
        item_ids,
        [note for table in tables for note in table.notes],
    )


def _run(table: Table, pairs: Pairs, order_by: str) -> Run:
    score, rank, prediction = (
        files.numbers(table, role) for role in ("score", "rank", "prediction")
    )
    if order_by == "row":
        return Run(pairs, -np.arange(len(pairs.user), dtype=float), "row", None, prediction)
    if score is not None:
        return Run(pairs, score, "score", rank, prediction)
    if rank is not None and order_by != "score":
        return Run(pairs, -rank, "rank", rank, prediction)
    roles = ["score", "rank"] if order_by == "auto" else [order_by]
    raise InputError(
        f"{table.label} has no {' or '.join(roles)} column. Name it with "
        f"{' or '.join(f'--column {role}=HEADER' for role in roles)}, "
        "or pass --order-by row if each user's rows are best first."
    )


def _clicked(table: Table, pairs: Pairs) -> Pairs:
    click = files.numbers(table, "click")
    if click is None:
        return pairs
    if not (click > 0).any():
        raise InputError(f"{table.label} has no clicks: its click column is 0 throughout.")
    return Pairs(pairs.label, pairs.user[click > 0], pairs.item[click > 0])


def _items(table: Table, codes: Ints) -> ItemFile:
    category = pd.Categorical(table.frame["category"]) if "category" in table.frame else None
    return ItemFile(table.label, codes, category)


def _align(role: str, main: Sequence[Table], extra: Sequence[Table]) -> tuple[list[Ints], Array]:
    """Each run must share an id with the truth, and each other table with one of those."""
    # The first table keeps its codes, which is worth having for a run, by far the larger.
    step = -1 if len(main) == 2 else 1
    tables = main[::step]
    codes, ids = align_ids([t.frame[role] for t in tables], [t.label for t in tables], role)
    codes = codes[::step]
    if extra:
        known = pd.Series(pd.Categorical(ids, categories=ids))
        more, ids = align_ids(
            [known, *(table.frame[role] for table in extra)],
            [" or ".join(table.label for table in main), *(table.label for table in extra)],
            role,
        )
        codes += more[1:]
    return codes, ids
