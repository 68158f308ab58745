import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import spearmanr

import recsim_eval
from recsim_eval.worlds.attention import Cascade, PositionBased, Trust
from recsim_eval.worlds.parts import Part
from recsim_eval.worlds.spec import WorldSpec
from tests.engine.stage import STILL, open_platform

PARTS = [name for name, value in WorldSpec() if isinstance(value, Part)]


def random_traffic(days=5, **world):
    logging = {"days": days, "policy": "uniform", "exclude_clicked": False}
    return recsim_eval.simulate(
        {"world": {"users": 3000, "items": 200} | world, "logging": logging}
    )


@pytest.fixture(scope="module")
def usual():
    return random_traffic(users=400).to_pandas()


@pytest.mark.parametrize("part", [*PARTS, "attention"])
def test_switching_a_part_off_changes_the_log(part, usual):
    assert not random_traffic(users=400, **{part: "off"}).to_pandas().equals(usual)


def test_with_every_part_off_clicks_are_coin_tosses():
    log = random_traffic(**dict.fromkeys([*PARTS, "attention"], False))
    table = log.to_pandas()
    assert table["click"].mean() == pytest.approx(0.08 * 0.25, rel=0.06)
    assert table["session"].nunique() == log.n_slates == pytest.approx(3000 * 5, rel=0.03)
    assert table["conversion"].sum() == table["rating"].count() == 0
    by_item = table.groupby("item")["click"].sum()
    assert by_item.var() / by_item.mean() == pytest.approx(1, abs=0.3)  # Poisson


def test_random_items_meet_the_configured_rates():
    world = STILL | {
        "attention": {"kind": "uniform", "rate": 1},
        "clicks": {"rate": 0.2, "lookalike_penalty": 0},
        "satisfaction": {"rate": 0.4},
        "ratings": {"rate": 0.5},
        "conversions": {"rate": 0.3, "delay_days": 0},
    }
    table = random_traffic(**world).to_pandas()
    clicked = table[table["click"] == 1]
    assert table["click"].mean() == pytest.approx(0.2, rel=0.05)
    assert clicked["conversion"].mean() == pytest.approx(0.3, rel=0.05)
    assert clicked["rating"].notna().mean() == pytest.approx(0.5, rel=0.05)
    assert (clicked["rating"].dropna() >= 4).mean() == pytest.approx(0.4, rel=0.05)


def test_a_conversion_after_the_end_of_the_log_is_not_in_it():
    table = random_traffic(conversions={"rate": 0.5, "delay_days": 3}).to_pandas()
    sales = table[table["conversion"] == 1]
    assert (sales["time"] < sales["conversion_time"]).all()
    assert sales["conversion_time"].max() < 5
    assert table.loc[table["conversion"] == 0, "revenue"].sum() == 0


def test_examination_follows_each_models_formula():
    assert PositionBased(decay=1, top=0.6).click_model(3).seen == pytest.approx([0.6, 0.3, 0.2])
    assert Cascade(top=1, patience=0.5).click_model(3).seen == pytest.approx([1, 0.5, 0.25])
    assert Trust(trust=0.3).click_model(3).click_otherwise == pytest.approx([0.3, 0.15, 0.1])


def test_a_pure_cascade_clicks_at_most_once_a_slate():
    pure = {"kind": "cascade", "stop_if_satisfied": 1, "stop_if_unsatisfied": 1}
    table = random_traffic(users=300, attention=pure, clicks={"rate": 0.5}).to_pandas()
    assert table.groupby("slate")["click"].sum().max() == 1


def test_a_lookalike_above_lowers_the_log_odds_by_the_penalty():
    settings = {
        "users": 2,
        "items": 5,
        "catalogue": {"categories": 1},
        "clicks": {"lookalike_penalty": 0.5},
    }
    platform = open_platform(settings | {"attention": {"kind": "uniform", "rate": 1}}, 3)
    snapshot, slate = platform.world, np.array([[4, 2, 0]])
    alone = snapshot.log_odds(np.array([0]), slate).click
    assert snapshot.expected_clicks(np.array([0]), slate) == pytest.approx(
        expit(alone - [0, 0.5, 1])
    )


def test_a_quarter_turn_of_drift_reaches_the_next_taste_and_boredom_halves():
    world = open_platform({"users": 9, "drift": {"per_day": np.pi / 6}}).world
    state = world.responses.terms.state
    goal, state.fatigue[:] = state.next_taste.copy(), 1
    for _ in range(3):
        world.pass_night()
    assert state.taste == pytest.approx(goal, abs=1e-5)
    assert state.fatigue == pytest.approx(0.5)


def test_an_index_says_nothing_about_a_user_or_an_item():
    world = open_platform({"users": 5000, "items": 5000}).world
    users, items, _, state, _ = world.responses.terms
    timing = world.browsing.visits_per_day, world.arrival_time, world.responses.release_time
    traits = [*users, *items[1:], *timing, state.taste[:, 0]]
    assert max(abs(spearmanr(np.arange(5000), trait).statistic) for trait in traits) < 4 / 5000**0.5


class Overconfident:
    def examination(self, slate_size):
        return [2] * slate_size


class TopOnly:
    def examination(self, slate_size):
        return np.arange(slate_size) == 0


def test_a_users_click_model_decides_who_looks_where():
    table = random_traffic(users=300, attention={"kind": "python", "target": TopOnly}).to_pandas()
    assert set(table.loc[table["click"] == 1, "rank"]) == {1}
    with pytest.raises(recsim_eval.InputError, match=r"Overconfident.examination must return 10"):
        random_traffic(attention={"kind": "python", "target": Overconfident})
