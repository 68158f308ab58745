"""Accuracy apart for the users and the items that training never saw."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from recsim_eval.core.arrays import Bools, Floats
from recsim_eval.core.log import Log
from recsim_eval.offline.accuracy import ndcg, recall
from recsim_eval.offline.hits import share
from recsim_eval.offline.intervals import user_mean
from recsim_eval.offline.system import System


class Newcomers(NamedTuple):
    users: Bools
    items: Bools

    @classmethod
    def after(cls, train: Log) -> Self:
        """Those that have no row in it, clicked or not."""
        users, items = np.ones(train.n_users, bool), np.ones(train.n_items, bool)
        users[train.slates.user], items[train.rows.item] = False, False
        return cls(users, items)


def cold_start(system: System, new: Newcomers, cutoffs: Sequence[int]) -> list[dict[str, Any]]:
    """A record for each group and metric. Users, or items, are left out if none is new."""
    answers, user_of = system.answers, system.holdout.user_of
    owner = np.arange(answers.n_users) if user_of is None else user_of
    groups: dict[str, tuple[Bools, Bools | None]] = {}
    if (by_new_user := new.users[owner[answers.user]]).any():
        groups |= {"new_users": (by_new_user, None), "known_users": (~by_new_user, None)}
    if (new.items & system.holdout.catalogue).any():
        for group, items in (("new_items", new.items), ("known_items", ~new.items)):
            groups[group] = items[answers.item], items
    return [
        {"group": group, "metric": label}
        | user_mean(values[counted], 0, 1, system.holdout.users_of(counted))._asdict()
        | {"users": len(np.unique(owner[counted])), "clicks": int(pairs.sum())}
        for group, (pairs, members) in groups.items()
        for label, values, counted in _measures(system, pairs, members, cutoffs)
    ]


def _measures(
    system: System, pairs: Bools, items: Bools | None, cutoffs: Sequence[int]
) -> Iterator[tuple[str, Floats, Bools]]:
    """With only these pairs as the right answers: a label, a value per list, and which count."""
    own = system.against(system.answers.with_gains(pairs.astype(float)))
    for k in cutoffs:
        for name, metric in (("ndcg", ndcg), ("recall", recall)):
            yield f"{name}@{k}", metric(own, k), own.answers.n_relevant > 0
        if items is not None:
            lists = system.top(k)
            listed, length = np.append(items, False)[lists].sum(axis=1), (lists >= 0).sum(axis=1)
            yield f"list_share@{k}", share(listed, length), system.served & (length > 0)
