"""Brings an export up to date with its log."""

import os
import re
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import Executor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import Any, Unpack, get_args

import msgspec
from msgspec.structs import astuple, replace

from actum._base.cluster import workers
from actum._base.files import held_alone
from actum._base.notices import warn
from actum._base.places import Folder, Place, is_litter, place_of
from actum._core import Verified
from actum._core import archive as core
from actum._engine.engine import Engine
from actum._engine.log import Filter, Log, StrPath, query_of
from actum._engine.results import Removed
from actum._engine.rows import Progress
from actum._engine.unrecorded import warn_of_gaps
from actum._engine.verified_log import VerifiedLog, run_verified
from actum._verify.manifest import (
    FILE_NAME,
    MANIFEST,
    PROGRESS,
    Format,
    Manifest,
    is_signed,
    read_manifest,
    shadowing_folder,
    signed_text,
)
from actum._verify.verified import verify_and_open
from actum.errors import Changed, Damaged, InvalidInput, StorageError
from actum.export._task import RetainUntil, Task, write_empty_table

# The most records in one task, and so in one file. A spreadsheet can hold twice as many rows.
TASK_RECORDS = 500_000
PROGRESS_SECONDS = 2.0
# How often an export starts over because a disposal or an eviction rewrote the log under it.
RESTARTS_MAX = 16
_DRAFT_NAME = re.compile(
    r"\.(?:manifest|\.progress)\.json\.tmp|records/day=[\d-]+/\.\d{20}\.\w+\.tmp"
)


class Exported(msgspec.Struct, frozen=True, kw_only=True):
    """The result of an export.

    `rows` and `files` count what this run wrote, and the manifest lists the files of all runs.
    `removed` counts the records in the export's range whose bodies the log no longer has.
    """

    rows: int
    files: int
    manifest: Manifest
    manifest_hash: str
    removed: Removed = Removed()


def export(
    log: Log,
    out: StrPath,
    format: Format = "parquet",
    *,
    scheduler: str | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
    **conditions: Unpack[Filter],
) -> Exported:
    """Add to the folder or `s3://` prefix the records that it lacks, once the log has verified.

    A log that is open read-only cannot sign, so its export is no archive.
    """
    return export_locked(
        log, out, format, conditions, scheduler=scheduler, threads=threads, progress=progress
    )


def export_locked(
    log: Log,
    out: StrPath,
    format: Format,
    conditions: Filter,
    *,
    scheduler: str | None,
    progress: Progress | None,
    threads: int | None = None,
    retain_until: RetainUntil | None = None,
) -> Exported:
    """`retain_until(log, first, end)` gives the Object Lock date of a file with these records."""
    place = place_of(out)
    if format not in get_args(Format):
        raise InvalidInput(f"format: write parquet, jsonl or csv, not {format!r}")
    if format != "parquet" and not isinstance(place, Folder):
        raise InvalidInput(f"only Parquet can be exported to s3://; give a folder for {format}")
    if isinstance(place, Folder) and place.path.resolve().is_relative_to(log.path.resolve()):
        raise InvalidInput(f"{place} lies in the log's own folder; export to another")
    empty = _empty_manifest(log, format, conditions)
    with alone_in(place), workers(scheduler, threads) as executor:
        run = _Run(log, place, executor, threads, retain_until, progress)
        before = run.catch_up(empty)
        manifest, digest = read_manifest(place)
    added = manifest.files[len(before.files) :]
    rows = sum(file.rows for file in added)
    if run.removed:
        warn(f"the log lacks some details, so an export made now lacks them too: {run.removed}")
    warn_of_gaps(log, conditions)
    if shadowing := shadowing_folder(place):
        warn(shadowing)
    counts = {"rows": rows, "files": len(added)}
    return Exported(**counts, manifest=manifest, manifest_hash=digest, removed=run.removed)


def _empty_manifest(log: Log, format: Format, conditions: Filter) -> Manifest:
    # A bad condition is refused before anything is written.
    conditions = Engine(log).as_logged(conditions)
    next(Engine(log).pages({**conditions, "end": 0}), None)
    Engine(log).pages(conditions)
    given = msgspec.json.decode(query_of(conditions))
    return Manifest(
        actum_export=2,
        format=format,
        partial=bool(given),
        filter=given,
        origin=log.origin,
        key=log.verifier_key,
        size=0,
        tip=b"",
        checkpoint=None,
        files=[],
        signer=None,
    )


@contextmanager
def alone_in(place: Place) -> Iterator[None]:
    if not isinstance(place, Folder):
        yield
        return
    if place.path.exists() and not place.path.is_dir():
        raise InvalidInput(f"{place} is a file; an export is a folder")
    place.path.mkdir(parents=True, exist_ok=True)
    with held_alone(os.open(place.path, os.O_RDONLY), f"another export is writing to {place}"):
        yield


@dataclass
class _Run:
    log: Log
    place: Place
    executor: Executor
    threads: int | None
    retain_until: RetainUntil | None
    progress: Progress | None
    verified: VerifiedLog = field(init=False)
    """All that is written comes from here. `log` only signs."""
    removed: Removed = field(init=False)

    def resume(self, empty: Manifest) -> Manifest:
        """What earlier runs have written. What they left half done is removed."""
        names = self._names()
        earlier = [self._read_own(name, empty) for name in (MANIFEST, PROGRESS) if name in names]
        done = max([*earlier, empty], key=lambda manifest: manifest.size)
        listed = {file.name for file in done.files}
        if missing := sorted(listed - names):
            raise Damaged(f"{self.place} has lost {missing[0]}; export to a new folder")
        unlisted = sorted(names - listed - {MANIFEST, PROGRESS})
        for name in unlisted:
            if not (
                _DRAFT_NAME.fullmatch(name) or (PROGRESS in names and FILE_NAME.fullmatch(name))
            ):
                raise InvalidInput(
                    f"{self.place} holds {name}, which is no part of this export; "
                    "move it away, or export to a new folder"
                )
        if isinstance(self.place, Folder):
            for name in unlisted:
                (self.place.path / name).unlink()
        return done

    def _names(self) -> set[str]:
        return {name for name in self.place.names() if not is_litter(name)}

    def _read_own(self, name: str, wanted: Manifest) -> Manifest:
        """Its entries will be signed again, so it must be this log's own work."""
        found, _ = read_manifest(self.place, name)
        if found.key != wanted.key:
            held = f"an export of another log, {found.key}"
        elif (found.format, found.filter) != (wanted.format, wanted.filter):
            held = f"a {found.format} export with the filter {found.filter or 'none'}"
        elif (found.signer is None) != Engine(self.log).read_only:
            held = (
                "a signed export, and this log cannot sign"
                if found.signer
                else "an unsigned export"
            )
        elif found.signer and not (
            is_signed(found) and found.signer in self.verified.verifier_keys
        ):
            raise Damaged(f"{self.place}/{name} was not signed by this log's key")
        elif found.size > self.verified.size or found.tip != self._tip_at(found.size):
            raise Damaged(f"the log does not begin with the {found.size} records in {self.place}")
        else:
            return found
        raise InvalidInput(f"{self.place} holds {held}; export to a new folder")

    def catch_up(self, empty: Manifest) -> Manifest:
        """Returns what earlier runs had written."""
        before, done, restarts = None, None, 0
        while True:
            signer = self._signer()
            checkpoint = None if Engine(self.log).read_only else self.log.checkpoint()
            try:
                self._verify(checkpoint)
                size = int(checkpoint.split("\n")[1]) if checkpoint else self.verified.size
                done = done or self.resume(
                    replace(empty, origin=self.verified.origin, tip=self._tip_at(0))
                )
                before = before or done
                self._require_bodies(done)
                self.removed = self._removed(done, 0, size)
                if size == done.size and self._is_finished(done):
                    break
                done = self._write_files(done, size)
                # Bodies may have gone meanwhile, under a record that the export lacks.
                if any(self._has(kind, size) for kind in ("disposal", "eviction")):
                    continue
            except Changed:
                done, restarts = None, restarts + 1
                if restarts > RESTARTS_MAX:
                    raise
                continue
            self._require_only_listed(done)
            if self._put(MANIFEST, self._closed(done, checkpoint), signer):
                break
        if isinstance(self.place, Folder):
            (self.place.path / PROGRESS).unlink(missing_ok=True)
        return before

    def _closed(self, done: Manifest, checkpoint: str | None) -> Manifest:
        is_archive = checkpoint and done.is_whole_parquet
        seal = run_verified(self.verified, core.seal_at, done.size) if is_archive else None
        return replace(done, actum_export=2, checkpoint=checkpoint, seal=seal or msgspec.UNSET)

    def _tip_at(self, size: int) -> bytes:
        return run_verified(self.verified, core.tip_at, size)

    def _removed(self, done: Manifest, start: int, end: int) -> Removed:
        conditions: dict[str, Any] = {"start": 0, "end": end, **done.filter}
        span = {"start": max(start, conditions["start"]), "end": min(end, conditions["end"])}
        return self.verified.removed(**{**conditions, **span})

    def _is_finished(self, done: Manifest) -> bool:
        return MANIFEST in self.place.names() and read_manifest(self.place)[0].size == done.size

    def _has(self, kind: str, start: int) -> bool:
        """The live log is asked too, since it may have gone on after it was verified."""
        wanted: Filter = {"kind": kind, "start": start}
        return any(next(Engine(log).pages(wanted), None) for log in (self.verified, self.log))

    def _verify(self, checkpoint: str | None) -> None:
        report, verified = verify_and_open(
            self.log.path,
            self.log.verifier_key,
            checkpoint,
            None,
            finds_actions=False,
            threads=self.threads,
        )
        if verified is None or not report.intact:
            first = report.findings[0]
            raise Damaged(
                f"the log does not verify, so it was not exported ({first.code} at record "
                f"{first.index}: {first.message}); `actum verify` lists all damage"
            )
        self.verified = verified

    def _require_bodies(self, done: Manifest) -> None:
        evicted = done.is_whole_parquet and self._has("eviction", done.size)
        if evicted and Engine(self.verified).run(core.count_away, done.size, self.verified.size):
            raise InvalidInput(
                f"{self.place} would lack bodies that were evicted to another archive; "
                "bring them back first with `actum restore`"
            )

    def _require_only_listed(self, done: Manifest) -> None:
        known = {MANIFEST, PROGRESS, *(file.name for file in done.files)}
        if extra := sorted(self._names() - known):
            raise StorageError(f"{self.place} holds {extra[0]}; remove it, and export again")

    def _tasks(self, done: Manifest, size: int) -> list[Task]:
        asked: dict[str, Any] = done.filter
        first, end = (
            max(done.size, int(asked.get("start", 0))),
            min(size, int(asked.get("end", size))),
        )
        edges = [*range(first, end, TASK_RECORDS), end]

        def excerpt(span: tuple[int, int] | None) -> bytes:
            return run_verified(self.verified, Verified.excerpt, span)

        terms = self.place, done.format, done.filter
        shared = excerpt(None)
        return [
            Task(self.log.path, (shared, excerpt(span)), *terms, *span, self.retain_until)
            for span in pairwise(edges)
        ]

    def _write_files(self, done: Manifest, size: int) -> Manifest:
        self._put(PROGRESS, replace(done, checkpoint=None), self._signer())
        tasks, start, saved_at = self._tasks(done, size), done.size, time.monotonic()
        running = [self.executor.submit(task.run) for task in tasks]
        files = list(done.files)

        def reached(end: int) -> Manifest:
            manifest = replace(
                done,
                size=end,
                tip=self._tip_at(end),
                files=files,
                checkpoint=None,
                seal=msgspec.UNSET,
            )
            # A whole export has a row for each of these. A partial one has only this count.
            if done.partial and (more := self._removed(done, start, end)):
                counts = zip(astuple(done.removed or Removed()), astuple(more), strict=True)
                totals = dict(zip(Removed.__struct_fields__, map(sum, counts), strict=True))
                return replace(manifest, removed=Removed(**totals))
            return manifest

        try:
            for task, future in zip(tasks, running, strict=True):
                files += (
                    it.as_archive_file(self.verified) if done.is_whole_parquet else it.file
                    for it in future.result()
                )
                if time.monotonic() - saved_at >= PROGRESS_SECONDS:
                    self._put(PROGRESS, reached(task.end), self._signer())
                    saved_at = time.monotonic()
                if self.progress:
                    self.progress(task.end - start, size - start)
        except Changed:
            # The next try must not meet files that this one is still writing.
            wait([future for future in running if not future.cancel()])
            raise
        if not files:
            day = next(self.verified.records(start=size - 1)).logged_at.date().isoformat()
            files.append(write_empty_table(self.place, done.format, day, done.size))
        return reached(size)

    def _signer(self) -> str | None:
        return None if Engine(self.log).read_only else self.log.verifier_keys[-1]

    def _put(self, name: str, manifest: Manifest, signer: str | None) -> bool:
        lock = self.retain_until if name == MANIFEST else None
        until = lock and lock(self.log, 0, manifest.size)
        return put_manifest(self.log, self.place, name, replace(manifest, signer=signer), until)


def put_manifest(
    log: Log, place: Place, name: str, manifest: Manifest, retain_until: datetime | None
) -> bool:
    """Sign and store it. False if its signer has been retired meanwhile, and nothing was stored."""
    if manifest.signer:
        signature = Engine(log).run(core.sign, manifest.signer, signed_text(manifest))
        if signature is None:
            return False
        manifest = replace(manifest, signature=signature)
    with tempfile.NamedTemporaryFile(prefix="actum-") as draft:
        draft.write(msgspec.json.format(msgspec.json.encode(manifest), indent=1) + b"\n")
        draft.flush()
        place.put(name, Path(draft.name), retain_until)
    return True
