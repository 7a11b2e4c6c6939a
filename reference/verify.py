"""A second verifier for Actum's logs and bundles, which shares no code with Actum.

    pip install pynacl blake3
    python verify.py PATH --key VKEY [--checkpoint FILE] [--every-seal]

It prints one JSON object. It exits 0 if all is well, 1 if the evidence is damaged or untrusted,
2 after a bad call, 3 if the evidence is intact but shows a violation, and 5 if a read fails.

The rules are those of docs/spec/format.md.
Each part of this file builds only on the parts above it:

    1. Findings               5. Terms            9. Checking a log
    2. Bodies                 6. Authority       10. Checking a bundle
    3. Hashes and signatures  7. Retention       11. The command
    4. Keys                   8. Segments
"""

import argparse
import base64
import bisect
import calendar
import hashlib
import hmac
import json
import os
import re
import struct
import sys
import time
import traceback
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import cache
from itertools import combinations, combinations_with_replacement, islice, pairwise
from pathlib import Path
from types import NoneType
from typing import Any, NamedTuple

from blake3 import blake3
from nacl.bindings import crypto_core_ed25519_add
from nacl.exceptions import BadSignatureError, CryptoError
from nacl.signing import VerifyKey

NOT_CHECKED = [
    "Outside anchors: witnesses' cosignatures and time stamps. All times are the host's word.",
    "Pins of principals' and agents' keys. Their keys are those that the log lists.",
    "That action ids are unique.",
    "Other hosts' logs: whose keys mirrored records name, and revocations that had not arrived.",
    "Arguments and results, except those that a bundle carries. A log's payloads are not read.",
    "That an action's facts are those of its arguments.",
    "In a bundle: that totals add up, and that an approval was neither rejected nor used before.",
    "That no records were cut from the end, past the checkpoint given with --checkpoint.",
]

GENESIS, KEY, POLICY, CLOCK, BOUND, REVOCATION, ANCHOR = 1, 2, 3, 4, 5, 32, 66
GRANT, HANDOFF, RECOVERY, IMPORT, SYNC = 64, 65, 67, 68, 69
RETENTION, HOLD, DISPOSAL, EVICTION = 70, 71, 72, 73
RESUME, SUSPENSION, APPROVAL, TOTALS, ACKNOWLEDGEMENT, ROOT, GAP = 6, 33, 76, 77, 79, 80, 81
ACTION, OUTCOME = 128, 129
MIRRORED_KINDS = KEY, POLICY, RESUME, REVOCATION, SUSPENSION, GRANT, HANDOFF
TRUST_KINDS, REVOKING_KINDS, DISPOSABLE_KINDS = range(32), range(32, 64), range(128, 256)

KIB, MIB = 1 << 10, 1 << 20
CHAIN_MAX = 64
ACTION_LEVELS = 129  # An action's attributes may nest as deeply as any other body.
VERDICTS = ("authorized", "denied", "unauthorized", "unattributed")

Json = dict[str, Any]


# 1. Findings


class Damage(Exception):
    """A failed check of integrity, after which nothing more is read."""

    def __init__(self, code: str, message: str, index: int | None = None) -> None:
        super().__init__(message)
        self.code, self.index = code, index


class NoEvidence(Exception):
    """The path does not even claim to be a log or a bundle."""


def require(condition: object, code: str, message: str, index: int | None = None) -> None:
    if not condition:
        raise Damage(code, message, index)


def expect(condition: object, problem: str) -> None:
    """Parsers raise ValueError, and their callers decide which finding that is."""
    if not condition:
        raise ValueError(problem)


@dataclass
class Report:
    evidence: str
    records: int = 0
    complete: bool = True
    actions: dict[str, int] = field(
        default_factory=lambda: dict.fromkeys((*VERDICTS, "disposed", "evicted"), 0)
    )
    findings: list[Json] = field(default_factory=list)
    verdicts: list[Json] = field(default_factory=list)
    acknowledgements: list[Json] = field(default_factory=list)

    def add(self, severity: str, code: str, index: int | None, message: str, **more: Any) -> None:
        self.findings.append(
            {"code": code, "severity": severity, "index": index, "message": message, **more}
        )

    def is_acknowledged(self, finding: Json) -> bool:
        """The violation of a disposal or an eviction concerns the `span` that it took."""
        start, end = finding.get("span") or (finding["index"], finding["index"] + 1)
        return any(
            it["index"] == finding.get("cites")
            or (
                named["code"] == finding["code"]
                and named["start"] <= start
                and end <= min(named["end"], it["index"])
            )
            for it in self.acknowledgements
            for named in it["findings"]
            if start < end
        )

    def as_json(self) -> Json:
        order = ["damage", "violation", "note"]
        self.findings.sort(key=lambda f: (order.index(f["severity"]), f["index"] or 0, f["code"]))
        severities = {finding["severity"] for finding in self.findings}
        violations = [finding for finding in self.findings if finding["severity"] == "violation"]
        for finding in violations:
            finding["acknowledged"] = self.is_acknowledged(finding)
        return {
            "unacknowledged": sum(not finding["acknowledged"] for finding in violations),
            "ok": severities <= {"note"},
            "intact": "damage" not in severities,
            **vars(self),
            "not_checked": NOT_CHECKED,
        }


# 2. Bodies (format.md, "Bodies")

EPOCH, MICROSECOND, SECOND = datetime(1970, 1, 1), timedelta(microseconds=1), 1_000_000
TIMES = range((datetime.min - EPOCH) // MICROSECOND, (datetime.max - EPOCH) // MICROSECOND + 1)
WHITE_SPACE = (
    "\t\n\v\f\r \x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000"
)


def parse_time(value: str) -> int:
    expect(re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z", value, re.ASCII), "is no time")
    time = (datetime.fromisoformat(value[:-1]) - EPOCH) // MICROSECOND
    expect(format_time(time) == value, "is no time")
    return time


def format_time(time: int) -> str:
    expect(time in TIMES, "a time is out of range")
    return (EPOCH + time * MICROSECOND).isoformat(timespec="microseconds") + "Z"


def parse_base64(value: str, length: int | None = None) -> bytes:
    data = base64.b64decode(value)
    expect(base64.b64encode(data).decode() == value, "is not canonical base64")
    expect(length in (None, len(data)), f"does not have {length} bytes")
    return data


def canonical(value: Json, levels: int = 128) -> bytes:
    """RFC 8785, for the values that a body may hold."""

    def ordered(item: Any, depth: int) -> Any:
        if isinstance(item, dict | list):
            expect(depth <= levels, "is nested too deeply")
        if isinstance(item, dict):
            names = sorted(item, key=lambda name: name.encode("utf-16-be"))
            return {name: ordered(item[name], depth + 1) for name in names}
        if isinstance(item, list):
            return [ordered(element, depth + 1) for element in item]
        if isinstance(item, int | float):
            expect(isinstance(item, int) and abs(item) < 2**53, "has an unsafe number")
        return item

    return json.dumps(ordered(value, 1), ensure_ascii=False, separators=(",", ":")).encode()


def parse_json(data: bytes) -> Json:
    def without_repeats(members: list[tuple[str, Any]]) -> Json:
        expect(len(dict(members)) == len(members), "repeats a member")
        return dict(members)

    try:
        value: Json = json.loads(data.decode(), object_pairs_hook=without_repeats)
    except RecursionError:
        raise ValueError("is nested too deeply") from None
    expect(isinstance(value, dict), "is no JSON object")
    return value


def parse_canonical(data: bytes, levels: int = 128) -> Json:
    value = parse_json(data)
    expect(canonical(value, levels) == data, "is not in canonical form")
    return value


def parse_scope(scope: str) -> list[str]:
    permissions = scope.split(",")
    expect(len(scope.encode()) <= 16 * KIB, "is too long")
    expect(permissions == sorted(set(permissions)), "is not sorted, or has repeats")
    for permission in permissions:
        resource, _, verb = permission.partition(":")
        expect(permission == "*" or (resource and verb), "is not resource:verb")
        expect("*" not in permission[:-1], "has a * before its end")
        expect(not re.search("[\x00-\x20\x7f]", permission), "has a space or a control")
        expect(permission == permission.strip(WHITE_SPACE), "starts or ends with white space")
    return permissions


def matches(pattern: str, name: str) -> bool:
    return name.startswith(pattern[:-1]) if pattern.endswith("*") else name == pattern


def covers(wide: str, narrow: str) -> bool:
    return all(any(matches(a, b) for a in wide.split(",")) for b in narrow.split(","))


def overlap(one: str, other: str) -> bool:
    return any(matches(a, b) or matches(b, a) for a in one.split(",") for b in other.split(","))


class Key(NamedTuple):
    name: str
    id: bytes
    type: int
    public: bytes


def check_point(point: bytes) -> None:
    """A public key is a point of the curve, in its one encoding, and not of small order."""
    neutral = (1).to_bytes(32, "little")
    try:
        multiple = crypto_core_ed25519_add(point, neutral)
    except CryptoError:
        raise ValueError("is no point of the curve") from None
    expect(multiple == point, "is not encoded canonically")
    for _ in range(3):
        multiple = crypto_core_ed25519_add(multiple, multiple)
    expect(multiple != neutral, "has small order")


def check_key_name(name: str) -> None:
    expect(1 <= len(name.encode()) <= KIB, "has a key name of the wrong length")
    expect(not re.search(f"[+\x00-\x1f\x7f-\x9f{WHITE_SPACE}]", name), "has a bad key name")


def parse_key(vkey: str) -> Key:
    expect(vkey.count("+") >= 2, "is not NAME+ID+BASE64")
    name, key_id, encoded = vkey.split("+", 2)
    check_key_name(name)
    typed = parse_base64(encoded, 33)
    expect(typed[0] in (1, 4), "has an unknown type")
    check_point(typed[1:])
    digest = hashlib.sha256(name.encode() + b"\n" + typed).digest()
    expect(key_id == digest[:4].hex(), "has the wrong key id")
    return Key(name, digest[:4], typed[0], typed[1:])


def check_shape(value: Any, shape: Any) -> None:
    """Raise ValueError unless the value has the shape. A shape is one of:

    a type; a range of integers; a set of strings; a function that parses a string;
    [shape] for a list; [shape, n] for a list of 1 to n; {"name": shape, "optional?": shape} for
    an object with just those members; {str: shape} for an object with any names; a tuple of
    shapes, of which it must have one.
    """
    if isinstance(shape, type):
        expect(type(value) is shape, f"is no {shape.__name__}")
    elif isinstance(shape, range):
        expect(type(value) is int and value in shape, "is no number within range")
    elif isinstance(shape, set):
        expect(isinstance(value, str) and value in shape, f"is none of {sorted(shape)}")
    elif isinstance(shape, tuple):
        for choice in shape[1:]:
            with suppress(ValueError):
                return check_shape(value, choice)
        check_shape(value, shape[0])
    elif isinstance(shape, list):
        check_shape(value, list)
        expect(len(shape) == 1 or 1 <= len(value) <= shape[1], "is empty or too long")
        for element in value:
            check_shape(element, shape[0])
    elif isinstance(shape, dict):
        check_shape(value, dict)
        for name in shape:
            expect(name is str or name.endswith("?") or name in value, f"lacks {name}")
        members = {name.rstrip("?"): inner for name, inner in shape.items() if name is not str}
        for name, member in value.items():
            expect(name in members or str in shape, f"has the unknown member {name!r}")
            try:
                check_shape(member, members.get(name, shape.get(str)))
            except ValueError as error:
                raise ValueError(f"{name!r} {error}") from None
    else:
        check_shape(value, str)
        shape(value)


def text(bytes_max: int) -> Callable[[str], None]:
    return lambda value: expect(len(value.encode()) <= bytes_max, "is too long")


def pattern(regex: str) -> Callable[[str], None]:
    return lambda value: expect(re.fullmatch(regex, value), f"does not match {regex}")


def binary(length: int) -> Callable[[str], bytes]:
    return lambda value: parse_base64(value, length)


NUMBER, BYTE, CLASS = range(2**53), range(256), range(65536)
VALUE_HASH = pattern("(hmac-)?sha256:[0-9a-f]{64}")
ULID_DIGITS, GENERATED_ID = "0123456789ABCDEFGHJKMNPQRSTVWXYZ", "act_r?[0-7][0-9A-HJKMNP-TV-Z]{25}"
ID, NAME = text(256), text(KIB)
U32, HASH, HEX_HASH = range(2**32), binary(32), pattern("[0-9a-f]{64}")
DECIMAL = r"(?!-0$)-?(0|[1-9][0-9]{0,17})(\.[0-9]{0,17}[1-9])?"
TOTAL_MAX, ANY_NUMBER_OF = 10**18, 2**32
TOTAL, FACT_NAME = pattern(f"(?!-){DECIMAL}|{TOTAL_MAX}"), pattern("[A-Za-z0-9_.-]{1,64}")
PERIODS = {"minute", "hour", "day", "month"}
FACTS_OF = {"tools": "tool_facts", "tool_patterns": "pattern_facts"}

# fmt: off
TEST = {
    "fact": FACT_NAME, "min?": pattern(DECIMAL), "max?": pattern(DECIMAL), "in?": [NAME, 4096],
    "under?": [NAME, 4096],
}
BUDGET = {
    "scope": parse_scope, "max": pattern(f"(?!-){DECIMAL}"), "sum?": FACT_NAME, "per?": PERIODS,
}
APPROVAL_TERM = {"scope": parse_scope, "by": [NAME, 64], "needed": NUMBER, "unless?": [TEST, 64]}
LINK_TERMS = {
    "limits?": [{"scope": parse_scope, **TEST}, 256], "budgets?": [BUDGET, 64],
    "approvals?": [APPROVAL_TERM, 64],
}
DECLARATION = {
    "type": {"number", "text", "path", "host", "command"}, "list?": bool,
    "from?": pattern("(/([^~/]|~[01])*)*"),
}
SOURCE: Json = {
    "key": parse_key, "checkpoint": str, "index": NUMBER, "envelope": binary(52), "path": [HASH],
}
SOURCE["source?"] = SOURCE
BODIES: dict[int, Json] = {
    GENESIS: {
        "origin": str, "key": parse_key, "deployer": str, "authority_domain": str,
        "pseudonyms?": bool,
        "predecessor?": {
            "key": parse_key, "sound_size": NUMBER, "reason": str, "checkpoint?": str,
            "known_size?": NUMBER, "ancestors?": [parse_key, ANY_NUMBER_OF],
        },
    },
    KEY: {
        "change": {"rotate", "compromise", "enrol", "recover"}, "key": parse_key, "subject?": str,
        "replaces?": parse_key, "reason?": str, "sound_size?": NUMBER, "possession?": str,
        "signature?": str, "source?": SOURCE,
    },
    POLICY: {
        "policy_version": str, "tools": {str: parse_scope},
        "agents": {str: {"version?": str, "model?": str, "prompt_hash?": str, "tools?": [str]}},
        "tool_patterns?": {str: parse_scope}, "tool_facts?": {str: {str: DECLARATION}},
        "pattern_facts?": {str: {str: DECLARATION}}, **LINK_TERMS,
        "budgets?": [{**BUDGET, "each?": {"agent"}}, 64], "by?": str, "credential?": str,
        "source?": SOURCE,
    },
    CLOCK: {"previous": parse_time},
    BOUND: {"max_age": U32},
    RESUME: {
        "name": str, "suspensions": [HEX_HASH, ANY_NUMBER_OF], "by": str, "timestamp": parse_time,
        "credential?": str, "source?": SOURCE,
    },
    SUSPENSION: {
        "name": str, "by": str, "timestamp": parse_time, "nonce": str, "reason?": str,
        "credential?": str, "source?": SOURCE,
    },
    REVOCATION: {
        "target": str, "by": str, "timestamp": parse_time, "reason?": str, "signature?": str,
        "credential?": str, "source?": SOURCE,
    },
    GRANT: {
        "grant_id": str, "principal": str, "agent": str, "scope": parse_scope,
        "not_before": parse_time, "max_depth": BYTE, "expires_at?": parse_time, "nonce?": str,
        "signature?": str, "source?": SOURCE, **LINK_TERMS, "home?": parse_key, "observe?": bool,
    },
    HANDOFF: {
        "handoff_id": str, "parent": {"id": str, "body_hash": str}, "agent": str,
        "child_agent": str, "delegated_scope": parse_scope, "attenuated_from": parse_scope,
        "max_depth": BYTE, "parent_action?": {"id": str, "index": NUMBER}, "policy_version?": str,
        "expires_at?": parse_time, "nonce?": str, "signature?": str, "source?": SOURCE,
        **LINK_TERMS, "home?": parse_key,
    },
    RECOVERY: {"file": str, "bytes": NUMBER, "hash": str},
    IMPORT: {"source": str, "rows_done": NUMBER, "rows_total": NUMBER},
    SYNC: {
        "upstream": parse_key, "key": parse_key, "checkpoint": str, "end": NUMBER,
        "revocations": U32, "trust_changes": U32, "max_age": U32, "reached_at?": parse_time,
    },
    APPROVAL: {
        "log": parse_key, "request": {"id": str, "index": NUMBER, "body_hash": HEX_HASH},
        "call": HEX_HASH, "decision": {"approved", "rejected"}, "by": str, "timestamp": parse_time,
        "expires_at?": parse_time, "reason?": str, "credential?": str, "signature?": str,
    },
    ACKNOWLEDGEMENT: {
        "log": parse_key, "by": str, "reason": str, "signature?": str,
        "findings": [{"code": str, "start": NUMBER, "end": NUMBER}, ANY_NUMBER_OF],
    },
    ROOT: {"root": HEX_HASH},
    GAP: {
        "gap_id": str, "link": str, "agent": str, "since": parse_time, "until": parse_time,
        "calls": NUMBER, "tools": {str: NUMBER},
    },
    TOTALS: {"accounts": {str: {"total": TOTAL, "at": parse_time, "ahead?": bool}}},
    ACTION: {
        "action_id": ID, "nonce?": pattern("[0-9a-f]{32}"), "args_hash": VALUE_HASH,
        "attributes?": dict, "decision": {"allowed", "blocked"}, "delegation_chain": [ID],
        "imported?": bool, "timestamp": parse_time, "tool": NAME, "scope?": parse_scope,
        "agent?": NAME, "policy_version?": NAME, "principal?": NAME, "reason?": NAME,
        "signature?": NAME, "span_id?": NAME, "trace_id?": NAME, "request_hash?": HEX_HASH,
        "facts?": {str: (NAME, [NAME, 64], {"unreadable": NAME})},
        "totals?": {str: (TOTAL, {"ahead": TOTAL})},
    },
    OUTCOME: {
        "action_id": str, "action_index": NUMBER, "status": {"ok", "error", "cancelled"},
        "result_hash?": VALUE_HASH, "nonce?": str,
    },
}
# fmt: on


class Record(NamedTuple):
    position: int
    kind: int
    retention_class: int
    logged_at: int
    body_hash: bytes
    body: Json | None


def check_fact_names(facts: Json) -> None:
    check_shape(list(facts), [FACT_NAME, 16])


def check_terms(body: Json) -> None:
    approvals = body.get("approvals", [])
    for test in body.get("limits", []) + [t for term in approvals for t in term.get("unless", [])]:
        expect(test.keys() - {"scope", "fact"}, "has a test of nothing")
        low, high = test.get("min", -TOTAL_MAX), test.get("max", TOTAL_MAX)
        expect(Fraction(low) <= Fraction(high), "has a min above its max")
    for term in approvals:
        names = term["by"]
        expect(len(set(names) - {""}) == len(names), "repeats an approver, or has an empty name")
        expect(1 <= term["needed"] <= len(names), "needs nobody, or more than it names")


def check_policy(policy: Json) -> None:
    expect({} not in (policy.get(n) for n in ("tool_patterns", *FACTS_OF.values())), "is empty")
    check_shape(list(policy.get("tool_patterns", {})), [pattern(r"[^*]*\*")])
    for entries, facts in FACTS_OF.items():
        for name, declarations in policy.get(facts, {}).items():
            expect(name in policy.get(entries, {}), "has facts for a tool without a scope")
            check_fact_names(declarations)
            for declaration in declarations.values():
                NAME(declaration.get("from", ""))
                expect(declaration.get("list", True), "spells out that a fact is no list")


def check_members(kind: int, body: Json) -> None:
    """The rules for bodies that a shape cannot express."""
    if kind in (POLICY, GRANT, HANDOFF):
        check_terms(body)
    if kind == POLICY:
        check_policy(body)
    elif kind in (GRANT, HANDOFF):
        expect(("home" in body) == ("budgets" in body), "has only one of budgets and a home")
        expect(body.get("observe", True), "spells out that it is not observed")
    elif kind == APPROVAL:
        expect(("expires_at" in body) == (body["decision"] == "approved"), "has the wrong expiry")
    elif kind == GENESIS:
        expect(body.get("pseudonyms", True), "spells out that it has no pseudonyms")
    elif kind == ACKNOWLEDGEMENT:
        expect(all(it["start"] < it["end"] for it in body["findings"]), "has an empty range")
    elif kind == GAP:
        expect(body["calls"] and body["since"] <= body["until"], "covers no call")
    elif kind == TOTALS:
        entries = body["accounts"].values()
        expect(entries and all(it.get("ahead", True) for it in entries), "is empty or misspelt")
    elif kind == ACTION:
        if "facts" in body:
            check_fact_names(body["facts"])
        expect(body.get("totals", True), "has empty totals")
        for account in body.get("totals", {}):
            per, slash, _ = account.partition("/")
            known = slash and per in {"life", *PERIODS} and len(account.encode()) <= 1280
            expect(known, "has a bad name for an account")


def parse_body(index: int, kind: int, data: bytes) -> Json:
    require(kind in BODIES or kind >= 64, "unknown_kind", f"Kind {kind} is unknown.", index)
    try:
        expect(len(data) <= 4 * MIB, "is too long")
        body = parse_canonical(data, ACTION_LEVELS if kind == ACTION else 128)
        check_shape(body, BODIES.get(kind, dict))
        check_members(kind, body)
        expect(kind != GENESIS or index == 0, "is a second genesis")
        expect(kind != OUTCOME or body["action_index"] < index, "precedes its action")
        if kind == ACTION:
            expect(len(body["delegation_chain"]) <= CHAIN_MAX, "has too long a chain")
            expect(len(canonical(body.get("attributes", {}))) <= 16 * KIB, "has large attributes")
            expect(body.get("imported", True), "spells out that it is not imported")
            expect("nonce" in body or re.fullmatch(GENERATED_ID, body["action_id"]), "lacks nonce")
            spelled = "nonce" in body and "act_r" + ulid(bytes.fromhex(body["nonce"]))
            expect(spelled != body["action_id"], "spells out the nonce that its id has")
    except ValueError as error:
        raise Damage("malformed_record", f"The body: {error}.", index) from None
    return body


# 3. Hashes and signatures (format.md, "What is hashed and signed")

# Version, kind, retention class, time, revocations before, trust records before, body hash.
ENVELOPE = struct.Struct(">BBHqII32s")


def sha256(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def leaf_hash(envelope: bytes) -> bytes:
    return sha256(b"\x00" + envelope)


def node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right)


class Tree:
    """A growing RFC 6962 tree, kept as the roots of its perfect subtrees, largest first."""

    def __init__(self) -> None:
        self.size = 0
        self.frontier: list[bytes] = []

    def append(self, leaf: bytes) -> None:
        self.size += 1
        self.frontier.append(leaf)
        while len(self.frontier) > self.size.bit_count():
            self.frontier[-2:] = [node_hash(*self.frontier[-2:])]

    def root(self) -> bytes:
        *others, root = self.frontier or [sha256(b"")]
        for left in reversed(others):
            root = node_hash(left, root)
        return root


def left_size(size: int) -> int:
    """The largest power of two below the size: RFC 6962 splits a tree there."""
    return 1 << ((size - 1).bit_length() - 1)


def root_by_inclusion(leaf: bytes, index: int, size: int, path: list[bytes]) -> bytes:
    expect(index < size and (size == 1) == (not path), "the path has the wrong length")
    if size == 1:
        return leaf
    left = left_size(size)
    if index < left:
        return node_hash(root_by_inclusion(leaf, index, left, path[:-1]), path[-1])
    return node_hash(path[-1], root_by_inclusion(leaf, index - left, size - left, path[:-1]))


def roots_by_consistency(
    old: int, new: int, proof: list[bytes], old_root: bytes | None
) -> tuple[bytes, bytes]:
    """The old and the new root. A proof leaves out the old root if that is a node of the new."""
    if old == new:
        known = proof if old_root is None else [old_root, *proof]
        expect(len(known) == 1, "the proof has the wrong length")
        return known[0], known[0]
    expect(proof, "the proof is too short")
    left = left_size(new)
    if old <= left:
        before, after = roots_by_consistency(old, left, proof[:-1], old_root)
        return before, node_hash(after, proof[-1])
    before, after = roots_by_consistency(old - left, new - left, proof[:-1], None)
    return node_hash(proof[-1], before), node_hash(proof[-1], after)


def signed(key: Key, message: bytes, signature: bytes) -> bool:
    """libsodium makes each of the strict checks that the format asks for."""
    try:
        VerifyKey(key.public).verify(message, signature)
    except (BadSignatureError, ValueError):
        return False
    return True


def check_seal(key: Key, size: int, link: bytes, root: bytes, seal: bytes) -> None:
    origin_hash = sha256(key.name.encode())
    message = b"actum/seal/v1\x00" + origin_hash + key.id + size.to_bytes(8) + link + root
    valid = seal[:4] == key.id and signed(key, message, seal[4:])
    require(valid, "bad_seal", f"The log's key did not seal the first {size} records.", size - 1)


class Checkpoint(NamedTuple):
    origin: str
    size: int
    root: bytes
    message: bytes
    signatures: list[tuple[str, bytes]]

    def accepted(self, keys: Sequence[Key]) -> bool:
        results = [
            signed(key, self.message, signature[4:])
            for name, signature in self.signatures
            for key in keys
            if (name, signature[:4], 1) == (key.name, key.id, key.type)
        ]
        return self.origin == keys[0].name and bool(results) and all(results)


def parse_checkpoint(note: bytes) -> Checkpoint:
    expect(len(note) <= MIB and note.endswith(b"\n"), "is too long, or lacks its last newline")
    expect(not re.search(rb"[\x00-\x09\x0b-\x1f]", note), "has a control character")
    message, _, signature_lines = note.decode()[:-1].rpartition("\n\n")
    lines = message.split("\n")
    expect(len(lines) >= 3 and all(lines), "lacks an origin, a size or a root")
    expect(re.fullmatch("0|[1-9][0-9]{0,19}", lines[1]) and int(lines[1]) < 2**64, "has no size")
    signatures = []
    for line in signature_lines.split("\n"):
        expect(re.fullmatch("\u2014 [^ ]+ [^ ]+", line), "has a bad signature line")
        _, name, encoded = line.split(" ")
        check_key_name(name)
        signatures.append((name, parse_base64(encoded)))
    expect(len(signatures) <= 100, "has too many signatures")
    expect(all(len(signature) > 4 for _, signature in signatures), "has an empty signature")
    root = parse_base64(lines[2], 32)
    return Checkpoint(lines[0], int(lines[1]), root, (message + "\n").encode(), signatures)


def parse_given_checkpoint(note: bytes) -> Checkpoint:
    try:
        return parse_checkpoint(note)
    except ValueError as error:
        raise Damage("bad_checkpoint", f"The given checkpoint {error}.") from None


def with_source(body: Json, source: Json | None) -> bytes:
    """The body as it stands in a log where it has this source, or none."""
    own = {name: value for name, value in body.items() if name != "source"}
    return canonical({**own, "source": source} if source else own)


def checkpoint_in(holder: Json) -> Checkpoint:
    checkpoint = parse_checkpoint(holder["checkpoint"].encode())
    expect(checkpoint.accepted([parse_key(holder["key"])]), "is not signed by its key")
    return checkpoint


def check_source(index: int, kind: int, body: Json) -> None:
    """What a record says of other logs (format.md, "Mirrored records")."""
    source = body.get("source") if kind in MIRRORED_KINDS else None
    try:
        expect(kind != SYNC or body["end"] <= checkpoint_in(body).size, "covers too few records")
        expect(kind != KEY or not source or "subject" in body, "is for a log's own key")
        while source:
            checkpoint, envelope = checkpoint_in(source), parse_base64(source["envelope"])
            version, its_kind, _, logged_at, _, _, body_hash = ENVELOPE.unpack(envelope)
            expect(version == 1 and logged_at in TIMES, "has a malformed envelope")
            path = [parse_base64(node) for node in source["path"]]
            root = root_by_inclusion(leaf_hash(envelope), source["index"], checkpoint.size, path)
            expect(root == checkpoint.root, "leads to another root")
            source = source.get("source")
            there = kind, blake3(with_source(body, source)).digest()
            expect((its_kind, body_hash) == there, "is that of another record")
    except ValueError as error:
        raise Damage("bad_source", f"The proof from another log: {error}.", index) from None


# 4. Keys (format.md, "Signed statements" and "Key records")


class Keys:
    """Every key that the log and its subjects have had so far, oldest first."""

    def __init__(self, genesis: Json) -> None:
        self.domain_hash = sha256(genesis["authority_domain"].encode())
        self.log = [parse_key(genesis["key"])]
        self.brought_in_at = [0]
        self.subjects: dict[str, list[Key]] = {}

    def signed_by(self, key: Key, kind: int, body: Json, member: str = "signature") -> bool:
        if kind == ACTION:
            names = {"action_id", "args_hash", "delegation_chain", "timestamp", "tool"}
        else:
            names = body.keys() - {"signature", "possession", "source"}
        statement = canonical({name: body[name] for name in names})
        message = b"actum/statement/v1\x00" + self.domain_hash + bytes([kind]) + statement
        try:
            return signed(key, message, parse_base64(body.get(member, ""), 64))
        except ValueError:
            return False

    def signature_fault(self, subject: str, kind: int, body: Json) -> str | None:
        keys = self.subjects.get(subject)
        if "signature" not in body:
            needed = kind in (GRANT, HANDOFF, ACKNOWLEDGEMENT) or body.get("decision") == "approved"
            return "signature_required" if keys and needed else None
        return None if keys and self.signed_by(keys[-1], kind, body) else "bad_signature"

    def change_fault(self, body: Json) -> str | None:
        change, key = body["change"], parse_key(body["key"])
        replaces = parse_key(body["replaces"]) if "replaces" in body else None
        if key.type != 1 or ("subject" in body) != (change in ("enrol", "recover")):
            return "bad_key_change"
        if change == "compromise":
            return None if key in self.log[:-1] and "sound_size" in body else "bad_key_change"

        had = self.log if change == "rotate" else self.subjects.get(body["subject"], [])
        old = had[-1] if had else None
        if any(key.public == earlier.public for earlier in had):
            return "bad_key_change"
        if change == "rotate":
            allowed = key.name == had[0].name and replaces == old
        elif change == "enrol":
            if old and "signature" not in body:
                return "signature_required"
            allowed = (replaces and replaces.public) == (old and old.public)
        else:
            allowed = old is not None and "reason" in body
        if not allowed:
            return "bad_key_change"

        if old is None or change == "recover":
            consented = "signature" not in body
        else:
            consented = self.signed_by(old, KEY, body)
        possessed = self.signed_by(key, KEY, body, "possession")
        return None if consented and possessed else "bad_signature"

    def apply(self, index: int, body: Json) -> None:
        if "subject" in body:
            self.subjects.setdefault(body["subject"], []).append(parse_key(body["key"]))
        elif body["change"] == "rotate":
            self.log.append(parse_key(body["key"]))
            self.brought_in_at.append(index)

    def in_doubt(self, compromise: Json) -> range:
        position = self.log.index(parse_key(compromise["key"]))
        brought_in, retired = self.brought_in_at[position : position + 2]
        return range(max(compromise["sound_size"], brought_in + 1), retired)


# 5. Terms (format.md, "Facts and terms")

WORD = "(?!=)[A-Za-z0-9_./:@+,=-]+"
OCTET = "(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
READABLE = {
    "number": DECIMAL,
    "text": "(?s:.*)",
    "path": r"/|(/(?!\.\.?(/|$))[^/\\\x00-\x1f\x7f]+)+",
    "host": rf"(?=.{{,253}}$)(([a-z0-9_-]+\.)*[a-z_-][a-z0-9_-]*|({OCTET}\.){{3}}{OCTET})",
    "command": f" *(?![^ ]*=){WORD}( +{WORD})* *",
}
NUMBER_AS_ARGUMENT = r"-?(0|[1-9][0-9]{0,17})(\.[0-9]{1,18}0*)?"


class Fault(NamedTuple):
    code: str
    link: str | None = None


def tool_entry(policy: Json, tool: str) -> tuple[str, Json] | None:
    """The scope and the declarations of a tool."""
    entries, name = "tools", tool
    if tool not in policy["tools"]:
        matching = [it for it in policy.get("tool_patterns", {}) if matches(it, tool)]
        if not matching:
            return None
        entries, name = "tool_patterns", max(matching, key=len)
    return policy[entries][name], policy.get(FACTS_OF[entries], {}).get(name, {})


def equals(kind: str, value: str, item: str) -> bool:
    if kind == "number":
        return bool(re.fullmatch(NUMBER_AS_ARGUMENT, item)) and Decimal(value) == Decimal(item)
    return value.encode() == (item.encode().lower() if kind == "host" else item.encode())


def lies_under(kind: str, value: str, item: str) -> bool:
    if kind == "host":
        return (b"." + value.encode()).endswith(b"." + item.encode().lower())
    if kind == "path" and re.fullmatch(READABLE["path"], item):
        return (value + "/").startswith(item.removesuffix("/") + "/")
    words = [word for word in item.split(" ") if word]
    return kind == "command" and bool(words) and value.split()[: len(words)] == words


class Facts:
    """Those facts of an action that are readable."""

    def __init__(self, action: Json, declarations: Json) -> None:
        self.readable: dict[str, tuple[str, list[str]]] = {}
        for name, declared in declarations.items():
            value = action.get("facts", {}).get(name)
            if isinstance(value, list if "list" in declared else str):
                texts = value if isinstance(value, list) else [value]
                if all(re.fullmatch(READABLE[declared["type"]], it) for it in texts):
                    self.readable[name] = declared["type"], texts

    def test_fault(self, test: Json) -> str | None:
        if test["fact"] not in self.readable:
            return "fact_missing"
        kind, texts = self.readable[test["fact"]]
        checks: dict[str, Callable[[str, Any], bool]] = {
            "min": lambda value, low: kind == "number" and Fraction(value) >= Fraction(low),
            "max": lambda value, high: kind == "number" and Fraction(value) <= Fraction(high),
            "in": lambda value, items: any(equals(kind, value, item) for item in items),
            "under": lambda value, items: any(lies_under(kind, value, item) for item in items),
        }
        met = all(checks[name](it, test[name]) for name in checks if name in test for it in texts)
        return None if met else "limit_exceeded"

    def amount(self, budget: Json) -> Fraction | None:
        if "sum" not in budget:
            return Fraction(1)
        kind, texts = self.readable.get(budget["sum"], ("", []))
        if kind != "number" or any(it.startswith("-") for it in texts):
            return None
        return sum(map(Fraction, texts), Fraction(0))


def call_digest(action: Json) -> str:
    names = action.keys() & {"args_hash", "delegation_chain", "tool", "facts"}
    return blake3(canonical({name: action[name] for name in names})).hexdigest()


class Balance(NamedTuple):
    total: Fraction
    at: int
    ahead: bool = False


def written_balances(action: Json, logged_at: int) -> dict[str, Balance]:
    return {
        account: Balance(Fraction(it), logged_at)
        if isinstance(it, str)
        else Balance(Fraction(it["ahead"]), logged_at, ahead=True)
        for account, it in action.get("totals", {}).items()
    }


def window(account: str, time: int) -> int:
    """Consecutive windows have consecutive numbers. An account for life has only window 0."""
    per = account.partition("/")[0]
    if per == "month":
        date = EPOCH + time * MICROSECOND
        return 12 * date.year + date.month
    seconds = {"minute": 60, "hour": 3600, "day": 86_400}.get(per)
    return time // (seconds * SECOND) if seconds else 0


class Accounts:
    """Adds up the totals again ("Adding up"), and says whether each claim agrees."""

    def __init__(self) -> None:
        self.last: dict[str, tuple[int, Balance]] = {}
        self.unseen_action = -1  # The index of the last action without a body.
        self.fell_from = TIMES.start - 1  # The highest `previous` of the clock records.

    def agrees(self, record: Record, account: str, said: Balance, amount: Fraction) -> bool:
        index, before = self.last.get(account, (-1, None))
        self.last[account] = record.position, said
        is_entry, has_period = record.kind == TOTALS, account.partition("/")[0] in PERIODS
        if before is None:
            due = Balance(min(amount, Fraction(TOTAL_MAX)), said.at)
            return is_entry or said == due or (self.unseen_action >= 0 and said.total >= due.total)
        lead = window(account, before.at) + (before.ahead and has_period) - window(account, said.at)
        total = min((0 if lead < 0 else before.total) + amount, Fraction(TOTAL_MAX))
        if self.unseen_action <= index:
            return said == (before if is_entry else Balance(total, said.at, lead == 1))
        if has_period and self.fell_from >= before.at:
            return said.total >= min(amount, TOTAL_MAX)
        timely = lead <= said.ahead and said.at <= record.logged_at
        return said.total >= total and (timely or not (is_entry and has_period))


# 6. Authority (format.md, "Checking authority")


@dataclass
class Link:
    """A grant, or a hand-off if it has a parent."""

    id: str
    position: int
    body_hash: bytes
    parent: str | None
    issuer: str
    holder: str
    scope: str
    depth: int
    not_before: int | None
    expires_at: int | None
    body: Json
    flaw: str | None = None


def parse_link(record: Record, body: Json) -> Link:
    is_grant = record.kind == GRANT
    return Link(
        id=body["grant_id" if is_grant else "handoff_id"],
        position=record.position,
        body_hash=blake3(with_source(body, None)).digest(),
        parent=None if is_grant else body["parent"]["id"],
        issuer=body["principal" if is_grant else "agent"],
        holder=body["agent" if is_grant else "child_agent"],
        scope=body["scope" if is_grant else "delegated_scope"],
        depth=min(body["max_depth"], CHAIN_MAX - 1) if is_grant else body["max_depth"],
        not_before=parse_time(body["not_before"]) if is_grant else None,
        expires_at=parse_time(body["expires_at"]) if "expires_at" in body else None,
        body=body,
    )


class Case:
    """An action on a sound chain of its own, beside the terms that apply to it."""

    def __init__(self, action: Json, chain: list[Link], policy: Json, homes: list[str]) -> None:
        self.action, self.chain, self.policy, self.homes = action, chain, policy, homes
        self.scope, declarations = tool_entry(policy, action["tool"]) or (None, {})
        self.facts = Facts(action, declarations)
        self.blocked = action["decision"] == "blocked"

    def terms(self, member: str) -> Iterator[tuple[str | None, Json, int, Json]]:
        """Each term that applies, after the id and the body of its link and its position there."""
        for link_id, body in [(None, self.policy), *((it.id, it.body) for it in self.chain)]:
            for position, term in enumerate(body.get(member, [])):
                if self.scope and overlap(term["scope"], self.scope):
                    yield link_id, body, position, term

    def budgets(self) -> Iterator[tuple[str | None, Json, list[str]]]:
        """Each budget with its link and its accounts, of which it has none away from home."""
        for link_id, body, position, budget in self.terms("budgets"):
            if link_id is None:
                identity = canonical({name: it for name, it in budget.items() if name != "max"})
                label = blake3(identity).hexdigest()[:16]
                holders = [link.holder for link in self.chain]
                owners = holders if "each" in budget else [self.chain[0].issuer]
            else:
                label, owners = str(position), [link_id] if body["home"] in self.homes else []
            yield link_id, budget, [f"{budget.get('per', 'life')}/{label}/{it}" for it in owners]

    def charges(self) -> dict[str, Fraction]:
        return {
            account: Fraction(0 if self.blocked else self.facts.amount(budget) or 0)
            for _, budget, accounts in self.budgets()
            for account in accounts
        }

    def faults(self, approvers: set[str]) -> Iterator[Fault]:
        """Rules 11 to 13, up to the first fault."""
        for link_id, _, _, limit in self.terms("limits"):
            if code := self.facts.test_fault(limit):
                yield Fault(code, link_id)
        written = written_balances(self.action, 0)
        for link_id, budget, accounts in self.budgets():
            amount = self.facts.amount(budget)
            if not accounts or amount is None:
                yield Fault("fact_missing" if accounts else "wrong_home", link_id)
                return
            for account in accounts:
                if account not in written:
                    yield Fault("wrong_total", link_id)
                elif written[account].total + amount * self.blocked > Fraction(budget["max"]):
                    yield Fault("budget_exceeded", link_id)
        approvers = approvers - {link.holder for link in self.chain}
        for link_id, _, _, term in self.terms("approvals"):
            waived = "unless" in term and not any(map(self.facts.test_fault, term["unless"]))
            if not waived and len(approvers.intersection(term["by"])) < term["needed"]:
                yield Fault("approval_required", link_id)


class Authority:
    """Takes the records in order, and judges each by those before it."""

    def __init__(self, first: Record, trusted: Key, report: Report) -> None:
        if first.position != 0 or first.kind != GENESIS or first.body is None:
            raise Damage("no_genesis", "Record 0 is no genesis record.", 0)
        key = parse_key(first.body["key"])
        well_named = key.type == 1 and key.name == first.body["origin"]
        require(well_named, "no_genesis", "The genesis key is no key for its origin.", 0)
        require(key == trusted, "wrong_key", "The log's first key is not the given one.", 0)
        self.report = report
        self.keys = Keys(first.body)
        self.has_predecessor = "predecessor" in first.body
        self.latest = first.logged_at
        self.policy: Json | None = None
        self.policy_versions: set[str] = set()
        self.links: dict[str, Link] = {}
        self.revoked: set[str] = set()
        self.clock_steps: list[tuple[int, int]] = []
        self.compromises: list[tuple[int, range]] = []
        self.fresh: range | None = None  # In a log that follows another, when it may act.
        older = first.body.get("predecessor", first.body)
        self.homes = [first.body["key"], older["key"], *older.get("ancestors", [])]
        self.suspensions: dict[str, set[str]] = {}
        self.resumed: dict[str, set[str]] = {}
        self.answers: dict[tuple[str, str], list[tuple[Json, str | None]]] = {}
        self.accounts = Accounts()

    def take(self, record: Record) -> None:
        index, kind, body = record.position, record.kind, record.body
        self.latest = max(self.latest, record.logged_at)
        if body is None:
            if kind == ACTION:
                self.accounts.unseen_action = index
            return
        check_source(index, kind, body)
        broken = None
        if kind == KEY:
            broken = self.take_key(index, body)
        elif kind == CLOCK:
            self.clock_steps.append((index, parse_time(body["previous"])))
            self.accounts.fell_from = max(self.accounts.fell_from, self.clock_steps[-1][1])
            self.fresh = None if self.fresh is None else range(0)
        elif kind == POLICY and body["policy_version"] in self.policy_versions:
            broken = "duplicate_id"
        elif kind == POLICY:
            self.policy = body
            self.policy_versions.add(body["policy_version"])
            if "source" in body and self.fresh is None:
                self.fresh = range(0)
        elif kind == SYNC and "reached_at" in body:
            start = parse_time(body["reached_at"])
            self.fresh = range(start, start + body["max_age"] * SECOND)
        elif kind in (SYNC, BOUND):
            self.fresh = range(0)
        elif kind == REVOCATION:
            self.revoked.add(body["target"])
            broken = None if "source" in body else self.keys.signature_fault(body["by"], kind, body)
        elif kind == SUSPENSION:
            digest = blake3(with_source(body, None)).hexdigest()
            self.suspensions.setdefault(body["name"], set()).add(digest)
        elif kind == RESUME:
            self.resumed.setdefault(body["name"], set()).update(body["suspensions"])
        elif kind == APPROVAL:
            broken = self.take_answer(body)
        elif kind == ACKNOWLEDGEMENT:
            broken = self.take_acknowledgement(index, body)
        elif kind == GAP:
            self.report.add("note", "calls_unrecorded", index, "Calls ran without a record.")
        elif kind == TOTALS:
            for account, it in body["accounts"].items():
                said = Balance(Fraction(it["total"]), parse_time(it["at"]), "ahead" in it)
                self.add_up(record, account, said, Fraction(0))
        elif kind in (GRANT, HANDOFF):
            broken = self.take_link(record, body)
        elif kind == ACTION:
            broken = self.take_action(record, body)
        if broken:
            self.report.add("violation", broken, index, "The record breaks a rule of authority.")

    def take_key(self, index: int, body: Json) -> str | None:
        if code := self.keys.change_fault(body):
            require("subject" in body, code, "This change of the log's key is not valid.", index)
            return code
        self.keys.apply(index, body)
        if body["change"] == "recover":
            self.report.add("note", "key_recovered", index, "The host replaced a subject's key.")
        if body["change"] == "compromise":
            self.compromises.append((index, self.keys.in_doubt(body)))
        return None

    def take_answer(self, body: Json) -> str | None:
        flaw = self.keys.signature_fault(body["by"], APPROVAL, body)
        flaw = flaw or (None if body["log"] == self.homes[0] else "wrong_log")
        about = body["request"]["body_hash"], body["call"]
        self.answers.setdefault(about, []).append((body, flaw))
        return flaw

    def take_acknowledgement(self, index: int, body: Json) -> str | None:
        flaw = self.keys.signature_fault(body["by"], ACKNOWLEDGEMENT, body)
        flaw = flaw or (None if body["log"] == self.homes[0] else "wrong_log")
        if not flaw:
            self.report.acknowledgements.append({"index": index, **body})
        return flaw

    def approvers(self, action: Json, time: int) -> set[str]:
        """Whose approval of the request that the action spends still holds at that time."""
        if "request_hash" not in action:
            return set()
        answers = self.answers.get((action["request_hash"], call_digest(action)), [])
        if any(answer["decision"] == "rejected" for answer, _ in answers):
            return set()
        return {
            it["by"] for it, flaw in answers if not flaw and parse_time(it["expires_at"]) > time
        }

    def suspended(self, *names: str) -> bool:
        return any(self.suspensions.get(it, set()) - self.resumed.get(it, set()) for it in names)

    def add_up(self, record: Record, account: str, said: Balance, amount: Fraction) -> None:
        if self.report.evidence == "log" and not self.accounts.agrees(
            record, account, said, amount
        ):
            spends = record.kind == ACTION and account.startswith("request/")
            code = "approval_reused" if spends else "wrong_total"
            self.report.add("violation", code, record.position, f"{account} does not add up.")

    def report_compromises(self, any_shown: Callable[[range], bool]) -> None:
        for index, doubted in self.compromises:
            message = f"A log key was declared compromised; {len(doubted)} records are in doubt."
            self.report.add(
                "damage" if any_shown(doubted) else "note", "key_compromised", index, message
            )

    def link_fault(self, link: Link, *times: int) -> str | None:
        if link.flaw:
            return link.flaw
        if link.id in self.revoked:
            return "revoked"
        if link.not_before is not None and min(times) < link.not_before:
            return "not_yet_valid"
        if link.expires_at is not None and max(times) >= link.expires_at:
            return "expired"
        return None

    def take_link(self, record: Record, body: Json) -> str | None:
        link = parse_link(record, body)
        if link.id in self.links:
            return "duplicate_id"
        if record.kind == GRANT:
            link.flaw = self.keys.signature_fault(link.issuer, GRANT, body)
        else:
            link.flaw = self.handoff_flaw(link, body, record.logged_at)
        self.links[link.id] = link
        return link.flaw

    def handoff_flaw(self, link: Link, body: Json, now: int) -> str | None:
        if code := self.keys.signature_fault(link.issuer, HANDOFF, body):
            return code
        ancestors: list[Link] = []
        above = link.parent
        while above is not None and len(ancestors) < CHAIN_MAX:
            if above not in self.links:
                return "unknown_grant"
            ancestors.append(self.links[above])
            above = ancestors[-1].parent
        for ancestor in reversed(ancestors):
            if (code := self.link_fault(ancestor, now)) not in (None, "not_yet_valid"):
                return code

        parent = ancestors[0]
        cites_the_future = body.get("parent_action", {}).get("index", -1) >= link.position
        if (
            body["parent"]["body_hash"] != parent.body_hash.hex()
            or body["attenuated_from"] != parent.scope
            or (cites_the_future and not self.has_predecessor and "source" not in body)
        ):
            return "broken_chain"
        if link.issuer != parent.holder:
            return "wrong_agent"
        if link.depth >= parent.depth:
            return "depth_exceeded"
        if not covers(parent.scope, link.scope):
            return "scope_exceeded"
        if parent.expires_at is not None and (
            link.expires_at is None or link.expires_at > parent.expires_at
        ):
            return "expiry_exceeded"
        names = [name for it in ancestors for name in (it.issuer, it.holder)]
        return "suspended" if "source" not in body and self.suspended(link.holder, *names) else None

    def chain_fault(self, action: Json, logged_at: int) -> Fault | None:
        """Rules 1 to 3."""
        chain: list[Link] = []
        for link_id in action["delegation_chain"]:
            link = self.links.get(link_id)
            if link is None:
                return Fault("unknown_grant", link_id)
            if link.parent != (chain[-1].id if chain else None):
                return Fault("broken_chain", link_id)
            if code := self.link_fault(link, logged_at, parse_time(action["timestamp"])):
                return Fault(code, link_id)
            chain.append(link)
        if action.get("principal") != chain[0].issuer:
            return Fault("wrong_principal", chain[0].id)
        if action.get("agent") != chain[-1].holder:
            return Fault("wrong_agent", chain[-1].id)
        code = self.keys.signature_fault(action["agent"], ACTION, action)
        return Fault(code) if code else None

    def case_fault(self, case: Case, logged_at: int) -> Fault | None:
        """Rules 5 to 13."""
        action = case.action
        if action.get("policy_version") != case.policy["policy_version"]:
            return Fault("stale_policy")
        if case.scope is None:
            return Fault("unknown_tool")
        if action.get("scope") != case.scope:
            return Fault("scope_mismatch")
        for link in case.chain:
            if not covers(link.scope, action["scope"]):
                return Fault("scope_exceeded", link.id)
        if self.fresh is not None and logged_at not in self.fresh:
            return Fault("stale_view")
        for link in case.chain:
            if self.suspended(link.issuer, link.holder):
                return Fault("suspended", link.id)
        later = max(logged_at, parse_time(action["timestamp"]))
        return next(case.faults(self.approvers(action, later)), None)

    def judge(self, action: Json, logged_at: int) -> tuple[Fault | None, dict[str, Fraction]]:
        """The action's fault, and what it is charged."""
        if not action["delegation_chain"]:
            return None, {}
        if (fault := self.chain_fault(action, logged_at)) or self.policy is None:
            return fault or Fault("no_policy"), {}
        chain = [self.links[link_id] for link_id in action["delegation_chain"]]
        case = Case(action, chain, self.policy, self.homes)
        return self.case_fault(case, logged_at), case.charges()

    def take_action(self, record: Record, action: Json) -> str | None:
        fault, charges = self.judge(action, record.logged_at)
        if action["decision"] == "blocked":
            verdict = "denied"
        elif not action["delegation_chain"]:
            verdict = "unattributed"
        else:
            verdict = "unauthorized" if fault else "authorized"
        code, link = fault or (None, None)
        about = {"index": record.position, "action_id": action["action_id"]}
        self.report.verdicts.append({**about, "verdict": verdict, "code": code, "link": link})
        self.report.actions[verdict] += 1
        if verdict == "authorized" and any(map(self.once_expired, action["delegation_chain"])):
            message = "A link had expired before the clock stepped back."
            self.report.add("note", "clock_suspect", record.position, message)
        written = written_balances(action, record.logged_at)
        for account in sorted(written.keys() & charges.keys()):
            self.add_up(record, account, written[account], charges[account])
        if "request_hash" in action and verdict != "denied":
            once = Balance(Fraction(1), record.logged_at)
            self.add_up(record, f"request/{action['request_hash']}", once, once.total)
        broken = code if verdict == "unauthorized" else None
        if written.keys() != charges.keys() and broken != "wrong_total":
            message = "The totals are not those of the action's budgets."
            self.report.add("violation", "wrong_total", record.position, message)
        return broken

    def once_expired(self, link_id: str) -> bool:
        link = self.links[link_id]
        return link.expires_at is not None and any(
            index > link.position and previous >= link.expires_at
            for index, previous in self.clock_steps
        )


# 7. Retention (format.md, "Retention records" and "Checking retention")

DAY = 86_400
UNITS = {"year": 12, "month": 1}, {"day": DAY, "hour": 3600, "minute": 60, "second": 1}


class Period(NamedTuple):
    """A number of months or a number of seconds."""

    months: int
    seconds: int

    def mean(self) -> tuple[int, int]:
        """Periods are ordered by their mean length, and months come last in a tie."""
        return self.months * 2_629_746 + self.seconds, self.months

    def end(self, start: int) -> int:
        if not self.months or start not in TIMES:
            return start + self.seconds * SECOND
        date = EPOCH + start * MICROSECOND
        year, month = divmod(date.year * 12 + date.month - 1 + self.months, 12)
        if year > 9999:
            return TIMES.stop
        days = calendar.monthrange(year, month + 1)[1]
        if date.day > days:
            return (datetime(year, month + 1, days) - EPOCH) // MICROSECOND + DAY * SECOND
        return (date.replace(year, month + 1) - EPOCH) // MICROSECOND


def parse_period(value: str) -> Period:
    number, _, unit = value.partition(" ")
    for is_seconds, units in enumerate(UNITS):
        if unit.removesuffix("s") in units:
            total = int(number) * units[unit.removesuffix("s")]
            name, size = next((name, size) for name, size in units.items() if total % size == 0)
            spelling = f"{total // size} {name}{'' if total == size else 's'}"
            expect(value == spelling and (total > 0 or value == "0 days"), "has a misspelt period")
            period = Period(0, total) if is_seconds else Period(total, 0)
            expect(period.mean() <= Period(2400, 0).mean(), "has too long a period")
            return period
    raise ValueError("has a period without a unit")


@cache
def comparable(a: Period, b: Period) -> bool:
    """Whether the same one is the longer from every start. The calendar repeats in 400 years."""
    if bool(a.months) == bool(b.months) or abs(a.mean()[0] - b.mean()[0]) > 7 * DAY:
        return True
    starts = (datetime(year, month, 1) for year in range(2000, 2400) for month in range(1, 13))
    gaps = [a.end(time) - b.end(time) for time in ((s - EPOCH) // MICROSECOND for s in starts)]
    return min(gaps) >= 0 or max(gaps) <= 0


def check_label(label: str) -> None:
    expect(1 <= len(label.strip(WHITE_SPACE).encode()) <= KIB, "is blank or too long")


def check_wanted(name: str) -> None:
    expect(1 <= len(name.encode()) <= KIB and "*" not in name[:-1], "is no name or prefix")


PSEUDONYM = "pseudonym:[0-9a-f]{40}"
COUNTS = dict.fromkeys(VERDICTS, NUMBER)
RANGE = {"start": NUMBER, "end": NUMBER}
TERMS = {"minimum": parse_period, "maximum?": parse_period}

# fmt: off
RETENTION_BODIES: dict[int, Json] = {
    RETENTION: {
        "version": NUMBER, "classes": [{"id": CLASS, **TERMS}], "adopts?": CLASS,
        "rules": [{
            "name": check_label, "basis": check_label, **TERMS, "scope?": parse_scope,
            "tools?": [check_wanted], "principals?": [check_wanted],
        }],
    },
    HOLD: {
        "event": {"placed", "released"}, "matter": check_label, "by?": check_label,
        "reason?": check_label, "classes?": [CLASS], "since?": parse_time, "until?": parse_time,
        "ranges?": [RANGE], "principals?": [check_wanted], "agents?": [check_wanted],
        "subjects?": [pattern(PSEUDONYM)],
    },
    DISPOSAL: {
        "ranges": [{**RANGE, "mask?": parse_base64}], "actions": COUNTS, "outcomes": NUMBER,
        "clock_confirmed": bool, "acknowledged_in?": NUMBER,
    },
    EVICTION: {
        "event": {"evicted", "restored"}, **RANGE, "actions?": COUNTS, "outcomes?": NUMBER,
        "archive?": {"location": str, "manifest_hash": str}, "acknowledged_in?": NUMBER,
    },
}
# fmt: on

Terms = tuple[Period, Period | None]


def terms_of(*rules: Json) -> Terms:
    """The longest minimum wins. So does the shortest maximum, but it is raised to that minimum."""
    minimum = max((parse_period(rule["minimum"]) for rule in rules), key=Period.mean)
    maxima = [parse_period(rule["maximum"]) for rule in rules if "maximum" in rule]
    if not maxima:
        return minimum, None
    return minimum, max(minimum, min(maxima, key=Period.mean), key=Period.mean)


def check_rules(rules: list[Json]) -> None:
    expect(len(rules) <= 64, "has too many rules")
    expect(len({rule["name"] for rule in rules}) == len(rules), "repeats a rule's name")
    periods: set[Period] = set()
    for rule in rules:
        expect([] not in rule.values(), "has an empty condition")
        low = parse_period(rule["minimum"])
        high = parse_period(rule["maximum"]) if "maximum" in rule else low
        expect(low.mean() <= high.mean(), "has a maximum below its minimum")
        periods |= {low, high}
    ordered = all(comparable(a, b) for a, b in combinations(periods, 2))
    expect(ordered, "has two periods of which either can be the longer")


def meets(action: Json, rule: Json) -> bool:
    if "scope" in rule and not ("scope" in action and overlap(rule["scope"], action["scope"])):
        return False
    return all(
        member in action and any(matches(wanted, action[member]) for wanted in rule[condition])
        for condition, member in (("tools", "tool"), ("principals", "principal"))
        if condition in rule
    )


def picks(span: Json, index: int) -> bool:
    n = index - span["start"]
    if not span["start"] <= index < span["end"]:
        return False
    return "mask" not in span or bool(base64.b64decode(span["mask"])[n // 8] >> n % 8 & 1)


def hold_covers(hold: Json, record: Record, classes: set[int]) -> bool:
    """Whether the record meets those conditions of the hold that an envelope can show."""
    second = record.logged_at // SECOND * SECOND
    return (
        ("classes" not in hold or not classes.isdisjoint(hold["classes"]))
        and ("ranges" not in hold or any(picks(span, record.position) for span in hold["ranges"]))
        and ("since" not in hold or parse_time(hold["since"]) < second + SECOND)
        and ("until" not in hold or second < parse_time(hold["until"]))
    )


@dataclass
class Removal:
    """A disposal or an eviction, with what stood before it."""

    record: Record
    body: Json
    holds: list[Json]
    holds_unchecked: bool = False
    accounts_for_any: bool = False
    missing_actions: int = 0
    missing: int = 0


class Retention:
    """Follows rules, holds and removals, to say at the end whether each absent body could go."""

    def __init__(self, report: Report) -> None:
        self.report = report
        self.versions: list[tuple[int, Json]] = []
        self.classes: dict[int, tuple[int, Terms]] = {}
        self.holds: list[Json] = []
        self.disposals: list[Removal] = []
        self.evictions: list[Removal] = []
        self.absent: list[Record] = []
        self.clock_times: list[tuple[int, int]] = []

    def take(self, record: Record) -> None:
        body = record.body
        if body is None:
            self.absent.append(record)
            return
        try:
            check_shape(body, RETENTION_BODIES.get(record.kind, dict))
            if record.kind == CLOCK:
                self.clock_times.append((record.position, record.logged_at))
            elif record.kind == RETENTION:
                self.take_rules(record.position, body)
            elif record.kind == HOLD:
                self.take_hold(body)
            elif record.kind in (DISPOSAL, EVICTION):
                self.take_removal(record, body)
            elif record.kind == ACTION and record.retention_class != self.class_of(body):
                message = "The action's class is not the one that the rules give it."
                self.report.add("violation", "wrong_class", record.position, message)
        except ValueError as error:
            raise Damage("malformed_record", f"The body: {error}.", record.position) from None

    def take_rules(self, index: int, body: Json) -> None:
        rules = body["rules"]
        expect(body["version"] == len(self.versions) + 1, "has the wrong version")
        check_rules(rules)
        always = [
            rule for rule in rules if rule.keys().isdisjoint(("scope", "tools", "principals"))
        ]
        given = {terms_of(a, b, *always) for a, b in combinations_with_replacement(rules, 2)}
        due = sorted(given, key=lambda terms: [p.mean() for p in terms if p is not None])
        listed = {entry["id"]: terms_of(entry) for entry in body["classes"]}
        expect(len(listed) == len(body["classes"]) and 0 not in listed, "has a bad class id")
        expect(list(listed.values()) == due, "lists other classes than its rules give")
        expect("adopts" not in body or body["adopts"] in listed, "adopts into no class")
        for class_id, terms in listed.items():
            _, first_terms = self.classes.setdefault(class_id, (index, terms))
            expect(terms == first_terms, "changes the terms of a class")
        self.versions.append((index, body))

    def class_of(self, action: Json) -> int:
        in_force = self.versions[-1][1] if self.versions else {"rules": []}
        met = [rule for rule in in_force["rules"] if meets(action, rule)]
        if not met:
            return 0
        terms = terms_of(*met)
        return next(int(c["id"]) for c in in_force["classes"] if terms_of(c) == terms)

    def take_hold(self, body: Json) -> None:
        if body["event"] == "released":
            expect(body.keys() <= {"event", "matter", "by", "reason"}, "releases on conditions")
            self.holds = [hold for hold in self.holds if hold["matter"] != body["matter"]]
            return
        expect([] not in body.values(), "has an empty condition")
        expect(all(r["start"] < r["end"] for r in body.get("ranges", [])), "has an empty range")
        if "since" in body and "until" in body:
            expect(parse_time(body["since"]) < parse_time(body["until"]), "has an empty time range")
        self.holds.append(body)

    def take_removal(self, record: Record, body: Json) -> None:
        reached = 0
        for span in body["ranges"] if record.kind == DISPOSAL else [body]:
            expect(reached <= span["start"] < span["end"] <= record.position, "has a bad range")
            reached = span["end"]
            if "mask" in span:
                parse_base64(span["mask"], (span["end"] - span["start"] + 7) // 8)
        expect(reached, "names no record")
        if record.kind == DISPOSAL:
            self.disposals.append(Removal(record, body, list(self.holds)))
            return
        evicted = body["event"] == "evicted"
        fitting = all((name in body) == evicted for name in ("archive", "actions", "outcomes"))
        expect(
            fitting and (evicted or "acknowledged_in" not in body),
            "does not have its event's members",
        )
        if evicted:
            self.evictions.append(Removal(record, body, []))

    def objection(self, record: Record, disposal: Removal) -> str | None:
        before, class_id = disposal.record.position, record.retention_class
        if class_id == 0:
            in_force = max((at for at, _ in self.versions if at < record.position), default=0)
            adopting = [v for at, v in self.versions if in_force <= at < before and "adopts" in v]
            class_id = adopting[0]["adopts"] if adopting else 0
        if class_id not in self.classes:
            return "disposed_early"
        defined_at, (minimum, _) = self.classes[class_id]
        due = minimum.end((record.logged_at // SECOND + 1) * SECOND)
        if defined_at > before or disposal.record.logged_at < due:
            return "disposed_early"
        classes = {record.retention_class, class_id}
        holds = [hold for hold in disposal.holds if hold_covers(hold, record, classes)]
        if any(hold.keys().isdisjoint({"principals", "agents", "subjects"}) for hold in holds):
            return "disposed_under_hold"
        disposal.holds_unchecked |= bool(holds)
        return None

    def account_for_absent_bodies(self) -> None:
        for record in self.absent:
            index, is_action = record.position, record.kind == ACTION
            named = [d for d in self.disposals if any(picks(r, index) for r in d.body["ranges"])]
            evictions = [] if named else [e for e in self.evictions if picks(e.body, index)]
            self.report.actions["evicted" if evictions else "disposed"] += is_action
            if record.kind not in DISPOSABLE_KINDS or not (named or evictions):
                self.report.add("damage", "body_missing", index, "Nothing excuses its absence.")
                continue
            for removal in named or evictions:
                removal.accounts_for_any = True
            for removal in named or evictions[-1:]:
                removal.missing += 1
                removal.missing_actions += is_action
            for disposal in named:
                if code := self.objection(record, disposal):
                    message = f"Record {disposal.record.position} had no right to dispose of it."
                    self.report.add("damage", code, index, message)
        for removal in self.disposals + self.evictions:
            if removal.accounts_for_any:
                self.report_removal(removal)

    def report_removal(self, removal: Removal) -> None:
        index, counts = removal.record.position, removal.body["actions"]
        how = "disposed" if removal.record.kind == DISPOSAL else "evicted"
        message = f"It counts {counts} as {how}; {removal.missing_actions} actions are absent."
        if counts["unauthorized"]:
            spans, cited = (
                removal.body.get("ranges", [removal.body]),
                removal.body.get("acknowledged_in", index),
            )
            more = {
                "span": (spans[0]["start"], spans[-1]["end"]),
                "cites": cited if cited < index else None,
            }
            self.report.add("violation", f"{how}_violation", index, message, **more)
        if how == "evicted":
            if removal.missing:
                self.report.add("note", "evicted", index, message)
            return
        if removal.missing_actions > sum(counts.values()):
            self.report.add("damage", "disposal_miscounted", index, message)
        elif removal.missing < sum(counts.values()) + removal.body["outcomes"]:
            self.report.add("note", "disposal_unfinished", index, message)
        if removal.holds_unchecked:
            self.report.add("note", "hold_unchecked", index, "A hold on people stood at the time.")
        if any(at > index and now < removal.record.logged_at for at, now in self.clock_times):
            self.report.add("note", "clock_suspect", index, "The clock later stepped back past it.")


# 8. Segments (format.md, "Segments")

SEGMENT_HEADER = struct.Struct(">8sHI32sQqII32s")
FRAME_HEADER = struct.Struct(">4sIQQHHqII32sI")
FRAME_MAGIC, SEAL_BYTES = b"\xffFR1", 68


class FrameHeader(NamedTuple):
    magic: bytes
    payload_bytes: int
    first: int
    batch_first: int
    records: int
    sealed: int
    logged_at: int
    revocations: int
    trust_records: int
    link: bytes
    checksum: int


class Frame(NamedTuple):
    header: FrameHeader
    payload: bytes
    seal: bytes
    end: int


def sound_header(data: bytes, offset: int, salt: int) -> FrameHeader | None:
    if offset + FRAME_HEADER.size > len(data):
        return None
    header = FrameHeader(*FRAME_HEADER.unpack_from(data, offset))
    sound = (
        header.magic == FRAME_MAGIC
        and header.checksum == zlib.crc32(data[offset : offset + 76], salt)
        and header.payload_bytes <= 16 * MIB
        and header.first < 2**53
        and 1 <= header.records <= 4096
        and header.sealed <= 1
        and header.logged_at in TIMES
    )
    return header if sound else None


def sound_frame(data: bytes, offset: int, salt: int) -> Frame | None:
    header = sound_header(data, offset, salt)
    if header is None:
        return None
    start = offset + FRAME_HEADER.size
    seal_at = start + header.payload_bytes
    end = seal_at + SEAL_BYTES * header.sealed
    if data[end : end + 4] != zlib.crc32(data[start:end], header.checksum).to_bytes(4):
        return None
    return Frame(header, data[start:seal_at], data[seal_at:end], end + 4)


class Cursor:
    """Reads the three encodings of a payload."""

    def __init__(self, data: bytes) -> None:
        self.data, self.offset = data, 0

    def take(self, count: int) -> bytes:
        self.offset += count
        expect(self.offset <= len(self.data), "it ends early")
        return self.data[self.offset - count : self.offset]

    def varint(self, most: int = 2**64 - 1) -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = self.take(1)[0]
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                expect(value <= most, "a number is too large")
                return value
        raise ValueError("a varint is too long")

    def text(self) -> str | None:
        length = self.varint()
        return self.take(length - 1).decode() if length else None

    def difference(self, before: str | None) -> str | None:
        if not (length := self.varint()):
            return None
        (head, tail), old = self.take(2), (before or "").encode()
        expect(head + tail <= len(old), "a text shares more than there is")
        return (old[:head] + self.take(length - 1) + old[len(old) - tail :]).decode()

    def inflated(self) -> "Cursor":
        data, stream = self.take(self.varint(16 * MIB)), zlib.decompressobj(-zlib.MAX_WBITS)
        limit = min(16 * MIB, 32 * len(data))
        try:
            plain = stream.decompress(data, limit + 1)
        except zlib.error as error:
            raise ValueError(error) from None
        expect(stream.eof and len(plain) <= limit, "its deflated bodies are cut off or too large")
        expect(not stream.unused_data, "bytes follow its deflated bodies")
        return Cursor(plain)

    def texts(self, *names: str) -> Json:
        return {name: value for name in names if (value := self.text()) is not None}

    def packed(self, count: int, below: int) -> list[int]:
        width, base = self.take(1)[0], self.varint()
        expect(width <= 8, "a column is too wide")
        values = [(base + int.from_bytes(self.take(width))) % 2**64 for _ in range(count)]
        expect(max(values) < below, "a column's value is too large")
        return values


def read_actor(cursor: Cursor) -> Json:
    actor = cursor.texts("agent", "principal")
    return {**actor, "delegation_chain": [cursor.text() for _ in range(cursor.varint(CHAIN_MAX))]}


def read_actors(cursor: Cursor, count_max: int) -> list[Json]:
    if in_full := cursor.varint(count_max):
        return [read_actor(cursor) for _ in range(in_full)]
    actors: list[Json] = [{"delegation_chain": []}]
    last_ids = [bytes(16), bytes(16)]
    for _ in range(cursor.varint(count_max)):
        before, chain = actors[-1], []
        names = {name: cursor.difference(before.get(name)) for name in ("agent", "principal")}
        for place in range(cursor.varint(CHAIN_MAX)):
            sort, shared = divmod(cursor.take(1)[0], 16)
            if sort < 2:
                last_ids[sort] = last_ids[sort][:shared] + cursor.take(16 - shared)
                chain.append(("grant_", "hand_")[sort] + ulid(last_ids[sort]))
            else:
                expect((sort, shared) == (2, 0), "an id has an unknown form")
                same_place = before["delegation_chain"][place : place + 1]
                link_id = cursor.difference(next(iter(same_place), None))
                expect(link_id is not None, "an id is absent")
                chain.append(link_id or "")
        given = {name: it for name, it in names.items() if it is not None}
        actors.append({**given, "delegation_chain": chain})
    return actors[1:]


def read_call(cursor: Cursor) -> Json:
    call = cursor.texts("tool", "scope", "policy_version", "reason")
    flags = cursor.take(1)[0]
    expect(flags < 4, "a call has unknown flags")
    call["decision"] = "blocked" if flags & 1 else "allowed"
    return {**call, "imported": True} if flags & 2 else call


def ulid(data: bytes) -> str:
    number = int.from_bytes(data)
    return "".join(ULID_DIGITS[number >> shift & 31] for shift in range(125, -1, -5))


def read_outcomes(cursor: Cursor, count: int) -> Iterator[bytes]:
    indexes, all_flags = cursor.packed(count, 2**53), cursor.packed(count, 128)
    ulids = sum(flags & 48 in (0, 48) for flags in all_flags)
    millis = iter(cursor.packed(ulids, 2**48) if ulids else ())
    for index, flags in zip(indexes, all_flags, strict=True):
        expect(flags & 3 < 3 and flags & 12 < 12, "an outcome has bad flags")
        body: Json = {"action_index": index, "status": ("ok", "error", "cancelled")[flags & 3]}
        if flags & 48 == 32:
            body["action_id"] = cursor.text()
            check_shape(body["action_id"], ID)
        elif flags & 48 == 16:
            body["action_id"] = "act_" + cursor.take(16).hex()
        else:
            prefix = "act_r" if flags & 48 else "act_"
            body["action_id"] = prefix + ulid(next(millis).to_bytes(6) + cursor.take(10))
        if flags & 64:
            body["nonce"] = cursor.take(16).hex()
        if flags & 12:
            body["result_hash"] = "hmac-" * (flags >> 3 & 1) + "sha256:" + cursor.take(32).hex()
        yield canonical(body)


Cell = tuple[int, str, str]


def members_of(cells: list[Cell]) -> Json:
    """The `facts`, `totals` and `request_hash` that one action's cells give."""
    body: Json = {}
    places = [((form > 2) + (form > 4), name.encode("utf-16-be")) for form, name, _ in cells]
    for n, (form, name, value) in enumerate(cells):
        if form == 1 and n and cells[n - 1][:2] == (form, name):
            body["facts"][name].append(value)
            continue
        expect(n == 0 or places[n - 1] < places[n], "an action's cells are out of order")
        if form == 5:
            sound = n == len(cells) - 1 and name.startswith("request/") and value == "1"
            expect(sound, "a request's cell is malformed")
            body["request_hash"] = name.removeprefix("request/")
        else:
            forms = value, [value], {"unreadable": value}, value, {"ahead": value}
            body.setdefault("facts" if form < 3 else "totals", {})[name] = forms[form]
    return body


def read_cells(cursor: Cursor, count: int) -> Iterator[Json]:
    counts = cursor.packed(count, 2**18 + 1)
    total = sum(counts)
    expect(min(counts) >= 1 and total <= 2**18, "an action has no cells, or there are too many")
    labels = [(cursor.take(1)[0], cursor.text() or "") for _ in range(cursor.varint(total))]
    chosen, lengths = cursor.packed(total, len(labels)), cursor.packed(total, KIB + 1)
    expect(len(set(chosen)) == len(labels) and max(labels)[0] <= 5, "a label is unused or unknown")
    cells = ((*labels[chosen[n]], cursor.take(lengths[n]).decode()) for n in range(total))
    for each in counts:
        yield members_of(list(islice(cells, each)))


def read_actions(cursor: Cursor, count: int) -> Iterator[bytes]:
    """Rebuild the actions' bodies from their columns."""
    actors = read_actors(cursor, count)
    calls = [read_call(cursor) for _ in range(cursor.varint(count))]
    actor_of, call_of = cursor.packed(count, len(actors)), cursor.packed(count, len(calls))
    expect((len(set(actor_of)), len(set(call_of))) == (len(actors), len(calls)), "an unused entry")
    flags, times = cursor.packed(count, 48), cursor.packed(count, 2**64)
    expect(not any(each & 4 for each in flags), "an action has unknown flags")
    ids = [start.to_bytes(6) for start in cursor.packed(count, 2**48)]
    rest = [(cursor.take(10), cursor.take(32)) for _ in range(count)]
    bodies = []
    for n, (id_end, args_hash) in enumerate(rest):
        body = {**actors[actor_of[n]], **calls[call_of[n]]}
        body["args_hash"] = ("hmac-sha256:" if flags[n] & 1 else "sha256:") + args_hash.hex()
        body["timestamp"] = format_time(int.from_bytes(times[n].to_bytes(8), signed=True))
        of_client = "act_r" + ulid(ids[n] + id_end)
        own_id = {"action_id": "act_" + cursor.take(16).hex()} if flags[n] & 16 else {}
        own_id |= {"action_id": of_client} if flags[n] & 32 else {}
        if flags[n] & 2:
            body |= cursor.texts("action_id", "attributes", "trace_id", "span_id", "signature")
        expect(not (own_id and "action_id" in body), "an action has two ids")
        body |= own_id
        if "attributes" in body:
            body["attributes"] = parse_canonical(body["attributes"].encode())
        if "action_id" not in body:
            body["action_id"] = "act_" + ulid(ids[n] + id_end)
        elif body["action_id"] != of_client:
            body["nonce"] = (ids[n] + id_end).hex()
        bodies.append(body)
    if with_cells := [body for n, body in enumerate(bodies) if flags[n] & 8]:
        for body, members in zip(with_cells, read_cells(cursor, len(with_cells)), strict=True):
            body |= members
    for body in bodies:
        check_shape(body, BODIES[ACTION])
        check_members(ACTION, body)
        yield canonical(body, ACTION_LEVELS)


def read_payload(frame: Frame) -> list[tuple[int, int, bytes, bytes | None]]:
    """Each record's kind, retention class, body hash and body."""
    cursor, count = Cursor(frame.payload), frame.header.records
    kinds, classes = cursor.packed(count, 256), cursor.packed(count, 65536)
    stored = cursor.packed(count, 4)
    inflated = cursor.inflated() if 3 in stored else Cursor(b"")
    others = [n for n in range(count) if stored[n] == 0 and kinds[n] != ACTION]
    actions = [n for n in range(count) if stored[n] == 0 and kinds[n] == ACTION]
    bodies = {n: cursor.take(cursor.varint(4 * MIB)) for n in others}
    for n in (n for n in range(count) if stored[n] == 3):
        expect(kinds[n] != ACTION, "an action is deflated")
        bodies[n] = inflated.take(inflated.varint(4 * MIB))
    expect(inflated.offset == len(inflated.data), "deflated bytes are left over")
    hashes = {n: cursor.take(32) for n in range(count) if stored[n] == 1}
    if outcomes := [n for n in range(count) if stored[n] == 2]:
        expect(all(kinds[n] == OUTCOME for n in outcomes), "another kind is stored as an outcome")
        bodies.update(zip(outcomes, read_outcomes(cursor, len(outcomes)), strict=True))
    if actions:
        bodies.update(zip(actions, read_actions(cursor, len(actions)), strict=True))
    expect(cursor.offset == len(frame.payload), "bytes are left over")
    hashes.update((n, blake3(body).digest()) for n, body in bodies.items())
    return [(kinds[n], classes[n], hashes[n], bodies.get(n)) for n in range(count)]


# 9. Checking a log (format.md, "Checking integrity")


def check_place(header: FrameHeader, first: int) -> None:
    require(header.first <= first, "missing_records", "A frame skips records.", first)
    require(header.first == first, "misplaced_frame", "A frame goes back.", first)


LOG_TOPIC, POLICY_IN_FORCE = bytes(32), b"\1" * 32
POLICIES_OF, KEYS_OF, SUSPENSIONS_OF, REVOCATIONS_OF = b"\1", b"\2", b"\3", b"\4"


def topic(sort: bytes, name: str) -> bytes:
    return sort + sha256(name.encode())[1:]


def bit_of(key: bytes, bit: int) -> int:
    return key[bit // 8] >> (7 - bit % 8) & 1


class Topics:
    """The map of counted records (format.md, "Root records")."""

    def __init__(self) -> None:
        self.values: dict[bytes, bytes] = {}
        self.hashes: dict[tuple[int, int], bytes] = {}  # By a subtree's depth and its keys' start.
        self.keys: list[int] = []

    def take(self, record: Record) -> None:
        if record.body is None or record.kind >= 64:
            return
        key = LOG_TOPIC
        if record.kind == POLICY:
            key = topic(POLICIES_OF, record.body["policy_version"])
            if key not in self.values:
                self.put(POLICY_IN_FORCE, bytes(32), record.position)
        elif record.kind == KEY and "subject" in record.body:
            key = topic(KEYS_OF, record.body["subject"])
        elif record.kind in (SUSPENSION, RESUME):
            key = topic(SUSPENSIONS_OF, record.body["name"])
        elif record.kind == REVOCATION:
            key = topic(REVOCATIONS_OF, record.body["target"])
        self.put(key, self.values.get(key, bytes(32)), record.position)

    def put(self, key: bytes, before: bytes, position: int) -> None:
        number = int.from_bytes(key)
        if key not in self.values:
            bisect.insort(self.keys, number)
        self.values[key] = sha256(before + position.to_bytes(8))
        for bit in range(256):
            self.hashes.pop((bit, number >> (256 - bit)), None)

    def root(self, start: int = 0, end: int | None = None) -> bytes:
        """That of the keys from `start` to `end`, which are all that share their first bits."""
        end = len(self.keys) if end is None else end
        first, last = self.keys[start], self.keys[end - 1]
        if first == last:
            return sha256(b"\2" + first.to_bytes(32) + self.values[first.to_bytes(32)])
        bit = 256 - (first ^ last).bit_length()
        if (place := (bit, first >> (256 - bit))) not in self.hashes:
            middle = bisect.bisect_left(self.keys, last >> (255 - bit) << (255 - bit))
            children = self.root(start, middle) + self.root(middle, end)
            self.hashes[place] = sha256(bytes([3, bit]) + children)
        return self.hashes[place]


class LogReader:
    """Recomputes the hash chain, the tree and the counters from the first record on."""

    def __init__(self, key: Key, every_seal: bool, sizes: set[int], report: Report) -> None:
        self.topics = Topics()
        self.key, self.every_seal, self.report = key, every_seal, report
        self.tree, self.link = Tree(), bytes(32)
        self.logged_at = self.revocations = self.trust_records = 0
        self.sizes_wanted, self.roots = sizes, {0: self.tree.root()}
        self.authority: Authority | None = None
        self.retention = Retention(report)
        self.torn = False

    def read_segment(self, path: Path, is_last: bool) -> None:
        data = path.read_bytes()
        salt, start = self.check_segment_header(path.name, data)
        frames, stop = self.walk(data, start, salt)
        walked_to = self.tree.size + sum(frame.header.records for frame in frames)
        if is_last:
            while frames and not frames[-1].seal:
                frames.pop()
        for frame in frames:
            self.read_frame(frame, is_last=frame is frames[-1])

        size = self.tree.size
        if is_last:
            self.torn = any(data[frames[-1].end if frames else start :])
            # A later batch is begun only once this one is durable, so that rules out a torn write.
            offsets = (magic.start() for magic in re.compile(FRAME_MAGIC).finditer(data, stop))
            headers = (sound_header(data, offset, salt) for offset in offsets)
            damaged = any(header and header.batch_first > size for header in headers)
        else:
            damaged = stop < len(data)
        if damaged and (header := sound_header(data, stop, salt)):
            check_place(header, walked_to)
        require(not damaged, "damaged_frame", f"{path.name} is damaged at byte {stop}.", size)
        sealed = not frames or frames[-1].seal
        require(sealed, "unsealed_records", f"{path.name} does not end in a seal.", size)

    def check_segment_header(self, name: str, data: bytes) -> tuple[int, int]:
        """Return the segment's salt and the offset of its first frame."""
        size, damaged = self.tree.size, f"The header of {name} is damaged."
        require(data[:8] == b"ACTUMSEG" and len(data) >= 10, "damaged_segment", damaged, size)
        known = int.from_bytes(data[8:10]) in (1, 2)
        require(known, "unsupported_version", f"{name} is neither version 1 nor 2.", size)
        require(len(data) >= SEGMENT_HEADER.size, "damaged_segment", damaged, size)
        _, _, salt, origin_hash, first, *state = SEGMENT_HEADER.unpack_from(data)
        end = SEGMENT_HEADER.size + 32 * first.bit_count()
        checksum = zlib.crc32(data[:end]).to_bytes(4)
        sound = data[end : end + 4] == checksum and first < 2**53 and state[0] in TIMES
        require(sound, "damaged_segment", damaged, size)

        in_place = name == f"{first:020}.seg" and first >= size
        require(in_place, "misplaced_segment", f"{name} does not belong here.", size)
        require(first == size, "missing_records", f"Records are missing before {name}.", size)
        ours = origin_hash == sha256(self.key.name.encode())
        require(ours, "misplaced_segment", f"{name} is not from the given key's log.", size)
        follows = state == [self.logged_at, self.revocations, self.trust_records, self.link]
        follows &= data[SEGMENT_HEADER.size : end] == b"".join(self.tree.frontier)
        require(follows, "chain_broken", f"{name} does not follow the records before it.", size)
        return salt, end + 4

    def walk(self, data: bytes, offset: int, salt: int) -> tuple[list[Frame], int]:
        """Return the run of sound frames that starts at the offset, and where it stops."""
        frames = []
        first = batch_first = self.tree.size
        while frame := sound_frame(data, offset, salt):
            header = frame.header
            check_place(header, first)
            in_batch = header.batch_first == batch_first
            require(in_batch, "misplaced_frame", "A frame names the wrong batch.", first)
            frames.append(frame)
            offset, first = frame.end, first + header.records
            if frame.seal:
                batch_first = first
        return frames, offset

    def read_frame(self, frame: Frame, is_last: bool) -> None:
        header, first = frame.header, frame.header.first
        try:
            entries = read_payload(frame)
        except ValueError as error:
            raise Damage("malformed_frame", f"A payload is malformed: {error}.", first) from None
        require(header.link == self.link, "chain_broken", "A frame has the wrong link.", first)
        counted = (self.revocations, self.trust_records)
        claimed = (header.revocations, header.trust_records)
        require(claimed == counted, "wrong_counters", "A frame has the wrong counters.", first)

        sealing_key = self.key
        records = []
        for entry in entries:
            require(self.key == sealing_key, "bad_seal", "No seal follows a rotation.", first)
            records.append(self.read_record(header.logged_at, *entry))
        if first > 0 and header.logged_at < self.logged_at:
            owned_up = (CLOCK, {"previous": format_time(self.logged_at)})
            opening = (records[0].kind, records[0].body)
            require(opening == owned_up, "clock_fell", "The time falls unannounced.", first)
        self.logged_at = header.logged_at
        if self.key != sealing_key or (frame.seal and (is_last or self.every_seal)):
            check_seal(sealing_key, self.tree.size, self.link, self.tree.root(), frame.seal)

    def read_record(
        self, logged_at: int, kind: int, retention_class: int, body_hash: bytes, data: bytes | None
    ) -> Record:
        index, counters = self.tree.size, (self.revocations, self.trust_records)
        leaf = leaf_hash(ENVELOPE.pack(1, kind, retention_class, logged_at, *counters, body_hash))
        self.tree.append(leaf)
        self.link = blake3(self.link + leaf).digest()
        self.revocations += kind in REVOKING_KINDS
        self.trust_records += kind in TRUST_KINDS
        if self.tree.size in self.sizes_wanted:
            self.roots[self.tree.size] = self.tree.root()

        body = None if data is None else parse_body(index, kind, data)
        record = Record(index, kind, retention_class, logged_at, body_hash, body)
        self.authority = self.authority or Authority(record, self.key, self.report)
        self.authority.take(record)
        self.retention.take(record)
        self.topics.take(record)
        if kind == ROOT and body:
            is_right = body["root"] == self.topics.root().hex()
            require(is_right, "wrong_root", "The root is not that of the records before.", index)
        self.key = self.authority.keys.log[-1]
        self.report.records += 1
        return record

    def check_checkpoint(self, checkpoint: Checkpoint) -> None:
        size = self.tree.size
        covered = f"A checkpoint covers {checkpoint.size} records, and the log has {size}."
        require(checkpoint.size <= size, "truncated", covered, size)
        agrees = self.roots[checkpoint.size] == checkpoint.root
        require(agrees, "checkpoint_mismatch", "A checkpoint signs another history.")


def note_times_ahead(latest: int, report: Report) -> None:
    if latest > (time.time() + 300) * 1_000_000:
        report.add("note", "clock_ahead", None, "A record is dated ahead of this machine's clock.")


def verify_log(
    folder: Path, key: Key, note: bytes | None, every_seal: bool, report: Report
) -> None:
    given = None if note is None else parse_given_checkpoint(note)
    own, has_own = None, (folder / "checkpoint").exists()
    with suppress(FileNotFoundError, ValueError):
        own = parse_checkpoint((folder / "checkpoint").read_bytes())

    reader = LogReader(key, every_seal, {c.size for c in (given, own) if c}, report)
    paths = sorted((folder / "segments").glob("[!.]*.seg"))
    for path in paths:
        reader.read_segment(path, is_last=path == paths[-1])
    if reader.authority is None:
        raise Damage("no_genesis", "The log has no records.", 0)

    keys = reader.authority.keys.log
    if given:
        require(given.accepted(keys), "bad_checkpoint", "The log did not sign the checkpoint.")
        reader.check_checkpoint(given)
    if own and own.accepted(keys):
        reader.check_checkpoint(own)
    elif has_own:
        report.add("note", "checkpoint_ignored", None, "The folder's checkpoint is not valid.")
    if reader.torn:
        report.add("note", "torn_tail", reader.tree.size, "The log ends in an unfinished write.")
    reader.authority.report_compromises(any_shown=bool)
    reader.retention.account_for_absent_bodies()
    note_times_ahead(reader.authority.latest, report)


# 10. Checking a bundle (format.md, "Checking a bundle"; the numbers are those of its table)

U64, UNICODE = range(2**64), str.encode
SEAL = {"link": HASH, "key_id": binary(4), "signature": binary(64)}
BUNDLE = {
    "format": {"actum-bundle"},
    "version": U64,
    "checkpoint": lambda note: parse_checkpoint(note.encode()),
    "actions": [U64],
    "records": [
        {"index": U64, "envelope": binary(52), "body?": (UNICODE, NoneType), "path": [HASH]}
    ],
    "unknown_links": [UNICODE],
    "earlier": [{"size": U64, "root": HASH, "proof": [HASH], "seal?": SEAL}],
    "maps?": [{"index": U64, "proof": UNICODE}],
    "payloads?": list,
    "names?": [{"name": UNICODE, "salt": binary(32)}],
    "removed?": dict.fromkeys(["disposed", "evicted", "undated", "unauthorized"], U64),
}


def parse_bundle(path: Path) -> Json:
    """Checks 1 and 2."""
    if path.stat().st_size > 512 * MIB:
        raise NoEvidence(f"{path} is too large for a bundle")
    data = path.read_bytes()
    if b"actum-bundle" not in data and b'"envelope"' not in data:
        raise NoEvidence(f"{path} is no bundle")
    try:
        bundle = parse_json(data.removeprefix(b"\xef\xbb\xbf"))
        expect(bundle.get("format") == "actum-bundle", "does not name its format")
        check_shape(bundle.get("version"), range(2**32))
        require(bundle["version"] in (1, 2), "unsupported_version", "The version is not 1 or 2.")
        check_shape(bundle, BUNDLE)
        rising = all(a["index"] < b["index"] for a, b in pairwise(bundle["records"]))
        expect(rising, "has records out of order")
    except ValueError as error:
        raise Damage("malformed_bundle", f"The bundle: {error}.") from None
    return bundle


def proven_records(entries: list[Json], checkpoint: Checkpoint, roots: set[int]) -> list[Record]:
    """Checks 3 to 6 and 10 to 12: each record is in the tree, and after a root none is left out."""
    records = []
    revocations = trust_records = 0
    gap: Damage | None = None
    for entry in entries:
        index, envelope = entry["index"], parse_base64(entry["envelope"])
        version, kind, retention_class, logged_at, *counters, body_hash = ENVELOPE.unpack(envelope)
        try:
            expect(version == 1 and logged_at in TIMES, "the envelope is malformed")
            path = [parse_base64(node) for node in entry["path"]]
            root = root_by_inclusion(leaf_hash(envelope), index, checkpoint.size, path)
            expect(root == checkpoint.root, "the path leads to another root")
        except ValueError as error:
            raise Damage("bad_proof", f"The record is not proved: {error}.", index) from None
        body = None
        if entry.get("body") is not None:
            data = entry["body"].encode()
            require(blake3(data).digest() == body_hash, "record_altered", "Wrong hash.", index)
            body = parse_body(index, kind, data)
        records.append(Record(index, kind, retention_class, logged_at, body_hash, body))

        if counters[1] != trust_records or (body is None and kind in TRUST_KINDS):
            gap = gap or Damage("trust_record_omitted", "A trust record is left out.", index)
        if counters[0] != revocations or (body is None and kind in REVOKING_KINDS):
            gap = gap or Damage("revocation_omitted", "A revocation is left out.", index)
        if index in roots:
            gap = None
        elif gap and (kind == ACTION or entry is entries[-1]):
            raise gap
        revocations = counters[0] + (kind in REVOKING_KINDS)
        trust_records = counters[1] + (kind in TRUST_KINDS)
    require(records, "no_genesis", "The bundle has no records.")
    whole = records[-1].position == checkpoint.size - 1
    whole &= all(record.body is not None for record in records[:-1])
    require(whole, "incomplete_bundle", "The last envelope, or a listed body, is left out.")
    return records


def check_bundle_signatures(earlier: list[Json], checkpoint: Checkpoint, keys: Keys) -> None:
    """Checks 14 to 16."""
    just_rotated = keys.brought_in_at[-1] == checkpoint.size - 1
    in_office = keys.log[-2:] if just_rotated else keys.log[-1:]
    require(checkpoint.accepted(in_office), "bad_checkpoint", "The key in office did not sign it.")
    for tree in earlier:
        root, proof = parse_base64(tree["root"]), [parse_base64(node) for node in tree["proof"]]
        try:
            expect(1 <= tree["size"] <= checkpoint.size, "its size is out of range")
            roots = roots_by_consistency(tree["size"], checkpoint.size, proof, root)
            expect(roots == (root, checkpoint.root), "the proof leads to other roots")
        except ValueError as error:
            raise Damage("bad_proof", f"An earlier tree is not proved: {error}.") from None
    for retired, index in zip(keys.log, keys.brought_in_at[1:], strict=False):
        tree = next((tree for tree in earlier if tree["size"] == index + 1), {})
        require("seal" in tree, "bad_seal", "The retired key's last seal is left out.", index)
        link, key_id, signature = (parse_base64(tree["seal"][name]) for name in SEAL)
        check_seal(retired, index + 1, link, parse_base64(tree["root"]), key_id + signature)


Trie = tuple[Any, ...]
"""(), for a subtree that is left out; a leaf's (key, value); or a branch's (bit, left, right)."""


def read_trie(cursor: Cursor, above: int = -1) -> tuple[Trie, bytes]:
    if (tag := cursor.take(1)) == b"\0":
        return (), cursor.take(32)
    if tag == b"\2":
        key, value = cursor.take(32), cursor.take(32)
        return (key, value), sha256(tag + key + value)
    bit = cursor.take(1)[0]
    expect(tag == b"\3" and bit > above, "a node is malformed")
    (left, left_hash), (right, right_hash) = read_trie(cursor, bit), read_trie(cursor, bit)
    return (bit, left, right), sha256(bytes([3, bit]) + left_hash + right_hash)


def proven_maps(parts: list[Json], shown: list[Record]) -> dict[int, Trie]:
    """Check 22."""
    roots, maps = {r.position: r.body["root"] for r in shown if r.kind == ROOT and r.body}, {}
    for part in parts:
        try:
            cursor = Cursor(parse_base64(part["proof"]))
            trie, root = read_trie(cursor)
            is_whole = cursor.offset == len(cursor.data) and part["index"] not in maps
            expect(is_whole and roots.get(part["index"]) == root.hex(), "it is of no shown root")
        except ValueError as error:
            raise Damage("bad_proof", f"A map is not proved: {error}.", part["index"]) from None
        maps[part["index"]] = trie
    return maps


def links_above(action: Json, links: dict[str, Link]) -> Iterator[str]:
    """The ids that an action's verdict could depend on."""
    for link_id in action["delegation_chain"]:
        child: Link | None = None
        for _ in range(CHAIN_MAX):
            yield link_id
            link = links.get(link_id)
            if link is None or link.parent is None or (child and link.position >= child.position):
                break
            child, link_id = link, link.parent


SIGNERS = {
    GRANT: "principal", HANDOFF: "agent", REVOCATION: "by", APPROVAL: "by", KEY: "subject",
    ACKNOWLEDGEMENT: "by", ACTION: "agent",
}  # fmt: skip


def topics_before(action: Json, links: dict[str, Link], shown: list[Record]) -> Iterator[bytes]:
    yield from (LOG_TOPIC, POLICY_IN_FORCE)
    signers = [action["agent"]] if "agent" in action else []
    for link_id in links_above(action, links):
        yield topic(REVOCATIONS_OF, link_id)
        if link := links.get(link_id):
            yield from (topic(SUSPENSIONS_OF, name) for name in (link.issuer, link.holder))
            signers.append(link.issuer)
    if "request_hash" in action:
        answers = (r.body for r in shown if r.kind == APPROVAL and r.body)
        signers += [
            it["by"] for it in answers if it["request"]["body_hash"] == action["request_hash"]
        ]
    yield from (topic(KEYS_OF, name) for name in signers)


def check_topics(
    maps: dict[int, Trie], shown: list[Record], links: dict[str, Link], size: int
) -> None:
    """Check 23: of each topic that matters, the records shown before a root are all that it has."""
    needed: dict[int, set[bytes]] = {root: set() for root in maps}
    roots = sorted(maps)

    def need(point: int, topics: Iterator[bytes] | list[bytes]) -> None:
        if earlier := bisect.bisect_left(roots, point):
            needed[roots[earlier - 1]].update(topics)

    policies: list[bytes] = []  # The topic of each version so far. The last is in force.
    for record in shown:
        body = record.body or {}
        if record.kind == POLICY:
            need(size, [key := topic(POLICIES_OF, body["policy_version"])])
            policies += [] if key in policies else [key]
        if (
            signer := body.get(SIGNERS.get(record.kind, ""))
        ) is not None and record.kind in SIGNERS:
            need(size, [topic(KEYS_OF, signer)])
        if record.kind in (GRANT, HANDOFF):
            need(size, [topic(REVOCATIONS_OF, body.get("grant_id", body.get("handoff_id")))])
        if record.kind == SUSPENSION:
            need(size, [topic(SUSPENSIONS_OF, body["name"])])
        if record.kind == ACTION:
            need(size, [LOG_TOPIC])
            need(record.position, [*topics_before(body, links, shown), *policies[-1:]])
    topics = Topics()
    for record in shown:
        topics.take(record)
        for key in sorted(needed.get(record.position, ())):
            node = maps[record.position]
            while len(node) == 3:
                node = node[1 + bit_of(key, node[0])]
            is_whole = node and (node[1] if node[0] == key else None) == topics.values.get(key)
            code = "revocation_omitted" if key[:1] >= SUSPENSIONS_OF else "trust_record_omitted"
            require(is_whole, code, "A record that bears on the bundle is left out.", 0)


def check_payloads(payloads: list[Any], actions: dict[int, Json], shown: list[Record]) -> None:
    """Each payload has the salted hash of its action, or of that action's first outcome."""
    shape = {"action_id": str, "part": {"args", "result"}, "salt": HEX_HASH, "json": UNICODE}
    try:
        check_shape(payloads, [shape])
    except ValueError as error:
        raise Damage("payload_malformed", f"A payload: {error}.") from None
    outcomes = [r.body for r in reversed(shown) if r.kind == OUTCOME and r.body]
    results = {outcome["action_index"]: outcome.get("result_hash") for outcome in outcomes}
    logged = {
        action["action_id"]: {"args": action["args_hash"], "result": results.get(index)}
        for index, action in actions.items()
    }
    for payload in payloads:
        digest = hmac.digest(bytes.fromhex(payload["salt"]), payload["json"].encode(), "sha256")
        expected = logged.get(payload["action_id"], {}).get(payload["part"])
        same = expected == "hmac-sha256:" + digest.hex()
        require(same, "payload_altered", "A payload does not have the hash that was logged.")


def check_names(names: list[Json], shown: list[Record]) -> None:
    """Each name and its salt give a pseudonym that a shown record has."""
    logged = set(re.findall(PSEUDONYM, json.dumps([record.body for record in shown])))
    for entry in names:
        digits = sha256(parse_base64(entry["salt"]) + entry["name"].encode())[:20].hex()
        require(f"pseudonym:{digits}" in logged, "name_altered", "A name gives no pseudonym here.")


def verify_bundle(path: Path, key: Key, note: bytes | None, report: Report) -> None:
    bundle = parse_bundle(path)
    checkpoint = parse_checkpoint(bundle["checkpoint"].encode())
    parts = bundle.get("maps", [])
    records = proven_records(bundle["records"], checkpoint, {it["index"] for it in parts})
    shown = [record for record in records if record.body is not None]
    report.records = len(shown)

    authority = Authority(records[0], key, report)  # Checks 7 to 9.
    for record in shown:
        authority.take(record)  # Check 13, and the verdicts.
    check_topics(proven_maps(parts, shown), shown, authority.links, checkpoint.size)
    check_bundle_signatures(bundle["earlier"], checkpoint, authority.keys)

    if note is not None:  # Checks 17 and 18.
        given = parse_given_checkpoint(note)
        accepted = given.accepted(authority.keys.log)
        require(accepted, "bad_checkpoint", "The log did not sign the given checkpoint.")
        same = (given.size, given.root) == (checkpoint.size, checkpoint.root)
        require(same, "checkpoint_mismatch", "The bundle is for another checkpoint.")

    actions = {r.position: r.body for r in shown if r.kind == ACTION and r.body}  # Checks 19 to 21.
    listed = actions and bundle["actions"] == list(actions)
    require(listed, "incomplete_bundle", "The list of actions is not that of those shown.")
    for index, action in actions.items():
        absent = set(links_above(action, authority.links)) - authority.links.keys()
        owned_up = absent <= set(bundle["unknown_links"])
        require(owned_up, "incomplete_bundle", "A link that the action needs is left out.", index)
        if absent:
            report.add("note", "absence_unproved", index, "Only the maker says a link is unknown.")
    for verdict in report.verdicts:
        if verdict["code"] == "stale_view":
            message = "Only the maker says that the host had no fresher view."
            report.add("note", "staleness_unproved", verdict["index"], message)
    sealed = [r.position for r in shown if r.kind != ANCHOR]
    authority.report_compromises(lambda doubted: any(index in doubted for index in sealed))
    check_payloads(bundle.get("payloads", []), actions, shown)
    check_names(bundle.get("names", []), shown)
    note_times_ahead(max(record.logged_at for record in records), report)
    if removed := bundle.get("removed"):
        report.add("note", "records_removed", 0, f"The maker's filter passed over {removed}.")
        how = "evicted" if removed["evicted"] and not removed["disposed"] else "disposed"
        if removed["unauthorized"]:
            message = "Some of those may be unauthorized."
            report.add("violation", f"{how}_violation", 0, message, span=(0, 0))


# 11. The command


def verify(path: Path, key: Key, note: bytes | None = None, every_seal: bool = False) -> Json:
    """Check a log's folder or a bundle's file, from the log's first key."""
    if not (path.is_file() or (path / "segments").is_dir()):
        raise NoEvidence(f"{path} is neither a log's folder nor a bundle's file")
    report = Report("log" if path.is_dir() else "bundle")
    try:
        if report.evidence == "log":
            verify_log(path, key, note, every_seal, report)
        else:
            verify_bundle(path, key, note, report)
    except Damage as damage:
        report.add("damage", damage.code, damage.index, str(damage))
        # What was judged up to here may rest on records that no valid signature covers.
        report.complete, report.verdicts = False, []
        report.actions = dict.fromkeys(report.actions, 0)
    return report.as_json()


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description="Check an Actum log or bundle without Actum.")
    parser.add_argument("path", type=Path, help="a log's folder or a bundle's file")
    parser.add_argument("--key", required=True, help="the log's first verifier key, or its file")
    parser.add_argument("--checkpoint", type=Path, help="a signed note from outside the log")
    parser.add_argument("--every-seal", action="store_true", help="not just each segment's last")
    parser.add_argument("--allow-acknowledged", action="store_true", help="fail only on the others")
    options = parser.parse_args(arguments)
    try:
        # Text mode undoes the byte order mark and the CRLF that an editor may have added.
        is_file = os.path.isfile(options.key)
        vkey = Path(options.key).read_text("utf-8-sig") if is_file else options.key
        key = parse_key(vkey.strip())
    except (OSError, ValueError) as error:
        parser.error(f"--key is neither a verifier key nor a file with one: {error}")
    try:
        note = options.checkpoint and options.checkpoint.read_text("utf-8-sig").encode()
        if note is not None:
            parse_checkpoint(note)
    except (OSError, ValueError) as error:
        parser.error(f"--checkpoint: {error}")
    try:
        result = verify(options.path, key, note, options.every_seal)
    except NoEvidence as error:
        parser.error(str(error))
    except OSError as error:
        parser.exit(5, f"{error}\n")
    except Exception:  # Python would exit 1, which here means damage.
        parser.exit(5, traceback.format_exc())
    print(json.dumps(result, indent=2))
    passes = result["ok"] or (options.allow_acknowledged and not result["unacknowledged"])
    return 1 if not result["intact"] else 0 if passes else 3


if __name__ == "__main__":
    sys.exit(main())
