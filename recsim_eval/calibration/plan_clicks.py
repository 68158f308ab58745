"""What the log determines of slates, attention, appeal and tastes."""

import numpy as np

from recsim_eval.calibration import traits
from recsim_eval.calibration.dials import Dial, log_odds, plain
from recsim_eval.calibration.exposure import likest_logger, unseen_logger
from recsim_eval.calibration.plan import Plan
from recsim_eval.calibration.source import ASSUMED_CLICK_RATE
from recsim_eval.calibration.tastes import assumed_groups, fitted_groups


def plan_clicks(plan: Plan, rng: np.random.Generator) -> None:
    _slates(plan)
    _clicks(plan)
    _items(plan, rng)
    _tastes(plan, rng)


def _slates(plan: Plan) -> None:
    events, form = plan.real.events, plan.real.form
    plan.measured["items"] = items = max(len(events.per_item), 2)
    if form.ranks or form.slates:
        shown = np.bincount(events.rank)
        usual = np.flatnonzero(shown >= shown.max() / 2)[-1]
        plan.measured["slate_size"] = min(int(usual), min(100, items))
    else:
        size = int(np.clip(items // 10, 2, 10))
        if form.showings and form.users:
            visits = events.opens_session.sum() if form.sessions else len(events.units)
            size = int(np.clip(len(events) / visits / 2, 1, size))
        plan.assume(f"The log has no slates, so a slate holds {size} items.", {"slate_size": size})
    if form.ranks:
        slope = plan.targets.get("rank_slope", 0.8)
        plan.dials["decay"] = Dial("rank_slope", slope, 0, 5, scale=plain, additive=True)
    else:
        plan.assume(
            "The log has no ranks of shown items, so attention falls as rank ** -0.8.",
            {"decay": 0.8},
        )
    first = plan.targets.get("click_rate_1", plan.targets.get("click_rate", 0))
    plan.guessed["top"] = 0.7 if first < 0.3 else 1.0


def _clicks(plan: Plan) -> None:
    events, form = plan.real.events, plan.real.form
    if form.showings:
        plan.assumed.append(
            "A log cannot tell an unseen item from an unwanted one, so rank 1 is seen "
            f"{plan.guessed['top']:.0%} of the time, and the click model is position-based."
        )
    else:
        plan.targets["click_rate"] = ASSUMED_CLICK_RATE
        plan.assumed.append(
            "The log does not say what was shown and passed over, so each row is a click, and "
            f"{ASSUMED_CLICK_RATE:.0%} of shown items are clicked."
        )
    rate = plan.targets["click_rate"]
    plan.dials["click_rate"] = Dial("click_rate", 2.5 * rate, 1e-6, 0.95, 0.8)
    clicks = events.click.sum()
    if "user_dispersion" in plan.targets and clicks >= max(500, len(events.units) / 2):
        plan.dials["user_spread"] = Dial("user_dispersion", 0.3, 0, 2, 0.8, plain, additive=True)
    else:
        plan.guessed["user_spread"] = 0.3 if form.showings else 0.0
    pairs = events.unit[events.click].astype(np.int64) * (events.item.max() + 1)
    repeats = clicks - len(np.unique(pairs + events.item[events.click]))
    (plan.measured if form.users else plan.guessed)["exclude_clicked"] = repeats <= 0.005 * clicks


def _items(plan: Plan, rng: np.random.Generator) -> None:
    events = plan.real.events
    if not plan.real.form.showings:
        quantiles = traits.log_quantiles(events.per_item)
        plan.appeal = traits.standardised(quantiles)
        plan.logger = unseen_logger(len(events.per_item), len(events) / len(events.units))
        plan.measured["fame_spread"] = max(float(np.log(events.per_item).std()), 0.2)
        plan.dials["concentration"] = Dial("padded_gini", 1, 0.05, 5, 1.6, log_odds)
        plan.assumed.append(
            f"The log does not say how items were found, so a ranker ({plan.logger.recommender}) "
            "chose some slates and the rest were random. How much of an item's fame is appeal, and "
            "how much is exposure, rests on that."
        )
        return
    plan.appeal = traits.NORMAL
    plan.logger = likest_logger(events.per_item, int(plan.fixed["slate_size"]), rng)
    if plan.logger.focus:
        plan.dials["focus"] = Dial("exposure_gini", plan.logger.focus, 0.01, 3)
        plan.assumed.append(
            "The deployed recommender is a popularity ranker, which explores enough to spread its "
            "showings as the real one did. If yours is personalised, set logging.recommender."
        )
    else:
        plan.measured["focus"] = 0
    if (spread := traits.appeal_spread(events)) is None:
        plan.assume(
            "There are too few clicks to tell how items differ in appeal, so its standard "
            "deviation is 0.6 in log-odds.",
            {"appeal_spread": 0.6},
        )
    else:
        plan.measured["appeal_spread"] = spread


def _tastes(plan: Plan, rng: np.random.Generator) -> None:
    events, form, groups = plan.real.events, plan.real.form, None
    if "taste_signal" in plan.targets and events.click.sum() >= 2 * len(events.units):
        groups = fitted_groups(events, form.showings, plan.real.category, rng)
    if groups:
        plan.dials["taste_strength"] = Dial("taste_signal", 1.2, 0.05, 3, 0.2, plain)
    else:
        lack = "too few clicks for each user" if form.users else "no users"
        plan.assume(
            f"The log has {lack}, so tastes are made up. It cannot say whether personalising pays.",
            {"taste_strength": 1.0},
        )
    stated = None if plan.real.category is None else plan.real.category[np.unique(events.item)]
    plan.groups = groups or assumed_groups(stated, rng)
