"""Fits a config to a real log, and sets its simulated logs beside real ones."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from recsim_eval.calibration.dials import FIRST_GAINS, LATER_GAINS, Values, tune
from recsim_eval.calibration.events import Events
from recsim_eval.calibration.plan import Plan
from recsim_eval.calibration.plan_clicks import plan_clicks
from recsim_eval.calibration.plan_outcomes import plan_outcomes
from recsim_eval.calibration.plan_visits import plan_visits
from recsim_eval.calibration.settings import bare, build_settings
from recsim_eval.calibration.source import Real
from recsim_eval.calibration.statistics import Statistics, measure
from recsim_eval.config.study import StudyConfig
from recsim_eval.core.stream import Stream
from recsim_eval.studies.simulation import simulate_log

_LOGS_CHECKED = 3
SIMULATIONS = len(FIRST_GAINS) + len(LATER_GAINS) + 2 * _LOGS_CHECKED


@dataclass(frozen=True)
class Fit:
    plan: Plan
    tuned: Values
    simulated: list[Statistics]  # of logs whose seeds the fit never saw


def fit(
    real: Real, share: float, earlier: Fit | None, stream: Stream, tick: Callable[[], None]
) -> Fit:
    """`real` is that `share` of the whole log. `tick` is called after each simulation."""
    rng = stream.generator()
    plan = Plan(real, measure(real.events, real.form, real.events, rng), share)
    plan_clicks(plan, rng)
    plan_visits(plan)
    plan_outcomes(plan)
    dials = dict(plan.dials)
    if earlier:
        for name in dials.keys() & earlier.tuned.keys():
            dials[name] = dials[name].after(earlier.plan.dials[name], earlier.tuned[name])

    def simulate(values: Values, turn: int | str) -> Statistics:
        own = stream.child(turn)
        found = measure_config(bare(build_settings(plan, values, own.key % 2**32)), real, own)
        tick()
        return found

    tuned = tune(dials, plan.targets, simulate, LATER_GAINS if earlier else FIRST_GAINS)
    return Fit(plan, tuned, [simulate(tuned, f"check {n}") for n in range(_LOGS_CHECKED)])


def measure_config(settings: dict[str, Any], real: Real, stream: Stream) -> Statistics:
    """The statistics of a config's log, had it been recorded as the real one was."""
    log = simulate_log(StudyConfig.model_validate(settings))
    clicks = len(log.responses.rating)
    if not clicks:
        return {"click_rate": 0.0}
    found = measure(Events.of(log, real.form), real.form, real.events, stream.generator())
    return found | {"click_rate": clicks / len(log)}
