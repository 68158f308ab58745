"""Checks the lists of items that users' models and policies return."""

from typing import Any

import numpy as np

from recsim_eval.core.arrays import Ints
from recsim_eval.core.errors import InputError
from recsim_eval.core.plugins import blame


def checked_lists(given: Any, where: str, n_requests: int, n_items: int) -> Ints:
    """A row of distinct item indices for each request, with any -1 at its end.

    >>> checked_lists([[2, 0], [1]], "mine", 2, 3).tolist()
    [[2, 0], [1, -1]]
    """
    with blame(f"Reading the result of {where} as rows of item indices"):
        if isinstance(given, list | tuple) and all(np.ndim(row) == 1 for row in given):
            width = max(map(len, given), default=0)
            given = [[*row, *[-1] * (width - len(row))] for row in given]
        lists = np.asarray(given)
    if lists.ndim != 2 or len(lists) != n_requests:
        got = "None" if given is None else f"shape {lists.shape}"
        raise InputError(
            f"{where} returned {got} for {n_requests} requests. It must return a row of item "
            "indices for each request."
        )
    if not lists.size:
        return np.zeros((n_requests, 0), np.int32)
    if lists.dtype.kind not in "iu" and (lists.dtype.kind != "f" or np.any(lists % 1 != 0)):
        raise InputError(
            f"{where} returned {lists.dtype} values such as {lists.tolist()[0][0]!r:.40}. Return "
            "whole item indices, best first, not scores or ids."
        )
    if lists.min() < -1 or lists.max() >= n_items:
        unknown = lists[(lists < -1) | (lists >= n_items)][0]
        raise InputError(
            f"{where} returned the unknown item {unknown:.0f}. Items are indices from 0 to "
            f"{n_items - 1}, and -1 pads a short list."
        )
    lists = lists.astype(np.int32)
    ordered = np.sort(lists, axis=1)
    if (twice := (ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] >= 0)).any():
        raise InputError(
            f"{where} returned item {ordered[:, 1:][twice][0]} twice in one list. "
            "Give each item once, and pad a short list with -1."
        )
    if np.any((lists[:, :-1] < 0) & (lists[:, 1:] >= 0)):
        raise InputError(f"{where} returned an item after a -1. Put the padding at the end.")
    return lists
