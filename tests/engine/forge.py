"""A second writer of segment files, built from docs/spec/format.md and none of the engine.

It checks nothing, so it can play a host that holds the log's key and lies.
"""

import base64
import hashlib
import struct
import zlib
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import rfc8785
from blake3 import blake3
from nacl.signing import SigningKey

GENESIS, POLICY, CLOCK, REVOCATION, GRANT, HANDOFF, ACTION, OUTCOME = 1, 3, 4, 32, 64, 65, 128, 129
RESUME, SUSPENSION, APPROVAL, TOTALS, ROOT = 6, 33, 76, 77, 80
SECOND = 1_000_000
START = 1_743_508_800 * SECOND  # 2025-04-01T12:00:00Z
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def sha256(data):
    return hashlib.sha256(data).digest()


def b64(data):
    return base64.b64encode(data).decode()


def time_text(micros):
    moment = EPOCH + timedelta(microseconds=micros)
    return moment.isoformat(timespec="microseconds").replace("+00:00", "Z")


def micros_of(moment):
    return (moment - EPOCH) // timedelta(microseconds=1)


def root_of(leaves):
    if len(leaves) == 1:
        return leaves[0]
    half = 1 << (len(leaves) - 1).bit_length() - 1
    return sha256(b"\1" + root_of(leaves[:half]) + root_of(leaves[half:]))


def path_of(leaves, index):
    if len(leaves) == 1:
        return []
    half = 1 << (len(leaves) - 1).bit_length() - 1
    if index < half:
        return [*path_of(leaves[:half], index), root_of(leaves[half:])]
    return [*path_of(leaves[half:], index - half), root_of(leaves[:half])]


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def text(value):
    return b"\0" if value is None else varint(len(value.encode()) + 1) + value.encode()


def packed(numbers):
    return b"\x08\0" + b"".join((number % 2**64).to_bytes(8) for number in numbers)


def frame_bytes(salt, fields, content):
    """`fields` is a frame's first 76 bytes, and `content` its payload and seal."""
    check = zlib.crc32(fields, salt)
    return fields + check.to_bytes(4) + content + zlib.crc32(content, check).to_bytes(4)


def split(segment):
    """A sound segment's header and frames."""
    offset = 106 + 32 * int.from_bytes(segment[46:54]).bit_count()
    header, frames = segment[:offset], []
    while offset < len(segment):
        size = 84 + int.from_bytes(segment[offset + 4 : offset + 8]) + 68 * segment[offset + 27]
        frames.append(segment[offset : offset + size])
        offset += size
    return header, frames


def repaired(header, frames):
    """A segment of these parts, with every checksum made right."""
    salt = int.from_bytes(header[10:14])
    closed = header[:-4] + zlib.crc32(header[:-4]).to_bytes(4)
    return closed + b"".join(frame_bytes(salt, frame[:76], frame[80:-4]) for frame in frames)


@dataclass(frozen=True)
class Record:
    """`body` is a mapping, or bytes to store as they are."""

    kind: int
    body: dict | bytes
    absent: bool = False
    retention_class: int = 0

    @property
    def data(self):
        return self.body if isinstance(self.body, bytes) else rfc8785.dumps(self.body)

    @property
    def hash(self):
        return blake3(self.data).digest()

    def without_body(self):
        return replace(self, absent=True)


def payload(records):
    present = [record for record in records if not record.absent]
    raw = [record.data for record in present if record.kind != ACTION]
    return b"".join(
        [
            packed(record.kind for record in records),
            packed(record.retention_class for record in records),
            packed(record.absent for record in records),
            *(varint(len(data)) + data for data in raw),
            *(record.hash for record in records if record.absent),
            *columns([record.body for record in present if record.kind == ACTION]),
        ]
    )


def columns(actions):
    """Every action has an id of its own, and its own entry in both tables."""
    if not actions:
        return
    yield varint(len(actions))
    for action in actions:
        chain = action["delegation_chain"]
        yield text(action.get("agent")) + text(action.get("principal")) + varint(len(chain))
        yield from map(text, chain)
    yield varint(len(actions))
    for action in actions:
        yield from (text(action.get(n)) for n in ("tool", "scope", "policy_version", "reason"))
        yield bytes([(action["decision"] == "blocked") + 2 * action.get("imported", False)])
    yield 2 * packed(range(len(actions)))
    cells = [list(cells_of(action)) for action in actions]
    salted = [action["args_hash"].startswith("hmac-") for action in actions]
    yield packed(2 + salted[n] + 8 * bool(cells[n]) for n in range(len(actions)))
    yield packed(micros_of(datetime.fromisoformat(action["timestamp"])) for action in actions)
    yield packed(int(action["nonce"][:12], 16) for action in actions)
    for action in actions:
        yield bytes.fromhex(action["nonce"][12:] + action["args_hash"][-64:])
    for action in actions:
        attributes = action.get("attributes")
        yield text(action["action_id"])
        yield text(None if attributes is None else rfc8785.dumps(attributes).decode())
        yield from (text(action.get(name)) for name in ("trace_id", "span_id", "signature"))
    if every := [cell for some in cells for cell in some]:
        yield packed(len(some) for some in cells if some) + varint(len(every))
        yield from (bytes([form]) + text(name) for form, name, _ in every)
        yield packed(range(len(every))) + packed(len(value.encode()) for *_, value in every)
        yield from (value.encode() for *_, value in every)


def cells_of(action):
    for member, form in ("facts", 0), ("totals", 3):
        for name in sorted(action.get(member, {}), key=lambda name: name.encode("utf-16-be")):
            value = action[member][name]
            if isinstance(value, list):
                yield from ((1, name, item) for item in value)
            elif isinstance(value, dict):
                yield (4, name, value["ahead"]) if form else (2, name, value["unreadable"])
            else:
                yield form, name, value
    if "request_hash" in action:
        yield 5, "request/" + action["request_hash"], "1"


class Forge:
    """A log in memory that starts with a genesis record. `save` writes it out."""

    def __init__(self, origin="example.com/agents", seed=bytes(32), genesis=True, version=1):
        self.format_version = version
        self.origin, self.signer = origin, SigningKey(seed)
        public = b"\1" + bytes(self.signer.verify_key)
        self.key_id = sha256(origin.encode() + b"\n" + public)[:4]
        self.key = f"{origin}+{self.key_id.hex()}+{b64(public)}"
        self.now, self.logged_at, self.counters = START, 0, (0, 0)
        self.records, self.envelopes, self.leaves, self.link = [], [], [], bytes(32)
        self.segments, self.batch_first = {}, 0
        self.roll()
        if genesis:
            self.add(self.genesis())

    @property
    def size(self):
        return len(self.records)

    def genesis(self, **changes):
        names = dict.fromkeys(["origin", "deployer", "authority_domain"], self.origin)
        return Record(GENESIS, {**names, "key": self.key, **changes})

    def roll(self):
        self.salt, frontier, start = 0xAC70 + self.size, b"", 0
        for bit in reversed(range(self.size.bit_length())):
            if self.size >> bit & 1:
                frontier += root_of(self.leaves[start : start + (1 << bit)])
                start += 1 << bit
        header = b"ACTUMSEG" + struct.pack(">HI", self.format_version, self.salt)
        header += sha256(self.origin.encode())
        header += struct.pack(">QqII", self.size, self.logged_at, *self.counters)
        header += self.link + frontier
        self.segment = bytearray(header + zlib.crc32(header).to_bytes(4))
        self.segments[self.size] = self.segment

    def add(self, *records, sealed=True):
        """Writes one frame at the time `now`, and returns the index of its first record."""
        first, content = self.size, payload(records)
        fields = b"\xffFR1" + struct.pack(">IQQ", len(content), first, self.batch_first)
        fields += struct.pack(">HHqII", len(records), sealed, self.now, *self.counters) + self.link
        for record in records:
            self.absorb(record)
        if sealed:
            content += self.key_id + self.signer.sign(self.seal_message()).signature
            self.batch_first = self.size
        self.segment += frame_bytes(self.salt, fields, content)
        self.logged_at = self.now
        return first

    def absorb(self, record):
        kind, (revocations, trust) = record.kind, self.counters
        fields = struct.pack(">BBHqII", 1, kind, record.retention_class, self.now, *self.counters)
        self.records.append(record)
        self.envelopes.append(fields + record.hash)
        self.leaves.append(sha256(b"\0" + self.envelopes[-1]))
        self.link = blake3(self.link + self.leaves[-1]).digest()
        self.counters = (revocations + (32 <= kind < 64), trust + (kind < 32))

    def seal_message(self):
        name = b"actum/seal/v1\0" + sha256(self.origin.encode()) + self.key_id
        return name + self.size.to_bytes(8) + self.link + root_of(self.leaves)

    def checkpoint(self):
        note = f"{self.origin}\n{self.size}\n{b64(root_of(self.leaves))}\n"
        signature = self.signer.sign(note.encode()).signature
        return f"{note}\n— {self.origin} {b64(self.key_id + signature)}\n"

    def disclose(self, index):
        """A record as a bundle shows it."""
        return {
            "index": index,
            "envelope": b64(self.envelopes[index]),
            "body": self.records[index].data.decode(),
            "path": [b64(it) for it in path_of(self.leaves, index)],
        }

    def save(self, path):
        folder = Path(path, "segments")
        folder.mkdir(parents=True, exist_ok=True)
        for first, segment in self.segments.items():
            (folder / f"{first:020}.seg").write_bytes(segment)
        return Path(path)

    def install_key(self, home):
        """Lets the engine write to this log."""
        folder = Path(home, "logs", sha256(self.key.encode())[:16].hex())
        folder.mkdir(parents=True, exist_ok=True)
        der = bytes.fromhex("302e020100300506032b657004220420") + bytes(self.signer)
        pem = f"-----BEGIN PRIVATE KEY-----\n{b64(der)}\n-----END PRIVATE KEY-----\n"
        (folder / f"{self.key_id.hex()}.pem").write_text(pem)


def _record(kind, fields, changes):
    """A change to `None` leaves the member out."""
    return Record(kind, {k: v for k, v in (fields | changes).items() if v is not None})


def policy(**changes):
    tools = {"ledger.read": "payments:read", "ledger.pay": "payments:write"}
    return _record(POLICY, {"policy_version": "policy_1", "tools": tools, "agents": {}}, changes)


def grant(**changes):
    fields = {
        "grant_id": "g",
        "principal": "user:a",
        "agent": "agent:a",
        "scope": "payments:read",
        "not_before": time_text(START),
        "max_depth": 8,
    }
    return _record(GRANT, fields, changes)


def handoff(parent, /, **changes):
    """The widest honest hand-off from a grant or hand-off record, before `changes`."""
    body = parent.body
    scope = body.get("scope") or body["delegated_scope"]
    fields = {
        "handoff_id": "h",
        "parent": {
            "id": body.get("grant_id") or body["handoff_id"],
            "body_hash": parent.hash.hex(),
        },
        "agent": body.get("child_agent") or body["agent"],
        "child_agent": "agent:b",
        "delegated_scope": scope,
        "attenuated_from": scope,
        "max_depth": body["max_depth"] - 1,
        "expires_at": body.get("expires_at"),
    }
    return _record(HANDOFF, fields, changes)


def revocation(target, **changes):
    fields = {"target": target, "by": "user:a", "timestamp": time_text(START)}
    return _record(REVOCATION, fields, changes)


def action(**changes):
    """Authorized after `policy()` and `grant()`, before `changes`."""
    fields = {
        "action_id": "a",
        "nonce": "0123456789abcdef" * 2,
        "agent": "agent:a",
        "principal": "user:a",
        "delegation_chain": ["g"],
        "tool": "ledger.read",
        "scope": "payments:read",
        "policy_version": "policy_1",
        "args_hash": "sha256:" + sha256(b"{}").hex(),
        "timestamp": time_text(START),
        "decision": "allowed",
    }
    return _record(ACTION, fields, changes)
