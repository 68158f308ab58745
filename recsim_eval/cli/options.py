"""The options that commands share: for their results, their tables and their configs."""

from __future__ import annotations

import argparse
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from recsim_eval.cli.output import print_json, tell
from recsim_eval.core.errors import InputError
from recsim_eval.core.wording import listing
from recsim_eval.readers.options import DATE_ORDERS, EVERY_COLUMN, reading
from recsim_eval.results.folder import check_new_folder, paths_in
from recsim_eval.results.verdict import Standing

if TYPE_CHECKING:
    import pandas as pd

    from recsim_eval.config.document import Document
    from recsim_eval.results.base import BaseResult

_Parser = argparse._ActionsContainer  # a parser, or a group of its options
Result = TypeVar("Result", bound="BaseResult")

GATE_CLOSED = 3


def add_list(
    parser: _Parser, flag: str, metavar: str, about: str, *, required: bool = False
) -> None:
    """An option that takes several values, and may be repeated."""
    parser.add_argument(
        flag, action="extend", nargs="+", default=[], required=required, metavar=metavar, help=about
    )


def add_repeated(parser: _Parser, flag: str, metavar: str, about: str) -> None:
    """An option that takes one value, and may be repeated."""
    parser.add_argument(flag, action="append", default=[], metavar=metavar, help=about)


def add_number(parser: _Parser, flag: str, about: str, default: float | None = None) -> None:
    about += "" if default is None else f" (default: {default:g})"
    parser.add_argument(flag, type=float, default=default, metavar="X", help=about)


def fraction(text: str) -> float:
    """A number, which may be written as a percentage.

    >>> fraction("0.9"), fraction("10%")
    (0.9, 0.1)
    """
    return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)


def by_name(pairs: Iterable[tuple[str, str]], usage: str) -> dict[str, str]:
    """An option's NAME=VALUE pairs. `usage` is its flag, and then the form that it takes."""
    flag, _, form = usage.partition(" ")
    named: dict[str, str] = {}
    for name, value in pairs:
        if not name or not value:
            raise InputError(f'{flag} "{name or value}" must be {form}.')
        if name in named:
            raise InputError(f'{flag}: "{name}" is used twice. Keep one, or give it as {form}.')
        named[name] = value
    return named


def named_files(texts: Sequence[str], usage: str) -> dict[str, str]:
    """Name -> file. A bare file is named by its stem, or by more where stems clash."""
    bare = {text: Path(text) for text in texts if "=" not in text or Path(text).exists()}
    uses = Counter(name for path in bare.values() for name in {path.stem, path.name})
    names = {
        text: next((name for name in (path.stem, path.name) if uses[name] == 1), text)
        for text, path in bare.items()
    }
    pairs = ((names[text], text) if text in bare else text.partition("=")[::2] for text in texts)
    return by_name(pairs, usage)


# Results


def add_result_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", type=Path, metavar="DIR", help="also save the result in this folder")
    add("--force", action="store_true", help="replace an earlier result of the same kind")
    add("--json", action="store_true", help="print one list of records")


def inputs_of(args: argparse.Namespace) -> tuple[Path, ...]:
    """Every file that the command line names, other than `--out`."""
    return paths_in(*(value for name, value in vars(args).items() if name != "out"))


def check_out(args: argparse.Namespace, kind: str) -> None:
    """Refuse, before any work, an `--out` that could not take a result of this kind."""
    if args.out:
        check_new_folder(args.out, args.force, kind, inputs_of(args))


def add_overrule(parser: argparse.ArgumentParser, checks: Collection[str]) -> None:
    parser.add_argument(
        "--overrule",
        action="append",
        default=[],
        choices=checks,
        metavar="CHECK",
        help=f"give the verdict even if this check fails: {', '.join(checks)}",
    )


def add_fail_on(parser: argparse.ArgumentParser, comparison: str) -> None:
    """`comparison` completes "when ...", as in "an arm, against the control,"."""
    parser.add_argument(
        "--fail-on",
        choices=("worse", "not-better"),
        help=f"exit with code 3 when {comparison} is shown to be worse, or not shown to be better. "
        "A verdict that is withheld fails either way",
    )


def gate(fail_on: str | None, standings: Mapping[str, Standing]) -> int:
    """The exit code, given a verdict's standings."""
    problems = {"worse": "shown to be worse", "withheld": "without a verdict, since a check failed"}
    if fail_on == "not-better":
        problems |= dict.fromkeys(("worse", "unclear"), "not shown to be better")
    failed: dict[str, list[str]] = {}
    for name, standing in standings.items():
        if fail_on and standing in problems:
            failed.setdefault(problems[standing], []).append(name)
    for problem, names in failed.items():
        tell(f"failed: {listing(names)} {'is' if len(names) == 1 else 'are'} {problem}.")
    return GATE_CLOSED if failed else 0


def conclude(
    args: argparse.Namespace,
    result: Result,
    records: Callable[[Result], pd.DataFrame],
    show: Callable[[Result], None],
) -> int:
    """Save a result, print its `records` or `show` it, and give the exit code."""
    for note in result.notes:
        tell(note)
    if args.out:
        result.save(args.out, force=args.force)
    if args.json:
        print_json(records(result))
    else:
        show(result)
    if args.out:
        page = args.out / "report.html"
        tell(f"Wrote {args.out}." + f" Open {page} for the whole picture." * page.is_file())
    return gate(args.fail_on, result.verdict.standings)


# Tables


def add_column_option(parser: argparse.ArgumentParser) -> None:
    add_repeated(
        parser,
        "--column",
        "ROLE=HEADER",
        "the column that plays a role, such as user=customer_no, when its name is not "
        "recognised; repeat for each role",
    )


def parse_columns(args: argparse.Namespace) -> dict[str, str]:
    """Role -> header.

    >>> parse_columns(argparse.Namespace(column=["User=customer no"]))
    {'user': 'customer no'}
    """
    pairs = (text.partition("=")[::2] for text in args.column)
    roles = [(role.strip().lower(), header.strip()) for role, header in pairs]
    return by_name(dict.fromkeys(roles), "--column ROLE=HEADER, such as user=customer_no")


def add_reading_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("how the files are read")
    group.add_argument(
        "--sheet", metavar="NAME", help="a workbook's sheet; FILE.xlsx#NAME names one file's sheet"
    )
    group.add_argument(
        "--date-order", type=str.lower, choices=DATE_ORDERS, help="for dates such as 01/02/24"
    )
    group.add_argument(
        "--encoding", metavar="NAME", help="of text that is not UTF-8, such as shift_jis"
    )
    add_repeated(
        group,
        "--missing",
        "[COLUMN=]MARK",
        "a mark for a missing value, such as ? or user_id=0; may be repeated",
    )
    add_repeated(
        group,
        "--where",
        "COLUMN=VALUE",
        "keep only these rows, in each file that has the column; COLUMN!=VALUE drops them. "
        "Repeat a column to keep any of several values",
    )


def reading_as_stated(args: argparse.Namespace) -> AbstractContextManager[None]:
    """Apply those options, if the command has them, to every file that the block reads."""
    if "missing" not in args:
        return reading()
    missing: dict[str, list[str]] = {}
    for text in args.missing:
        column, equals, mark = text.partition("=")
        missing.setdefault(column if equals else EVERY_COLUMN, []).append(mark if equals else text)
    return reading(
        sheet=args.sheet,
        date_order=args.date_order,
        encoding=args.encoding,
        missing=missing or None,
        where=args.where,
    )


# Configs


def _workers(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f'must be a whole number from 1, not "{text}"')
    return int(text)


def add_config_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", metavar="CONFIG", help="a YAML file, or a packaged config's name")
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="the folder to write (default: results/CONFIG)"
    )
    add_repeated(
        parser, "--set", "KEY=VALUE", "replace a setting, such as world.users=5000; may be repeated"
    )
    parser.add_argument("--seed", metavar="N", help="the same as --set seed=N")
    parser.add_argument(
        "--workers", type=_workers, metavar="N", help="processes (default: one for each core)"
    )
    parser.add_argument("--force", action="store_true", help="replace an earlier result in DIR")


def out_folder(args: argparse.Namespace) -> Path:
    return Path(args.out or Path("results", Path(args.config).stem))


def document_from(args: argparse.Namespace) -> Document:
    from recsim_eval.config.document import Document
    from recsim_eval.core import yaml_text

    document = Document.read(args.config)
    settings = [("--set", setting) for setting in args.set]
    if args.seed is not None:
        settings.append(("--seed", f"seed={args.seed}"))
    for flag, setting in settings:
        key, equals, text = setting.partition("=")
        if not equals:
            raise InputError(f'--set takes KEY=VALUE, such as world.users=5000, not "{setting}".')
        value = yaml_text.parse(text, f"{flag} {key}")[0]
        document = document.with_setting(key.strip(), value, flag)
    return document
