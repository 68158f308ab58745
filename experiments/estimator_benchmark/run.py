"""Does `recommended` hold in worlds that it was not tuned on? Writes the page and three tables."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

HERE = Path(__file__).resolve().parent
sys.path[:0] = [str(HERE), str(HERE.parent)]
import harness  # noqa: E402
import measure  # noqa: E402
from harness import Criterion, Mean  # noqa: E402

PROBES, CONTROL, CLOSE = ["mirror", "insider"], "als", 1.05
OPTIONAL = ["switch_dr", "cascade_dr", "mips"]
SCORES = [
    "recommended", "dm", "dr", "snips", "ips", "clipped_ips", "position_ips", "item_position_dr",
    "item_position_snips", "item_position_ips", *OPTIONAL, "ndcg@10", "fixed order",
]  # fmt: skip
WORLD = ["side", "kind", "replicate"]


def agreement(rows, score):
    """In one world: tau, tau among close pairs, and regret."""
    values, truth = rows[score].to_numpy(), rows["true ctr"].to_numpy()
    ratio = truth[:, None] / truth
    close = np.sign(values[:, None] - values)[(ratio > 1) & (ratio <= CLOSE)]
    return {
        "tau": rows[score].corr(rows["true ctr"], method="kendall"),
        "close pairs": close.mean() if len(close) else np.nan,
        "regret": 1 - truth[values == np.nanmax(values)].mean() / truth.max(),
    }


def agreements(results):
    """By world, with a column for each figure and score."""
    field = results[~results["candidate"].isin(PROBES)]
    tuning = field[field["side"] == "tuning"]
    order = tuning.groupby(WORLD)["true ctr"].rank().groupby(tuning["candidate"]).mean()
    field = field.assign(**{"fixed order": field["candidate"].map(order)})
    worlds = field.groupby(WORLD, sort=False)
    found = {s: pd.DataFrame({key: agreement(rows, s) for key, rows in worlds}).T for s in SCORES}
    return pd.concat(found, axis=1).swaplevel(axis=1).rename_axis(WORLD)


def with_errors(results, control_name=CONTROL):
    """How each estimate of `recommended`, and its lift over the control, stands to the truth."""
    control = results[results["candidate"] == control_name].set_index(WORLD)
    control = control.loc[pd.MultiIndex.from_frame(results[WORLD])].set_index(results.index)
    truth, lifted = results["true ctr"], results["candidate"] != control_name
    true_lift = truth / control["true ctr"] - 1
    return results.assign(
        warned=results["warning_codes"].fillna("") != "",
        holds=truth.between(results["low"], results["high"]),
        lift_holds=true_lift.between(results["lift_low"], results["lift_high"]).where(lifted),
        error=results["recommended"] / truth - 1,
        margin=results["high"] / results["recommended"] - 1,
        true_lift=true_lift,
        lift=results["recommended"] / control["recommended"] - 1,
    )


def markdown(corner, cells):
    """From a mapping of rows, each a mapping of columns to text."""
    return harness.markdown(pd.DataFrame.from_dict(cells, "index"), corner)


def mean(values, least=-1, most=1):
    return Mean.of(values.dropna().astype(float)).within(least, most)


def share(flags):
    flags = flags.dropna().astype(bool)
    return f"{flags.sum()} of {len(flags)}"


def tables(agreed, errors, taus):
    by_kind, honesty, probes = {}, {}, {}
    for (side, kind), rows in errors.groupby(["side", "kind"], sort=False):
        own, name, quiet = agreed.xs(kind, level="kind"), f"{kind} ({side})", rows[~rows["warned"]]
        by_kind[name] = {
            "tau": f"{mean(own['tau', 'recommended']):.2f}",
            "close pairs": f"{mean(own['close pairs', 'recommended']):.2f}",
            "regret": f"{mean(own['regret', 'recommended'], 0):.1%}",
            "NDCG's tau": f"{mean(own['tau', 'ndcg@10']):.2f}",
            "fixed order's tau": f"{mean(own['tau', 'fixed order']):.2f}",
        }
        honesty[name] = {
            "warned": share(rows["warned"]),
            "of those, hold the truth": share(rows.loc[rows["warned"], "holds"]),
            "of the rest, hold the truth": share(quiet["holds"]),
            "and the true lift": share(quiet["lift_holds"]),
            "error": f"{mean(rows.groupby('replicate')['error'].mean(), -1, np.inf):+.0%}",
            "median margin": f"{rows['margin'].median():.0%}",
        }
        lifts = {probe: rows[rows["candidate"] == probe] for probe in PROBES}
        probes[name] = {
            f"`{probe}`: {title}": f"{mean(lifts[probe][column], -1, np.inf):+.0%}"
            for probe in PROBES
            for title, column in (("true lift", "true_lift"), ("forecast", "lift"))
        }
    held_out = agreed.loc["held out"]
    beyond_dr = held_out["tau"].sub(held_out["tau", "dr"], axis=0)
    by_score = {
        score: {
            "tau": f"{mean(held_out['tau', score]):.2f}",
            "close pairs": f"{mean(held_out['close pairs', score]):.2f}",
            "regret": f"{mean(held_out['regret', score], 0):.1%}",
            "tau less `dr`'s": f"{mean(beyond_dr[score], -2, 2):+.2f}",
        }
        for score in SCORES
    }
    return [
        markdown("`recommended`'s order", by_kind),
        markdown("Held-out pairs whose true CTRs differ by", by_gap(errors)),
        markdown("Its intervals", honesty),
        markdown(f"The probes, against `{CONTROL}`", probes),
        markdown("Every score, on the held-out kinds", by_score),
        markdown(
            "In `clickbait`", {name: {"tau": f"{mean(tau):.2f}"} for name, tau in taus.items()}
        ),
    ]


def by_gap(errors):
    """The held-out close pairs, by how far apart they truly are."""
    field = errors[(errors["side"] == "held out") & ~errors["candidate"].isin(PROBES)]
    pairs = field.merge(field, on=WORLD, suffixes=("", " of other"))
    gap = pd.cut(pairs["true ctr"] / pairs["true ctr of other"], [1, 1.02, CLOSE])
    right = pairs["recommended"] > pairs["recommended of other"]
    groups = zip(("under 2%", "2% to 5%"), right.groupby(gap, observed=False), strict=True)
    return {name: {"in the right order": share(flags)} for name, (_, flags) in groups}


def clickbait_taus(results):
    def tau(score, outcome):
        pair = (
            results.pivot(index="replicate", columns="candidate", values=v)
            for v in (score, f"true {outcome}")
        )
        return harness.taus(*pair)

    return {
        f"{outcome} by {score}": tau(score, outcome)
        for outcome, others in (("retention", []), ("conversion", ["dm:conversion"]))
        for own in [f"recommended:{outcome}"]
        for score in (own, f"{own}, ratings shuffled", *others, "recommended", "ndcg@10")
    }


def criteria(agreed, errors, taus, click_rate):
    held_out = agreed.loc["held out"]
    tau, close = (mean(held_out[name, "recommended"]) for name in ("tau", "close pairs"))
    regret = mean(held_out["regret", "recommended"], 0)
    behind = (agreed["tau", "recommended"] - agreed["tau", "ndcg@10"]).groupby("kind")
    warned = errors.groupby("kind")["warned"].mean()
    silent = [kind for kind, gap in behind if Mean.of(gap).high < 0 and warned[kind] < 0.5]
    quiet = errors.loc[~errors["warned"], "holds"]
    explored = errors.loc[errors["exploration"] >= 0.1, "warned"]
    stay, buy = (
        mean(taus[f"{name} by recommended:{name}"]) for name in ("retention", "conversion")
    )
    lifts = errors[~errors["warned"]].dropna(subset="lift_holds").groupby("side")["lift_holds"]
    tuned, unseen = (lifts.get_group(side).astype(bool) for side in ("tuning", "held out"))
    rate = with_errors(click_rate.assign(side="", kind=""), "popular")
    rate = rate[rate["candidate"] == "click-rate"]
    overrated = Mean.of(100 * (rate["lift"] - rate["true_lift"]))
    return [
        Criterion(
            "It orders the candidates in kinds of world that were held out",
            tau.value >= 0.8 and regret.value <= 0.02,
            f"tau is {tau:.2f}, and regret {regret:.1%}",
        ),
        Criterion("It orders close pairs there", close.value >= 0.7, f"tau is {close:.2f}"),
        Criterion(
            "It is nowhere clearly worse than NDCG without a warning",
            not silent,
            f"it is so in {', '.join(silent) or 'no kind'}",
        ),
        Criterion(
            "Its intervals hold unless it warns",
            quiet.mean() >= 0.9,
            f"{share(quiet)} do, which is {quiet.mean():.0%}",
        ),
        Criterion(
            "It seldom warns where the logger explores",
            explored.mean() <= 1 / 3,
            f"it warns on {share(explored)} estimates, which is {explored.mean():.0%}",
        ),
        Criterion(
            "It foresees retention and conversion",
            stay.value >= 0.7 and buy.value >= 0.6,
            f"tau is {stay:.2f} with retention, and {buy:.2f} with conversion",
        ),
        Criterion(
            "The intervals of its lifts hold unless it warns",
            tuned.mean() >= 0.92 and unseen.mean() >= 0.9,
            f"{share(tuned)} ({tuned.mean():.0%}) do in the tuning kinds, and {share(unseen)} "
            f"({unseen.mean():.0%}) in the held-out ones",
        ),
        Criterion(
            "It does not overrate a ranking by click rate",
            abs(overrated.value) <= 4 and rate["lift_holds"].sum() >= 17,
            f"a true lift of {rate['true_lift'].mean():+.1%} is forecast {overrated:+.1f} points "
            f"off, and {share(rate['lift_holds'])} intervals hold",
        ),
    ]


def findings(results, clickbait, click_rate):
    agreed, errors, taus = agreements(results), with_errors(results), clickbait_taus(clickbait)
    by_kind = {
        score: agreed["tau", score].droplevel("side").unstack("kind")[results["kind"].unique()]
        for score in ("recommended", "ndcg@10", "fixed order")
    }
    return harness.Findings(
        tables(agreed, errors, taus),
        criteria(agreed, errors, taus, click_rate),
        harness.dots(by_kind, "Kendall's tau with true CTR", ".1f", rule=0),
        "Agreement with the truth, by kind of world",
    )


def save(table, name):
    table.to_csv(HERE / name, index=False, float_format="%.6g")
    return pd.read_csv(HERE / name)


if __name__ == "__main__" and all(map(harness.public_data, ("movielens-small", "kuairec"))):
    results = (
        save(measure.worlds(), "results.csv"),
        save(measure.clickbait(), "clickbait.csv"),
        save(measure.click_rate(), "click_rate.csv"),
    )
    harness.report(findings(*results), __file__)
