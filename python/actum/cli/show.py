"""`actum show`."""

from typing import TYPE_CHECKING, Unpack

import click

from actum._base.notices import warn
from actum._engine.engine import pages_of
from actum._engine.log import Filter, warn_of_removed
from actum._engine.period import warn_of_empty_period
from actum._engine.unrecorded import warn_of_gaps
from actum.cli._filter import filter_options, kind_option
from actum.cli._output import any_argument, json_option
from actum.cli._records import say_page
from actum.cli._verified import Evidence, OpenBundle, reading_evidence
from actum.errors import Denied, NotFound

if TYPE_CHECKING:
    from actum._gates.source import Source


def _warn_if_unknown(log: "Source", link: str) -> None:
    """It is no error, since an unauthorized action may cite a link that was never made."""
    try:
        next(iter(log.grants(grant=link)), None)
    except NotFound as error:
        warn(str(error))
    except Denied:
        pass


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
        warn_of_gaps(evidence, conditions)
