"""The parts that can be added to any world. Each is off unless it is named."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

from pydantic import Field

from recsim_eval.worlds.parts import Part

if TYPE_CHECKING:
    from recsim_eval.core.stream import Stream
    from recsim_eval.worlds.mechanism import Mechanism, Scene


class Extra(Part):
    """The settings of a mechanism."""

    OFF: ClassVar[dict[str, float]] = {"strength": 0}

    @property
    def is_on(self) -> bool:
        return any(getattr(self, name) for name in self.OFF)

    def mechanism(self, scene: Scene, stream: Stream) -> Mechanism:
        raise NotImplementedError


class Repetition(Extra):
    """An item that was examined and passed over attracts less next time. Off by default."""

    strength: float = Field(0.3, ge=0, le=10, description="Log-odds of a click lost each time.")
    half_life_days: float = Field(7.0, gt=0, le=1e6, description="How fast that fades.")

    def mechanism(self, scene: Scene, stream: Stream) -> Mechanism:
        from recsim_eval.worlds.repetition import RepetitionFatigue

        kept = 0.5 ** (1 / self.half_life_days)
        return RepetitionFatigue(self.strength, kept, scene.known.n_items)


class Context(Extra):
    """The device and the hour change attention and taste, and are logged. Off by default."""

    strength: float = Field(
        0.5, ge=0, le=10, description="Standard deviation of their effect on a click's log-odds."
    )

    def mechanism(self, scene: Scene, stream: Stream) -> Mechanism:
        from recsim_eval.worlds.context import DeviceAndHour

        return DeviceAndHour.draw(self.strength, scene, stream)


class Intent(Extra):
    """Each session has a hidden goal, which its first clicks reveal. Off by default."""

    strength: float = Field(
        1.0, ge=0, le=10, description="Standard deviation of the goal's effect on click log-odds."
    )

    def mechanism(self, scene: Scene, stream: Stream) -> Mechanism:
        from recsim_eval.worlds.intent import SessionGoals

        return SessionGoals.draw(self.strength, scene, stream)


class Organic(Extra):
    """Users also find and buy items without the recommender. Off by default."""

    OFF: ClassVar = {"share": 0}

    share: float = Field(
        0.3, ge=0, le=0.95, description="Roughly, the share of purchases that users plan alone."
    )
    delay_days: float = Field(
        3.0, gt=0, le=365, description="Mean time from wanting an item to buying it unprompted."
    )

    def mechanism(self, scene: Scene, stream: Stream) -> Mechanism:
        from recsim_eval.worlds.organic import PlannedPurchases

        return PlannedPurchases.draw(self.share, self.delay_days, scene, stream)


class Features(Part):
    """Features of users and items in the log, which are noisy hints of tastes. Off by default."""

    OFF: ClassVar = {"count": 0}

    count: int = Field(4, ge=0, le=64, description="How many each user has, and each item.")
    correlation: float = Field(
        0.7, ge=0, le=0.95, description="Between a feature and the side of taste that it hints at."
    )
