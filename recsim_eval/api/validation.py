"""Checking offline metrics against past A/B tests, from Python."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from recsim_eval.core.errors import InputError
from recsim_eval.core.files import write_file
from recsim_eval.core.notices import collecting, warn
from recsim_eval.readers.options import as_list, check_where
from recsim_eval.readers.table import Source
from recsim_eval.results.base import BaseResult
from recsim_eval.results.contents import Contents, gather
from recsim_eval.results.folder import paths_in
from recsim_eval.results.verdict import Verdict, check_overruled
from recsim_eval.validation import CHECKS, forecast_files, tables
from recsim_eval.validation.history import PastTests
from recsim_eval.validation.judgement import cautions, judge
from recsim_eval.validation.sheet import Deltas, Names, choose_columns, read_deltas, read_past_tests


class ValidationResult(BaseResult):
    """What past tests say of each offline metric.

    The tables are `agreement`, `predictions`, `rules`, `comparisons`, `treatments`, `curves` and,
    from forecast files, `forecasts`. `summary["verdict"]` has the sentences on each outcome.
    """

    _optional = ("forecasts",)

    def _headline(self) -> pd.DataFrame:
        shown = ["metric", "outcome", "tests", "verdict", *tables.with_ends("correlation")]
        return self["agreement"][shown].round(2)

    def _write_report(self, contents: Contents, folder: Path) -> None:
        from recsim_eval.report.validation import validation_page

        page = validation_page(_upgraded(contents), contents.summary)
        write_file(folder / "report.html", page.encode())


def _upgraded(contents: Contents) -> dict[str, pd.DataFrame]:
    """The first saved folders have no `curves`, and counted wins even with no errors."""
    saved, counted = contents.tables, ["wins_kept", "wins_missed", "losses_avoided"]
    rules = saved["rules"]
    known = ~rules["outcome"].isin(contents.summary["without_errors"])
    return {
        "curves": saved["treatments"][:0].assign(lift_low=0.0, lift_high=0.0),
        **saved,
        "rules": rules.assign(**{name: rules[name].where(known) for name in counted}),
    }


def validate(
    data: Source | Sequence[Source],
    *,
    offline: Names = (),
    online: Names = (),
    se: Mapping[str, str] | None = None,
    interval: Mapping[str, Names] | None = None,
    p_value: Mapping[str, str] | None = None,
    test: str | None = None,
    lower_is_better: Names = (),
    predict: Mapping[str, Deltas] | None = None,
    overrule: Names = (),
) -> ValidationResult:
    """Say which offline metrics have predicted the lifts of past A/B tests.

    `data` is a file or DataFrame with a row for each treatment. `offline` and `online` name its
    columns of deltas and of lifts, both against the control. `se`, `interval` (the low and the high
    end, at 95%) or `p_value` maps an online column to the columns of its noise. Rows with the same
    value in `test` share a control. `predict` maps an offline column to new deltas, and `overrule`
    names the checks that may fail without withholding a verdict.

    With no columns named, `data` is one or more of the `forecast.csv` files that `forecast` writes,
    with each test's result filled in.

    >>> sheet = pd.DataFrame({"ndcg": [-2, -1, 0, 1, 2, 3], "ctr": [-4, -1, -1, 3, 3, 7], "se": 1})
    >>> found = validate(sheet, offline="ndcg", online="ctr", se={"ctr": "se"})
    >>> found.summary["verdict"]["ctr"][0]
    'ndcg predicts ctr.'
    """
    overruled = check_overruled(overrule, CHECKS)
    sources, noise = forecast_files.as_sources(data), (se or {}, interval or {}, p_value or {})
    of_a_sheet = offline, online, *noise, test, lower_is_better
    forecasts = None
    if not any(map(as_list, of_a_sheet)):
        with collecting() as notices:
            rows = forecast_files.read_forecast_files(sources)
        past = forecast_files.as_past_tests(rows, notices)
        forecasts = forecast_files.forecast_table(rows)
    elif len(sources) == 1:
        past = read_past_tests(sources[0], choose_columns(*of_a_sheet))
    else:
        raise InputError(
            "Give one sheet of past tests, or several forecast files with no columns named."
        )
    check_where()
    contents = _contents(past, read_deltas(past, predict or {}), overruled, forecasts)
    result = ValidationResult(contents, paths_in(sources))
    for notice in result.warnings:
        warn(notice.code, notice)
    return result


def _contents(
    past: PastTests,
    asked: Mapping[str, list[float]],
    overrule: Sequence[str],
    forecasts: pd.DataFrame | None,
) -> Contents:
    judged, checks = judge(past, overrule)
    notices = cautions(past, judged, checks, asked)
    frames = {
        "agreement": tables.agreement_table(judged, notices),
        "predictions": tables.prediction_table(past, judged, asked),
        "rules": tables.rule_table(past, judged),
        "comparisons": tables.comparison_table(past, judged),
        "treatments": tables.treatment_table(past, judged),
        "curves": tables.curve_table(past, judged),
    }
    sentences = {
        outcome: tables.verdict_on(outcome, past, judged, frames["comparisons"], frames["rules"])
        for outcome in past.online
    }
    if forecasts is not None:
        frames["forecasts"] = forecasts
        for outcome, scores in zip(past.online, forecasts.itertuples(), strict=True):
            sentences[outcome][:0] = forecast_files.forecast_sentences(scores)
    verdict = Verdict((), {pair.name: pair.standing for pair in judged}, checks)
    columns = past.offline | past.online
    summary = {
        "source": past.label,
        **verdict.summary((notice for found in notices for notice in found), past.notes),
        "verdict": sentences,
        "in_percent": [name for name, column in columns.items() if column.percent],
        "lower_is_better": [name for name, column in columns.items() if column.direction < 0],
        "without_errors": [name for name in past.online if columns[name].errors is None],
    }
    return gather("validation", frames, summary)
