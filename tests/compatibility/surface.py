"""Lists the public surface, a line for each promise. Run it to add new lines to surface.txt."""

import argparse
import inspect
from pathlib import Path

import recsim_eval
from recsim_eval.cli.main import build_parser
from recsim_eval.config.explain import models_in
from recsim_eval.config.packaged import packaged_configs
from recsim_eval.config.study import StudyConfig

PINNED = Path(__file__).with_name("surface.txt")
LOG_MEMBERS = {"to_pandas", "n_users", "n_items", "user_ids", "item_ids", "items", "users"}


def arguments(name, function):
    for place, argument in enumerate(inspect.signature(function).parameters.values()):
        position = "keyword" if argument.kind is argument.KEYWORD_ONLY else place
        default = "" if argument.default is argument.empty else f"={argument.default!r}"
        yield f"{name}({position}: {argument.name}{default})"


def python_names():
    for name in recsim_eval.__all__:
        thing = getattr(recsim_eval, name)
        yield name
        if not inspect.isclass(thing):
            yield from arguments(name, thing)
            continue
        for member in {*vars(thing), *inspect.get_annotations(thing)}:
            if not member.startswith("_") and (name != "Log" or member in LOG_MEMBERS):
                yield f"{name}.{member}"
                if inspect.isfunction(method := getattr(thing, member, None)):
                    yield from arguments(f"{name}.{member}", method)


def flags():
    [commands] = [a for a in build_parser()._actions if isinstance(a, argparse._SubParsersAction)]
    for command, parser in commands.choices.items():
        for action in parser._actions:
            for flag in {*action.option_strings} - {"-h", "--help"}:
                yield f"recsim-eval {command} {flag}"


def keys(model, path, seen):
    if "kind" in model.model_fields:
        path = f"{path}<{model.model_fields['kind'].default}>"
    for name, field in model.model_fields.items():
        yield f"{path}.{name}"
        members = [inner for inner in models_in(field.annotation) if (name, inner) not in seen]
        if name not in ("base", "retrieve", "rank", "recommender", "policies"):
            for inner in members:
                yield from keys(inner, f"{path}.{name}", {*seen, (name, inner)})


def surface():
    configs = [f"packaged config {name}" for name in packaged_configs()]
    return {*python_names(), *flags(), *keys(StudyConfig, "config", set()), *configs}


def pinned():
    return set(PINNED.read_text("utf-8").splitlines())


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in sorted(pinned() | surface())), "utf-8")
