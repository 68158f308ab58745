"""The log's last rows, which neither the behaviour model nor a candidate was trained on."""

from typing import NamedTuple

import numpy as np

from recsim_eval.behaviour.attraction import Prediction, RewardModel
from recsim_eval.behaviour.looks import of_rows
from recsim_eval.behaviour.pairs import at, earlier_totals, impressions_per_row
from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.core.log import Log
from recsim_eval.core.stream import Stream
from recsim_eval.forecasting.playing import FATIGUE_SCALES, LOOKALIKE_SCALE, read_slates

# What may correct the model's log rate for a pair, each with its prior's standard deviation.
FEATURE_SIZES = {
    "level": 0.5,
    "prediction": 0.15,
    "its square": 0.04,
    "readiness": 0.15,
    "taste": 0.3,
    "variance": 0.2,
    "item's audience": 0.07,
    "item's age": 0.2,
    "chosen by the logger": 0.15,
    "chosen, by prediction": 0.1,
}
_MOST_ROWS_FOR_THE_FIT = 60_000


class Circumstances(NamedTuple):
    """In which each pair is shown."""

    looks: Floats  # at the pair, before then
    clicks: Floats
    lookalikes: Floats  # higher in the slate
    click_above: Floats
    log_examination: Floats

    def terms(self) -> Floats:
        """(terms, pairs)."""
        fatigue = self.looks / (self.looks + FATIGUE_SCALES[:, None])
        alike = self.lookalikes / (self.lookalikes + LOOKALIKE_SCALE)
        return np.vstack([fatigue, alike, np.minimum(self.clicks, 1), *self[3:]], dtype=np.float32)


class HeldOut:
    """A sample of those rows, and what is known of any pair without asking a candidate."""

    def __init__(
        self, whole: Log, first_slate: int, examination: Floats, model: RewardModel, stream: Stream
    ) -> None:
        self.whole, self.first_slate = whole, first_slate
        self.examination, self.model, self.stream = examination, model, stream
        self.log = log = whole.select(slice(first_slate, whole.n_slates))
        self.category = np.maximum(log.catalogue.category, 0).astype(np.int32)
        user, item, click = log.per_row(log.slates.user), log.rows.item, log.rows.click
        pairs, early, stands_for = model.whole, model.early, impressions_per_row(log, whole)
        self.audience = np.log(np.bincount(model.row[early.item], minlength=model.n_rows) + 5.0)
        pair, theta = pairs.find(user, item), examination.take(log.rows.rank - 1)
        self.users_by_item = np.bincount(pairs.item, minlength=log.n_items)
        # How far the logger picks its users for an item: the share of them who never get it.
        audience = self.users_by_item.take(item)
        self.selectivity = 1 - float(audience.mean()) / np.count_nonzero(np.diff(pairs.offsets))
        # Each pair's looks and clicks when the candidates were trained.
        trained = np.zeros((len(pairs.item), 2), np.float32)
        trained[pairs.find(early.user, early.item)] = np.column_stack(early[2:])
        self._chosen = np.zeros(len(pairs.item), np.float32)
        if not np.isnan(log.rows.propensity).all():
            # A pair's first row decides, since later ones exist only because it was not clicked.
            self._chosen[pair[::-1]] = _on_purpose(log.rows.propensity)[::-1]
        hit = click.astype(np.float32)
        own = slice(len(whole) - len(log), None)
        worth = np.broadcast_to(of_rows(model.looks.worth, own), len(log))
        earlier = earlier_totals(pair, theta * worth * stands_for, hit * stands_for, trained)
        history = np.hstack([earlier, read_slates(log.offsets, self.category.take(item), hit)])

        # Most rows hold no click and say little, so a sample of those stands for them all.
        share = min(1.0, max(_MOST_ROWS_FOR_THE_FIT / len(log), 4 * float(click.mean())))
        rows = np.flatnonzero(click | (stream.child("rows").uniform(np.arange(len(log))) < share))
        rows = rows[np.argsort(user[rows], kind="stable")]
        self.user, self.item = user[rows], item[rows]
        self.time, self.clicks = log.per_row(log.slates.time)[rows], (click * stands_for)[rows]
        self.rank = log.rows.rank[rows] - 1
        self.weight = stands_for[rows] / np.where(click[rows], 1, share)
        self.worth = worth[rows]
        self.circumstances = Circumstances._make(
            [*history[rows].T.astype(float), np.log(theta[rows])]
        )
        clicked = self.user[click[rows]], self.item[click[rows]]
        self._usual = float(model.predict(*clicked).mean.mean()) if click.any() else 0.0

    def features(self, users: Ints, items: Ints, time: Floats | float) -> tuple[Prediction, Floats]:
        """The model's prediction, and a row for each of `FEATURE_SIZES`."""
        predicted, catalogue = self.model.predict(users, items), self.log.catalogue
        height = np.clip(predicted.mean - self._usual, -3, 3)
        chosen = at(self._chosen, self.model.whole.find(users, items))
        age = np.nan_to_num(time - catalogue.release_time.take(items), posinf=0, neginf=0)
        features = [
            np.ones(len(height)), height, height**2, predicted.user, predicted.personal,
            predicted.variance, self.audience.take(self.model.row.take(items)),
            np.log1p(np.maximum(age, 0)), chosen, chosen * height,
        ]  # fmt: skip
        return predicted, np.array(features, np.float32)


def _on_purpose(propensity: Floats) -> Floats:
    """From 0 for the least likely rows to 1 for the likeliest. Unknown counts as chosen."""
    height = np.log(np.nan_to_num(propensity, nan=1.0))
    low, high = np.quantile(height[:: 1 + len(height) // 50_000], [0.01, 0.99])
    return np.asarray(np.clip((height - low) / max(high - low, 1.0), 0, 1))
