"""A log that is reached through its recorder."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import IO, Any, Self, TypeVar, Unpack

import msgspec

from actum._base.http import Response
from actum._core import Answer, Request, new_id
from actum._core.fleet import check_key
from actum._engine.channel import Asking, batched, in_thread
from actum._engine.controls import Controls
from actum._engine.keys.ring import Submitted
from actum._engine.keys.signer import Signer
from actum._engine.keys.statement import Statement
from actum._engine.log import Filter, StrPath, passes_over_removed, warn_of_removed
from actum._engine.names import NameEntry
from actum._engine.pages import records_in
from actum._engine.receipt import Proof
from actum._engine.remote import wire
from actum._engine.remote.agent import RemoteAgent
from actum._engine.remote.channel import RecorderChannel
from actum._engine.remote.gaps import ONE_TRY_SECONDS, Gaps, folder_name
from actum._engine.remote.outage import FailOpenAgent, Outage
from actum._engine.remote.pages import heeded, parameters_of, read_pages
from actum._engine.remote.token import Token, secret_hash
from actum._engine.remote.transport import Transport, Upload
from actum._engine.requests import (
    LinkTerms,
    Scope,
    When,
    fields,
    grant_fields,
)
from actum._engine.results import (
    Appended,
    ApprovalRequest,
    Explanation,
    LivePage,
    Removed,
    RequestState,
    Suspended,
)
from actum._engine.rows import TableRows, rows_of, warn_of_repeat
from actum.errors import Damaged, InvalidInput, StorageError
from actum.records import Action, AnyRecord

T = TypeVar("T")


def connect(
    url: str | Sequence[str],
    token: str | None = None,
    *,
    key: str | Sequence[str] | None = None,
    ca: StrPath | None = None,
    timeout: float = 10.0,
    defer_outcomes: bool = False,
    fail_open: bool = False,
) -> "Connection":
    """Connect to a recorder at `http://HOST:PORT`, `https://HOST:PORT` or `unix:PATH`.

    Recorders that share a journal are given as a list, or as one string with commas. `token`
    defaults to `ACTUM_TOKEN`. Receipts are checked against `key`, or else against the keys that the
    token carries, and any later keys that those have signed. `ca` is a PEM file of authorities to
    trust in place of the system's. A call is retried for `timeout` seconds and then raises
    `StorageError`. With `defer_outcomes`, `finish` returns at once and its outcome is sent with the
    next batch. With `fail_open`, tools run while a recorder that only observes is away, and the log
    is told of the gap afterwards. It changes nothing under a recorder that enforces.
    """
    text = os.environ.get("ACTUM_TOKEN") if token is None else token
    if not text:
        raise InvalidInput("a recorder needs a credential: give token=, or set ACTUM_TOKEN")
    if not timeout > 0:
        raise InvalidInput(f"timeout: it must be above 0 seconds, not {timeout}")
    parsed = Token.parse(text, has_key=key is not None)
    if key is not None:
        keys = [key] if isinstance(key, str) else key
        if not keys:
            raise InvalidInput("key: the list is empty")
        parsed = Token([one.strip() for one in keys], parsed.secret)
    # A malformed key is refused before any record depends on it.
    for pinned in parsed.keys:
        check_key(pinned)
    ca_file = None if ca is None else os.fspath(ca)
    one_try = Transport(url, parsed.secret, ONE_TRY_SECONDS, ca_file) if fail_open else None
    transport = Transport(url, parsed.secret, timeout, ca_file)
    return Connection(transport, parsed, defer_outcomes, one_try)


class Connection(Controls):
    """A connection to a recorder, which is used like a `Log`. Threads may share one."""

    _channel: RecorderChannel

    def __init__(
        self,
        transport: Transport,
        token: Token,
        defers: bool = False,
        one_try: Transport | None = None,
    ) -> None:
        """Use `connect`."""
        self._transport = transport
        self._token = token
        self._outage: Outage | None = None
        self._agent_type = RemoteAgent if one_try is None else FailOpenAgent
        try:
            greeting = transport.get("/v1/session")
            self._session = session = self._parse(greeting, wire.Session)
            if not set(session.keys) & set(token.keys):
                raise Damaged(f"the recorder at {self.url} does not serve the pinned key's log")
            self._channel = RecorderChannel(transport, token.keys, session.protocol, defers)
            self._channel.hear(greeting)
            if session.payloads:
                self._channel.send_payloads()
            if one_try is not None:
                self._outage = Outage(one_try, self._channel, Gaps(self._gaps_name))
        except BaseException:
            transport.close()
            raise

    @property
    def _gaps_name(self) -> str:
        session = self._session
        return folder_name(session.keys[0], session.role, session.names, session.link)

    def _parse(self, response: Response, kind: type[T]) -> T:
        try:
            return msgspec.json.decode(response.body, type=kind)
        except ValueError as error:
            message = f"{self.url} does not answer as a recorder does: {error}"
            raise StorageError(message) from None

    def close(self) -> None:
        """Send the deferred outcomes, and close the connections to the recorder."""
        self._channel.settle()
        if self._outage:
            self._outage.close()
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Connection({self.url!r}, origin={self.origin!r}, role={self.role!r})"

    @property
    def url(self) -> str:
        return self._transport.url

    @property
    def origin(self) -> str:
        return self._session.origin

    @property
    def verifier_key(self) -> str:
        """The first of the pinned keys."""
        return self._token.keys[0]

    @property
    def authority_domain(self) -> str:
        """The name that statements are signed for."""
        return self._session.authority_domain or self.origin

    @property
    def role(self) -> wire.Role:
        return self._session.role

    @property
    def size(self) -> int:
        """The number of records, of every kind."""
        return self._parse(self._transport.get("/v1/session"), wire.Session).size

    def agent(self, link_id: str | None = None) -> RemoteAgent:
        """Return the agent that holds a grant or hand-off.

        Without an id, that is the link to which the token is tied, or else the only unrevoked
        grant to the token's agent.
        """
        holder = self._parse(self._transport.get("/v1/holder", link=link_id), wire.Holder)
        own = self.role == "agent"
        return self._agent_type(self, self._token, holder.agent, holder.chain, own_token=own)

    def grant(
        self,
        principal: str,
        agent: str,
        scope: Scope,
        *,
        not_before: When | None = None,
        expires_at: When | None = None,
        max_depth: int | None = None,
        grant_id: str | None = None,
        signer: Signer | None = None,
        observe: bool = False,
        **terms: Unpack[LinkTerms],
    ) -> RemoteAgent:
        """As `Log.grant`. The agent gets a credential that is good for this grant alone."""
        given: dict[str, Any] = {"not_before": not_before, "expires_at": expires_at, **terms}
        given |= {"max_depth": max_depth, "grant_id": grant_id, "observe": observe}
        asked, digest, grantee = self._draft_grant(principal, agent, scope, **given)
        if signer is None:
            return grantee(self._channel.send(Request.grant(**asked, credential_hash=digest)))
        query = {"credential_hash": digest, "observe": observe or None}
        return grantee(self._channel.submit(bytes(self._signed_grant(signer, asked)), query))

    def _ask_to_grant(
        self, *args: Any, signer: Signer | None = None, **options: Any
    ) -> Asking[RemoteAgent] | None:
        # A pseudonym is asked of the recorder, which must not hold up the loop.
        if signer is not None or self._has_pseudonyms:
            return None
        asked, digest, grantee = self._draft_grant(*args, **options)
        return Request.grant(**asked, credential_hash=digest), grantee

    def _draft_grant(
        self, *args: Any, grant_id: str | None = None, **options: Any
    ) -> tuple[dict[str, Any], str, Callable[[Answer], RemoteAgent]]:
        """The grant's fields, the hash of its holder's secret, and what makes that holder."""
        link_id = new_id("grant_") if grant_id is None else grant_id
        asked = self._concealed(grant_fields(*args, grant_id=link_id, **options))
        token = self._token.derive(fields(**asked))

        def grantee(answer: Answer) -> RemoteAgent:
            return self._agent_type(self, token, asked["agent"], [answer.id])

        return asked, secret_hash(token.secret), grantee

    def _submit(self, statement: Statement, observe: bool = False) -> Submitted:
        answer = self._channel.submit(bytes(statement), {"observe": observe or None})
        added = not answer.repeated
        return Submitted(kind=statement.kind, id=statement.id, index=answer.index, added=added)

    def _subject_of(self, signer: Signer) -> str:
        if len(self._session.names) != 1:
            raise InvalidInput("by: say who signs")
        return self._session.names[0]

    @property
    def _has_pseudonyms(self) -> bool:
        return self._session.pseudonyms

    def _pseudonym(self, name: str) -> str:
        """It is worked out here from its salt, so that a receipt still binds the name."""
        reply = self._transport.call("POST", "/v1/pseudonym", None, {"name": name})
        salt = self._parse(reply, wire.Pseudonym).salt
        return name if salt is None else NameEntry(name, salt).pseudonym

    def _home(self) -> str:
        return self._session.keys[0]

    def _live_page(self, query: dict[str, Any], limit: int) -> LivePage:
        reply = self._transport.get("/v1/grants", limit=limit, **query)
        return self._parse(heeded(reply), LivePage)

    def suspended(self) -> list[Suspended]:
        """As `Log.suspended`."""
        return self._parse(self._transport.get("/v1/suspended"), list[Suspended])

    def request(self, action_id: str) -> ApprovalRequest:
        """As `Log.request`, for its agent, its principal, its approvers and auditors."""
        return self._request(action_id, self._token.secret)

    def _request(self, action_id: str, secret: str) -> ApprovalRequest:
        found = self._transport.speaking_as(secret).get("/v1/request", action_id=action_id)
        return self._parse(found, ApprovalRequest)

    def requests(
        self, *, states: Iterable[RequestState] = ("open",), link: str | None = None
    ) -> list[ApprovalRequest]:
        """As `Log.requests`, of those that this credential may see."""
        listed = self._transport.get("/v1/requests", states=",".join(states), link=link)
        if self.role in wire.READERS:
            warn_of_removed(self.removed(kind="action"))
        return self._parse(listed, list[ApprovalRequest])

    def _takes_facts(self, tool: str) -> bool:
        if self._session.protocol < 2:
            return False
        return self._parse(self._transport.get("/v1/tool", name=tool), wire.Tool).takes_facts

    def append(self, rows: Any) -> Appended:
        """As `Log.append`. Rows that an interrupted try had written count as skipped."""
        from actum._engine.remote.upload import upload_of_rows

        with upload_of_rows(rows, cache(self._takes_facts)) as upload:
            return self._append(upload, "row")

    def append_file(self, file: StrPath | IO[bytes], *, once: bool = False) -> Appended:
        """As `Log.append_file`. The rows are sent as they are, with any arguments in them."""
        from actum._engine.remote.upload import upload_of_lines, upload_of_rows

        with rows_of(file) as rows:
            if isinstance(rows, TableRows):
                unit, upload = "row", upload_of_rows(rows.table, self._takes_facts)
            else:
                unit, upload = "line", upload_of_lines(rows.blocks)
            with upload as body:
                repeat = "once" if once else "again"
                appended = self._append(body, f"{rows.name}, {unit}", file=repeat)
        return warn_of_repeat(appended, rows.name)

    def _append(self, upload: Upload, place: str, **more: str) -> Appended:
        query = {"upload_id": new_id(""), "place": place, **more}
        return self._parse(self._transport.call("POST", "/v1/rows", upload, query), Appended)

    def records(self, **conditions: Unpack[Filter]) -> Iterator[AnyRecord]:
        """As `Log.records`. Agents and principals get their own actions or gaps alone."""
        records = self._decoded(conditions)
        if passes_over_removed(conditions):
            warn_of_removed(self.removed(**conditions))
        return records

    def removed(self, **conditions: Unpack[Filter]) -> Removed:
        """As `Log.removed`."""
        query = parameters_of(conditions)
        return self._parse(self._transport.get("/v1/removed", **query), Removed)

    def _pages(self, conditions: Filter) -> Iterator[bytes]:
        return read_pages(self._transport, conditions)

    def _decoded(self, conditions: Filter) -> Iterator[AnyRecord]:
        pages = self._pages(conditions)
        return records_in(pages)

    def actions(self, **conditions: Unpack[Filter]) -> Iterator[Action]:
        """Like `records`, but yields only actions."""
        conditions["kind"] = "action"
        records = self._decoded(conditions)
        warn_of_removed(self.removed(**conditions))
        return (record for record in records if isinstance(record, Action))

    def explain(self, action_id: str) -> Explanation:
        """As `Log.explain`. This is the recorder's word; a receipt or a bundle is proof."""
        return self._parse(self._transport.get("/v1/explain", action_id=action_id), Explanation)

    def prove(self, index: int) -> Proof:
        """As `Log.prove`, checked against the pinned key."""
        proof = self._parse(self._transport.get("/v1/proof", index=index), Proof)
        pins = self._channel.pins

        def check() -> None:
            if not any(proof.verify(key) for key in pins.keys):
                raise Damaged(f"record {proof.index} was not sealed by the pinned key")

        pins.checking(check)
        if proof.index != index:
            raise Damaged(f"the recorder proved record {proof.index} in place of {index}")
        return proof

    def prove_consistency(self, old_size: int, new_size: int) -> list[bytes]:
        """As `Log.prove_consistency`."""
        response = self._transport.get("/v1/consistency", old_size=old_size, new_size=new_size)
        return self._parse(response, list[bytes])

    def checkpoint(self) -> str:
        """Return a signed checkpoint of the log as it stands, to keep for `verify`."""
        self._channel.settle()
        return self._transport.call("POST", "/v1/checkpoint", None, {}).body.decode()

    close_async = in_thread(close)
    agent_async = in_thread(agent)
    grant_async = batched(grant, _ask_to_grant)
    append_async = in_thread(append)
    explain_async = in_thread(explain)
    checkpoint_async = in_thread(checkpoint)
