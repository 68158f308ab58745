"""What a result holds, and its form on disk: tables as CSV, with a manifest of their types."""

import io
import json
import platform
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
from pyarrow import csv as arrow_csv

from recsim_eval import __version__
from recsim_eval.core import yaml_text
from recsim_eval.core.errors import InputError
from recsim_eval.core.notices import Notice, warn
from recsim_eval.core.wording import from_cell, to_cell
from recsim_eval.results.folder import fill_or_rescue, new_folder

FORMAT_VERSION = 1
_LIBRARIES = ("implicit", "numba", "numpy", "pandas", "pyarrow", "scipy", "simpy")
_TYPES = {"b": "bool", "i": "int64", "u": "int64", "f": "float64"}
_SIMULATED = ("study", "sweep", "log")  # the kinds that have a config
_WORDS = ("text", "sentences")  # a cell of sentences is a list of warnings, saved a line each


@dataclass(frozen=True)
class Contents:
    """All that a result folder holds, but for a log and a report."""

    manifest: dict[str, Any]
    config: dict[str, Any]  # empty unless the result was simulated
    tables: dict[str, pd.DataFrame]
    summary: dict[str, Any]


def gather(
    kind: str,
    tables: Mapping[str, pd.DataFrame],
    summary: dict[str, Any],
    config: dict[str, Any] | None = None,
    slates: int = 0,
) -> Contents:
    """Contents whose tables have just the types that they will have when reopened.

    `summary` is plain data with no NaN. It has `verdict`, `warnings` and `warning_codes`.
    """
    described = {name: _described(table) for name, table in tables.items()}
    manifest = {
        "format_version": FORMAT_VERSION,
        "kind": kind,
        "versions": {"recsim-eval": __version__, "python": platform.python_version()} | _versions(),
        **({"seed": config["seed"], "slates": slates} if config else {}),
        "tables": described,
    }
    typed = {name: _typed(table, described[name]["columns"]) for name, table in tables.items()}
    return Contents(manifest, config or {}, typed, summary)


@cache
def _versions() -> dict[str, str]:
    return {library: version(library) for library in _LIBRARIES}


def _described(table: pd.DataFrame) -> dict[str, Any]:
    types: dict[str, str] = {}
    codes: dict[str, str] = {}
    for name, column in table.items():
        types[str(name)] = _TYPES.get(column.dtype.kind, "text")
        if len(column) and isinstance(column.iloc[0], list | tuple):
            types[str(name)] = "sentences"
            codes |= {_line(text): text.code for cell in column for text in cell}
    return {"rows": len(table), "columns": types, **({"codes": codes} if codes else {})}


def _line(text: str) -> str:
    return text.replace("\n", " ")


def _typed(table: pd.DataFrame, types: Mapping[str, str]) -> pd.DataFrame:
    columns = {}
    for name, kind in types.items():
        if kind == "sentences":
            columns[name] = table[name].map(lambda cell: [Notice(x.code, _line(x)) for x in cell])
        elif kind == "text":
            columns[name] = table[name].fillna("").astype(str)
        elif table[name].dtype != kind:
            columns[name] = table[name].astype(kind)  # type: ignore[call-overload]
    typed = table[list(types)].reset_index(drop=True)
    for name, column in columns.items():
        typed[name] = column.reset_index(drop=True)
    return typed


def save_contents(
    compute: Callable[[Path], Contents],
    out: Path,
    force: bool,
    kind: str,
    report: Callable[[Contents, Path], None] | None = None,
    inputs: Iterable[Path] = (),
) -> Contents:
    """Write the folder `out`, so that no fault on the way loses the tables.

    `compute` is given the draft folder, in which it may put a log. `report` adds `report.html`.
    """
    fault: BaseException | None = None
    with new_folder(out, force, kind, inputs) as draft:
        contents = compute(draft)
        fill_or_rescue(partial(write_contents, contents), draft, out)
        try:
            if report:
                report(contents, draft)
        except (Exception, KeyboardInterrupt) as error:
            fault = error
    if fault is not None:
        warn(
            "no_report",
            f"The tables are saved in {out}, but the report could not be made ({fault!r}). "
            f"`recsim-eval report {out}` tries again.",
        )
    if isinstance(fault, KeyboardInterrupt):
        raise fault
    return contents


def write_contents(contents: Contents, folder: Path) -> None:
    """Fill a draft folder."""
    for name, table in contents.tables.items():
        types = contents.manifest["tables"][name]["columns"]
        texts = {
            column: (table[column] if kind == "text" else table[column].map("\n".join)).map(to_cell)
            for column, kind in types.items()
            if kind in _WORDS
        }
        safe = table.assign(**texts).rename(columns=to_cell)
        # With CRLF, a lone carriage return in a name is quoted as a line feed is.
        safe.to_csv(folder / f"{name}.csv", index=False, lineterminator="\r\n")
    if contents.config:
        (folder / "config.yaml").write_text(yaml_text.dump(contents.config), encoding="utf-8")
    for name, content in (("summary", contents.summary), ("manifest", contents.manifest)):
        if content:
            text = json.dumps(content, indent=2, allow_nan=False)
            (folder / f"{name}.json").write_text(text + "\n", encoding="utf-8")


def read_contents(folder: Path) -> Contents:
    if not (folder / "manifest.json").is_file():
        problem = "has no manifest.json" if folder.is_dir() else "is not a folder"
        raise InputError(f"{folder} {problem}. Give a folder that a command's --out wrote.")
    path = folder / "manifest.json"
    try:
        manifest = json.loads(path.read_bytes())
        if manifest["kind"] == "twin":
            raise InputError(
                f"{folder} holds a twin, and no results. Run the config that is beside it."
            )
        if manifest["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{folder} has format {manifest['format_version']}, from a newer recsim-eval; this "
                f"one reads up to {FORMAT_VERSION}. Upgrade to open it."
            )
        # These describe the folder, not the result.
        files, _ = manifest.pop("files", ()), manifest.pop("written", None)
        if manifest["kind"] == "validation" and "tables" not in manifest:
            manifest["tables"] = _inferred_tables(folder, files)
        tables, config, has_summary = {}, {}, manifest["kind"] != "log"
        for name, expected in manifest["tables"].items():
            path = folder / f"{Path(name).name}.csv"
            tables[name] = _read_table(path, expected)
        if manifest["kind"] in _SIMULATED:
            path = folder / "config.yaml"
            config = yaml_text.parse(yaml_text.decode(path.read_bytes(), str(path)), str(path))[0]
            if not isinstance(config, dict) or not {"seed", "world", "online"} <= config.keys():
                raise ValueError("settings are missing")
        path = folder / "summary.json"
        summary = json.loads(path.read_bytes()) if has_summary else {}
        if has_summary and not {"verdict", "warnings"} <= summary.keys():
            raise ValueError("the verdict is missing")
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        problem = "is missing" if isinstance(error, FileNotFoundError) else f"is damaged ({error})"
        raise InputError(f"{path} {problem}. Restore it, or make the result again.") from None
    return Contents(manifest, config, tables, summary)


def _inferred_tables(folder: Path, files: Iterable[str]) -> dict[str, Any]:
    """The first `validate` folders list their files, but not their columns' types."""
    names = [Path(name).name for name in files if name.endswith(".csv")]
    words = ("metric", "outcome", "best", "rival", "row", "test", "warnings", "warning_codes")
    types = dict.fromkeys(words, "str")
    read = (
        pd.read_csv(folder / name, dtype=types, keep_default_na=False, na_values=[""])
        for name in names
    )
    return {Path(name).stem: _described(table) for name, table in zip(names, read, strict=True)}


def _read_table(path: Path, expected: Mapping[str, Any]) -> pd.DataFrame:
    content, types, codes = path.read_bytes(), expected["columns"], expected.get("codes", {})
    if not content.endswith(b"\n"):
        raise ValueError("its last line is cut short")
    kinds = {to_cell(name): "string" if kind in _WORDS else kind for name, kind in types.items()}
    parsed = arrow_csv.read_csv(
        io.BytesIO(content),
        parse_options=arrow_csv.ParseOptions(newlines_in_values=True),
        convert_options=arrow_csv.ConvertOptions(column_types=kinds, null_values=[""]),
    )
    table = parsed.to_pandas().rename(columns=from_cell)
    if missing := [name for name in types if name not in table]:
        raise ValueError(f'it has no column "{missing[0]}"')
    if len(table) != expected["rows"]:
        raise ValueError(f"it has {len(table):,} rows, not {expected['rows']:,}")

    def notices(cell: str) -> list[Notice]:
        return [Notice(codes.get(line, "other"), line) for line in cell.split("\n") if line]

    for name, kind in types.items():
        if kind in _WORDS:
            text = table[name].map(from_cell)
            table[name] = text.map(notices) if kind == "sentences" else text
    return _typed(table, types)
