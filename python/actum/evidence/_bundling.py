"""Writes one file that proves chosen actions to someone who never sees the log."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, Unpack

import msgspec

from actum._base.note import Note, read_note
from actum._core import bundle as core
from actum._engine.engine import Engine
from actum._engine.log import Filter, Log, StrPath, warn_of_removed
from actum._engine.names import NameEntry, entry_behind
from actum._engine.results import Removed
from actum._engine.unrecorded import warn_of_gaps
from actum._engine.verified_log import VerifiedLog
from actum._verify.bundle import read_bundle
from actum._verify.payloads import Payload, for_bundle
from actum.errors import InvalidInput
from actum.records import Action


class Chosen(NamedTuple):
    indexes: Sequence[int]
    removed: Removed = Removed()
    """What a filter could not judge."""


def choose(
    log: Log, action_ids: Iterable[str], conditions: Filter, size: int | None = None
) -> Chosen:
    """The actions with these ids, or else those of the first `size` that meet the conditions."""
    ids = [action_ids] if isinstance(action_ids, str) else list(action_ids)
    filtered = any(value is not None for value in conditions.values())
    if bool(ids) == filtered:
        raise InvalidInput("choose the actions either by their ids or by a filter")
    if not filtered:
        return Chosen([Engine(log).action_index(action_id) for action_id in ids])
    ends = [end for end in (size, conditions.get("end")) if end is not None]
    conditions = {**conditions, "kind": "action", "end": min(ends, default=None)}
    indexes = [it.index for it in Engine(log).records(conditions) if isinstance(it, Action)]
    warn_of_gaps(log, conditions)
    # Counted afterwards, so that a disposal in between cannot hide an action from both.
    return Chosen(indexes, warn_of_removed(log.removed(**conditions)))


def make_bundle(
    log: Log, chosen: Chosen, checkpoint: Note | None, payloads: bool = False, *, names: bool = True
) -> bytes:
    if payloads and isinstance(log, VerifiedLog) and log.report.evidence == "archive":
        raise InvalidInput("payloads: an archive holds none; give the log's folder")
    if checkpoint is None and not Engine(log).read_only:
        note = log.checkpoint()
    else:
        note = read_note(checkpoint or log.path / "checkpoint").decode()
    indexes, removed = chosen.indexes, msgspec.json.encode(chosen.removed or None)

    def made(kept: list[Payload], entries: list[NameEntry]) -> bytes:
        parts = msgspec.json.encode(kept), removed, msgspec.json.encode(entries)
        return Engine(log).run(core.make, indexes, note, *parts) + b"\n"

    content = made([], [])
    # The core has accepted the note by now, and its second line is its size.
    kept = list(for_bundle(log, indexes, int(note.splitlines()[1]))) if payloads else []
    entries = _names_needed(log, content) if names and Engine(log).has_pseudonyms else []
    if kept or entries:
        content = made(kept, entries)
    if len(content) > core.BYTES_MAX:
        raise InvalidInput(
            f"the bundle would have {len(content):,} bytes, and may have {core.BYTES_MAX:,}"
        )
    return content


def _names_needed(log: Log, content: bytes) -> list[NameEntry]:
    """Those who had a part in the actions. A bundle also shows records of other people."""
    bundle = read_bundle(content, log.verifier_key, None, None)
    people: set[str | None] = {it.by for it in bundle.report.acknowledgements}
    for action in bundle.actions:
        people.add(action.principal)
        people.update(link.issuer for link in action.chain)
        people.update(link.revocation.by for link in action.chain if link.revocation)
        people.update(answer.by for answer in action.approvals)
        people.update(halt.by for halt in action.suspensions)
    entries = (entry_behind(log.path, name) for name in sorted(filter(None, people)))
    return [entry for entry in entries if entry]


def write_bundle(
    log: Log,
    out: StrPath,
    action_ids: Iterable[str] = (),
    *,
    checkpoint: Note | None = None,
    payloads: bool = False,
    **conditions: Unpack[Filter],
) -> int:
    """Write a bundle for the actions with these ids, or for a filter, and return their number.

    It is made at `checkpoint`, or at a new one, or for a read-only log at the log's last.
    With `payloads`, it carries the arguments and results that are still kept. If a filter
    passes over disposed or evicted actions, a warning and the bundle say how many.
    """
    chosen = choose(log, action_ids, conditions)
    Path(out).write_bytes(make_bundle(log, chosen, checkpoint, payloads))
    return len(set(chosen.indexes))
