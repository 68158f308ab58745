"""What the experiments share: running a config, intervals over replicates, and the page."""

import os
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

import altair as alt
import loky
import numpy as np
import pandas as pd
import vl_convert
import yaml
from scipy import stats
from threadpoolctl import threadpool_limits

import recsim_eval

T = TypeVar("T")
Overrides = Mapping[str, Any]
Figure = alt.Chart | alt.LayerChart | alt.FacetChart | alt.HConcatChart | alt.VConcatChart

START, END = "<!-- result: written by run.py -->", "<!-- end of result -->"
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7"]
CONTROL_COLOUR = "#777777"


@dataclass(frozen=True)
class Study:
    """A config file, to be run under several conditions. Tests shrink it with `overrides`."""

    path: Path
    overrides: Overrides = field(default_factory=dict)
    workers: int | None = 1

    def setting(self, key: str) -> Any:
        return self.overrides.get(key, yaml.safe_load(self.path.read_text("utf-8"))[key])

    def run(self, condition: Overrides) -> recsim_eval.Result:
        """Conditions share their seed, so replicates of the same number are paired."""
        overrides = {**self.overrides, **condition}
        return recsim_eval.run(self.path, overrides=overrides, workers=self.workers)

    def each_log(
        self, measure: Callable[[recsim_eval.Log, int], T], condition: Overrides
    ) -> list[T]:
        """`measure(log, seed)` for each replicate, on seeds that count up from the config's."""
        first = self.setting("seed")
        seeds = range(first, first + self.setting("replicates"))
        job = partial(self._measure_log, measure, condition)
        if self.workers == 1:
            return list(map(job, seeds))
        return list(loky.get_reusable_executor(self.workers).map(job, seeds))

    def _measure_log(
        self, measure: Callable[[recsim_eval.Log, int], T], condition: Overrides, seed: int
    ) -> T:
        overrides = {**self.overrides, **condition, "seed": seed}
        with threadpool_limits(1):
            return measure(recsim_eval.simulate(self.path, overrides=overrides), seed)


def offline(result: recsim_eval.Result, metric: str) -> pd.DataFrame:
    """A metric, as replicates × candidates."""
    return by_candidate(result.offline[result.offline["metric"] == metric])


def truth(result: recsim_eval.Result, outcome: str = "ctr") -> pd.DataFrame:
    """Privileged: a true outcome, as replicates × candidates."""
    rows = result.online
    return by_candidate(rows[(rows["source"] == "truth") & (rows["outcome"] == outcome)])


def by_candidate(rows: pd.DataFrame) -> pd.DataFrame:
    wide = rows.pivot(index="replicate", columns="candidate", values="value")
    return wide[rows["candidate"].unique()]


def taus(scores: pd.DataFrame, others: pd.DataFrame) -> pd.Series:
    """Kendall's tau between two orderings of the candidates, in each replicate."""
    return scores.corrwith(others, axis=1, method="kendall")


class Mean(NamedTuple):
    """A mean over replicates, with Student's interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, values: pd.Series, level: float = 0.95) -> Self:
        """An undefined replicate makes the mean undefined, and so meets no criterion."""
        sample = values.to_numpy(float)
        error = stats.sem(sample) if len(sample) > 1 else np.nan
        half = stats.t.ppf((1 + level) / 2, len(sample) - 1) * error
        mean = float(np.mean(sample))
        return cls(mean, mean - half, mean + half)

    def within(self, least: float, most: float) -> Self:
        return self._replace(low=max(self.low, least), high=min(self.high, most))

    def __format__(self, spec: str) -> str:
        if np.isnan(self.value):
            return "undefined"
        return f"{self.value:{spec}} ({self.low:{spec}} to {self.high:{spec}})".replace("-", "−")


def means(columns: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """`row, column, value, low, high`, from a frame of replicates × rows for each column."""
    return pd.DataFrame(
        {"row": row, "column": column, **Mean.of(values)._asdict()}
        for column, frame in columns.items()
        for row, values in frame.items()
    )


def table(
    corner: str,
    columns: Mapping[str, pd.DataFrame],
    *specs: str,
    bounds: Mapping[str, tuple[float, float]] | None = None,
) -> str:
    """The same means as Markdown, with one number format, or one for each column.

    The intervals of the columns named in `bounds` are cut to the values that are possible.
    """
    limits = dict.fromkeys(columns, (-np.inf, np.inf)) | dict(bounds or {})
    formats = specs * len(columns) if len(specs) == 1 else specs
    rows = {
        row: [
            format(Mean.of(frame[row]).within(*limits[name]), spec)
            for (name, frame), spec in zip(columns.items(), formats, strict=True)
        ]
        for row in next(iter(columns.values()))
    }
    return markdown(pd.DataFrame.from_dict(rows, "index", columns=list(columns)), corner)


def colour(names: Sequence[str]) -> alt.Color:
    """By `column`. Controls are grey."""
    palette = [CONTROL_COLOUR if "control" in n else COLOURS[i % 4] for i, n in enumerate(names)]
    return alt.Color("column:N", title=None, scale=alt.Scale(domain=list(names), range=palette))


def dots(
    columns: Mapping[str, pd.DataFrame], title: str, spec: str, *, rule: float | None = None
) -> alt.LayerChart:
    """The same means as dots with intervals, and a dashed rule where there would be no effect."""
    data = means(columns)
    if title.startswith("Kendall's tau"):
        data[["low", "high"]] = data[["low", "high"]].clip(-1, 1)
    base = alt.Chart(data).encode(
        y=alt.Y("row:N", title=None, sort=list(data["row"].unique())),
        yOffset=alt.YOffset("column:N", sort=list(columns)),
        color=colour(list(columns)),
    )
    x = alt.X(
        "low:Q", title=title, axis=alt.Axis(format=spec, tickCount=6), scale=alt.Scale(zero=False)
    )
    layers = [
        base.mark_rule(strokeWidth=2).encode(x=x, x2="high:Q"),
        base.mark_circle(size=55, opacity=1).encode(x="value:Q"),
    ]
    if rule is not None:
        layers.append(alt.Chart(data.head(1)).mark_rule(strokeDash=[4, 3]).encode(alt.XDatum(rule)))
    return alt.LayerChart(
        layer=layers, width=380, height=len(data) * 11 + 14 * data["row"].nunique()
    )


class Criterion(NamedTuple):
    claim: str
    met: bool
    evidence: str


class Findings(NamedTuple):
    tables: list[str]
    criteria: list[Criterion]
    figure: Figure
    caption: str
    note: str = "Means over replicates, with 95% intervals."

    def markdown(self) -> str:
        verdicts = "\n".join(
            f"{number}. *{claim}.* **{'Met' if met else 'Not met'}:** {evidence}."
            for number, (claim, met, evidence) in enumerate(self.criteria, 1)
        )
        return "\n\n".join([verdicts, f"![{self.caption}](figure.png)", self.note, *self.tables])


def repack(png: bytes) -> bytes:
    """The same pixels in fewer bytes: vl-convert compresses for speed."""
    chunks, at = [], 8
    while at < len(png):
        size = int.from_bytes(png[at : at + 4])
        chunks.append(png[at : at + size + 12])  # its size, type, data and checksum
        at += size + 12
    pixels = zlib.decompress(b"".join(c[8:-4] for c in chunks if c[4:8] == b"IDAT"))
    body = b"IDAT" + zlib.compress(pixels, 9)
    *head, end = (chunk for chunk in chunks if chunk[4:8] != b"IDAT")
    packed = (len(body) - 4).to_bytes(4) + body + zlib.crc32(body).to_bytes(4)
    return b"".join([png[:8], *head, packed, end])


def publish(findings: Findings, folder: Path) -> None:
    """Rewrite the folder's figure, and the part of its README between the markers."""
    page = folder / "README.md"
    before, started, rest = page.read_text("utf-8").partition(START)
    _, ended, after = rest.partition(END)
    if not (started and ended):
        raise ValueError(f"{page} needs the lines {START} and {END}, in that order.")
    styled = (
        findings.figure.properties(title=findings.caption)
        .configure_title(anchor="start", fontSize=14, offset=12)
        .configure_axis(
            labelFontSize=11, labelLimit=330, titleFontWeight="normal", gridColor="#ececec"
        )
        .configure_legend(orient="bottom", labelFontSize=11, labelLimit=300)
        .configure_view(stroke=None)
    )
    png = vl_convert.vegalite_to_png(styled.to_dict(), scale=1.3)
    (folder / "figure.png").write_bytes(repack(png))
    page.write_text(f"{before}{START}\n\n{findings.markdown()}\n\n{END}{after}", "utf-8")


def main(experiment: Callable[[Study], Findings], script: str) -> None:
    config = Path(script).resolve().with_name("config.yaml")
    report(experiment(Study(config, workers=workers())), script)


def public_data(name: str) -> Path | None:
    """A file in the folder that RECSIM_EVAL_DATA names. If it is absent, says so and gives None."""
    usual = Path(__file__).resolve().parents[2] / "shared" / "data"
    if (path := Path(os.environ.get("RECSIM_EVAL_DATA", usual)) / name).exists():
        return path
    print(f"Skipped: {path} is absent. Set RECSIM_EVAL_DATA to the data folder.")
    return None


def report(findings: Findings, script: str) -> None:
    folder = Path(script).resolve().parent
    publish(findings, folder)
    print(f"{folder.name}\n\n{findings.markdown()}\n")


def workers() -> int | None:
    """As many as the environment variable WORKERS says, or None for every core."""
    return int(os.environ["WORKERS"]) if os.environ.get("WORKERS") else None


def markdown(frame: pd.DataFrame, corner: str = "") -> str:
    """A frame of formatted cells."""
    lines = [[corner, *frame], ["---"] * (frame.shape[1] + 1), *frame.itertuples()]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def scatter(points: pd.DataFrame, x: str, y: str, title: str) -> alt.LayerChart:
    """Two columns of the same quantity for each `candidate`, and the line where they agree."""
    span = [points[[x, y]].min(axis=None) * 0.97, points[[x, y]].max(axis=None) * 1.03]
    scale = alt.Scale(domain=span, nice=False)
    base = alt.Chart(points).encode(
        alt.X(f"{x}:Q", title=f"{title}, {x}", scale=scale),
        alt.Y(f"{y}:Q", title=f"{title}, {y}", scale=scale),
    )
    line = base.mark_line(color=CONTROL_COLOUR, strokeDash=[4, 3]).properties(
        data=pd.DataFrame({x: span, y: span})
    )
    # Points whose names would collide share one label, above the one that is furthest right.
    labels: list[dict[str, Any]] = []
    for point in points.sort_values(x, ascending=False).to_dict("records"):
        apart = [np.abs([one[x] - point[x], one[y] - point[y]]) / np.ptp(span) for one in labels]
        if near := [
            one for one, gap in zip(labels, apart, strict=True) if all(gap < [0.08, 0.025])
        ]:
            near[0]["candidate"] = f"{point['candidate']}, {near[0]['candidate']}"
        else:
            labels.append(point)
    named = pd.DataFrame(labels)
    shared = named["candidate"].str.contains(", ")
    names = [
        base.mark_text(fontSize=9, **place).encode(text="candidate:N").properties(data=rows)
        for rows, place in (
            (named[~shared], {"align": "left", "dx": 6}),
            (named[shared], {"align": "right", "dx": 6, "dy": -12}),
        )
    ]
    marks = base.mark_circle(size=55, opacity=1, color=COLOURS[0])
    return alt.LayerChart(layer=[line, marks, *names], width=380, height=380)
