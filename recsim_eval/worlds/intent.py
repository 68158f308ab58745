"""Intent: each session is after one topic."""

from dataclasses import dataclass, replace
from math import sqrt
from typing import Self

import numpy as np

from recsim_eval.core.arrays import Ints
from recsim_eval.core.stream import Stream
from recsim_eval.worlds.mechanism import Mechanism, Occasion, Scene, rate_keeping_offset
from recsim_eval.worlds.responses import LogOdds


@dataclass(frozen=True)
class SessionGoals(Mechanism):
    topic: Ints
    n_topics: int
    gain: float  # in log-odds, for an item of the session's topic
    offset: float = 0.0

    @classmethod
    def draw(cls, strength: float, scene: Scene, stream: Stream) -> Self:
        topic = scene.topics(stream.child("topics"))
        n = int(topic.max()) + 1
        goals = cls(topic, n, strength * n / sqrt(n - 1))
        return replace(goals, offset=rate_keeping_offset(goals, scene, stream))

    def adjust(self, at: Occasion, items: Ints, odds: LogOdds) -> None:
        goal = (self.n_topics * at.luck.child("goal").uniform(at.user, at.visit)).astype(np.int64)
        odds.click[:] += self.gain * (self.topic[items] == goal[:, None]) + self.offset
