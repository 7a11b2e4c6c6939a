"""What appending, explaining and verifying return."""

from datetime import datetime
from decimal import Decimal
from typing import Any, Literal

import msgspec

from actum._core.retention import describe_removed
from actum.records import AgentDefinition, Declaration, Facts, Status, Verdict

Source = Literal["given", "pin", "log"]
Attestation = Literal["host", "enrolled_key", "pinned_key"]


class Appended(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What an append added to the log.

    The new actions lie from the index `start` up to, and not including, `end`. `actions` counts
    them by verdict. `skipped` counts the rows that were in the log already. With `repeated`, the
    file had been appended before, and its rows without an id are now doubled.
    """

    start: int
    end: int
    actions: dict[str, int]
    skipped: int
    repeated: bool = False


class Removed(msgspec.Struct, frozen=True, kw_only=True):
    """Counts the records that a filter could not test, because their bodies are gone.

    `undated` actions were logged after the filter's period, and may have been dated within it. Up
    to `unauthorized` of all these ran without authority. In an `if`, this object is false when all
    its counts are 0.
    """

    disposed: int = 0
    evicted: int = 0
    undated: int = 0
    unauthorized: int = 0

    def __bool__(self) -> bool:
        return any(msgspec.structs.astuple(self))

    def __str__(self) -> str:
        return describe_removed(msgspec.json.encode(self))


class Finding(msgspec.Struct, frozen=True, kw_only=True):
    """Something that a verification found in the records from `index` up to, not including, `end`.

    Its `severity` is `damage`, `violation` or `note`. A note does not fail the verification.
    """

    code: str
    severity: Literal["damage", "violation", "note"]
    index: int
    end: int
    segment: str | None
    action_id: str | None
    link: str | None
    message: str
    lag_micros: int | None = None
    """For `revoked_elsewhere`: how long after the revocation the action was logged."""
    acknowledged_in: int | None = None
    """For a violation that was dealt with: the record that says so."""


class Acknowledged(msgspec.Struct, frozen=True, kw_only=True):
    """A valid acknowledgement: who said that some violations were dealt with, and why."""

    index: int
    logged_at: datetime
    by: str
    reason: str
    attestation: Attestation


class PayloadCounts(msgspec.Struct, frozen=True, kw_only=True):
    """How many payloads match their records, and how many are gone by a logged erasure."""

    matching: int
    erased: int


class TrustedCheckpoint(msgspec.Struct, frozen=True, kw_only=True):
    """The checkpoint that a log was checked against, and how many records lie past it."""

    size: int
    root: str
    source: Source
    records_after: int


class ProvedTime(msgspec.Struct, frozen=True, kw_only=True):
    """The times between which, by outside anchors, an action took its place in the log."""

    not_before: datetime | None
    not_after: datetime | None
    vouched_by: list[str]


class Anchors(msgspec.Struct, frozen=True, kw_only=True):
    """How many records a quorum has cosigned, and how many lie under a trusted time stamp."""

    witnessed: int
    stamped: int
    times: dict[str, ProvedTime]
    """For each action of a bundle, by id."""


class Following(msgspec.Struct, frozen=True, kw_only=True):
    """How far a follower had read in its authority log, and when.

    `max_age` is how many seconds it may go on allowing calls without news from that log.
    """

    origin: str
    key: str
    records: int
    reached_at: datetime | None
    max_age: int


class Report(msgspec.Struct, frozen=True, kw_only=True):
    """The result of a verification.

    `intact` means that no damage was found. `ok` means that, and also that there is no violation,
    such as an unauthorized action. A violation counts even if it was acknowledged.
    """

    ok: bool
    intact: bool
    records: int
    actions: dict[str, int]
    findings: list[Finding]
    findings_omitted: int
    origin: str | None
    key: str | None
    key_source: Source | None
    checkpoint: TrustedCheckpoint | None
    segments: int
    seals_checked: int
    evidence: Literal["log", "bundle", "archive"] = "log"
    anchors: Anchors | None = None
    """None unless you gave a trust file."""
    follows: Following | None = None
    sources: tuple[str, ...] = ()
    """The other logs' keys that mirrored records name. Only this log vouches for them."""
    unacknowledged: int = 0
    """The violations, listed or not, that nobody has acknowledged."""
    acknowledgements: tuple[Acknowledged, ...] = ()
    payloads: PayloadCounts | None = None
    """None unless the payloads were checked."""

    def __bool__(self) -> bool:
        """`if actum.verify(...)` must not pass a damaged log."""
        return self.ok


class Provenance(msgspec.Struct, frozen=True, kw_only=True):
    """The log in which a copied record was made. `via` is the key of a log that passed it on."""

    origin: str
    key: str
    index: int
    logged_at: datetime | None
    via: str | None


class LinkRevocation(msgspec.Struct, frozen=True, kw_only=True):
    """A link's revocation. If it came after the action, it changes nothing."""

    index: int
    by: str
    reason: str | None
    timestamp: datetime
    attestation: Attestation
    key: str | None
    key_recovered_at: int | None
    source: Provenance | None = None


class Link(msgspec.Struct, frozen=True, kw_only=True):
    """One link of an action's chain. A link that the log never held has only an id and a code."""

    id: str
    valid: bool
    code: str | None
    kind: Literal["grant", "handoff"] | None = None
    index: int | None = None
    logged_at: datetime | None = None
    issuer: str | None = None
    holder: str | None = None
    scope: str | None = None
    not_before: datetime | None = None
    expires_at: datetime | None = None
    max_depth: int | None = None
    attestation: Attestation | None = None
    key: str | None = None
    key_recovered_at: int | None = None
    revocation: LinkRevocation | None = None
    source: Provenance | None = None
    observe: bool = False


class ActionOutcome(msgspec.Struct, frozen=True, kw_only=True):
    """How an action ended."""

    index: int
    logged_at: datetime
    status: Status
    result_hash: str | None


class Account(msgspec.Struct, frozen=True, kw_only=True):
    """How much of a budget was used and left after an action.

    `owner` is the link that set the budget. For a policy's budget, it is a principal or an agent.
    """

    owner: str
    total: Decimal
    left: Decimal


class Term(msgspec.Struct, frozen=True, kw_only=True):
    """A limit, budget or approval term that applied to an action.

    `link` is the grant or hand-off that set it, or None if the policy did.
    """

    kind: Literal["limit", "budget", "approval"]
    link: str | None
    term: dict[str, Any]
    text: str
    """The term in words."""
    code: str | None
    """How the action failed it, if it did."""
    message: str | None
    accounts: list[Account]
    waived: bool
    """The call passed the term's `unless`, and so needed no approval."""
    approved_by: list[str]


class ApprovalAnswer(msgspec.Struct, frozen=True, kw_only=True):
    """An approval or a rejection of a request. If `code` is set, the answer broke that rule."""

    index: int
    request_id: str
    decision: Literal["approved", "rejected"]
    by: str
    timestamp: datetime
    expires_at: datetime | None
    reason: str | None
    code: str | None
    attestation: Attestation
    key: str | None
    key_recovered_at: int | None


class Suspended(msgspec.Struct, frozen=True, kw_only=True):
    """A suspension of a name. `resumed_at` is the index of the record that ended it."""

    index: int
    name: str
    by: str
    reason: str | None
    timestamp: datetime
    resumed_at: int | None
    source: Provenance | None


class BudgetLeft(msgspec.Struct, frozen=True, kw_only=True):
    """A budget that a link's calls are charged to, and what is left of it.

    `link` is the grant or hand-off that set the budget, or None if the policy did.
    """

    link: str | None
    owner: str
    """The link, or for a policy's budget the principal or agent."""
    scope: str
    sum: str | None
    """The fact that is added up. Without one, calls are counted."""
    per: Literal["minute", "hour", "day", "month"] | None
    max: Decimal
    left: Decimal | None
    """What is left in the present period, or None if another log counts this budget."""
    text: str
    """The budget in words."""


class LiveLink(msgspec.Struct, frozen=True, kw_only=True):
    """A grant or hand-off whose chain is neither revoked nor expired. A grant has no `parent`."""

    id: str
    index: int
    logged_at: datetime
    parent: str | None
    chain: list[str]
    """The ids from its grant down to itself."""
    principal: str
    holder: str
    scope: str
    starts_at: datetime | None
    """Given only if it has not started yet."""
    expires_at: datetime | None
    max_depth: int
    observe: bool
    suspended: bool
    """Whether a suspension of any name in its chain stops it just now."""
    budgets: list[BudgetLeft]
    """Every budget that applies: the policy's, and then those of each link from its grant down."""


class LivePage(msgspec.Struct, frozen=True, kw_only=True):
    """Some live links, the newest first. If there may be more, ask again with this `before`."""

    links: list[LiveLink]
    before: int | None


class Awaited(msgspec.Struct, frozen=True, kw_only=True):
    """An approval term: `needed` of the names in `by` must approve.

    `link` is the grant or hand-off that set it, or None if the policy did.
    """

    link: str | None
    by: list[str]
    needed: int
    approved_by: list[str]


RequestState = Literal["open", "approved", "rejected", "spent", "lapsed"]


class ApprovalRequest(msgspec.Struct, frozen=True, kw_only=True):
    """An action that was denied for want of an approval, as it stands now.

    It is `approved` if the same call would now be let through. It has `lapsed` if its chain has
    ended, the call needs no approval any more, or the same call has run on the approval of another
    request.
    """

    action_id: str
    index: int
    logged_at: datetime
    state: RequestState
    principal: str
    agent: str
    delegation_chain: list[str]
    tool: str
    args_hash: str
    facts: Facts
    awaiting: list[Awaited]
    """The terms that ask for an approval now, each with who has approved so far."""
    answers: list[ApprovalAnswer]
    repeats: int
    """In a list: how many later open requests for the same call this one stands for."""
    log: str
    authority_domain: str
    body: str
    """The action's record. A signed answer is worked out from this, `index` and `log` alone."""


class PolicyChange(msgspec.Struct, frozen=True, kw_only=True):
    """An action that the draft policy would judge differently.

    `was` is the rule that it broke, and `code` the rule that it would break. Either is None if no
    rule is broken.
    """

    index: int
    action_id: str
    agent: str | None
    tool: str
    facts: Facts
    was: str | None
    code: str | None
    message: str | None
    unrecorded: list[str]
    """Facts that the draft declares and the log lacks, so that `code` may be too strict."""


class PolicyCheck(msgspec.Struct, frozen=True, kw_only=True):
    """How many actions were judged against a draft policy, and those that it would change."""

    judged: int
    changes: list[PolicyChange]


class Explanation(msgspec.Struct, frozen=True, kw_only=True):
    """Under whose authority an action was taken, and whether that held at the time."""

    action_id: str
    index: int
    verdict: Verdict
    code: str | None
    link: str | None
    message: str | None
    principal: str | None
    agent: str | None
    tool: str
    scope: str | None
    args_hash: str
    timestamp: datetime
    logged_at: datetime
    reason: str | None
    imported: bool
    chain: list[Link]
    policy_version: str | None
    policy_in_force: str | None
    required_scope: str | None
    agent_definition: AgentDefinition | None
    deployer: str | None
    outcome: ActionOutcome | None
    key_compromised_at: int | None = None
    attestation: Attestation
    key: str | None
    key_recovered_at: int | None
    facts: Facts = {}
    declared_facts: dict[str, Declaration] = {}
    """How the policy in force said to take each fact from the arguments."""
    terms: list[Term] = []
    approvals: list[ApprovalAnswer] = []
    """The answers to the request whose approval it used, or to itself if it is a request."""
    suspensions: list[Suspended] = []

    def __str__(self) -> str:
        from actum._engine.explain import plain_text

        return plain_text(self)
