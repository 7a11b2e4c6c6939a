"""The calls that ran while a recorder was away, which no list or count of actions has."""

from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING, Any

from actum import _core
from actum._engine.engine import pages_of
from actum._engine.log import Filter
from actum._engine.pages import records_in
from actum._engine.requests import Bound, bound_text
from actum.records import Gap

if TYPE_CHECKING:
    from actum._engine.log import Log
    from actum._engine.remote.connection import Connection


def _moment(bound: Bound | None) -> datetime | None:
    return None if bound is None else datetime.fromisoformat(_core.parse_time(bound_text(bound)))


def gaps_among(source: "Log | Connection", conditions: Filter) -> Iterator[Gap]:
    """The gaps with calls that might have met these conditions for actions.

    A gap is logged after its calls, so it is chosen by their times, and may lie past `end`.
    """
    since, until = _moment(conditions.get("since")), _moment(conditions.get("until"))
    tool = conditions.get("tool")
    whose: Any = {name: conditions.get(name) for name in ("start", "principal", "agent", "grant")}
    for gap in records_in(pages_of(source, whose | {"kind": "gap"})):
        assert isinstance(gap, Gap)
        is_outside = (since and gap.until < since) or (until and gap.since >= until)
        lacks_tool = tool and tool not in gap.tools and sum(gap.tools.values()) == gap.calls
        if not (is_outside or lacks_tool):
            yield gap
