"""The implicit rows of docs/metrics.md."""

import numpy as np
import pandas as pd
import pytest
from implicit.cpu.als import AlternatingLeastSquares
from implicit.evaluation import ranking_metrics_at_k
from scipy.sparse import csr_matrix


@pytest.fixture(scope="module")
def both(score, random_case):
    train, truth = (random_case(seed)[1] for seed in (0, 1))
    seen, wanted = (
        csr_matrix((frame["rating"], (frame["user_id"], frame["item_id"])), (40, 25), np.float32)
        for frame in (train, truth)
    )
    model = AlternatingLeastSquares(factors=4, random_state=0, num_threads=1)
    model.fit(seen, show_progress=False)
    scores = pd.DataFrame(model.user_factors @ model.item_factors.T).stack()
    recs = scores.rename_axis(["user", "item"]).reset_index(name="score")
    options = {"gain": "binary", "map_denominator": "capped", "precision_denominator": "capped"}
    ours = score(recs, truth, k=5, train=train, **options).per_user
    ours["room"] = np.minimum(wanted.getnnz(axis=1), 5)[ours["user"].astype(int)]
    return ours, ranking_metrics_at_k(model, seen, wanted, K=5, show_progress=False)


@pytest.mark.parametrize("name", ["ndcg", "map"])
def test_line(both, name):
    ours, theirs = both
    assert ours[f"{name}@5"].mean() == pytest.approx(theirs[name], abs=1e-9)


def test_precision_is_pooled_over_users(both):
    ours, theirs = both
    pooled = np.average(ours["precision@5"], weights=ours["room"])
    assert pooled == pytest.approx(theirs["precision"], abs=1e-9)
