"""From a path, a packaged name or a mapping to a checked config, or to one clear error."""

from collections.abc import Iterator, Mapping
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from recsim_eval.config.document import ConfigSource, Document
from recsim_eval.config.memory import GIB, bytes_needed, machine_bytes, slates_per_day
from recsim_eval.config.study import StudyConfig
from recsim_eval.core.errors import InputError, suggest
from recsim_eval.core.plugins import Plugin, module_is_in
from recsim_eval.core.spec import Spec
from recsim_eval.core.yaml_text import KeyPath
from recsim_eval.offline.splits import WHY_NO_RANDOM_SPLIT
from recsim_eval.recommenders.base import Recommender
from recsim_eval.recommenders.outside import Learnt, Precomputed
from recsim_eval.recommenders.spec import RecommenderSpec
from recsim_eval.worlds.parts import ItemSettings
from recsim_eval.worlds.spec import WorldSpec

Root = TypeVar("Root", bound=Spec)
Problems = Iterator[tuple[KeyPath, str]]  # each with the path to blame
_FEWEST_SLATES = 10
_OF_ANY_CATALOGUE = ("ageing", "lifetime_days")
_OF_INVENTED_PEOPLE = (
    *(f"catalogue.{key}" for key in ItemSettings.model_fields if key not in _OF_ANY_CATALOGUE),
    "fitted", "tastes", "clicks", "boredom", "drift", "satisfaction.rate",
    "satisfaction.taste_weight", "satisfaction.quality_weight", "conversions.enjoyment_weight",
    "conversions.price_sensitivity",
)  # fmt: skip
_MUST_BE = {
    "int_": "a whole number",
    "float_": "a number",
    "finite_number": "a finite number",
    "bool_": "true or false",
    "string_type": "text",
    "tuple_type": "a list, in square brackets",
    "list_type": "a list, in square brackets",
    "dict_type": "a group of `key: value` settings",
    "model_": "a group of `key: value` settings",
    "greater_than_equal": "at least {ge:,}",
    "greater_than": "above {gt:,}",
    "less_than_equal": "at most {le:,}",
    "less_than": "below {lt:,}",
    "literal_error": "{expected}",
}


def read_document(source: ConfigSource, overrides: Mapping[str, Any] | None = None) -> Document:
    document = Document.read(source)
    for key, value in (overrides or {}).items():
        document = document.with_setting(key, value, "overrides")
    return document


def validate(document: Document, log_only: bool = False) -> StudyConfig:
    """Check everything that can be checked before any work, users' imports last."""
    config = _parse(document, StudyConfig)
    for path, problem in _in_the_world(config.world):
        raise InputError(f"{_setting(document, path)} {problem}")
    config = config.model_copy(update={"world": _sized(config.world, document)})
    problems = chain(
        _booleans_as_numbers(document.data, config),
        _in_any_run(config, log_only),
        () if log_only else _in_a_study(config),
    )
    for path, problem in problems:
        raise InputError(f"{_setting(document, path)} {problem}")
    for path, plugin in _plugins(config, ()):
        if not log_only or path[0] in ("world", "logging"):
            try:
                plugin.load()
            except InputError as error:
                where = _setting(document, path, ("target",))
                raise InputError(f"{where}: {error}") from error.__cause__
    return config


def _facts_of_file(world: WorldSpec) -> tuple[dict[str, Any], dict[str, Any]]:
    """The numbers of users and items, and any other settings that the file decides."""
    if world.matrix:
        from recsim_eval.worlds.matrix import read_answers

        answers = read_answers(world.matrix)
        return {"users": len(answers.user_ids), "items": len(answers.item_ids)}, {}
    from recsim_eval.worlds.twin.folder import StoredTwin

    assert world.twin is not None
    stored = StoredTwin.open(world.twin.location)
    if world.twin.digest not in (None, stored.digest):
        raise InputError(
            f"{world.twin.location} is not the twin that this study was run on: it has been fitted "
            "again or replaced. Restore that twin, or remove world.twin.digest to run on this one."
        )
    about = stored.about
    told = {"records": tuple(about.records), "assumed": tuple(about.assumed)}
    twin = world.twin.model_copy(update=told | {"digest": stored.digest})
    return {"users": about.users, "items": about.items}, {"twin": twin}


def _sized(world: WorldSpec, document: Document) -> WorldSpec:
    """A world whose people come from a file has that file's numbers of users and items."""
    if not world.has_real_people:
        return world
    try:
        sizes, facts = _facts_of_file(world)
    except InputError as error:
        raise InputError(f"{_setting(document, ('world', world.rung))}: {error}") from None
    for name, size in sizes.items():
        if name in world.model_fields_set and getattr(world, name) != size:
            raise InputError(
                f"{_setting(document, ('world', name))} is {getattr(world, name):,}, but "
                f"the {world.rung} has {size:,}. Remove world.{name}."
            )
    return world.model_copy(update=sizes | facts)


class _Alone(Spec):
    recommender: RecommenderSpec


def validate_recommender(given: str | Mapping[str, Any], n_items: int) -> Recommender:
    """One recommender's settings, outside any study."""
    spec = _parse(Document({"recommender": given}, "fit", Path.cwd()), _Alone).recommender
    if (size := sum(part.quadratic_bytes(n_items) for part in spec.parts())) > machine_bytes():
        raise InputError(
            f"This model is quadratic in items: {n_items:,} of them need {size / GIB:,.0f} GiB, "
            "more than the machine has. Drop rare items, or use item_knn."
        )
    return spec


def _parse(document: Document, root: type[Root]) -> Root:
    try:
        return root.model_validate(_anchored(document.data, document.folder))
    except ValidationError as error:
        raise InputError(_explain(error.errors(), document, root)) from None


def load_config(source: ConfigSource, overrides: Mapping[str, Any] | None = None) -> StudyConfig:
    return validate(read_document(source, overrides))


def resolved(config: StudyConfig) -> dict[str, Any]:
    """Every setting, defaults included, as plain data."""
    data = config.model_dump(mode="json")
    data["online"]["control"] = config.control
    return data


def _anchored(value: Any, folder: Path, path: KeyPath = ()) -> Any:
    """Give each spec that names a module or a file the whole path of the folder that holds it."""
    names_a_file = path in (("world", "matrix"), ("world", "twin"))
    if names_a_file and isinstance(value, str | Path):
        value = {"path": value}
    if not isinstance(value, Mapping):
        return value
    group = {
        key: inner if key in ("params", "sweep") else _anchored(inner, folder, (*path, key))
        for key, inner in value.items()
    }
    names_a_file |= group.get("kind") == "file"
    target, own = group.get("target"), group.get("folder")

    def holds_it(place: Path) -> bool:
        if names_a_file:
            return _exists(place / str(group.get("path")))
        return isinstance(target, str) and module_is_in(place, target.partition(":")[0])

    # A result folder that has moved may have brought the module or the file along.
    stated = [(folder / own).resolve()] if isinstance(own, str) and (target or names_a_file) else []
    if places := [*filter(holds_it, [*stated, folder]), *stated, *[folder] * names_a_file]:
        group["folder"] = str(places[0])
    return group


def _plugins(value: Any, path: KeyPath) -> Iterator[tuple[KeyPath, Plugin]]:
    if isinstance(value, Plugin):
        yield path, value
    elif isinstance(value, BaseModel | dict):
        for key, inner in dict(value).items():
            yield from _plugins(inner, (*path, key))


def _booleans_as_numbers(given: Any, read: Any, path: KeyPath = ()) -> Problems:
    """pydantic reads `true` as 1, which nobody means."""
    if isinstance(given, bool) and type(read) in (int, float):
        yield path, f"must be a number, not {_shown(given)}."
    elif isinstance(given, dict) and isinstance(read, BaseModel | dict):
        known = dict(read)
        for key, value in given.items():
            yield from _booleans_as_numbers(value, known.get(key), (*path, key))
    elif isinstance(given, list) and isinstance(read, tuple):
        for value in given:
            yield from _booleans_as_numbers(value, next(iter(read), None), path)


def _in_the_world(world: WorldSpec) -> Problems:
    if not world.has_real_people:
        return
    if world.matrix and world.twin:
        yield ("world", "matrix"), "cannot be set beside world.twin. Remove one of them."
    usual = WorldSpec()
    for dotted in _OF_INVENTED_PEOPLE:
        if attrgetter(dotted)(world) != attrgetter(dotted)(usual):
            problem = f"has no effect, since the users and items come from the {world.rung}."
            yield ("world", *dotted.split(".")), f"{problem} Remove it."


def _in_any_run(config: StudyConfig, log_only: bool) -> Problems:
    world, size = config.world, config.logging.slate_size
    if isinstance(config.logging.recommender, Learnt) and not world.twin:
        yield ("logging", "recommender"), "can be learnt only on a twin. Name a recommender."
    if world.twin and world.arrivals.new_items:
        yield ("world", "arrivals", "new_items"), "must be 0: a twin's items are those of its log."
    if size > world.first_items:
        later = f", {world.first_items} of them on the first day" * (size <= world.items)
        yield (
            ("logging", "slate_size"),
            f"is {size}, but the catalogue has {world.items} items{later}. "
            "Shorten the slate or raise world.items.",
        )
    needs, limit = bytes_needed(config, log_only), machine_bytes()
    if sum(needs.values()) > limit:
        largest = max(needs, key=needs.__getitem__)
        key, fix = "users", "Lower world.users, logging.days or online.days."
        if "items" in largest:
            key, fix = "items", "Lower world.items, or drop models such as ease."
        yield (
            ("world", key),
            f"is too large: this needs about {sum(needs.values()) / GIB:,.0f} GiB of memory, "
            f"most of it for {largest}, and the machine has {limit / GIB:.0f} GiB. {fix}",
        )


def _in_a_study(config: StudyConfig) -> Problems:
    online, names = config.online, list(config.candidates)
    named: list[tuple[KeyPath, str]] = [(("online", "control"), config.control)]
    named += [(("online", "policies", name), name) for name in online.policies]
    named += [(("online", "split", name), name) for name in online.split or ()]
    for path, name in named:
        if name not in names:
            yield path, f'names "{name}", which is not a candidate. {suggest(name, names)}'
    if online.split and (left_out := [name for name in names if name not in online.split]):
        yield ("online", "split"), f'gives no share to "{left_out[0]}". Give every candidate one.'
    for key, outcomes in (("primary", [online.primary]), ("guardrails", online.guardrails)):
        if "time_spent" in outcomes and not config.world.has_time_spent:
            yield ("online", key), "names time_spent, which needs `world.time_spent: on`."
    if online.interleaving and online.retrain_days and config.world.catalogue.lifetime_days:
        yield (
            ("online", "interleaving"),
            "cannot be true when items expire and models are refitted, since interleaved models "
            "are never refitted. Set it to false.",
        )
    days = config.logging.days
    cut = config.offline.split.cut(0, days)
    if config.is_self_selected and config.offline.rewards:
        yield (
            ("offline", "rewards"),
            "must be [] here: people's own choices have no propensities, so no off-policy "
            "estimate can be made from them.",
        )
    for period, length in () if cut is None else (("test", days - cut), ("training", cut)):
        if length * slates_per_day(config) < _FEWEST_SLATES:
            yield (
                ("offline", "split"),
                f"leaves an empty or nearly empty {period} period, of {length:.2g} days. "
                "Change test_fraction, or raise logging.days or world.users.",
            )
    for name, candidate in config.candidates.items():
        if any(isinstance(part, Learnt) for part in candidate.parts()[1:]):
            yield ("candidates", name), "wraps learnt, which can only be served as it is."
        if isinstance(candidate, Learnt) and (config.assumes_clicks or not config.world.twin):
            yield (
                ("candidates", name),
                "cannot be a candidate here: learnt is the ranker behind a twin of impressions.",
            )
    for model in config.recommenders():
        if not isinstance(model, Precomputed):
            continue
        if not _exists(model.location):
            yield ("candidates",), f"names the file {model.location}, which does not exist."
        if config.replicates > 1 and not config.world.has_real_people:
            problem = f"must be 1 with {model.path}: each replicate has other users and items."
            yield ("replicates",), problem


def _exists(location: Path) -> bool:
    """It may be a folder of Parquet files, or name a sheet, as `book.xlsx#Sheet` does."""
    return location.exists() or Path(str(location).rpartition("#")[0]).is_file()


def _explain(errors: list[ErrorDetails], document: Document, root: type[BaseModel]) -> str:
    """One of pydantic's errors, as a sentence that says where, what, and what to do."""
    # A misspelt key also makes the right one seem to be missing, so report it first.
    error = min(errors, key=lambda error: error["type"] != "extra_forbidden")
    path, owner = _trace(error["loc"], root)
    if error["type"] == "union_tag_invalid":
        path = (*path, "kind")
    return _setting(document, path) + _problem(error, path, owner)


def _setting(document: Document, path: KeyPath, line_of: KeyPath = ()) -> str:
    """Its place and its name, as in "study.yaml:3: world.users"."""
    return f"{document.where((*path, *line_of))}: {'.'.join(map(str, path)) or 'the config'}"


def _problem(error: ErrorDetails, path: KeyPath, owner: type[BaseModel]) -> str:
    kind, context, given = error["type"], error.get("ctx", {}), error["input"]
    if kind == "extra_forbidden":
        key, names = str(path[-1]), list(owner.model_fields)
        if ":" in key:
            return " is not a setting. Put a space after the colon."
        if key.isdigit():
            return " is not a setting. Write numbers with no comma, such as 10000 or 0.5."
        of = f" of {owner.model_fields['kind'].default}" if "kind" in names else ""
        hint = suggest(key, names)
        return f" is not a setting{'' if hint.startswith('Did') else of}. {hint}"
    if kind == "union_tag_invalid":
        if path[-2:] == ("split", "kind") and "random" in context["tag"].lower():
            return f" cannot be random. {WHY_NO_RANDOM_SPLIT}"
        kinds = [tag.strip("' ") for tag in context["expected_tags"].split(",")]
        return f' cannot be "{context["tag"]}". {suggest(context["tag"], kinds)}'
    if kind == "union_tag_not_found":
        return " needs a `kind`, which says what it is."
    if kind == "missing":
        return " is missing. Add it."
    if kind == "too_short":
        return f" needs at least {context['min_length']} entry."
    for prefix, wanted in _MUST_BE.items():
        if kind.startswith(prefix):
            bounds = {k: int(v) if v in (0, 1) else v for k, v in context.items()}
            return f" must be {wanted.format(**bounds)}, not {_shown(given)}."
    message = error["msg"].removeprefix("Value error, ").rstrip(".")
    return f" {message}." if message.startswith(("must ", "needs ")) else f": {message}."


def _shown(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return {None: "empty", True: "true", False: "false"}[value]
    text = f'"{value}"' if isinstance(value, str) else repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def _trace(location: KeyPath, root: type[BaseModel]) -> tuple[KeyPath, type[BaseModel]]:
    """The keys as the user wrote them, without union tags, and the spec that holds the last."""
    path: list[str | int] = []
    owner, options, in_collection = root, [root], False
    for step in location:
        tagged = [model for model in options if _kind(model) == step]
        if in_collection:
            in_collection = False
        elif len(options) > 1 and tagged:
            options = tagged
            continue
        elif options:
            owner = options[0]
            field = owner.model_fields.get(str(step))
            options = models_in(field.annotation) if field else []
            origin = getattr(field and field.annotation, "__origin__", None)
            in_collection = origin in (dict, tuple, list)
        elif isinstance(step, str):
            continue  # the name of one branch of a union of plain types
        path.append(step)
    return tuple(path), owner


def _kind(model: type[BaseModel]) -> Any:
    return model.model_fields["kind"].default if "kind" in model.model_fields else None


def models_in(annotation: Any) -> list[type[BaseModel]]:
    """The specs that a field of this type can hold."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        annotation.model_rebuild()
        return [annotation]
    return [model for argument in get_args(annotation) for model in models_in(argument)]
