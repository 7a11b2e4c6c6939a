"""A period's bounds. One that holds no moment would read as "nothing happened"."""

from datetime import datetime

from actum import _core
from actum._base.notices import warn
from actum._engine.requests import Bound, bound_text
from actum.errors import InvalidInput

_EMPTY = (
    "the period is empty: --until is the first moment left out, so it must be later than --since; "
    "for one whole day, give the next day as --until"
)


def moment_of(bound: Bound) -> datetime:
    return datetime.fromisoformat(_core.parse_time(str(bound_text(bound))))


def _is_empty(since: Bound | None, until: Bound | None) -> bool:
    if since is None or until is None:
        return False
    # Each duration reads the clock. With the end read first, two equal ones leave nothing between.
    end, start = moment_of(until), moment_of(since)
    return start >= end


def require_period(since: Bound | None, until: Bound | None) -> None:
    if _is_empty(since, until):
        raise InvalidInput(_EMPTY)


def warn_of_empty_period(since: Bound | None, until: Bound | None) -> None:
    """For the commands whose first release accepted such a period."""
    if _is_empty(since, until):
        warn(_EMPTY)
