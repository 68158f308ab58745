"""A world, a model, a policy and a metric can each be brought as one class or function."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import recsim_eval
from recsim_eval.policies.spec import Greedy
from recsim_eval.studies.ladder import frozen_ctr
from tests.engine.stage import STILL, Fixed, open_platform, produce, python, random_scores

SMALL = {"world": {"users": 150, "items": 40}, "logging": {"days": 4, "slate_size": 4}}


class Parity:
    """Even users like even items."""

    def attraction(self, users, items):
        return np.where(users % 2 == items % 2, 0.4, 0.0)


class Shuffle:
    """Any order of the best k is as likely as any other."""

    def act(self, requests, ranking, k, luck):
        slates = np.take_along_axis(ranking[:, :k], np.argsort(luck[:, :k], axis=1), axis=1)
        return slates, np.full(slates.shape, 1 / k)


def first_is_right(recommended, relevant, k):
    return recommended[0] in relevant


class Knows:
    reacts = False

    def fit(self, log, rng):
        self.lists = np.arange(log.n_items).reshape(-1, 2).T
        return self

    def recommend(self, requests, k):
        return self.lists[requests.user % 2, :k]


def test_a_toy_world_policy_model_and_metric_run_through_a_whole_study(tmp_path):
    changes = {
        "replicates": 2,
        "world.response": python(Parity),
        "logging.policy": python(Shuffle),
        "candidates": {"popular": "popularity", "rate": "click_rate", "knows": python(Knows)},
        "offline.metrics": {"first": python(first_is_right)},
        "online": {"days": 3, "policies": {"popular": python(Shuffle)}},
    }
    result = recsim_eval.run(SMALL, tmp_path / "out", overrides=changes)

    rows = recsim_eval.load(tmp_path / "out").log.to_pandas()
    clicks = rows[rows["click"] == 1]
    assert len(clicks) > 100
    assert (clicks["user"] % 2 == clicks["item"] % 2).all()
    assert (rows["propensity"] == 1 / 4).all()
    assert result.summary["online_winners"]["ctr"] == "knows"
    assert result.offline.query("metric == 'first@5'")["value"].between(0, 1).sum() == 6
    assert {"position_bias", "exposure_bias", "metric", "serving"} <= set(result.gap["step"])
    assert "knows" in (tmp_path / "out" / "report.html").read_text("utf-8")


class Witness:
    seen = None

    def fit(self, log, rng):
        self.n_items = log.n_items
        return self

    def recommend(self, requests, k):
        keys = zip(requests.user, requests.time, requests.session, requests.step, strict=True)
        Witness.seen |= dict(zip(keys, requests.recent.tolist(), strict=True))
        return np.tile(np.arange(k), (len(requests), 1))


@pytest.mark.parametrize("exclude_clicked", [True, False])
def test_a_request_holds_just_the_past_that_the_log_shows(exclude_clicked):
    Witness.seen = {}
    changes = {"logging.recommender": python(Witness), "logging.exclude_clicked": exclude_clicked}
    rows = recsim_eval.simulate(SMALL, overrides=changes).to_pandas()
    expected = {}
    for user, own in rows[rows["user"] < 30].groupby("user"):
        past = []
        for session, (_, visit) in enumerate(own.groupby("session")):
            for step, (time, slate) in enumerate(visit.groupby("time")):
                expected[user, time, session, step] = [*past[::-1], *[-1] * 20][:20]
                past += slate.loc[slate["click"] == 1, "item"].tolist()
    assert any(recent[1] >= 0 for recent in expected.values())
    assert {key: recent for key, recent in Witness.seen.items() if key[0] < 30} == expected


class Counting(Shuffle):
    """Shows as many items as it has had updates."""

    updates = 0

    def update(self, log):
        self.updates += 1

    def act(self, requests, ranking, k, luck):
        slates = ranking[:, : min(self.updates, k)]
        return slates, np.ones(slates.shape)


def test_a_policy_learns_from_the_warm_up_and_then_at_its_own_times():
    policy = python(Counting, update_hours=18)
    rows = recsim_eval.simulate(SMALL, overrides={"logging.policy": policy}).to_pandas()
    slates = rows.groupby("slate").agg(time=("time", "first"), size=("rank", "max"))
    assert (slates["size"] == np.minimum(1 + slates["time"] // 0.75, 4)).all()


def test_an_item_that_a_model_leaves_out_is_never_shown():
    changes = {"logging.recommender": python(Knows), "logging.policy": "greedy"}
    changes |= {"world.items": 12, "world.clicks.rate": 0.7}
    rows = recsim_eval.simulate(SMALL, overrides=changes).to_pandas()
    assert (rows["user"] % 2 == rows["item"] % 2).all()
    assert rows.groupby("slate").size().min() < 4


@pytest.mark.parametrize(
    ("lists", "message"),
    [
        (lambda n: np.full((n, 1), 40), "unknown item 40"),
        (lambda n: np.full((n, 2), 3), "item 3 twice"),
        (lambda n: np.arange(n), "a row of item indices for each request"),
        (lambda n: np.full((n, 1), 0.5), "not scores or ids"),
        (lambda n: np.tile([-1, 2], (n, 1)), "padding at the end"),
    ],
)
def test_a_bad_list_is_refused_with_its_maker_named(lists, message):
    class Bad(Witness):
        def recommend(self, requests, k):
            return lists(len(requests))

    with pytest.raises(recsim_eval.InputError, match=f"Bad.recommend returned .*{message}"):
        recsim_eval.simulate(SMALL, overrides={"logging.recommender": python(Bad)})


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda top: (top, np.zeros(top.shape)), "the propensity 0"),
        (lambda top: (top, np.ones(len(top))), "propensities of shape"),
        (lambda top: (top * 0 + np.arange(4), np.ones(top.shape)), "already clicked"),
        (lambda top: top, "must return a pair"),
    ],
)
def test_a_bad_action_is_refused_with_its_maker_named(act, message):
    class Bad:
        def act(self, requests, ranking, k, luck):
            return act(ranking[:, :k])

    with pytest.raises(recsim_eval.InputError, match=f"Bad.act .*{message}"):
        recsim_eval.simulate(SMALL, overrides={"logging.policy": python(Bad)})


class Sated(Parity):
    def draw(self, log, rng):
        self.hungry = np.ones(log.n_users, bool)

    def attraction(self, users, items):
        return 0.2 * self.hungry[users]

    def update(self, users, items, clicked):
        self.hungry[users[clicked]] = False


def test_a_response_model_that_changes_is_copied_at_a_fork():
    logs = []
    for disturb in (False, True):
        platform = open_platform({"users": 100, "items": 40, "response": python(Sated)})
        production = produce(platform, Greedy(), 4)
        if disturb:
            production.at(0.5, lambda p=production: p.deployment.replay_clicks(p.platform, 4))
        logs.append(production.run().to_pandas())
    pd.testing.assert_frame_equal(*logs)
    assert logs[0].query("click == 1").groupby("user")["slate"].nunique().max() == 1


def test_the_ladders_metric_step_equals_an_enumeration_of_every_way_to_read_a_slate():
    attraction = np.random.default_rng(1).random((3, 6))

    class Table:
        def attraction(self, users, items):
            return attraction[users, items]

        def satisfaction(self, users, items):
            return 0.25

    attention = {"kind": "cascade", "top": 0.9, "patience": 0.6, "stop_if_satisfied": 0.8}
    world = {"users": 3, "items": 6, "attention": attention, "response": python(Table)}
    platform = open_platform(STILL | world | {"visits": "on", "clicks": "off"}, slate_size=3)
    platform.history = platform.history.extended(np.array([1]), np.array([2]))
    scores = random_scores(platform)
    scores[1, 2] = 9  # the best, but already clicked

    means = []
    for user in range(3):
        slate = [item for item in np.argsort(-scores[user]) if (user, item) != (1, 2)][:3]
        chances = np.ravel([[0.9, 0.6, 0.6], attraction[user, slate], [0.25 * 0.8] * 3])
        mean = 0
        for coins in product((0, 1), repeat=9):
            reaches, attracted, stops = np.reshape(coins, (3, 3))
            clicks = 0
            for rank in range(3):
                if not reaches[rank]:
                    break
                clicks += attracted[rank]
                if attracted[rank] and stops[rank]:
                    break
            mean += clicks * np.where(coins, chances, 1 - chances).prod()
        means.append(mean / 3)
    expected = np.average(means, weights=platform.world.browsing.visits_per_day)
    assert frozen_ctr(Fixed(scores), platform) == pytest.approx(expected)
