"""The serving loop: one group of users, served by one model under one policy."""

from collections.abc import Callable

import numpy as np

from recsim_eval.core.activity import Activity
from recsim_eval.core.arrays import Ints
from recsim_eval.core.history import Eligibility
from recsim_eval.core.log import Log
from recsim_eval.core.protocols import Model, Offer, Policy
from recsim_eval.engine.fused import Responding, Serving, responding_in, serve_wave
from recsim_eval.engine.platform import Platform
from recsim_eval.engine.recorder import (
    Recorder,
    Served,
    SlateBuffer,
    Tally,
    WaveColumns,
    record_wave,
)
from recsim_eval.engine.shortlist import Shortlist
from recsim_eval.policies.rule import Desk, Drawing, SlateRule

Sink = Callable[[Log], None]


class Arm:
    """Serves its users in waves. It records a log, counts activity, or both, if asked to."""

    def __init__(self, platform: Platform, users: Ints, policy: Policy) -> None:
        self.platform, self.users, self.policy = platform, users.astype(np.int64), policy
        self.shortlist = Shortlist.build(None, platform, self.users, 0, platform.time)
        self.rival: Shortlist | None = None  # to interleave with
        self.tally = Tally.blank(platform, 0, len(users))
        self.impressions = np.zeros_like(platform.world.impressions)  # of each item, in this arm
        self.sinks: list[Sink] = []
        self._depth = min(policy.depth, platform.n_items)
        self._buffer, self._columns = (
            SlateBuffer.blank(0, platform.slate_size, self._depth),
            WaveColumns(),
        )
        self._recorder: Recorder | None = None

    def deploy(self, model: Model | None, until: float) -> None:
        self.shortlist = Shortlist.build(model, self.platform, self.users, self._depth, until)

    def record(self, recorder: Recorder, *sinks: Sink) -> None:
        """From now on, hand each sink the log of each stretch between two events."""
        depth = self._depth if recorder.keeps_policy else 0
        self._buffer = SlateBuffer.blank(2 * len(self.users) + 16, self.platform.slate_size, depth)
        self._recorder = recorder
        self.sinks += sinks

    def count(self, days: int) -> None:
        """Keep each user's activity for that many days from now."""
        self.tally = Tally.blank(self.platform, days, len(self.users))

    @property
    def activity(self) -> Activity:
        """All that was counted, once those days are over, with what users bought on their own."""
        counted, start = self.tally.activity, self.tally.start
        sales = self.platform.world.organic_sales(start)
        return counted if sales is None else counted.with_sales(sales, self.users, start)

    def advance(self, until: float) -> None:
        """Serve every slate that is requested before `until`, which is within the current day."""
        assert self._depth == 0 or self.shortlist.model is not None, "deploy a model first"
        platform, policy, until = self.platform, self.policy, float(until)
        world, eligibility = platform.world, platform.eligibility()
        reacts = any(shortlist.reacting for shortlist in self._shortlists)
        compiled = None if reacts else responding_in(world, platform.slate_size)
        positions = np.flatnonzero(world.will_request(self.users, until))
        for shortlist in self._shortlists:
            shortlist.renew(platform, positions, until)
        self.impressions -= world.impressions  # the world counts those of every arm
        while len(positions):
            if compiled and isinstance(policy, SlateRule):
                self._fused_wave(positions, until, eligibility, policy, compiled)
            else:
                self._wave(positions, until, eligibility._replace(history=platform.history))
            positions = positions[world.will_request(self.users[positions], until)]
        self.impressions += world.impressions
        if self._recorder:
            part = self._recorder.to_log(self._buffer, self._columns, platform, policy, until)
            self._columns = WaveColumns()
            for sink in self.sinks:
                sink(part)

    @property
    def _shortlists(self) -> list[Shortlist]:
        return [self.shortlist, self.rival] if self.rival else [self.shortlist]

    def _wave(self, positions: Ints, until: float, eligibility: Eligibility) -> None:
        """One slate for each of the users at these positions."""
        platform, users = self.platform, self.users[positions]
        requests, context = platform.requests(users), platform.world.context(users)
        rankings = [
            shortlist.rankings(platform, positions, requests, eligibility.released, until)
            for shortlist in self._shortlists
        ]
        ranking, rival = rankings[0], rankings[-1]
        offer = Offer(requests, platform.slate_size, ranking, rival, eligibility, platform.stream)
        action = self.policy.act(offer)
        reactions = platform.world.respond(users, action.items)

        size, (row, rank) = (action.items >= 0).sum(axis=1), np.nonzero(reactions.clicked)
        n_eligible = eligibility.sizes(users).astype(np.int64)
        wave = Served(users, positions, requests.time, requests.step, size, n_eligible)
        self._buffer = self._buffer.with_room(len(positions), len(row))
        desk = Desk(ranking, rival, action.items, action.team)
        record_wave(wave, desk, reactions, self._buffer, self.tally)
        if self._recorder:
            self._columns.context.append({name: of[size > 0] for name, of in context.items()})
            if action.propensity is not None:
                self._columns.propensity.append(action.propensity[size > 0])
        platform.served += np.count_nonzero(size)
        platform.history = platform.history.extended(users[row], action.items[row, rank])
        for shortlist in self._shortlists if platform.exclude_clicked else ():
            shortlist.strike(positions[row], action.items[row, rank])

    def _fused_wave(
        self,
        positions: Ints,
        until: float,
        eligibility: Eligibility,
        rule: SlateRule,
        world: Responding,
    ) -> None:
        """All the slates that these users' lists hold. Those whose lists ran out get new ones."""
        platform, size = self.platform, self.platform.slate_size
        drawing = Drawing.of(rule, self._depth, platform.n_items, platform.stream)
        rows, heads = len(world.readers.user), [one.heads for one in self._shortlists]
        ranking, rival = np.empty((2, rows, self._depth), np.int32)
        room, full = (Desk.over(ranking, rival, size), Served.blank(rows)), True
        while full:
            platform.history = platform.history.with_room(rows * size)
            self._buffer = self._buffer.with_room(rows, rows * size)
            eligibility = eligibility._replace(history=platform.history)
            serving = Serving(self.users, until, heads[0], heads[-1], drawing, eligibility, *room)
            full, slates = serve_wave(positions, serving, world, self._buffer, self.tally)
            platform.served += slates
            positions = positions[platform.world.will_request(self.users[positions], until)]
        for shortlist in self._shortlists if len(positions) else ():
            shortlist.refill(platform, positions)
