"""Judges twins against a truth that we did not write: KuaiRec as a matrix world."""

import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import loky
import numpy as np
import pandas as pd
import yaml
from scipy import stats

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
import harness

import recsim_eval

CONFIG = yaml.safe_load(Path(__file__).with_name("config.yaml").read_text("utf-8"))
FIELD = list(CONFIG["candidates"])[:9]
CLOSE = ["per-look", "per-look-10", "per-look-100", "click-rate", "click-rate-300"]
DRAWS, CALIBRATED_WORLDS = 6, 3
CLEARLY_BETTER = 1.1


def exploring(recommender, epsilon):
    return {"recommender": recommender, "policy": {"kind": "epsilon_greedy", "epsilon": epsilon}}


LOGGERS = {
    "popularity, 5%": exploring("popularity", 0.05),
    "popularity, 20%": exploring("popularity", 0.2),
    "als, 5%": exploring("als", 0.05),
    "als, 20%": exploring("als", 0.2),
    "item_knn, softmax": {"recommender": "item_knn", "policy": "softmax"},
    "uniform": {"policy": "uniform"},
}


def imitate(rows, path, twin, replicates):
    """The same study in a world made from the log's rows alone."""
    recsim_eval.calibrate(rows, path, twin=twin)
    same = {key: CONFIG[key] for key in ("candidates", "offline", "online")}
    return recsim_eval.run(path, overrides=same | {"offline.rewards": [], "replicates": replicates})


def setting(matrix, calibrated, seed, logging):
    warnings.simplefilter("ignore", recsim_eval.DataWarning)
    world = {"matrix": {"path": str(matrix), "missing": "disliked"}}
    real = recsim_eval.run(CONFIG | {"seed": seed, "world": world, "logging": logging})
    lean = {"candidates": {name: CONFIG["candidates"][name] for name in FIELD}}
    lean |= {"seed": seed + 100, "replicates": DRAWS, "offline.rewards": []}
    itself = recsim_eval.run(real.config, overrides=lean)
    log, rows = real.log, real.log.to_pandas()
    rows = rows.assign(user=log.user_ids[rows["user"]], item=log.item_ids[rows["item"]])
    with tempfile.TemporaryDirectory() as folder:
        twin = imitate(rows, Path(folder, "twin.yaml"), True, DRAWS)
        plain = None
        if calibrated:
            plain = imitate(rows, Path(folder, "plain.yaml"), False, CALIBRATED_WORLDS)
    return judge(real, twin, itself, plain)


def lifts_held(drawn, truth):
    """The share of true lifts in their intervals for one more draw, from the draws alone."""
    lifts = drawn[FIELD].div(drawn["popular"], axis=0).drop(columns="popular")
    reach = stats.t.ppf(0.975, len(lifts) - 1) * lifts.std() * np.sqrt(1 + 1 / len(lifts))
    error = (lifts.mean() - truth[lifts.columns] / truth["popular"]).abs()
    return (error <= reach).mean()


def stated_lifts_held(twin, truth):
    """The same for the intervals that the twin's study states, and a typical half-width."""
    rows = twin.means.query("source == 'truth' and measure == 'ctr'").set_index("candidate")
    rows = rows.loc[FIELD].drop("popular")
    held = (truth[rows.index] / truth["popular"] - 1).between(rows["lift_low"], rows["lift_high"])
    return held.mean(), ((rows["lift_high"] - rows["lift"]) / (1 + rows["lift"])).median()


def judge(real, twin, itself, plain):
    truth, drawn = harness.truth(real).iloc[0], harness.truth(twin)
    orders = {
        "twin": drawn.mean(),
        **({"calibrate": harness.truth(plain).mean()} if plain else {}),
        "NDCG": harness.offline(real, "ndcg@10").iloc[0],
        "recommended": harness.offline(real, "recommended").iloc[0],
        "fixed order": pd.Series(-np.arange(len(truth)), list(CONFIG["candidates"])),
    }
    held, half_width = stated_lifts_held(twin, truth)
    again = harness.truth(itself)
    foreseen = harness.taus(harness.offline(twin, "ndcg@10")[FIELD], drawn[FIELD])

    def taus(names):
        return {way: of[names].corr(truth[names], "kendall") for way, of in orders.items()}

    pairs = [(a, b) for a in FIELD for b in FIELD if truth[a] > CLEARLY_BETTER * truth[b]]
    clear = {way: np.mean([np.sign(of[a] - of[b]) for a, b in pairs]) for way, of in orders.items()}
    return {
        "field": taus(FIELD) | {"the matrix again": again.mean().corr(truth[FIELD], "kendall")},
        "clear": clear,
        "close": taus(CLOSE),
        "other": {
            "NDCG's tau, foreseen": foreseen.mean(),
            **{
                f"CTR error, {way}": (orders[way][FIELD] / truth[FIELD] - 1).abs().mean()
                for way in ("twin", "calibrate")
                if way in orders
            },
            "lifts held": held,
            "held by its draws alone": lifts_held(drawn, truth),
            "held by the matrix again": lifts_held(again, truth),
            "half-width of a lift": half_width,
            "pairs over 10% apart": len(pairs) / (len(FIELD) * (len(FIELD) - 1) / 2),
            "close field's range": truth[CLOSE].max() / truth[CLOSE].min() - 1,
        },
    }


def findings(results):
    field, clear, close, other = (
        pd.DataFrame([result[part] for result in results.values()], list(results))
        for part in ("field", "clear", "close", "other")
    )
    twin = harness.Mean.of(field["twin"]).within(-1, 1)
    held = other["lifts held"].mean()
    miss = (other["NDCG's tau, foreseen"] - field["NDCG"]).abs()

    def shown(frame, corner):
        whole = pd.concat([frame, frame.mean().to_frame("**mean**").T])
        specs = {name: "z.2f" if frame is not other or "tau" in name else ".0%" for name in whole}
        cells = {name: whole[name].map(f"{{:{spec}}}".format) for name, spec in specs.items()}
        return harness.markdown(pd.DataFrame(cells).replace("-", "−", regex=True), corner)

    return harness.Findings(
        [
            shown(field, "Tau with true CTR, nine candidates"),
            shown(clear, "The same, pairs over 10% apart"),
            shown(close, "Five close candidates"),
            shown(other, "Logger"),
        ],
        [
            harness.Criterion("A twin orders them", twin.value >= 0.75, f"tau is {twin:.2f}"),
            harness.Criterion(
                "It foresees NDCG's tau",
                miss.mean() <= 0.3,
                f"it is off by {miss.mean():.2f} on average, and by {miss.max():.2f} at most",
            ),
            harness.Criterion("Its intervals hold", held >= 0.9, f"{held:.1%} of them do"),
        ],
        harness.dots({"nine candidates": field, "five close ones": close}, "Kendall's tau", ".1f"),
        "Agreement with the true order, over six loggers",
        "Each row is one log. The figure's intervals are over the loggers.",
    )


if __name__ == "__main__" and (likes := harness.public_data("kuairec/likes.csv")):
    seeds = range(CONFIG["seed"], CONFIG["seed"] + len(LOGGERS))
    pool = loky.get_reusable_executor(harness.workers())
    found = pool.map(
        partial(setting, likes, "--with-calibrate" in sys.argv), seeds, LOGGERS.values()
    )
    harness.report(findings(dict(zip(LOGGERS, found, strict=True))), __file__)
