"""How long records are kept, and what became of those that are gone."""

from datetime import datetime
from typing import Literal

from actum.records._base import Part, Record


class Rule(Part, frozen=True, kw_only=True):
    """How long to keep the actions that meet every condition given, and on what ground."""

    name: str
    basis: str
    minimum: str
    maximum: str | None = None
    scope: str | None = None
    tools: tuple[str, ...] | None = None
    principals: tuple[str, ...] | None = None


class RetentionClass(Part, frozen=True, kw_only=True):
    """A retention class: the number that records carry, and its periods, which never change."""

    id: int
    minimum: str
    maximum: str | None = None


class Retention(Record, frozen=True, kw_only=True, tag="retention"):
    """The rules for all later actions. Records of class 0 get the terms of the class `adopts`."""

    version: int
    rules: tuple[Rule, ...]
    classes: tuple[RetentionClass, ...]
    adopts: int | None = None


class Span(Part, frozen=True, kw_only=True):
    """The indexes from `start` up to, and not including, `end`."""

    start: int
    end: int


class Hold(Record, frozen=True, kw_only=True, tag="hold"):
    """A legal hold on the records that meet every condition given, or its matter's release."""

    event: Literal["placed", "released"]
    matter: str
    by: str | None = None
    reason: str | None = None
    classes: tuple[int, ...] | None = None
    since: datetime | None = None
    until: datetime | None = None
    ranges: tuple[Span, ...] | None = None
    principals: tuple[str, ...] | None = None
    agents: tuple[str, ...] | None = None
    subjects: tuple[str, ...] | None = None


class Selection(Span, frozen=True, kw_only=True):
    """The records from `start` up to, and not including, `end`.

    With a `mask`, it has only the records `start + n` for which bit `n % 8` of byte `n // 8` is
    set.
    """

    mask: bytes | None = None

    def __contains__(self, index: int) -> bool:
        bit = index - self.start
        within = self.start <= index < self.end
        return within and (self.mask is None or bool(self.mask[bit // 8] >> bit % 8 & 1))


class Disposal(Record, frozen=True, kw_only=True, tag="disposal"):
    """The records whose bodies were dropped for good, and the verdicts that they had."""

    ranges: tuple[Selection, ...]
    actions: dict[str, int]
    outcomes: int
    clock_confirmed: bool
    acknowledged_in: int | None = None
    """If each unauthorized action had been acknowledged, the newest of those records."""


class Archive(Part, frozen=True, kw_only=True):
    """Where evicted bodies lie."""

    location: str
    manifest_hash: str


class Eviction(Record, frozen=True, kw_only=True, tag="eviction"):
    """The bodies in a range of records were moved to an archive, or brought back from one."""

    event: Literal["evicted", "restored"]
    start: int
    end: int
    archive: Archive | None = None
    actions: dict[str, int] | None = None
    outcomes: int | None = None
    acknowledged_in: int | None = None
