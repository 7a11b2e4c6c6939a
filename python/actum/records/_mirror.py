"""What a log holds of other logs."""

from datetime import datetime

from actum.records._base import Part, Record


class Source(Part, frozen=True, kw_only=True):
    """The proof that a copied record was in another log.

    If that log had copied it too, `source` is the proof that it held.
    """

    key: str
    checkpoint: str
    index: int
    envelope: str
    path: tuple[str, ...]
    source: "Source | None" = None


class Bound(Record, frozen=True, kw_only=True, tag="bound"):
    """Ends the effect of a follower's earlier sync records. `max_age` is that of the next one."""

    max_age: int


class Sync(Record, frozen=True, kw_only=True, tag="sync"):
    """How far a follower had read in its authority log, and for how long it may act on that."""

    upstream: str
    key: str
    checkpoint: str
    end: int
    revocations: int
    trust_changes: int
    max_age: int
    reached_at: datetime | None = None
