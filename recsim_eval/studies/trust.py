"""Whether to switch from the headline metric to another, judged on worlds that did not choose it.

The best of seventy metrics looks good by luck. So the worlds are taken in turn, and each scores the
metric that the worlds before it would choose. If no metric is better than the headline, none of
those gains has a positive expectation. Leaving one world out would not do: the folds share their
luck, and choose the same lucky metric.
"""

from collections.abc import Mapping

import numpy as np
from scipy.special import stdtrit

from recsim_eval.core.arrays import Floats
from recsim_eval.studies.margins import mean_tau, over_replicates, tau_error
from recsim_eval.studies.ranks import kendall_tau, shortlist_outcome
from recsim_eval.studies.scoring import Record

_LEVEL = 0.05  # one-sided: the chance of a switch to a metric that is just as good


def metric_to_trust(
    scores: Mapping[str, Floats], truth: Floats, headline: str, favourite: str
) -> Record | None:
    """The headline, or the metric to switch to. None if neither is shown to beat chance.

    Arrays are (replicates, candidates). `favourite`, if it is among the scores, is the choice
    before any world is seen, and wins ties.
    """
    names = sorted(scores, key=lambda name: (name != headline, name != favourite))
    usable = ~np.isnan(kendall_tau(truth, truth))
    if usable.sum() < 2:
        return None
    stacked, truth = np.array([scores[name][usable] for name in names]), truth[usable]
    taus = np.nan_to_num(kendall_tau(stacked, truth))  # no order at all is as good as chance
    regrets = shortlist_outcome(stacked, truth, 1)[1]
    regrets = np.nan_to_num(np.where(np.isnan(regrets), regrets[0], regrets))
    worlds, candidates = truth.shape

    *earlier, best = _choices(taus, regrets)
    chosen = [names.index(favourite), *earlier] if favourite in names else earlier
    unseen = np.arange(worlds - len(chosen), worlds)
    held_out = taus[chosen, unseen] - taus[0, unseen]
    switch = (
        _shown_positive(held_out, candidates)
        and _shown_positive(taus[best] - taus[0], candidates)
        and mean_tau(taus[best], candidates).low > 0
    )
    trusted = best if switch else 0
    tau = mean_tau(taus[trusted], candidates)
    if not tau.low > 0:
        return None
    return {
        "metric": names[trusted],
        "kendall_tau": tau.value,
        "low": tau.low,
        "high": tau.high,
        "regret": regrets[trusted].mean(),
        "level_with": [
            names[other]
            for other in np.argsort(-taus.mean(axis=1), kind="stable")
            if other != trusted and not over_replicates(taus[trusted] - taus[other]).low > 0
        ],
        "switch": switch,
        "compared": len(names),
    }


def _choices(taus: Floats, regrets: Floats) -> list[int]:
    """After each world: the best tau so far, among those with no more regret than row 0."""
    merit, loss = (np.cumsum(each, axis=1).round(9) for each in (taus, regrets))
    choices: list[int] = np.where(loss <= loss[0], merit, -np.inf).argmax(axis=0).tolist()
    return choices


def _shown_positive(gains: Floats, candidates: int) -> bool:
    n = len(gains)
    return n > 1 and bool(gains.mean() > stdtrit(n - 1, 1 - _LEVEL) * tau_error(gains, candidates))
