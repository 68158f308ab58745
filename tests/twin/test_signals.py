"""Sessions and feeds with planted truths, each beside a control that lacks it."""

import numpy as np
import pandas as pd
import pytest

import recsim_eval
from recsim_eval.worlds.twin.folder import StoredTwin
from tests.twin.conftest import twin_of, with_ids

pytestmark = pytest.mark.filterwarnings("ignore::recsim_eval.DataWarning")
SHELF, DAYS, LIFETIME, START = 10, 12, 4, 1_699_920_000


def sessions(together, n=2500, items=2000):
    """Three views, which often keep to one shelf of items, and sometimes return to the first."""
    rng = np.random.default_rng(0)
    appeal = np.append(0, np.cumsum(rng.lognormal(0, 1, items)))
    views = np.searchsorted(appeal, rng.uniform(0, appeal[-1], (n, 3))) - 1
    shelf = views[:, :1] // SHELF * SHELF
    beside = np.searchsorted(appeal, rng.uniform(appeal[shelf], appeal[shelf + SHELF], (n, 2))) - 1
    views[:, 1:] = np.where(rng.random((n, 2)) < together, beside, views[:, 1:])
    views[::10, 2] = views[::10, 0]
    time = START + rng.integers(30 * 86_400, size=(n, 1)) + [0, 60, 120]
    columns = {"session": np.arange(n).repeat(3), "item": views.ravel(), "time": time.ravel()}
    return pd.DataFrame(columns)


def test_a_sparse_session_log_keeps_which_items_go_together(tmp_path):
    calibration = twin_of(sessions(together=0.7), tmp_path / "twin.yaml")
    assert "which items go together" in " ".join(calibration.notes)
    candidates = {name: name for name in ("popularity", "item_knn", "markov")}
    changes = {"replicates": 2, "online.days": 1, "offline.gap_ladder": False}
    result = recsim_eval.run(calibration.config, overrides=changes | {"candidates": candidates})
    real, simulated = (
        table.query("metric == 'ndcg@10'").groupby("candidate")["value"].mean()
        for table in (result.real_offline, result.offline)
    )
    assert real["item_knn"] > 5 * real["popularity"]
    assert (simulated / real).between(1 / 1.5, 1.5).all()
    ctr = result.online.query("source == 'truth' and outcome == 'ctr'")
    ctr = ctr.groupby("candidate")["value"].mean()
    assert ctr["item_knn"] > 2 * ctr["popularity"]

    views = with_ids(result.log).groupby("user")["item"].agg(tuple)
    logged = (
        with_ids(StoredTwin.open(tmp_path / "twin.twin").log).groupby("user")["item"].agg(tuple)
    )
    assert views.map(set).map(len).equals(logged.map(set).map(len))
    assert (views == logged)[logged.map(set).map(len) > 1].mean() < 0.15


def test_nothing_is_copied_where_nothing_goes_together(tmp_path):
    twin_of(sessions(together=0), tmp_path / "twin.yaml")
    assert not np.any(StoredTwin.open(tmp_path / "twin.twin").about.copying)


@pytest.mark.parametrize("taste", [0, 0.5])
def test_long_histories_keep_tastes_that_are_finer_than_topics(taste, tmp_path):
    rng, users, items, picks = np.random.default_rng(0), 400, 500, 40
    utility = taste * rng.normal(size=(users, 10)) @ rng.normal(size=(10, items))
    utility += rng.normal(size=items) + rng.gumbel(size=utility.shape)
    item = np.argsort(-utility)[:, :picks].ravel()
    rows = pd.DataFrame({"user": np.arange(users).repeat(picks), "item": item})
    twin_of(rows, tmp_path / "twin.yaml")

    def spread_of_overlaps(of):
        chosen = pd.crosstab(of["user"], of["item"]).to_numpy(float)
        return (chosen @ chosen.T)[np.triu_indices(users, 1)].std()

    simulated = recsim_eval.simulate(tmp_path / "twin.yaml").to_pandas()
    assert spread_of_overlaps(simulated) == pytest.approx(spread_of_overlaps(rows), rel=0.1)


def test_chance_differences_in_popularity_are_not_taken_for_real_ones(tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"user": np.arange(3000) // 15, "item": rng.integers(300, size=3000)})
    twin_of(rows, tmp_path / "twin.yaml")
    simulated = with_ids(recsim_eval.simulate(tmp_path / "twin.yaml"))
    counts = simulated["item"].astype(int).value_counts()
    # Were they taken as real, the variance would double, and the correlation would be 0.7.
    assert counts.var() < 1.4 * counts.mean()
    assert counts.corr(rows["item"].value_counts()) < 0.3


def feed(half_life_days, users=300, per_day=18, slates=6000):
    """Stories come in waves of one topic, and last a few days. Slates lean to the fresher ones."""
    rng = np.random.default_rng(0)
    release = np.arange(1 - LIFETIME, DAYS).repeat(per_day)
    topic = np.where(
        rng.random(len(release)) < 0.7, release % 6, rng.integers(6, size=len(release))
    )
    appeal, length = rng.lognormal(0, 0.4, len(release)), rng.lognormal(3.5, 0.7, len(release))
    time, user = np.sort(rng.uniform(0, DAYS, slates)), rng.integers(users, size=slates)
    age = time[:, None] // 1 - release
    merit = np.where((age >= 0) & (age < LIFETIME), rng.gumbel(size=age.shape) - age / 3, -np.inf)
    item = np.argsort(-merit)[:, :5]
    chance = 0.2 * appeal[item] * 0.5 ** (np.take_along_axis(age, item, 1) / half_life_days)
    click = rng.random(item.shape) < chance * np.arange(1, 6) ** -0.7
    seconds = length[item] * rng.gamma(4, 0.5 / 4, item.shape)
    rows = pd.DataFrame(
        {
            "user": user.repeat(5),
            "slate": np.arange(slates).repeat(5),
            "time": (START + 86_400 * time).astype(int).repeat(5),
            "item": item.ravel(),
            "click": 1 * click.ravel(),
            "watch_time": np.where(click, seconds, np.nan).ravel(),
        }
    )
    items = pd.DataFrame({"item": range(len(release)), "category": topic, "length": length})
    return rows, items, release


def test_a_twin_of_a_feed_has_its_arrivals_its_ageing_and_its_time_spent(tmp_path):
    rows, items, release = feed(half_life_days=1.2)
    calibration = twin_of(rows, tmp_path / "twin.yaml", items=items)
    world = calibration.config["world"]
    assert world["catalogue"]["lifetime_days"] == LIFETIME
    assert {"intent", "repetition"}.isdisjoint(world)
    assert "Retraining" not in " ".join(calibration.notes)

    draws = (recsim_eval.simulate(tmp_path / "twin.yaml", overrides={"seed": s}) for s in range(8))
    simulated = pd.concat(map(with_ids, draws), ignore_index=True)
    simulated = simulated.assign(day=simulated["time"] // 1, item=simulated["item"].astype(int))
    rows = rows.assign(day=(rows["time"] - START) // 86_400, time_spent=rows["watch_time"])

    def measures(of):
        age = of["day"] - release[of["item"]]
        late = of["click"].eq(1) & (of["day"] >= 0.75 * DAYS)
        clicked = of[of["click"] == 1]
        share = (clicked["time_spent"] / items["length"].to_numpy()[clicked["item"]]).mean()
        return of["click"].groupby(age).mean().to_numpy(), (age[late] == 0).mean(), share

    (ctr, fresh, watched), real = measures(simulated), measures(rows)
    assert ctr == pytest.approx(real[0], rel=0.25)
    assert fresh == pytest.approx(real[1], abs=0.1)
    assert watched == pytest.approx(0.5, rel=0.15)


def test_items_that_arrive_are_not_taken_to_age(tmp_path):
    rows, items, _ = feed(half_life_days=np.inf)
    world = twin_of(rows.drop(columns="watch_time"), tmp_path / "a.yaml", items=items).config[
        "world"
    ]
    assert world["catalogue"] == {"lifetime_days": LIFETIME, "ageing": 0}
    assert {"intent", "repetition", "time_spent"}.isdisjoint(world)


def test_time_spent_is_learnt_from_what_people_chose_too(chosen, tmp_path):
    def is_long(rows):
        return rows["item"].str[1:].astype(int) % 3 == 0

    rows = chosen.rows.drop(columns="rating")
    seconds = np.random.default_rng(0).gamma(4, np.where(is_long(rows), 100, 20) / 4)
    twin_of(rows.assign(time_spent=seconds), tmp_path / "twin.yaml")
    candidates = {"popular": "popularity", "longest": "time_spent"}
    changes = {"replicates": 1, "online.days": 1, "candidates": candidates}
    result = recsim_eval.run(tmp_path / "twin.yaml", overrides=changes)
    simulated = with_ids(result.log)
    means = simulated.groupby(is_long(simulated))["time_spent"].mean()
    assert means.tolist() == pytest.approx([20, 100], rel=0.15)
    assert "time_spent" in set(result.online["outcome"])
