"""What a twin learnt, in a few sentences. Each range is that of its draws."""

from collections.abc import Iterable

import numpy as np

from recsim_eval.calibration.twin.fitting import TwinFit
from recsim_eval.core.wording import percent
from recsim_eval.worlds.responses import sigmoid
from recsim_eval.worlds.twin.parts import Link

_PAIRS = 50_000


def what_was_learnt(fit: TwinFit) -> list[str]:
    log, learnt = fit.log, []
    if fit.logger:
        policy, draws = fit.logger.policy, fit.leanings["attraction"]
        manner = "in order" if policy["kind"] == "epsilon_greedy" else "loosely"
        learnt.append(
            "Exposure: the slates look drawn at random."
            if policy["kind"] == "uniform"
            else f"Exposure: a ranker, whose lists were shown {manner}; "
            f"{percent(policy['epsilon'])} of slates look drawn at random."
        )
        learnt.append(
            f"Attraction: people like {_share_above_zero(fit, 'attraction', fit.logger.link)} of "
            f"all items. They click on {_range(d.shape[0] for d in draws)} of those that they "
            f"look at, and on {_range(d.shape[1] for d in draws)} of the rest."
        )
    else:
        learnt.append(
            "Exposure: people's own choices. A pick follows the same interest as the one before "
            f"it {percent(fit.persistence)} of the time."
        )
    link = fit.parts["link"]
    assert isinstance(link, Link)
    if fit.pleased_from is not None:
        ratings = log.responses.rating[~np.isnan(log.responses.rating)]
        learnt.append(
            f"Satisfaction: {percent(float(np.mean(ratings >= fit.pleased_from)))} of the log's "
            f"ratings are pleased. Of all items, {_share_above_zero(fit, 'satisfaction', link)} "
            "would please."
        )
    if fit.sells:
        learnt.append(
            f"Conversion: {percent(float(log.converted.mean()))} of the log's clicks convert. On "
            f"any item, {_share_above_zero(fit, 'conversion', link)} would."
        )
    return learnt


def _share_above_zero(fit: TwinFit, part: str, link: Link) -> str:
    rng = np.random.default_rng(0)
    users, items = (rng.integers(n, size=_PAIRS) for n in (fit.log.n_users, fit.log.n_items))
    draws = fit.leanings[part]
    return _range(float(sigmoid(draw.log_odds(link, users, items)).mean()) for draw in draws)


def _range(shares: Iterable[float]) -> str:
    ordered = sorted(shares)
    return f"{percent(ordered[0])} to {percent(ordered[-1])}"
