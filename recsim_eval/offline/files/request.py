"""Which metrics are asked for, at which list lengths."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import inf
from numbers import Integral
from typing import Any

from recsim_eval.core.errors import InputError, suggest
from recsim_eval.core.plugins import Plugin
from recsim_eval.offline.accuracy import ACCURACY
from recsim_eval.offline.custom import CustomMetric, UserMetric
from recsim_eval.offline.debiased import STRATIFIED, WEIGHTED
from recsim_eval.offline.files.inputs import Inputs
from recsim_eval.offline.spec import check_metric_name

MAX_K = 10_000
MAX_CUTOFFS = 50
MAX_DIVERSITY_K = 100
_NEEDS = {
    **dict.fromkeys(ACCURACY, ""),
    **dict.fromkeys([*WEIGHTED, *STRATIFIED, "serendipity", "novelty"], "--train"),
    **dict.fromkeys(["coverage", "gini"], "--items or --train"),
    "diversity": "a category column in --items",
    **dict.fromkeys(["rmse", "mae"], "a prediction column, and ratings in the truth"),
}


@dataclass(frozen=True)
class Request:
    cutoffs: tuple[float, ...]  # ascending; infinite for the whole list
    names: tuple[str, ...]
    custom: dict[str, CustomMetric]

    def cutoffs_of(self, name: str) -> list[float]:
        """Only accuracy is measured over whole lists."""
        deepest = inf if name in ACCURACY else MAX_DIVERSITY_K if name == "diversity" else MAX_K
        return [k for k in self.cutoffs if k <= deepest]


def label(name: str, k: float) -> str:
    """The name of a metric at a cutoff.

    >>> label("map", 10), label("map", inf)
    ('map@10', 'map')
    """
    return name if k == inf else f"{name}@{k}"


def parse_cutoffs(k: object) -> tuple[float, ...]:
    given: list[Any] = list(k) if isinstance(k, Iterable) and not isinstance(k, str) else [k]
    for one in given:
        whole = isinstance(one, Integral) and not isinstance(one, bool)
        if not (1 <= int(one) <= MAX_K if whole else one == "all"):
            raise InputError(
                f'k must be a whole number from 1 to {MAX_K:,}, or "all", not {one!r}.'
            )
    cutoffs = sorted({inf if one == "all" else int(one) for one in given})
    if not 1 <= len(cutoffs) <= MAX_CUTOFFS:
        raise InputError(f"Give from 1 to {MAX_CUTOFFS} values of k, not {len(cutoffs)}.")
    return tuple(cutoffs)


def load_custom(custom: Mapping[str, UserMetric | type]) -> dict[str, CustomMetric]:
    loaded = {}
    for name, metric in custom.items():
        try:
            check_metric_name(name)
        except ValueError as error:
            raise InputError(f"{error}.") from None
        built = Plugin(target=metric).build() if isinstance(metric, type) else metric
        loaded[name] = CustomMetric(name, built)
    return loaded


def parse_names(only: str | Iterable[str] | None, custom: Iterable[str]) -> list[str] | None:
    if only is None:
        return None
    names, known = [only] if isinstance(only, str) else list(only), [*_NEEDS, *custom]
    for name in names:
        if name not in known:
            raise InputError(f'"{name}" is not a metric. {suggest(str(name), known)}')
    return names


def build_request(
    cutoffs: tuple[float, ...],
    only: list[str] | None,
    custom: dict[str, CustomMetric],
    inputs: Inputs,
) -> Request:
    """Every metric that these inputs allow, or those named, which the inputs must then allow."""
    predicts = any(run.prediction is not None for run in inputs.runs.values())
    available = {
        "": True,
        _NEEDS["novelty"]: inputs.train is not None,
        _NEEDS["coverage"]: inputs.train is not None or inputs.items is not None,
        _NEEDS["diversity"]: inputs.items is not None and inputs.items.category is not None,
        _NEEDS["rmse"]: predicts and inputs.grade is not None,
    }
    possible = [name for name, need in _NEEDS.items() if available[need]]
    request = Request(cutoffs, (*dict.fromkeys([*(only or possible), *custom]),), custom)
    for name in [*(only or ()), *custom]:
        if name not in (*possible, *custom):
            raise InputError(f"{name} needs {_NEEDS[name]}.")
        if name not in ("rmse", "mae") and not request.cutoffs_of(name):
            most = MAX_DIVERSITY_K if name == "diversity" else MAX_K
            raise InputError(f"{name} needs a k of at most {most:,}.")
    return request
