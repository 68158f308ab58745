"""Numbers as the cells of a table, and rows as tables."""

from collections.abc import Callable, Iterable, Mapping
from math import floor, isfinite, log10
from typing import Any

import pandas as pd

from recsim_eval.core.wording import span
from recsim_eval.report.parts import HtmlCell, HtmlTable, Style

Form = Callable[[float], str]
Column = Callable[[Any], HtmlCell]  # from a row, by its columns' names
Layout = Mapping[Any, Column]  # by title, which is text or a cell

TAU: Form = "{:z.2f}".format
CHANGE: Form = "{:+z.2f}".format
LIFT: Form = "{:+z,.1%}".format
SHARE: Form = "{:z,.1%}".format
RATE: Form = "{:z.0%}".format
COUNT: Form = "{:,.0f}".format
MISSING = HtmlCell("n/a", value=float("nan"))
TOO_FEW = MISSING._replace(text="too few to tell")


def four_figures(values: Iterable[float]) -> Form:
    """One number of decimals for a whole column: enough for four figures of its largest value.

    >>> four_figures([0.01234, 0.005])(0.005), four_figures([1234.56])(1234.56)
    ('0.00500', '1,235')
    """
    largest = max((abs(value) for value in values if isfinite(value)), default=0) or 1
    return f"{{:z,.{min(max(3 - floor(log10(largest)), 0), 8)}f}}".format


def number(
    form: Form, value: float | None, low: float | None = None, high: float | None = None
) -> HtmlCell:
    """A value, with its interval below it.

    >>> number(TAU, 0.5, 0.25, 0.75)[:2]
    ('0.50', '0.25 to 0.75')
    """
    if value is None or not isfinite(value):
        return MISSING
    ends = span(low, high, form)
    return HtmlCell(form(value), "" if ends == MISSING.text else ends, value)


def lift_cell(value: float, low: float, high: float, rough: bool) -> HtmlCell:
    cell = number(LIFT, value, low, high)
    return TOO_FEW if cell is MISSING else cell._replace(detail=cell.detail + ", rough" * rough)


def tau_cell(value: float | None, low: float | None, high: float | None) -> HtmlCell:
    """Blue for agreement and orange for its opposite, the deeper the stronger."""
    cell = number(TAU, value, low, high)
    if value is None or cell is MISSING:
        return cell
    return cell._replace(
        tint=f"{'#0072B2' if value > 0 else '#D55E00'}{round(110 * abs(value)):02X}"
    )


def candidate_cell(style: Style, control: bool = False) -> HtmlCell:
    flags = {"privileged": style.role == "privileged", "control": control}
    tags = tuple(tag for tag in flags if flags[tag])
    return HtmlCell(style.name, tags=tags, style=style, lit_by=f"focus:{style.label}")


def heading(*names: str) -> list[HtmlCell]:
    return [HtmlCell(name) for name in names]


def privileged(title: str, detail: str = "", only_if: bool = True) -> HtmlCell:
    return HtmlCell(title, detail, tags=("privileged",) * only_if)


def text(column: str) -> Column:
    return lambda row: HtmlCell(str(row[column]))


def figure(form: Form, *columns: str) -> Column:
    """A value, and the ends of its interval if those columns are named too."""
    return lambda row: number(form, *(row.get(column) for column in columns))


def with_ends(name: str) -> tuple[str, str, str]:
    return name, f"{name}_low", f"{name}_high"


def cells_by(frame: pd.DataFrame, key: str, form: Form) -> dict[Any, HtmlCell]:
    """The `value` of each key, between `low` and `high`."""
    columns = (frame[name].tolist() for name in (key, "value", "low", "high"))
    return {name: number(form, *figures) for name, *figures in zip(*columns, strict=True)}


def tables_of(frame: pd.DataFrame, layout: Layout, *choices: str) -> list[HtmlTable]:
    """A table for each mix of the reader's `choices`, which are also columns of the frame."""
    header = [title if isinstance(title, HtmlCell) else HtmlCell(title) for title in layout]
    views: dict[tuple[str, ...], list[list[HtmlCell]]] = {}
    for row in frame.to_dict("records"):
        view = tuple(str(row[choice]) for choice in choices)
        views.setdefault(view, []).append([cell(row) for cell in layout.values()])
    return [HtmlTable(header, views[one], dict(zip(choices, one, strict=True))) for one in views]
