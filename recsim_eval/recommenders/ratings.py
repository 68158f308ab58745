"""A recommender that predicts ratings, and so has an RMSE."""

from typing import Literal

import numpy as np
from pydantic import Field

from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.core.log import Log
from recsim_eval.core.protocols import Scorer
from recsim_eval.recommenders.base import Recommender
from recsim_eval.recommenders.scorers import Factors


class RatingModel(Recommender):
    """Ranks by predicted rating: user and item biases plus factors, by alternating ridge fits."""

    kind: Literal["rating"] = "rating"
    factors: int = Field(4, ge=0, le=64, description="0 leaves the biases alone.")
    regularisation: float = Field(10.0, ge=1e-6, description="The ridge penalty.")
    iterations: int = Field(10, ge=1, le=10_000, description="Alternations.")

    def fit(self, log: Log, rng: np.random.Generator) -> Scorer:
        rated = ~np.isnan(log.responses.rating)
        user, item = log.clicks.user[rated], log.clicks.item[rated]
        mean = float(log.responses.rating[rated].mean()) if rated.any() else 3.0
        surprise = log.responses.rating[rated] - mean
        # Column 0 holds the bias.
        items: Floats = rng.normal(0, 0.1, (log.n_items, self.factors + 1))
        # An item that nobody rated has the solution 0, so only the others are solved for.
        rated_items, item = np.unique(item, return_inverse=True)
        solved = items[rated_items]
        for _ in range(self.iterations):
            users = self._solve(user, item, surprise, solved, log.n_users)
            solved = self._solve(item, user, surprise, users, len(rated_items))
        items[:] = 0
        items[rated_items] = solved
        return _Ratings(mean, users, items)

    def _solve(self, own: Ints, other: Ints, surprise: Floats, fixed: Floats, n: int) -> Floats:
        from scipy.sparse import csr_matrix

        size = self.factors + 1
        inputs = np.column_stack([np.ones(len(fixed)), fixed[:, 1:]])
        squares = (inputs[:, :, None] * inputs[:, None, :]).reshape(len(fixed), size**2)
        count = csr_matrix((np.ones(len(own)), (own, other)), shape=(n, len(fixed)))
        target = csr_matrix((surprise - fixed[other, 0], (own, other)), shape=count.shape)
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
        fit = np.einsum("pf,fp->p", self.users[users], self.items[:, items])
        ratings: Floats = self._level[users] + fit
        return ratings
