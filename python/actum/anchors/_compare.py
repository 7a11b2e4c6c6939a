"""Two checkpoints: one history, or a fork."""

import os
from collections.abc import Sequence
from pathlib import Path

import msgspec

from actum._base.note import read_note
from actum._core import anchor as core
from actum._engine.engine import Engine
from actum._engine.log import Log, StrPath
from actum.errors import InvalidInput

Note = str | bytes | os.PathLike[str]


class Comparison(msgspec.Struct, frozen=True, kw_only=True):
    """The result of comparing two checkpoints.

    `proof` shows that the first `old_size` records under the larger one have the root hash
    `prefix_root`. If that is not `old_root`, the log has signed two histories. `cautions` names
    each checkpoint whose key a source log had retired or has declared compromised.
    """

    consistent: bool
    origin: str
    old_size: int
    old_root: bytes
    new_size: int
    new_root: bytes
    prefix_root: bytes
    proof: list[bytes]
    cautions: list[str]

    def __bool__(self) -> bool:
        return self.consistent


def compare(
    a: Note, b: Note, source: Log | StrPath | None = None, *, keys: str | Sequence[str] = ()
) -> Comparison:
    """Prove two signed checkpoints consistent, or show their fork. Either may be the larger.

    `source` is a log or a folder of tiles that holds the larger one; equal sizes need none.
    `keys` default to a source log's own, and are followed through its rotations. If nothing can
    be shown, InvalidInput is raised.
    """
    if source is not None and not isinstance(source, Log) and Path(source, "segments").is_dir():
        with Log.open(source, read_only=True) as log:
            return compare(a, b, log, keys=keys)
    keys = [keys] if isinstance(keys, str) else list(keys)
    if not keys and isinstance(source, Log):
        keys = source.verifier_keys
    if not keys:
        raise InvalidInput("give the log's key: a checkpoint that anyone could write shows nothing")
    notes = [(_name(a, "first"), read_note(a)), (_name(b, "second"), read_note(b))]
    if isinstance(source, Log):
        found = Engine(source).run(lambda handle: core.compare(notes, keys, handle))
    else:
        found = core.compare(notes, keys, source)
    return msgspec.json.decode(found, type=Comparison)


def _name(note: Note, place: str) -> str:
    return os.fspath(note) if isinstance(note, os.PathLike) else f"the {place} checkpoint"
