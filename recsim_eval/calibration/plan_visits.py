"""What the log determines of how many users come, how often, and for how long."""

from math import ceil, sqrt

import numpy as np

from recsim_eval.calibration import source, traits
from recsim_eval.calibration.dials import Dial, plain
from recsim_eval.calibration.plan import Plan
from recsim_eval.calibration.source import ASSUMED_CLICK_RATE

_ENOUGH_CLICKS, _ENOUGH_USERS = 10_000, 400
_USUAL_DAYS, _LONGEST_PERIOD_DAYS = 14, 92


def plan_visits(plan: Plan) -> None:
    _population(plan)
    _sessions(plan)
    _period(plan)


def _population(plan: Plan) -> None:
    """As many users as the log has, or more where a study would have too little to measure."""
    events, targets, fixed = plan.real.events, plan.targets, plan.fixed
    most_rows = plan.share * min(source.MOST_ROWS, source.MOST_SLATES * fixed["slate_size"])
    wanted_rows = min(plan.share * _ENOUGH_CLICKS / targets["click_rate"], most_rows)
    most_users = plan.share * min(source.MOST_USERS, source.MOST_PAIRS / fixed["items"])
    rows = events.click.sum() / targets["click_rate"]
    if not plan.real.form.users:
        # A fifth more than the real log, so that a sample of its size can always be taken.
        _assume_population(plan, max(wanted_rows, 1.2 * rows))
        return
    users = len(events.units)
    wanted = max(wanted_rows / rows, plan.share * _ENOUGH_USERS / users)
    copies = max(int(min(ceil(wanted), most_rows / rows, most_users / users)), 1)
    if copies > 1:
        plan.notes.append(
            f"A study needs more traffic than the log has, so the world has {copies} times its "
            f"{users:,} users. Simulated logs were sampled down to the real one's size."
        )
    targets["users"] = users = users * copies
    plan.log_activity = traits.log_quantiles(events.per_unit)
    middle = targets["middle"]
    plan.dials |= {
        "users": Dial("users", users, users, 5 * users),
        "activity": Dial("middle", middle, middle / 20, middle * 20),
        "foot": Dial("low_ratio", 0.7, 0, 2, 0.7, additive=True),
        "body": Dial("high_ratio", 1, 0.05, 3, max(np.log(targets["high_ratio"]), 1.0)),
        "tail": Dial("top_ratio", 1, 0.05, 3, max(np.log(targets["top_ratio"]), 1.0)),
    }


def _assume_population(plan: Plan, rows: float) -> None:
    users, spread = source.USERS_ASSUMED, 0.8
    mean = rows / users * (1 if plan.real.form.showings else ASSUMED_CLICK_RATE)
    plan.log_activity = spread * traits.NORMAL
    plan.assume(
        f"The log has no users, so there are {users:,}, with log-normal activity and enough "
        "traffic for a study. Simulated logs were sampled down to the real one's size.",
        {"users": users, "activity": mean / np.exp(spread**2 / 2), "foot": 1, "body": 1, "tail": 1},
    )


def _sessions(plan: Plan) -> None:
    form = plan.real.form
    if "session_length" not in plan.targets:
        plan.assume(
            "The log shows no sessions, so a visit lasts about 2.5 slates.", {"slates": 2.5}
        )
        return
    per_slate = 1 if form.slates else plan.fixed["slate_size"]
    start = plan.targets["session_length"] / per_slate
    if not form.showings:
        start = (start - 1 / per_slate) / ASSUMED_CLICK_RATE
    plan.dials["slates"] = Dial("session_length", start, 1, 50, 0.9)
    if not form.session_ids:
        end = "with the day" if form.whole_days else "after 30 idle minutes"
        plan.assumed.append(f"The log has no session ids, so a session ends {end}.")


def _period(plan: Plan) -> None:
    """A log of a few weeks is replayed on its own calendar. A longer one cannot be."""
    events, form, targets = plan.real.events, plan.real.form, plan.targets
    replayed = 2 <= form.span_days <= _LONGEST_PERIOD_DAYS
    visits = np.bincount(events.unit, events.opens_session)[events.units]
    if replayed:
        plan.measured["days"] = round(form.span_days)
    elif form.span_days > _LONGEST_PERIOD_DAYS and targets.get("return_days", 0) > 0:
        start = targets["return_days"] * np.average(visits, weights=visits)
        plan.dials["days"] = Dial("return_days", start, 7, min(form.span_days, 365))
        plan.notes.append(
            f"The log spans {form.span_days:,.0f} days. The world lays every user's history over "
            "one shorter period, whose length keeps the time between visits as it was."
        )
    else:
        lack = f"spans {form.span_days:,.3g} days" if form.times else "has no times"
        plan.assume(
            f"The log {lack}, so its traffic is spread over {_USUAL_DAYS} days.",
            {"days": _USUAL_DAYS},
        )
        targets.pop("return_days", None)
    busiest = max(float(np.quantile(visits, 0.99)), 2) if form.users and form.sessions else 100
    if replayed and form.users:
        most = 1 / busiest
        plan.dials["new_users"] = Dial("newcomers", 0.1, 0, 0.9, 0.5, plain, additive=True)
        plan.dials["churn"] = Dial("leavers", sqrt(1e-3 * most) / 2, 1e-5, most, 0.5)
        return
    plan.assume(
        "All users are there from the first day, and few leave.",
        {"new_users": 0, "churn": min(0.01, 0.1 / busiest)},
    )
    for name in ("newcomers", "leavers"):
        targets.pop(name, None)
