"""The offline half of a study. It sees a log and nothing else: it cannot import the world."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from recsim_eval.behaviour.position_bias import PositionBias
from recsim_eval.config.offline import OfflineSpec
from recsim_eval.core.arrays import Floats
from recsim_eval.core.errors import InputError
from recsim_eval.core.log import Log
from recsim_eval.core.notices import warn
from recsim_eval.core.protocols import Model
from recsim_eval.core.requests import reacts
from recsim_eval.core.stream import Stream
from recsim_eval.offline.scoreboard import Ranked, RequestScoreboard, Scoreboard
from recsim_eval.recommenders.base import Fitter, Recommender
from recsim_eval.recommenders.spec import Tuned
from recsim_eval.studies.estimation import Estimation
from recsim_eval.studies.precomputed import read_scores
from recsim_eval.studies.workers import ThreadPool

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


class OfflineStudy:
    """Fits candidates on the training period and scores them on the test period.

    `horizon_days` is how long a fitted model will be served. `oracle` and `examination` are
    privileged, and are used only where the config asks for them. Forecasts get their lifts over the
    candidate named `control`. `test_days` is the whole test's length, if refits make it longer.
    Once a candidate reacts, all are judged per request, those added earlier too.

    A `pool` prepares the estimators meanwhile. `estimate` may run on another thread than `judge`.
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
        pool: ThreadPool | None = None,
    ) -> None:
        with naming("offline.split"):
            self.split = settings.split.split(log)
        self._settings, self._stream, self._section = settings, stream.child("metrics"), section
        board = RequestScoreboard if settings.judge == "per_request" else Scoreboard
        self.scoreboard: Scoreboard = board(self.split, settings, self._stream)
        self._tuner = tuner_on(
            self.split.train, settings, stream, horizon_days, oracle, examination, test_days
        )
        self._fitter = Fitter(self.split.train, stream.child("fit"), oracle, read_scores)
        # Slates that were chosen for holding a click would bias every estimator.
        self._estimation: Callable[[], Estimation] | None = None
        if settings.rewards and (cut := settings.split.cut(log.start, log.end)) is not None:
            days = horizon_days, test_days or horizon_days
            prepare = partial(
                Estimation, log, self.split, cut, settings, stream, examination, *days, control
            )
            self._estimation = cache((pool or ThreadPool()).submit(prepare))
        self.specs: dict[str, Recommender] = {}  # with the settings that tuning chose
        self.scorers: dict[str, Model] = {}
        self.ranked: dict[str, Ranked] = {}
        self.tuning: list[Record] = []
        self.cold_start: list[Record] = []
        self._metrics: dict[str, list[Record]] = {}
        self._estimated: dict[str, list[Record]] | None = {}  # None while it is out of date

    @property
    def scores(self) -> list[Record]:
        """Each candidate's metrics, and then its estimates."""
        return [
            {column: row[column] for column in ("candidate", "metric", "value", "low", "high")}
            for name, metrics in self._metrics.items()
            for row in (*metrics, *self._estimates.get(name, ()))
        ]

    @property
    def diagnostics(self) -> list[Record]:
        return [row for rows in self._estimates.values() for row in rows]

    def fit(self, name: str, spec: Recommender, model: Model | None = None) -> None:
        """Tune and fit a candidate, unless its `model` is given.

        Fitting all before any is added saves judging some twice.
        """
        with naming(f"{self._section}{name}"):
            self.specs[name], tried = self._tuner.settle(spec)
            self.tuning += [{"candidate": name} | row for row in tried]
            self.scorers[name] = model = model or self._fitter.fit(self.specs[name])
        undecided = self._settings.judge == "auto" and self.scoreboard.judged_per == "user"
        if undecided and reacts(model):
            self.scoreboard = RequestScoreboard(self.split, self._settings, self._stream)
            self.cold_start = []
            for earlier in self.ranked:
                self.judge(earlier)

    def add(self, name: str, spec: Recommender) -> None:
        if name not in self.scorers:
            self.fit(name, spec)
        self.judge(name)
        self.estimate(name)

    def judge(self, name: str) -> None:
        with naming(f"{self._section}{name}"):
            self.ranked[name] = ranked = self.scoreboard.rank(self.scorers[name])
            self._metrics[name] = [
                {"candidate": name, "metric": metric, **estimate._asdict()}
                for metric, estimate in self.scoreboard.score(ranked).items()
            ]
            self.cold_start += [{"candidate": name} | r for r in self.scoreboard.cold_start(ranked)]

    def estimate(self, name: str) -> None:
        if self._estimation:
            estimation = self._estimation()
            with naming(f"{self._section}{name}"):
                estimation.add(name, self.scorers[name], self.specs[name].role == "privileged")
            self._estimated = None

    @property
    def _estimates(self) -> dict[str, list[Record]]:
        """The forecasts are made together, so they wait until they are asked for."""
        if self._estimated is None:
            assert self._estimation is not None
            self._estimated = self._estimation().rows()
        return self._estimated

    def drop_estimators(self) -> PositionBias | None:
        """Free their memory once every candidate is estimated, and keep the position bias."""
        self._estimated = self._estimates
        estimation, self._estimation = self._estimation, None
        return estimation().evaluator.position_bias if estimation else None


@dataclass
class Tuner:
    """Settles each `tuned` recommender, by a study of its grid inside the training period.

    `open_study` starts a study of the training period alone, which splits it once more.
    """

    settings: OfflineSpec
    open_study: Callable[[OfflineSpec], OfflineStudy]

    def settle(self, spec: Recommender) -> tuple[Recommender, list[dict[str, Any]]]:
        """The spec with the chosen settings in place of each `tuned`, and all that was tried."""
        tried: list[dict[str, Any]] = []
        if isinstance(spec, Tuned):
            chosen, tried = self._choose(spec)
            spec, within = self.settle(chosen)
            return spec, tried + within
        for key, inner in spec.wrapped().items():
            settled, within = self.settle(inner)
            spec, tried = spec.model_copy(update={key: settled}), tried + within
        return spec, tried

    def _choose(self, spec: Tuned) -> tuple[Recommender, list[dict[str, Any]]]:
        variants = spec.variants()
        labels = [json.dumps(variant.settings, ensure_ascii=False) for variant in variants]
        try:
            study = self.open_study(self.settings.narrowed_to(spec.by))
            for label, variant in zip(labels, variants, strict=True):
                study.fit(label, variant.spec)
            for label, variant in zip(labels, variants, strict=True):
                study.add(label, variant.spec)
        except InputError as error:
            raise InputError(f"while tuning: {error}") from error.__cause__
        scores = {row["candidate"]: row for row in study.scores if row["metric"] == spec.by}
        values = np.array([scores.get(label, {}).get("value", np.nan) for label in labels])
        if np.isnan(values).all():
            raise InputError(
                f'The validation split gives no "{spec.by}" for any of the grid, so there is '
                "nothing to choose by. Use another `by`, or a longer log."
            )
        best = int(np.nanargmin(values * (1 if study.scoreboard.lower_is_better(spec.by) else -1)))
        if len(values) > 1 and np.all(values == values[0]):
            warn(
                "tuning_tied",
                f"Every setting of {spec.base.kind}'s grid has the same {spec.by}, so the first "
                "was taken.",
            )
        return variants[best].spec, [
            {"settings": label, "by": spec.by}
            | {key: scores.get(label, {}).get(key, np.nan) for key in ("value", "low", "high")}
            | {"chosen": index == best}
            for index, label in enumerate(labels)
        ]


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
