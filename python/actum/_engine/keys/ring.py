"""A log's keys and those of its subjects: what the host does with them."""

from typing import TYPE_CHECKING, Literal

import msgspec
from msgspec.structs import replace

from actum._base.note import Note, read_note
from actum._base.notices import warn
from actum._core import keys as core
from actum._engine.journal.place import is_journalled
from actum._engine.keys import pem
from actum._engine.keys.signer import Signer, StrPath
from actum._engine.keys.statement import Kind, Statement, as_statement, sign_enrolment
from actum._engine.names import directory_of
from actum.errors import InvalidInput

if TYPE_CHECKING:
    from actum._engine.controls import Controls
    from actum._engine.log import Log


class Submitted(msgspec.Struct, frozen=True, kw_only=True):
    """Where a statement stands in the log. `added` is false if there was nothing to add."""

    kind: Kind
    id: str
    index: int
    added: bool


class KeyEntry(msgspec.Struct, frozen=True, kw_only=True):
    """One key, and the record that brought it in. The log's own keys have no subject."""

    subject: str | None
    key: str
    index: int
    state: Literal["current", "replaced", "compromised"]
    recovered: bool
    """The host put it in without the consent of the key before it."""


def admit(log: "Log", statement: Statement, recover: bool, observe: bool = False) -> Submitted:
    index, added = core.submit(log._handle, bytes(statement), recover=recover, observe=observe)
    return Submitted(kind=statement.kind, id=statement.id, index=index, added=added)


def submit(log: "Controls", statement: Statement | StrPath, *, observe: bool = False) -> Submitted:
    """Admit a signed statement, to a log or through a connection, or raise `Denied`.

    Submitting it again adds nothing.
    A grant that asks to be observed and not enforced needs the host's consent, `observe`.
    """
    statement = as_statement(statement)
    return log._submit(statement, observe and statement.kind == "grant")


def enrol(
    log: "Controls", subject: str, signer: Signer, *, replaces: Signer | None = None
) -> Submitted:
    """Give a principal or agent its key. From then on the host cannot grant in its name."""
    domain, subject = log.authority_domain, log._conceal(subject)
    return submit(log, sign_enrolment(signer, subject, domain=domain, replaces=replaces))


def recover(log: "Log", statement: Statement | StrPath) -> Submitted:
    """Replace a lost key on the host's word, given a statement from `sign_recovery`."""
    return admit(log, as_statement(statement), recover=True)


def statement_of(log: "Log", link_id: str) -> Statement:
    """Return a grant or hand-off as a statement, to pass to `sign_handoff` as the parent."""
    return Statement(core.statement_of(log._handle, link_id))


def list_keys(log: "Log") -> list[KeyEntry]:
    """Every key that the log or a subject has had, in the log's order."""
    names = directory_of(log.path)
    return [replace(it, subject=it.subject and names(it.subject)) for it in _logged_keys(log)]


def _logged_keys(log: "Log") -> list[KeyEntry]:
    keys, declarations = core.list_keys(log._handle)
    compromised = {msgspec.json.decode(log._handle.body(at) or b"")["key"] for at in declarations}
    keys.sort(key=lambda key: key[2])
    newest = {subject: index for subject, _, index, _ in keys}
    entries = []
    for subject, key, index, recovered_at in keys:
        entry = KeyEntry(
            subject=subject,
            key=key,
            index=index,
            state="current" if newest[subject] == index else "replaced",
            recovered=recovered_at == index,
        )
        if subject is None and key in compromised:
            entry = replace(entry, state="compromised")
        entries.append(entry)
    return entries


def subject_of(log: "Log", signer: Signer) -> str:
    """The one subject whose present key this is."""
    names = [
        entry.subject
        for entry in _logged_keys(log)
        if entry.subject and entry.state == "current"
        if entry.key == core.subject_key(signer, entry.subject)
    ]
    if len(names) != 1:
        raise InvalidInput(f"by: {len(names)} subjects have enrolled this key; say who signs")
    return names[0]


def rotate(log: "Log", signer: Signer | None = None, *, passphrase: str | None = None) -> str:
    """Replace the log's key with a new one that it signs, and return the new verifier key.

    The new key is `signer`, or else a new file under `ACTUM_HOME`. That is encrypted with
    `passphrase`, or with the old file's if it had one.
    """
    return core.rotate(log._handle, _successor(log, signer, passphrase))


def _successor(log: "Log", signer: Signer | None, passphrase: str | None) -> Signer:
    """The next key, once it is where the log's writers will look for it."""
    log._handle.attach()
    if is_journalled(log.path):
        warn("the other hosts of this log's journal cannot lead until they have the new key")
    if signer is not None:
        if passphrase is not None:
            raise InvalidInput("a passphrase is for a new file; give that or a signer")
        log._keychain.signers.append(signer)
        return signer
    old = core.key_path(log.verifier_key, log.verifier_keys[-1])
    if passphrase is None and not old.exists():
        raise InvalidInput(
            "the log's key is held by a signer, and would become a plain file; "
            "name the new key, or give a passphrase"
        )
    if passphrase is None and pem.is_encrypted(old):
        passphrase = pem.read(old, log._keychain.passphrase)[1]
    return log._keychain.make_key(log.origin, log.verifier_key, passphrase)


def declare_compromise(
    log: "Log",
    checkpoint: Note,
    *,
    key: str | None = None,
    reason: str | None = None,
    signer: Signer | None = None,
    passphrase: str | None = None,
) -> int:
    """Record that others may have held a log key since `checkpoint`, and return the record's index.

    `key` defaults to the key that the log used at that checkpoint. If the log still uses it, it is
    first rotated, with `signer` and `passphrase`. What the compromised key sealed after the
    checkpoint fails verification for good.
    """
    note = read_note(checkpoint)
    suspect = core.suspect_key(log._handle, key, note, reason)
    new = _successor(log, signer, passphrase) if suspect == log.verifier_keys[-1] else None
    return core.declare_compromise(log._handle, suspect, note, reason, new)
