"""Each lift's standard error, from whichever measure of its noise the sheet has."""

import numpy as np
from scipy.special import ndtri

from recsim_eval.core.arrays import Floats
from recsim_eval.core.errors import InputError
from recsim_eval.core.estimate import Z_95
from recsim_eval.core.notices import warn
from recsim_eval.validation.cells import Numbers, Typed

# The median of |lift| / error is 0.67 under pure noise. This range spans a factor of 100, so of two
# readings of a percent sign only one falls in it.
_LIKELY_Z = (0.15, 15)
_WELL_KNOWN = 4  # the most that rounding may leave between the largest error and the smallest


def from_standard_errors(lifts: Numbers, column: Typed) -> Floats:
    column.warn(
        "plus_minus",
        column.has("±"),
        ". The number after ± was read as a standard error. If it is the margin of a 95% interval, "
        "use --interval.",
    )
    return _from_margins(lifts, column, 1)


def from_interval(lifts: Numbers, low: Typed, high: Typed | None = None) -> Floats:
    """A 95% interval: in two columns, or in one as `[low, high]` or as `±margin`."""
    if high is None and low.has("±").any():
        return _from_margins(lifts, low, Z_95)
    ends = low.ends() if high is None else (low.numbers(), high.numbers())
    low.refuse(ends[0].values >= ends[1].values, ", but must be below the interval's high end.")
    least, most = (end.values for end in ends)

    def outside(scale: float) -> Floats:
        return np.asarray(np.abs(lifts.values / scale - (least + most) / 2) > 0.75 * (most - least))

    scale = min(_scales(lifts, ends[0]), key=lambda scale: outside(scale).sum())
    problem = ", but the lift lies outside this interval. Give both in the same units."
    low.refuse(outside(scale) > 0, problem)
    _tell_scale(low, scale)
    return _filled(lifts, low, scale * (most - least) / (2 * Z_95))


def from_p_values(lifts: Numbers, column: Typed) -> Floats:
    """The error is |lift| / z, for a two-sided p-value.

    A bound, or rounding near a lift of 0 or a p-value of 1, leaves only a range for it. Such a row
    gets the typical error, moved into its range.
    """
    p, below, above = column.p_values()
    size, rounding = np.abs(lifts.values), _rounding(p[~below & ~above])
    # 0.000 is a bound too, and a p-value too small for a float is no less than the smallest.
    least_p = np.where(below, 0, np.where(above, p, np.maximum(p - rounding, 0)))
    most_p = np.where(above, 1, np.where(below, p, np.minimum(p + rounding, 1)))
    with np.errstate(divide="ignore", invalid="ignore"):
        least = np.maximum(size - _rounding(size), 0) / np.abs(ndtri(least_p / 2))
        most = (size + _rounding(size)) / np.abs(ndtri(np.maximum(most_p, 1e-300) / 2))
        errors = size / np.abs(ndtri(p / 2))
        exact = (most < _WELL_KNOWN * least) | ((p > 0) & (p < 0.5) & (size > 0) & ~below & ~above)
    vague = ~exact & ~np.isnan(p + size)
    if vague.any():
        typical = np.median(errors[exact]) if exact.any() else _best_fit(least[vague], most[vague])
        errors = np.where(exact, errors, np.clip(typical, np.nan_to_num(least), most))
        remark = ", which does not fix the lift's error. The nearest to a typical one was used."
        column.warn("errors_inferred", vague, remark)
    return _filled(lifts, column, errors)


def _from_margins(lifts: Numbers, column: Typed, errors_wide: float) -> Floats:
    margins = column.margins()
    measured = np.nan_to_num(lifts.values) != 0
    bad = (margins.values < 0) | ((margins.values == 0) & measured)
    column.refuse(bad, ", but must be above 0. Give more digits, or leave it blank.")
    errors = np.where(margins.values > 0, margins.values / errors_wide, np.nan)
    z = np.abs(lifts.values / errors)[measured & ~np.isnan(errors)]
    typical = float(np.median(z)) if len(z) else 1
    least, most = _LIKELY_Z
    likely = [scale for scale in _scales(lifts, margins) if least <= typical / scale < most]
    if not likely and not least <= typical < 3 * most:
        warn(
            "odd_errors",
            f'The typical lift is {typical:.2g} times its error in "{column.header}", which is '
            "unusual. Check that both are in the same units: percent or fraction, relative or "
            "absolute.",
        )
    scale = likely[0] if likely else 1
    _tell_scale(column, scale)
    return _filled(lifts, column, scale * errors)


def _scales(lifts: Numbers, noise: Numbers) -> list[float]:
    """Where only one of the two has percent signs, the other may be in percent without them."""
    return [1] if lifts.percent == noise.percent else [1, 0.01 if lifts.percent else 100]


def _tell_scale(column: Typed, scale: float) -> None:
    if scale != 1:
        warn(
            "mixed_units",
            f'Only one of "{column.header}" and its lifts has % signs. Going by their sizes, both '
            "were read as percentages.",
        )


def _filled(lifts: Numbers, column: Typed, errors: Floats) -> Floats:
    wanted = ~np.isnan(lifts.values)
    known = wanted & (errors > 0) & np.isfinite(errors)
    if not known.any():
        raise InputError(
            f'{column.where(0)}: "{column.header}" gives no error for any lift. Fill it in, or do '
            "without it."
        )
    column.warn("errors_inferred", wanted & ~known, ". The median error was used in its place.")
    return np.where(known, errors, np.median(errors[known]))


def _rounding(values: Floats) -> float:
    """Half of the last decimal place that the column uses.

    >>> _rounding(np.array([0.5, 0.012, np.nan]))
    0.0005
    """
    known = values[~np.isnan(values)]
    exact = (d for d in range(15) if np.allclose(known.round(d), known, rtol=1e-9, atol=1e-15))
    return float(0.5 / 10 ** next(exact, 15))


def _best_fit(least: Floats, most: Floats) -> float:
    """The one error that strays least from all these ranges. NaN if they set no limit."""
    ends = np.unique([least, most])
    ends = ends[(ends > 0) & np.isfinite(ends)]
    strays = np.array([np.abs(np.log(np.clip(end, least, most) / end)).sum() for end in ends])
    return float(ends[np.isclose(strays, strays.min())].mean()) if len(ends) else np.nan
