"""Privileged: the candidates' accuracy on replays of the test period.

A step is scored on as much data as the real test period had, so that more data is not taken for
less bias. Its first replay has the log's own luck.
"""

import numpy as np

from recsim_eval.core.log import Log
from recsim_eval.core.replay import Replay
from recsim_eval.core.stream import Stream
from recsim_eval.engine.deployment import Deployment, Replayable
from recsim_eval.engine.platform import Platform
from recsim_eval.offline.per_request import RequestScoreboard
from recsim_eval.studies.scoring import OfflineStudy

Scores = dict[str, dict[str, float]]  # by candidate, then by metric

_MOST_REPLAYS = 40


def replayed_accuracy(
    offline: OfflineStudy,
    server: Replayable,
    start: Platform,
    past: Log,
    until: float,
    stream: Stream,
) -> Scores:
    """Judged as the log itself was. `past` is the log up to `start`."""
    board, (train, test) = offline.scoreboard, offline.split
    lucks = [None, *map(stream.child, range(1, _MOST_REPLAYS))]
    if not isinstance(board, RequestScoreboard):
        clicks, wanted = np.zeros((2, 0), np.int32), len(test.clicks.row)
        for luck in lucks:
            clicks = np.hstack([clicks, server.replay_clicks(start, until, luck)])
            if clicks.shape[1] >= wanted:
                break
        users, items = clicks[:, stream.generator().permutation(clicks.shape[1])[:wanted]]
        return {name: board.accuracy(lists, users, items) for name, lists in offline.ranked.items()}

    answered = np.unique(test.clicks.slate)
    if not isinstance(server, Deployment):  # people's own picks, which are the same in any replay
        return board.accuracy_in(Replay(train, test, answered), offline.scorers)
    parts, sizes = [], list[int]()
    for luck in lucks:
        # Requests are thinned, and not clicks, so that each request keeps its whole history.
        log = server.replay_log(past, start, until, luck)
        shuffled = stream.generator().permutation(np.unique(log.clicks.slate))
        asked = np.sort(shuffled[: len(answered) - sum(sizes)])
        parts.append(board.accuracy_in(Replay(past, log, asked), offline.scorers))
        sizes.append(len(asked))
        if sum(sizes) == len(answered):
            break
    return _pooled(parts, sizes)


def _pooled(parts: list[Scores], sizes: list[int]) -> Scores:
    """Each metric is a mean over requests."""
    weighted = [(part, size / sum(sizes)) for part, size in zip(parts, sizes, strict=True) if size]
    if not weighted:
        return parts[0]
    return {
        name: {
            metric: sum(share * part[name][metric] for part, share in weighted) for metric in own
        }
        for name, own in parts[0].items()
    }
