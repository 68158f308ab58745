"""A small platform that shares no code with recsim-eval, and so can judge its forecasts.

It gives what a team would have, a log with no propensities and each candidate's lists, and what
only an A/B test would tell them, each candidate's true CTR. Its attention and traffic are invented,
so it is not a live test.

The lists are made three quarters of the way through the log. The test starts where the log ends.
The deployed ranker also learnt from four earlier days that the log does not hold.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix
from scipy.sparse.linalg import svds

START, DAY = 1_699_920_000, 86_400
Scores = dict[str, np.ndarray]


@dataclass(frozen=True)
class Site:
    looks: tuple[float, ...] = (0.9, 0.7, 0.5, 0.45, 0.3, 0.25)  # the chance of examining each rank
    stop: float = 0.0  # the chance of reading no further after a click
    noise: float = 0.15  # of the deployed ranker's scores, drawn afresh for each slate
    explore: float = 0.0  # the share of slates that are wholly random
    repeats: bool = False  # whether a clicked item may be shown again
    tiring: float = 0.0  # attraction is divided by 1 + tiring × the earlier impressions
    fading: float = 0.0  # another form of that: each impression takes this share of what is left
    sated: float = 0.0  # the share of attraction that an item loses once it has been clicked
    trust: float = 0.0  # the chance of a click on anything at the top, falling as 1 / rank
    logger: tuple[tuple[str, float], ...] = ()  # settings of the deployed `ranker`
    pace: float = 1.5  # visits a day
    days: int = 16
    test_days: int = 7


def ranker(
    shown: np.ndarray,
    clicks: np.ndarray,
    factors: int = 6,
    personal: float = 1.0,
    smoothing: float = 30,
    power: float = 1.0,
) -> np.ndarray:
    """A smoothed click rate, plus a low-rank fit of the clicks that it leaves unexplained."""
    mean, of_item = clicks.sum() / shown.sum(), clicks.sum(0)
    rate = (of_item + smoothing * mean / 2) / (shown.sum(0) + smoothing) ** power
    expected = shown * (of_item + mean) / (shown.sum(0) + 1)
    expected *= ((clicks.sum(1) + 2) / (expected.sum(1) + 2))[:, None]
    surprise = csr_matrix((clicks - expected) / np.sqrt(of_item + 20))
    left, size, right = svds(surprise, factors, random_state=0)
    taste = (left * size) @ right
    return np.log(rate) + 0.15 * personal * taste / taste.std()


def feature(attraction: np.ndarray, correlation: float, rng: np.random.Generator) -> np.ndarray:
    """Something known of each pair from outside the log, with this correlation to the truth."""
    hidden = attraction - attraction.mean(0) - attraction.mean(1)[:, None] + attraction.mean()
    noise = rng.standard_normal(hidden.shape)
    return correlation * hidden / max(hidden.std(), 1e-9) + np.sqrt(1 - correlation**2) * noise


def usual_field(
    shown: np.ndarray, clicks: np.ndarray, attraction: np.ndarray, rng: np.random.Generator
) -> Scores:
    live, passed = ranker(shown, clicks), shown - clicks
    return {
        "live": live,
        "few-factors": ranker(shown, clicks, factors=2),
        "many-factors": ranker(shown, clicks, factors=20),
        "less-personal": ranker(shown, clicks, personal=0.5),
        "more-personal": ranker(shown, clicks, personal=2),
        "not-personal": ranker(shown, clicks, personal=0),
        "smoother": ranker(shown, clicks, smoothing=300),
        "bolder": ranker(shown, clicks, smoothing=5),
        "popular": ranker(shown, clicks, power=0.7),
        "fresher": live - 0.05 * passed,
        "stickier": live + 0.05 * passed,
        "long-tail": live - 0.25 * np.log(shown.sum(0) + 20),
        "item-boosts": live + 0.4 * rng.standard_normal(shown.shape[1]),
        "new-feature": live + 0.2 * feature(attraction, 0.1, rng),
        "useless-feature": live + 0.2 * feature(attraction, 0, rng),
        "harmful-feature": live + 0.2 * feature(attraction, -0.1, rng),
    }


class Case(NamedTuple):
    log: pd.DataFrame
    lists: dict[str, pd.DataFrame]  # user, item, rank and score
    truth: dict[str, float]  # also of `production`: the deployed ranker, kept as it last was
    trained_until: int


class Platform:
    """`attraction` is (users, items): the chance of a click, once examined."""

    def __init__(self, attraction: np.ndarray, site: Site, seed: int) -> None:
        self.attraction, self.site, self.seed = attraction, site, seed
        self.rng = np.random.default_rng(seed)
        self.pace = self.rng.gamma(2, site.pace / 2, len(attraction))
        self.shown, self.clicks = np.zeros(attraction.shape), np.zeros(attraction.shape)
        self.live = np.zeros(attraction.shape)
        self.rows: list[pd.DataFrame] = []

    def used(self) -> np.ndarray:
        return (self.clicks > 0) & (not self.site.repeats)

    def serve(self, day: int, explore: float, others: tuple[np.ndarray, ...] = ()) -> float:
        """One day, and its CTR. Exploring slates are random, or from one of the `others` scores."""
        site, rng, k = self.site, self.rng, len(self.site.looks)
        visits, total = rng.poisson(self.pace), 0.0
        for visit in range(visits.max()):
            users = np.flatnonzero(visits > visit)
            values = rng.gumbel(size=(len(users), self.shown.shape[1]))
            if day >= 0:
                steered = rng.random((len(users), 1)) >= explore
                explored = values
                if others:
                    chosen = rng.integers(len(others), size=len(users))
                    explored = np.array([others[c][u] for c, u in zip(chosen, users, strict=True)])
                values = np.where(steered, self.live[users] + site.noise * values, explored)
            slates = _top(values, (self.clicks[users] > 0) & (not site.repeats), k)
            pairs = users[:, None], slates
            history = self.shown[pairs], self.clicks[pairs] > 0
            hits, expected = _respond(self.attraction[pairs], *history, site, rng)
            self.shown[pairs] += 1
            self.clicks[pairs] += hits
            total += expected
            if day >= 0:
                time = START + DAY * (day + (visit + rng.random(len(users))) / visits[users])
                more = {"time": time.astype(int).repeat(k), "click": hits.ravel() * 1}
                self.rows.append(_long(users, slates, **more))
        return total / visits.sum() / k

    def log(self) -> pd.DataFrame:
        log = pd.concat(self.rows).sort_values(["time", "user", "rank"], ignore_index=True)
        return log.assign(slate=np.arange(len(log)) // len(self.site.looks))

    def run(self, field: Callable[..., Scores] = usual_field) -> Case:
        site = self.site
        for day in range(-4, site.days):
            if day >= 0 and day % 4 == 0:
                self.live = ranker(self.shown, self.clicks, **dict(site.logger))
            if day == site.days * 3 // 4:
                rng = np.random.default_rng([self.seed, 1])
                self.scores = field(self.shown, self.clicks, self.attraction, rng)
                orders = {
                    name: _top(values, self.used(), 60) for name, values in self.scores.items()
                }
            self.serve(day, site.explore)
        lists = {name: as_lists(order, self.scores[name]) for name, order in orders.items()}
        truth = {name: self.true_ctr(order) for name, order in orders.items()}
        truth["production"] = self.fork().keep_serving(site.test_days, site.explore)
        return Case(self.log(), lists, truth, START + DAY * (site.days * 3 // 4))

    def fork(self) -> "Platform":
        other = copy(self)
        other.shown, other.clicks, other.rows = self.shown.copy(), self.clicks.copy(), [*self.rows]
        other.rng = np.random.default_rng([self.seed, 3])
        return other

    def keep_serving(self, days: int, explore: float, others: tuple[np.ndarray, ...] = ()) -> float:
        """The CTR of the days after the log, in which the deployed ranker no longer learns."""
        first = self.site.days
        return float(np.mean([self.serve(first + day, explore, others) for day in range(days)]))

    def true_ctr(self, order: np.ndarray) -> float:
        """Expected clicks per shown item, were everyone served from these lists for the test."""
        site, rng = self.site, np.random.default_rng([self.seed, 2])
        k, total, slates = len(site.looks), 0.0, 0
        attraction, before, clicked_before = (
            np.take_along_axis(table, order, 1)
            for table in (self.attraction, self.shown, self.clicks > 0)
        )
        for visits in rng.poisson(self.pace * site.test_days, (10, len(self.pace))):
            clicked, shown = clicked_before.copy(), before.copy()
            for visit in range(visits.max()):
                users = np.flatnonzero(visits > visit)[:, None]
                used = clicked[users[:, 0]] & (not site.repeats)
                pairs = users, np.argsort(used, axis=1, kind="stable")[:, :k]
                hits, expected = _respond(
                    attraction[pairs], shown[pairs], clicked[pairs], site, rng
                )
                clicked[pairs] |= hits
                shown[pairs] += 1
                total, slates = total + expected, slates + len(users)
        return float(total / slates / k)


def _respond(
    attraction: np.ndarray,
    shown: np.ndarray,
    clicked: np.ndarray,
    site: Site,
    rng: np.random.Generator,
) -> tuple[np.ndarray, float]:
    trusting = site.trust / np.arange(1, len(site.looks) + 1)
    chance = (attraction + trusting) / (1 + site.tiring * shown) * site.looks
    chance *= (1 - site.fading) ** shown * (1 - site.sated * clicked)
    hits = rng.random(chance.shape) < chance
    stops = hits & (rng.random(chance.shape) < site.stop)
    reached = np.cumsum(stops, 1) == stops
    return hits & reached, (chance * reached).sum()


def _top(values: np.ndarray, used: np.ndarray, k: int) -> np.ndarray:
    costs = np.where(used, np.inf, -values)
    best = np.argpartition(costs, k - 1, axis=1)[:, :k]
    return np.take_along_axis(best, np.argsort(np.take_along_axis(costs, best, 1), 1), 1)


def _long(users: np.ndarray, items: np.ndarray, **more: np.ndarray) -> pd.DataFrame:
    ranks = np.tile(np.arange(1, items.shape[1] + 1), len(users))
    columns = {"user": users.repeat(items.shape[1]), "item": items.ravel(), "rank": ranks}
    return pd.DataFrame(columns | more)


def as_lists(order: np.ndarray, scores: np.ndarray) -> pd.DataFrame:
    return _long(np.arange(len(order)), order, score=np.take_along_axis(scores, order, 1).ravel())


def attraction_of_likes(likes: pd.DataFrame, seed: int, n_items: int = 600) -> np.ndarray:
    """From rows of user and item, over a random part of the catalogue."""
    liked = pd.crosstab(likes.iloc[:, 0], likes.iloc[:, 1]).to_numpy() > 0
    return 0.01 + 0.34 * liked[:, np.random.default_rng(seed).permutation(liked.shape[1])[:n_items]]


def attraction_of_ratings(ratings: pd.DataFrame, seed: int, n_items: int = 600) -> np.ndarray:
    """From rows of user, item and stars, over a random half of the most rated items."""
    stars = ratings.pivot(index=ratings.columns[0], columns=ratings.columns[1])
    stars = stars[ratings.columns[2]].fillna(0).to_numpy()
    known = np.argsort(-(stars > 0).sum(0), kind="stable")[: 2 * n_items]
    chosen = stars[:, np.random.default_rng(seed).permutation(known)[:n_items]]
    return 0.01 + 0.3 * (chosen / 5) ** 2


def attraction_of_factors(seed: int, n_users: int = 1400, n_items: int = 600) -> np.ndarray:
    """Invented people whose tastes shade into one another."""
    rng = np.random.default_rng([seed, 4])
    taste = rng.standard_normal((n_users, 4)) @ rng.standard_normal((4, n_items)) / 2
    odds = -4 + 0.7 * taste + 0.6 * rng.standard_normal(taste.shape)
    odds += 0.7 * rng.standard_normal(n_items) + 0.5 * rng.standard_normal((n_users, 1))
    return 0.6 / (1 + np.exp(-odds))


def attraction_of_segments(seed: int, n_users: int = 1400, n_items: int = 600) -> np.ndarray:
    """Invented people in five segments, each of which has its own fifth of the catalogue."""
    rng = np.random.default_rng([seed, 5])
    own = rng.integers(5, size=(n_users, 1)) == rng.integers(5, size=n_items)
    mean = np.where(own, 0.08, 0.015) * rng.lognormal(0, 0.5, n_items)
    return np.minimum(mean * rng.gamma(1.5, 1 / 1.5, own.shape), 0.8)


def attraction_of_alike(n_users: int = 1400, n_items: int = 600) -> np.ndarray:
    """All items are alike, so every true lift is 0."""
    return np.full((n_users, n_items), 0.05)
