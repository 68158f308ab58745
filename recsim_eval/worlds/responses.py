"""The replaceable part of a world: how each user would respond to each item. It is hidden."""

from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from scipy.special import expit, logit

from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.core.errors import InputError
from recsim_eval.core.log import Log
from recsim_eval.core.plugins import Plugin, blame
from recsim_eval.core.protocols import Reactions
from recsim_eval.core.stream import Stream

# Log-odds of "never" that still give a chance above 0, so that products of chances keep an order.
NEVER = -500.0


class LogOdds(NamedTuple):
    """Arrays of (users, k)."""

    click: Floats  # once examined, with no look-alike above
    satisfaction: Floats  # once clicked
    conversion: Floats  # once clicked
    rating: Floats  # the one that the user would give; NaN lets satisfaction decide
    seconds: Floats  # the mean time spent, once clicked; NaN lets length and satisfaction decide

    @classmethod
    def blank(cls, shape: tuple[int, ...]) -> Self:
        return cls(*np.empty((3, *shape)), *np.full((2, *shape), np.nan))


class ResponseModel(Protocol):
    def log_odds(self, users: Ints, items: Ints) -> LogOdds:
        """New arrays, for each of a user's (users, k) items. Changes nothing."""

    def absorb(self, users: Ints, slates: Ints, reactions: Reactions) -> None: ...

    def pass_night(self) -> None: ...

    def fork(self) -> Self:
        """A copy that shares nothing that can change."""

    def aged_until(self, day: int) -> Self:
        """A fork whose items stay as old as they were on that day."""


class Unchanging:
    """A base for response models that keep no state."""

    def absorb(self, users: Ints, slates: Ints, reactions: Reactions) -> None:
        pass

    def pass_night(self) -> None:
        pass

    def fork(self) -> Self:
        return self

    def aged_until(self, day: int) -> Self:
        return self


def shift_to_rate(log_odds: Floats, weights: Floats, rate: float) -> float:
    """What to add to the log-odds for their weighted mean probability to equal `rate`."""
    from scipy.optimize import brentq

    if rate == 0:
        return -np.inf

    def excess(shift: float) -> float:
        return float(np.average(expit(log_odds + shift), weights=weights)) - rate

    target = np.log(rate / (1 - rate))
    return float(brentq(excess, target - log_odds.max() - 1, target - log_odds.min() + 1))


_METHODS = {"attraction": "click", "satisfaction": "satisfaction", "conversion": "conversion"}


@dataclass(frozen=True)
class CustomResponses:
    """A user's own class, checked at every step. The world supplies what it leaves out."""

    own: Any
    label: str
    others: ResponseModel

    @classmethod
    def over(cls, others: ResponseModel, plugin: Plugin, known: Log, stream: Stream) -> Self:
        own = plugin.build()
        if not any(hasattr(own, name) for name in _METHODS):
            raise InputError(f"{plugin.label} needs one of these methods: {', '.join(_METHODS)}.")
        if hasattr(own, "draw"):
            with blame(f"{plugin.label}.draw"):
                own.draw(known, stream.generator())
        return cls(own, plugin.label, others)

    def log_odds(self, users: Ints, items: Ints) -> LogOdds:
        odds, shown = self.others.log_odds(users, items), items >= 0
        pairs = np.broadcast_to(users[:, None], items.shape)[shown], items[shown]
        for name, field in _METHODS.items():
            if hasattr(self.own, name) and shown.any():
                getattr(odds, field)[shown] = logit(self._chances(name, *pairs))
        if hasattr(self.own, "satisfaction"):
            odds.rating[:] = np.nan
        return odds

    def _chances(self, name: str, users: Ints, items: Ints) -> Any:
        with blame(f"{self.label}.{name}"):
            chances = np.asarray(getattr(self.own, name)(users.copy(), items.copy()), float)
        if chances.shape not in ((), users.shape) or not np.all((chances >= 0) & (chances <= 1)):
            raise InputError(
                f"{self.label}.{name} must return a probability from 0 to 1 for each of the "
                f"{len(users)} pairs, not {np.array2string(chances, threshold=6)}."
            )
        return chances

    def absorb(self, users: Ints, slates: Ints, reactions: Reactions) -> None:
        self.others.absorb(users, slates, reactions)
        if hasattr(self.own, "update"):
            row, rank = np.nonzero(reactions.examined)
            with blame(f"{self.label}.update"):
                self.own.update(users[row], slates[row, rank], reactions.clicked[row, rank])

    def pass_night(self) -> None:
        self.others.pass_night()
        if hasattr(self.own, "pass_night"):
            with blame(f"{self.label}.pass_night"):
                self.own.pass_night()

    def fork(self) -> Self:
        changes = hasattr(self.own, "update") or hasattr(self.own, "pass_night")
        with blame(f"Copying {self.label}"):
            own = deepcopy(self.own) if changes else self.own
        return replace(self, own=own, others=self.others.fork())

    def aged_until(self, day: int) -> Self:
        return replace(self.fork(), others=self.others.aged_until(day))
