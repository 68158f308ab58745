"""A fitted twin as its user gets it: a folder, a study to run, and what was learnt and assumed."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from recsim_eval.behaviour.twin import choices
from recsim_eval.behaviour.twin.convergence import CONVERGED_BELOW, UNUSABLE_ABOVE
from recsim_eval.behaviour.twin.fit import TwinFit
from recsim_eval.behaviour.twin.mechanisms import NEVER_DAYS
from recsim_eval.calibration.settings import Setting, real_traffic
from recsim_eval.calibration.source import without_ratings
from recsim_eval.config.packaged import USUAL_CANDIDATES
from recsim_eval.core.arrays import Floats
from recsim_eval.core.notices import Notice
from recsim_eval.core.wording import listing, percent, span
from recsim_eval.worlds.twin.folder import COVARIATES, About, Reaction, write_twin

_REPLICATES = 6
_PAIRS = 20_000
_MECHANISMS = {
    "repetition": "Repetition: an item attracts less each time that it is passed over.",
    "ageing": "Ageing: an item attracts less as it grows older.",
    "intent": "Intent: the clicks of one session keep to a category.",
}


def write_folder(fit: TwinFit, reaction: Reaction | None, folder: Path) -> None:
    held = {
        "showings": fit.form.impressions,
        "times": fit.form.times,
        "ratings": "satisfaction" in fit.utilities,
        "conversion": "conversion" in fit.utilities,
        "revenue": "conversion" in fit.utilities and not np.isnan(fit.log.catalogue.price).all(),
        "time_spent": "time_spent" in fit.utilities,
    }
    lists = fit.logger.lists if fit.logger else []
    about = About(
        users=fit.log.n_users,
        items=fit.log.n_items,
        draws=fit.schedule.draws,
        periods=len(lists),
        records=[name for name in held if held[name]],
        levels=fit.levels.tolist(),
        pleased_from=fit.pleased_from,
        assumed=assumptions(fit),
        copying=fit.copying.tolist(),
        pair_evidence=fit.evidence is not None,
        reaction=reaction,
        r_hat={name: round(found.r_hat, 3) for name, found in fit.convergence.items()},
    )
    parts: dict[str, NamedTuple] = {"pace": fit.visit_rates}
    parts |= {COVARIATES[name]: covariates for name, covariates in fit.covariates.items()}
    parts |= {"evidence": fit.evidence} if fit.evidence else {}
    numbered: dict[str, Sequence[NamedTuple]] = {"interests": fit.topics, "habit": lists}
    numbered["habit slates"] = fit.logger.slates if fit.logger else []
    for name, draws in (numbered | fit.utilities).items():
        parts |= {f"{name}.{index}": draw for index, draw in enumerate(draws)}
    write_twin(folder, about, fit.log, parts)


def study_settings(
    fit: TwinFit, folder: str, seed: int, visitors_per_day: int | None
) -> dict[str, Any]:
    log, form = fit.log, fit.form
    logging: dict[str, Any] = {
        "days": int(log.end) if fit.clock else Setting(int(log.end)),
        "slate_size": Setting(fit.slate_size) if form.ranks else fit.slate_size,
        "exclude_clicked": Setting(bool(log.exclude_clicked)),
        "recommender": Setting({"kind": "learnt"}),
    }
    world = {"twin": {"path": folder}, "arrivals": "off"}
    online: dict[str, Any] = {"guardrails": []} | real_traffic(visitors_per_day)
    rewards = []
    if fit.logger:
        logging["retrain_days"] = Setting(log.end / len(fit.logger.lists))
        logging["policy"] = Setting(fit.logger.policy)
        online["policies"] = {"production": Setting(fit.logger.policy)}
        rewards = ["click", "conversion"][: 1 + ("conversion" in fit.utilities)]
    if fit.lifetime_days:  # no model could otherwise know the items that arrive during the test
        online["retrain_days"] = 1
    return {
        "seed": seed,
        "replicates": _REPLICATES,
        "world": world | _traffic(fit) | _responses(fit) | _mechanisms(fit),
        "logging": logging,
        "candidates": _candidates(fit),
        "offline": {"rewards": rewards},
        "online": online,
    }


def _measured(value: float) -> Setting:
    return Setting(float(f"{value:.3g}"))


def _traffic(fit: TwinFit) -> dict[str, Any]:
    if not fit.form.impressions:
        return {"visits": {"per_day": 1}, "retention": {"churn": 0.002}}
    log, sessions = fit.log, fit.sessions
    slates = log.n_slates if fit.form.slates else len(log) / fit.slate_size
    visits = min(sessions.sum(), slates)
    decay = np.mean([draw.shape[2] for draw in fit.utilities["attraction"]]) * fit.form.ranks
    return {
        "attention": {"top": fit.top, "decay": _measured(max(float(decay), 0))},
        "visits": {"per_day": _measured(min(visits / log.n_users / log.end, 100))},
        "sessions": {"slates": _measured(min(slates / visits, 50))},
        "retention": {"churn": float(f"{min(0.002, 0.1 / np.quantile(sessions, 0.99)):.2g}")},
    }


def _responses(fit: TwinFit) -> dict[str, Any]:
    log = fit.log
    rated = float(np.mean(~np.isnan(log.responses.rating))) if len(fit.levels) else 0
    responses: dict[str, Any] = {"ratings": {"rate": _measured(rated)}, "conversions": "off"}
    if "conversion" in fit.utilities:
        delays = log.responses.conversion_time - log.slates.time[log.clicks.slate]
        responses["conversions"] = {"delay_days": _measured(min(float(np.nanmean(delays)), 365))}
    if "time_spent" in fit.utilities:
        responses["time_spent"] = Setting("on")
    return responses


def _mechanisms(fit: TwinFit) -> dict[str, Any]:
    found = {name: _measured(min(strength, 10)) for name, strength in fit.mechanisms.items()}
    world: dict[str, Any] = {}
    if fit.lifetime_days:
        ageing = found.get("ageing", Setting(0))
        world["catalogue"] = {"lifetime_days": Setting(fit.lifetime_days), "ageing": ageing}
    if "repetition" in found:  # it was fitted as something that does not fade
        world["repetition"] = {"strength": found["repetition"], "half_life_days": NEVER_DAYS}
    if "intent" in found:
        world["intent"] = {"strength": found["intent"]}
    return world


def _candidates(fit: TwinFit) -> dict[str, Any]:
    if fit.form.impressions:
        kinds = {"production": "learnt"} | USUAL_CANDIDATES
        return {name: {"kind": kind} for name, kind in kinds.items()}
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
    form, assumed = fit.form, list(fit.clock)
    if not form.users:
        assumed.append("The log has no users, so each of its slates has a user of its own.")
    if form.ranks:
        assumed.append(
            "A log cannot tell an unseen item from an unwanted one, so rank 1 is seen "
            f"{percent(fit.top)} of the time, and attention falls as a power of the rank."
        )
    elif form.impressions:
        assumed.append(f"The log has no ranks, so slates hold {fit.slate_size} items, seen alike.")
    else:
        liked = (
            "that they would rate as pleasing (or, with world.twin.clicks_follow: choices, that "
            "they tend to choose)"
            if len(fit.levels)
            else f"that they would have chosen in a search {choices.SEARCH_LENGTHS} times as long"
        )
        assumed.append(
            "The log does not say what was shown and passed over, so the level of CTR, attention "
            f"and visits are assumed. Online, people click mostly on items {liked}."
        )
    if fit.pleased_from is None:
        why = without_ratings(fit.log.responses.rating)
        assumed.append(f"{why}, so whether a click pleases is a coin toss.")
    else:
        assumed.append(f"A rating of {fit.pleased_from:g} or more means pleased.")
    if "conversion" not in fit.utilities:
        assumed.append("The log has too few purchases to learn from, so nobody buys.")
    if fit.lifetime_days:
        assumed.append(
            "An item with no release time in --items was released on the day when it was first "
            "shown. After the log ends, new items are like those that arrived during it."
        )
    assumed.append(
        "How satisfaction changes sessions, returns and churn cannot be read from a log. Tastes "
        f"do not drift, no new user {'' if fit.lifetime_days else 'or item '}arrives, and neither "
        "context nor organic discovery is simulated."
    )
    return assumed


def unconverged(fit: TwinFit) -> list[Notice]:
    return [
        Notice(
            "not_converged",
            f"The fit of {name.replace('_', ' ')} had not converged after {found.sweeps} sweeps: "
            f"R-hat is {found.r_hat:.2f}, and should be below {CONVERGED_BELOW}. Its draws are too "
            "alike, so a study's intervals are too narrow. Compare a fit with another --seed.",
        )
        for name, found in fit.convergence.items()
        if found.r_hat > UNUSABLE_ABOVE
    ]


def what_was_learnt(fit: TwinFit, reaction: Reaction | None) -> list[str]:
    """A figure is either counted in the log, or is the range of the twin's draws."""
    log = fit.log
    learnt = list(_of_impressions(fit, reaction) if fit.logger else _of_choices(fit))
    anything = "Of clicks on items shown at random," if fit.logger else "Of all items,"
    if fit.pleased_from is not None:
        ratings = log.responses.rating[~np.isnan(log.responses.rating)]
        learnt.append(
            f"Satisfaction: {percent(float(np.mean(ratings >= fit.pleased_from)))} of the log's "
            f"ratings are pleased. {anything} {_after_a_click(fit, 'satisfaction')} would be."
        )
    if "conversion" in fit.utilities:
        learnt.append(
            f"Conversion: {percent(float(log.converted.mean()))} of the log's clicks convert. "
            f"{anything} {_after_a_click(fit, 'conversion')} would."
        )
    if "time_spent" in fit.utilities and log.time_spent is not None:
        learnt.append(
            f"Time spent: a click takes {np.nanmean(log.time_spent):,.0f} seconds on average, and "
            "each user and item has its own."
        )
    sweeps, r_hat = map(max, zip(*fit.convergence.values(), strict=True))
    state = "has converged" if r_hat < CONVERGED_BELOW else "has nearly converged"
    state = "has not converged" if unconverged(fit) else state
    return [*learnt, f"The fit {state}: R-hat is at most {r_hat:.2f}, after up to {sweeps} sweeps."]


def _of_impressions(fit: TwinFit, reaction: Reaction | None) -> Iterator[str]:
    assert fit.logger is not None
    policy, draws = fit.logger.policy, fit.utilities["attraction"]
    manner = "in order" if policy["kind"] == "epsilon_greedy" else "loosely"
    yield (
        "Exposure: the slates look drawn at random."
        if policy["kind"] == "uniform"
        else f"Exposure: a ranker, whose lists were shown {manner}; "
        f"{percent(policy['epsilon'])} of slates look drawn at random."
    )
    if reaction and reaction.weights:
        models = listing(list(reaction.weights))
        yield f"Retraining: that ranker follows the clicks, as {models} would."
    if days := fit.lifetime_days:
        arrived = np.count_nonzero(fit.log.catalogue.release_time > 0)
        lasting = (
            "the rest of the log" if days == NEVER_DAYS else f"up to {days} day{'s' * (days > 1)}"
        )
        yield f"Catalogue: {arrived:,} items arrive during the log, and are shown for {lasting}."
    yield (
        f"Attraction: people like {_range(_chances(fit, 'attraction').mean(axis=1))} of all items. "
        f"They click on {_range(d.shape[0] for d in draws)} of those that they look at, and on "
        f"{_range(d.shape[1] for d in draws)} of the rest"
        f"{', while an item is new' * ('ageing' in fit.mechanisms)}."
    )
    yield from (_MECHANISMS[name] for name in fit.mechanisms)


def _of_choices(fit: TwinFit) -> Iterator[str]:
    yield "Exposure: people's own choices, each from one of that user's topics."
    on = np.asarray(fit.copying.max(axis=0) > 0)
    signals = {
        "which items go together": on[[choices.NEAR_IN_SESSION, choices.NEAR_LATER]].any(),
        "what follows what": on[[choices.NEXT_IN_SESSION, choices.NEXT_LATER]].any(),
    }
    if on.any():
        found = listing([name for name in signals if signals[name]])
        yield f"Sequences: the log shows {found} beyond those topics, and the twin keeps that."


def _chances(fit: TwinFit, part: str) -> Floats:
    """(draws, random pairs): the chance that the pair's lasting utility is above 0."""
    rng = np.random.default_rng(0)
    users, items = (rng.integers(n, size=_PAIRS) for n in (fit.log.n_users, fit.log.n_items))
    return np.asarray(
        expit([d.of(fit.covariates[part], users, items) for d in fit.utilities[part]])
    )


def _after_a_click(fit: TwinFit, part: str) -> str:
    chances, clicked = _chances(fit, part), None
    if fit.logger:
        liked, otherwise, *_ = np.array([d.shape for d in fit.utilities["attraction"]]).T[
            :, :, None
        ]
        clicked = otherwise + (liked - otherwise) * _chances(fit, "attraction")
    return _range(np.average(chances, axis=1, weights=clicked))


def _range(shares: Iterable[float]) -> str:
    ordered = sorted(shares)
    return span(ordered[0], ordered[-1], percent)
