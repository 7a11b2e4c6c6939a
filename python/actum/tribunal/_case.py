"""A case: a folder of evidence, and the signed records in a log that settle it."""

import secrets
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import msgspec

from actum import retention
from actum._base.documents import Document, convert, digest
from actum._base.files import StrPath
from actum._engine.engine import Engine
from actum._engine.log import Log
from actum.errors import Damaged, Denied, InvalidInput, StorageError
from actum.tribunal._actions import prove_action, read_action
from actum.tribunal._charter import (
    Charter,
    governing_files,
    read_charter,
    require_separate_keys,
    wording_of,
)
from actum.tribunal._dispute import Choice
from actum.tribunal._docket import EXHIBITS, Docket, bodies_in, proceedings_in
from actum.tribunal._documents import LATEST_RULES, write_bytes
from actum.tribunal._entries import (
    Claim,
    Closed,
    Entry,
    Governing,
    Judged,
    Opened,
    PublicKey,
    Resumed,
    Statement,
    Submitted,
    Voted,
    parse_entry,
    parse_public_key,
    sign,
)
from actum.tribunal._evidence import (
    OWN_KINDS,
    REPORTS,
    Evidence,
    Requirement,
    read_inside,
    require_unchanged,
    resolve,
)
from actum.tribunal._grounds import require_about_this_case, require_grounds
from actum.tribunal._judgment import judgment_files, reports_of
from actum.tribunal._precedents import match_precedents, parse_precedents
from actum.tribunal._proceedings import Proceedings, require_coordinator
from actum.tribunal._replay import rehear, require_sound_evidence
from actum.tribunal._reports import find_sources, is_inside
from actum.tribunal._scrutiny import require_citable
from actum.tribunal._verdict import DecisionTrace
from actum.tribunal._vetoes import earlier_vetoes

if TYPE_CHECKING:
    from actum.keys import Signer

ATTEMPTS_MAX = 16


def open_case(
    folder: StrPath,
    log: Log,
    subject: str,
    *,
    coordinator: "Signer",
    implementer: PublicKey,
    verifier: PublicKey,
    safety: PublicKey,
    require: str | Iterable[str] = (),
    topics: str | Iterable[str] = (),
    charter: StrPath | None = None,
    precedents: StrPath | None = None,
) -> "Case":
    """Fix the roles, the charter, the required evidence and the precedents of a new case.

    `charter` and `precedents` default to the folder's charter.yaml and precedents.md.
    """
    docket = Docket(folder)
    if docket.exists():
        raise InvalidInput(f"{folder} already holds a case; a new one needs its own folder")
    if not subject.strip():
        raise InvalidInput("say what the dispute is about")
    given = {"implementer": implementer, "verifier": verifier, "safety": safety}
    keys = {role: parse_public_key(key, role) for role, key in given.items()}
    keys["coordinator"] = coordinator.public_key()
    require_separate_keys({role: key.hex() for role, key in keys.items()})

    def usual(name: str) -> StrPath | None:
        return docket.folder / name if (docket.folder / name).exists() else None

    charter, precedents = charter or usual("charter.yaml"), precedents or usual("precedents.md")
    rules = read_charter(charter) if charter else Charter()
    about = tuple(dict.fromkeys([*_several(topics), subject]))
    required = tuple(map(Requirement.parse, _several(require)))
    file = Document.read(precedents) if precedents else None
    known = parse_precedents(file) if file else []
    terms = Opened(
        subject=subject,
        keys=keys,
        weights={role: repr(weight) for role, weight in rules.weights.items()},
        quorum=rules.quorum,
        round_limit=rules.round_limit,
        must_vote=rules.must_vote,
        must_approve=rules.must_approve,
        checked_evidence=rules.checked_evidence,
        required=required,
        topics=about,
        precedents=tuple(match_precedents(known, about))[::-1],
        precedents_file=_keep_copy(docket, file.data).pin() if file and known else None,
        governing=_keep_governing(docket),
    )
    claim = Claim(
        version=LATEST_RULES,
        log=log.verifier_key,
        case_id=f"case_{secrets.token_hex(10)}",
        round=1,
        role="coordinator",
        statement=terms,
    )
    docket.note_log(log)
    docket.write([_send(log, claim, coordinator, terms.keys["coordinator"])], log)
    # An action that the case is about must not be disposed of before anyone cites it.
    case = Case(folder, log)
    for needed in terms.required:
        if needed.kind == "record":
            case._hold(needed.covers)
    return case


class Case:
    """An opened case. Each step is signed with a role's key, and is durable when it returns."""

    def __init__(self, folder: StrPath, log: Log) -> None:
        self._docket, self._log = Docket(folder), log
        self.id = self._load().case_id

    @property
    def closed(self) -> bool:
        return self._load().closed

    def submit(self, key: "Signer", evidence_ref: str | Iterable[str], argument: str = "") -> int:
        """Put evidence on record. Returns the index of the submission's record."""
        refs = _several(evidence_ref)
        return self._enter(
            key, lambda now: Submitted(argument=argument, evidence=self._gather(now, refs))
        )

    def vote(
        self,
        key: "Signer",
        choice: Choice,
        evidence_ref: str | Iterable[str] = (),
        reason: str = "",
        *,
        critical_risk: bool = False,
    ) -> int:
        """Vote, putting what the vote cites on record too. Returns the index of its record."""
        refs = _several(evidence_ref)
        critical_risk = convert(critical_risk, bool, "critical_risk")

        def state(now: Proceedings) -> Voted:
            evidence = self._gather(now, refs)
            return Voted(
                choice=choice, critical_risk=critical_risk, reason=reason, evidence=evidence
            )

        return self._enter(key, state)

    def status(self) -> DecisionTrace:
        """Derive the verdict as the case stands, without signing or writing anything."""
        now = self._load()
        if now.judgment is None:
            return self._derive(now)
        judged, rules = now.judgment
        return now.decide(self._docket.exhibit, rules, judged.vetoes, judged.sources)

    def judge(self, key: "Signer") -> DecisionTrace:
        """Sign the verdict, and write judgment.md and its trace.

        If nothing has happened since the last judgment, its files are written again.
        """

        def state(now: Proceedings) -> Judged | None:
            require_coordinator(now.role_of(key.public_key()))
            require_sound_evidence(now, self._docket)
            if now.judgment is not None:
                return None
            rehear(now.entries, self._docket)
            trace = self._derive(now)
            require_grounds(now, trace, self._docket, self._log)
            judgment, traced = (file.pin() for file in judgment_files(trace))
            return Judged(
                verdict=trace.verdict.verdict,
                judgment=judgment,
                trace=traced,
                governing=_keep_governing(self._docket),
                vetoes=trace.facts.vetoes,
                sources=trace.facts.sources,
            )

        self._enter(key, state)
        _, trace = rehear(self._load().entries, self._docket)
        assert trace is not None
        for file in judgment_files(trace):
            write_bytes(self._docket.folder / file.name, file.data)
        return trace

    def new_round(self, key: "Signer") -> int:
        """Begin a new round, and return its number. A governing file must have changed."""

        def state(now: Proceedings) -> Resumed:
            lapsed = []
            for item in now.evidence.values():
                try:
                    require_unchanged(item.pins, self._docket.folder)
                except Damaged:
                    lapsed.append(item.ref)
            return Resumed(governing=_keep_governing(self._docket), lapsed=tuple(lapsed))

        self._enter(key, state)
        return self._load().round

    def close(self, key: "Signer", reason: str = "") -> None:
        """Let the last judgment stand, and release the legal hold."""
        require_coordinator(self._load().role_of(key.public_key()))
        self._enter(key, lambda now: None if now.closed else Closed(reason=reason))

    def _derive(self, now: Proceedings) -> DecisionTrace:
        """Derive a new verdict, with what the rest of the log and the folder show now."""
        read = self._docket.exhibit
        found = find_sources(reports_of(now.decide(read).facts), self._docket.folder)
        sources = tuple(pin for pin in found if is_inside(pin, self._docket.folder))
        return now.decide(read, LATEST_RULES, earlier_vetoes(now, bodies_in(self._log)), sources)

    def _load(self) -> Proceedings:
        copied = [entry for entry, _ in self._docket.read()]
        now = proceedings_in(self._log, copied[0])
        for entry in copied:
            if entry not in now.entries:
                raise Damaged(f"record {entry.index} of the docket is not the log's")
        return now

    def _enter(self, key: "Signer", state: Callable[[Proceedings], Statement | None]) -> int:
        """Sign what `state` makes of the case, and again if another role's entry came between."""
        for _ in range(ATTEMPTS_MAX):
            now = self._load()
            role, statement, entry = now.role_of(key.public_key()), state(now), now.entries[-1]
            if statement is not None:
                now.require_allowed(role, statement)
                if isinstance(statement, Submitted | Voted):
                    cited = (it.ref for it in statement.evidence if it.ref.startswith("record:"))
                    self._hold(ref.removeprefix("record:") for ref in cited)
                claim = msgspec.structs.replace(
                    entry.claim,
                    version=LATEST_RULES,
                    round=now.round,
                    role=role,
                    previous=entry.digest,
                    statement=statement,
                )
                entry = _send(self._log, claim, key, now.terms.keys[role])
                now = self._load()
            if now.closed and any(hold.matter == self.id for hold in retention.holds(self._log)):
                retention.release_hold(self._log, self.id, by="tribunal", reason="the case closed")
            if entry in now.entries:
                self._docket.write(now.entries, self._log)
                return entry.index
        raise StorageError(f"other entries kept coming first in {self.id}; try again")

    def _hold(self, names: Iterable[str]) -> None:
        """Hold the actions with these ids. A name may also be a verdict, or an id yet to come."""
        indexes = []
        for name in names:
            with suppress(InvalidInput):
                indexes.append(Engine(self._log).action_index(name))
        unheld = [i for i in indexes if self.id not in retention.matters_holding(self._log, i)]
        if unheld:
            ranges = [range(index, index + 1) for index in unheld]
            why = "cited in an open case"
            retention.place_hold(self._log, self.id, ranges=ranges, by="tribunal", reason=why)

    def _gather(self, now: Proceedings, refs: Iterable[str]) -> tuple[Evidence, ...]:
        """Resolve references, and keep a copy of each file that they pin."""

        def record(action_id: str) -> Evidence:
            if known := now.evidence.get(f"record:{action_id}"):
                return known
            bundle = _keep_copy(self._docket, prove_action(self._log, action_id))
            return read_action(action_id, bundle, now.log)

        if now.closed:
            raise Denied(f"{self.id} is closed; anything more needs a new case", "case_closed")
        gathered, read = {}, partial(read_inside, folder=self._docket.folder)
        setting = now.setting(self._docket.exhibit)._replace(record=record)
        for ref in refs:
            item = resolve(ref, read, setting)
            if item.kind not in ("record", "precedent"):
                self._keep_files(item)
            if item.kind not in OWN_KINDS:
                item = msgspec.structs.replace(item, details={})
            elif item.kind in REPORTS and item.ref not in now.evidence and item.outcome == "PASS":
                require_about_this_case(now, item, self._docket, self._log)
            known = now.evidence.get(item.ref)
            gathered[item.ref] = known if known and known.pins == item.pins else item
        return tuple(gathered.values())

    def _keep_files(self, item: Evidence) -> None:
        for pin in item.pins:
            require_citable(pin.path)
            document = read_inside(pin.path, self._docket.folder)
            if document.pin() != pin:
                raise InvalidInput(f"{pin.path} is still being written; cite a copy")
            self._docket.keep(document)


def _several(given: str | Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def _keep_copy(docket: Docket, data: bytes) -> Document:
    """Keep bytes that are no file of the folder. They go by the name of their copy."""
    copy = Document(f"{EXHIBITS}/{digest(data)}", data)
    docket.keep(copy)
    return copy


def _keep_governing(docket: Docket) -> Governing:
    files = governing_files(docket.folder)
    for file in files:
        docket.keep(file)
    return Governing(tuple(file.pin() for file in files), wording_of(files))


def _send(log: Log, claim: Claim, signer: "Signer", public: bytes) -> Entry:
    body = sign(claim, signer)
    try:
        entry = parse_entry(0, body)
    except Damaged as error:
        raise InvalidInput(str(error).removeprefix("record 0: ")) from None
    if not entry.is_signed_by(public):
        raise InvalidInput(f"the signer of {claim.role} gave a signature that is not its key's")
    index = Engine(log).write("tribunal", **msgspec.json.decode(body))
    return msgspec.structs.replace(entry, index=index)
