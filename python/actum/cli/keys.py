"""`actum keys`."""

import click

from actum import Log, keys
from actum._engine.engine import Engine, concealed_by
from actum._engine.keys.signer import keeper_of
from actum._gates.source import open_source
from actum.cli._keyring import KEY, encrypt_option, new_passphrase
from actum.cli._links import statement_from
from actum.cli._output import json_option, log_argument, say, say_exact, say_json, source_argument
from actum.cli.submit import say_submitted
from actum.errors import InvalidInput

to_option = click.option(
    "--to", "signer", type=KEY, help="The log's next key: a PEM file or a key's URI."
)


@click.group("keys")
def command() -> None:
    """Make, enrol, replace and list keys.

    A KEY is a PEM file, or a pkcs11:, vault: or awskms: URI.
    """


@command.command("new")
@click.argument("target", metavar="KEY")
@click.option("--subject", default="key", metavar="NAME", help="Whose key it will be.")
@encrypt_option
@json_option
def new(target: str, subject: str, encrypt: bool, as_json: bool) -> None:
    """Make an Ed25519 key, and print its verifier key."""
    if encrypt and keeper_of(target):
        raise InvalidInput("--encrypt is for a key in a file")
    key = keys.new_key(target, passphrase=new_passphrase(encrypt))
    _say_key(keys.verifier_key(key, subject or "key"), as_json)


@command.command("show")
@click.argument("signer", metavar="KEY", type=KEY)
@click.option("--subject", default="key", metavar="NAME", help="Whose key it is.")
@json_option
def show(signer: keys.Signer, subject: str, as_json: bool) -> None:
    """Print a key's verifier key, for a trust file."""
    _say_key(keys.verifier_key(signer, subject), as_json)


def _say_key(key: str, as_json: bool) -> None:
    if as_json:
        say_json({"key": key})
    else:
        say_exact(key)


@command.command("enrol")
@source_argument
@click.argument("subject")
@click.option("--key", "signer", required=True, type=KEY, help="The subject's key.")
@click.option("--replaces", type=KEY, help="Its present key, if it has one.")
@json_option
def enrol(
    path: str, subject: str, signer: keys.Signer, replaces: keys.Signer | None, as_json: bool
) -> None:
    """Give a principal or agent its own key.

    From then on the host cannot grant or hand off in its name. For a key that this machine
    should not see, use `actum sign enrol` and `actum submit`.
    """
    with open_source(path) as log:
        domain, subject = log.authority_domain, concealed_by(log, subject)
        statement = keys.sign_enrolment(signer, subject, domain=domain, replaces=replaces)
        say_submitted(statement, keys.submit(log, statement), as_json)


@command.command("recover")
@log_argument
@click.argument("subject")
@click.option("--statement", "file", type=click.Path(), help="A file from `actum sign recover`.")
@click.option("--key", "signer", type=KEY, help="The new key itself, in place of --statement.")
@click.option("--reason", help="With --key: what became of the old one.")
@json_option
def recover(
    path: str,
    subject: str,
    file: str | None,
    signer: keys.Signer | None,
    reason: str | None,
    as_json: bool,
) -> None:
    """Replace a subject's lost key, on the host's word.

    Every later answer about that subject says so.
    """
    with Log.open(path) as log:
        logged = Engine(log).conceal(subject)
        if file and not (signer or reason):
            statement = keys.Statement.read(file)
        elif signer and reason and not file:
            domain = log.authority_domain
            statement = keys.sign_recovery(signer, logged, domain=domain, reason=reason)
        else:
            raise InvalidInput("give either --statement, or --key and --reason")
        if statement.id != logged:
            raise InvalidInput(f"{file} is about {statement.id}, not {subject}")
        say_submitted(statement, keys.recover(log, statement), as_json)


@command.command("rotate")
@log_argument
@to_option
@encrypt_option
@json_option
def rotate(path: str, signer: keys.Signer | None, encrypt: bool, as_json: bool) -> None:
    """Give the log a new key, signed by the old one.

    Verifiers go on using the first key. Without --to, the new key is a file under ACTUM_HOME.
    """
    with Log.open(path) as log:
        key = keys.rotate(log, signer, passphrase=new_passphrase(encrypt))
    if as_json:
        say_json({"key": key})
        return
    say(f"The log now signs with {key}")
    say("Verifiers keep the first key. Give this one to witnesses.")
    if signer:
        say("Set ACTUM_SIGNER to the new key wherever the log is written.")


@command.command("compromise")
@log_argument
@click.option(
    "--checkpoint", required=True, type=click.Path(), help="The last checkpoint beyond doubt."
)
@click.option(
    "--key", metavar="VKEY", help="The stolen key. By default, the log's key at that checkpoint."
)
@click.option("--reason", help="What happened.")
@to_option
@encrypt_option
@json_option
def compromise(
    path: str,
    checkpoint: str,
    key: str | None,
    reason: str | None,
    signer: keys.Signer | None,
    encrypt: bool,
    as_json: bool,
) -> None:
    """Declare that others may have held a log key.

    If the log still uses that key, it is rotated first. What the key sealed after the
    checkpoint fails verification from then on, and this cannot be taken back.
    """
    with Log.open(path) as log:
        passphrase = new_passphrase(encrypt)
        index = keys.declare_compromise(
            log, checkpoint, key=key, reason=reason, signer=signer, passphrase=passphrase
        )
        present = log.verifier_keys[-1]
    if as_json:
        say_json({"index": index, "key": present})
        return
    say(f"Record {index} declares the compromise. `actum verify` lists the records in doubt.")
    say(f"The log signs with {present}")


@command.command("list")
@source_argument
@json_option
def list_(path: str, as_json: bool) -> None:
    """List the authority domain, and every key in the log."""
    with open_source(path, read_only=True) as log:
        domain = log.authority_domain
        if isinstance(log, Log):
            entries = keys.list_keys(log)
        else:
            from actum._engine.remote.questions import ask

            entries = ask(log, "/v1/keys", list[keys.KeyEntry])
    if as_json:
        say_json({"authority_domain": domain, "keys": entries})
        return
    say(f"Authority domain: {domain}")
    for entry in entries:
        how = ", RECOVERED on the host's word" if entry.recovered else ""
        say(f"{entry.subject or '(the log)'}: {entry.state}, from record {entry.index}{how}")
        say(f"  {entry.key}")


@command.command("statement")
@source_argument
@click.argument("link_id", metavar="ID")
def statement(path: str, link_id: str) -> None:
    """Print a grant or hand-off for `actum sign handoff`."""
    with open_source(path, read_only=True) as log:
        say_exact(bytes(statement_from(log, link_id)).decode())
