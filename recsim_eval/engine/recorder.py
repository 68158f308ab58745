"""Turns a tape into a log in time order."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from recsim_eval.core.arrays import Array, Floats, Ints
from recsim_eval.core.jit import kernel
from recsim_eval.core.log import EXACT_PROPENSITY, Log, Responses, Rows, Slates
from recsim_eval.core.logged_policy import LoggedPolicy
from recsim_eval.core.protocols import Policy
from recsim_eval.engine.platform import Platform
from recsim_eval.engine.tape import FIRST_CLICK, N_ELIGIBLE, SIZE, STEP, USER, Tape
from recsim_eval.policies.custom import CustomPolicy
from recsim_eval.policies.rule import SlateRule


@dataclass
class Margins:
    """What only the general loop has to note, wave by wave, in the tape's order."""

    propensity: list[Floats] = field(default_factory=list)
    context: list[Mapping[str, Array]] = field(default_factory=list)


@dataclass
class Recorder:
    """Numbers slates and sessions across all the parts of one log."""

    session: Ints  # each user's current one
    issued: Ints  # two numbers: slates and sessions so far

    @classmethod
    def start(cls, platform: Platform) -> Self:
        return cls(np.zeros_like(platform.everyone), np.zeros(2, np.int64))

    def copy(self) -> Self:
        return replace(self, session=self.session.copy(), issued=self.issued.copy())

    def transcribe(
        self, tape: Tape, margins: Margins, platform: Platform, policy: Policy, end: float
    ) -> Log:
        """Empty the tape into a log that runs from the platform's time to `end`.

        It holds conversions that are still to come: `Log.before` hides them.
        """
        n, n_clicks = tape.used
        order = np.argsort(tape.time[:n])
        tape = tape.in_order(order)
        size = tape.facts[:, SIZE].copy()
        user, session = np.empty(n, np.int32), np.empty(n, np.int64)
        slates = Slates(self.issued[0] + np.arange(n), user, session, tape.time, size)
        rows = Rows._make(np.empty(size.sum(), kind) for kind in (np.int32, np.int16, float, bool))
        responses = np.empty((3, n_clicks))
        rule = policy if isinstance(policy, SlateRule) else None
        epsilon = float(rule.epsilon if rule else 0)
        _spell_out(tape, epsilon, self.session, self.issued, slates, rows, responses)
        logged = None
        if rule:
            base, n_eligible = tape.ranking, tape.facts[:, N_ELIGIBLE].copy()
            logged = LoggedPolicy(platform.slate_size, epsilon, rule.temperature, base, n_eligible)
            if rule.temperature is not None:
                of_row = np.repeat(np.arange(n), size)
                rows.propensity[:] = logged.probability(of_row, rows.item, rows.rank)
        elif n:
            shown = np.arange(platform.slate_size) < size[:, None]
            rows.propensity[:] = np.concatenate(margins.propensity)[order][shown]
        waves = [platform.world.context(np.zeros(0, np.int64)), *margins.context]
        tape.used[:] = 0
        known, rough = (
            platform.world.blank_log,
            isinstance(policy, CustomPolicy) and policy.approximate,
        )
        return replace(
            known,
            missing=known.missing | {EXACT_PROPENSITY} if rough else known.missing,
            slates=slates,
            rows=rows,
            responses=Responses(*responses),
            start=platform.time,
            end=end,
            exclude_clicked=platform.exclude_clicked,
            policy=logged,
            context={name: np.concatenate([w[name] for w in waves])[order] for name in waves[0]},
        )


@kernel
def _spell_out(
    tape: Tape,
    epsilon: float,
    session: Ints,
    issued: Ints,
    slates: Slates,
    rows: Rows,
    responses: Floats,
) -> None:
    row = click = 0
    for slate in range(len(tape.time)):
        user, source = tape.facts[slate, USER], tape.facts[slate, FIRST_CLICK]
        if tape.facts[slate, STEP] == 0:
            session[user] = issued[1]
            issued[1] += 1
        slates.user[slate], slates.session[slate] = user, session[user]
        by_chance = epsilon / tape.facts[slate, N_ELIGIBLE]
        for rank in range(slates.size[slate]):
            item = tape.items[slate, rank]
            planned = rank < tape.ranking.shape[1] and tape.ranking[slate, rank] == item
            rows.item[row], rows.rank[row] = item, rank + 1
            rows.propensity[row] = by_chance + (1 - epsilon) * planned
            rows.click[row] = tape.clicked[slate, rank]
            if rows.click[row]:
                for column in range(3):
                    responses[column, click] = tape.responses[source, column]
                source += 1
                click += 1
            row += 1
    issued[0] += len(tape.time)
