"""`Stream.uniform` for kernels, bit for bit: join the keys into a word, then draw from a stream."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from recsim_eval.core.jit import helper, kernel

F = TypeVar("F", bound=Callable[..., Any])


@helper
def _mix(word: np.uint64) -> np.uint64:
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@helper
def join(word: np.uint64, key: int) -> np.uint64:
    return _mix(word + np.uint64(key + 1) * np.uint64(0x9E3779B97F4A7C15))


@helper
def word_of(key: int) -> np.uint64:
    return join(np.uint64(0), key)


@helper
def uniform(word: np.uint64, stream: np.uint64) -> float:
    return float(np.int64(_mix(word ^ stream) >> np.uint64(12)) + 0.5) * 2.0**-52


def linked_kernel(function: F) -> F:
    """A kernel that calls helpers in other files.

    numba's cache would not notice an edit to those, so their digest becomes part of its name.
    """
    function.__qualname__ += f"_{_digest(function)}"
    return kernel(function)


def _digest(function: Callable[..., Any]) -> str:
    files, waiting, seen = set[str](), [function], set[object]()
    while waiting:
        seen.add(caller := waiting.pop())
        files.add(caller.__code__.co_filename)
        named = (caller.__globals__.get(name) for name in caller.__code__.co_names)
        called = {thing.py_func for thing in named if hasattr(thing, "py_func")}  # type: ignore[union-attr]
        waiting += called - seen
    return hashlib.sha256(b"".join(map(_source, sorted(files)))).hexdigest()[:12]


@cache
def _source(file: str) -> bytes:
    return Path(file).read_bytes() if Path(file).is_file() else b""
