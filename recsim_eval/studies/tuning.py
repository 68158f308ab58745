"""Settles each `tuned` recommender, by a study of its grid inside the training period."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from recsim_eval.config.offline import OfflineSpec
from recsim_eval.core.errors import InputError
from recsim_eval.core.notices import warn
from recsim_eval.recommenders.base import Recommender
from recsim_eval.recommenders.spec import Tuned

if TYPE_CHECKING:
    from recsim_eval.studies.scoring import OfflineStudy


@dataclass
class Tuner:
    """`open_study` starts a study of the training period alone, which splits it once more."""

    settings: OfflineSpec
    open_study: Callable[[OfflineSpec], OfflineStudy]

    def settle(self, spec: Recommender) -> tuple[Recommender, list[dict[str, Any]]]:
        """The spec with the chosen settings in place of each `tuned`, and all that was tried."""
        tried: list[dict[str, Any]] = []
        if isinstance(spec, Tuned):
            chosen, tried = self._choose(spec)
            spec, within = self.settle(chosen)
            return spec, tried + within
        for key, inner in spec.wrapped().items():
            settled, within = self.settle(inner)
            spec, tried = spec.model_copy(update={key: settled}), tried + within
        return spec, tried

    def _choose(self, spec: Tuned) -> tuple[Recommender, list[dict[str, Any]]]:
        variants = spec.variants()
        labels = [json.dumps(variant.settings, ensure_ascii=False) for variant in variants]
        try:
            study = self.open_study(self.settings.narrowed_to(spec.by))
            for label, variant in zip(labels, variants, strict=True):
                study.fit(label, variant.spec)
            for label, variant in zip(labels, variants, strict=True):
                study.add(label, variant.spec)
        except InputError as error:
            raise InputError(f"while tuning: {error}") from error.__cause__
        scores = {row["candidate"]: row for row in study.scores if row["metric"] == spec.by}
        values = np.array([scores.get(label, {}).get("value", np.nan) for label in labels])
        if np.isnan(values).all():
            raise InputError(
                f'The validation split gives no "{spec.by}" for any of the grid, so there is '
                "nothing to choose by. Use another `by`, or a longer log."
            )
        best = int(np.nanargmin(values * (1 if study.scoreboard.lower_is_better(spec.by) else -1)))
        if len(values) > 1 and np.all(values == values[0]):
            warn(
                "tuning_tied",
                f"Every setting of {spec.base.kind}'s grid has the same {spec.by}, so the first "
                "was taken.",
            )
        return variants[best].spec, [
            {"settings": label, "by": spec.by}
            | {key: scores.get(label, {}).get(key, np.nan) for key in ("value", "low", "high")}
            | {"chosen": index == best}
            for index, label in enumerate(labels)
        ]
