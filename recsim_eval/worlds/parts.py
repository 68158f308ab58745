"""The world's parts. Each is a group of settings, and `off` in its place switches it off."""

from collections.abc import Mapping
from typing import Any, ClassVar

from pydantic import Field, model_validator

from recsim_eval.core.spec import Spec


class Part(Spec):
    OFF: ClassVar[Mapping[str, Any]]

    @model_validator(mode="before")
    @classmethod
    def _switch(cls, value: Any) -> Any:
        if value is False or value in ("off", "no"):
            return dict(cls.OFF)
        return {} if value is True or value in ("on", "yes") else value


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
