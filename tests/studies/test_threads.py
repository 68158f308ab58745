"""One replicate on several threads."""

import threading
from typing import ClassVar

import numpy as np
import pytest

import recsim_eval
from recsim_eval.core.notices import collecting, warn
from recsim_eval.studies.workers import ThreadPool
from tests.studies.small import SMALL

ONE = SMALL | {"replicates": 1}


def test_helpers_work_at_the_same_time_as_the_caller():
    meeting = threading.Barrier(3, timeout=20)
    with ThreadPool.of(3) as pool:
        results = [pool.submit(meeting.wait) for _ in range(3)]
        assert sorted(result() for result in results) == [0, 1, 2]


def test_an_urgent_task_goes_ahead_of_those_that_wait():
    meeting, order = threading.Barrier(2, timeout=20), []
    with ThreadPool.of(2) as pool:
        pool.submit(lambda: (meeting.wait(), meeting.wait()))
        meeting.wait()  # the helper is now busy until the next meeting
        pool.submit(lambda: order.append("usual"))
        pool.submit(lambda: order.append("urgent"), urgent=True)
        pool.submit(meeting.wait)
        meeting.wait()
        meeting.wait()
    assert order == ["urgent", "usual"]


def test_warnings_and_errors_come_in_the_order_of_asking_and_not_of_finishing():
    second_is_done = threading.Event()

    def first():
        assert second_is_done.wait(20)
        warn("first", "First.")

    def second():
        warn("second", "Second.")
        second_is_done.set()
        raise KeyError

    with collecting() as notices, ThreadPool.of(2) as pool:
        results = pool.submit(first), pool.submit(second)
        results[0]()
        with pytest.raises(KeyError):
            results[1]()
    assert notices == ["First.", "Second."]


def test_a_replicate_on_three_threads_has_the_tables_of_one():
    config = ONE | {
        "world": SMALL["world"] | {"organic": {"share": 0.3}},
        "candidates": {"popular": "popularity", "als": "als", "next": "markov"},
        "offline": {"rewards": ["click"], "k": [10]},
        "online": {"days": 4, "retrain_days": 2, "interleaving": True},
    }
    assert recsim_eval.run(config, workers=3) == recsim_eval.run(config, workers=1)


class Unshareable:
    threads: ClassVar[set] = set()

    def fit(self, log, rng):
        self.lock, self.scores = threading.Lock(), rng.random(log.n_items)
        return self

    def score(self, users):
        self.threads.add(threading.current_thread())
        return np.tile(self.scores, (len(users), 1))


OWN = {"kind": "python", "target": Unshareable}


@pytest.mark.parametrize(
    "overrides",
    [{"candidates.own": {"kind": "mmr", "base": OWN}}, {"logging.recommender": OWN}],
    ids=["candidate", "logger"],
)
def test_users_code_stays_on_the_calling_thread_and_is_never_pickled(overrides):
    Unshareable.threads.clear()
    config = ONE | {"candidates": {"popular": "popularity"}, "offline": {"rewards": []}}
    recsim_eval.run(config, overrides=overrides, workers=3)
    assert Unshareable.threads == {threading.current_thread()}
