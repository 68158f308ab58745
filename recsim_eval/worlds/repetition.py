"""Tiring of an item that is shown again and again."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.core.compiled_stream import linked_kernel, word_of
from recsim_eval.core.jit import helper
from recsim_eval.core.serving import Reactions
from recsim_eval.core.stream import Stream
from recsim_eval.worlds.mechanism import Mechanism, Occasion
from recsim_eval.worlds.responses import LogOdds


@dataclass
class RepetitionFatigue(Mechanism):
    """Counts, in a hash table of pairs, how often each item was examined and passed over."""

    LASTING = True

    strength: float
    kept_per_night: float
    n_items: int
    pairs: Ints = field(default_factory=lambda: np.full(1024, -1))
    counts: Floats = field(default_factory=lambda: np.zeros(1024))
    used: int = 0

    def adjust(self, at: Occasion, items: Ints, odds: LogOdds) -> None:
        asked = (at.user[:, None].astype(np.int64) * self.n_items + items).ravel()
        times = _look_up(self.pairs, self.counts, asked).reshape(items.shape)
        odds.click[:] -= self.strength * times

    def absorb(self, at: Occasion, slates: Ints, reactions: Reactions) -> None:
        row, rank = np.nonzero(reactions.examined & ~reactions.clicked)
        if 2 * (self.used + len(row)) > len(self.pairs):
            held, room = self.pairs >= 0, 1 << (4 * (self.used + len(row))).bit_length()
            pairs, counts = self.pairs[held], self.counts[held]
            self.pairs, self.counts = np.full(room, -1), np.zeros(room)
            _add(self.pairs, self.counts, pairs, counts)
        passed = at.user[row].astype(np.int64) * self.n_items + slates[row, rank]
        self.used += _add(self.pairs, self.counts, passed, np.ones(len(passed)))

    def pass_night(self, luck: Stream) -> None:
        self.counts *= self.kept_per_night

    def fork(self) -> Self:
        return replace(self, pairs=self.pairs.copy(), counts=self.counts.copy())


@helper
def _slot(pairs: Ints, pair: int) -> int:
    last = len(pairs) - 1
    slot = np.int64(word_of(pair) >> np.uint64(1)) & last
    while pairs[slot] >= 0 and pairs[slot] != pair:
        slot = (slot + 1) & last
    return int(slot)


@linked_kernel
def _look_up(pairs: Ints, counts: Floats, asked: Ints) -> Floats:
    found = np.empty(len(asked))
    for index in range(len(asked)):
        found[index] = counts[_slot(pairs, asked[index])]
    return found


@linked_kernel
def _add(pairs: Ints, counts: Floats, added: Ints, amounts: Floats) -> int:
    new = 0
    for index in range(len(added)):
        slot = _slot(pairs, added[index])
        new += pairs[slot] < 0
        pairs[slot] = added[index]
        counts[slot] += amounts[index]
    return new
