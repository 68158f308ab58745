import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import recsim_eval
from recsim_eval.core.estimate import mean_estimate
from recsim_eval.core.log import merge
from recsim_eval.core.log_files import LogWriter, read_saved_log
from recsim_eval.core.stream import Stream
from recsim_eval.core.wording import from_cell, to_cell


@pytest.fixture(scope="module")
def log():
    world = {"users": 150, "items": 40, "conversions": {"rate": 0.5}}
    return recsim_eval.simulate({"world": world, "logging": {"days": 4, "policy": "softmax"}})


def test_draws_do_not_depend_on_order_or_batch():
    stream, users = Stream.from_seed(1).child("click"), np.arange(1000)
    assert np.array_equal(stream.uniform(users, 7)[::-3], stream.uniform(users[::-3], 7))


def test_draws_are_uniform_and_unrelated_across_keys_and_streams():
    root, n = Stream.from_seed(1), np.arange(50_000)
    a, b = root.child("a"), root.child("b")
    draws = [
        a.uniform(n, 0),
        a.uniform(n, 1),
        a.uniform(n + 1, 0),
        a.uniform(0, n),
        b.uniform(n, 0),
    ]
    assert min(stats.kstest(each, "uniform").pvalue for each in draws) > 1e-3
    assert np.abs(np.corrcoef(draws) - np.eye(5)).max() < 4 / len(n) ** 0.5


def test_a_mean_has_students_interval():
    values = np.random.default_rng(0).exponential(size=9)
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert mean_estimate(values)[1:] == pytest.approx(tuple(expected))


def test_an_earlier_log_does_not_know_of_later_conversions(log):
    whole, early = log.to_pandas().query("time < 2"), log.before(2).to_pandas()
    assert (whole["conversion_time"] >= 2).any()
    assert np.array_equal(early["conversion"], whole["conversion_time"] < 2)
    assert np.array_equal(early["revenue"], whole["revenue"] * early["conversion"])


def test_parts_of_a_log_go_back_together(log):
    odd = log.slates.user % 2 == 1
    joined = merge([log.select(odd), log.select(~odd)])
    pd.testing.assert_frame_equal(joined.to_pandas(), log.to_pandas())


def test_a_saved_log_reopens_whole(log, tmp_path):
    with LogWriter(tmp_path, log.end) as writer:
        writer.write(log.select(slice(0, 100)))
        writer.write(log.select(slice(100, None)))
    again = read_saved_log(tmp_path / "log.parquet")
    pd.testing.assert_frame_equal(again.to_pandas(), log.to_pandas(), check_exact=True)
    pd.testing.assert_frame_equal(again.items, log.items)
    assert np.array_equal(again.policy.base, log.policy.base)
    assert (again.start, again.end, again.n_users, again.policy.temperature) == (0, 4, 150, 1)


@given(st.text("=+-@'\t\ra1"))
def test_text_in_a_cell_is_never_a_formula_and_comes_back(text):
    assert not to_cell(text).startswith(("=", "+", "-", "@", "\t", "\r"))
    assert from_cell(to_cell(text)) == text
