"""The ranx rows of docs/metrics.md."""

import pytest

ranx = pytest.importorskip("ranx")

LINES = [
    ("ndcg@5", "ndcg@5", {}),
    ("ndcg_burges@5", "ndcg@5", {"gain": "exponential"}),
    ("dcg@5", "dcg@5", {}),
    ("precision@5", "precision@5", {}),
    ("recall@5", "recall@5", {}),
    ("map@5", "map@5", {}),
    ("mrr@5", "mrr@5", {}),
    ("hit_rate@5", "hit_rate@5", {}),
    ("map@5-l2", "map@5", {"min_relevance": 2}),
]


@pytest.mark.parametrize(("theirs", "ours", "options"), LINES)
def test_line(values, random_case, nested, theirs, ours, options):
    recs, truth = random_case(0)
    recs = recs[recs["user_id"] > 2]
    qrels, run = ranx.Qrels(nested(truth)), ranx.Run(nested(recs))
    expected = ranx.evaluate(qrels, run, theirs, make_comparable=True)
    assert values(recs, truth, k=5, **options)[ours] == pytest.approx(expected, abs=1e-9)
