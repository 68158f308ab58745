"""Checks a twin of self-selected ratings against ratings of random items. See README.md."""

import argparse
import json
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
import harness
from ratings import read_pair
from scoring import CANDIDATES, PLAIN, evaluate, long

import recsim_eval

SPLITS, WORLDS, RESAMPLES, SEEDS = 5, 20, 1000, 5


class ClicksOnAll:
    def attraction(self, users, items):
        return 1.0


# Every item of a uniform slate is seen, clicked and rated. The seed keeps the people the same.
EVERYTHING_RATED = {
    "logging": {"policy": "uniform", "recommender": "popularity", "days": 1},
    "world.attention": {"kind": "uniform", "rate": 1},
    "world.response": {"kind": "python", "target": ClicksOnAll},
    "world.ratings.rate": 1,
    "world.sessions": "off",
    "world.retention": "off",
}


def ratings_of(log, shape):
    rows, ratings = log.to_pandas().dropna(subset="rating"), np.zeros(shape)
    users, items = (ids.astype(int) for ids in (log.user_ids, log.item_ids))
    ratings[users[rows["user"]], items[rows["item"]]] = rows["rating"]
    return ratings


def simulated_world(twin, chosen, randomised, seed):
    """Each metric's score and the truth, for each candidate, in one draw of the twin."""
    picked = ratings_of(recsim_eval.simulate(twin, overrides={"seed": seed}), chosen.shape)
    # As many random ratings as the real users gave, on average.
    wanted = int(np.count_nonzero(randomised) / randomised.any(axis=1).sum())
    slates = {"logging.slate_size": min(wanted, 100, int(chosen.any(axis=0).sum()))}
    asked = {"seed": seed, "world.visits.per_day": 5} | EVERYTHING_RATED | slates
    log = recsim_eval.simulate(twin, overrides=asked)
    first = np.zeros(log.n_slates, bool)
    first[np.unique(log.slates.user, return_index=True)[1]] = True
    offline, truth = evaluate(picked, ratings_of(log.select(first), chosen.shape), seed)
    return {name: np.nanmean(of, axis=0) for name, of in (offline | {"truth": truth}).items()}


def tau(first, second):
    """Kendall's tau-b, along the last axis."""
    a, b = (np.sign(x[..., :, None] - x[..., None, :]) for x in (first, second))
    return (a * b).sum((-2, -1)) / np.sqrt((a * a).sum((-2, -1)) * (b * b).sum((-2, -1)))


def weighted_mean(values, weights):
    """(splits, units, candidates) and (samples, units) -> (samples, candidates)."""
    return weights @ np.nansum(values, axis=0) / (weights @ np.isfinite(values).sum(axis=0))


def resamples(n, rng):
    """Weights of n units: first as they are, then in each bootstrap sample."""
    return np.vstack([np.ones(n), rng.multinomial(n, np.full(n, 1 / n), RESAMPLES)])


def estimate(samples):
    return harness.Mean(samples[0], *np.nanquantile(samples[1:], [0.025, 0.975]))


def measure(chosen, randomised, worlds=WORLDS, seed=0):
    """Bootstrap samples of each tau, and of each candidate's real and foreseen truth."""
    with tempfile.TemporaryDirectory() as folder:
        twin = Path(folder, "twin.yaml")
        recsim_eval.calibrate(long(chosen), twin, twin=True, seed=seed)
        first = seed * worlds + 1
        runs = [simulated_world(twin, chosen, randomised, first + n) for n in range(worlds)]
    drawn = {name: np.array([run[name] for run in runs]) for name in runs[0]}
    splits = [evaluate(chosen, randomised, split) for split in range(SPLITS)]
    splits = [offline | {"truth": truth} for offline, truth in splits]
    real = {name: np.array([split[name] for split in splits]) for name in splits[0]}

    rng, n_users = np.random.default_rng(0), len(chosen)
    by_user, by_world = resamples(n_users, rng), resamples(worlds, rng) / worlds
    scores = {name: weighted_mean(values, by_user) for name, values in real.items()}
    truth, foreseen = scores.pop("truth"), by_world @ drawn["truth"]
    halves = 1.0 * (rng.random((RESAMPLES, n_users)).argsort() < n_users // 2)
    ceiling = tau(*(weighted_mean(real["truth"], half) for half in (halves, 1 - halves)))
    in_twin = {name: by_world @ np.nan_to_num(tau(drawn[name], drawn["truth"])) for name in scores}
    return {
        "twin": tau(foreseen, truth),
        "ceiling": np.append(np.nanmean(ceiling), ceiling),
        "real": {name: tau(values, truth) for name, values in scores.items()},
        "in twin": in_twin,
        "trusted": max(in_twin, key=lambda name: in_twin[name][0]),
        "truth": truth,
        "foreseen": foreseen,
    }


def headline(found):
    taus = {
        "twin_tau": found["twin"],
        "ndcg_tau": found["real"][PLAIN],
        "foreseen_ndcg_tau": found["in twin"][PLAIN],
        "trusted_metric_tau": found["real"][found["trusted"]],
    }
    plain = {name: None if np.isnan(of[0]) else float(of[0]) for name, of in taus.items()}
    return plain | {"trusted_metric": found["trusted"]}


def cells(columns, spec):
    return pd.DataFrame(
        {name: {row: format(estimate(x), spec) for row, x in of.items()} for name, of in columns}
    )


def by_seed(runs):
    rows = pd.DataFrame(map(headline, runs))[["twin_tau", "trusted_metric_tau"]]
    rows.loc["**mean**"] = rows.mean()
    rows.columns = ["The twin's tau", "Real tau of the metric that it trusts"]
    return harness.markdown(rows.map("{:.2f}".format), "Seed")


def findings(found, with_other_seeds=()):
    twin, trusted = estimate(found["twin"]), estimate(found["real"][found["trusted"]])
    orders = {
        "the twin": found["twin"],
        "plain NDCG": found["real"][PLAIN],
        "noise ceiling: half of the users against the rest": found["ceiling"],
    }
    points = pd.DataFrame(
        {"candidate": CANDIDATES, "real": found["truth"][0], "foreseen": found["foreseen"][0]}
    )
    by_metric = [("Tau in the twin", found["in twin"]), ("Real tau", found["real"])]
    return harness.Findings(
        [
            harness.markdown(cells([("Tau with the truth", orders)], ".2f"), "Order by"),
            harness.markdown(cells(by_metric, ".2f"), "Offline metric"),
            *([by_seed([found, *with_other_seeds])] if with_other_seeds else []),
        ],
        [
            harness.Criterion("The twin orders them", twin.value >= 0.55, f"tau is {twin:.2f}"),
            harness.Criterion(
                "The metric that it trusts works",
                trusted.value >= 0.5,
                f"it trusts {found['trusted']}, whose real tau is {trusted:.2f}",
            ),
        ],
        harness.scatter(points, "real", "foreseen", "NDCG@5 on random items"),
        "What the twin foresaw, and what random ratings showed",
        "Intervals are from bootstrap samples of the real users and of the twin's draws.",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chosen", metavar="FILE", help="user,item,rating of self-selected items")
    parser.add_argument("--random", metavar="FILE", help="the same for items drawn at random")
    parser.add_argument("--json", action="store_true", help="print the headline figures alone")
    args = parser.parse_args()
    if bool(args.chosen) != bool(args.random):
        parser.error("give both --chosen and --random, or neither for Coat")
    if args.chosen:
        pair = read_pair(args.chosen, args.random)
    elif coat := harness.public_data("coat"):
        pair = [np.loadtxt(coat / f"{name}.ascii") for name in ("train", "test")]
    else:
        return
    found = measure(*pair)
    if args.json:
        print(json.dumps(headline(found), indent=2))
    elif args.chosen:
        print(findings(found).markdown())
    else:
        others = [measure(*pair, seed=seed) for seed in range(1, SEEDS)]
        harness.report(findings(found, others), __file__)


if __name__ == "__main__":
    warnings.simplefilter("ignore", recsim_eval.DataWarning)
    try:
        with threadpool_limits(1):
            main()
    except recsim_eval.InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
