"""The study that a twin comes with, and what it had to assume."""

from typing import Any

import numpy as np

from recsim_eval.calibration.settings import Setting, real_traffic
from recsim_eval.calibration.twin.fitting import TwinFit
from recsim_eval.config.defaults import USUAL_CANDIDATES
from recsim_eval.core.arrays import Ints
from recsim_eval.core.wording import percent
from recsim_eval.worlds.twin.people import PICKS_IF_ALL_WERE_SEEN, Pace

_REPLICATES = 6
_MOST_PACE = 20  # times the mean; a bot would otherwise make most of the simulated traffic
_SURE = 1e4  # as a gamma distribution's shape


def _measured(value: float) -> Setting:
    return Setting(float(f"{value:.3g}"))


def _sessions(fit: TwinFit) -> Ints:
    """Of each user."""
    slates = fit.log.slates
    first = np.unique(slates.session * fit.log.n_users + slates.user, return_index=True)[1]
    return np.bincount(slates.user[first], minlength=fit.log.n_users)


def pace_of(fit: TwinFit) -> Pace:
    """Visits are Poisson at a rate that differs between users as a gamma does."""
    if fit.form.showings:
        counts = _sessions(fit).astype(float)
    else:
        counts = np.bincount(fit.log.slates.user, minlength=fit.log.n_users).astype(float)
    counts = np.minimum(counts, _MOST_PACE * counts.mean())
    mean = counts.mean()
    prior = mean**2 / max(counts.var() - mean, mean**2 / _SURE)
    return Pace(prior + counts, np.full(len(counts), 1 / (prior + mean)))


def study_settings(
    fit: TwinFit, folder: str, seed: int, visitors_per_day: int | None
) -> dict[str, Any]:
    log, form = fit.log, fit.form
    logging: dict[str, Any] = {
        "days": Setting(int(log.end)) if form.times else int(log.end),
        "slate_size": Setting(fit.slate_size) if form.ranks else fit.slate_size,
        "exclude_clicked": Setting(bool(log.exclude_clicked)),
        "recommender": Setting({"kind": "learnt"}),
    }
    world: dict[str, Any] = {"twin": {"path": folder}, "arrivals": "off"}
    settings = {"seed": seed, "replicates": _REPLICATES, "world": world, "logging": logging}
    world |= _traffic(fit) | _responses(fit)
    if tiring := fit.causes.get("repetition"):  # it was fitted as something that does not fade
        world["repetition"] = {"strength": _measured(tiring), "half_life_days": 1000}
    if intent := fit.causes.get("intent"):
        world["intent"] = {"strength": _measured(intent)}
    settings["candidates"] = _candidates(fit)
    if fit.logger:
        logging["retrain_days"] = Setting(log.end / len(fit.logger.habits))
        logging["policy"] = Setting(fit.logger.policy)
    rewards = ["click", "conversion"][: 1 + fit.sells] if form.showings else []
    settings["offline"] = {"rewards": rewards}
    settings["online"] = {"guardrails": []} | real_traffic(visitors_per_day)
    return settings


def _traffic(fit: TwinFit) -> dict[str, Any]:
    if not fit.form.showings:
        return {"visits": {"per_day": 1}, "retention": {"churn": 0.002}}
    log, sessions = fit.log, _sessions(fit)
    slates = log.n_slates if fit.form.slates else len(log) / fit.slate_size
    visits = min(sessions.sum(), slates)
    decay = np.mean([draw.shape[2] for draw in fit.leanings["attraction"]]) * fit.form.ranks
    return {
        "attention": {"top": fit.top, "decay": _measured(max(float(decay), 0))},
        "visits": {"per_day": _measured(min(visits / log.n_users / log.end, 100))},
        "sessions": {"slates": _measured(min(slates / visits, 50))},
        "retention": {"churn": float(f"{min(0.002, 0.1 / np.quantile(sessions, 0.99)):.2g}")},
    }


def _responses(fit: TwinFit) -> dict[str, Any]:
    log = fit.log
    rated = float(np.mean(~np.isnan(log.responses.rating))) if len(fit.levels) else 0
    conversions: Any = "off"
    if fit.sells:
        delays = log.responses.conversion_time - log.slates.time[log.clicks.slate]
        conversions = {"delay_days": _measured(min(float(np.nanmean(delays)), 365))}
    return {"ratings": {"rate": _measured(rated)}, "conversions": conversions}


def _candidates(fit: TwinFit) -> dict[str, Any]:
    if fit.form.showings:
        return {name: {"kind": kind} for name, kind in USUAL_CANDIDATES.items()}
    # The two usual candidates that learn from what was passed over would have nothing to go on.
    candidates: dict[str, Any] = {
        "popular": {"kind": "popularity"},
        "item-knn": {"kind": "item_knn"},
        "als": {"kind": "als"},
        "als-64": {"kind": "als", "factors": 64},
        "als-novel": {"kind": "novelty", "base": {"kind": "als"}},
    }
    return candidates | ({"rating": {"kind": "rating"}} if len(fit.levels) else {})


def assumptions(fit: TwinFit) -> list[str]:
    form, assumed = fit.form, []
    if not form.users:
        assumed.append("The log has no users, so each of its slates has a user of its own.")
    if form.ranks:
        assumed.append(
            "A log cannot tell an unseen item from an unwanted one, so rank 1 is seen "
            f"{percent(fit.top)} of the time, and attention falls as a power of the rank."
        )
    elif form.showings:
        assumed.append(f"The log has no ranks, so slates hold {fit.slate_size} items, seen alike.")
    else:
        liked = (
            "that they would rate as pleasing (or, with world.twin.clicks_follow: choices, that "
            "they tend to pick)"
            if len(fit.levels)
            else f"that they would have picked in a search {PICKS_IF_ALL_WERE_SEEN:g} times as long"
        )
        assumed.append(
            "The log does not say what was shown and passed over, so the level of CTR, attention "
            f"and visits are assumed. Online, people click mostly on items {liked}."
        )
    if fit.pleased_from is None:
        assumed.append("The log has too few ratings, so whether a click pleases is a coin toss.")
    else:
        assumed.append(f"A rating of {fit.pleased_from:g} or more means pleased.")
    if not fit.sells:
        assumed.append("The log has too few purchases to learn from, so nobody buys.")
    assumed.append(
        "How satisfaction changes sessions, returns and churn cannot be read from a log. Tastes "
        "do not drift, no new user or item arrives, and neither context nor organic discovery "
        "is simulated."
    )
    return assumed
