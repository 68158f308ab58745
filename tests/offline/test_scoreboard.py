from dataclasses import replace
from math import inf, isnan, log2, sqrt
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import pytrec_eval
from pydantic import ValidationError
from pytest import approx  # noqa: PT013

from recsim_eval.core import ranking
from recsim_eval.core.log import build_log
from recsim_eval.core.plugins import Plugin
from recsim_eval.core.requests import next_requests
from recsim_eval.core.stream import Stream
from recsim_eval.offline import scoreboard
from recsim_eval.offline.registry import METRICS, OfflineMetric
from recsim_eval.offline.scoreboard import Scoreboard
from recsim_eval.offline.spec import MetricSettings
from recsim_eval.offline.splits import Temporal


class Fixed:
    def __init__(self, scores):
        self.scores = np.asarray(scores, float)

    def score(self, users):
        return self.scores[users]


class PredictsThree(Fixed):
    def predict(self, users, items):
        return np.full(len(users), 3.0)


def board_of(split, **settings):
    return Scoreboard(split, MetricSettings(**settings), Stream.from_seed(0))


def random_study(seed, exclude_clicked=True):
    rng = np.random.default_rng(seed)
    pair = rng.choice(60 * 40, 900, replace=False, p=np.tile(np.arange(1, 41), 60) / (60 * 820))
    log = build_log({"user": pair // 40, "item": pair % 40, "rating": rng.integers(1, 6, 900)})
    log = replace(log, time_spent=np.arange(900.0) % 7)
    catalogue = log.catalogue._replace(category=rng.integers(4, size=40))
    log = replace(log, catalogue=catalogue, exclude_clicked=exclude_clicked)
    return Temporal().split(log), PredictsThree(rng.permutation(60 * 40).reshape(60, 40))


def tiny_split(n_items=4, release=None, **test):
    """User 0 clicks the last item in training, then has these rows in the test."""
    n = len(test["item"])
    columns = {name: [0, *column] for name, column in test.items()}
    columns |= {"user": [0] * (n + 1), "item": [n_items - 1, *test["item"]], "time": [0] + [9] * n}
    log = replace(build_log(columns), exclude_clicked=True)
    if release is not None:
        log = replace(log, catalogue=log.catalogue._replace(release_time=np.array(release, float)))
    return Temporal().split(log)


@pytest.mark.parametrize("seed", range(4))
def test_ranking_metrics_equal_pytrec_evals(seed, nested):
    split, model = random_study(seed, exclude_clicked=seed % 2 == 0)
    board = board_of(split, k=(3, 10, 50))
    ours = board.score(board.rank(model))
    run = {str(u): {str(i): s for i, s in enumerate(row)} for u, row in enumerate(model.scores)}
    if split.train.exclude_clicked:
        for user, item in split.train.to_pandas()[["user", "item"]].to_numpy():
            del run[str(user)][str(item)]
    test = split.test.to_pandas()
    qrels = nested(test[["user", "item"]].assign(grade=1 + (test["rating"] >= 4)))
    binary = {user: dict.fromkeys(items, 1) for user, items in qrels.items()}

    def theirs(judged, measure):
        users = pytrec_eval.RelevanceEvaluator(judged, {measure}).evaluate(run).values()
        return approx(np.mean([user[measure] for user in users]), abs=1e-9)

    names = {
        "ndcg": "ndcg_cut",
        "precision": "P",
        "recall": "recall",
        "map": "map_cut",
        "hit_rate": "success",
    }
    for k in (3, 10, 50):
        for name, measure in names.items():
            assert ours[f"{name}@{k}"].value == theirs(binary, f"{measure}_{k}")
        assert ours[f"graded_ndcg@{k}"].value == theirs(qrels, f"ndcg_cut_{k}")
    assert ours["mrr@50"].value == theirs(binary, "recip_rank")


def test_a_study_and_the_command_agree_on_the_same_lists(score):
    split, model = random_study(0)
    board = board_of(split, k=5)
    ours = board.score(board.rank(model))
    # Ids that descend as text, so that both break ties in popularity alike.
    ids = np.array([str(99 - item) for item in range(40)])
    recs = pd.DataFrame(
        {"user": np.repeat(range(60), 40), "item": np.tile(ids, 60), "score": model.scores.ravel()}
    )
    train, test = (replace(log, item_ids=ids) for log in split)
    items = test.items.assign(item=ids)
    table = score(recs, test, k=5, train=train, items=items, gain="binary").summary
    assert len(table) == 18
    for row in table.itertuples():
        assert ours[row.metric] == approx((row.value, row.low, row.high)), row.metric


def test_every_metric_has_an_interval_around_it():
    split, model = random_study(1)
    board = board_of(split, k=2)
    scores = board.score(board.rank(model))
    assert {name.partition("@")[0] for name in scores} == set(METRICS)
    assert all(low <= value <= high and low < high for value, low, high in scores.values())
    assert [name for name in scores if board.lower_is_better(name)] == ["gini@2", "rmse", "mae"]


def test_other_candidates_and_block_size_change_nothing(monkeypatch):
    split, model = random_study(2)
    alone, shared = board_of(split), board_of(split)
    expected = alone.score(alone.rank(model))
    shared.score(shared.rank(Fixed(-model.scores)))
    monkeypatch.setattr(ranking, "_SCORES_PER_BLOCK", 1)
    assert shared.score(shared.rank(model)) == expected


def test_a_large_catalogue_changes_only_the_luck_of_the_sampled_metrics(monkeypatch):
    split, model = random_study(2)
    board = board_of(split, sampled_negatives=20)
    dense = board.score(board.rank(model))
    monkeypatch.setattr(scoreboard, "DENSE_ITEMS", 0)
    drawn = board.score(board.rank(model))
    assert drawn.keys() == dense.keys()
    for name, estimate in drawn.items():
        if "sampled" in name:
            assert estimate.low < dense[name].value < estimate.high
        else:
            assert estimate == dense[name]


def test_a_model_with_no_scores_gets_every_metric_that_needs_none():
    split, model = random_study(2)
    board = board_of(split)
    ranked = board.rank(Fixed(model.scores))
    lister = SimpleNamespace(
        reacts=False,
        next_requests=lambda users: next_requests(split.train)[users],
        recommend=lambda requests, k: np.argsort(-model.scores[requests.user])[:, :k],
    )
    scored = ("biased_sampled", "rated")
    expected = {name: x for name, x in board.score(ranked).items() if not name.startswith(scored)}
    assert board.score(board.rank(lister)) == expected


def test_one_function_and_one_record_add_a_metric_to_studies_and_to_files(monkeypatch, values):
    def misses(system, k):
        return k - system.total(system.hits.relevant, k)

    record = OfflineMetric("misses", misses, "Accuracy", "", bounds=(0, inf), lower_is_better=True)
    monkeypatch.setitem(METRICS, "misses", record)
    board = board_of(tiny_split(item=[2]), k=3)
    assert board.score(board.rank(Fixed([[1, 2, 3, 4]])))["misses@3"].value == 2
    assert board.lower_is_better("misses@3")
    one = pd.DataFrame({"user": [1], "item": [1], "rank": [1]})
    assert values(one, one, k=3)["misses@3"] == 2


def test_accuracy_takes_other_clicks():
    split, model = random_study(3)
    board = board_of(split)
    ranked, clicks = board.rank(model), split.test.clicks
    scores, own = board.score(ranked), board.accuracy({"a": ranked}, clicks.user, clicks.item)["a"]
    assert own == {name: approx(scores[name].value) for name in own}
    second = board.accuracy({"a": ranked}, np.array([7, 7]), ranked.lists[7, [1, 1]])["a"]
    assert (second["mrr@5"], second["recall@5"]) == (0.5, 1)


def test_lists_hold_only_what_the_platform_could_show():
    board = board_of(tiny_split(item=[0], release=[0, 8, 20, 0]), k=3)
    ranked = board.rank(Fixed([[1, 2, 3, 4]]))
    assert ranked.lists.tolist() == [[1, 0, -1]]
    assert board.score(ranked)["coverage@3"].value == approx(2 / 3)


def test_ties_do_not_favour_the_answer():
    board = board_of(tiny_split(item=[2]), k=2)
    scores = board.score(board.rank(Fixed([[0, 0, 0, 0]])))
    assert (scores["hit_rate@2"].value, scores["biased_sampled_recall@2"].value) == (0, 0)


def test_graded_gains_and_rating_errors():
    split = tiny_split(item=[0, 1, 2], rating=[2, 5, np.nan], conversion=[0, 0, 1])
    board = board_of(split, k=3)
    scores = board.score(board.rank(PredictsThree([[3, 2, 1, 0]])))
    assert scores["graded_dcg@3"].value == approx(1 + 2 / log2(3) + 3 / 2)
    assert (scores["rmse"].value, scores["mae"].value) == approx((sqrt(2.5), 1.5))
    assert isnan(scores["diversity@3"].value)
    assert "rmse" not in board.score(board.rank(Fixed([[3, 2, 1, 0]])))


class TopItem:
    lower_is_better = True

    def __init__(self, scale):
        self.scale = scale

    def fit(self, log):
        self.n_items = log.n_items

    def __call__(self, recommended, relevant, k):
        return self.scale * recommended[0] / self.n_items


def test_your_own_metrics_plug_in():
    own = {
        "top": Plugin(target=TopItem, params={"scale": 10}),
        "length": Plugin(target=lambda items, _, k, plus: len(items) + plus, params={"plus": 1}),
    }
    board = board_of(tiny_split(item=[0]), k=2, metrics=own)
    scores = board.score(board.rank(Fixed([[1, 2, 3, 4]])))
    assert (scores["top@2"].value, scores["length@2"].value) == (5, 3)
    assert (board.lower_is_better("top@2"), board.lower_is_better("length@2")) == (True, False)


def test_k_is_one_number_or_several():
    assert MetricSettings(k=10).k == (10,)
    assert MetricSettings(k=[1e1, 5, 10]).k == (5, 10)


@pytest.mark.parametrize(
    "settings",
    [{"k": 0}, {"k": []}, {"k": True}, {"k": 2.5}, {"metrics": {"ndcg": {"target": "a:b"}}}],
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(ValidationError):
        MetricSettings(**settings)


def test_rated_ndcg_ranks_only_what_was_rated_and_only_in_a_log_of_ratings():
    def score(**more):
        board = board_of(tiny_split(n_items=6, item=[1, 2, 3], **more), k=[2])
        return board.score(board.rank(Fixed([[9, 1, 3, 2, 8, 0]])))

    # The order is 2, 3, 1. Items 3 and 1 are liked, and unrated 0 and 4 are not in the way.
    found = score(rating=[5, 1, 4])["rated_ndcg@2"].value
    assert found == approx((1 / log2(3)) / (1 + 1 / log2(3)))
    assert "rated_ndcg@2" not in score(rating=[5, np.nan, 4])


@pytest.mark.parametrize(
    ("board", "expected"),
    [(Scoreboard, 10 + 60 / log2(3)), (scoreboard.RequestScoreboard, (10 + 60) / 2)],
)
def test_time_spent_is_a_gain_only_where_the_log_has_it(board, expected):
    """Per request, the first click leaves the list, so the second is then at the top."""
    model, settings = Fixed([[3, 2, 1, 0]]), MetricSettings(k=2)
    columns = {"user": [0] * 3, "item": [3, 0, 1], "time": [0, 8, 9]}
    for time, value in (({}, None), ({"time_spent": [5, 10, 60]}, approx(expected))):
        split = Temporal().split(replace(build_log(columns | time), exclude_clicked=True))
        judge = board(split, settings, Stream.from_seed(0))
        found = judge.score(judge.rank(model)).get("time_spent_dcg@2")
        assert (found and found.value) == value
