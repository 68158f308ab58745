"""Saves finished results, so that no fault on the way loses them."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from recsim_eval.core.files import new_folder
from recsim_eval.core.notices import warn
from recsim_eval.report.page import write_report
from recsim_eval.studies.folder import Results, write_results


def save(compute: Callable[[Path], Results], out: Path, force: bool) -> Results:
    """Write the folder `out`. `compute` is given its draft, in which it may put a log."""
    fault: BaseException | None = None
    with new_folder(out, force) as draft:
        results = compute(draft)
        try:
            write_results(results, draft)
        except OSError as error:
            raise OSError(f"{out} could not be written: {error}.{_rescue(results)}") from error
        try:
            write_report(results, draft)
        except (Exception, KeyboardInterrupt) as error:
            fault = error
    if fault is not None:
        warn(
            "no_report",
            f"The tables are saved in {out}, but the report could not be made ({fault!r}). "
            f"`recsim-eval report {out}` tries again.",
        )
    if isinstance(fault, KeyboardInterrupt):
        raise fault
    return results


def _rescue(results: Results) -> str:
    """Try the folder for temporary files, which may be on another disk, and say how that went."""
    folder = Path(tempfile.mkdtemp(prefix="recsim-eval-"))
    try:
        write_results(results, folder)
    except OSError:
        shutil.rmtree(folder, ignore_errors=True)
        return ""
    return f" The tables are in {folder} instead."
