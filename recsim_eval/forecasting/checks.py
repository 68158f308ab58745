"""The tests that a forecast must pass on the log's own held-out rows."""

from collections.abc import Mapping, Sequence

import numpy as np

from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.core.log import Log
from recsim_eval.core.wording import percent
from recsim_eval.forecasting.forecaster import Forecast, Forecaster
from recsim_eval.forecasting.held_out import HeldOut
from recsim_eval.forecasting.rankings import Heights, Rankings
from recsim_eval.forecasting.response import Response
from recsim_eval.results.verdict import Check

FEWEST_CLICKS = 50  # in the training period, and in the held-out one
_LARGEST_MISS, _LARGEST_SHIFT, _SURELY = 1.5, 2.0, 4.0  # two ratios, and a number of errors
_MOST_REVEALED = 1.7  # what a candidate's own knowledge may multiply its clicks by
_LARGEST_WEIGHT = 1.5  # at which halving a place would multiply its odds by almost three
_MOST_UNSUPPORTED, _MOST_EXPIRED = 0.3, 0.5  # shares of a candidate's exposure
_FEW_REPEATS = 0.02  # a share of the held-out rows
_AT_ONCE = 2 / 86_400  # the days between two impressions that must have been on one page
_FEW_USERS = 3  # to whom an item was shown


def _check(name: str, subject: str, passed: str, failed: str | None) -> Check:
    return Check(name, "failed" if failed else "passed", failed or passed, subject)


def enough_clicks(log: Log, first_slate: int) -> Check:
    early = int(np.searchsorted(log.clicks.slate, first_slate))
    late = len(log.clicks.slate) - early
    found = f"The log has {early:,} clicks before its held-out part, and {late:,} in it."
    advice = f"A forecast needs {FEWEST_CLICKS} in each. Use a longer log."
    return _check(
        "too_few_clicks", "", found, f"{found} {advice}" * (min(early, late) < FEWEST_CLICKS)
    )


def _shows_items_again(held_out: HeldOut) -> bool:
    return bool((held_out.circumstances.looks > 0).mean() > _FEW_REPEATS)


def histories_are_whole(held_out: HeldOut) -> Check:
    """Weights put back a thinned log's totals, but not what each user had passed over."""
    log, failed = held_out.whole, None
    assert log.weight is not None
    if _shows_items_again(held_out):
        user = log.per_row(log.slates.user)
        one_of_theirs = np.zeros(log.n_users)
        one_of_theirs[user] = log.weight
        if not np.allclose(log.weight, one_of_theirs[user]):
            failed = (
                "The log's weights show that some of each user's rows were dropped, so it does not "
                "say what they have already passed over. Use the whole log, or a sample of its "
                "users with all their rows."
            )
    return _check("thinned_log", "", "No sampling weights hide what users passed over.", failed)


def slates_are_known(held_out: HeldOut) -> Check:
    """For a log with neither slates nor ranks, whose slates were worked out from its times.

    Their size decides how soon a list wears out, on a site that shows items again.
    """
    log, sign = held_out.log, None
    order = np.argsort(log.slates.user, kind="stable")
    waits = np.diff(log.slates.time[order])[np.diff(log.slates.user[order]) == 0]
    entries = np.unique(log.per_row(np.arange(log.n_slates)) * log.n_items + log.rows.item)
    if len(entries) < (1 - _FEW_REPEATS) * len(log):
        sign = "one user often meets an item twice at one time"
    elif 2 * np.count_nonzero(waits <= _AT_ONCE) > len(waits):
        sign = "most rows follow the user's last within two seconds"
    failed = (
        f"The log's times do not say which rows were shown together: {sign}. Name the column that "
        "does, with --column slate=HEADER."
    )
    matters = bool(sign) and _shows_items_again(held_out)
    return _check("unknown_slates", "", "Its times tell its slates apart.", failed * matters)


def model_fits(response: Response) -> Check:
    """Held-out clicks against the model's, overall and in groups of rows."""
    held_out, expected = response.held_out, response.expected_clicks()
    looks, clicks = held_out.circumstances[:2]
    fit = held_out.model.fit.effects.attraction(response.rows.offset, looks, clicks)
    before = held_out.weight * held_out.worth * fit * np.exp(held_out.circumstances.log_examination)
    groups = {
        "the held-out rows": (0 * held_out.rank, before, _LARGEST_SHIFT),
        "a fifth of the held-out rows, by predicted rate": (
            _fifths(before / held_out.weight, expected),
            expected,
            _LARGEST_MISS,
        ),
        "a fifth of the held-out rows, by earlier impressions": (
            _fifths(looks, expected),
            expected,
            _LARGEST_MISS,
        ),
        "a fifth of the held-out rows, by time": (
            _fifths(held_out.time, expected),
            expected,
            _LARGEST_SHIFT,
        ),
        "one rank of the held-out rows": (held_out.rank, expected, _LARGEST_MISS),
    }
    for where, (group, by_model, most) in groups.items():
        got, wanted = np.bincount(group, held_out.clicks), np.bincount(group, by_model) + 1e-9
        off = (got > most * wanted) | (got * most < wanted)
        if (off := off & (np.abs(np.sqrt(got) - np.sqrt(wanted)) > _SURELY / 2)).any():
            return _check(
                "model_does_not_fit", "", "",
                f"The behaviour model does not fit: it expects {wanted[off][0]:,.0f} clicks in "
                f"{where}, and there are {got[off][0]:,.0f}. If the site or its tracking changed, "
                "use only the rows since then. If the log mixes surfaces, choose one with --where.",
            )  # fmt: skip
    found = f"Before any correction, the model expects {before.sum():,.0f} held-out clicks"
    return _check(
        "model_does_not_fit", "", f"{found}, and there are {held_out.clicks.sum():,.0f}.", None
    )


def _fifths(values: Floats, weights: Floats) -> Ints:
    edges = np.quantile(values, [0.2, 0.4, 0.6, 0.8], weights=weights, method="inverted_cdf")
    return np.searchsorted(edges, values)


class Leaks:
    """Signs that a candidate's lists were made with the held-out rows in hand.

    Such lists look like a useful new feature. They give themselves away by knowing more than there
    is to know, or by lacking the items that were clicked there.
    """

    def __init__(self, base: Response) -> None:
        """`base` was fitted without any candidate."""
        held_out = self._held_out = base.held_out
        self._expected, self._row = base.expected_clicks(), base.rows.row
        surprise, precision = base.surprise_by_item()
        self._scale, self._surprise = np.sqrt(precision), surprise * np.sqrt(precision)
        # The most of the items' surprises that true knowledge of them could explain.
        excess = self._surprise @ self._surprise - np.count_nonzero(precision)
        self._knowable = float(np.sqrt(max(precision @ base.item_variance, excess)))
        model = held_out.model
        totals = [
            np.bincount(model.row[model.early.item], x, model.n_rows) for x in model.early[2:]
        ]
        raw = np.log((totals[1] + 0.5) / (totals[0] + 0.5 * totals[0].sum() / totals[1].sum()))
        known = [model.fit.items.mean[:, 1], held_out.audience]
        self._known = np.array([raw**0, raw, *known, *np.square(known)]).T * self._scale[:, None]

    def heights(self, rankings: Sequence[Rankings]) -> Floats:
        """Of the held-out rows: (candidates, rows)."""
        held_out, log = self._held_out, self._held_out.whole
        return Heights(rankings, log.n_users, log.n_items).of(held_out.user, held_out.item)

    def missing_clicks(self, heights: Floats) -> str | None:
        held_out = self._held_out
        listed = (heights > 0) & (held_out.circumstances.clicks == 0)
        got, expected = held_out.clicks @ listed, self._expected @ listed
        if expected > 20 and got < expected / 10:
            return (
                f"its lists hold {got:,.0f} of the items clicked there, where about "
                f"{expected:,.0f} are expected, so those were left out"
            )
        return None

    def foresight(self, heights: Floats) -> str | None:
        n = len(self._scale)
        sums, expected = (np.bincount(self._row, self._expected * x, n) for x in (heights, 1))
        by_item = self._scale * sums / np.maximum(expected, 1e-9)
        own = by_item - self._known @ np.linalg.lstsq(self._known, by_item)[0]
        if own @ self._surprise > max(self._knowable, 3.5) * np.linalg.norm(own) + 1e-6:
            return "it foresees even the chance part of each item's clicks there"
        return None


def knows_too_much(
    weights: Mapping[str, float], field: Mapping[str, Forecast], control: str
) -> dict[str, str]:
    """The suspect whose ranking the held-out rows favour most, if that is beyond belief, and why.

    `weights` has each suspect's coefficient in the regression of held-out clicks.
    """
    if not weights:
        return {}
    name = max(weights, key=weights.__getitem__)
    if weights[name] > _LARGEST_WEIGHT:
        return {name: "it foresees their clicks better than a model of attraction could"}
    gains = {name: x.ctr / (x.played.clicks @ np.exp(-x.revealed)) for name, x in field.items()}
    others = {other: gain for other, gain in gains.items() if other != name}
    usual = others.get(control, max(others.values(), default=1))
    if (ratio := gains[name] / usual) <= _MOST_REVEALED:
        return {}
    return {name: f"they credit it with {ratio:.1f} times the clicks that the rest of the log does"}


def lacks_clicked_items(rankings: Rankings, held_out: HeldOut) -> bool:
    """Whether lists hold many pairs of the training period, but none that was clicked."""
    if rankings.user is None or held_out.whole.exclude_clicked:
        return False
    early = held_out.model.early
    found = early.find(rankings.user, rankings.item)
    clicked = early.clicks[found[found >= 0]] > 0
    return bool(not clicked.any() and len(clicked) * np.mean(early.clicks > 0) > 20)


def nothing_to_show(name: str) -> Check:
    failed = f"{name} has nothing left to show any of the log's users. Give longer lists."
    return _check("never_shown", name, "", failed)


def trained_before(name: str, sign: str | None) -> Check:
    return _check(
        "trained_on_held_out", name, f"{name} shows no sign of having seen the held-out rows.",
        sign and f"{name} looks trained on the held-out rows: {sign}. Make its lists from the rows "
        "before them, or give the time at which it was trained with --trained-until.",
    )  # fmt: skip


def has_support(name: str, forecast: Forecast, held_out: HeldOut) -> Check:
    played, users = forecast.played, held_out.users_by_item
    unknown = float(played.exposure @ (users[played.item] < _FEW_USERS))
    guessed = float(played.exposure @ played.guessed)
    found = f"{percent(unknown)} of what {name} would show is items that the log hardly ever shows"
    failed = None
    if unknown > _MOST_UNSUPPORTED:
        failed = f"{found}, so the log cannot answer for it. Log some traffic on those items."
    elif unknown + guessed > _MOST_UNSUPPORTED:
        failed = (
            f"{name}'s lists would run out, so that {percent(guessed)} of what it would show is "
            "unknown. Give longer lists, or forecast fewer --days."
        )
    return _check("never_shown", name, f"{found}.", failed)


def days_left(held_out: HeldOut) -> Floats:
    """For each item, from the log's end until it expires."""
    log = held_out.whole
    return np.asarray(np.minimum(log.catalogue.expiry, _inferred_expiry(held_out)) - log.end)


def lists_last(name: str, rankings: Rankings, forecaster: Forecaster, left: Floats) -> Check:
    """Whether the top of some fixed lists can still be shown at the test's end."""
    site, days = forecaster.site, forecaster.days
    top = rankings.of_users(site.users, len(site.filled))[1]
    life = left[top]
    expired = float(np.mean(life < days)) if len(top) else 0.0
    found = f"{percent(expired)} of the top of {name}'s lists will have expired by the test's end"
    if expired <= _MOST_EXPIRED:
        return _check("lists_expire", name, f"{found}.", None)
    half = float(np.quantile(life, _MOST_EXPIRED, method="lower"))
    when = f"after {half:.1f} days of it" if half > 0 else "before it starts"
    return _check(
        "lists_expire", name, "",
        f"{found}, and half of it {when}. Fixed lists cannot stand for a model on a catalogue that "
        "turns over. Forecast fewer --days, from lists with a later --trained-until.",
    )  # fmt: skip


def _inferred_expiry(held_out: HeldOut) -> Floats:
    """Where new items take most of the impressions, each lasts as long as the log's earlier ones.

    This is for a log that does not say when its items expire.
    """
    log, recent = held_out.whole, held_out.log
    never, latest = np.full(log.n_items, np.inf), recent.rows.item[len(recent) // 2 :]
    early = np.bincount(held_out.model.early.item, minlength=log.n_items)
    counts = np.bincount(recent.rows.item, minlength=log.n_items)
    arrived = (early[latest] == 0) & (counts[latest] >= 10)
    if log.catalogue.expiry_time is not None or arrived.mean() < 0.5:
        return never
    first, last, time = never.copy(), -never, log.per_row(log.slates.time)
    first[log.rows.item[::-1]], last[log.rows.item] = time[::-1], time
    known = np.flatnonzero(early)
    life = np.quantile((last - first)[known], 0.5, weights=early[known], method="inverted_cdf")
    return np.asarray(np.where(last < log.end - life / 2, last, first + life))
