"""A study as the sections see it: its candidates, its metrics in plain words, and its means."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from math import ceil, inf
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from recsim_eval.core.wording import CAUSE_NAMES, OUTCOME_NAMES
from recsim_eval.offline.registry import METRICS, OWN, SAMPLED
from recsim_eval.ope.estimators import ESTIMATORS
from recsim_eval.report.cells import MISSING, candidate_cell
from recsim_eval.report.parts import (
    Choice,
    HtmlCell,
    HtmlTable,
    Json,
    Varied,
    distinct,
    shorten,
    styles_of,
)
from recsim_eval.results.contents import Contents
from recsim_eval.studies.evidence import RUNGS, no_advice
from recsim_eval.studies.means import ESTIMATE, mean_lifts, mean_rows, own_interval

_TAU = (
    "says how alike two orders of the candidates are: 1 is the same, 0 is chance, −1 is reversed."
)
_CAUSES = {
    "split": "tests on each user's last click, which is unlike fresh traffic.",
    "position_bias": "means that an item gets more clicks just for being near the top of the list.",
    "exposure_bias": "means that people could click only what the deployed recommender showed "
    "them, so a metric rewards copying it.",
}
# What the page has room for, when `room` is 1.
_SCORES = 9_000
_METRICS = 150
_POINTS_ON_CURVES = 1_200
_POINTS_ON_A_CURVE = 60
_ROWS_OF_SINGLE_TESTS = 120
_SINGLE_TESTS = 6

MEAN = "mean"


class ListedMetric(NamedTuple):
    name: str
    label: str  # short and unique, for charts
    family: str
    meaning: str
    lower_is_better: bool
    privileged: bool
    estimates: str  # for an off-policy estimator, the outcome that it is about

    @property
    def unit(self) -> str:
        """An estimator counts per impression, where the outcome of its name may count per user."""
        return f"{_rewarded(self.estimates)} per impression" if self.estimates else ""

    @property
    def cell(self) -> HtmlCell:
        flags = {
            "biased": self.family == SAMPLED,
            "privileged": self.privileged,
            "lower is better": self.lower_is_better,
        }
        tags = tuple(tag for tag in flags if flags[tag])
        return HtmlCell(self.name, tags=tags, lit_by=f"metric:{self.label}")


class ScoreColumn(NamedTuple):
    title: HtmlCell
    cells: Mapping[str, HtmlCell]  # by candidate

    def cell(self, candidate: str | None) -> HtmlCell:
        """A candidate's cell, or for None the title."""
        return self.title if candidate is None else self.cells.get(candidate, MISSING)


Cells = Callable[[str | None], HtmlCell | Varied]  # as `ScoreColumn.cell`


def explained(cause: str | None = None) -> list[tuple[str, str]]:
    """Tau, and the cause that a verdict names if it is a term of art."""
    term = [(CAUSE_NAMES[step].capitalize(), _CAUSES[step]) for step in _CAUSES if step == cause]
    return [*term, ("Tau", _TAU)]


def describe_metrics(results: Contents, most: int | None) -> dict[str, ListedMetric]:
    """The metrics, by family. Past `most`, those that the verdict names are kept first."""
    table = results.tables["metrics"].drop_duplicates("metric")
    lower = set(table["metric"][table["lower_is_better"]])
    names = _chosen(list(table["metric"]), results.summary, most)
    estimated = set(results.tables.get("estimators", {"metric": ()})["metric"])
    privileged = "privileged" in (
        results.config["offline"]["position_bias"],
        *results.config.get("sweep", {}).get("offline.position_bias", ()),
    )
    metrics = []
    for name, label in zip(names, distinct(shorten(name, 31) for name in names), strict=True):
        estimator, _, reward = name.partition(":")
        estimates = (reward or "ctr") * (name in estimated or estimator in ESTIMATORS)
        hidden = privileged and name in estimated
        about = _about_estimator(estimator, reward) if estimates else _about_metric(name)
        label += " (privileged)" * hidden
        metrics.append(ListedMetric(name, label, *about, name in lower, hidden, estimates))
    families = list(dict.fromkeys(metric.family for metric in metrics))
    return {m.name: m for m in sorted(metrics, key=lambda m: families.index(m.family))}


def _about_estimator(name: str, reward: str) -> tuple[str, str]:
    known = ESTIMATORS.get(name)
    meaning = known.meaning if known else "an estimator of your own"
    return f"Off-policy estimates of {_rewarded(reward)}", meaning


def _rewarded(reward: str) -> str:
    plurals = {"": "clicks", "ctr": "clicks", "conversion": "conversions"}
    return plurals.get(reward, reward.replace("_", " "))


def _about_metric(name: str) -> tuple[str, str]:
    if known := METRICS.get(name.partition("@")[0]):
        return known.family, known.meaning
    return OWN, "a metric of your own"


def _chosen(names: list[str], summary: Json, most: int | None) -> list[str]:
    headline = summary["headline_metric"]
    depth = headline.partition("@")[2]
    trusted = (found["trust"] for found in summary.get("outcomes", {}).values())
    needed = {headline, "recommended", *(trust["metric"] for trust in trusted if trust)}
    needed |= {f"{name}@{depth}" for name in ("diversity", "novelty", "coverage")}

    def priority(name: str) -> tuple[bool, bool, bool]:
        return name not in needed, name.partition("@")[2] not in ("", depth), ":" in name

    kept = needed | set(sorted(names, key=priority)[:most])
    return [name for name in names if name in kept]


def outcome_choice(summary: Json) -> Choice:
    """An outcome that the source data lacks says so wherever it is named."""
    unrecorded = summary["evidence"]["unrecorded"]
    cells = summary.get("cells", [{"summary": summary}])  # a sweep offers what all its cells have
    studies = [cell["summary"] for cell in cells if cell["summary"]]
    options = {
        key: name + " (assumed)" * (key in unrecorded)
        for key, name in OUTCOME_NAMES.items()
        if all(key in study["outcomes"] for study in studies) or key == summary["primary_outcome"]
    }
    return Choice("Outcome", options, summary["primary_outcome"])


def metric_choice(label: str, metrics: dict[str, ListedMetric], default: str) -> Choice:
    options = {name: metric.label for name, metric in metrics.items()}
    groups = {name: metric.family for name, metric in metrics.items()}
    return Choice(label, options, default if default in options else next(iter(options)), groups)


class Study:
    """`room` scales how much detail is kept. With None, all of it is."""

    def __init__(self, results: Contents, room: float | None) -> None:
        self.tables, self.summary, self.config = results.tables, results.summary, results.config
        listed = self.tables["candidates"]
        self.candidates = styles_of(listed["candidate"], listed["role"])
        if room == 0:  # As a last resort, tables use the short names too.
            self.candidates = {
                name: m._replace(name=m.label) for name, m in self.candidates.items()
            }
        self.labels = {name: style.label for name, style in self.candidates.items()}
        self.ordinary = [
            name for name, style in self.candidates.items() if style.role == "ordinary"
        ]
        self.control: str = self.summary["control"]
        self.headline: str = self.summary["headline_metric"]
        self.worlds = int(self.tables["online"]["replicate"].nunique())
        self.outcomes = outcome_choice(self.summary).options
        self.unrecorded: list[str] = self.summary["evidence"]["unrecorded"]
        self.findings: Json = self.summary.get("upgraded_outcomes") or self.summary["outcomes"]
        rung = RUNGS[self.summary["evidence"]["rung"]]
        self._draws, self.true = rung.draws, rung.true
        self._room = room
        self.metrics = describe_metrics(results, self._most(_SCORES, _METRICS))

    def _most(self, in_all: int, each: int) -> int | None:
        most = min(in_all / len(self.candidates), each)
        return None if self._room is None else int(self._room * most)

    @property
    def leader(self) -> str | None:
        """The candidate that is truly best on the primary outcome."""
        leader: str | None = self.findings[self.summary["primary_outcome"]]["leader"]
        return leader

    @property
    def has_advice(self) -> bool:
        return not all(map(self.refusal, self.outcomes))

    def refusal(self, outcome: str) -> str:
        """Why there is no advice on this outcome, or nothing if there is."""
        if outcome in self.unrecorded:
            return no_advice(outcome)
        if not (failed := self.findings[outcome].get("withheld")):
            return ""
        return (
            f"The verdict on {self.outcomes[outcome]} is withheld ({', '.join(failed)}), so these "
            "figures describe the simulation and are no advice."
        )

    @cached_property
    def tests(self) -> dict[str, str]:
        """The ways to look at the A/B test: as a mean, or in one of the first few worlds."""
        alone = range(self.worlds)[: self._most(_ROWS_OF_SINGLE_TESTS, _SINGLE_TESTS)]
        tests = {MEAN: f"mean of {self.worlds} worlds"} if self.worlds > 1 else {}
        return tests | {str(index): f"world {index + 1}" for index in alone} or {"0": "world 1"}

    @property
    def _over(self) -> str:
        return "for one more draw of the twin" if self._draws else "over the worlds"

    @property
    def intervals(self) -> str:
        """What the figures from `mean` are."""
        if self.worlds == 1:
            return "One simulated world, with 95% intervals over its users."
        return f"Means of {self.worlds} simulated worlds, with 95% intervals {self._over}."

    @property
    def test_intervals(self) -> str:
        """What the figures from `by_test` are."""
        if self.worlds == 1:
            return self.intervals
        return f"A mean has a 95% interval {self._over}, and one world has one over its users."

    @property
    def agreement_intervals(self) -> str:
        if self.worlds == 1:
            return "One simulated world gives no interval."
        return f"Means of {self.worlds} simulated worlds, with 95% intervals over the worlds."

    def mean(
        self,
        table: pd.DataFrame,
        keys: Sequence[str],
        column: str = "value",
        within: tuple[float, float] = (-inf, inf),
    ) -> pd.DataFrame:
        """For the curves and details that the table `means` does not hold."""
        return mean_rows(table, keys, column, self._draws, within)

    def by_test(
        self, table: pd.DataFrame, keys: Sequence[str], column: str, within: tuple[float, float]
    ) -> pd.DataFrame:
        """The figures of each of `tests`, told apart by `test`."""
        alone = own_interval(self._single_tests(table), [*keys, "test"], column)
        return self._with_mean(self.mean(table, keys, column, within), alone)

    def lifts(self, table: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
        """The lifts of each of `tests`, told apart by `test`."""
        return self._with_mean(mean_lifts(table, keys, self._draws), self._own_lifts(table, keys))

    @cached_property
    def overall_lifts(self) -> pd.DataFrame:
        """As `lifts`, over the whole test and all its users. The means are the saved ones."""
        keys, saved = ["outcome", "source", "candidate"], self._saved("outcome", "truth", "abtest")
        means = own_interval(saved, [*keys, "rough"], "lift")
        lifts = self._with_mean(means, self._own_lifts(self.tables["online"], keys))
        return lifts[lifts["candidate"] != self.control]

    def in_each_test(self, name: str) -> pd.DataFrame:
        """A table's rows once for each of `tests` that they are part of."""
        return self._with_mean(self.tables[name], self._single_tests(self.tables[name]))

    def _single_tests(self, table: pd.DataFrame) -> pd.DataFrame:
        rows = table[table["replicate"] < len(self.tests.keys() - {MEAN})]
        return rows.assign(test=rows["replicate"].astype(str))

    def _own_lifts(self, table: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
        """Each single test's, as the mean of one world."""
        rows = self._single_tests(table).assign(replicate=0)
        return mean_lifts(rows, [*keys, "test"], self._draws)

    def _with_mean(self, mean: pd.DataFrame, alone: pd.DataFrame) -> pd.DataFrame:
        parts = [mean.assign(test=MEAN), alone] if MEAN in self.tests else [alone]
        return pd.concat(parts, ignore_index=True)

    def _saved(self, measure: str, *sources: str) -> pd.DataFrame:
        means = self.tables["means"]
        return means[means["source"].isin(sources)].rename(columns={"measure": measure})

    def table(self, name: str) -> pd.DataFrame:
        """A table without the metrics and the days that there is no room for."""
        table = self.tables[name]
        if "metric" in table:
            table = table[table["metric"].isin(self.metrics)]
        most = self._most(_POINTS_ON_CURVES, _POINTS_ON_A_CURVE)
        if "day" in table and most is not None:
            days = np.unique(table["day"])
            kept = [*days[:: ceil(len(days) / max(most, 2))], days[-1]]
            table = table[table["day"].isin(kept)]
        return table

    def candidate(self, row: Any) -> HtmlCell:
        return candidate_cell(self.candidates[row["candidate"]])

    def by_candidate(self, columns: Iterable[Cells]) -> HtmlTable:
        """A row for each candidate."""
        names = {n: candidate_cell(look, n == self.control) for n, look in self.candidates.items()}
        cells = [ScoreColumn(HtmlCell("Candidate"), names).cell, *columns]
        header, *rows = ([cell(name) for cell in cells] for name in (None, *self.candidates))
        return HtmlTable(header, rows)

    def labelled(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The rows that have a value, with the candidate's short name as `label`."""
        return frame.assign(label=frame["candidate"].map(self.labels)).dropna(subset="value")

    @cached_property
    def scores(self) -> pd.DataFrame:
        scores = self._saved("metric", "offline")[["metric", "candidate", *ESTIMATE, "worlds"]]
        return scores[scores["metric"].isin(self.metrics)]

    @cached_property
    def truth(self) -> pd.DataFrame:
        return self._saved("outcome", "truth")[["outcome", "candidate", *ESTIMATE, "worlds"]]

    @cached_property
    def plotted_scores(self) -> pd.DataFrame:
        return self.labelled(self.scores)
