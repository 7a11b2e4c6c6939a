"""Places and releases legal holds."""

from collections.abc import Iterable

import msgspec

from actum._base.notices import warn
from actum._core import names as core_names
from actum._core import retention as _engine
from actum._engine import holds as standing
from actum._engine.engine import Engine
from actum._engine.log import Log
from actum._engine.names import directory_of
from actum._engine.payloads.subjects import check_subject
from actum._engine.requests import Bound, bound_text, fields
from actum.errors import InvalidInput
from actum.payloads import narrow_holds


def _names(names: str | Iterable[str] | None) -> list[str] | None:
    if names is None:
        return None
    return [names] if isinstance(names, str) else list(names)


def _span(indexes: range) -> dict[str, int]:
    if not isinstance(indexes, range) or indexes.step != 1:
        raise InvalidInput(f"ranges: write range(start, end), not {indexes!r}")
    return {"start": indexes.start, "end": indexes.stop}


def place_hold(
    log: Log,
    matter: str,
    *,
    classes: Iterable[int] | None = None,
    since: Bound | None = None,
    until: Bound | None = None,
    ranges: Iterable[range] | None = None,
    principals: str | Iterable[str] | None = None,
    agents: str | Iterable[str] | None = None,
    subjects: str | Iterable[str] | None = None,
    by: str | None = None,
    reason: str | None = None,
) -> int:
    """Keep every record, past or future, that meets all the conditions given.

    Without conditions, the hold keeps the whole log. A matter may have several holds. Returns the
    index of the hold's record. A warning says if the hold, or a name in it, matches nothing so far.
    `subjects` are named as for `payloads.erase`, and the record has only pseudonyms for them.
    """
    engine, subjects = Engine(log), _names(subjects)
    for subject in subjects or ():
        check_subject(subject)
    hold = fields(
        event="placed",
        matter=matter,
        classes=None if classes is None else list(classes),
        since=bound_text(since),
        until=bound_text(until),
        ranges=None if ranges is None else [_span(indexes) for indexes in ranges],
        principals=_names(principals),
        agents=_names(agents),
        subjects=subjects and [engine.run(core_names.enter, name) for name in subjects],
        by=by,
        reason=reason,
    )
    index = engine.run(_engine.log_hold, hold)
    misses = msgspec.json.decode(engine.run(_engine.misses, engine.body(index) or b""))
    unmet = [*map(directory_of(log.path), misses["names"])]
    if subjects:
        about = narrow_holds(log)
        unmet += (name for name in subjects if not about.get(name))
    if misses["all"]:
        removed = log.removed(since=since, until=until)
        gone = f"; {removed}" if removed else ""
        warn(f"the hold stands, but matches no action or outcome that the log holds now{gone}")
    elif unmet:
        warn(f"the hold stands, but matches no action of {', '.join(unmet)} so far")
    return index


def release_hold(log: Log, matter: str, *, by: str | None = None, reason: str | None = None) -> int:
    """End every hold of a matter. Returns the index of the release's record."""
    release = fields(event="released", matter=matter, by=by, reason=reason)
    return Engine(log).run(_engine.log_hold, release)


def matters_holding(log: Log, index: int) -> list[str]:
    """The matters whose holds cover a record now. It is empty if the record is under no hold."""
    narrow_holds(log)
    return standing.matters_holding(log, index)
