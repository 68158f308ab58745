"""The strengths of the world's optional mechanisms, where a log of showings shows them clearly."""

from math import sqrt

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit

from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.core.log import Log
from recsim_eval.worlds.twin.parts import Leaning, Link

_CLEAR = 3  # standard errors
_WORTH_SIMULATING = 0.05  # in log-odds
_MOST_GAIN = 12.0


def tiring_in(draws: list[Leaning]) -> float | None:
    """What a pass costs, beyond the fall that comes of liked items being clicked and gone."""
    costs = np.array([draw.shape[3] for draw in draws])
    clear = costs.mean() > max(_CLEAR * costs.std(ddof=1), _WORTH_SIMULATING)
    return float(costs.mean()) if clear else None


def intent_in(log: Log, draws: list[Leaning], link: Link, top: float) -> float | None:
    """From how much more a user's clicks share a category within a session than between two."""
    category, n = log.catalogue.category, int(log.catalogue.category.max()) + 1
    if n < 2:
        return None
    user, session = (
        log.per_row(of).astype(np.int64) for of in (log.slates.user, log.slates.session)
    )
    # Only a first showing's chance is known without knowing whether the pair is a like.
    rows = np.unique(user * log.n_items + log.rows.item, return_index=True)[1]
    user, session, item, draw = user[rows], session[rows], log.rows.item[rows], draws[-1]
    liked, otherwise, decay, _ = draw.shape
    likes = expit(draw.log_odds(link, user, item))
    attraction = otherwise + (liked - otherwise) * likes
    expected = top * np.maximum(log.rows.rank[rows], 1.0) ** -decay * attraction
    clicks = log.rows.click[rows].astype(float)
    groups = (session * log.n_users + user) * n + category[item], user * n + category[item]
    (within, everywhere), (usual_within, usual) = (
        [_couples(group, values) for group in groups] for values in (clicks, expected)
    )
    between = everywhere - within
    if min(within, between, usual_within, usual - usual_within) <= 0:
        return None
    excess = within / usual_within / (between / (usual - usual_within))
    # Couples share their clicks, which about doubles the variance of a count of them.
    if np.log(excess) < _CLEAR * sqrt(2 / within + 2 / between):
        return None

    def miss(gain: float) -> float:
        return _clustering(gain, logit(draw.shape[:2]), float(likes.mean()), n) - excess

    gain = brentq(miss, 0, _MOST_GAIN) if miss(_MOST_GAIN) > 0 else _MOST_GAIN
    return gain * sqrt(n - 1) / n


def _couples(group: Ints, values: Floats) -> float:
    """The sum, over every two rows of one group, of their values' product."""
    totals = np.bincount(np.unique(group, return_inverse=True)[1], values)
    return float(totals @ totals - (values**2).sum()) / 2


def _clustering(gain: float, log_odds: Floats, liked: float, n: int) -> float:
    """The excess, if one of n categories gains that many log-odds and the mean chance stays.

    `log_odds` are those of a click with a like and without, and `liked` is the share of likes.
    """
    shares, mix = np.array([1, n - 1]) / n, np.array([liked, 1 - liked])
    mean = float(expit(log_odds) @ mix)

    def chances(offset: float) -> Floats:
        return np.asarray(expit(log_odds + offset + np.array([[gain], [0]])) @ mix)

    offset = brentq(lambda tried: shares @ chances(tried) - mean, -gain - 1, 1)
    return float(shares @ chances(offset) ** 2) / mean**2
