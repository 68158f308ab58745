"""Checks the options of an analysis, before any file is read."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

from pydantic import ValidationError

from recsim_eval.abtest.spec import Standards
from recsim_eval.core.errors import InputError, suggest


def as_names(names: object) -> list[str]:
    """No name, one or several, without repeats."""
    if isinstance(names, str) or not isinstance(names, Iterable):
        names = [] if names is None else [names]
    return list(dict.fromkeys(map(str, names)))


def as_mapping(given: object, option: str, example: str) -> dict[str, Any]:
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise InputError(f"{option} must be a dict, such as {example}.")
    return {str(name): value for name, value in given.items()}


def check_standards(values: Mapping[str, float | None]) -> Standards:
    try:
        return Standards.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0]).replace("_", " ")
        message = problem["msg"].replace("Input", "It")
        raise InputError(f"The {name} is {problem['input']}. {message}.") from None


def check_are_metrics(names: Iterable[str], metrics: Sequence[str], option: str) -> None:
    for name in names:
        if name not in metrics:
            raise InputError(
                f'{option} names "{name}", which is not a metric. {suggest(str(name), metrics)}'
            )


def check_caps(caps: Mapping[str, float]) -> None:
    for name, quantile in caps.items():
        if not (isinstance(quantile, Real) and 0.5 <= quantile < 1):
            raise InputError(
                f'The cap of "{name}" is {quantile}. Give a quantile from 0.5 to below 1, '
                "such as 0.99."
            )
