"""Gives out a payload only if it matches the hash in its record."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, Literal

import msgspec
from msgspec.structs import replace

from actum._core import salted_digest
from actum._engine.engine import Engine
from actum._engine.payloads.payload import SALTED, Salt
from actum._engine.payloads.store import Store, disk_errors
from actum._engine.results import Explanation, Finding, PayloadCounts
from actum.errors import Damaged, InvalidInput, NotFound
from actum.records import Erasure

if TYPE_CHECKING:
    from actum._engine.log import Log

Part = Literal["args", "result"]


class Payload(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """An action's arguments or result. `json` is the very text that was hashed."""

    action_id: str
    part: Part
    salt: Salt
    json: str

    @property
    def value(self) -> Any:
        return msgspec.json.decode(self.json)


def _hashes(action: Explanation) -> dict[Part, tuple[int, str]]:
    """The index of the record, and the hash in it, for each part that has a salted one."""
    found: dict[Part, tuple[int, str]] = {"args": (action.index, action.args_hash)}
    if action.outcome and action.outcome.result_hash:
        found["result"] = action.outcome.index, action.outcome.result_hash
    return {part: place for part, place in found.items() if place[1].startswith(SALTED)}


def _load(store: Store, action_id: str, part: Part, index: int, digest: str) -> Payload | None:
    with disk_errors():
        kept = store.load(digest, index)
    if kept is None:
        return None
    return Payload(action_id=action_id, part=part, salt=kept[0].salt, json=kept[1].decode())


def read(log: "Log", action_id: str, part: Part = "args") -> Payload:
    """Return an action's kept arguments, or with `part="result"` its kept result.

    Raises `Damaged` if the payload was altered, and `NotFound`, saying why, if there is none.
    """
    if part not in ("args", "result"):
        raise InvalidInput(f"part: write 'args' or 'result', not {part!r}")
    what = f"the {'arguments' if part == 'args' else 'result'} of {action_id}"
    place = _hashes(log.explain(action_id)).get(part)
    if place is None:
        raise NotFound(f"{what}: no payload was kept")
    index, digest = place
    if payload := _load(Store(log.path), action_id, part, index, digest):
        return payload
    for record in log.records(kind="erasure", start=index):
        if isinstance(record, Erasure) and index in record.records:
            raise NotFound(f"{what}: the payload was erased, as record {record.index} says")
    raise NotFound(f"{what}: the payload is missing, and no erasure record covers it")


class Citing(msgspec.Struct, gc=False):
    """An action or an outcome, and the hash in it."""

    index: int
    action_id: str | None = None
    args_hash: str | None = None
    result_hash: str | None = None

    @property
    def digest(self) -> str:
        return self.args_hash or self.result_hash or ""


def cited(log: "Log", start: int = 0, end: int | None = None) -> Iterator[Citing]:
    """The records that have a salted hash."""
    decode = msgspec.json.Decoder(Citing).decode_lines
    for page in Engine(log).logged_pages({"start": start, "end": end}):
        if SALTED.encode() in page:
            yield from (record for record in decode(page) if record.digest.startswith(SALTED))


def verify_kept(log: "Log") -> tuple[PayloadCounts, list[Finding]]:
    """Hold each salted hash of a log against its payload, or against a logged erasure."""
    erasures = (it for it in log.records(kind="erasure") if isinstance(it, Erasure))
    named = {index for erasure in erasures for index in erasure.records}
    store, matching, erased, findings = Store(log.path), 0, 0, []
    with disk_errors():
        store.shelves()
        for record in cited(log):
            what = f"the {'args' if record.args_hash else 'result'} payload of {record.action_id}"
            place = record.index, record.action_id
            try:
                if store.load(record.digest, record.index):
                    matching += 1
                elif record.index in named:
                    erased += 1
                else:
                    message = f"{what} is not here, and no erasure record covers it"
                    findings.append(damage("payload_missing", *place, message))
            except Damaged:
                message = f"{what} does not match the logged hash"
                findings.append(damage("payload_altered", *place, message))
    if evicted := log.removed().evicted:
        message = f"{evicted:,} evicted records have no hash here to check a payload against"
        findings.append(replace(damage("payloads_unchecked", 0, None, message), severity="note"))
    return PayloadCounts(matching=matching, erased=erased), findings


def for_bundle(log: "Log", indexes: Iterable[int], size: int) -> Iterator[Payload]:
    """What is still kept for these actions, as far as the first `size` records vouch for it."""
    store = Store(log.path)
    for index in sorted(set(indexes)):
        action_id = msgspec.json.decode(Engine(log).body(index) or b"{}").get("action_id")
        hashes = _hashes(log.explain(action_id)) if action_id else {}
        for part, (logged_index, digest) in hashes.items():
            place = action_id, part, logged_index, digest
            if logged_index < size and (payload := _load(store, *place)):
                yield payload


def verify_bundled(
    listed: bytes, actions: Iterable[Explanation]
) -> tuple[list[Payload], list[Finding]]:
    """The payloads that match the hashes of these proved actions, and a finding for each other."""
    try:
        claimed = msgspec.json.decode(listed, type=list[Payload])
    except msgspec.DecodeError as error:
        return [], [damage("payload_malformed", 0, None, f"the bundle's payloads: {error}")]
    hashes = {action.action_id: _hashes(action) for action in actions}
    payloads, findings = [], []
    for payload in claimed:
        action_id, part = payload.action_id, payload.part
        index, digest = hashes.get(action_id, {}).get(part, (0, None))
        if digest == salted_digest(payload.salt, payload.json.encode()):
            payloads.append(payload)
            continue
        cause = "does not match the logged hash" if digest else "has no salted hash in the bundle"
        message = f"the {part} payload of {action_id} {cause}"
        findings.append(damage("payload_altered", index, action_id, message))
    return payloads, findings


def damage(code: str, index: int, action_id: str | None, message: str) -> Finding:
    return Finding(
        code=code,
        severity="damage",
        index=index,
        end=index + 1 if index else 0,
        segment=None,
        action_id=action_id,
        link=None,
        message=message,
    )
