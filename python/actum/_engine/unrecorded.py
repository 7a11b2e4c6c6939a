"""The calls that ran while a recorder was away, which no list or count of actions has."""

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, TypeAlias

from actum._base.notices import warn, warnings_to
from actum._base.text import counted
from actum._engine.engine import pages_of, records_of
from actum._engine.log import Filter, Log
from actum._engine.pages import records_in
from actum._engine.period import moment_of
from actum._engine.remote.wire import READERS
from actum.errors import Damaged, Denied, InvalidInput
from actum.records import Gap, Handoff

if TYPE_CHECKING:
    from actum._engine.remote.connection import Connection

Source: TypeAlias = "Log | Connection"

_RANGE = {"start", "end", "since", "until"}


def gaps_among(source: Source, conditions: Filter) -> list[Gap]:
    """The gaps with calls that might have met these conditions for actions."""
    start, principal = conditions.get("start"), conditions.get("principal")
    gaps = list(records_of(source, Gap, start=start, principal=principal))
    if tool := conditions.get("tool"):
        gaps = [it for it in gaps if tool in it.tools or sum(it.tools.values()) < it.calls]
    # A gap is logged after its calls, so it is chosen by their times.
    if (since := conditions.get("since")) is not None:
        earliest = moment_of(since)
        gaps = [it for it in gaps if it.until >= earliest]
    if (until := conditions.get("until")) is not None:
        latest = moment_of(until)
        gaps = [it for it in gaps if it.since < latest]
    if (end := conditions.get("end")) is not None and any(it.index >= end for it in gaps):
        for after in records_in(pages_of(source, {"start": end, "end": end + 1})):
            gaps = [it for it in gaps if it.index < end or it.since < after.logged_at]
    # One who may read no hand-offs is told of all its own gaps.
    with suppress(Denied):
        gaps = _of_holder(source, gaps, conditions.get("agent"), conditions.get("grant"))
    return gaps


def _of_holder(source: Source, gaps: list[Gap], agent: str | None, link: str | None) -> list[Gap]:
    """A hook counts a sub-agent's calls under its own link, so a gap above a hand-off counts."""
    if agent and any(it.agent != agent for it in gaps):
        held = (it for it in records_of(source, Handoff, agent=agent) if it.child_agent == agent)
        parents = {it.parent.id for it in held}
        gaps = [it for it in gaps if it.agent == agent or it.link in parents]
    if link and any(it.link != link for it in gaps):
        near = {it.link for it in records_of(source, Gap, grant=link)} | set(_above(source, link))
        gaps = [it for it in gaps if it.link in near]
    return gaps


def _above(source: Source, link: str) -> Iterator[str]:
    end = None
    while (first := next(records_of(source, Handoff, grant=link, end=end), None)) is not None:
        if first.handoff_id != link:
            return
        link, end = first.parent.id, first.index
        yield link


def _unlisted(source: Source, conditions: Filter) -> list[Gap]:
    """A list of all kinds has the gap records in its range, but only for one who may read all."""
    given = {name for name, it in conditions.items() if it not in (None, {})}
    has_all_kinds = given <= _RANGE and (isinstance(source, Log) or source.role in READERS)
    if conditions.get("kind") not in (None, "action") or (has_all_kinds and not given):
        return []
    gaps = gaps_among(source, conditions)
    listed = records_of(source, Gap, **conditions) if gaps and has_all_kinds else ()
    indexes = {it.index for it in listed}
    return [it for it in gaps if it.index not in indexes]


def warn_of_gaps(source: Source, conditions: Filter) -> None:
    """Tells of the unrecorded calls that a list of the records with these conditions lacks."""
    try:
        # Any warning about the conditions has come with the list.
        with warnings_to(lambda _: None):
            gaps = _unlisted(source, conditions)
    except (Denied, InvalidInput):
        # A recorder of the first release refuses the question, and has no gaps.
        return
    except Damaged as damage:
        # Damage elsewhere must not keep anyone from the sound part of a log.
        warn(f"the answer may be incomplete, since the gap records cannot be read: {damage}")
        return
    if calls := sum(it.calls for it in gaps):
        warn(
            f"the answer may be incomplete: {counted(calls, 'call')} ran unrecorded; "
            f"see `actum show LOG --kind gap --start {gaps[0].index}`"
        )
