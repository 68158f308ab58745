"""Fits each part of a twin that its log can teach."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from recsim_eval.calibration.events import Form
from recsim_eval.calibration.twin.causes import intent_in, tiring_in
from recsim_eval.calibration.twin.interests import fit_interests
from recsim_eval.calibration.twin.leanings import FACTORS, fit_leanings
from recsim_eval.calibration.twin.logger import LearntLogger, learn_logger
from recsim_eval.calibration.twin.observations import Grades, Observations, Pairs, Showings
from recsim_eval.calibration.twin.schedule import Schedule
from recsim_eval.core.arrays import Floats
from recsim_eval.core.log import Log
from recsim_eval.core.ratings import least_pleasing
from recsim_eval.core.stream import Stream
from recsim_eval.worlds.twin.parts import Leaning, Link

FEWEST_RESPONSES = 20
_ROWS_TO_LOOK_FOR_TIRING = 1_000_000  # of a longer log, some users' rows will do
_MOST_LEVELS, _MOST_RANKS, _ASSUMED_SLATE_SIZE = 11, 100, 10


@dataclass
class TwinFit:
    """The log on the twin's clock, with all that was learnt from it."""

    log: Log
    form: Form
    schedule: Schedule
    slate_size: int
    top: float  # the assumed chance of looking at rank 1
    levels: Floats  # of the ratings; empty if they can teach nothing
    sells: bool  # whether there are enough conversions, and enough clicks without one
    logger: LearntLogger | None = None
    persistence: float | None = None  # of an interest, from one pick to the next
    causes: dict[str, float | None] = field(default_factory=dict)  # strengths; None if not shown
    leanings: dict[str, list[Leaning]] = field(default_factory=dict)
    parts: dict[str, NamedTuple] = field(default_factory=dict)

    @property
    def pleased_from(self) -> float | None:
        return least_pleasing(self.levels) if len(self.levels) else None


def fit_twin(
    log: Log, form: Form, stream: Stream, progress: Callable[[float, float], None]
) -> TwinFit:
    ratings, sales = log.responses.rating, int(log.converted.sum())
    first_rate = log.rows.click[log.rows.rank == log.rows.rank.min()].mean()
    fit = TwinFit(
        log,
        form,
        Schedule.for_rows(len(log)),
        _slate_size(log, form),
        top=0.7 if not form.showings or (form.ranks and first_rate < 0.3) else 1.0,
        levels=_levels(ratings[~np.isnan(ratings)]),
        sells=min(sales, len(ratings) - sales) >= FEWEST_RESPONSES,
    )
    answers = _answers(fit)
    stride = -(-len(log) // _ROWS_TO_LOOK_FOR_TIRING)
    pairs = sum(len(grades.pairs.user) for grades, _ in answers.values())
    done, total = 0, fit.schedule.sweeps * (len(log) + form.showings * len(log) // stride + pairs)

    def tick(rows: int) -> None:
        nonlocal done
        done += rows
        progress(min(done, total - 1), total)

    def lean(
        name: str, observations: Observations, link: Link, factors: int, rows: int = 0
    ) -> list[Leaning]:
        rng = stream.child(name).generator()
        factors *= min(log.n_users, log.n_items) > factors
        step = partial(tick, rows or len(observations.pairs.user))
        draws = fit_leanings(log, observations, link, factors, fit.schedule, rng, step)
        fit.leanings[name] = draws
        fit.parts |= {f"{name}.{index}": draw for index, draw in enumerate(draws)}
        return draws

    if form.showings:
        fit.logger = logger = learn_logger(log, fit.slate_size)
        fit.parts |= {f"habit.{index}": habit for index, habit in enumerate(logger.habits)}
        fit.parts["habit link"] = logger.link
        rank = np.clip(log.rows.rank, 1, _MOST_RANKS) if form.ranks else np.ones(len(log), int)
        user, item, click = log.per_row(log.slates.user), log.rows.item, log.rows.click
        showings = probe = Showings.of(user, item, rank, click, fit.top)
        some = user % stride == user[0] % stride
        if stride > 1:
            probe = Showings.of(user[some], item[some], rank[some], click[some], fit.top)
        draws = lean("attraction", replace(probe, tire=True), logger.link, FACTORS, int(some.sum()))
        tires = tiring_in(draws) is not None
        if stride > 1 or not tires:
            draws = lean(
                "attraction", replace(showings, tire=tires), logger.link, FACTORS, len(log)
            )
        tiring = tiring_in(draws) if tires else None
        fit.causes = {"repetition": tiring, "intent": intent_in(log, draws, logger.link, fit.top)}
        link = _mean_link(draws, logger.link)
    else:
        rng = stream.child("interests").generator()
        step = partial(tick, len(log))
        interests, link, fit.persistence = fit_interests(log, form.times, fit.schedule, rng, step)
        fit.parts |= {f"interests.{index}": draw for index, draw in enumerate(interests)}
    fit.parts["link"] = link
    for name, (grades, factors) in answers.items():
        lean(name, grades, link, factors)
    progress(total, total)
    return fit


def _slate_size(log: Log, form: Form) -> int:
    """The last rank that at least half of the slates reach."""
    if not form.ranks:
        return int(np.clip(log.n_items // 10, 1, _ASSUMED_SLATE_SIZE))
    shown = np.bincount(np.clip(log.rows.rank, 1, _MOST_RANKS + 1))[: _MOST_RANKS + 1]
    return min(int(np.flatnonzero(shown >= shown.max() / 2)[-1]), log.n_items)


def _levels(ratings: Floats) -> Floats:
    """The distinct ratings or, of a scale with many, some that are evenly far apart in rank."""
    levels = np.unique(ratings)
    if len(levels) > _MOST_LEVELS:
        shares = (np.arange(_MOST_LEVELS) + 0.5) / _MOST_LEVELS
        levels = np.unique(np.quantile(ratings, shares, method="nearest"))
    return levels if len(ratings) >= FEWEST_RESPONSES and len(levels) > 1 else levels[:0]


def _answers(fit: TwinFit) -> dict[str, tuple[Grades, int]]:
    """What followed clicks, each with the factors that it gets."""
    log, answers = fit.log, {}
    user, item = log.clicks.user, log.clicks.item
    if fit.pleased_from is not None:
        # A feeling lasts, so a pair that was rated twice counts once, as it stood last.
        rated = np.flatnonzero(~np.isnan(log.responses.rating))[::-1]
        pairs = user[rated].astype(np.int64) * log.n_items + item[rated]
        rated = rated[np.unique(pairs, return_index=True)[1]]
        level = np.searchsorted((fit.levels[1:] + fit.levels[:-1]) / 2, log.responses.rating[rated])
        pleased = int(np.searchsorted(fit.levels, fit.pleased_from))
        grades = Pairs(user[rated], item[rated], level.astype(np.int32))
        answers["satisfaction"] = Grades(grades, len(fit.levels), pleased), FACTORS
    if fit.sells:
        answers["conversion"] = Grades(Pairs(user, item, log.converted.astype(np.int32)), 2, 1), 0
    return answers


def _mean_link(draws: list[Leaning], habits: Link) -> Link:
    """The posterior mean. Regressing on one noisy draw would understate how far it is followed."""
    item = np.mean([draw.item_bias + draw.slopes[1] * habits.item for draw in draws], axis=0)
    users, items = (
        np.mean([getattr(d, side) for d in draws], axis=0) for side in ("users", "items")
    )
    return Link(item, users, items, np.zeros(0), np.zeros(0, np.int64))
