"""The settings of a world."""

from typing import Literal

from pydantic import Field, field_validator

from recsim_eval.core.spec import Spec
from recsim_eval.worlds import parts
from recsim_eval.worlds.attention import Attention, PositionBased
from recsim_eval.worlds.fitted import Fitted


class WorldSpec(Spec):
    """The users, the items, and how the one responds to the other."""

    users: int = Field(10_000, ge=2, le=100_000_000, description="Later arrivals included.")
    items: int = Field(1_000, ge=2, le=10_000_000, description="Later releases included.")
    attention: Attention = Field(default_factory=PositionBased, description="The click model.")
    tastes: parts.Tastes = Field(default_factory=parts.Tastes)
    catalogue: parts.Items = Field(default_factory=parts.Items)
    visits: parts.Visits = Field(default_factory=parts.Visits)
    arrivals: parts.Arrivals = Field(default_factory=parts.Arrivals)
    clicks: parts.Clicks = Field(default_factory=parts.Clicks)
    satisfaction: parts.Satisfaction = Field(default_factory=parts.Satisfaction)
    ratings: parts.Ratings = Field(default_factory=parts.Ratings)
    conversions: parts.Conversions = Field(default_factory=parts.Conversions)
    sessions: parts.Sessions = Field(default_factory=parts.Sessions)
    retention: parts.Retention = Field(default_factory=parts.Retention)
    boredom: parts.Boredom = Field(default_factory=parts.Boredom)
    drift: parts.Drift = Field(default_factory=parts.Drift)
    fitted: Fitted | None = Field(
        None, description="Written by `calibrate`: tastes, features, appeal and activity."
    )

    @field_validator("attention", mode="before")
    @classmethod
    def _off_is_uniform(cls, given: object) -> object:
        return {"kind": "uniform"} if given is False or given == {"kind": "off"} else given

    @property
    def rung(self) -> Literal["invented", "calibrated", "twin", "matrix"]:
        """Where the users come from, which says how far a result is tied to reality."""
        return "calibrated" if self.fitted else "invented"

    @property
    def unrecorded(self) -> frozenset[str]:
        """The outcomes that the real data behind this world says nothing about."""
        return frozenset()

    @property
    def first_items(self) -> int:
        """How many items there are on the first day."""
        return self.items - int(self.items * self.arrivals.new_items)

    @property
    def dimensions(self) -> int:
        return self.fitted.dimensions if self.fitted else self.tastes.dimensions

    @property
    def categories(self) -> int:
        return len(self.fitted.categories) if self.fitted else self.catalogue.categories
