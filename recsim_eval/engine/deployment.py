"""The logging period: a deployed policy that retrains on its own log."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from recsim_eval.core.arrays import Ints
from recsim_eval.core.log import Log
from recsim_eval.core.protocols import Model, Policy
from recsim_eval.core.stream import Stream
from recsim_eval.engine.arm import Arm, Sink
from recsim_eval.engine.clock import Clock, Retraining, Trainer, every, keep_learning, with_models
from recsim_eval.engine.platform import Platform
from recsim_eval.engine.recorder import LogBuffer, Recorder
from recsim_eval.policies.mixture import MixedPolicy
from recsim_eval.policies.spec import Uniform


def warm_up(platform: Platform, days: float) -> Log:
    """Random slates shown to stand-ins of the first users, dated before the log begins."""
    stream, first = platform.stream.child("warm-up"), platform.live
    world = platform.world.stand_ins(stream).standing_still(0)
    stand_ins = replace(platform.fork(stream), world=world)
    arm = Arm(stand_ins, stand_ins.arrived(), Uniform().start(platform.slate_size))
    kept = LogBuffer(days)
    arm.record(Recorder.start(platform), kept.append)
    Clock(stand_ins, [arm]).run(days)
    log, catalogue = kept.log.before(days), platform.catalogue
    release_time = np.where(
        first, np.minimum(catalogue.release_time, -days), catalogue.release_time
    )
    return replace(
        log,
        slates=log.slates._replace(time=log.slates.time - days),
        responses=log.responses._replace(conversion_time=log.responses.conversion_time - days),
        catalogue=catalogue._replace(release_time=release_time),
        start=-days,
        end=0.0,
    )


class Replayable(Protocol):
    def replay_clicks(self, platform: Platform, until: float, stream: Stream | None = None) -> Ints:
        """The clicks that it would have had on a fork: (2, clicks), users over items."""


@dataclass
class Deployment:
    """The model and the policy that were in production, by the time at which they went live."""

    versions: dict[float, tuple[Model | None, Policy]]

    def replay_clicks(self, platform: Platform, until: float, stream: Stream | None = None) -> Ints:
        clicks: list[Ints] = []

        def keep(part: Log) -> None:
            clicks.append(np.stack([part.clicks.user, part.clicks.item]))

        recorder = replace(Recorder.start(platform), keeps_policy=False)
        self._replay(platform.fork(stream), until, recorder, keep)
        return np.hstack(clicks)

    def replay_log(self, past: Log, platform: Platform, until: float, stream: Stream | None) -> Log:
        """The whole log that it would have made, whose sessions go on from those of `past`."""
        recorder, kept = Recorder.start(platform), LogBuffer(until - platform.time)
        recorder.session[past.slates.user] = past.slates.session
        recorder.issued[:] = past.n_slates, past.slates.session.max() + 1
        self._replay(platform.fork(stream), until, recorder, kept.append)
        return kept.log

    def _replay(self, fork: Platform, until: float, recorder: Recorder, sink: Sink) -> None:
        arm = Arm(fork, fork.everyone, self.versions[0][1])
        arm.record(recorder, sink)

        def go_live() -> None:
            model, arm.policy = self.versions[max(t for t in self.versions if t <= fork.time)]
            if model is not arm.shortlist.model:
                arm.deploy(model, until)

        clock = Clock(fork, [arm])
        clock.at([fork.time, *(t for t in self.versions if fork.time < t < until)], go_live)
        clock.run(until)


class Production:
    """Runs a deployed policy from the platform's first morning."""

    def __init__(self, platform: Platform, policy: Policy, days: int) -> None:
        self.platform, self.days = platform, days
        self.deployment = Deployment({0.0: (None, policy)})
        self.recorder = Recorder.start(platform)
        self._arm = Arm(platform, platform.everyone, policy)
        self._kept = LogBuffer(days)
        self._keep_until = 0.0
        self._clock = Clock(platform, [self._arm])

    def at(self, time: float, action: Callable[[], None]) -> None:
        """Do something when the platform reaches that time."""
        self._clock.at([time], action)

    def train(self, trainer: Trainer, warmup_days: float, retrain_days: float | None) -> None:
        """Deploy a model fitted on the warm-up now, and on the log so far at each retraining."""
        arm, period = self._arm, min(retrain_days or self.days, self.days)
        if arm.policy.depth == 0:
            return

        def note() -> None:
            self.deployment.versions[self.platform.time] = arm.shortlist.model, arm.policy

        first = warm_up(self.platform, warmup_days)
        arm.deploy(trainer(first, self.platform), period)
        arm.policy = with_models(arm.policy, first, self.platform.stream)
        if arm.policy.update_days:
            arm.policy = arm.policy.learn(first)
        note()
        self._keep_until = max(every(period, 0, self.days), default=0)
        keep_learning(self._clock, arm, self.days, Retraining(period, trainer, self._kept), note)

    def run(self) -> Log:
        """The whole log, with conversions that are still to come at its end."""
        self._arm.record(self.recorder, self._kept.append)
        self._clock.run(self.days)
        return self._kept.log

    def stream_to(self, sink: Sink, clicks_suffice: bool) -> None:
        """Hand the log over part by part, keeping only what retraining will need."""
        if isinstance(policy := self._arm.policy, MixedPolicy):
            own = (member.recommender for member in policy.members)
            clicks_suffice &= all(spec.clicks_suffice for spec in own if spec)

        def keep(part: Log) -> None:
            if part.start < self._keep_until:
                self._kept.append(part.clicked_rows() if clicks_suffice else part)
            sink(part.before(self.days))

        self._arm.record(self.recorder, keep)
        self._clock.run(self.days)
