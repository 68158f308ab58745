"""Users' own metrics.

A metric is anything callable as `metric(recommended, relevant, k)` for one user: their top k
items, best first, and a dict from each relevant item to its gain. It returns a number, or None to
leave that user out. It may have a `lower_is_better` attribute.
"""

from collections.abc import Callable
from functools import partial
from math import inf, isfinite, nan
from numbers import Real
from typing import Any, Self

import numpy as np

from recsim_eval.core.arrays import Floats
from recsim_eval.core.errors import InputError
from recsim_eval.core.log import Log
from recsim_eval.core.plugins import Plugin, blame
from recsim_eval.offline.registry import OWN, OfflineMetric
from recsim_eval.offline.system import System

UserMetric = Callable[[list[Any], dict[Any, float], int], float | None]


class CustomMetric:
    def __init__(self, name: str, function: UserMetric) -> None:
        if not callable(function):
            raise InputError(
                f'The metric "{name}" cannot be called. Give a function, or a class with '
                "__call__(self, recommended, relevant, k)."
            )
        self.name, self._function = name, function
        flagged = function.func if isinstance(function, partial) else function
        self.record = OfflineMetric(
            name,
            self._per_user,
            OWN,
            "a metric of your own",
            bounds=(-inf, inf),
            lower_is_better=bool(getattr(flagged, "lower_is_better", False)),
        )

    @classmethod
    def from_plugin(cls, name: str, plugin: Plugin) -> Self:
        """A class is built with `params`, and a function is passed them."""
        target = plugin.load()
        if isinstance(target, type):
            return cls(name, plugin.build())
        return cls(name, partial(target, **plugin.params) if plugin.params else target)

    def fit(self, log: Log) -> None:
        """Show the training log to a metric that has a `fit` method."""
        if hasattr(self._function, "fit"):
            with blame(f'Fitting the metric "{self.name}"'):
                self._function.fit(log)

    def _per_user(self, system: System, cutoff: float) -> Floats:
        k, answers, ids = int(cutoff), system.holdout.graded, system.holdout.item_ids
        relevant = answers.relevant
        offsets = np.searchsorted(answers.user[relevant], np.arange(answers.n_users + 1))
        items, gains = ids[answers.item[relevant]].tolist(), answers.gain[relevant].tolist()
        lists, values = system.top(k), np.full(answers.n_users, nan)
        with blame(f'The metric "{self.name}"'):
            for user in np.flatnonzero(system.scored):
                top, own = lists[user], slice(offsets[user], offsets[user + 1])
                wanted = dict(zip(items[own], gains[own], strict=True))
                values[user] = self._checked(self._function(ids[top[top >= 0]].tolist(), wanted, k))
        return values

    def _checked(self, value: object) -> float:
        if value is None:
            return nan
        if isinstance(value, Real | np.bool_) and isfinite(value):
            return float(value)
        raise InputError(
            f'The metric "{self.name}" returned {value!r:.60}. '
            "Return a finite number, or None to leave a user out."
        )
