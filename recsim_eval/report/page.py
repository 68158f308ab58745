"""Assembles `report.html`."""

import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, lru_cache, partial
from importlib.metadata import version
from itertools import product
from math import isfinite
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from recsim_eval.core.files import write_file
from recsim_eval.core.outcomes import OUTCOMES
from recsim_eval.core.wording import percent, printable
from recsim_eval.report.marks import THEME
from recsim_eval.report.parts import Chart, Choice, Content, Json, Varied
from recsim_eval.report.sections import content_of
from recsim_eval.results.contents import Contents
from recsim_eval.studies.evidence import RUNGS, no_advice
from recsim_eval.studies.findings import USABLE_CEILING

LARGEST_PAGE_BYTES = 6_000_000
_ROOMS = (1, 0.5, 0.25, 0.1, 0)
# Up to a name's punctuation, or to some way into a run of letters that is longer than any word.
_PIECES = re.compile(r".*?(?:[_:/](?=\S)|[^\s_:/]{12}(?=[^\s_:/]{7}))|.+", re.DOTALL)
_EXPORTS = "window.vegaEmbed=vegaEmbed;"
_END = "\n/* whole */\n"


class Views:
    """Marks up the parts of a page that depend on the reader's choices, for its script to swap.

    Options go by number, since names can hold anything.
    """

    def __init__(self, choices: Mapping[str, Choice]) -> None:
        self._choices = choices
        self._numbers = {
            name: {value: number for number, value in enumerate(choice.options)}
            for name, choice in choices.items()
        }
        self._seen: dict[tuple[object, str], int] = {}
        self.forms: list[str] = []  # the HTML that varied parts can take, each once
        self.varied: list[Json] = []  # for each part, its form under every mix of its choices

    def when(self, wanted: Mapping[str, str | Sequence[str]]) -> Markup:
        """Attributes that show an element only while each choice has one of these values."""
        pairs, shown = [], True
        for name, one_or_more in wanted.items():
            values = [one_or_more] if isinstance(one_or_more, str) else one_or_more
            shown &= self._choices[name].default in values
            numbers = (str(self._numbers[name].get(value, -1)) for value in values)
            pairs.append(f"{name}:{','.join(numbers)}")
        attribute = Markup(' data-when="{}"').format(" ".join(pairs)) if pairs else Markup()
        return attribute if shown else attribute + Markup(" hidden")

    def opening(self, part: Any) -> Any:
        """The part as the page opens."""
        if not isinstance(part, Varied):
            return part
        return part.make(*(self._choices[name].default for name in part.by))

    def draw(self, part: Any, macro: Callable[..., str]) -> str:
        """The part's opening HTML, which is one element. Its other forms are kept for the script.

        `macro` takes the part, and attributes for that element.
        """
        if not isinstance(part, Varied):
            return macro(part)
        mixes = product(*(self._choices[name].options for name in part.by))
        forms = [self._form(part.make(*values), macro) for values in mixes]
        self.varied.append({"by": part.by, "forms": forms})
        return macro(self.opening(part), Markup(' data-varied="{}"').format(len(self.varied) - 1))

    def _form(self, part: Any, macro: Callable[..., str]) -> int:
        key = macro, repr(part)
        if key not in self._seen:
            self._seen[key] = len(self.forms)
            self.forms.append(str(macro(part)))
        return self._seen[key]


def write_report(results: Contents, folder: Path) -> None:
    """Write or replace `report.html` in one step."""
    for room in _ROOMS:
        page = _page(results, content_of(results, room)).encode()
        if len(page) <= LARGEST_PAGE_BYTES:
            break
    write_file(folder / "report.html", page)


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("recsim_eval.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    templates.globals |= {
        "no_advice": no_advice,
        "definitions": OUTCOMES,
        "usable_ceiling": USABLE_CEILING,
    }
    templates.filters |= {"percent": percent, "thousands": "{:,}".format, "wrappable": _wrappable}
    return templates


@lru_cache(maxsize=1 << 12)
def _wrappable(text: str) -> Markup:
    """Marks where a long name may wrap, so that no ordinary word need break in the middle."""
    return Markup("<wbr>").join(_PIECES.findall(printable(text)))


def render_page(template: str, content: Content, **facts: Any) -> str:
    """A whole page, from a template that extends `base.html`."""
    views = Views(content.choices)
    page = _templates().get_template(template)
    return page.render(
        charts=content.charts,
        tables=content.tables,
        choices=content.choices,
        views=views,
        payload=partial(_payload, content, views),  # called last, when `views` has every cell
        vega=Markup(vega_script()),
        **content.facts,
        **facts,
    )


def _page(results: Contents, content: Content) -> str:
    metrics = results.tables.get("metrics")
    return render_page(
        f"{results.manifest['kind']}.html",
        content,
        summary=results.summary,
        true_or_simulated=RUNGS[results.summary["evidence"]["rung"]].true,
        config=results.config,
        manifest=results.manifest,
        all_metrics=0 if metrics is None else metrics["metric"].nunique(),
    )


def _payload(content: Content, views: Views) -> Markup:
    """The charts, for the page's script. A frame that several charts draw is stored once."""
    every = (dataset for chart in content.charts.values() for dataset in chart.datasets.values())
    frames = {id(dataset.frame): dataset.frame for dataset in every}
    position = {key: index for index, key in enumerate(frames)}

    def described(chart: Chart) -> Json:
        datasets = {
            name: dataset._asdict() | {"frame": position[id(dataset.frame)]}
            for name, dataset in chart.datasets.items()
        }
        return vars(chart) | {"datasets": datasets}

    payload = {
        "theme": THEME,
        "charts": {name: described(chart) for name, chart in content.charts.items()},
        "frames": [{name: _column(frame[name]) for name in frame} for frame in frames.values()],
        "choices": {
            name: {"options": list(c.options.items()), "default": c.default, "follows": c.follows}
            for name, c in content.choices.items()
        },
        "varied": views.varied,
        "forms": views.forms,
    }
    text = json.dumps(payload, separators=(",", ":"), allow_nan=False)
    # These two are all that can end a script element, or keep it from ending.
    return Markup(text.replace("</", "<\\/").replace("<!", "\\u003c!"))


def _column(values: "pd.Series[Any]") -> Json:
    """Numbers to six figures, and each text once."""
    if values.dtype.kind == "f":
        return {"values": [float(f"{x:.6g}") if isfinite(x) else None for x in values.tolist()]}
    if values.dtype.kind in "biu":
        return {"values": values.tolist()}
    codes, levels = pd.factorize(values)
    return {"values": codes.tolist(), "levels": levels.tolist()}


@cache
def vega_script() -> str:
    """The JavaScript of Vega and Vega-Lite, so that the page needs no network.

    Bundling takes seconds, so the result is kept in the user's cache folder when it can be.
    """
    with suppress(OSError, RuntimeError, UnicodeError):
        if (kept := _cache_file().read_bytes().decode()).endswith(_END):
            return kept
    import vl_convert

    script = vl_convert.javascript_bundle(_EXPORTS).replace("</script", "<\\/script") + _END
    with suppress(OSError, RuntimeError):
        write_file(_cache_file(), script)
    return script


def _cache_file() -> Path:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return folder / "recsim-eval" / f"vega-{version('vl-convert-python')}.js"
