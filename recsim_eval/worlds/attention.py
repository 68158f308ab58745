"""Click models: which ranks a user looks at, and when they stop."""

from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from recsim_eval.core.arrays import Floats
from recsim_eval.core.errors import InputError
from recsim_eval.core.plugins import Plugin, blame
from recsim_eval.core.spec import Spec


class ClickModel(NamedTuple):
    """Every click model, as a probability per rank for each step of reading a slate."""

    carry_on: Floats  # reaching this rank from the one above; once lost, lost for the slate
    examination: Floats  # looking at it, once reached
    click_if_attracted: Floats
    click_otherwise: Floats
    stop_if_satisfied: Floats  # after a click at this rank
    stop_if_unsatisfied: Floats

    @classmethod
    def flat(cls, slate_size: int, rate: float = 1.0) -> "ClickModel":
        """Every rank is examined at the same rate, and only attraction earns a click."""
        return cls._make(np.full(slate_size, value, float) for value in (1, rate, 1, 0, 0, 0))

    @property
    def seen(self) -> Floats:
        """The chance that each rank is examined when nothing above it is clicked."""
        return np.cumprod(self.carry_on) * self.examination


class _ByRank(Spec):
    decay: float = Field(0.8, ge=0, le=10, description="0 means that all ranks are seen alike.")
    top: float = Field(0.7, gt=0, le=1, description="Chance of looking at rank 1.")

    def click_model(self, slate_size: int) -> ClickModel:
        examination = self.top * np.arange(1.0, slate_size + 1) ** -self.decay
        return ClickModel.flat(slate_size)._replace(examination=examination)


class PositionBased(_ByRank):
    """A user looks at rank k with probability top × k ** -decay, whatever is shown there."""

    kind: Literal["position_based"] = "position_based"


class Trust(_ByRank):
    """Position-based, but users also click on highly ranked items that do not attract them."""

    kind: Literal["trust"] = "trust"
    trust: float = Field(
        0.1, ge=0, le=1, description="Chance of such a click at rank 1; it is trust / k at rank k."
    )

    def click_model(self, slate_size: int) -> ClickModel:
        misplaced = self.trust / np.arange(1.0, slate_size + 1)
        return super().click_model(slate_size)._replace(click_otherwise=misplaced)


class Cascade(Spec):
    """A user reads from the top, and may give up at each rank or stop after a click (DBN)."""

    kind: Literal["cascade"] = "cascade"
    top: float = Field(0.7, gt=0, le=1, description="Chance of looking at rank 1.")
    patience: float = Field(0.8, ge=0, le=1, description="Chance of going on to the next rank.")
    stop_if_satisfied: float = Field(
        0.7, ge=0, le=1, description="Chance of stopping after a click that pleases."
    )
    stop_if_unsatisfied: float = Field(
        0.0, ge=0, le=1, description="The same after any other. Both at 1 give the pure cascade."
    )

    def click_model(self, slate_size: int) -> ClickModel:
        return ClickModel.flat(slate_size)._replace(
            carry_on=np.array([self.top] + [self.patience] * (slate_size - 1)),
            stop_if_satisfied=np.full(slate_size, self.stop_if_satisfied),
            stop_if_unsatisfied=np.full(slate_size, self.stop_if_unsatisfied),
        )


class EvenAttention(Spec):
    """No position bias: every rank is examined alike."""

    kind: Literal["uniform"] = "uniform"
    rate: float = Field(0.25, gt=0, le=1, description="Chance of looking at each rank.")

    def click_model(self, slate_size: int) -> ClickModel:
        return ClickModel.flat(slate_size, self.rate)


class PythonAttention(Plugin):
    """Your own click model: a class with methods that give a probability for each rank."""

    def click_model(self, slate_size: int) -> ClickModel:
        model, tables = self.build(), {}
        for name in ClickModel._fields:
            if hasattr(model, name):
                with blame(f"{self.label}.{name}"):
                    table = np.array(getattr(model, name)(slate_size), float)
                if table.shape != (slate_size,) or not np.all((table >= 0) & (table <= 1)):
                    raise InputError(
                        f"{self.label}.{name} must return {slate_size} probabilities from 0 to 1, "
                        f"one for each rank, not {np.array2string(table, threshold=12)}."
                    )
                tables[name] = table
        if not tables:
            raise InputError(
                f"{self.label} needs one of these methods: {', '.join(ClickModel._fields)}."
            )
        return ClickModel.flat(slate_size)._replace(**tables)


Attention = Annotated[
    PositionBased | Cascade | Trust | EvenAttention | PythonAttention, Field(discriminator="kind")
]
