"""The routes that read the log. Each shows a caller only what its credential may see."""

from collections.abc import Callable
from typing import Annotated, TypeVar, cast
from urllib.parse import quote

import msgspec
from msgspec.structs import replace
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from actum._base.notices import warnings_to
from actum._engine.engine import Engine
from actum._engine.log import Filter, Log
from actum._engine.receipt import Proof
from actum._engine.remote import wire
from actum._engine.remote.pages import WARNING_HEADER
from actum._engine.results import Explanation, Removed
from actum._recorder.access import Access, may_read, require_role
from actum._recorder.credentials import Credential
from actum._recorder.follower import Follower
from actum._recorder.http import Endpoint, as_json, parse_query, protocol_version
from actum.errors import Denied, InvalidInput, NotFound
from actum.records import Gap, Record, Verdict

T = TypeVar("T")

PAGE_BYTES_TARGET = 1 << 20
WARNING_CHARACTERS_MAX = 256

Index = Annotated[int, msgspec.Meta(ge=0, le=2**53)]


class RecordsQuery(msgspec.Struct, forbid_unknown_fields=True):
    start: Index | None = None
    end: Index | None = None
    since: str | None = None
    until: str | None = None
    kind: str | None = None
    principal: str | None = None
    agent: str | None = None
    grant: str | None = None
    """Any link of the chain."""
    trace_id: str | None = None
    tool: str | None = None
    verdict: Verdict | None = None
    facts: str | None = None
    """A JSON object of facts and the values that they must have."""

    def conditions(self) -> Filter:
        try:
            facts = self.facts and msgspec.json.decode(self.facts, type=dict[str, object])
        except msgspec.DecodeError as error:
            raise InvalidInput(f"facts: {error}") from None
        given = {name: getattr(self, name) for name in RecordsQuery.__struct_fields__}
        return cast(Filter, given | {"facts": facts or None})


class HolderQuery(msgspec.Struct, forbid_unknown_fields=True):
    link: str | None = None


class ExplainQuery(msgspec.Struct, forbid_unknown_fields=True):
    action_id: str


class ProofQuery(msgspec.Struct, forbid_unknown_fields=True):
    index: Index


class ConsistencyQuery(msgspec.Struct, forbid_unknown_fields=True):
    old_size: Index
    new_size: Index


class _Whose(msgspec.Struct, gc=False):
    principal: str | None = None
    agent: str | None = None
    delegation_chain: tuple[str, ...] = ()


_decode_whose = msgspec.json.Decoder(_Whose).decode


class _Kind(msgspec.Struct, gc=False):
    kind: str


_decode_kind = msgspec.json.Decoder(_Kind).decode
_FIRST_KINDS = frozenset(
    [
        "action",
        "anchor",
        "bound",
        "clock",
        "disposal",
        "disposed",
        "erasure",
        "eviction",
        "genesis",
        "grant",
        "handoff",
        "hold",
        "import",
        "key",
        "outcome",
        "policy",
        "recovery",
        "retention",
        "revocation",
        "sync",
        "tribunal",
        "unknown",
    ]
)


def _as_first_release_knows(line: bytes) -> bytes:
    """Its client fails a whole page for one kind of record that it has not heard of."""
    if _decode_kind(line).kind in _FIRST_KINDS:
        return line
    record = msgspec.json.decode(line)
    shared = {name: record[name] for name in Record.__struct_fields__ if name in record}
    return msgspec.json.encode({"kind": "unknown", **shared}) + b"\n"


async def with_warning(read: Callable[[], T], credential: Credential) -> tuple[T, dict[str, str]]:
    """What is read, and a header with any warning. That may tell whom the log knows by name."""
    said: list[str] = []
    with warnings_to(said.append):
        found = await run_in_threadpool(read)
    is_told = said and credential.role in wire.READERS
    return found, {WARNING_HEADER: quote(said[0][:WARNING_CHARACTERS_MAX])} if is_told else {}


def explanation_for(log: Log, credential: Credential, action_id: str) -> Explanation:
    try:
        told = log.explain(action_id)
        if may_read(credential, told.principal, told.agent, [link.id for link in told.chain]):
            return told
    except NotFound:
        if credential.role in wire.READERS:
            raise
    raise NotFound(f"the log holds no action {action_id} of this credential's")


def removed_for(log: Log, credential: Credential, conditions: Filter) -> Removed:
    removed = log.removed(**conditions)
    # Verdicts of other people's actions are for those who may read the whole log.
    return removed if credential.role in wire.READERS else replace(removed, unauthorized=0)


class Reading:
    def __init__(self, log: Log, access: Access, follower: Follower | None) -> None:
        self._log, self._access, self._follower = log, access, follower

    def endpoints(self) -> list[Endpoint]:
        return [
            Endpoint("GET", "/v1/session", self.session, wire.Session),
            Endpoint("GET", "/v1/holder", self.holder, wire.Holder, query=HolderQuery),
            Endpoint("GET", "/v1/records", self.records, wire.JSON_LINES, query=RecordsQuery),
            Endpoint("GET", "/v1/removed", self.removed, Removed, query=RecordsQuery),
            Endpoint("GET", "/v1/explain", self.explain, Explanation, query=ExplainQuery),
            Endpoint("GET", "/v1/proof", self.proof, Proof, query=ProofQuery),
            Endpoint(
                "GET", "/v1/consistency", self.consistency, list[bytes], query=ConsistencyQuery
            ),
            Endpoint("POST", "/v1/checkpoint", self.sign_checkpoint, "text/plain"),
        ]

    async def session(self, request: Request, credential: Credential) -> Response:
        """The log, and what the caller's credential is bound to."""
        log = self._log
        keys, size = await run_in_threadpool(lambda: (log.verifier_keys, log.size))
        bound = credential.role, list(credential.names), credential.link
        known = wire.PROTOCOL, log.authority_domain, Engine(log).has_pseudonyms
        session = wire.Session(log.origin, keys, size, Engine(log).observes, *bound, *known)
        session.payloads = bool((writer := Engine(log).payloads) and writer.keeps)
        return as_json(session)

    async def holder(self, request: Request, credential: Credential) -> Response:
        """The chain to a link that the caller holds; by default its own, or its one grant."""
        link = parse_query(request, HolderQuery).link
        try:
            return as_json(await run_in_threadpool(self._held, credential, link))
        except (Denied, NotFound):
            if self._follower is None:
                raise
        # The link may have been made on another host a moment ago.
        await self._follower.next_round()
        return as_json(await run_in_threadpool(self._held, credential, link))

    def _held(self, credential: Credential, link: str | None) -> wire.Holder:
        link = self._access.default_link(credential) if link is None else link
        return self._access.held(credential, link)

    async def records(self, request: Request, credential: Credential) -> Response:
        """A page of records. Go on after its last index, up to Actum-End, until one is empty."""
        query = parse_query(request, RecordsQuery)
        if credential.role not in wire.READERS:
            require_role(credential, "read records", "agent", "principal")
            if query.kind not in (None, "action", "gap"):
                require_role(credential, "read records but its own actions and gaps", *wire.READERS)
            query.kind = query.kind or "action"
            if len(credential.names) == 1 and getattr(query, credential.role) is None:
                setattr(query, credential.role, credential.names[0])
        page, headers = await with_warning(lambda: self._page(query, credential), credential)
        if protocol_version(request) == 1:
            page = b"".join(map(_as_first_release_knows, page.splitlines(keepends=True)))
        return Response(page, 200, {"Actum-End": str(query.end), **headers}, wire.JSON_LINES)

    def _page(self, query: RecordsQuery, credential: Credential) -> bytes:
        size = self._log.size
        query.end = size if query.end is None else min(query.end, size)
        pages = Engine(self._log).pages(query.conditions())
        page = bytearray()
        while len(page) < PAGE_BYTES_TARGET and (lines := next(pages, None)):
            if credential.role in wire.READERS:
                page += lines
                continue
            for line in lines.splitlines(keepends=True):
                whose = self._whose_gap(line) if query.kind == "gap" else _decode_whose(line)
                if may_read(credential, whose.principal, whose.agent, whose.delegation_chain):
                    page += line
        return bytes(page)

    def _whose_gap(self, line: bytes) -> _Whose:
        holder = self._access.holder(msgspec.json.decode(line, type=Gap).link)
        grant = self._access.grant(holder.chain[0])
        return _Whose(grant.principal if grant else None, holder.agent, tuple(holder.chain))

    async def removed(self, request: Request, credential: Credential) -> Response:
        """How many records in a filter's range were disposed of or evicted, whoever's they were."""
        if credential.role not in wire.READERS:
            require_role(credential, "read records", "agent", "principal")
        conditions = parse_query(request, RecordsQuery).conditions()
        return as_json(await run_in_threadpool(removed_for, self._log, credential, conditions))

    async def explain(self, request: Request, credential: Credential) -> Response:
        """Who authorized an action, through which links, and whether that held at the time."""
        action_id = parse_query(request, ExplainQuery).action_id
        return as_json(await run_in_threadpool(explanation_for, self._log, credential, action_id))

    async def proof(self, request: Request, credential: Credential) -> Response:
        """The proof that a record was sealed."""
        require_role(credential, "ask for proofs of records", *wire.READERS)
        index = parse_query(request, ProofQuery).index
        return as_json(await run_in_threadpool(self._log.prove, index))

    async def consistency(self, request: Request, credential: Credential) -> Response:
        """The RFC 6962 proof that the log grew from one size to the other by appends alone."""
        sizes = msgspec.structs.astuple(parse_query(request, ConsistencyQuery))
        return as_json(await run_in_threadpool(self._log.prove_consistency, *sizes))

    async def sign_checkpoint(self, request: Request, credential: Credential) -> Response:
        """Sign and pin the log as it stands, and return the signed note."""
        return Response(await run_in_threadpool(self._log.checkpoint), media_type="text/plain")
