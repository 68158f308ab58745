"""Users' own response models, checked at every step."""

from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from recsim_eval.core.arrays import Ints
from recsim_eval.core.errors import InputError
from recsim_eval.core.plugins import Plugin, blame
from recsim_eval.core.serving import Reactions
from recsim_eval.core.stream import Stream
from recsim_eval.worlds.population import People
from recsim_eval.worlds.responses import LogOdds, ResponseModel, logit

_METHODS = {"attraction": "click", "satisfaction": "satisfaction", "conversion": "conversion"}


def with_own_responses(people: People, plugin: Plugin, stream: Stream) -> People:
    own = plugin.build()
    if not any(hasattr(own, name) for name in _METHODS):
        raise InputError(f"{plugin.label} needs one of these methods: {', '.join(_METHODS)}.")
    if hasattr(own, "draw"):
        with blame(f"{plugin.label}.draw"):
            own.draw(people.blank_log, stream.generator())
    return people._replace(responses=CustomResponses(own, plugin.label, people.responses))


@dataclass(frozen=True)
class CustomResponses:
    """The chances that the class gives, and the world's own for those that it leaves out."""

    own: Any
    label: str
    others: ResponseModel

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
