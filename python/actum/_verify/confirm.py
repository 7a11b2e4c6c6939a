"""Shows that given arguments are the ones whose hash and facts an action holds."""

import hmac
import os
from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec

from actum import _core
from actum._base.note import Note
from actum._base.values import encode_value
from actum._core.terms import facts_in
from actum._engine.log import StrPath
from actum._engine.payloads.payload import SALTED
from actum._engine.results import Explanation
from actum._verify import payloads
from actum._verify.bundle import open_bundle
from actum._verify.reading import open_for_reading
from actum.errors import InvalidInput, NotFound
from actum.records import Facts

if TYPE_CHECKING:
    from actum._verify.trust import TrustLike


def confirm(
    path: StrPath,
    action_id: str,
    args: object,
    *,
    salt: bytes | None = None,
    key: str | None = None,
    checkpoint: Note | None = None,
    trust: "TrustLike | None" = None,
) -> bool:
    """Return whether an action of a log or a bundle was recorded with these arguments.

    Its recorded facts must match the arguments too. A bundle is verified first, and so is a log if
    a key, a checkpoint or a trust file is given. Evidence that fails raises Damaged. Without
    `salt`, that of a kept payload is used.
    """
    action, salt = recorded(path, action_id, salt, key, checkpoint, trust)
    json = encode_value(args)
    same = hash_like(action.args_hash, json, salt) == action.args_hash
    return same and facts_like(action, json) == action.facts


def is_verified_first(path: StrPath, *grounds: object) -> bool:
    return os.path.isfile(path) or any(each is not None for each in grounds)


def recorded(
    path: StrPath,
    action_id: str,
    salt: bytes | None,
    key: str | None,
    checkpoint: Note | None,
    trust: "TrustLike | None",
) -> tuple[Explanation, bytes | None]:
    """The action, and the salt that was given or else kept."""
    if os.path.isfile(path):
        bundle = open_bundle(path, key=key, checkpoint=checkpoint, trust=trust)
        for kept in bundle.payloads:
            if salt is None and (kept.action_id, kept.part) == (action_id, "args"):
                salt = bytes.fromhex(kept.salt)
        return bundle.explain(action_id), salt
    with open_for_reading(path, key, checkpoint, trust) as log:
        if salt is None:
            with suppress(NotFound):
                salt = bytes.fromhex(payloads.read(log, action_id).salt)
        return log.explain(action_id), salt


def hash_like(recorded: str, json: bytes, salt: bytes | None) -> str:
    """Hash JSON text in the way that `recorded` was made."""
    if not recorded.startswith(SALTED):
        if salt is not None:
            raise InvalidInput("the action's hash has no salt; leave the salt out")
        return _core.digest(json)
    if salt is None:
        raise InvalidInput(
            "the action's hash is salted; give the salt that was kept for it. The log's host has "
            "it, and `actum bundle --payloads` puts it in a bundle"
        )
    return SALTED + hmac.digest(salt, _core.canonicalize(json), "sha256").hex()


def facts_like(action: Explanation, json: bytes) -> Facts:
    """The facts that JSON text gives under the action's policy.

    An action that came with a hash alone has no facts, and so has none that could be false.
    """
    if not action.facts:
        return {}
    taken = facts_in(msgspec.json.encode(action.declared_facts), json)
    return msgspec.json.decode(taken, type=Facts)
