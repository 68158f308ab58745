"""Context: the device and the hour change what attracts, and how far down a slate people look."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import pi, sqrt
from typing import Self

import numpy as np

from recsim_eval.core.arrays import Array, Floats, Ints
from recsim_eval.core.stream import Stream
from recsim_eval.worlds.mechanism import Mechanism, Occasion, Scene, rate_keeping_offset
from recsim_eval.worlds.responses import LogOdds

DEVICES = np.array(["desktop", "mobile"])
# A situation is device × 24 + hour.
_MOBILE, _HOUR = np.divmod(np.arange(48), 24)
_ANGLE = 2 * pi * _HOUR / 24
# Half of the variance is the device's, and half the hour's.
_SIDES = np.stack([(2 * _MOBILE - 1) / sqrt(2), np.cos(_ANGLE) / sqrt(2), np.sin(_ANGLE) / sqrt(2)])
_HASTE = 0.4 * _MOBILE + 0.1 * (1 + np.cos(_ANGLE))  # most on a phone at midnight


@dataclass(frozen=True)
class DeviceAndHour(Mechanism):
    mobile_share: Floats  # of each user's sessions
    effect: Floats  # (items, situations), in log-odds
    decay: Floats  # (situations,): rank k's examination is multiplied by k ** -decay

    @classmethod
    def draw(cls, strength: float, scene: Scene, stream: Stream) -> Self:
        topic, rng = scene.topics(stream.child("topics")), stream.child("traits").generator()
        shared, own = rng.standard_normal((2, len(topic), len(_SIDES)))
        effect = strength * (shared[topic] + own) / sqrt(2) @ _SIDES
        drawn = cls(rng.random(scene.known.n_users), effect, strength * _HASTE)
        return replace(drawn, effect=effect + rate_keeping_offset(drawn, scene, stream))

    def _situation(self, at: Occasion) -> Ints:
        mobile = at.luck.child("device").uniform(at.user, at.visit) < self.mobile_share[at.user]
        # Somebody who has left for good is due at infinity.
        hour = (24 * np.nan_to_num(at.time, posinf=0)).astype(np.int64) % 24
        return 24 * mobile + hour

    def _attention(self, slate_size: int) -> Floats:
        return np.arange(1.0, slate_size + 1) ** -self.decay[:, None]

    def adjust(self, at: Occasion, items: Ints, odds: LogOdds) -> None:
        odds.click[:] += self.effect[items, self._situation(at)[:, None]]

    def distract(self, at: Occasion, examination: Floats) -> None:
        examination *= self._attention(examination.shape[1])[self._situation(at)]

    def usual_attention(self, slate_size: int) -> Floats:
        usual: Floats = self._attention(slate_size).mean(axis=0)
        return usual

    def undistracted(self) -> Self:
        return replace(self, decay=np.zeros_like(self.decay))

    def context(self, at: Occasion) -> Mapping[str, Array]:
        situation = self._situation(at)
        return {"device": DEVICES[_MOBILE[situation]], "hour": _HOUR[situation]}
