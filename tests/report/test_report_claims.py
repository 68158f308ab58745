"""What the page claims, from hand-made tables: margins, thin data, rungs, and older folders."""

import re
from html import unescape
from math import inf, nan, sqrt
from pathlib import Path

import pandas as pd
import pytest
import vl_convert

from recsim_eval.report.page import write_report
from recsim_eval.report.sections import content_of
from recsim_eval.report.single import single_chart
from recsim_eval.report.study import Study
from recsim_eval.results.contents import read_contents
from recsim_eval.studies.evidence import compare_with_reality, evidence
from recsim_eval.studies.upgrade import upgraded

STORED = Path(__file__).parents[1] / "compatibility" / "stored" / "format-1"


@pytest.fixture
def results(saved):
    return read_contents(saved("usual"))


def text_of(results, folder):
    write_report(results, folder)
    return text_in(folder)


def text_in(folder):
    body = (folder / "report.html").read_text("utf-8").replace("<wbr>", "").partition("<body>")[2]
    return unescape(
        " ".join(re.sub(r"<[^>]*>", " ", body.partition("<details><summary>The config")[0]).split())
    )


def lifts(results, *worlds):
    table = pd.DataFrame(worlds, columns=["lift", "lift_low", "lift_high"])
    table = table.assign(replicate=range(len(worlds)), key="a", warning_codes="")
    found = Study(results, None).lifts(table, ["key"]).set_index("test")
    return {test: list(row) for test, row in found[["value", "low", "high"]].iterrows()}


def test_tests_that_agree_by_luck_keep_their_sampling_error(results):
    mean = lifts(results, *((x, x - 0.12, x + 0.18) for x in (0.048, 0.052, 0.056)))["mean"]
    assert mean == pytest.approx([0.052, 0.052 - 0.12 / sqrt(3), 0.052 + 0.18 / sqrt(3)])


def test_worlds_that_differ_give_students_interval(results):
    mean = lifts(results, *((x, x - 0.01, x + 0.01) for x in (0.1, 0.2, 0.3)))["mean"]
    margin = 4.302653 * 0.1 / sqrt(3)
    assert mean == pytest.approx([0.2, 0.2 - margin, 0.2 + margin])


def test_more_draws_of_a_twin_do_not_narrow_its_interval_to_a_means(results):
    results.summary["evidence"] = evidence("twin", ())
    mean = lifts(results, *((x, x - 0.01, x + 0.01) for x in (0.1, 0.2, 0.3)))["mean"]
    assert mean[2] == pytest.approx(0.2 + 4.302653 * 0.1 * sqrt(1 + 1 / 3))


@pytest.mark.parametrize("thin", [(-1, nan, nan), (nan, nan, nan), (0.5, -0.2, inf)])
def test_a_world_with_no_bounded_lift_gives_no_figure_and_no_mean(results, thin):
    found = lifts(results, (0.1, 0, 0.2), (0.1, 0, 0.2), thin)
    assert pd.isna([*found["mean"], *found["2"]]).all()
    assert found["0"] == [0.1, 0, 0.2]


@pytest.fixture(scope="module")
def handmade(saved, tmp_path_factory):
    """A page with one thin segment, and real scores: NDCG's are a tenth of the simulated ones."""
    results, folder = read_contents(saved("usual")), tmp_path_factory.mktemp("handmade")
    table, bounds = results.tables["lift_by_segment"], ["lift", "lift_low", "lift_high"]
    table[bounds] = 0.1, 0.0, 0.2
    table.loc[table["segment"] == "no clicks yet", bounds] = -1.0, nan, nan
    offline = results.tables["offline"]
    means = offline.groupby(["metric", "candidate"], as_index=False)["value"].mean()
    real = means[means["metric"].isin(["ndcg@10", "recall@5"])].assign(replicate=0)
    real["value"] /= real["metric"].map({"ndcg@10": 10, "recall@5": 1})
    real = real.assign(low=real["value"], high=real["value"]).query("candidate != 'oracle'")
    results.tables["real_offline"] = real
    found = compare_with_reality(real, results.tables["means"], ["popular", "rate", "knn", "ease"])
    results.summary["reality_by_metric"] = found
    for name in ("gap", "filter", "estimators", "lift_by_day"):  # fewer charts to draw
        del results.tables[name]
    write_report(results, folder)
    return folder, real


def test_a_lift_is_rough_where_half_of_its_worlds_have_few_events(results):
    codes = ["few_events", "", "", "unbounded few_events", "few_events", ""]
    table = pd.DataFrame({"key": [*"aaabbb"], "replicate": [0, 1, 2] * 2, "warning_codes": codes})
    found = Study(results, None).lifts(table.assign(lift=0, lift_low=-1, lift_high=1), ["key"])
    rough = found[found["rough"]]
    assert sorted(rough["key"] + rough["test"]) == ["a0", "b0", "b1", "bmean"]


def test_a_segment_with_too_few_events_says_so_in_place_of_a_dot(handmade, open_report):
    report = open_report(handmade[0])
    assert [dot["segment"] for dot in report.dots("lift_by_segment")] == [
        "heavy users",
        "light users",
    ]
    words = report.page.locator("[data-chart=lift_by_segment] .mark-text.role-mark text")
    said = words.evaluate_all("all => all.map(t => [t.__data__.datum.segment, t.textContent])")
    assert said == [["no clicks yet", "too few to tell"]]


def test_each_outcome_has_its_own_warning_about_the_metric_to_trust(results):
    summary = results.summary
    summary |= {"warnings": ["Few.", "About CTR."], "warning_codes": ["few", "best_of_many"]}
    summary["outcomes"]["retention"]["trust"] = None
    summary["outcomes"]["conversion"]["trust"] = {
        "metric": "dm:conversion", "switch": True, "level_with": ["ips"], "compared": 66,
    }  # fmt: skip
    warnings = content_of(results, 1).facts["warnings"].make
    assert (warnings("ctr"), warnings("retention")) == (["Few.", "About CTR."], ["Few."])
    assert re.fullmatch(
        r"Few. For conversion, dm:conversion .* from ips.", " ".join(warnings("conversion"))
    )


def test_the_first_screen_names_the_rung_and_explains_its_terms(results, tmp_path):
    view = results.summary["outcomes"]["ctr"]["by_metric"]["ndcg@10"]
    view["gap"] = {"main_step": "exposure_bias"}
    first = text_of(results, tmp_path).partition("Every outcome")[0]
    for phrase in ("Invented world", "simulated log", "Exposure bias means", "Tau says"):
        assert phrase in first
    assert "should we ship" not in first


@pytest.mark.parametrize("rung", ["twin", "matrix"])
def test_a_world_of_real_people_describes_no_invented_tastes(saved, tmp_path, rung):
    assert "Hidden tastes" in text_in(saved("one"))
    results = read_contents(saved("one"))
    results.config["world"][rung] = {"path": "people.csv"}
    results.summary["evidence"] = evidence(rung, ())
    world = text_of(results, tmp_path).partition("What does the simulation assume?")[2]
    assert "path people.csv" in world
    assert not re.search("[Tt]astes|invented|quirk", world)


def test_an_unrecorded_outcome_gets_no_advice(results):
    results.summary["evidence"] = evidence("twin", ["conversion"])
    content = content_of(results, 1)
    assert content.facts["tiles"].make("conversion", "ndcg@10") == {}
    assert "Best offline, by NDCG@10" in content.facts["tiles"].make("ctr", "ndcg@10")
    listed = [row[0].text for row in content.tables["outcomes"][0].rows]
    assert listed == ["CTR", "revenue", "session length", "retention"]


def test_the_page_shows_the_saved_means_and_works_out_none_of_them_again(results):
    results.tables["means"][["value", "low", "high", "lift", "lift_low", "lift_high"]] = 0.5
    tables = content_of(results, 1).tables
    assert tables["lifts"][0].when["test"] == "mean"
    assert {cell.detail for cell in tables["lifts"][0].rows[0][1:]} == {"+50.0% to +50.0%"}
    assert {t.rows[0][1].detail for t in tables["dashboard"][1:]} == {"0.5000 to 0.5000"}


def test_one_vast_bound_does_not_flatten_the_chart_of_lift_by_day(results):
    table, ends = results.tables["lift_by_day"], ["lift", "lift_low", "lift_high"]
    table[ends] = 0.1, -0.1, 0.4
    table.loc[table["day"] == 1, ends] = 0.2, -0.8, 99.92
    chart = single_chart(content_of(results, None), "lift_by_day", {"replicate": 0})
    scene = vl_convert.vegalite_to_svg(chart.to_dict())
    ticks = [float(tick) for tick in re.findall(r">\+([\d.]+)%<", scene)]
    assert 40 <= max(ticks) <= 100
    assert chart.to_dict()["datasets"]["rows"][0]["high"] == 99.92  # for the dot's tooltip


def test_planning_states_its_arms_and_traffic_and_conversions_their_unit(results, tmp_path):
    results.config["online"]["users_per_day"] = 5000.0
    text = text_of(results, tmp_path)
    assert "of all 6 arms, with 5,000 users a day" in text
    assert "True conversion privileged conversions per assigned user" in text
    assert "ips:conversion conversions per impression" in text


def test_no_winner_is_said_by_the_verdict_and_not_again_by_its_tiles(results):
    results.summary["outcomes"]["ctr"] |= {"winner": None, "leader": None, "trust": None}
    tiles = content_of(results, 1).facts["tiles"].make("ctr", "ndcg@10")
    assert list(tiles) == ["Best offline, by NDCG@10"]


def test_real_scores_stand_beside_simulated_ones(handmade, open_report):
    folder, real = handmade
    report = open_report(folder)
    section = report.page.locator("#reality")
    for metric, off, said in (("ndcg@10", "+900.0%", "differs"), ("recall@5", "+0.0%", "within")):
        report.choose("metric", metric)
        table, scores = report.table("reality"), real[real["metric"] == metric]
        assert table["knn"]["Simulated is off by"][0] == off
        assert table["oracle"][f"Real {metric}"][0] == "n/a"
        dots = {
            d["candidate"]: d["value"] for d in report.dots("reality") if d["series"] == "Real log"
        }
        assert dots == pytest.approx(dict(scores[["candidate", "value"]].values), rel=1e-5)
        assert said in section.locator("> [data-varied]").inner_text()
    report.choose("metric", "ips")
    assert "The real log gives no score on ips." in section.inner_text()


def test_an_unknown_step_table_or_part_of_the_world_does_not_break_the_page(results, tmp_path):
    gap = results.tables["gap"]
    gap["step"] = gap["step"].replace("dynamics", "new_cause")
    results.tables["novel"] = pd.DataFrame({"metric": [1.5]})
    results.config["world"]["weather"] = {"rain": 0.5}
    text = text_of(results, tmp_path)
    assert "New cause. Allowing for new cause, agreement" in text
    assert "weather rain 0.5" in text


def test_an_older_study_never_passes_off_ndcgs_verdict_as_another_metrics():
    results = upgraded(read_contents(STORED / "study"))
    stored = results.summary["outcomes"]["ctr"]["verdict"]
    verdict = content_of(results, 1).facts["verdict"].make
    assert verdict("ctr", results.summary["headline_metric"]).sentences[:3] == stored
    row = results.tables["agreement"].query("outcome == 'ctr' and metric == 'ips'").iloc[0]
    text = " ".join(verdict("ctr", "ips").sentences)
    assert f"ips picks {results.summary['offline_winners']['ips']}" in text
    assert f"tau {row['kendall_tau']:z.2f}" in text
    assert "ndcg" not in text.lower()


def test_an_older_calibrated_study_gives_no_advice_on_what_its_log_lacked():
    results = read_contents(STORED / "study")
    check = {"statistic": "click rate", "real": 2, "simulated": 2}
    results.config["world"]["fitted"] = {"checks": [check | {"real_low": 1, "real_high": 3}]}
    verdict = content_of(upgraded(results), 1).facts["verdict"].make
    unadvised = [
        o for o in results.summary["outcomes"] if "no advice" in verdict(o, "ips").sentences[0]
    ]
    assert unadvised == ["conversion", "revenue", "session_length", "retention"]


def test_an_older_sweep_has_a_verdict_on_each_metric():
    results = read_contents(STORED / "sweep")
    table = results.tables["agreement"]
    rows = (table["outcome"] == "ctr") & (table["metric"] == "recall@3")
    table.loc[rows, ["kendall_tau", "low", "high"]] = [[0.5, 0.25, 0.75], [-0.2, nan, nan]]
    assert content_of(upgraded(results), 1).facts["verdict"].make("ctr", "recall@3").sentences[
        0
    ] == (
        "The agreement of recall@3 with true CTR, as Kendall's tau, runs from -0.20 in cell 1 "
        "to 0.50 (95% interval 0.25 to 0.75) in cell 0."
    )


def test_attributed_sales_stand_beside_incremental_ones_and_tuning_is_shown(tmp_path):
    results = upgraded(read_contents(STORED / "study"))
    names, worlds = results.tables["candidates"]["candidate"], results.config["replicates"]
    figures = {"attributed": 0.3, "incremental": 0.2, "overstatement": 0.5}
    results.tables["incrementality"] = pd.DataFrame(
        {"replicate": world, "candidate": name, "outcome": outcome}
        | {f"{key}{end}": scale * x for key, x in figures.items() for end in ("", "_low", "_high")}
        for world in range(worlds)
        for name in names
        for outcome, scale in (("conversion", 1), ("revenue", 2))
    )
    results.tables["tuning"] = pd.DataFrame(
        {"replicate": range(worlds), "candidate": names[0], "by": "ips", "chosen": True}
    ).assign(settings='{"factors": 77}', value=0.1, low=0.05, high=0.15)
    shown = {
        table.when["outcome"]: [cell.value for cell in table.rows[0][1:]]
        for table in content_of(results, 1).tables["sales"]
    }
    assert shown["ctr"] == shown["conversion"] == pytest.approx([0.3, 0.2, 0.5])
    assert shown["revenue"] == pytest.approx([0.6, 0.4, 1.0])
    write_report(results, tmp_path)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "Incremental conversions" in page
    assert "factors: 77" in page
