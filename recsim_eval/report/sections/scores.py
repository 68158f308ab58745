"""Each candidate's scores: every metric, trade-offs, tuning, newcomers, and a twin's real log."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd

from recsim_eval.core.outcomes import OUTCOMES
from recsim_eval.report import marks
from recsim_eval.report.cells import (
    LIFT,
    MISSING,
    SHARE,
    Form,
    cells_by,
    figure,
    four_figures,
    number,
    privileged,
    tables_of,
    text,
)
from recsim_eval.report.parts import (
    Chart,
    Choice,
    Content,
    Dataset,
    HtmlCell,
    HtmlTable,
    Varied,
    word,
)
from recsim_eval.report.study import Cells, ScoreColumn, Study
from recsim_eval.studies.means import ESTIMATE, own_interval

_TRADED = ("diversity", "novelty", "coverage")
_BEST_TINT = "#0072B222"
_MOST_SETTINGS = 10  # of each candidate
_METRIC = word("metric")
_REAL, _SIMULATED = "Real log", "Simulated log"


def section(study: Study) -> Content:
    return _reality(study) | _dashboard(study) | _models(study)


def _dashboard(study: Study) -> Content:
    depth = study.headline.partition("@")[2]
    scores = _score_columns(study, study.scores)
    truth = {
        str(name): _column(study, _outcome_title(study, str(name)), rows)
        for name, rows in study.truth.groupby("outcome", sort=False)
    }
    families: dict[str, list[Cells]] = {
        "Overview": _overview(study, truth, scores, depth),
        f"{study.true.capitalize()} outcomes": [column.cell for column in truth.values()],
    }
    for name, metric in study.metrics.items():
        families.setdefault(metric.family, []).append(scores[name].cell)
    tables = [study.by_candidate(cs)._replace(when={"family": f}) for f, cs in families.items()]
    return Content(
        {name: _trade_off(study, f"{name}@{depth}") for name in _TRADED},
        {"dashboard": tables},
        {"family": Choice("Show", {family: family for family in families}, "Overview")},
    )


def _outcome_title(study: Study, outcome: str) -> HtmlCell:
    title = f"{study.true.capitalize()} {study.outcomes[outcome]}"
    unit = "share of users" if OUTCOMES[outcome].window_days else OUTCOMES[outcome].description
    return privileged(title, unit)


def _score_columns(study: Study, scores: pd.DataFrame) -> dict[str, ScoreColumn]:
    return {
        metric.name: _column(study, metric.cell._replace(detail=metric.unit), rows)
        for name, rows in scores.groupby("metric", sort=False)
        for metric in [study.metrics[str(name)]]
    }


def _varying(by: list[str], column: Callable[..., ScoreColumn]) -> Cells:
    """The column that `column` gives for the values of the choices `by`."""
    return lambda candidate: Varied(by, lambda *values: column(*values).cell(candidate))


def _overview(
    study: Study, truth: dict[str, ScoreColumn], scores: dict[str, ScoreColumn], depth: str
) -> list[Cells]:
    """The chosen outcome and metric, then a few others. The headline fills in for a repeat."""

    def unless_chosen(name: str, metric: str) -> ScoreColumn:
        return scores[study.headline if name == metric else name]

    def forecast(metric: str, outcome: str) -> ScoreColumn:
        own = f"recommended:{outcome}"
        return unless_chosen(own if own in scores else "recommended", metric)

    def other(name: str) -> list[Cells]:
        return [_varying(["metric"], partial(unless_chosen, name))] * (name in scores)

    return [
        _varying(["outcome"], truth.__getitem__),
        _varying(["metric"], scores.__getitem__),
        *other(f"recall@{depth}"),
        *[_varying(["metric", "outcome"], forecast)] * ("recommended" in scores),
        *(column for name in _TRADED for column in other(f"{name}@{depth}")),
    ]


def _column(study: Study, title: HtmlCell, rows: pd.DataFrame) -> ScoreColumn:
    cells = cells_by(rows, "candidate", four_figures(rows["value"]))
    scored = (name for name in study.ordinary if cells.get(name, MISSING) is not MISSING)
    rivals = {name: cells[name].value or 0 for name in scored}
    if len(set(rivals.values())) > 1:
        best = (min if "lower is better" in title.tags else max)(rivals.values())
        cells |= {n: cells[n]._replace(tint=_BEST_TINT) for n in rivals if rivals[n] == best}
    for name, worlds in zip(rows["candidate"], rows.get("worlds", ()), strict=False):
        if 0 < worlds < study.worlds:
            detail = ", ".join(filter(None, [cells[name].detail, f"in {worlds} of the worlds"]))
            cells[name] = cells[name]._replace(detail=detail)
    return ScoreColumn(title, cells)


def _trade_off(study: Study, other: str) -> Chart:
    scores = study.plotted_scores
    return Chart(
        f"{other} against {word('metric')}",
        study.intervals,
        marks.scatter(study.candidates, word("metric"), other, 220),
        {
            "x": Dataset(scores, {"metric": "metric"}),
            "y": Dataset(scores[scores["metric"] == other]),
        },
        f"No candidate has both {other} and {word('metric')}.",
        keyed=True,
    )


def _models(study: Study) -> Content:
    builders = {"tuning": _tuning, "cold_start": _cold_start}
    metrics = study.tables["metrics"].set_index("metric")
    judged_per = metrics["judged_per"].get(study.headline)
    return Content(
        tables={name: build(study) for name, build in builders.items() if name in study.tables},
        facts={"judged_per": judged_per, "most_settings": _MOST_SETTINGS},
    )


def _tuning(study: Study) -> list[HtmlTable]:
    tried, keys = study.tables["tuning"], ["candidate", "by", "settings"]
    scores = study.mean(tried, keys).join(tried.groupby(keys)["chosen"].sum(), on=keys)
    groups = scores.groupby(keys[:2], sort=False)
    forms = {key: four_figures(own["value"]) for key, own in groups}
    often = groups["chosen"].rank(method="first", ascending=False) <= _MOST_SETTINGS

    def settings(row: Any) -> HtmlCell:
        pairs = json.loads(row["settings"]).items()
        return HtmlCell(", ".join(f"{key}: {json.dumps(value)}" for key, value in pairs))

    layout = {
        "Candidate": study.candidate,
        "Settings": settings,
        "Tuned by": text("by"),
        "Validation score": lambda row: figure(forms[row["candidate"], row["by"]], *ESTIMATE)(row),
        "Chosen": lambda row: HtmlCell(f"{row['chosen']} of {study.worlds}", value=row["chosen"]),
    }
    return tables_of(scores[often], layout)


def _cold_start(study: Study) -> list[HtmlTable]:
    def column(title: str, rows: pd.DataFrame, form: Form) -> Cells:
        means = study.mean(rows, ["candidate"], within=(0, 1))
        return ScoreColumn(HtmlCell(title), cells_by(means, "candidate", form)).cell

    table, depth = study.tables["cold_start"], study.headline.partition("@")[2]
    columns = []
    for group, rows in table[table["metric"] == f"ndcg@{depth}"].groupby("group", sort=False):
        clicks = rows.groupby("replicate")["clicks"].first().sum() / study.worlds
        title = f"ndcg@{depth}, {str(group).replace('_', ' ')} ({clicks:,.0f} clicks)"
        columns.append(column(title, rows, "{:.3f}".format))
    shares = table[(table["metric"] == f"list_share@{depth}") & (table["group"] == "new_items")]
    if len(shares):
        columns.append(column("New items' share of lists", shares, SHARE))
    return [study.by_candidate(columns)]


def _reality(study: Study) -> Content:
    if "real_offline" not in study.tables:
        return Content()
    real = own_interval(study.table("real_offline"), ["metric", "candidate"], "value")
    real = real.dropna(subset="value")
    simulated = study.scores[study.scores["metric"].isin(real["metric"])]
    both = pd.concat([real.assign(series=_REAL), simulated.assign(series=_SIMULATED)])
    columns = {
        str(metric): _reality_columns(str(metric), rows) for metric, rows in both.groupby("metric")
    }

    def column(index: int, metric: str) -> ScoreColumn:
        return columns.get(metric, _reality_columns(metric, both[:0]))[index]

    table = study.by_candidate([_varying(["metric"], partial(column, i)) for i in range(3)])
    return Content(
        {"reality": _reality_chart(study, both)},
        {"reality": [table]},
        facts={"likeness": Varied(["metric"], partial(_likeness, study))},
    )


def _likeness(study: Study, metric: str) -> tuple[str, bool]:
    """A sentence, and whether it says that the scores differ."""
    if found := study.summary["reality_by_metric"].get(metric):
        return found["sentence"], found["differs"]
    return f"The real log gives no score on {metric}. Choose another metric.", False


def _reality_columns(metric: str, rows: pd.DataFrame) -> list[ScoreColumn]:
    form = four_figures(rows["value"])
    real, simulated = (
        cells_by(rows[rows["series"] == one], "candidate", form) for one in (_REAL, _SIMULATED)
    )
    off = {
        name: number(LIFT, ((simulated.get(name, MISSING).value or 0) - value) / abs(value))
        for name in real
        if (value := real[name].value)
    }
    return [
        ScoreColumn(HtmlCell(f"Real {metric}"), real),
        ScoreColumn(HtmlCell(f"Simulated {metric}"), simulated),
        ScoreColumn(HtmlCell("Simulated is off by"), off),
    ]


def _reality_chart(study: Study, both: pd.DataFrame) -> Chart:
    frame = study.labelled(both).drop(columns="worlds")
    real = frame["value"].where(frame["series"] == _REAL)
    frame["place"] = -real.groupby([frame["metric"], frame["label"]]).transform("max").fillna(0)
    paints = {
        _REAL: {"value": marks.INK},
        _SIMULATED: marks.by_candidate(study.candidates, "color", False),
    }
    x = marks.amount("value", _METRIC, zero=True)
    return Chart(
        f"{_METRIC} on the real log and on the simulated one",
        f"Real scores have 95% intervals over the log's users. Simulated: {study.intervals}",
        marks.layers("rows", {"step": 32}, *marks.paired(x, paints, ".4~r")),
        {"rows": Dataset(frame, {"metric": "metric"})},
        "There is nothing to compare.",
    )
