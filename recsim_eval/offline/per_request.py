"""Judges a list for each request that led to a click, made with the history known by then."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.core.protocols import Model
from recsim_eval.core.replay import Replay
from recsim_eval.core.stream import Stream
from recsim_eval.offline.hits import Judgements
from recsim_eval.offline.scoreboard import Ranked, Scoreboard, gains_of
from recsim_eval.offline.spec import MetricSettings
from recsim_eval.offline.splits import Split


class RequestScoreboard(Scoreboard):
    """The right answers of a request are the clicks on its own slate.

    Metrics of the lists themselves take one list a user, clicked or not: that of their first
    request. The sampled metrics need scores, which not every candidate has, so none gets them.
    """

    judged_per = "request"

    def __init__(self, split: Split, settings: MetricSettings, stream: Stream) -> None:
        super().__init__(split, settings, stream)
        train, test = split
        visitors, firsts = np.unique(test.slates.user, return_index=True)
        self._replay = replay = Replay(train, test, np.union1d(test.clicks.slate, firsts))
        self._visitors = np.isin(replay.asked, firsts)
        graded, per_user = _answers(replay, gains_of(test)), self._holdout
        first_of_rater = firsts[np.searchsorted(visitors, per_user.ratings.user)]
        self._holdout = replace(
            per_user,
            answers=graded.with_gains(np.ones(len(graded.user))),
            graded=graded,
            ratings=per_user.ratings._replace(user=np.searchsorted(replay.asked, first_of_rater)),
            user_of=test.slates.user[replay.asked],
            popular_lists=replay.lists(_ByAudience(per_user.audience.astype(float)), self._depth),
        )

    def rank(self, model: Model) -> Ranked:
        return Ranked(self._replay.lists(model, self._depth), None, self._predictions(model))

    def accuracy_in(
        self, replay: Replay, models: Mapping[str, Model]
    ) -> dict[str, dict[str, float]]:
        """Each model's plain binary metrics, on the requests and clicks of another log."""
        answers = _answers(replay, np.ones(len(replay.log.clicks.row)))
        holdout = replace(self._holdout, user_of=replay.log.slates.user[replay.asked])
        found = {}
        for name, model in models.items():
            system = self._system(Ranked(replay.lists(model, self._depth), None, None), answers)
            found[name] = self._plain(replace(system, holdout=holdout))
        return found


def _answers(replay: Replay, gains: Floats) -> Judgements:
    clicks, shape = replay.log.clicks, (len(replay.asked), replay.log.n_items)
    kept = np.isin(clicks.slate, replay.asked)
    request = np.searchsorted(replay.asked, clicks.slate[kept])
    return Judgements.of_clicks(request, clicks.item[kept], shape, gains[kept])


@dataclass(frozen=True)
class _ByAudience:
    audience: Floats

    def score(self, users: Ints) -> Floats:
        return np.tile(self.audience, (len(users), 1))
