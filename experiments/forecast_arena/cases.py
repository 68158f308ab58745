"""The kinds of log that a forecast is judged on, and those that it may be tuned on."""

from functools import cache

import arena
import harness
import numpy as np
import pandas as pd
from arena import Site

LONG = tuple(np.round(0.9 * np.arange(1, 11) ** -0.9, 3))
POPULAR = (("personal", 0.0), ("power", 0.7))

# name -> people, site. Tuning uses seeds below 1000.
TUNING = {
    "plain": ("kuairec", Site()),
    "cascade": ("kuairec", Site(stop=0.5, explore=0.05)),
    "repeats": ("kuairec", Site(repeats=True)),
    "greedy": ("kuairec", Site(noise=0)),
    "exploring": ("kuairec", Site(explore=0.2)),
    "smooth tastes": ("factors", Site()),
    "smooth tastes, repeats": ("factors", Site(repeats=True, explore=0.05)),
    "segments": ("segments", Site()),
    "tiring": ("kuairec", Site(tiring=0.1)),
    "popularity logger": ("kuairec", Site(logger=POPULAR, explore=0.15, stop=0.5)),
    "tiring, repeats": ("kuairec", Site(tiring=0.2, repeats=True)),
    "films, tiring, repeats": ("movielens", Site(pace=3, tiring=0.2, repeats=True)),
    "sated, repeats": ("kuairec", Site(sated=0.8, repeats=True)),
}
HELD_OUT = {
    "films": ("movielens", Site(pace=3)),
    "films, cascade": ("movielens", Site(pace=3, stop=0.8, explore=0.1)),
    "segments, greedy, repeats": ("segments", Site(noise=0, repeats=True)),
    "trust, long slates": ("kuairec", Site(looks=LONG, trust=0.02)),
    "short log": ("kuairec", Site(days=8, explore=0.05)),
    "smooth tastes, trust, cascade": ("factors", Site(looks=LONG, trust=0.02, stop=0.7)),
    "segments, fading, repeats": ("segments", Site(fading=0.05, repeats=True, explore=0.05)),
    "films, sated, cascade, repeats": (
        "movielens",
        Site(pace=3, sated=0.9, stop=0.5, repeats=True),
    ),
}
ALIKE = {
    "alike": ("alike", Site()),
    "alike, greedy, repeats": ("alike", Site(noise=0, repeats=True)),
}


@cache
def _table(name: str) -> pd.DataFrame:
    return pd.read_csv(harness.public_data(name))


def attraction(people: str, seed: int) -> np.ndarray:
    return {
        "kuairec": lambda: arena.attraction_of_likes(_table("kuairec/likes.csv"), seed),
        "movielens": lambda: arena.attraction_of_ratings(
            _table("movielens-small/ratings.csv"), seed
        ),
        "factors": lambda: arena.attraction_of_factors(seed),
        "segments": lambda: arena.attraction_of_segments(seed),
        "alike": arena.attraction_of_alike,
    }[people]()


def platform(kind: str, seed: int) -> arena.Platform:
    people, site = (TUNING | HELD_OUT | ALIKE)[kind]
    return arena.Platform(attraction(people, seed), site, seed)
