"""Removes payloads for good: a subject's, and those whose records were disposed of."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import msgspec

from actum._base.text import counted
from actum._core import names as core_names
from actum._core import retention as core_retention
from actum._engine.engine import Engine
from actum._engine.holds import holds, matters_holding
from actum._engine.journal.place import refresh_backup
from actum._engine.payloads.payload import Header, Place
from actum._engine.payloads.store import Store, disk_errors
from actum._engine.rows import Progress
from actum.errors import InvalidInput
from actum.payloads._remains import Remains, elsewhere, in_the_log
from actum.payloads._subjects import Subject, narrow_holds
from actum.payloads._survey import Found, matters_over, survey
from actum.records import Disposal, Eviction

if TYPE_CHECKING:
    from actum._engine.log import Log

PAYLOADS_PER_RECORD_MAX = 1000
NOTE_CHARACTERS_MAX = 1000
# Writers wait meanwhile.
REMOVALS_AT_ONCE_MAX = 256


class Held(msgspec.Struct, frozen=True, kw_only=True):
    """A payload that a legal hold keeps. An orphan has no `index`."""

    index: int | None
    matters: list[str]


class Erased(msgspec.Struct, frozen=True, kw_only=True):
    """The result of an erasure.

    `records` lists the records that lost their payloads, and `erasures` the new records that say
    so. `orphans` counts the erased payloads that no record cites. `unreadable` payloads are too
    damaged to tell whom they are about, and were left. `within_minimum` are those of `records` that
    retention rules still keep, and `spared` those that were left for that reason. `about_others`
    counts how many in those two lists also name other data subjects. `name_erased` says that the
    subject's entry left the directory.
    """

    records: list[int]
    orphans: int
    held: list[Held]
    unreadable: list[str]
    erasures: list[int]
    within_minimum: list[int] = []
    spared: list[int] = []
    about_others: int = 0
    name_erased: bool = False
    remains: list[Remains] = []


def erase(
    log: "Log",
    subject: str,
    *,
    by: str | None = None,
    reason: str | None = None,
    dry_run: bool = False,
    spare_retained: bool = False,
    progress: Progress | None = None,
) -> Erased:
    """Log an erasure, then remove each payload of a principal or data subject that no hold keeps.

    The subject's entry in the directory of names goes too. With `spare_retained`, what is inside
    its retention minimum stays. After a crash, or once a hold is released, the same call finishes
    the work.
    """
    person = Subject(log, subject)
    _check_note("by", by, subject)
    _check_note("reason", reason, subject)
    if Engine(log).read_only and not dry_run:
        raise InvalidInput("the log was opened read-only, and an erasure must be logged")
    narrow_holds(log)
    store, erasures = Store(log.path), list[int]()

    def log_erasure(**body: object) -> None:
        who = by and Engine(log).conceal(by)
        erasures.append(Engine(log).write("erasure", **body, by=who, reason=reason))

    with disk_errors():
        free, held, unreadable = _sort(person, survey(log, store, person.owns, progress))
        early = [each for each in free if _is_within_minimum(log, each.index)]
        spared = {each.index for each in early} if spare_retained else set()
        gone = free = [each for each in free if each.index not in spared]
        if not dry_run:
            gone = []
            for start in range(0, len(free), PAYLOADS_PER_RECORD_MAX):
                records, orphans = _tally(batch := free[start : start + PAYLOADS_PER_RECORD_MAX])
                log_erasure(records=records, orphans=orphans)
                gone += _remove_all(log, store, batch, held)
            store.tidy()
    is_left = bool(held or spared or unreadable)
    keeper = _keeper_of_entry(person, is_left, spare_retained) if person.pseudonyms else None
    forgets = bool(person.pseudonyms) and keeper is None
    remains = [
        *(_unlinked(person, dry_run) if forgets else ()),
        *in_the_log(person, forgets),
        *_left(held, len(spared), keeper),
        *elsewhere(person),
    ]
    if forgets and not dry_run:
        log_erasure(records=[], orphans=0, names=1)
        Engine(log).run(core_names.erase, subject)
    if not dry_run:
        refresh_backup(log.path)
    records, orphans = _tally(gone)
    return Erased(
        records=records,
        orphans=orphans,
        held=held,
        unreadable=unreadable,
        erasures=erasures,
        within_minimum=sorted(set(_tally(early)[0]).intersection(records)),
        spared=_tally(early)[0] if spare_retained else [],
        about_others=sum(bool(it.header and set(it.header.subjects) - {subject}) for it in early),
        name_erased=forgets,
        remains=remains,
    )


def _sort(person: Subject, found: list[Found]) -> tuple[list[Found], list[Held], list[str]]:
    """The files that may go, those that a hold keeps, and those that cannot be read."""
    free, held, unreadable = [], [], []
    for each in found:
        # An unreadable file that no record cites is a torn write, and may be anyone's.
        if not each.header and each.index is not None and not person.is_principal(each.principal):
            unreadable.append(str(each.place))
        elif matters := matters_over(person.log, each):
            held.append(Held(index=each.index, matters=matters))
        else:
            free.append(each)
    return free, held, unreadable


def _is_within_minimum(log: "Log", index: int | None) -> bool:
    due = None if index is None else Engine(log).run(core_retention.due_at, index)
    return due is not None and datetime.fromisoformat(due) > datetime.now(UTC)


def _keeper_of_entry(person: Subject, is_left: bool, spare_retained: bool) -> str | None:
    """Why the subject's entry must stay. Held records must go on saying whose they are."""
    log = person.log
    if any(it.name == person.name for it in log.suspended()):
        return "the subject is suspended, and would not be under a new pseudonym"
    if standing := holds(log):
        # Whose an evicted action is cannot be told here.
        has_evicted = log.removed(kind="action").evicted > 0
        for hold in standing:
            named = (*(hold.principals or ()), *(hold.subjects or ()))
            if person.name in named or (has_evicted and hold.principals in (None, ("*",))):
                return f"the legal hold {hold.matter} needs it"
        for index in person.actions:
            if matters := matters_holding(log, index):
                return f"the legal hold {matters[0]} needs it"
    if spare_retained and any(_is_within_minimum(log, it) for it in reversed(person.actions)):
        return "actions on the subject's authority are inside their retention minimum"
    return "a later erasure needs it to find the payloads that are left" if is_left else None


def _unlinked(person: Subject, dry_run: bool) -> Iterator[Remains]:
    """Call it before the subject's entry goes."""
    if count := sum(_is_within_minimum(person.log, it) for it in person.actions):
        cuts, keeps = ("would cut", "keeps") if dry_run else ("cut", "would have kept")
        text = (
            f"Erasing the name {cuts} its link to {counted(count, 'action')} inside the retention "
            f"minimum. --spare-retained {keeps} the name until that ends."
        )
        yield Remains(place="log", kind="action", count=count, text=text)


def _left(held: list[Held], spared: int, keeper: str | None) -> Iterator[Remains]:
    if held:
        matters = ", ".join(sorted({matter for each in held for matter in each.matters}))
        text = f"A legal hold keeps {counted(len(held), 'payload')}: {matters}."
        yield Remains(place="payloads", count=len(held), text=text)
    if spared:
        text = f"Spared until the retention minimum ends: {counted(spared, 'payload')}."
        yield Remains(place="payloads", count=spared, text=text)
    if keeper:
        yield Remains(
            place="directory", count=1, text=f"The name stays in the directory: {keeper}."
        )


def _check_note(field: str, text: str | None, subject: str) -> None:
    if text is None:
        return
    if not isinstance(text, str) or len(text) > NOTE_CHARACTERS_MAX:
        raise InvalidInput(f"{field}: write a text of at most {NOTE_CHARACTERS_MAX} characters")
    if re.search(rf"(?<!\w){re.escape(subject)}(?!\w)", text):
        raise InvalidInput(f"{field}: it names the subject, and would stay in the log for good")


def _tally(found: list[Found]) -> tuple[list[int], int]:
    records = sorted(each.index for each in found if each.index is not None)
    return records, len(found) - len(records)


def _remove_all(log: "Log", store: Store, batch: list[Found], held: list[Held]) -> list[Found]:
    """Returns what is gone, and adds the rest to `held`."""
    going = {each.place: each for each in batch}

    def is_held(place: Place) -> bool:
        if matters := matters_over(log, going[place]):
            held.append(Held(index=going.pop(place).index, matters=matters))
        return bool(matters)

    for start in range(0, len(batch), REMOVALS_AT_ONCE_MAX):
        store.remove([each.place for each in batch[start : start + REMOVALS_AT_ONCE_MAX]], is_held)
    return list(going.values())


def remove_disposed(log: "Log", *, progress: Progress | None = None) -> int:
    """Remove the payloads of records that retention has disposed of, and return their number.

    `retention.apply` calls this. The disposal record accounts for them, so no erasure is logged.
    """
    if Engine(log).read_only:
        raise InvalidInput("the log was opened read-only")
    store = Store(log.path)
    with disk_errors():
        if not store.shelves() or 1 not in (disposed := _disposed(log)):
            return 0
        narrow_holds(log)
        last_disposed = disposed.rfind(1)
        evictions = (each for each in log.records(kind="eviction") if isinstance(each, Eviction))
        evicted_end = max((each.end for each in evictions), default=0)

        def is_gone(index: int) -> bool:
            named = index <= last_disposed and disposed[index]
            return bool(named) and Engine(log).body(index) is None

        def is_due(found: Found) -> bool:
            index = found.index or (found.header.action_index if found.header else None)
            # A file that was never told its record may belong to an evicted one, which lives on.
            return is_gone(index) if index else evicted_end <= found.after <= last_disposed

        def may_be_due(header: Header) -> bool:
            return not header.index or is_gone(header.index)

        due = list(filter(is_due, survey(log, store, may_be_due, progress)))
        removed = _remove_all(log, store, due, [])
        store.tidy()
    return len(removed)


def _disposed(log: "Log") -> bytearray:
    """A byte for each record, which is 1 if a disposal names it."""
    disposals = [each for each in log.records(kind="disposal") if isinstance(each, Disposal)]
    disposed = bytearray(log.size)
    for span in (span for disposal in disposals for span in disposal.ranges):
        for index in range(span.start, span.end):
            disposed[index] |= index in span
    return disposed
