from dataclasses import replace

import numpy as np
import pytest

import recsim_eval
from recsim_eval import InputError, fit
from tests.recommenders.helpers import given, listing, log_of, with_categories

SHOP = with_categories(log_of([[1, 0, 0, 0, 0, 0]]), [0, 0, 0, 1, 1, 2])
IN_ORDER = [given(6, 5, 4, 3, 2, 1), listing(0, 1, 2, 3, 4, 5)]
REVERSED = [given(1, 2, 3, 4, 5, 6), listing(5, 4, 3, 2, 1, 0)]
either_base = pytest.mark.parametrize("base", IN_ORDER, ids=["scores", "lists"])


def top(spec, log=SHOP, k=6):
    return [item for item in fit(spec, log).recommend([0], k)[0] if item >= 0]


@either_base
@pytest.mark.parametrize("rank", REVERSED, ids=["scores", "lists"])
def test_two_stage_ranks_only_the_eligible_items_that_were_retrieved(base, rank):
    spec = {"kind": "two_stage", "retrieve": base, "rank": rank, "pool": 3}
    assert top(spec) == [2, 1, 0, 3, 4, 5]
    assert top(spec, replace(SHOP, exclude_clicked=True)) == [3, 2, 1, 4, 5]


def test_what_a_ranker_leaves_out_keeps_the_retrievers_order():
    spec = {"kind": "two_stage", "retrieve": IN_ORDER[0], "rank": listing(5, 2), "pool": 4}
    assert top(spec) == [2, 0, 1, 3, 4, 5]


@either_base
def test_rules_ban_by_id_and_cap_among_what_may_be_shown(base):
    named = replace(SHOP, item_ids=np.array(list("abcdef")))
    assert top({"kind": "rules", "base": base, "never": ["b", "f"]}, named) == [0, 2, 3, 4]
    capped = {"kind": "rules", "base": base, "max_per_category": 1}
    assert top(capped) == [0, 3, 5]
    assert top(capped | {"never": [3]}, replace(SHOP, exclude_clicked=True)) == [1, 4, 5]


def test_a_cap_looks_as_far_down_the_ranking_as_it_must():
    log = with_categories(log_of(np.ones((1, 200))), [0] * 199 + [1])
    spec = {"kind": "rules", "base": listing(*range(200)), "max_per_category": 2}
    assert top(spec, log, k=3) == [0, 1, 199]


def test_rerankers_take_a_lists_places_for_its_relevance():
    # Relevance falls by 0.2 a place. A repeated category, or item 0's fame, costs 0.25 / 0.75.
    assert top({"kind": "mmr", "base": IN_ORDER[1], "diversity": 0.25}) == [0, 1, 3, 2, 5, 4]
    assert top({"kind": "novelty", "base": IN_ORDER[1], "weight": 0.25}) == [1, 0, 2, 3, 4, 5]


@pytest.mark.parametrize("base", ["popularity", "markov"])
def test_rules_hold_in_every_slate_that_is_served(base):
    rules = {"kind": "rules", "base": base, "never": [3, 4, 5], "max_per_category": 2}
    logging = {"days": 6, "recommender": rules, "policy": "greedy", "slate_size": 6}
    log = recsim_eval.simulate({"world": {"users": 100, "items": 150}, "logging": logging})
    rows = log.to_pandas().join(log.items, on="item")
    assert rows.groupby(["slate", "category"]).size().max() == 2
    assert not rows["item"].isin([3, 4, 5]).any()
    assert (log.slates.size == 6).all()


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"kind": "rules", "base": "als", "never": [17]}, 'there is no item "17"'),
        ({"kind": "rules", "base": "als", "max_per_category": 1}, "needs categories"),
        (
            {"kind": "two_stage", "retrieve": "als", "rank": {"kind": "rules", "base": "als"}},
            "would not hold",
        ),
        ("content", "content needs a feature"),
        ({"kind": "content", "features": ["categry"]}, 'Did you mean "category"'),
    ],
)
def test_settings_that_cannot_work_are_refused(spec, message):
    with pytest.raises(InputError, match=message):
        fit(spec, log_of(np.ones((2, 3))))
