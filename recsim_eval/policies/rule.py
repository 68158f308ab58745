"""The policies that a log can describe in full, and that the fused kernel can serve.

Every draw is keyed by (user, visit, step).
"""

from typing import NamedTuple, Self

import numpy as np

from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.core.history import Eligibility
from recsim_eval.core.jit import helper, lean_kernel
from recsim_eval.core.log import Log
from recsim_eval.core.logged_policy import LoggedPolicy, softmax_weights
from recsim_eval.core.protocols import Action, Offer
from recsim_eval.core.stream import Stream, join, uniform, word_of


class SlateRule(NamedTuple):
    """With probability `epsilon` a uniform slate; otherwise one from the top `depth` items."""

    epsilon: float
    depth: int
    temperature: float | None = None  # None: those items in order
    interleave: bool = False  # a team draft with a rival ranking, in place of all that

    @property
    def update_days(self) -> None:
        return None

    def learn(self, log: Log) -> Self:
        return self

    def act(self, offer: Offer) -> Action:
        requests, eligibility = offer.requests, offer.eligibility
        drawing = Drawing.of(self, offer.ranking.shape[1], len(eligibility.released), offer.stream)
        desk = Desk.over(offer.ranking, offer.rival, offer.slate_size)
        _draw_all(requests.user, requests.session, requests.step, drawing, eligibility, desk)
        return Action(desk.items, desk.team)

    def probability(self, offer: Offer, slates: Ints) -> Floats:
        """The chance that it would show each of these eligible items at its rank."""
        sizes = offer.eligibility.sizes(offer.requests.user)
        rule = LoggedPolicy(offer.slate_size, self.epsilon, self.temperature, offer.ranking, sizes)
        return np.where(slates >= 0, rule.of_slates(slates), 0)


class Drawing(NamedTuple):
    """A rule as kernels take it, with its streams and room to work in."""

    epsilon: float
    weights: Floats  # of each place in the ranking; empty when it is shown in order
    interleave: bool
    explore: np.uint64
    pick: np.uint64
    draft: np.uint64
    tail: Floats  # the weight at each place and beyond
    taken: Ints  # places, the last first
    marks: Ints  # per item: the word of the latest slate that may not take it

    @classmethod
    def of(cls, rule: SlateRule, depth: int, n_items: int, stream: Stream) -> Self:
        heat = rule.temperature
        explore, pick, draft = (
            np.uint64(stream.child(n).key) for n in ("explore", "pick", "draft")
        )
        weights = np.zeros(0) if heat is None else softmax_weights(depth, heat)
        room = np.zeros(depth + 1), np.zeros(depth, np.uint32), np.zeros(n_items, np.uint64)
        return cls(float(rule.epsilon), weights, rule.interleave, explore, pick, draft, *room)


class Desk(NamedTuple):
    """Rankings in and slates out, with a row for each request, all padded with -1."""

    ranking: Ints
    rival: Ints
    items: Ints
    team: Ints

    @classmethod
    def over(cls, ranking: Ints, rival: Ints, slate_size: int) -> Self:
        shape = (len(ranking), slate_size)
        return cls(ranking, rival, np.full(shape, -1, np.int32), np.zeros(shape, np.int32))


@lean_kernel
def _draw_all(
    users: Ints, visits: Ints, steps: Ints, drawing: Drawing, eligibility: Eligibility, desk: Desk
) -> None:
    for row in range(len(users)):
        when = join(join(word_of(users[row]), visits[row]), steps[row])
        draw_slate(when, users[row], row, drawing, eligibility, desk)


@helper
def count_eligible(eligibility: Eligibility, user: int) -> int:
    barred = eligibility.history.live[user] if eligibility.exclude_clicked else 0
    return len(eligibility.released_items) - barred


@helper
def draw_slate(
    when: np.uint64, user: int, row: int, drawing: Drawing, eligibility: Eligibility, desk: Desk
) -> int:
    """Fill that row of the desk, and return the slate's size."""
    most = desk.items.shape[1]
    depth = _length(desk.ranking, row)
    size = min(most, depth)
    if drawing.interleave:
        size = _draft_teams(when, row, drawing, desk)
    elif uniform(when, drawing.explore) < drawing.epsilon:
        size = min(most, count_eligible(eligibility, user))
        _draw_uniform(when, user, row, size, drawing, eligibility, desk.items)
    elif len(drawing.weights) > 0:
        _draw_weighted(when, row, size, depth, drawing, desk)
    else:
        for rank in range(size):
            desk.items[row, rank] = desk.ranking[row, rank]
    for rank in range(size, most):
        desk.items[row, rank] = -1
    return size


@helper
def _length(lists: Ints, row: int) -> int:
    length: int = lists.shape[1]
    while length > 0 and lists[row, length - 1] < 0:
        length -= 1
    return length


@helper
def _draw_uniform(
    when: np.uint64,
    user: int,
    row: int,
    size: int,
    drawing: Drawing,
    eligibility: Eligibility,
    items: Ints,
) -> None:
    history, marks = eligibility.history, drawing.marks
    entry = history.latest[user] if eligibility.exclude_clicked else -1
    while entry >= 0:
        marks[history.item[entry]] = when
        entry = history.earlier[entry]
    found = attempt = 0
    while found < size:
        draw = uniform(join(when, attempt), drawing.pick)
        item = eligibility.released_items[int(draw * len(eligibility.released_items))]
        attempt += 1
        if marks[item] != when:
            marks[item], items[row, found] = when, item
            found += 1


@helper
def _draw_weighted(
    when: np.uint64, row: int, size: int, depth: int, drawing: Drawing, desk: Desk
) -> None:
    """Each rank is a point in the weight that is left, counted from the light end.

    Stepping over the places that are taken puts it on the scale of `tail`. Only weights that are
    lighter than one that is left are ever subtracted, so it is exact however uneven they are.
    """
    weights, tail, taken = drawing.weights, drawing.tail, drawing.taken
    if size and (tail[depth] != 0 or tail[depth - 1] == 0):  # it was summed for another depth
        tail[depth:] = 0
        for place in range(depth - 1, -1, -1):
            tail[place] = tail[place + 1] + weights[place]
    first = 0  # the first place that is left
    for rank in range(size):
        left = tail[first]
        for nth in range(rank):
            left -= weights[taken[nth]] * (taken[nth] > first)
        point = left * uniform(join(when, rank), drawing.pick)
        for nth in range(rank):
            point += weights[taken[nth]] * (point >= tail[taken[nth] + np.uint32(1)])
        ahead = np.int32(0)
        for other in range(depth):
            ahead = np.int32(ahead + (tail[other] > point))
        place = max(int(ahead) - 1, first)
        desk.items[row, rank] = desk.ranking[row, place]
        for nth in range(rank):
            taken[nth], place = max(taken[nth], place), min(taken[nth], place)
        taken[rank] = place
        for nth in range(rank, -1, -1):
            first += taken[nth] == first


@helper
def _draft_teams(when: np.uint64, row: int, drawing: Drawing, desk: Desk) -> int:
    """Team draft: in each round a coin says which ranking picks first."""
    team = size = 0
    for turn in range(desk.items.shape[1]):
        if turn % 2 == 0:
            team = 1 if uniform(join(when, turn), drawing.draft) < 0.5 else -1
        else:
            team = -team
        for place in range(desk.ranking.shape[1]):
            item = desk.ranking[row, place] if team == 1 else desk.rival[row, place]
            if item >= 0 and drawing.marks[item] != when:
                drawing.marks[item] = when
                desk.items[row, size], desk.team[row, size] = item, team
                size += 1
                break
    return size
