"""Learning in service, in the log and in a test alike: models refit, and policies update."""

from collections.abc import Callable
from math import ceil
from typing import NamedTuple, Protocol

from recsim_eval.core.log import Log, merge
from recsim_eval.core.protocols import Model, Policy
from recsim_eval.core.stream import Stream
from recsim_eval.engine.arm import Arm
from recsim_eval.engine.clock import Clock
from recsim_eval.engine.platform import Platform
from recsim_eval.policies.mixture import MixedPolicy
from recsim_eval.recommenders.base import Fitter

Trainer = Callable[[Log, Platform], Model]


class GrowingLog(Protocol):
    """A growing log."""

    def append(self, part: Log) -> None: ...

    @property
    def log(self) -> Log: ...


class Retraining(NamedTuple):
    period_days: float
    trainer: Trainer
    traffic: GrowingLog  # all that a refit may see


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
