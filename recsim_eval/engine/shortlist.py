"""Ranks each user once per model, not once per slate.

Unless a model reacts, a user's slates all come from the head of one ranking. Only when clicks or
unreleased items use that head up is the user ranked again. Where items expire, most of a ranking
over all of them would be of no use, so each day's visitors are ranked over that day's items. A
model that would score every item anyway is ranked further ahead, into longer lists.
"""

from dataclasses import dataclass, replace
from math import floor
from typing import NamedTuple, Self

import numpy as np

from recsim_eval.core.arrays import Bools, Floats, Ints
from recsim_eval.core.jit import helper, kernel
from recsim_eval.core.protocols import Model
from recsim_eval.core.ranking import scores_every_item, top_for_requests, top_items
from recsim_eval.core.requests import RequestModel, Requests
from recsim_eval.engine.platform import Platform

SPARE_ITEMS, _SMALL_WORLD_PAIRS = 30, 1 << 24
_CATALOGUES_AHEAD = 5  # how many times the live items such a model ranks at once


class Heads(NamedTuple):
    """The head of each served user's ranking, from which clicked items are struck out."""

    items: Ints  # (users, room)
    length: Ints
    whole: Bools  # whether the ranking ends here
    valid_until: Floats  # when an item that was not ranked is released


@dataclass(frozen=True)
class Shortlist:
    model: Model | None  # None when the policy ignores the ranking
    users: Ints
    depth: int
    heads: Heads
    reacting: RequestModel | None  # the model, if it must be asked at every request
    looks_until: float | None  # the end of its service, if it is ranked further ahead

    @classmethod
    def build(
        cls, model: Model | None, platform: Platform, users: Ints, depth: int, until: float
    ) -> Self:
        """Lists from which the best `depth` items can be served, from now until then."""
        depth, n = min(depth, platform.n_items), len(users)
        reacting = model if depth and isinstance(model, RequestModel) and model.reacts else None
        room = (
            min(depth + _spare(model, platform), platform.n_items) if depth and not reacting else 0
        )
        expiring = platform.catalogue.expiry_time is not None
        if far := expiring and model is not None and scores_every_item(model):
            room = min(room * _CATALOGUES_AHEAD, platform.n_items)
        items, length = np.empty((n, room), np.int32), np.zeros(n, np.int32)
        heads = Heads(items, length, np.zeros(n, bool), np.zeros(n))
        shortlist = cls(model, users, depth, heads, reacting, until if far else None)
        if expiring:
            until = _horizon(platform, until) if far else min(until, floor(platform.time) + 1)
        coming = np.flatnonzero(platform.world.will_request(users, until))
        shortlist._fill(platform, coming, platform.catalogue.live_during(platform.time, until))
        return shortlist

    def copy(self) -> Self:
        return replace(self, heads=Heads._make(array.copy() for array in self.heads))

    def renew(self, platform: Platform, positions: Ints, until: float) -> None:
        """Refill the lists that lack an item which is released before `until`."""
        if len(outdated := positions[self.heads.valid_until[positions] < until]):
            allowed = platform.live
            if self.looks_until is not None:
                horizon = _horizon(platform, self.looks_until)
                allowed |= platform.catalogue.live_during(platform.time, horizon)
            self._fill(platform, outdated, allowed)

    def refill(self, platform: Platform, positions: Ints) -> None:
        """Rank these users again, over the items that are live now."""
        self._fill(platform, positions, platform.live)

    def _fill(self, platform: Platform, positions: Ints, allowed: Bools) -> None:
        heads, users = self.heads, self.users[positions]
        if self.model is None or not heads.items.size:
            return
        best = top_items(self.model, users, heads.items.shape[1], allowed, platform.barred(users))
        heads.items[positions] = best
        heads.length[positions] = (best >= 0).sum(axis=1)
        heads.whole[positions] = (best[:, -1] < 0) | (best.shape[1] == platform.n_items)
        left_out = platform.catalogue.release_time[~allowed]
        heads.valid_until[positions] = left_out[left_out > platform.time].min(initial=np.inf)

    def rankings(
        self, platform: Platform, positions: Ints, requests: Requests, released: Bools, until: float
    ) -> Ints:
        """The best `depth` eligible items for each request of the users at these positions."""
        if self.reacting:
            barred = platform.barred(requests.user)
            return top_for_requests(self.reacting, requests, self.depth, released, barred)
        rankings = np.empty((len(positions), self.depth), np.int32)
        if not (ready := _read_all(self.heads, positions, released, until, rankings)).all():
            self.refill(platform, positions[~ready])
            _read_all(self.heads, positions, released, until, rankings)
        return rankings

    def strike(self, positions: Ints, items: Ints) -> None:
        _strike_all(self.heads, positions, items)


def _spare(model: Model | None, platform: Platform) -> int:
    """Longer lists run out less often, and cost little in a small world.

    They are not for models whose lists depend on which items were allowed when they were asked.
    """
    is_small = len(platform.everyone) * platform.n_items <= _SMALL_WORLD_PAIRS
    depends = isinstance(model, RequestModel) or platform.catalogue.turns_over
    return SPARE_ITEMS * (2 if is_small and not depends else 1)


def _horizon(platform: Platform, until: float) -> float:
    """When more items will have been live than a list can make room for, or else `until`."""
    release, most = platform.catalogue.release_time, (_CATALOGUES_AHEAD - 1) * platform.live.sum()
    coming = np.sort(release[release > platform.time])
    return float(coming[most:].min(initial=until))


@helper
def read_head(heads: Heads, index: int, released: Bools, until: float, row: int, out: Ints) -> bool:
    """Copy the user's best released items into that row, if the list still holds them all."""
    depth, found = out.shape[1], 0
    for place in range(heads.length[index]):
        if found == depth:
            break
        item = heads.items[np.uint64(index), place]
        out[np.uint64(row), np.uint64(found)] = item
        found += released[np.uint32(item)]
    for place in range(found, depth):
        out[row, place] = -1
    enough = found == depth or heads.whole[index]
    return bool(depth == 0 or (enough and heads.valid_until[index] >= until))


@helper
def strike_out(heads: Heads, index: int, item: int) -> None:
    items, length = heads.items[index], heads.length[index]
    for found in range(length):
        if items[found] == item:
            for place in range(np.uint64(found), np.uint64(length - 1)):
                items[place] = items[place + np.uint64(1)]
            heads.length[index] = length - 1
            break


@kernel
def _read_all(heads: Heads, positions: Ints, released: Bools, until: float, out: Ints) -> Bools:
    ready = np.empty(len(positions), np.bool_)
    for row in range(len(positions)):
        ready[row] = read_head(heads, positions[row], released, until, row, out)
    return ready


@kernel
def _strike_all(heads: Heads, positions: Ints, items: Ints) -> None:
    for click in range(len(positions)):
        strike_out(heads, positions[click], items[click])
