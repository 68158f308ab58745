"""Means over a study's worlds, with intervals that allow for how the worlds differ."""

from collections.abc import Mapping, Sequence
from math import hypot, inf, nan

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from recsim_eval.core.arrays import Floats
from recsim_eval.core.estimate import Z_95, Estimate, mean_estimate
from recsim_eval.core.outcomes import OUTCOMES
from recsim_eval.offline.registry import METRICS
from recsim_eval.ope.estimators import ESTIMATORS

ESTIMATE = ["value", "low", "high"]
LIFT = ["lift", "lift_low", "lift_high"]

_SHARE_OF_WORLDS_NEEDED = 0.9


def over_replicates(values: Floats, least: float = -np.inf, most: float = np.inf) -> Estimate:
    """The mean over the replicates in which it is defined."""
    return mean_estimate(values[~np.isnan(values)]).within(least, most)


def over_worlds(
    values: Floats,
    margins: Floats,
    *,
    per: Floats | None = None,
    draws: bool = False,
    form_error: float = 0,
    comparisons: int = 1,
) -> Estimate:
    """The mean of values that each have a 95% margin of their own, or its share of `per`.

    A few worlds can agree by luck, so the interval is never narrower than those margins allow.
    If the worlds are `draws` of one real world, more of them do not make that world better known,
    so it is a prediction interval, for one more draw. `form_error` is a standard error that all
    the worlds share, and `comparisons` widens the interval as Bonferroni does.

    >>> over_worlds(np.full(4, 5.0), np.full(4, 12.0))
    Estimate(value=5.0, low=-1.0, high=11.0)
    """
    value, margin = map(float, _mean_and_margin(values, margins, 1 if per is None else per, draws))
    freedom = np.count_nonzero(~np.isnan(values)) - 1
    usual, strict = stdtrit(freedom or inf, [0.975, 1 - 0.025 / comparisons])
    margin = hypot(margin, Z_95 * form_error) * float(strict / usual)
    return Estimate(value, value - margin, value + margin)


@np.errstate(divide="ignore", invalid="ignore")
def _mean_and_margin(
    values: Floats, margins: Floats, per: Floats | float, draws: bool
) -> tuple[Floats, Floats]:
    """Worlds lie along the last axis. A ratio's error is the delta method's."""
    known = ~np.isnan(values)
    n, base = known.sum(-1), np.where(known, per, 0)
    total = np.where(base.sum(-1) != 0, base.sum(-1), nan)
    mean = np.nansum(values, -1) / total
    squares = np.nansum((values - np.expand_dims(mean, -1) * base) ** 2, -1)
    between = stdtrit(n - 1, 0.975) * np.sqrt(squares * n / (n - 1) * (n + 1 if draws else 1))
    bounded = known & np.isfinite(margins)
    within = np.sqrt(np.where(bounded, margins**2, 0).sum(-1) / bounded.sum(-1) * n)
    return mean, np.fmax(between, within) / np.abs(total)


def own_interval(table: pd.DataFrame, keys: Sequence[str], column: str) -> pd.DataFrame:
    """A column as `value`, with the interval that the table gives for it, if any."""
    prefix = f"{column}_" if f"{column}_low" in table else ""
    bounds = {end: table.get(f"{prefix}{end}", np.nan) for end in ("low", "high")}
    return table[list(keys)].assign(value=table[column], **bounds)


def mean_rows(
    table: pd.DataFrame,
    keys: Sequence[str],
    column: str,
    draws: bool,
    within: tuple[float, float] = (-inf, inf),
) -> pd.DataFrame:
    """`over_worlds` for each key: `value`, `low`, `high`, and the `worlds` that give a value.

    Each side of an interval is set by itself, since the worlds' own are often lopsided.
    """
    own = own_interval(table, keys, column)
    groups = own.groupby(list(keys), sort=False)
    world = groups.cumcount().to_numpy()
    values, lows, highs = grid = np.full((3, len(groups), world.max(initial=0) + 1), nan)
    grid[:, groups.ngroup().to_numpy(), world] = own[ESTIMATE].to_numpy(float).T
    mean, below = _mean_and_margin(values, values - lows, 1, draws)
    above = _mean_and_margin(values, highs - values, 1, draws)[1]
    worlds = groups["value"].count()
    ends = {"low": np.clip(mean - below, *within), "high": np.clip(mean + above, *within)}
    return pd.DataFrame({"value": mean, **ends, "worlds": worlds}, worlds.index).reset_index()


def mean_lifts(table: pd.DataFrame, keys: Sequence[str], draws: bool) -> pd.DataFrame:
    """As `mean_rows` of `lift`, but with no value where the events are too few to bound it.

    A lift is `rough` if it rests on few events, in at least half of its worlds.
    """
    bounded = table[LIFT].abs().lt(inf).all(axis=1)
    lifts = mean_rows(
        table.assign(lift=table["lift"].where(bounded)), keys, "lift", draws, (-1, inf)
    )
    # The worlds with no lift are those with the fewest events, so the rest are no fair sample.
    lacking = lifts.pop("worlds") < _SHARE_OF_WORLDS_NEEDED * table["replicate"].nunique()
    lifts.loc[lacking, ESTIMATE] = nan
    few_events = table.assign(few=has_code(table["warning_codes"], "few_events"))
    return lifts.assign(rough=few_events.groupby(list(keys), sort=False)["few"].mean().array >= 0.5)


def has_code(warning_codes: pd.Series, code: str) -> pd.Series:
    return warning_codes.fillna("").map(lambda codes: code in codes.split()).astype(bool)


def means_table(
    tables: Mapping[str, pd.DataFrame], draws: bool, form_errors: Mapping[str, float]
) -> pd.DataFrame:
    """Each candidate's scores, outcomes and lifts, as the terminal and the report show them."""
    keys = ["source", "measure", "candidate"]
    offline = tables["offline"].rename(columns={"metric": "measure"}).assign(source="offline")
    online = tables["online"]
    if "other_assumption" in tables:
        other = tables["other_assumption"].assign(source="other_assumption")
        online = pd.concat([online, other], ignore_index=True)
    online = online.rename(columns={"outcome": "measure"})
    lifts = _with_form_error(mean_lifts(online, keys, draws), form_errors)
    lifts = lifts.rename(columns=dict(zip(ESTIMATE, LIFT, strict=True)))
    parts = (
        mean_rows(offline, keys, "value", draws).assign(rough=False),
        mean_rows(online, keys, "value", draws).merge(lifts, on=keys),
    )
    means = pd.concat(parts, ignore_index=True)
    least, most = np.transpose(list(map(_possible, means["source"], means["measure"])))
    means = means.assign(low=means["low"].clip(least), high=means["high"].clip(None, most))
    return means[[*keys, *ESTIMATE, *LIFT, "worlds", "rough"]]


def _with_form_error(lifts: pd.DataFrame, errors: Mapping[str, float]) -> pd.DataFrame:
    """A lift that is exactly 0 in every world, as the control's is, stays so."""
    value, low, high = (lifts[column] for column in ESTIMATE)
    error = lifts["measure"].map(lambda name: errors.get(name, 0.0)) * ((low != 0) | (high != 0))
    margin = Z_95 * error * (1 + value)
    low, high = value - np.hypot(value - low, margin), value + np.hypot(high - value, margin)
    return lifts.assign(low=low.clip(lower=-1), high=high)


def _possible(source: str, measure: str) -> tuple[float, float]:
    """The values that a metric or an outcome can take."""
    if source != "offline":
        return 0, OUTCOMES[measure].most
    if metric := METRICS.get(measure.partition("@")[0]):
        return metric.bounds
    return (0 if measure.partition(":")[0] in ESTIMATORS else -inf), inf
