"""Every estimator on one log, the user's own included."""

from collections.abc import Container, Iterator, Sequence
from functools import cached_property
from math import inf, nan

import numpy as np
import pandas as pd

from recsim_eval.behaviour.attraction import RewardModel
from recsim_eval.behaviour.position_bias import PositionBias, position_bias_given_history
from recsim_eval.behaviour.visits import VisitModel
from recsim_eval.core.arrays import Bools, Floats, Ints
from recsim_eval.core.errors import InputError
from recsim_eval.core.estimate import Estimate, ratio_estimate
from recsim_eval.core.log import Log
from recsim_eval.core.notices import Notice
from recsim_eval.core.plugins import Plugin, blame
from recsim_eval.core.stream import Stream
from recsim_eval.ope import diagnostics
from recsim_eval.ope.comparison import SKETCH_SIZE, interval, margins_of
from recsim_eval.ope.diagnostics import PolicyEstimate
from recsim_eval.ope.estimators import ESTIMATORS, Estimator, Evidence, Terms, Weighting
from recsim_eval.ope.evaluated import EvaluatedRows, Expectation, RewardRows, Support, expect
from recsim_eval.ope.spec import RETENTION, EstimatorSettings, Reward, metric_name
from recsim_eval.ope.targets import FixedSlates, Target
from recsim_eval.ope.weights import Match, match

Estimates = dict[str, PolicyEstimate]

_NO_REQUESTS = diagnostics.cannot_answer(": there are no slates to evaluate.")
NEEDS_POLICY = Notice(
    "needs_logging_policy",
    "Needs the logging policy's chance of showing each item at every rank. This log has only the "
    "propensity of the rank that was shown.",
)
NEEDS_SLATES = Notice("needs_fixed_slates", "Needs a policy that has one slate for each request.")
_GREEDY = Notice(
    "cannot_answer",
    "The logging policy never explored, so the log cannot answer for any item that it did not "
    "already show.",
)


class OffPolicyEvaluator:
    """Estimates policies on the slates from `first_test_slate` on.

    Args:
        examination: The true position bias. It is used only if the settings say `privileged`.
        horizon_days: The length of the test whose retention is foreseen: by default, the log's.
        all_users: Whether the log's users are all that matter, and not a sample of them.
        amounts: A number for each of the log's clicks, to be estimated in its place.
        loggers: Which logger served each slate, where the log pools several.
    """

    def __init__(
        self,
        log: Log,
        first_test_slate: int,
        settings: EstimatorSettings,
        stream: Stream,
        examination: Floats | None = None,
        horizon_days: float | None = None,
        *,
        all_users: bool = False,
        amounts: Floats | None = None,
        loggers: Ints | None = None,
    ) -> None:
        if log.time_spent is None:
            rewards = tuple(name for name in settings.rewards if name != "time_spent")
            settings = settings.model_copy(update={"rewards": rewards})
        self.settings, self.stream, self._all_users = settings, stream, all_users
        self._days = log.end - log.start if horizon_days is None else horizon_days
        if settings.position_bias == "privileged":
            if examination is None:
                raise ValueError("privileged position bias needs the true examination")
            examination = np.maximum(examination, 1e-12)
            self.position_bias = PositionBias(examination, examination, examination, "privileged")
        else:
            n_ranks = log.policy.slate_size if log.policy else int(log.rows.rank.max(initial=1))
            self.position_bias = position_bias_given_history(log, n_ranks)
        self.requests: EvaluatedRows | None = None
        if settings.rewards and first_test_slate < log.n_slates:
            theta = self.position_bias.value
            model = RewardModel(log, first_test_slate, theta, stream)
            self.requests = requests = EvaluatedRows(log, first_test_slate, theta, model, loggers)
            # Every forecast starts from clicks, whether or not they are wanted.
            names = dict.fromkeys(["click", *settings.rewards])
            self._rewards = [RewardRows.of(requests, n, amounts) for n in names if n != "retention"]

    @cached_property
    def visits(self) -> VisitModel:
        assert self.requests is not None
        return VisitModel(self.requests.whole, self.requests.clicked_items, self._days)

    def estimate(self, slates: Ints) -> Estimates:
        """For a policy that shows these items: (evaluated slates, slate_size), padded with -1."""
        return self.estimate_target(FixedSlates(slates, self.position_bias.value))

    def one_step(self, slates: Ints) -> Estimates:
        """The same without retention, but with clicks whether or not they are wanted."""
        assert self.requests is not None
        return self._one_step(self.requests, FixedSlates(slates, self.position_bias.value))

    def estimate_target(self, target: Target) -> Estimates:
        if (requests := self.requests) is None:
            nothing = PolicyEstimate(nan, warnings=(_NO_REQUESTS,))
            return dict.fromkeys(self.settings.estimator_names(), nothing)
        found = self._one_step(requests, target)
        if "retention" in self.settings.rewards:
            sums = [one.by_unit.sum() for one in expect(requests, target, self.visits.signals)[1]]
            experience = np.array(sums) / requests.log.n_slates
            found[RETENTION] = self._retention(experience, found["recommended"])
        return self.wanted(found)

    def observed(self, among: Bools | bool = True) -> dict[Reward, PolicyEstimate]:
        """What the logger earned on the evaluated rows or some of them, and its retention."""
        if (requests := self.requests) is None:
            return {}
        earned: dict[Reward, PolicyEstimate] = {}
        counted = requests.sample_weight * among
        for reward in self._rewards:
            totals = requests.per_unit(reward.observed * counted)
            terms = Terms(totals, requests.per_unit(counted), np.ones(0), reward.typical)
            margins = margins_of(terms, np.zeros(SKETCH_SIZE))
            estimate = interval(terms, reward.least, reward.most)
            earned[reward.name] = PolicyEstimate(*estimate, margins=margins)
        if "retention" in self.settings.rewards:
            earned["retention"] = self._retention(self.visits.logged, earned["click"])
        return {name: earned[name] for name in self.settings.rewards}

    def _retention(self, experience: Floats, clicks: PolicyEstimate) -> PolicyEstimate:
        """It shares the diagnostics and the errors of the estimate of clicks."""
        if lacks := self.visits.lacks:
            return PolicyEstimate(nan, warnings=(diagnostics.cannot_answer(f": {lacks}."),))
        assert clicks.margins is not None
        value, margins = self.visits.retention(experience, clicks.margins / (clicks.value or inf))
        margin = float(np.linalg.norm(margins))
        _, low, high = Estimate(value, value - margin, value + margin).within(0, 1)
        return clicks._replace(value=value, low=low, high=high, margins=margins)

    def wanted(self, found: Estimates) -> Estimates:
        """Those that the settings ask for, each with a reason if the log cannot give it."""
        assert self.requests is not None
        lacking = PolicyEstimate(
            nan, warnings=(NEEDS_SLATES if self.requests.log.policy else NEEDS_POLICY,)
        )
        return {name: found.get(name, lacking) for name in self.settings.estimator_names()}

    def _one_step(self, requests: EvaluatedRows, target: Target) -> Estimates:
        settings, results = self.settings, {}
        chosen = {name: ESTIMATORS[name] for name in settings.built_in_estimators()}
        values = [reward.click_value for reward in self._rewards]
        support, expectations = expect(requests, target, values, by_row=bool(settings.estimators))
        rewards = list(zip(self._rewards, expectations, strict=True))
        weightings = {weighting for one in chosen.values() for weighting in one.weightings}
        matches = match(requests, target, support, weightings)
        for weighting, estimators in _by_weighting(chosen, matches).items():
            found = matches[weighting]
            for reward, evidence in _evidence(requests, support, found, rewards):
                for name, estimator in estimators.items():
                    terms = estimator.terms(evidence._replace(cap=settings.weight_cap))
                    used = evidence._replace(weight=terms.weight)
                    ess = diagnostics.effective_sample_size(used.weight * used.sample_weight)
                    results[metric_name(name, reward.name)] = PolicyEstimate(
                        *interval(terms, reward.least, reward.most, self._all_users),
                        ess=ess,
                        max_weight=float(used.weight.max(initial=0)),
                        unsupported=found.unsupported,
                        matched_clicks=int(np.count_nonzero(used.click)),
                        warnings=_warnings(estimator, used, ess, found, reward, requests.greedy),
                        margins=margins_of(terms, support.sketch),
                    )
        for reward, expected in rewards:
            for name, plugin in settings.estimators.items():
                if reward.name in settings.rewards:
                    rows = _custom_rows(requests, target, reward, expected)
                    results[metric_name(name, reward.name)] = _run_custom(plugin, rows)
        return results


def _by_weighting(
    estimators: dict[str, Estimator], allowed: Container[Weighting]
) -> dict[Weighting, dict[str, Estimator]]:
    """The estimators that a log allows, grouped by the weighting that each would use."""
    groups: dict[Weighting, dict[str, Estimator]] = {}
    for name, estimator in estimators.items():
        if usable := [weighting for weighting in estimator.weightings if weighting in allowed]:
            groups.setdefault(usable[0], {})[name] = estimator
    return groups


def _evidence(
    requests: EvaluatedRows,
    support: Support,
    found: Match,
    rewards: Sequence[tuple[RewardRows, Expectation]],
) -> Iterator[tuple[RewardRows, Evidence]]:
    """One reward's at a time, since each can be as long as the log."""
    rows = found.rows
    unit, click = requests.unit.take(rows), requests.log.rows.click.take(rows)
    sample_weight, looks = requests.sample_weight.take(rows), requests.row_looks.take(rows)
    for reward, expected in rewards:
        predicted, size = reward.predicted.take(rows), reward.typical if reward.typical < inf else 0
        evidence = Evidence(
            shown=support.shown,
            looks=support.looks,
            direct=expected.by_unit,
            unit=unit,
            weight=found.weight,
            examination=looks,
            click=click,
            reward=sample_weight * reward.observed.take(rows),
            predicted=sample_weight * predicted,
            variance=sample_weight * np.maximum(size * np.abs(predicted) - predicted**2, 0),
            model_variance=expected.variance,
            personal=requests.model.personal,
            typical_reward=reward.typical,
            sample_weight=sample_weight,
        )
        yield reward, evidence


def _warnings(
    estimator: Estimator,
    evidence: Evidence,
    ess: float,
    found: Match,
    reward: RewardRows,
    greedy: bool,
) -> tuple[Notice, ...]:
    unsupported = diagnostics.support_warnings(found.unsupported, estimator.modelled)
    return (
        *[_GREEDY] * bool(unsupported and greedy),
        *unsupported,
        *found.warnings,
        *diagnostics.sample_warnings(evidence, ess, reward.events, estimator.leans),
    )


def _custom_rows(
    requests: EvaluatedRows, target: Target, reward: RewardRows, expected: Expectation
) -> pd.DataFrame:
    """What users' estimators are given: a row per shown item."""
    log, request = requests.log, requests.request
    item, rank = log.rows.item, log.rows.rank
    columns = {
        "user": log.per_row(log.slates.user),
        "slate": log.per_row(log.slates.id),
        "rank": rank.astype(np.int32),
        "item": item,
        "reward": reward.observed,
        "propensity": log.rows.propensity,
        "target_propensity": target.probability(request, item, rank),
        "examination": requests.examination[rank - 1],
        "exposure": nan if requests.exposure is None else requests.exposure,
        "target_exposure": target.exposure(request, item),
        "predicted": reward.predicted,
        "direct": expected.by_row,
        "filled": target.fills(request, rank),
        "sample_weight": 1.0 if log.weight is None else log.weight,
    }
    return pd.DataFrame(columns)


def _run_custom(plugin: Plugin, rows: pd.DataFrame) -> PolicyEstimate:
    """Average the terms that the estimator gives for each row, or take its single number."""
    estimator = plugin.build()
    if not callable(getattr(estimator, "estimate", None)):
        raise InputError(f"{plugin.label} has no method estimate(rows). Add one.")
    with blame(f"{plugin.label}.estimate"):
        answer = estimator.estimate(rows.copy())
    if isinstance(answer, pd.Series) and answer.index.sort_values().equals(rows.index):
        answer = answer.sort_index()
    terms = np.asarray(answer)
    if terms.dtype.kind not in "biuf" or terms.shape not in ((), (len(rows),)):
        raise InputError(
            f"{plugin.label}.estimate returned {type(answer).__name__} of shape {terms.shape}. "
            f"Return a number, or a number for each of the {len(rows):,} rows."
        )
    if not np.isfinite(terms).all():
        return PolicyEstimate(
            nan, warnings=(Notice("not_finite", f"{plugin.label} returned NaN or infinity."),)
        )
    if terms.ndim == 0:
        reason = Notice(
            "no_interval", f"{plugin.label} returned one number, so it has no interval."
        )
        return PolicyEstimate(float(terms), warnings=(reason,))
    unit = np.unique(rows["user"], return_inverse=True)[1]
    earned, shown = (
        np.bincount(unit, x * rows["sample_weight"]).astype(float) for x in (terms, rows["filled"])
    )
    totals = Terms(earned, shown, np.ones(0), 0.0)
    found = ratio_estimate(earned, shown)
    if found.value >= 0 and rows["reward"].min() >= 0:
        found = found.within(0, np.inf)
    return PolicyEstimate(*found, margins=margins_of(totals, np.zeros(SKETCH_SIZE)))
