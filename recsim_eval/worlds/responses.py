"""The replaceable part of a world: how each user would respond to each item. It is hidden."""

from typing import NamedTuple, Protocol, Self

import numpy as np

from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.core.serving import Reactions


class LogOdds(NamedTuple):
    """Arrays of (users, k)."""

    click: Floats  # once examined, with no look-alike above
    satisfaction: Floats  # once clicked
    conversion: Floats  # once clicked
    rating: Floats  # the one that the user would give; NaN lets satisfaction decide

    @classmethod
    def blank(cls, shape: tuple[int, ...]) -> Self:
        return cls(np.empty(shape), np.empty(shape), np.empty(shape), np.full(shape, np.nan))


class ResponseModel(Protocol):
    def log_odds(self, users: Ints, items: Ints) -> LogOdds:
        """New arrays, for each of a user's (users, k) items. Changes nothing."""

    def absorb(self, users: Ints, slates: Ints, reactions: Reactions) -> None: ...

    def pass_night(self) -> None: ...

    def fork(self) -> Self:
        """A copy that shares nothing that can change."""


class Unchanging:
    """A base for response models that keep no state."""

    def absorb(self, users: Ints, slates: Ints, reactions: Reactions) -> None:
        pass

    def pass_night(self) -> None:
        pass

    def fork(self) -> Self:
        return self


def sigmoid(log_odds: Floats) -> Floats:
    chance: Floats = 1 / (1 + np.exp(-np.maximum(log_odds, -500)))
    return chance


@np.errstate(divide="ignore")
def logit(chance: Floats | float) -> Floats:
    log_odds: Floats = np.log(chance) - np.log1p(-np.asarray(chance))
    return log_odds


def shift_to_rate(log_odds: Floats, weights: Floats, rate: float) -> float:
    """What to add to the log-odds for their weighted mean probability to equal `rate`."""
    from scipy.optimize import brentq

    if rate == 0:
        return -np.inf

    def excess(shift: float) -> float:
        return float(np.average(sigmoid(log_odds + shift), weights=weights)) - rate

    target = np.log(rate / (1 - rate))
    return float(brentq(excess, target - log_odds.max() - 1, target - log_odds.min() + 1))
