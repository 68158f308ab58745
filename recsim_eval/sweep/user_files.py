"""Users' own code and files: which of them a study reads, their digest, and a bundle of them.

The bundle carries them to workers that may not share a disk with the sweep.
"""

import ast
import hashlib
import importlib
import inspect
import site
import sys
import sysconfig
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import CodeType
from typing import Any, Self

from pydantic import BaseModel

from recsim_eval.config.study import StudyConfig
from recsim_eval.core.files import digest
from recsim_eval.core.notices import warn
from recsim_eval.core.plugins import Plugin
from recsim_eval.core.spec import FileSpec
from recsim_eval.readers.sources import locate
from recsim_eval.sweep.jobs import Job

Outside = Plugin | FileSpec

MAX_BYTES = 100_000_000


def with_outside_parts(value: Any, change: Callable[[Outside], Outside]) -> Any:
    """A copy of a config in which each spec that names code or a file has been changed."""
    if isinstance(value, Plugin | FileSpec):
        return change(value)
    if isinstance(value, dict):
        return {key: with_outside_parts(inner, change) for key, inner in value.items()}
    if isinstance(value, BaseModel):
        return value.model_copy(update=with_outside_parts(dict(value), change))
    return value


@dataclass
class UserFiles:
    """Gathers the files that studies need, as paths under the folder that each starts from."""

    files: dict[Path, set[Path]] = field(default_factory=dict)
    import_roots: set[Path] = field(default_factory=set)
    _digests: dict[object, str] = field(default_factory=dict)

    def add(self, config: StudyConfig) -> str:
        """Note a study's files. The digest changes whenever they, or its classes, do."""
        digests = []

        def note(part: Outside) -> Outside:
            key = part.location if isinstance(part, FileSpec) else (part.folder, _id_of(part))
            if key not in self._digests:
                self._digests[key] = self._digest(part)
            digests.append(self._digests[key])
            return part

        with_outside_parts(config, note)
        return digest_of(digests)

    def _digest(self, part: Outside) -> str:
        if isinstance(part, FileSpec):
            path = locate(part.location.resolve())[0]
            held = path.rglob("*") if path.is_dir() else [path]
            return self._keep(path.parent, filter(Path.is_file, held))
        target = part.load()
        module = part.label.partition(":")[0]
        digests = [] if isinstance(part.target, str) else list(_definition(target))
        top = sys.modules.get(module.partition(".")[0])
        start = getattr(top, "__file__", None) or next(iter(getattr(top, "__path__", [])), None)
        if start is None:  # a notebook or a prompt
            return digest_of(digests)
        path = Path(start).absolute()
        path = path.parent if path.name == "__init__.py" else path
        if _is_installed(path):
            own = getattr(sys.modules.get(module), "__file__", None)
            return digest_of([*digests, digest(Path(own)) if own else ""])
        # A script's classes travel by value, and its other lines may change between runs.
        files = _with_imports(path) - ({path} if module == "__main__" else set())
        self.import_roots.add(path.parent.resolve())
        return digest_of([*digests, self._keep(path.parent, files)])

    def _keep(self, root: Path, files: Iterable[Path]) -> str:
        names = sorted(path.relative_to(root) for path in files)
        self.files.setdefault(root.resolve(), set()).update(names)
        return digest_of(f"{name.as_posix()} {digest(root / name)}" for name in names)


def _id_of(plugin: Plugin) -> str | int:
    return plugin.target if isinstance(plugin.target, str) else id(plugin.target)


def digest_of(texts: Iterable[str]) -> str:
    return hashlib.sha256("\0".join(texts).encode(errors="backslashreplace")).hexdigest()[:24]


def _is_installed(path: Path) -> bool:
    homes = [sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()]
    return any(path.is_relative_to(home) for home in [*homes, str(Path(__file__).parents[1])])


def _with_imports(start: Path) -> set[Path]:
    """The files of a module or package, and of those beside it that it imports."""
    found: set[Path] = set()
    names, waiting = set[str](), [start]
    while waiting:
        for path in set(_files_of(waiting.pop())) - found:
            found.add(path)
            for name in set(_imported(path)) - names:
                names.add(name)
                waiting += [start.with_name(f"{name}.py"), start.with_name(name)]
    return found


def _files_of(module: Path) -> Iterator[Path]:
    """A package brings its data files. A folder with no `__init__.py` brings only its code."""
    if module.suffix and module.is_file():
        yield module
    for path in module.rglob("*" if (module / "__init__.py").is_file() else "*.py"):
        parts = path.relative_to(module).parts
        if path.is_file() and not any(part.startswith((".", "__pycache__")) for part in parts):
            yield path


def _imported(path: Path) -> Iterator[str]:
    try:
        tree = ast.parse(path.read_bytes() if path.suffix == ".py" else "")
    except (SyntaxError, ValueError):
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]


def _definition(value: Any) -> Iterator[str]:
    """What a class or function does, read from its bytecode, since a prompt keeps no source."""
    if inspect.isclass(value):
        for base in value.__mro__[:-1]:
            for name, member in vars(base).items():
                if callable(member) or not name.startswith("_"):
                    yield from _definition(getattr(member, "__func__", member))
    elif inspect.isfunction(value):
        for part in (value.__code__, *(value.__defaults__ or ())):
            yield from _definition(part)
    elif isinstance(value, CodeType):
        yield value.co_code.hex()
        for part in (*value.co_names, *value.co_consts):
            yield from _definition(part)
    elif isinstance(value, str | int | float):
        yield repr(value)
    elif isinstance(value, tuple):
        for part in value:
            yield from _definition(part)


@dataclass(frozen=True)
class Bundle:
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
    """The job with its paths spelt as the bundle spells them, whatever the current folder."""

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
