"""A log on disk: `log.parquet`, with `slates.parquet`, `items.parquet` and `users.parquet`.

Format 1 had no `users.parquet`, features or context, and always a `LoggedPolicy`. Format 2 had none
of the optional columns of rows and items. Both are still read.
"""

import json
from contextlib import ExitStack
from inspect import signature
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from recsim_eval.core.arrays import Array
from recsim_eval.core.errors import InputError
from recsim_eval.core.log import OPTIONAL_COLUMNS, Catalogue, Log, Responses, Rows, Slates
from recsim_eval.core.logged_policy import LoggedPolicy

FORMAT_VERSION = 3
_KEY = b"recsim-eval"
_ROWS_PER_GROUP = 1 << 18  # few enough that a group's columns stay in the processor's cache
# Dictionaries, statistics and small pages would take three times as long, for a larger file.
_ENCODING = {
    "use_dictionary": False,
    "write_statistics": ["time"],
    "write_batch_size": _ROWS_PER_GROUP // 2,
}
if "max_rows_per_page" in signature(pq.ParquetWriter).parameters:  # before it, there was no limit
    _ENCODING["max_rows_per_page"] = _ROWS_PER_GROUP
# Snappy is twice as fast on these, and zstd makes the rest many times smaller.
_IRREGULAR = {"user", "time", "item", "propensity", "click", "n_eligible"}


class LogWriter:
    """Writes a simulated log part by part, so that the whole need never be in memory."""

    def __init__(self, folder: Path, end: float) -> None:
        self._folder, self._end = folder, end
        self._writers: dict[str, Any] = {}
        self._open = ExitStack()
        self._items: dict[str, Array] = {}  # as the latest part knows them

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        self._open.close()
        if error is None and self._items:
            pq.write_table(pa.table(self._items), self._folder / "items.parquet")

    def write(self, part: Log) -> None:
        self._items = {"item": part.item_ids, **part.catalogue.columns(), **part.item_features}
        if not self._writers:
            users = {"user": part.user_ids, **part.user_features}
            pq.write_table(pa.table(users), self._folder / "users.parquet")
        step = max(1, _ROWS_PER_GROUP // int(part.slates.size.max(initial=1)))
        for first in range(0, max(part.n_slates, 1), step):
            self._write_group(part.select(slice(first, first + step)))

    def _write_group(self, log: Log) -> None:
        about: dict[str, object] = {
            "format_version": FORMAT_VERSION,
            "n_users": log.n_users,
            "start": log.start,
            "end": self._end,
            "exclude_clicked": log.exclude_clicked,
            "context": list(log.context),
            "missing": sorted(log.missing),
            "catalogue": list(log.catalogue.columns()),
            "optional": [name for name in OPTIONAL_COLUMNS if getattr(log, name) is not None],
        }
        slates: dict[str, Any] = {"slate": log.slates.id}
        if policy := log.policy:
            about |= {
                "slate_size": policy.slate_size,
                "epsilon": policy.epsilon,
                "temperature": policy.temperature,
                "base_depth": policy.base.shape[1],
            }
            offsets = np.arange(log.n_slates + 1, dtype=np.int32) * policy.base.shape[1]
            base = pa.ListArray.from_arrays(offsets, policy.base.ravel())
            slates |= {"n_eligible": policy.n_eligible, "base_ranking": base}
        for name, columns in (("log", log.columns()), ("slates", slates)):
            table = _table(columns, about)
            if name not in self._writers:
                path = self._folder / f"{name}.parquet"
                codecs = {key: "snappy" if key in _IRREGULAR else "zstd" for key in columns}
                deep = policy and policy.base.shape[1] > policy.slate_size
                codecs["base_ranking.list.element"] = "zstd" if deep else "snappy"
                writer = pq.ParquetWriter(path, table.schema, compression=codecs, **_ENCODING)
                self._writers[name] = self._open.enter_context(writer)
            self._writers[name].write_table(table)


def _table(columns: dict[str, Any], about: dict[str, object]) -> Any:
    """Numbers are never null, and saying so spares the writer a flag for each."""
    table = pa.table(columns)
    fields = [field.with_nullable(not pa.types.is_primitive(field.type)) for field in table.schema]
    return pa.Table.from_arrays(table.columns, schema=pa.schema(fields, {_KEY: json.dumps(about)}))


def is_saved_log(path: Path) -> bool:
    """Whether this is a simulated `log.parquet` that still has its two companions."""
    if path.name != "log.parquet" or not all(
        path.with_name(name).is_file() for name in ("slates.parquet", "items.parquet")
    ):
        return False
    try:
        return _KEY in (pq.read_schema(path).metadata or {})
    except (OSError, pa.ArrowException):
        return False


def read_saved_log(path: Path) -> Log:
    """Reopen a `log.parquet` with its catalogue and its policy."""
    try:
        return _read(path)
    except InputError:
        raise
    except (OSError, KeyError, TypeError, ValueError, pa.ArrowException) as error:
        raise InputError(
            f"{path} or a file beside it is damaged ({error}). "
            "Run the folder's config.yaml to make the log again."
        ) from error


def _read(path: Path) -> Log:
    about = json.loads(pq.read_schema(path).metadata[_KEY])
    if about["format_version"] > FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer recsim-eval. Upgrade to open it.")

    def column(name: str) -> Array:
        return np.array(pq.read_table(path, columns=[name])[0])

    click, slate = column("click").astype(bool), column("slate")
    heads = np.flatnonzero(np.diff(slate, prepend=-1))
    user, session, time = (column(name)[heads] for name in ("user", "session", "time"))
    size = np.diff(heads, append=len(slate)).astype(np.int32)
    slates = Slates(slate[heads], user, session, time, size)
    kept = pq.read_table(path.with_name("slates.parquet"))
    if not np.array_equal(kept["slate"].to_numpy(), slates.id):
        raise ValueError("slates.parquet belongs to another log")
    items, users = _arrays(path.with_name("items.parquet")), {"user": np.arange(about["n_users"])}
    if about["format_version"] > 1:
        users = _arrays(path.with_name("users.parquet"))
    catalogued = about.get("catalogue", ("category", "price", "release_time"))
    optional = about.get("optional", ())
    return Log(
        slates,
        Rows(column("item"), column("rank").astype(np.int16), column("propensity"), click),
        Responses._make(column(name)[click] for name in Responses._fields),
        Catalogue(**{name: items.pop(name) for name in catalogued}),
        user_ids=users.pop("user"),
        item_ids=items.pop("item"),
        start=about["start"],
        end=about["end"],
        exclude_clicked=about["exclude_clicked"],
        policy=_policy(about, kept) if "epsilon" in about else None,
        missing=frozenset(about.get("missing", ())),
        user_features=users,
        item_features=items,
        context={name: column(name)[heads] for name in about.get("context", ())},
        weight=column("weight") if "weight" in optional else None,
        time_spent=column("time_spent")[click] if "time_spent" in optional else None,
    )


def _arrays(path: Path) -> dict[str, Array]:
    table = pq.read_table(path)
    return {name: np.array(table[name]) for name in table.column_names}


def _policy(about: dict[str, Any], slates: Any) -> LoggedPolicy:
    base = np.array(slates["base_ranking"].combine_chunks().flatten())
    return LoggedPolicy(
        about["slate_size"],
        about["epsilon"],
        about["temperature"],
        base.reshape(len(slates), about["base_depth"]),
        np.array(slates["n_eligible"]),
    )
