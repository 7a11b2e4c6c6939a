"""A log's envelopes as C2SP tiles."""

import msgspec

from actum._core import anchor as core
from actum._engine.engine import Engine
from actum._engine.log import Log, StrPath
from actum._engine.rows import Progress
from actum.errors import NotFound


class Published(msgspec.Struct, frozen=True, kw_only=True):
    """How many records the published checkpoint covers, and how many tiles this run wrote."""

    size: int
    tiles_written: int


def tile(log: Log, path: str) -> bytes:
    """The bytes at a path such as `tile/0/x001/234.p/7`. Raises NotFound if there are none yet."""
    return Engine(log).run(core.tile, path)


def published_checkpoint(log: Log, *, cosigned: bool = False) -> str:
    """The checkpoint to serve beside the tiles.

    It is the newest cosigned one if only anchors came after it, or if `cosigned` is set.
    Otherwise it is a new one.
    """
    settled, end = Engine(log).run(core.closing_anchors)
    indexes = Engine(log).run(core.anchor_indexes) if cosigned else range(settled, end)
    for index in reversed(indexes):
        note, size, cosignatures = core.read_anchor(Engine(log).body(index) or b"") or ("", 0, 0)
        if cosignatures and (cosigned or size >= settled):
            return note
    if cosigned:
        raise NotFound("the log holds no cosigned checkpoint; `actum anchor` gets one")
    return log.checkpoint()


def publish(
    log: Log, out: StrPath, *, cosigned: bool = False, progress: Progress | None = None
) -> Published:
    """Write the tiles that the folder `out` lacks, and then the checkpoint. No body is written."""
    note = published_checkpoint(log, cosigned=cosigned)
    size, tiles_written = Engine(log).run(core.publish, note, out, progress)
    return Published(size=size, tiles_written=tiles_written)
