"""Fatigue and stopping, each found where it is planted and not in its look-alikes."""

from dataclasses import replace

import numpy as np
import pytest

from recsim_eval.behaviour.fatigue import Fatigue
from recsim_eval.behaviour.looks import Looks, Stopping
from recsim_eval.core.log import build_log
from recsim_eval.forecasting.playing import Multipliers, play

USERS, ITEMS, VISITS = 1200, 8, 30
THETA = 0.7 ** np.arange(4)


def served(rate=0.0, after_click=1.0, retargets=False, stop=0.0, reads_down=False, begins=1.0):
    """A log of slates of four, from users whose pairs have gamma effects."""
    rng, users = np.random.default_rng(0), np.arange(USERS)[:, None]
    attraction = np.minimum(rng.gamma(2, 0.05, (USERS, ITEMS)), 1)
    looks, clicked, items, clicks = np.zeros((USERS, ITEMS)), np.zeros((USERS, ITEMS), bool), [], []
    for _ in range(VISITS):
        slates = np.argsort(rng.random((USERS, ITEMS)) - retargets * clicked)[:, :4]
        now = attraction / (1 + rate * looks) * np.where(clicked, after_click, 1)
        examined = rng.random((USERS, 1 if reads_down else 4)) < begins * THETA
        hits = examined & (rng.random(slates.shape) < now[users, slates])
        stops = hits & (rng.random(slates.shape) < stop)
        hits &= np.cumsum(stops, 1) == stops
        looks[users, slates] += THETA * np.where(clicked[users, slates], after_click, 1)
        clicked[users, slates] |= hits
        items.append(slates)
        clicks.append(hits)
    slate = np.arange(USERS * VISITS).repeat(4)
    columns = {"slate": slate, "user": slate % USERS, "time": slate / USERS}
    columns |= {"item": np.ravel(items), "click": np.ravel(clicks)}
    columns["rank"] = np.tile([1, 2, 3, 4], USERS * VISITS)
    return replace(build_log(columns, np.arange(USERS), np.arange(ITEMS)), exclude_clicked=False)


def looks_of(log):
    return Looks.of(log, log.n_slates, THETA)


@pytest.mark.parametrize(("rate", "after_click"), [(0.3, 1.0), (0.0, 0.3), (0.1, 0.5)])
def test_planted_fatigue_is_recovered(rate, after_click):
    found = looks_of(served(rate, after_click))
    assert found.fatigue.rate == pytest.approx(rate, abs=0.07)
    assert found.fatigue.after_click == pytest.approx(after_click, abs=0.15)
    assert found.stopping.rate == 0


@pytest.mark.parametrize("site", [{}, {"retargets": True}, {"stop": 0.7}])
def test_nothing_is_found_where_nobody_tires_or_reads_from_the_top_down(site):
    found = looks_of(served(**site))
    assert (found.fatigue, found.stopping.rate, found.worth) == (Fatigue(), 0, None)


def test_a_look_counts_for_what_was_left():
    pair, looks = np.array([0, 1, 0, 0]), np.array([1.0, 1.0, 0.5, 1.0])
    left = Fatigue(np.log(2), 0.1).left_at_rows(pair, looks, np.array([0, 1, 1, 0], bool))
    assert left == pytest.approx([1, 1, 1 / 2, 0.1 * 2**-1.25])


@pytest.mark.parametrize("begins", [1.0, 0.5])
def test_readers_who_stop_at_a_third_of_their_clicks_are_recovered(begins):
    # Attraction is per slate, so a unit of it stands for 1 / begins among those who begin.
    found = looks_of(served(stop=1 / 3, reads_down=True, begins=begins))
    assert found.stopping.rate == pytest.approx(1 / 3 / begins, rel=0.15)
    assert found.reached[::4] == pytest.approx(1)


def test_neither_is_sought_where_clicked_items_leave():
    log = served(rate=0.3, stop=1 / 3, reads_down=True)
    assert looks_of(log).worth is not None
    assert looks_of(replace(log, exclude_clicked=True)).worth is None


def played(attraction, slates, fatigue, stopping):
    """Each item's clicks, where a user's attraction to it is known."""
    n, theta = len(attraction), THETA[: len(attraction)]
    return play(
        np.array([0, n]), np.array([float(slates)]), np.ones(1), np.zeros(n, np.int32),
        np.column_stack([1e9 * attraction, np.full(n, 1e9)]), np.zeros((n, 2)), np.full(n, np.inf),
        np.full(n, 0.5), 1, np.zeros(0), theta, theta, Multipliers.of(np.zeros(6), n, False),
        fatigue, stopping, False, False,
    )[0][:, 0]  # fmt: skip


def test_playing_tires_a_pair_as_the_formula_says():
    found = played(np.array([0.1]), 50, Fatigue(0.05), Looks.plain(THETA).stopping)
    assert found[0] == pytest.approx(np.sum(0.1 / (1 + 0.05 * np.arange(50))), rel=0.01)


def test_playing_loses_the_readers_who_stop():
    attraction = np.array([0.1, 0.15, 0.05])
    found = played(attraction, 1, Fatigue(), Stopping(0.5, np.zeros(3, np.float32)))
    still_there = np.cumprod(np.append(1, 1 - 0.5 * attraction[:2]))
    assert found == pytest.approx(THETA[:3] * attraction * still_there, rel=0.01)
