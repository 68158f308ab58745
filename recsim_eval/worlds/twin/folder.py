"""A twin on disk: its real log as Parquet, its arrays with no pickle, and a manifest of digests.

Format 1 lacks the fields of `About` that have defaults. It is the same model, with those off.
"""

import hashlib
import json
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from pydantic import BaseModel, Field

from recsim_eval import __version__
from recsim_eval.behaviour.twin.choices import Choices
from recsim_eval.core.arrays import Array
from recsim_eval.core.errors import InputError
from recsim_eval.core.files import digest
from recsim_eval.core.log import Log
from recsim_eval.core.log_files import LogWriter, read_saved_log

FORMAT_VERSION = 2
# The name under which the covariates of each utility are stored.
COVARIATES = {
    "attraction": "habit link",
    "satisfaction": "link",
    "conversion": "link",
    "time_spent": "time_spent link",
}
PERSONAL_DATA = (
    "A twin holds personal data: the log's ids and rows, and each user's fitted tastes. Keep it as "
    "you keep the log. To share a world, calibrate without --twin."
)
_ARRAYS, _LOG = "arrays.npz", "log.parquet"
_FILES = (_ARRAYS, _LOG, "slates.parquet", "items.parquet", "users.parquet")

Part = TypeVar("Part", bound=tuple[Array, ...])


class Reaction(BaseModel):
    """How the learnt ranker follows clicks: as a weighted sum of some models' rankings does."""

    weights: dict[str, float] = {}
    by_place: list[float] = []  # the merit of each place in such a ranking
    prior_slates: float = 1.0  # with this many, a user's own list counts as much as those models


class About(BaseModel):
    """What a twin is, apart from its arrays."""

    users: int
    items: int
    draws: int = Field(ge=1)
    periods: int  # of the learnt ranker; 0 where people chose for themselves
    records: list[str]  # of: showings, times, ratings, conversion, revenue, time_spent
    levels: list[float]  # of the ratings, rising
    pleased_from: float | None
    assumed: list[str]
    copying: list[list[float]] = []  # each draw's strengths, for `choose_again`
    pair_evidence: bool = False  # whether likes are drawn given each pair's own impressions
    reaction: Reaction | None = None  # of the learnt ranker; with none, no `RankedSlates` are kept
    r_hat: dict[str, float] = {}  # of each part's draws


def write_twin(folder: Path, about: About, log: Log, parts: Mapping[str, NamedTuple]) -> None:
    """Fill a draft folder. A part's name may end in the number of its draw or period."""
    with LogWriter(folder, log.end) as writer:
        writer.write(log)
    arrays: dict[str, Any] = {
        f"{name}.{field}": values
        for name, part in parts.items()
        for field, values in part._asdict().items()
    }
    np.savez(folder / _ARRAYS, **arrays)
    manifest = {
        "format_version": FORMAT_VERSION,
        "kind": "twin",
        "versions": {"recsim-eval": __version__},
        "notice": PERSONAL_DATA,
        "about": about.model_dump(),
        "digests": {name: digest(folder / name) for name in _FILES},
    }
    (folder / "manifest.json").write_text(json.dumps(manifest, indent=2) + "\n", "utf-8")


@dataclass(frozen=True)
class StoredTwin:
    folder: Path
    about: About
    digest: str  # changes with any refit, and not with a copy

    @classmethod
    def open(cls, folder: Path) -> "StoredTwin":
        """Check every file, once for as long as none changes."""
        if not (folder / "manifest.json").is_file():
            problem = "has no manifest.json" if folder.is_dir() else "is not a folder"
            raise InputError(
                f"{folder} {problem}. Keep a twin's folder beside its config, or make it again "
                "with `calibrate --twin`."
            )
        paths = (folder / name for name in ("manifest.json", *_FILES))
        stats = (path.stat() for path in paths if path.exists())
        return _checked(folder.resolve(), tuple((s.st_mtime_ns, s.st_size) for s in stats))

    @cached_property
    def log(self) -> Log:
        """The real log, on the twin's clock."""
        return read_saved_log(self.folder / _LOG)

    @cached_property
    def choices(self) -> Choices:
        return Choices.of(self.log)

    def part(self, name: str, kind: type[Part]) -> Part:
        try:
            with np.load(self.folder / _ARRAYS, allow_pickle=False) as arrays:
                fields = kind._fields  # type: ignore[attr-defined]
                return kind(*(arrays[f"{name}.{field}"] for field in fields))
        except (OSError, KeyError, ValueError, zipfile.BadZipFile) as error:
            raise _damaged(self.folder / _ARRAYS, str(error)) from None


@lru_cache(maxsize=1)
def _checked(folder: Path, version: object) -> StoredTwin:
    path = folder / "manifest.json"
    try:
        manifest = json.loads(path.read_bytes())
        if manifest["kind"] != "twin":
            raise InputError(f"{folder} is not a twin. Name a folder from `calibrate --twin`.")
        if manifest["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{folder} has format {manifest['format_version']}, from a newer recsim-eval; this "
                f"one reads up to {FORMAT_VERSION}. Upgrade to open it."
            )
        about = About.model_validate(manifest["about"])
        digests = {name: manifest["digests"][name] for name in _FILES}
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError):
        raise _damaged(path, "it is not the manifest that was written") from None
    for name, written in digests.items():
        if not (folder / name).is_file():
            raise _damaged(folder / name, "it is missing")
        if digest(folder / name) != written:
            raise _damaged(folder / name, "it has changed since it was written")
    whole = hashlib.sha256(json.dumps(digests, sort_keys=True).encode())
    return StoredTwin(folder, about, whole.hexdigest()[:16])


def _damaged(path: Path, why: str) -> InputError:
    return InputError(f"{path} is damaged: {why}. Restore it, or run `calibrate --twin` again.")
