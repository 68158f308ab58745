"""Carries users' code and files to workers that may not share a disk with them."""

import importlib
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from recsim_eval.core.notices import warn
from recsim_eval.core.spec import FileSpec
from recsim_eval.sweep.inputs import Outside, UserFiles, with_outside_parts
from recsim_eval.sweep.jobs import Job

MAX_BYTES = 100_000_000


@dataclass(frozen=True)
class Parcel:
    files: dict[str, dict[str, bytes]]  # by the sender's folder, then by the path under it
    import_roots: list[str]

    @classmethod
    def of(cls, inputs: UserFiles) -> Self:
        files, room = {}, MAX_BYTES
        for root, names in inputs.files.items():
            size = sum((root / name).stat().st_size for name in names)
            if size <= room:
                files[str(root)] = {name.as_posix(): (root / name).read_bytes() for name in names}
                room -= size
                continue
            message = (
                f"The code and files in {root} ({size / 1e6:,.0f} MB) pass the limit of "
                f"{MAX_BYTES / 1e6:.0f} MB and are not sent. Each worker needs them at that path."
            )
            warn("files_not_sent", message)
        return cls(files, sorted(map(str, inputs.import_roots)))

    def unpack(self, scratch: Path) -> "Unpacked":
        """A worker that sees the very same files uses them in place, with all that lies beside."""
        places = {}
        for number, (root, files) in enumerate(self.files.items()):
            if all(_holds(Path(root, name), content) for name, content in files.items()):
                continue
            places[root] = str(scratch / str(number))
            for name, content in files.items():
                path = Path(places[root], name)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
        modules = {
            name.partition("/")[0].removesuffix(".py")
            for root in self.import_roots
            for name in self.files.get(root, ())
            if name.endswith(".py")
        }
        return Unpacked(places, [places.get(root, root) for root in self.import_roots], modules)


def _holds(path: Path, content: bytes) -> bool:
    try:
        return path.read_bytes() == content
    except OSError:
        return False


def anchored(job: Job) -> Job:
    """The job with its paths spelt as the parcel spells them, whatever the current folder."""

    def anchor(part: Outside) -> Outside:
        if isinstance(part, FileSpec):
            path = part.location.resolve()
            return part.model_copy(update={"folder": str(path.parent), "path": path.name})
        return part.model_copy(update={"folder": part.folder and str(Path(part.folder).resolve())})

    return replace(job, config=with_outside_parts(job.config, anchor))


@dataclass(frozen=True)
class Unpacked:
    places: dict[str, str]  # the copy of each of the sender's folders
    import_roots: list[str]
    modules: set[str]

    def activate(self) -> None:
        """A worker outlives a sweep, and may have imported an earlier version of these modules."""
        global _active
        if _active is self:
            return
        stale = self.modules | (_active.modules if _active else set())
        for name in [name for name in sys.modules if name.partition(".")[0] in stale]:
            del sys.modules[name]
        dropped = {*self.import_roots, *(_active.import_roots if _active else ())}
        sys.path[:] = [*self.import_roots, *(entry for entry in sys.path if entry not in dropped)]
        importlib.invalidate_caches()
        _active = self

    def relocated(self, job: Job) -> Job:
        def move(part: Outside) -> Outside:
            folder = self.places.get(part.folder or "", part.folder)
            return part.model_copy(update={"folder": folder})

        return replace(job, config=with_outside_parts(job.config, move))


_active: Unpacked | None = None
