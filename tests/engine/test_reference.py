import numpy as np
import pandas as pd
import pytest

from recsim_eval.engine import arm, fused, shortlist
from recsim_eval.engine.deployment import Production
from recsim_eval.policies.spec import EpsilonGreedy, Greedy, Softmax, Uniform
from recsim_eval.worlds.spec import WorldSpec
from tests.engine.reference import Reference
from tests.engine.stage import PEOPLE, STREAM, Fixed, open_platform, produce, random_scores

LIVELY = {
    "users": 15,
    "items": 60,
    "clicks": {"rate": 0.4},
    "conversions": {"rate": 0.3},
    "catalogue": {"categories": 3, "ageing": 0.3},
    "arrivals": {"new_users": 0.3, "new_items": 0.5, "days": 5},
    "retention": {"churn": 0.05},
    "boredom": {"strength": 0.3},
    "drift": {"per_day": 0.2, "per_click": 0.1},
}
EXPIRING = {"catalogue": {"categories": 3, "ageing": 0.5, "lifetime_days": 2}, "arrivals": "off"}
CREATORS = {"count": 10, "churn": 0.4, "enough": 1, "memory_days": 1.5, "responsiveness": 1}


class Hesitant:
    def click_if_attracted(self, slate_size):
        return np.linspace(0.9, 0.3, slate_size)


class Asked:
    """The same fixed ranking, from a model that is asked again at every request."""

    reacts = True

    def __init__(self, scores):
        self.lists = np.argsort(-scores, axis=1, kind="stable")

    def recommend(self, requests, k):
        return self.lists[requests.user, :k]

    def next_requests(self, users):
        raise AssertionError("a model that reacts gets real requests")


@pytest.mark.parametrize(
    ("changes", "policy", "exclude_clicked"),
    [
        ({}, EpsilonGreedy(epsilon=0.3), True),
        ({"attention": "cascade"}, Greedy(), False),
        ({"attention": "trust"}, Softmax(pool=12, epsilon=0.1), True),
        ({"attention": "uniform"}, Uniform(), True),
        ({"items": 10, "clicks": {"rate": 0.9}}, EpsilonGreedy(epsilon=0.5), True),
        ({"items": 10, "clicks": {"rate": 0.9}}, Softmax(), True),
        ({"attention": {"kind": "python", "target": Hesitant}}, Greedy(), True),
        ({"repetition": {"strength": 0.5, "half_life_days": 2}}, Greedy(), True),
        ({"intent": "on", "context": "on"}, EpsilonGreedy(), True),
        (EXPIRING | {"items": 14}, EpsilonGreedy(epsilon=0.4), True),
        ({"time_spent": {"median_length": 3000}}, Greedy(), True),
        ({"creators": CREATORS}, Softmax(pool=12), True),
        (EXPIRING | {"creators": CREATORS, "time_spent": "on"}, EpsilonGreedy(), True),
    ],
    ids=[
        "epsilon",
        "cascade",
        "softmax",
        "uniform",
        "spent",
        "spent softmax",
        "hesitant",
        "tiring",
        "moody",
        "expiry",
        "time spent",
        "creators",
        "feed",
    ],
)
def test_the_fast_path_the_general_loop_and_one_process_per_user_give_the_identical_log(
    changes, policy, exclude_clicked, monkeypatch
):
    monkeypatch.setattr(shortlist, "SPARE_ITEMS", 2)  # so that lists run out
    monkeypatch.setattr(fused, "_ITEMS_PER_BATCH", 35)  # so that users wait for a place
    settings = LIVELY | changes
    models = [random_scores(open_platform(settings), seed).round(1) for seed in range(3)]  # ties

    def served(form):
        platform = open_platform(settings, exclude_clicked=exclude_clicked)
        production = Production(platform, policy.start(5), 6)
        production.train(lambda log, _: form(models[int(log.end / 2.5)]), 1, retrain_days=2.5)
        return production.run().to_pandas()

    fast, reacting = served(Fixed), served(Asked)
    if "lifetime_days" in settings.get("catalogue", {}):
        with monkeypatch.context() as patch:
            patch.setattr(shortlist, "scores_every_item", lambda _: False)  # so it is ranked daily
            pd.testing.assert_frame_equal(fast, served(Fixed), check_exact=True)
    monkeypatch.setattr(arm, "responding_in", lambda *_: None)
    general = served(Fixed)
    rule, spec = policy.start(5), WorldSpec(**settings)
    plain = Reference(
        spec, PEOPLE, STREAM, lambda now: models[int(now / 2.5)], rule, 5, exclude_clicked
    ).run(6, open_platform(settings).world.mechanisms)

    assert fast["conversion"].sum() > 5
    pd.testing.assert_frame_equal(fast, general, check_exact=True)
    pd.testing.assert_frame_equal(fast, reacting, check_exact=True)
    plain["propensity"] = plain["propensity"].fillna(fast["propensity"])
    pd.testing.assert_frame_equal(fast, plain, check_dtype=False, rtol=1e-12, atol=0)


def test_extra_platform_events_change_nothing():
    logs = []
    for times in ([], np.arange(0.1, 6, 0.37)):
        production = produce(open_platform(LIVELY), EpsilonGreedy(), 6)
        for time in times:
            production.at(time, lambda: None)
        logs.append(production.run().to_pandas())
    pd.testing.assert_frame_equal(*logs, check_exact=True)
