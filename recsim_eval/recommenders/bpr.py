"""Bayesian personalised ranking."""

from typing import Any, Literal

import numpy as np
from pydantic import Field

from recsim_eval.core.errors import InputError
from recsim_eval.core.log import Log
from recsim_eval.core.protocols import Scorer
from recsim_eval.recommenders.factorisation import _Implicit
from recsim_eval.recommenders.scorers import Factors, OrPopular, who_clicked_what


class Bpr(_Implicit):
    """Bayesian personalised ranking."""

    kind: Literal["bpr"] = "bpr"
    regularisation: float = Field(0.01, ge=0, le=1, description="The ridge penalty.")
    learning_rate: float = Field(0.05, gt=0, le=1, description="Step size.")
    iterations: int = Field(40, ge=1, le=10_000, description="Passes over the clicks.")
    negatives: Literal["popular", "uniform"] = Field(
        "popular",
        description="How unclicked items are drawn. `uniform` is the published method. `popular` "
        "is the `implicit` library's, which draws by clicks and so cancels popularity.",
    )

    def fit(self, log: Log, rng: np.random.Generator) -> Scorer:
        if self.negatives == "popular":
            return super().fit(log, rng)
        from recsim_eval.recommenders.pairwise import descend

        history = who_clicked_what(log)
        users, items = descend(
            history, self.factors, self.learning_rate, self.regularisation, self.iterations, rng
        )
        if not (np.isfinite(users).all() and np.isfinite(items).all()):
            raise InputError("bpr diverged. Raise regularisation, or lower learning_rate.")
        return OrPopular.over(Factors(users, items), log)

    def _model(self, seed: int) -> Any:
        from implicit.cpu.bpr import BayesianPersonalizedRanking

        return BayesianPersonalizedRanking(
            factors=self.factors,
            regularization=self.regularisation,
            learning_rate=self.learning_rate,
            iterations=self.iterations,
            num_threads=1,  # on more, its updates race and no two fits agree
            random_state=seed,
        )
