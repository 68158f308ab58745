"""Reads what a team brings to `forecast`: a log, its candidates, and any results of real tests."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from pathlib import Path
from types import SimpleNamespace
from typing import Any, get_args

import numpy as np
import pandas as pd

from recsim_eval.api.models import fit
from recsim_eval.behaviour.twin.real_log import Form, bars_repeats, without_blemishes
from recsim_eval.core.arrays import Array, Floats, Ints
from recsim_eval.core.errors import InputError, suggest
from recsim_eval.core.log import Log, build_log, usual_span
from recsim_eval.core.notices import warn
from recsim_eval.core.requests import reacts
from recsim_eval.core.wording import listing
from recsim_eval.forecasting import PRODUCTION
from recsim_eval.forecasting.rankings import Candidate, Production, RandomPolicy, Rankings
from recsim_eval.offline.splits import Temporal
from recsim_eval.ope.api.inputs import DEEPEST_RANK
from recsim_eval.ope.api.policy_files import read_policy
from recsim_eval.readers.ids import align_ids
from recsim_eval.readers.logs import open_log
from recsim_eval.readers.sheet import combine
from recsim_eval.readers.table import Field, Source, Table, read_table
from recsim_eval.recommenders.base import FittedModel
from recsim_eval.recommenders.spec import AnyRecommender
from recsim_eval.studies.scoring import naming

MOST_CANDIDATES = 200
_NOT_FROM_A_LOG = ("python", "file", "oracle", "learnt")
_KINDS = [spec.model_fields["kind"].default for spec in get_args(AnyRecommender)]
_MOST_ROWS_SHUFFLED = 500_000


def read_forecast_log(
    source: Source | Log, columns: Mapping[str, str]
) -> tuple[Log, list[str], list[Table]]:
    """The log less its blemishes, with the site's rule on clicked items, and notes on it."""
    log, label, notes, tables = open_log(source, columns, True)
    if not len(log):
        raise InputError(f"{label} has no rows.")
    if (deepest := int(log.rows.rank.max())) > DEEPEST_RANK:
        raise InputError(
            f"{label} has a rank of {deepest:,}, and the limit is {DEEPEST_RANK:,}. "
            "Keep only the top of each slate."
        )
    form = Form.of(log)
    if not form.impressions and not form.users:
        raise InputError(
            f"{label} says neither who clicked nor what was passed over. Name the column with "
            "--column user=HEADER or --column click=HEADER."
        )
    log, notices = without_blemishes(log)
    for notice in notices:
        warn(notice.code, notice)
    if form.impressions and form.users and {"slate", "rank"} <= log.missing:
        log = _in_slates(log)
        deepest = int(log.rows.rank.max())
        taken = "rows with one user and time form a slate"
        if deepest == 1:
            taken = "each row is a slate, and a candidate shows one item at a time"
        notes = [*notes, f"{label} has no slate column, so {taken}."]
    if log.policy is None and form.users and log.rows.click.any():
        log = replace(log, exclude_clicked=bars_repeats(log))
        rule = "are not shown to" if log.exclude_clicked else "can be shown to"
        notes = [*notes, f"As in the log, clicked items {rule} that user again."]
    if form.impressions and "rank" in log.missing and deepest > 1:
        notes = [
            *notes,
            f"{label} has no rank column, so its rows are taken to be in the order shown.",
        ]
    return log, notes, tables


def _in_slates(log: Log) -> Log:
    """Rows with one user and time as a slate, if most rows have such company.

    Left as slates of one, they would have each candidate show its first item over and over.
    """
    slate = combine(log.per_row(log.slates.user), log.per_row(log.slates.time))
    size = np.bincount(slate)
    if np.median(size[slate]) < 2 or size.max() > DEEPEST_RANK:
        return log
    rank = pd.Series(slate).groupby(slate).cumcount() + 1
    made = build_log({**log.columns(), "slate": slate, "rank": rank}, log.user_ids, log.item_ids)
    return replace(made, catalogue=log.catalogue, missing=log.missing, end=log.end)


def never_repeats(log: Log) -> bool:
    """Whether the site shows no item to a user twice, though by chance it often would."""
    some = log.some_users(_MOST_ROWS_SHUFFLED)
    users, items = some.per_row(some.slates.user).astype(np.int64) * log.n_items, some.rows.item
    real, by_chance = (
        len(items) - len(np.unique(users + x))
        for x in (items, np.random.default_rng(0).permutation(items))
    )
    return (
        by_chance > max(100, 0.02 * len(items))
        and real < 0.05 * by_chance
        and bool(np.median(np.bincount(some.slates.user)[some.slates.user]) > 1)
    )


def held_out_from(log: Log, test_fraction: object, trained_until: object) -> float:
    """When the held-out rows begin."""
    if log.slates.time[0] == log.slates.time[-1]:
        raise InputError(
            "Every row of the log has the same time, so none can be held out. Name another column "
            "with --column time=HEADER, or pass --column time=none to go by the rows' order."
        )
    if trained_until is None:
        share = Temporal().test_fraction if test_fraction is None else test_fraction
        if not isinstance(share, Real) or not 0 < float(share) < 1:
            raise InputError(f"--test-fraction must be between 0 and 1, not {share!r}.")
        cut, way = Temporal(test_fraction=float(share)).cut(*usual_span(log)), "--test-fraction"
    elif test_fraction is not None:
        raise InputError("Give --test-fraction or --trained-until, not both.")
    elif "time" in log.missing:
        raise InputError(
            "--trained-until needs the log's times. Name them with --column time=HEADER."
        )
    else:
        given, way = pd.DataFrame({"time": [trained_until]}), "--trained-until"
        cut = float(read_table(given, {"time": Field("time")}, label=way).frame["time"].item())
    if not log.slates.time[0] < cut <= log.slates.time[-1]:
        start, end = (moment(log, time) for time in log.slates.time[[0, -1]])
        raise InputError(
            f"The log runs from {start} to {end}, so {moment(log, cut)} leaves no rows on one "
            f"side. A forecast needs rows from before the candidates were trained, and from after. "
            f"Choose another {way}."
        )
    return cut


def moment(log: Log, time: float) -> str:
    if "time" in log.missing:
        return f"row {time + 1:,.0f}"
    if not 3650 < time < 100_000:  # days since 1970, unless the log has a clock of its own
        return f"day {time:g}"
    return pd.Timestamp(time, unit="D").round("min").strftime("%Y-%m-%d %H:%M")


@dataclass
class Candidates:
    """Takes each in whatever form it comes. Items that the log lacks get the index `n_items`."""

    log: Log
    first_slate: int
    days: float
    examination: Floats
    columns: Mapping[str, str]
    found: dict[str, Candidate] = field(default_factory=dict)
    fixed: set[str] = field(default_factory=set)  # trained where nobody here could see it
    reacting: set[str] = field(default_factory=set)
    leaked: dict[str, str] = field(default_factory=dict)
    tables: list[Table] = field(default_factory=list)
    _unknown_users: dict[str, int] = field(default_factory=dict)
    _unknown_items: dict[str, int] = field(default_factory=dict)

    def add(self, name: str, given: Any) -> None:
        is_text = isinstance(given, str) and not Path(given.partition("#")[0] or "#").exists()
        if is_text and given == PRODUCTION:
            self.found[name] = Production()
        elif is_text and given == "uniform":
            self.found[name] = RandomPolicy.uniform(self.log)
        elif isinstance(given, FittedModel):
            self._add_fitted(name, given)
        elif (spec := _as_spec(given, is_text)) is None:
            self._add_file(name, given)
        else:
            if _is_fitted(given):
                self.fixed.add(name)
            with naming(f'candidate "{name}"'):
                model = fit(
                    spec, self.log.before(float(self.log.slates.time[self.first_slate]))
                ).model
                self.found[name] = Rankings.of_model(model, self.log, self.first_slate, self.days)
            if reacts(model):
                self.reacting.add(name)

    def _add_fitted(self, name: str, model: FittedModel) -> None:
        """It may have been fitted on a log with other users and items."""
        log, own = self.log, model.log
        if "time" not in log.missing and own.slates.time[-1] >= log.slates.time[self.first_slate]:
            self.leaked[name] = f"it was fitted on rows up to {moment(log, own.slates.time[-1])}"
        self.fixed.add(name)
        if reacts(model.model):
            self.reacting.add(name)
        if np.array_equal(own.user_ids, log.user_ids) and np.array_equal(
            own.item_ids, log.item_ids
        ):
            self.found[name] = Rankings.of_model(model.model, log, self.first_slate, self.days)
            return
        depth = min(max(60, 10 * len(self.examination)), own.n_items)
        lists = Rankings.of_table(
            np.arange(own.n_users), model.recommend(np.arange(own.n_users), depth)
        )
        assert lists.user is not None
        user = _codes(name, "user", log.user_ids, own.user_ids)[lists.user]
        item = _codes(name, "item", log.item_ids, own.item_ids)[lists.item]
        order = np.argsort(user, kind="stable")
        self.found[name] = self._known(name, Rankings(user[order], item[order]))

    def _add_file(self, name: str, source: Source) -> None:
        policy = read_policy(source, name, self.log.with_unknown_item(), self.columns)
        (plan, rank, item, chance), size = policy.placements, len(self.examination)
        self.tables.append(policy.table)
        self.fixed.add(name)
        lists = self._known(name, Rankings(plan if policy.personal else None, item, policy.scores))
        if not policy.random:
            self.found[name] = lists
            return
        shown, n = (rank <= size) & (plan < self.log.n_users), self.log.n_items + 1
        keys, pair = np.unique(plan[shown].astype(np.int64) * n + item[shown], return_inverse=True)
        looks = np.bincount(pair, chance[shown] * self.examination[rank[shown] - 1]).astype(float)
        self.found[name] = RandomPolicy(keys // n if policy.personal else None, keys % n, looks)

    def _known(self, name: str, lists: Rankings) -> Rankings:
        """Without the users that the log lacks."""
        log = self.log
        if lists.user is not None and (strangers := lists.user >= log.n_users).any():
            self._unknown_users[name] = len(np.unique(lists.user[strangers]))
            lists = lists.keeping(~strangers)
        if count := int(np.count_nonzero(lists.item >= log.n_items)):
            self._unknown_items[name] = count
        return lists._replace(item=np.minimum(lists.item, log.n_items))

    def report_unknown(self) -> None:
        if self._unknown_users:
            found = _counted(self._unknown_users)
            warn("unknown_users", f"Lists for users who never visited were left out: {found}.")
        if self._unknown_items:
            warn(
                "unknown_items",
                "Listed items that the log never shows are taken to be like its seldom shown ones. "
                f"Such entries number {_counted(self._unknown_items)}.",
            )

    def notes(self) -> list[str]:
        """How the files were read. Those that were read alike share a note."""
        alike: dict[str, list[str]] = {}
        for note in (note for table in self.tables for note in table.notes):
            label, _, text = note.partition(": ")
            alike.setdefault(text, []).append(label)
        return [f"{listing(labels, 2)}: {text}" for text, labels in alike.items()]


def _counted(counts: Mapping[str, int]) -> str:
    """
    >>> _counted({"a": 15, "b": 15, "c": 2})
    '15 in a and b; 2 in c'
    """
    names: dict[int, list[str]] = {}
    for name, count in counts.items():
        names.setdefault(count, []).append(name)
    return "; ".join(f"{count:,} in {listing(some, 2)}" for count, some in names.items())


def _as_spec(given: Any, is_text: bool) -> Any:
    """As `fit` takes it, or None for a file or a DataFrame."""
    if is_text:
        kinds = [kind for kind in _KINDS if kind not in _NOT_FROM_A_LOG]
        if given in kinds:
            return given
        if all(part.isidentifier() for part in given.replace(":", ".").split(".")) and ":" in given:
            return {"kind": "python", "target": given}
        if given.isidentifier():
            raise InputError(
                f'The candidate "{given}" is neither a file nor a built-in kind. '
                f"{suggest(given, [*kinds, 'uniform'])}"
            )
    if isinstance(given, str | os.PathLike | pd.DataFrame):
        return None
    if isinstance(given, Mapping):
        return given
    if isinstance(given, type):
        return {"kind": "python", "target": given}
    if _is_fitted(given):
        return {"kind": "python", "target": lambda: SimpleNamespace(fit=lambda log, rng: given)}
    raise InputError(
        f"A candidate cannot be {type(given).__name__}. Give a file or DataFrame of lists, a kind "
        'such as "als", its settings as a dict, a class, or a fitted model.'
    )


def _is_fitted(given: Any) -> bool:
    methods = hasattr(given, "score") or hasattr(given, "recommend")
    return methods and not isinstance(given, type | pd.DataFrame)


def _codes(name: str, role: str, known: Array, ids: Array) -> Ints:
    columns = [
        pd.Series(pd.Categorical.from_codes(range(len(x)), pd.Index(x).astype(str)))
        for x in (known, ids)
    ]
    return align_ids(columns, ["the log", f'candidate "{name}"'], role)[0][1]
