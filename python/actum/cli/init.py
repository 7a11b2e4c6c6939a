"""`actum init`."""

import os

import click

from actum import Log, _core
from actum.cli._keyring import encrypt_option, new_passphrase
from actum.cli._output import json_option, log_argument, say, say_json


@click.command("init")
@log_argument
@click.option(
    "--origin", required=True, metavar="NAME", help="The log's name, such as example.com/agents."
)
@click.option("--deployer", metavar="NAME", help="Who answers for unattributed actions.")
@click.option(
    "--authority-domain",
    metavar="NAME",
    help="A name that a fleet's logs share.  [default: the origin]",
)
@click.option("--exist-ok", is_flag=True, help="Succeed if this log is there already.")
@click.option(
    "--pseudonyms",
    is_flag=True,
    help="Log people under random names. Keep their real names beside the log.",
)
@encrypt_option
@json_option
def command(
    path: str,
    origin: str,
    deployer: str | None,
    authority_domain: str | None,
    exist_ok: bool,
    pseudonyms: bool,
    encrypt: bool,
    as_json: bool,
) -> None:
    """Make a log, and a key for it under ACTUM_HOME.

    If ACTUM_SIGNER names a PEM file or a key's URI, that is the log's key, and none is made.
    """
    with Log.create(
        path,
        origin=origin,
        deployer=deployer,
        authority_domain=authority_domain,
        exist_ok=exist_ok,
        pseudonyms=pseudonyms,
        passphrase=new_passphrase(encrypt),
    ) as log:
        key, home = log.verifier_key, _core.home()
    if as_json:
        say_json({"path": str(log.path), "origin": origin, "key": key, "home": str(home)})
        return
    say(f"The log {origin} is ready in {path}.")
    say(f"Verifier key: {key}")
    place = "that of ACTUM_SIGNER" if os.environ.get("ACTUM_SIGNER") else f"under {home}"
    say(f"Give that key to whoever will verify. The private key is {place}; back it up.")
