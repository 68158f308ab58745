"""Matrix factorisation of clicks, by the `implicit` library."""

import warnings
from typing import Any, Literal

import numpy as np
from pydantic import Field

from recsim_eval.core.errors import InputError
from recsim_eval.core.log import Log
from recsim_eval.core.protocols import Scorer
from recsim_eval.recommenders.base import Recommender
from recsim_eval.recommenders.scorers import Factors, OrPopular, SameForAll, who_clicked_what


class _Implicit(Recommender):
    factors: int = Field(16, ge=1, le=1024, description="Length of user and item vectors.")

    def _model(self, seed: int) -> Any:
        raise NotImplementedError

    def fit(self, log: Log, rng: np.random.Generator) -> Scorer:
        from implicit.recommender_base import ModelFitError

        history = who_clicked_what(log)
        if history.nnz == 0:
            return SameForAll(np.zeros(log.n_items))
        with warnings.catch_warnings():
            # Its advice about BLAS threads does not apply to a model that runs on one thread.
            warnings.simplefilter("ignore", RuntimeWarning)
            model = self._model(int(rng.integers(2**31)))
        try:
            model.fit(history, show_progress=False)
        except ModelFitError:
            raise InputError(
                f"{self.kind} diverged. Raise regularisation, or lower alpha or learning_rate."
            ) from None
        return OrPopular.over(Factors(model.user_factors, model.item_factors), log)


class Als(_Implicit):
    """Alternating least squares for implicit feedback."""

    kind: Literal["als"] = "als"
    regularisation: float = Field(20.0, gt=0, description="The ridge penalty.")
    alpha: float = Field(5.0, gt=0, description="Weight of a click, when a non-click weighs 1.")
    iterations: int = Field(10, ge=1, le=10_000, description="Alternations.")

    def _model(self, seed: int) -> Any:
        from implicit.cpu.als import AlternatingLeastSquares

        return AlternatingLeastSquares(
            factors=self.factors,
            regularization=self.regularisation,
            alpha=self.alpha,
            iterations=self.iterations,
            num_threads=1,
            random_state=seed,
        )
