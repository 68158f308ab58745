"""Lays a policy over the log: the rows that it matches, and their weights."""

from typing import NamedTuple

import numpy as np

from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.core.notices import Notice
from recsim_eval.ope.diagnostics import interval
from recsim_eval.ope.evaluated import EvaluatedRows
from recsim_eval.ope.evidence import Terms, Weighting
from recsim_eval.ope.forecast import Reach
from recsim_eval.ope.targets import Target


class Match(NamedTuple):
    rows: Ints
    weight: Floats
    unsupported: float
    warnings: tuple[Notice, ...] = ()


def match(requests: EvaluatedRows, target: Target, reach: Reach) -> dict[Weighting, Match]:
    """The matched rows under each weighting that the log allows."""
    shown = requests.log.rows
    rows, exposure, probability = _overlap(requests, target)
    same = probability > 0
    by_rank = Match(
        rows[same], probability[same] / shown.propensity[rows[same]], reach.never_at_rank
    )
    if requests.log.policy is None:
        by_rank = _audited(by_rank, requests, reach)
    if requests.exposure is None:
        return {"item_position": by_rank}
    # Position weights make up for a poor rank, never for an item's absence from the slate.
    absent = max(0.0, 1 - float(exposure.sum() / reach.looks.sum())) if len(rows) else 1.0
    by_item = Match(rows, exposure / requests.exposure[rows], reach.never)
    return {
        "item_position": by_rank,
        "position": Match(rows, exposure / requests.examination[shown.rank[rows] - 1], absent),
        "exposure": by_item if requests.log.policy else by_rank,
    }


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
    totals = np.bincount(requests.unit[found.rows], weight, len(reach.shown)).astype(float)
    mean = interval(Terms(totals, reach.shown, weight, float(weight @ weight / weight.sum())))
    # Twice the interval's reach, or one sound log in twenty would be accused.
    if requests.greedy or 2 * mean.high - mean.value < 1:
        return found._replace(unsupported=max(found.unsupported, 1 - mean.value))
    if 2 * mean.low - mean.value > 1:
        warning = Notice(
            "wrong_propensities",
            f"The weights average {mean.value:.3g}, not 1, so the propensities look wrong. "
            "Each must be the chance of that one item at that rank, not of the whole slate.",
        )
        return found._replace(warnings=(warning,))
    return found
