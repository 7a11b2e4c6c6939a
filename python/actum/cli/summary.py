"""`actum summary`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Unpack

import click

from actum._base.text import inert
from actum._engine.log import Filter
from actum._engine.sentences import held
from actum._gates.source import is_url
from actum.cli._filter import filter_options
from actum.cli._output import (
    counted,
    json_option,
    progress_bar,
    say,
    say_json,
    tally,
)
from actum.cli._sources import refuse_verifying_by_url
from actum.cli._verified import checkpoint_option
from actum.cli.verify import key_option, read_key, trust_option
from actum.evidence import Summary, other_conditions, period_in_words, summarize, write_summary

_ROWS_MAX = 15
_DAYS_MAX = 62
Row = Sequence[str | int]


def _table(head: Row, rows: Sequence[Row], rows_max: int = _ROWS_MAX) -> Iterator[str]:
    """A heading that starts with `>` stands over numbers. Nothing is printed for no rows."""
    if not rows:
        return
    shown = [
        [f"{it:,}" if isinstance(it, int) else inert(it) for it in row] for row in rows[:rows_max]
    ]
    shown.insert(0, [str(it).lstrip(">").upper() for it in head])
    widths = [min(max(map(len, column)), 60) for column in zip(*shown, strict=True)]
    pads = [str.rjust if str(it).startswith(">") else str.ljust for it in head]
    yield ""
    for row in shown:
        yield "  ".join(pad(it, n) for pad, it, n in zip(pads, row, widths, strict=True)).rstrip()
    if rows[rows_max:]:
        yield f"and {len(rows) - rows_max:,} more, which --json lists"


def _activity(it: Summary) -> Iterator[str]:
    verdicts = [verdict for verdict, count in it.actions.items() if count]
    for name, counts in [
        ("day", it.by_day[::-1] if it.by_day[_DAYS_MAX:] else it.by_day),
        ("principal", it.by_principal),
        ("agent", it.by_agent),
        ("tool", it.by_tool),
    ]:
        rows = [[one.name or "(none)", *(getattr(one, v) for v in verdicts)] for one in counts]
        rows_max = _DAYS_MAX if name == "day" else _ROWS_MAX
        yield from _table([name, *(f">{verdict}" for verdict in verdicts)], rows, rows_max)
    sums: list[Row] = [
        [
            *(one.tool, one.fact, one.calls),
            *(f"{amount:,f}" for amount in (one.total, one.unauthorized, one.blocked)),
            one.uncounted,
        ]
        for one in it.sums
    ]
    head = ["tool", "fact", ">calls", ">total", ">of it unauthorized", ">blocked", ">uncounted"]
    yield from _table(head, sums, len(sums))
    for name, causes in [("unauthorized", it.unauthorized), ("denied", it.denials)]:
        rows = [[c.code or f"by the host: {c.reason or 'no reason'}", c.count] for c in causes]
        yield from _table([f"{name} as", ">actions"], rows)


def _standing(it: Summary) -> Iterator[str]:
    approved, rejected = it.approvals.approved_by, it.approvals.rejected_by
    answers: list[Row] = [
        [name, approved.get(name, 0), rejected.get(name, 0)] for name in approved | rejected
    ]
    yield from _table(["approver", ">approved", ">rejected"], answers)
    grants: list[Row] = [
        [
            one.grant_id,
            one.principal,
            one.agent + " (suspended)" * one.suspended,
            one.scope,
            one.expires_at.date().isoformat() if one.expires_at else "never",
            one.actions,
        ]
        for one in sorted(it.open_grants, key=lambda one: -one.actions)
    ]
    yield from _table(["open grant", "from", "to", "scope", "expires", ">actions"], grants)
    gaps: list[Row] = [
        [
            one.agent,
            one.link,
            *(f"{at:%Y-%m-%d %H:%M:%S}" for at in (one.since, one.until)),
            one.calls,
        ]
        for one in reversed(it.gaps)
    ]
    yield from _table(["unrecorded by", "under", "from", "to", ">calls"], gaps)
    holds = [[one.matter, one.logged_at.date().isoformat(), held(one)] for one in it.holds]
    yield from _table(["hold", "since", "on"], holds)
    removals: list[Row] = [
        [one.kind, one.logged_at.date().isoformat(), one.records, one.unauthorized]
        for one in reversed(it.removals)
    ]
    yield from _table(["removal", "on", ">records", ">unauthorized"], removals)


def _lines(it: Summary) -> Iterator[str]:
    firm = f", kept for {it.deployer}" * (it.deployer != it.origin)
    yield f"{it.origin}{firm}: intact, {counted(it.records, 'record')}"
    yield f"  period      {period_in_words(it.filter)}"
    if others := other_conditions(it.filter):
        yield f"  only        {'; '.join(map(' '.join, others))}"
    yield f"  actions     {tally(it.actions)}"
    if it.removed:
        yield f"  incomplete  {it.removed}"
    if it.gaps:
        missed = counted(sum(gap.calls for gap in it.gaps), "call")
        yield f"  unrecorded  {missed} ran while the recorder was away"
    asked = it.approvals
    counts = {"asked for": asked.requested, "used": asked.spent, "waiting": asked.waiting}
    yield f"  approvals   {tally(counts)}"
    standing = f"{counted(len(it.open_grants), 'open grant')} and {counted(len(it.holds), 'hold')}"
    yield f"  standing    {standing} at {it.as_of:%Y-%m-%d %H:%M} UTC"
    yield f"  whole log   {counted(it.unacknowledged, 'violation')} not acknowledged"
    if codes := sorted({note.code for note in it.notes}):
        yield f"  notes       {', '.join(codes)}; see `actum verify`"
    yield from _activity(it)
    yield from _standing(it)


def _from_recorder(url: str, conditions: Filter) -> Summary:
    from actum._engine.remote.connection import connect
    from actum._engine.remote.questions import ask_and_wait

    with connect(url) as connection:
        return ask_and_wait(connection, "/v1/summary", Summary, conditions)


@click.command("summary")
@click.argument("path", metavar="LOG|URL|ARCHIVE", type=click.Path())
@click.option(
    "--out",
    type=click.Path(path_type=Path, dir_okay=False),
    metavar="FILE",
    help="Write one HTML page with charts.",
)
@key_option
@checkpoint_option
@trust_option
@filter_options
@json_option
def command(
    path: str,
    out: Path | None,
    key: str | None,
    checkpoint: Path | None,
    trust: Path | None,
    as_json: bool,
    **conditions: Unpack[Filter],
) -> None:
    """Verify a log or an archive, and sum it up: who did what, how much, and what was blocked.

    It also lists approvals, the grants and holds that stood at the period's end, and disposals.
    It exits 0 whatever the verdicts, and 1 for a damaged log. Given a URL, the recorder does the
    verifying, and the summary is its word.
    """
    if is_url(path):
        refuse_verifying_by_url(key, checkpoint, trust)
        summary = _from_recorder(path, conditions)
    else:
        trusted = None if key is None else read_key(key)
        with progress_bar("Verifying") as progress:
            summary = summarize(
                path,
                key=trusted,
                checkpoint=checkpoint,
                trust=trust,
                progress=progress,
                **conditions,
            )
    if out:
        write_summary(summary, out)
    if as_json:
        say_json(summary)
    elif out:
        say(f"Wrote {out}. Actions: {tally(summary.actions)}.")
    else:
        for line in _lines(summary):
            say(line)
