"""Statements: what a principal or agent signs, with or without a log at hand."""

from pathlib import Path
from typing import Any, Literal, Self, Unpack

import msgspec

from actum._base.files import SMALL_FILE_BYTES_MAX, read_file
from actum._core import keys as core
from actum._engine.keys.signer import Signer, StrPath
from actum._engine.names import PSEUDONYM
from actum._engine.requests import (
    LinkTerms,
    Scope,
    When,
    fields,
    scope_text,
    term_fields,
    time_text,
)
from actum._engine.results import ApprovalRequest
from actum.errors import InvalidInput

Kind = Literal["grant", "handoff", "revocation", "key", "approval", "acknowledgement"]
_ID_FIELDS = {
    "grant": "grant_id",
    "handoff": "handoff_id",
    "revocation": "target",
    "acknowledgement": "by",
}


class Statement:
    """A record that a subject has signed, for an authority domain. It is no secret.

    `bytes(statement)` is its file. Only a log can say whether its signature holds.
    """

    def __init__(self, content: bytes) -> None:
        self._content = core.parse_statement(content)
        parsed = msgspec.json.decode(self._content)
        self.authority_domain: str = parsed["authority_domain"]
        self.kind: Kind = parsed["kind"]
        self.body: dict[str, Any] = parsed["body"]
        self.id: str = self.body.get(_ID_FIELDS.get(self.kind, "subject"), "")
        """The link that it makes or revokes, the request that it answers, or else its subject."""
        if self.kind == "approval":
            self.id = self.body["request"]["id"]

    @classmethod
    def read(cls, path: StrPath) -> Self:
        """The statement in a file that `write` or `actum sign` made."""
        content = read_file(path, SMALL_FILE_BYTES_MAX)
        try:
            return cls(content)
        except InvalidInput as error:
            raise InvalidInput(f"{path}: {error}") from None

    def write(self, path: StrPath) -> None:
        """Write a new file. An old one may be a key, or the only copy of a statement."""
        try:
            file = Path(path).open("xb")  # noqa: SIM115
        except OSError as error:
            raise InvalidInput(f"{path}: {error.strerror}") from None
        with file:
            file.write(self._content)

    def __bytes__(self) -> bytes:
        return self._content

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Statement) and self._content == other._content

    def __hash__(self) -> int:
        return hash(self._content)

    def __repr__(self) -> str:
        return f"Statement({self.kind} {self.id!r}, for {self.authority_domain!r})"


def as_statement(statement: Statement | StrPath) -> Statement:
    return statement if isinstance(statement, Statement) else Statement.read(statement)


def sign_grant(
    signer: Signer,
    principal: str,
    agent: str,
    scope: Scope,
    *,
    domain: str,
    not_before: When | None = None,
    expires_at: When | None = None,
    max_depth: int | None = None,
    grant_id: str | None = None,
    observe: bool = False,
    **terms: Unpack[LinkTerms],
) -> Statement:
    """As `Log.grant`, signed by the principal for the logs of an authority domain.

    With `budgets` it needs `home`, the first key of the log that keeps them.
    """
    asked = fields(
        principal=principal,
        agent=agent,
        scope=scope_text(scope),
        not_before=time_text(not_before),
        expires_at=time_text(expires_at),
        max_depth=max_depth,
        grant_id=grant_id,
        observe=observe,
        **term_fields(terms),
    )
    return Statement(core.sign_grant(signer, domain, asked))


def sign_handoff(
    signer: Signer,
    parent: Statement | StrPath,
    agent: str,
    scope: Scope | None = None,
    *,
    expires_at: When | None = None,
    max_depth: int | None = None,
    handoff_id: str | None = None,
    **terms: Unpack[LinkTerms],
) -> Statement:
    """As `Agent.handoff`, signed by the holder of `parent`, for the parent's domain."""
    parent = as_statement(parent)
    asked = fields(
        parent=parent.id,
        child_agent=agent,
        scope=scope_text(scope),
        expires_at=time_text(expires_at),
        max_depth=max_depth,
        handoff_id=handoff_id,
        **term_fields(terms),
    )
    return Statement(core.sign_handoff(signer, bytes(parent), asked))


def sign_revocation(
    signer: Signer, link_id: str, *, by: str, domain: str, reason: str | None = None
) -> Statement:
    """As `Log.revoke`, signed by someone who issued or holds that link or one above it."""
    asked = fields(target=link_id, by=by, reason=reason)
    return Statement(core.sign_revocation(signer, domain, asked))


def sign_approval(
    signer: Signer, request: ApprovalRequest, *, by: str, expires_at: When | None = None
) -> Statement:
    """As `Log.approve`, signed by the approver. It is good only in the log that holds `request`."""
    return _sign_answer(signer, request, by, decision="approved", expires_at=time_text(expires_at))


def sign_rejection(
    signer: Signer, request: ApprovalRequest, *, by: str, reason: str | None = None
) -> Statement:
    """As `Log.reject`, signed by someone who may approve, or by the chain's principal."""
    return _sign_answer(signer, request, by, decision="rejected", reason=reason)


def _sign_answer(signer: Signer, request: ApprovalRequest, by: str, **answer: object) -> Statement:
    """The signature covers the body, so what the approver was shown must be what that says."""
    body = msgspec.json.decode(request.body)
    if PSEUDONYM.fullmatch(body.get("principal", "")):
        # Who stands behind a pseudonym is the host's word. The chain's ids are what binds.
        body["principal"] = request.principal
    for name in ("principal", "agent", "delegation_chain", "tool", "args_hash", "facts"):
        if msgspec.json.decode(msgspec.json.encode(getattr(request, name))) != body.get(name, {}):
            raise InvalidInput(f"request: its {name} is not that of its record")
    asked = fields(action_id=request.action_id, by=by, **answer)
    record = request.index, request.body
    return Statement(core.sign_answer(signer, request.authority_domain, request.log, record, asked))


def sign_enrolment(
    signer: Signer, subject: str, *, domain: str, replaces: Signer | None = None
) -> Statement:
    """Sign a request to enrol `signer` as the key of a principal or agent.

    If that subject has a key already, give it as `replaces`.
    """
    return Statement(core.sign_enrolment(signer, domain, subject, replaces))


def sign_recovery(signer: Signer, subject: str, *, domain: str, reason: str) -> Statement:
    """Ask that this key replace a lost one. The host admits it with `recover`."""
    return Statement(core.sign_recovery(signer, domain, subject, reason))
