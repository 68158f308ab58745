"""The off-policy estimates of a study's candidates, and their lifts over the control."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from recsim_eval.config.offline import OfflineSpec
from recsim_eval.core.arrays import Floats
from recsim_eval.core.log import Log
from recsim_eval.core.notices import warn
from recsim_eval.core.protocols import Model
from recsim_eval.core.replay import replay_slates
from recsim_eval.core.stream import Stream
from recsim_eval.offline.splits import Split
from recsim_eval.ope.comparison import lift
from recsim_eval.ope.evaluator import OffPolicyEvaluator, PolicyEstimate


class Estimation:
    """Learns from the log before `cut`, and estimates on the rest. One thread at a time may ask."""

    def __init__(
        self,
        log: Log,
        split: Split,
        cut: float,
        settings: OfflineSpec,
        stream: Stream,
        examination: Floats | None,
        horizon_days: float,
        test_days: float,
        control: str | None,
    ) -> None:
        share = settings.estimator_rows / len(split.test)
        sample, (self._past, self._requests) = log, split
        if share < 1:
            sample = _some_users(log, share, stream.child("sample"))
            self._past, self._requests = sample.before(cut), sample.since(cut)
        self.evaluator = OffPolicyEvaluator(
            sample,
            self._past.n_slates,
            settings,
            stream.child("estimators"),
            examination,
            max(horizon_days, test_days),
            all_users=share >= 1,
            refitted=test_days > horizon_days,
        )
        self._control = control
        self._forecasts: dict[str, dict[str, tuple[PolicyEstimate, dict[str, Any]]]] = {}

    def rows(self, name: str, scorer: Model) -> list[dict[str, Any]]:
        """A row for each estimator. A forecast's row gets its lift once the control has come."""
        train, test = self._past, self._requests
        slate_size = test.policy.slate_size if test.policy else int(np.max(test.rows.rank))
        slates = replay_slates(scorer, train, test, slate_size)
        rows, forecasts = [], self._forecasts.setdefault(name, {})
        for metric, estimate in self.evaluator.estimate(slates, scorer).items():
            row = {"candidate": name, "metric": metric, **estimate.columns()}
            row["warnings"] = " ".join(estimate.warnings)
            rows.append(row)
            if metric.partition(":")[0] == "recommended":
                forecasts[metric] = estimate, row
        if self._control in self._forecasts:
            self._add_lifts(self._control, self._forecasts if name == self._control else [name])
        return rows

    def _add_lifts(self, control: str, names: Iterable[str]) -> None:
        for name in names:
            for metric, (estimate, row) in self._forecasts[name].items():
                found = lift(estimate, self._forecasts[control][metric][0])
                row |= {"lift": found.value, "lift_low": found.low, "lift_high": found.high}


def _some_users(log: Log, share: float, stream: Stream) -> Log:
    warn(
        "estimators_sampled",
        "To save memory, the estimators use a random sample of the log's users, so they are "
        "noisier than they need be. Raise offline.estimator_rows to use more.",
    )
    return log.select((stream.uniform(np.arange(log.n_users)) < share)[log.slates.user])
