"""The candidates that are worth a real A/B test, and how long a test of just those would take."""

from math import inf, isinf, isnan, nan
from typing import NamedTuple

import numpy as np
import pandas as pd

from recsim_eval.abtest.planning import days_needed, errors_needed
from recsim_eval.core.outcomes import OUTCOMES
from recsim_eval.core.wording import listing, percent
from recsim_eval.studies.findings import Findings
from recsim_eval.studies.scoring import Record

_MOST_TO_TEST = 3


class _Noise(NamedTuple):
    """What the simulated tests show of one outcome's noise, as the median over their arms."""

    variance: float  # of one user's outcome over the whole test, relative to the mean
    after_a_day: float  # how many times larger it is for the first day alone
    visiting: float  # the share of users who visit on an average day


def next_test(findings: Findings, outcome: str, contenders: list[str]) -> Record:
    """`contenders` may each be truly best, and come best first. Users are split equally."""
    control, online = findings.config.control, findings.config.online
    rows = findings.rows("online", outcome)
    truth = rows[rows["source"] == "truth"].groupby("candidate")["value"].mean()
    shortlist = [name for name in contenders if truth[name] > truth[control]][:_MOST_TO_TEST]
    users = days = nan
    if shortlist:
        noise = _noise(findings, outcome)
        wanted = online.target_lift / errors_needed(online.alpha / len(shortlist), online.power)
        users = np.ceil(2 * (len(shortlist) + 1) * noise.variance / wanted**2)
        if online.users_per_day and users > 0:
            shortfall = users * noise.visiting / online.users_per_day
            days = _days(shortfall, noise.after_a_day, online.days, outcome)
    return {
        "shortlist": shortlist,
        "target_lift": online.target_lift,
        "users_needed": users,
        "users_per_day": online.users_per_day,
        "days_needed": days,
        "sentence": _sentence(findings, shortlist, days),
    }


def _noise(findings: Findings, outcome: str) -> _Noise:
    online, keys = findings.config.online, ["replicate", "candidate"]
    tests = findings.rows("online", outcome).query("source == 'abtest'").set_index(keys)
    users = tests["users"].where(tests["users"] > 0)
    in_control = users.xs(findings.config.control, level="candidate")
    detectable = findings.rows("planning", outcome).set_index(keys)["detectable_lift"]
    errors = detectable / errors_needed(online.alpha, online.power)
    first_day = findings.rows("lift_by_day", outcome).query("day == 1").set_index(keys)
    daily = findings.tables["retention"]
    return _Noise(
        _median(errors**2 / (1 / users).add(1 / in_control, level="replicate")),
        _median((_log_width(first_day) / _log_width(tests)) ** 2),
        daily.loc[daily["candidate"] == findings.config.control, "value"].mean(),
    )


def _log_width(lifts: pd.DataFrame) -> pd.Series:
    width: pd.Series = np.log((1 + lifts["lift_high"]) / (1 + lifts["lift_low"]))
    return width


def _median(values: pd.Series) -> float:
    finite = values[np.isfinite(values)]
    return float(finite.median()) if len(finite) else nan


def _days(shortfall: float, after_a_day: float, length: int, outcome: str) -> float:
    """`shortfall` is the lift's variance after `length` days, over the variance that is wanted."""
    if OUTCOMES[outcome].window_days:  # a test of another length measures something else
        return length if shortfall <= 1 else inf
    # Variance is floor + rest / days. Events too rare to measure in one day have next to no floor.
    rest = 1.0 if isnan(after_a_day) or length == 1 else (after_a_day - 1) / (length - 1)
    days = np.arange(1, length + 1)
    variance = shortfall * (1 + np.clip(rest, 0, 1) * (length / days - 1))
    return days_needed(days, np.sqrt(variance), 1)


def _sentence(findings: Findings, shortlist: list[str], days: float) -> str:
    control, online = findings.config.control, findings.config.online
    if not shortlist:
        return f"Nothing leads {control}, so no candidate is worth an A/B test yet."
    start = f"Next, test {listing(shortlist)} against {control}"
    if not online.users_per_day:
        return f"{start}; set online.users_per_day to see for how long."
    if isnan(days):
        return f"{start}; the simulated test is too small or too short to say for how long."
    answer = (
        "more users, not more days" if isinf(days) else f"about {days:.0f} day{'s' * (days > 1)}"
    )
    return (
        f"{start}: at {online.users_per_day:,.0f} users a day, seeing a lift of "
        f"{percent(online.target_lift)} takes {answer}."
    )
