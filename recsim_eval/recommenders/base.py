"""What every recommender's spec offers, what fits them, and what `recsim_eval.fit` returns."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, cast

import numpy as np
from numpy.typing import ArrayLike

from recsim_eval.core.arrays import Floats, Ints
from recsim_eval.core.errors import InputError
from recsim_eval.core.history import ItemSets
from recsim_eval.core.log import Log
from recsim_eval.core.notices import warn
from recsim_eval.core.protocols import Model, RatingPredictor
from recsim_eval.core.ranking import top_items
from recsim_eval.core.requests import RequestModel, Requests, reacts
from recsim_eval.core.spec import Spec
from recsim_eval.core.stream import Stream


class Recommender(Spec):
    ROLE: ClassVar[str] = "ordinary"
    READS_UNCLICKED_ROWS: ClassVar[bool] = False
    kind: str

    @property
    def role(self) -> str:
        """`ordinary`, `random` or `privileged`. Only ordinary candidates count in agreement."""
        roles = {inner.role for inner in self.wrapped().values()} or {self.ROLE}
        return min(roles, key=["privileged", "ordinary", "random"].index)

    def fit(self, log: Log, rng: np.random.Generator) -> Model:
        raise NotImplementedError

    def make(self, fitter: "Fitter") -> Model:
        """Overridden by the few that need more than a log."""
        return self.fit(fitter.log, fitter.stream.child(self.identity()).generator())

    def identity(self) -> str:
        """Equal for equal settings. Defaults are left out, so new settings keep old seeds."""
        settings: dict[str, Any] = self.model_dump(exclude_defaults=True, exclude={"folder"})
        return json.dumps({**settings, "kind": self.kind}, sort_keys=True)

    def wrapped(self) -> dict[str, "Recommender"]:
        """The recommenders among its settings."""
        return {key: value for key, value in self if isinstance(value, Recommender)}

    def parts(self) -> list["Recommender"]:
        """This recommender and all those within it."""
        return [self, *(part for inner in self.wrapped().values() for part in inner.parts())]

    @property
    def clicks_suffice(self) -> bool:
        """Whether a log of the clicked rows alone gives the same model."""
        return not any(part.READS_UNCLICKED_ROWS for part in self.parts())

    def warn_if(self, lacking: bool, what: str, so: str) -> None:
        """Say that the log lacks what sets this model apart from a simpler one."""
        if lacking:
            warn("nothing_to_learn", f"The log has no {what}, so {self.kind} {so}.")

    def quadratic_bytes(self, n_items: int) -> int:
        """Memory for the items × items matrices that fitting holds, if any."""
        return 0


@dataclass
class Fitter:
    """Fits specs on one log, each once, seeded by its settings and never by its name."""

    log: Log
    stream: Stream
    oracle: Callable[[str], Model] | None = None
    read_scores: Callable[[str, Log], Model] | None = None
    _fitted: list[tuple[Recommender, Model]] = field(default_factory=list)

    def fit(self, spec: Recommender) -> Model:
        for known, model in self._fitted:
            if known == spec:
                return model
        model = spec.make(self)
        self._fitted.append((spec, model))
        return model


@dataclass(frozen=True, eq=False, repr=False)
class FittedModel:
    """Users and items are indices into the log's `user_ids` and `item_ids`."""

    model: Model
    log: Log
    tuning: Any  # a DataFrame of the settings that were tried, which is empty if none were

    def __repr__(self) -> str:
        return f"FittedModel({self.log.n_users:,} users, {self.log.n_items:,} items)"

    def score(self, users: Ints) -> Floats:
        """(users, items); higher is better.

        A model that only makes lists scores 1 / rank in its answer to each user's next request,
        and -inf for what it leaves out.
        """
        model, n_items = self.model, self.log.n_items
        if not isinstance(model, RequestModel):
            return model.score(users)
        lists = model.recommend(model.next_requests(self._checked(users)), n_items)
        scores = np.full((len(lists), n_items + 1), -np.inf)
        np.put_along_axis(scores, lists, 1 / np.arange(1, lists.shape[1] + 1), axis=1)
        return scores[:, :-1]

    def recommend(self, users: ArrayLike | Requests, k: int) -> Ints:
        """The best k items that each user may be shown as the log ends, padded with -1.

        It also takes a batch of requests, so a model of your own can build on it.
        """
        if not isinstance(k, int | np.integer) or k < 1:
            raise InputError(f"k must be a whole number from 1, not {k!r}.")
        model, log = self.model, self.log
        if not isinstance(users, Requests):
            live = log.catalogue.live(log.end)
            return top_items(model, self._checked(users), k, live, ItemSets.barred_by(log))
        if reacts(model):
            return model.recommend(users, k)
        nothing = ItemSets.nothing(log.n_users)
        return top_items(model, users.user, k, np.ones(log.n_items, bool), nothing)

    def _checked(self, users: ArrayLike) -> Ints:
        indices, n = np.asarray(users), self.log.n_users
        whole = indices.ndim == 1 and (indices.dtype.kind in "iu" or not indices.size)
        if whole and np.all((indices >= 0) & (indices < n)):
            return indices.astype(np.int64)
        raise InputError(
            f"users must be a list of indices from 0 to {n - 1}, not {users!r:.60}. "
            "An id's index is its position in log.user_ids."
        )


class FittedPredictor(FittedModel):
    def predict(self, users: Ints, items: Ints) -> Floats:
        """The predicted rating of each (user, item) pair."""
        return cast(RatingPredictor, self.model).predict(users, items)
