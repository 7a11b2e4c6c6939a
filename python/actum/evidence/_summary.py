"""What a verified log adds up to."""

from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cache, partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any, TypeVar, Unpack

import msgspec

from actum._base.note import Note
from actum._core import terms
from actum._engine.engine import Engine, records_of
from actum._engine.log import Filter, Log, StrPath, warn_of_removed
from actum._engine.results import Acknowledged, Finding, Removed, Source, TrustedCheckpoint
from actum._engine.rows import Progress
from actum._engine.unrecorded import gaps_among
from actum._engine.verified_log import VerifiedLog
from actum._verify.reading import verify_whole
from actum._verify.trusted import not_verified, read_trust
from actum.errors import InvalidInput
from actum.evidence._activity import Activity, Tally
from actum.evidence._selection import fixed, period_of
from actum.records import (
    Approval,
    Declaration,
    Disposal,
    Erasure,
    Eviction,
    Gap,
    Genesis,
    Grant,
    Hold,
    Policy,
    Record,
    Resume,
    Revocation,
    Suspension,
)

if TYPE_CHECKING:
    from actum._verify.trust import TrustLike

R = TypeVar("R", bound=Record)


class Approvals(msgspec.Struct, frozen=True, kw_only=True):
    """Of the actions, those that asked for an approval, and those that went ahead on one.

    The other counts are of those requests, whenever they were answered. `waiting` are open now.
    """

    requested: int
    spent: int
    waiting: int
    approved_by: dict[str, int]
    rejected_by: dict[str, int]


class OpenGrant(msgspec.Struct, frozen=True, kw_only=True):
    """A grant that had not ended, and how many of the actions cite it."""

    grant_id: str
    principal: str
    agent: str
    scope: str
    not_before: datetime
    expires_at: datetime | None
    suspended: bool
    actions: int


class Removal(msgspec.Struct, frozen=True, kw_only=True):
    """A disposal, an eviction, a restore or an erasure, and how many records it concerned."""

    index: int
    logged_at: datetime
    kind: str
    records: int
    unauthorized: int = 0


class Summary(Activity, frozen=True, kw_only=True):
    """The actions that meet `filter`, and the state of the log at `as_of`, the period's end.

    The fields from `records` on come from the verification, and are about the whole log.
    """

    origin: str
    deployer: str
    filter: dict[str, Any]
    as_of: datetime
    removed: Removed
    approvals: Approvals
    open_grants: list[OpenGrant]
    holds: list[Hold]
    removals: list[Removal]
    gaps: list[Gap]
    """Calls that ran unrecorded and might have met `filter`. They are in no other count."""
    records: int
    key: str | None
    key_source: Source | None
    checkpoint: TrustedCheckpoint | None
    unacknowledged: int
    acknowledgements: tuple[Acknowledged, ...]
    notes: list[Finding]


class _Action(msgspec.Struct, gc=False):
    """What is counted of an action. One whose body is gone has only an index."""

    index: int
    verdict: str = ""
    tool: str = ""
    timestamp: datetime = datetime.min
    delegation_chain: tuple[str, ...] = ()
    principal: str | None = None
    agent: str | None = None
    code: str | None = None
    reason: str | None = None
    facts: dict[str, Any] | None = None
    request_hash: str | None = None


def summarize(
    path: StrPath,
    *,
    key: str | None = None,
    checkpoint: Note | None = None,
    trust: "TrustLike | None" = None,
    progress: Progress | None = None,
    **conditions: Unpack[Filter],
) -> Summary:
    """Verify a log or an archive, and sum up the actions that meet the conditions.

    Damage raises Damaged.
    """
    if conditions.get("kind") is not None:
        raise InvalidInput("kind: a summary is of actions")
    chosen = fixed(conditions)
    report, log = verify_whole(
        path, key, checkpoint, read_trust(trust), finds_actions=False, progress=progress
    )
    if log is None:
        raise not_verified(report)
    with log:
        return _summary(log, chosen)


def _summary(log: VerifiedLog, chosen: Any) -> Summary:
    report, logged = log.report, Engine(log).as_logged(chosen)
    tally, uses, requests, spent = Tally(), Counter[str](), set[int](), 0
    for actions, declared in _pages(log, logged):
        tally.add(actions, declared)
        uses.update(it.delegation_chain[0] for it in actions if it.delegation_chain)
        denied = (it for it in actions if it.verdict == "denied")
        requests.update(it.index for it in denied if it.code == "approval_required")
        spent += sum(it.verdict != "denied" for it in actions if it.request_hash)
    now, (_, until) = datetime.now(UTC), period_of(chosen)
    history = _History(log, {name: chosen[name] for name in ("until", "end") if name in chosen})
    as_of = min(until or now, now)
    if chosen.get("end", log.size) < log.size:
        as_of = min(as_of, next(log.records(start=chosen["end"])).logged_at)
    return Summary(
        **msgspec.structs.asdict(tally.activity()),
        origin=log.origin,
        deployer=next(_History(log, {}).of(Genesis)).deployer,
        filter=chosen,
        as_of=as_of,
        removed=warn_of_removed(log.removed(kind="action", **chosen)),
        approvals=_approvals(log, requests, spent),
        open_grants=list(_open_grants(history, logged, as_of, uses)),
        holds=_holds(history),
        removals=sorted(_removals(history, chosen), key=lambda it: it.index),
        gaps=gaps_among(log, logged),
        records=report.records,
        key=report.key,
        key_source=report.key_source,
        checkpoint=report.checkpoint,
        unacknowledged=report.unacknowledged,
        acknowledgements=report.acknowledgements,
        notes=[it for it in report.findings if it.severity == "note"],
    )


class _History:
    """A log's records up to a time or an index."""

    def __init__(self, log: VerifiedLog, bounds: Any) -> None:
        self.log, self._bounds = log, bounds

    def of(self, kind: type[R], **more: Any) -> Iterator[R]:
        return records_of(self.log, kind, **self._bounds | more)


def _pages(log: VerifiedLog, chosen: Any) -> Iterator[tuple[list[_Action], Any]]:
    """The actions, with no page under two policies, and a way to look up a tool's facts."""
    start, end = chosen.get("start", 0), min(chosen.get("end", log.size), log.size)
    published = (it.index for it in _History(log, {}).of(Policy, start=start, end=end))
    decode = msgspec.json.Decoder(_Action).decode_lines
    for first, last in pairwise([start, *published, end]):
        declared = cache(partial(_declared, log, first + 1))
        conditions: Any = {**chosen, "kind": "action", "start": first, "end": last}
        for page in Engine(log).pages(conditions):
            yield [it for it in decode(page) if it.verdict], declared


def _declared(log: Log, index: int, tool: str) -> dict[str, Declaration]:
    found = Engine(log).run(terms.declared_facts, index, tool)
    return msgspec.json.decode(found, type=dict[str, Declaration])


def _approvals(log: VerifiedLog, requests: set[int], spent: int) -> Approvals:
    broken = _rule_breakers(log)
    answers = _History(log, {}).of(Approval) if requests else ()
    given = {(it.decision, it.by, it.request.index) for it in answers if it.index not in broken}
    given = {answer for answer in given if answer[2] in requests}
    approved, rejected = (
        Counter(sorted(by for decision, by, _ in given if decision == wanted)).most_common()
        for wanted in ("approved", "rejected")
    )
    return Approvals(
        requested=len(requests),
        spent=spent,
        waiting=sum(it.index in requests for it in Engine(log).requests(["open"], None))
        if requests
        else 0,
        approved_by=dict(approved),
        rejected_by=dict(rejected),
    )


def _rule_breakers(log: VerifiedLog) -> set[int]:
    """Statements that confer nothing. One that only lacks a pinned key's signature still does."""
    faults = (it for it in log.report.findings if it.severity == "violation" and not it.action_id)
    return {it.index for it in faults if it.code in _VOIDING}


_VOIDING = ("bad_signature", "signature_required", "duplicate_id", "wrong_log")


def _open_grants(
    history: _History, chosen: Any, as_of: datetime, uses: Counter[str]
) -> Iterator[OpenGrant]:
    revoked, broken = {it.target for it in history.of(Revocation)}, _rule_breakers(history.log)
    suspended = _suspended(history)
    for it in history.of(Grant, principal=chosen.get("principal"), agent=chosen.get("agent")):
        expired = it.expires_at is not None and it.expires_at <= as_of
        if not (expired or it.grant_id in revoked or it.index in broken):
            yield OpenGrant(
                grant_id=it.grant_id,
                principal=it.principal,
                agent=it.agent,
                scope=it.scope,
                not_before=it.not_before,
                expires_at=it.expires_at,
                suspended=bool(suspended & {it.principal, it.agent}),
                actions=uses[it.grant_id],
            )


def _suspended(history: _History) -> set[str]:
    index = 1 + max(
        (it.index for kind in (Suspension, Resume) for it in history.of(kind)), default=0
    )
    listed = Engine(history.log).revealed(Engine(history.log).run(terms.suspended, index))
    return {it["name"] for it in msgspec.json.decode(listed)}


def _holds(history: _History) -> list[Hold]:
    standing: list[Hold] = []
    for hold in history.of(Hold):
        if hold.event == "placed":
            standing.append(hold)
        else:
            standing = [it for it in standing if it.matter != hold.matter]
    return standing


def _removals(history: _History, chosen: Any) -> Iterator[Removal]:
    within = {name: chosen[name] for name in ("since", "start") if name in chosen}

    def removal(record: Record, kind: str, records: int, unauthorized: int = 0) -> Removal:
        place: Any = {"index": record.index, "logged_at": record.logged_at}
        return Removal(**place, kind=kind, records=records, unauthorized=unauthorized)

    for disposal in history.of(Disposal, **within):
        records = sum(disposal.actions.values()) + disposal.outcomes
        yield removal(disposal, "disposal", records, disposal.actions.get("unauthorized", 0))
    for eviction in history.of(Eviction, **within):
        if eviction.actions is None:
            yield removal(eviction, "restore", eviction.end - eviction.start)
        else:
            records = sum(eviction.actions.values()) + (eviction.outcomes or 0)
            yield removal(eviction, "eviction", records, eviction.actions.get("unauthorized", 0))
    for erasure in (it for it in history.of(Erasure, **within) if it.records or it.orphans):
        yield removal(erasure, "erasure", len(erasure.records))
