"""The policies that a log can describe in full, and that the fused kernel can serve."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple, Self

if TYPE_CHECKING:
    from recsim_eval.core.log import Log
    from recsim_eval.core.serving import Action, Offer


class SlateRule(NamedTuple):
    """With probability `epsilon` a uniform slate; otherwise one from the top `depth` items."""

    epsilon: float
    depth: int
    temperature: float | None = None  # None: those items in order
    interleave: bool = False  # a team draft with a rival ranking, in place of all that

    @property
    def update_days(self) -> None:
        return None

    def learn(self, log: Log) -> Self:
        return self

    def act(self, offer: Offer) -> Action:
        from recsim_eval.policies.drawing import draw_slates

        return draw_slates(self, offer)
