"""Brings evicted bodies back from an archive."""

from collections.abc import Iterator
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from actum._base.bucket import Bucket, Unavailable
from actum._base.places import Place, place_of
from actum._core import archive as core
from actum._engine.engine import Engine
from actum._engine.log import Log, StrPath
from actum._engine.period import moment_of, require_period
from actum._engine.requests import Bound
from actum._engine.rows import Progress
from actum._verify.manifest import File, read_manifest
from actum._verify.replica import row_groups
from actum._verify.versions import hidden_versions
from actum.errors import ActumError, Damaged, InvalidInput, NotFound, StorageError
from actum.records import Eviction


class Restored(msgspec.Struct, frozen=True, kw_only=True):
    """How many bodies were put back in the log.

    `disposed` counts those that were left out because the log has disposed of them, and `away`
    those in the range that are still evicted.
    """

    restored: int
    disposed: int
    away: int = 0


def restore(
    log: Log,
    location: StrPath,
    *,
    start: int | None = None,
    end: int | None = None,
    since: Bound | None = None,
    until: Bound | None = None,
    progress: Progress | None = None,
) -> Restored:
    """Put back each missing body that the archive holds, if it hashes to its envelope.

    `start` and `end` confine that to a range of indexes, and `since` and `until` to one of logging
    times. `end` and `until` are left out.

    If a file that is needed is lost or damaged, the others are restored, and `Damaged` is raised.
    If it only cannot be read just now, as in Glacier, that is `StorageError`.
    """
    place, span = place_of(location), _span(log, start, end, since, until)
    if isinstance(place, Bucket):
        with suppress(Unavailable):
            place = place.at(hidden_versions(place, log.verifier_key, log.verifier_keys))
    manifest, _ = read_manifest(place)
    if manifest.key != log.verifier_key:
        raise InvalidInput(f"{place} is an export of another log, {manifest.key}")
    if not manifest.is_whole_parquet:
        raise InvalidInput(f"{place} is no archive: only a whole log in Parquet can be restored")
    evictions = [it for it in log.records(kind="eviction") if isinstance(it, Eviction)]

    def away(file: File) -> int:
        return Engine(log).run(
            core.count_away, max(file.first, span.start), min(file.end, span.stop)
        )

    # A run that was cut short may have put a file's bodies back, and has yet to say so.
    files = [
        file
        for file in manifest.files
        if file.first < span.stop and span.start < file.end
        if any(it.start < file.end and file.first < it.end for it in evictions) or away(file)
    ]
    present, before = set(place.names()), Engine(log).run(core.count_away, 0, log.size)
    faults: dict[str, ActumError] = {
        file.name: Damaged("it is gone") for file in files if file.name not in present
    }
    done = _restore_around(faults, log, place, files, span, progress)
    after = Engine(log).run(core.count_away, 0, log.size)
    if lost := [file.name for file in files if file.name in faults and away(file)]:
        damaged = any(isinstance(faults[name], Damaged) for name in lost)
        raise (Damaged if damaged else StorageError)(
            f"{place}/{lost[0]} could not be restored: {faults[lost[0]]}. Such files: "
            f"{len(lost)}; bodies restored: {before - after:,}; still missing: {after:,}"
        )
    return replace(done, away=Engine(log).run(core.count_away, span.start, span.stop))


def _span(
    log: Log, start: int | None, end: int | None, since: Bound | None, until: Bound | None
) -> range:
    """From the first record that was logged in the period to the last."""
    import pyarrow.compute

    # This also refuses a bad index or time.
    log.removed(start=start, end=end, since=since, until=until)
    require_period(since, until)
    span = range(start or 0, log.size if end is None else min(end, log.size))
    if since is not None or until is not None:
        period, inside = pyarrow.compute.scalar(True), []
        if since is not None:
            period &= pyarrow.compute.field("logged_at") >= moment_of(since)
        if until is not None:
            period &= pyarrow.compute.field("logged_at") < moment_of(until)
        for batch in log.batches(start=span.start, end=span.stop):
            indexes = pyarrow.table(batch).filter(period)["index"]
            inside += [indexes[0].as_py(), indexes[-1].as_py()] if len(indexes) else []
        span = range(inside[0], inside[-1] + 1) if inside else range(0)
    if not span:
        raise NotFound("the log has no record in that range")
    return span


def _restore_around(
    faults: dict[str, ActumError],
    log: Log,
    place: Place,
    files: list[File],
    span: range,
    progress: Progress | None,
) -> Restored:
    """Leaves out the files in `faults`, and adds to it each one that stops the engine."""
    opened: list[str] = []

    def groups() -> Iterator[tuple[int, object]]:
        for file in (file for file in files if file.name not in faults):
            opened.append(file.name)
            for first, rows in row_groups(place, file):
                low, high = max(first, span.start), min(first + len(rows), span.stop)
                if low < high:
                    yield low, rows.slice(low - first, high - low)

    while True:
        opened.clear()
        try:
            return msgspec.json.decode(
                Engine(log).run(core.restore, groups(), progress), type=Restored
            )
        except (Damaged, Unavailable) as error:
            if not opened:
                raise
            faults[opened[-1]] = error
