"""What the engine notes of its own work."""

from datetime import datetime

from actum.records._base import Record


class Clock(Record, frozen=True, kw_only=True, tag="clock"):
    """The clock stepped back, from `previous` to this record's `logged_at`."""

    previous: datetime


class Recovery(Record, frozen=True, kw_only=True, tag="recovery"):
    """The bytes of an unfinished write were set aside in the log's `recovered` folder."""

    file: str
    bytes: int
    hash: str


class Import(Record, frozen=True, kw_only=True, tag="import"):
    """How far the append of one large file had come."""

    source: str
    rows_done: int
    rows_total: int


class Root(Record, frozen=True, kw_only=True, tag="root"):
    """Lets a bundle leave out the revocations, policies and keys that do not bear on it.

    It is listed only when asked for by its kind.
    """

    root: str


class Unknown(Record, frozen=True, kw_only=True, tag="unknown"):
    """A record of a kind that a later release added, and that affects no verdict."""
