"""The RecTools rows of docs/metrics.md."""

import numpy as np
import pandas as pd
import pytest

rt = pytest.importorskip("rectools.metrics")

LINES = [
    (rt.NDCG(5), "ndcg@5", {"gain": "binary", "ideal": "full"}),
    (rt.NDCG(5, divide_by_achievable=True), "ndcg@5", {"gain": "binary"}),
    (rt.Precision(5), "precision@5", {}),
    (rt.Precision(5, r_precision=True), "precision@5", {"precision_denominator": "capped"}),
    (rt.Recall(5), "recall@5", {}),
    (rt.MAP(5), "map@5", {}),
    (rt.MAP(5, divide_by_k=True), "map@5", {"map_denominator": "k"}),
    (rt.MRR(5), "mrr@5", {}),
    (rt.HitRate(5), "hit_rate@5", {}),
    (rt.MeanInvUserFreq(5), "novelty@5", {}),
    (rt.CatalogCoverage(5, normalize=True), "coverage@5", {}),
]


def with_ranks(recs):
    rank = recs.groupby("user_id")["score"].rank(ascending=False).astype(int)
    return recs.assign(rank=rank).sort_values(["user_id", "rank"], ignore_index=True)


@pytest.mark.parametrize(("theirs", "ours", "options"), LINES)
def test_line(values, random_case, theirs, ours, options):
    recs, truth = random_case(0)
    recs, train = with_ranks(recs[recs["user_id"] > 2]), random_case(1)[1].query("item_id > 1")
    items = pd.DataFrame({"item_id": range(60)})
    expected = rt.calc_metrics({ours: theirs}, recs, truth, train, items["item_id"])[ours]
    found = values(recs, truth, k=5, train=train, items=items, seen="keep", **options)
    assert found[ours] == pytest.approx(expected, abs=1e-9)


def test_diversity(values, random_case):
    recs, truth = random_case(0, shortest=2)
    items = pd.DataFrame({"category": np.arange(25) % 3})
    theirs = rt.IntraListDiversity(5, rt.PairwiseHammingDistanceCalculator(items))
    found = values(recs, truth, k=5, items=items.assign(item_id=range(25)))
    assert found["diversity@5"] == pytest.approx(theirs.calc(with_ranks(recs)), abs=1e-9)
