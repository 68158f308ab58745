"""Pieces of Vega-Lite that the charts share."""

from collections.abc import Mapping, Sequence
from typing import Literal

import pandas as pd

from recsim_eval.report.parts import Json, Style

INK, GREY, BLUE, ORANGE = "#1C2430", "#7A8494", "#0072B2", "#D55E00"
THEME: Json = {
    "font": "Helvetica, Arial, 'Liberation Sans', sans-serif",
    "background": "white",
    # The reader's font may be wider than the one that Vega measured.
    "padding": {"left": 10, "top": 8, "right": 20, "bottom": 8},
    "view": {"stroke": None},
    "title": {
        "anchor": "start",
        "fontSize": 14,
        "color": INK,
        "subtitleColor": "#566070",
        "offset": 12,
    },
    "axis": {
        "labelFontSize": 11,
        "labelColor": "#3C4656",
        "labelLimit": 220,
        "titleFontSize": 12,
        "titleFontWeight": "normal",
        "titleColor": INK,
        "titlePadding": 8,
        "gridColor": "#ECEFF3",
        "domainColor": "#C5CCD6",
        "tickColor": "#C5CCD6",
    },
    "axisQuantitative": {"tickCount": 5, "labelSeparation": 6},
    "legend": {"labelFontSize": 11, "labelLimit": 260, "symbolLimit": 200, "symbolOpacity": 1},
}
CUT_OFF = "An interval that reaches the chart's edge may go on; its dot gives both ends."
_IN_FOCUS = "!focus || datum.label === focus"
FADE: Json = {"condition": {"test": _IN_FOCUS, "value": 1}, "value": 0.12}


def layers(data: str, height: int | Json, *parts: Json, transform: Sequence[Json] = ()) -> Json:
    """A whole chart. The page sets `focus` to the candidate that the reader points at."""
    return {
        "data": {"name": data},
        "params": [{"name": "focus", "value": ""}],
        "transform": list(transform),
        "height": height,
        "layer": list(parts),
    }


def layer(mark: Json, **encoding: Json | list[Json]) -> Json:
    return {"mark": mark, "encoding": encoding}


def dot(size: int, **looks: object) -> Json:
    return {"type": "point", "filled": True, "size": size, **looks}


def amount(field: str, title: str, form: str = "~r", zero: bool = False) -> Json:
    axis, scale = {"format": form}, {"zero": zero}
    return {"field": field, "type": "quantitative", "title": title, "axis": axis, "scale": scale}


def steps(field: str, title: str) -> Json:
    """An axis of whole numbers, such as days."""
    axis = {"format": "d", "tickMinStep": 1, "tickCount": 7, "grid": False}
    return amount(field, title) | {
        "axis": axis,
        "scale": {"zero": False, "nice": False, "padding": 8},
    }


def rows(field: str = "label") -> Json:
    """An axis with a row for each name, in the order of the field `place`."""
    axis = {"ticks": False, "domain": False, "labelPadding": 8}
    sort = {"field": "place", "op": "min"}
    return {"field": field, "type": "nominal", "title": None, "axis": axis, "sort": sort}


def tips(names: Mapping[str, str], title: str, form: str) -> list[Json]:
    """A tooltip: some fields as they are, then the value and its interval."""
    numbers = {"value": title, "low": "95% low", "high": "95% high"}
    return [{"field": field, "title": name} for field, name in names.items()] + [
        {"field": field, "type": "quantitative", "title": name, "format": form}
        for field, name in numbers.items()
    ]


def by_candidate(styles: Mapping[str, Style], channel: str, legend: bool = True) -> Json:
    """Their colours or their symbols."""
    looks = styles.values()
    scale = {
        "domain": [style.label for style in looks],
        "range": [style.colour if channel == "color" else style.symbol for style in looks],
    }
    shown = {"title": None, "columns": 1 + len(styles) // 21} if legend else None
    return {"field": "label", "type": "nominal", "scale": scale, "legend": shown}


def by_series(colours: Mapping[str, str]) -> Json:
    return {
        "field": "series",
        "type": "nominal",
        "scale": {"domain": list(colours), "range": list(colours.values())},
        "legend": {"title": None, "orient": "bottom", "direction": "vertical"},
    }


def zero_line(channel: str) -> Json:
    """Drawn once, whatever the number of rows."""
    line = {"mark": {"type": "rule", "color": GREY}, "encoding": {channel: {"datum": 0}}}
    return line | {"data": {"values": [{}]}}


def within_reach(frame: pd.DataFrame, views: Sequence[str]) -> pd.DataFrame:
    """Adds `near` and `far`: each interval, cut so that one vast bound cannot flatten its chart.

    A chart shows the rows that share their `views`. Beyond 0 and its estimates, it has room for
    as much again, or for its usual interval if that is wider.
    """

    def by_view(values: pd.Series, how: Literal["min", "max", "median"]) -> pd.Series:
        return values.groupby([frame[key] for key in views]).transform(how)

    least = by_view(frame["value"], "min").clip(upper=0)
    most = by_view(frame["value"], "max").clip(lower=0)
    usual = by_view(frame["value"] - frame["low"], "median")  # the lower side is never vast
    room = (most - least).clip(lower=2 * usual)
    return frame.assign(
        near=frame["low"].clip(lower=least - room), far=frame["high"].clip(upper=most + room)
    )


def cut_off(interval: Json) -> None:
    """Draw a whisker or a band from `near` to `far`, where the chart then ends."""
    encoding = interval["encoding"]
    axis = "x" if "x2" in encoding else "y"
    scale = encoding[axis]["scale"]
    scale["nice"] = False  # the chart's other layers share this
    encoding |= {axis: encoding[axis] | {"field": "near"}, f"{axis}2": {"field": "far"}}


def dots_and_whiskers(x: Json, y: Json, colour: Json, tooltip: list[Json]) -> list[Json]:
    """A row for each estimate: `value` between `low` and `high`."""
    whisker = {"type": "rule", "strokeWidth": 2, "opacity": 0.55}
    point = dot(70, opacity=1)
    return [
        layer(whisker, x=x | {"field": "low"}, x2={"field": "high"}, y=y, color=colour),
        layer(point, x=x, y=y, color=colour, tooltip=tooltip),
    ]


def hollow_if(field: str, dots: Json) -> None:
    """Take the filling out of those dots for which `field` is true."""
    filling = {"condition": {"test": f"datum.{field}", "value": 0}, "value": 1}
    dots["encoding"] |= {"stroke": dots["encoding"]["color"], "fillOpacity": filling}
    dots["mark"]["strokeWidth"] = 1.5


def paired(x: Json, paints: Mapping[str, Json], form: str) -> list[Json]:
    """Two estimates in each candidate's row, told apart by `series`. A diamond is drawn in ink."""
    symbols = {name: "circle" if "field" in paint else "diamond" for name, paint in paints.items()}
    shape = by_series(symbols)
    shape["legend"] |= {"symbolFillColor": GREY}
    tooltip = tips({"label": "Candidate", "series": "Source"}, "Value", form)
    parts = []
    for (series, paint), offset in zip(paints.items(), (-5, 5), strict=True):
        whisker, point = dots_and_whiskers(x, rows(), paint, tooltip)
        point["encoding"]["shape"] = shape
        hollow_if("rough", point)
        for part in (whisker, point):
            part["mark"]["yOffset"] = offset
            part["encoding"]["opacity"] = FADE
            parts.append(part | {"transform": [{"filter": {"field": "series", "equal": series}}]})
    return parts


def in_words(text: str, y: Json) -> Json:
    """Say why a row has no `value`, beside the line at zero."""
    side = "scale('x', 0) > range('x')[1] / 2"
    mark = {"type": "text", "text": text, "color": GREY, "fontSize": 11, "fontStyle": "italic"}
    mark |= {"align": {"expr": f"{side} ? 'right' : 'left'"}, "dx": {"expr": f"{side} ? -6 : 6"}}
    return layer(mark, x={"datum": 0}, y=y) | {"transform": [{"filter": "!isValid(datum.value)"}]}


def line_and_band(x: Json, y: Json, colour: Json, tooltip: list[Json]) -> list[Json]:
    """A curve of `value`, with a band from `low` to `high`."""
    band = {"type": "area", "opacity": 0.13}
    point = dot(34, opacity=1)
    return [
        layer(band, x=x, y=y | {"field": "low"}, y2={"field": "high"}, color=colour),
        layer({"type": "line", "strokeWidth": 2}, x=x, y=y, color=colour),
        layer(point, x=x, y=y, color=colour, tooltip=tooltip),
    ]


def one_curve(x: Json, title: str, height: int = 200) -> Json:
    """The data set `rows`, as one line in its band."""
    y = amount("value", title, ".1~%", zero=True)
    tooltip = tips({x["field"]: x["title"]}, title, ".2%")
    return layers("rows", height, *line_and_band(x, y, {"value": BLUE}, tooltip))


def scatter(styles: Mapping[str, Style], x_title: str, y_title: str, height: int) -> Json:
    """Each candidate's row in the data set `x` against its row in `y`, with both intervals."""
    x, y = amount("value", x_title), amount("y", y_title)
    for axis in (x, y):
        axis["scale"] |= {"padding": 12, "nice": False}
    colour, shape = by_candidate(styles, "color"), by_candidate(styles, "shape")
    tooltip = [
        {"field": "label", "title": "Candidate"},
        {"field": "value", "type": "quantitative", "title": "Across", "format": ".4~r"},
        {"field": "y", "type": "quantitative", "title": "Up", "format": ".4~r"},
    ]
    whisker = {"type": "rule", "strokeWidth": 1.3, "strokeOpacity": 0.45}
    point = dot(130, stroke="white", strokeWidth=0.8)
    faded = {"color": colour, "opacity": FADE}
    return layers(
        "x",
        height,
        layer(whisker, x=x | {"field": "low"}, x2={"field": "high"}, y=y, **faded),
        layer(whisker, x=x, y=y | {"field": "y_low"}, y2={"field": "y_high"}, **faded),
        layer(point, x=x, y=y, shape=shape, tooltip=tooltip, **faded),
        transform=joined("y", {"value": "y", "low": "y_low", "high": "y_high"}),
    )


def joined(data: str, fields: Mapping[str, str]) -> list[Json]:
    """Bring in fields of the same candidate's row in another data set, under new names."""
    source = {"data": {"name": data}, "key": "label", "fields": list(fields)}
    names = list(fields.values())
    return [
        {"lookup": "label", "from": source, "as": names},
        {"filter": f"isValid(datum.{names[0]})"},
    ]
