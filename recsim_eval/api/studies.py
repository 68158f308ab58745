"""Running studies from Python, their result, and reopening any result."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

import recsim_eval
from recsim_eval import __version__
from recsim_eval.config.document import ConfigSource, anchored_in, relative_to
from recsim_eval.config.load import load_config, read_document, validate
from recsim_eval.config.study import StudyConfig
from recsim_eval.core.errors import InputError
from recsim_eval.core.files import PathLike
from recsim_eval.core.log import Log
from recsim_eval.core.log_files import read_saved_log
from recsim_eval.core.notices import warn
from recsim_eval.core.own_code import showing_warnings_once
from recsim_eval.report.page import write_report
from recsim_eval.report.parts import Content
from recsim_eval.report.sections import content_of
from recsim_eval.report.sections.verdict import headline_table
from recsim_eval.report.sections.world import is_self_selected
from recsim_eval.results.base import BaseResult
from recsim_eval.results.contents import Contents, read_contents, save_contents
from recsim_eval.results.folder import check_new_folder, paths_in
from recsim_eval.studies.simulation import Anonymiser, simulate_log, try_to_save
from recsim_eval.studies.study import Progress, run_study
from recsim_eval.studies.upgrade import upgraded
from recsim_eval.studies.workers import names_own_code

if TYPE_CHECKING:
    import altair

_CLASSES = {
    "forecast": "ForecastResult",
    "metrics": "MetricsResult",
    "evaluation": "EvaluationResult",
    "abtest": "ABTestResult",
    "validation": "ValidationResult",
}


class Result(BaseResult):
    """A study's or a sweep's tables by name, as `result.agreement` or `result["agreement"]`."""

    def __init__(self, contents: Contents, get_log: Callable[[], Log] | None = None) -> None:
        super().__init__(contents)
        self._get_log = get_log

    def _start_folder(self, out: Path, draft: Path) -> Contents:
        config, contents = self._contents.config, _as_saved_in(out, self._contents)
        if self._get_log is not None and not _is_private(config):
            try_to_save(self.log, draft)
        elif contents.manifest["kind"] == "log":
            try_to_save(Anonymiser(real_times=is_self_selected(config))(self.log), draft)
            contents = replace(contents, manifest=contents.manifest | {"anonymous": True})
        return contents

    def _write_report(self, contents: Contents, folder: Path) -> None:
        if contents.summary:
            write_report(contents, folder)

    def _headline(self) -> pd.DataFrame | None:
        return headline_table(self._contents) if "means" in self and "cells" not in self else None

    def _footer(self) -> str:
        if not self._contents.summary:
            return "A simulated log, with no study. It is in .log."
        return f"{super()._footer()}. Draw one of .charts with .chart(name)."

    @cached_property
    def _content(self) -> Content:
        return content_of(self._contents, None)

    @property
    def charts(self) -> list[str]:
        """The names that `chart` takes."""
        return [] if self._contents.manifest["kind"] == "log" else list(self._content.charts)

    def chart(
        self,
        name: str,
        *,
        metric: str | None = None,
        outcome: str | None = None,
        candidate: str | None = None,
        replicate: int | None = None,
        versus: str | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> "altair.LayerChart":
        """One of the report's charts, as an Altair chart: `.save("x.svg")` or `.save("x.png")`.

        An option left out is as the report opens. `replicate` shows one world's A/B test in place
        of the mean. In a sweep, `versus` is a second metric, and `settings` maps the other swept
        keys to the values at which they are held.
        """
        from recsim_eval.report.single import single_chart

        wanted = {"metric": metric, "outcome": outcome, "candidate": candidate}
        others = {"replicate": replicate, "versus": versus}
        return single_chart(self._content, name, {**(settings or {}), **wanted, **others})

    @property
    def config(self) -> dict[str, Any]:
        """Every setting. Running it gives the same tables."""
        return deepcopy(self._contents.config)

    @cached_property
    def log(self) -> Log:
        """The first replicate's log."""
        if self._get_log is None:
            raise InputError("A sweep keeps no log. Call simulate() with one cell's settings.")
        return self._get_log()


def run(
    config: ConfigSource,
    out: PathLike | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    workers: int | None = 1,
    force: bool = False,
) -> Result:
    """Run a study, and save it in the folder `out` if one is given.

    `config` is a YAML file, the name of a packaged config, or a dict. `overrides` maps dotted keys
    to values, as `--set` does. `workers=None` uses every core.
    """
    check_workers(workers)
    checked = load_config(config, overrides)
    if out is not None:
        check_new_folder(Path(out), force, "study", paths_in(config))
    return run_checked(checked, None if out is None else Path(out), workers, force, lambda *_: None)


def run_checked(
    config: StudyConfig, out: Path | None, workers: int | None, force: bool, progress: Progress
) -> Result:
    with showing_warnings_once():
        if out is None:
            return Result(run_study(config, workers, None, progress), partial(simulate_log, config))
        results = save_contents(
            lambda draft: _as_saved_in(out, run_study(config, workers, draft, progress)),
            out,
            force,
            "study",
            write_report,
        )
    return _reopened(results, out, config)


def simulate(config: ConfigSource, *, overrides: Mapping[str, Any] | None = None) -> Log:
    """The log that the config's deployed policy makes: the same as in its first replicate."""
    return simulate_log(validate(read_document(config, overrides), log_only=True))


def load(directory: PathLike) -> BaseResult:
    """Reopen a folder that a command's `--out` or a result's `save` wrote."""
    folder = Path(directory)
    contents = read_contents(folder)
    kind = contents.manifest["kind"]
    if kind in ("study", "sweep", "log"):
        return _reopened(contents, folder)
    if kind not in _CLASSES:
        raise InputError(
            f'{folder} holds a result of the unknown kind "{kind}". Upgrade to open it.'
        )
    result: BaseResult = getattr(recsim_eval, _CLASSES[kind])(contents)
    return result


def check_workers(workers: int | None) -> None:
    if workers is not None and (not isinstance(workers, int) or workers < 1):
        raise InputError(f"workers must be a whole number from 1, or None, not {workers!r}.")


def _as_saved_in(out: Path, contents: Contents) -> Contents:
    """With paths that start from that folder, so that a project can be moved and shared."""
    return replace(contents, config=relative_to(out, contents.config))


def _reopened(contents: Contents, folder: Path, config: StudyConfig | None = None) -> Result:
    """The study, sweep or log that is saved in a folder, by this release or an earlier one.

    `config` is given by the caller that has just run it.
    """
    try:
        contents = upgraded(replace(contents, config=anchored_in(folder, contents.config)))
    except (LookupError, TypeError, ValueError) as error:
        raise files_do_not_fit(folder, error) from None
    if contents.manifest["kind"] == "sweep":
        return Result(contents)
    if (folder / "log.parquet").is_file() and not contents.manifest.get("anonymous"):
        return Result(contents, _log_in(folder))
    again = partial(simulate_log, config) if config else partial(_simulate_again, contents)
    return Result(contents, again)


def files_do_not_fit(folder: Path, error: Exception) -> InputError:
    """Each file reads well by itself, so one of them was edited or comes from another result."""
    return InputError(
        f"{folder} is damaged: its files do not fit together "
        f"({type(error).__name__}: {error}). Restore them, or make the result again."
    )


def _is_private(config: Mapping[str, Any]) -> bool:
    """Whether its log is of real people, whose data the config does not ask to save."""
    real_people = config["world"].get("twin") or config["world"].get("matrix")
    return bool(real_people) and not config["logging"].get("save_personal_data")


def _log_in(folder: Path) -> Callable[[], Log]:
    """Reads the log when it is asked for, unless another study has since taken the folder."""
    config = folder.resolve() / "config.yaml"
    own = config.read_bytes()

    def read() -> Log:
        if not config.is_file() or config.read_bytes() != own:
            raise InputError(
                f"{folder} no longer holds this study. simulate(result.config) makes its log again."
            )
        return read_saved_log(config.with_name("log.parquet"))

    return read


def _simulate_again(contents: Contents) -> Log:
    config, version = contents.config, contents.manifest["versions"]["recsim-eval"]
    if names_own_code([config["world"], config["logging"]]):
        raise InputError(
            "This result keeps no log, and making it again runs code that its config names. "
            "If you trust that code, call simulate(result.config)."
        )
    if version != __version__:
        warn(
            "other_version", f"The log is simulated again, and may differ from version {version}'s."
        )
    return simulate_log(validate(read_document(config), log_only=True))
