"""The errors and warnings that users see."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Bad input. The message says where it is, what is wrong and how to fix it."""


class DataWarning(UserWarning):
    """The data was read, but something about it weakens or changes the answer.

    `code` names the kind of warning, and stays the same when the wording changes.
    """

    def __init__(self, *args: object, code: str = "other") -> None:
        super().__init__(*args)
        self.code = code


def suggest(name: str, options: Iterable[str]) -> str:
    """A sentence that points from a wrong name to the nearest right one, or lists them.

    >>> suggest("epsilom", ["kind", "epsilon"])
    'Did you mean "epsilon"?'
    >>> suggest("zzz", ["kind", "epsilon"])
    'Choose from: kind, epsilon.'
    """
    by_folded = {option.casefold(): option for option in options}
    nearest = difflib.get_close_matches(name[:200].casefold(), by_folded, n=1)
    if nearest:
        return f'Did you mean "{by_folded[nearest[0]]}"?'
    names = list(by_folded.values())
    return f"Choose from: {', '.join(names[:30])}{', ...' if len(names) > 30 else '.'}"
