"""All the files of `metrics` with shared codes for their ids, prepared for the scorecard."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsim_eval.core.arrays import Array, Bools, Floats, Ints
from recsim_eval.core.errors import InputError
from recsim_eval.core.log import Log
from recsim_eval.core.notices import warn
from recsim_eval.offline.api import files
from recsim_eval.offline.conventions import Conventions
from recsim_eval.offline.spec import MetricSettings
from recsim_eval.offline.system import HeldOutRatings, Holdout, Judgements
from recsim_eval.readers.ids import align_ids
from recsim_eval.readers.names import listed
from recsim_eval.readers.ranked_lists import RankedRows, text_order
from recsim_eval.readers.table import Source, Table, check_found

_LARGEST_GAIN = 1e100
_GAINS: dict[str, Callable[[Floats, Bools], Floats]] = {
    "linear": lambda grade, _: np.maximum(grade, 0),
    "exponential": lambda grade, _: 2 ** np.maximum(grade, 0) - 1,
    "binary": lambda _, relevant: relevant.astype(float),
}


class PairFile(NamedTuple):
    label: str
    user: Ints  # or, in the lists and the truth, the request if they are judged per request
    item: Ints


class Run(NamedTuple):
    """One system's rows."""

    pairs: PairFile
    rows: RankedRows
    order_is_stated: bool  # by the user, so that it is not to be doubted

    @property
    def prediction(self) -> Floats | None:
        values = self.rows.table.numbers("prediction")
        return None if values is None else np.where(np.isinf(values), np.nan, values)


class Requests(NamedTuple):
    user: Ints
    id: Array


@dataclass(frozen=True)
class MetricFiles:
    runs: dict[str, Run]
    truth: PairFile
    grade: Floats | None
    time_spent: Floats | None
    train: PairFile | None
    items: Table | None
    listed: Ints  # the code of the item on each row of `items`
    user_ids: Array
    item_ids: Array
    requests: Requests | None  # unless each user has one list
    notes: list[str]

    @property
    def shape(self) -> tuple[int, int]:
        """How many lists and items there are."""
        return len(self.requests.id if self.requests else self.user_ids), len(self.item_ids)


def read_inputs(
    recs: Mapping[str, Source],
    truth: Source | Log,
    train: Source | Log | None,
    items: Source | None,
    columns: Mapping[str, str],
    order_by: str,
    scores_ratings: bool,
) -> MetricFiles:
    columns = files.check_columns(columns)
    if order_by == "auto" and files.is_named("rank", columns):
        order_by = "auto" if files.is_named("score", columns) else "rank"
    judged, grade = files.read_truth(truth, columns)
    real_items = judged.frame["item"].cat.categories.to_numpy(object)
    systems = _name_systems(
        {name: files.read_run(name, recs[name], columns, order_by, real_items) for name in recs}
    )
    files.check_grades_are_not_scores(judged, systems.values(), columns)
    runs = [rows.table for rows in systems.values()]
    if scores_ratings and any("prediction" in run.frame for run in runs):
        files.check_ratings(judged)
    history = [] if train is None else [files.read_train(train, columns)]
    listing = [] if items is None else [files.read_items(items, columns)]
    tables = [*runs, judged, *history, *listing]
    check_found(columns, tables)
    users, user_ids = _align("user", [judged, *runs], history)
    codes, item_ids = _align("item", [judged, *runs], history + listing)
    known = [codes[0], *codes[len(runs) + 1 :]]
    for place, run in enumerate(runs, 1):
        _check_matches(run, "user", users[place], [judged], users[:1], user_ids)
        _check_matches(run, "item", codes[place], [judged, *history, *listing], known, item_ids)
    requests = None
    if any(map(files.has_several_requests, runs)):
        users[: len(runs) + 1], requests = _requests([judged, *runs], users)
    pairs = [
        PairFile(table.label, user, item)
        for table, user, item in zip([judged, *runs, *history], users, codes, strict=False)
    ]
    by_system = zip(systems, pairs[1:], strict=False)
    return MetricFiles(
        {name: Run(own, systems[name], order_by != "auto") for name, own in by_system},
        pairs[0],
        grade,
        judged.numbers("time_spent"),
        _clicked(history[0], pairs[-1]) if history else None,
        listing[0] if listing else None,
        codes[-1],
        user_ids,
        item_ids,
        requests,
        [note for table in tables for note in table.notes],
    )


def _name_systems(by_file: Mapping[str, Mapping[str, RankedRows]]) -> dict[str, RankedRows]:
    """A system in a file of several goes by its own name, after the file's if that is taken."""
    uses = Counter(name or file for file, systems in by_file.items() for name in systems)
    return {
        f"{file}/{name}" if name and uses[name] > 1 else name or file: rows
        for file, systems in by_file.items()
        for name, rows in systems.items()
    }


def _clicked(table: Table, pairs: PairFile) -> PairFile:
    click = table.numbers("click")
    if click is None:
        return pairs
    if not (click > 0).any():
        raise InputError(f"{table.label} has no clicks: its click column is 0 throughout.")
    return PairFile(pairs.label, pairs.user[click > 0], pairs.item[click > 0])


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


def _requests(tables: Sequence[Table], users: Sequence[Ints]) -> tuple[list[Ints], Requests]:
    """A code for each request of each user, in the truth and then in each run."""
    several = next(filter(files.has_several_requests, tables[1:]))
    for table in tables:
        if "request" not in table.frame:
            raise InputError(
                f'{several.label} has a list for each "{several.roles["request"]}" of a user, but '
                f"{table.label} has no such column. Add it, so that each list is judged by itself, "
                "or pass --column request=none to pool each user's lists."
            )
        table.refuse("request", table.frame["request"].isna().to_numpy(), ". Fill it in.")
    several.notes.append("Each request is judged by itself, and intervals keep a user's together.")
    codes, ids = _align("request", tables, [])
    keys = [user * np.int64(len(ids)) + code for user, code in zip(users, codes, strict=False)]
    request, distinct = pd.factorize(np.concatenate(keys))
    parts: list[Ints] = np.split(request, np.cumsum([len(key) for key in keys])[:-1])
    return parts, Requests(distinct // len(ids), ids[distinct % len(ids)])


def _check_matches(
    run: Table, role: str, codes: Ints, others: Sequence[Table], known: Sequence[Ints], ids: Array
) -> None:
    """A model's own indices, given in place of ids, match a few real ids by chance.

    Many listed items are in no truth, so that alone is only noted. It fails a check if a catalogue
    lacks them too, or if they crowd a range of small numbers where the real ids run much higher.
    """
    ours, theirs = np.zeros((2, len(ids)), bool)
    ours[codes] = theirs[np.concatenate(known)] = True
    strays = ours & ~theirs
    if strays.sum() < ours.sum() / 4:
        return
    text = (
        f"{run.label}: {strays.sum():,} of the {ours.sum():,} listed {role} ids, such as "
        f"{listed(list(ids[strays][:2]))}, match nothing in "
        f"{' or '.join(table.label for table in others)}."
    )
    texts = pa.array(ids, pa.large_string())
    number = np.asarray(pc.if_else(pc.ascii_is_decimal(texts), texts, "nan").cast(pa.float64()))
    beyond = ~(number[theirs] <= number[ours].max())
    highest = number[ours].max()
    fill_their_range = ours.sum() >= highest / 20
    like_indices = (
        fill_their_range and beyond.mean() >= 1 / 4 and number[theirs].max() > 2 * highest
    )
    most = strays.sum() > ours.sum() / 2
    if like_indices or (most and len(others) > 1):
        fix = "If they are a model's own indices, map them back to ids"
        fix += "; if not, pass --train or --items." if role == "item" and len(others) == 1 else "."
        warn("unmatched_ids", f"{text} {fix}")
    elif most and role == "item":
        run.notes.append(text)


class Scoring:
    """The truth and the training data, as every system is held against them."""

    def __init__(self, inputs: MetricFiles, conventions: Conventions, min_relevance: float) -> None:
        self.inputs, self.conventions = inputs, conventions
        truth, train, shape = inputs.truth, inputs.train, inputs.shape
        pairs = Judgements.of_clicks(truth.user, truth.item, shape, inputs.grade)
        answers = self._answers(pairs, min_relevance)
        nothing = np.empty(0, np.int64)
        users, items = (train.user, train.item) if train else (nothing, nothing)
        history = Judgements.of_clicks(users, items, (len(inputs.user_ids), shape[1]))
        owner = inputs.requests.user if inputs.requests else np.arange(shape[0])
        # A user's ratings stay together, under the first of their lists that has any.
        _, first, rater = np.unique(owner[pairs.user], return_index=True, return_inverse=True)
        timed = None
        if inputs.time_spent is not None:
            timed = Judgements.of_time_spent(truth.user, truth.item, shape, inputs.time_spent)
        self.judged: Bools = np.bincount(pairs.user, minlength=shape[0]) > 0
        self.warm: Bools = history.n_relevant[owner] > 0
        stock = inputs.listed if inputs.items else np.append(history.item, answers.item)
        study = MetricSettings()
        self.holdout = Holdout(
            answers=answers,
            graded=answers,
            ratings=HeldOutRatings(pairs.user[first][rater], pairs.item, pairs.gain),
            history=history,
            catalogue=np.bincount(stock, minlength=shape[1]) > 0,
            item_ids=inputs.item_ids,
            distance=self._jaccard,
            eligible=np.bincount(history.item, minlength=shape[1]) > 0,
            priority=text_order(inputs.item_ids),
            conventions=conventions,
            popularity_power=study.popularity_power,
            n_strata=study.strata,
            time_spent=timed,
            user_of=owner if inputs.requests else None,
        )

    def _answers(self, pairs: Judgements, min_relevance: float) -> Judgements:
        label, grade = self.inputs.truth.label, pairs.gain
        relevant = grade >= min_relevance
        with np.errstate(over="ignore"):
            gain = _GAINS[self.conventions.gain](grade, relevant)
        if gain.max() > _LARGEST_GAIN:
            raise InputError(
                f"{label} has a grade of {grade.max():g}, too large for {self.conventions.gain} "
                "gain. Check that the right column is read as relevance."
            )
        if not relevant.any():
            raise InputError(
                f"Nothing in {label} is relevant: its highest grade is {grade.max():g}, and "
                f"--min-relevance is {min_relevance:g}. Lower that, or name the grades with "
                "--column relevance=HEADER."
            )
        return Judgements(pairs.user, pairs.item, gain, relevant, self.inputs.shape)

    @cached_property
    def _tags(self) -> Any:
        """A sparse matrix of each item's categories, of which `|` separates several."""
        from scipy.sparse import csr_matrix

        assert self.inputs.items
        category = self.inputs.items.frame["category"]
        names = pd.Series(category.to_numpy(object), self.inputs.listed).dropna()
        names = names.str.split("|").explode().str.strip()
        names = names[names != ""]
        tag, distinct = pd.factorize(names)
        entries = (np.ones(len(tag), bool), (names.index.to_numpy(), tag))
        return csr_matrix(entries, shape=(self.inputs.shape[1], len(distinct) + 1))

    def _jaccard(self, first: Ints, second: Ints) -> Floats:
        tags, count = self._tags, np.diff(self._tags.indptr)
        both = tags[first.ravel()].multiply(tags[second.ravel()]).tocsr()
        shared = np.diff(both.indptr).reshape(first.shape)
        either = np.maximum(count[first] + count[second] - shared, 1)
        return np.where((count[first] > 0) & (count[second] > 0), 1 - shared / either, np.nan)
