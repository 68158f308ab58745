"""The family of policies, which turn a recommender's ranking into slates."""

from typing import Annotated, Literal

from pydantic import Field

from recsim_eval.core.errors import InputError
from recsim_eval.core.plugins import Plugin
from recsim_eval.core.protocols import Policy
from recsim_eval.core.spec import Spec
from recsim_eval.policies.rule import SlateRule


class _Rule(Spec):
    def start(self, slate_size: int) -> SlateRule:
        raise NotImplementedError

    def depth(self, slate_size: int) -> int:
        return self.start(slate_size).depth


class Greedy(_Rule):
    """Always shows the recommender's best items, in order."""

    kind: Literal["greedy"] = "greedy"

    def start(self, slate_size: int) -> SlateRule:
        return SlateRule(0.0, slate_size)


class EpsilonGreedy(_Rule):
    """Greedy, but now and then the whole slate is uniform over the eligible items."""

    kind: Literal["epsilon_greedy"] = "epsilon_greedy"
    epsilon: float = Field(0.1, ge=0, le=1, description="Share of slates that are random.")

    def start(self, slate_size: int) -> SlateRule:
        return SlateRule(self.epsilon, slate_size)


class Softmax(_Rule):
    """Draws without replacement from a softmax of -log(place in the ranking) / temperature.

    Using places, not raw scores, makes a temperature mean the same for every recommender.
    """

    kind: Literal["softmax"] = "softmax"
    temperature: float = Field(
        1.0, ge=0.05, le=1e6, description="Low is near greedy; high is near uniform over the pool."
    )
    pool: int = Field(
        100, ge=1, le=1000, description="How many of the best can be drawn; at least a slate."
    )
    epsilon: float = Field(0.0, ge=0, le=1, description="Share of slates that are wholly random.")

    def start(self, slate_size: int) -> SlateRule:
        return SlateRule(self.epsilon, max(self.pool, slate_size), self.temperature)


class Uniform(_Rule):
    """Ignores the recommender: every slate is uniform over the eligible items."""

    kind: Literal["uniform"] = "uniform"

    def start(self, slate_size: int) -> SlateRule:
        return SlateRule(1.0, 0)


class PythonPolicy(Plugin):
    """Your own class, with `act(requests, ranking, k, luck)` and perhaps `update(log)`."""

    pool: int = Field(
        100, ge=1, le=1000, description="How many of the recommender's best items it is given."
    )
    update_hours: float = Field(24.0, ge=0.25, description="Time between calls of its `update`.")

    def depth(self, slate_size: int) -> int:
        return max(self.pool, slate_size)

    def start(self, slate_size: int) -> Policy:
        from recsim_eval.policies.custom import CustomPolicy

        own = self.build()
        if not callable(getattr(own, "act", None)):
            raise InputError(f"{self.label} needs a method act(requests, ranking, k, luck).")
        period = self.update_hours / 24 if hasattr(own, "update") else None
        return CustomPolicy(own, self.label, self.depth(slate_size), period)


PolicySpec = Annotated[
    Greedy | EpsilonGreedy | Softmax | Uniform | PythonPolicy, Field(discriminator="kind")
]
