"""The platform's events, on SimPy: midnight, models' refits and policies' updates.

Between two events users advance on their own, in waves.
"""

from collections.abc import Callable, Generator, Iterable, Sequence
from math import ceil, floor
from typing import NamedTuple

import simpy

from recsim_eval.core.log import Log, merge
from recsim_eval.core.protocols import Model, Policy
from recsim_eval.core.stream import Stream
from recsim_eval.engine.arm import Arm
from recsim_eval.engine.platform import Platform
from recsim_eval.engine.recorder import LogBuffer, MergedLog
from recsim_eval.policies.mixture import MixedPolicy
from recsim_eval.recommenders.base import Fitter

# SimPy adds delays to its own time, which can land a hair away from the time that was asked for.
_ROUNDING_DAYS = 1e-9


Trainer = Callable[[Log, Platform], Model]


class Clock:
    """Midnight comes first among events at the same time: it ends the day and releases items."""

    def __init__(self, platform: Platform, arms: Sequence[Arm]) -> None:
        self._platform, self._arms = platform, arms
        self._env = simpy.Environment(platform.time)

    def at(self, times: Iterable[float], action: Callable[[], None]) -> None:
        """Do something at each of these rising times, once all earlier slates are served."""

        def process() -> Generator[simpy.Event, None, None]:
            for time in times:
                yield self._env.timeout(max(time - self._env.now, 0))
                self._advance(time)
                action()

        self._env.process(process())

    def run(self, until: float) -> None:
        """Run, once, up to that time. Events set for that very time happen too."""
        while self._env.peek() <= until + _ROUNDING_DAYS:
            self._env.step()
        self._advance(until)
        self._arms = ()  # SimPy's processes refer back to the clock, and would keep them in memory

    def _advance(self, time: float) -> None:
        platform = self._platform
        while platform.time < time:
            stop = float(min(time, floor(platform.time) + 1))
            for arm in self._arms:
                arm.advance(stop)
            platform.time = stop
            if stop.is_integer():
                platform.pass_night()


class Retraining(NamedTuple):
    period_days: float
    trainer: Trainer
    traffic: LogBuffer | MergedLog  # all that a refit may see


def every(period_days: float, start: float, end: float) -> list[float]:
    """The times after `start` and before `end` at which a period is up.

    >>> every(0.1, 2, 2.35)
    [2.1, 2.2, 2.3]
    """
    times = (round(start + n * period_days, 9) for n in range(1, ceil((end - start) / period_days)))
    return [time for time in times if time < end]


def with_models(policy: Policy, log: Log, stream: Stream) -> Policy:
    """The policy, with any recommenders of its own fitted on this log."""
    if not isinstance(policy, MixedPolicy):
        return policy
    return policy.refitted(Fitter(log, stream.child(f"mixture at {log.end}")).fit)


def keep_learning(
    clock: Clock,
    arm: Arm,
    until: float,
    retraining: Retraining | None,
    changed: Callable[[], None] = lambda: None,
) -> None:
    """Schedule an arm's refits and its policy's updates. The arm must record for either."""
    platform = arm.platform
    if retraining:
        period, trainer, traffic = retraining

        def refit() -> None:
            known = traffic.log.before(platform.time)
            arm.deploy(trainer(known, platform), min(platform.time + period, until))
            arm.policy = with_models(arm.policy, known, platform.stream)
            changed()

        clock.at(every(period, platform.time, until), refit)
    if update_days := arm.policy.update_days:
        fresh: list[Log] = []
        arm.sinks.append(fresh.append)

        def update() -> None:
            arm.policy = arm.policy.learn(merge(fresh).before(platform.time))
            fresh.clear()
            changed()

        clock.at(every(update_days, platform.time, until), update)
