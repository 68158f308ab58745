"""Logs as shops and public data sets keep them."""

import json
from datetime import datetime

import pandas as pd
import pytest

from recsim_eval import leave_last_out
from recsim_eval.core.errors import DataWarning, InputError
from recsim_eval.core.notices import collecting
from recsim_eval.readers.logs import read_log, read_log_with_notes
from recsim_eval.readers.options import reading
from recsim_eval.readers.table import Field, read_table
from tests.readers.test_logs import rows

pytestmark = pytest.mark.filterwarnings("error")

SESSIONS = "session_id;user_id;item_id\n1;{0};a\n1;{0};b\n2;{0};c\n3;{1};a\n"


@pytest.mark.parametrize("mark", ["NA", "null", r"\N", "None", "(not set)", "nan", ""])
def test_each_anonymous_session_is_a_user(saved, mark):
    log, notes = read_log_with_notes(saved(SESSIONS.format(mark, "u7")))
    assert log.slates.user.tolist() == [1, 1, 2, 0]
    assert any("3 rows have no user" in note for note in notes)


@pytest.mark.parametrize(
    ("content", "users"),
    [(SESSIONS.format("NA", "JB"), 3), ("user,item\nNA,a\nNA,b\nNA,c\n7,a\n", 4)],
    ids=["among initials", "with no sessions"],
)
def test_a_mark_that_may_be_an_id_is_kept_with_a_warning_until_it_is_stated(saved, content, users):
    with pytest.warns(DataWarning, match="""csv:2: user is "NA" .*--missing 'NA'"""):
        assert read_log(saved(content)).n_users == 2
    with reading(missing=""):
        assert read_log(saved(content)).n_users == 2
    with reading(missing="NA"), collecting():
        assert read_log(saved(content)).n_users == users


def test_rows_with_no_session_are_not_one_session(saved):
    with pytest.warns(DataWarning, match="each such slate is a session"):
        assert read_log(saved("session,item\nnull,a\nnull,b\n1,a\n1,b\n")).n_users == 3


def test_an_anonymous_click_is_not_credited_to_another_visitors_showing(saved):
    text = "user,session,item,event\nnull,1,a,view\nnull,2,a,view\nnull,1,a,click\n7,3,a,view\n"
    assert read_log(saved(text)).rows.click.tolist() == [True, False, False]


def test_any_table_warns_of_rows_that_a_mark_would_merge(saved):
    with pytest.warns(DataWarning, match='csv:3: user is "null" .and 2 more.'):
        read_table(saved("user,item\n7,a\nnull,a\nnull,b\nnull,c\n"), {"user": Field("id")})


@pytest.mark.parametrize(
    ("parts", "moment"),
    [
        ({"day": 28, "month": 12, "year": 2009}, "2009-12-28"),
        ({"Year": 2009.0, "Month": "Feb", "Date": 3}, "2009-02-03"),
        ({"year": 2009, "month": 2, "day": 3, "time": "9:05 PM"}, "2009-02-03 21:05"),
        ({"year": 2009, "month": 2, "day": 3, "hour": 9, "minute": 5}, "2009-02-03 09:05"),
        ({"date": "03.02.2009", "hour": 9}, "2009-02-03 09:00"),
        ({"date": 20090203, "hour": 9}, "2009-02-03 09:00"),
        ({"date": datetime(2009, 2, 3), "time": "09:05:07"}, "2009-02-03 09:05:07"),
        ({"date": "2009-02-03 10:30", "hour": 10, "month": 2}, "2009-02-03 10:30"),
        ({"time": 1233619200, "year": 1999, "month": 1, "day": 1}, "2009-02-03"),
        ({"day": 2, "hour": 6}, "1970-01-03 06:00"),
    ],
)
def test_a_time_may_be_spread_over_columns(saved, parts, moment):
    frame = pd.DataFrame([{"item": "a", **parts}])
    days = (pd.Timestamp(moment) - pd.Timestamp(0)) / pd.Timedelta(days=1)
    lines = frame.to_json(orient="records", lines=True, date_format="iso").replace(
        "T00:00:00.000", ""
    )
    for source in (frame, saved(frame.to_csv(index=False)), saved(lines, "data.jsonl")):
        assert read_log(source).slates.time.tolist() == [pytest.approx(days, abs=1e-8)]


def test_the_day_of_the_month_is_not_the_time(saved):
    text = "user,item,day,month,year\nu,a,28,12,2009\nu,b,3,1,2010\n"
    assert leave_last_out(saved(text))[1]["item"].tolist() == ["b"]
    with pytest.raises(InputError, match='need a "year"'):
        read_log(saved(text.replace("year", "n")))


def test_amazon_reviews_keep_their_ratings_and_times(saved):
    review = {"reviewerID": "A", "asin": "01", "overall": 4.0, "unixReviewTime": 864000000}
    log = read_log(saved(json.dumps(review | {"helpful": [0, 0], "reviewTime": "05 19, 1997"})))
    assert rows(log, "user", "item", "rating", "time") == [("A", "01", 4, 10_000)]


@pytest.mark.parametrize(
    ("header", "role"),
    [("starRating", "rating"), ("was_clicked", "click"), ("y", "click"), ("played_at", "time")],
)
def test_an_unread_column_that_looks_needed_is_reported(saved, header, role):
    path = saved(f"user,item,{header},watch_time,avg_rating,colour\na,b,1,1,1,red\n")
    with pytest.warns(DataWarning, match=f'csv: "{header}" may hold .*--column {role}=HEADER'):
        read_log(path)
    assert role in read_log(path, columns={role: "none"}).missing


@pytest.mark.parametrize(
    "content",
    [
        "user,time,event,items\nu,1,impression,a b\nu,2,click,b\n",
        "request_id,event,items\nr,impression,a b\nr,click,b\n",
        "user,event,items,item\nu,impression,a b,\nu,click,,b\n",
        '{"user": 1, "event": "shown", "items": ["a", "b"]}\n'
        '{"user": 1, "event": "tap", "item": "b"}',
        '{"user": 1, "event": "shown", "item": ["a", "b"]}\n'
        '{"user": 1, "event": "tap", "item": "b"}',
    ],
)
def test_a_click_is_recorded_on_its_place_in_a_listed_showing(saved, content):
    assert rows(read_log(saved(content)), "item", "rank", "click") == [("a", 1, 0), ("b", 2, 1)]


@pytest.mark.parametrize(
    "times",
    ["864000000 950400000", '"[864000000, 950400000]"', "1997-05-19 00:00|2000-02-13 00:00"],
)
def test_a_list_of_times_makes_a_history(saved, times):
    log = read_log(saved(f"user,items,timestamps\nu,a b,{times}\n"))
    assert rows(log, "item", "time") == [("a", 10_000), ("b", 11_000)]


def test_one_time_with_a_space_is_not_a_list(saved):
    log = read_log(saved("user,items,clicks,time\nu,a b,0 1,1970-01-02 06:00\n"))
    assert rows(log, "rank", "time") == [(1, 1.25), (2, 1.25)]


def test_events_with_no_type_are_left_out_with_a_warning(saved):
    with pytest.warns(DataWarning, match='1 rows with the event ".blank." were left out'):
        assert len(read_log(saved("user,item,event\nu,a,click\nu,b,\n"))) == 1
