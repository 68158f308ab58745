"""What a model would have shown at each request of a log, knowing only what was known then."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from recsim_eval.core.arrays import Bools, Floats, Ints, stable_order
from recsim_eval.core.history import ItemSets
from recsim_eval.core.jit import lean_kernel
from recsim_eval.core.log import Log
from recsim_eval.core.protocols import Model
from recsim_eval.core.ranking import top_for_requests, top_items, user_blocks
from recsim_eval.core.requests import LoggedRequests, RequestModel, earlier_in_group, reacts, spans


def replay_slates(model: Model, past: Log, requests: Log, slate_size: int) -> Ints:
    """The model's top eligible items at each slate of `requests`: (slates, slate_size)."""
    return Replay(past, requests, np.arange(requests.n_slates)).lists(model, slate_size)


class _Events(NamedTuple):
    """The requests that are asked about and the clicks that bar an item, by user and time."""

    offsets: Ints  # of each user's
    what: Ints  # a position in `asked`, or ~item for a click
    time: Floats


@dataclass(frozen=True, eq=False)
class Replay:
    """Some of a log's slates, by their positions in rising order, to be made again by any model.

    History and eligibility follow what really happened, in `past` and earlier in `log`.
    """

    past: Log
    log: Log
    asked: Ints

    def lists(self, model: Model, depth: int) -> Ints:
        """(asked, depth). A list with too few eligible items is padded with -1."""
        return self._reacting(model, depth) if reacts(model) else self._fixed(model, depth)

    @cached_property
    def _logged(self) -> LoggedRequests:
        return LoggedRequests.of(self.past, self.log)

    @cached_property
    def _waves(self) -> list[Ints]:
        """No batch holds two requests of one user, since the later would answer the earlier."""
        nth = earlier_in_group(self.log.slates.user[self.asked])
        return np.split(np.argsort(nth, kind="stable"), np.cumsum(np.bincount(nth))[:-1])

    def _reacting(self, model: RequestModel, depth: int) -> Ints:
        log, lists = self.log, np.empty((len(self.asked), depth), np.int32)
        release, expiry = log.catalogue.release_time, log.catalogue.expiry
        coming, going = self._in_order(release), self._in_order(expiry)
        for wave in self._waves:
            for block in user_blocks(len(wave), len(coming) + len(going)):
                slates = self.asked[wave[block]]
                requests = self._logged.at(slates)
                # The batch shares what was live at any of its requests, and each bars the rest.
                out = np.searchsorted(release[coming], requests.time, side="right")
                row, entry = spans(out, np.full(len(out), out[-1]))
                early = requests.user[row], coming[entry]
                gone = np.searchsorted(expiry[going], requests.time, side="right")
                row, entry = spans(np.full(len(gone), gone[0]), gone)
                late = requests.user[row], going[entry]
                clicked = self._logged.clicked_before(slates[: None if log.exclude_clicked else 0])
                users, items = np.hstack([early, late, clicked])
                barred = ItemSets.from_pairs(users, items, log.n_users)
                allowed = (release <= requests.time[-1]) & (requests.time[0] < expiry)
                lists[wave[block]] = top_for_requests(model, requests, depth, allowed, barred)
        return lists

    def _in_order(self, times: Floats) -> Ints:
        """The items whose time falls within the log, earliest first."""
        first = self.log.slates.time.min(initial=np.inf)
        items = np.flatnonzero((times > first) & (times < self.log.end))
        return items[np.argsort(times[items])]

    @cached_property
    def _events(self) -> _Events:
        log, n = self.log, None if self.log.exclude_clicked else 0
        slate = np.append(self.asked, log.clicks.slate[:n])
        what = np.append(np.arange(len(self.asked)), ~log.clicks.item[:n])
        in_time = stable_order(slate)  # so a slate comes before its own clicks
        offsets, order = ItemSets.from_pairs(log.slates.user[slate[in_time]], in_time, log.n_users)
        return _Events(offsets, what[order], log.slates.time[slate[order]])

    def _fixed(self, model: Model, depth: int) -> Ints:
        """Each user is ranked once, and deeper only if their clicks use the list up."""
        log, catalogue = self.log, self.log.catalogue
        lists = np.empty((len(self.asked), depth), np.int32)
        allowed = catalogue.live_during(log.slates.time.min(initial=np.inf), log.end)
        barred, events = ItemSets.barred_by(self.past), self._events
        users, wanted = np.flatnonzero(np.bincount(log.slates.user[self.asked])), 2 * depth + 8
        while len(users):
            rankings = top_items(model, users, min(wanted, log.n_items + 1), allowed, barred)
            ran_out, removed_for = np.zeros(len(users), bool), np.full(log.n_items, -1)
            live = catalogue.release_time, catalogue.expiry
            _replay(rankings, users, events, *live, removed_for, lists, ran_out)
            users, wanted = users[ran_out], 4 * wanted
        return lists


@lean_kernel
def _replay(
    rankings: Ints,
    users: Ints,
    events: _Events,
    release: Floats,
    expiry: Floats,
    removed_for: Ints,
    lists: Ints,
    ran_out: Bools,
) -> None:
    depth = lists.shape[1]
    for index in range(len(users)):
        for event in range(events.offsets[users[index]], events.offsets[users[index] + 1]):
            what, time, size = events.what[event], events.time[event], 0
            if what < 0:
                removed_for[~what] = index
                continue
            for place in range(rankings.shape[1]):
                if size == depth or rankings[index, place] < 0:
                    break
                item = np.uint32(rankings[index, place])
                lists[what, np.uint64(size)] = item
                live = (release[item] <= time) & (time < expiry[item])
                size += live & (removed_for[item] != index)
            for place in range(size, depth):
                lists[what, place] = -1
            ran_out[index] |= size < depth and rankings[index, -1] >= 0
