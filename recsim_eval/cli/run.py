"""Run a study: log, offline scores, A/B test, and how far they agree."""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from recsim_eval.cli import options
from recsim_eval.cli.output import print_table, progress_bar, say, tell
from recsim_eval.config.packaged import STUDY_CHECKS
from recsim_eval.core.wording import OUTCOME_NAMES, listing
from recsim_eval.results.folder import check_new_folder

if TYPE_CHECKING:
    from recsim_eval.api.studies import Result

HELP = "run an offline-versus-online study"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config_options(parser)
    parser.add_argument("--json", action="store_true", help="print summary.json")
    options.add_overrule(parser, STUDY_CHECKS)
    options.add_fail_on(parser, "a candidate, against the control,")


def run(args: argparse.Namespace) -> int:
    from recsim_eval.config.load import validate

    config, out = validate(options.document_from(args)), options.out_folder(args)
    overrule = tuple(dict.fromkeys([*config.overrule, *args.overrule]))
    config = config.model_copy(update={"overrule": overrule})
    check_new_folder(out, args.force, "study", options.inputs_of(args))

    with progress_bar("Running") as progress:
        from recsim_eval.api.studies import run_checked

        result = run_checked(config, out, args.workers, args.force, progress)
    if args.json:
        print(json.dumps(result.summary, indent=2))
    else:
        print_verdict(result)
    for warning in result.warnings:
        if args.json or warning not in result.verdict.sentences:
            tell(f"warning: {warning}")
    if not (out / "report.html").is_file():  # a warning has said why
        return 1
    (tell if args.json else say)(f"Wrote {out}. Open {out / 'report.html'} for the whole picture.")
    return options.gate(args.fail_on, result.verdict.standings)


def print_verdict(result: Result) -> None:
    """The decision, one table, and then what the evidence is."""
    from recsim_eval.report.sections.verdict import headline_caption, headline_table

    summary = result.summary
    sentences, table = summary["verdict"], headline_table(result._contents)
    decision = sentences.index(summary["evidence"]["sentence"])
    for sentence in sentences[:decision]:
        say(sentence)
    say()
    print_table(list(table.columns), table.to_numpy().tolist())
    say(headline_caption(result._contents))
    say()
    for sentence in (*_further_sentences(summary), *sentences[decision:]):
        say(sentence)
    say()


def _further_sentences(summary: dict[str, Any]) -> Iterator[str]:
    """The A/B test, and the outcomes that another candidate wins."""
    primary = summary["outcomes"][summary["primary_outcome"]]
    if primary["abtest"]["verdict"] not in summary["verdict"]:
        yield primary["abtest"]["verdict"]
    others: dict[str, list[str]] = {}
    for outcome, winner in summary["online_winners"].items():
        if winner not in (None, primary["winner"]):
            others.setdefault(winner, []).append(OUTCOME_NAMES[outcome])
    for winner, outcomes in others.items():
        yield f"On {listing(outcomes)}, {winner} wins."
