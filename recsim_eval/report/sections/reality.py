"""A twin's simulated scores beside the same candidates' scores on the real log."""

from functools import partial

import pandas as pd

from recsim_eval.report import marks
from recsim_eval.report.cells import LIFT, MISSING, four_figures, number
from recsim_eval.report.parts import Chart, Content, Feed, HtmlCell, Varied, word
from recsim_eval.report.sections.dashboard import ScoreColumn, by_candidate, varying
from recsim_eval.report.study import Study, own_interval
from recsim_eval.studies.reality import compare_with_reality

_METRIC = word("metric")
_REAL, _SIMULATED = "Real log", "Simulated log"


def section(study: Study) -> Content:
    if "real_offline" not in study.tables:
        return Content()
    real = own_interval(study.table("real_offline"), ["metric", "candidate"], "value")
    real = real.dropna(subset="value")
    simulated = study.scores[study.scores["metric"].isin(real["metric"])]
    both = pd.concat([real.assign(series=_REAL), simulated.assign(series=_SIMULATED)])
    columns = {str(metric): _columns(str(metric), rows) for metric, rows in both.groupby("metric")}

    def column(index: int, metric: str) -> ScoreColumn:
        return columns.get(metric, _columns(metric, both[:0]))[index]

    table = by_candidate(study, [varying(["metric"], partial(column, i)) for i in range(3)])
    return Content(
        {"reality": _chart(study, both)},
        {"reality": [table]},
        facts={"likeness": Varied(["metric"], partial(_likeness, study))},
    )


def _likeness(study: Study, metric: str) -> tuple[str, bool]:
    """A sentence, and whether it says that the scores differ."""
    real, simulated = study.tables["real_offline"], study.tables["offline"]
    if found := compare_with_reality(real, simulated, metric, study.ordinary):
        return found["sentence"], found["differs"]
    return f"The real log gives no score on {metric}. Choose another metric.", False


def _columns(metric: str, rows: pd.DataFrame) -> list[ScoreColumn]:
    form = four_figures(rows["value"])
    real, simulated = (
        {
            row["candidate"]: number(form, row["value"], row["low"], row["high"])
            for row in rows[rows["series"] == series].to_dict("records")
        }
        for series in (_REAL, _SIMULATED)
    )
    off = {
        name: number(
            LIFT, ((simulated.get(name, MISSING).value or 0) - cell.value) / abs(cell.value)
        )
        for name, cell in real.items()
        if cell.value
    }
    return [
        ScoreColumn(HtmlCell(f"Real {metric}"), real),
        ScoreColumn(HtmlCell(f"Simulated {metric}"), simulated),
        ScoreColumn(HtmlCell("Simulated is off by"), off),
    ]


def _chart(study: Study, both: pd.DataFrame) -> Chart:
    frame = study.labelled(both).drop(columns="worlds")
    real = frame["value"].where(frame["series"] == _REAL)
    frame["place"] = -real.groupby([frame["metric"], frame["label"]]).transform("max").fillna(0)
    paints = {
        _REAL: {"value": marks.INK},
        _SIMULATED: marks.by_candidate(study.cast, "color", False),
    }
    x = marks.amount("value", _METRIC, zero=True)
    return Chart(
        f"{_METRIC} on the real log and on the simulated one",
        f"Real scores have 95% intervals over the log's users. Simulated: {study.intervals}",
        marks.layers("rows", {"step": 32}, *marks.paired(x, paints, ".4~r")),
        {"rows": Feed(frame, {"metric": "metric"})},
        "There is nothing to compare.",
    )
