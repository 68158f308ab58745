"""What every result is: named tables, a verdict and warnings, which can be saved and reopened."""

from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from functools import partial
from itertools import chain, repeat
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd
from markupsafe import Markup

from recsim_eval.core.errors import suggest
from recsim_eval.core.files import PathLike
from recsim_eval.core.notices import Notice
from recsim_eval.core.wording import printable
from recsim_eval.results.contents import Contents, save_contents
from recsim_eval.results.verdict import Verdict

# No script, and no style that could leak into the notebook.
_DISPLAY = Markup(
    '<div class="tex2jax_ignore mathjax_ignore" style="max-width:60em;line-height:1.5">'
    '<div style="border-left:4px solid #0072B2;padding-left:1em">{verdict}</div>{table}{warnings}'
    '<p style="opacity:.75">{footer}</p></div>'
)
_SENTENCE = Markup('<p style="margin:.4em 0;font-size:1.1em">{}</p>')
_WARNING = Markup(
    '<p style="border-left:4px solid #E69F00;padding-left:1em"><b>Warning:</b> {}</p>'
)
_TABLE_STYLE: dict[str, Any] = {"index": False, "na_rep": "", "float_format": "{:.4g}".format}


class BaseResult(Mapping[str, pd.DataFrame]):
    """Tables by name, as `result.agreement` or `result["agreement"]`."""

    _optional: ClassVar[tuple[str, ...]] = ()  # tables that are None, as attributes, when absent

    def __init__(self, contents: Contents, inputs: Iterable[Path] = ()) -> None:
        """`inputs` are the files that it was made from, which `save` will not replace."""
        self._contents, self._inputs = contents, tuple(inputs)

    def __getitem__(self, name: str) -> pd.DataFrame:
        return self._contents.tables[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._contents.tables)

    def __len__(self) -> int:
        return len(self._contents.tables)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in self and name not in self._optional:
            raise AttributeError(f'This result has no table "{name}". {suggest(name, self)}')
        return self.get(name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]

    def __eq__(self, other: object) -> bool:
        """Two results are equal when all their tables are."""
        if not isinstance(other, BaseResult) or self.keys() != other.keys():
            return False
        return all(table.equals(other[name]) for name, table in self.items())

    @property
    def verdict(self) -> Verdict:
        """The decision's `sentences`, each comparison's `standings`, and the validity `checks`."""
        return Verdict.of(self._contents.summary)

    @property
    def warnings(self) -> list[Notice]:
        """What weakens or changes the answer. Each is a sentence with a `code`."""
        summary = self._contents.summary
        codes = chain(summary.get("warning_codes", []), repeat("other"))
        return list(map(Notice, codes, summary.get("warnings", [])))

    @property
    def notes(self) -> list[str]:
        """What was recognised in the files, and what was assumed."""
        return list(self._contents.summary.get("notes", []))

    @property
    def summary(self) -> Any:
        """What `summary.json` holds or, in a result that has one, the table of this name."""
        return self["summary"] if "summary" in self else deepcopy(self._contents.summary)

    @property
    def manifest(self) -> dict[str, Any]:
        return deepcopy(self._contents.manifest)

    def save(self, out: PathLike, *, force: bool = False) -> None:
        """Write a folder that `load` reopens. `force` replaces an earlier result of this kind."""
        kind, start = self._contents.manifest["kind"], partial(self._start_folder, Path(out))
        save_contents(start, Path(out), force, kind, self._write_report, self._inputs)

    def _start_folder(self, out: Path, draft: Path) -> Contents:
        """A result that holds more than tables writes it in the draft of the folder `out`."""
        return self._contents

    def _write_report(self, contents: Contents, folder: Path) -> None:
        """A result that has a `report.html` writes it here."""

    def _headline(self) -> pd.DataFrame | None:
        """The one table that is shown under the verdict."""
        return None

    def _footer(self) -> str:
        return f"Tables: {', '.join(self) or 'none'}"

    def __repr__(self) -> str:
        table = self._headline()
        shown = "" if table is None else table.to_string(**_TABLE_STYLE)
        warnings = "\n".join(f"warning: {text}" for text in self.warnings)
        parts = "\n".join(self.verdict.sentences), shown, warnings, self._footer()
        return printable("\n\n".join(filter(None, parts)))

    def _repr_html_(self) -> str:
        table = self._headline()
        page = _DISPLAY.format(
            verdict=Markup().join(map(_SENTENCE.format, self.verdict.sentences)),
            table="" if table is None else Markup(table.to_html(border=0, **_TABLE_STYLE)),
            warnings=Markup().join(map(_WARNING.format, self.warnings)),
            footer=self._footer(),
        )
        return printable(str(page))
