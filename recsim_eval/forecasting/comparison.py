"""Forecasts a team's candidates beside their control, with the checks that can withhold each."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from recsim_eval.behaviour.attraction import RewardModel
from recsim_eval.behaviour.click_values import ClickedItems
from recsim_eval.behaviour.visits import VisitModel
from recsim_eval.core.arrays import Floats
from recsim_eval.core.log import Log
from recsim_eval.core.stream import Stream
from recsim_eval.forecasting import checks
from recsim_eval.forecasting.forecaster import Forecast, Forecaster
from recsim_eval.forecasting.held_out import HeldOut
from recsim_eval.forecasting.outcomes import Outcome, click_values, outcomes_of
from recsim_eval.forecasting.queues import Site
from recsim_eval.forecasting.rankings import Candidate, Production, Rankings, by_content, ranked
from recsim_eval.forecasting.recommended import ERROR_OF_REACTING
from recsim_eval.forecasting.response import Response
from recsim_eval.results.verdict import Check, overruling

# Relative, for a candidate whose own knowledge the held-out rows cannot test.
_ERROR_OF_UNTESTED = 0.15


class Question(NamedTuple):
    """What is asked of one log."""

    log: Log
    first_slate: int  # of the held-out part
    examination: Floats
    candidates: Mapping[str, Candidate]
    control: str
    outcomes: tuple[str, ...]
    days: float
    shown_leave: bool = False
    has_slates: bool = True  # if not, each row is an impression at the top of an assumed slate
    reacting: Collection[str] = ()
    leaked: Mapping[str, str] = {}  # those known to have been trained on held-out rows, and how
    fixed: Collection[str] = ()  # lists from a file, whose training nobody here has seen
    overrule: Collection[str] = ()


@dataclass
class Comparison:
    """Its mappings leave out a candidate that could not be forecast at all."""

    question: Question
    checks: list[Check] = field(default_factory=list)
    outcomes: dict[str, dict[str, Outcome]] = field(default_factory=dict)
    forecasts: dict[str, Forecast] = field(default_factory=dict)
    fitted: tuple[Forecaster, Response] | None = None
    untested: set[str] = field(default_factory=set)  # forecast from the behaviour model alone
    without_clicked: set[str] = field(default_factory=set)  # on a site that shows those again

    def failures(self, name: str) -> list[Check]:
        """A lift fails with its control."""
        subjects = name, self.question.control
        return [check for check in self.checks if any(map(check.withholds, subjects))]

    def add(self, *found: Check) -> None:
        self.checks += overruling(found, self.question.overrule)

    def has_lift(self, name: str) -> bool:
        """A candidate that is only untested has one, with a wide interval, but gets no advice."""
        failed = self.failures(name)
        excused = [x.name == "trained_on_held_out" and x.subject in self.untested for x in failed]
        return all(excused) and {name, self.question.control} <= self.outcomes.keys()


def compare(question: Question, tick: Callable[[float], None] = lambda share: None) -> Comparison:
    """`tick` is told the share of the work that is done."""
    log, first, found = question.log, question.first_slate, Comparison(question)
    enough, early = checks.enough_clicks(log, first), np.searchsorted(log.clicks.slate, first)
    if not 0 < early < len(log.clicks.slate):  # there is then nothing to overrule
        found.checks.append(enough)
        return found
    found.add(enough)
    if found.failures(""):
        return found
    forecaster, items = _fit_behaviour(question, tick)
    served = {
        name: forecaster.as_served(one) if isinstance(one, Rankings) else one
        for name, one in question.candidates.items()
    }
    orders = {name: order for name, one in served.items() if (order := ranked(one)) is not None}
    signs = _signs_of_leaks(found, forecaster, orders)
    tick(0.6)
    believed = "trained_on_held_out" in question.overrule
    while True:
        left_out = found.untested if believed else signs
        tested = [name for name in by_content(orders) if name not in left_out]
        response = forecaster.respond([orders[name] for name in tested])
        found.forecasts = _forecasts(forecaster, response, served, question.control, tick)
        # One leak distorts every forecast, so the worst is left out and the rest are fitted again.
        fitted = zip(tested, response.coefficients[response.of_candidates][1:], strict=True)
        suspects = (set(question.fixed) & found.forecasts.keys()) - signs.keys()
        weights = {name: weight for name, weight in fitted if name in suspects}
        if not (worst := checks.knows_too_much(weights, found.forecasts, question.control)):
            break
        signs |= worst

    found.fitted = forecaster, response
    found.add(checks.model_fits(response))
    if log.weight is not None:
        found.add(checks.histories_are_whole(forecaster.held_out))
    if question.has_slates and log.missing & {"slate", "rank", "time"} == {"slate", "rank"}:
        found.add(checks.slates_are_known(forecaster.held_out))
    testable = {name for name in question.fixed if name in orders}
    _check_candidates(found, forecaster, served, dict.fromkeys(testable) | signs)

    values = click_values(log, items, question.outcomes)
    retention = "retention" in question.outcomes and forecaster.site.returning
    for name, forecast in found.forecasts.items():
        untested = _ERROR_OF_UNTESTED * (name in found.untested)
        own = float(np.hypot(untested, ERROR_OF_REACTING * (name in question.reacting)))
        precision = response.precision
        found.outcomes[name] = outcomes_of(forecaster, forecast, precision, values, retention, own)
    return found


def _fit_behaviour(
    question: Question, tick: Callable[[float], None]
) -> tuple[Forecaster, ClickedItems]:
    """All that can be learnt without a candidate."""
    log, first, stream = question.log, question.first_slate, Stream.from_seed(0)
    model = RewardModel(log, first, question.examination, stream, not question.has_slates)
    tick(0.1)
    held_out = HeldOut(log, first, question.examination, model, stream.child("forecast"))
    tick(0.5)
    items = ClickedItems(log, model)
    visits = VisitModel(log, items, question.days)
    returning = question.has_slates and "user" not in log.missing and not visits.lacks
    site = Site.of(held_out, returning, question.shown_leave)
    if not question.has_slates:
        site = site._replace(filled=np.ones(len(question.examination)))
    return Forecaster(site, visits, question.days), items


def _check_candidates(
    found: Comparison,
    forecaster: Forecaster,
    candidates: Mapping[str, Candidate],
    leaks: Mapping[str, str | None],
) -> None:
    """`leaks` has the sign of a leak, or None, for each candidate that was searched for one."""
    question, held_out = found.question, forecaster.held_out
    days_left = checks.days_left(held_out)
    for name, one in candidates.items():
        if name in leaks:
            found.add(checks.trained_before(name, leaks[name]))
        if name not in found.forecasts:
            found.checks.append(checks.nothing_to_show(name))
            continue
        if not isinstance(one, Production):
            found.add(checks.has_support(name, found.forecasts[name], held_out))
        if isinstance(one, Rankings) and question.has_slates:
            found.add(checks.lists_last(name, one, forecaster, days_left))
            if name in question.fixed and checks.lacks_clicked_items(one, held_out):
                found.without_clicked.add(name)


def _signs_of_leaks(
    found: Comparison, forecaster: Forecaster, orders: Mapping[str, Rankings]
) -> dict[str, str]:
    question, signs = found.question, dict(found.question.leaked)
    if unseen := [name for name in orders if name in question.fixed]:
        leaks = checks.Leaks(forecaster.respond([]))
        for name, heights in zip(unseen, leaks.heights([orders[x] for x in unseen]), strict=True):
            if sign := orders[name].user is not None and leaks.missing_clicks(heights):
                found.untested.add(name)
            # With no slates, a trend in what is picked would pass for foresight.
            if sign := sign or (question.has_slates and leaks.foresight(heights)):
                signs[name] = sign
    return signs


def _forecasts(
    forecaster: Forecaster,
    response: Response,
    candidates: Mapping[str, Candidate],
    control: str,
    tick: Callable[[float], None],
) -> dict[str, Forecast]:
    """A user with no list meets the control or, if that has none either, production."""
    base = forecaster.forecast(response, candidates[control])
    if base is not None and base.without_list and forecaster.site.returning:
        production = forecaster.forecast(response, Production())
        base = forecaster.forecast(response, candidates[control], production)
    found = {}
    for done, (name, one) in enumerate(candidates.items()):
        tick(0.7 + 0.3 * done / len(candidates))
        found[name] = base if name == control else forecaster.forecast(response, one, base)
    return {name: forecast for name, forecast in found.items() if forecast is not None}
