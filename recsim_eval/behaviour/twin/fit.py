"""Fits each part of a twin that its log can teach."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from recsim_eval.behaviour.rates import shrunk_rates
from recsim_eval.behaviour.twin import mechanisms
from recsim_eval.behaviour.twin.choices import Choices, fit_strengths, sharpened
from recsim_eval.behaviour.twin.convergence import Convergence, Schedule, sample
from recsim_eval.behaviour.twin.likelihoods import Impressions, Likelihood, LogNormal, OrderedLogit
from recsim_eval.behaviour.twin.logging_policy import LoggingPolicy, learn_logging_policy
from recsim_eval.behaviour.twin.parts import Covariates, PairEvidence, Topics, Utility, VisitRates
from recsim_eval.behaviour.twin.real_log import Form, on_own_clock
from recsim_eval.behaviour.twin.topics import fit_topics
from recsim_eval.behaviour.twin.utilities import FACTORS, UtilitySampler
from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.core.log import Log
from recsim_eval.core.stream import Stream

FEWEST_RESPONSES = 20
_MOST_LEVELS, _MOST_RANKS, _ASSUMED_SLATE_SIZE = 11, 100, 10
_SWEEPS_TO_SCREEN, _WORTH_A_LOOK = 10, 2  # and standard errors
_MOST_VISITS = 20  # times the mean; a bot would otherwise make most of the simulated traffic
_PAIRS_FOR_FACTORS = 15  # of the typical pair's user and of its item
_SHORTEST_SECONDS = 0.5
_ENOUGH_EXPLORATION = 0.01  # of all slates

Progress = Callable[[float], None]


@dataclass
class TwinFit:
    """The log on the twin's clock, with all that was learnt from it."""

    log: Log
    form: Form
    clock: list[str]  # what putting the log on that clock assumed
    schedule: Schedule
    slate_size: int
    top: float  # the assumed chance of looking at rank 1
    levels: Floats  # of the ratings; empty if they can teach nothing
    pleased_from: float | None
    lifetime_days: int | None  # of an item, if the catalogue turns over
    logger: LoggingPolicy | None = None
    evidence: PairEvidence | None = None
    mechanisms: dict[str, float] = field(default_factory=dict)  # the strengths of those that are on
    topics: list[Topics] = field(default_factory=list)
    copying: Floats = field(default_factory=lambda: np.zeros((0, 0)))  # (draws, ways)
    utilities: dict[str, list[Utility]] = field(default_factory=dict)
    covariates: dict[str, Covariates] = field(default_factory=dict)  # of each of those
    convergence: dict[str, Convergence] = field(default_factory=dict)

    @property
    def sessions(self) -> Ints:
        """How many each user had."""
        slates, n = self.log.slates, self.log.n_users
        return np.bincount(np.unique(slates.session * n + slates.user) % n, minlength=n)

    @property
    def visit_rates(self) -> VisitRates:
        """Visits are Poisson, at a rate that differs between users as a gamma does."""
        choices = np.bincount(self.log.slates.user, minlength=self.log.n_users)
        counts = self.sessions if self.form.impressions else choices
        counts = np.minimum(counts, _MOST_VISITS * counts.mean())
        rates = shrunk_rates(counts, np.ones(len(counts)))
        return VisitRates(rates.events, rates.mean / rates.mean.mean() / rates.events)


def fit_twin(log: Log, pleased_from: float | None, stream: Stream, progress: Progress) -> TwinFit:
    """`progress` is told the share of the work that is done."""
    form = Form.of(log)
    log, clock = on_own_clock(log, form, stream.child("clock").generator())
    log, lifetime = _priced(log), None
    if form.impressions and form.calendar:
        log, lifetime = mechanisms.with_turnover(log)
    first_rate = log.rows.click[log.rows.rank == log.rows.rank.min()].mean()
    levels = _levels(log.responses.rating[~np.isnan(log.responses.rating)], pleased_from)
    fit = TwinFit(
        log,
        form,
        clock,
        Schedule.for_rows(len(log)),
        _slate_size(log, form),
        top=0.7 if not form.impressions or (form.ranks and first_rate < 0.3) else 1.0,
        levels=levels,
        pleased_from=pleased_from if len(levels) else None,
        lifetime_days=lifetime,
    )
    answers = _answers(fit)
    ends = np.cumsum([0, 2 * len(log), *(len(of.user) for of in answers.values())])

    def progress_of(part: int) -> Progress:
        return lambda share: progress(
            float(np.interp(part + share, range(len(ends)), ends / ends[-1]))
        )

    exposure = _fit_impressions if form.impressions else _fit_choices
    covariates = exposure(fit, stream, progress_of(0))
    for part, (name, likelihood) in enumerate(answers.items(), 1):
        own = _with_lengths(covariates, log) if name == "time_spent" else covariates
        sampler = _sampler(fit, name, likelihood, own, stream)
        sampler.start()
        fit.utilities[name], fit.convergence[name] = sample(
            sampler, fit.schedule, progress_of(part)
        )
    if "time_spent" in answers:
        _scale_to_mean_seconds(fit, answers["time_spent"])
    progress(1)
    return fit


def _sampler(
    fit: TwinFit, name: str, likelihood: Likelihood, covariates: Covariates, stream: Stream
) -> UtilitySampler:
    log, fit.covariates[name] = fit.log, covariates
    user, item = likelihood.user, likelihood.item
    # On thinner data, factors could not be told from noise, and the chain would only wander.
    rich = np.sqrt(np.bincount(user)[user] * np.bincount(item)[item]).mean() >= _PAIRS_FOR_FACTORS
    rich &= min(log.n_users, log.n_items) > FACTORS
    factors = FACTORS if rich and name != "conversion" else 0
    rng = stream.child(name).generator()
    # A ranker lives on its few best items, and a normal prior would pull just those down. Without
    # random slates, though, a heavy tail would only invent hits among the items never shown.
    explored = fit.logger is not None and np.mean(fit.logger.period < 0) >= _ENOUGH_EXPLORATION
    heavy_tails = bool(explored) and name == "attraction"
    return UtilitySampler(log, likelihood, covariates, factors, rng, heavy_tails)


def _fit_choices(fit: TwinFit, stream: Stream, progress: Progress) -> Covariates:
    choices, rng = Choices.of(fit.log), stream.child("topics").generator()
    fit.topics, covariates, fit.convergence["choices"] = fit_topics(
        choices, fit.form.times, fit.schedule, rng, progress
    )
    fit.topics = sharpened(choices, fit.topics, rng)
    fit.copying = fit_strengths(choices, fit.topics, fit.form.times, rng)
    return covariates


def _fit_impressions(fit: TwinFit, stream: Stream, progress: Progress) -> Covariates:
    log, turns_over = fit.log, fit.lifetime_days is not None
    fit.logger = logger = learn_logging_policy(log, fit.slate_size, daily=turns_over)
    rank = np.clip(log.rows.rank, 1, _MOST_RANKS) if fit.form.ranks else np.ones(len(log), int)
    rows = log.per_row(log.slates.user), log.rows.item, rank, log.rows.click
    impressions = Impressions.of(*rows, mechanisms.ages_of(log) * turns_over, fit.top)
    sampler = _sampler(fit, "attraction", impressions, logger.covariates, stream)
    on = {"repetition": Impressions.FATIGUE, "ageing": Impressions.AGEING}

    def switch_off(names: list[str]) -> None:
        for name in names:
            sampler.switch_off(on.pop(name))

    # Fatigue and ageing are fitted together, since an item that was often passed over is also old.
    switch_off([] if turns_over else ["ageing"])
    sampler.start()
    shapes = np.empty((_SWEEPS_TO_SCREEN, len(sampler.shape)))
    for shape in shapes:
        sampler.sweep()
        shape[:] = sampler.shape
    unclear = [name for name in on if not mechanisms.is_clear(shapes[:, on[name]], _WORTH_A_LOOK)]
    schedule = fit.schedule.for_impressions(log.n_items, len(impressions.user))
    while True:
        switch_off(unclear)
        sampler.warm_up(4)
        draws, fit.convergence["attraction"] = sample(sampler, schedule, progress)
        shapes = np.array([draw.shape for draw in draws])
        if not (unclear := [name for name in on if not mechanisms.is_clear(shapes[:, on[name]])]):
            break
    fit.utilities["attraction"] = draws
    # Where a clicked item comes up again, knowing who clicked on what is worth something, and the
    # logging ranker knew it. Elsewhere it would only reward a model for learning the log by heart.
    if not log.exclude_clicked:
        pairs = impressions.user.astype(np.int64) * log.n_items + impressions.item
        fit.evidence = PairEvidence(pairs, np.log(sampler.terms.first))
    fit.mechanisms = {name: float(shapes[:, place].mean()) for name, place in on.items()}
    if intent := mechanisms.intent_in(log, draws[-1], logger.covariates, fit.top):
        fit.mechanisms["intent"] = intent
    return _posterior_mean(draws, logger.covariates)


def _posterior_mean(draws: list[Utility], of_logger: Covariates) -> Covariates:
    """Regressing on one noisy draw would understate how far attraction is followed."""
    item = np.mean([draw.item_bias + draw.slopes[1] * of_logger.item for draw in draws], axis=0)
    users, items = (
        np.mean([getattr(d, side) for d in draws], axis=0) for side in ("users", "items")
    )
    return Covariates(item, users, items, np.zeros(0), np.zeros(0, np.int64))


def _priced(log: Log) -> Log:
    """An item with no stated price costs what it sold for, or else what the typical item does."""
    paid = log.responses.revenue > 0
    items, price = log.clicks.item[paid], log.catalogue.price.copy()
    sales = np.bincount(items, minlength=log.n_items)
    sold = np.isnan(price) & (sales > 0)
    price[sold] = np.bincount(items, log.responses.revenue[paid], log.n_items)[sold] / sales[sold]
    if not np.isnan(price).all():
        price[np.isnan(price)] = np.nanmedian(price)
    return replace(log, catalogue=log.catalogue._replace(price=price))


def _slate_size(log: Log, form: Form) -> int:
    """The last rank that at least half of the slates reach."""
    if not form.ranks:
        return int(np.clip(log.n_items // 10, 1, _ASSUMED_SLATE_SIZE))
    shown = np.bincount(np.clip(log.rows.rank, 1, _MOST_RANKS + 1))[: _MOST_RANKS + 1]
    return min(int(np.flatnonzero(shown >= shown.max() / 2)[-1]), log.n_items)


def _levels(ratings: Floats, pleased_from: float | None) -> Floats:
    """The distinct ratings or, of a scale with many, some that are evenly far apart in rank."""
    if pleased_from is None or len(ratings) < FEWEST_RESPONSES:
        return np.zeros(0)
    levels = np.unique(ratings)
    if len(levels) > _MOST_LEVELS:
        shares = (np.arange(_MOST_LEVELS) + 0.5) / _MOST_LEVELS
        levels = np.unique(np.quantile(ratings, shares, method="nearest"))
        for side in (ratings < pleased_from, ratings >= pleased_from):
            if not np.isin(levels, ratings[side]).any():
                levels = np.union1d(levels, np.quantile(ratings[side], 0.5, method="nearest"))
    return levels


def _answers(fit: TwinFit) -> dict[str, Likelihood]:
    """What followed clicks, where there is enough of it to learn from."""
    log, answers = fit.log, dict[str, Likelihood]()
    user, item = log.clicks.user.astype(np.int32), log.clicks.item.astype(np.int32)
    if fit.pleased_from is not None:
        # A utility lasts, so a pair that was rated twice counts once, as it stood last.
        rated = np.flatnonzero(~np.isnan(log.responses.rating))[::-1]
        pairs = user[rated].astype(np.int64) * log.n_items + item[rated]
        rated = rated[np.unique(pairs, return_index=True)[1]]
        pleased = int(np.searchsorted(fit.levels, fit.pleased_from))
        cuts = (fit.levels[1:] + fit.levels[:-1]) / 2
        cuts[pleased - 1] = fit.pleased_from
        level = np.searchsorted(cuts, log.responses.rating[rated], side="right")
        ratings = user[rated], item[rated], level, len(fit.levels), pleased
        answers["satisfaction"] = OrderedLogit(*ratings)
    if np.bincount(log.converted, minlength=2).min() >= FEWEST_RESPONSES:
        answers["conversion"] = OrderedLogit(user, item, log.converted.astype(np.intp), 2, 1)
    if log.time_spent is not None and (timed := log.time_spent >= 0).sum() >= FEWEST_RESPONSES:
        seconds = np.maximum(log.time_spent[timed], _SHORTEST_SECONDS)
        answers["time_spent"] = LogNormal(user[timed], item[timed], np.log(seconds, dtype="f"))
    return answers


def _with_lengths(covariates: Covariates, log: Log) -> Covariates:
    """An item's length, where any is known, says more of time spent than its appeal does."""
    length = log.catalogue.length
    if length is None or not (known := length > 0).any():
        return covariates
    usual = np.median(length[known])
    return covariates._replace(item=np.log(np.where(known, length, usual) / usual))


def _scale_to_mean_seconds(fit: TwinFit, clicks: Likelihood) -> None:
    """Shift each draw from the mean of log seconds to the log of the mean."""
    assert fit.log.time_spent is not None
    mean = np.nanmean(fit.log.time_spent) + 1e-9
    for draw in fit.utilities["time_spent"]:
        expected = np.exp(draw.of(fit.covariates["time_spent"], clicks.user, clicks.item))
        draw.slopes[0] += np.log(mean / expected.mean())
