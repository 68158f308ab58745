"""The one policy that names recommenders, and so cannot live beside the others."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from recsim_eval.core.protocols import Policy
from recsim_eval.core.spec import Spec
from recsim_eval.policies.spec import BuiltInPolicy, Greedy, PythonPolicy
from recsim_eval.recommenders.base import Recommender
from recsim_eval.recommenders.outside import Learnt, Oracle, Precomputed
from recsim_eval.recommenders.spec import RecommenderSpec


class MixtureMember(Spec):
    """One of a mixture's loggers."""

    share: float = Field(1.0, gt=0, le=1e9, description="Its part of the requests, as a weight.")
    recommender: RecommenderSpec | None = Field(
        None, description="By default, the recommender that the mixture is the policy of."
    )
    policy: Annotated[BuiltInPolicy, Field(discriminator="kind")] = Field(
        default_factory=Greedy, description="Any but `python` and `mixture`."
    )

    @field_validator("recommender")
    @classmethod
    def _learns_from_the_log(cls, spec: Recommender | None) -> Recommender | None:
        for part in spec.parts() if spec else ():
            if isinstance(part, Oracle | Precomputed | Learnt):
                raise ValueError(f"must be fitted on the log, so it cannot be {part.kind}")
        return spec


class Mixture(Spec):
    """Each request goes to one of several loggers, at random."""

    kind: Literal["mixture"] = "mixture"
    loggers: dict[str, MixtureMember] = Field(
        min_length=1,
        max_length=20,
        description="By name, each with a `share`, a `recommender` and a `policy`.",
    )

    def depth(self, slate_size: int) -> int:
        return max(member.policy.depth(slate_size) for member in self.loggers.values())

    def start(self, slate_size: int) -> Policy:
        from recsim_eval.policies.mixture import Component, MixedPolicy

        members = (
            Component(one.share, one.policy.start(slate_size), one.recommender)
            for one in self.loggers.values()
        )
        return MixedPolicy(tuple(members))

    def recommenders(self) -> list[Recommender]:
        return [member.recommender for member in self.loggers.values() if member.recommender]


PolicySpec = Annotated[BuiltInPolicy | Mixture | PythonPolicy, Field(discriminator="kind")]
