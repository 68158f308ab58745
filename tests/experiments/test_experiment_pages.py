"""The experiments run at toy size here, which checks their code and not their findings."""

import ast
import re
import runpy
import shutil
import sys
import zlib
from functools import cache
from math import sqrt
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import vl_convert

import recsim_eval

ROOT = Path(__file__).parents[2] / "experiments"
sys.path.insert(0, str(ROOT))
import harness  # noqa: E402

TOY = {"seed": 0, "replicates": 2, "world.items": 40, "online.days": 1}
FEW = {"world.users": 100, "logging.days": 7}
SHRUNK = {
    "popularity_bias": FEW,
    "feedback_loop": FEW | {"logging.days": 14},
    "debiased_metrics": FEW,
    "sampled_negatives": FEW,
    "normalised_dcg": FEW,
    "rmse_and_ranking": FEW,
    "diversity_and_retention": FEW,
    "random_split": FEW,
    "shared_training": FEW | {"online.days": 2},
    "attribution": FEW
    | {"candidates": dict.fromkeys(("als", "popular", "als-novel"), "popularity")},
    "watch_time": FEW,
    "small_creators": FEW | {"world.creators.count": 10, "logging.days": 3},
    "ab_checks": {"replicates": 1, "users": [300, 400]},
    "validation_coverage": {"tests": [20], "hunts": 2, "bold": [[20, 0.7]]},
    "validation_recovery": FEW | {"replicates": 5, "offline.rewards": ["click"]},
    "exploration_cost": {
        "candidates": {"popular": "popularity", "rate": "click_rate", "ease": "ease"},
        "sweep": {
            "world.attention.kind": ["cascade"],
            "world.users": [100, 150],
            "logging.policy.epsilon": [0, 0.2, 1],
        },
    },
}


@cache
def script(name):
    return runpy.run_path(str(ROOT / name / "run.py"))


def numbered(text):
    return re.findall(r"^\d+\. ", text, re.MULTILINE)


@pytest.mark.filterwarnings("ignore::recsim_eval.DataWarning")
@pytest.mark.parametrize("name", SHRUNK)
def test_a_run_judges_every_criterion_and_leaves_the_prose_alone(name, tmp_path):
    page = Path(shutil.copy(ROOT / name / "README.md", tmp_path))
    prose, _, old = page.read_text("utf-8").partition(harness.START)
    study = harness.Study(ROOT / name / "config.yaml", TOY | SHRUNK[name])
    harness.publish(script(name)["experiment"](study), tmp_path)

    before, _, new = page.read_text("utf-8").partition(harness.START)
    result, _, after = new.partition(harness.END)
    assert (before, after) == (prose, old.partition(harness.END)[2])
    assert new != old
    assert numbered(result) == numbered(prose.partition("## Criteria")[2]) != []
    assert (tmp_path / "figure.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("name", sorted(path.parent.name for path in ROOT.glob("*/figure.png")))
def test_a_page_is_committed_with_its_result_and_a_small_figure(name):
    assert re.search(r"\*\*(Met|Not met):\*\*", (ROOT / name / "README.md").read_text("utf-8"))
    assert (ROOT / name / "figure.png").stat().st_size < 100_000


# validation_coverage calls `validate`'s fits directly, as its tables would take five times as long.
@pytest.mark.parametrize("name", sorted(SHRUNK.keys() - {"validation_coverage"}))
def test_an_experiment_uses_only_the_public_api(name):
    for path in [ROOT / "harness.py", *(ROOT / name).glob("*.py")]:
        source = path.read_text("utf-8")
        assert set(re.findall(r"recsim_eval\.(\w+)", source)) <= set(recsim_eval.__all__)
        imports = [n for n in ast.walk(ast.parse(source)) if isinstance(n, ast.ImportFrom)]
        assert "recsim_eval" not in [node.module for node in imports]


def test_a_page_without_markers_is_left_untouched(tmp_path):
    (tmp_path / "README.md").write_text("# Mine\n")
    with pytest.raises(ValueError, match="needs the lines"):
        harness.publish(harness.Findings([], [], None, ""), tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["# Mine\n"]


def test_repacking_a_figure_keeps_its_pixels():
    def pixels(png):
        return zlib.decompressobj().decompress(png[png.index(b"IDAT") + 4 :])

    png = vl_convert.svg_to_png(
        '<svg xmlns="http://www.w3.org/2000/svg" width="60" height="60"><circle r="40"/></svg>'
    )
    packed = harness.repack(png)
    assert len(packed) < len(png)
    assert pixels(packed) == pixels(png)


def test_a_verdict_follows_its_criterion():
    criteria = [harness.Criterion("Up", True, "1"), harness.Criterion("Down", False, "2")]
    lines = harness.Findings([], criteria, None, "").markdown().splitlines()
    assert lines[:2] == ["1. *Up.* **Met:** 1.", "2. *Down.* **Not met:** 2."]


def test_a_mean_has_students_interval():
    half = 4.302653 / sqrt(3)  # t with 2 degrees of freedom, and a standard deviation of 1
    assert harness.Mean.of(pd.Series([1, 2, 3])) == pytest.approx((2, 2 - half, 2 + half))


def test_an_undefined_replicate_is_not_dropped():
    assert f"{harness.Mean.of(pd.Series([1, 2, np.nan])):.2f}" == "undefined"


def test_tau_pairs_candidates_by_name():
    scores = pd.DataFrame([{"a": 1, "b": 2, "c": 3, "d": 4}])
    truth = pd.DataFrame([{"d": 3, "c": 4, "b": 2, "a": 1}])
    assert harness.taus(scores, truth).item() == pytest.approx((5 - 1) / 6)


def test_flattery_ignores_the_units_of_both_measures():
    found = script("popularity_bias")["flattery"](
        pd.DataFrame([[3, 1]]), pd.DataFrame([[0.1, 0.1]])
    )
    assert found.iloc[0].tolist() == pytest.approx([1.5, 0.5])


def test_overlap_compares_the_first_slates_of_different_users():
    slates = {(0, 0): "ab", (1, 1): "ac", (2, 2): "ab", (0, 3): "cd"}
    rows = [(*key, item) for key, items in slates.items() for item in items]
    overlap = script("feedback_loop")["overlap"](
        pd.DataFrame(rows, columns=["user", "slate", "item"])
    )
    assert overlap == pytest.approx((1 / 2 + 1 + 1 / 2) / 3)


def test_a_reversal_must_stand_out_from_noise():
    exact = pd.DataFrame({"a": [5.0, 5.1, 5.0, 5.1], "b": 2.0, "c": 1.0})
    sampled = pd.DataFrame({"a": [3.0, 3.1, 3.0, 3.1], "b": 6.0, "c": [0, 14, 0, 14]})
    assert script("sampled_negatives")["reversed_pairs"](exact, sampled) == [("a", "b")]


def test_the_twin_is_interpolated_and_never_extrapolated():
    ndcg = pd.DataFrame({"als": 0.4, "novel": 0.2, "diverse": [0.35, 0.5]})
    ctr = pd.DataFrame({"als": 8.0, "novel": 4.0, "diverse": [99, 99]})
    twin = script("diversity_and_retention")["twin"](ndcg, ctr)
    assert twin.tolist() == pytest.approx([7, np.nan], nan_ok=True)


def test_an_item_is_from_the_future_only_for_clicks_before_its_release():
    lists = pd.DataFrame({"user": 0, "item": [0, 1]})
    test = pd.DataFrame({"user": 0, "item": [7, 8], "time": [2.0, 6.0]})
    assert script("random_split")["share_from_future"](lists, test, pd.Series([0, 5])) == 1 / 4


def test_regret_averages_tied_winners():
    regret = script("exploration_cost")["regret"](
        pd.DataFrame([[2, 2, 1]]), pd.DataFrame([[4, 3, 5]])
    )
    assert regret.item() == pytest.approx(1 - 3.5 / 5)
