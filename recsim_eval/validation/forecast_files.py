"""Past forecasts' files, once their tests' results are filled in: read, and scored."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recsim_eval.core.arrays import Floats
from recsim_eval.core.errors import InputError
from recsim_eval.core.estimate import Z_95
from recsim_eval.core.notices import Notice, warn
from recsim_eval.core.wording import from_cell, listing
from recsim_eval.readers.options import as_list
from recsim_eval.readers.table import Source
from recsim_eval.validation.cells import Typed, read_typed
from recsim_eval.validation.history import Changes, PastTests

_NAMES = ("candidate", "outcome")
_FORECASTS = ("lift", "uncorrected_lift", "low", "high", "ndcg_lift")
_RESULTS = ("observed", "observed_se")
_OPTIONAL = ("uncorrected_lift", "low", "high", "ndcg_lift")
# With no % sign, a value this large was more likely typed as a percentage than as a fraction.
_LARGEST_FRACTION = {"observed": 1.0, "observed_se": 0.2}
_NOT_A_FORECAST = (
    "It was read as a file that `forecast` wrote. A sheet of your own needs --offline and --online."
)


def read_forecast_files(sources: Source | Iterable[Source]) -> pd.DataFrame:
    """A row for each candidate and outcome whose `observed` lift is filled in.

    Each source is one test: a file, the folder that holds it, or a DataFrame. The columns are
    `test`, `row` (its place in the file), `candidate`, `outcome`, `lift`, `uncorrected_lift`,
    `low`, `high`, `ndcg_lift`, `observed` and `observed_se`. Lifts are fractions, and a forecast
    that was withheld is NaN.
    """
    named = _by_name(as_sources(sources))
    tests = {name: _read_one(name, source) for name, source in named.items()}
    advice = "Fill in observed and observed_se with the A/B test's relative lift, such as 3%"
    if not (filled := [rows for rows in tests.values() if len(rows)]):
        where = next(iter(tests)) if len(tests) == 1 else "any of the forecast files"
        raise InputError(f"No row of {where} has a result. {advice}, and its standard error.")
    for name in (name for name, rows in tests.items() if rows.empty):
        warn("no_results", f"{name} has no result yet, and is left out. {advice}.")
    return pd.concat(filled, ignore_index=True)


def as_sources(given: Source | Iterable[Source]) -> list[Source]:
    return [given] if isinstance(given, pd.DataFrame) else as_list(given)


def _by_name(sources: list[Source]) -> dict[str, Source]:
    if not sources:
        raise InputError("Name at least one forecast.csv.")
    named: dict[str, Source] = {}
    seen: set[Path] = set()
    for number, source in enumerate(sources, 1):
        if not isinstance(source, str | os.PathLike):
            named[f"DataFrame {number}"] = source
            continue
        path = Path(source) / "forecast.csv" if Path(source).is_dir() else Path(source)
        if path.resolve() in seen:
            raise InputError(f"{path} is given twice. Each file is one test: keep one.")
        seen.add(path.resolve())
        named[str(path)] = path
    return named


def _read_one(name: str, source: Source) -> pd.DataFrame:
    headers = [*_NAMES, *_FORECASTS, *_RESULTS]
    try:
        table, typed = read_typed(source, headers, texts=_NAMES, optional=_OPTIONAL, label=name)
        observed, error = (_fractions(typed[header]) for header in _RESULTS)
        # The control's own row may have been filled in with a lift of 0.
        filled = ~np.isnan(observed) & ~((observed == 0) & ~(error > 0))
        typed["observed_se"].refuse(
            filled & ~(error > 0),
            ", but must be above 0. Give the lift's standard error, which is the width of its 95% "
            "interval divided by 3.92, or leave observed blank.",
        )
        typed["observed"].refuse(np.isnan(observed) & (error > 0), ", but has a standard error.")
        forecasts = {
            header: typed[header].numbers().values if header in typed else np.nan
            for header in _FORECASTS
        }
    except InputError as problem:  # Every such file has the same name, so give its folder too.
        hint = f" {_NOT_A_FORECAST}" * ("has no column" in str(problem))
        raise InputError(_with_folder(str(problem), name) + hint) from None
    rows = pd.DataFrame(
        {
            "test": name,
            "row": [_with_folder(table.where(row), name) for row in range(len(observed))],
            **{header: table.frame[header].map(from_cell) for header in _NAMES},
            **forecasts,
            "observed": observed,
            "observed_se": error,
        }
    )
    if "uncorrected_lift" not in typed:
        rows["uncorrected_lift"] = rows["lift"]
    rows = rows.iloc[np.flatnonzero(filled)]
    if len(again := rows[rows.duplicated(list(_NAMES))]):
        place, candidate, outcome = again[["row", *_NAMES]].iloc[0]
        raise InputError(
            f'{place}: this is a second result for "{candidate}" on {outcome}. Each file is one '
            "test, so keep one, or put the other in a file of its own."
        )
    return pd.DataFrame(rows)


def _fractions(column: Typed) -> Floats:
    """Each cell by itself, since a file's cells may be filled in at different times."""
    marked = column.has("%")
    percents, plain = (column.blanked(rows).numbers().values for rows in (~marked, marked))
    column.refuse(
        np.abs(plain) >= _LARGEST_FRACTION[column.header],
        ", which is very large for a fraction. Write it with a % sign, as in 3%.",
    )
    return np.where(marked, percents, plain)


def _with_folder(text: str, name: str) -> str:
    file = Path(name).name
    return name + text.removeprefix(file) if text.startswith(file) else text


def as_past_tests(rows: pd.DataFrame, notices: Sequence[Notice]) -> PastTests:
    """The forecast and NDCG as two offline metrics. Each row has a lift in one outcome only.

    The forecast is the uncorrected one, since a correction may have used the result itself.
    """
    test, names = pd.factorize(rows["test"])
    offline = {"forecast": rows["uncorrected_lift"], "ndcg": rows["ndcg_lift"]}
    observed, errors = (rows[header].to_numpy(float) for header in _RESULTS)
    return PastTests(
        listing(list(names), most=2),
        rows["row"].tolist(),
        test,
        rows["test"].tolist(),
        {name: Changes(lifts.to_numpy(float), percent=True) for name, lifts in offline.items()},
        {
            outcome: Changes(
                np.where(rows["outcome"] == outcome, observed, np.nan), percent=True, errors=errors
            )
            for outcome in rows["outcome"].unique()
        },
        [],
        tuple(notices),
    )


def forecast_table(rows: pd.DataFrame) -> pd.DataFrame:
    """How far the forecasts were from the results in each outcome. It needs no number of tests."""
    records = (
        {"outcome": outcome, **_scores(own[own["uncorrected_lift"].notna()])}
        for outcome, own in rows.groupby("outcome", sort=False)
    )
    return pd.DataFrame(records)


def _scores(rows: pd.DataFrame) -> dict[str, float]:
    observed, miss = rows["observed"], rows["observed"] - rows["uncorrected_lift"]
    # The interval of a corrected forecast may have been moved towards this very result.
    has_interval = rows["low"].notna() & np.isclose(rows["lift"], rows["uncorrected_lift"])
    reach = np.where(miss > 0, rows["high"] - rows["lift"], rows["lift"] - rows["low"])
    held = miss.abs() <= np.hypot(reach, Z_95 * rows["observed_se"])
    return {
        "tests": rows["test"].nunique(),
        "treatments": len(rows),
        "mean_error": miss.abs().mean(),
        "error_of_no_change": observed.abs().mean(),
        "error_of_noise": rows["observed_se"].mean() * np.sqrt(2 / np.pi),
        "right_sign": (rows["uncorrected_lift"] * observed > 0).sum(),
        "ndcg_right_sign": (rows["ndcg_lift"] * observed > 0).sum(),
        "intervals": has_interval.sum(),
        "intervals_held": (has_interval & held).sum(),
    }


def forecast_sentences(scores: Any) -> list[str]:
    """From a row of `forecast_table`."""
    if not (n := scores.treatments):
        return []
    held = (
        f" Allowing for the tests' noise, {scores.intervals_held} of its {scores.intervals} "
        "intervals held the result."
    )
    return [
        f"The forecast of {scores.outcome} missed the observed lift by "
        f"{100 * scores.mean_error:.1f} points on average, over {n} candidate{'s' * (n > 1)}. "
        f"Forecasting no change would have missed by {100 * scores.error_of_no_change:.1f}, and "
        f"the tests' own noise explains {100 * scores.error_of_noise:.1f}.",
        f"It had the right sign for {scores.right_sign} of {n}, and NDCG for "
        f"{scores.ndcg_right_sign}.{held * bool(scores.intervals)}",
    ]
