"""`actum verify`."""

import re
from pathlib import Path
from typing import Any

import click

from actum._base.files import read_text
from actum._verify.verify import verify
from actum.cli._output import json_option, progress_bar
from actum.cli._report import exit_code, say_report, say_reports
from actum.cli._sources import require_folder
from actum.errors import InvalidInput, NotFound

_VKEY_SHAPE = re.compile(r"[^+\s]+\+[0-9a-fA-F]{8}\+\S+")


def read_key(given: str) -> str:
    """What looks like a vkey is one, so a file that came with the evidence cannot stand in."""
    if _VKEY_SHAPE.fullmatch(given.strip()):
        return given.strip()
    try:
        text = read_text(given, f"--key {given}").strip()
    except NotFound:
        raise InvalidInput(f"--key {given}: not a vkey, nor a file") from None
    if not _VKEY_SHAPE.fullmatch(text):
        raise InvalidInput(f"--key {given}: the file must hold one vkey, as `actum key` prints it")
    return text


key_option = click.option(
    "--key", metavar="VKEY|FILE", help="The verifier key.  [default: the pinned one]"
)
trust_option = click.option(
    "--trust",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="A trust file: the keys of logs, principals and witnesses, and the quorum.",
)


@click.command("verify")
@click.argument(
    "paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(), callback=require_folder
)
@key_option
@click.option(
    "--checkpoint",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="A signed checkpoint to verify against, in place of the pinned one.",
)
@trust_option
@click.option(
    "--allow-acknowledged",
    is_flag=True,
    help="Exit 3 only for a violation that nobody has acknowledged.",
)
@click.option("--payloads", is_flag=True, help="Check every payload that the log keeps.")
@click.option("--every-seal", is_flag=True, help="Check every seal, not each segment's last.")
@click.option(
    "--threads",
    type=click.IntRange(1, 1024),
    metavar="N",
    help="How many threads to use.  [default: one for each core]",
)
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
@click.option(
    "--resume",
    type=click.Path(path_type=Path, dir_okay=False),
    metavar="FILE",
    help="Skip what the run that left this file has verified, and update the file.",
)
@json_option
def command(
    paths: tuple[str, ...],
    key: str | None,
    checkpoint: Path | None,
    trust: Path | None,
    allow_acknowledged: bool,
    payloads: bool,
    every_seal: bool,
    threads: int | None,
    scheduler: str | None,
    resume: Path | None,
    as_json: bool,
) -> None:
    """Check logs, bundles or archives, local or at s3://, and judge every action again.

    A fleet's logs, given together, are also checked against each other's revocations.

    Exit codes: 0 fine; 1 damaged or untrusted; 3 intact, but a rule was broken.
    """
    checks: dict[str, Any] = {
        "key": None if key is None else read_key(key),
        "checkpoint": checkpoint,
        "trust": trust,
        "every_seal": every_seal,
        "threads": threads,
    }
    if len(paths) == 1 and not (scheduler or resume or paths[0].startswith("s3://")):
        with progress_bar("Verifying") as progress:
            report = verify(paths[0], **checks, payloads=payloads, progress=progress)
        say_report(report, as_json)
        raise SystemExit(exit_code(report, allow_acknowledged))
    if payloads:
        raise InvalidInput("--payloads takes one local log, without --scheduler or --resume")

    from actum._verify.many import verify_all

    with progress_bar("Verifying") as progress:
        bulk = verify_all(paths, **checks, scheduler=scheduler, resume=resume, progress=progress)
    if len(paths) == 1:
        say_report(bulk.reports[paths[0]], as_json)
    else:
        say_reports(bulk, as_json)
    raise SystemExit(exit_code(bulk, allow_acknowledged))
