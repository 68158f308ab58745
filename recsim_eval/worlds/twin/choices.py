"""The log that a twin's people make by themselves, where no recommender made the real one."""

from dataclasses import replace

import numpy as np

from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.core.jit import kernel
from recsim_eval.core.log import Log, Responses
from recsim_eval.core.stream import Stream
from recsim_eval.worlds.responses import sigmoid
from recsim_eval.worlds.sources import Twin
from recsim_eval.worlds.spec import WorldSpec
from recsim_eval.worlds.twin.people import TwinResponses

_TRIES = 200


def choose_again(spec: WorldSpec, source: Twin, days: float, stream: Stream) -> Log:
    """Each real pick is made afresh: by the same person, at the same moment, from one interest.

    `stream` is the one that the world's people were drawn with.
    """
    twin = TwinResponses.draw(spec, source, stream)
    real, interests, rng = twin.stored.log, twin.interests, stream.child("choices").generator()
    assert interests is not None
    users, by_user = real.clicks.user, np.argsort(real.clicks.user, kind="stable")
    cumulative = np.cumsum(interests.weights.T, axis=1, dtype=float)
    items = np.empty(len(users), np.int32)
    items[by_user] = _pick(
        users[by_user], interests.of_pick[by_user], cumulative, real.exclude_clicked, rng
    )
    if "times" not in twin.stored.about.records:  # the real rows were put in a random order too
        items[by_user] = items[np.lexsort((rng.random(len(users)), users))]
    time, nothing = real.slates.time * (days / real.end), np.full(len(users), np.nan)
    rating = twin.ratings(users, items) if twin.satisfaction else nothing
    converts = rng.random(len(users)) < sigmoid(
        twin.log_odds(users, items[:, None]).conversion[:, 0]
    )
    responses = Responses(
        np.where(np.isnan(real.responses.rating), np.nan, rating),
        np.where(converts, time[real.clicks.slate], np.nan),
        np.where(converts, np.nan_to_num(real.catalogue.price, nan=1.0)[items], 0.0),
    )
    return replace(
        real,
        slates=real.slates._replace(time=time, id=np.arange(real.n_slates)),
        rows=real.rows._replace(item=items),
        responses=responses,
        end=float(days),
        context={},
    )


@kernel
def _pick(
    users: Ints, interests: Ints, cumulative: Floats, once_only: bool, rng: np.random.Generator
) -> Ints:
    n_items = cumulative.shape[1]
    items, taken_by = np.empty(len(users), np.int32), np.full(n_items, -1)
    for pick in range(len(users)):
        item = attempt = 0
        while attempt == 0 or (once_only and taken_by[item] == users[pick]):
            # Someone who has used an interest up turns to any other, and at last to any item.
            interest = interests[pick] if attempt < _TRIES else rng.integers(0, len(cumulative))
            goal = rng.random() * cumulative[interest, -1]
            item = min(int(np.searchsorted(cumulative[interest], goal)), n_items - 1)
            if attempt >= 2 * _TRIES:
                item = int(rng.integers(0, n_items))
            attempt += 1
        items[pick], taken_by[item] = item, users[pick]
    return items
