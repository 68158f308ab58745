"""From a question to all that a forecast's result holds."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict
from math import nan
from typing import NamedTuple

import numpy as np
import pandas as pd

from recsim_eval.behaviour.pairs import find_pairs
from recsim_eval.core.arrays import Ints
from recsim_eval.core.estimate import ratio_estimate
from recsim_eval.core.notices import Notice, codes
from recsim_eval.core.stream import Stream
from recsim_eval.core.wording import percent
from recsim_eval.forecasting import advice, assumptions, exploration, reasons
from recsim_eval.forecasting.comparison import Comparison, Question, compare
from recsim_eval.forecasting.corrections import TrackRecord
from recsim_eval.forecasting.planning import Noise, users_for_a_share
from recsim_eval.forecasting.rankings import Production, Rankings
from recsim_eval.forecasting.recommended import REACTS
from recsim_eval.offline.scoreboard import Scoreboard
from recsim_eval.offline.spec import MetricSettings
from recsim_eval.offline.splits import Split
from recsim_eval.ope.diagnostics import FEW_CLICKS
from recsim_eval.results.contents import Contents, gather
from recsim_eval.results.verdict import Check, Verdict

COLUMNS = [
    "candidate", "outcome", "value", "lift", "low", "high", "chance_better",
    "ndcg_lift", "ndcg_low", "ndcg_high", "advice", "days_needed", "users_needed",
    "warnings", "warning_codes", "uncorrected_lift", "observed", "observed_se",
]  # fmt: skip
_NDCG_DEPTH = 10
_NOT_RETURNING = (
    "The log does not show users coming back, so the test's users are taken to be new ones, for "
    "whom no list wears out."
)


class Request(NamedTuple):
    """What is wanted beside the lifts themselves."""

    held_out_from: str
    users_per_day: float | None
    observed: Mapping[str, tuple[float, float]]
    past_tests: pd.DataFrame | None
    plan_exploration: bool
    notes: Sequence[str]


def forecast_contents(
    question: Question, request: Request, notices: Sequence[Notice], tick: Callable[[float], None]
) -> Contents:
    past, tables = request.past_tests, {}
    records, notes = {}, list(request.notes)
    if past is not None:
        records = {
            x: TrackRecord.of(past, x)
            for x in question.outcomes
            if x == "ctr" or x in set(past["outcome"])
        }
        tables["track_record"] = past.drop(columns=["test", "row"]).assign(
            test=pd.factorize(past["test"])[0] + 1
        )
    found = dict(_comparisons(question, tick))
    lifts = {key: advice.lift_table(one, records, request.observed) for key, one in found.items()}
    parts = pd.concat(reasons.reasons(one) for one in found.values())
    parts = parts.astype(dict.fromkeys(reasons.COLUMNS[-2:], float))
    parts = parts.groupby(reasons.COLUMNS[:-2], sort=False, as_index=False).mean()
    checks = _each_once([check for one in found.values() for check in one.checks])
    main, table = next(iter(found.values())), next(iter(lifts.values()))
    if not question.has_slates:
        tables["assumptions"] = pd.concat(lifts, names=["assumption"]).reset_index(0)[
            ["assumption", "candidate", "lift", "low", "high", "chance_better", "advice"]
        ]
        table, more = advice.where_both_agree(lifts, "depends_on_assumption" in question.overrule)
        checks += more
    elif not (main.fitted and main.fitted[0].site.returning):
        table = table[table["outcome"] != "retention"]
        notes += [_NOT_RETURNING] * bool(main.fitted)
    cautions = {name: list(_cautions(main, name)) for name in question.candidates}
    depth, ndcg = _ndcg_lifts(question)
    # A score on rows that a candidate has seen means nothing either.
    for check in checks:
        if check.name == "trained_on_held_out" and check.status == "failed":
            ndcg.loc[slice(None) if check.subject == question.control else check.subject] = nan
    table = _with_warnings(table.join(ndcg, on="candidate"), question, checks, cautions)
    table = _with_lengths(table, question, request.users_per_day)
    given = table.loc[table["uncorrected_lift"].notna(), ["candidate", "outcome"]]
    parts = parts.merge(given) if len(parts) else parts

    plans = None
    if request.plan_exploration:
        plans = exploration.plans(main) if question.has_slates else []
        tables["exploration"] = exploration.plan_table(plans)
    said = advice.sentences(table, question.control, parts if question.has_slates else None, plans)
    said += [record.sentence() for record in records.values()]
    verdict = Verdict(said, advice.standings(table), checks)
    told = [*notices, *(notice for own in cautions.values() for notice in own)]
    log = question.log
    summary = verdict.summary(told, notes) | {
        "control": question.control,
        "days": None if "time" in log.missing or not question.has_slates else question.days,
        "held_out_from": request.held_out_from,
        "ndcg_at": depth,
        "log": {"rows": len(log), "clicks": len(log.clicks.row), "users": log.n_users},
    }
    table = table.assign(observed=nan, observed_se=nan)[COLUMNS]
    every = pd.DataFrame(map(asdict, checks))[["name", "status", "subject", "detail"]]
    return gather(
        "forecast", {"forecast": table, "reasons": parts, "checks": every} | tables, summary
    )


def _comparisons(
    question: Question, tick: Callable[[float], None]
) -> Iterator[tuple[str, Comparison]]:
    if question.has_slates:
        yield "", compare(question, tick)
        return
    cut = question.log.slates.time[question.first_slate]
    for index, (key, log) in enumerate(assumptions.assumed_logs(question.log)):
        own = question._replace(log=log, first_slate=int(np.searchsorted(log.slates.time, cut)))
        yield key, compare(own, lambda share, done=index: tick((done + share) / 2))  # type: ignore[misc]


def _each_once(checks: Sequence[Check]) -> list[Check]:
    """A check that was made under two assumptions has passed only if it did under both."""
    kept: dict[tuple[str, str], Check] = {}
    for check in checks:
        earlier = kept.get((check.name, check.subject))
        if earlier is None or (earlier.status == "passed" and check.status != "passed"):
            kept[check.name, check.subject] = check
    return list(kept.values())


def _cautions(found: Comparison, name: str) -> Iterator[Notice]:
    """What the forecast has allowed for."""
    if name in found.question.reacting:
        yield Notice(
            REACTS.code,
            f"{name} reacts to clicks. It is forecast as it ranks now, with a wider interval.",
        )
    if name in found.without_clicked:
        text = (
            f"{name}'s lists leave out what each user has clicked, though this site shows such "
            "items again. It is forecast as listed. If it would show them, export them too."
        )
        yield Notice("lists_without_clicked_items", text)
    if name in found.forecasts and (share := found.forecasts[name].without_list) > 0.005:
        other = "production" if name == found.question.control else "the control"
        text = f"{name} has no list for the users of {percent(share)} of slates, who meet {other}."
        yield Notice("users_without_list", text)


def _with_warnings(
    table: pd.DataFrame,
    question: Question,
    checks: Sequence[Check],
    cautions: Mapping[str, Sequence[Notice]],
) -> pd.DataFrame:
    """Also withholds the outcomes that rest on too few conversions."""
    orders, told, withheld = int(question.log.converted.sum()), [], []
    few = Notice(
        "few_conversions",
        f"The log has only {orders} conversions, and {FEW_CLICKS} are needed.",
    )
    thin = table["outcome"].isin(["conversion", "revenue"]) & (orders < FEW_CLICKS)
    for name, is_thin in zip(table["candidate"], thin, strict=True):
        own = [
            x for x in checks if x.status != "passed" and x.subject in ("", name, question.control)
        ]
        told.append([*(check.notice for check in own), *cautions[name], *[few] * is_thin])
        withheld.append(any(check.status == "failed" for check in own))
    table = table.assign(
        warnings=pd.Series(told, table.index, object),
        warning_codes=list(map(codes, told)),
        withheld=withheld,
    )
    thin &= table["advice"] != advice.CONTROL
    table.loc[thin, ["value", *advice.LIFTS]], table.loc[thin, "advice"] = nan, advice.CANNOT_TELL
    return table


def _with_lengths(
    table: pd.DataFrame, question: Question, users_per_day: float | None
) -> pd.DataFrame:
    """Of a test that would detect each forecast lift."""
    log, days, users = question.log, np.full(len(table), nan), np.full(len(table), nan)
    if question.has_slates and "time" not in log.missing:
        for outcome in table["outcome"].unique():
            noise = Noise.of(log, "ctr" if outcome == "retention" else outcome, users_per_day)
            for row in np.flatnonzero((table["outcome"] == outcome) & table["lift"].notna()):
                lift, value = table["lift"].iloc[row], table["value"].iloc[row]
                if outcome != "retention":
                    days[row], users[row] = (
                        noise.days_for(lift),
                        noise.users_for(lift, question.days),
                    )
                    continue
                # At another length, retention is another quantity.
                users[row] = users_for_a_share(value / (1 + lift), lift)
                at_hand = noise.users[min(int(question.days), len(noise.users)) - 1]
                days[row] = question.days if users[row] <= at_hand else nan
    return table.assign(days_needed=days, users_needed=users)


def _ndcg_lifts(question: Question) -> tuple[int, pd.DataFrame]:
    """Each candidate's change in NDCG on the real held-out rows, paired by user, and its cutoff.

    Production's list for a user is their first held-out slate.
    """
    log, first, candidates = question.log, question.first_slate, question.candidates
    train, test = log.select(slice(0, first)), log.select(slice(first, log.n_slates))
    depth = min(_NDCG_DEPTH, log.n_items)
    if isinstance(candidates[question.control], Production):
        depth = min(depth, int(test.slates.size.max()))
    table = pd.DataFrame(nan, list(candidates), ["ndcg_lift", "ndcg_low", "ndcg_high"])
    if not test.rows.click.any():
        return depth, table
    users, barred = np.unique(test.clicks.user), train.click_matrix()
    barred.sort_indices()

    def lists_of(candidate: Rankings | Production) -> Ints:
        if isinstance(candidate, Production):
            opening = np.zeros(test.n_slates, bool)
            opening[np.unique(test.slates.user, return_index=True)[1]] = True
            slates = test.select(opening)
            user = slates.per_row(slates.slates.user)
            order = np.argsort(user, kind="stable")
            candidate = Rankings(user[order], slates.rows.item[order])
        unit, item = candidate.of_users(users, depth + np.diff(barred.indptr)[users])
        kept = (find_pairs(barred.indptr, barred.indices, users[unit], item) < 0) | (
            not log.exclude_clicked
        )
        unit, item = unit[kept], item[kept]
        place, lists = Rankings(unit, item).place, np.full((log.n_users, depth), -1, np.int32)
        lists[users[unit[place < depth]], place[place < depth]] = item[place < depth]
        return lists

    board = Scoreboard(Split(train, test), MetricSettings(k=(depth,)), Stream.from_seed(0))
    scores = {
        name: board.ndcg_by_user(lists_of(one), depth)
        for name, one in candidates.items()
        if isinstance(one, Rankings | Production)
    }
    if (base := scores.get(question.control)) is not None and base.any():
        for name, own in scores.items():
            table.loc[name] = np.array(ratio_estimate(own, base).within(0, np.inf)) - 1
    return depth, table
