"""The settings of offline metrics."""

from typing import Annotated

from pydantic import Field, field_validator

from recsim_eval.core.plugins import Plugin
from recsim_eval.core.spec import Spec
from recsim_eval.offline.registry import METRICS

MAX_K = 1000


def check_metric_name(name: str) -> None:
    if name.casefold() in METRICS:
        raise ValueError(f'"{name}" is a built-in metric. Give yours another name')
    if not name.strip() or "@" in name:
        raise ValueError(f'"{name}" cannot name a metric: "@k" is added to the name for you')


class MetricSettings(Spec):
    """Which offline metrics are computed."""

    k: tuple[Annotated[int, Field(ge=1, le=MAX_K, strict=True)], ...] = Field(
        (5, 10), min_length=1, max_length=20, description="List lengths at which to score."
    )
    metrics: dict[str, Plugin] = Field(
        {}, description="Your own metrics by name, each reported as `name@k`."
    )
    popularity_power: float = Field(
        0.5,
        ge=0,
        le=3,
        description="Weighted and stratified metrics take an item's chance of being seen to be "
        "its clicks to this power.",
    )
    strata: int = Field(2, ge=1, le=20, description="Popularity bands in stratified metrics.")
    sampled_negatives: int = Field(
        99, ge=1, le=10_000, description="Items drawn against each click in sampled metrics."
    )

    @field_validator("k", mode="before")
    @classmethod
    def _one_or_many(cls, k: object) -> object:
        given = k if isinstance(k, list | tuple) else [k]
        return [int(n) if isinstance(n, float) and n.is_integer() else n for n in given]

    @field_validator("k")
    @classmethod
    def _in_order(cls, k: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(sorted(set(k)))

    @field_validator("metrics")
    @classmethod
    def _metric_names_are_free(cls, metrics: dict[str, Plugin]) -> dict[str, Plugin]:
        for name in metrics:
            check_metric_name(name)
        return metrics
