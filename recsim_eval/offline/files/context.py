"""What every system is scored against: the truth, the training data and the catalogue."""

from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsim_eval.core.arrays import Bools, Floats, Ints
from recsim_eval.core.errors import InputError
from recsim_eval.offline import beyond
from recsim_eval.offline.debiased import PopularityCorrection
from recsim_eval.offline.files.conventions import Conventions
from recsim_eval.offline.files.formulas import GAINS
from recsim_eval.offline.files.inputs import Inputs
from recsim_eval.offline.hits import Judgements
from recsim_eval.offline.spec import MetricSettings

_LARGEST_GAIN = 1e100


class Context:
    def __init__(self, inputs: Inputs, conventions: Conventions, min_relevance: float) -> None:
        self.inputs, self.conventions = inputs, conventions
        truth, train, shape = inputs.truth, inputs.train, inputs.shape
        pairs = Judgements.of_clicks(truth.user, truth.item, shape, inputs.grade)
        self.grade = pairs.gain
        relevant = self.grade >= min_relevance
        with np.errstate(over="ignore"):
            gain = GAINS[conventions.gain](self.grade, relevant)
        self._check(gain, relevant, min_relevance)
        self.answers = Judgements(pairs.user, pairs.item, gain, relevant, shape)
        self.judged: Bools = np.bincount(pairs.user, minlength=shape[0]) > 0
        nothing = np.empty(0, np.int64)
        users, items = (train.user, train.item) if train else (nothing, nothing)
        self.history = Judgements.of_clicks(users, items, shape)
        self.warm: Bools = self.history.n_relevant > 0

    def _check(self, gain: Floats, relevant: Bools, min_relevance: float) -> None:
        label, top = self.inputs.truth.label, self.grade.max()
        if gain.max() > _LARGEST_GAIN:
            raise InputError(
                f"{label} has a grade of {top:g}, too large for {self.conventions.gain} gain. "
                "Check that the right column is read as relevance."
            )
        if not relevant.any():
            raise InputError(
                f"Nothing in {label} is relevant: its highest grade is {top:g}, and "
                f"--min-relevance is {min_relevance:g}. Lower that, or name the grades with "
                "--column relevance=HEADER."
            )

    @cached_property
    def text_order(self) -> Ints:
        """Each item's place when ids are sorted as text, byte by byte."""
        ids = pa.array(self.inputs.item_ids, pa.large_string())
        return np.asarray(pc.rank(ids)).astype(np.int64)

    @cached_property
    def catalogue(self) -> Bools:
        """The items file or, without one, every item in the training data or the truth."""
        known = np.zeros(self.answers.n_items, bool)
        if self.inputs.items:
            known[self.inputs.items.item] = True
        else:
            known[self.history.item] = known[self.answers.item] = True
        return known

    @cached_property
    def audience(self) -> Ints:
        return np.bincount(self.history.item, minlength=self.answers.n_items)

    @cached_property
    def popular_ranks(self) -> Ints:
        popular = np.lexsort((-self.text_order, -self.audience))
        seen = self.history if self.conventions.seen == "remove" else None
        return beyond.popular_ranks(self.answers, popular[self.audience[popular] > 0], seen)

    @cached_property
    def surprisal(self) -> Floats:
        return beyond.surprisal(self.audience, int(self.warm.sum()))

    @cached_property
    def correction(self) -> PopularityCorrection:
        """With the settings that a study has by default."""
        answers, settings = self.answers, MetricSettings()
        wanted = np.bincount(answers.item[answers.relevant], minlength=answers.n_items)
        return PopularityCorrection(
            answers, self.audience + wanted, settings.popularity_power, settings.strata
        )

    @cached_property
    def distance(self) -> beyond.Distance:
        """Jaccard distance between items' categories, of which `|` separates several."""
        from scipy.sparse import csr_matrix

        items = self.inputs.items
        assert items is not None
        assert items.category is not None
        names = pd.Series(items.category.astype(object), items.item).dropna()
        names = names.str.split("|").explode().str.strip()
        names = names[names != ""]
        tag, distinct = pd.factorize(names)
        entries = (np.ones(len(tag), bool), (names.index.to_numpy(), tag))
        tags = csr_matrix(entries, shape=(self.answers.n_items, len(distinct) + 1))
        count = np.diff(tags.indptr)

        def jaccard(first: Ints, second: Ints) -> Floats:
            both = tags[first.ravel()].multiply(tags[second.ravel()]).tocsr()
            shared = np.diff(both.indptr).reshape(first.shape)
            either = np.maximum(count[first] + count[second] - shared, 1)
            return np.where((count[first] > 0) & (count[second] > 0), 1 - shared / either, np.nan)

        return jaccard
