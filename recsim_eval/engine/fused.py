"""The fast path: the general loop's own steps, in one kernel that runs up to the next event.

It serves a `SlateRule`, over a model that does not react, in an invented or calibrated world with
none of the `Mechanism`s of `worlds.mechanisms`. Expiry, time spent and creators are within its
reach. A batch of users that fits the processor's cache gets one slate each, and then those who are
done make way for others.
"""

from typing import NamedTuple

import numpy as np

from recsim_eval.core.arrays import Array, Floats, Ints
from recsim_eval.core.history import Eligibility, remember
from recsim_eval.core.jit import helper, lean_kernel, unsigned
from recsim_eval.core.protocols import Reactions
from recsim_eval.engine.recorder import Served, SlateBuffer, Tally, record_slates
from recsim_eval.engine.shortlist import Heads, read_head, strike_out
from recsim_eval.policies.rule import Desk, Drawing, count_eligible, draw_slate
from recsim_eval.worlds.browsing import Browsing, Readers, arrive, click, look, move_on
from recsim_eval.worlds.invented import Equations, InventedResponses, absorb_click, set_odds
from recsim_eval.worlds.population import Population
from recsim_eval.worlds.responses import LogOdds

_ITEMS_PER_BATCH = 1280


class Serving(NamedTuple):
    users: Ints
    until: float
    heads: Heads
    rivals: Heads
    drawing: Drawing
    eligibility: Eligibility
    desk: Desk
    served: Served


class Responding(NamedTuple):
    browsing: Browsing
    terms: Equations
    readers: Readers
    examination: Floats  # (ranks, rows)
    odds: LogOdds
    reactions: Reactions


def responding_in(world: Population, slate_size: int) -> Responding | None:
    """The world as the kernel takes it, if it can, with room for a batch."""
    if world.mechanisms or not isinstance(world.responses, InventedResponses):
        return None
    n = max(1, _ITEMS_PER_BATCH // slate_size)
    seen = np.repeat(world.browsing.click_model.examination[:, None], n, axis=1)
    room = Readers.blank(n), seen, LogOdds.blank((n, slate_size)), Reactions.blank(n, slate_size)
    return Responding(world.browsing, world.responses.terms, *room)


@lean_kernel
def serve_wave(
    positions: Ints, serving: Serving, responding: Responding, buffer: SlateBuffer, tally: Tally
) -> tuple[bool, int]:
    """Advance the users at these positions, who must each have a request before `serving.until`.

    A user whose list runs out is left waiting at that slate. The wave ends early if the buffer or
    the history is full. Returns whether it did, and the number of slates.
    """
    browsing, terms, readers, examination, odds, reactions = responding
    users, until, heads, rivals, drawing, eligibility, desk, served = serving
    progress, history, slates = browsing.progress, eligibility.history, desk.items
    none = int(np.int64(0))  # a literal 0 would have every helper compiled once more
    n, admitted, total = none, none, none
    while n or admitted < len(positions):
        if _is_full(buffer, len(history.item) - history.used[0], len(slates), slates.size):
            return True, total
        while n < len(slates) and admitted < len(positions):
            served.position[n] = positions[admitted]
            readers.chance[n] = _touch(heads.items, positions[admitted]) + _touch(
                terms.state.fatigue, users[positions[admitted]]
            )
            n, admitted = n + 1, admitted + 1

        waiting, n = n, none
        for row in range(waiting):
            position = served.position[row]
            user = users[position]
            served.position[n], served.user[n], readers.user[n] = position, user, user
            served.time[n], served.step[n] = progress.next_time[user], progress.step[user]
            served.n_eligible[n] = count_eligible(eligibility, user)
            ready = read_head(heads, position, eligibility.released, until, n, desk.ranking)
            if drawing.interleave:
                ready &= read_head(rivals, position, eligibility.released, until, n, desk.rival)
            n += ready

        arrive(n, progress, readers)
        for row in range(n):
            size = draw_slate(readers.when[row], served.user[row], row, drawing, eligibility, desk)
            readers.size[row] = served.size[row] = size
            total += size > 0
        for rank in range(slates.shape[1]):
            n_looks = look(n, rank, examination, browsing.click_model, browsing.keys, readers)
            for turn in range(n_looks):
                own = readers.listed[turn]
                set_odds(readers.user[own], unsigned(slates[own, rank]), own, rank, terms, odds)
            click(n_looks, rank, slates, odds, browsing, readers, reactions)
        move_on(n, slates, browsing, readers)
        record_slates(n, served, desk, reactions, buffer, tally)

        before, n = n, none
        for row in range(before):
            position, user = served.position[row], served.user[row]
            for rank in range(slates.shape[1] if readers.clicks[row] else 0):
                if reactions.clicked[row, rank]:
                    item, reactions.clicked[row, rank] = slates[row, rank], False
                    absorb_click(user, item, reactions.pleased[row, rank], terms)
                    remember(history, user, item)
                    if eligibility.exclude_clicked:
                        strike_out(heads, position, item)
                        if drawing.interleave:
                            strike_out(rivals, position, item)
            served.position[n] = position
            n += progress.next_time[user] < until
    return False, total


@helper
def _touch(table: Array, row: int) -> float:
    """Read a row into the cache. In a short loop, the waits for memory overlap."""
    return float(table[row, 0] + table[row, -1]) if table.shape[1] else 0.0


@helper
def _is_full(buffer: SlateBuffer, room_in_history: int, slates: int, clicks: int) -> bool:
    """Whether that many more might not fit."""
    needed = max(buffer.used[0] + slates, buffer.used[1] + clicks)
    return bool(clicks > room_in_history or 0 < len(buffer.time) < needed)
