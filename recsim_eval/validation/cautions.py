"""What weakens each answer."""

import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from recsim_eval.core.notices import Notice
from recsim_eval.core.wording import listing
from recsim_eval.validation.agreement import true_spread
from recsim_eval.validation.history import PastTests
from recsim_eval.validation.judgement import Judged
from recsim_eval.validation.sentences import change

_MOSTLY = 0.8
_LEANS = 2  # times the model's standard error of the slope
_SOUNDS_BAD = re.compile(
    r"(?<![a-z])(r?mse|mae|(log)?loss|churn|bounces?|latency|unsubscribes?|perplexity)(?![a-z])"
)


def cautions(
    past: PastTests, judged: Sequence[Judged], asked: Mapping[str, list[float]]
) -> list[list[Notice]]:
    """For each pair. A warning that several metrics earn is one sentence, which names them all."""
    selected = list(dict.fromkeys(pair.metric for pair in judged if _mostly_gains(pair)))
    selection = Notice(
        "selection",
        f"Most tested treatments had gained on {listing(selected)}. When only offline winners get "
        "tested, the narrow range hides a correlation, and nothing here shows how offline losers "
        "would have done. Test a few of those. (If these are scores, give differences from the "
        "control instead.)",
    )
    return [
        [
            *past.notices,
            *_of_columns(past, pair),
            *[selection] * (pair.metric in selected),
            *_of_fit(past, pair),
            *_of_deltas(past, pair.metric, asked.get(pair.metric, [])),
        ]
        for pair in judged
    ]


def _mostly_gains(pair: Judged) -> bool:
    return pair.line is not None and bool(np.mean(pair.sample.gain >= 0) >= _MOSTLY)


def _of_columns(past: PastTests, pair: Judged) -> Iterator[Notice]:
    lifts = past.online[pair.outcome]
    for name, column in ((pair.metric, past.offline[pair.metric]), (pair.outcome, lifts)):
        yield from column.notices
        if column.direction > 0 and _SOUNDS_BAD.search(name.lower()):
            yield Notice(
                "direction",
                f"A rise in {name} was counted as a gain. If a fall is, use --lower-is-better.",
            )
    if lifts.errors is None:
        yield Notice(
            "no_errors",
            f"No standard errors were given for {pair.outcome}, so its lifts were taken as exact. "
            "Their noise then makes correlations too weak, and prediction intervals too wide. Add "
            "--se, --interval or --p-value.",
        )


def _of_fit(past: PastTests, pair: Judged) -> Iterator[Notice]:
    sample, both = pair.sample, f"{pair.metric} against {pair.outcome}"
    if pair.line is None:
        yield Notice("cannot_judge", f"Cannot judge {both}: {sample.flaw()}.")
        return
    if true_spread(sample).low == 0:
        yield Notice(
            "mostly_noise",
            f"The lifts in {pair.outcome} differ by little more than their noise would make them. "
            "Even a perfect metric could hardly be seen to predict them.",
        )
    moves = np.abs(pair.line.slopes_without - np.median(pair.line.slopes_without))
    if pair.line.widening > _LEANS and moves.max() ** 2 > (moves**2).sum() / 2:
        place = past.places[sample.rows[np.argmax(sample.test == moves.argmax())]]
        yield Notice(
            "one_test_drives",
            f"{place}: this one test decides the slope of {both}, so the intervals were widened. "
            "Check its numbers.",
        )


def _of_deltas(past: PastTests, metric: str, deltas: list[float]) -> Iterator[Notice]:
    column = past.offline[metric]
    seen = column.values[~np.isnan(column.values)]
    for delta in deltas:
        if len(seen) and not seen.min() <= delta <= seen.max():
            new, least, most = (change(x, column.percent) for x in (delta, seen.min(), seen.max()))
            yield Notice(
                "extrapolation",
                f"{metric} has only been tested from {least} to {most}. The prediction at {new} "
                "assumes that the line goes on straight.",
            )
