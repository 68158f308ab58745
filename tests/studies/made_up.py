"""Summaries of studies whose tables are written by hand."""

import numpy as np
import pandas as pd

from recsim_eval.config.study import StudyConfig
from recsim_eval.studies.agreement import Measurements, agreement_table
from recsim_eval.studies.evidence import RUNGS
from recsim_eval.studies.findings import Findings
from recsim_eval.studies.means import means_table
from recsim_eval.studies.verdict import summarise_study

NAMES = list("abcde")
OUTCOMES = ["ctr", "conversion", "revenue", "session_length", "retention"]


def long(values, margin=0.0, **columns):
    """From replicates × candidates."""
    values = np.array(values, float)
    replicate, position = np.indices(values.shape).reshape(2, -1)
    rows = {"replicate": replicate, "candidate": np.array(NAMES)[position], "value": values.ravel()}
    return pd.DataFrame(
        rows | {"low": rows["value"] - margin, "high": rows["value"] + margin} | columns
    )


def each_outcome(table):
    return pd.concat([table.assign(outcome=name) for name in OUTCOMES], ignore_index=True)


def forks(truth, error):
    truth = np.array(truth, float)
    control = truth[:, :1].repeat(truth.shape[1], axis=1)
    lift, margin = (truth / control - 1).ravel(), (1.959964 * error / control).ravel()
    ends = {"lift_low": lift - margin, "lift_high": lift + margin}
    return long(truth, lift=lift, **ends, warning_codes="")


def differences(truth, error):
    names = NAMES[: len(truth[0])]
    return each_outcome(pd.concat([long(truth, other=name, variance=error**2) for name in names]))


def summarise_twin(truth, scores, real=None, margin=0.001, chance=0.0, other=None, **settings):
    """A twin whose real scores are its mean simulated ones, but for those in `real`.

    With `other`, the truth if clicks follow choices, its log has ratings and no slates.
    """
    real = {name: np.mean(values, axis=0) for name, values in scores.items()} | (real or {})
    rows = [long([values], margin, metric=name) for name, values in real.items()]
    tables = {
        "real_offline": pd.concat(rows),
        "_real_chance": long([[chance]], margin, metric="ndcg@10"),
    }
    tables["_convergence"] = pd.DataFrame({"r_hat": [1.0, settings.pop("r_hat", 1.2)]})
    records = settings.pop("records", ["showings"] if other is None else ["ratings"])
    if other is not None:
        tables["other_assumption"] = each_outcome(forks(other, 0.0))
        tables["_other_differences"] = differences(other, 0.0)
    world = {"twin": {"path": "mine.twin", "records": records}}
    return summarise(truth, scores, tables=tables, world=world, **settings)


def summarise(truth, scores, error=0.0, tables=(), warnings=(), test=(), harmed=None, **settings):
    """Every outcome has this truth, whose differences have this standard error in each world.

    The control is `a`. Each arm has 100 users, half of whom visit on a day, and a user's outcome
    has a relative variance of 1 over the test's 5 days, and of 3 on the first.
    """
    truth = np.array(truth, float)
    names, worlds = NAMES[: truth.shape[1]], len(truth)
    online = {"days": 5, "control": "a"} | settings.pop("online", {})
    config = StudyConfig.model_validate(
        {"replicates": worlds, "candidates": dict.fromkeys(names, "popularity"), "online": online}
        | settings
    )
    lifts = {
        "lift": 1.0,
        "lift_low": 0.0,
        "lift_high": np.e - 1,
        "difference": 1.0,
        "p_adjusted": 1.0,
    }
    lifts |= {"users": 100, "srm_p_value": 1.0, "warning_codes": ""} | dict(test)
    arms = long(truth).query("candidate != 'a'")
    reach = (1.959964 + 0.841621) * np.sqrt(2 / 100)
    offline = pd.concat([long(values, metric=name) for name, values in scores.items()])
    tables = {
        "offline": offline,
        "metrics": pd.DataFrame({"metric": list(scores), "lower_is_better": False}),
        "estimators": offline[~offline["metric"].str.contains("@")].assign(warning_codes=""),
        "online": each_outcome(
            pd.concat(
                [
                    forks(truth, error).assign(source="truth"),
                    long(truth, source="abtest", **lifts),
                ]
            )
        ),
        "_truth_again": each_outcome(long(truth)),
        "_differences": differences(truth, error),
        "planning": each_outcome(
            arms.assign(detectable_lift=reach, detectable_lift_adjusted=reach)
        ),
        "lift_by_day": each_outcome(arms.assign(day=1, cumulative_detectable_lift=3**0.5 * reach)),
        "retention": long(np.full(truth.shape, 0.5)),
    } | dict(tables)
    online = tables["online"]
    online.loc[online["outcome"] == harmed, ["lift", "lift_low", "lift_high"]] = -0.1
    rung = RUNGS[config.world.rung]
    tables["means"] = means_table(tables, rung.draws, rung.form_errors)
    measured = Measurements.of(tables, names, worlds)
    tables["agreement"] = agreement_table(measured)
    return summarise_study(Findings(config, tables, measured), warnings)
