"""The distributions that users and items are drawn from, when they are not fitted to data."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.worlds import parts


class UserDraw(NamedTuple):
    segment: Ints
    taste: Floats  # (users, dimensions), with entries of variance about 1
    activity: Floats  # the visit rate relative to the mean


class ItemDraw(NamedTuple):
    category: Ints
    features: Floats  # (items, dimensions), scaled so that taste · features has variance about 1
    appeal: Floats  # in standard deviations


class Shapes(Protocol):
    """Draws must be in random order, since an index may say nothing about its owner."""

    def draw_users(self, n: int, rng: np.random.Generator) -> UserDraw: ...

    def draw_items(self, n: int, rng: np.random.Generator) -> ItemDraw: ...


def log_normal_activity(visits: parts.Visits, n: int, rng: np.random.Generator) -> Floats:
    activity: Floats = np.exp(visits.spread * rng.standard_normal(n) - visits.spread**2 / 2)
    return activity


@dataclass(frozen=True)
class Gaussian:
    """Gaussian clusters, normal appeal in log-odds, and log-normal activity."""

    tastes: parts.Tastes
    items: parts.ItemSettings
    visits: parts.Visits

    def draw_users(self, n: int, rng: np.random.Generator) -> UserDraw:
        segment, taste = self._clustered(n, self.tastes.segments, self.tastes.segment_share, rng)
        return UserDraw(segment, taste, log_normal_activity(self.visits, n, rng))

    def draw_items(self, n: int, rng: np.random.Generator) -> ItemDraw:
        category, vector = self._clustered(n, self.items.categories, self.items.category_share, rng)
        return ItemDraw(category, vector / np.sqrt(self.tastes.dimensions), rng.standard_normal(n))

    def _clustered(
        self, n: int, clusters: int, share: float, rng: np.random.Generator
    ) -> tuple[Ints, Floats]:
        dimensions = self.tastes.dimensions
        centres = rng.standard_normal((clusters, dimensions), np.float32)
        # Equal lengths keep one lucky cluster from making a replicate unlike the others.
        centres *= np.sqrt(share * dimensions) / np.linalg.norm(centres, axis=1, keepdims=True)
        cluster = rng.integers(clusters, size=n)
        own = rng.standard_normal((n, dimensions), np.float32) * (1 - share) ** 0.5
        return cluster, centres[cluster] + own
