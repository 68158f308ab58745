"""The public `metrics` function, and which metrics it is asked for."""

from collections.abc import Iterable, Mapping, Sequence
from math import inf, isfinite
from numbers import Integral, Real
from typing import Literal

from recsim_eval.core.errors import InputError, suggest
from recsim_eval.core.log import Log
from recsim_eval.core.notices import kept_for_the_result, warn
from recsim_eval.core.plugins import Plugin
from recsim_eval.offline import conventions as options
from recsim_eval.offline.api.inputs import MetricFiles, Scoring, read_inputs
from recsim_eval.offline.api.lists import as_system, rank_rows
from recsim_eval.offline.api.result import MetricsResult, collect, count_cases
from recsim_eval.offline.conventions import CHECKS
from recsim_eval.offline.registry import METRICS, CustomMetric, Need, OfflineMetric, UserMetric
from recsim_eval.offline.scorecard import MetricAtK, Scorecard, at_cutoffs
from recsim_eval.offline.spec import check_metric_name
from recsim_eval.readers.options import as_list, as_names
from recsim_eval.readers.table import Source
from recsim_eval.results.folder import paths_in
from recsim_eval.results.verdict import check_overruled

MAX_K = 10_000
MAX_CUTOFFS = 50


def metrics(
    recs: Source | Mapping[str, Source],
    truth: Source | Log,
    *,
    k: int | Literal["all"] | Iterable[int | Literal["all"]] = (5, 10),
    min_relevance: float = 1,
    train: Source | Log | None = None,
    items: Source | None = None,
    columns: Mapping[str, str] | None = None,
    only: str | Iterable[str] | None = None,
    custom: Mapping[str, UserMetric | type] | None = None,
    order_by: options.OrderBy = "auto",
    ties: options.Ties = "id",
    gain: options.Gain = "linear",
    discount: options.Discount = "log2",
    ideal: options.Ideal = "truth",
    precision_denominator: options.PrecisionDenominator = "k",
    recall_denominator: options.RecallDenominator = "relevant",
    map_denominator: options.MapDenominator = "relevant",
    no_list: options.Absent = "zero",
    no_relevant: options.Absent = "zero",
    seen: options.Seen = "remove",
    overrule: str | Iterable[str] = (),
) -> MetricsResult:
    """Score recommendations against what users wanted, by default as `trec_eval -c` does.

    Args:
        recs: a file or DataFrame of `user, item` with `score` or `rank`, or several by name.
            A column such as `system` or `algorithm` tells several systems in one table apart,
            and one such as `impression_id` a user's several lists.
        truth: `user, item`, and optionally a grade: `relevance`, `rating` or `click`.
        k: list lengths to score at. "all" is the whole list.
        min_relevance: the lowest grade that binary metrics count as relevant.
        train: `user, item` that the systems learnt from. It takes seen items out of the lists,
            tells cold users from warm, and gives popularity.
        items: the catalogue: `item`, and optionally `category`.
        columns: role -> header, for columns whose names are not recognised.
        only: the metrics to compute, such as `["ndcg", "recall"]`. By default, all possible.
        custom: your own metrics by name, each `metric(recommended, relevant, k) -> float`.
        order_by: what orders a list. "auto" is the score if there is one, else the rank.
        ties: break by descending id text, average over all orders, or keep row order.
        gain: NDCG's gain: the grade, 2 ** grade - 1, or 1 for a relevant item.
        discount: DCG divides by log2(rank + 1) or, "clipped", by log2(max(rank, 2)).
        ideal: NDCG's ideal list: the user's own best items, or k hits.
        precision_denominator: k, min(k, relevant items), or the items listed in the top k.
        recall_denominator: relevant items, or min(k, relevant items).
        map_denominator: relevant items, min(k, relevant items), or k.
        no_list: whether a user with no list scores 0 or is left out.
        no_relevant: the same for a user with no relevant item.
        seen: whether a user's training items are taken out of their list.
        overrule: the validity checks, by name, whose failure is not to withhold the verdict.

    >>> import pandas as pd
    >>> recs = pd.DataFrame({"user": [1, 1], "item": ["a", "b"], "rank": [1, 2]})
    >>> truth = pd.DataFrame({"user": [1], "item": ["b"]})
    >>> metrics(recs, truth, k=2, only="mrr").summary["value"].item()
    0.5
    """
    conventions = options.Conventions(
        order_by, ties, gain, discount, ideal, precision_denominator, recall_denominator,
        map_denominator, no_list, no_relevant, seen,
    )  # fmt: skip
    if not isinstance(min_relevance, Real) or not isfinite(min_relevance):
        raise InputError(f"--min-relevance must be a finite number, not {min_relevance!r}.")
    cutoffs, own = _cutoffs(k), _load_custom(custom or {})
    names = as_names(only)
    for name in names:
        if name not in METRICS | own:
            raise InputError(f'"{name}" is not a metric. {suggest(name, METRICS | own)}')
    overruled = check_overruled(overrule, CHECKS)
    if order_by == "score":
        overruled.append("misranked")
    scores_ratings = not names or not {"rmse", "mae"}.isdisjoint(names)
    with kept_for_the_result() as notices:
        given = _by_name(recs), truth, train, items, columns or {}
        inputs = read_inputs(*given, order_by, scores_ratings)
        wanted = _choose_metrics(cutoffs, names, own, inputs)
        context = Scoring(inputs, conventions, float(min_relevance))
    cards, counts = {}, {}
    for name, run in inputs.runs.items():
        lists = rank_rows(run, cutoffs[-1], context.holdout)
        cards[name] = Scorecard(as_system(lists, context), wanted)
        counts[name] = count_cases(lists, cards[name], context, cutoffs)
    contents = collect(cards, counts, context, notices, overruled, chosen=bool(names))
    result = MetricsResult(contents, paths_in(recs, truth, train, items))
    for notice in result.warnings:
        warn(notice.code, notice)
    return result


def _by_name(recs: Source | Mapping[str, Source]) -> Mapping[str, Source]:
    given = recs if isinstance(recs, Mapping) else {"recs": recs}
    if not given or any(isinstance(source, Mapping | list | tuple) for source in given.values()):
        raise InputError(
            "recs must be a path or a DataFrame with a row per recommendation, "
            "or a dict of those by system name."
        )
    return {str(name): source for name, source in given.items()}


def _cutoffs(k: object) -> tuple[float, ...]:
    given = as_list(k)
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


def _load_custom(custom: Mapping[str, UserMetric | type]) -> dict[str, OfflineMetric]:
    loaded = {}
    for name, metric in custom.items():
        try:
            check_metric_name(name)
        except ValueError as error:
            raise InputError(f"{error}.") from None
        built = Plugin(target=metric).build() if isinstance(metric, type) else metric
        loaded[name] = CustomMetric(name, built).record
    return loaded


def _choose_metrics(
    cutoffs: Sequence[float],
    only: list[str],
    custom: dict[str, OfflineMetric],
    inputs: MetricFiles,
) -> list[MetricAtK]:
    """Every metric that these inputs allow, or those named, which the inputs must then allow."""
    predicts = any("prediction" in run.rows.table.frame for run in inputs.runs.values())
    met = {
        None: True,
        Need.TRAINING: inputs.train is not None,
        Need.CATALOGUE: inputs.train is not None or inputs.items is not None,
        Need.CATEGORIES: inputs.items is not None and "category" in inputs.items.frame,
        Need.PREDICTIONS: predicts and inputs.grade is not None,
        Need.TIME_SPENT: inputs.time_spent is not None,
    }
    known, chosen = METRICS | custom, []
    for name in dict.fromkeys([*(only or METRICS), *custom]):
        metric, named = known[name], bool(only) or name in custom
        found = at_cutoffs([metric], [k for k in cutoffs if k <= metric.deepest])
        if named and metric.needs and not met.get(metric.needs):
            raise InputError(f"{name} needs {metric.needs.value}.")
        if named and not found:
            raise InputError(f"{name} needs a k of at most {metric.deepest:,}.")
        chosen += found if met.get(metric.needs) else []
    return chosen
