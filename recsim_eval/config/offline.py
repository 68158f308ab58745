"""The `offline` section. It stands apart so that what scores a log need not import the world."""

from typing import Literal, Self

from pydantic import Field

from recsim_eval.core.errors import InputError, suggest
from recsim_eval.offline.registry import METRICS
from recsim_eval.offline.spec import MAX_K, MetricSettings
from recsim_eval.offline.splits import SplitSpec, Temporal
from recsim_eval.ope.spec import REWARDS, EstimatorSettings


class OfflineSpec(EstimatorSettings, MetricSettings):
    """How candidates are scored on the log."""

    split: SplitSpec = Field(default_factory=Temporal, description="What is held out.")
    judge: Literal["auto", "per_user", "per_request"] = Field(
        "auto",
        description="Whether metrics judge one list for each user, or one for each request, made "
        "with the history known then. `auto` is per request if any candidate reacts.",
    )
    estimator_rows: int = Field(
        3_000_000,
        ge=1000,
        description="With more test rows than this, estimators use a random sample of the users, "
        "and say so. Each row takes about 250 bytes.",
    )
    gap_ladder: bool = Field(True, description="Find what causes the gap. Turn it off for speed.")

    def narrowed_to(self, score: str) -> Self:
        """Settings that give this metric or estimator, such as `ndcg@10`, and little else."""
        name, _, k = score.partition("@")
        bare = self.model_copy(update={"rewards": (), "metrics": {}})
        estimators = {
            estimator: settings
            for settings in (bare.model_copy(update={"rewards": (one,)}) for one in REWARDS)
            for estimator in settings.estimator_names()
        }
        if score in estimators:
            if self.split.cut(0, 1) is None:
                raise InputError(f'"{score}" is an estimator, which needs the temporal split.')
            return estimators[score]
        listed = [*self.metrics, *(name for name, one in METRICS.items() if one.takes_k)]
        if name in listed and k.isdecimal() and 1 <= int(k) <= MAX_K and k == str(int(k)):
            own = {name: self.metrics[name]} if name in self.metrics else {}
            return bare.model_copy(update={"k": (int(k),), "metrics": own})
        whole = [name for name in METRICS if name not in listed]
        if score in whole:
            return bare
        hint = suggest(score, [*(f"{name}@10" for name in listed), *whole, *estimators])
        raise InputError(f'"{score}" is not a metric or an estimator. {hint}')
