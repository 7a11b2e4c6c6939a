"""What features may ask of an open log, beyond its public methods."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Concatenate, Literal, ParamSpec, TypeVar

from actum._core import Handle, Request
from actum._engine.agent import Agent
from actum._engine.log import Filter, Log
from actum._engine.requests import fields
from actum._engine.results import ApprovalRequest, LivePage, PolicyCheck, RequestState
from actum.records import AnyRecord, Record

if TYPE_CHECKING:
    from actum._engine.payloads.writer import PayloadWriter
    from actum._engine.remote.connection import Connection

P = ParamSpec("P")
R = TypeVar("R")
K = TypeVar("K", bound=Record)


class Engine:
    """The layers above reach a log's engine through this alone. It costs nothing to make."""

    def __init__(self, log: Log) -> None:
        self._log = log

    @property
    def read_only(self) -> bool:
        return self._log._read_only

    @property
    def observes(self) -> bool:
        return self._log._observe

    @property
    def has_pseudonyms(self) -> bool:
        return self._log._has_pseudonyms

    @property
    def payloads(self) -> "PayloadWriter | None":
        """What stands before the engine in a log that keeps payloads, or has kept some."""
        return self._log._payloads

    def body(self, index: int) -> bytes | None:
        """A record's body as it was hashed, or None once that is disposed of or evicted."""
        return self._log._handle.body(index)

    def pages(self, conditions: Filter) -> Iterator[bytes]:
        """The records that meet the conditions, as pages of JSON Lines."""
        return self._log._pages(conditions)

    def logged_pages(self, conditions: Filter) -> Iterator[bytes]:
        """As `pages`, with pseudonyms left as they are."""
        return iter(self._log._select(conditions).next_lines, None)

    def as_logged(self, conditions: Filter) -> Filter:
        """The conditions, with the principal as the log has it."""
        return self._log._as_logged(conditions)

    def conceal(self, name: str) -> str:
        """A name as it is to be logged. A person who is new to the log gets a pseudonym."""
        return self._log._conceal(name)

    def revealed(self, text: bytes) -> bytes:
        """The core's JSON with the names that the directory has."""
        return self._log._revealed(text)

    def requests(self, states: Iterable[RequestState], link: str | None) -> list[ApprovalRequest]:
        """As `Log.requests`, for a caller that accounts for removed records itself."""
        return self._log._requests(states, link)

    def records(self, conditions: Filter) -> Iterator[AnyRecord]:
        """As `Log.records`, for a caller that accounts for removed records itself."""
        return self._log._decoded(conditions)

    def live_page(self, query: dict[str, Any], limit: int) -> LivePage:
        """One page of `Log.grants`. The query has each of its keywords."""
        return self._log._live_page(query, limit)

    def check_draft(self, draft: bytes, over: Filter) -> PolicyCheck:
        """As `Log.check_policy`, for a draft that is JSON already."""
        return self._log._check_draft(draft, over)

    def action_index(self, action_id: str) -> int:
        return self._log._handle.action_index(action_id)

    def link_index(self, link_id: str) -> int:
        return self._log._handle.link_index(link_id)

    def holder(self, link_id: str) -> tuple[str, list[str]]:
        """Who holds a grant or hand-off, and the chain that ends in it."""
        return self._log._handle.holder(link_id)

    def grants_to(self, agent: str, live_max: int) -> tuple[list[str], str | None]:
        """An agent's newest grants that are not revoked, and its newest of all."""
        return self._log._handle.grants_to(agent, live_max)

    def write(
        self, kind: Literal["anchor", "credential", "erasure", "gap", "tribunal"], **body: object
    ) -> int:
        """Make a feature's own record durable, once the core has checked it. Returns its index."""
        return self._log._channel.send(Request.note(kind, fields(**body))).index

    def take_lock(self) -> None:
        """Wait for the log's lock as a commit would, and give it back."""
        self._log._handle.attach()

    def run(
        self, function: Callable[Concatenate[Handle, P], R], /, *args: P.args, **kwargs: P.kwargs
    ) -> R:
        """Call one of the core's feature functions on this log."""
        return function(self._log._handle, *args, **kwargs)


def route_of(agent: Agent) -> Hashable:
    """Equal for two handles that hold the same link, through the same open log or connection."""
    return agent.id, agent._channel


def pages_of(source: "Log | Connection", conditions: Filter) -> Iterator[bytes]:
    """As `Engine.pages`, also through a recorder."""
    return source._pages(conditions)


def records_of(source: "Log | Connection", kind: type[K], /, **conditions: Any) -> Iterator[K]:
    """As `Engine.records` for one kind, also through a recorder."""
    query: Any = {**conditions, "kind": kind.__struct_config__.tag}
    return (it for it in source._decoded(query) if isinstance(it, kind))


def has_live_link(source: "Log | Connection", **conditions: str) -> bool:
    """Whether `grants` would list any. It reads no further than to the first."""
    query: dict[str, Any] = {"principal": None, "before": None, **conditions}
    while not (page := source._live_page(query, 1)).links and page.before is not None:
        query["before"] = page.before
    return bool(page.links)


def concealed_by(source: "Log | Connection", name: str) -> str:
    """As `Engine.conceal`, also through a recorder."""
    return source._conceal(name)


def first_key_of(source: "Log | Connection") -> str:
    """The log's first key, which names it. A connection may have pinned only a later one."""
    return source._home()


def post_to(connection: "Connection", path: str, body: bytes) -> bytes:
    """Calls a route of the recorder for which a connection has no method."""
    reply = connection._transport.call("POST", path, body, {})
    connection._channel.hear(reply)
    return reply.body


def heard_by(connection: "Connection") -> tuple[bool, str]:
    """Whether its recorder only observes, and the name of the folder for its credential's gaps."""
    return connection._channel.observes, connection._gaps_name


def is_excused(connection: "Connection", link: str, *, has_failed: bool) -> bool:
    """Whether `fail_open` lets something under a link go on without the recorder."""
    outage = connection._outage
    return outage is not None and outage.excuses(link, has_failed=has_failed)


def trusted_keys(connection: "Connection") -> tuple[str, ...]:
    """The pinned keys, and those that they have signed into office."""
    connection._channel.pins.follow()
    return connection._channel.pins.keys
