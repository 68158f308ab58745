"""Keeps what users' code does to the process, but for its result, from reaching ours."""

import ctypes
import hashlib
import os
import re
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import Any

from recsim_eval.core.errors import DataWarning
from recsim_eval.core.wording import printable

# Names a folder with an empty file for each warning that has been shown. Workers inherit it.
_SHOWN = "RECSIM_EVAL_SHOWN_WARNINGS"
_LIBC = ctypes.CDLL(None) if os.name == "posix" else None
_MOVED_TO: dict[tuple[str, Path], Path] = {}  # (owner, our folder) -> where its code last was


@contextmanager
def showing_warnings_once() -> Iterator[None]:
    """Show each warning of users' code once, whichever process of this block it comes from."""
    with ExitStack() as stack:
        if _SHOWN not in os.environ:
            with suppress(OSError):  # with nowhere to write, they are left to Python
                folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
                os.environ[_SHOWN] = stack.enter_context(folder)
                stack.callback(os.environ.pop, _SHOWN, None)
        yield


def tell_once(text: str) -> None:
    """Within `showing_warnings_once`, print on stderr, unless one of its processes already has."""
    if (shown := os.environ.get(_SHOWN)) and _is_first(Path(shown), text):
        print(text, file=sys.stderr, flush=True)


@contextmanager
def contained(owner: str) -> Iterator[None]:
    """Run users' code with its prints on stderr, its warnings shown, and its own current folder."""
    with _own_folder(owner), _printing_to_stderr(), _showing_warnings():
        yield


@contextmanager
def _own_folder(owner: str) -> Iterator[None]:
    ours = Path.cwd()
    if theirs := _MOVED_TO.pop((owner, ours), None):
        with suppress(OSError):
            os.chdir(theirs)
    try:
        yield
    finally:
        with suppress(OSError):  # it may have moved to a folder and deleted it
            if (theirs := Path.cwd()) != ours:
                _MOVED_TO[owner, ours] = theirs
        os.chdir(ours)


@contextmanager
def _printing_to_stderr() -> Iterator[None]:
    """Compiled libraries and child processes write to the file descriptor, not to `sys.stdout`."""
    with ExitStack() as stack:
        with suppress(OSError):  # there may be no stdout or stderr at all
            _flush()
            ours = os.dup(1)
            stack.callback(os.close, ours)
            os.dup2(2, 1)
            stack.callback(os.dup2, ours, 1)
            stack.callback(_flush)
        with redirect_stdout(sys.stderr):
            yield


def _flush() -> None:
    if sys.__stdout__:
        sys.__stdout__.flush()
    if _LIBC:
        _LIBC.fflush(None)


@contextmanager
def _showing_warnings() -> Iterator[None]:
    """A study collects its warnings and keeps only its own, so users' go round it."""
    usual, shown = warnings.showwarning, os.environ.get(_SHOWN)

    def show(message: Any, category: type[Warning], file: str, line: int, *rest: Any) -> None:
        if shown is None or issubclass(category, DataWarning):
            usual(message, category, file, line, *rest)
        # A warning whose figures change from call to call is still one warning.
        elif _is_first(Path(shown), f"{file}:{line}:{re.sub(r'[0-9]+', '', str(message))}"):
            text = f"warning: {category.__name__} at {Path(file).name}:{line}: {message}"
            print(printable(text), file=sys.stderr, flush=True)

    warnings.showwarning = show  # type: ignore[assignment]
    try:
        yield
    finally:
        warnings.showwarning = usual


def _is_first(folder: Path, key: str) -> bool:
    name = hashlib.sha256(key.encode(errors="replace")).hexdigest()
    try:
        (folder / name).touch(exist_ok=False)
    except OSError as error:
        return not isinstance(error, FileExistsError)
    return True
