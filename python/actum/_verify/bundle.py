"""Reads and verifies a bundle."""

from codecs import BOM_UTF8
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from actum._base.files import read_file
from actum._base.note import Note, read_note
from actum._core import bundle as core
from actum._engine.log import Filter, StrPath, query_of
from actum._engine.names import PSEUDONYM, SALT_BYTES, NameEntry, reveal_json, reveal_lines
from actum._engine.results import Explanation, Finding, Report
from actum._verify.payloads import Payload, damage, verify_bundled
from actum._verify.trusted import (
    key_for,
    not_verified,
    pins_of,
    read_trust,
    with_anchors,
    with_findings,
)
from actum.errors import NotFound
from actum.records import AnyRecord, Unknown

if TYPE_CHECKING:
    from actum._verify.trust import TrustLike


class Bundle(msgspec.Struct, frozen=True, kw_only=True):
    """What a bundle holds. Unless `report.intact` is true, it has no actions and no records."""

    report: Report
    actions: list[Explanation]
    records: list[AnyRecord]
    """Every record shown but the actions."""
    checkpoint: str
    payloads: list[Payload] = []
    """Each matches the hash in its action or outcome."""
    names: dict[str, str] = {}
    """The name behind each pseudonym that it discloses. Its actions and records show those."""

    def explain(self, action_id: str) -> Explanation:
        """As `Log.explain`, for an action of the bundle. Raises `Damaged` unless it is intact."""
        if not self.report.intact:
            raise not_verified(self.report)
        for action in self.actions:
            if action.action_id == action_id:
                return action
        raise NotFound(f"the bundle holds no action {action_id}")


def open_bundle(
    path: StrPath,
    *,
    key: str | None = None,
    checkpoint: Note | None = None,
    trust: "TrustLike | None" = None,
) -> Bundle:
    """Verify a bundle as `actum.verify` does, and return what it shows too."""
    return read_bundle(load(path), key, checkpoint, trust)


def load(path: StrPath) -> bytes:
    return read_file(path, core.BYTES_MAX)


def read_bundle(
    content: bytes, key: str | None, checkpoint: Note | None, trust: "TrustLike | None"
) -> Bundle:
    return _verify(content, key, checkpoint, trust)[0]


def open_to_read(
    path: StrPath, key: str | None, checkpoint: Note | None, trust: "TrustLike | None", verify: bool
) -> tuple[Bundle, Callable[[Filter], bytes]]:
    """An intact bundle, and a way to list its records as JSON Lines.

    Unless the caller asks for more, it is verified against the key that it names itself.
    """
    content = load(path)
    if not verify and key is checkpoint is trust is None:
        key = _claimed_key(content)
    bundle, opened = _verify(content, key, checkpoint, trust)
    if not bundle.report.intact:
        raise not_verified(bundle.report)

    def lines(conditions: Filter) -> bytes:
        name = conditions.get("principal")
        pseudonym = next((it for it, known in bundle.names.items() if known == name), name)
        page = opened.lines(query_of({**conditions, "principal": pseudonym}))
        return reveal_lines(page, lambda it: bundle.names.get(it, it))

    return bundle, lines


class _Disclosing(msgspec.Struct):
    names: list[NameEntry] = []


def _entries(content: bytes) -> list[NameEntry]:
    """Where these are malformed, so is the bundle, and the core says so."""
    try:
        entries = msgspec.json.decode(content.removeprefix(BOM_UTF8), type=_Disclosing).names
    except (ValueError, RecursionError):
        return []
    return [entry for entry in entries if len(entry.salt) == SALT_BYTES]


def _altered_names(names: dict[str, str], bodies: Iterable[bytes]) -> list[Finding]:
    logged = {it for body in bodies for it in PSEUDONYM.findall(body.decode())} if names else set()
    words = "the name {} and its salt give no pseudonym that the bundle shows"
    return [
        damage("name_altered", 0, None, words.format(names[it])) for it in names.keys() - logged
    ]


def _verify(
    content: bytes, key: str | None, checkpoint: Note | None, trust: "TrustLike | None"
) -> tuple[Bundle, core.Opened]:
    trust, note = read_trust(trust), None if checkpoint is None else read_note(checkpoint)
    key, entries = key_for(key, trust, lambda: _claimed_key(content)), _entries(content)
    opened = core.Opened(content, key, note, pins_of(trust, entries))
    names = {entry.pseudonym: entry.name for entry in entries}

    def named(text: bytes) -> bytes:
        return reveal_json(text, lambda it: names.get(it, it)) if names else text

    report = replace(msgspec.json.decode(named(opened.report()), type=Report), evidence="bundle")
    actions = msgspec.json.decode(named(opened.explanations()), type=list[Explanation])
    shown = opened.records()
    if trust and report.intact and report.checkpoint:
        anchors: list[Any] = [(index, body) for index, kind, _, body in shown if kind == "anchor"]
        anchors += _cosigned([opened.checkpoint(), *([note.decode()] if note else [])])
        report = with_anchors(
            report,
            trust,
            anchors,
            keys=opened.log_keys(),
            size=report.checkpoint.size,
            root_at=opened.root_at,
            actions={action.action_id: action.index for action in actions},
        )
    payloads, altered = verify_bundled(opened.payloads() if report.intact else b"[]", actions)
    altered += _altered_names(names if report.intact else {}, (body for *_, body in shown))
    if altered:
        report = with_findings(report, altered)
    bundle = Bundle(report=report, actions=[], records=[], checkpoint=opened.checkpoint())
    if report.intact:
        records = [
            _record(at, kind, time, named(body))
            for at, kind, time, body in shown
            if kind != "action"
        ]
        bundle = replace(bundle, actions=actions, records=records, payloads=payloads, names=names)
    return bundle, opened


def _cosigned(notes: Iterable[str]) -> list[tuple[None, bytes]]:
    """No record under a checkpoint can hold its cosignatures, so they come with the note itself."""
    signed_twice = (note for note in notes if note.count("\n\u2014 ") > 1)
    return [(None, msgspec.json.encode({"checkpoint": note})) for note in signed_twice]


def _claimed_key(content: bytes) -> str | None:
    return next(iter(core.Opened(content, None, None, []).log_keys()), None)


def _record(index: int, kind: str, logged_at: str, body: bytes) -> AnyRecord:
    place = {"index": index, "kind": kind, "logged_at": logged_at}
    try:
        record: AnyRecord = msgspec.convert(msgspec.json.decode(body) | place, AnyRecord)
    except msgspec.ValidationError:
        # The core holds to a shape only the kinds that bear on verdicts.
        return msgspec.convert(place | {"kind": "unknown"}, Unknown)
    return record
