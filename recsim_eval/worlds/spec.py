"""The settings of a world."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from pydantic import Field, field_validator

from recsim_eval.core.spec import Spec
from recsim_eval.worlds import extras, parts
from recsim_eval.worlds.attention import Attention, PositionBased
from recsim_eval.worlds.fitted import Fitted
from recsim_eval.worlds.sources import Matrix, PythonResponse, Twin

if TYPE_CHECKING:
    from recsim_eval.core.stream import Stream
    from recsim_eval.worlds.mechanism import Mechanism, Scene

# No log says what a recommender does to these: they follow from the dynamics that we assume.
_ASSUMED = frozenset({"session_length", "retention"})
_SALES = frozenset({"conversion", "revenue"})


class WorldSpec(Spec):
    """The users, the items, and how the one responds to the other."""

    users: int = Field(10_000, ge=2, le=100_000_000, description="Later arrivals included.")
    items: int = Field(1_000, ge=2, le=10_000_000, description="Later releases included.")
    attention: Attention = Field(default_factory=PositionBased, description="The click model.")
    tastes: parts.Tastes = Field(default_factory=parts.Tastes)
    catalogue: parts.ItemSettings = Field(default_factory=parts.ItemSettings)
    visits: parts.Visits = Field(default_factory=parts.Visits)
    arrivals: parts.Arrivals = Field(default_factory=parts.Arrivals)
    clicks: parts.Clicking = Field(default_factory=parts.Clicking)
    satisfaction: parts.Satisfaction = Field(default_factory=parts.Satisfaction)
    ratings: parts.Ratings = Field(default_factory=parts.Ratings)
    conversions: parts.Conversions = Field(default_factory=parts.Conversions)
    sessions: parts.Sessions = Field(default_factory=parts.Sessions)
    retention: parts.Retention = Field(default_factory=parts.Retention)
    boredom: parts.Boredom = Field(default_factory=parts.Boredom)
    drift: parts.Drift = Field(default_factory=parts.Drift)
    repetition: extras.Repetition | None = None
    context: extras.Context | None = None
    intent: extras.Intent | None = None
    organic: extras.Organic | None = None
    features: extras.Features | None = None
    response: PythonResponse | None = Field(None, description="Your own response model.")
    matrix: Matrix | None = Field(None, description="Real answers in place of invented tastes.")
    twin: Twin | None = Field(None, description="Written by `calibrate --twin`.")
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
        if self.matrix or self.twin:
            return "matrix" if self.matrix else "twin"
        return "calibrated" if self.fitted else "invented"

    @property
    def unrecorded(self) -> frozenset[str]:
        """The outcomes that the real data behind this world says nothing about."""
        if self.twin:
            return _ASSUMED | _SALES.difference(self.twin.records)
        if self.fitted and not self.fitted.lacks_purchases:
            return _ASSUMED
        return frozenset() if self.rung == "invented" else _ASSUMED | _SALES

    @property
    def has_real_people(self) -> bool:
        """Whether the users and items are those of a file, so that no tastes are drawn."""
        return self.rung in ("twin", "matrix")

    def mechanisms(self, scene: Scene, stream: Stream) -> dict[str, Mechanism]:
        """Those that are on, by their keys."""
        return {
            name: part.mechanism(scene, stream.child(name))
            for name, part in self
            if isinstance(part, extras.Extra) and part.is_on
        }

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
