"""A world at one moment: everything that a fork has to copy."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from recsim_eval.core.arrays import Ints
from recsim_eval.core.jit import kernel
from recsim_eval.core.ranking import ItemSets
from recsim_eval.core.stream import Stream
from recsim_eval.engine.layout import History, Keys, Progress
from recsim_eval.worlds.attention import ClickModel
from recsim_eval.worlds.model import UserState, World
from recsim_eval.worlds.response import Snapshot


@dataclass
class Platform:
    world: World
    gaze: ClickModel
    exclude_clicked: bool
    stream: Stream
    time: float
    mind: UserState
    progress: Progress
    history: History
    served: Ints  # one number, shared with every fork: slates served so far

    @classmethod
    def open(cls, world: World, slate_size: int, exclude_clicked: bool, stream: Stream) -> Self:
        """The platform on its first morning. New users visit as they arrive."""
        n, traits = world.spec.users, world.users
        wait_days = -np.log(stream.child("first").uniform(np.arange(n))) / traits.visits_per_day
        first_visit = np.where(traits.arrival_time > 0, traits.arrival_time, wait_days)
        return cls(
            world,
            world.spec.attention.gaze(slate_size),
            exclude_clicked,
            stream,
            time=0.0,
            mind=world.first_mind.copy(),
            progress=Progress(first_visit, np.zeros(n, np.int64), np.zeros(n, np.int64)),
            history=History(
                latest=np.full(n, -1, np.int32),
                length=np.zeros(n, np.int32),
                item=np.zeros(4 * n + slate_size, np.int32),
                earlier=np.zeros(4 * n + slate_size, np.int32),
                used=np.zeros(1, np.int64),
            ),
            served=np.zeros(1, np.int64),
        )

    def fork(self, stream: Stream | None = None) -> Self:
        """An independent copy. Forks on the same stream have the same luck."""
        return replace(
            self,
            stream=stream or self.stream,
            mind=self.mind.copy(),
            progress=Progress._make(array.copy() for array in self.progress),
            history=History._make(array.copy() for array in self.history),
        )

    @property
    def slate_size(self) -> int:
        return len(self.gaze.examination)

    def arrived(self) -> Ints:
        """All who have arrived so far, churned or not."""
        return np.flatnonzero(self.world.users.arrival_time <= self.time)

    def snapshot(self) -> Snapshot:
        return Snapshot(self.world, self.mind.copy(), int(self.time))

    def keys(self) -> Keys:
        streams = {name: self.stream.child(name) for name in Keys._fields}
        streams["quirk"] = self.world.quirks
        return Keys._make(np.uint64(stream.key) for stream in streams.values())

    def make_room(self) -> None:
        """Grow the history when another slate's clicks might not fit."""
        history = self.history
        if history.used[0] + self.slate_size > len(history.item):
            self.history = history._replace(
                item=np.tile(history.item, 2), earlier=np.tile(history.earlier, 2)
            )

    def barred(self, users: Ints) -> ItemSets:
        """What may no longer be shown to these users. Others' sets are left empty."""
        offsets = np.zeros(self.world.spec.users + 1, np.int64)
        offsets[users + 1] = self.history.length[users]
        np.cumsum(offsets, out=offsets)
        items = np.empty(offsets[-1], np.int32)
        history = self.history
        _unlink(users, history.latest, history.item, history.earlier, offsets, items)
        return ItemSets(offsets, items)


@kernel
def _unlink(users: Ints, latest: Ints, item: Ints, earlier: Ints, offsets: Ints, out: Ints) -> None:
    for user in users:
        entry = latest[user]
        for place in range(offsets[user], offsets[user + 1]):
            out[place] = item[entry]
            entry = earlier[entry]
