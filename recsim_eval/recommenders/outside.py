"""Candidates that come from outside: users' classes and files, and the simulator's truth."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pydantic import Field

from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.core.checked_lists import checked_lists
from recsim_eval.core.errors import InputError
from recsim_eval.core.log import Log
from recsim_eval.core.plugins import Plugin, blame
from recsim_eval.core.protocols import Model
from recsim_eval.core.requests import Requests, next_requests
from recsim_eval.core.spec import FileSpec
from recsim_eval.recommenders.base import Fitter, Recommender


class PythonRecommender(Plugin, Recommender):
    """Your own class, with `fit(log, rng)` whose result has `score` or `recommend`."""

    READS_UNCLICKED_ROWS = True
    kind: Literal["python"] = "python"

    def fit(self, log: Log, rng: np.random.Generator) -> Model:
        model = self.build()
        with blame(f"{self.label}.fit"):
            fitted = model.fit(log, rng)
        if _takes_requests(fitted):
            reacts = bool(getattr(fitted, "reacts", True))
            return _CheckedLists(fitted, self.label, log.n_items, reacts, next_requests(log))
        if not callable(getattr(fitted, "score", None)):
            raise InputError(
                f"{self.label}.fit returned {type(fitted).__name__}, which has no score(users) or "
                "recommend(requests, k). End fit with `return self`."
            )
        checked = _CheckedPredictor if hasattr(fitted, "predict") else _Checked
        return checked(fitted, self.label, log.n_items)


def _takes_requests(model: Any) -> bool:
    """Many a class with `score` has a `recommend` of another meaning, as `implicit`'s do."""
    if not callable(getattr(model, "recommend", None)):
        return False
    if not callable(getattr(model, "score", None)) or hasattr(model, "reacts"):
        return True
    code = getattr(model.recommend, "__code__", None)
    return code is not None and "requests" in code.co_varnames[: code.co_argcount]


@dataclass(frozen=True)
class _CheckedLists:
    model: Any
    label: str
    n_items: int
    reacts: bool
    after_training: Requests

    def next_requests(self, users: Ints) -> Requests:
        return self.after_training[users]

    def recommend(self, requests: Requests, k: int) -> Ints:
        where = f"{self.label}.recommend"
        with blame(where):
            lists = self.model.recommend(requests[np.arange(len(requests))], k)
        return checked_lists(lists, where, len(requests), self.n_items)[:, :k]


@dataclass(frozen=True)
class _Checked:
    model: Any
    label: str
    n_items: int

    def score(self, users: Ints) -> Floats:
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


class Precomputed(FileSpec, Recommender):
    """Lists made elsewhere from this config's log: `user, item` with `rank` or `score`."""

    kind: Literal["file"] = "file"
    path: str = Field(description="The file. It fits one world, so `replicates` must be 1.")

    def make(self, fitter: Fitter) -> Model:
        assert fitter.read_scores is not None
        return fitter.read_scores(str(self.location), fitter.log)


class Oracle(Recommender):
    """Privileged: ranks by the hidden truth. Shown, but kept out of agreement."""

    ROLE = "privileged"
    kind: Literal["oracle"] = "oracle"
    outcome: Literal["ctr", "conversion", "revenue", "session_length", "retention"] = Field(
        "ctr", description="The outcome that it ranks for."
    )

    def make(self, fitter: Fitter) -> Model:
        if fitter.oracle is None:
            raise InputError("An oracle needs a simulated world. It cannot be fitted on a log.")
        return fitter.oracle(self.outcome)


class Learnt(Recommender):
    """On a twin: whatever made its real log, be it a ranker or people's own choices."""

    kind: Literal["learnt"] = "learnt"

    def make(self, fitter: Fitter) -> Model:
        raise InputError(
            "learnt can only be a twin's logging.recommender. It knows the whole real log, so it "
            "cannot be a candidate or be wrapped."
        )
