"""What a study found about each outcome, as plain data for `summary.json`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from recsim_eval.abtest.experiment import MISMATCH_LEVEL
from recsim_eval.core.arrays import Floats
from recsim_eval.core.estimate import Z_95, Estimate
from recsim_eval.offline.registry import METRICS, SAMPLED
from recsim_eval.studies.agreement import Measurements, metric_to_trust, spread
from recsim_eval.studies.evidence import RUNGS, compare_with_reality
from recsim_eval.studies.means import LIFT, has_code, over_worlds
from recsim_eval.studies.scoring import Record

if TYPE_CHECKING:  # The report imports this module, and must not reach the simulator through it.
    from recsim_eval.config.study import StudyConfig

# Below this, two measurements of the truth order more than a quarter of pairs differently.
USABLE_CEILING = 0.5

_BIASED = {name for name, metric in METRICS.items() if metric.family == SAMPLED}
_FIGURES = ["kendall_tau", "low", "high", "winner_rate", "regret", "regret_low", "regret_high"]


def ranking_means(values: Floats) -> Floats:
    """Means to rank by: (replicates, candidates) -> (candidates,).

    Where some are missing, each world's level is taken out, so that a candidate gains nothing by
    missing a world in which all are low. One that misses half of the worlds has no mean.
    """
    values = values[~np.isnan(values).all(axis=1)]
    known = ~np.isnan(values)
    if not known.all() and (always := known.all(axis=0)).any():
        values = values - values[:, always].mean(axis=1, keepdims=True)
    counts = known.sum(axis=0)
    means: Floats = np.nansum(values, axis=0) / np.where(2 * counts > len(values), counts, np.nan)
    return means


@dataclass(frozen=True)
class Ranking:
    """Which ordinary candidate is truly best on one outcome, and what shipping another would cost.

    Arrays are (replicates, candidates), and the leader is the best on average.
    """

    names: list[str]
    truth: Floats
    leader: str
    margins: Floats  # of each difference from the leader, over that world's users
    draws: bool
    form_error: float

    @property
    def wins(self) -> int:
        return int((self._of(self.leader) >= np.nan_to_num(self.truth).max(axis=1)).sum())

    @cached_property
    def level_with(self) -> list[str]:
        """Those that the leader is not shown to beat, nearest first."""
        losses = {name: self._loss(name) for name in self.names if name != self.leader}
        level = [name for name, loss in losses.items() if not loss.low > 0]
        return sorted(level, key=lambda name: losses[name].value)

    @property
    def contenders(self) -> list[str]:
        """Those that may be the best. One alone is the winner."""
        return [self.leader, *self.level_with]

    def cost(self, pick: str) -> Estimate:
        """The share of the leader's outcome that is lost by shipping `pick`."""
        # The leader was chosen on this same noise, so allow for every rival it might have been.
        might_lead = min(1 + len(self.level_with), max(len(self.names) - 1, 1))
        return self._loss(pick, might_lead).within(0, 1)

    def _loss(self, name: str, comparisons: int = 1) -> Estimate:
        best, margins = self._of(self.leader), self.margins[:, self.names.index(name)]
        return over_worlds(
            best - self._of(name),
            margins,
            per=best,
            draws=self.draws,
            form_error=self.form_error * (name != self.leader),
            comparisons=comparisons,
        )

    def _of(self, name: str) -> Floats:
        return self.truth[:, self.names.index(name)]


@dataclass(frozen=True)
class Findings:
    config: "StudyConfig"
    tables: Mapping[str, pd.DataFrame]
    measured: Measurements

    @property
    def metric(self) -> str:
        """The NDCG that a team would have trusted: the one nearest to the slate's length."""
        size = self.config.logging.slate_size
        return f"ndcg@{min(self.config.offline.k, key=lambda k: (abs(k - size), -k))}"

    @cached_property
    def picks(self) -> dict[str, list[str]]:
        """Each metric's best on average: several if they tie, none if there are no scores."""
        return {metric: self._best(scores) for metric, scores in self.measured.scores.items()}

    @cached_property
    def reality(self) -> dict[str, Record]:
        """On a twin, by metric: how simulated scores compare with the real log's."""
        if "real_offline" not in self.tables:
            return {}
        real, means = self.tables["real_offline"], self.tables["means"]
        return compare_with_reality(real, means, self.measured.candidates)

    def is_unlike_reality(self, metric: str) -> bool:
        differs = metric in self.reality and self.reality[metric]["differs"]
        return differs and "model_does_not_fit" not in self.config.overrule

    @cached_property
    def under_other_assumption(self) -> "Findings | None":
        """The same study, had clicks followed the other of ratings and choices."""
        tables = dict(self.tables)
        if (rows := tables.pop("other_assumption", None)) is None:
            return None
        truth = spread(rows, "outcome", self.measured.candidates, self.measured.replicates)
        tables["_differences"] = tables["_other_differences"]
        return Findings(self.config, tables, replace(self.measured, truth=truth))

    def lifts(self, outcome: str, source: str = "truth") -> dict[str, Estimate]:
        """Each candidate's mean lift over the control."""
        means = self.tables["means"]
        rows = means[(means["source"] == source) & (means["measure"] == outcome)]
        return {name: Estimate(*lift) for name, *lift in rows[["candidate", *LIFT]].to_numpy()}

    def is_privileged(self, metric: str) -> bool:
        given_the_truth = self.config.offline.position_bias == "privileged"
        return given_the_truth and metric in self.measured.estimators

    def agreement(self, outcome: str) -> dict[str, Record]:
        """By metric, its figures in the agreement table."""
        rows = self.rows("agreement", outcome)
        figures: list[Record] = rows[_FIGURES].to_dict("records")  # type: ignore[assignment]
        return dict(zip(rows["metric"], figures, strict=True))

    def outcome(self, outcome: str, advised: bool) -> Record:
        """Unless it is `advised`, nothing is named best and nothing is given a cost."""
        ceiling = self.rows("agreement", outcome)["noise_ceiling"].iloc[0]
        judged = advised and ceiling >= USABLE_CEILING
        ranking = self.ranking(outcome) if advised else None
        costs = self._costs(ranking, outcome) if ranking else {}
        gaps = self._gaps(outcome) if judged else {}
        by_metric = {
            metric: {"picks": picks, "cost": None, "gap": None}
            if self.is_unlike_reality(metric) or not picks
            else {"picks": picks, "cost": costs.get(picks[0]), "gap": gaps.get(metric)}
            for metric, picks in self.picks.items()
        }
        return {
            "winner": ranking.leader if ranking and not ranking.level_with else None,
            "leader": ranking.leader if ranking else None,
            "level_with": ranking.level_with if ranking else [],
            "wins": ranking.wins if ranking else 0,
            "cost": by_metric[self.metric]["cost"],
            "noise_ceiling": ceiling,
            "abtest": self._abtest(outcome, self.measured.candidates if advised else []),
            "ndcg": self.agreement(outcome)[self.metric],
            "trust": self.trust(outcome) if judged and self.trust_is_earned(outcome) else None,
            "gap": gaps.get(self.metric),
            "by_metric": by_metric,
        }

    def _costs(self, ranking: Ranking, outcome: str) -> dict[str, Record]:
        """Where the control leads, a cost is a lift turned round, and has that lift's interval."""
        costs = {name: ranking.cost(name) for name in ranking.names}
        if ranking.leader == self.config.control:
            costs |= {
                name: Estimate(max(-lift.value, 0), -lift.high, -lift.low).within(0, 1)
                for name, lift in self.lifts(outcome).items()
                if name != ranking.leader and np.isfinite(lift).all()
            }
        return {name: cost._asdict() for name, cost in costs.items()}

    def trust_is_earned(self, outcome: str) -> bool:
        """Whether the advice on metrics is more than an echo of what was assumed about clicks."""
        if not self.config.assumes_clicks or "depends_on_assumption" in self.config.overrule:
            return True
        if (other := self.under_other_assumption) is None:
            return False
        ours, theirs = ((each.trust(outcome) or {}).get("metric") for each in (self, other))
        return bool(ours == theirs)

    def rows(self, table: str, outcome: str) -> pd.DataFrame:
        rows = self.tables[table]
        return rows[rows["outcome"] == outcome]

    def _best(self, values: Floats) -> list[str]:
        means = ranking_means(values)
        best = np.flatnonzero(means == np.max(means, initial=-np.inf, where=~np.isnan(means)))
        return [self.measured.candidates[index] for index in best]

    def ranking(self, outcome: str) -> Ranking | None:
        names, truth = self.measured.candidates, self.measured.truth[outcome]
        if not (truth > 0).any() or not (best := self._best(truth)):
            return None
        pairs = self.rows("_differences", outcome)
        pairs = pairs[pairs["other"] == best[0]]
        variance = spread(pairs, "other", names, len(truth), "variance")[best[0]]
        rung, margins = RUNGS[self.config.world.rung], Z_95 * np.sqrt(variance)
        return Ranking(names, truth, best[0], margins, rung.draws, rung.form_errors.get(outcome, 0))

    def _abtest(self, outcome: str, arms: list[str]) -> Record:
        """How many of the replicates' tests saw one of these arms beat the control."""
        rows = self.rows("online", outcome)
        rows = rows[(rows["source"] == "abtest") & rows["candidate"].isin(arms)]
        judged = (
            rows["lift_low"].notna()
            & ~has_code(rows["warning_codes"], "few_events")
            & ~(rows["srm_p_value"] < MISMATCH_LEVEL)
        )
        differs = rows[judged & (rows["p_adjusted"] <= self.config.online.alpha)]
        better, worse = differs[differs["difference"] > 0], differs[differs["difference"] < 0]
        times_worse = worse["candidate"].value_counts()
        picks = better.sort_values("value").groupby("replicate")["candidate"].last()
        usual = picks.value_counts()
        detectable = pd.Series()
        if "planning" in self.tables:
            detectable = self.rows("planning", outcome)["detectable_lift_adjusted"]
        return {
            "tests_with_a_better_arm": len(picks),
            "usual_pick": usual.index[0] if len(usual) else None,
            "times_picked": int(usual.iloc[0]) if len(usual) else 0,
            "usually_worse": sorted(times_worse.index[2 * times_worse > self.config.replicates]),
            "detectable_lift": detectable.median() if detectable.notna().any() else None,
        }

    def trust(self, outcome: str) -> Record | None:
        measured = self.measured
        scores = {
            metric: measured.preferences(metric)
            for metric in measured.scores
            if metric == self.metric or self._can_be_advised(metric)
        }
        own = f"recommended:{outcome}"
        favourite = own if own in scores else "recommended"
        return metric_to_trust(scores, measured.truth[outcome], self.metric, favourite)

    def _can_be_advised(self, metric: str) -> bool:
        if metric.partition("@")[0] in _BIASED or self.is_privileged(metric):
            return False
        if self.is_unlike_reality(metric):
            return False
        scored = ~np.isnan(self.measured.scores[metric])
        if metric not in self.measured.estimators:
            return bool(scored.any(axis=0).all())
        recorded = metric.partition(":")[2] not in self.config.world.unrecorded
        return bool(recorded and scored.mean() > 0.5 and self._unanswered.get(metric, 0) <= 0.5)

    @cached_property
    def _unanswered(self) -> "pd.Series[float]":
        """For each estimator, the share of its estimates that it says the log cannot support."""
        rows = self.tables["estimators"]
        rows = rows[rows["candidate"].isin(self.measured.candidates)]
        return has_code(rows["warning_codes"], "cannot_answer").groupby(rows["metric"]).mean()

    def _gaps(self, outcome: str) -> dict[str, Record]:
        """By metric, the whole gap and its largest step."""
        if "gap" not in self.tables:
            return {}
        rows = self.rows("gap", outcome)
        causes = rows[rows["step"] != "ab_noise"].dropna(subset="change")
        totals = causes.groupby("metric")["change"].sum()
        main = causes.sort_values("change", kind="stable").drop_duplicates("metric", keep="last")
        return {
            row["metric"]: {"total": totals[row["metric"]], "main_step": row["step"]}
            | {key: row[key] for key in ("change", "low", "high")}
            for row in main.to_dict("records")
        }
