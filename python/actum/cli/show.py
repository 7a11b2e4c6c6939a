"""`actum show`."""

from contextlib import suppress
from typing import TYPE_CHECKING, Unpack

import click

from actum._base.notices import warn, warnings_to
from actum._engine.engine import pages_of
from actum._engine.log import Filter, warn_of_removed
from actum._engine.period import warn_of_empty_period
from actum._engine.unrecorded import gaps_among
from actum.cli._filter import filter_options, kind_option
from actum.cli._output import any_argument, counted, json_option
from actum.cli._records import say_page
from actum.cli._verified import Evidence, OpenBundle, reading_evidence
from actum.errors import Denied, InvalidInput, NotFound

if TYPE_CHECKING:
    from actum._gates.source import Source

_RANGE = {"start", "end", "since", "until"}


def _warn_if_unknown(log: "Source", link: str) -> None:
    """It is no error, since an unauthorized action may cite a link that was never made."""
    try:
        next(iter(log.grants(grant=link)), None)
    except NotFound as error:
        warn(str(error))
    except Denied:
        pass


def _warn_of_gaps(log: "Source", conditions: Filter) -> None:
    """Only a list of actions needs this. One of all kinds has the gap records themselves."""
    given = {name for name, value in conditions.items() if value is not None and value != {}}
    if conditions.get("kind") not in (None, "action") or given <= _RANGE:
        return
    # An agent may read no gap, and a recorder of the first release knows of none.
    calls = 0
    with suppress(Denied, InvalidInput), warnings_to(lambda _: None):
        calls = sum(gap.calls for gap in gaps_among(log, conditions))
    if calls:
        missed = counted(calls, "call")
        warn(f"the answer may be incomplete: {missed} ran unrecorded; see `--kind gap`")


@click.command("show")
@any_argument
@kind_option
@filter_options
@json_option
@reading_evidence
def command(evidence: Evidence, as_json: bool, **conditions: Unpack[Filter]) -> None:
    """List records, one on a line. With --json, as JSON Lines.

    An action is listed and filtered by its own time, any other record by when it was logged.
    With --kind grant, handoff, revocation or gap, --principal, --agent and --grant choose
    among those.
    """
    warn_of_empty_period(conditions.get("since"), conditions.get("until"))
    if isinstance(evidence, OpenBundle):
        say_page(evidence.lines(conditions), as_json)
        for note in evidence.bundle.report.findings:
            if note.code == "records_removed":
                warn(note.message)
    else:
        is_empty = True
        for page in pages_of(evidence, conditions):
            say_page(page, as_json)
            is_empty &= not page
        if is_empty and (link := conditions.get("grant")):
            _warn_if_unknown(evidence, link)
        warn_of_removed(evidence.removed(**conditions))
        _warn_of_gaps(evidence, conditions)
