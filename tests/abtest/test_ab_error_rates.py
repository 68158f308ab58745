"""Quick, seeded versions of experiments/ab_calibration.

Each bound is three binomial standard errors from the nominal rate.
"""

import numpy as np
import pytest

from recsim_eval.abtest import planning
from recsim_eval.abtest.analysis import MetricAnalysis
from recsim_eval.abtest.experiment import Day, Experiment, OnlineMetric, PerUnit, View
from recsim_eval.abtest.lifts import compare
from recsim_eval.abtest.planning import plan
from recsim_eval.abtest.simulated import before_test, day_by_day, per_user
from recsim_eval.abtest.spec import Standards
from recsim_eval.core.outcomes import OUTCOMES

POPULATION, USERS = 40_000, 2000
EXPERIMENT = Experiment(np.arange(USERS) % 2, ["old", "new"], 0, [1, 1])


@pytest.fixture(scope="module")
def population(draw_activity):
    """What each user would do under the control and under a better arm, and did before."""
    forks = [draw_activity(POPULATION, 7, boost) for boost in (1.0, 1.1)]
    return *forks, draw_activity(POPULATION, 7, period=1)


def sample(old, new, users):
    return PerUnit(
        *(np.where(EXPERIMENT.arm, b[users], a[users]) for a, b in zip(old, new, strict=True))
    )


def draws(runs):
    return np.random.default_rng(0).integers(POPULATION, size=(runs, USERS))


def ratio(values):
    return values.numerator.sum() / values.denominator.sum()


@pytest.mark.parametrize("name", OUTCOMES)
def test_false_positives_coverage_and_power_are_as_promised(population, name):
    outcome = OUTCOMES[name]
    old, new = (per_user(outcome, fork) for fork in population[:2])
    before, truth = before_test(outcome, population[2]), ratio(new) / ratio(old) - 1
    runs = []
    for users in draws(600):
        covariate = sample(before, before, users)
        same = compare(EXPERIMENT, OnlineMetric(name, sample(old, old, users), covariate=covariate))
        metric = OnlineMetric(name, sample(old, new, users), covariate=covariate)
        test = compare(EXPERIMENT, metric)
        low, high = (bound[1] for bound in test.lift_interval)
        predicted = planning.power(truth * test.base / test.error_and_dof[0], 0.05)[1]
        runs.append((same.p_value[1] < 0.05, low < truth < high, test.p_value[1] < 0.05, predicted))
    false_positives, coverage, power, predicted = np.mean(runs, axis=0)
    assert false_positives == pytest.approx(0.05, abs=0.027)
    assert coverage == pytest.approx(0.95, abs=0.027)
    assert predicted == pytest.approx(power, abs=0.06)


def test_looking_every_day_fools_the_fixed_test_but_not_the_sequential_one(population):
    totals = [day.so_far.values for day in day_by_day(OUTCOMES["ctr"], population[0])]

    def analyse(users, lift):
        views = []
        for old in totals:
            new = old._replace(numerator=old.numerator * (1 + lift))
            views.append(View(sample(old, new, users)))
        days = [Day(number, view, view) for number, view in enumerate(views, 1)]
        metric = OnlineMetric("ctr", views[-1].values, days=lambda: iter(days))
        return MetricAnalysis(EXPERIMENT, metric, Standards())

    same = [analyse(users, 0) for users in draws(250)]
    peeking = [any(day["p_value"][0] < 0.05 for day in each.by_day()) for each in same]
    assert np.mean(peeking) > 0.1
    assert np.mean([each.results()["sequential_p_value"][1] < 0.05 for each in same]) <= 0.06
    twice = 2 * plan(same[0])["detectable_lift"][0]
    found = [analyse(users, twice).results()["sequential_p_value"][1] for users in draws(40)]
    assert np.mean(np.less(found, 0.05)) >= 0.8
