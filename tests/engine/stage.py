"""Small worlds and fixed models for the engine's tests."""

from dataclasses import dataclass

import numpy as np

from recsim_eval.core.stream import Stream
from recsim_eval.engine.deployment import Production
from recsim_eval.engine.platform import Platform
from recsim_eval.worlds.draw import draw_world
from recsim_eval.worlds.spec import WorldSpec

STREAM = Stream.from_seed(11)
STILL = dict.fromkeys(("arrivals", "boredom", "drift", "retention", "sessions", "visits"), "off")


@dataclass
class Fixed:
    scores: np.ndarray

    def score(self, users):
        return self.scores[users]


def open_platform(settings, slate_size=5, exclude_clicked=True):
    world = draw_world(WorldSpec(**settings), Stream.from_seed(10))
    return Platform.open(world, slate_size, exclude_clicked, STREAM)


def random_scores(platform, seed=0):
    spec = platform.world.spec
    return np.random.default_rng(seed).random((spec.users, spec.items))


def produce(platform, policy, days, scores=None):
    production = Production(platform, policy.exposure(platform.slate_size), days)
    scorer = Fixed(random_scores(platform) if scores is None else scores)
    production.train(lambda *_: scorer, 0.01, None)
    return production
