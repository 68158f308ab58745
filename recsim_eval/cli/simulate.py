"""Simulate the deployed policy and write its log, with no candidates and no A/B test."""

import argparse
import errno
import os

from recsim_eval.cli.options import add_config_options, document_from, inputs_of, out_folder
from recsim_eval.cli.output import progress_bar, say
from recsim_eval.results.folder import check_new_folder, new_folder

HELP = "write the log only"
add_arguments = add_config_options


def run(args: argparse.Namespace) -> None:
    from recsim_eval.config.load import validate

    config, out = validate(document_from(args), log_only=True), out_folder(args)
    check_new_folder(out, args.force, "log", inputs_of(args))

    from recsim_eval.studies.simulation import save_log

    with new_folder(out, args.force, "log") as draft, progress_bar("Simulating") as progress:
        try:
            counts = save_log(config, draft, out, progress).manifest
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise OSError(
                f"{out} could not be written: {os.strerror(error.errno)}. Nothing was kept. "
                "Free some space, or choose another --out."
            ) from error
    say(
        f"Wrote {out / 'log.parquet'}: {counts['slates']:,} slates, {counts['rows']:,} shown items "
        f"and {counts['clicks']:,} clicks."
    )
    if counts["anonymous"]:
        times = ", and its times are drawn at random" * config.is_self_selected
        say(
            f"Its users are anonymous{times}. For the real ones, pass "
            "--set logging.save_personal_data=true."
        )
