"""Plans a disposal, and carries it out."""

from datetime import datetime

import msgspec
from msgspec.structs import replace

from actum._core import retention as _engine
from actum._engine.engine import Engine
from actum._engine.journal.place import refresh_backup
from actum._engine.log import Log
from actum._engine.requests import fields
from actum._engine.reserve import urgently
from actum._engine.rows import Progress
from actum.payloads import keeps_any, narrow_holds, remove_disposed, weigh_payloads
from actum.records import RetentionClass, Selection, Span


class Jump(msgspec.Struct, frozen=True, kw_only=True):
    """A large step of the clock, just before the record at `index`."""

    index: int
    before: datetime
    after: datetime


class ClassPlan(msgspec.Struct, frozen=True, kw_only=True):
    """What becomes of one class's actions and outcomes. Without `terms`, no rule covers them.

    `due` records would go, and lie within `span`; `overdue` of them are past their maximum. `held`
    ones would go but for a hold. `evicted` ones are due, and their bodies lie in an archive.
    """

    terms: RetentionClass | None
    bases: list[str]
    due: int
    span: Span | None
    overdue: int
    held: int
    matters: list[str]
    kept: int
    next_due: datetime | None
    evicted: int


class Plan(msgspec.Struct, frozen=True, kw_only=True):
    """What `apply` would dispose of, and why.

    `unfinished` counts the bodies that an earlier, interrupted disposal has yet to remove.
    `bytes_freed` is of the log alone. The kept `payloads` of the records that would go have
    `payload_bytes` of JSON.
    """

    at: datetime
    classes: list[ClassPlan]
    actions: dict[str, int]
    outcomes: int
    unfinished: int
    bytes_freed: int
    jump: Jump | None
    payloads: int = 0
    payload_bytes: int = 0


class _Named(msgspec.Struct):
    ranges: list[Selection]


class Applied(msgspec.Struct, frozen=True, kw_only=True):
    """The result of `apply`. `dropped` counts the bodies that it removed.

    If `deferred` is true, nothing was done, because the clock has jumped. Check the clock, and call
    again with `confirm_clock`.
    """

    plan: Plan
    deferred: bool
    disposals: list[int]
    dropped: int
    bytes_freed: int


def plan(log: Log, *, overdue_only: bool = False, progress: Progress | None = None) -> Plan:
    """What `apply` would do now. It writes nothing."""
    narrow_holds(log)
    planned = Engine(log).run(_engine.plan, fields(overdue_only=overdue_only), progress)
    count, size = weigh_payloads(log, msgspec.json.decode(planned, type=_Named).ranges)
    return replace(msgspec.json.decode(planned, type=Plan), payloads=count, payload_bytes=size)


def apply(
    log: Log,
    *,
    overdue_only: bool = False,
    confirm_clock: bool = False,
    progress: Progress | None = None,
) -> Applied:
    """Log a disposal, then drop for good each body that is past its minimum and under no hold.

    With `overdue_only`, a body goes only once it is past its maximum. After a crash, another call
    finishes the work. The payloads of disposed records go too.
    """
    # Once the bodies are gone, nothing leads from them to their payloads.
    before = plan(log, overdue_only=overdue_only, progress=progress) if keeps_any(log) else None
    if before is None:
        narrow_holds(log)
    choices = fields(overdue_only=overdue_only, confirm_clock=confirm_clock)
    applied = msgspec.json.decode(Engine(log).run(_engine.apply, choices, progress), type=Applied)
    if not applied.deferred:
        urgently(log.path, lambda: remove_disposed(log, progress=progress))
        refresh_backup(log.path)
    if before is None:
        return applied
    weighed = replace(applied.plan, payloads=before.payloads, payload_bytes=before.payload_bytes)
    return replace(applied, plan=weighed)


def due_at(log: Log, index: int) -> datetime | None:
    """Return when a record's minimum period ends, or None if no rule gives it one.

    Legal holds are not considered.
    """
    due = Engine(log).run(_engine.due_at, index)
    return None if due is None else datetime.fromisoformat(due)
