"""Every estimator on one log. The work that policies share is done once."""

from collections.abc import Container
from math import nan

import numpy as np

from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.core.estimate import Estimate
from recsim_eval.core.log import Log
from recsim_eval.core.notices import Notice
from recsim_eval.core.protocols import Scorer
from recsim_eval.core.stream import Stream
from recsim_eval.ope import diagnostics
from recsim_eval.ope.custom import custom_rows, run_custom
from recsim_eval.ope.depletion import Depletion, depleted
from recsim_eval.ope.diagnostics import PolicyEstimate
from recsim_eval.ope.evaluated import EvaluatedRows
from recsim_eval.ope.evidence import Evidence, Terms, Weighting
from recsim_eval.ope.forecast import forecast
from recsim_eval.ope.matching import Match, match
from recsim_eval.ope.position_bias import PositionBias, estimate_position_bias
from recsim_eval.ope.registry import ESTIMATORS, Estimator
from recsim_eval.ope.relevance import RewardModel
from recsim_eval.ope.rewards import RewardRows, gather
from recsim_eval.ope.spec import EstimatorSettings, Reward, metric_name
from recsim_eval.ope.targets import FixedSlates, Target

__all__ = ["OffPolicyEvaluator", "PolicyEstimate", "PositionBias"]

_NO_REQUESTS = diagnostics.cannot_answer(": there are no slates to evaluate.")
_NO_POLICY = Notice(
    "needs_logging_policy",
    "Needs the logging policy's chance of showing each item at every rank. This log has only the "
    "propensity of the rank that was shown.",
)
_GREEDY = Notice(
    "cannot_answer",
    "The logging policy never explored, so the log cannot answer for any item that it did not "
    "already show.",
)


class OffPolicyEvaluator:
    """Estimates policies on the slates from `first_test_slate` on.

    `examination` is the true position bias. It is used only if the settings say `privileged`.
    `horizon_days` is the length of the test that `recommended` foresees: by default, the log's.
    """

    def __init__(
        self,
        log: Log,
        first_test_slate: int,
        settings: EstimatorSettings,
        stream: Stream,
        examination: Floats | None = None,
        horizon_days: float | None = None,
    ) -> None:
        self._settings = settings
        if settings.position_bias == "privileged":
            if examination is None:
                raise ValueError("privileged position bias needs the true examination")
            examination = np.maximum(examination, 1e-12)
            self.position_bias = PositionBias(examination, examination, examination, "privileged")
        else:
            n_ranks = log.policy.slate_size if log.policy else int(log.rows.rank.max(initial=1))
            self.position_bias = estimate_position_bias(log, n_ranks)
        self._requests: EvaluatedRows | None = None
        self._depletion: Depletion | None = None
        if settings.rewards and first_test_slate < log.n_slates:
            theta = self.position_bias.value
            model = RewardModel(log, first_test_slate, theta, stream)
            self._requests = EvaluatedRows(log, first_test_slate, theta, model)
            self._rewards = [RewardRows.of(self._requests, name) for name in settings.rewards]
            if log.exclude_clicked:
                self._depletion = Depletion(self._requests, horizon_days, stream.child("wear"))

    def estimate(self, slates: Ints, scorer: Scorer | None = None) -> dict[str, PolicyEstimate]:
        """For a policy that shows these items: (evaluated slates, slate_size), padded with -1.

        Given the scorer behind them, `recommended` also foresees how its ranking is depleted.
        """
        rankings = (
            self._depletion.rankings(scorer) if self._depletion and scorer is not None else None
        )
        return self.estimate_target(FixedSlates(slates, self.position_bias.value), rankings)

    def estimate_target(
        self, target: Target, rankings: Ints | None = None
    ) -> dict[str, PolicyEstimate]:
        requests, settings = self._requests, self._settings
        if requests is None:
            nothing = PolicyEstimate(nan, warnings=(_NO_REQUESTS,))
            return dict.fromkeys(settings.estimator_names(), nothing)
        worths = [reward.worth.table for reward in self._rewards]
        reach, forecasts = forecast(requests, target, worths)
        matches = match(requests, target, reach)
        lacking = PolicyEstimate(nan, warnings=(_NO_POLICY,))
        results = dict.fromkeys(settings.estimator_names(), lacking)
        for reward, expected in zip(self._rewards, forecasts, strict=True):
            # One weighting's evidence at a time, since each can be as long as the log.
            for weighting, chosen in _by_weighting(matches).items():
                evidence = gather(requests, reach, matches[weighting], reward, expected)
                evidence = evidence._replace(cap=settings.weight_cap)
                for name, estimator in chosen.items():
                    results[metric_name(name, reward.name)] = _summarise(
                        estimator, evidence, matches[weighting], reward, requests.greedy
                    )
                del evidence
            for name, plugin in settings.estimators.items():
                rows = custom_rows(requests, target, reward, expected)
                results[metric_name(name, reward.name)] = run_custom(plugin, rows)
        if self._depletion and rankings is not None:
            shares = self._depletion.remaining(rankings, worths, [one.by_row for one in forecasts])
            for reward, share in zip(self._rewards, shares, strict=True):
                name, model = (metric_name(one, reward.name) for one in ("recommended", "dm"))
                results[name] = depleted(results[name], results[model].value, share)
        return results

    def observed(self) -> dict[Reward, Estimate]:
        """What the logging policy earned on the evaluated rows."""
        requests, earned = self._requests, {}
        if requests is None:
            return {}
        for reward in self._rewards:
            totals = np.bincount(requests.unit, reward.observed).astype(float)
            terms = Terms(totals, requests.shown, np.ones(0), reward.typical)
            earned[reward.name] = diagnostics.interval(terms, reward.least, reward.most)
        return earned


def _by_weighting(allowed: Container[Weighting]) -> dict[Weighting, dict[str, Estimator]]:
    """The estimators that a log allows, grouped by the weighting that each would use."""
    groups: dict[Weighting, dict[str, Estimator]] = {}
    for name, estimator in ESTIMATORS.items():
        if usable := [weighting for weighting in estimator.weightings if weighting in allowed]:
            groups.setdefault(usable[0], {})[name] = estimator
    return groups


def _summarise(
    estimator: Estimator, evidence: Evidence, found: Match, reward: RewardRows, greedy: bool
) -> PolicyEstimate:
    terms = estimator.terms(evidence)
    events = "clicks" if reward.name == "click" else "conversions"
    warnings = diagnostics.support_warnings(found.unsupported, estimator.modelled)
    if warnings and greedy:
        warnings.insert(0, _GREEDY)
    warnings += found.warnings
    used = evidence._replace(weight=terms.weight)
    warnings += diagnostics.sample_warnings(used, events, estimator.leans)
    return PolicyEstimate(
        *diagnostics.interval(terms, reward.least, reward.most),
        ess=diagnostics.effective_sample_size(terms.weight),
        max_weight=float(terms.weight.max(initial=0)),
        unsupported=found.unsupported,
        matched_clicks=int(evidence.click.sum()),
        warnings=tuple(warnings),
    )
