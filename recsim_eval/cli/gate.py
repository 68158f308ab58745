"""`--fail-on`, which makes a command a gate in CI."""

import argparse
from collections.abc import Mapping
from typing import Literal

from recsim_eval.cli.output import tell
from recsim_eval.core.wording import listing

Standing = Literal["better", "worse", "unclear"]
GATE_CLOSED = 3


def add_fail_on(parser: argparse.ArgumentParser, comparison: str) -> None:
    """`comparison` completes "when ...", as in "an arm, against the control,"."""
    parser.add_argument(
        "--fail-on",
        choices=("worse", "not-better"),
        help=f"exit with code 3 when {comparison} is shown to be worse, or not shown to be better",
    )


def gate(fail_on: str | None, standings: Mapping[str, Standing]) -> int:
    """The exit code, given how each thing that was compared stands against its baseline."""
    failing = {None: (), "worse": ("worse",), "not-better": ("worse", "unclear")}[fail_on]
    names = [name for name, standing in standings.items() if standing in failing]
    if not names:
        return 0
    problem = "shown to be worse" if fail_on == "worse" else "not shown to be better"
    tell(f"failed: {listing(names)} {'is' if len(names) == 1 else 'are'} {problem}.")
    return GATE_CLOSED
