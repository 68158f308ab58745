"""Serves candidates on forks of the platform as it stands at the end of the log."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from recsim_eval.config.study import StudyConfig
from recsim_eval.core.activity import Activity
from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.core.log import Log
from recsim_eval.core.protocols import Model, Policy
from recsim_eval.core.stream import Stream
from recsim_eval.engine.arm import Arm
from recsim_eval.engine.clock import Clock, Retraining, keep_learning, with_models
from recsim_eval.engine.platform import Platform
from recsim_eval.engine.recorder import MergedLog, Recorder
from recsim_eval.engine.shortlist import Shortlist
from recsim_eval.policies.rule import SlateRule
from recsim_eval.policies.spec import Greedy
from recsim_eval.recommenders.base import Recommender
from recsim_eval.recommenders.outside import Learnt
from recsim_eval.studies.learnt import learnt_ranker
from recsim_eval.studies.logging_period import refit
from recsim_eval.studies.scoring import naming


def online_policies(config: StudyConfig, log: Log, train: Log, stream: Stream) -> dict[str, Policy]:
    """Each candidate's policy. It learns from the whole log, and its models as candidates do."""
    policies = {}
    for name in config.candidates:
        with naming(f"online.policies.{name}"):
            policy = config.online.policies.get(name, Greedy()).start(config.logging.slate_size)
            policies[name] = with_models(policy, train, stream).learn(log)
    return policies


@dataclass
class Trials:
    config: StudyConfig
    platform: Platform
    scorers: Mapping[str, Model]
    policies: Mapping[str, Policy]
    stream: Stream
    pre_period: Activity
    recorder: Recorder
    past: Log | None  # only for retraining. It holds conversions that a refit will learn of in time

    def __post_init__(self) -> None:
        self.users = self.platform.arrived()
        self._days = self.config.online.days
        self._end = self.platform.time + self._days

    def joined_by(self, name: str, spec: Recommender, model: Model) -> "Trials":
        """With one more candidate. If it was tuned, a refit keeps the settings that it chose."""
        config = self.config
        online = config.online.model_copy(update={"control": config.control})
        changes = {"candidates": {**config.candidates, name: spec}, "online": online}
        scorers = {**self.scorers, name: model}
        return replace(self, config=config.model_copy(update=changes), scorers=scorers)

    def shortlist(self, name: str, users: Ints, policy: Policy | None = None) -> Shortlist:
        depth = (policy or self.policies[name]).depth
        return Shortlist.build(self.scorers[name], self.platform, users, depth, self._end)

    def everyone(self, name: str, shortlist: Shortlist, stream: str) -> Activity:
        """Privileged: all users meet one candidate. Forks with one `stream` share its draws."""
        return self.served(name, shortlist, stream).activity

    def served(self, name: str, shortlist: Shortlist, stream: str) -> Arm:
        """The same fork's arm. Its tally leaves out the purchases that users made on their own."""
        return self._serve({name: shortlist.copy()}, stream)[name]

    def holdout(self, stream: str) -> Activity:
        """Privileged: the purchases of the same users, had nothing been recommended."""
        arm = Arm(self.platform.fork(self.stream.child(stream)), self.users, SlateRule(0.0, 0))
        arm.count(self._days)
        Clock(arm.platform, []).run(self._end)
        return arm.activity

    def without(self, causes: Collection[str]) -> "Trials":
        return replace(self, platform=self.platform.without(causes))

    def plain(self) -> "Trials | None":
        """The same trials with no exploration and no retraining, if these have either."""
        if not self.config.online.policies and self.past is None:
            return None
        greedy = Greedy().start(self.platform.slate_size)
        return replace(self, policies=dict.fromkeys(self.policies, greedy), past=None)

    def split(self, arm: Ints, note: Callable[[Mapping[str, Arm]], None]) -> Activity:
        """The A/B test: each user meets the candidate at their position in `arm`."""
        members = {name: arm == index for index, name in enumerate(self.scorers)}
        lists = {name: self.shortlist(name, self.users[own]) for name, own in members.items()}
        counts = np.zeros((len(Activity._fields), self._days, len(arm)))
        note(arms := self._serve(lists, "A/B test"))
        for name, served in arms.items():
            counts[:, :, members[name]] = served.activity
        return Activity._make(counts)

    def interleave(self, name: str, rival: str) -> tuple[Floats, Floats]:
        """Each user's net wins for the candidate in team drafts, and their number of slates."""
        fork = self.platform.fork(self.stream.child("interleaving"))
        draft = SlateRule(0.0, fork.slate_size, interleave=True)
        arm = Arm(fork, self.users, draft)
        arm.shortlist, arm.rival = (self.shortlist(n, self.users, draft) for n in (name, rival))
        arm.count(self._days)
        Clock(fork, [arm]).run(self._end)
        return arm.tally.net_wins, arm.tally.activity.slates.sum(axis=0)

    def _serve(self, shortlists: Mapping[str, Shortlist], stream: str) -> dict[str, Arm]:
        fork, recorder = self.platform.fork(self.stream.child(stream)), self.recorder.copy()
        arms = {name: Arm(fork, own.users, self.policies[name]) for name, own in shortlists.items()}
        clock, retrainings = Clock(fork, list(arms.values())), self._retrainings()
        for name, arm in arms.items():
            arm.shortlist, retraining = shortlists[name], retrainings.get(name)
            arm.count(self._days)
            if retraining:
                arm.record(recorder, retraining.traffic.append)
            elif arm.policy.update_days:
                arm.record(recorder)
            keep_learning(clock, arm, self._end, retraining)
        clock.run(self._end)
        return arms

    def _retrainings(self) -> dict[str, Retraining]:
        """Each arm refits on the whole log, and on the test's traffic that it may see."""
        online, stream = self.config.online, self.stream.child("refit")
        if self.past is None or online.retrain_days is None:
            return {}
        shared = MergedLog(self.past) if online.training_data == "shared" else None
        return {
            name: Retraining(
                online.retrain_days,
                partial(learnt_ranker, self.config)
                if self.config.world.twin and isinstance(spec, Learnt)
                else partial(refit, f"candidates.{name}", spec, stream),
                shared or MergedLog(self.past),
            )
            for name, spec in self.config.candidates.items()
        }
