"""Features that a platform can see: noisy hints of the main ways in which tastes differ."""

from dataclasses import replace
from math import sqrt

import numpy as np

from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.core.log import Log
from recsim_eval.core.ranking import user_blocks
from recsim_eval.core.stream import Stream
from recsim_eval.worlds.extras import Features
from recsim_eval.worlds.mechanism import Scene

_PANEL = 200
_STRONGEST = 10.0  # log-odds


def with_hints(scene: Scene, spec: Features | None, stream: Stream) -> Log:
    """The sides of taste are the singular vectors of some users' log-odds for some items."""
    known, rng = scene.known, stream.generator()
    if not (spec and spec.count):
        return known

    def odds(users: Ints, items: Ints) -> Floats:
        grid = np.tile(items, (len(users), 1))
        return scene.responses.log_odds(users, grid).click.clip(-_STRONGEST, _STRONGEST)

    users, items = np.arange(known.n_users), np.arange(known.n_items)
    some_users, some_items = (np.resize(rng.permutation(of), _PANEL) for of in (users, items))
    panel = odds(some_users, some_items)
    panel -= panel.mean(axis=0)
    left, size, right = np.linalg.svd(panel - panel.mean(axis=1, keepdims=True))
    # Beyond the sides that tastes have, a feature is all noise.
    real = size[: spec.count] > max(0.05 * size[0], 1e-6)
    left, right = left[:, : spec.count] * real, right[: spec.count].T * real
    of_users = [odds(users[block], some_items) @ right for block in user_blocks(len(users), _PANEL)]
    of_items = [odds(some_users, items[part]).T @ left for part in user_blocks(len(items), _PANEL)]

    def hints(name: str, blocks: list[Floats]) -> dict[str, Floats]:
        sides = np.concatenate(blocks)
        sides = (sides - sides.mean(axis=0)) / np.maximum(sides.std(axis=0), 1e-9)
        noise = sqrt(1 - spec.correlation**2) * rng.standard_normal(sides.shape)
        columns = (spec.correlation * sides + noise).T
        return {f"{name}_{number}": column.copy() for number, column in enumerate(columns, 1)}

    return replace(
        known,
        user_features={**known.user_features, **hints("profile", of_users)},
        item_features={**known.item_features, **hints("attribute", of_items)},
    )
