import numpy as np
import pandas as pd
import pytest

from recsim_eval.core.errors import DataWarning, InputError
from recsim_eval.readers.logs import read_log, read_log_with_notes

pytestmark = pytest.mark.filterwarnings("error")

LOG = pd.DataFrame(
    {
        "user": ["b", "b", "a", "b"],
        "slate": [1, 1, 2, 3],
        "time": [9, 9, 5, 1],
        "item": ["x", "y", "x", "y"],
        "click": [1, 0, 0, 1],
        "tier": ["gold", "gold", None, "new"],
        "device": ["tv", "tv", "web", "app"],
        "size": [1.5, 2, 1.5, 2],
        "seconds": [30, 0, 0, 8],
    }
)
NAMED = {"user": "tier", "item": ["size"], "context": ["Device"]}


def test_named_features_follow_their_user_item_and_slate_and_never_come_from_later(saved):
    lines = saved(LOG.to_json(orient="records", lines=True), "log.jsonl")
    for source in (LOG, saved(LOG.to_csv(index=False)), lines):
        log = read_log(source, features=NAMED)
        assert log.users["tier"].fillna("").tolist() == ["", "new"]
        assert log.items["size"].tolist() == [1.5, 2]
        assert log.to_pandas()["device"].tolist() == ["app", "web", "tv", "tv"]


def test_other_columns_are_noted_and_are_features_only_in_a_known_layout():
    names = {"tier": "user_feature_0", "device": "context.device", "seconds": "context_dwell"}
    log, notes = read_log_with_notes(LOG.rename(columns=names))
    assert (list(log.users), list(log.context)) == (["user_feature_0"], ["context.device"])
    assert notes[-1] == 'the log DataFrame: not read: "size", "context_dwell"'


def test_without_user_ids_each_row_keeps_its_own_user_features():
    frame = pd.DataFrame({"item": 1, "time": [3, 1, 2], "user_feature_0": ["007", "7", "8"]})
    log = read_log(frame)
    assert log.users["user_feature_0"][log.slates.user].tolist() == ["7", "8", "007"]


def test_context_comes_from_the_showing_and_not_from_its_click(saved):
    text = "user,time,event,items,page\nu,2,click,b,item\nu,1,impression,a b,home\n"
    log = read_log(saved(text), features={"context": "page"})
    assert log.to_pandas()["page"].tolist() == ["home", "home"]


def test_tables_of_users_and_items_give_their_columns_but_no_outcomes():
    users = pd.DataFrame({"user": ["z", "b"], "age": [1, 40], "total_clicks": 9, "last_seen": 1})
    items = pd.DataFrame({"item": ["y", "x"], "brand": ["B", "A"], "avgRating": 4, "price": 2})
    with pytest.warns(DataWarning, match='lacks 1 of the users .* such as "a"'):
        log = read_log(LOG, users=users, items=items)
    np.testing.assert_equal(log.users.to_dict("list"), {"age": [np.nan, 40]})
    assert {name: list(values) for name, values in log.item_features.items()} == {
        "brand": ["A", "B"]
    }
    with pytest.warns(DataWarning, match="sounds like an outcome"):
        assert "avgRating" in read_log(LOG, items=items, features={"item": "avgRating"}).items


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ({"context": "click"}, "names a response"),
        ({"context": "seconds"}, 'row 1: "seconds" differs within a slate'),
        ({"context": "devise"}, 'Did you mean "device"'),
        ({"users": "tier"}, 'Did you mean "user"'),
        (["tier"], "must be a mapping"),
    ],
)
def test_what_cannot_be_a_feature_is_refused(features, message):
    with pytest.raises(InputError, match=message):
        read_log(LOG, features=features)
