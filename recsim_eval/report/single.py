"""One chart by itself, for a notebook or a paper."""

import json
import textwrap
from collections.abc import Mapping
from typing import Any

import altair

from recsim_eval.core.errors import InputError, suggest
from recsim_eval.report.marks import THEME
from recsim_eval.report.parts import WORD, Chart, Content, Dataset, Json

_WIDTH = 520
_CAPTION_LENGTH = 96


def single_chart(content: Content, name: str, wanted: Mapping[str, Any]) -> altair.LayerChart:
    """`wanted` maps arguments, and the keys of a sweep, to their values. None is the default."""
    if name not in content.charts:
        raise InputError(f'This result has no chart "{name}". {suggest(str(name), content.charts)}')
    chart = content.charts[name]
    chosen = _chosen(content, name, {k: v for k, v in wanted.items() if v is not None})
    words = {choice: content.choices[choice].options[value] for choice, value in chosen.items()}
    rows = {key: _rows(dataset, chosen) for key, dataset in chart.datasets.items()}
    if not all(rows[key] or dataset.optional for key, dataset in chart.datasets.items()):
        raise InputError(_fill_words(chart.empty, words))
    spec = _fill_words(chart.spec, words) | {"title": _title(chart, words), "width": _WIDTH}
    drawn = altair.LayerChart.from_dict(spec | {"config": THEME})
    drawn.datasets = rows  # Altair would check each row against its schema
    return drawn


def _chosen(content: Content, name: str, wanted: Mapping[str, Any]) -> dict[str, str]:
    datasets = content.charts[name].datasets.values()
    used = [choice for dataset in datasets for choice in dataset.where.values()]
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


def _rows(dataset: Dataset, chosen: Mapping[str, str]) -> list[Json]:
    frame = dataset.frame
    for column, choice in dataset.where.items():
        frame = frame[frame[column] == chosen[choice]]
    rows: list[Json] = json.loads(frame.to_json(orient="records", double_precision=15))
    return rows


def _title(chart: Chart, words: Mapping[str, str]) -> Json:
    caption = textwrap.wrap(_fill_words(chart.caption, words), _CAPTION_LENGTH)
    return {"text": _fill_words(chart.title, words), "subtitle": caption}


def _fill_words(value: Any, words: Mapping[str, str]) -> Any:
    """Replace each `word` in plain data.

    >>> from recsim_eval.report.parts import word
    >>> _fill_words({"title": [f"True {word('outcome')}"]}, {"outcome": "CTR"})
    {'title': ['True CTR']}
    """
    if isinstance(value, dict):
        return {key: _fill_words(inner, words) for key, inner in value.items()}
    if isinstance(value, list):
        return [_fill_words(inner, words) for inner in value]
    return WORD.sub(lambda found: words[found[1]], value) if isinstance(value, str) else value
