"""Offline verification."""

import os
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from actum import _core
from actum._base.note import Note, read_note
from actum._core.parts import claimed_key
from actum._engine.channel import in_thread
from actum._engine.log import Log, StrPath
from actum._engine.names import directory_of, reveal_json
from actum._engine.results import Report
from actum._engine.rows import Progress
from actum._engine.verified_log import VerifiedLog
from actum._verify.bundle import open_bundle
from actum._verify.payloads import verify_kept
from actum._verify.trusted import key_for, pins_of, read_trust, with_findings
from actum._verify.verified import is_export, require_evidence, verify_and_open
from actum.errors import InvalidInput

if TYPE_CHECKING:
    from actum._verify.trust import TrustLike


def verify(
    path: StrPath,
    *,
    key: str | None = None,
    checkpoint: Note | None = None,
    trust: "TrustLike | None" = None,
    every_seal: bool = False,
    payloads: bool = False,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Report:
    """Check a log, bundle or archive, and recompute every verdict. Damage is reported, not raised.

    `key` is the log's verifier key, and `checkpoint` a signed note or a file that holds one. Each
    defaults to what this host has pinned for the log. `trust` is a trust file. With `payloads`, the
    kept arguments and results are checked against their hashes.
    """
    if os.path.isfile(path):
        return open_bundle(path, key=key, checkpoint=checkpoint, trust=trust).report
    require_evidence(path)
    trust = read_trust(trust)
    if is_export(path):
        if payloads:
            raise InvalidInput("payloads: an archive holds none; give the log's folder")
        from actum._verify.split.archive import verify_archive

        note = None if checkpoint is None else read_note(checkpoint)
        return verify_archive(path, key, note, trust, threads)
    if payloads or (trust and (trust.witnesses or trust.time_authorities)):
        options: dict[str, Any] = {
            "every_seal": every_seal,
            "threads": threads,
            "progress": progress,
        }
        opened = partial(
            verify_and_open, path, key, checkpoint, trust, finds_actions=False, **options
        )
        return _with_payloads(opened) if payloads else opened()[0]
    checked = _core.verify(
        path,
        key=key_for(key, trust, lambda: claimed_key(path)),
        checkpoint=None if checkpoint is None else read_note(checkpoint),
        pins=pins_of(trust, path),
        every_seal=every_seal,
        threads=threads,
        progress=progress,
    )
    return msgspec.json.decode(reveal_json(checked, directory_of(path)), type=Report)


def _with_payloads(opened: Callable[[], tuple[Report, VerifiedLog | None]]) -> Report:
    """An erasure or a disposal that began meanwhile has its record past what was verified."""
    while True:
        report, log = opened()
        if log is None or not report.intact:
            return report
        counts, findings = verify_kept(log)
        checked = replace(with_findings(report, findings), payloads=counts)
        if checked.intact:
            return checked
        with Log.open(log.path, read_only=True) as live:
            later = (live.records(kind=kind, start=log.size) for kind in ("erasure", "disposal"))
            if all(next(records, None) is None for records in later):
                return checked


verify_async = in_thread(verify)
