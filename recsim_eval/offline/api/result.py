"""What `metrics` returns: its tables, its verdict, and how many users each convention affects."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import combinations
from math import isfinite
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from recsim_eval.core.arrays import Bools, Floats, Ints
from recsim_eval.core.estimate import holm
from recsim_eval.core.notices import Notice
from recsim_eval.core.wording import listing
from recsim_eval.offline.api.inputs import Scoring
from recsim_eval.offline.api.lists import TopRows
from recsim_eval.offline.conventions import CHECKS
from recsim_eval.offline.registry import ACCURACY, OWN, Need
from recsim_eval.offline.scorecard import Scorecard, paired_test
from recsim_eval.results.base import BaseResult
from recsim_eval.results.contents import Contents, gather
from recsim_eval.results.verdict import Check, Standing, Verdict, checklist, overruling

_ABSENT = {"zero": "They score 0 (--{0} skip leaves them out).", "skip": "They are left out."}
_TIES = {
    "id": "Ties break by descending item id text (--ties average takes the mean of all orders).",
    "average": "Accuracy is the mean over all orders of a tie.",
    "row": "Ties keep the order of the rows.",
}
_LEVEL = 0.05
_TEST = ["system", "baseline", "metric", "difference", "low", "high", "users", "p_value"]


class Count(NamedTuple):
    case: str
    users: int  # or requests, where each is judged by itself
    file: str
    what: str  # that they have, in words for the reader, or nothing
    warn: bool

    def text(self, unit: str) -> str:
        verb = " has" if self.users == 1 else "s have"
        return f"{self.file}: {self.users:,} {unit}{verb} {self.what}"


class MetricsResult(BaseResult):
    """Offline metrics of one or more systems. `low` and `high` bound a 95% interval.

    Attributes:
        summary: `system, metric, value, low, high, users`.
        groups: the same for each `group`, `warm` and `cold`. Empty without training data.
        comparisons: `system, baseline, metric, difference, low, high, users, p_value,
            p_adjusted, lower_is_better`, for each pair of systems.
        per_user: `system, user`, `request` if each is judged by itself, `group` if there is
            training data, and a column per metric.
        counts: `system, case, users`: how many users each convention affects.
        verdict: how each system stands against the first, and the validity checks.
    """

    def _headline(self) -> pd.DataFrame:
        return self["summary"]


def collect(
    cards: Mapping[str, Scorecard],
    counts: Mapping[str, Sequence[Count]],
    context: Scoring,
    notices: Sequence[Notice],
    overruled: Collection[str],
    chosen: bool,
) -> Contents:
    """`notices` are those of reading the files, and `chosen` says that the user named metrics."""
    inputs, judged = context.inputs, context.judged
    groups = {"warm": judged & context.warm, "cold": judged & ~context.warm} if inputs.train else {}
    tables = {
        "summary": _estimates(cards, {"all": judged}).drop(columns="group"),
        "groups": _estimates(cards, groups),
        "comparisons": _compare(cards),
        "per_user": _per_user(cards, context),
        "counts": pd.DataFrame(
            [(name, count.case, count.users) for name in counts for count in counts[name]],
            columns=["system", "case", "users"],
        ),
    }
    unit = "request" if inputs.requests else "user"
    told = [count for cases in counts.values() for count in cases if count.users and count.what]
    notes = [*inputs.notes, *(count.text(unit) for count in told if not count.warn)]
    warnings = [*notices, *(Notice(count.case, count.text(unit)) for count in told if count.warn)]
    deciding = {
        label
        for card in cards.values()
        for label, one in card.wanted.items()
        if chosen or one.metric.family in (ACCURACY, OWN)
    }
    # A check fails when reading the files gave a warning of its name.
    failed = [Check(notice.code, "failed", str(notice)) for notice in notices]
    checks = checklist(CHECKS, overruling(failed, overruled))
    verdict = _decide(list(cards), tables["comparisons"], deciding, checks)
    return gather("metrics", tables, verdict.summary(warnings, dict.fromkeys(notes)))


def _decide(
    names: Sequence[str], tests: pd.DataFrame, deciding: Collection[str], checks: Sequence[Check]
) -> Verdict:
    """Worse if any metric is shown to be worse, and else better if any is shown to be better.

    Holm's method runs over every system and metric at once, since any one can decide.
    """
    baseline, *systems = names
    if failed := list(dict.fromkeys(check.name for check in checks if check.withholds())):
        sentence = (
            f"{'There is no verdict, and these' if systems else 'These'} figures may be wrong: "
            f"the check{'s' * (len(failed) > 1)} {listing(failed)} failed. Mend the cause that the "
            f"warning gives, or pass --overrule {failed[0]}."
        )
        return Verdict([sentence], dict.fromkeys(systems, "withheld"), checks)
    tests = tests[(tests["baseline"] == baseline) & tests["metric"].isin(deciding)]
    shown = tests[holm(tests["p_value"].to_numpy(float)) < _LEVEL]
    lost = (shown["difference"] > 0) == shown["lower_is_better"]
    sentences = []
    standings: dict[str, Standing] = {}
    for system in systems:
        own = shown["system"] == system
        losses, wins = (list(shown["metric"][own & side]) for side in (lost, ~lost))
        standings[system] = "worse" if losses else "better" if wins else "unclear"
        if losses or wins:
            text = f"is {standings[system]} than {baseline} on {listing(losses or wins)}"
            text += f", though better on {listing(wins)}" if losses and wins else ""
        else:
            text = f"is not shown to be better or worse than {baseline}"
        sentences.append(f"{system} {text}.")
    return Verdict(sentences, standings, checks)


def _compare(cards: Mapping[str, Scorecard]) -> pd.DataFrame:
    """Each system less each earlier one. P-values are adjusted over the pairs of one metric."""
    rows, lower = [], []
    for baseline, system in combinations(cards, 2):
        for one, differences in cards[system].differences(cards[baseline]):
            estimate, p_value = paired_test(differences)
            rows.append((system, baseline, one.label, *estimate, len(differences), p_value))
            lower.append(one.metric.lower_is_better)
    table = pd.DataFrame(rows, columns=_TEST)
    adjusted = np.empty(len(table))
    for places in table.groupby("metric").indices.values():
        adjusted[places] = holm(table["p_value"].to_numpy(float)[places])
    return table.assign(p_adjusted=adjusted, lower_is_better=np.array(lower, bool))


def _estimates(cards: Mapping[str, Scorecard], groups: Mapping[str, Bools]) -> pd.DataFrame:
    rows = [
        (name, group, metric, *estimate, n)
        for name, card in cards.items()
        for group, users in groups.items()
        if users.any()
        for metric, (estimate, n) in card.estimates(users).items()
    ]
    return pd.DataFrame(
        rows, columns=["system", "group", "metric", "value", "low", "high", "users"]
    )


def _per_user(cards: Mapping[str, Scorecard], context: Scoring) -> pd.DataFrame:
    frames, inputs = [], context.inputs
    for name, card in cards.items():
        scored = card.system.scored
        columns: dict[str, Any] = {"system": name}
        if requests := inputs.requests:
            columns |= {
                "user": inputs.user_ids[requests.user[scored]],
                "request": requests.id[scored],
            }
        else:
            columns["user"] = inputs.user_ids[scored]
        if inputs.train:
            columns["group"] = np.where(context.warm[scored], "warm", "cold")
        values = {metric: values[scored] for metric, values in card.per_user.items()}
        frames.append(pd.DataFrame(columns | values))
    return pd.concat(frames, ignore_index=True)


def _count(case: str, users: Bools, file: str, what: str, warn: bool = True) -> Count:
    return Count(case, int(users.sum()), file, what, warn)


def _any(users: Ints, context: Scoring) -> Bools:
    found: Bools = (np.bincount(users, minlength=len(context.judged)) > 0) & context.judged
    return found


def count_cases(
    lists: TopRows, card: Scorecard, context: Scoring, cutoffs: Sequence[float]
) -> list[Count]:
    return [
        _count("scored", card.system.scored, "", ""),
        *_of_truth(context),
        *_of_lists(lists, context, cutoffs),
        *_of_predictions(lists.run.pairs.label, card, context),
        *_of_order(lists, context, cutoffs),
        *_of_training(lists, context),
    ]


def _of_truth(context: Scoring) -> Iterator[Count]:
    truth, answers, judged = context.inputs.truth, context.holdout.answers, context.judged
    rule = _ABSENT[context.conventions.no_relevant].format("no-relevant")
    if np.any((answers.gain > 0) & ~answers.relevant):
        rule = rule.replace("score 0", "score 0 on binary metrics")
    empty = judged & (answers.n_relevant == 0)
    yield _count("no_relevant", empty, truth.label, f"no relevant item. {rule}")
    rows, pairs = (np.bincount(user, minlength=len(judged)) for user in (truth.user, answers.user))
    what = "an item in several rows. It counts once, with its highest grade."
    yield _count("repeated_truth", rows > pairs, truth.label, what, warn=False)


def _of_lists(lists: TopRows, context: Scoring, cutoffs: Sequence[float]) -> Iterator[Count]:
    judged, run = context.judged, lists.run
    file, rule = run.pairs.label, _ABSENT[context.conventions.no_list].format("no-list")
    yield _count("no_list", judged & ~lists.has_list, file, f"no list. {rule}")
    what = f"a list but no row in {context.inputs.truth.label}. They are left out."
    yield _count("no_truth", lists.has_list & ~judged, file, what, warn=False)
    what = "a repeated (duplicate) item. It counts once, at its best place."
    yield _count("repeated", lists.repeated & judged, file, what)
    for k in filter(isfinite, cutoffs):
        short = judged & lists.has_list & (lists.lengths < k)
        yield _count(f"short@{k}", short, file, f"a list of fewer than {k} items.", warn=False)
    if items := context.inputs.items:
        unknown = _any(lists.user[~context.holdout.catalogue[run.pairs.item[lists.row]]], context)
        what = f"an item that is not in {items.label}. Coverage, Gini and diversity ignore it."
        yield _count("unknown_item", unknown, file, what)


def _of_predictions(file: str, card: Scorecard, context: Scoring) -> Iterator[Count]:
    predictions = card.system.predictions
    asked = any(metric.needs is Need.PREDICTIONS for metric, _ in card.wanted.values())
    if asked and predictions is not None:
        missed = _any(context.holdout.ratings.user[np.isnan(predictions)], context)
        what = "a rating with no prediction. RMSE and MAE leave those ratings out."
        yield _count("unpredicted", missed, file, what)


def _of_order(lists: TopRows, context: Scoring, cutoffs: Sequence[float]) -> Iterator[Count]:
    run = lists.run
    file, user, rank = run.pairs.label, lists.user[lists.tied], lists.rank[lists.tied]
    at_k = {k: _any(user[rank == k + 1], context) for k in cutoffs if isfinite(k)}
    across = ", ".join(
        f"{users.sum():,} across rank {k}" for k, users in at_k.items() if users.any()
    )
    what = f"tied {run.rows.ordered_by}s{f' ({across})' if across else ''}. "
    yield _count("tied", _any(user, context), file, what + _TIES[context.conventions.ties])
    for k, users in at_k.items():
        yield _count(f"tied@{k}", users, file, "")
    if run.rows.rank is not None and run.rows.ordered_by == "score":
        yield _count("misranked", _any(run.pairs.user[run.rows.misranked], context), file, "")
    elif run.rows.rank is not None:
        what = "gaps in their ranks. Ranks only give the order, so the gaps are closed."
        yield _count("rank_gaps", _any(_with_gaps(lists, run.rows.rank), context), file, what)


def _with_gaps(lists: TopRows, given: Floats) -> Ints:
    """Users whose ranks skip a place, other than through a tie or a row that was taken out."""
    skipped = (given[lists.row] > lists.rank) & ~(lists.seen | lists.repeated)[lists.user]
    return lists.user[skipped]


def _of_training(lists: TopRows, context: Scoring) -> Iterator[Count]:
    train, answers, history = context.inputs.train, context.holdout.answers, context.holdout.seen
    if train is None:
        return
    removed, truth = context.conventions.seen == "remove", context.inputs.truth.label
    yield _count("cold", context.judged & ~context.warm, "", "")
    fate = "removed, and the rest move up (--seen keep leaves them in)" if removed else "kept"
    what = f"listed items that they have in {train.label}. Those are {fate}."
    file = lists.run.pairs.label
    yield _count("seen", lists.seen & context.judged, file, what, warn=False)
    wanted, had = (pairs.user * pairs.n_items + pairs.item for pairs in (answers, history))
    again = answers.relevant & np.isin(wanted, had, assume_unique=True)
    fate = "No list can find those unless you pass --seen keep" if removed else "Check for a leak"
    what = f"relevant items that they also have in {train.label}. {fate}."
    yield _count("relevant_seen", _any(answers.user[again], context), truth, what, warn=removed)
