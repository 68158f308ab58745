"""The world's parts. Each is a group of settings, and `off` in its place switches it off."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import Field, model_validator

from recsim_eval.core.spec import Spec

if TYPE_CHECKING:
    from recsim_eval.core.stream import Stream
    from recsim_eval.worlds.mechanisms import BaseWorld, Mechanism


class Part(Spec):
    OFF: ClassVar[Mapping[str, Any]]

    @model_validator(mode="before")
    @classmethod
    def _switch(cls, value: Any) -> Any:
        if value is False or value in ("off", "no"):
            return dict(cls.OFF)
        return {} if value is True or value in ("on", "yes") else value

    @property
    def is_on(self) -> bool:
        """For a part that zeros switch off."""
        return any(getattr(self, name) for name in self.OFF)


class Tastes(Part):
    """Users' hidden tastes. Off: everyone likes the same things."""

    OFF: ClassVar = {"strength": 0, "quirk": 0}

    dimensions: int = Field(8, ge=1, le=256, description="Length of taste and feature vectors.")
    segments: int = Field(6, ge=1, le=1000, description="Groups of like-minded users.")
    segment_share: float = Field(
        0.7, ge=0, le=1, description="Share of the variance in tastes that lies between segments."
    )
    strength: float = Field(
        1.2, ge=0, le=10, description="Standard deviation of taste's effect on a click's log-odds."
    )
    quirk: float = Field(
        0.3, ge=0, le=10, description="The same for a user-item liking that no vector explains."
    )


class ItemSettings(Part):
    """The catalogue. Off: items differ in features and category only."""

    OFF: ClassVar = {"appeal_spread": 0, "quality_spread": 0, "price_spread": 0}

    categories: int = Field(12, ge=1, le=1000, description="Groups of similar items.")
    category_share: float = Field(
        0.7, ge=0, le=1, description="Share of the variance in features between categories."
    )
    appeal_spread: float = Field(
        0.6, ge=0, le=10, description="Standard deviation of appeal, in log-odds: the long tail."
    )
    quality_spread: float = Field(
        0.8, ge=0, le=10, description="Standard deviation of quality, in log-odds of satisfaction."
    )
    appeal_quality_correlation: float = Field(
        0.4, ge=-1, le=1, description="Below 0, what attracts tends to disappoint: clickbait."
    )
    median_price: float = Field(20.0, gt=0, le=1e9, description="In any currency.")
    price_spread: float = Field(0.6, ge=0, le=5, description="Standard deviation of log price.")
    ageing: float = Field(
        0.0, ge=0, le=10, description="Appeal lost per unit of log(1 + days since release)."
    )
    lifetime_days: int | None = Field(
        None,
        ge=1,
        le=3650,
        description="Items expire this many whole days after their release, and new ones take "
        "their place. `world.items` is then the number that are live at once.",
    )


class Visits(Part):
    """How often users come. Off: all equally often."""

    OFF: ClassVar = {"spread": 0}

    per_day: float = Field(1.0, gt=0, le=100, description="Mean visits a day, in a neutral mood.")
    spread: float = Field(0.8, ge=0, le=3, description="Standard deviation of the log visit rate.")


class Arrivals(Part):
    """New users and items. Off: all are there from the start."""

    OFF: ClassVar = {"new_users": 0, "new_items": 0}

    new_users: float = Field(0.1, ge=0, le=0.95, description="Share of users who arrive later.")
    new_items: float = Field(0.1, ge=0, le=0.95, description="Share of items released later.")
    days: int = Field(28, ge=1, le=3650, description="They arrive evenly over this many days.")


class Clicking(Part):
    """Clicks on examined items. Off: neither the user nor the rest of the slate matters."""

    OFF: ClassVar = {"user_spread": 0, "lookalike_penalty": 0}

    rate: float = Field(
        0.08, gt=0, lt=1, description="Chance that a random item is clicked once it is examined."
    )
    user_spread: float = Field(
        0.3, ge=0, le=5, description="Standard deviation of users' readiness to click, in log-odds."
    )
    lookalike_penalty: float = Field(
        0.1, ge=0, le=10, description="Log-odds lost per item of the same category shown higher."
    )


class Satisfaction(Part):
    """Whether a clicked item pleases. Off: it is a coin toss, whatever the item."""

    OFF: ClassVar = {"taste_weight": 0, "quality_weight": 0}

    rate: float = Field(0.6, gt=0, lt=1, description="Share of clicks on random items that please.")
    taste_weight: float = Field(0.5, ge=0, le=10, description="Effect of liking on its log-odds.")
    quality_weight: float = Field(1.0, ge=0, le=10, description="Effect of the item's quality.")
    disappointment: float = Field(
        1.0, ge=0, le=20, description="Harm of a click that displeases, when one that pleases is 1."
    )


class Ratings(Part):
    """Ratings from 1 to 5, where 4 or 5 means satisfied. Off: nobody rates."""

    OFF: ClassVar = {"rate": 0}

    rate: float = Field(0.3, ge=0, le=1, description="Share of clicks that are rated.")


class Conversions(Part):
    """Purchases after a click, each worth the item's price. Off: nobody buys."""

    OFF: ClassVar = {"rate": 0}

    rate: float = Field(
        0.025, ge=0, lt=1, description="Share of clicks on random items that convert."
    )
    enjoyment_weight: float = Field(
        0.5, ge=0, le=10, description="Effect of enjoyment on the log-odds of converting."
    )
    price_sensitivity: float = Field(
        0.5, ge=0, le=10, description="Log-odds lost per unit of log price, for the average user."
    )
    delay_days: float = Field(1.0, ge=0, le=365, description="Mean time from click to conversion.")


class Sessions(Part):
    """Asking for another slate, or leaving. Off: one slate a visit."""

    OFF: ClassVar = {"slates": 1}

    slates: float = Field(2.5, ge=1, le=50, description="Mean slates a session with no clicks.")
    experience_effect: float = Field(
        0.5, ge=0, le=10, description="Effect of a slate's experience on the log-odds of staying."
    )


class Retention(Part):
    """Coming back, or leaving for good. Off: nobody churns, and mood changes nothing."""

    OFF: ClassVar = {"churn": 0, "return_effect": 0}

    churn: float = Field(0.01, ge=0, le=1, description="Chance that a visit is the user's last.")
    churn_effect: float = Field(3.0, ge=0, le=50, description="Fall in log churn per unit of mood.")
    return_effect: float = Field(
        0.5, ge=0, le=3, description="Rise in the log visit rate per unit of mood."
    )
    memory_slates: float = Field(
        10.0, ge=1, le=1e6, description="Mood averages experience over about this many slates."
    )


class Boredom(Part):
    """Tiring of a category. Off: nobody tires."""

    OFF: ClassVar = {"strength": 0}

    strength: float = Field(
        0.05, ge=0, le=10, description="Liking lost per recent click in the item's category."
    )
    half_life_days: float = Field(3.0, gt=0, le=1e6, description="How fast boredom fades.")


class Drift(Part):
    """Changing tastes. Off: they stay as they are."""

    OFF: ClassVar = {"per_day": 0, "per_click": 0}

    per_day: float = Field(0.01, ge=0, le=1.5, description="Radians that tastes turn each day.")
    per_click: float = Field(
        0.005,
        ge=0,
        le=1,
        description="Share of the way that a taste moves to an item that pleased.",
    )


class Extra(Part):
    """The settings of a mechanism."""

    OFF: ClassVar[dict[str, float]] = {"strength": 0}

    def mechanism(self, base: BaseWorld, stream: Stream) -> Mechanism:
        raise NotImplementedError


class Repetition(Extra):
    """An item that was examined and passed over attracts less next time. Off by default."""

    strength: float = Field(0.3, ge=0, le=10, description="Log-odds of a click lost each time.")
    half_life_days: float = Field(7.0, gt=0, le=1e6, description="How fast that fades.")

    def mechanism(self, base: BaseWorld, stream: Stream) -> Mechanism:
        from recsim_eval.worlds.mechanisms import RepetitionFatigue

        kept = 0.5 ** (1 / self.half_life_days)
        return RepetitionFatigue(self.strength, kept, base.known.n_items)


class Context(Extra):
    """The device and the hour change attention and taste, and are logged. Off by default."""

    strength: float = Field(
        0.5, ge=0, le=10, description="Standard deviation of their effect on a click's log-odds."
    )

    def mechanism(self, base: BaseWorld, stream: Stream) -> Mechanism:
        from recsim_eval.worlds.mechanisms import DeviceAndHour

        return DeviceAndHour.draw(self.strength, base, stream)


class Intent(Extra):
    """Each session has a hidden goal, which its first clicks reveal. Off by default."""

    strength: float = Field(
        1.0, ge=0, le=10, description="Standard deviation of the goal's effect on click log-odds."
    )

    def mechanism(self, base: BaseWorld, stream: Stream) -> Mechanism:
        from recsim_eval.worlds.mechanisms import SessionGoals

        return SessionGoals.draw(self.strength, base, stream)


class Organic(Extra):
    """Users also find and buy items without the recommender. Off by default."""

    OFF: ClassVar = {"share": 0}

    share: float = Field(
        0.3, ge=0, le=0.95, description="Roughly, the share of purchases that users plan alone."
    )
    delay_days: float = Field(
        3.0, gt=0, le=365, description="Mean time from wanting an item to buying it unprompted."
    )

    def mechanism(self, base: BaseWorld, stream: Stream) -> Mechanism:
        from recsim_eval.worlds.mechanisms import PlannedPurchases

        return PlannedPurchases.draw(self.share, self.delay_days, base, stream)


class Features(Part):
    """Features of users and items in the log, which are noisy hints of tastes. Off by default."""

    OFF: ClassVar = {"count": 0}

    count: int = Field(4, ge=0, le=64, description="How many each user has, and each item.")
    correlation: float = Field(
        0.7, ge=0, le=0.95, description="Between a feature and the side of taste that it hints at."
    )


class TimeSpent(Part):
    """Items have lengths, and the log has the seconds spent on each click. Off by default."""

    OFF: ClassVar = {"median_length": 0}

    median_length: float = Field(60.0, ge=0, le=86_400, description="Of an item, in seconds.")
    length_spread: float = Field(0.8, ge=0, le=3, description="Standard deviation of log length.")
    patience: float = Field(
        1.5,
        gt=0,
        le=1000,
        description="Mean time that a pleased user would give an item of the median length, as a "
        "multiple of that length. Nobody stays past the item's end.",
    )
    if_displeased: float = Field(
        0.3, gt=0, le=1, description="The share of that patience left if the item displeases."
    )
    length_effect: float = Field(
        0.7, ge=0, le=1, description="Patience grows as the item's length to this power."
    )


class Creators(Part):
    """Creators own the items, and make more or leave according to exposure. Off by default."""

    OFF: ClassVar = {"count": 0}

    count: int = Field(100, ge=0, le=10_000_000, description="How many there are at the start.")
    consistency: float = Field(
        0.5,
        ge=0,
        le=1,
        description="Share of the variance in appeal plus quality that lies between creators.",
    )
    responsiveness: float = Field(
        0.5,
        ge=0,
        le=5,
        description="Rise in the log-odds of making an item per unit of log audience.",
    )
    churn: float = Field(
        0.05, ge=0, le=1, description="Daily chance that a creator with no audience leaves."
    )
    enough: float = Field(
        0.5,
        gt=0,
        le=100,
        description="The audience at which nobody leaves, as a multiple of an equal share.",
    )
    memory_days: float = Field(
        7.0, ge=1, le=1e6, description="Audience averages exposure over about this many days."
    )
