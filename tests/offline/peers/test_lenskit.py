"""The LensKit rows of docs/metrics.md."""

import pandas as pd
import pytest

data = pytest.importorskip("lenskit.data")
lk = pytest.importorskip("lenskit.metrics")
ranking = pytest.importorskip("lenskit.metrics.ranking")

LINES = [
    (lk.NDCG(5), "ndcg@5", {"gain": "binary", "discount": "clipped"}),
    (lk.NDCG(5, gain="rating"), "ndcg@5", {"discount": "clipped"}),
    (lk.NDCG(5, gain="rating", weight=ranking.LogRankWeight(offset=1)), "ndcg@5", {}),
    (lk.DCG(5), "dcg@5", {"gain": "binary", "discount": "clipped"}),
    (lk.Precision(5), "precision@5", {"precision_denominator": "listed"}),
    (lk.Recall(5), "recall@5", {"recall_denominator": "capped"}),
    (ranking.AveragePrecision(5), "map@5", {"map_denominator": "capped"}),
    (lk.RecipRank(5), "mrr@5", {}),
    (lk.Hit(5), "hit_rate@5", {}),
]


def measure(metric, recs, truth):
    lists = data.ItemListCollection.empty(["user_id"])
    for user, rows in recs.sort_values("score", ascending=False).groupby("user_id"):
        lists.add(data.ItemList(item_ids=rows["item_id"].to_numpy(), ordered=True), user)
    return lk.RunAnalysis(metric).measure(lists, data.ItemListCollection.from_df(truth, "user_id"))


@pytest.mark.parametrize(("theirs", "ours", "options"), LINES)
def test_line(values, random_case, theirs, ours, options):
    recs, truth = random_case(0, shortest=5 if ours == "map@5" else 1)
    recs = recs[recs["user_id"] > 2]
    expected = measure(theirs, recs, truth).list_summary()["mean"].item()
    found = values(recs, truth, k=5, no_list="skip", **options)
    assert found[ours] == pytest.approx(expected, abs=1e-6)


def test_gini(values, random_case):
    recs, truth = random_case(0)
    expected = measure(ranking.ListGini(5, items=60), recs, truth).global_metrics().item()
    found = values(recs, truth, k=5, items=pd.DataFrame({"item_id": range(60)}))
    assert found["gini@5"] == pytest.approx(expected, abs=1e-6)
