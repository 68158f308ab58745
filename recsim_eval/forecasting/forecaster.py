"""Plays each candidate forward from the log's end, with the fitted response in the users' place.

What a user likes is clicked and may leave, and what they do not like stays at the top. A one-step
estimate sees only the first day of this, and so flatters a ranking whose best items are few.

A forecast's uncertainty is the posterior's, carried through the playing to first order.
"""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from itertools import chain
from math import hypot
from typing import NamedTuple

import numpy as np

from recsim_eval.behaviour.click_values import ClickValue
from recsim_eval.behaviour.pair_effects import TwoClasses
from recsim_eval.behaviour.pairs import at
from recsim_eval.behaviour.visits import Traffic, VisitModel
from recsim_eval.core.arrays import Bools, Floats, Ints
from recsim_eval.forecasting.held_out import Circumstances
from recsim_eval.forecasting.playing import play
from recsim_eval.forecasting.queues import Queues, Site, queues_of
from recsim_eval.forecasting.rankings import Candidate, Heights, Production, Rankings
from recsim_eval.forecasting.response import Information, Pairs, Response, Slopes
from recsim_eval.ope.comparison import sketch

_SLATES_TO_PLAY, _MOST_DRAWS, _MOST_USERS, _LONGEST_RUN = 60_000, 8, 40_000, 2000
_PAIRS_PER_BLOCK, _MOST_PAIRS_KEPT = 1 << 14, 1 << 20
# Relative errors that no log can check, set on the experiments' tuning worlds.
_ERROR_OF_LEVEL = 0.05
_ERROR_OF_GAIN = 0.09  # of a forecast's distance from the log's own CTR
_ERROR_OF_REPEATED_GAIN = 0.25  # the same where clicked items return, so no list wears out
_ERROR_OF_CHOICE = 0.01  # of whatever one candidate shows and another does not
_ERROR_OF_UNCHOSEN = 0.16  # of the clicks on pairs that the logger never chose
_ERROR_OF_REVEALED = 0.27  # of what the held-out rows credit to the candidates' own knowledge
_ERROR_OF_WEAR = 0.04  # of the fall in CTR after the test's first slates
_ERROR_OF_FATIGUE = 0.4  # of what repeated impressions cost, beyond what they did in the log
_ERROR_OF_STOPPING = 0.15  # of the share of examination that is assumed to be lost to it
_ERROR_OF_PRODUCTION = 0.04  # of the stand-in for the logger


class Played(NamedTuple):
    """An entry per pair that a candidate shows."""

    unit: Ints  # a position in the site's `users`
    item: Ints
    clicks: Floats  # per impression, so that they add up to the CTR
    exposure: Floats  # as a share of all
    last: Floats  # as `clicks`, but in the test's last slates
    first: Floats  # and in its first
    guessed: Floats  # the share of its exposure that stands for items beyond the list's end
    looks: Floats  # the pair's history at its average click
    earlier_clicks: Floats
    lookalikes: Floats

    def keeping(self, kept: Bools | slice) -> "Played":
        rows = kept if isinstance(kept, slice) else np.flatnonzero(kept)
        return Played._make(column[rows] for column in self)


class Forecast(NamedTuple):
    """Of one candidate's clicks. Arrays by entry line up with `played`."""

    played: Played
    users: Ints  # by entry
    seen: Floats  # by entry: the pair's looks in the log
    revealed: Floats  # by entry: the log of what the candidates' heights multiplied its clicks by
    traffic: float  # slates, as a multiple of those under the logger
    without_list: float  # the share of slates whose users it has nothing for
    slopes: Floats  # of log CTR, in the response's coefficients
    by_item: Floats  # and in the items' effects
    unchecked: Floats  # relative errors that more rows would not shrink
    shape: Floats  # a sketch of the clicks, of length about 1

    @property
    def ctr(self) -> float:
        return float(self.played.clicks.sum())

    def mean_of(self, value: ClickValue) -> float:
        return float(self.played.clicks @ value.of(self.users, self.played.item))

    def errors(self, precision: Information) -> Floats:
        """Relative standard errors from independent sources, which line up between forecasts."""
        slopes = self.slopes - self.by_item @ precision.following
        shared = np.linalg.solve(np.linalg.cholesky(precision.marginal), slopes)
        rows = np.arange(len(self.by_item))
        items = sketch(0 * rows, rows, self.by_item / np.sqrt(precision.items))
        return np.concatenate([shared, items, self.unchecked])


class Forecaster:
    """For a test of `days` that starts where the log ends."""

    def __init__(self, site: Site, visits: VisitModel, days: float) -> None:
        self.held_out, self.visits, self.days = site.held_out, visits, days
        slates, run = self._usual = visits.traffic(visits.logged)
        if not site.returning:
            recent = self.held_out.log
            slates = np.bincount(recent.slates.user, minlength=recent.n_users)[visits.users] * 1.0
            run = np.ones(len(slates))
        units = np.flatnonzero(slates > 1e-3 * slates.mean())
        order = np.argsort(self.held_out.stream.child("users").uniform(visits.users[units]))
        units = np.sort(units[order[:_MOST_USERS]])
        self.impressions = float(slates.sum() * site.filled.sum())  # in the whole test
        self.traffic = Traffic(slates[units], np.minimum(run[units], _LONGEST_RUN))
        self.site = site._replace(users=visits.users[units])

    def over(self, share: float) -> "Forecaster":
        """The same, where each user gets only that share of their slates from a candidate."""
        other = copy(self)
        other.traffic = self.traffic._replace(run=1 + share * (self.traffic.run - 1))
        return other

    def as_served(self, rankings: Rankings) -> Rankings:
        """Without what the site would not have shown when the held-out rows began."""
        early, site = self.held_out.model.early, self.site
        if rankings.user is None or not (site.clicked_leave or site.shown_leave):
            return rankings
        history = early.looks if site.shown_leave else early.clicks
        return rankings.keeping(at(history, early.find(rankings.user, rankings.item)) == 0)

    def respond(self, rankings: Sequence[Rankings]) -> Response:
        log = self.held_out.whole
        return Response(self.held_out, Heights(rankings, log.n_users, log.n_items))

    def forecast(
        self, response: Response, candidate: Candidate, fallback: Forecast | None = None
    ) -> Forecast | None:
        """None if it has nothing to show. Users for whom it has nothing meet the `fallback`."""
        site, (slates, run) = self.site, self.traffic
        # Deep enough for a ranking that earns three times the logger's clicks.
        leaving = len(site.filled) if site.shown_leave else 3 * self.visits.logged[0]
        depth = 2 * len(site.filled) + 4 + leaving * run * (site.clicked_leave or site.shown_leave)
        queues = queues_of(candidate, site, response, np.ceil(depth).astype(np.int64))
        if not len(queues.item):
            return None
        played, pairs = self._play(response, queues)
        served = np.bincount(played.unit, minlength=len(slates)) > 0
        lacking = float(slates[~served].sum() / slates.sum())
        if fallback is not None and lacking:
            others = fallback.played.keeping(~served[fallback.played.unit])
            played = Played._make(map(np.concatenate, zip(played, others, strict=True)))
            pairs = chain(pairs, self._pairs(response, site.users[others.unit], others.item))
        else:
            scaled = {name: getattr(played, name) / (1 - lacking) for name in Played._fields[2:6]}
            played = played._replace(**scaled)
        return self._summed_up(response, played, pairs, lacking, isinstance(candidate, Production))

    def information(self, response: Response, forecast: Forecast) -> Information:
        """What one impression under that candidate would tell, on average."""
        played, total = forecast.played, None
        blocks = self._pairs(response, forecast.users, played.item)
        for block, pairs, slopes in self._slopes(response, played, blocks):
            gained = Information.of(slopes, pairs.row, played.clicks[block], len(forecast.by_item))
            total = gained if total is None else total.plus(gained)
        assert total is not None
        return total

    def _play(self, response: Response, queues: Queues) -> tuple[Played, Iterable[Pairs]]:
        """The entries that were reached, and their pairs in blocks."""
        site, log, effects = self.site, self.held_out.whole, response.effects
        unit, item, history, (slates, run) = queues.unit, queues.item, queues.history, self.traffic
        owner = np.repeat(np.arange(len(unit)), np.diff(queues.offsets))
        user, stream = site.users[unit][owner], self.held_out.stream.child("clicks")
        blocks = self._pairs(response, user, item)
        if are_few := len(item) <= _MOST_PAIRS_KEPT:
            blocks = list(blocks)
        log_rate, variance = np.hstack([(response.log_rate(x), x.variance) for x in blocks])
        if queues.are_lists:  # keyed by pair, so that two candidates share their random numbers
            life = (log.catalogue.expiry[item] - log.end) / self.days
            uniform = stream.of_pairs(user, item)
        else:
            life, uniform = np.full(len(item), np.inf), stream.uniform(np.arange(len(item)))
        beliefs = effects.given(variance).beliefs(log_rate, *history.T)
        found, totals = play(
            queues.offsets, run[unit], queues.pace, self.held_out.category.take(item),
            beliefs, np.ascontiguousarray(history, float), life, uniform,
            int(min(_MOST_DRAWS, np.ceil(_SLATES_TO_PLAY / run.sum()))),
            np.array(effects.levels[::-1] if isinstance(effects, TwoClasses) else ()),
            queues.theta, queues.looks, queues.multipliers, *self.held_out.model.looks[:2],
            site.clicked_leave, site.shown_leave and queues.are_lists,
        )  # fmt: skip
        served = slates[np.unique(unit[np.diff(queues.offsets) > 0])].sum() / slates.sum()
        reached = np.flatnonzero(is_reached := found[:, 0] > 0)
        pairs = self._pairs(response, user[reached], item[reached])
        if are_few:
            pairs = map(Pairs.keeping, blocks, (is_reached[block] for block in _blocks(len(item))))
        found, owner, item = found.take(reached, axis=0), owner[reached], item[reached]
        clicks, exposure = found[:, 0], found[:, 4]
        share = (queues.weight * (slates / run)[unit] / slates.sum())[owner]
        shown, clicked = (np.bincount(owner, x, len(unit)) + 1e-300 for x in (exposure, clicks))
        ctr, exposure = clicks * share / site.filled.sum(), exposure * share
        last, first = (ctr * (total * run[unit] / clicked)[owner] for total in totals.T[1:])
        played = Played(
            unit[owner], item, ctr, exposure * served / exposure.sum(), last, first,
            (totals[:, 0] / shown)[owner] * queues.are_lists,
            *(total / clicks for total in found.T[1:4]),
        )  # fmt: skip
        if not queues.are_lists:
            usual = np.average(self.held_out.circumstances.lookalikes, weights=self.held_out.clicks)
            played.lookalikes[:] = usual
        return played, pairs

    def _pairs(self, response: Response, users: Ints, items: Ints) -> Iterable[Pairs]:
        """In blocks, as they are midway through the test."""
        midway = self.held_out.whole.end + self.days / 2
        return (response.pairs(users[block], items[block], midway) for block in _blocks(len(items)))

    def _slopes(
        self, response: Response, played: Played, blocks: Iterable[Pairs]
    ) -> Iterator[tuple[slice, Pairs, Slopes]]:
        """Of each block of entries' log clicks, in the circumstances of their average click."""
        held_out, block = self.held_out, slice(0, 0)
        usual = [np.average(x, weights=held_out.clicks) for x in held_out.circumstances[3:]]
        for pairs in blocks:
            block = slice(block.stop, block.stop + len(pairs.user))
            part = played.keeping(block)
            circumstances = Circumstances(*part[-3:], *(np.full(len(part.item), x) for x in usual))
            yield block, pairs, response.slopes(pairs, circumstances)

    def _summed_up(
        self,
        response: Response,
        played: Played,
        blocks: Iterable[Pairs],
        without_list: float,
        learnt: bool,
    ) -> Forecast:
        site, n_rows, known = self.site, self.held_out.model.n_rows, response.of_candidates
        user, history = site.users[played.unit], site.history(played.unit, played.item)
        traffic = self._change_in_traffic(user, played)
        wear = np.log(max(played.first.sum() / played.clicks.sum(), 1))
        # More slates are more like the last one played, and fewer are less like it.
        fall = min(played.last.sum() / played.clicks.sum(), 1)
        played = played._replace(clicks=played.clicks * traffic ** (fall - 1))
        share = played.clicks / played.clicks.sum()

        total, by_item = np.zeros(len(response.coefficients)), np.zeros(n_rows)
        revealed, spread = np.zeros(len(user)), np.zeros(len(user))
        for block, pairs, slopes in self._slopes(response, played, blocks):
            total += slopes.by_coefficient @ share[block].astype(np.float32)
            by_item += np.bincount(pairs.row, share[block] * slopes.by_rate, n_rows)
            effects, rate = response.effects.given(pairs.variance), slopes.log_rate
            told = response.coefficients[known].astype(np.float32) @ pairs.features[known]
            untold = effects.attraction(
                rate - told, played.looks[block], played.earlier_clicks[block]
            )
            revealed[block] = np.log(slopes.attraction / untold)
            spread[block] = effects.relative_spread(rate, *history[block].T)

        shape = sketch(user, played.item, share) / np.linalg.norm(share)
        unchosen = share @ (history[:, 0] == 0) * self.held_out.selectivity * site.returning
        gain = np.log(played.clicks.sum() * site.filled.sum() / self.visits.logged[0])
        repeats = site.returning and not (site.clicked_leave or site.shown_leave)
        stops = self.held_out.model.looks.stopping.rate * self.visits.logged[0]
        unchecked = np.r_[
            # Each pair's own effect is unknown too, and only partly averages out.
            sketch(user, played.item, share * spread) * site.returning,
            hypot(_ERROR_OF_WEAR * wear, _ERROR_OF_CHOICE, _ERROR_OF_STOPPING * stops) * shape,
            _ERROR_OF_LEVEL,
            (_ERROR_OF_REPEATED_GAIN if repeats else _ERROR_OF_GAIN) * gain,
            _ERROR_OF_UNCHOSEN * unchosen * (not learnt),
            _ERROR_OF_REVEALED * (share @ revealed),
            _ERROR_OF_FATIGUE * response.further_fatigue(total),
            _ERROR_OF_PRODUCTION * learnt * site.returning,
        ]
        return Forecast(
            played, user, history[:, 0], revealed, traffic, without_list, total, by_item, unchecked,
            shape,
        )  # fmt: skip

    def experience(self, users: Ints, items: Ints, clicks: Floats) -> Floats:
        """What the model of visits takes, from clicks per impression."""
        sums = [clicks @ signal.of(users, items) for signal in self.visits.signals]
        return np.asarray(self.site.filled.sum() * np.array(sums))

    def _change_in_traffic(self, user: Ints, played: Played) -> float:
        if not self.site.returning:
            return 1.0
        slates = self.visits.traffic(self.experience(user, played.item, played.clicks)).slates
        return float(slates.sum() / self._usual.slates.sum())


def _blocks(n: int) -> list[slice]:
    return [slice(first, first + _PAIRS_PER_BLOCK) for first in range(0, n, _PAIRS_PER_BLOCK)]
