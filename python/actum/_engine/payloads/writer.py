"""Stands between a channel and the engine, and makes each payload durable before its record."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import msgspec

from actum import _core
from actum._core import Answer, Request, salted_digest
from actum._engine.payloads.packs import line_of, marked_as_kept
from actum._engine.payloads.payload import SALT_BYTES, SALTED, Header, Place, name_of
from actum._engine.payloads.salts import RequestSalts
from actum._engine.payloads.store import Store, as_storage_error, disk_errors
from actum.errors import InvalidInput, NotFound

_Reply = Answer | BaseException
OPEN_ACTIONS_MAX = 100_000
# An open action with more bytes than this in its line's header has them read again for its result.
REMEMBERED_BYTES_MAX = 512


class _Line(msgspec.Struct, gc=False):
    name: str
    text: bytes
    header: Header | None
    """Given if it is small enough to remember."""


class Hashed(msgspec.Struct, gc=False):
    """A request with the hash that is to be logged, and the salt of that hash if it has one."""

    request: Request
    salt: str | None = None
    is_erased: bool = False
    """It is a result that gets no hash, because its action was erased."""


class PayloadWriter:
    """Unless it `keeps`, it only lets a repeat be compared with what another writer salted."""

    def __init__(self, handle: _core.Handle, log_path: Path, *, keeps: bool) -> None:
        self.keeps = keeps
        self._handle = handle
        self._store = Store(log_path)
        self._salts = RequestSalts(handle, self._store)
        self._size_seen = handle.size()
        self._open: dict[int, tuple[Place, Header | None]] = {}
        """The arguments of the actions that were logged here and have no result yet."""
        with disk_errors():
            self._store.create()

    def submit(self, requests: Sequence[Request]) -> Sequence[_Reply]:
        return self.submit_hashed(requests)[0]

    def submit_hashed(
        self, requests: Sequence[Request]
    ) -> tuple[Sequence[_Reply], dict[int, Hashed]]:
        """The replies and, by position, how the requests were hashed."""
        if not any(it.payload is not None and (self.keeps or it.action_id) for it in requests):
            return self._handle.submit(requests), {}
        with disk_errors(), self._holding() as pack:
            replies, hashed = self._commit(requests, pack, refused=False)
            # A repeat that was given another salt than its first try looks like another request.
            for position, (request, reply) in enumerate(zip(requests, replies, strict=True)):
                if isinstance(reply, InvalidInput) and request.action_id and request.payload:
                    [replies[position]], again = self._commit([request], pack, refused=True)
                    hashed[position] = again.get(0, Hashed(request))
        return replies, hashed

    def _holding(self) -> AbstractContextManager[Path | OSError | None]:
        if self.keeps:
            return self._store.writing(self._handle.size)
        return self._store.locked(exclusive=False)

    def _commit(
        self, requests: Sequence[Request], pack: Path | OSError | None, *, refused: bool
    ) -> tuple[list[_Reply], dict[int, Hashed]]:
        replies: dict[int, _Reply] = {}
        ready: dict[int, Hashed] = {}
        lines: dict[int, _Line] = {}
        earlier = self._salts.candidates(requests) if self.keeps else {}
        ending = (self._open.get(it.action_index or 0) for it in requests)
        unerased = marked_as_kept(it[0] for it in ending if it)
        for position, asked in enumerate(requests):
            try:
                ready[position], line = self._prepare(asked, refused, earlier, unerased)
            except Exception as error:
                replies[position] = as_storage_error(error)
                continue
            if line:
                lines[position] = line
        places: dict[int, Place] = {}
        try:
            if lines and isinstance(pack, OSError):
                raise pack
            if lines and isinstance(pack, Path):
                written = self._store.write(pack, [(it.name, it.text) for it in lines.values()])
                places = dict(zip(lines, written, strict=True))
        except OSError as error:
            # A revocation in the same batch must not fail with them.
            for position in lines:
                replies[position] = as_storage_error(error)
                del ready[position]
        try:
            answers = self._handle.submit([it.request for it in ready.values()])
            replies.update(zip(ready, answers, strict=True))
        except InvalidInput:
            for place in places.values():
                self._store.discard(place)
            raise
        self._note([(requests[at], it, lines[at].header, replies[at]) for at, it in places.items()])
        return [replies[position] for position in range(len(requests))], ready

    def _note(self, answered: list[tuple[Request, Place, Header | None, _Reply]]) -> None:
        if len(self._open) > OPEN_ACTIONS_MAX:
            self._open = {}
        noted = []
        for request, place, header, reply in answered:
            if isinstance(reply, Answer) and not reply.repeated:
                noted.append((place, reply.index))
                if request.action_index is None:
                    self._open[reply.index] = place, header
            elif isinstance(reply, Answer | InvalidInput):
                self._store.discard(place)
        if noted:
            self._store.note_indexes(noted[0][0].path, noted)
            self._size_seen = noted[-1][1] + 1

    def _prepare(
        self, request: Request, refused: bool, earlier: dict[str, list[int]], unerased: set[Place]
    ) -> tuple[Hashed, _Line | None]:
        """Most outcomes are the first of their action, so only a `refused` one is looked up."""
        if (payload := request.payload) is None:
            return Hashed(request), None
        index = request.action_index
        if logged := self._logged_hash(request) if refused or index is None else None:
            return self._hash_as(*logged, payload, request), None
        if not self.keeps:
            return Hashed(request), None
        if index is None:
            grant_id, link_id = request.links or ("", "")
            first = self._salts.find(earlier.get(link_id, ()), payload)
            subjects, salt = (first.subjects, first.salt) if first else ((), None)
            return self._salt(request, payload, self._handle.issuer(grant_id), subjects, salt)
        place, header = self._open.pop(index, (None, None))
        if header and place in unerased:
            return self._salt(request, payload, header.principal, header.subjects)
        principal = None
        if place is None:
            action = self._body(index) if index < self._handle.size() else {}
            principal, digest = action.get("principal"), action.get("args_hash", "")
            if not digest.startswith(SALTED):
                return self._salt(request, payload, principal, ())
            place = self._store.place_of(digest, index)
        if (kept := self._store.read(place)) is None:
            # The action was erased while its tool ran. Its result must not bring the data back.
            return Hashed(request.with_hash(None), is_erased=True), None
        header = kept[0]
        about = (header.principal, header.subjects) if header else (principal, ())
        return self._salt(request, payload, *about)

    def _logged_hash(self, request: Request) -> tuple[str, int] | None:
        """The hash that the log has for an earlier try of this request, and that record's index."""
        if request.action_id is None:
            return None
        try:
            if request.action_index is None:
                index = self._handle.action_index(request.action_id)
                digest = self._body(index).get("args_hash")
            else:
                told = msgspec.json.decode(self._handle.explain(request.action_id))["outcome"] or {}
                digest, index = told.get("result_hash"), told.get("index", 0)
        except NotFound:
            return None
        return (digest, index) if digest else None

    def _hash_as(self, logged: str, index: int, payload: bytes, request: Request) -> Hashed:
        """Hashes as the first try did, so that the engine can tell a repeat from a reused id."""
        if not logged.startswith(SALTED):
            return Hashed(request.with_hash(_core.digest(payload)))
        if kept := self._store.load(logged, index):
            return Hashed(request.with_hash(salted_digest(kept[0].salt, payload)), kept[0].salt)
        raise InvalidInput(
            f"action_id: the payload of {request.action_id} was erased, so this call cannot be "
            "compared with it"
        )

    def _salt(
        self,
        request: Request,
        payload: bytes,
        principal: str | None,
        subjects: tuple[str, ...],
        salt: str | None = None,
    ) -> tuple[Hashed, _Line]:
        header = Header(
            after=self._size_seen,
            action_index=request.action_index,
            principal=principal,
            subjects=tuple(sorted({*request.subjects, *subjects})),
            salt=salt or os.urandom(SALT_BYTES).hex(),
        )
        name = name_of(digest := salted_digest(header.salt, payload))
        text = line_of(name, header, payload)
        is_small = len(text) - len(payload) <= REMEMBERED_BYTES_MAX
        line = _Line(name, text, header if is_small else None)
        return Hashed(request.with_hash(digest), header.salt), line

    def _body(self, index: int) -> dict[str, Any]:
        return msgspec.json.decode(self._handle.body(index) or b"{}", type=dict[str, Any])
