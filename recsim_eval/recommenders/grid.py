"""Every combination of some values of a recommender's settings."""

from collections.abc import Mapping, Sequence
from itertools import product
from math import prod
from typing import Any, NamedTuple

from pydantic import ValidationError

from recsim_eval.core.errors import suggest
from recsim_eval.recommenders.base import Recommender

_MOST_VARIANTS = 200


class Variant(NamedTuple):
    settings: dict[str, Any]
    spec: Recommender


def variants(base: Recommender, grid: Mapping[str, Sequence[Any]]) -> list[Variant]:
    """The last key changes fastest. A bad key or value is a ValueError that names it."""
    if (size := prod(map(len, grid.values()))) > _MOST_VARIANTS:
        raise ValueError(f"the grid has {size:,} combinations. Keep it to {_MOST_VARIANTS}")
    for key, values in grid.items():
        if len({repr(value) for value in values}) < len(values):
            raise ValueError(f"grid.{key} has a value twice")
    found = []
    for values in product(*grid.values()):
        settings, spec = dict(zip(grid, values, strict=True)), base
        for key, value in settings.items():
            try:
                spec = _with(spec, key.split("."), value)
            except ValidationError as error:
                problem = error.errors()[0]["msg"].removeprefix("Value error, ")
                problem = problem.replace("Input should", "It must")
                raise ValueError(f"grid.{key} cannot be {value!r}. {problem}") from None
        found.append(Variant(settings, spec))
    return found


def _with(owner: Any, keys: list[str], value: Any) -> Any:
    if not keys:
        if isinstance(value, bool) and type(owner) in (int, float):
            raise ValueError(f"the grid has {str(value).lower()} where a number belongs")
        return value
    key, *rest = keys
    if not isinstance(owner, Recommender):  # the `params` of a user's class
        given = owner if isinstance(owner, dict) else {}
        return {**given, key: _with(given.get(key) if rest else None, rest, value)}
    known = [name for name in type(owner).model_fields if name != "kind"]
    if key not in known:
        hint = f"Did you mean params.{key}?" if "params" in known else suggest(key, known)
        raise ValueError(f'the grid\'s "{key}" is not a setting of {owner.kind}. {hint}')
    return type(owner).model_validate({**dict(owner), key: _with(getattr(owner, key), rest, value)})
