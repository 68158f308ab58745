"""Fitting a recommender on any log."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from recsim_eval.config.load import validate_recommender
from recsim_eval.config.offline import OfflineSpec
from recsim_eval.core.errors import InputError
from recsim_eval.core.log import Log
from recsim_eval.core.protocols import RatingPredictor
from recsim_eval.core.stream import Stream
from recsim_eval.recommenders.base import FittedModel, FittedPredictor, Fitter
from recsim_eval.studies.precomputed import read_scores
from recsim_eval.studies.scoring import tuner_on


def fit(recommender: str | Mapping[str, Any], log: Log, *, seed: int = 0) -> FittedModel:
    """Fit a recommender, given as in a config: `"ease"` or `{"kind": "als", "factors": 32}`.

    The result's `score(users)` takes an array of user indices and gives a (users, items) array,
    and its `recommend(users, k)` gives each one's best k eligible items. A `tuned` recommender
    validates on the log's last quarter, and leaves what it tried in `tuning`.
    """
    if not isinstance(log, Log):
        raise InputError(f"fit needs a Log, not {type(log).__name__}. Make one with read_log.")
    spec, stream = validate_recommender(recommender, log.n_items), Stream.from_seed(seed)
    spec, tried = tuner_on(log, OfflineSpec(), stream, horizon_days=log.end - log.start).settle(
        spec
    )
    model = Fitter(log, stream, read_scores=read_scores).fit(spec)
    form = FittedPredictor if isinstance(model, RatingPredictor) else FittedModel
    return form(model, log, pd.DataFrame(tried))
