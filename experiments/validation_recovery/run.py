"""Gives `validate` a simulated team's A/B tests, and checks it against the truth. See README.md."""

import sys
import warnings
from pathlib import Path

import altair as alt
import numpy as np
import pandas as pd
import yaml

sys.path.insert(0, str(Path(__file__).parents[1]))

from harness import COLOURS, CONTROL_COLOUR, Criterion, Findings, Study, main, offline

import recsim_eval

METRICS = ["ndcg@10", "weighted_ndcg@10", "recommended", "coverage@10", "novelty@10"]
HISTORY = 20


def one_test(study: Study, number: int) -> pd.DataFrame:
    """A row for each treatment. `truth` is privileged."""
    seed, config = study.setting("seed") + number, yaml.safe_load(study.path.read_text("utf-8"))
    pool = config["candidates"]
    control, *arms = np.random.default_rng(seed).choice(list(pool), 3, replace=False).tolist()
    config["candidates"] = {name: pool[name] for name in (control, *arms)}
    own = {"seed": seed, "replicates": 1, "online.control": control}
    result = recsim_eval.run(config, overrides={**study.overrides, **own})
    scores = pd.DataFrame({metric: offline(result, metric).iloc[0] for metric in METRICS})
    ctr = result.online[result.online["outcome"] == "ctr"].set_index(["source", "candidate"])
    truth = ctr.loc["truth", "value"]
    rows = (scores - scores.loc[control]).join(ctr.loc["abtest", ["lift", "lift_low", "lift_high"]])
    return rows.assign(test=number, truth=truth / truth[control] - 1).loc[arms]


def recover(rows: pd.DataFrame, truth: pd.Series) -> pd.DataFrame:
    found = recsim_eval.validate(
        rows.drop(columns="truth"),
        offline=METRICS,
        online="lift",
        interval={"lift": ("lift_low", "lift_high")},
        test="test",
    ).agreement.set_index("metric")
    wrong_side = np.where(truth > 0, "misleads", "predicts")
    return found.assign(
        truth=truth,
        baseline=rows[METRICS].corrwith(rows["lift"]),
        holds=truth.between(found["correlation_low"], found["correlation_high"]),
        wrong=found["verdict"] == wrong_side,
    )


def experiment(study: Study) -> Findings:
    with warnings.catch_warnings(action="ignore", category=recsim_eval.DataWarning):
        tests = [one_test(study, number) for number in range(study.setting("replicates"))]
        rows = pd.concat(tests, ignore_index=True)
        truth = rows[METRICS].corrwith(rows["truth"])
        whole = recover(rows, truth)
        short = pd.concat(recover(part, truth) for _, part in rows.groupby(rows["test"] // HISTORY))
    error, baseline = ((whole[name] - truth).abs().mean() for name in ("correlation", "baseline"))
    wrong = whole["wrong"].sum() + short["wrong"].sum()
    return Findings(
        [table(whole, short)],
        [
            Criterion("The intervals hold the truth", whole["holds"].all(), held(whole)),
            Criterion(
                "Allowing for noise helps",
                error < baseline,
                f"a mean error of {error:.3f}, against the baseline's {baseline:.3f}",
            ),
            Criterion("They hold it with 20 tests", short["holds"].mean() >= 0.85, held(short)),
            Criterion(
                "No verdict has the wrong sign", wrong == 0, f"{wrong} of {len(whole) + len(short)}"
            ),
        ],
        figure(whole.reset_index()),
        "What validate finds, beside the truth",
        "Correlations with the lift in CTR, with 95% intervals.",
    )


def held(found: pd.DataFrame) -> str:
    return f"{found['holds'].sum()} of {len(found)}"


def table(whole: pd.DataFrame, short: pd.DataFrame) -> str:
    lines = [
        "Metric | Truth (privileged) | `validate` | Baseline | Verdict | Held, with 20 tests",
        " | ".join(["---"] * 6),
        *(
            f"`{row.Index}` | {row.truth:.2f} | {row.correlation:.2f} ({row.correlation_low:.2f} "
            f"to {row.correlation_high:.2f}) | {row.baseline:.2f} | {row.verdict} | "
            f"{held(short.loc[[row.Index]])}".replace("-", "−")
            for row in whole.itertuples()
        ),
    ]
    return "\n".join(f"| {line} |" for line in lines)


def figure(whole: pd.DataFrame) -> alt.LayerChart:
    names = {"correlation": "validate", "truth": "truth (privileged)", "baseline": "baseline"}
    points = whole.rename(columns=names).melt("metric", list(names.values()))
    y = alt.Y("metric:N", title=None, sort=METRICS)
    ends = alt.Chart(whole[["metric", "correlation_low", "correlation_high"]])
    scale = alt.Scale(domain=list(names.values()), range=[*COLOURS[:2], CONTROL_COLOUR])
    return alt.layer(
        ends.mark_rule(strokeWidth=2, color=COLOURS[0]).encode(
            alt.X("correlation_low:Q", title="Correlation"), x2="correlation_high:Q", y=y
        ),
        alt.Chart(points)
        .mark_circle(size=70, opacity=1)
        .encode(x="value:Q", y=y, color=alt.Color("variable:N", title=None, scale=scale)),
    ).properties(width=380, height=160)


if __name__ == "__main__":
    main(experiment, __file__)
