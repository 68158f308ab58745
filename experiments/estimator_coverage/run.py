"""How often the estimators' 95% intervals hold their one-step target."""

import sys
from pathlib import Path

import altair as alt
import pandas as pd
from scipy.stats import binomtest

from recsim_eval.config.study import StudyConfig
from recsim_eval.core.replay import replay_slates
from recsim_eval.core.stream import Stream
from recsim_eval.ope.evaluator import OffPolicyEvaluator
from recsim_eval.recommenders.base import Fitter
from recsim_eval.studies.logging_period import start_production
from recsim_eval.studies.workers import one_thread

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))
import harness  # noqa: E402

LEAST, MOST = 0.93, 0.985
SEED, REPLICATES, LEAST_MATCHED_CLICKS, SLATE_SIZE = 7003, 1010, 200, 4
ESTIMATORS = ("ips", "item_position_ips", "dr")
CASES = {
    "even": (20, {"kind": "uniform"}, "click_rate"),
    "softmax": (40, {"kind": "softmax", "temperature": 1.0}, "item_knn"),
    "skewed": (60, {"kind": "epsilon_greedy", "epsilon": 0.1}, "item_knn"),
}


def study(items, policy, candidate):
    still = {"drift": "off", "boredom": "off", "arrivals": "off"}
    clicks = {"rate": 0.15, "lookalike_penalty": 0}
    return StudyConfig.model_validate(
        {
            "world": {"users": 1500, "items": items, "clicks": clicks, **still},
            "logging": {
                "days": 5,
                "slate_size": SLATE_SIZE,
                "policy": policy,
                # With so few items, that rule would leave busy users with nothing to see.
                "exclude_clicked": items > 50,
            },
            "candidates": {"new": {"kind": candidate}},
            "offline": {
                "split": {"kind": "temporal", "test_fraction": 0.8},
                "position_bias": "privileged",
                "rewards": ["click"],
            },
        }
    )


def replicate(config, stream):
    production = start_production(config, stream)
    log, world = production.run().before(config.logging.days), production.platform.world
    train, test = config.offline.split.split(log)
    model = Fitter(train, stream.child("fit")).fit(config.candidates["new"])
    slates = replay_slates(model, train, test, SLATE_SIZE)
    target = world.expected_clicks(test.slates.user, slates).sum() / len(test)
    luck = stream.child("estimators")
    found = OffPolicyEvaluator(
        log, train.n_slates, config.offline, luck, world.examination, all_users=True
    ).estimate(slates)
    return [{"estimator": name, "target": target, **found[name].columns()} for name in ESTIMATORS]


def summary(rows):
    above, below = rows["low"] > rows["target"], rows["high"] < rows["target"]
    covered = int((~above & ~below).sum())
    error = rows["value"] / rows["target"] - 1
    share = harness.Mean(covered / len(rows), *binomtest(covered, len(rows)).proportion_ci())
    return share._asdict() | {
        "replicates": len(rows),
        "coverage": f"{share:.1%}",
        "too high, too low": f"{above.mean():.1%}, {below.mean():.1%}",
        "bias": f"{harness.Mean.of(error):+.1%}",
        "matched clicks": f"{rows['matched_clicks'].median():,.0f}",
        "largest weight": f"{rows['max_weight'].median():,.0f}",
    }


def figure(results):
    x = alt.X(
        "low:Q",
        title="Coverage",
        axis=alt.Axis(format=".1~%", tickCount=6),
        scale=alt.Scale(zero=False),
    )
    chart = alt.Chart(results.assign(row=results["case"] + ", " + results["estimator"]))
    rows = chart.encode(
        y=alt.Y("row:N", title=None, sort=None), color=alt.value(harness.COLOURS[0])
    )
    limits = alt.Chart(pd.DataFrame({"low": [LEAST, MOST]})).mark_rule(strokeDash=[4, 3])
    layers = (
        rows.mark_rule(strokeWidth=2).encode(x=x, x2="high:Q")
        + rows.mark_circle(size=55, opacity=1).encode(x="value:Q")
        + limits.encode(x=x)
    )
    return layers.properties(width=380)


def experiment(seed=SEED, replicates=REPLICATES):
    lines = []
    for case, settings in CASES.items():
        config, stream = study(*settings), Stream.from_seed(seed).child(case)
        found = pd.DataFrame(
            row for index in range(replicates) for row in replicate(config, stream.child(index))
        )
        kept = found[found["matched_clicks"] >= LEAST_MATCHED_CLICKS]
        for name, rows in kept.groupby("estimator", sort=False):
            lines.append({"case": case, "estimator": name, **summary(rows)})
    results = pd.DataFrame(lines)
    shown = results.drop(columns=list(harness.Mean._fields)).astype(str)
    met = results["value"].between(LEAST, MOST) & (results["replicates"] >= 1000)
    criterion = harness.Criterion(
        f"Every interval covers its target in {LEAST:.0%} to {MOST:.1%} of replicates",
        met.all(),
        f"{met.sum()} of {len(met)} do, and coverage runs from {results['value'].min():.1%} to "
        f"{results['value'].max():.1%}",
    )
    return harness.Findings(
        [harness.markdown(shown.set_index("case"), "case")],
        [criterion],
        figure(results),
        "How often a 95% interval holds its target",
        "Brackets hold 95% intervals. Clicks and weights are medians.",
    )


if __name__ == "__main__":
    with one_thread():
        findings = experiment()
    harness.report(findings, __file__)
