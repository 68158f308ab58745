"""Ranks each click among a few random items, for the sampled metrics."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recsim_eval.core.arrays import Bools, Floats, Ints
from recsim_eval.core.history import ItemSets
from recsim_eval.core.jit import kernel
from recsim_eval.core.protocols import Scorer
from recsim_eval.core.ranking import score_pairs, user_blocks
from recsim_eval.core.stream import Stream
from recsim_eval.offline.system import Judgements, places, share


@dataclass(frozen=True, eq=False)
class Negatives:
    """`n` items drawn with replacement from those that a user could be shown and did not click.

    All candidates share the random numbers. A tie goes to the lower item index, as in a list.
    A rank has one distribution, whether it comes from a score for every item (`share_above`, then
    `ranks_from_shares`) or from scoring only what was drawn (`ranks_among_drawn`).
    """

    answers: Judgements
    allowed: Bools
    barred: ItemSets
    n: int
    stream: Stream

    def share_above(self, scores: Floats, first_user: int) -> Floats:
        """For each pair of a block of users, the share of all their negatives that outrank it."""
        answers, users = self.answers, np.arange(first_user, first_user + len(scores) + 1)
        scores = np.require(scores, np.float32 if scores.dtype == np.float32 else float, ["C", "W"])
        clicks = np.searchsorted(answers.user, users), answers.item.astype(np.int32)
        barred = self.barred.offsets[users], self.barred.items
        above = _count_above(scores, self.allowed.copy(), *clicks, *barred)
        return share(above, self._pool_sizes[answers.user[clicks[0][0] : clicks[0][-1]]])

    def ranks_from_shares(self, above: Floats, depth: int) -> Ints:
        """Each pair's rank among its negatives, exact down to the depth.

        A negative is a uniform position in the user's ranking of all negatives. Only the best
        `depth` of them can affect a metric, so just those order statistics are drawn.
        """
        rank, below = np.ones(len(above), np.int64), np.ones(len(above))
        for nth in range(min(depth, self.n)):
            uniforms = self.stream.uniform(self.answers.user, self.answers.item, nth)
            below *= uniforms ** (1 / (self.n - nth))
            rank += 1 - below < above
        return rank

    def ranks_among_drawn(self, scorer: Scorer) -> Ints:
        """Each pair's rank among its negatives. A user's clicks share one draw."""
        answers, ranks = self.answers, np.ones(len(self.answers.user), np.int64)
        with_negatives = np.flatnonzero(self._pool_sizes[answers.user])
        for block in user_blocks(len(with_negatives), self.n):
            pair = with_negatives[block]
            users, row = np.unique(answers.user[pair], return_inverse=True)
            drawn, item = self.draw(users), answers.item[pair]
            asked = np.append(users[row], np.repeat(users, self.n)), np.append(item, drawn)
            own, rivals = np.split(score_pairs(scorer, *asked), [len(pair)])
            ranks[pair] += _count(
                _outranks(rivals.reshape(drawn.shape)[row], drawn[row], own, item)
            )
        return ranks

    def draw(self, users: Ints) -> Ints:
        """(users, n) items: the nth of those allowed, stepping over the user's excluded ones."""
        uniforms = self.stream.uniform(users[:, None], np.arange(self.n))
        nth = (uniforms * self._pool_sizes[users, None]).astype(np.int64)
        start, gaps = users[:, None] * self.answers.n_items, self._gaps
        skipped = np.searchsorted(gaps, start + nth, "right") - np.searchsorted(gaps, start)
        items: Ints = np.flatnonzero(self.allowed)[nth + skipped]
        return items

    @cached_property
    def _gaps(self) -> Ints:
        """For each excluded pair, in order: user * n_items + the user's negatives before it."""
        answers, barred = self.answers, self.barred
        barred_user = np.repeat(np.arange(answers.n_users), np.diff(barred.offsets))
        user, item = np.append(answers.user, barred_user), np.append(answers.item, barred.items)
        kept, shape = self.allowed[item], (answers.n_users, answers.n_items)
        excluded = Judgements.of_clicks(user[kept], item[kept], shape)
        before = np.cumsum(self.allowed)[excluded.item] - places(excluded.user)
        gaps: Ints = excluded.user * answers.n_items + before
        return gaps

    @cached_property
    def _pool_sizes(self) -> Ints:
        excluded = np.bincount(self._gaps // self.answers.n_items, minlength=self.answers.n_users)
        return np.count_nonzero(self.allowed) - excluded


@kernel
def _count_above(
    scores: Floats, allowed: Bools, starts: Ints, clicked: Ints, offsets: Ints, barred: Ints
) -> Floats:
    """For each clicked item of each row, how many of the row's negatives go before it."""
    counts, negative = np.empty(starts[-1] - starts[0]), np.empty(len(allowed), np.bool_)
    for row in range(len(scores)):
        for item in range(len(allowed)):
            negative[item] = allowed[item]
        for entry in range(offsets[row], offsets[row + 1]):
            negative[barred[entry]] = False
        for pair in range(starts[row], starts[row + 1]):
            negative[clicked[pair]] = False
        for pair in range(starts[row], starts[row + 1]):
            own, count = clicked[pair], np.int32(0)
            mark = scores[row, own]
            for item in range(len(allowed)):
                wins = (scores[row, item] > mark) | (scores[row, item] == mark) & (item < own)
                count = np.int32(count + (wins & negative[item]))
            counts[pair - starts[0]] = count
    return counts


def _outranks(scores: Floats, items: Ints, own_score: Floats, own_item: Ints) -> Bools:
    """(pairs, rivals): whether each rival goes before the pair's own item."""
    own, earlier = own_score[:, None], items < own_item[:, None].astype(np.int32)
    wins: Bools = (scores > own) | ((scores == own) & earlier)
    return wins


def _count(flags: Bools) -> Ints:
    counts: Ints = np.bitwise_count(np.packbits(flags, axis=1)).sum(axis=1, dtype=np.int64)
    return counts
