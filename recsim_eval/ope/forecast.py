"""What the reward model expects of a policy, and how much of the policy the log could show."""

from typing import NamedTuple

import numpy as np

from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.ope.evaluated import EvaluatedRows
from recsim_eval.ope.targets import FixedSlates, Target


class Reach(NamedTuple):
    shown: Floats  # per unit: the logged rows in whose place the policy shows something
    looks: Floats  # per unit: Σ θ over those rows
    never_at_rank: float  # share of exposure that the logger cannot give at that very rank
    never: float  # the same at any rank


class Forecast(NamedTuple):
    by_row: Floats
    by_item: Floats


def forecast(
    requests: EvaluatedRows, target: Target, worths: list[Floats]
) -> tuple[Reach, list[Forecast]]:
    """One forecast for each table of what a click is worth."""
    log, model, theta = requests.log, requests.model, requests.examination
    forecasts = [Forecast(np.zeros(len(log)), np.zeros(log.n_items)) for _ in worths]
    filled, lost = np.zeros(len(log), bool), np.zeros(2)
    for block in requests.blocks(target.width):
        request, rank = requests.request[block], log.rows.rank[block]
        items, chance = target.choices(request, rank)
        filled[block] = target.fills(request, rank)
        user, item = np.repeat(requests.user[block], target.width), items.ravel()
        exposure = (chance * theta.take(rank - 1)[:, None]).ravel()
        lost += _lost(requests, target, block, item, exposure)
        clicks = exposure * model.relevance(user, item)
        cell = model.fold.take(user) * log.n_items + item
        for worth, (by_row, by_item) in zip(worths, forecasts, strict=True):
            reward = clicks * worth.take(cell)
            by_row[block] = reward.reshape(items.shape).sum(axis=1)
            by_item += np.bincount(item, reward, log.n_items)
    shown = requests.shown - np.bincount(requests.unit[~filled], minlength=len(requests.shown))
    looks = requests.looks - np.bincount(
        requests.unit[~filled], theta[log.rows.rank[~filled] - 1], len(shown)
    )
    at_rank, anywhere = lost / looks.sum() if shown.any() else (1.0, 1.0)
    return Reach(shown, looks, min(float(at_rank), 1.0), min(float(anywhere), 1.0)), forecasts


def _lost(
    requests: EvaluatedRows, target: Target, block: slice, item: Ints, exposure: Floats
) -> Floats:
    """Exposure that the logger never gives: at that very rank, and at any rank."""
    log, policy = requests.log, requests.log.policy
    barred = ~requests.known.take(item)
    if policy is None:
        return np.full(2, exposure @ barred)
    request = np.repeat(requests.request[block], target.width)
    if not isinstance(target, FixedSlates):
        barred |= ~requests.whole.eligible(request + requests.first_slate, item)
    if policy.epsilon > 0:
        return np.full(2, exposure @ barred)
    rank = np.repeat(log.rows.rank[block], target.width)
    at_rank = policy.probability(request, item, rank)
    anywhere = policy.exposure(request, item, requests.examination)
    return np.array([exposure @ (barred | (chance == 0)) for chance in (at_rank, anywhere)])
