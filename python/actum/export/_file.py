"""Exports chosen records to one file, for reading."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack, get_args

import msgspec

from actum._core import archive as core
from actum._core.files import copy_file
from actum._engine.engine import Engine
from actum._engine.log import Filter, Log, StrPath, query_of, warn_of_removed
from actum._engine.names import Lookup, directory_of, reveal_column, reveal_lines
from actum._engine.rows import Progress
from actum._engine.unrecorded import warn_of_gaps
from actum._engine.verified_log import VerifiedLog, run_verified
from actum._verify.manifest import Format
from actum._verify.reading import open_verified
from actum.errors import InvalidInput


@dataclass
class _Named:
    """A row group with the names that the log's directory has."""

    cut: core.Cut
    names: Lookup

    def batch(self) -> Any:
        from actum._verify.parquet import table_of

        return reveal_column(table_of(self.cut.batch()), self.names)

    def json_lines(self) -> bytes:
        return reveal_lines(self.cut.json_lines(), self.names)


def export_file(
    log: Log,
    out: StrPath,
    format: Format | None = None,
    *,
    progress: Progress | None = None,
    **conditions: Unpack[Filter],
) -> int:
    """Write the records that meet the conditions to one file, and return their number.

    The format is by default the file's extension. The log is verified first. The file is replaced
    whole, has no manifest, and is no archive.
    """
    from actum.export._writers import WRITERS

    file = Path(out)
    chosen: Any = format or file.suffix.lower().removeprefix(".")
    if chosen not in get_args(Format):
        raise InvalidInput(f"{out}: name it .csv, .jsonl or .parquet, or give one as the format")
    if str(out).startswith("s3://") or file.is_dir() or not file.absolute().parent.is_dir():
        raise InvalidInput(f"{out}: give a file in a local folder that exists")
    if file.resolve().is_relative_to(log.path.resolve()):
        raise InvalidInput(f"{out} lies in the log's own folder; export to another")
    if not isinstance(log, VerifiedLog):
        log = open_verified(log.path, key=log.verifier_key, progress=progress)
    query, rows = msgspec.json.decode(query_of(Engine(log).as_logged(conditions))), 0
    with tempfile.NamedTemporaryFile(prefix="actum-") as draft:
        with WRITERS[chosen](draft.file) as write:
            while cut := run_verified(log, core.next_cut, msgspec.json.encode(query)):
                _, _, query["start"], count = cut.place()
                write(_Named(cut, directory_of(log.path)))
                rows += count
        draft.flush()
        copy_file(draft.name, file)
    warn_of_removed(log.removed(**conditions))
    warn_of_gaps(log, conditions)
    return rows
