"""Who may do what."""

from datetime import datetime
from typing import Literal

import msgspec

from actum.records._base import Part, Record
from actum.records._mirror import Source
from actum.records._terms import ApprovalTerm, Budget, Declaration, Limit


class Predecessor(Part, frozen=True, kw_only=True):
    """The log that this one takes over from. Records past `sound_size` may be lost."""

    key: str
    sound_size: int
    reason: str
    checkpoint: str | None = None
    known_size: int | None = None
    ancestors: tuple[str, ...] = ()


class Genesis(Record, frozen=True, kw_only=True, tag="genesis"):
    """Record 0: the log's name, its first key, and who answers for unattributed actions."""

    origin: str
    key: str
    deployer: str
    authority_domain: str
    predecessor: Predecessor | None = None
    pseudonyms: bool = False


class Key(Record, frozen=True, kw_only=True, tag="key"):
    """A change of the log's key, or of the key of the principal or agent named in `subject`."""

    change: Literal["rotate", "compromise", "enrol", "recover"]
    key: str
    subject: str | None = None
    replaces: str | None = None
    reason: str | None = None
    sound_size: int | None = None
    possession: str | None = None
    signature: str | None = None
    source: Source | None = None


class AgentDefinition(Part, frozen=True, kw_only=True):
    """What an agent was made of under one policy version."""

    version: str | None = None
    model: str | None = None
    prompt_hash: str | None = None
    tools: tuple[str, ...] | None = None


class Policy(Record, frozen=True, kw_only=True, tag="policy"):
    """Each tool's scope and facts, and terms for every call. The last one published is in force."""

    policy_version: str
    tools: dict[str, str]
    agents: dict[str, AgentDefinition]
    source: Source | None = None
    tool_patterns: dict[str, str] = msgspec.field(default_factory=dict)
    tool_facts: dict[str, dict[str, Declaration]] = msgspec.field(default_factory=dict)
    pattern_facts: dict[str, dict[str, Declaration]] = msgspec.field(default_factory=dict)
    limits: tuple[Limit, ...] = ()
    budgets: tuple[Budget, ...] = ()
    approvals: tuple[ApprovalTerm, ...] = ()
    by: str | None = None
    """Who published it, if not the deployer."""
    credential: str | None = None
    """The id of the credential with which a recorder was asked for it, or `oidc`."""


class Grant(Record, frozen=True, kw_only=True, tag="grant"):
    """A principal gives an agent a scope."""

    grant_id: str
    principal: str
    agent: str
    scope: str
    not_before: datetime
    max_depth: int
    expires_at: datetime | None = None
    nonce: str | None = None
    signature: str | None = None
    source: Source | None = None
    limits: tuple[Limit, ...] = ()
    budgets: tuple[Budget, ...] = ()
    approvals: tuple[ApprovalTerm, ...] = ()
    home: str | None = None
    observe: bool = False


class Parent(Part, frozen=True, kw_only=True):
    """The grant or hand-off that a hand-off narrows."""

    id: str
    body_hash: str


class ActionRef(Part, frozen=True, kw_only=True):
    """An action, by id and index."""

    id: str
    index: int


class Handoff(Record, frozen=True, kw_only=True, tag="handoff"):
    """An agent passes part of its authority on."""

    handoff_id: str
    parent: Parent
    agent: str
    child_agent: str
    delegated_scope: str
    attenuated_from: str
    max_depth: int
    parent_action: ActionRef | None = None
    policy_version: str | None = None
    expires_at: datetime | None = None
    nonce: str | None = None
    signature: str | None = None
    source: Source | None = None
    limits: tuple[Limit, ...] = ()
    budgets: tuple[Budget, ...] = ()
    approvals: tuple[ApprovalTerm, ...] = ()
    home: str | None = None


class Revocation(Record, frozen=True, kw_only=True, tag="revocation"):
    """Ends a grant or hand-off, and all that descends from it."""

    target: str
    by: str
    timestamp: datetime
    reason: str | None = None
    credential: str | None = None
    """The id of the credential with which a recorder was asked for it, or `oidc`."""
    signature: str | None = None
    source: Source | None = None
