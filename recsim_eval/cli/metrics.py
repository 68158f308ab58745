"""Score recommendations that were made elsewhere, by default as `trec_eval -c` does."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recsim_eval.cli import options
from recsim_eval.cli.output import figure, interval, label, print_frame, say
from recsim_eval.core.errors import InputError
from recsim_eval.core.files import check_new_file, write_file
from recsim_eval.core.notices import codes
from recsim_eval.core.wording import listing, p_value, to_cell
from recsim_eval.offline.conventions import CHECKS, CHOICES, EXPLANATIONS

if TYPE_CHECKING:
    import pandas as pd

    from recsim_eval.offline.api.result import MetricsResult

HELP = "score recommendations made elsewhere: NDCG, recall, coverage and more"

_TESTS = {
    "metric": label("metric"),
    "difference": figure("difference", "+.4f"),
    "95% interval": interval("+.4f"),
    "p": figure("p_value", p_value),
    "adjusted p": figure("p_adjusted", p_value),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--recs",
        action="append",
        required=True,
        metavar="[NAME=]FILE",
        help="user, item, and score or rank; repeat to compare systems",
    )
    add("--truth", required=True, metavar="FILE", help="user, item, and optionally a grade")
    options.add_repeated(
        parser, "-k", "N", 'a list length, or "all"; repeat for more (default: 5 and 10)'
    )
    options.add_number(
        parser, "--min-relevance", "the lowest grade that binary metrics count as relevant", 1
    )
    add("--train", metavar="FILE", help="user, item: for seen items, cold users and popularity")
    add("--items", metavar="FILE", help="item, and optionally category: the catalogue")
    options.add_column_option(parser)
    options.add_repeated(parser, "--only", "METRIC", "compute just this; repeat for more")
    options.add_repeated(
        parser,
        "--custom",
        "NAME=MODULE:FUNCTION",
        "run your own metric, looked up in the current folder first",
    )
    add(
        "--per-user",
        type=Path,
        metavar="FILE",
        help="write each user's values as CSV; --force replaces it",
    )
    options.add_result_options(parser)
    options.add_overrule(parser, CHECKS)
    options.add_fail_on(parser, "a system, against the first,")
    group = parser.add_argument_group("conventions", "The first choice of each is the default.")
    for name, choices in CHOICES.items():
        flag = f"--{name.replace('_', '-')}"
        group.add_argument(flag, choices=choices, default=choices[0], help=EXPLANATIONS[name])


def run(args: argparse.Namespace) -> int:
    recs = options.named_files(args.recs, "--recs NAME=FILE")
    columns, custom = options.parse_columns(args), _custom(args.custom)
    options.check_out(args, "metrics")
    if args.per_user:
        check_new_file(args.per_user, args.force)
        read = filter(None, [*recs.values(), args.truth, args.train, args.items])
        if args.per_user.resolve() in [Path(file).resolve() for file in read]:
            raise InputError(f"--per-user would replace {args.per_user}, which is an input.")

    from recsim_eval.offline.api.scoring import metrics

    cutoffs = [part.strip() for text in args.k or ["5,10"] for part in text.split(",")]
    result = metrics(
        recs,
        args.truth,
        k=[int(k) if k.isdecimal() and len(k) < 20 else k for k in cutoffs],
        min_relevance=args.min_relevance,
        train=args.train,
        items=args.items,
        columns=columns,
        only=[name.strip() for text in args.only for name in text.split(",")],
        custom=custom,
        overrule=args.overrule,
        **{name: getattr(args, name) for name in CHOICES},
    )
    if args.fail_on:
        _check_testable(result, chosen=bool(args.only))
    if args.per_user:
        _write_per_user(result.per_user, args.per_user)
    return options.conclude(args, result, _records, _print)


def _check_testable(result: MetricsResult, chosen: bool) -> None:
    """A gate that could not close must not pass for one that stayed open."""
    baseline, *systems = result.summary["system"].unique()
    if not systems:
        raise InputError(
            "--fail-on has nothing to compare. Give --recs twice, with the baseline first."
        )
    tests = result.comparisons.dropna(subset="p_value")
    for system in systems:
        tested = set(tests["metric"][(tests["baseline"] == baseline) & (tests["system"] == system)])
        untested = [label for label in result.summary["metric"].unique() if label not in tested]
        if untested and (chosen or not tested):
            raise InputError(
                f'--fail-on has no paired test of "{system}" against "{baseline}" on '
                f"{listing(untested)}. A test needs two users whom both systems scored, and "
                "coverage, gini and the stratified metrics have none. Choose metrics with --only."
            )


def _custom(texts: Sequence[str]) -> dict[str, Any]:
    from recsim_eval.core.plugins import Plugin

    form, loaded = "NAME=MODULE:FUNCTION, such as mine=my_module:function", {}
    targets = options.by_name((text.partition("=")[::2] for text in texts), f"--custom {form}")
    for name, target in targets.items():
        try:
            plugin = Plugin(target=target, folder=str(Path.cwd()))
        except ValueError:
            raise InputError(f'--custom "{name}={target}" must be {form}.') from None
        loaded[name] = plugin.load()
    return loaded


def _write_per_user(table: pd.DataFrame, path: Path) -> None:
    safe = table.assign(system=table["system"].map(to_cell), user=table["user"].map(to_cell))
    write_file(path, safe.rename(columns=to_cell).to_csv(index=False))


def _records(result: MetricsResult) -> pd.DataFrame:
    """One record per system and metric, with its groups and its test against the first system."""
    records, keys = result["summary"], ["system", "metric"]
    for group, rows in result.groups.groupby("group", sort=False):
        named = rows.drop(columns="group").set_index(keys).add_prefix(f"{group}_")
        records = records.join(named, on=keys)
    tests = result.comparisons
    if len(tests):
        tests = tests[tests["baseline"] == records["system"].iloc[0]]
        tests = tests.drop(columns=["users", "lower_is_better"])
        named = tests.rename(columns={"low": "difference_low", "high": "difference_high"})
        records = records.join(named.set_index(keys), on=keys)
        records["standing"] = records["system"].map(result.verdict.standings)
    return records.assign(warning_codes=codes(result.warnings))


def _print_estimates(table: pd.DataFrame, keys: list[str], unit: str) -> None:
    order = {metric: place for place, metric in enumerate(table["metric"].unique())}
    rows = table.sort_values("metric", key=lambda names: names.map(order), kind="stable")
    cells = {key: label(key) for key in keys}
    cells |= {"value": figure("value", ".4f"), "95% interval": interval(".4f")}
    print_frame(rows, cells | {unit: figure("users", ",")}, len(keys))


def _print(result: MetricsResult) -> None:
    for sentence in result.verdict.sentences:
        say(sentence)
    if result.verdict.sentences:
        say()
    labels = ["metric", "system"] if result.summary["system"].nunique() > 1 else ["metric"]
    unit = "requests" if "request" in result.per_user else "users"
    _print_estimates(result.summary, labels, unit)
    if result.groups["group"].nunique() > 1:
        say()
        say("Warm users are in the training data, and cold users are not.")
        _print_estimates(result.groups, [*labels, "group"], unit)
    pairs: Any = result.comparisons.groupby(["system", "baseline"], sort=False)
    for (system, baseline), tests in pairs:
        say()
        say(f"{system} minus {baseline}, paired by user:")
        print_frame(tests, _TESTS)
