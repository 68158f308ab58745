"""Measures the A/B statistics' error rates on simulated users. See README.md."""

import sys
from dataclasses import dataclass
from math import ceil
from pathlib import Path

import numpy as np
import pandas as pd

from recsim_eval.abtest.analysis import MetricAnalysis, always_valid_p_values
from recsim_eval.abtest.experiment import Experiment, OnlineMetric, PerUnit, assign
from recsim_eval.abtest.lifts import compare
from recsim_eval.abtest.planning import TrueLifts, plan
from recsim_eval.abtest.simulated import before_test, day_by_day
from recsim_eval.abtest.spec import Standards
from recsim_eval.config.load import load_config
from recsim_eval.core.activity import Activity
from recsim_eval.core.estimate import linearise
from recsim_eval.core.outcomes import OUTCOMES
from recsim_eval.core.stream import Stream
from recsim_eval.policies.spec import Greedy
from recsim_eval.studies.logging_period import refit, start_production
from recsim_eval.studies.trials import Trials

sys.path.insert(0, str(Path(__file__).parents[1]))
from harness import END, START

CONFIG = {
    "world": {"users": 50_000},
    "candidates": {"control": {"kind": "popularity"}, "other": {"kind": "item_knn"}},
}
STREAM, STANDARDS, EVENTS = Stream.from_seed(0), Standards(), 100
CRITERIA = {
    "false positives": (0.035, 0.065),
    "false positives, 90/10": (0.035, 0.065),
    "sequential false positives": (0, 0.06),
    "sequential power": (0.8, 1),
    "coverage": (0.92, 0.98),
    "coverage of the detectable lift": (0.92, 0.98),
    "predicted minus simulated power": (-0.05, 0.05),
}


def simulate() -> dict[str, Activity]:
    config = load_config(CONFIG)
    production = start_production(config, STREAM.child("world"))
    log = production.run().before(float(config.logging.days))
    scorers = {
        name: refit(name, spec, STREAM.child("fit"), log, production.platform)
        for name, spec in config.candidates.items()
    }
    before = Activity.from_log(log, production.platform.arrived())
    trials = Trials(
        config,
        production.platform,
        scorers,
        policies=dict.fromkeys(scorers, Greedy().start(production.platform.slate_size)),
        stream=STREAM.child("online"),
        pre_period=before,
        recorder=production.recorder,
        past=None,
    )

    def fork(name: str, luck: str) -> Activity:
        return trials.everyone(name, trials.shortlist(name, trials.users), luck)

    return {
        "before": before,
        "control": fork("control", "first"),
        "again": fork("control", "second"),
        "other": fork("other", "first"),
    }


@dataclass
class Population:
    """One outcome. An arm is an array of (days, numerator and denominator so far, users)."""

    name: str
    forks: dict[str, Activity]

    def __post_init__(self) -> None:
        self.outcome, self.stream = OUTCOMES[self.name], STREAM.child(self.name)
        self.covariate = np.array(before_test(self.outcome, self.forks["before"]))
        self.control = self.arm("control")
        share = np.mean(self.control[-1, 0] > 0)
        rarest = min(share, 1 - share) if self.name == "retention" else share
        self.arm_size = max(ceil(EVENTS / rarest), 200)

    def arm(self, fork: str) -> np.ndarray:
        return np.array([day.so_far.values for day in day_by_day(self.outcome, self.forks[fork])])

    def lift(self, arm: np.ndarray) -> float:
        return linearise(*arm[-1])[0] / linearise(*self.control[-1])[0] - 1

    def raised(self, lift: float) -> np.ndarray:
        arm, counts = self.control.copy(), self.control[:, 0]
        if self.outcome.denominator:
            arm[:, 0] *= 1 + lift
            return arm
        extra = 1 - counts if self.name == "retention" else self.arm("again")[:, 0]
        share = lift * counts[-1].sum() / extra[-1].sum()
        assert share <= 1 or self.name != "retention", "retention cannot pass 100%"
        chance = self.stream.child("raised").uniform(np.arange(counts.shape[1]))
        arm[:, 0] += np.floor(share + chance) * extra
        return arm

    def detectable_lift(self) -> float:
        """What the planning table gives for a very large A/A test, scaled to the arms' size."""
        n = self.control.shape[2]
        twice = (PerUnit(*np.tile(values, 2)) for values in (self.control[-1], self.covariate))
        metric = OnlineMetric(self.name, next(twice), covariate=next(twice))
        experiment = Experiment(np.repeat([0, 1], n), ["a", "b"], 0, [1, 1])
        table = plan(MetricAnalysis(experiment, metric, STANDARDS))
        return table["detectable_lift"][0] * np.sqrt(n / self.arm_size)

    def tests(self, check: str, treatment: np.ndarray, runs: int, shares=(1, 1), daily=False):
        """Yield each test's experiment, and its metric on the last day or on every day."""
        stream, size = self.stream.child(check), self.arm_size * sum(shares)
        rng, n = stream.generator(), self.control.shape[2]
        both = np.concatenate([self.control, treatment], axis=2)[0 if daily else -1 :]
        both = np.ascontiguousarray(both.transpose(2, 0, 1))
        for run in range(runs):
            users = rng.integers(n, size=size)
            arm = assign(np.arange(size), shares, stream.child(run))
            covariate = PerUnit(*self.covariate.take(users, axis=1))
            days = np.ascontiguousarray(both[users + n * arm].transpose(1, 2, 0))
            metrics = [OnlineMetric(self.name, PerUnit(*day), covariate=covariate) for day in days]
            yield Experiment(arm, ["a", "b"], 0, shares), metrics


def false_positives(population: Population, shares: tuple[int, int]) -> float:
    tests = population.tests(f"A/A {shares}", population.control, 4000, shares)
    return np.mean([compare(test, last).p_value[1] <= STANDARDS.alpha for test, [last] in tests])


def daily_rejections(population: Population, treatment: np.ndarray, runs: int) -> np.ndarray:
    """How often the sequential test rejects, and how often a fixed test read daily does."""
    found = []
    for test, days in population.tests(f"daily {runs}", treatment, runs, daily=True):
        looks = [compare(test, metric) for metric in days]
        cautious = np.array([look.cautious_p_value for look in looks])
        always_valid = always_valid_p_values(cautious, np.arange(1, len(looks) + 1))[-1, 1]
        found.append([always_valid, np.fmin.reduce([look.p_value[1] for look in looks])])
    return np.mean(np.less_equal(found, STANDARDS.alpha), axis=0)


def coverage(population: Population, treatment: np.ndarray) -> float:
    truth, tests = population.lift(treatment), population.tests("coverage", treatment, 2000)
    bounds = [compare(test, last).lift_interval for test, [last] in tests]
    return np.mean([low[1] <= truth <= high[1] for low, high in bounds])


def powers(population: Population, treatment: np.ndarray) -> np.ndarray:
    """Predicted power, simulated power, and coverage."""
    truth, found = np.array([0, population.lift(treatment)]), []
    for test, [last] in population.tests("power", treatment, 2000):
        analysis = MetricAnalysis(test, last, STANDARDS)
        significant = analysis.overall.p_value[1] <= STANDARDS.alpha
        low, high = (bound[1] for bound in analysis.overall.lift_interval)
        predicted = plan(analysis, TrueLifts(truth))["power"][0]
        found.append([predicted, significant, low <= truth[1] <= high])
    return np.mean(found, axis=0)


def measure(population: Population) -> dict[str, float]:
    detectable, other = population.detectable_lift(), population.arm("other")
    sequential, peeking = daily_rejections(population, population.control, 2000)
    predicted, simulated, covered = powers(population, population.raised(detectable))
    return {
        "users an arm": population.arm_size,
        "false positives": false_positives(population, (1, 1)),
        "false positives, 90/10": false_positives(population, (9, 1)),
        "false positives, fixed test read daily": peeking,
        "sequential false positives": sequential,
        "detectable lift": detectable,
        "sequential power": daily_rejections(population, population.raised(2 * detectable), 500)[0],
        "true lift of the other recommender": population.lift(other),
        "coverage": coverage(population, other),
        "coverage of the detectable lift": covered,
        "predicted power": predicted,
        "simulated power": simulated,
        "predicted minus simulated power": predicted - simulated,
    }


def markdown(table: pd.DataFrame, met: dict[str, bool]) -> str:
    lines = [["Check", *table, "Criterion"], ["---"] * (len(table.columns) + 2)]
    for check, row in table.iterrows():
        form = ",.0f" if check == "users an arm" else "z.1%"
        verdict = {None: "", True: "met", False: "**not met**"}[met.get(check)]
        lines.append([check, *(format(value, form) for value in row), verdict])
    headline = "**Met:** every criterion." if all(met.values()) else "**Not met:** see the table."
    return "\n".join([headline, "", *(f"| {' | '.join(line)} |" for line in lines)])


def main() -> int:
    folder, forks = Path(__file__).parent, simulate()
    outcomes = forks["before"].outcomes
    table = pd.DataFrame({name: measure(Population(name, forks)) for name in outcomes})
    table.to_csv(folder / "results.csv", float_format="%.5g", index_label="check")
    met = {check: table.loc[check].between(*bounds).all() for check, bounds in CRITERIA.items()}
    page, result = folder / "README.md", markdown(table, met)
    before, rest = page.read_text("utf-8").split(START)
    page.write_text(f"{before}{START}\n\n{result}\n\n{rest[rest.index(END) :]}", "utf-8")
    print(result)
    return 0 if all(met.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
