"""How far a study is tied to reality: its kind of world, and a twin's likeness to its real log."""

from collections.abc import Iterable, Mapping
from itertools import permutations
from math import hypot
from typing import NamedTuple

import numpy as np
import pandas as pd

from recsim_eval.core.estimate import Estimate
from recsim_eval.core.outcomes import OUTCOMES
from recsim_eval.core.wording import listing, percent
from recsim_eval.studies.agreement import kendall_tau
from recsim_eval.studies.means import ESTIMATE
from recsim_eval.studies.scoring import Record

Scores = dict[str, Estimate]  # by candidate

CLICKS_FOLLOW = {"ratings": "what they would like", "choices": "what they would pick"}

_CLOSE_LEVEL = 0.3
_FURTHEST_AS_A_WHOLE = 1.5  # as a factor
_CLOSE_TAU = 0.7


class Rung(NamedTuple):
    title: str
    sentence: str
    draws: bool = False  # whether replicates are draws of one real world
    true: str = "true"  # the word for what the forks measure, which on a twin is only a model's
    form_errors: Mapping[str, float] = {}  # by outcome: a lift's relative error that no draw shows


RUNGS = {
    "invented": Rung(
        "Offline scores against online results, in an invented world",
        "Evidence: an invented world and a simulated log. It shows how a mechanism works, not "
        "what your users will do.",
    ),
    "calibrated": Rung(
        "Offline scores against online results, in a world calibrated to your log",
        "Evidence: a simulated log from a calibrated world, whose invented users match your log's "
        "totals. It shows how a mechanism works at your scale, not which recommender to ship.",
    ),
    "twin": Rung(
        "Which recommender is likely to work, in a twin of your log?",
        "Evidence: a simulated log from a twin of your own users and items. Only an A/B test can "
        "confirm what it finds.",
        draws=True,
        true="simulated",
        # Set so that 95% of the intervals held on KuaiRec logs other than the experiment's.
        form_errors=dict.fromkeys(["ctr", "conversion", "revenue", "time_spent"], 0.055),
    ),
    "matrix": Rung(
        "Offline scores against online results, on real people's answers",
        "Evidence: a simulated log from a matrix world, where tastes are real people's answers "
        "and visits are invented. It shows whether a method is right about those people.",
    ),
}


def evidence(rung: str, unrecorded: Iterable[str]) -> Record:
    """The summary's `evidence`."""
    return {
        "rung": rung,
        "sentence": RUNGS[rung].sentence,
        "title": RUNGS[rung].title,
        "unrecorded": sorted(set(unrecorded), key=list(OUTCOMES).index),
    }


def no_advice(outcome: str) -> str:
    return (
        f"The source data does not record {OUTCOMES[outcome].label}, so there is no advice on it: "
        "its figures come from the simulator's assumptions."
    )


def compare_with_reality(
    real: pd.DataFrame, means: pd.DataFrame, candidates: list[str]
) -> dict[str, Record]:
    """By metric, how a twin's simulated scores compare with the real log's, where both exist."""
    theirs = scores_by_metric(real, "metric", candidates)
    ours = scores_by_metric(means[means["source"] == "offline"], "measure", candidates)
    return {
        metric: _compared(metric, {name: real[name] for name in names}, ours[metric])
        for metric, real in theirs.items()
        if (names := [name for name in real if name in ours.get(metric, ())])
    }


def scores_by_metric(table: pd.DataFrame, key: str, candidates: list[str]) -> dict[str, Scores]:
    scores: dict[str, Scores] = {}
    rows = table[table["candidate"].isin(candidates)].dropna(subset="value")
    for metric, name, *figures in rows[[key, "candidate", *ESTIMATE]].to_numpy():
        scores.setdefault(metric, {})[name] = Estimate(*figures)
    return scores


def clearly_above(one: Estimate, other: Estimate) -> bool:
    """By more than their margins allow. A score with no interval is taken as it stands."""
    margins = np.nan_to_num([one.value - one.low, other.high - other.value])
    return one.value - other.value > hypot(*margins)


def _compared(metric: str, real: Scores, simulated: Scores) -> Record:
    names = list(real)
    theirs, ours = (np.array([of[name].value for name in names]) for of in (real, simulated))
    errors = dict(zip(names, np.abs(ours - theirs), strict=True))
    far = [name for name in names if errors[name] > _CLOSE_LEVEL * abs(real[name].value)]
    # Scores too uncertain to be shown wrong one by one do not excuse being far off as a whole.
    less, more = sorted((np.abs(ours).sum(), np.abs(theirs).sum()))
    off = [
        name
        for name in far
        if more > _FURTHEST_AS_A_WHOLE * less
        or clearly_above(real[name], simulated[name])
        or clearly_above(simulated[name], real[name])
    ]
    swapped = [
        [a, b]
        for a, b in permutations(names, 2)
        if simulated[a].value < simulated[b].value and clearly_above(real[a], real[b])
    ]
    found: Record = {
        "metric": metric,
        "differs": bool(off or swapped),
        "level_differs": sorted(off, key=lambda name: -errors[name]),
        # Each pair is in its real order, and the furthest apart comes first.
        "order_differs": sorted(
            swapped, key=lambda pair: real[pair[1]].value - real[pair[0]].value
        ),
        "kendall_tau": float(kendall_tau(ours, theirs)),
        "candidates": {
            name: {"real": real[name]._asdict(), "simulated": simulated[name]._asdict()}
            for name in names
        },
    }
    return found | {"sentence": _difference(found) if found["differs"] else _likeness(found, far)}


def _difference(found: Record) -> str:
    faults = []
    if off := found["level_differs"]:
        worst = found["candidates"][off[0]]
        faults.append(
            f"it is off by more than {percent(_CLOSE_LEVEL)} for {listing(off)} ({off[0]} scores "
            f"{worst['simulated']['value']:.3g} simulated and {worst['real']['value']:.3g} real)"
        )
    if swapped := found["order_differs"]:
        above, below = swapped[0]
        faults.append(f"it puts {below} above {above}, and the real log does the opposite")
    return f"Simulated {found['metric'].upper()} differs from the real log's: {'; '.join(faults)}."


def _likeness(found: Record, far: list[str]) -> str:
    level = f"within {percent(_CLOSE_LEVEL)} of the real log's"
    if far:
        level += f" or, for {listing(far)}, within the scores' own noise"
    tau = found["kendall_tau"]
    order = "" if np.isnan(tau) else f", and the two orders agree at tau {tau:z.2f}"
    if tau < _CLOSE_TAU:
        order = ", and the two orders differ only where the real log cannot tell candidates apart"
    return f"Simulated {found['metric'].upper()} is {level}{order}."
