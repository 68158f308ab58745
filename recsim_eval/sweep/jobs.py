"""What a worker does: run one replicate, or combine a cell's replicates."""

import io
import json
import traceback
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from recsim_eval.config.study import StudyConfig
from recsim_eval.core.errors import InputError
from recsim_eval.core.notices import Notice
from recsim_eval.core.own_code import showing_warnings_once
from recsim_eval.results.contents import Contents
from recsim_eval.studies.replicate import Replicate, run_replicate
from recsim_eval.studies.study import combine


class Failure(NamedTuple):
    """Only text comes back, since an exception of the user's may not unpickle elsewhere."""

    message: str
    worker_died: bool = False


DIED = Failure(
    "Its worker process died, and so did the next: out of memory, or a crash in a model.",
    worker_died=True,
)


@dataclass(frozen=True)
class Job:
    task: Callable[[StudyConfig, Any], Any]
    config: StudyConfig
    argument: Any

    def __call__(self) -> Any:
        try:
            with showing_warnings_once():  # on a cluster, in the worker's own log
                return self.task(self.config, self.argument)
        except (Exception, SystemExit) as error:
            return failure_from(error)


def failure_from(error: BaseException) -> Failure:
    if isinstance(error, InputError):
        return Failure(str(error))
    frames = traceback.extract_tb(error.__traceback__)[-1:]
    where = "".join(f" at {Path(frame.filename).name}:{frame.lineno}" for frame in frames)
    return Failure(f"{type(error).__name__}{where}: {error}")


def replicate_task(config: StudyConfig, index: int) -> bytes:
    """A replicate as a zip of Arrow tables and JSON, which runs no code when it is read."""
    replicate, content = run_replicate(config, index), io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        notes = replicate._asdict() | {"tables": list(replicate.tables)}
        notes["warnings"] = [(notice.code, notice) for notice in replicate.warnings]
        archive.writestr("replicate.json", json.dumps(notes))
        for name, frame in replicate.tables.items():
            table, sink = pa.Table.from_pandas(frame, preserve_index=False), io.BytesIO()
            with pa.ipc.new_file(sink, table.schema) as writer:
                writer.write(table)
            archive.writestr(f"{name}.arrow", sink.getvalue())
    return content.getvalue()


def _unpack(content: bytes) -> Replicate:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        notes = json.loads(archive.read("replicate.json"))
        tables = {
            name: pa.ipc.open_file(archive.read(f"{name}.arrow")).read_pandas(use_threads=False)
            for name in notes["tables"]
        }
    return Replicate(tables, notes["slates"], [Notice(*told) for told in notes["warnings"]])


def combine_task(config: StudyConfig, replicates: Sequence[bytes]) -> Contents:
    return combine(config, [_unpack(content) for content in replicates])
