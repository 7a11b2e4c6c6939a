"""Lets tools run while a recorder that only observes is away, and reports them afterwards."""

import logging
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from actum._engine.agent import NO_ARGS, NO_RESULT
from actum._engine.channel import Asking, in_thread
from actum._engine.receipt import Proof, Receipt
from actum._engine.remote.agent import RemoteAgent
from actum._engine.remote.channel import RecorderChannel
from actum._engine.remote.gaps import Gaps
from actum._engine.remote.transport import Transport
from actum._engine.requests import plain
from actum.errors import ActumError, Damaged, Denied, NotFound, StorageError
from actum.records import Verdict

LOOK_INTERVAL_SECONDS = 0.5
QUICK_LOOK_SECONDS_MAX = 0.2
UNRECORDED_PREFIX = "unrecorded_"

logger = logging.getLogger("actum")


class Unrecorded(Receipt):
    """Stands for a call that nobody judged or recorded."""

    __slots__ = ("_id",)

    def __init__(self) -> None:
        self._id = UNRECORDED_PREFIX + os.urandom(16).hex()

    @property
    def action_id(self) -> str:
        return self._id

    @property
    def index(self) -> int:
        return -1

    @property
    def verdict(self) -> Verdict:
        return "unattributed"

    @property
    def code(self) -> str:
        return "unrecorded"

    @property
    def repeated(self) -> bool:
        return False

    @property
    def proof(self) -> Proof:
        raise NotFound("the call ran while the recorder was away, so it has no record to prove")


class Outage:
    """Once one call has waited in vain, the others wait no more, until the recorder is back."""

    def __init__(self, one_try: Transport, channel: RecorderChannel, gaps: Gaps) -> None:
        self._transport, self._channel, self._gaps = one_try, channel, gaps
        self._refused: set[str] = set()
        """The links whose last call was stopped. An outage must not let them go on."""
        self._is_closed = False
        self._start()
        gaps.prepare()
        if gaps.are_waiting():
            self._look()

    def _start(self) -> None:
        self._process = os.getpid()
        self._looking, self._noting = threading.Lock(), threading.Lock()
        self._is_watched = self.is_on = False
        self._looks_are_quick = True

    def _leave_parents(self) -> None:
        if self._process != os.getpid():
            self._start()

    def _look(self) -> bool:
        """Asks the recorder for its mode, and reports what waits. That ends the outage.

        Returns whether it is worth asking again.
        """
        with self._looking:
            start, is_welcome = time.monotonic(), True
            try:
                self._channel.hear(self._transport.get("/v1/session"))
                with self._noting:
                    self._gaps.report(self._send)
                    self.is_on = False
            except OSError:
                pass
            except ActumError:
                self._channel.observes = is_welcome = False
            self.is_on &= self._channel.observes
            self._looks_are_quick = time.monotonic() - start < QUICK_LOOK_SECONDS_MAX
            return is_welcome

    def _send(self, report: bytes) -> None:
        self._transport.call("POST", "/v1/gap", report, {})

    def _watch(self) -> None:
        while True:
            time.sleep(LOOK_INTERVAL_SECONDS)
            is_welcome = self._look()
            with self._noting:
                if not (is_welcome and self._gaps.are_waiting()):
                    self._is_watched = self.is_on = False
                    return

    def excuses(self, link: str, *, has_failed: bool) -> bool:
        """Whether something under this link may go on without the recorder."""
        self._leave_parents()
        if self._is_closed or link in self._refused or not (has_failed or self.is_on):
            return False
        # It may be back, and enforcing. One that hangs is asked by the watcher alone, until
        # another client with this credential has got through to it and reported the notes.
        if self._looks_are_quick or not (self.is_on and self._gaps.are_waiting()):
            self._look()
        return self._channel.observes and (has_failed or self.is_on)

    def admit(self, link: str, tool: str, *, has_failed: bool) -> Unrecorded | None:
        if not self.excuses(link, has_failed=has_failed):
            return None
        with self._noting:
            # A report may have ended the outage while this call waited for its turn.
            if not (has_failed or self.is_on):
                return None
            self._gaps.note(link, tool)
            if not self.is_on:
                logger.warning("actum: %s is away, so tools run unrecorded", self._transport.url)
            self.is_on = True
            if not self._is_watched:
                self._is_watched = True
                threading.Thread(target=self._watch, name="actum-outage", daemon=True).start()
        return Unrecorded()

    admit_async = in_thread(admit)

    @contextmanager
    def asking(self, link: str) -> Iterator[None]:
        try:
            yield
        except (Denied, Damaged):
            self._refused.add(link)
            raise
        self._refused.discard(link)

    def close(self) -> None:
        self._leave_parents()
        if not self._is_closed and self._gaps.are_waiting():
            self._look()
            if self._gaps.are_waiting():
                logger.warning("actum: the next client with this credential will report the gap")
        with self._looking:
            self._is_closed = True
            self._transport.close()


class FailOpenAgent(RemoteAgent):
    """An agent of a connection with `fail_open`."""

    @property
    def _outage(self) -> Outage:
        assert self._connection._outage is not None
        return self._connection._outage

    def _checked(self, tool: str, args: object, options: dict[str, Any]) -> str:
        """A call that is malformed fails in an outage as it would at any other time."""
        notes = map(options.get, ("action_id", "attributes", "trace_id", "span_id"))
        self._action(tool, args, *notes)
        return str(plain(tool))

    def act(self, tool: str, args: object = NO_ARGS, **options: Any) -> Receipt:
        outage = self._outage
        if outage.is_on and (
            missed := outage.admit(self.id, self._checked(tool, args, options), has_failed=False)
        ):
            return missed
        try:
            with outage.asking(self.id):
                return super().act(tool, args, **options)
        except StorageError:
            if missed := outage.admit(self.id, str(plain(tool)), has_failed=True):
                return missed
            raise

    async def act_async(self, tool: str, args: object = NO_ARGS, **options: Any) -> Receipt:
        outage = self._outage
        if outage.is_on:
            name = self._checked(tool, args, options)
            if missed := await outage.admit_async(self.id, name, has_failed=False):
                return missed
        try:
            with outage.asking(self.id):
                return await super().act_async(tool, args, **options)
        except StorageError:
            if missed := await outage.admit_async(self.id, str(plain(tool)), has_failed=True):
                return missed
            raise

    def finish(self, receipt: Receipt, result: object = NO_RESULT, **options: Any) -> None:
        if not isinstance(receipt, Unrecorded):
            with self._outcome_may_be_lost(receipt):
                super().finish(receipt, result, **options)

    async def finish_async(
        self, receipt: Receipt, result: object = NO_RESULT, **options: Any
    ) -> None:
        if not isinstance(receipt, Unrecorded):
            with self._outcome_may_be_lost(receipt):
                await super().finish_async(receipt, result, **options)

    @contextmanager
    def _outcome_may_be_lost(self, receipt: Receipt) -> Iterator[None]:
        try:
            yield
        except StorageError as error:
            if not self._connection._channel.observes:
                raise
            logger.warning("actum: the outcome of %s is not recorded: %s", receipt.action_id, error)

    def _ask_to_hand_off(self, asked: dict[str, Any]) -> Asking[Any]:
        if str(asked.get("parent_action")).startswith(UNRECORDED_PREFIX):
            asked = {**asked, "parent_action": None}
        return super()._ask_to_hand_off(asked)
