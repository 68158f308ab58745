"""A simulated A/B test: each assigned user's outcomes, and the test's tables."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd

from recsim_eval.abtest.analysis import MetricAnalysis, retention_curves, stack
from recsim_eval.abtest.decision import decide
from recsim_eval.abtest.experiment import Day, Experiment, OnlineMetric, PerUnit, View
from recsim_eval.abtest.planning import TrueLifts, plan
from recsim_eval.abtest.spec import TestSettings
from recsim_eval.core.activity import Activity
from recsim_eval.core.arrays import Array, Bools, Floats, Ints
from recsim_eval.core.notices import Notice
from recsim_eval.core.outcomes import OUTCOMES, Outcome

Summary = Mapping[str, PerUnit]


def _total(counts: Array) -> Floats:
    total: Floats = counts.sum(axis=0, dtype=float)
    return total


def _days_watched(window: int, days: int) -> int:
    return window if days >= window else 1


def why_unmovable(outcome: Outcome, days: int) -> Notice | None:
    """A window that spans the whole test counts each user's first visit, which no arm causes."""
    window = outcome.window_days
    if not window or _days_watched(window, days) < days:
        return None
    return Notice(
        "test_too_short",
        f"In a {days}-day test it counts first visits, which no arm can affect. Run for more than "
        f"{window} days.",
    )


def per_user(outcome: Outcome, activity: Activity, days: slice = slice(None)) -> PerUnit:
    counts = getattr(activity, outcome.numerator)[days]
    if window := outcome.window_days:
        counts = counts[-_days_watched(window, len(counts)) :].any(axis=0, keepdims=True)
    if outcome.denominator is None:
        return PerUnit.mean_of(_total(counts))
    return PerUnit(_total(counts), _total(getattr(activity, outcome.denominator)[days]))


def before_test(outcome: Outcome, pre_period: Activity) -> PerUnit:
    """What predicts the outcome from before the test."""
    if window := outcome.window_days:  # The number of days with an event says more than yes or no.
        return PerUnit.mean_of(_total(getattr(pre_period, outcome.numerator)[-window:] > 0))
    return per_user(outcome, pre_period)


def day_by_day(outcome: Outcome, activity: Activity) -> Iterator[Day]:
    for day in range(1, len(activity.sessions) + 1):
        alone, so_far = (per_user(outcome, activity, slice(first, day)) for first in (day - 1, 0))
        yield Day(day, View(alone), View(so_far))


def summarise(activity: Activity) -> Summary:
    """Each user's totals for every recorded outcome: all that comparing two forks needs."""
    return {name: per_user(OUTCOMES[name], activity) for name in activity.outcomes}


def outcome_metric(
    name: str, activity: Activity, pre_period: Activity, settings: TestSettings
) -> OnlineMetric:
    outcome = OUTCOMES[name]
    return OnlineMetric(
        name,
        per_user(outcome, activity),
        days=partial(day_by_day, outcome, activity),
        covariate=before_test(outcome, pre_period) if settings.cuped else None,
        cap_quantile=settings.revenue_cap if name == "revenue" else None,
        accumulates=outcome.window_days is None,
        unmovable=why_unmovable(outcome, len(activity.sessions)),
    )


def _traffic(activity: Activity, users_per_day: float | None) -> float:
    """How many times larger the real platform is than the simulated one.

    Daily visitors are set against daily visitors. Multiplying them by the days would count a user
    who returns as a new one, and make every test look shorter than it is.
    """
    simulated = np.count_nonzero(activity.sessions) / len(activity.sessions)
    return float(users_per_day / simulated) if users_per_day and simulated else 1


def analyse_experiment(
    activity: Activity,
    arm: Ints,
    names: Sequence[str],
    control: str,
    pre_period: Activity,
    segments: Mapping[str, Bools],
    settings: TestSettings,
    true_lifts: Mapping[tuple[str, str], float],
    unsure: Collection[tuple[str, str]] = (),
) -> dict[str, pd.DataFrame]:
    """Analyse a test in which user u met the candidate `names[arm[u]]`.

    `segments` must be fixed before the test. `true_lifts`, keyed by (candidate, outcome), is
    privileged, and reaches only the last columns of "planning". So is `unsure`, which holds the
    keys of the true lifts that may be zero.
    """
    experiment = Experiment(arm, names, list(names).index(control), settings.shares(names))
    analyses = {
        name: MetricAnalysis(
            experiment, outcome_metric(name, activity, pre_period, settings), settings
        )
        for name in activity.outcomes
    }
    every = analyses.values()

    def truth(outcome: str) -> TrueLifts:
        keys = [(name, outcome) for name in names]
        lifts = np.array([true_lifts.get(key, np.nan) for key in keys], float)
        return TrueLifts(lifts, np.array([key in unsure for key in keys]))

    traffic = _traffic(activity, settings.users_per_day)
    guardrails = [analyses[name] for name in dict.fromkeys(settings.guardrails)]
    # Everyone is assigned as day 0 ends. Counting from each user's first visit instead would
    # compare users whom the arms had already selected.
    days_watched = np.full(len(arm), len(activity.sessions))
    tables = {
        "online": stack(analysis.results() for analysis in every),
        "decisions": decide(analyses[settings.primary], guardrails),
        "retention": retention_curves(
            experiment, lambda day: activity.sessions[day - 1] > 0, days_watched
        ),
        "lift_by_day": stack(block for analysis in every for block in analysis.by_day()),
        "lift_by_segment": stack(block for each in every for block in each.by_segment(segments)),
        "planning": stack(plan(each, truth(name), traffic) for name, each in analyses.items()),
    }
    renamed = {"arm": "candidate", "metric": "outcome"}
    return {name: table.rename(columns=renamed) for name, table in tables.items()}
