"""evidence_ref: a reference that resolves to checked files in the case folder, each one pinned."""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, TypeAlias

import msgspec

from actum._base.documents import Document, Pin
from actum._base.files import StrPath
from actum.errors import Damaged, InvalidInput, NotFound
from actum.tribunal._documents import FIRST_RULES, LATEST_RULES
from actum.tribunal._duel import Outcome, parse_duel
from actum.tribunal._exhibits import (
    DENY_ALL,
    LET_THROUGH,
    Reading,
    let_through_in,
    read_diff,
    read_hook_log,
    read_lines,
    read_scenarios,
    validate_schema,
)
from actum.tribunal._invariants import parse_invariants
from actum.tribunal._limits import phrase
from actum.tribunal._matrix import parse_matrix
from actum.tribunal._precedents import is_id, is_named, parse_precedents

REPORTS = ("duel", "invariants", "matrix")
# Actum words these itself, so a replay holds their whole description against their bytes.
OWN_KINDS = ("record", "precedent", *REPORTS)
KINDS = ("file", "diff", "hook", "schema", "scenario", *OWN_KINDS)
_LATER_KINDS = ("matrix", "precedent")
_REPORT_MEMBERS = ({"spec_id", "results"}, {"spec_id", "pairs"}, {"checks", "failed", "verdict"})
_KIND_BY_NAME = {"duel.json": "duel", "invariants.json": "invariants"}
_KIND_BY_SUFFIX = {".diff": "diff", ".patch": "diff", ".feature": "scenario"}
_LINES = re.compile(r"(?P<path>.+?)(?::L?|#L)(?P<first>\d{1,9})(?:-L?(?P<last>\d{1,9}))?")


class Evidence(msgspec.Struct, frozen=True):
    """A piece of evidence, as `resolve_evidence` found it.

    `ok` is False when the check that it stands for failed, as with data that breaks its schema.
    `covers` names what it speaks of: required fields, hook events, scenarios or changed files.
    """

    ref: str
    kind: str
    pins: tuple[Pin, ...]
    summary: str
    ok: bool = True
    covers: tuple[str, ...] = ()
    details: dict[str, Any] = {}

    @property
    def outcome(self) -> Outcome:
        """PASS, FAIL or, for a report that left something open, DEFERRED."""
        deferred = self.kind in REPORTS and self.details.get("verdict") == "DEFERRED"
        return "FAIL" if not self.ok else "DEFERRED" if deferred else "PASS"


class Requirement(msgspec.Struct, frozen=True):
    """A kind of evidence that a case needs, and what one piece of that kind must cover."""

    kind: str
    covers: tuple[str, ...] = ()

    @classmethod
    def parse(cls, text: str) -> "Requirement":
        """Read `KIND` or `KIND:A,B`, such as `schema:tenant_id,expires_at`."""
        kind, _, names = text.partition(":")
        if kind.strip() not in KINDS:
            raise InvalidInput(f"unknown kind of evidence {kind!r}; use {', '.join(KINDS)}")
        return cls(kind.strip(), tuple(name.strip() for name in names.split(",") if name.strip()))

    def __str__(self) -> str:
        return f"{self.kind}:{','.join(self.covers)}".rstrip(":")

    def matches(self, evidence: Evidence) -> bool:
        """Whether the evidence is of the required kind, and covers what is required."""
        if evidence.kind != self.kind:
            return False
        if self.kind == "scenario":
            titles = [phrase(title) for title in evidence.covers]
            return all(any(phrase(name) in title for title in titles) for name in self.covers)
        return set(self.covers) <= set(evidence.covers)


def refutes(evidence: Evidence, needed: Requirement) -> bool:
    """Whether it lets a tool through of which every call must be denied, in whichever log."""
    tools = (it.removeprefix(DENY_ALL) for it in needed.covers if it.startswith(DENY_ALL))
    return needed.kind == "hook" and any(LET_THROUGH + it in evidence.covers for it in tools)


FileReader: TypeAlias = Callable[[str], Document]


class Setting(NamedTuple):
    """What a case adds to its folder: its log's key, its actions and its precedents."""

    rules: int = LATEST_RULES
    log: str | None = None
    record: Callable[[str], Evidence] | None = None
    precedents: Callable[[], Document] | None = None

    def knows(self, kind: str) -> bool:
        return kind in KINDS and (self.rules > FIRST_RULES or kind not in _LATER_KINDS)


def resolve_evidence(ref: str, folder: StrPath) -> Evidence:
    """Resolve a reference to files inside a folder, or raise InvalidInput."""
    return resolve(ref, partial(read_inside, folder=Path(folder)), Setting())


def resolve(ref: str, read: FileReader, setting: Setting) -> Evidence:
    ref = ref.strip()
    kind, target = _split(ref, setting)
    if kind == "record":
        if setting.record is None:
            raise InvalidInput(f"evidence_ref {ref!r}: a record needs its log; cite it in a case")
        return setting.record(target)
    try:
        if kind in REPORTS:
            documents = [read(target)]
            reading = _report(kind, documents[0], setting)
        elif kind == "precedent":
            file = setting.precedents() if setting.precedents else read("precedents.md")
            documents, reading = _precedent(target, file)
        elif kind == "hook":
            documents, reading = _hook(target, read, setting.rules)
        else:
            documents, reading = _READERS[kind](target, read)
    except InvalidInput as error:
        raise type(error)(f"evidence_ref {ref!r}: {error}") from None
    if kind == "file":
        kind, reading = _unmasked(documents[0], setting) or (kind, reading)
    pins = tuple(document.pin() for document in documents)
    covers = reading.covers
    if kind in ("file", "schema") and setting.rules > FIRST_RULES:
        covers += let_through_in(documents[-1])
    return Evidence(ref, kind, pins, reading.summary, reading.ok, covers, reading.details)


def _split(ref: str, setting: Setting) -> tuple[str, str]:
    """Return the kind that a reference states or implies, and what it names."""
    kind, colon, target = ref.partition(":")
    if colon and setting.knows(kind):
        return kind, target.strip()
    if is_id(ref) and setting.knows("precedent"):
        return "precedent", ref
    by_suffix = _KIND_BY_SUFFIX.get(PurePosixPath(ref.partition("#")[0]).suffix.lower(), "file")
    return _KIND_BY_NAME.get(PurePosixPath(ref).name, by_suffix), ref


def _unmasked(document: Document, setting: Setting) -> tuple[str, Reading] | None:
    """Keep a failed report from passing as a plain file, for being named or cited otherwise."""
    first = setting.rules == FIRST_RULES
    if b'"verdict"' not in (document.data if first else document.data.replace(b"\0", b"")):
        return None
    for kind in filter(setting.knows, reversed(REPORTS)):
        with suppress(InvalidInput):
            return kind, _report(kind, document, setting)
    try:
        members = None if first else document.json()
    except InvalidInput:
        members = None
    if not isinstance(members, dict):
        return None
    verdict = members.get("verdict")
    verdict = verdict.get("verdict") if isinstance(verdict, dict) else verdict
    if verdict in ("FAIL", "DENY"):
        return "file", Reading(f"its verdict is {verdict}", False, (document.name,))
    if any(names <= members.keys() for names in _REPORT_MEMBERS):
        return "file", Reading("a report that cannot be read as one", False, (document.name,))
    return None


def require_unchanged(pins: Iterable[Pin], folder: StrPath) -> None:
    """Raise Damaged, naming every pinned file that is gone or holds other bytes."""
    faults = []
    for pin in dict.fromkeys(pins):
        try:
            if read_inside(pin.path, Path(folder)).pin().blake3 != pin.blake3:
                faults.append(f"{pin.path} was changed after it was pinned")
        except NotFound:
            faults.append(f"{pin.path} is gone")
        except InvalidInput as error:
            faults.append(str(error))
    if faults:
        raise Damaged("; ".join(faults))


def read_inside(name: str, folder: Path) -> Document:
    """Read a regular file that lies within the folder once every link is followed."""
    relative = PurePosixPath(name.replace("\\", "/"))
    if not folder.is_dir():
        raise InvalidInput(f"{folder}: no such case folder")
    if relative.is_absolute():
        raise InvalidInput("an absolute path counts as outside the case folder; make it relative")
    try:
        root = folder.resolve()
        path = (root / relative).resolve()
        inside = path.is_relative_to(root)
        found = inside and path.is_file()
    except (OSError, ValueError, RuntimeError):
        inside, found = True, False
    if not inside:
        raise InvalidInput(f"{name} is outside the case folder")
    if not found:
        raise NotFound("no such file in the case folder; only files count, never chat text")
    plain = path.relative_to(root) if ".." in relative.parts else relative
    document = Document.read(path, plain.as_posix())
    if not document.data.strip():
        raise InvalidInput(f"{document.name} is empty")
    return document


_Resolved: TypeAlias = tuple[list[Document], Reading]


def _file(target: str, read: FileReader) -> _Resolved:
    if lines := _LINES.fullmatch(target):
        document, first = read(lines["path"]), int(lines["first"])
        return [document], read_lines(document, first, int(lines["last"] or first))
    document = read(target)
    return [document], Reading(f"{len(document.data):,} bytes", covers=(document.name,))


def _diff(target: str, read: FileReader) -> _Resolved:
    document = read(target)
    return [document], read_diff(document)


def _hook(target: str, read: FileReader, rules: int) -> _Resolved:
    path, _, event = target.partition("#")
    document = read(path)
    return [document], read_hook_log(document, event, denials=rules > FIRST_RULES)


def _precedent(name: str, document: Document) -> _Resolved:
    for precedent in parse_precedents(document):
        if is_named(precedent, name):
            summary = f"{precedent.case_id} was {precedent.verdict}"
            return [document], Reading(summary, covers=(precedent.case_id,))
    raise NotFound("no precedent has this id")


def _scenario(target: str, read: FileReader) -> _Resolved:
    path, _, name = target.partition("#")
    document = read(path)
    return [document], read_scenarios(document, name)


def _schema(target: str, read: FileReader) -> _Resolved:
    schema, _, data = target.partition("#")
    if not data:
        raise InvalidInput("name the data to validate, as in schema:SCHEMA.json#DATA.json")
    documents = [read(schema), read(data)]
    return documents, validate_schema(*documents)


def _report(kind: str, document: Document, setting: Setting) -> Reading:
    details: dict[str, Any] = {}
    if kind == "duel":
        duel = parse_duel(document)
        covers = [duel.spec_id] if duel.impl is None else [duel.spec_id, "impl"]
        verdict, finding = duel.verdict, f"{duel.passed} of {duel.total} cases pass"
    elif kind == "matrix":
        matrix = parse_matrix(document)
        covers, verdict, finding = [matrix.spec_id], matrix.verdict, matrix.finding
        details = {"tighten": matrix.tighten} if matrix.summary.diverging else {}
    else:
        report = parse_invariants(document, setting.rules)
        covers = ["auto"] if report.auto else []
        if report.log:
            is_own = setting.log in (None, report.log.key)
            covers += ["log", report.log.key] if is_own else [report.log.key]
        verdict, finding = report.verdict, report.reason or "every threshold holds"
    details["verdict"] = verdict
    return Reading(f"{verdict}: {finding}", verdict != "FAIL", tuple(covers), details)


_READERS: Mapping[str, Callable[[str, FileReader], _Resolved]] = {
    "file": _file,
    "diff": _diff,
    "scenario": _scenario,
    "schema": _schema,
}
