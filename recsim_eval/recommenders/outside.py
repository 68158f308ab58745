"""Candidates that come from outside: users' classes and files, and the simulator's truth."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from pydantic import Field

from recsim_eval.core.arrays import Array, Floats, Ints
from recsim_eval.core.errors import InputError
from recsim_eval.core.log import Log
from recsim_eval.core.notices import warn
from recsim_eval.core.outcomes import OutcomeName
from recsim_eval.core.plugins import Plugin, blame, checked_lists
from recsim_eval.core.protocols import Model
from recsim_eval.core.requests import Requests, next_requests
from recsim_eval.core.spec import FileSpec
from recsim_eval.recommenders.base import FittedModel, Fitter, Recommender


class PythonRecommender(Plugin, Recommender):
    """Your own class, with `fit(log, rng)` whose result has `score` or `recommend`."""

    READS_UNCLICKED_ROWS = True
    kind: Literal["python"] = "python"

    def fit(self, log: Log, rng: np.random.Generator) -> Model:
        model = self.build()
        with blame(f"{self.label}.fit"):
            fitted = model.fit(log, rng)
        return _checked(fitted, self.label, log)


class Precomputed(FileSpec, Recommender):
    """Lists made elsewhere from this config's log: `user, item` with `rank` or `score`."""

    kind: Literal["file"] = "file"
    path: str = Field(description="The file. In an invented world, `replicates` must be 1.")

    def make(self, fitter: Fitter) -> Model:
        assert fitter.read_scores is not None
        return fitter.read_scores(str(self.location), fitter.log)


class Oracle(Recommender):
    """Privileged: ranks by the hidden truth. Shown, but kept out of agreement."""

    ROLE = "privileged"
    kind: Literal["oracle"] = "oracle"
    outcome: OutcomeName = Field("ctr", description="The outcome that it ranks for.")

    def make(self, fitter: Fitter) -> Model:
        if fitter.oracle is None:
            raise InputError("An oracle needs a simulated world. It cannot be fitted on a log.")
        return fitter.oracle(self.outcome)


class Learnt(Recommender):
    """On a twin: whatever made its real log. As a candidate, the ranker as it stood at the end."""

    READS_UNCLICKED_ROWS = True
    kind: Literal["learnt"] = "learnt"

    def make(self, fitter: Fitter) -> Model:
        raise InputError(
            "learnt stands for whatever made a twin's real log, so it cannot be fitted on a log or "
            "be wrapped."
        )


def _checked(fitted: Any, label: str, log: Log) -> Model:
    """Stands between a user's model and the rest, and says what is wrong with its answers."""
    if isinstance(fitted, FittedModel) and fitted.log.n_items == log.n_items:
        return fitted.model
    if _takes_requests(fitted):
        reacts = bool(getattr(fitted, "reacts", True))
        return _CheckedLists(fitted, label, log.n_items, reacts, next_requests(log))
    if not callable(getattr(fitted, "score", None)):
        raise InputError(
            f"{label}.fit returned {type(fitted).__name__}, which has no score(users) or "
            "recommend(requests, k). End fit with `return self`."
        )
    form = _CheckedPredictor if hasattr(fitted, "predict") else _Checked
    return form(fitted, label, log.n_items)


def _takes_requests(model: Any) -> bool:
    """Many a class with `score` has a `recommend` of another meaning, as `implicit`'s do."""
    if not callable(getattr(model, "recommend", None)):
        return False
    if not callable(getattr(model, "score", None)) or hasattr(model, "reacts"):
        return True
    code = getattr(model.recommend, "__code__", None)
    return code is not None and "requests" in code.co_varnames[: code.co_argcount]


@dataclass
class _Repeats:
    """Notices a model that draws at random, by making its 1st, 2nd, 4th, 8th... call twice."""

    calls: int = 0
    noticed: bool = False

    def watched(
        self, where: str, call: Callable[[], Array], order: Callable[[Array], Array]
    ) -> Array:
        answer = call()
        self.calls += 1
        if self.noticed or self.calls.bit_count() > 1 or np.array_equal(answer, again := call()):
            return answer
        if not np.array_equal(order(answer), order(again)):
            self.noticed = True
            warn(
                "random_model",
                f"{where} ranked differently when asked the same thing twice. The log cannot "
                "record such draws, so propensities and estimates are wrong, and the seed may not "
                "repeat the run. Keep the model fixed, and explore in a policy class: "
                "`kind: python` under logging.policy or online.policies.",
            )
        return answer


def _best_ten(scores: Floats) -> Ints:
    """Rounding, as on a GPU, may move scores without moving the head of a ranking."""
    return np.argsort(-scores, axis=1, kind="stable")[:, :10]


@dataclass(frozen=True)
class _CheckedLists:
    model: Any
    label: str
    n_items: int
    reacts: bool
    after_training: Requests
    repeats: _Repeats = field(default_factory=_Repeats)

    def next_requests(self, users: Ints) -> Requests:
        return self.after_training[users]

    def recommend(self, requests: Requests, k: int) -> Ints:
        where = f"{self.label}.recommend"

        def call() -> Ints:
            with blame(where):
                lists = self.model.recommend(requests[np.arange(len(requests))], k)
            return checked_lists(lists, where, len(requests), self.n_items)[:, :k]

        return self.repeats.watched(where, call, lambda lists: lists[:, :10])


@dataclass(frozen=True)
class _Checked:
    model: Any
    label: str
    n_items: int
    repeats: _Repeats = field(default_factory=_Repeats)

    def score(self, users: Ints) -> Floats:
        return self.repeats.watched(f"{self.label}.score", lambda: self._score(users), _best_ten)

    def _score(self, users: Ints) -> Floats:
        with blame(f"{self.label}.score"):
            scores = self.model.score(users.copy())
        if hasattr(scores, "iloc") and scores.ndim == 2:
            scores = _by_label(scores, users, self.n_items)
        return self._numbers(scores, "score", users, (len(users), self.n_items))

    def _numbers(self, given: Any, method: str, users: Ints, shape: tuple[int, ...]) -> Floats:
        where = f"{self.label}.{method}"
        with blame(f"Reading the result of {where} as numbers"):
            values = np.asarray(given.toarray() if hasattr(given, "toarray") else given)
            values = values.astype(np.float32 if values.dtype == np.float32 else np.float64)
        if values.shape != shape:
            got = "None" if given is None else f"shape {values.shape}"
            raise InputError(
                f"{where} returned {got} for {len(users)} users and {self.n_items} items. "
                f"It must return shape {shape}."
            )
        if np.isnan(values).any():
            user = users[np.argwhere(np.isnan(values))[0, 0]]
            raise InputError(
                f"{where} returned NaN for user {user}. Return a number for every item, "
                "also for users and items with no history."
            )
        return values


def _by_label(frame: Any, users: Ints, n_items: int) -> Any:
    """A DataFrame labelled with the user or item indices means those, whatever their order."""
    if frame.columns.is_unique and set(frame.columns) == set(range(n_items)):
        frame = frame[list(range(n_items))]
    if frame.index.is_unique and set(frame.index) == set(users) != set(range(len(users))):
        frame = frame.loc[users]
    return frame


class _CheckedPredictor(_Checked):
    def predict(self, users: Ints, items: Ints) -> Floats:
        with blame(f"{self.label}.predict"):
            ratings = self.model.predict(users.copy(), items.copy())
        return self._numbers(ratings, "predict", users, (len(users),))
