"""Turns the kernel's tape into a log in time order."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.core.jit import kernel
from recsim_eval.core.log import Catalogue, Log, Responses, Rows, Slates
from recsim_eval.core.logged_policy import LoggedPolicy
from recsim_eval.engine.layout import Tape
from recsim_eval.engine.platform import Platform
from recsim_eval.policies.spec import Exposure
from recsim_eval.worlds.model import World


def blank_tape(room: int, slate_size: int, depth: int) -> Tape:
    return Tape(
        used=np.zeros(2, np.int64),
        time=np.empty(room),
        facts=np.empty((room, 4), np.int32),
        items=np.empty((room, slate_size), np.int32),
        base=np.empty((room, depth), np.int32),
        clicked=np.empty((room, slate_size), bool),
        responses=np.empty((room + slate_size, 3)),
    )


def with_room(tape: Tape) -> Tape:
    """The tape, made longer if another slate might not fit."""
    slates, clicks = tape.used
    room, slate_size = tape.items.shape
    if room == 0 or (slates < room and clicks + slate_size <= len(tape.responses)):
        return tape
    longer = blank_tape(2 * room, slate_size, tape.base.shape[1])
    for new, old in zip(longer, tape, strict=True):
        new[: len(old)] = old
    return longer


@dataclass
class Recorder:
    """Numbers slates and sessions across all the parts of one log."""

    catalogue: Catalogue
    user_ids: Ints
    item_ids: Ints
    session: Ints  # each user's current one
    issued: Ints  # two numbers: slates and sessions so far

    @classmethod
    def start(cls, world: World) -> Self:
        users, items = np.arange(world.spec.users), np.arange(world.spec.items)
        return cls(world.catalogue, users, items, np.zeros_like(users), np.zeros(2, np.int64))

    def copy(self) -> Self:
        return replace(self, session=self.session.copy(), issued=self.issued.copy())

    def transcribe(self, tape: Tape, platform: Platform, exposure: Exposure, end: float) -> Log:
        """Empty the tape into a log that runs from the platform's time to `end`.

        It holds conversions that are still to come: `Log.before` hides them.
        """
        (n, n_clicks), slate_size = tape.used, platform.slate_size
        order = np.argsort(tape.time[:n])
        n_eligible = tape.facts[order, 2]
        size = np.minimum(n_eligible, slate_size)
        slates = Slates(
            id=self.issued[0] + np.arange(n),
            user=np.empty(n, np.int32),
            session=np.empty(n, np.int64),
            time=tape.time[order],
            size=size,
        )
        rows = Rows._make(np.empty(size.sum(), kind) for kind in (np.int32, np.int16, float, bool))
        responses = np.empty((3, n_clicks))
        _gather(tape, order, exposure.epsilon, self.session, self.issued, slates, rows, responses)
        base = np.take(tape.base, order, axis=0)
        policy = LoggedPolicy(slate_size, exposure.epsilon, exposure.temperature, base, n_eligible)
        if exposure.temperature is not None:
            of_row = np.repeat(np.arange(n), size)
            rows.propensity[:] = policy.probability(of_row, rows.item, rows.rank)
        tape.used[:] = 0
        return Log(
            slates,
            rows,
            Responses(*responses),
            self.catalogue,
            self.user_ids,
            self.item_ids,
            platform.time,
            end,
            platform.exclude_clicked,
            policy,
        )


@kernel
def _gather(
    tape: Tape,
    order: Ints,
    epsilon: float,
    session: Ints,
    issued: Ints,
    slates: Slates,
    rows: Rows,
    responses: Floats,
) -> None:
    row = click = 0
    for slate in range(len(order)):
        entry = order[slate]
        user, source = tape.facts[entry, 0], tape.facts[entry, 3]
        if tape.facts[entry, 1] == 0:
            session[user] = issued[1]
            issued[1] += 1
        slates.user[slate], slates.session[slate] = user, session[user]
        by_chance = epsilon / tape.facts[entry, 2]
        for rank in range(slates.size[slate]):
            item = tape.items[entry, rank]
            planned = rank < tape.base.shape[1] and tape.base[entry, rank] == item
            rows.item[row], rows.rank[row] = item, rank + 1
            rows.propensity[row] = by_chance + (1 - epsilon) * planned
            rows.click[row] = tape.clicked[entry, rank]
            if rows.click[row]:
                for field in range(3):
                    responses[field, click] = tape.responses[source, field]
                source += 1
                click += 1
            row += 1
    issued[0] += len(order)
