"""From a real log to a config that runs: a calibrated world, or a twin."""

import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from recsim_eval.behaviour.twin.fit import fit_twin
from recsim_eval.behaviour.twin.real_log import Form, pleased_threshold, without_blemishes
from recsim_eval.calibration import twin as twins
from recsim_eval.calibration.settings import TWIN_STYLE, to_text
from recsim_eval.calibration.source import prepare, refuse_if_thin, visitors_per_day
from recsim_eval.calibration.world import fit_world
from recsim_eval.core import yaml_text
from recsim_eval.core.errors import InputError
from recsim_eval.core.files import PathLike, check_new_file, draft_in
from recsim_eval.core.log import Log
from recsim_eval.core.notices import warn
from recsim_eval.core.stream import Stream
from recsim_eval.readers.logs import LOG_ROLES, read_log_with_notes
from recsim_eval.readers.names import check_roles
from recsim_eval.readers.table import Source
from recsim_eval.results.folder import check_new_folder, fill_or_rescue, new_folder, paths_in
from recsim_eval.studies.learnt import fit_reaction
from recsim_eval.worlds.fitted import Check

MOST_ROWS_OF_A_TWIN = 50_000_000


class Calibration:
    """A config fitted to a real log, and how well it fits."""

    def __init__(
        self, text: str, notes: Sequence[str], assumed: Sequence[str], home: Path | None = None
    ) -> None:
        self._text, self._notes, self._assumed = text, list(notes), list(assumed)
        self._home = home  # the folder that holds a twin's folder

    def __repr__(self) -> str:
        return "\n".join(self._notes) if self._home else self.checks.to_string(index=False)

    @property
    def config(self) -> dict[str, Any]:
        """The settings, for `run` or `simulate`."""
        config: dict[str, Any] = yaml_text.parse(self._text, "the calibrated config")[0]
        if self._home:
            config["world"]["twin"]["folder"] = str(self._home)
        return config

    @property
    def checks(self) -> pd.DataFrame:
        """A fit to half of the log, beside the half that was held out. A twin has none."""
        return self._table("checks")

    @property
    def in_sample(self) -> pd.DataFrame:
        """The config's own logs, beside the log that it was fitted to."""
        return self._table("in_sample")

    @property
    def assumed(self) -> list[str]:
        """What the log could not determine."""
        return list(self._assumed)

    @property
    def notes(self) -> list[str]:
        """How the log was read, any change of scale, and what a twin learnt."""
        return list(self._notes)

    def _table(self, key: str) -> pd.DataFrame:
        stored = self.config["world"].get("fitted", {}).get(key, ())
        rows = [Check(**row).model_dump() for row in stored]
        return pd.DataFrame(rows, columns=list(Check.model_fields))


class Request(NamedTuple):
    out: Path | None
    seed: int
    force: bool
    twin: bool
    pleased_from: float | None


class Opened(NamedTuple):
    log: Log
    label: str
    notes: list[str]  # on how it was read


def calibrate(
    log: Source | Log,
    out: PathLike | None = None,
    *,
    columns: Mapping[str, str] | None = None,
    items: Source | None = None,
    seed: int = 0,
    force: bool = False,
    twin: bool = False,
    pleased_from: float | None = None,
) -> Calibration:
    """Fit a world to a log of ratings, clicks or shown items, and save its config as `out`.

    `log`, `columns` and `items` are as in `read_log`. `seed` fixes the fit, and is the config's.
    A `twin` keeps the log's own users and items, in a folder beside `out`, and so is personal data.
    `pleased_from` is the least rating that means pleased; by default, 70% of the way up the scale.
    """
    request = Request(None if out is None else Path(out), seed, force, twin, pleased_from)
    return fit(open_log(log, columns or {}, items, request), request, lambda share: None)


def folder_beside(config: Path) -> Path:
    """No two configs share one.

    >>> [folder_beside(Path(name)).name for name in ("mine.yaml", "mine.yml", "mine.yml.yaml")]
    ['mine.twin', 'mine.yml-twin', 'mine.yml.twin']
    """
    own = f"{config.stem}.twin" if config.suffix == ".yaml" else f"{config.name}-twin"
    return config.with_name(own)


def open_log(
    source: Source | Log, columns: Mapping[str, str], items: Source | None, request: Request
) -> Opened:
    """Refuse whatever can be refused before the fit, and leave out the log's blemishes."""
    _check(request, paths_in(source, items))
    check_roles(columns, LOG_ROLES)
    log, notes = read_log_with_notes(source, columns=columns, items=items)
    label = Path(source).name if isinstance(source, str | os.PathLike) else "the log"
    if log.weight is not None and np.ptp(log.weight) > 0:
        raise InputError(
            f"{label} has sampling weights, so some of its rows were thinned more than others. Its "
            "slates and histories are not whole, and a world fitted to them would click too often. "
            "Use the log from before the thinning, or all the rows of a sample of its users. If "
            "the column is no sampling weight, pass --column weight=none."
        )
    if request.twin and len(log) > MOST_ROWS_OF_A_TWIN:
        raise InputError(
            f"{label} has {len(log):,} rows, and a twin takes up to {MOST_ROWS_OF_A_TWIN:,}. "
            "Use a sample of its users, or a shorter period."
        )
    refuse_if_thin(log, label)
    log, blemishes = without_blemishes(log)
    for notice in blemishes:
        warn(notice.code, notice)
    refuse_if_thin(log, label)
    form = Form.of(log)
    if request.twin and form.session_ids:  # with no users, the reader has made each session one
        log = replace(log, missing=log.missing - {"user"})
    elif request.twin and not form.users and not form.impressions:
        raise InputError(
            f"{label} says neither who clicked nor what was passed over, so there is nobody to "
            "make a twin of. Name the column with --column user=HEADER, or leave out --twin."
        )
    return Opened(log, label, notes)


def _check(request: Request, inputs: Sequence[Path]) -> None:
    out, seed, force, twin, pleased_from = request
    if isinstance(seed, bool) or not isinstance(seed, Integral) or not 0 <= seed <= 10**19:
        raise InputError(f"seed must be a whole number from 0 to 10**19, not {seed!r}.")
    if not isinstance(pleased_from, Real | None):
        raise InputError(f"pleased_from must be a rating, such as 4, not {pleased_from!r}.")
    if out is None and twin:
        raise InputError("A twin's arrays are kept beside its config, so name a file as `out`.")
    if out is None:
        return
    if twin and out.name.endswith((".twin", "-twin")):
        raise InputError(f"{out} is named as a twin's folder is. End the config's name in .yaml.")
    if out.exists() and any(out.samefile(path) for path in inputs):
        raise InputError(f"{out} is one of the files to read. Name another file to write.")
    check_new_file(out, force)
    if twin:
        folder, other = folder_beside(out), out.with_suffix(".yml")
        # Earlier releases gave a .yml config this folder too.
        shared = other != out and other.is_file() and folder.is_dir()
        if shared and f'"{folder.name}"'.encode() in other.read_bytes():
            raise InputError(f"{folder} is the twin of {other}. Choose another name than {out}.")
        check_new_folder(folder, force, "twin", inputs)


def fit(opened: Opened, request: Request, progress: Callable[[float], None]) -> Calibration:
    """`progress` is told the share of the work that is done."""
    log, out, seed = opened.log, request.out, int(request.seed)
    with threadpool_limits(1):
        if request.twin and out:
            return _fit_twin(opened, out, request, progress)
        rng = Stream.from_seed(seed).child("sample").generator()
        real = prepare(log, opened.label, rng, request.pleased_from)
        settings, plan = fit_world(real, seed, progress)
    notes = [*real.notes, *plan.notes]
    text = to_text(settings, notes)
    if out:
        _save(out, text, request.force, None)
    return Calibration(text, [*opened.notes, *notes], plan.assumed)


def _fit_twin(
    opened: Opened, out: Path, request: Request, progress: Callable[[float], None]
) -> Calibration:
    log, seed = opened.log, int(request.seed)
    pleased_from = pleased_threshold(log, request.pleased_from)
    twin = fit_twin(log, pleased_from, Stream.from_seed(seed).child("twin"), progress)
    reaction = fit_reaction(twin.log, twin.logger, twin.slate_size) if twin.logger else None
    visitors = visitors_per_day(log, twin.form)
    settings = twins.study_settings(twin, folder_beside(out).name, seed, visitors)
    text = to_text(settings, [], TWIN_STYLE)
    _save(out, text, request.force, lambda folder: twins.write_folder(twin, reaction, folder))
    for notice in twins.unconverged(twin):
        warn(notice.code, notice)
    notes = [*opened.notes, *twins.what_was_learnt(twin, reaction)]
    return Calibration(text, notes, twins.assumptions(twin), out.absolute().parent)


def _save(out: Path, text: str, force: bool, write_twin: Callable[[Path], None] | None) -> None:
    """Write the config and any twin aside first, so that a full disk spoils neither."""
    folder = folder_beside(out)

    def fill(into: Path) -> None:
        into.mkdir(exist_ok=True)
        (into / out.name).write_text(text, "utf-8")
        if write_twin:
            (into / folder.name).mkdir()
            write_twin(into / folder.name)

    aside = draft_in(out.absolute().parent, out.name)
    try:
        fill_or_rescue(fill, aside, out)
    except BaseException:
        shutil.rmtree(aside, ignore_errors=True)
        raise
    try:
        if write_twin:
            with new_folder(folder, force, "twin") as draft:
                for path in (aside / folder.name).iterdir():
                    shutil.move(path, draft)
        shutil.move(aside / out.name, out.resolve())
    except (OSError, InputError) as error:
        raise OSError(f"{error}. What is not yet in place is in {aside}.") from error
    shutil.rmtree(aside)
