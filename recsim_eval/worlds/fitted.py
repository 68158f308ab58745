"""Distributions fitted to a real log. They describe groups, never one user or item."""

from itertools import pairwise
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.core.spec import Spec

FORMAT_VERSION = 2

_Coordinate = Annotated[float, Field(ge=-100, le=100)]


class Quantiles(Spec):
    """A distribution, as straight lines between points of its quantile function."""

    shares: tuple[float, ...] = Field(
        min_length=2, max_length=1000, description="Cumulative shares, rising from 0 to 1."
    )
    values: tuple[_Coordinate, ...] = Field(description="The value at each share.")

    @model_validator(mode="after")
    def _is_a_distribution(self) -> Self:
        shares, values = self.shares, self.values
        if len(shares) != len(values):
            raise ValueError(
                f"has {len(shares)} shares but {len(values)} values. Give one value for each share."
            )
        if shares[0] != 0 or shares[-1] != 1 or any(a >= b for a, b in pairwise(shares)):
            raise ValueError("needs shares that rise from 0 to 1.")
        if any(a > b for a, b in pairwise(values)):
            raise ValueError("has a value below the one before it. Put the values in rising order.")
        return self

    def evenly(self, n: int) -> Floats:
        """n rising values. Random ones would make small replicates unlike the real log."""
        return np.interp((np.arange(n) + 0.5) / n, self.shares, self.values)


class Cluster(Spec):
    """A group of like-minded users, or of similar items."""

    share: float = Field(gt=0, le=1e9, description="Its size, relative to the other groups'.")
    level: float = Field(
        0.0, ge=-5, le=5, description="Its members' mean activity or appeal, as a normal score."
    )
    spread: float = Field(ge=0, le=100, description="Standard deviation around the centre.")
    centre: tuple[_Coordinate, ...] = Field(
        min_length=1, max_length=256, description="Its mean taste or features."
    )


class Check(Spec):
    """A statistic of the real log beside the simulated one. It does not affect a run."""

    statistic: str = Field(description="What was measured.")
    real: float = Field(description="Its value in the real log.")
    real_low: float = Field(description="The lower end of that value's 95% interval.")
    real_high: float = Field(description="The upper end.")
    simulated: float = Field(description="Its mean over simulated logs of the same size.")
    simulated_least: float | None = Field(None, description="The least of those logs' values.")
    simulated_most: float | None = Field(None, description="The greatest.")
    verdict: str = Field("", description="`close`, `within noise` or `differs`.")


class UserDraw(NamedTuple):
    segment: Ints
    taste: Floats  # (users, dimensions), with entries of variance about 1
    activity: Floats  # the visit rate relative to the mean


class ItemDraw(NamedTuple):
    category: Ints
    features: Floats  # (items, dimensions), scaled so that taste · features has variance about 1
    appeal: Floats  # in standard deviations


class _Members(NamedTuple):
    cluster: Ints
    vector: Floats
    value: Floats


class Fitted(Spec):
    """Who the users and items are, in place of the Gaussian clusters of a made-up world."""

    format_version: int = Field(ge=1, description="The layout of this section.")
    segments: tuple[Cluster, ...] = Field(
        min_length=1, max_length=1000, description="Users' tastes."
    )
    categories: tuple[Cluster, ...] = Field(
        min_length=1, max_length=1000, description="Items' features."
    )
    log_activity: Quantiles = Field(description="The log of a user's relative visit rate.")
    appeal: Quantiles = Field(description="An item's appeal, in standard deviations.")
    lacks_purchases: bool = Field(
        False, description="Whether the real log had too few purchases to learn from."
    )
    checks: tuple[Check, ...] = Field(
        (), description="A fit to half of the real log, beside the half that was held out."
    )
    in_sample: tuple[Check, ...] = Field((), description="This fit, beside all that it saw.")
    assumed: tuple[str, ...] = Field((), description="What the real log could not determine.")

    @model_validator(mode="before")
    @classmethod
    def _upgraded(cls, given: Any) -> Any:
        version = given.get("format_version") if isinstance(given, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise ValueError(
                f"has format_version {version}, but this release reads up to {FORMAT_VERSION}. "
                "Upgrade recsim-eval, or run calibrate again."
            )
        if version == 1 and isinstance(assumed := given.get("assumed", ()), list | tuple):
            # Format 1 had no `lacks_purchases`, and said so only in this sentence.
            said = any(str(line).startswith("The log has too few purchases") for line in assumed)
            return {"lacks_purchases": said, **given, "format_version": 2}
        return given

    @model_validator(mode="after")
    def _has_one_length(self) -> Self:
        for name, clusters in (("segments", self.segments), ("categories", self.categories)):
            for place, cluster in enumerate(clusters, 1):
                if len(cluster.centre) != self.dimensions:
                    raise ValueError(
                        f"has a centre of {len(cluster.centre)} numbers in entry {place} of "
                        f"{name}, but the first segment's has {self.dimensions}. "
                        "Make them all one length."
                    )
        return self

    @property
    def dimensions(self) -> int:
        return len(self.segments[0].centre)

    def draw_users(self, n: int, rng: np.random.Generator) -> UserDraw:
        segment, taste, log_activity = _draw(self.segments, self.log_activity, n, rng)
        activity = np.exp(log_activity)
        return UserDraw(segment, taste, activity / activity.mean())

    def draw_items(self, n: int, rng: np.random.Generator) -> ItemDraw:
        return ItemDraw(*_draw(self.categories, self.appeal, n, rng))


def _draw(
    clusters: tuple[Cluster, ...], values: Quantiles, n: int, rng: np.random.Generator
) -> _Members:
    ends = np.cumsum([cluster.share for cluster in clusters])
    member = np.searchsorted(ends / ends[-1], (rng.permutation(n) + 0.5) / n)
    centre = np.array([cluster.centre for cluster in clusters], np.float32)[member]
    spread = np.array([cluster.spread for cluster in clusters], np.float32)[member]
    level = np.array([cluster.level for cluster in clusters])[member]
    vector = centre + spread[:, None] * rng.standard_normal(centre.shape, np.float32)
    # The values are dealt out by rank, so a cluster's level cannot change their distribution.
    standing = level + np.sqrt(max(1 - level.var(), 0.05)) * rng.standard_normal(n)
    value = np.empty(n)
    value[np.argsort(standing)] = values.evenly(n)
    return _Members(member, vector, value)
