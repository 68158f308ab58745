"""Sheets as people keep them give the clean sheet's answer, or a message that names the row."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import stats

import recsim_eval
from tests.validation.sheets import history, validate

CLEAN = history(tests=12).round(4)
NUMBERS = ["ndcg", "ctr", "se"]
MARGIN = 1.959964 * CLEAN["se"]
LOW, HIGH = CLEAN["ctr"] - MARGIN, CLEAN["ctr"] + MARGIN
P = 2 * stats.norm.sf(abs(CLEAN["ctr"] / CLEAN["se"]))


def spelt(form, *columns):
    return [form.format(*row) for row in zip(*columns, strict=True)]


def saved(tmp_path, sheet, **options):
    sheet.to_csv(tmp_path / "tests.csv", index=False, **options)
    return tmp_path / "tests.csv"


def read(result):
    return result.treatments[["delta", "lift", "standard_error"]].to_numpy()


PERCENTS = spelt("{:+.2%}", CLEAN.ctr)
FORMS = {
    "percent": ({"ctr": PERCENTS, "se": spelt("{:.2%}", CLEAN.se)}, {}),
    "unicode minus": ({"ctr": [text.replace("-", "−") for text in PERCENTS]}, {}),
    "dash": ({"ctr": [text.replace("-", "– ") for text in PERCENTS]}, {}),
    "stars": ({"ctr": spelt("{}{}", PERCENTS, ["**", " (n.s.)"] * 6)}, {}),
    "points": ({"ctr": spelt("{:.2f} pp", 100 * CLEAN.ctr)}, {}),
    "brackets": ({"ctr": [f"({-x:.2%})" if x < 0 else f"{x:.2%}" for x in CLEAN.ctr]}, {}),
    "error without its sign": ({"ctr": PERCENTS, "se": 100 * CLEAN.se}, {}),
    "some without a sign": ({"ctr": PERCENTS[:6] + list(CLEAN.ctr[6:])}, {}),
    "± error": ({"se": spelt("±{:.2%}", CLEAN.se)}, {}),
    "error in the lift's cell": (
        {"ctr": spelt("{:.2f} +/- {:.2%}", 100 * CLEAN.ctr, CLEAN.se)},
        {"se": {"ctr": "ctr"}},
    ),
    "interval": ({"low": LOW, "high": HIGH}, {"interval": {"ctr": ("low", "high")}}),
    "interval without its signs": (
        {"ctr": PERCENTS, "low": 100 * LOW, "high": 100 * HIGH},
        {"interval": {"ctr": ("low", "high")}},
    ),
    "margin": ({"ci": spelt("± {:.6%}", MARGIN)}, {"interval": {"ctr": "ci"}}),
    "range": ({"ci": spelt("{:.6%} to {:.6%}", LOW, HIGH)}, {"interval": {"ctr": "ci"}}),
    "tight range": ({"ci": spelt("[{:.8f},{:.8f}]", LOW, HIGH)}, {"interval": {"ctr": "ci"}}),
    "interval in the lift's cell": (
        {"ctr": spelt("{} [{:+.6%}, {:+.6%}]", PERCENTS, LOW, HIGH)},
        {"interval": {"ctr": "ctr"}},
    ),
    "p-value": ({"p": spelt("p = {:.8g}", P)}, {"p_value": {"ctr": "p"}}),
}


@pytest.mark.parametrize(("columns", "options"), FORMS.values(), ids=FORMS)
def test_every_spelling_gives_the_same_numbers(tmp_path, columns, options):
    found = validate(saved(tmp_path, CLEAN.assign(**columns)), **options)
    assert read(found) == pytest.approx(CLEAN[NUMBERS].to_numpy(), rel=1e-4)


def test_a_title_and_decimal_commas_are_read(tmp_path):
    path = saved(tmp_path, CLEAN, sep=";", decimal=",")
    path.write_text(f"Our tests, 2023 to 2025\n\n{path.read_text()}")
    assert read(validate(path)) == pytest.approx(CLEAN[NUMBERS].to_numpy())


def test_a_workbook_with_a_title_and_typed_over_cells_is_read(tmp_path):
    book = openpyxl.Workbook()
    for row in [["Our tests"], [], ["ndcg", "ctr", "se"], *CLEAN[NUMBERS].to_numpy().tolist()]:
        book.active.append(row)
    for cell in book.active["B"][3:]:
        cell.number_format = "0.00%"
    book.active["B5"] = f"{PERCENTS[1]}*"
    book.save(tmp_path / "tests.xlsx")
    assert read(validate(tmp_path / "tests.xlsx")) == pytest.approx(CLEAN[NUMBERS].to_numpy())


def test_a_bound_on_a_p_value_is_a_bound_on_the_error():
    rows = [(1.959964, "0.05")] * 3 + [
        (10, "<0.001"),  # its error is under 10 / 3.29, so the typical one will do
        (1.645265, "< .001"),  # under 0.5
        (1, "n.s."),  # over 1 / 1.96
        (3.919928, "NS"),  # over 2
        (0, "1"),
        (0.3, "1.00"),  # p is at least 0.995, so over 0.3 / 0.00627
        (8, "0.000"),
        (2, ""),
    ]
    sheet = pd.DataFrame(rows, columns=["ctr", "p"]).assign(ndcg=range(len(rows)))
    result = validate(sheet, p_value={"ctr": "p"})
    expected = [1, 1, 1, 1, 0.5, 1, 2, 1, 0.3 / stats.norm.isf(0.995 / 2), 1, 1]
    assert read(result)[:, 2] == pytest.approx(expected, rel=1e-4)
    assert "errors_inferred" in result.agreement.warning_codes[0]


def test_with_only_bounds_the_error_lies_between_them():
    lifts = 1.959964 * np.array([0.2, -0.5, 0.9, 1.1, -2, 3])
    sheet = pd.DataFrame({"ndcg": range(6), "ctr": lifts, "p": ["n.s."] * 3 + ["<0.05"] * 3})
    assert read(validate(sheet, p_value={"ctr": "p"}))[:, 2] == pytest.approx(1)


def test_a_blank_leaves_a_row_out_of_its_own_pairs_only():
    sheet = CLEAN.astype(object)
    sheet.loc[0, "ndcg"], sheet.loc[1, "ctr"], sheet.loc[2, "se"] = "", "—", "n/a"
    result = validate(sheet, offline=["ndcg", "other"])
    assert list(result.agreement["tests"]) == [10, 11]
    assert read(result)[0, 2] == CLEAN["se"].drop([1, 2]).median()


def test_a_controls_own_row_and_merged_cells_are_understood():
    control = pd.DataFrame({"test": ["first"], "ndcg": "0.0%", "ctr": "0", "se": "-"})
    arms = CLEAN.assign(test=["", "", *"aAbbccddee"])
    result = validate(pd.concat([control, arms], ignore_index=True), test="test")
    assert list(result.agreement.loc[0, ["tests", "treatments"]]) == [6, 12]
    assert result.agreement.warning_codes[0].split() == ["control_rows", "blank_tests"]


@pytest.mark.parametrize(
    ("column", "value", "options", "words"),
    [
        ("ctr", "pending", {}, "not a finite number"),
        ("ctr", "n.s.", {}, "not a finite number"),
        ("ndcg", "<0.001", {}, "not a finite number"),
        ("ndcg", "1e200", {}, "too large"),
        ("ndcg", "1.2", {}, "no % sign"),
        ("se", "-0.01", {}, "above 0"),
        ("se", "0", {}, "above 0"),
        ("p", "5", {"p_value": {"ctr": "p"}}, "between 0 and 1"),
        ("p", "yes", {"p_value": {"ctr": "p"}}, "must be a number"),
        ("low", "0.5", {"interval": {"ctr": ["low", "high"]}}, "below the interval's high end"),
        ("ctr", "0.5", {"interval": {"ctr": ["low", "high"]}}, "outside"),
    ],
)
def test_a_bad_value_is_refused_with_its_line(tmp_path, column, value, options, words):
    sheet = CLEAN.assign(ndcg=spelt("{:.2%}", CLEAN.ndcg), p=P, low=LOW, high=HIGH).astype(object)
    sheet.loc[3, column] = value
    with pytest.raises(recsim_eval.InputError, match=f"tests.csv:5: .*{words}"):
        validate(saved(tmp_path, sheet), **options)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"offline": "ndgc"}, 'Did you mean "ndcg"'),
        ({"offline": "ctr"}, "both --offline and --online"),
        ({"se": {"ctx": "se"}}, 'Did you mean "ctr"'),
        ({"se": {"ctr": "se"}, "p_value": {"ctr": "se"}}, "two measures"),
        ({"lower_is_better": "se"}, "not an --offline or --online column"),
        ({"predict": {"ndcg": "much"}}, "--predict"),
        ({"test": "team"}, "has 4 tests .* At least 5"),
    ],
)
def test_a_wrong_option_is_explained(options, words):
    with pytest.raises(recsim_eval.InputError, match=words):
        validate(CLEAN.assign(team=list("abcd") * 3), **options)
