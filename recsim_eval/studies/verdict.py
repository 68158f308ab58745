"""A study's `summary.json`: its findings, their sentences, the next test, and its checks."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from math import inf, isfinite, isinf, isnan, nan
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from recsim_eval.abtest.lifts import errors_needed
from recsim_eval.abtest.planning import days_needed
from recsim_eval.config.study import OnlineSpec
from recsim_eval.core.outcomes import OUTCOMES
from recsim_eval.core.wording import CAUSE_NAMES, OUTCOME_NAMES, listing, percent, with_interval
from recsim_eval.results.verdict import Check, Standing, Verdict
from recsim_eval.studies.checks import caveats, checks_of, contenders_by_assumption
from recsim_eval.studies.evidence import CLICKS_FOLLOW, RUNGS, evidence, no_advice
from recsim_eval.studies.findings import USABLE_CEILING, Findings
from recsim_eval.studies.scoring import Record

_SMALL_GAP = 0.1

_MOST_TO_TEST = 3


def summarise_study(findings: Findings, warnings: Sequence[str]) -> Record:
    config, outcome = findings.config, findings.config.online.primary
    rung = evidence(config.world.rung, config.world.unrecorded)
    checks = {name: checks_of(findings, name, warnings) for name in findings.measured.truth}
    outcomes = {name: _outcome(findings, name, checks[name], rung["sentence"]) for name in checks}
    primary = outcomes[outcome]
    verdict = Verdict(primary["verdict"], _standings(findings, outcome, primary), checks[outcome])
    return {
        **verdict.summary([*caveats(findings, primary["trust"]), *warnings]),
        "evidence": rung,
        "reality": _plain(findings.reality.get(findings.metric)),
        "reality_by_metric": reality_by_metric(findings.reality),
        "primary_outcome": outcome,
        "headline_metric": findings.metric,
        "control": config.control,
        "offline_winners": {m: p[0] if len(p) == 1 else None for m, p in findings.picks.items()},
        "online_winners": {name: found["winner"] for name, found in outcomes.items()},
        "metric_to_trust": (primary["trust"] or {}).get("metric"),
        "outcomes": outcomes,
    }


def reality_by_metric(reality: Mapping[str, Record]) -> Record:
    return {
        metric: {key: found[key] for key in ("differs", "sentence")}
        for metric, found in reality.items()
    }


def _standings(findings: Findings, outcome: str, found: Record) -> dict[str, Standing]:
    """How each ordinary candidate stands to the control, under every assumption that was run."""
    config, views = findings.config, [findings.lifts(outcome)]
    names = [name for name in findings.measured.candidates if name != config.control]
    if found["withheld"] or outcome in config.world.unrecorded:
        return dict.fromkeys(names, "withheld")
    if findings.under_other_assumption and "depends_on_assumption" not in config.overrule:
        views.append(findings.lifts(outcome, "other_assumption"))

    def standing(name: str) -> Standing:
        if all(lifts[name].low > 0 for lifts in views):
            return "better"
        return "worse" if all(lifts[name].high < 0 for lifts in views) else "unclear"

    return {name: standing(name) for name in names}


def _outcome(findings: Findings, outcome: str, checks: list[Check], closing: str) -> Record:
    failed = [check for check in checks if check.withholds()]
    if outcome in findings.config.world.unrecorded:
        failed, refusal = [], [no_advice(outcome)]
    else:
        refusal = _withheld(outcome, failed)
    found: Record = _plain(findings.outcome(outcome, advised=not refusal))
    found |= {"withheld": [check.name for check in failed], "assumptions": None, "next_test": None}
    assumption = {"depends_on_assumption"}
    if assumption <= {check.name for check in checks} and set(found["withheld"]) <= assumption:
        found["assumptions"] = contenders_by_assumption(findings, outcome)
    if found["leader"] and len(findings.config.candidates) > 1:
        contenders = [found["leader"], *found["level_with"]]
        found["next_test"] = _plain(next_test(findings, outcome, contenders))
    words = Sentences(findings, outcome, found, _plain(findings.agreement(outcome)))
    found["abtest"]["verdict"] = refusal[0] if refusal else words.abtest()
    for metric, view in found["by_metric"].items():
        said = refusal or words.advice(metric)
        likeness = findings.reality.get(metric, {}).get("sentence", "")
        is_new = likeness and not any(sentence.startswith(likeness) for sentence in said)
        view["verdict"] = [*said, closing, *[likeness] * bool(is_new)]
    views = found.pop("by_metric")
    return {"verdict": views[findings.metric]["verdict"], **found, "by_metric": views}


def _withheld(outcome: str, failed: list[Check]) -> list[str]:
    """What stands in place of the advice, if any check failed."""
    if not failed:
        return []
    names = [check.name for check in failed]
    return [
        f"No winner on {OUTCOME_NAMES[outcome]} is named, and no metric to trust: the "
        f"check{'s' * (len(names) > 1)} {listing(names, most=len(names))} failed.",
        *(check.detail for check in failed),
        f"To get a verdict all the same, pass {' '.join(f'--overrule {name}' for name in names)}.",
    ]


def _plain(value: Any) -> Any:
    """The same data in JSON's own types, with null for what is not a number."""
    if isinstance(value, dict):
        return {key: _plain(inner) for key, inner in value.items()}
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not isfinite(value) else value


def metric_in_words(metric: str, headline: str | None) -> str:
    """A bare "recommended" would read as part of the sentence."""
    if metric.startswith("recommended"):
        return f'the "{metric}" estimator'
    return metric.upper() if metric == headline else metric


def _tau(figures: Record) -> str:
    return "tau " + with_interval(
        figures["kendall_tau"], figures["low"], figures["high"], "{:z.2f}".format
    )


class Sentences:
    """`found` and `agreement` are what `Findings` gives for the outcome, with None for NaN."""

    def __init__(self, findings: Findings, outcome: str, found: Record, agreement: Record) -> None:
        self._findings, self._found, self._agreement = findings, found, agreement
        self._outcome, self._worlds = OUTCOME_NAMES[outcome], findings.config.replicates
        self._true = RUNGS[findings.config.world.rung].true
        self._trust_is_earned = findings.trust_is_earned(outcome)
        self._alone = len(findings.measured.candidates) == 1

    def advice(self, metric: str) -> list[str]:
        """The winner, the cost of trusting this metric, its cause and cure, and the next test."""
        plan = [self._found["next_test"]["sentence"]] if self._found["next_test"] else []
        if self._findings.is_unlike_reality(metric):
            unlike = f"The twin says nothing of {metric}, which scores differently on the real log."
            return [self._winner(), unlike, *plan]
        return [self._winner(), self._cost(metric), self._cause_and_cure(metric), *plan]

    @cached_property
    def _if_assumed(self) -> str:
        """The condition that a figure carries, where clicks are assumed."""
        config = self._findings.config
        if not (config.assumes_clicks and config.world.twin):
            return ""
        follow = config.world.twin.clicks_follow if config.has_two_assumptions else "choices"
        return f", if people click on {CLICKS_FOLLOW[follow]}"

    def _winner(self) -> str:
        found, outcome = self._found, self._outcome
        start = "Online in the twin" if self._findings.config.world.twin else "Online"
        none = f"{start}, no winner on {outcome} can be told apart"
        if found["leader"] is None:
            return f"{none}: no ordinary candidate has any."
        if self._alone:
            return f"{start}, {found['leader']} is the only ordinary candidate, so it has no rival."
        wins = f", and is best in {found['wins']} of {self._worlds} simulated worlds"
        if self._worlds == 1:
            wins = " in this one simulated world"
        if found["winner"] is None:
            return (
                f"{none}: {found['leader']} leads{wins}, but is within the simulation's noise of "
                f"{listing(found['level_with'])}."
            )
        if list((found["assumptions"] or {}).values()) == [[found["winner"]]] * 2:
            either = " or on ".join(CLICKS_FOLLOW.values())
            return (
                f"{start}, {found['winner']} wins on {outcome}, whether people click on {either}."
            )
        return f"{start}, {found['winner']} wins on {outcome}{wins}{self._if_assumed}."

    def _cost(self, metric: str) -> str:
        found, name = self._found, self._name(metric)
        picks, cost = (found["by_metric"][metric][key] for key in ("picks", "cost"))
        if not picks:
            return f"Offline, {name} has no ordinary candidate to pick."
        if len(picks) > 1 and found["leader"] in (None, *picks):
            return f"Offline, {name} cannot choose: {listing(picks)} tie."
        start = f"Offline, {name} picks {picks[0]}"
        if len(picks) > 1:
            start += f" (tied with {listing(picks[1:])})"
        if picks[0] == found["leader"]:
            if self._agreement[metric]["regret"] and found["winner"]:
                return f"{start} too, on average, though not the best in every world."
            return f"{start} too, so trusting it would have cost nothing that can be measured."
        if cost is None:
            return f"{start}, and there is no {self._outcome} for it to lose."
        if not cost["low"]:
            bound = f", though it could be as much as {percent(cost['high'])}" * bool(cost["high"])
            chosen = " once the leader's luck is allowed for" * (
                picks[0] not in found["level_with"]
            )
            return f"{start}, and its cost cannot be told from zero{chosen}{bound}."
        over = "over worlds" if self._worlds > 1 else "in this one world"
        share = with_interval(cost["value"], cost["low"], cost["high"], percent, over)
        return (
            f"{start}, and shipping that instead of {found['leader']} would have cost "
            f"{share} of {self._outcome}{self._if_assumed}."
        )

    def _cause_and_cure(self, metric: str) -> str:
        ceiling = self._found["noise_ceiling"]
        if ceiling is None:
            return "No metric can be judged: that takes two ordinary candidates that differ online."
        if ceiling < USABLE_CEILING:
            more = "online.days" if self._findings.config.world.has_real_people else "world.users"
            return (
                f"No metric can be judged on {self._outcome}: two simulations of it order the "
                f"candidates differently (tau {ceiling:z.2f}). Raise {more}."
            )
        if not self._trust_is_earned:
            return (
                "No offline metric is named: which one agrees with clicks depends on what people "
                "are assumed to click."
            )
        sentence = "; ".join(filter(None, [self._cause(metric), self._cure()]))
        return f"{sentence[0].upper()}{sentence[1:]}."

    def _cause(self, metric: str) -> str:
        gap, figures = self._found["by_metric"][metric]["gap"], self._agreement[metric]
        if gap is None:
            if metric == self._findings.metric or figures["kendall_tau"] is None:
                return ""
            return f"its order agrees with the {self._true} one at {_tau(figures)}"
        if gap["total"] < _SMALL_GAP:
            return f"its order is almost the {self._true} one"
        cause = CAUSE_NAMES[gap["main_step"]]
        if not (gap["low"] or 0) > 0:
            return f"the largest part of the gap may be {cause}, but more replicates are needed"
        share = "most" if gap["change"] > gap["total"] / 2 else "the largest part"
        return f"{share} of the gap is {cause}"

    def _cure(self) -> str:
        trust, headline = self._found["trust"], self._name(self._findings.metric)
        if self._worlds < 2:
            return "it takes more than one replicate to say which metric to trust"
        if trust is None:
            high = self._found["ndcg"]["high"]
            fault = "clearly worse than" if (high or 0) < 0 else "not shown to beat"
            return (
                f"no offline metric can be trusted here, since {headline} is {fault} chance and "
                f"{self._worlds} replicates show none to switch to"
            )
        if trust["switch"]:
            return (
                f"the offline metric to trust is {self._name(trust['metric'])}, at {_tau(trust)}, "
                f"since switching beat {headline} in worlds that had no say in the choice"
            )
        return f"keep {headline}, at {_tau(trust)}, as no other metric is shown to do better"

    def _name(self, metric: str) -> str:
        name = metric_in_words(metric, self._findings.metric)
        return name + " (privileged)" * self._findings.is_privileged(metric)

    def abtest(self) -> str:
        test, worlds, control = self._found["abtest"], self._worlds, self._findings.config.control
        if self._alone and self._found["leader"] == control:
            return f"The A/B test has no ordinary candidate to set against {control}."
        lift, found = test["detectable_lift"], test["tests_with_a_better_arm"]
        reach = (
            "It has too little data to say how small a lift it could have seen."
            if lift is None
            else f"The smallest lift that it could reliably have seen is {percent(lift)}."
        )
        if 2 * found > worlds:
            runs = f" in {test['times_picked']} of {worlds} runs" * (worlds > 1)
            result = (
                f"{test['usual_pick']} has the highest {self._outcome} and beats {control}{runs}"
            )
        else:
            runs = f" in {worlds - found} of {worlds} runs" * (worlds > 1)
            result = f"nothing is shown to beat {control} on {self._outcome}{runs}"
            if worse := test["usually_worse"]:
                result += (
                    f", and {listing(worse)} {'is' if len(worse) == 1 else 'are'} "
                    f"significantly worse{' in most runs' * (worlds > 1)}"
                )
        return f"In the simulated A/B test, {result}. {reach}"


class _Noise(NamedTuple):
    """What the simulated tests show of one outcome's noise, as the median over their arms."""

    variance: float  # of one user's outcome over the whole test, relative to the mean
    after_a_day: float  # how many times larger it is for the first day alone
    visiting: float  # the share of users who visit on an average day


def next_test(findings: Findings, outcome: str, contenders: list[str]) -> Record:
    """`contenders` may each be truly best, and come best first. Users are split equally."""
    control, online = findings.config.control, findings.config.online
    rows = findings.rows("online", outcome)
    truth = rows[rows["source"] == "truth"].groupby("candidate")["value"].mean()
    shortlist = [name for name in contenders if truth[name] > truth[control]][:_MOST_TO_TEST]
    days = nan
    if shortlist and online.users_per_day:
        noise = _noise(findings, outcome)
        wanted = online.target_lift / errors_needed(online.alpha / len(shortlist), online.power)
        users = 2 * (len(shortlist) + 1) * noise.variance / wanted**2
        if (shortfall := users * noise.visiting / online.users_per_day) > 0:
            days = _days(shortfall, noise.after_a_day, online.days, outcome)
    plan = {
        "shortlist": shortlist,
        "harms": _harms(findings, shortlist),
        "target_lift": online.target_lift,
        "users_per_day": online.users_per_day,
        "days_needed": days,
    }
    return plan | {"sentence": _sentence(findings, outcome, plan)}


def _noise(findings: Findings, outcome: str) -> _Noise:
    online, keys = findings.config.online, ["replicate", "candidate"]
    tests = findings.rows("online", outcome).query("source == 'abtest'").set_index(keys)
    users = tests["users"].where(tests["users"] > 0)
    in_control = users.xs(findings.config.control, level="candidate")
    detectable = findings.rows("planning", outcome).set_index(keys)["detectable_lift"]
    errors = detectable / errors_needed(online.alpha, online.power)
    first_day = findings.rows("lift_by_day", outcome).query("day == 1").set_index(keys)
    daily = findings.tables["retention"]
    return _Noise(
        _median(errors**2 / (1 / users).add(1 / in_control, level="replicate")),
        _median((first_day["cumulative_detectable_lift"] / detectable) ** 2),
        daily.loc[daily["candidate"] == findings.config.control, "value"].mean(),
    )


def _median(values: pd.Series) -> float:
    finite = values[np.isfinite(values)]
    return float(finite.median()) if len(finite) else nan


def _days(shortfall: float, after_a_day: float, length: int, outcome: str) -> float:
    """`shortfall` is the lift's variance after `length` days, over the variance that is wanted."""
    if OUTCOMES[outcome].window_days:  # a test of another length measures something else
        return float(length) if shortfall <= 1 else inf
    # Variance is floor + rest / days. Events too rare to measure in one day have next to no floor.
    rest = 1.0 if isnan(after_a_day) or length == 1 else (after_a_day - 1) / (length - 1)
    days = np.arange(1, length + 1)
    variance = shortfall * (1 + np.clip(rest, 0, 1) * (length / days - 1))
    return days_needed(days, np.sqrt(variance), 1)


def _harms(findings: Findings, shortlist: list[str]) -> dict[str, list[str]]:
    """By guardrail, those on the shortlist that truly lower it."""
    config, harms = findings.config, {}
    for guardrail in config.online.guardrails:
        if guardrail not in config.world.unrecorded and (lifts := findings.lifts(guardrail)):
            harms[guardrail] = [name for name in shortlist if lifts[name].high < 0]
    return {str(guardrail): names for guardrail, names in harms.items() if names}


def _sentence(findings: Findings, outcome: str, plan: Record) -> str:
    control = findings.config.control
    if not plan["shortlist"]:
        return (
            f"Nothing leads {control} on {OUTCOME_NAMES[outcome]}, so no test is worth running yet."
        )
    harms = "".join(
        f" Expect {listing(names)} to lower {OUTCOME_NAMES[guardrail]}, a guardrail."
        for guardrail, names in plan["harms"].items()
    )
    length = _length(findings.config.online, plan["days_needed"], len(plan["shortlist"]) + 1)
    # Only a twin's users are the reader's own.
    start = "Next, test" if findings.config.world.twin else "In such a world, you would next test"
    return f"{start} {listing(plan['shortlist'])} against {control}; {length}.{harms}"


def _length(online: OnlineSpec, days: float, arms: int) -> str:
    if not online.users_per_day:
        return "set online.users_per_day to see for how long"
    if isnan(days):
        return "the simulated test is too small or too short to say for how long"
    # Past the simulated test's end, a floor too low to see in it would add days.
    answer = f"{'at least' if days > online.days else 'about'} {days:.0f} day{'s' * (days > 1)}"
    if isinf(days):
        answer = "more users, not more days"
    answer += ", but run a whole week" * (days < 7)
    return (
        f"with {online.users_per_day:,.0f} users a day split among those {arms} arms, seeing a "
        f"lift of {percent(online.target_lift)} takes {answer}"
    )
