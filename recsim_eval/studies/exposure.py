"""Who was shown what: by day, popularity and rank and, in a feed, by age, length and creator."""

from collections.abc import Callable, Mapping, Sequence
from math import ceil, nan, sqrt

import numpy as np
import pandas as pd

from recsim_eval.behaviour.position_bias import PositionBias
from recsim_eval.core.arrays import Array, Floats, Ints
from recsim_eval.core.estimate import (
    Estimate,
    mean_estimate,
    ratio_estimate,
    t_interval,
)
from recsim_eval.core.log import Log
from recsim_eval.core.ranking import user_blocks
from recsim_eval.engine.arm import Arm
from recsim_eval.engine.platform import Platform
from recsim_eval.offline.formulas import coverage, gini, gini_of_counts
from recsim_eval.studies.agreement import as_columns, share_of
from recsim_eval.studies.scoring import Record
from recsim_eval.worlds.population import Population

_USERS_FOR_RELEVANCE = 500
_ITEMS_FOR_EACH_USER = 100_000

_MOST_AGES = 15
_LENGTH_GROUPS = 5
_RESAMPLES = 400


def exposure_by_day(log: Log) -> pd.DataFrame:
    """Concentration is measured on each visitor's first slate of the day, one slate a user."""
    records = []
    for day in range(int(log.end)):
        first, last = np.searchsorted(log.slates.time, [day, day + 1])
        part = log.select(slice(first, last))
        users, firsts = np.unique(part.slates.user, return_index=True)
        if len(users) == 0:
            continue
        slates, live = _as_lists(part, firsts), log.catalogue.live(day)
        clicks = np.bincount(part.clicks.user, minlength=log.n_users)[users]
        shown = np.bincount(part.slates.user, part.slates.size)[users]
        measures = {
            "gini": gini(slates, live),
            "coverage": coverage(slates, live),
            "similarity": similarity(slates),
            "ctr": ratio_estimate(clicks, shown).within(0, 1),
        }
        records += [{"day": day + 1, "measure": m, **e._asdict()} for m, e in measures.items()]
    return pd.DataFrame(records)


def _as_lists(log: Log, slates: Ints) -> Ints:
    ranks = np.arange(log.slates.size.max())
    present = ranks < log.slates.size[slates, None]
    return np.where(present, log.rows.item[(log.offsets[slates, None] + ranks) * present], -1)


def similarity(slates: Ints) -> Estimate:
    """The share of one user's slate that another user's slate holds too, over all pairs.

    >>> similarity(np.array([[0, 1], [1, 2]])).value
    0.5
    """
    n, present = len(slates), slates >= 0
    if n < 2:
        return Estimate(nan)
    others = (np.bincount(slates[present])[slates] - 1) * present
    overlap = others.sum(axis=1) / ((n - 1) * slates.shape[1])
    # Each user is in both places of a pair, which doubles their pull on the mean.
    error = 2 * float(overlap.std(ddof=1)) / sqrt(n)
    return t_interval(float(overlap.mean()), error, n).within(0, 1)


def exposure_by_popularity(log: Log, world: Population) -> pd.DataFrame:
    """Each tenth of the catalogue's share of exposure, of clicks and of (privileged) relevance."""
    items = np.flatnonzero(log.catalogue.live_during(log.start, log.end))
    shown = np.zeros(log.n_items, np.int64)
    np.add.at(shown, log.rows.item, 1)
    clicks = np.bincount(log.clicks.item, minlength=log.n_items)[items]
    if "stale_items" in world.causes:  # so that each item is judged as it was when new
        world = world.without(["stale_items"], since=float(log.catalogue.release_time.min()))
    relevance = _true_relevance(world, log.n_users, items)
    place = np.argsort(np.argsort(-clicks, kind="stable"))
    by_item = pd.DataFrame(
        {"exposure_share": shown[items], "click_share": clicks, "true_relevance_share": relevance}
    )
    totals = by_item.groupby(1 + 10 * place // len(items)).sum()
    return (totals / totals.sum()).rename_axis("decile").reset_index()


def _true_relevance(world: Population, n_users: int, items: Ints) -> Floats:
    """Privileged: the mean over some users. A large catalogue is shared out among them."""
    users, relevance = np.arange(min(n_users, _USERS_FOR_RELEVANCE)), np.zeros(len(items))
    parts = min(ceil(len(items) / _ITEMS_FOR_EACH_USER), len(users))
    for part in range(parts):
        judges, judged = users[part::parts], items[part::parts]
        for block in user_blocks(len(judges), len(judged)):
            grid = np.tile(judged, (len(judges[block]), 1))
            relevance[part::parts] += world.expected_value(judges[block], grid, "ctr").sum(0)
        relevance[part::parts] /= len(judges)
    return relevance


def clicks_by_rank(log: Log, seen: Floats, estimated: PositionBias | None) -> pd.DataFrame:
    """Examination is relative to the first rank. The true one is privileged."""
    records, click_rank = [], log.rows.rank[log.clicks.row]
    for rank in range(1, len(seen) + 1):
        shown = np.bincount(log.slates.user, log.slates.size >= rank, log.n_users)
        clicks = np.bincount(log.clicks.user[click_rank == rank], minlength=log.n_users)
        rate = ratio_estimate(clicks[shown > 0], shown[shown > 0]).within(0, 1)
        records.append({"rank": rank, "ctr": rate.value, "low": rate.low, "high": rate.high})
    table = pd.DataFrame(records)
    for column, field in (("examination", 0), ("examination_low", 1), ("examination_high", 2)):
        table[column] = np.asarray(estimated[field]) / estimated.value[0] if estimated else nan
    return table.assign(
        true_examination=seen / (seen[0] or nan),
        method=estimated.method if estimated else "",
    )


def feed_tables(log: Log) -> dict[str, pd.DataFrame]:
    """What the log itself shows of each mechanism that is on. Intervals are over its users."""
    tables = {}
    if log.catalogue.expiry_time is not None and len(log):
        tables["clicks_by_age"] = _clicks_by_age(log)
    if log.time_spent is not None and (length := _known_lengths(log)) is not None:
        tables["time_by_length"] = _time_by_length(log, log.time_spent, length)
    return tables


def _known_lengths(log: Log) -> Floats | None:
    """Each item's length or NaN, unless none has one."""
    length = log.catalogue.length
    return None if length is None or not (length > 0).any() else np.where(length > 0, length, nan)


def _mean_over_users(values: Array, users: Ints) -> Estimate:
    counts = np.bincount(users)
    return ratio_estimate(np.bincount(users, values)[counts > 0], counts[counts > 0])


def _clicks_by_age(log: Log) -> pd.DataFrame:
    """A row for each whole day of age or, if items live long, for every few days."""
    age = (log.per_row(log.slates.time) - log.catalogue.release_time[log.rows.item]).astype(int)
    users, width = log.per_row(log.slates.user), ceil((age.max() + 1) / _MOST_AGES)
    records = []
    for first in range(0, age.max() + 1, width):
        rows = (first <= age) & (age < first + width)
        ctr = _mean_over_users(log.rows.click[rows], users[rows]).within(0, 1)
        records.append({"age_days": first, "exposure_share": rows.mean()} | as_columns("ctr", ctr))
    return pd.DataFrame(records)


def _time_by_length(log: Log, seconds: Floats, length: Floats) -> pd.DataFrame:
    """A row for each fifth of the catalogue, shortest first."""
    edges = np.nanquantile(length, np.arange(1, _LENGTH_GROUPS) / _LENGTH_GROUPS)
    fifth, (_, _, users, items) = np.searchsorted(edges, length), log.clicks
    fifth[np.isnan(length)] = -1
    measures = {"time_spent": seconds, "completion": seconds / length[items]}
    measures["rating"] = log.responses.rating
    records = []
    for group in np.unique(fifth[fifth >= 0]):
        record = {"fifth": group + 1, "length": np.median(length[fifth == group])}
        for name, values in measures.items():
            known = (fifth[items] == group) & ~np.isnan(values)
            record |= as_columns(name, _mean_over_users(values[known], users[known]))
        records.append(record)
    return pd.DataFrame(records)


class FeedOutcomes:
    """What each candidate showed, and what became of the creators, in its fork and in the test.

    `source` is `truth` for a fork in which everyone met the candidate, and `abtest` for its arm of
    the A/B test. The arms share creators, so who stayed and what they made is the same in all.
    """

    def __init__(self, start: Platform) -> None:
        self._start = start
        self._records: dict[tuple[str, str, str], Record] = {}

    def note(self, source: str, arms: Mapping[str, Arm]) -> None:
        """Measure arms that have been served to the end."""
        known = self._start.world.blank_log
        for name, arm in arms.items():
            if known.time_spent is not None and (length := _known_lengths(known)) is not None:
                items = (arm.impressions > 0) & (length > 0)
                mean = ratio_estimate((arm.impressions * length)[items], arm.impressions[items])
                self._records["shown_length", name, source] = mean.within(0, np.inf)._asdict()
            if self._start.world.active_creators is not None:
                self._records["creators", name, source] = _creators(self._start, arm)

    def tables(self, names: Sequence[str]) -> dict[str, pd.DataFrame]:
        return {
            table: pd.DataFrame(
                {"candidate": name, "source": source} | self._records[table, name, source]
                for source in ("truth", "abtest")
                for name in names
                if (table, name, source) in self._records
            )
            for table in ("shown_length", "creators")
        }


def _creators(start: Platform, arm: Arm) -> Record:
    """About those who were active at the start, with intervals over them.

    The small ones are the half that had the fewest impressions in the log.
    """
    end, creator, present = arm.platform, start.catalogue.creator, start.world.active_creators
    assert creator is not None
    assert present is not None
    assert end.world.active_creators is not None

    def by_creator(per_item: Array) -> Floats:
        return np.bincount(creator, per_item, len(present))[present].astype(float)

    exposure, stayed = by_creator(arm.impressions), end.world.active_creators[present]
    place = np.argsort(np.argsort(by_creator(start.world.impressions), kind="stable"))
    small = place < len(place) // 2
    release_time = end.catalogue.release_time
    rng = start.stream.child("creators' intervals").generator()
    estimates = {
        "exposure": _bootstrap(_median_over_mean, exposure, rng),
        "small_exposure": ratio_estimate(exposure * small, exposure).within(0, 1),
        "gini": _bootstrap(gini_of_counts, exposure, rng),
        "stayed": share_of(stayed.astype(float)),
        "small_stayed": share_of(stayed[small].astype(float)),
        "new_items": mean_estimate(
            by_creator((start.time < release_time) & (release_time < end.time))
        ).within(0, np.inf),
    }
    record: Record = {"creators": len(exposure)}
    for name, estimate in estimates.items():
        record |= as_columns(name, estimate)
    return record


def _median_over_mean(values: Floats) -> float:
    return float(np.median(values)) / (float(values.mean()) or nan)


def _bootstrap(
    statistic: Callable[[Floats], float], values: Floats, rng: np.random.Generator
) -> Estimate:
    """With the percentile interval, which is missing if any resample has no value."""
    if len(values) < 2:
        return Estimate(nan)
    resampled = [statistic(rng.choice(values, len(values))) for _ in range(_RESAMPLES)]
    low, high = np.quantile(resampled, [0.025, 0.975])
    return Estimate(float(statistic(values)), float(low), float(high))
