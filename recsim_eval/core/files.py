"""Files and folders that appear whole or not at all, and never cost the user a file."""

import json
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from recsim_eval.core.errors import InputError
from recsim_eval.core.notices import warn

PathLike = str | os.PathLike[str]

PROGRESS_INSIDE = ".partial"  # where a sweep keeps its progress if it cannot go beside the folder

_MANIFEST = "manifest.json"
_DRAFT = re.compile(r"\..*\.[0-9a-f]{8}\.tmp")
# What a folder may hold and still be empty to its owner.
_CLUTTER = {"lost+found", ".gitkeep", ".gitignore", ".DS_Store", "Thumbs.db", PROGRESS_INSIDE}
# What each kind of folder holds beside its tables, if its manifest lists no files.
_LOG_FILES = ("config.yaml", "log.parquet", "slates.parquet", "items.parquet")
_USUAL_FILES = {
    "log": _LOG_FILES,
    "study": (*_LOG_FILES, "summary.json", "report.html"),
    "sweep": ("config.yaml", "summary.json", "report.html"),
}


def check_new_file(path: Path, force: bool) -> None:
    """Refuse, before any work, a file that could not be written or would replace another."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write.")
    if path.exists() and not force:
        raise InputError(f"{path} already exists. Choose another name, or pass --force.")
    _check_writable(path)


def check_new_folder(path: Path, force: bool) -> None:
    """The same for a result folder. Even `force` replaces only an earlier result."""
    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file. Name a folder to write.")
    _check_writable(path)
    held = {entry.name for entry in path.iterdir()} if path.is_dir() else set()
    if any(not is_draft(name) for name in held - _CLUTTER):
        if _manifest_in(path) is None:
            raise InputError(f"{path} holds files that are not a result. Choose another folder.")
        if not force:
            raise InputError(f"{path} already exists. Choose another folder, or pass --force.")


def is_draft(name: str) -> bool:
    return bool(_DRAFT.fullmatch(name))


def _check_writable(path: Path) -> None:
    full = path.resolve()
    home = full if full.is_dir() else next(folder for folder in full.parents if folder.exists())
    if not home.is_dir() or not os.access(home, os.W_OK):
        raise InputError(f"{path} cannot be written: {home} is not a writable folder.")


def _draft_in(folder: Path, name: str) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    return folder / f".{name[:100]}.{secrets.token_hex(4)}.tmp"


def write_file(path: Path, content: str | bytes) -> None:
    """Write or replace a file in one step."""
    path = path.resolve()
    draft = _draft_in(path.parent, path.name)
    try:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def new_folder(path: Path, force: bool) -> Iterator[Path]:
    """Yield a draft folder whose files go to `path` if the block succeeds, and vanish if not.

    The block writes a `manifest.json` with `format_version`, `kind` and `versions`. The draft's
    files are then listed in it under `files`, and those are all that a later `force` replaces.
    A finished draft that cannot be put in place is kept, and the error says where.
    """
    check_new_folder(path, force)
    target = path.resolve()
    # A folder that exists may be a mount point, which nothing can be renamed onto or into.
    draft = _draft_in(target if target.is_dir() else target.parent, target.name)
    try:
        draft.mkdir()
        yield draft
    except BaseException:
        shutil.rmtree(draft, ignore_errors=True)
        raise
    try:
        _list_files(draft)
        check_new_folder(target, force)
        kept = _put_in_place(draft, target)
    except (InputError, OSError) as error:
        raise OSError(
            f"The finished result is in {draft}, since it could not be moved to {path}: {error}"
        ) from error
    for name, other in kept.items():
        warn("file_renamed", f"The result has its own {name}, so yours is now {other}.")


def _manifest_in(folder: Path) -> dict[str, Any] | None:
    """The folder's manifest, if this package wrote it."""
    with suppress(OSError, ValueError, RecursionError):
        match manifest := json.loads((folder / _MANIFEST).read_bytes()):
            case {"format_version": int(), "kind": str(), "versions": {"recsim-eval": str()}}:
                return dict(manifest)
    return None


def _files_in(folder: Path) -> list[str]:
    found = (path for path in folder.rglob("*") if path.is_file())
    return sorted(path.relative_to(folder).as_posix() for path in found)


def _list_files(draft: Path) -> None:
    if manifest := _manifest_in(draft):
        listed = manifest | {"files": _files_in(draft)}
        write_file(draft / _MANIFEST, json.dumps(listed, indent=2) + "\n")


def _own_files(folder: Path) -> list[str]:
    """The files of the earlier result in a folder, with its manifest last."""
    if (manifest := _manifest_in(folder)) is None:
        return []
    listed, tables = manifest.get("files"), manifest.get("tables")
    names = {*_USUAL_FILES.get(manifest["kind"], ())}
    names |= {f"{name}.csv" for name in (tables if isinstance(tables, dict) else ())}
    names |= set(map(str, listed if isinstance(listed, list) else ()))
    return [*(name for name in _files_in(folder) if name in names - {_MANIFEST}), _MANIFEST]


def _put_in_place(draft: Path, target: Path) -> dict[str, Path]:
    """Swap the earlier result's files for the draft's. Gives the user's files that made way."""
    if not target.exists():
        draft.rename(target)
        return {}
    old, new = _own_files(target), sorted(_files_in(draft), key=lambda name: name == _MANIFEST)
    in_the_way = (name for name in new if name not in old and os.path.lexists(target / name))
    kept = {name: _free_name(target / name) for name in in_the_way}
    aside = _draft_in(target, "old")
    moves = [(target / name, aside / name) for name in old]
    moves += [(target / name, other) for name, other in kept.items()]
    _move_all([*moves, *((draft / name, target / name) for name in new)], aside)
    shutil.rmtree(draft, ignore_errors=True)
    return kept


def _move_all(moves: list[tuple[Path, Path]], aside: Path) -> None:
    """Make every move or none. `aside` is then deleted, unless undoing them failed too."""
    done = []
    try:
        for source, destination in moves:
            destination.parent.mkdir(parents=True, exist_ok=True)
            source.rename(destination)
            done.append((source, destination))
    except BaseException:
        for source, destination in reversed(done):
            destination.rename(source)
        shutil.rmtree(aside, ignore_errors=True)
        raise
    shutil.rmtree(aside, ignore_errors=True)


def _free_name(path: Path) -> Path:
    names = (path.with_stem(f"{path.stem}.kept-{number}") for number in count(1))
    return next(name for name in names if not os.path.lexists(name))
