import argparse
from datetime import UTC, date, datetime
from decimal import Decimal
from types import SimpleNamespace
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recsim_eval.cli.options import parse_columns
from recsim_eval.core.errors import DataWarning, InputError
from recsim_eval.readers.ids import align_ids
from recsim_eval.readers.table import Field, read_table

pytestmark = pytest.mark.filterwarnings("error")

SECONDS = datetime(2024, 1, 31, 21, 30, tzinfo=UTC).timestamp()
MOMENT, DAY = SECONDS / 86400, SECONDS // 86400


@pytest.fixture
def read(saved):
    def column(kind, cells, header="time", separator=";", blanks=False):
        lines = "".join(f'a{separator}"{cell}"\n' for cell in cells)
        path = saved(f"user{separator}{header}\n{lines}")
        fields = {"user": Field("id"), "x": Field(kind, names=(header,), blanks=blanks)}
        return read_table(path, fields).frame["x"].tolist()

    return column


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "1,234", "1e3"], [1234.5, 1234, 1000]),
        (["1.234,5", "1.234", "-0,25"], [1234.5, 1234, -0.25]),
        (["1.234", "0.125"], [1.234, 0.125]),
        (["1,234,567", "1'234", "12,34,567"], [1234567, 1234, 1234567]),
        (["TRUE", "no", "Yes", "1"], [1, 0, 1, 1]),
        (["$1.50", "($2.00)", "−3", "+4", "\uff15"], [1.5, -2, -3, 4, 5]),
    ],
)
def test_numbers_are_read_however_they_are_spelled(read, cells, values):
    assert read("number", cells) == values


@pytest.mark.parametrize(
    ("kind", "cells", "message"),
    [
        ("number", ["12", "1,234"], "data.csv:3: .*decimal or a thousands mark"),
        ("number", ["1.234", "12"], "data.csv:2: .*decimal or a thousands mark"),
        ("number", ["0.5", "0.25", "0,5"], "data.csv:4: .*another decimal mark"),
        ("number", ["$1", "€1"], "data.csv:3: .*one currency"),
        ("number", ["1", "1.2.3"], "data.csv:3: .*not a finite number"),
        ("time", ["01/02/2024", "03/02/2024"], "whether the day or the month"),
        ("time", ["13/02/2024", "14/02/2024", "02/15/2024"], "data.csv:4: .*the other way"),
        ("time", ["24-01-30", "24-01-31"], "two-digit year"),
        ("time", ["2024-02-28", "2024-02-30"], "data.csv:3: .*not a date"),
        ("time", ["2024-02-28 25:00"], "time of day"),
        ("time", ["soon"], "not a date"),
        ("time", ["2024-02-28", ""], "data.csv:3: time is blank"),
        ("time", ["2024-01-31 10:00 IST"], "time zone is unclear"),
        ("time", ["2024-01-31 10:00+02:00", "2024-01-31 10:00"], "data.csv:3: .*no time zone"),
        ("time", [1706736600, 1706736601, 1706736600000], "data.csv:4: .*one unit"),
        ("time", [1706736600, 0, 1706736601], "data.csv:3: .*unknown"),
    ],
)
def test_an_ambiguous_or_impossible_cell_is_refused(read, kind, cells, message):
    with pytest.raises(InputError, match=message):
        read(kind, cells)


def test_between_commas_a_point_is_a_decimal_point_and_a_comma_is_reported(read):
    assert read("number", ["1.234", "12"], separator=",") == [1.234, 12]
    with pytest.warns(DataWarning, match="read as a thousands mark"):
        assert read("number", ["1,234", "12"], separator=",") == [1234, 12]


def test_blanks_are_missing_where_they_are_allowed(read):
    values = read("number", ["", "NA", "null", "2"], blanks=True)
    np.testing.assert_equal(values, [np.nan, np.nan, np.nan, 2])


@pytest.mark.parametrize(
    ("cell", "days"),
    [
        *[(int(SECONDS) * 1000**power, MOMENT) for power in range(4)],
        ("2024-01-31T21:30:00Z", MOMENT),
        ("2024-02-01 03:00:00+05:30", MOMENT),
        ("2024-01-31 21:30:00.000000 UTC", MOMENT),
        ("20240131T213000Z", MOMENT),
        ("1/31/2024 9:30 PM", MOMENT),
        ("31.01.2024 22:30 CET", MOMENT),
        ("Wed Jan 31 16:30:00 -0500 2024", MOMENT),
        ("Wed, 31 Jan 2024 21:30:00 GMT", MOMENT),
        ("January 31st, 2024 at 9:30pm", MOMENT),
        ("20240131213000", MOMENT),
        ("1/31/2024 12:00 AM", DAY),
        *[(cell, DAY) for cell in ("2024/01/31", "31/01/24", "31-Jan-24", "20240131", "45322")],
    ],
)
def test_times_are_days_since_1970_however_they_are_spelled(read, cell, days):
    assert read("time", [cell]) == pytest.approx([days], abs=1e-9)


def test_a_date_and_a_time_of_day_in_two_columns_are_joined(saved):
    table = read_table(saved("Date,Time\n31/01/2024,21:30\n"), {"time": Field("time")})
    assert table.frame["time"].tolist() == [MOMENT]


def test_small_numbers_are_never_taken_for_unix_time(read):
    assert read("time", [0.25, 13.5]) == [0.25, 13.5]
    assert read("time", [1, 2000], header="day") == [1, 2000]
    assert read("time", [0, 43200], header="time_s") == [0, 0.5]
    with pytest.warns(DataWarning, match="read as seconds"):
        assert read("time", [0, 864000]) == [0, 10]
    with pytest.warns(DataWarning, match="read as days"):
        assert read("time", [1, 2], header="timestamp") == [1, 2]


def times(source, **columns):
    return read_table(source, {"time": Field("time")}, columns=columns).frame["time"].tolist()


def test_a_stated_unit_beats_every_guess(saved):
    assert times(saved("user,t\na,43200\nb,45000\n"), time="t:min") == [30, 31.25]


def test_dates_beside_times_keep_the_times_of_day():
    assert times(pd.DataFrame({"time": [date(1970, 1, 2), datetime(1970, 1, 3, 6)]})) == [1, 2.25]


def test_sparks_last_date_stays_last(tmp_path):
    table = pa.table({"time": [datetime(1970, 1, 2), datetime(9999, 12, 31)]})
    pq.write_table(table, tmp_path / "a.parquet", use_deprecated_int96_timestamps=True)
    assert times(tmp_path / "a.parquet") == [1, (date.max - date(1970, 1, 1)).days]


def test_times_that_float32_has_rounded_are_reported():
    with pytest.warns(DataWarning, match="float32, which has rounded the times to 128 s"):
        times(pd.DataFrame({"time": np.array([1700000001, 1700000050], np.float32)}))
    assert times(pd.DataFrame({"day": np.array([19000, 19001], np.float32)})) == [19000, 19001]


def ids(values):
    return read_table(pd.DataFrame({"user": values}), {"user": Field("id")}).frame["user"]


@pytest.mark.parametrize(
    ("values", "texts"),
    [
        ([10.0, 2.0, 2.5], ["10", "2", "2.5"]),
        ([2**64 - 1, 1], ["18446744073709551615", "1"]),
        (np.array([2**64 - 1, 1], np.uint64), ["18446744073709551615", "1"]),
        ([1, "a", 2**70], ["1", "a", str(2**70)]),
        ([Decimal("0E-10"), Decimal("7.0000000000"), Decimal(10)], ["0", "7", "10"]),
        ([Decimal("0E-10"), Decimal("7.50"), Decimal(10**20)], ["0", "7.5", str(10**20)]),
        ([{"b", "a"}, {"c"}], ["{a, b}", "{c}"]),
        ([True, False], ["True", "False"]),
        ([UUID(int=5)], ["00000000-0000-0000-0000-000000000005"]),
        (pd.cut([1, 3], [0, 2, 4]), ["(0, 2]", "(2, 4]"]),
        (pd.Categorical([5, 3], categories=[9, 5, 3]), ["5", "3"]),
        (pd.array([5, 3], "Int8"), ["5", "3"]),
        (["007", "7", " 7", "1e+05", "12e3"], ["007", "7", "7", "100000", "12e3"]),
    ],
)
def test_ids_of_any_type_become_text(values, texts):
    column = ids(values)
    assert column.tolist() == texts
    assert sorted(column.cat.categories) == sorted(set(texts))


@settings(max_examples=40)
@given(
    st.lists(st.integers(0, 300) | st.integers(-(2**63), 2**63 - 1), min_size=1),
    st.sampled_from([1, 1500]),
)
def test_integer_ids_get_the_same_codes_as_their_text(values, repeats):
    values = np.repeat(values, repeats)
    found, codes = np.unique(values, return_inverse=True)
    for column in (ids(values), ids(values.astype(str))):
        assert list(column.cat.categories) == [str(value) for value in found]
        np.testing.assert_array_equal(column.cat.codes, codes)


def test_damaged_ids_are_refused_or_reported():
    with pytest.raises(InputError, match=r"row 1: .*too large to hold an id"):
        ids([1.0, 1.2345678901234568e18])
    with pytest.raises(InputError, match="row 1: user is blank"):
        ids([1.0, np.nan])
    with pytest.raises(InputError, match='"user" cannot be read as ids'):
        ids([[1, 2]])
    with pytest.warns(DataWarning, match="ends in zeros"):
        ids([f"12345678901234{digit}0000" for digit in "123"])
    with pytest.warns(DataWarning, match="They were matched"):
        assert ids(["1", "1.0", "2"]).tolist() == ["1", "1", "2"]


def test_a_frame_is_read_from_its_named_index_and_left_unchanged():
    frame = pd.DataFrame({"time": pd.to_datetime(["2024-02-01 06:30+09:00"])})
    frame = frame.set_axis(pd.Index([7], name="user_id"))
    before = frame.copy()
    table = read_table(frame, {"user": Field("id"), "time": Field("time")})
    assert table.frame.to_dict("list") == {"user": ["7"], "time": [MOMENT]}
    pd.testing.assert_frame_equal(frame, before)


def align(*columns):
    codes, texts = align_ids([ids(column) for column in columns], ["a.csv", "b.csv"], "user")
    return [texts[each].tolist() for each in codes]


def test_an_id_with_a_decimal_point_meets_its_integer():
    with pytest.warns(DataWarning, match="They were matched"):
        assert align([1, 20], ["20.0", "3.0", "1.0"]) == [["1", "20"], ["20", "3.0", "1"]]


def test_ids_that_differ_by_leading_zeros_are_reported_and_kept_apart():
    with pytest.warns(DataWarning, match='"7" and "007"'):
        assert align(["007", "8"], [7, 8]) == [["007", "8"], ["7", "8"]]
    assert align(["007", "7"], [7]) == [["007", "7"], ["7"]]


def test_files_with_no_id_in_common_are_an_error():
    with pytest.raises(InputError, match="no user id in common"):
        align(["u1"], [1])


@pytest.mark.parametrize("given", [["user"], ["=x"], ["user=a", "user=b"]])
def test_a_malformed_column_option_is_refused(given):
    with pytest.raises(InputError, match="--column"):
        parse_columns(argparse.Namespace(column=given))


def test_a_yes_or_no_among_amounts_is_text(saved):
    with pytest.raises(InputError, match=r'data.csv:3: revenue is "N"'):
        read_table(saved("user,revenue\na,12.5\nb,N\n"), {"revenue": Field("number")})


@pytest.mark.parametrize("shortcut", [None, lambda: None])
def test_ids_are_read_when_pandas_drops_or_changes_its_private_shortcut(monkeypatch, shortcut):
    def dtype(categories):
        return pd.CategoricalDtype(categories)

    if shortcut:
        dtype._from_fastpath = shortcut
    other = SimpleNamespace(Index=pd.Index, Categorical=pd.Categorical, CategoricalDtype=dtype)
    monkeypatch.setattr("recsim_eval.readers.ids.pd", other)
    frame = pd.DataFrame({"user": [7, 5, 7], "item": ["b", "007", "b"]})
    table = read_table(frame, {"user": Field("id"), "item": Field("id")})
    assert table.frame.to_dict("list") == {"user": ["7", "5", "7"], "item": ["b", "007", "b"]}
