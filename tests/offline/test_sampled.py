"""The example in Krichene and Rendle (KDD 2020): 10,000 items and 99 negatives."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

from recsim_eval.core.history import ItemSets
from recsim_eval.core.stream import Stream
from recsim_eval.offline.negatives import Negatives
from recsim_eval.offline.registry import METRICS
from recsim_eval.offline.system import Judgements

N = 10_000
# True ranks, then AP, NDCG and recall@10: exact, and expected under sampling.
MODELS = {
    "A": ([100] * 5, (0.01000, 0.15019, 0), (0.63659, 0.72899, 1.00000)),
    "B": ([40, 40, 8437, 9266, 4482], (0.01009, 0.12166, 0), (0.34074, 0.44734, 0.40000)),
    "C": ([212, 2, 743, 5342, 1548], (0.10138, 0.20803, 0.2), (0.32617, 0.45999, 0.56942)),
}


def negatives(users, items, shape, allowed=True, barred=((), ())):
    answers = Judgements.of_clicks(np.array(users), np.array(items), shape)
    barred = ItemSets.from_pairs(*np.array(barred, int), shape[0])
    return Negatives(answers, np.full(shape[1], allowed), barred, 99, Stream.from_seed(1))


def shares_above(ranks):
    scores = np.tile(-np.arange(N, dtype=float), (5, 1))
    return negatives(range(5), np.array(ranks) - 1, (5, N)).share_above(scores, 0)


@pytest.mark.parametrize(("ranks", "exact", "_"), MODELS.values())
def test_exact_metrics(values, ranks, exact, _):
    recs = pd.DataFrame({"user": np.repeat(range(5), N), "item": np.tile(range(1, N + 1), 5)})
    truth = pd.DataFrame({"user": range(5), "item": ranks})
    found = values(recs, truth, k=[10, "all"], order_by="row")
    assert (found["map"], found["ndcg"], found["recall@10"]) == pytest.approx(exact, abs=5e-6)


@pytest.mark.parametrize(("ranks", "_", "expected"), MODELS.values())
def test_sampled_metrics_have_the_papers_expectation(ranks, _, expected):
    rank = np.arange(1, 101)
    chance = binom.pmf(rank - 1, 99, shares_above(ranks)[:, None]).mean(axis=0)
    answers = Judgements.of_clicks(np.arange(100), np.zeros(100, int), (100, 1))
    system = SimpleNamespace(answers=answers, sampled_ranks=rank)
    ndcg = METRICS["biased_sampled_ndcg"].formula(system, 100)
    recall = METRICS["biased_sampled_recall"].formula(system, 10)
    assert chance @ np.c_[1 / rank, ndcg, recall] == pytest.approx(expected, abs=5e-6)


@pytest.mark.parametrize("above", [0, 0.01, 0.08, 1])
def test_drawn_ranks_are_binomial(above):
    n = 20_000
    ranks = negatives(range(n), [0] * n, (n, 1)).ranks_from_shares(np.full(n, above), 10)
    found = [(ranks <= k).mean() for k in range(1, 11)]
    assert found == pytest.approx(binom.cdf(range(10), 99, above), abs=4 * 0.5 / n**0.5)


def test_negatives_exclude_clicked_barred_and_unreleased_items():
    rivals = negatives([0, 0], [0, 4], (1, 7), np.arange(7) != 2, barred=([0], [1]))
    above = rivals.share_above(np.array([[7.0, 6, 5, 4, 3, 2, 1]]), 0)
    assert above == pytest.approx([0, 1 / 3])


@pytest.mark.parametrize("seed", range(5))
def test_drawn_negatives_are_uniform_over_what_the_user_could_be_shown_and_did_not_click(seed):
    rng = np.random.default_rng(seed)
    clicked, barred = rng.random((2, 6, 12)) < 0.25
    allowed = rng.random(12) < 0.8
    rivals = negatives(*np.nonzero(clicked), (6, 12), allowed, np.nonzero(barred))
    pool = allowed & ~clicked & ~barred
    for own, drawn in zip(pool, replace(rivals, n=4000).draw(np.arange(6)), strict=True):
        shares = np.bincount(drawn, minlength=12) / 4000
        assert (shares > 0).tolist() == own.tolist()
        assert shares == pytest.approx(own / own.sum(), abs=0.035)


def test_ranks_among_drawn_negatives_are_binomial_and_ties_go_to_the_lower_index():
    # Of the 49 negatives of item 20, two score higher and one ties with a lower index.
    n, row = 4000, np.zeros(50)
    row[[5, 20, 30]], row[[7, 40]] = 1, 2
    scorer = SimpleNamespace(score=lambda users: np.tile(row, (len(users), 1)))
    ranks = negatives(range(n), [20] * n, (n, 50)).ranks_among_drawn(scorer)
    found = [(ranks <= k).mean() for k in range(1, 11)]
    assert found == pytest.approx(binom.cdf(range(10), 99, 3 / 49), abs=4 * 0.5 / n**0.5)
    assert negatives([0, 0], [0, 1], (1, 2)).ranks_among_drawn(scorer).tolist() == [1, 1]
