"""The offline half of a study. It sees a log and nothing else: it cannot import the world."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from recsim_eval.config.offline import OfflineSpec
from recsim_eval.core.arrays import Floats
from recsim_eval.core.errors import InputError
from recsim_eval.core.log import Log
from recsim_eval.core.notices import warn
from recsim_eval.core.protocols import Model
from recsim_eval.core.replay import replay_slates
from recsim_eval.core.requests import reacts
from recsim_eval.core.stream import Stream
from recsim_eval.offline.per_request import RequestScoreboard
from recsim_eval.offline.scoreboard import Ranked, Scoreboard
from recsim_eval.ope.comparison import lift
from recsim_eval.ope.evaluator import OffPolicyEvaluator, PolicyEstimate
from recsim_eval.ope.position_bias import PositionBias
from recsim_eval.recommenders.base import Fitter, Recommender
from recsim_eval.studies.precomputed import read_scores
from recsim_eval.studies.tuning import Tuner

Record = dict[str, Any]


def replicate_stream(seed: int, replicate: int) -> Stream:
    return Stream.from_seed(seed).child(replicate)


@contextmanager
def naming(key: str) -> Iterator[None]:
    """Say which part of the config a model's failure belongs to."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{key}: {error}") from error.__cause__


def _some_users(log: Log, share: float, stream: Stream) -> Log:
    warn(
        "estimators_sampled",
        "To save memory, the estimators use a random sample of the log's users, so they are "
        "noisier than they need be. Raise offline.estimator_rows to use more.",
    )
    return log.select((stream.uniform(np.arange(log.n_users)) < share)[log.slates.user])


def tuner_on(
    log: Log,
    settings: OfflineSpec,
    stream: Stream,
    horizon_days: float,
    oracle: Callable[[str], Model] | None = None,
    examination: Floats | None = None,
    test_days: float | None = None,
) -> Tuner:
    rest = stream.child("tuning"), horizon_days, oracle, examination
    return Tuner(
        settings, lambda own: OfflineStudy(log, own, *rest, test_days=test_days, section="")
    )


class OfflineStudy:
    """Fits candidates on the training period and scores them on the test period.

    `horizon_days` is how long a fitted model will be served. `oracle` and `examination` are
    privileged, and are used only where the config asks for them. Forecasts get their lifts over the
    candidate named `control`. `test_days` is the whole test's length, if refits make it longer.
    Once a candidate reacts, all are judged per request, those added earlier too.
    """

    def __init__(
        self,
        log: Log,
        settings: OfflineSpec,
        stream: Stream,
        horizon_days: float,
        oracle: Callable[[str], Model] | None = None,
        examination: Floats | None = None,
        *,
        control: str | None = None,
        test_days: float | None = None,
        section: str = "candidates.",
    ) -> None:
        with naming("offline.split"):
            self.split = settings.split.split(log)
        self._settings, self._luck, self._section = settings, stream.child("metrics"), section
        board = RequestScoreboard if settings.judge == "per_request" else Scoreboard
        self.scoreboard: Scoreboard = board(self.split, settings, self._luck)
        self._tuner = tuner_on(
            self.split.train, settings, stream, horizon_days, oracle, examination, test_days
        )
        self._fitter = Fitter(self.split.train, stream.child("fit"), oracle, read_scores)
        # Slates that were chosen for holding a click would bias every estimator.
        self._evaluator: OffPolicyEvaluator | None = None
        if settings.rewards and (cut := settings.split.cut(log.start, log.end)) is not None:
            share = settings.estimator_rows / len(self.split.test)
            sample, (self._past, self._requests) = log, self.split
            if share < 1:
                sample = _some_users(log, share, stream.child("sample"))
                self._past, self._requests = sample.before(cut), sample.since(cut)
            first, luck = self._past.n_slates, stream.child("estimators")
            days = max(horizon_days, test_days or 0)
            self._evaluator = OffPolicyEvaluator(
                sample,
                first,
                settings,
                luck,
                examination,
                days,
                all_users=share >= 1,
                refitted=days > horizon_days,
            )
        self.specs: dict[str, Recommender] = {}  # with the settings that tuning chose
        self.scorers: dict[str, Model] = {}
        self.ranked: dict[str, Ranked] = {}
        self.scores: list[Record] = []
        self.diagnostics: list[Record] = []
        self.tuning: list[Record] = []
        self.cold_start: list[Record] = []
        self._control = control
        self._forecasts: dict[str, dict[str, tuple[PolicyEstimate, Record]]] = {}

    def fit(self, name: str, spec: Recommender) -> None:
        """Tune and fit a candidate. Fitting all before any is added saves judging some twice."""
        with naming(f"{self._section}{name}"):
            self.specs[name], tried = self._tuner.settle(spec)
            self.tuning += [{"candidate": name} | row for row in tried]
            self.scorers[name] = model = self._fitter.fit(self.specs[name])
        undecided = self._settings.judge == "auto" and self.scoreboard.judged_per == "user"
        if undecided and reacts(model):
            self.scoreboard = RequestScoreboard(self.split, self._settings, self._luck)
            self.scores, self.diagnostics, self.cold_start = [], [], []
            for earlier in self.ranked:
                self._judge(earlier)

    def add(self, name: str, spec: Recommender) -> None:
        if name not in self.scorers:
            self.fit(name, spec)
        self._judge(name)

    def _judge(self, name: str) -> None:
        with naming(f"{self._section}{name}"):
            self.ranked[name] = ranked = self.scoreboard.rank(self.scorers[name])
            for metric, estimate in self.scoreboard.score(ranked).items():
                self.scores.append({"candidate": name, "metric": metric, **estimate._asdict()})
            self.cold_start += [{"candidate": name} | r for r in self.scoreboard.cold_start(ranked)]
            if self._evaluator:
                self._estimate(name, self.scorers[name], self._evaluator)

    def drop_estimators(self) -> PositionBias | None:
        """Free their memory once every candidate is added, and keep the position bias."""
        if self._evaluator is None:
            return None
        bias, self._evaluator = self._evaluator.position_bias, None
        del self._past, self._requests
        return bias

    def _estimate(self, name: str, scorer: Model, evaluator: OffPolicyEvaluator) -> None:
        train, test = self._past, self._requests
        slate_size = test.policy.slate_size if test.policy else int(np.max(test.rows.rank))
        slates = replay_slates(scorer, train, test, slate_size)
        forecasts = self._forecasts.setdefault(name, {})
        for metric, estimate in evaluator.estimate(slates, scorer).items():
            key, columns = {"candidate": name, "metric": metric}, estimate.columns()
            self.scores.append(key | {field: columns[field] for field in ("value", "low", "high")})
            row = key | columns | {"warnings": " ".join(estimate.warnings)}
            self.diagnostics.append(row)
            if metric.partition(":")[0] == "recommended":
                forecasts[metric] = estimate, row
        if self._control in self._forecasts:
            self._add_lifts(self._control, self._forecasts if name == self._control else [name])

    def _add_lifts(self, control: str, names: Iterable[str]) -> None:
        for name in names:
            for metric, (estimate, row) in self._forecasts[name].items():
                found = lift(estimate, self._forecasts[control][metric][0])
                row |= {"lift": found.value, "lift_low": found.low, "lift_high": found.high}
