"""One round of anchoring: sign a checkpoint, ask the outside parties, record their answers."""

import base64
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial
from typing import Literal, TypeVar

import msgspec

from actum._base.http import Unanswered
from actum._core import anchor as core
from actum._engine.engine import Engine
from actum._engine.log import Log
from actum._engine.requests import fields
from actum._verify.anchors import Anchoring, bodies, check_against
from actum._verify.stamps import StampChecker
from actum._verify.trust import Trust, TrustLike, as_trust
from actum.anchors._witness import Contradicted, cosign
from actum.errors import InvalidInput

TIMEOUT_SECONDS = 10.0

T = TypeVar("T")
Service = Literal["witness", "tsa"]


class Failure(msgspec.Struct, frozen=True, kw_only=True):
    """A party that did not sign. `fork` means that a witness disputes the log's history."""

    service: Service
    name: str
    message: str
    fork: bool = False

    def __str__(self) -> str:
        return f"{self.service} {self.name}: {self.message}"


class Anchored(msgspec.Struct, frozen=True, kw_only=True):
    """The result of one round of anchoring, which covers the log's first `size` records.

    `index` is that of the new anchor record, if one was written. `ok` means that the records have
    the quorum and the time stamp that the trust file calls for, and that no witness disputes them.
    """

    ok: bool
    size: int
    index: int | None = None
    cosigned_by: tuple[str, ...] = ()
    stamped_by: tuple[str, ...] = ()
    missing: tuple[Service, ...] = ()
    failures: tuple[Failure, ...] = ()

    def __bool__(self) -> bool:
        return self.ok


def anchor(log: Log, trust: TrustLike, *, timeout: float = TIMEOUT_SECONDS) -> Anchored:
    """Have the log cosigned and time-stamped, unless only anchors were logged since the last time.

    All parties are asked at once, for at most `timeout` seconds. Appends go on meanwhile.
    """
    trust = as_trust(trust)
    require_seconds("timeout", timeout)
    wanted = services(log, trust)
    settled, end = Engine(log).run(core.closing_anchors)
    known = check_against(log, trust, bodies(log, range(settled, end)))
    wanted -= _reached(known, trust, settled)
    if not wanted:
        return Anchored(ok=True, size=settled)

    note = log.checkpoint()
    size = core.read_checkpoint(note)[1]
    lines, stamps, failures = _ask(log, trust, note, wanted, timeout)
    encoded = [base64.b64encode(stamp).decode() for stamp in stamps.values()]
    body = {"checkpoint": note + "".join(lines.values()), "timestamps": encoded or None}
    reached = _reached(check_against(log, trust, [(None, fields(**body))]), trust, size)
    # Each record settles one need for good, so retries cannot make an idle log grow.
    index = Engine(log).write("anchor", **body) if reached else None
    return Anchored(
        ok=wanted <= reached and not any(failure.fork for failure in failures),
        size=size,
        index=index,
        cosigned_by=tuple(lines),
        stamped_by=tuple(stamps),
        missing=tuple(sorted(wanted - reached)),
        failures=tuple(failures),
    )


def require_seconds(name: str, seconds: float) -> None:
    if not 0 < seconds <= threading.TIMEOUT_MAX:
        raise InvalidInput(f"{name}: give a positive number of seconds, not {seconds}")


def services(log: Log, trust: Trust) -> set[Service]:
    """What the trust file calls for. Raises if it cannot serve to anchor this log."""
    if trust.logs and not set(trust.logs) & set(log.verifier_keys):
        raise InvalidInput(f"{trust.path} lists logs, and this log's key is not among them")
    witnesses = [each.url for each in trust.witnesses if each.url]
    authorities = [each.url for each in trust.time_authorities if each.url]
    if not witnesses and not authorities:
        raise InvalidInput(f"{trust.path} gives no URL of a witness or a time-stamp authority")
    for url in witnesses + authorities:
        if not url.lower().startswith(("http://", "https://")):
            raise InvalidInput(f"{trust.path}: {url} must start with https:// or http://")
    wanted: set[Service] = {"witness"} if witnesses or trust.has_quorum else set()
    return wanted | {"tsa"} if authorities else wanted


def _reached(anchoring: Anchoring, trust: Trust, size: int) -> set[Service]:
    cosigned = anchoring.witnessed if trust.has_quorum else anchoring.cosigned
    covered: dict[Service, int] = {"witness": cosigned, "tsa": anchoring.stamped}
    return {service for service, count in covered.items() if count >= size}


def _ask(
    log: Log, trust: Trust, note: str, wanted: set[Service], timeout: float
) -> tuple[dict[str, str], dict[str, bytes], list[Failure]]:
    text, checker = core.read_checkpoint(note)[0], StampChecker(trust.time_authorities)
    lines = {
        each.name: _start(partial(cosign, log, note, each.key, each.url, timeout))
        for each in trust.witnesses
        if each.url and "witness" in wanted
    }
    stamps = {
        each.name: _start(partial(checker.fetch, each.name, each.url, text, timeout))
        for each in trust.time_authorities
        if each.url and "tsa" in wanted
    }
    everyone: list[Future[str] | Future[bytes]] = [*lines.values(), *stamps.values()]
    wait(everyone, timeout)  # type: ignore[misc]
    failures: list[Failure] = []
    return _collect("witness", lines, failures), _collect("tsa", stamps, failures), failures


def _start(call: Callable[[], T]) -> Future[T]:
    """Unlike an executor's thread, this one cannot keep the process from ending."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, name="actum-anchor-request", daemon=True).start()
    return future


def _collect(
    service: Service, futures: dict[str, Future[T]], failures: list[Failure]
) -> dict[str, T]:
    answers = {}
    for name, future in futures.items():
        if not future.done():
            failures.append(Failure(service=service, name=name, message="no answer: timed out"))
            continue
        try:
            answers[name] = future.result()
        except (Unanswered, InvalidInput) as error:
            fork = isinstance(error, Contradicted)
            failures.append(Failure(service=service, name=name, message=str(error), fork=fork))
    return answers
