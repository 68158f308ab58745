"""What a study found about each outcome, as plain data for `summary.json`."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from recsim_eval.abtest.assignment import MISMATCH_LEVEL
from recsim_eval.core.arrays import Floats
from recsim_eval.core.estimate import Z_95
from recsim_eval.offline.registry import METRICS, SAMPLED
from recsim_eval.studies.agreement import Standings, spread
from recsim_eval.studies.contest import Contest, ranking_means
from recsim_eval.studies.rungs import RUNGS
from recsim_eval.studies.scoring import Record
from recsim_eval.studies.trust import metric_to_trust

if TYPE_CHECKING:
    from recsim_eval.config.study import StudyConfig

# Below this, two measurements of the truth order more than a quarter of pairs differently.
USABLE_CEILING = 0.5

_BIASED = {name for name, metric in METRICS.items() if metric.family == SAMPLED}
_FIGURES = ["kendall_tau", "low", "high", "winner_rate", "regret", "regret_low", "regret_high"]


@dataclass(frozen=True)
class Findings:
    config: "StudyConfig"
    tables: Mapping[str, pd.DataFrame]
    standings: Standings

    @property
    def metric(self) -> str:
        """The NDCG that a team would have trusted: the one nearest to the slate's length."""
        size = self.config.logging.slate_size
        return f"ndcg@{min(self.config.offline.k, key=lambda k: (abs(k - size), -k))}"

    @property
    def draws(self) -> bool:
        return RUNGS[self.config.world.rung].draws

    @cached_property
    def picks(self) -> dict[str, list[str]]:
        """Each metric's best on average: several if they tie, none if there are no scores."""
        return {metric: self._best(scores) for metric, scores in self.standings.scores.items()}

    def is_privileged(self, metric: str) -> bool:
        given_the_truth = self.config.offline.position_bias == "privileged"
        return given_the_truth and metric in self.standings.estimators

    def agreement(self, outcome: str) -> dict[str, Record]:
        """By metric, its figures in the agreement table."""
        rows = self.rows("agreement", outcome)
        figures: list[Record] = rows[_FIGURES].to_dict("records")  # type: ignore[assignment]
        return dict(zip(rows["metric"], figures, strict=True))

    def outcome(self, outcome: str) -> Record:
        """Nothing is named best, on an outcome that the source data does not record."""
        recorded = outcome not in self.config.world.unrecorded
        ceiling = self.rows("agreement", outcome)["noise_ceiling"].iloc[0]
        judged = recorded and ceiling >= USABLE_CEILING
        contest = self._contest(outcome) if recorded else None
        costs = {n: contest.cost(n)._asdict() for n in contest.names} if contest else {}
        gaps = self._gaps(outcome) if judged else {}
        by_metric = {
            metric: {
                "picks": picks,
                "cost": costs.get(picks[0]) if picks else None,
                "gap": gaps.get(metric),
            }
            for metric, picks in self.picks.items()
        }
        return {
            "winner": contest.leader if contest and not contest.level_with else None,
            "leader": contest.leader if contest else None,
            "level_with": contest.level_with if contest else [],
            "wins": contest.wins if contest else 0,
            "cost": by_metric[self.metric]["cost"],
            "noise_ceiling": ceiling,
            "abtest": self._abtest(outcome, self.standings.candidates if recorded else []),
            "ndcg": self.agreement(outcome)[self.metric],
            "trust": self._trust(outcome) if judged else None,
            "gap": gaps.get(self.metric),
            "by_metric": by_metric,
        }

    def rows(self, table: str, outcome: str) -> pd.DataFrame:
        rows = self.tables[table]
        return rows[rows["outcome"] == outcome]

    def _best(self, values: Floats) -> list[str]:
        means = ranking_means(values)
        best = np.flatnonzero(means == np.max(means, initial=-np.inf, where=~np.isnan(means)))
        return [self.standings.candidates[index] for index in best]

    def _contest(self, outcome: str) -> Contest | None:
        names, truth = self.standings.candidates, self.standings.truth[outcome]
        if not (truth > 0).any() or not (best := self._best(truth)):
            return None
        pairs = self.rows("_differences", outcome)
        pairs = pairs[pairs["other"] == best[0]]
        variance = spread(pairs, "other", names, len(truth), "variance")[best[0]]
        return Contest(names, truth, best[0], Z_95 * np.sqrt(variance), self.draws)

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

    def _trust(self, outcome: str) -> Record | None:
        standings = self.standings
        scores = {
            metric: standings.preferences(metric)
            for metric in standings.scores
            if metric == self.metric or self._can_be_advised(metric)
        }
        own = f"recommended:{outcome}"
        favourite = own if own in scores else "recommended"
        return metric_to_trust(scores, standings.truth[outcome], self.metric, favourite)

    def _can_be_advised(self, metric: str) -> bool:
        if metric.partition("@")[0] in _BIASED or self.is_privileged(metric):
            return False
        scored = ~np.isnan(self.standings.scores[metric])
        if metric not in self.standings.estimators:
            return bool(scored.any(axis=0).all())
        return bool(
            scored.mean() > 0.5 and metric.partition(":")[2] not in self.config.world.unrecorded
        )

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


def has_code(warning_codes: pd.Series, code: str) -> pd.Series:
    return warning_codes.map(lambda codes: code in codes.split()).astype(bool)
