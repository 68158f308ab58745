"""The simulator written the plain way: one SimPy process per user, every slate ranked afresh."""

from math import cos, exp, floor, log, nan, pi, sqrt

import numpy as np
import pandas as pd
import simpy

from recsim_eval.worlds.draw import invent_people


def sigmoid(x):
    return 1 / (1 + exp(-x))


class Reference:
    """It takes the drawn traits from the package, and writes out every equation for itself."""

    def __init__(self, spec, people, stream, scores_at, rule, slate_size, exclude_clicked):
        self.spec, self.stream, self.scores_at = spec, stream, scores_at
        self.rule, self.slate_size, self.exclude_clicked = rule, slate_size, exclude_clicked
        self.click_model = spec.attention.click_model(slate_size)
        self.people, self.quirks = invent_people(spec, people), people.child("quirks")
        self.responses, self.catalogue = self.people.responses, self.people.blank_log.catalogue
        self.users, self.items, self.bases, self.state, _ = self.responses.terms
        self.passed_over = {}
        self.env, self.rows = simpy.Environment(), []

    def run(self, days, mechanisms=None):
        self.drawn = mechanisms
        self.env.process(self.nights())
        for user in range(self.spec.users):
            self.env.process(self.life(user))
        self.env.run(until=days)
        table = pd.DataFrame(self.rows)
        for column in ("session", "slate"):
            table[column] = pd.factorize(table[column])[0]
        return table

    def luck(self, name, *keys):
        return float(self.stream.child(name).uniform(*keys))

    def nights(self):
        while True:
            yield self.env.timeout(1)
            self.responses.pass_night()
            for pair in self.passed_over if self.spec.repetition else ():
                self.passed_over[pair] *= 0.5 ** (1 / self.spec.repetition.half_life_days)

    def life(self, user):
        spec, pace = self.spec, self.people.visits_per_day[user]
        arrival, clicked, mood = self.people.arrival_time[user], set(), 0.0
        yield self.env.timeout(arrival or -log(self.luck("first", user)) / pace)
        for visit in range(10**9):
            for step in range(10**9):
                clicks, experience = self.read(user, visit, step, clicked)
                mood += (experience - mood) / spec.retention.memory_slates
                yield self.env.timeout((30 + 120 * clicks) / 86_400)
                odds = (spec.sessions.slates - 1) * exp(
                    spec.sessions.experience_effect * experience
                )
                if self.luck("stay", user, visit, step) >= min(odds / (1 + odds), 0.98):
                    break
            felt = min(max(mood, -1), 1)
            churn = spec.retention.churn * exp(-spec.retention.churn_effect * felt)
            if self.luck("churn", user, visit) < churn:
                return
            rate = pace * exp(spec.retention.return_effect * felt)
            yield self.env.timeout(-log(self.luck("revisit", user, visit)) / rate)

    def serve(self, key, clicked):
        """The slate, and the propensity of each of its items (unknown under softmax)."""
        epsilon, depth, temperature, _ = self.rule
        released = np.flatnonzero(self.catalogue.release_time <= self.env.now).tolist()
        eligible = [item for item in released if item not in clicked]
        scores = self.scores_at(self.env.now)[key[0]]
        base = sorted(eligible, key=lambda item: -scores[item])[:depth]
        size, slate = min(self.slate_size, len(eligible)), []
        if self.luck("explore", *key) < epsilon:
            for attempt in range(10**9):
                if len(slate) == size:
                    break
                item = released[int(self.luck("pick", *key, attempt) * len(released))]
                if item not in clicked and item not in slate:
                    slate.append(item)
        elif temperature:
            weights = np.arange(1.0, len(base) + 1) ** (-1 / temperature)
            for rank in range(size):
                from_the_end = np.cumsum(weights[::-1])[::-1]
                place = (from_the_end > from_the_end[0] * self.luck("pick", *key, rank)).sum() - 1
                slate.append(base[place])
                weights[place] = 0
        else:
            slate = base[:size]
        return slate, [
            nan
            if temperature
            else epsilon / len(eligible) + (1 - epsilon) * (base[k : k + 1] == [item])
            for k, item in enumerate(slate)
        ]

    def log_odds(self, user, item):
        spec, items, bases = self.spec, self.items, self.bases
        fit = self.state.taste[user].astype(float) @ items.features[item]
        quirk = spec.tastes.quirk * sqrt(12) * (self.quirks.uniform(user, item) - 0.5)
        boredom = spec.boredom.strength * float(self.state.fatigue[user, items.category[item]])
        liking = spec.tastes.strength * fit + quirk - boredom
        age = int(self.env.now) - self.catalogue.release_time[item]
        appeal = self.responses.fresh_appeal[item] - spec.catalogue.ageing * log(1 + age)
        if spec.repetition:
            appeal -= spec.repetition.strength * self.passed_over.get((user, item), 0)
        enjoyment = spec.satisfaction.taste_weight * liking + items.quality[item]
        expense = self.users.price_sensitivity[user] * items.log_price[item]
        return (
            self.users.readiness[user] + appeal + liking,
            bases.satisfaction_base + enjoyment,
            bases.conversion_base + spec.conversions.enjoyment_weight * enjoyment - expense,
        )

    def occasion(self, user, visit):
        """What is logged of this request, what it adds to each item's log-odds, and the haste."""
        spec, context, mood, haste = self.spec, {}, np.zeros(self.spec.items), 0
        if spec.context:
            drawn, hour = self.drawn["context"], int(self.env.now % 1 * 24)
            mobile = self.luck("device", user, visit) < drawn.mobile_share[user]
            context = {"device": "mobile" if mobile else "desktop", "hour": hour}
            mood += drawn.effect[:, 24 * mobile + hour]
            haste = spec.context.strength * (0.4 * mobile + 0.1 * (1 + cos(2 * pi * hour / 24)))
        if spec.intent:
            n = spec.catalogue.categories
            wanted = self.items.category == int(n * self.luck("goal", user, visit))
            mood += spec.intent.strength * n / sqrt(n - 1) * wanted + self.drawn["intent"].offset
        return context, mood, haste

    def read(self, user, visit, step, clicked):
        spec, model, now, key = self.spec, self.click_model, self.env.now, (user, visit, step)
        slate, propensities = self.serve(key, clicked)
        category = self.items.category[slate].tolist()
        reading, consumed = True, []
        context, mood, haste = self.occasion(user, visit)
        for k, item in enumerate(slate):
            row = {"user": user, "session": (user, visit), "slate": key, "time": now, "rank": k + 1}
            row |= {"item": item, "propensity": propensities[k], "click": 0, "conversion": 0}
            row |= {"conversion_time": nan, "revenue": 0.0, "rating": nan, **context}
            self.rows.append(row)
            reading = reading and self.luck("carry_on", *key, k) < model.carry_on[k]
            examination = model.examination[k] * (k + 1) ** -haste
            if not reading or self.luck("examine", *key, k) >= examination:
                continue
            penalty = spec.clicks.lookalike_penalty * category[:k].count(category[k])
            click, satisfaction, conversion = self.log_odds(user, item)
            attraction = sigmoid(click + mood[item] - penalty)
            chance = model.click_if_attracted[k] * attraction
            chance += model.click_otherwise[k] * (1 - attraction)
            if self.luck("click", *key, item) >= chance:
                self.passed_over[user, item] = self.passed_over.get((user, item), 0) + 1
                continue
            pleased = self.consume(row, (*key, item), satisfaction, conversion)
            consumed.append((item, pleased))
            stop = model.stop_if_satisfied if pleased else model.stop_if_unsatisfied
            reading = self.luck("stop", *key, item) >= stop[k]
        for item, pleased in consumed:
            self.absorb(user, item, pleased)
            if self.exclude_clicked:
                clicked.add(item)
        harm = spec.satisfaction.disappointment
        return len(consumed), sum(1 if pleased else -harm for _, pleased in consumed)

    def consume(self, row, key, satisfaction, conversion):
        spec, luck = self.spec, self.luck("satisfy", *key)
        row["click"] = 1
        if self.luck("rate", *key) < spec.ratings.rate:
            row["rating"] = np.clip(floor(4 + 0.6 * (satisfaction - log(luck / (1 - luck)))), 1, 5)
        if self.luck("convert", *key) < sigmoid(conversion):
            delay = -spec.conversions.delay_days * log(self.luck("delay", *key))
            row["conversion"], row["conversion_time"] = 1, self.env.now + delay
            row["revenue"] = self.catalogue.price[row["item"]]
        return luck < sigmoid(satisfaction)

    def absorb(self, user, item, pleased):
        items, taste = self.items, self.state.taste[user]
        self.state.fatigue[user, items.category[item]] += 1
        if pleased:
            goal = sqrt(len(taste)) * items.features[item].astype(float)
            taste[:] = taste + self.spec.drift.per_click * (goal - taste)
