"""Result folders: tables as CSV, with a manifest that says what each should hold."""

import io
import json
import platform
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
from pyarrow import csv as arrow_csv

from recsim_eval import __version__
from recsim_eval.config import yaml_text
from recsim_eval.core.errors import InputError
from recsim_eval.core.text import from_cell, to_cell

FORMAT_VERSION = 1
_LIBRARIES = ("implicit", "numba", "numpy", "pandas", "pyarrow", "scipy", "simpy")
_TYPES = {"b": "bool", "i": "int64", "u": "int64", "f": "float64"}
_NOT_RESULTS = {
    "validation": "was written by `validate`. Open its report.html, or read its CSV files.",
    "twin": "holds a twin, and no results. Run the config that is beside it.",
}


@dataclass(frozen=True)
class Results:
    """All that a result folder holds, but for the log and the report."""

    manifest: dict[str, Any]  # its `kind` is "study", "sweep" or "log"
    config: dict[str, Any]
    tables: dict[str, pd.DataFrame]
    summary: dict[str, Any]


def gather(
    kind: str,
    config: dict[str, Any],
    slates: int,
    tables: Mapping[str, pd.DataFrame],
    summary: dict[str, Any],
) -> Results:
    """Results whose tables have just the types that they will have when reopened."""
    types = {
        name: {str(column): _TYPES.get(table[column].dtype.kind, "text") for column in table}
        for name, table in tables.items()
    }
    manifest = {
        "format_version": FORMAT_VERSION,
        "kind": kind,
        "versions": {"recsim-eval": __version__, "python": platform.python_version()}
        | {library: version(library) for library in _LIBRARIES},
        "seed": config["seed"],
        "slates": slates,
        "tables": {name: {"rows": len(tables[name]), "columns": types[name]} for name in tables},
    }
    typed = {name: _typed(table, types[name]) for name, table in tables.items()}
    return Results(manifest, config, typed, summary)


def _typed(table: pd.DataFrame, types: Mapping[str, str]) -> pd.DataFrame:
    columns = {
        name: table[name].fillna("").astype(str) if kind == "text" else table[name].astype(kind)  # type: ignore[call-overload]
        for name, kind in types.items()
    }
    return pd.DataFrame(columns).reset_index(drop=True)


def write_results(results: Results, folder: Path) -> None:
    """Fill a draft folder, from `core.files.new_folder`."""
    for name, table in results.tables.items():
        types = results.manifest["tables"][name]["columns"]
        texts = {c: table[c].map(to_cell) for c, kind in types.items() if kind == "text"}
        safe = table.assign(**texts).rename(columns=to_cell)
        # With CRLF, a lone carriage return in a name is quoted as a line feed is.
        safe.to_csv(folder / f"{name}.csv", index=False, lineterminator="\r\n")
    (folder / "config.yaml").write_text(yaml_text.dump(results.config), encoding="utf-8")
    for name, content in (("summary", results.summary), ("manifest", results.manifest)):
        if content:
            text = json.dumps(content, indent=2, allow_nan=False)
            (folder / f"{name}.json").write_text(text + "\n", encoding="utf-8")


def read_results(folder: Path) -> Results:
    if not (folder / "manifest.json").is_file():
        problem = "has no manifest.json" if folder.is_dir() else "is not a folder"
        raise InputError(f"{folder} {problem}. Give a folder that `run` or `sweep` wrote.")
    path = folder / "manifest.json"
    try:
        manifest = json.loads(path.read_bytes())
        if manifest["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{folder} has format {manifest['format_version']}, from a newer recsim-eval; this "
                f"one reads up to {FORMAT_VERSION}. Upgrade to open it."
            )
        if manifest["kind"] in _NOT_RESULTS:
            raise InputError(f"{folder} {_NOT_RESULTS[manifest['kind']]}")
        manifest.pop("files", None)  # they describe the folder, not the result
        tables, has_summary = {}, manifest["kind"] != "log"
        for name, expected in manifest["tables"].items():
            path = folder / f"{Path(name).name}.csv"
            tables[name] = _read_table(path, expected["rows"], expected["columns"])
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
        raise InputError(f"{path} {problem}. Restore it, or run the study again.") from None
    return Results(manifest, config, tables, summary)


def _read_table(path: Path, rows: int, types: Mapping[str, str]) -> pd.DataFrame:
    content = path.read_bytes()
    if not content.endswith(b"\n"):
        raise ValueError("its last line is cut short")
    kinds = {to_cell(name): "string" if kind == "text" else kind for name, kind in types.items()}
    parsed = arrow_csv.read_csv(
        io.BytesIO(content),
        parse_options=arrow_csv.ParseOptions(newlines_in_values=True),
        convert_options=arrow_csv.ConvertOptions(column_types=kinds, null_values=[""]),
    )
    table = parsed.to_pandas().rename(columns=from_cell)
    if missing := [name for name in types if name not in table]:
        raise ValueError(f'it has no column "{missing[0]}"')
    if len(table) != rows:
        raise ValueError(f"it has {len(table):,} rows, not {rows:,}")
    texts = {name: table[name].map(from_cell) for name, kind in types.items() if kind == "text"}
    return _typed(table.assign(**texts), types)
