"""Archives a log, reads the archive back, and only then drops local bodies."""

import base64

import msgspec

from actum._base.bucket import Bucket, Unavailable
from actum._base.notices import warn
from actum._base.places import Place, place_of
from actum._core import anchor as tree
from actum._core import retention as engine
from actum._engine.engine import Engine
from actum._engine.log import Log, StrPath
from actum._engine.period import moment_of
from actum._engine.requests import Bound
from actum._engine.results import Report
from actum._engine.rows import Progress
from actum._verify.manifest import Manifest, read_manifest
from actum._verify.many import verify_all
from actum._verify.versions import hidden_versions
from actum.archive._disposal import Disposer
from actum.archive._locks import Protector, retain_until
from actum.errors import ActumError, Damaged, InvalidInput, NotFound, StorageError
from actum.export import export_locked


class Stored(msgspec.Struct, frozen=True, kw_only=True):
    """The result of `store`.

    `records` and `files` count what the archive at `location` holds. `evicted` counts the bodies
    that left the log. `locked` says that the bucket has Object Lock, and that every file which the
    rules protect is in compliance mode. `files_in_governance` counts those that are not. `put_back`
    names the files whose intact version was found under a delete marker or an overwrite. `disposed`
    counts the bodies that this run took out of the archive, and `disposals_waiting` those that have
    yet to go.

    `files_held` counts the files under a legal hold, `bytes_freed` is the room that the log gained,
    and `warnings` lists the run's warnings.
    """

    location: str
    records: int
    files: int
    locked: bool
    files_held: int
    evicted: int
    bytes_freed: int
    files_in_governance: int = 0
    put_back: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    disposed: int = 0
    disposals_waiting: int = 0


def store(
    log: Log,
    location: StrPath,
    *,
    evict_before: Bound | None = None,
    harden_locks: bool = False,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Stored:
    """Bring the archive at a folder or `s3://` prefix up to date, and verify it by reading it back.

    In a bucket with Object Lock, each file is locked until its records' minimum periods end, and
    is under a legal hold while one stands in the log. With `evict_before`, the segments logged
    before that time then lose their action bodies, which `actum.archive.restore` brings back.
    `harden_locks` turns longer locks in governance mode into compliance mode, which is final.
    Bodies that the log has disposed of leave the archive, once its locks and holds allow.
    """
    place, segments = place_of(location), _segments_before(log, evict_before)
    locks = isinstance(place, Bucket) and place.default_period is not None
    protector = Protector(log, place) if isinstance(place, Bucket) and locks else None
    dates, disposer = retain_until if protector else None, Disposer(log, place)
    try:
        put_back, warnings = _put_back(log, place) if isinstance(place, Bucket) else ((), ())
        disposer.sweep()
        export_locked(
            log, location, "parquet", {}, scheduler=scheduler, retain_until=dates, progress=progress
        )
        manifest, digest = read_manifest(place)
    except ActumError as error:
        # Whatever is wrong with the archive, what is left of it may be under a hold.
        if protector and not _is_another_logs(log, place):
            protector.hold()
            if protector.failures:
                error.add_note(f"a legal hold could not be set: {protector.failures[0]}")
        raise
    # A rule or a hold may have come since a file went up. Neither waits for the reading back.
    _protect(protector, manifest, harden_locks, evicting=bool(segments))
    disposer.dispose()
    if disposer.dropped:
        manifest, digest = read_manifest(place)
        _protect(protector, manifest, harden_locks, evicting=bool(segments))
    weak = len(protector.weak) if protector else 0
    [report] = verify_all([location], key=log.verifier_key, scheduler=scheduler).reports.values()
    _require_whole(log, report, str(place), evicting=bool(segments))
    evicted = {"dropped": 0, "bytes_freed": 0}
    if segments := [span for span in segments if span[1] <= report.records]:
        done = Engine(log).run(
            engine.evict, segments[0][0], segments[-1][1], str(place), digest, progress
        )
        evicted = msgspec.json.decode(done)
    return Stored(
        location=str(place),
        records=report.records,
        files=len(manifest.files),
        locked=bool(protector and not weak),
        files_held=protector.files_held if protector else 0,
        files_in_governance=weak,
        put_back=put_back,
        warnings=(*warnings, *disposer.warnings),
        disposed=disposer.dropped,
        disposals_waiting=disposer.waiting,
        evicted=evicted["dropped"],
        bytes_freed=evicted["bytes_freed"],
    )


def _put_back(log: Log, bucket: Bucket) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Make each hidden intact version the current one again. Returns their names, and warnings."""
    try:
        hidden = hidden_versions(bucket, log.verifier_key, log.verifier_keys)
    except Unavailable as error:
        unseen = f"deleted or overwritten files can be neither held nor put back: {error}"
        return (), (unseen,) if bucket.default_period is not None else ()
    for name in hidden:
        with bucket.at(hidden).local([name]) as folder:
            bucket.put(name, folder / name)
    return tuple(hidden), ()


def _is_another_logs(log: Log, place: Place) -> bool:
    try:
        return read_manifest(place)[0].key != log.verifier_key
    except (Damaged, NotFound, Unavailable):
        return False


def _protect(
    protector: Protector | None, manifest: Manifest, harden: bool, *, evicting: bool
) -> None:
    if protector is None:
        return
    protector.hold()
    protector.lock(manifest.files, harden=harden)
    if failures := protector.failures:
        raise StorageError(
            f"{failures[0]}. Locks and holds that could not be set: {len(failures)}. "
            "The others are in place, and nothing was evicted"
        )
    if evicting and protector.weak:
        raise InvalidInput(
            f"nothing was evicted: {protector.bucket}/{protector.weak[0]} is locked in governance "
            "mode, which a privileged user can lift. --harden-locks turns such locks into "
            "compliance mode until the same date, and cannot be undone"
        )


def _segments_before(log: Log, when: Bound | None) -> list[tuple[int, int]]:
    """The first closed segments that ended by then. The active one is closed if it has."""
    if when is None:
        return []
    limit = moment_of(when)

    def ended(end: int) -> bool:
        return next(log.records(start=end - 1, end=end)).logged_at <= limit

    segments = Engine(log).run(engine.closed_segments, roll=ended(log.size))
    count = next((at for at, (_, end) in enumerate(segments) if not ended(end)), len(segments))
    first = segments[count - 1][1] if count else 0
    end = segments[count][1] if count < len(segments) else log.size
    if first < end and ended(first + 1):
        _warn_of_straddling(log, first, end, is_open=count == len(segments))
    return segments[:count]


def _warn_of_straddling(log: Log, first: int, end: int, *, is_open: bool) -> None:
    since, until = (next(log.records(start=at)).logged_at for at in (first, end - 1))
    advice = "; `actum close-segment` keeps it from growing further" if is_open else ""
    warn(
        f"older records stay, because only whole segments are evicted: records {first} to "
        f"{end - 1} share one that runs from {since:%Y-%m-%d %H:%M} to {until:%Y-%m-%d %H:%M} UTC. "
        f"It can go once its last record is old enough{advice}"
    )


def _require_whole(log: Log, report: Report, place: str, *, evicting: bool) -> None:
    if not (report.intact and report.checkpoint and report.evidence == "archive"):
        cause = report.findings[0].message if report.findings else "it is no archive"
        raise Damaged(f"the archive at {place} does not verify, so nothing was evicted: {cause}")
    if Engine(log).run(tree.root_at, report.checkpoint.size) != base64.b64decode(
        report.checkpoint.root
    ):
        raise Damaged(f"the archive at {place} holds another history of this log")
    noted = any(finding.code == "evicted" for finding in report.findings)
    if evicting and (noted or report.actions.get("evicted")):
        raise Damaged(
            f"the archive at {place} lacks bodies that were evicted to another one, so nothing was "
            "evicted; restore them, and archive to a new place"
        )
