import re

import numpy as np
import pytest

import recsim_eval
from recsim_eval.cli.verdict import print_verdict
from recsim_eval.studies.replicate import run_replicate
from recsim_eval.worlds.spec import WorldSpec
from tests.studies.small import QUICK, SMALL


class Unpopular:
    def fit(self, log, rng):
        self.scores = -recsim_eval.fit("popularity", log).score(np.array([0]))
        return self

    def score(self, users):
        return self.scores.repeat(len(users), axis=0)


def summary(candidates, **overrides):
    return recsim_eval.run(SMALL | {"candidates": candidates}, overrides=QUICK | overrides).summary


def test_a_clear_winner_is_named_and_an_oracle_never_wins():
    found = summary(
        {"worst": {"kind": "python", "target": Unpopular}, "rate": "click_rate", "oracle": "oracle"}
    )
    assert found["online_winners"]["ctr"] == found["offline_winners"]["ndcg@10"] == "rate"
    assert found["verdict"][0] == "Online, rate wins on CTR."
    assert found["metric_to_trust"] is None  # one replicate cannot say


def test_a_challenger_that_loses_is_not_called_a_draw():
    found = summary({"popular": "popularity", "worst": {"kind": "python", "target": Unpopular}})
    assert "worst is significantly worse" in found["outcomes"]["ctr"]["abtest"]["verdict"]


def test_twins_cannot_be_told_apart():
    found = summary({"a": "popularity", "b": "popularity"})
    assert set(found["online_winners"].values()) == {None}
    assert "no winner on CTR can be told apart" in found["verdict"][0]
    assert "a and b tie" in found["verdict"][1]
    test = found["outcomes"]["retention"]["abtest"]
    assert "smallest lift that it could reliably have seen" in test["verdict"]


def test_the_cost_of_trusting_ndcg_is_its_picks_true_loss(study):
    truth = study.online.query("source == 'truth' and outcome == 'ctr' and candidate != 'random'")
    means = truth.groupby("candidate")["value"].mean()
    pick = study.offline.query("metric == 'ndcg@10'").groupby("candidate")["value"].mean().idxmax()
    found = study.summary["outcomes"]["ctr"]
    assert found["leader"] == means.idxmax()
    assert found["cost"]["value"] == pytest.approx(1 - means[pick] / means.max())


@pytest.mark.parametrize(
    ("candidates", "overrides", "words"),
    [
        ({"only": "als"}, {}, "No metric can be judged"),
        ({"random": "random"}, {}, "no ordinary candidate"),
        (SMALL["candidates"], {"world.conversions": "off", "online.primary": "revenue"}, "no winner on revenue"),
        (SMALL["candidates"], {"world.retention.churn": 1, "world.visits.per_day": 9, "offline.split.test_fraction": 0.9, "world.arrivals.days": 3}, "no winner on CTR"),
    ],
    ids=["one candidate", "none ordinary", "no events", "everyone gone"],
)  # fmt: skip
def test_a_study_with_nothing_to_say_says_so(candidates, overrides, words, cli, tmp_path):
    (tmp_path / "c.yaml").write_text(repr(SMALL | {"candidates": candidates}))
    settings = [f"--set={key}={value}" for key, value in overrides.items()]
    code, out, _ = cli(
        "run", tmp_path / "c.yaml", "--out", tmp_path / "out", "--workers=1", *settings
    )
    assert code == 0
    assert words in out
    assert "nan" not in out.lower().split()


def test_a_greedy_logger_draws_a_warning():
    overrides = {"logging.policy": "greedy", "offline.rewards": ["click"]}
    warnings = summary({"a": "popularity", "b": "bpr"}, **overrides)["warnings"]
    assert any("never explored" in warning for warning in warnings)


def test_a_twins_real_scores_are_printed_beside_the_simulated_ones(monkeypatch, capsys):
    def with_real_scores(*args):
        replicate = run_replicate(*args)
        real = replicate.tables["offline"].assign(value=0.0123, low=0.01, high=0.0146)
        replicate.tables["real_offline"] = real
        return replicate

    monkeypatch.setattr("recsim_eval.studies.study.run_replicate", with_real_scores)
    monkeypatch.setattr(WorldSpec, "unrecorded", frozenset(["ctr"]))
    print_verdict(recsim_eval.run(SMALL | {"candidates": {"a": "popularity"}}, overrides=QUICK))
    out = capsys.readouterr().out
    assert re.search(r"Real NDCG@10 +Simulated NDCG@10\n.*\na +0.0123 ±0.0023 +0.\d+ ±", out)
    assert "Simulated NDCG@10 differs from the real log's" in out
    assert "True CTR" not in out


def test_the_terminal_says_no_winner_once_and_keeps_each_tests_own_error(capsys):
    twins = {"candidates": {"a": "popularity", "b": "popularity"}}
    result = recsim_eval.run(SMALL | twins, overrides=QUICK | {"replicates": 3})
    print_verdict(result)
    out = capsys.readouterr().out
    assert out.count("no winner") == 1
    tests = result.online.query("source == 'abtest' and outcome == 'ctr' and candidate == 'b'")
    [margin] = re.findall(r"^b .*±([\d.]+)%$", out, re.MULTILINE)
    assert float(margin) + 0.05 >= 100 * np.linalg.norm(tests["lift_high"] - tests["lift"]) / 3
