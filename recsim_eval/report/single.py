"""One chart by itself, for a notebook or a paper."""

import json
import textwrap
from collections.abc import Mapping
from typing import Any

import altair

from recsim_eval.core.errors import InputError, suggest
from recsim_eval.report.marks import THEME
from recsim_eval.report.parts import Chart, Content, Feed, Json, fill_words

_WIDTH = 520
_CAPTION_LENGTH = 96


def single_chart(content: Content, name: str, wanted: Mapping[str, Any]) -> altair.LayerChart:
    """`wanted` maps arguments, and the keys of a sweep, to their values. None is the default."""
    if name not in content.charts:
        raise InputError(f'This result has no chart "{name}". {suggest(str(name), content.charts)}')
    chart = content.charts[name]
    chosen = _chosen(content, name, {k: v for k, v in wanted.items() if v is not None})
    words = {choice: content.choices[choice].options[value] for choice, value in chosen.items()}
    datasets = {key: _rows(feed, chosen) for key, feed in chart.feeds.items()}
    if not all(datasets[key] or feed.optional for key, feed in chart.feeds.items()):
        raise InputError(fill_words(chart.empty, words))
    spec = fill_words(chart.spec, words) | {"title": _title(chart, words), "width": _WIDTH}
    drawn = altair.LayerChart.from_dict(spec | {"config": THEME})
    drawn.datasets = datasets  # Altair would check each row against its schema
    return drawn


def _chosen(content: Content, name: str, wanted: Mapping[str, Any]) -> dict[str, str]:
    used = [
        choice for feed in content.charts[name].feeds.values() for choice in feed.where.values()
    ]
    arguments = {content.choices[key].argument or key: key for key in used}
    chosen = {key: choice.default for key, choice in content.choices.items()}
    for argument, value in wanted.items():
        if argument not in arguments:
            takes = ", ".join(arguments) or "no options"
            raise InputError(f'The chart "{name}" has no "{argument}" to set. It takes {takes}.')
        choice = content.choices[arguments[argument]]
        text = next((key for key, meant in choice.meanings.items() if meant == value), str(value))
        if text not in choice.options:
            hint = suggest(text, choice.options)
            raise InputError(f'The chart "{name}" has no {argument} "{text}". {hint}')
        chosen[arguments[argument]] = text
    return chosen


def _rows(feed: Feed, chosen: Mapping[str, str]) -> list[Json]:
    frame = feed.frame
    for column, choice in feed.where.items():
        frame = frame[frame[column] == chosen[choice]]
    rows: list[Json] = json.loads(frame.to_json(orient="records", double_precision=15))
    return rows


def _title(chart: Chart, words: Mapping[str, str]) -> Json:
    caption = textwrap.wrap(fill_words(chart.caption, words), _CAPTION_LENGTH)
    return {"text": fill_words(chart.title, words), "subtitle": caption}
