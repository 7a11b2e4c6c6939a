"""Facts, the terms that bound them, and the records of approvals, totals and suspensions.

A number is decimal text, so that it is exact: `decimal.Decimal` reads it.
"""

from datetime import datetime
from typing import Literal

import msgspec

from actum.records._base import Part, Record
from actum.records._mirror import Source

Facts = dict[str, str | tuple[str, ...] | dict[Literal["unreadable"], str]]
"""By name: a fact's text, the items of a list, or `{"unreadable": what fits of the value}`."""


class Declaration(Part, frozen=True, kw_only=True):
    """How a policy takes one fact from a call's arguments."""

    type: Literal["number", "text", "path", "host", "command"]
    from_: str | None = msgspec.field(default=None, name="from")
    """The policy's `from`, which is a keyword in Python."""
    list: bool = False


class Condition(Part, frozen=True, kw_only=True):
    """A test of one fact, which must meet each member that is given."""

    fact: str
    min: str | None = None
    max: str | None = None
    in_: tuple[str, ...] | None = msgspec.field(default=None, name="in")
    """The term's `in`, which is a keyword in Python."""
    under: tuple[str, ...] | None = None


class Limit(Condition, frozen=True, kw_only=True):
    """A test that every call in a scope must pass."""

    scope: str


class Budget(Part, frozen=True, kw_only=True):
    """The most that a fact may add up to in a scope. Without `sum` it counts calls."""

    scope: str
    max: str
    sum: str | None = None
    per: Literal["minute", "hour", "day", "month"] | None = None
    each: Literal["agent"] | None = None


class ApprovalTerm(Part, frozen=True, kw_only=True):
    """Who must approve a call in a scope, unless it passes all the tests of `unless`."""

    scope: str
    by: tuple[str, ...]
    needed: int
    unless: tuple[Condition, ...] = ()


class RequestRef(Part, frozen=True, kw_only=True):
    """An action that was denied for want of an approval."""

    id: str
    index: int
    body_hash: str


class Approval(Record, frozen=True, kw_only=True, tag="approval"):
    """An answer to a request. `call` is a digest of its chain, tool, arguments and facts."""

    log: str
    request: RequestRef
    call: str
    decision: Literal["approved", "rejected"]
    by: str
    timestamp: datetime
    expires_at: datetime | None = None
    reason: str | None = None
    credential: str | None = None
    """The id of the credential with which a recorder was asked for it, or `oidc`."""
    signature: str | None = None


class Balance(Part, frozen=True, kw_only=True):
    """An account's total, and when it was last charged."""

    total: str
    at: datetime
    ahead: bool = False


class Totals(Record, frozen=True, kw_only=True, tag="totals"):
    """How much of each budget is used, for when the actions that used it are not in the log."""

    accounts: dict[str, Balance]


class Suspension(Record, frozen=True, kw_only=True, tag="suspension"):
    """Stops every chain that has this name as its principal or as a holder."""

    name: str
    by: str
    timestamp: datetime
    nonce: str
    reason: str | None = None
    credential: str | None = None
    """The id of the credential with which a recorder was asked for it, or `oidc`."""
    source: Source | None = None


class Resume(Record, frozen=True, kw_only=True, tag="resume"):
    """Ends the suspensions that it lists by their hashes."""

    name: str
    suspensions: tuple[str, ...]
    by: str
    timestamp: datetime
    credential: str | None = None
    """The id of the credential with which a recorder was asked for it, or `oidc`."""
    source: Source | None = None
