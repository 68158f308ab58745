"""Gives `validate` generated histories whose truth is known. See README.md."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

sys.path.insert(0, str(Path(__file__).parents[1]))
import harness

from recsim_eval.validation.agreement import lead_over
from recsim_eval.validation.judgement import judge
from recsim_eval.validation.sheet import choose_columns, read_past_tests

CORRELATIONS = {"0": 0.0, "0.5": 0.5, "0.9": 0.9}
USELESS = [f"useless {number}" for number in range(20)]
MEAN_LIFT = 0.3
FALSE_FIND, FALSE_LEAD = "A useless metric of 20 predicts", "One of two equals leads"
TRUE_FIND = "A metric with 0.5 predicts, of 3"


def history(rng, tests, boldness):
    """True lifts and deltas have a standard deviation of 1."""
    test = np.repeat(np.arange(tests), rng.integers(1, 4, tests))
    alike = rng.uniform(0, 0.8)
    size = np.exp(rng.normal(-(boldness**2), boldness, tests))[test]

    def draw():
        shared, own = rng.normal(size=tests)[test], rng.normal(size=len(test))
        return size * (np.sqrt(alike) * shared + np.sqrt(1 - alike) * own)

    truth = draw()
    metrics = CORRELATIONS | {"equal": 0.5} | dict.fromkeys(USELESS, 0)
    deltas = {name: rho * truth + np.sqrt(1 - rho**2) * draw() for name, rho in metrics.items()}
    of_control = rng.uniform(0.3, 1.5) * rng.lognormal(0, 0.5, tests)[test] / np.sqrt(2)
    of_arm = of_control / np.sqrt(2 ** rng.uniform(-1, 1, len(test)))
    noise = of_arm * rng.normal(size=len(test)) - of_control * rng.normal(size=tests)[test]
    online = {"lift": MEAN_LIFT + truth + noise, "se": np.hypot(of_arm, of_control)}
    return pd.DataFrame({"test": test, **deltas, **online})


def judged(sheet, metrics):
    """`validate`'s fits and verdicts. Its tables would take five times as long to make."""
    columns = choose_columns(metrics, "lift", {"lift": "se"}, {}, {}, "test", ())
    return {pair.metric: pair for pair in judge(read_past_tests(sheet, columns), ())[0]}


def measure(rng, tests, boldness, hunt):
    sheet = history(rng, tests, boldness)
    size = np.exp(rng.normal(-(boldness**2), boldness))
    delta = size * rng.normal()
    fits = judged(sheet, list(CORRELATIONS))
    found = {}
    for name, rho in CORRELATIONS.items():
        _, low, high = fits[name].line.correlation()
        found[f"Correlation of {name}"] = low <= rho <= high
    for name, rho in CORRELATIONS.items():
        ends = fits[name].line.lift(delta)[1:]
        below = stats.norm.cdf(ends, MEAN_LIFT + rho * delta, size * np.sqrt(1 - rho**2))
        found[f"Predicted lift, at {name}"] = below[1] - below[0]
    for name, rho in CORRELATIONS.items():
        plain = np.arctanh(sheet[name].corr(sheet["lift"])) - np.arctanh(rho)
        found[f"Baseline: correlation of {name}"] = abs(plain) < 1.96 / np.sqrt(len(sheet) - 3)
    found[TRUE_FIND] = fits["0.5"].verdict == "predicts"
    one = fits["0.5"].sample
    lead = lead_over(one, replace(one, gain=sheet["equal"].to_numpy())).lead
    found[FALSE_LEAD] = not lead.low <= 0 <= lead.high
    if hunt:
        found[FALSE_FIND] = any(x.verdict == "predicts" for x in judged(sheet, USELESS).values())
    return found


def experiment(study):
    sizes, hunts = study.setting("tests"), study.setting("hunts")
    plain = {f"{tests} tests": (tests, 0) for tests in sizes}
    bold = {f"{tests} tests, σ = {sigma}": (tests, sigma) for tests, sigma in study.setting("bold")}
    cases = plain | bold
    shares = {}
    for number, (name, case) in enumerate(cases.items()):
        rng = np.random.default_rng([study.setting("seed"), number])
        replicates = range(hunts if name in bold else study.setting("replicates"))
        shares[name] = pd.DataFrame(
            [measure(rng, *case, i < hunts) for i in replicates], dtype=float
        )
    means = pd.DataFrame({name: shares[name].mean() for name in cases})
    power = means.loc[TRUE_FIND].iloc[0]

    def covers(claim, start):
        rows = means.loc[means.index.str.startswith(start), list(plain)]
        met = (rows >= 0.92).all(axis=None) and (rows.iloc[:-1] <= 0.98).all(axis=None)
        evidence = f"from {rows.min(axis=None):.1%} to {rows.max(axis=None):.1%}"
        return harness.Criterion(claim, met, evidence)

    def is_rare(claim, row, among=plain, bound=0.07):
        most = means.loc[row, list(among)].max()
        return harness.Criterion(claim, most <= bound, f"at most {most:.1%}")

    def rows(pattern):
        return {name: frame.filter(regex=pattern).dropna() for name, frame in shares.items()}

    def table(corner, pattern):
        return harness.table(corner, rows(pattern), ".1%", bounds=dict.fromkeys(cases, (0, 1)))

    return harness.Findings(
        [
            table("Coverage", "^(Correlation|Predicted|Baseline)"),
            table("Share of histories", "of 3$|leads$"),
            table("Share of the first histories", FALSE_FIND),
        ],
        [
            covers("The correlation's interval covers", "Correlation"),
            covers("The prediction interval covers", "Predicted"),
            is_rare("Useless metrics are seldom said to predict", FALSE_FIND),
            is_rare("Luck is seldom called a lead", FALSE_LEAD),
            is_rare("Bold changes seldom make a useless metric predict", FALSE_FIND, bold, 0.05),
            harness.Criterion("A useful metric is still found", power >= 0.45, f"in {power:.1%}"),
        ],
        harness.dots(rows("^(Correlation|Predicted)"), "Coverage", ".0%", rule=0.95),
        "How often the 95% intervals hold the truth",
    )


if __name__ == "__main__":
    harness.main(experiment, __file__)
