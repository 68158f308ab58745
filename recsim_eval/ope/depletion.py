"""How far a ranking's rate falls once it is live, on a platform that never repeats a clicked item.

What a user likes is clicked and leaves, and what they do not like stays at the top. A one-step
estimate sees only the first day of this, and so flatters a ranking whose best items are few. Here
the reward model plays each user's ranking forward, for as many slates as they are expected to ask.
"""

from math import hypot
from typing import NamedTuple

import numpy as np

from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.core.protocols import Scorer
from recsim_eval.core.ranking import ItemSets, top_items
from recsim_eval.core.stream import Stream
from recsim_eval.ope.diagnostics import PolicyEstimate
from recsim_eval.ope.evaluated import EvaluatedRows

_MOST_USERS = 5000
_DEPTH_IN_SLATES = 8
# The log cannot check the forecast, so the interval allows this share of the change as error.
_DOUBT_OF_DEPLETION = 0.5


class Remaining(NamedTuple):
    """The model's rate over the test, as a multiple of its rate on the logged rows."""

    top: float  # from the items that fill the first slate
    deeper: float  # from those that come up later


class Depletion:
    """Plays rankings forward for a sample of the users who were active in the evaluated period."""

    def __init__(self, requests: EvaluatedRows, horizon_days: float | None, stream: Stream) -> None:
        log = requests.whole
        active = np.unique(requests.log.slates.user)
        chosen = np.argsort(stream.child("users").uniform(active))[:_MOST_USERS]
        self._requests, self._luck = requests, stream.child("clicks")
        self._users = np.sort(active[chosen])
        self._rows = np.flatnonzero(np.isin(requests.user, self._users))
        length = 1.0 if horizon_days is None else horizon_days / (log.end - log.start)
        self._slates = length * np.bincount(log.slates.user)[self._users]
        self._barred = ItemSets.barred_by(log)

    def rankings(self, scorer: Scorer) -> Ints:
        """What each sampled user may still be shown at the log's end, best first."""
        log, size = self._requests.whole, len(self._requests.examination)
        depth = max(size, min(log.n_items, _DEPTH_IN_SLATES * size))
        released = log.catalogue.release_time < log.end
        return top_items(scorer, self._users, depth, released, self._barred)

    def remaining(
        self, rankings: Ints, worths: list[Floats], one_step: list[Floats]
    ) -> list[Remaining]:
        """One for each reward. `one_step` holds the model's expectation for each logged row."""
        model, theta = self._requests.model, self._requests.examination
        users, items = np.broadcast_arrays(self._users[:, None], np.maximum(rankings, 0))
        relevance = model.relevance(users.ravel(), items.ravel()).reshape(items.shape)
        # Keyed by item, so that two rankings share their luck. A mirrored draw halves the noise.
        luck = self._luck.uniform(users[:, :1], items)
        clicks = np.zeros(items.shape)
        for draw in (luck, 1 - luck):
            patience = np.where(rankings < 0, np.inf, -np.log(draw) / relevance)
            clicks += play(patience, self._slates, theta) / 2
        shown = self._slates @ np.minimum((rankings >= 0).sum(axis=1), len(theta))
        shares = []
        for worth, by_row in zip(worths, one_step, strict=True):
            live = (clicks * worth[model.fold[users], items]).sum(axis=0)
            now = float(by_row[self._rows].mean())
            if not live.sum() > 0 or not now > 0:
                shares.append(Remaining(1.0, 0.0))
                continue
            top, deeper = (float(part.sum() / shown / now) for part in np.split(live, [len(theta)]))
            shares.append(Remaining(top, deeper))
        return shares


def depleted(corrected: PolicyEstimate, modelled: float, shares: Remaining) -> PolicyEstimate:
    """The log's correction of the model applies to the top items, the only ones that it checked."""
    value = shares.top * corrected.value + shares.deeper * modelled
    doubt = _DOUBT_OF_DEPLETION * (corrected.value - value)
    below, above = (
        hypot(sum(shares) * (end - corrected.value), doubt)
        for end in (corrected.low, corrected.high)
    )
    low = max(value - below, min(corrected.low, 0))
    return corrected._replace(value=value, low=low, high=value + above)


def play(patience: Floats, slates: Floats, examination: Floats) -> Floats:
    """How often each place of each ranking is clicked within that user's number of slates.

    An item is clicked once it has had `patience` looks. It then leaves, and those below move up.
    The last place stands for all deeper ones, so it may be clicked more than once.

    >>> play(np.array([[1.0, 9.0, 1.0, 9.0]]), np.array([3.0]), np.array([1.0, 0.5]))
    array([[1., 0., 1., 0.]])
    """
    size, depth = len(examination), patience.shape[1]
    clicks, ranks = np.zeros(patience.shape), np.arange(size)
    users, place = np.arange(len(slates)), np.tile(ranks, (len(slates), 1))
    needed, left = patience[:, :size].copy(), slates.astype(float)
    for entrant in range(size, 2 * depth):
        waits = needed / examination
        rank, wait = waits.argmin(axis=1), waits.min(axis=1)
        going = np.flatnonzero(wait <= left)
        if not len(going):
            break
        users, rank, wait, place = users[going], rank[going], wait[going], place[going]
        needed, left = needed[going] - wait[:, None] * examination, left[going] - wait
        clicks[users, place[np.arange(len(users)), rank]] += 1
        source = np.minimum(ranks + (ranks >= rank[:, None]), size - 1)
        needed, place = np.take_along_axis(needed, source, 1), np.take_along_axis(place, source, 1)
        place[:, -1] = min(entrant, depth - 1)
        needed[:, -1] = patience[users, place[:, -1]]
    return clicks
