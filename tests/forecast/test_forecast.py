"""`forecast` on a site whose truth is known, by serving its lists there."""

import json

import numpy as np
import pandas as pd
import pytest

import recsim_eval
from tests.forecast.conftest import ITEMS, START, THETA, USERS, clicks, lists_of, make_site

pytestmark = pytest.mark.filterwarnings("ignore::recsim_eval.DataWarning")


def failed(result):
    return {(x.name, x.subject) for x in result.verdict.checks if x.status == "failed"}


def test_its_intervals_hold_the_true_lifts_and_a_useful_feature_comes_first(site, result):
    table = clicks(result)
    truth = {name: site.true_ctr(lambda own=own: own) for name, own in site.scores.items()}
    for name in ("knows", "noisy", "misled"):
        assert table.loc[name, "low"] < truth[name] / truth["live"] - 1 < table.loc[name, "high"]
    assert table.loc["knows", "lift"] > table.loc["noisy", "lift"] > table.loc["misled", "lift"]
    assert list(table["advice"][["live", "knows", "misled"]]) == ["control", "test", "skip"]
    assert table.loc["live", "value"] == pytest.approx(truth["live"], rel=0.12)
    assert result.verdict.sentences[0].startswith("Test knows")


def test_production_is_forecast_as_it_would_go_on_serving(site, ask):
    table = clicks(ask({"live": site.lists["live"]}, control=None))
    assert table.loc["production", "value"] == pytest.approx(site.true_ctr(site.logger), rel=0.1)


def test_impressions_with_one_user_and_time_are_a_slate_though_they_have_no_ranks(site):
    lists = {"knows": site.lists["knows"]}
    whole, bare = (
        clicks(recsim_eval.forecast(log, lists, days=7))[["value", "lift", "low", "high"]]
        for log in (site.log, site.log.drop(columns="rank"))
    )
    pd.testing.assert_frame_equal(bare, whole)


@pytest.mark.parametrize("seconds", [1, 4 * 86_400])
def test_it_is_withheld_where_neither_ranks_nor_times_tell_the_slates(site, ask, seconds):
    time = (site.log["time"] + site.log["rank"]) // seconds * seconds
    found = ask(log=site.log.assign(time=time).drop(columns="rank"))
    assert ("unknown_slates", "") in failed(found)
    assert np.isnan(clicks(found).loc["knows", "lift"])


def test_a_logger_that_repeats_clicked_items_is_forecast_to_keep_its_ctr():
    rng, appeal = np.random.default_rng(2), np.linspace(2, -2, ITEMS) + np.zeros((USERS, 1))
    own = make_site(0.08 * np.exp(appeal) * rng.uniform(0, 1.6, appeal.shape), appeal, repeats=True)
    table = clicks(recsim_eval.forecast(own.log, {"uniform": "uniform"}, days=7))
    assert table.loc["production", "value"] == pytest.approx(own.log["click"].mean(), rel=0.03)


def test_uniform_has_no_lift_over_a_logger_that_was_uniform():
    liked = np.random.default_rng(0).random((USERS, ITEMS)) < np.linspace(0.02, 0.3, ITEMS)
    own = make_site(0.01 + 0.4 * liked, np.zeros(liked.shape))
    row = clicks(recsim_eval.forecast(own.log, {"uniform": "uniform"}, days=7)).loc["uniform"]
    assert row["low"] < 0 < row["high"]
    assert row["value"] == pytest.approx(own.true_ctr(own.logger), rel=0.1)


def test_the_parts_of_each_lift_add_up_and_name_a_new_feature(result):
    sums = result.reasons.groupby(["candidate", "outcome", "by"])["lift"].sum().reset_index()
    both = sums.merge(result.forecast[["candidate", "outcome", "uncorrected_lift"]])
    assert set(both["by"]) == {"user", "item", "source"}
    assert both["lift"].to_numpy() == pytest.approx(both["uncorrected_lift"].to_numpy(), abs=1e-9)
    source = result.reasons.query("candidate == 'knows' and outcome == 'ctr' and by == 'source'")
    assert source.set_index("part")["lift"].idxmax() == "held-out rows"


def test_its_change_in_ndcg_is_that_of_the_metrics_command(site, result):
    train, test = recsim_eval.temporal_split(site.log)
    systems = {name: site.lists[name] for name in ("live", "knows")}
    scores = recsim_eval.metrics(
        systems, test.query("click == 1")[["user", "item"]], k=10, only="ndcg",
        train=train.query("click == 1")[["user", "item"]],
    ).summary.set_index("system")["value"]  # fmt: skip
    expected = scores["knows"] / scores["live"] - 1
    assert clicks(result).loc["knows", "ndcg_lift"] == pytest.approx(expected)


def test_a_longer_or_larger_plan_resolves_more_and_costs_in_proportion(result):
    plans = result.exploration.set_index(["slates", "share", "days"])
    assert (
        plans["resolvable_lift"]["candidates", 0.5, 14]
        < plans["resolvable_lift"]["candidates", 0.05, 3]
    )
    assert plans["cost"]["random", 0.2, 7] == pytest.approx(2 * plans["cost"]["random", 0.1, 7])


def test_it_is_saved_loaded_and_drawn(result, tmp_path):
    result.save(tmp_path / "out")
    again = recsim_eval.load(tmp_path / "out")
    assert (again, again.verdict, type(again)) == (result, result.verdict, type(result))
    assert "Test knows" in (tmp_path / "out/report.html").read_text("utf-8")


def test_one_model_has_one_forecast_whether_or_not_its_lists_leave_out_what_was_clicked(site, ask):
    early = site.log[(site.log["time"] < site.cut) & (site.log["click"] == 1)]
    scores = site.scores["knows"].copy()
    scores[early["user"], early["item"]] = -np.inf
    stranger = pd.DataFrame({"user": USERS + 5, "item": [1, 999], "rank": [1, 2]})
    forms = {"without": lists_of(scores), "with": pd.concat([site.lists["knows"], stranger])}
    result = ask({"live": site.lists["live"], "copy": site.lists["live"], **forms})
    table = clicks(result)
    assert table.loc["without", "lift"] == pytest.approx(table.loc["with", "lift"], abs=0.01)
    assert list(table.loc["copy", ["lift", "low", "high", "advice"]]) == [0, 0, 0, "skip"]
    assert "unknown_users" in [notice.code for notice in result.warnings]


@pytest.fixture(scope="module")
def doubtful(site):
    late = site.log[(site.log["time"] >= site.cut) & (site.log["click"] == 1)]
    seen = np.zeros((USERS, ITEMS))
    seen[late["user"], late["item"]] = 1
    return {
        "live": site.lists["live"],
        "knows": site.lists["knows"],
        "memorises": lists_of(site.scores["live"] + seen),
        "filtered": lists_of(site.scores["knows"] - 99 * seen),
        "strange": site.lists["live"].assign(
            item=lambda x: x["item"].where(x["rank"] > 3, x["rank"] + 900)
        ),
        "halved": site.lists["knows"].query("user % 2 == 0"),
    }


def test_what_the_log_cannot_support_is_withheld_and_harms_no_other_forecast(ask, doubtful):
    found = ask(doubtful)
    sound = ask({name: doubtful[name] for name in ("live", "knows", "halved")})
    table, alone = clicks(found), clicks(sound).loc["knows", "lift"]
    assert failed(found) == {
        ("trained_on_held_out", "memorises"),
        ("trained_on_held_out", "filtered"),
        ("never_shown", "strange"),
    }
    assert table.loc[["memorises", "strange"], ["lift", "low", "high"]].isna().all(axis=None)
    assert {found.verdict.standings[x] for x in ("memorises", "filtered", "strange")} == {
        "withheld"
    }
    assert table.loc["knows", "lift"] == pytest.approx(alone, abs=0.06)
    assert table.loc["halved", "lift"] == pytest.approx(table.loc["knows", "lift"] / 2, abs=0.03)


def test_a_check_can_be_overruled_by_name(ask, doubtful):
    found = ask({x: doubtful[x] for x in ("live", "strange")}, overrule="never_shown")
    assert (failed(found), np.isfinite(clicks(found).loc["strange", "lift"])) == (set(), True)
    assert "overruled" in set(found.checks["status"])


def test_a_log_whose_tracking_broke_gets_no_forecast(site, ask):
    kept = (site.log["time"] < site.cut + 86_400) | (site.log["user"] % 8 == 0)
    found = ask(log=site.log.assign(click=site.log["click"] * kept))
    assert ("model_does_not_fit", "") in failed(found)
    assert clicks(found)["lift"].drop("live").isna().all()


class Reverse:
    def fit(self, log, rng):
        self.scores = log.item_ids.astype(float)
        return self

    def score(self, users):
        return np.tile(self.scores, (len(users), 1))


def test_a_candidate_may_be_a_kind_a_spec_a_class_or_a_fitted_model(site, ask):
    train = recsim_eval.temporal_split(site.read)[0]
    found = ask(
        {
            "live": "popularity",
            "spec": {"kind": "popularity"},
            "fitted": recsim_eval.fit("popularity", train),
            "elsewhere": recsim_eval.fit(
                "popularity", recsim_eval.read_log(site.log[site.log["time"] < site.cut][::-1])
            ),
            "too late": recsim_eval.fit("popularity", site.read),
            "class": Reverse,
            "object": Reverse().fit(train, None),
        }
    )
    lift = clicks(found)["lift"]
    assert list(lift[["spec", "fitted", "elsewhere"]]) == pytest.approx([0, 0, 0], abs=0.01)
    assert lift["class"] == lift["object"] != 0
    assert failed(found) == {("trained_on_held_out", "too late")}


@pytest.mark.parametrize("rules", [{"repeats": True}, {"once": True}], ids=str)
def test_it_follows_the_sites_rule_on_showing_an_item_again(rules):
    appeal = np.broadcast_to(np.linspace(1, -1, 120), (500, 120))
    own = make_site(0.08 * np.exp(appeal), appeal, **rules)
    found = recsim_eval.forecast(own.log, {"live": lists_of(appeal, 120)}, days=7)
    expected = own.true_ctr(lambda: appeal)
    assert clicks(found).loc["live", "value"] == pytest.approx(expected, rel=0.1)


def test_chances_by_item_and_rank_work_on_a_log_with_no_users():
    rng, n, rate = np.random.default_rng(0), 400_000, np.array([0.3, 0.1, 0.1, 0.1, 0.1, 0.1])
    item, rank = rng.integers(6, size=n), rng.integers(1, 3, n)
    log = pd.DataFrame({"time": START + 3 * np.arange(n), "item": item, "position": rank})
    log = log.assign(click=(rng.random(n) < rate[item] * THETA[rank - 1]) * 1, propensity=1 / 6)
    policy = pd.DataFrame({"item": [0, 1, 2], "rank": [1, 1, 2], "probability": [0.8, 0.2, 1]})
    row = clicks(recsim_eval.forecast(log, {"new": policy})).loc["new"]
    expected = (0.8 * 0.3 + 0.2 * 0.1 + 0.6 * 0.1) / (1.6 * rate.mean()) - 1
    assert row["low"] < expected < row["high"]
    assert (row["lift"], row["advice"]) == (pytest.approx(expected, abs=0.06), "test")


def test_a_log_of_ratings_gets_advice_only_where_both_assumptions_agree():
    """The low items are picked most, and the odd ones please."""
    rng, chances = np.random.default_rng(0), 1 / np.arange(3, 63)
    item = np.concatenate([rng.choice(60, 8, False, chances / chances.sum()) for _ in range(900)])
    rating = np.where(rng.random(len(item)) < 0.2 + 0.6 * (item % 2), 5, 2)
    log = pd.DataFrame({"user": np.arange(900).repeat(8), "item": item, "rating": rating})
    log["time"] = START + rng.integers(30 * 86_400, size=len(log))
    orders = {"middling": range(20, 30), "both": range(1, 21, 2), "picked": range(0, 20, 2)}
    lists = {name: pd.DataFrame({"item": x, "rank": range(1, 11)}) for name, x in orders.items()}
    found = recsim_eval.forecast(log, lists, control="middling")
    assert list(clicks(found)["advice"]) == ["control", "test", "cannot tell"]
    assert failed(found) == {("depends_on_assumption", "picked")}
    lifts = found.assumptions.query("candidate == 'picked'").set_index("assumption")["lift"]
    assert lifts["likes"] < 0 < lifts["choices"]


@pytest.mark.parametrize("stated", [True, False])
def test_fixed_lists_that_will_have_expired_are_withheld(stated):
    rng, n = np.random.default_rng(0), 24_000
    day = np.sort(rng.uniform(2, 18, n))
    item = (10 * (day - rng.uniform(0, 2, n))).astype(int)  # ten a day, which last two days
    log = pd.DataFrame({"user": rng.integers(300, size=n), "item": item})
    log = log.assign(time=(START + 86_400 * day).astype(int), click=(rng.random(n) < 0.1) * 1)
    items = pd.DataFrame({"item": range(180), "expiry_time": START + 8640 * (np.arange(180) + 21)})
    read = recsim_eval.read_log(log, items=items if stated else None)
    found = recsim_eval.forecast(
        read, {"new": pd.DataFrame({"item": range(165, 175), "rank": range(1, 11)})}
    )
    assert ("lists_expire", "new") in failed(found)


def test_revenue_and_time_spent_follow_what_each_item_brings(site, ask):
    log, bought = site.log, np.random.default_rng(0).random(len(site.log)) < 0.5
    odd = 1 + 2 * (log["item"] % 2)  # an odd item brings three times as much
    log = log.assign(
        revenue=log["click"] * bought * 10.0 * odd, watch_time=log["click"] * 30.0 * odd
    )
    lists = {
        name: pd.DataFrame({"item": range(x, 50, 2), "rank": range(1, 26)})
        for x, name in enumerate(["live", "odd"])
    }
    lift = ask(lists, log).forecast.query("candidate == 'odd'").set_index("outcome")["lift"] + 1
    assert list(lift[["conversion", "revenue", "time_spent"]] / lift["ctr"]) == pytest.approx(
        [1, 3, 3], rel=0.15
    )


def test_a_log_that_lost_some_of_each_users_rows_is_withheld(site, ask):
    kept = (site.log["click"] == 1) | (np.random.default_rng(0).random(len(site.log)) < 0.5)
    found = ask(log=site.log.assign(sample_weight=2 - site.log["click"])[kept])
    assert failed(found) == {("thinned_log", "")}
    assert np.isnan(clicks(found).loc["knows", "lift"])


def test_a_weighted_sample_of_whole_users_is_forecast(site, ask):
    user = site.log["user"]
    found = ask(log=site.log.assign(sample_weight=1 + user % 2)[user % 4 != 3])
    assert failed(found) == set()
    true = site.true_ctr(lambda: site.scores["knows"]) / site.true_ctr(lambda: site.scores["live"])
    assert clicks(found).loc["knows", "low"] < true - 1 < clicks(found).loc["knows", "high"]


@pytest.mark.parametrize("sample", ["bts", "random"])
def test_open_bandits_samples_are_too_small_to_forecast_from(public_data, sample):
    found = recsim_eval.forecast(public_data / f"open-bandit/{sample}.csv", {"uniform": "uniform"})
    assert failed(found) == {("too_few_clicks", "")}
    assert np.isnan(clicks(found).loc["uniform", "lift"])


@pytest.fixture
def files(site, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, table in {"log": site.log, **site.lists}.items():
        table.to_csv(f"{name}.csv", index=False)
    return (
        "forecast",
        "log.csv",
        "--candidate",
        "live.csv",
        "new=knows.csv",
        "misled.csv",
        "--control",
        "live",
        "--days",
        "7",
    )


def test_the_command_goes_round_the_loop(cli, files):
    code, out, _ = cli(*files, "--out", "first", "--fail-on", "worse")
    assert (code, out.startswith("Test new")) == (3, True)
    table = pd.read_csv("first/forecast.csv").astype({"observed": object})
    row = (table["candidate"] == "new") & (table["outcome"] == "ctr")
    table.loc[row, ["observed", "observed_se"]] = "12%", 0.02
    table.to_csv("first/forecast.csv", index=False)

    code, _, err = cli(*files, "--past-tests", "first/forecast.csv", "--out", "first", "--force")
    assert (code, "is an input" in err) == (2, True)
    more = "--past-tests", "first/forecast.csv", "--observed", "new=0%,0.01%", "--out", "second"
    code, out, _ = cli(*files, *more, "--json")
    [new] = [x for x in json.loads(out) if (x["candidate"], x["outcome"]) == ("new", "ctr")]
    assert new["uncorrected_lift"] == pytest.approx(table["lift"][row].item())
    assert (new["lift"], new["observed"]) == (pytest.approx(0, abs=1e-3), None)
    assert "left as it is" in recsim_eval.load("second").verdict.sentences[-1]
    assert cli("validate", "first/forecast.csv")[0] == 0


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--control lve", 'Did you mean "live"?'),
        ("--candidate x=alss", 'Did you mean "als"?'),
        ("--candidate x=absent.csv", "absent.csv"),
        ("--candidate new=noisy.csv", "is used twice"),
        ("--observed nw=3%,1%", 'Did you mean "new"?'),
        ("--observed new=3%,", "standard error"),
        ("--observed new=3,1", "% signs"),
        ("--observed new=3%,0", "above 0"),
        ("--past-tests live.csv", "has no column"),
        ("--days 0", "--days"),
        ("--test-fraction 1", "between 0 and 1"),
        ("--trained-until 2031-01-01", "The log runs from 2023-11-15"),
        ("--trained-until 2023-11-27 --test-fraction 0.2", "not both"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(cli, files, flags, message, tmp_path):
    code, out, err = cli(*files, *flags.split(), "--out", "out")
    assert (code, out, err.count("error:"), (tmp_path / "out").exists()) == (2, "", 1, False)
    assert message in err
