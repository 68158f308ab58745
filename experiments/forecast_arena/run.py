"""Does `forecast` foresee an A/B test? Writes the page, and a row for each forecast."""

import sys
import tempfile
import warnings
from pathlib import Path

import altair as alt
import pandas as pd

import recsim_eval

HERE = Path(__file__).resolve().parent
sys.path[:0] = [str(HERE), str(HERE.parent)]
import cases  # noqa: E402
import harness  # noqa: E402
from harness import Criterion, Mean  # noqa: E402

CONTROL, FEATURES = "live", ["new-feature", "useless-feature", "harmful-feature"]
SIDES = {"tuning": cases.TUNING, "held out": cases.HELD_OUT, "alike": cases.ALIKE}
KINDS = {kind: side for side, kinds in SIDES.items() for kind in kinds}
# A twin study is slow, so it meets the first log of these kinds only.
FOR_THE_TWIN = ["plain", "cascade", "repeats", "greedy", "exploring", "films", "segments", "tiring"]
LOG = ["side", "kind", "seed"]


def seeds_of(kind):
    return [first + 10 * list(KINDS).index(kind) for first in (4001, 4002)]


def ranks(case):
    return {name: lists.drop(columns="score") for name, lists in case.lists.items()}


def by_forecast(case, days, control=CONTROL):
    table = recsim_eval.forecast(case.log, ranks(case), control=control, days=days).forecast
    columns = ["candidate", "lift", "low", "high", "ndcg_lift", "advice"]
    return table.loc[(table["outcome"] == "ctr") & (table["advice"] != "control"), columns]


def by_twin(case, days):
    """What the twin simulates, whether or not its verdict is withheld."""
    with tempfile.TemporaryDirectory() as folder:
        files = {name: Path(folder, f"{name}.csv") for name in case.lists}
        for name, lists in ranks(case).items():
            lists.to_csv(files[name], index=False)
        recsim_eval.calibrate(case.log, config := Path(folder, "twin.yaml"), twin=True)
        candidates = {name: {"kind": "file", "path": str(files[name])} for name in files}
        settings = {
            "candidates": {"production": {"kind": "learnt"}, **candidates},
            "online.control": CONTROL,
            "online.days": days,
            "offline.rewards": [],
            "offline.gap_ladder": False,
        }
        means = recsim_eval.run(config, overrides=settings).means
    others = [name for name in case.lists if name != CONTROL]
    ctr = means.query("source == 'truth' and measure == 'ctr'")
    rows = ctr[ctr["candidate"].isin(others)]
    ends = {"lift_low": "low", "lift_high": "high"}
    return rows[["candidate", "lift", *ends]].rename(columns=ends)


def one_log(kind, seed, methods):
    platform = cases.platform(kind, seed)
    case, days, found = platform.run(), platform.site.test_days, []
    for method in methods:
        control = "production" if method == "against production" else CONTROL
        rows = by_twin(case, days) if method == "twin" else by_forecast(case, days, control)
        true = rows["candidate"].map(case.truth) / case.truth[control] - 1
        found.append(rows.assign(true=true, method=method, side=KINDS[kind], kind=kind, seed=seed))
    print(f"{kind}, seed {seed}: done", file=sys.stderr)
    return pd.concat(found)


def measure(wanted=("forecast", "against production", "twin")):
    found = []
    for kind in KINDS:
        for index, seed in enumerate(seeds_of(kind)):
            chosen = {
                "forecast": True,
                "against production": index == 0 and kind not in cases.ALIKE,
                "twin": index == 0 and kind in FOR_THE_TWIN,
            }
            if methods := [method for method in wanted if chosen[method]]:
                found.append(one_log(kind, seed, methods))
    return pd.concat(found, ignore_index=True)


def tau(rows, column):
    """The control takes part, at 0."""
    control = pd.DataFrame({column: [0.0], "true": [0.0]})
    return pd.concat([rows[[column, "true"]], control]).corr("kendall").iloc[0, 1]


def figures(rows, column="lift"):
    """Of one method, on some logs."""
    given = rows.dropna(subset=column)
    logs, large = given.groupby(LOG), given[given["true"].abs() > 0.02]
    return {
        "tau": Mean.of(logs.apply(tau, column)).within(-1, 1),
        "error": Mean.of(logs.apply(lambda own: 100 * (own[column] - own["true"]).abs().mean())),
        "sign": (large[column] * large["true"] > 0),
        "holds": given["true"].between(given["low"], given["high"]),
        "margin": 50 * (given["high"] - given["low"]).mean(),
        "withheld": rows[column].isna(),
    }


def share(flags):
    return f"{flags.sum()} of {len(flags)} ({flags.mean():.0%})"


def cells(rows, brief=False):
    found = figures(rows)
    means = {key: found[key].value if brief else found[key] for key in ("tau", "error")}
    return {
        "tau": f"{means['tau']:.2f}",
        "error, points": f"{means['error']:.1f}",
        "right sign": share(found["sign"]),
        "intervals hold": share(found["holds"]),
        "mean margin, points": f"{found['margin']:.1f}",
        "withheld": str(found["withheld"].sum()),
    }


def findings(results):
    method = dict(list(results.groupby("method")))
    ours, alike = (method["forecast"].query(f"side {is_} 'alike'") for is_ in ("!=", "=="))
    found, ndcg = figures(ours), figures(ours, "ndcg_lift")
    lifts = ours.pivot(index=LOG, columns="candidate", values="lift")[FEATURES]
    ordered = (lifts.diff(axis=1).iloc[:, 1:] < 0).all(axis=1)
    tested, unsure = alike["advice"] == "test", ours["advice"] == "cannot tell"
    criteria = [
        Criterion(
            "It orders the candidates", found["tau"].value >= 0.8, f"tau is {found['tau']:.2f}"
        ),
        Criterion(
            "Its lifts are close",
            found["error"].value <= 3,
            f"the mean error is {found['error']:.1f} points",
        ),
        Criterion(
            "It gets the sign right", found["sign"].mean() >= 0.92, f"for {share(found['sign'])}"
        ),
        Criterion(
            "Its intervals hold",
            0.9 <= found["holds"].mean() <= 0.98,
            f"{share(found['holds'])} do",
        ),
        Criterion(
            "It seldom withholds",
            found["withheld"].mean() <= 0.2,
            f"it withholds {share(found['withheld'])}. With those that are too uncertain, the "
            f"advice is `cannot tell` for {share(unsure)}",
        ),
        Criterion(
            "It tells a useful feature from a useless one",
            ordered.mean() >= 0.8,
            f"in {share(ordered)} of the logs",
        ),
        Criterion(
            "It finds nothing where there is nothing",
            tested.mean() <= 0.05,
            f"it advises a test for {share(tested)}",
        ),
    ]
    by_method = {
        "`forecast`": cells(ours),
        "NDCG@10": {"tau": f"{ndcg['tau']:.2f}", "right sign": share(ndcg["sign"])},
        "No change": {"error, points": f"{figures(ours.assign(lift=0.0))['error']:.1f}"},
        **{
            f"`forecast`, {side} kinds": cells(rows)
            for side, rows in ours.groupby("side", sort=False)
        },
        "`forecast`, against `production`": cells(method["against production"]),
        "Twin study, on eight logs": cells(method["twin"]),
        "Twin study, less the two features that it cannot see": cells(
            method["twin"][~method["twin"]["candidate"].isin(FEATURES[::2])]
        ),
        "`forecast`, on those eight": cells(ours.merge(method["twin"][LOG].drop_duplicates())),
    }
    by_kind = {
        f"{kind} ({side})": cells(rows, brief=True)
        | {"NDCG's tau": f"{figures(rows, 'ndcg_lift')['tau'].value:.2f}".replace("-", "−")}
        for (side, kind), rows in ours.groupby(["side", "kind"], sort=False)
    }
    advice = ours.groupby("advice")["true"].agg(
        candidates="size",
        **{
            "truly better": lambda true: share(true > 0),
            "mean true lift": lambda true: f"{true.mean():+.1%}".replace("-", "−"),
        },
    )
    tables = [
        harness.markdown(pd.DataFrame.from_dict(rows, "index").fillna(""), corner)
        for corner, rows in (("Method", by_method), ("Kind of log", by_kind))
    ]
    note = "Tau and the error are means over logs, with 95% intervals."
    caption = "Forecast and true lifts in CTR"
    return harness.Findings(
        [*tables, harness.markdown(advice, "Advice")], criteria, picture(ours), caption, note
    )


def picture(rows):
    panels = []
    for column, title in (("lift", "Forecast lift"), ("ndcg_lift", "Change in NDCG@10")):
        base = alt.Chart(rows[["true", column, "side"]].rename(columns={"side": "column"}))
        x = alt.X("true:Q", title="True lift", axis=alt.Axis(format="+%"))
        y = alt.Y(f"{column}:Q", title=title, axis=alt.Axis(format="+%"))
        dots = base.mark_circle(size=18, opacity=0.7).encode(
            x, y, harness.colour(["tuning", "held out"])
        )
        line = base.mark_line(color=harness.CONTROL_COLOUR, strokeDash=[4, 3]).encode(
            x, alt.Y("true:Q", title=title)
        )
        panels.append((line + dots).properties(width=280, height=280))
    return alt.hconcat(*panels)


if __name__ == "__main__":
    warnings.simplefilter("ignore", recsim_eval.DataWarning)
    if harness.public_data("kuairec") and harness.public_data("movielens-small"):
        measure().round(4).to_csv(HERE / "results.csv", index=False)
        harness.report(findings(pd.read_csv(HERE / "results.csv")), __file__)
