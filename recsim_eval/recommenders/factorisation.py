"""Matrix factorisations of clicks and of ratings."""

import json
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Literal

import numpy as np
from pydantic import Field

from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.core.errors import InputError
from recsim_eval.core.jit import lean_kernel
from recsim_eval.core.log import Log
from recsim_eval.core.protocols import Scorer
from recsim_eval.recommenders.base import Recommender
from recsim_eval.recommenders.scorers import Factors, OrPopular, SameForAll, who_clicked_what


class _OfClicks(Recommender):
    """Factorises who clicked what. A user with no clicks gets the most popular items."""

    factors: int = Field(16, ge=1, le=1024, description="Length of user and item vectors.")

    def _vectors(self, history: Any, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """The users' and the items', from a sparse matrix of ones."""
        raise NotImplementedError

    def fit(self, log: Log, rng: np.random.Generator) -> Scorer:
        history = who_clicked_what(log)
        if history.nnz == 0:
            return SameForAll(np.zeros(log.n_items))
        users, items = self._vectors(history, rng)
        if not (np.isfinite(users).all() and np.isfinite(items).all()):
            raise InputError(
                f"{self.kind} diverged. Raise regularisation, or lower alpha or learning_rate."
            )
        return OrPopular.over(Factors(users, items), log)


def _by_implicit(make: Callable[[], Any], history: Any) -> tuple[Floats, Floats]:
    from implicit.recommender_base import ModelFitError

    with warnings.catch_warnings():
        # Its advice about BLAS threads does not apply to a model that runs on one thread.
        warnings.simplefilter("ignore", RuntimeWarning)
        model = make()
    with suppress(ModelFitError):  # its vectors then hold NaN
        model.fit(history, show_progress=False)
    return model.user_factors, model.item_factors


class Als(_OfClicks):
    """Alternating least squares for implicit feedback (Hu, Koren and Volinsky, 2008)."""

    kind: Literal["als"] = "als"
    regularisation: float = Field(20.0, gt=0, description="The ridge penalty.")
    alpha: float = Field(5.0, gt=0, description="Weight of a click, when a non-click weighs 1.")
    iterations: int = Field(10, ge=1, le=10_000, description="Alternations.")

    def _vectors(self, history: Any, rng: np.random.Generator) -> tuple[Floats, Floats]:
        from implicit.cpu.als import AlternatingLeastSquares

        make = partial(
            AlternatingLeastSquares,
            factors=self.factors,
            regularization=self.regularisation,
            alpha=self.alpha,
            iterations=self.iterations,
            num_threads=1,
            random_state=int(rng.integers(2**31)),
        )
        return _by_implicit(make, history)


class Bpr(_OfClicks):
    """Bayesian personalised ranking (Rendle and others, 2009)."""

    kind: Literal["bpr"] = "bpr"
    regularisation: float = Field(0.01, ge=0, le=1, description="The ridge penalty.")
    learning_rate: float = Field(0.05, gt=0, le=1, description="Step size.")
    iterations: int = Field(40, ge=1, le=10_000, description="Passes over the clicks.")
    negatives: Literal["popular", "uniform"] = Field(
        "uniform",
        description="How unclicked items are drawn. `uniform` is the published method. `popular` "
        "is the `implicit` library's, which draws by clicks and so cancels popularity.",
    )

    def identity(self) -> str:
        """Names uniform negatives, and not popular ones, so that a saved config keeps its seed."""
        settings = json.loads(super().identity())
        if settings.pop("negatives", "uniform") == "uniform":
            settings["negatives"] = "uniform"
        return json.dumps(settings, sort_keys=True)

    def _vectors(self, history: Any, rng: np.random.Generator) -> tuple[Floats, Floats]:
        if self.negatives == "uniform":
            return self._descend(history, rng)
        from implicit.cpu.bpr import BayesianPersonalizedRanking

        make = partial(
            BayesianPersonalizedRanking,
            factors=self.factors,
            regularization=self.regularisation,
            learning_rate=self.learning_rate,
            iterations=self.iterations,
            num_threads=1,  # on more, its updates race and no two fits agree
            random_state=int(rng.integers(2**31)),
        )
        return _by_implicit(make, history)

    def _descend(self, history: Any, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Stochastic gradient descent. The last column holds 1 and the item's bias."""
        history.sort_indices()
        scale, n = np.float32(self.factors), history.nnz
        users, items = (
            (rng.random((rows, self.factors + 1), np.float32) - np.float32(0.5)) / scale
            for rows in history.shape
        )
        users[:, -1], items[:, -1] = 1, 0
        offsets, clicked = history.indptr.astype(np.int64), history.indices.astype(np.int64)
        clicker = np.repeat(np.arange(len(users)), np.diff(offsets))
        for _ in range(self.iterations):
            drawn = rng.integers(n, size=n)
            triples = clicker[drawn], clicked[drawn], rng.integers(len(items), size=n)
            _step(*triples, offsets, clicked, users, items, self.learning_rate, self.regularisation)
        return users, items


@lean_kernel
def _step(
    clicker: Ints,
    liked: Ints,
    other: Ints,
    offsets: Ints,
    clicked: Ints,
    users: Floats,
    items: Floats,
    rate: float,
    penalty: float,
) -> None:
    """A step for each triple whose `other` item its user did not click. Those are moved up."""
    n, last = 0, users.shape[1] - 1
    for draw in range(len(clicker)):
        user, bad = clicker[draw], other[draw]
        first, size = offsets[user], offsets[user + 1] - offsets[user]
        while size > 1:  # a bisection with no branch to mispredict
            first += (size >> 1) * (clicked[np.uint64(first + (size >> 1))] <= bad)
            size -= size >> 1
        clicker[n], liked[n], other[n] = user, liked[draw], bad
        n += clicked[first] != bad
    for draw in range(n):
        user, good, bad = np.uint64(clicker[draw]), np.uint64(liked[draw]), np.uint64(other[draw])
        lead = 0.0
        for f in range(last + 1):
            lead += users[user, f] * (items[good, f] - items[bad, f])
        wrong = 1 / (1 + np.exp(lead))
        own, ups, downs = users[user], items[good], items[bad]
        for f in range(last + 1):
            factor, up, down = own[f], ups[f], downs[f]
            own[f] = factor + rate * (wrong * (up - down) - penalty * factor)
            ups[f] = up + rate * (wrong * factor - penalty * up)
            downs[f] = down + rate * (-wrong * factor - penalty * down)
        own[last] = 1


class RatingModel(Recommender):
    """Ranks by predicted rating: user and item biases plus factors, by alternating ridge fits."""

    kind: Literal["rating"] = "rating"
    factors: int = Field(4, ge=0, le=64, description="0 leaves the biases alone.")
    regularisation: float = Field(10.0, ge=1e-6, description="The ridge penalty.")
    iterations: int = Field(10, ge=1, le=10_000, description="Alternations.")

    def fit(self, log: Log, rng: np.random.Generator) -> Scorer:
        self.warn_if("rating" in log.missing, "ratings", "gives every item the same score")
        rated = ~np.isnan(log.responses.rating)
        user, item = log.clicks.user[rated], log.clicks.item[rated]
        mean = float(log.responses.rating[rated].mean()) if rated.any() else 3.0
        residual = log.responses.rating[rated] - mean
        # Column 0 holds the bias.
        items: Floats = rng.normal(0, 0.1, (log.n_items, self.factors + 1))
        # An item that nobody rated has the solution 0, so only the others are solved for.
        rated_items, item = np.unique(item, return_inverse=True)
        solved = items[rated_items]
        for _ in range(self.iterations):
            users = self._solve(user, item, residual, solved, log.n_users)
            solved = self._solve(item, user, residual, users, len(rated_items))
        items[:] = 0
        items[rated_items] = solved
        return _Ratings(mean, users, items)

    def _solve(self, own: Ints, other: Ints, residual: Floats, fixed: Floats, n: int) -> Floats:
        from scipy.sparse import csr_matrix

        size = self.factors + 1
        inputs = np.column_stack([np.ones(len(fixed)), fixed[:, 1:]])
        squares = (inputs[:, :, None] * inputs[:, None, :]).reshape(len(fixed), size**2)
        count = csr_matrix((np.ones(len(own)), (own, other)), shape=(n, len(fixed)))
        target = csr_matrix((residual - fixed[other, 0], (own, other)), shape=count.shape)
        gram = (count @ squares).reshape(n, size, size) + self.regularisation * np.eye(size)
        solution: Floats = np.linalg.solve(gram, (target @ inputs)[:, :, None])
        return solution[:, :, 0]


class _Ratings(Factors):
    def __init__(self, mean: float, users: Floats, items: Floats) -> None:
        # The item's bias becomes the last factor. The user's changes no ranking.
        queries = np.column_stack([users[:, 1:], np.ones(len(users))])
        super().__init__(queries, np.roll(items, -1, axis=1), kind=np.float64)
        self._level = mean + users[:, 0]

    def predict(self, users: Ints, items: Ints) -> Floats:
        fit = np.einsum("pf,pf->p", self.users[users], self.items[items])
        ratings: Floats = self._level[users] + fit
        return ratings
