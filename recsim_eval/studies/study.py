"""A whole study: its replicates, and what they show together."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from pathlib import Path

import pandas as pd

from recsim_eval.config.load import resolved
from recsim_eval.config.memory import GIB, bytes_needed, machine_bytes
from recsim_eval.config.study import StudyConfig
from recsim_eval.core.notices import warn
from recsim_eval.results.contents import Contents, gather
from recsim_eval.studies.agreement import Measurements, agreement_table, filter_table
from recsim_eval.studies.evidence import RUNGS
from recsim_eval.studies.findings import Findings
from recsim_eval.studies.ladder import gap_table
from recsim_eval.studies.means import means_table
from recsim_eval.studies.replicate import Replicate, run_replicate, ticks_per_replicate
from recsim_eval.studies.verdict import summarise_study
from recsim_eval.studies.workers import Tick, run_jobs, usable_cores

Progress = Callable[[float, float], None]

_WORTH_A_WARNING_BYTES = GIB // 4


def run_study(
    config: StudyConfig, workers: int | None, log_folder: Path | None, progress: Progress
) -> Contents:
    warn_of_quadratic_models(config)
    workers = workers_for(config, workers)
    jobs = [
        partial(_job, config, index, None if index else log_folder, threads)
        for index, threads in enumerate(threads_for(config.replicates, workers))
    ]
    done, total = count(1), config.replicates * ticks_per_replicate(config)
    replicates = run_jobs(jobs, workers, lambda: progress(next(done), total))
    return combine(config, replicates)


def _job(
    config: StudyConfig, index: int, log_folder: Path | None, threads: int, tick: Tick
) -> Replicate:
    return run_replicate(config, index, log_folder, tick, threads)


def threads_for(replicates: int, workers: int) -> list[int]:
    """The replicates of the last round share out the workers that it would leave idle.

    >>> threads_for(1, 2), threads_for(3, 2), threads_for(3, 8), threads_for(4, 2)
    ([2], [1, 1, 2], [3, 3, 2], [1, 1, 1, 1])
    """
    last = replicates % workers
    return [1] * (replicates - last) + [len(range(n, workers, last)) for n in range(last)]


def workers_for(config: StudyConfig, asked: int | None) -> int:
    """As many as asked for, or a worker a core, but no more than memory holds."""
    fitting = max(1, int(machine_bytes() // sum(bytes_needed(config, log_only=False).values())))
    if asked and asked > fitting:
        message = f"Memory holds only {fitting} of the {asked} workers, so only those will run."
        warn("fewer_workers", message)
    return min(asked or usable_cores(), fitting)


def warn_of_quadratic_models(config: StudyConfig) -> None:
    items = config.items_drawn
    for kind, size in {m.kind: m.quadratic_bytes(items) for m in config.recommenders()}.items():
        if size > _WORTH_A_WARNING_BYTES:
            message = (
                f"{kind} is quadratic in items: for {items:,} items each fit needs about "
                f"{size / GIB:.1f} GiB, and may be slow."
            )
            warn("quadratic_model", message)


def combine(config: StudyConfig, replicates: Sequence[Replicate]) -> Contents:
    """The study's tables and verdict, from its replicates in order."""
    names = dict.fromkeys(name for replicate in replicates for name in replicate.tables)
    tables = {
        name: pd.concat([r.tables[name] for r in replicates if name in r.tables], ignore_index=True)
        for name in names
    }
    roles = {name: spec.role for name, spec in config.candidates.items()}
    tables["candidates"] = pd.DataFrame(
        {
            "candidate": name,
            "kind": spec.kind,
            "role": roles[name],
            "control": name == config.control,
        }
        for name, spec in config.candidates.items()
    )
    tables["metrics"] = tables["_metrics"].drop(columns="replicate").drop_duplicates()
    rung = RUNGS[config.world.rung]
    tables["means"] = means_table(tables, rung.draws, rung.form_errors)
    ordinary = [name for name, role in roles.items() if role == "ordinary"]
    measured = Measurements.of(tables, ordinary, len(replicates))
    tables["agreement"] = agreement_table(measured)
    if len(ordinary) > 1:
        tables["filter"] = filter_table(measured)
    if "_ladder" in tables:
        tables["gap"] = gap_table(measured, tables["_ladder"])
    told = list(dict.fromkeys(text for replicate in replicates for text in replicate.warnings))
    summary = summarise_study(Findings(config, tables, measured), told)
    saved = {name: table for name, table in tables.items() if not name.startswith("_")}
    slates = sum(replicate.slates for replicate in replicates)
    return gather("study", saved, summary, resolved(config), slates)
