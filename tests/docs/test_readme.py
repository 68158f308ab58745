"""The README's figures are those that the experiments found, and its example is real output."""

import re

import pytest

import recsim_eval
from tests.conftest import ROOT
from tests.docs.snippets import run_page

README = (ROOT / "README.md").read_text("utf-8")
NUMBER = re.compile(r"[−+-]?\d+(?:\.\d+)?%?")
# For each experiment that the README quotes, where its result holds those figures, in their order.
SOURCES = {
    "forecast_arena": [
        r"orders the candidates.*tau is (.+?\))",
        r"\| NDCG@10 \| (.+?) \|",
        r"the mean error is (\S+)",
        r"Its intervals hold.*\((\d+%)\)",
        r"gets the sign right.*\((\d+%)\)",
        r"\| NDCG@10 \|.*\((\d+%)\)",
        r"against `production` \|.+?\| (\S+)",
    ],
    "reality_check": [r"\| the twin \| (.+?) \|", r"\| plain NDCG \| (\S+)"],
    "twin_on_matrix": [
        r"A twin orders them.*tau is (.+?\))",
        r"Its intervals hold.* ([\d.]+%)",
        r"\*\*mean\*\* \| \S+ \| (\S+)",
        r"(?s)Five close candidates.*?\*\*mean\*\* \| (\S+ \| \S+)",
    ],
}
ROWS = re.findall(r"^\|[^|]*\(experiments/(\w+)/README.md\)[^|]*\|(.*)", README, re.MULTILINE)


@pytest.mark.parametrize("name", sorted({*SOURCES, *dict(ROWS)}))
def test_each_headline_figure_is_its_experiments_result(name):
    quoted = " ".join(cells for experiment, cells in ROWS if experiment == name)
    page = (ROOT / "experiments" / name / "README.md").read_text("utf-8")
    result = page.partition("<!-- result:")[2].partition("<!-- end of result")[0]
    found = " ".join(re.search(pattern, result)[1] for pattern in SOURCES[name])
    assert NUMBER.findall(quoted) == NUMBER.findall(found)


@pytest.mark.filterwarnings("ignore::recsim_eval.DataWarning")
def test_the_tutorial_runs_and_gives_the_forecast_in_the_readme(cli, tmp_path, monkeypatch):
    run_page(ROOT / "docs/tutorial.md", cli, tmp_path, monkeypatch)
    table = recsim_eval.load("forecast").forecast.query("outcome == 'ctr' and advice != 'control'")
    table = table.set_index("candidate")
    rows = re.findall(r"^(\w+) +(test|skip|cannot tell) +(.*%)", README, re.MULTILINE)
    tested = {name: advice == "test" for name, advice, _ in rows}
    assert tested == (table["advice"] == "test").to_dict()
    for name, _, cells in rows:
        shown = [float(cell.rstrip("%")) / 100 for cell in NUMBER.findall(cells)]
        made = table.loc[name, ["lift", "low", "high", "chance_better", "ndcg_lift"]]
        # Other processors round differently, and the fits carry that a little way.
        assert shown == pytest.approx(made.tolist(), abs=0.02), name
