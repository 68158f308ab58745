"""How well each offline metric's order of the candidates matches the true one, and which to trust.

Orders are compared in each replicate, and the results averaged. Candidates lie along an array's
last axis. One with NaN on either side is left out, and the result is NaN if fewer than two remain.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import sqrt
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from recsim_eval.core.arrays import Array, Floats
from recsim_eval.core.estimate import Estimate, mean_estimate, t_interval, wilson_interval
from recsim_eval.studies.means import over_replicates
from recsim_eval.studies.scoring import Record

_MOST_IN_A_SHORTLIST = 10
_SWITCH_LEVEL = 0.05  # one-sided: the chance of a switch to a metric that is just as good


def _order_signs(values: Floats, known: Array) -> Floats:
    """[..., i, j]: 1 if i is above j, -1 if below, 0 if they tie or either is left out."""
    values = np.where(known, values, np.nan)
    above = values[..., :, None] > values[..., None, :]
    signs: Floats = above.astype(float) - np.swapaxes(above, -1, -2)
    return signs


def _known(scores: Floats, truth: Floats) -> Array:
    known: Array = ~np.isnan(scores) & ~np.isnan(truth)
    known &= known.sum(axis=-1, keepdims=True) > 1
    return known


@np.errstate(invalid="ignore")
def _cosine(a: Floats, b: Floats, axes: tuple[int, ...]) -> Floats:
    cosine: Floats = (a * b).sum(axes) / np.sqrt((a * a).sum(axes) * (b * b).sum(axes))
    return cosine


def kendall_tau(scores: Floats, truth: Floats) -> Floats:
    """Tau-b: pairs in the same order less pairs in the opposite order, allowing for ties.

    >>> float(kendall_tau(np.array([1.0, 2, 3, 4]), np.array([1.0, 2, 4, 3])) * 6)
    4.0
    """
    known = _known(scores, truth)
    return _cosine(_order_signs(scores, known), _order_signs(truth, known), (-1, -2))


def spearman(scores: Floats, truth: Floats) -> Floats:
    # A row of signs sums to twice the candidate's rank, counted from the middle.
    known = _known(scores, truth)
    return _cosine(_order_signs(scores, known).sum(-1), _order_signs(truth, known).sum(-1), (-1,))


@np.errstate(invalid="ignore", divide="ignore")
def shortlist_outcome(scores: Floats, truth: Floats, top: int) -> tuple[Floats, Floats]:
    """If the best of the `top` scorers ships: the chance that it is the true best, and the regret.

    Tied scores are averaged over every way of breaking the tie.

    >>> [float(x) for x in shortlist_outcome(np.array([2.0, 2, 1]), np.array([4.0, 3, 1]), top=1)]
    [0.5, 0.125]
    """
    known = _known(scores, truth)
    if known.shape[-1] == 0:
        return np.full(known.shape[:-1], np.nan), np.full(known.shape[:-1], np.nan)
    by_truth = np.argsort(np.where(known, -truth, np.inf), axis=-1, kind="stable")
    scores, truth = (
        np.take_along_axis(np.where(known, values, -np.inf), by_truth, -1)
        for values in (scores, truth)
    )
    known = np.take_along_axis(known, by_truth, -1)
    bar = np.sort(scores, axis=-1)[..., -min(top, scores.shape[-1]), None]
    sure, tied = known & (scores > bar), known & (scores == bar)
    seats = top - sure.sum(-1, keepdims=True)
    # Going down from the true best: the chance of a seat, given that nobody better has one.
    still_tied = np.cumsum(tied[..., ::-1], -1)[..., ::-1]
    seated = np.where(tied, np.minimum(seats / still_tied, 1), sure)
    passed_over = np.cumprod(1 - seated, -1)
    ships = -np.diff(passed_over, axis=-1, prepend=1)
    best = truth[..., :1]
    loss = np.where(known, (best - truth) / best, 0)
    usable = known[..., 0] & (loss.max(-1) > 0)
    wins, regret = (ships * (truth == best)).sum(-1), (ships * loss).sum(-1)
    return np.where(usable, wins, np.nan), np.where(usable, regret, np.nan)


def tau_error(taus: Floats, candidates: int) -> float:
    """Tau moves in whole swaps, so replicates can agree exactly by luck. That is not certainty."""
    half_a_swap = 2 / (candidates * (candidates - 1))
    return max(float(taus.std(ddof=1)), half_a_swap) / sqrt(len(taus))


def mean_tau(taus: Floats, candidates: int, reach: float = 1) -> Estimate:
    taus = taus[~np.isnan(taus)]
    if len(taus) < 2:
        return mean_estimate(taus)
    error = tau_error(taus, candidates)
    return t_interval(float(taus.mean()), error, len(taus)).within(-reach, reach)


@dataclass(frozen=True)
class Measurements:
    """The ordinary candidates' values, each an array of (replicates, candidates)."""

    candidates: list[str]
    replicates: int
    scores: dict[str, Floats]  # by metric, turned so that higher is better
    truth: dict[str, Floats]  # by outcome
    truth_again: dict[str, Floats]  # not in saved tables
    abtest: dict[str, Floats]
    estimators: frozenset[str] = frozenset()

    @classmethod
    def of(cls, tables: Mapping[str, pd.DataFrame], candidates: list[str], replicates: int) -> Self:
        def by(table: pd.DataFrame, key: str) -> dict[str, Floats]:
            return spread(table, key, candidates, replicates)

        online, metrics = tables["online"], tables["metrics"]
        lower = set(metrics["metric"][metrics["lower_is_better"]])
        return cls(
            candidates,
            replicates,
            {m: -v if m in lower else v for m, v in by(tables["offline"], "metric").items()},
            by(online[online["source"] == "truth"], "outcome"),
            by(tables["_truth_again"], "outcome") if "_truth_again" in tables else {},
            by(online[online["source"] == "abtest"], "outcome"),
            frozenset(tables["estimators"]["metric"] if "estimators" in tables else ()),
        )

    def preferences(self, metric: str) -> Floats:
        """The scores to ship by. Nobody ships what an estimator declines, so that comes last."""
        scores = self.scores[metric]
        declined = np.isnan(scores) & ~np.isnan(scores).all(axis=1, keepdims=True)
        return np.where(declined & (metric in self.estimators), -np.inf, scores)


def spread(
    table: pd.DataFrame, key: str, candidates: Sequence[str], replicates: int, column: str = "value"
) -> dict[str, Floats]:
    """A long table's column as a (replicates, candidates) array for each value of `key`."""
    codes, names = pd.factorize(table[key])
    position = pd.Index(candidates).get_indexer(pd.Index(table["candidate"]))
    values = np.full((len(names), replicates, len(candidates) + 1), np.nan)
    values[codes, table["replicate"], position] = table[column]
    return dict(zip(names, values[:, :, :-1], strict=True))


def share_of(wins: Floats) -> Estimate:
    """The share of ones among the values that are defined, with Wilson's interval."""
    wins = wins[~np.isnan(wins)]
    if (n := len(wins)) < 2:
        return mean_estimate(wins)
    low, high = wilson_interval(wins.mean(keepdims=True), np.array([n]))
    return Estimate(float(wins.mean()), low.item(), high.item())


def as_columns(name: str, estimate: Estimate) -> Record:
    return dict(zip((name, f"{name}_low", f"{name}_high"), estimate, strict=True))


def agreement_table(measured: Measurements) -> pd.DataFrame:
    records, n = [], len(measured.candidates)
    for outcome, truth in measured.truth.items():
        ceiling = mean_tau(kendall_tau(measured.truth_again.get(outcome, truth), truth), n)
        for metric, scores in measured.scores.items():
            taus = kendall_tau(scores, truth)
            wins, regret = shortlist_outcome(measured.preferences(metric), truth, 1)
            tau = mean_tau(taus, n)
            estimates = {
                "spearman": mean_tau(spearman(scores, truth), n),
                "winner_rate": share_of(wins),
                "regret": over_replicates(regret, 0, 1),
                "noise_ceiling": ceiling,
            }
            record: Record = {"metric": metric, "outcome": outcome}
            record |= {"kendall_tau": tau.value, "low": tau.low, "high": tau.high}
            record |= {name: estimate.value for name, estimate in estimates.items()}
            for name, estimate in estimates.items():
                record |= as_columns(name, estimate)
            record["replicates"] = int(np.isfinite(taus).sum())
            record["candidates"] = int(np.isfinite(scores).any(axis=0).sum())
            records.append(record)
    return pd.DataFrame(records)


def filter_table(measured: Measurements) -> pd.DataFrame:
    """Offline as a filter: only the `top` best offline go on, and the best of those ships."""
    metrics = list(measured.scores)
    scores = np.array([measured.preferences(metric) for metric in metrics])
    records = []
    for outcome in measured.truth:
        for top in range(1, min(len(measured.candidates), _MOST_IN_A_SHORTLIST) + 1):
            wins, regret = shortlist_outcome(scores, measured.truth[outcome], top)
            records += [
                {"metric": metric, "outcome": outcome, "top": top}
                | as_columns("winner_rate", share_of(wins[index]))
                | as_columns("regret", over_replicates(regret[index], 0, 1))
                for index, metric in enumerate(metrics)
            ]
    return pd.DataFrame(records)


def metric_to_trust(
    scores: Mapping[str, Floats], truth: Floats, headline: str, favourite: str
) -> Record | None:
    """The headline, or the metric to switch to. None if neither is shown to beat chance.

    Arrays are (replicates, candidates). `favourite`, if it is among the scores, is the choice
    before any world is seen, and wins ties.

    The best of seventy metrics looks good by luck. So the worlds are taken in turn, and each scores
    the metric that the worlds before it would choose. If no metric is better than the headline,
    none of those gains has a positive expectation. Leaving one world out would not do: the folds
    share their luck, and choose the same lucky metric.
    """
    names = sorted(scores, key=lambda name: (name != headline, name != favourite))
    usable = ~np.isnan(kendall_tau(truth, truth))
    if usable.sum() < 2:
        return None
    stacked, truth = np.array([scores[name][usable] for name in names]), truth[usable]
    taus = np.nan_to_num(kendall_tau(stacked, truth))  # no order at all is as good as chance
    regrets = shortlist_outcome(stacked, truth, 1)[1]
    regrets = np.nan_to_num(np.where(np.isnan(regrets), regrets[0], regrets))
    worlds, candidates = truth.shape

    *earlier, best = _choices(taus, regrets)
    chosen = [names.index(favourite), *earlier] if favourite in names else earlier
    unseen = np.arange(worlds - len(chosen), worlds)
    held_out = taus[chosen, unseen] - taus[0, unseen]
    switch = (
        _shown_positive(held_out, candidates)
        and _shown_positive(taus[best] - taus[0], candidates)
        and mean_tau(taus[best], candidates).low > 0
    )
    trusted = best if switch else 0
    tau = mean_tau(taus[trusted], candidates)
    if not tau.low > 0:
        return None
    return {
        "metric": names[trusted],
        "kendall_tau": tau.value,
        "low": tau.low,
        "high": tau.high,
        "regret": regrets[trusted].mean(),
        "level_with": [
            names[other]
            for other in np.argsort(-taus.mean(axis=1), kind="stable")
            if other != trusted and not over_replicates(taus[trusted] - taus[other]).low > 0
        ],
        "switch": switch,
        "compared": len(names),
    }


def _choices(taus: Floats, regrets: Floats) -> list[int]:
    """After each world: the best tau so far, among those with no more regret than row 0."""
    merit, loss = (np.cumsum(each, axis=1).round(9) for each in (taus, regrets))
    choices: list[int] = np.where(loss <= loss[0], merit, -np.inf).argmax(axis=0).tolist()
    return choices


def _shown_positive(gains: Floats, candidates: int) -> bool:
    n = len(gains)
    return n > 1 and bool(
        gains.mean() > stdtrit(n - 1, 1 - _SWITCH_LEVEL) * tau_error(gains, candidates)
    )
