"""Sessions served side by side in one world, a slate in each lane at every step."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from recsim_eval.core.arrays import Array, Bools, Floats, Ints
from recsim_eval.core.serving import Reactions
from recsim_eval.core.stream import Stream
from recsim_eval.engine.platform import Platform
from recsim_eval.worlds.context import DEVICES


class Turn(NamedTuple):
    """A row for each lane."""

    served: Bools  # the others began a new session
    slates: Ints
    clicked: Bools
    reward: Floats
    terminated: Bools
    truncated: Bools


class Lanes:
    """Users take free lanes in the order of their visits. After `days` the world starts again."""

    def __init__(self, first_morning: Platform, days: int, n_lanes: int, stream: Stream) -> None:
        self._first_morning, self._days, self._stream = first_morning, days, stream
        self._users = np.zeros(n_lanes, np.int64)
        self._start_again()
        self.observation = self._observe(self._users)
        self.begin(np.arange(n_lanes))

    def _start_again(self) -> None:
        self._stream = self._stream.child("next")
        platform = self._first_morning
        self._platform = replace(platform.fork(), world=platform.world.stand_ins(self._stream))
        self._queue, self._busy = np.zeros(0, np.int64), np.zeros(len(self._users), bool)

    def begin(self, lanes: Ints) -> None:
        """Start a session in each of these lanes. Any that was under way there is put off."""
        self._busy[lanes] = False
        if not self._fill_queue(len(lanes), self._days):
            self._start_again()
            self._fill_queue(len(lanes), np.inf)
        self._users[lanes], self._queue = self._queue[: len(lanes)], self._queue[len(lanes) :]
        self._busy[lanes] = True
        for name, values in self._observe(self._users[lanes]).items():
            self.observation[name][lanes] = values

    def _fill_queue(self, length: int, last_day: float) -> bool:
        platform = self._platform
        while len(self._queue) < length:
            due = platform.world.due(platform.everyone, platform.time + 1)
            due[self._users[self._busy]] = False
            waiting = np.flatnonzero(due)
            self._queue = waiting[np.argsort(platform.world.whereabouts(waiting)[0])]
            if len(waiting) < length:
                if platform.time + 1 >= last_day:
                    return False
                platform.time += 1
                platform.world.pass_night()
        return True

    def step(self, actions: Ints, worth: Callable[[Reactions], Array]) -> Turn:
        platform, served = self._platform, self._busy.copy()
        users, slates = self._users[served], np.full(actions.shape, -1, np.int32)
        slates[served] = shown = self._showable(users, actions[served])
        reactions = platform.world.respond(users, shown)
        clicked, reward = np.zeros(actions.shape, bool), np.zeros(len(actions))
        clicked[served], reward[served] = reactions.clicked, worth(reactions).sum(axis=1)
        row, rank = np.nonzero(reactions.clicked)
        platform.history = platform.history.extended(users[row], shown[row, rank])

        seen, terminated = self._observe(users), np.zeros_like(served)
        terminated[served] = over = seen["step"] == 0
        for name, values in seen.items():
            if name != "recent":  # when and how a user will next come is in the future
                values[over] = self.observation[name][terminated]
            self.observation[name][served] = values
        self._busy &= ~terminated
        if not served.all():
            self.begin(np.flatnonzero(~served))
        return Turn(served, slates, clicked, reward, terminated, ~self._busy & ~terminated)

    def _showable(self, users: Ints, items: Ints) -> Ints:
        """Without repeated and ineligible items; those below move up."""
        kept = self._platform.eligibility().allows(users, items)
        for rank in range(1, items.shape[1]):
            kept[:, rank] &= (items[:, :rank] != items[:, rank, None]).all(axis=1)
        order = np.argsort(~kept, axis=1, kind="stable")
        return np.take_along_axis(np.where(kept, items, -1), order, axis=1).astype(np.int32)

    def _observe(self, users: Ints) -> dict[str, Array]:
        requests, context = self._platform.requests(users), self._platform.world.context(users)
        names = ("user", "time", "session", "step", "recent")
        observation = {name: np.array(getattr(requests, name)) for name in names}
        if context:
            observation |= {**context, "device": np.searchsorted(DEVICES, context["device"])}
        return observation
