"""Write a commented config to start from, an example log, or an example sheet of past A/B tests."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from recsim_eval.cli.output import say
from recsim_eval.config.packaged import packaged_configs
from recsim_eval.core.errors import InputError, suggest
from recsim_eval.core.files import check_new_file, write_file

if TYPE_CHECKING:
    import pandas as pd

HELP = "write a commented config, an example log or an example sheet, to start from"

_EXAMPLE_LOG, _EXAMPLE_MODELS = "example-log", ("als", "debiased", "item_knn")
_EXAMPLE_WORLD = {
    "world": {"users": 1200, "items": 200, "visits": {"per_day": 0.8}},
    "logging": {
        "days": 16,
        "slate_size": 6,
        "recommender": "popularity",
        "policy": {"kind": "epsilon_greedy", "epsilon": 0.1},
    },
}
_START, _DEPTH = "2025-03-03", 40
_NEXT_STEP = {
    ".yaml": "Edit it, then: recsim-eval run {out} --out results/{out.stem}",
    ".csv": "Its tests are simulated. Next: recsim-eval validate {out} --offline ndcg recall "
    "coverage --online ctr --se ctr=ctr_se --test test --out results/{out.stem}",
}


def _starters() -> dict[str, Path]:
    sheet = Path(__file__).parents[1] / "validation" / "past-tests.csv"
    return packaged_configs() | {sheet.stem: sheet}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "name",
        nargs="?",
        default="quickstart",
        metavar="NAME",
        help=f"one of {', '.join([*_starters(), _EXAMPLE_LOG])} (default: quickstart)",
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="FILE",
        help="default: NAME.yaml, NAME.csv for the sheet, or the folder example for the log",
    )
    parser.add_argument("--force", action="store_true", help="replace FILE if it exists")


def run(args: argparse.Namespace) -> None:
    if args.name == _EXAMPLE_LOG:
        _write_example_log(args.out or Path("example"), args.force)
        return
    starters = _starters()
    if args.name not in starters:
        hint = suggest(args.name, [*starters, _EXAMPLE_LOG])
        raise InputError(f'There is no packaged config or sheet "{args.name}". {hint}')
    source = starters[args.name]
    out = args.out or Path(source.name)
    check_new_file(out, args.force)
    write_file(out, source.read_bytes())
    say(f"Wrote {out}. {_NEXT_STEP[source.suffix].format(out=out)}")


def _write_example_log(folder: Path, force: bool) -> None:
    paths = {name: folder / f"{name}.csv" for name in ("log", *_EXAMPLE_MODELS)}
    for path in paths.values():
        check_new_file(path, force)

    for name, table in dict(_example_tables()).items():
        write_file(paths[name], table.to_csv(index=False))
    lists = " ".join(str(paths[name]) for name in _EXAMPLE_MODELS)
    say(f"Wrote a simulated log and three models' lists to {folder}. Next:")
    say(f"recsim-eval forecast {paths['log']} --candidate {lists}")


def _example_tables() -> Iterator[tuple[str, pd.DataFrame]]:
    """A simulated log, which like most teams' has no propensities, and each model's lists."""
    import numpy as np
    import pandas as pd

    from recsim_eval import fit, simulate
    from recsim_eval.offline.splits import Temporal

    log = simulate(_EXAMPLE_WORLD)
    rows = log.to_pandas()[["user", "slate", "time", "rank", "item", "click", "revenue"]]
    time = pd.Timestamp(_START) + pd.to_timedelta(rows["time"], unit="D")
    yield "log", rows.assign(time=time.dt.floor("s"), revenue=rows["revenue"].round(2))
    train, users = Temporal().split(log).train, np.unique(log.slates.user)
    for kind in _EXAMPLE_MODELS:
        lists = fit(kind, train).recommend(users, _DEPTH)
        row, place = np.nonzero(lists >= 0)
        yield kind, pd.DataFrame({"user": users[row], "item": lists[row, place], "rank": place + 1})
