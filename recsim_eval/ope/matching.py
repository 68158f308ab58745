"""Lays a policy over the log: the rows that it matches, and their weights."""

from collections.abc import Container
from typing import NamedTuple

import numpy as np

from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.core.estimate import Estimate
from recsim_eval.core.notices import Notice
from recsim_eval.ope.diagnostics import effective_sample_size
from recsim_eval.ope.evaluated import EvaluatedRows
from recsim_eval.ope.evidence import Terms, Weighting
from recsim_eval.ope.expectation import Reach
from recsim_eval.ope.intervals import interval
from recsim_eval.ope.joint_weights import category_exposure, prefix_weights
from recsim_eval.ope.targets import FixedSlates, Target


class Match(NamedTuple):
    rows: Ints
    weight: Floats
    unsupported: float
    warnings: tuple[Notice, ...] = ()


def match(
    requests: EvaluatedRows, target: Target, reach: Reach, wanted: Container[Weighting]
) -> dict[Weighting, Match]:
    """The matched rows under each weighting that the log allows. Costly ones must be wanted."""
    shown = requests.log.rows
    rows, exposure, probability = _overlap(requests, target)
    same = probability > 0
    by_rank = Match(
        rows[same], probability[same] / shown.propensity[rows[same]], reach.never_at_rank
    )
    if requests.log.policy is None:
        by_rank = _audited(_pooled(by_rank, requests, target), requests, reach)
    if requests.exposure is None:
        return {"item_position": by_rank}
    # Position weights make up for a poor rank, never for an item's absence from the slate.
    absent = max(0.0, 1 - float(exposure.sum() / reach.looks.sum())) if len(rows) else 1.0
    by_item = Match(rows, exposure / requests.exposure[rows], reach.never)
    matches: dict[Weighting, Match] = {
        "item_position": by_rank,
        "position": Match(rows, exposure / requests.examination[shown.rank[rows] - 1], absent),
        "exposure": by_item if requests.log.policy else by_rank,
    }
    if requests.log.policy and "prefix" in wanted and isinstance(target, FixedSlates):
        matches["prefix"] = Match(*prefix_weights(requests.log, target.slates), reach.never_at_rank)
    if requests.log.policy and "category" in wanted:
        matches["category"] = _by_category(requests, target, reach)
    return matches


def _by_category(requests: EvaluatedRows, target: Target, reach: Reach) -> Match:
    log, theta = requests.log, requests.examination
    item, category = log.rows.item, log.catalogue.category
    blocks = requests.blocks(target.width)
    parts = (
        category_exposure(target, requests.request[b], item[b], category, theta) for b in blocks
    )
    weight = np.concatenate(list(parts)) / requests.category_exposure
    rows = np.flatnonzero(weight)
    covered = weight @ theta.take(log.rows.rank - 1) / max(reach.looks.sum(), 1e-300)
    return Match(rows, weight[rows], min(reach.never, max(1 - float(covered), 0)))


def _pooled(found: Match, requests: EvaluatedRows, target: Target) -> Match:
    """Give each of several loggers a say in proportion to its effective sample size.

    That is the mixture with the least variance. A logger that cannot cover the policy has no say,
    if another can.
    """
    if requests.logger is None or not len(found.rows):
        return found
    filled = target.fills(requests.request, requests.log.rows.rank)
    size, logger = np.bincount(requests.logger, filled), requests.logger[found.rows]
    say, covers = np.zeros(len(size)), np.zeros(len(size), bool)
    for one in np.unique(logger):
        own, served = logger == one, filled & (requests.logger == one)
        shown = np.bincount(requests.unit[served], minlength=len(requests.shown)).astype(float)
        mean = _mean_weight(requests.unit[found.rows[own]], found.weight[own], shown)
        say[one], covers[one] = effective_sample_size(found.weight[own]), not _falls_short(mean)
    say *= covers | ~covers.any()
    weight = found.weight * (say / say.sum() * size.sum() / np.maximum(size, 1))[logger]
    return found._replace(rows=found.rows[weight > 0], weight=weight[weight > 0])


def _mean_weight(unit: Ints, weight: Floats, shown: Floats) -> Estimate:
    totals = np.bincount(unit, weight, len(shown)).astype(float)
    return interval(Terms(totals, shown, weight, float(weight @ weight / weight.sum())))


def _falls_short(mean: Estimate) -> bool:
    # Twice the interval's reach, or one sound log in twenty would be accused.
    return 2 * mean.high - mean.value < 1


def _overlap(requests: EvaluatedRows, target: Target) -> tuple[Ints, Floats, Floats]:
    """The rows whose item the policy might show, with its exposure and its chance of that rank."""
    shown, parts = requests.log.rows, []
    for block in requests.blocks():
        request, item = requests.request[block], shown.item[block]
        exposure = target.exposure(request, item)
        hit = np.flatnonzero(exposure > 0)
        probability = target.probability(request[hit], item[hit], shown.rank[block][hit])
        parts.append((hit + block.start, exposure[hit], probability))
    rows, exposure, probability = (np.concatenate(column) for column in zip(*parts, strict=True))
    return rows.astype(np.int64), exposure, probability


def _audited(found: Match, requests: EvaluatedRows, reach: Reach) -> Match:
    """With right propensities and full support, weights average 1. Say what it means if not."""
    weight = found.weight
    if not len(weight):
        return found._replace(unsupported=1.0 if requests.greedy else found.unsupported)
    mean = _mean_weight(requests.unit[found.rows], weight, reach.shown)
    if requests.greedy or _falls_short(mean):
        return found._replace(unsupported=max(found.unsupported, 1 - mean.value))
    if 2 * mean.low - mean.value > 1:
        warning = Notice(
            "wrong_propensities",
            f"The weights average {mean.value:.3g}, not 1, so the propensities look wrong. "
            "Each must be the chance of that one item at that rank, not of the whole slate.",
        )
        return found._replace(warnings=(warning,))
    return found
