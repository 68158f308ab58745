"""Typed front ends to numba.

numba's cache does not notice an edit to a function in another file, so a kernel that calls a
helper in another module is a `linked_kernel`.

The two private features of numba that are used here only save time, and are done without where
they are gone.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


class _ForgivingCache:
    """numba's cache, but a file that cannot be read or written only means compiling again."""

    def __init__(self, cache: Any) -> None:
        self._inner = cache

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)

    def load_overload(self, *key: Any) -> Any:
        try:
            return self._inner.load_overload(*key)
        except Exception:  # unpickling a damaged file can raise anything
            with suppress(OSError):
                self._inner.flush()
            return None

    def save_overload(self, *entry: Any) -> None:
        with suppress(Exception):  # saving reads the index first
            self._inner.save_overload(*entry)


def kernel(function: F) -> F:
    """Compile on first use, and keep the result on disk where there is somewhere to write."""
    try:
        compiled = numba.njit(cache=True, nogil=True, error_model="numpy")(function)
    except (RuntimeError, OSError):
        return cast(F, numba.njit(error_model="numpy")(function))
    if hasattr(getattr(compiled, "_cache", None), "load_overload"):
        compiled._cache = _ForgivingCache(compiled._cache)
    return cast(F, compiled)


def helper(function: F) -> F:
    """Compile a function that kernels call in a hot loop.

    It may not allocate arrays. In return it is inlined, and passing arrays to it costs no
    reference counting.
    """
    options = _supported({"_nrt": False, "forceinline": True, "no_cfunc_wrapper": True})
    return cast(F, numba.njit(error_model="numpy", **options)(function))


def _supported(options: dict[str, bool]) -> dict[str, bool]:
    """numba refuses an option that it does not know, but only once it compiles."""
    try:
        from numba.core.cpu import CPUTargetOptions
    except ImportError:
        return {}
    return {name: value for name, value in options.items() if hasattr(CPUTargetOptions, name)}
