"""Backups, successor logs, status, and acknowledgements of violations."""

import os
import time
from collections.abc import Iterable
from pathlib import Path

import msgspec

from actum._base.note import read_note
from actum._core import operations as _engine
from actum._engine.rows import Progress
from actum.operations._acknowledgement import acknowledge, sign_acknowledgement
from actum.operations._acknowledgement import open_violations as open_violations
from actum.records import Predecessor

__all__ = [
    "Backup",
    "Status",
    "Successor",
    "acknowledge",
    "backup",
    "sign_acknowledgement",
    "status",
    "succeed",
]

_Path = str | os.PathLike[str]


class Backup(msgspec.Struct, frozen=True, kw_only=True):
    """What a backup holds now. `unsigned` says why no fresh checkpoint was signed for it."""

    records: int
    checkpoint_size: int
    segments: int
    segments_copied: int
    bytes_copied: int
    unsigned: str | None


class LeftBehind(msgspec.Struct, frozen=True, kw_only=True):
    """A record of authority that was not carried over.

    `code` is `in_gap`, `key_compromised`, or the rule that the record breaks.
    """

    index: int
    kind: str
    id: str | None
    code: str


class Successor(msgspec.Struct, frozen=True, kw_only=True):
    """The result of `succeed`. With `gap`, the old log may have revocations that the new lacks."""

    key: str
    predecessor: Predecessor
    carried: dict[str, int]
    left_behind: list[LeftBehind]
    gap: bool
    revocations_salvaged: int
    revocations_lost: int
    totals_are_lower_bounds: bool = False
    """Budgets may have been charged by records that are lost or in doubt."""


class Signed(msgspec.Struct, frozen=True, kw_only=True):
    """A checkpoint that the log's key signed, and its file."""

    size: int
    path: str


class Status(msgspec.Struct, frozen=True, kw_only=True):
    """A log at a glance. `refusal` says why a writer would refuse it, even with its key."""

    origin: str | None
    size: int
    bytes: int
    segments: int
    keys: list[str]
    private_key: str | None
    pin: Signed | None
    checkpoint: Signed | None
    checkpoint_age_seconds: float | None = None
    backup: bool
    predecessor: Predecessor | None
    refusal: str | None


def backup(log: _Path, dest: _Path, *, progress: Progress | None = None) -> Backup:
    """Bring the copy at `dest` up to date with a log, which may be in use."""
    done = _engine.backup(Path(log).resolve(), Path(dest).resolve(), progress)
    return msgspec.json.decode(done, type=Backup)


def succeed(
    old: _Path,
    new: _Path,
    *,
    key: str | None = None,
    checkpoint: str | bytes | os.PathLike[str] | None = None,
    origin: str | None = None,
    reason: str | None = None,
    revocations_from: Iterable[_Path] | _Path = (),
) -> Successor:
    """Start a log at `new` that carries the authority of `old`, which is only read.

    `revocations_from` names other copies of the old log, whose revocations are carried too.
    """
    if isinstance(revocations_from, str | os.PathLike):
        revocations_from = [revocations_from]
    done = _engine.succeed(
        Path(old).resolve(),
        Path(new).resolve(),
        key=key,
        checkpoint=None if checkpoint is None else read_note(checkpoint),
        origin=origin,
        reason=reason,
        revocations_from=[Path(path) for path in revocations_from],
    )
    return msgspec.json.decode(done, type=Successor)


def status(log: _Path) -> Status:
    """Describe a log without writing to it or verifying it."""
    found = msgspec.json.decode(_engine.status(Path(log)), type=Status)
    # A note holds no time. The pin's file goes first, since copying a folder can renew its files.
    notes = [note for note in (found.pin, found.checkpoint) if note and note.size <= found.size]
    if not notes:
        return found
    written = os.stat(max(notes, key=lambda note: note.size).path).st_mtime
    age = round(max(0.0, time.time() - written), 3)
    return msgspec.structs.replace(found, checkpoint_age_seconds=age)
