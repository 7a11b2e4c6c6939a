"""Commits clients' batches on a log that keeps payloads."""

from collections.abc import Sequence
from typing import NamedTuple

from actum._core import Answer, Request, protocol
from actum._engine.engine import Engine
from actum._engine.payloads.subjects import check_subject
from actum._engine.payloads.writer import Hashed, PayloadWriter
from actum._engine.remote import wire
from actum.errors import Denied, InvalidInput, NotFound


class _Taken(NamedTuple):
    batch: protocol.Batch
    position: int
    request: Request

    def refuse(self, error: BaseException) -> None:
        self.batch.end(self.position, wire.Problem.of(error), None, False)


def commit_with_payloads(
    engine: Engine, writer: PayloadWriter, batches: Sequence[protocol.Batch]
) -> None:
    taken = [_Taken(batch, *pair) for batch in batches for pair in batch.take()]
    # An outcome may have come in the same batch as its action.
    unplaced = _commit(engine, writer, _commit(engine, writer, taken))
    for one in unplaced:
        one.refuse(NotFound(f"the log holds no action {one.request.action_id} of this agent's"))


def _commit(engine: Engine, writer: PayloadWriter, taken: list[_Taken]) -> list[_Taken]:
    """Returns the results whose actions are not in the log."""
    ready, unplaced = [], []
    for one in taken:
        try:
            ready.append(one._replace(request=_checked(engine, writer, one.request)))
        except NotFound:
            unplaced.append(one)
        except (Denied, InvalidInput) as refusal:
            one.refuse(refusal)
    replies, hashed = writer.submit_hashed([it.request for it in ready]) if ready else ((), {})
    for at, (one, reply) in enumerate(zip(ready, replies, strict=True)):
        if isinstance(reply, Answer):
            how = hashed.get(at) or Hashed(one.request)
            salt = bytes.fromhex(how.salt) if how.salt else None
            one.batch.end(one.position, reply, salt, how.is_erased)
        else:
            one.refuse(reply)
    return unplaced


def _checked(engine: Engine, writer: PayloadWriter, request: Request) -> Request:
    if request.payload is None:
        if writer.keeps and request.links:
            raise Denied("this recorder keeps payloads, so it needs the args", "args_required")
        return request
    for subject in request.subjects:
        check_subject(subject)
    if request.lacks_action_index:
        return request.with_action_index(engine.action_index(request.action_id or ""))
    return request
