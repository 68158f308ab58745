"""How an A/B test is split, judged and sized."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from recsim_eval.core.errors import InputError, suggest
from recsim_eval.core.outcomes import OutcomeName
from recsim_eval.core.spec import Spec


class Standards(Spec):
    """The error rates and effect sizes that a test is held to."""

    alpha: float = Field(
        0.05,
        ge=1e-6,
        le=0.5,
        description="Two-sided significance level of decisions. Intervals are always 95%.",
    )
    power: float = Field(
        0.8, ge=0.5, lt=1, description="The chance of detection that planning figures aim for."
    )
    target_lift: float = Field(
        0.05,
        ge=1e-6,
        le=100,
        description="The relative lift for which the users and days needed are worked out.",
    )
    guardrail_margin: float | None = Field(
        None,
        gt=0,
        lt=1,
        description="To ship, a relative loss this large must be ruled out on every guardrail. "
        "With null, a guardrail blocks only when it is significantly worse.",
    )


class TestSettings(Standards):
    """The design of a simulated A/B test."""

    __test__ = False  # Its name would make pytest collect it.

    split: dict[str, Annotated[float, Field(gt=0, le=1e9)]] | None = Field(
        None,
        description="Each candidate's share of users, in any units. With null, shares are equal.",
    )
    primary: OutcomeName = Field("ctr", description="The outcome that decides whether to ship.")
    guardrails: tuple[OutcomeName, ...] = Field(
        ("revenue", "retention"), description="Outcomes that a candidate must not harm to ship."
    )
    cuped: bool = Field(
        True, description="Reduce noise with each user's outcome before the test (CUPED)."
    )
    revenue_cap: float | None = Field(
        None,
        ge=0.5,
        lt=1,
        description="Cap each user's revenue at this quantile of paying users' totals, such as "
        "0.99. The truth is never capped.",
    )

    users_per_day: float | None = Field(
        None,
        ge=1,
        le=1e10,
        description="Your real traffic, for the days in the planning table: distinct users who "
        "visit on an average day, all arms together. With null, it is the simulated traffic.",
    )

    def shares(self, names: Sequence[str]) -> list[float]:
        """The share of users that each named arm gets.

        >>> TestSettings(split={"new": 10, "old": 90}).shares(["old", "new"])
        [0.9, 0.1]
        """
        split = self.split or dict.fromkeys(names, 1.0)
        for name in split:
            if name not in names:
                raise InputError(f'split names "{name}", which is no arm. {suggest(name, names)}')
        for name in names:
            if name not in split:
                raise InputError(f'split gives no share to "{name}". Give every arm a share.')
        return [split[name] / sum(split.values()) for name in names]
