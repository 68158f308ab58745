"""Typed front ends to numba, which is imported only when a compiled function is first called.

The private features of numba that are used here only save time, and are done without where they
are gone.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property, update_wrapper
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np

from recsim_eval.core.own_code import tell_once

F = TypeVar("F", bound=Callable[..., Any])

_COMPILING = "note: Compiling, which can take half a minute. Later runs reuse the result."

# In compiled code, an index of this type is not checked for wrapping around.
unsigned = cast(Callable[[Any], int], np.uint32)


def kernel(function: F) -> F:
    """Compile on first use, and keep the result on disk where there is somewhere to write."""
    return cast(F, _Kernel(function))


def lean_kernel(function: F) -> F:
    """A kernel that allocates and returns no array, and so pays for no reference counting."""
    return cast(F, _Kernel(function, _nrt=False))


def helper(function: F) -> F:
    """Compile a function that kernels call in a hot loop.

    It may not allocate arrays. In return it is inlined, and passing arrays to it costs no
    reference counting.
    """
    return cast(F, _Helper(function))


class _Compiled:
    for_python: Any  # numba's dispatchers
    for_kernels: Any

    def __init__(self, function: Callable[..., Any], **options: bool) -> None:
        update_wrapper(self, function)
        self.function, self._options = function, options

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.for_python(*args, **kwargs)

    def source_files(self) -> set[str]:
        """Its own file, and those of all the compiled functions that it calls."""
        found, waiting = {self}, [self]
        while waiting:
            caller = waiting.pop().function
            named = (caller.__globals__.get(name) for name in caller.__code__.co_names)
            called = {thing for thing in named if isinstance(thing, _Compiled)} - found
            found |= called
            waiting += called
        return {one.function.__code__.co_filename for one in found}


class _Kernel(_Compiled):
    @cached_property
    def for_python(self) -> Any:
        files = self.source_files()
        if linked := len(files) > 1:
            # numba's cache would not notice an edit to another file, so the name holds a digest.
            digest = hashlib.sha256(b"".join(map(_source, sorted(files)))).hexdigest()[:12]
            self.function.__qualname__ += f"_{digest}"
        options = {"nogil": True, **_supported(self._options)}
        try:
            compiled = _njit(self.function, cache=True, **options)
        except (RuntimeError, OSError):
            return _njit(self.function, **options)
        if hasattr(getattr(compiled, "_cache", None), "load_overload"):
            # Kernels that stand alone compile in a moment, which is not worth a word.
            compiled._cache = _ForgivingCache(compiled._cache, announces=linked)
        return compiled

    @cached_property
    def for_kernels(self) -> Any:
        return self.for_python


class _Helper(_Compiled):
    @cached_property
    def for_python(self) -> Any:
        return _njit(self.function)

    @cached_property
    def for_kernels(self) -> Any:
        """With no code to unpack Python's arguments, which takes as long to compile as the rest."""
        options = {"_nrt": False, "forceinline": True, "no_cpython_wrapper": True}
        return _njit(self.function, **_supported(options))


def _njit(function: Callable[..., Any], **options: bool) -> Any:
    options |= _supported({"no_cfunc_wrapper": True})
    return _numba().njit(error_model="numpy", **options)(function)


@cache
def _numba() -> Any:
    import numba
    from numba.extending import typeof_impl

    typeof_impl.register(_Compiled, lambda value, _: numba.typeof(value.for_kernels))
    return numba


def _supported(options: dict[str, bool]) -> dict[str, bool]:
    """numba refuses an option that it does not know, but only once it compiles."""
    try:
        from numba.core.cpu import CPUTargetOptions
    except ImportError:
        return {}
    return {name: value for name, value in options.items() if hasattr(CPUTargetOptions, name)}


@cache
def _source(file: str) -> bytes:
    return Path(file).read_bytes() if Path(file).is_file() else b""


class _ForgivingCache:
    """numba's cache, but a file that cannot be read or written only means compiling again."""

    def __init__(self, inner: Any, announces: bool) -> None:
        self._inner, self._announces = inner, announces

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)

    def load_overload(self, *key: Any) -> Any:
        try:
            found = self._inner.load_overload(*key)
        except Exception:  # unpickling a damaged file can raise anything
            found = None
            with suppress(OSError):
                self._inner.flush()
        if found is None and self._announces:
            tell_once(_COMPILING)
        return found

    def save_overload(self, *entry: Any) -> None:
        with suppress(Exception):  # saving reads the index first
            self._inner.save_overload(*entry)
