"""`recommended` in a study: the forecast of each candidate, in the form of an estimator's row."""

from collections.abc import Mapping
from math import hypot, inf, isfinite, nan
from typing import NamedTuple

import numpy as np

from recsim_eval.core.arrays import Ints
from recsim_eval.core.estimate import Z_95, Estimate
from recsim_eval.core.log import Log
from recsim_eval.core.notices import Notice
from recsim_eval.core.protocols import Model
from recsim_eval.core.replay import Replay
from recsim_eval.core.requests import RequestModel, Requests, reacts
from recsim_eval.forecasting import checks
from recsim_eval.forecasting.forecaster import Forecast, Forecaster
from recsim_eval.forecasting.held_out import HeldOut
from recsim_eval.forecasting.outcomes import Outcome, click_values, outcomes_of
from recsim_eval.forecasting.queues import Site
from recsim_eval.forecasting.rankings import Rankings, by_content
from recsim_eval.ope.comparison import lift
from recsim_eval.ope.diagnostics import FEW_CLICKS, FewMatches, PolicyEstimate, cannot_answer
from recsim_eval.ope.evaluated import EvaluatedRows
from recsim_eval.ope.evaluator import Estimates, OffPolicyEvaluator
from recsim_eval.ope.spec import metric_name
from recsim_eval.results.verdict import Check

# Relative errors that the log cannot check.
ERROR_OF_REACTING, _ERROR_OF_REFITS = 0.15, 0.1
REACTS = Notice(
    "reacting_model",
    "This model reacts to clicks, which the forecast allows for only as far as one step of the log "
    "shows it.",
)
_REFITTED = Notice(
    "refitted_online",
    "This forecasts the model as it was fitted. What it learns from refits during the test is not "
    "in the log.",
)
_NOTHING_SHOWN = cannot_answer(": this policy has nothing left to show its users.")


class _Frozen:
    """A model that reacts, kept to the rankings that it had when it was fitted."""

    reacts = False

    def __init__(self, model: RequestModel) -> None:
        self._model = model

    def recommend(self, requests: Requests, k: int) -> Ints:
        return self._model.recommend(requests, k)

    def next_requests(self, users: Ints) -> Requests:
        return self._model.next_requests(users)


class _Entrant(NamedTuple):
    one_step: Estimates
    rankings: Rankings | None
    gain: Estimate | None  # of a model that reacts, in one step, over its frozen rankings
    privileged: bool


class Recommended:
    """Estimates each model in one step as it is added, and then forecasts them all together.

    Args:
        days: The length of the test.
        refitted: Whether models are refitted during it.
    """

    def __init__(self, evaluator: OffPolicyEvaluator, days: float, refitted: bool = False) -> None:
        self._evaluator, self._days, self._refitted = evaluator, days, refitted
        self._entrants: dict[str, _Entrant] = {}
        self._replay: Replay | None = None  # of the evaluated slates, which all models share

    def add(self, name: str, model: Model, privileged: bool = False) -> None:
        """A `privileged` model's rankings never reach another model's forecast."""
        evaluator, rankings, gain = self._evaluator, None, None
        if (requests := evaluator.requests) is None:
            self._entrants[name] = _Entrant(
                evaluator.estimate(np.zeros((0, 1), int)), None, None, privileged
            )
            return
        log, first, size = requests.whole, requests.first_slate, len(requests.examination)
        if self._replay is None:
            asked = np.arange(requests.log.n_slates)
            self._replay = Replay(log.select(slice(0, first)), requests.log, asked)
        found = evaluator.one_step(self._replay.lists(model, size))
        if reacts(model):
            still = evaluator.one_step(self._replay.lists(_Frozen(model), size))
            gain = lift(found["recommended"], still["recommended"])
        if self._replay.past.rows.click.any() and requests.log.rows.click.any():
            rankings = Rankings.of_model(model, log, first, self._days)
        self._entrants[name] = _Entrant(found, rankings, gain, privileged)

    def estimates(self) -> dict[str, Estimates]:
        """Of every model, by every estimator."""
        evaluator, entrants = self._evaluator, self._entrants
        ranked = {name: one.rankings for name, one in entrants.items() if one.rankings is not None}
        found = {name: one.one_step for name, one in entrants.items()}
        if (requests := evaluator.requests) is None:
            return found
        enough = checks.enough_clicks(requests.whole, requests.first_slate)
        nothing = PolicyEstimate(nan, warnings=(Notice("cannot_answer", enough.detail),))
        forecasts = self._forecasts(requests, ranked, enough) if ranked else {}
        return {
            name: evaluator.wanted(one | forecasts.get(name, dict.fromkeys(self._names(), nothing)))
            for name, one in found.items()
        }

    def _names(self) -> Mapping[str, str]:
        """The outcome of each of `recommended`'s estimates."""
        rewards = dict.fromkeys(["click", *self._evaluator.settings.rewards])
        return {metric_name("recommended", x): "ctr" if x == "click" else x for x in rewards}

    def _forecasts(
        self, requests: EvaluatedRows, ranked: Mapping[str, Rankings], enough: Check
    ) -> dict[str, Estimates]:
        evaluator, log, names = self._evaluator, requests.whole, self._names()
        stream, visits = evaluator.stream.child("forecast"), evaluator.visits
        held_out = HeldOut(log, requests.first_slate, requests.examination, requests.model, stream)
        forecaster = Forecaster(Site.of(held_out), visits, self._days)
        ordinary = [ranked[x] for x in by_content(ranked) if not self._entrants[x].privileged]
        shared = forecaster.respond(ordinary)
        values = click_values(log, requests.clicked_items, names.values())
        fits, found = checks.model_fits(shared), {}
        for name, rankings in ranked.items():
            entrant = self._entrants[name]
            response = forecaster.respond([*ordinary, rankings]) if entrant.privileged else shared
            if (forecast := forecaster.forecast(response, rankings)) is None:
                found[name] = dict.fromkeys(names, PolicyEstimate(nan, warnings=(_NOTHING_SHOWN,)))
                continue
            tests = enough, checks.has_support("it", forecast, held_out)
            cautions = [Notice("cannot_answer", x.detail) for x in tests if x.status == "failed"]
            if fits.status == "failed":
                cautions.append(Notice("reward_model_failed", fits.detail.partition(". ")[0] + "."))
            cautions += [_REFITTED] * self._refitted + [REACTS] * (entrant.gain is not None)
            forecast, own = _with_reaction(forecast, entrant.gain)
            own = hypot(own, _ERROR_OF_REFITS * self._refitted)
            if entrant.privileged:
                # Errors line up only within one fit, so a privileged model's stand apart.
                own = hypot(own, *forecast.errors(response.precision)[: -len(forecast.unchecked)])
                apart = np.zeros(len(shared.coefficients))
                forecast = forecast._replace(slopes=apart, by_item=0 * forecast.by_item)
            precision = shared.precision
            outcomes = outcomes_of(forecaster, forecast, precision, values, not visits.lacks, own)
            found[name] = self._as_estimates(log, entrant.one_step, outcomes, cautions)
        return found

    def _as_estimates(
        self,
        log: Log,
        one_steps: Estimates,
        outcomes: Mapping[str, Outcome],
        cautions: list[Notice],
    ) -> Estimates:
        """Each keeps the diagnostics of its one-step estimate."""
        found, orders = {}, int(log.converted.sum())
        for metric, outcome in self._names().items():
            if outcome not in outcomes:
                reason = cannot_answer(f": {self._evaluator.visits.lacks}.")
                found[metric] = PolicyEstimate(nan, warnings=(reason,))
                continue
            one_step = one_steps.get(metric, one_steps["recommended"])
            warnings = [*(w for w in one_step.warnings if not isinstance(w, FewMatches)), *cautions]
            if outcome in ("conversion", "revenue") and orders < FEW_CLICKS:
                warnings.append(cannot_answer(f": it holds only {orders} conversions."))
            value, margins = outcomes[outcome].value, Z_95 * outcomes[outcome].errors
            low, high = sorted(value * np.exp(np.array([-1, 1]) * np.linalg.norm(margins)))
            found[metric] = one_step._replace(
                value=value,
                low=float(low),
                high=min(float(high), max(value, 1) if outcome in ("ctr", "retention") else inf),
                warnings=tuple(warnings),
                margins=value * margins,
            )
        return found


def _with_reaction(forecast: Forecast, gain: Estimate | None) -> tuple[Forecast, float]:
    """With what a model gains by reacting to clicks, and the relative error that this adds."""
    if gain is None:
        return forecast, 0.0
    factor = 1 + gain.value if isfinite(gain.value) else 1
    played = forecast.played._replace(clicks=forecast.played.clicks * factor)
    noise = np.nan_to_num(np.log((1 + gain.high) / (1 + gain.value))) / Z_95
    return forecast._replace(played=played), hypot(noise, ERROR_OF_REACTING)
