"""Writes the config reference, its schema and the API reference from the code: `make reference`."""

import ast
import inspect
import json
import re
import textwrap
from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

import recsim_eval
from recsim_eval.api.truth import Truth
from recsim_eval.config.load import models_in
from recsim_eval.config.study import StudyConfig
from recsim_eval.recommenders.base import FittedModel
from recsim_eval.worlds.fitted import Fitted
from recsim_eval.worlds.parts import Extra, Part

INTRODUCTION = """# Config reference

Every key, with its default. [Writing a config](config.md) explains the syntax. This page is
generated from the code by `make reference`.
"""
FAMILIES = {"recommender": "Recommenders", "policy": "Policies", "attention": "Attention"}
FAMILIES |= {"split": "Splits", "metrics": "Your own classes", "estimators": "Your own classes"}
FAMILIES |= {"candidates": "Recommenders", "base": "Recommenders", "policies": "Policies"}
FAMILIES |= {"retrieve": "Recommenders", "rank": "Recommenders"}
BOUNDS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}

GENERATED = "<!-- The rest of this page is written from the code by `make reference`. -->"
LINE_LENGTH = 100
EXPLAINED_ALIASES = ("ArrayLike", "ConfigSource", "Floats", "Ints", "PathLike", "Source")
# The public members of each class that has its own. `Log` is described by hand.
MEMBERS = {
    recsim_eval.Result: ("config", "log", "charts", "chart"),
    recsim_eval.Calibration: ("config", "checks", "in_sample", "assumed", "notes"),
    FittedModel: ("recommend", "score"),
    Truth: ("examination", "relevance", "satisfaction"),
}


def _about(model: type[BaseModel]) -> str:
    return " ".join((inspect.getdoc(model) or "").split())


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    if isinstance(value, dict) and value:
        return ", ".join(f"`{kind}`" for kind in value.values())
    return f"`{json.dumps(getattr(value, 'kind', value))}`".replace('"', "")


def _allowed(field: FieldInfo) -> str:
    if get_origin(field.annotation) is Literal:
        return ", ".join(f"`{word}`" for word in get_args(field.annotation))
    return ", ".join(
        f"{sign} {getattr(rule, name):,.12g}"
        for rule in field.metadata
        for name, sign in BOUNDS.items()
        if hasattr(rule, name)
    )


def _section(title: str, model: type[BaseModel], families: dict[str, list[Any]]) -> Iterator[str]:
    rows, groups = [], []
    for name, field in model.model_fields.items():
        inner, allowed = models_in(field.annotation), _allowed(field)
        if inner and name in FAMILIES:
            family = FAMILIES[name]
            families.setdefault(family, inner)
            allowed = f"[{family.lower()}](#{family.lower().replace(' ', '-')})"
        elif inner and inner != [Fitted]:
            groups.append((f"{title}.{name}".removeprefix("Top level."), inner[0]))
            continue
        if name != "kind":
            rows.append(f"| `{name}` | {_default(field)} | {allowed} | {field.description} |")
    level = "###" if "." in title or ":" in title else "##"
    yield f"{level} {title}\n\n{_about(model)}\n"
    if rows:
        yield "\n".join(["| Key | Default | Allowed | Meaning |", "|---|---|---|---|", *rows, ""])
    for path, group in groups:
        yield from _section(path, group, families)


def reference() -> str:
    families: dict[str, list[Any]] = {}
    parts = [INTRODUCTION, *_section("Top level", StudyConfig, families)]
    for family, members in families.items():
        parts.append(f"## {family}\n")
        for member in members:
            parts += _section(f"kind: {member.model_fields['kind'].default}", member, {})
    return "\n".join(parts)


def _with_shorthands(node: Any, switchable: set[str]) -> Any:
    """Allow what the loader allows: a kind alone, a default kind left out, and `off`."""
    if isinstance(node, list):
        return [_with_shorthands(item, switchable) for item in node]
    if not isinstance(node, dict):
        return node
    node = {key: _with_shorthands(value, switchable) for key, value in node.items()}
    if "discriminator" in node:
        kinds = list(node.pop("discriminator")["mapping"])
        node["anyOf"] = [*node.pop("oneOf"), {"enum": kinds + ["off", False] * ("trust" in kinds)}]
    if str(node.get("$ref")).rpartition("/")[2] in switchable:
        node["anyOf"] = [{"$ref": node.pop("$ref")}, {"enum": ["off", "on", False, True]}]
    return node


def schema() -> str:
    switchable = {part.__name__ for part in (*Part.__subclasses__(), *Extra.__subclasses__())}
    content = _with_shorthands(StudyConfig.model_json_schema(), switchable)
    draft = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(draft | content, indent=1, ensure_ascii=False) + "\n"


def _annotation(node: ast.expr, function: Any) -> str:
    """With every alias spelled out, but for those that the page explains."""

    def spelled_out(name: re.Match[str]) -> str:
        first, *rest = name[0].split(".")
        value = inspect.unwrap(function).__globals__.get(first)
        value = value and reduce(getattr, rest, value)
        is_alias = get_origin(value) and name[0] not in EXPLAINED_ALIASES
        return re.sub(r"(\w+\.)+", "", str(value) if is_alias else name[0])

    text = node.value if isinstance(node, ast.Constant) and node.value else ast.unparse(node)
    return re.sub(r"[\w.]+", spelled_out, text)


def _signature(function: Any) -> str:
    """As the source writes it, which does not depend on the versions of Python and pandas."""
    [node] = ast.parse(textwrap.dedent(inspect.getsource(function))).body
    given = node.args
    defaults = [None] * (len(given.args) - len(given.defaults)) + given.defaults + given.kw_defaults
    parts = [
        f"{argument.arg}: {_annotation(argument.annotation, function)}"
        + (f" = {ast.unparse(default)}" if default else "")
        for argument, default in zip(given.args + given.kwonlyargs, defaults, strict=True)
        if argument.arg != "self"
    ]
    if given.kwonlyargs:
        parts.insert(-len(given.kwonlyargs), "*")
    returns = _annotation(node.returns, function)
    if "contextmanager" in map(ast.unparse, node.decorator_list):
        returns = returns.replace("Iterator", "ContextManager")
    text = f"{node.name}({', '.join(parts)}) -> {returns}"
    if len(text) > LINE_LENGTH:
        text = "\n".join([f"{node.name}(", *(f"    {part}," for part in parts), f") -> {returns}"])
    return f"```py\n{text}\n```".replace("'", '"')


def _docstring(thing: Any) -> Iterator[str]:
    """Its paragraphs as Markdown, with `Args:` and `Attributes:` as tables, and no doctests."""
    headers = {"Args:": "Argument", "Attributes:": "Attribute", "Raises:": "Raises"}
    for paragraph in inspect.cleandoc(thing.__doc__).split("\n\n"):
        title, _, rest = paragraph.partition("\n")
        if title in headers:
            entries = re.split(r"\n(?=\S)", textwrap.dedent(rest))
            cells = (
                " ".join(entry.split()).replace("|", "\\|").split(": ", 1) for entry in entries
            )
            rows = (f"| `{name}` | {text} |" for name, text in cells)
            yield "\n".join([f"| {headers[title]} | Meaning |", "|---|---|", *rows])
        elif not title.startswith(">>>"):
            yield paragraph


def _described(thing: Any, title: str) -> Iterator[str]:
    yield title
    if inspect.isfunction(thing):
        yield _signature(thing)
    yield from _docstring(thing)
    for name in MEMBERS.get(thing, ()):
        yield from _described(vars(thing)[name], f"#### `{thing.__name__}.{name}`")


def api_reference() -> str:
    page = Path(__file__).with_name("python-api.md").read_text("utf-8")
    public = [getattr(recsim_eval, name) for name in recsim_eval.__all__ if name != "Log"]
    groups = {
        "Functions": filter(inspect.isfunction, public),
        "Classes": filter(inspect.isclass, public),
        "Objects that functions return": (FittedModel, Truth),
    }
    parts = [page.partition(GENERATED)[0] + GENERATED]
    for group, things in groups.items():
        parts.append(f"## {group}")
        for thing in things:
            parts += _described(thing, f"### `{thing.__name__}`")
    return "\n\n".join(parts) + "\n"


FILES = {
    "config-reference.md": reference,
    "config.schema.json": schema,
    "python-api.md": api_reference,
}

if __name__ == "__main__":
    for file, make in FILES.items():
        Path(__file__).with_name(file).write_text(make(), "utf-8")
