"""Weights that need more of the logger than one item's chance: a slate's top, and a category's."""

import numpy as np

from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.core.log import Log
from recsim_eval.core.logged_policy import softmax_weights
from recsim_eval.ope.targets import Target


def prefix_weights(log: Log, slates: Ints) -> tuple[Ints, Floats]:
    """The rows down to which a logged slate is the policy's, and 1 / the chance of that."""
    assert log.policy is not None
    policy, depth = log.policy, log.policy.base.shape[1]
    request, parts = np.arange(log.n_slates), []
    by_chance, on_purpose = np.full(len(request), policy.epsilon), np.full(len(request), 1.0)
    weights = np.append(softmax_weights(depth, policy.temperature or 1.0), 0)
    left = np.append(0, np.cumsum(weights))[np.minimum(policy.n_eligible, depth)]
    for rank in range(slates.shape[1]):
        request = request[log.slates.size[request] > rank]
        request = request[log.rows.item[log.offsets[request] + rank] == slates[request, rank]]
        listed = policy.base[request] == slates[request, rank, None]
        place = np.column_stack([listed, np.ones(len(request), bool)]).argmax(axis=1)
        by_chance[request] /= policy.n_eligible[request] - rank
        if policy.temperature is None:
            on_purpose[request] *= (place == rank) & (place < depth)
        else:
            on_purpose[request] *= weights[place] / np.maximum(left[request], 1e-300)
            left[request] -= weights[place]
        chance = by_chance[request] + (1 - policy.epsilon) * on_purpose[request]
        parts.append((log.offsets[request] + rank, 1 / chance))
    rows, weight = map(np.concatenate, zip(*parts, strict=True))
    return rows, weight


def category_exposure(
    target: Target, requests: Ints, items: Ints, category: Ints, examination: Floats
) -> Floats:
    """The policy's exposure of each item's whole category in that request."""
    exposure = np.zeros(len(items))
    for rank, theta in enumerate(examination, 1):
        others, chance = target.choices(requests, np.full(len(requests), rank))
        exposure += theta * (chance * (category[others] == category[items, None])).sum(axis=1)
    return exposure


def logged_category_exposure(whole: Log, first_slate: int, theta: Floats) -> Floats:
    """The same under the logger, for each row from that slate on."""
    log, category = whole.select(slice(first_slate, whole.n_slates)), whole.catalogue.category
    assert log.policy is not None
    policy, slates = log.policy, np.arange(log.n_slates)
    own, request = category[log.rows.item], log.per_row(slates)
    looks = np.cumsum(theta)[np.minimum(policy.n_eligible, len(theta)) - 1]
    by_chance = policy.epsilon * looks / policy.n_eligible
    exposure: Floats = by_chance[request] * _eligible_alike(whole, request + first_slate, own)
    for items in policy.base.T:
        on_purpose = (policy.exposure(slates, items, theta) - by_chance) * (items >= 0)
        exposure += on_purpose[request] * (category[items][request] == own)
    return exposure


def _eligible_alike(whole: Log, slate: Ints, own: Ints) -> Ints:
    """How many items of each category could have been shown in that slate."""
    category, own = whole.catalogue.category.astype(np.int64) + 1, own.astype(np.int64) + 1

    def so_far(group: Ints, since: Ints, asked: Ints) -> Ints:
        """Members of each asked group that count from that slate or an earlier one."""
        keys, first = np.sort(group * (whole.n_slates + 1) + since), asked * (whole.n_slates + 1)
        return np.searchsorted(keys, first + slate, "right") - np.searchsorted(keys, first)

    count = so_far(category, np.searchsorted(whole.slates.time, whole.catalogue.release_time), own)
    if whole.exclude_clicked:
        clicks, width = whole.clicks, category.max() + 1
        clicked = clicks.user * width + category[clicks.item]
        count -= so_far(clicked, clicks.slate + 1, whole.slates.user[slate] * width + own)
    return count
