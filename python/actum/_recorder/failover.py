"""A recorder with a journal: a standby that keeps its folder up to date, until it may lead."""

import os
import signal
import threading
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager, ExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Self

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from actum._base.text import inert
from actum._core import Handle
from actum._core import journal as core
from actum._engine.engine import Engine
from actum._engine.journal.place import journal_at
from actum._engine.log import Log
from actum._engine.remote import wire
from actum._recorder import lease as leases
from actum._recorder.http import RETRY_AFTER_SECONDS, as_json, logger
from actum._recorder.journal import join
from actum._recorder.lease import Lease
from actum.errors import ActumError, Damaged, InvalidInput, NotFound, StorageError

POLL_SECONDS = 0.1
PROBE_SECONDS = 1.0
STOP_SECONDS_MAX = 30.0

_REPORT = """
INSERT INTO hosts VALUES (%s, %s, %s, now()) ON CONFLICT (host)
DO UPDATE SET size = excluded.size, problem = excluded.problem, seen = excluded.seen
"""
_ASYNCHRONOUS = """
SELECT 1 FROM pg_stat_replication WHERE current_setting('synchronous_standby_names') = '' LIMIT 1
"""
_NOT_LEADING = as_json(
    wire.Problem.of(StorageError("this recorder is a standby, or cannot reach its journal")),
    503,
    {"Retry-After": str(RETRY_AFTER_SECONDS)},
)


class _Term(NamedTuple):
    """One spell as the leader."""

    log: Log
    lease: Lease
    app: ASGIApp
    parts: ExitStack


class Failover:
    """An ASGI application that answers 503 unless this host leads.

    Entering it brings the folder up to date, and takes the lead if that is free. Each term has a
    log and an application of its own, so nothing that a former leader believed outlives it.
    """

    def __init__(
        self,
        folder: Path,
        url: str,
        open_log: Callable[[], Log],
        serve: Callable[[Log], AbstractContextManager[ASGIApp]],
    ) -> None:
        self._folder, self._url, self._open_log, self._serve = folder, url, open_log, serve
        # The lease has a connection of its own, so that no long statement delays it.
        self._journal, self._for_lease = journal_at(url, folder), journal_at(url, folder)
        self._copy: Handle | None = None
        self._term: _Term | None = None
        self._key_tried: str | None = None
        self._problem: str | None = None
        """Why this host could not lead."""
        self._said, self._probed_at = "", 0.0
        self._stopping, self._stop = False, threading.Event()
        self._failure: BaseException | None = None
        self._thread = threading.Thread(target=self._run, name="actum-failover", daemon=True)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        term, withheld = self._term, False
        if term is None or not self._leads_in(term):
            return await _NOT_LEADING(scope, receive, send)

        async def send_while_leading(message: Message) -> None:
            nonlocal withheld
            # Another leader may know better by now, and every call is safe to repeat there.
            if message["type"] == "http.response.start" and not self._leads_in(term):
                withheld = True
                await _NOT_LEADING(scope, receive, send)
            if not withheld:
                await send(message)

        await term.app(scope, receive, send_while_leading)

    def _leads_in(self, term: _Term) -> bool:
        return self._term is term and term.lease.is_held()

    def __enter__(self) -> Self:
        self._stand_by()
        if self._journal.session.ask(_ASYNCHRONOUS):
            logger.warning(
                "actum: the database has replicas and waits for none. Promoting one can lose "
                "records: set synchronous_standby_names"
            )
        return self

    def start(self, announce: Callable[[], object]) -> None:
        """Call it once SIGTERM stops the server, which is how a fatal error ends the process."""
        self._thread.start()
        announce()

    @asynccontextmanager
    async def stopping(self) -> AsyncIterator[None]:
        """The server takes no more calls, so another host should lead."""
        self._stopping = True
        if term := self._term:
            term.lease.end_soon()
        yield

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        if self._thread.is_alive():
            self._thread.join(STOP_SECONDS_MAX)
        self._end_term()
        if self._failure:
            raise self._failure

    def _say(self, state: str) -> None:
        if state != self._said:
            self._said = state
            logger.warning("actum: %s", inert(state))

    def _run(self) -> None:
        while not self._stop.wait(POLL_SECONDS):
            try:
                if self._term:
                    self._lead(self._term)
                elif not self._stopping:
                    self._stand_by()
            except (OSError, NotFound) as error:
                # The folder or the journal may be gone, and joining again finds that out.
                self._copy = None
                self._say(str(error))
            except BaseException as error:
                self._failure = error
                self._end_term()
                os.kill(os.getpid(), signal.SIGTERM)
                return

    def _is_time_to_probe(self) -> bool:
        if due := time.monotonic() >= self._probed_at + PROBE_SECONDS:
            self._probed_at = time.monotonic()
        return due

    def _report(self, size: int) -> None:
        self._journal.session.ask(_REPORT, [self._journal.host, size, self._problem])

    def _stand_by(self) -> None:
        copy = self._copy = self._copy or join(self._folder, self._url, self._journal)
        size, _, _ = core.update(copy)
        due, key, problem = self._is_time_to_probe(), copy.log_keys()[-1], self._problem
        free = leases.is_free(self._journal)
        if key != self._key_tried or (due if self._problem else free):
            log, self._key_tried = self._try_log(), key
            if log and free:
                self._begin_term(log)
            elif log:
                _close(log)
        if due or self._problem != problem:
            self._report(size)
        if not self._term:
            unable = f", unable to lead: {self._problem}" if self._problem else ""
            self._say(f"standing by{unable}")

    def _try_log(self) -> Log | None:
        """Opening needs the key in office, and fails if the pin is ahead of the journal."""
        try:
            try:
                log = self._open_log()
            except Damaged:
                # A leader that shares this home may have moved the pin while the log was opened.
                log = self._open_log()
        except InvalidInput as error:
            self._problem = str(error)
            return None
        self._problem = None
        return log

    def _begin_term(self, log: Log) -> None:
        with ExitStack() as parts:
            parts.callback(_close, log)
            lease = Lease(self._for_lease)
            if not lease.take():
                return
            parts.enter_context(lease)
            # The former leader could commit until the lease changed hands.
            Engine(log).run(core.update)
            app = parts.enter_context(self._serve(log))
            self._term, self._copy = _Term(log, lease, app, parts.pop_all()), None
        self._say(f"leading from record {log.size}")

    def _lead(self, term: _Term) -> None:
        if term.lease.ended.is_set():
            self._end_term()
        elif self._is_time_to_probe():
            try:
                Engine(term.log).run(core.update)
                Engine(term.log).take_lock()
            except InvalidInput:
                # The key in office is no longer here, or the folder is gone.
                return self._end_term()
            term.lease.vouch()
            self._report(term.log.size)
            if not self._said.startswith("leading"):
                self._say("leading again")

    def _end_term(self) -> None:
        term, self._term = self._term, None
        if term:
            try:
                term.parts.close()
            except ActumError as error:
                self._say(str(error))


def _close(log: Log) -> None:
    """Its records are in the journal, so only a closing checkpoint can be missed."""
    with suppress(ActumError):
        log.close()
