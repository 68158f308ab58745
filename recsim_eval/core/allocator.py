"""Tunes memory management in the processes that are ours: commands and their workers."""

import atexit
import ctypes
import gc
import sys
from functools import cache

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
_MIB = 1 << 20


@cache
def tune_allocator() -> None:
    """Spend less time on memory, for the rest of this process."""
    # Importing and compiling make many objects that last. Collecting would go over them often, and
    # several times more on the way out.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # glibc hands freed arrays back to the system, which must then clear each page for the next one.
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        for size in (32, 128):  # older versions refuse the second
            mallopt(_M_MMAP_THRESHOLD, size * _MIB)
        mallopt(_M_TRIM_THRESHOLD, 512 * _MIB)
