"""Settings of the off-policy estimators."""

from typing import Literal

from pydantic import Field, field_validator

from recsim_eval.core.plugins import Plugin
from recsim_eval.core.spec import Spec
from recsim_eval.ope.registry import ESTIMATORS

Reward = Literal["click", "conversion", "revenue"]
REWARDS: tuple[Reward, ...] = ("click", "conversion", "revenue")


def metric_name(estimator: str, reward: Reward) -> str:
    """A bare estimator name means clicks.

    >>> metric_name("dr", "click"), metric_name("dr", "revenue")
    ('dr', 'dr:revenue')
    """
    return estimator if reward == "click" else f"{estimator}:{reward}"


class EstimatorSettings(Spec):
    """Off-policy estimates of what each candidate would earn per shown item."""

    rewards: tuple[Reward, ...] = Field(
        REWARDS, description="What the estimators estimate. An empty list turns them off."
    )
    weight_cap: float = Field(10.0, gt=0, description="The largest weight in `clipped_ips`.")
    position_bias: Literal["estimated", "privileged"] = Field(
        "estimated",
        description="`estimated` from the log, or `privileged`: the simulator's true examination.",
    )
    estimators: dict[str, Plugin] = Field(
        {}, description="Your own estimators, by name: classes with `estimate(rows)`."
    )

    @field_validator("rewards")
    @classmethod
    def _once_each(cls, rewards: tuple[Reward, ...]) -> tuple[Reward, ...]:
        return tuple(dict.fromkeys(rewards))

    @field_validator("estimators")
    @classmethod
    def _names_are_free(cls, estimators: dict[str, Plugin]) -> dict[str, Plugin]:
        for name in estimators:
            if name in ESTIMATORS:
                raise ValueError(f'"{name}" is a built-in estimator. Choose another name')
            if not name.strip() or ":" in name or "@" in name:
                raise ValueError(f'"{name}" cannot name an estimator: use a word without : or @')
        return estimators

    def estimator_names(self) -> list[str]:
        """Every metric that the estimators add to a study, in order."""
        names = (*ESTIMATORS, *self.estimators)
        return [metric_name(name, reward) for reward in self.rewards for name in names]
