import csv
import gzip
import io
import json
import tempfile
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recsim_eval.core.errors import DataWarning, InputError
from recsim_eval.readers import limits, sources
from recsim_eval.readers.options import reading
from recsim_eval.readers.table import Field, read_table

pytestmark = pytest.mark.filterwarnings("error")

FIELDS = {"user": Field("id"), "item": Field("id"), "score": Field("number")}
HEAD, BODY = "user,item,score\n", "007,NA,0.5\nJosé,1234567890123456789,1250\n007,b,-2\n"
CLEAN = HEAD + BODY
EXPECTED = {
    "user": ["007", "José", "007"],
    "item": ["NA", "1234567890123456789", "b"],
    "score": [0.5, 1250, -2],
}
RECORDS = pd.DataFrame(EXPECTED).to_dict("records")
JSON_LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)

SAME = {
    "clean": CLEAN,
    **{
        f"separator {mark!r}": CLEAN.replace(",", mark) for mark in ("\t", ";", "|", "::", "¦", "@")
    },
    "aligned with spaces": CLEAN.replace(",", "   "),
    "spaces round cells": CLEAN.replace(",", " , "),
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16")},
    "accents apart": CLEAN.replace("é", "e\u0301"),
    "windows lines": CLEAN.replace("\n", "\r\n"),
    "old mac lines": CLEAN.replace("\n", "\r"),
    "doubled returns": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.rstrip(),
    "gzip": gzip.compress(CLEAN.encode("utf-16")),
    "header in words": " User ID ,ITEM-id,Score\n" + BODY,
    "commented header": "# user,item,score\n" + BODY,
    "title": "User item score export\nMade,2024\n\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "blank rows": "\n" + CLEAN.replace("0.5\n", "0.5\n\n,,\n  \n") + ",,\n\n",
    "units row": HEAD + ",,%\n" + BODY,
    "joined files": CLEAN.replace("0.5\n", "0.5\n\ufeff" + HEAD),
    "totals": CLEAN + "Total,,1248.5\n\nExported by the data team\n",
    "padded remarks": CLEAN + ",,\nExported by the data team,,\nAll rights reserved,,\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators on rows": HEAD + BODY.replace("\n", ",,\n"),
    "quoted": "".join('"' + line.replace(",", '", "') + '"\n' for line in CLEAN.split()),
    "decimal comma": CLEAN.replace(",", ";").replace("0.5", "0,5").replace("1250", "1.250"),
    "thousands comma": CLEAN.replace("1250", '"1,250"'),
    "money and percent": CLEAN.replace("1250", "1\u202f250 €").replace("0.5", "50%"),
    "formula guard": CLEAN.replace("007", '"=""007"""'),
    "row names of R": '"user" "item" "score"\n'
    + "".join(f'"{n}" {row.replace(",", " ")}\n' for n, row in enumerate(BODY.split(), 1)),
    "psql": " user | item | score\n---+---+---\n" + BODY.replace(",", " | ") + "(3 rows)\n",
    "json lines": JSON_LINES,
    "json array": json.dumps(RECORDS, indent=2),
    "nested json": JSON_LINES.replace('"user":', '"user": {"id":').replace(', "item', '}, "item'),
}


@pytest.mark.parametrize("name", SAME)
def test_an_untidy_file_reads_as_the_clean_one(saved, name):
    assert read_table(saved(SAME[name]), FIELDS).frame.to_dict("list") == EXPECTED


REFUSED = [
    ("", "data.csv is empty"),
    (HEAD, "no rows"),
    ("who,item,score\n" + BODY, r'no user column.*"who".*--column user='),
    (BODY, "no header row"),
    ("user,item,score,Score ,score\na,b,1,2,3\n", 'columns 3 and 5 are both called "score"'),
    ("Title\n\n" + CLEAN + "\na,b,NaN\n", r"data.csv:8: score is .*NaN"),
    (CLEAN + "a,b,inf\n", "data.csv:5: score is .*not a finite number"),
    (CLEAN + '"a\nb",c,1\nd,e,#DIV/0!\n', 'data.csv:7: score is "#DIV/0!"'),
    (CLEAN + "a,,1\n", "data.csv:5: item is blank"),
    (CLEAN + "a,b,1,5\n", "data.csv:5: this row has 4 cells"),
    (CLEAN + "a,b", "data.csv:5: .*cut off"),
    (CLEAN + "a,#REF!,1\n", "data.csv:5: item is .*a spreadsheet's error"),
    ("// made today\n" + JSON_LINES, "a comment, which JSON forbids"),
    (f"```csv\n{CLEAN}```\n", "code fence"),
    (JSON_LINES + "// the end", "data.csv:4: not valid JSON"),
    (HEAD + 'a,"b,1\n' + BODY, "data.csv:2: a quote"),
    (HEAD + 'a,"b,1\nc,d",2\n', "data.csv:2: a quote"),
    (CLEAN + "item,user,score\nb,a,1\n", "data.csv:5: a second header"),
    ("a,b,1\n" + CLEAN, "data.csv:1: this row is above the header"),
    (CLEAN + "a,1.23457E+18,1\n", "data.csv:5: .*a spreadsheet has rounded this id"),
    (JSON_LINES + '\n{"user": "a", "item"', "data.csv:5: not valid JSON"),
    (JSON_LINES + '{"user": "a", "item": "b"}', "data.csv:4: score is blank"),
    ('{"user": ' + "[" * 100_000, "nested too deeply"),
    (gzip.compress(CLEAN.encode())[:-12], "cut-off gzip"),
    (CLEAN.encode("utf-16")[:-1], "damaged or cut off"),
    (b"PK\x03\x04\x14\x00", "Excel workbook"),
    (b"PAR1\x15\x04 and no more", "damaged or cut off"),
    (bytes(range(256)) * 4, "not UTF-8 text"),
    ("<!DOCTYPE html><p>Not found", "web page"),
]


@pytest.mark.parametrize(("content", "message"), REFUSED, ids=[case[1] for case in REFUSED])
def test_a_faulty_file_is_refused_with_its_line_and_cause(saved, content, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(content), FIELDS)


def test_what_is_not_a_local_file_is_refused(tmp_path):
    for source, message in [
        ("https://example.invalid/log.csv", "is a URL"),
        (tmp_path / "absent.csv", "There is no file"),
        (tmp_path, "is a folder"),
        ([1, 2], "not list"),
    ]:
        with pytest.raises(InputError, match=message):
            read_table(source, FIELDS)


def test_a_full_row_called_total_is_left_out_with_a_warning(saved):
    with pytest.warns(DataWarning, match='"Total" was left out'):
        assert len(read_table(saved(CLEAN + "Total,3,1248.5\n"), FIELDS).frame) == 3


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        ('"Great.\nSoft, warm, cheap"', "Great.\nSoft, warm, cheap"),
        (r'"a \"b\", c\\d"', r'a "b", c\d'),
        (r'"5\""', '5"'),
        (r'"C:\dir\"', "C:\\dir\\"),
        (r'"x\""y"', r"x\"y"),
    ],
)
def test_quotes_are_read_as_rfc_4180_or_spark_writes_them(saved, cell, text):
    table = read_table(saved(f'user,score,item\na,1,{cell}\nb,2,"y"\n'), FIELDS)
    assert table.frame["item"].tolist() == [text, "y"]


def test_a_cell_whose_lines_could_be_rows_is_read_with_a_warning(saved):
    with pytest.warns(DataWarning, match="data.csv:2: a quoted cell spans lines"):
        table = read_table(saved('user,item\na,"x\nb,y"\n'), {"item": Field("id")})
    assert table.frame["item"].tolist() == ["x\nb,y"]


def test_short_rows_are_padded_with_a_warning(saved):
    path = saved("user,item,score,comment\na,b,1\nc,d,2,fine\n")
    with pytest.warns(DataWarning, match="data.csv:2: this row has fewer than 4"):
        assert read_table(path, FIELDS).frame["score"].tolist() == [1, 2]


def test_columns_are_named_by_header_or_in_a_headerless_file_by_number(saved):
    table = read_table(saved("Kunde;item;score\na;b;1\n"), FIELDS, columns={"user": "kunde"})
    assert table.notes == ['data.csv: user = "Kunde", item = "item", score = "score"']
    table = read_table(saved(BODY), FIELDS, columns={"user": "1", "item": "2", "score": "3"})
    assert table.frame.to_dict("list") == EXPECTED
    with pytest.raises(InputError, match=r'no column "scor"\. Did you mean "score"'):
        read_table(saved(CLEAN), FIELDS, columns={"score": "scor"})


def test_a_header_meant_for_another_file_falls_back_with_a_warning(saved):
    with pytest.warns(DataWarning, match='no column "customer", so user is "user"'):
        read_table(saved(CLEAN), FIELDS, columns={"user": "customer"})


def test_a_table_of_one_column_keeps_its_spaces(saved):
    table = read_table(saved("User ID\nAnn Lee\nBo Li\n"), {"user": Field("id")})
    assert table.frame["user"].tolist() == ["Ann Lee", "Bo Li"]


@pytest.mark.parametrize(
    ("limit", "content", "message"),
    [
        ("BYTES", CLEAN, "GiB"),
        ("ROWS", CLEAN, "2 rows"),
        ("ROWS", gzip.compress(CLEAN.encode()), "2 rows"),
        ("COLUMNS", CLEAN, "2 columns"),
        ("LINE_BYTES", CLEAN, "data.csv:1: this row is longer"),
        ("JSON_BYTES", json.dumps(RECORDS), "one JSON array"),
        ("EXPANDED_BYTES", gzip.compress(b"a,b,1\n" * 200_000), "300 times"),
    ],
    ids=range(7),
)
def test_input_past_a_limit_is_refused(saved, monkeypatch, limit, content, message):
    monkeypatch.setattr(getattr(limits, limit), "most", 2)
    with pytest.raises(InputError, match=message):
        read_table(saved(content), FIELDS)


def test_a_long_file_keeps_its_line_numbers_and_one_reading_of_each_column(saved, monkeypatch):
    monkeypatch.setattr(sources, "BLOCK_BYTES", 70_001)
    rows = "".join(f'u{n % 3};"i\r\n{n}";{n}\r\n\r\n' for n in range(20_000))
    table = read_table(saved(f"user;item;score\r\n{rows}v;last;0,5\r\n"), FIELDS)
    assert table.frame["score"].tolist() == [*range(20_000), 0.5]
    assert table.frame["item"][19_999] == "i\n19999"
    assert [table.where(row) for row in (0, 20_000)] == ["data.csv:2", "data.csv:60002"]


def test_long_json_lines_may_change_type_and_gain_a_key(saved, monkeypatch):
    monkeypatch.setattr(sources, "BLOCK_BYTES", 1000)
    records = [{"user": n, "item": 1} for n in range(300)]
    records[150]["user"], records[299] = 2**64 - 1, {"user": "007", "item": 1, "score": 2.5}
    path = saved("\n".join(map(json.dumps, records)))
    table = read_table(path, FIELDS | {"score": Field("number", blanks=True)})
    assert table.frame["user"].tolist() == [str(record["user"]) for record in records]
    assert table.frame["score"].dropna().to_dict() == {299: 2.5}
    assert table.where(299) == "data.csv:300"


def test_long_json_lines_read_as_short_ones_do(saved, monkeypatch):
    records = [
        {"user": f"2024-01-0{n % 5 + 1}", "time": f"1970-01-02T0{n % 5}:00:00+0{n % 5}:00"}
        for n in range(100)
    ]
    monkeypatch.setattr(sources, "BLOCK_BYTES", 1000)
    path = saved("\n".join(map(json.dumps, records)))
    frame = read_table(path, {"user": Field("id"), "time": Field("time")}).frame
    assert frame.to_dict("list") == {"user": [r["user"] for r in records], "time": [1] * 100}


def test_objects_in_lists_may_gain_keys_late_in_a_long_file(saved, monkeypatch):
    records = [{"items": [{"id": n}]} for n in range(200)] + [{"items": [{"id": "a", "x": 1}]}]
    monkeypatch.setattr(sources, "BLOCK_BYTES", 1000)
    table = read_table(saved("\n".join(map(json.dumps, records))), {"item": Field("id")})
    assert table.frame["item"].tolist() == [*map(str, range(200)), "a"]


@pytest.mark.parametrize("end", ["\n", "\r\r\n"])
@pytest.mark.parametrize("last", ["Toy Story,,", "Total Recall,,3", "All,,"])
def test_closing_rows_with_blank_cells_are_data(saved, last, end):
    text = end.join(["item,category,price", "Alien,scifi,1", "The Matrix,,", last, ""])
    items = read_table(saved(text), {"item": Field("id")}).frame["item"]
    assert items.tolist() == ["Alien", "The Matrix", last.partition(",")[0]]


def test_the_other_columns_are_kept_as_they_are_if_asked(saved):
    path = saved("user,note,test\na,007,x\nb,1,y\nc,,x\n")
    with reading(where="test=x"):
        table = read_table(path, {"user": Field("id")}, keep_others=True)
    assert {name: c.cells.to_pylist() for name, c in table.others.items()} == {
        "note": ["007", None]
    }


IDS = st.from_regex(r'[a-c0-9][a-c0-9é ,;|"\t]{0,4}[a-c]', fullmatch=True)


@settings(max_examples=40)
@given(
    rows=st.lists(st.tuples(IDS, IDS, st.integers(-9999, 9999).map(lambda n: n / 4)), min_size=1),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-16"]),
)
def test_whatever_the_csv_module_writes_is_read_back(rows, separator, quoting, encoding):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([list(FIELDS), *rows])
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.csv")
        path.write_bytes(text.getvalue().encode(encoding))
        assert list(read_table(path, FIELDS).frame.itertuples(index=False, name=None)) == rows
