"""How what users click changes how long they stay and whether they come back.

A click's signals are what the log says of its item: how it is rated, how often it is bought, and
how often its slate is followed by another. The log also says what each signal does, so one that
has nothing to do with returning gets no weight.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from recsim_eval.behaviour.click_values import ClickedItems
from recsim_eval.behaviour.returns import Returns, Waits
from recsim_eval.core.arrays import Array, Floats, Ints
from recsim_eval.core.estimate import Z_95
from recsim_eval.core.jit import kernel
from recsim_eval.core.log import Log

_IDLE_DAYS = 1 / 48  # ends a visit in a log without sessions
_VISITS_IN_PRIOR, _SLATES_IN_PRIOR = 10, 100
_FADING = 0.93  # what is left of an experience after another slate
_WEEK_DAYS = 7
_FEW_RETURNS = 30
# The log cannot check the forecast, so these shares of the level and the change count as error.
_DOUBT_OF_LEVEL, _DOUBT_OF_CHANGE = 0.03, 0.3


class Traffic(NamedTuple):
    """By user who is in the log, over the test."""

    slates: Floats  # expected
    run: Floats  # the number of slates among which one of theirs falls, on average


class VisitModel:
    """Experience is a vector: the sum of each signal over a slate's clicks, on average."""

    def __init__(self, log: Log, items: ClickedItems, horizon_days: float) -> None:
        self._days = horizon_days
        order = np.argsort(log.slates.user, kind="stable")
        user, time, session = (
            x[order] for x in (log.slates.user, log.slates.time, log.slates.session)
        )
        same_visit = (
            np.diff(time) < _IDLE_DAYS if "session" in log.missing else np.diff(session) == 0
        )
        went_on = np.append((np.diff(user) == 0) & same_visit, False)
        place = np.argsort(order)[log.clicks.slate]
        stays = items.mean_of(went_on[place].astype(float))
        self.signals = [items.one(), items.ratings, items.orders(revenue=False), stays]

        # Each signal but the first is centred and scaled, so that one prior suits them all.
        values = np.array([one.of(log.clicks.user, log.clicks.item) for one in self.signals])
        self._standard = np.eye(len(values))
        for index in range(1, len(values) if len(place) else 0):
            spread = self.signals[index].table.std(axis=1).mean() and values[index].std()
            scale = 1 / spread if spread > 1e-9 * abs(values[index].mean()) else 0.0
            self._standard[index, [0, index]] = -values[index].mean() * scale, scale
        by_slate = np.array([np.bincount(place, x, len(order)) for x in self._standard @ values]).T
        self.logged: Floats = values.sum(axis=1) / len(order)
        unusual = by_slate - by_slate.mean(axis=0)
        prior = _SLATES_IN_PRIOR * np.eye(len(values))
        self._staying = np.linalg.solve(unusual.T @ unusual + prior, unusual.T @ went_on)
        self._leaving = 1 - float(went_on.mean())

        ends = np.flatnonzero(~went_on)
        starts, turn = np.append(0, ends[:-1] + 1), ends - np.searchsorted(user, user[ends])
        recent = _fading_means(by_slate, user)[ends]
        usual = recent.mean(axis=0)
        last = np.flatnonzero(np.diff(user[ends], append=-1))
        until = np.append(time[starts[1:]], 0)
        until[last] = log.end
        self._returns = Returns(Waits(last, np.maximum(until - time[starts], 0), recent - usual))
        self._usual, self._latest = usual, recent[last]
        self.users: Ints = log.slates.user[order[ends[last]]]
        visits = np.diff(last, prepend=-1)
        returns = len(ends) - len(last)
        # Why the log cannot forecast retention, if it cannot.
        self.lacks = f"its users come back only {returns} times" * (returns < _FEW_RETURNS)
        self._length = (turn[last] + 1 + _VISITS_IN_PRIOR / self._leaving) / (
            visits + _VISITS_IN_PRIOR
        )
        # The share of a user's present experience that is still felt at the test's average visit.
        self._lasting = np.full((len(last), 1), 0.5)
        fading = (1 - _FADING) * self.traffic(self.logged).run[:, None]
        self._lasting = -np.expm1(-fading) / fading

    def traffic(self, experience: Floats) -> Traffic:
        alive, shape, days = self._returns.habits
        churn, pace = self._churn_and_pace(self._returns.parameters, self._felt(experience))
        change = self._standard @ (experience - self.logged)
        leaving = np.clip(self._leaving - change @ self._staying, self._leaving / 3, 1)
        length = self._length * self._leaving / leaving
        visits = (1 - (1 + churn * pace * self._days / days) ** -shape) / churn
        # A count's mean, weighted by itself, is its mean plus its variance over its mean.
        run = length * (visits * (1 + 1 / np.maximum(shape, 1)) + 2 - leaving) - 1
        return Traffic(alive * visits * length, np.maximum(run, 1))

    def retention(self, experience: Floats, margins: Floats) -> tuple[float, Floats]:
        """The share of users who visit in the test's last week, and its margins.

        `margins` holds the relative margins of the experience.
        """
        fit, felt = self._returns, self._felt(experience)
        value, usual = (self._retained(fit.parameters, x) for x in (felt, self._felt(self.logged)))
        shifted = np.array([self._retained(fit.parameters + e, felt) for e in fit.errors.T])
        chance = np.sqrt(value * (1 - value) / len(self.users))
        own = [chance, _DOUBT_OF_LEVEL * value, _DOUBT_OF_CHANGE * (value - usual)]
        slope = (self._retained(fit.parameters, self._felt(1.01 * experience)) - value) / 0.01
        return value, np.r_[Z_95 * (shifted - value), Z_95 * np.array(own), slope * margins]

    def _felt(self, experience: Floats) -> Floats:
        """For each user, at the average visit of the test."""
        felt = self._lasting * self._latest + (1 - self._lasting) * (self._standard @ experience)
        return np.asarray(felt - self._usual)

    def _churn_and_pace(self, parameters: Floats, felt: Floats) -> tuple[Floats, Floats]:
        fit = self._returns
        odds = np.clip(parameters[2] + felt @ parameters[fit.churn_effects], -15, 15)
        return expit(odds), np.exp(np.clip(felt @ parameters[fit.pace_effects], -5, 5))

    def _retained(self, parameters: Floats, felt: Floats) -> float:
        alive, shape, days = self._returns.habits
        churn, pace = self._churn_and_pace(parameters, felt)
        window = _WEEK_DAYS if self._days >= _WEEK_DAYS else min(1, self._days)
        risk = churn * (self._days - window)
        still_there, but_absent = ((1 + pace * x / days) ** -shape for x in (risk, risk + window))
        return float(np.mean(alive * (still_there - but_absent)))


@kernel
def _fading_means(values: Array, user: Array) -> Floats:
    """Exponentially weighted means down each user's consecutive rows, starting from 0."""
    means: Floats = (1 - _FADING) * values
    for row in range(1, len(values)):
        if user[row] == user[row - 1]:
            for column in range(values.shape[1]):
                means[row, column] += _FADING * means[row - 1, column]
    return means
