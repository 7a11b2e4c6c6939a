"""An agent's handle on its authority."""

import copy
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Any, ParamSpec, Self, TypeVar, Unpack, overload

from actum._base.values import encode_result, encode_value
from actum._core import Answer, Caller, Request
from actum._core import keys as core_keys
from actum._engine.channel import Asking, Channel, batched, in_thread
from actum._engine.keys.signer import Signer
from actum._engine.keys.statement import Statement
from actum._engine.payloads.subjects import label
from actum._engine.receipt import Receipt
from actum._engine.requests import (
    LinkTerms,
    Scope,
    When,
    fields,
    handoff_fields,
    plain,
)
from actum._engine.waiting import act_when_approved, act_when_approved_async, attempt_id
from actum.errors import InvalidInput
from actum.records import Status

if TYPE_CHECKING:
    from actum._engine.log import Log

P = ParamSpec("P")
R = TypeVar("R")

NO_ARGS: Any = {}
NO_RESULT: Any = object()


def _seconds(wait: timedelta | None) -> float:
    if wait is None:
        return 0
    if not isinstance(wait, timedelta) or wait < timedelta(0):
        raise InvalidInput(f"wait: give a timedelta that is not negative, not {wait!r}")
    return wait.total_seconds()


class Agent:
    """An agent that acts under one grant or hand-off.

    Get one from `Log.grant`, `Log.agent` or `handoff`.
    """

    def __init__(
        self,
        channel: Channel,
        name: str,
        chain: Iterable[str],
        observe: bool,
        log: "Log | None" = None,
    ) -> None:
        self._log = log
        # A recorder may keep payloads too.
        self._has_subjects = log is None or log._payloads is not None
        self._signer: Signer | None = None
        self._wait: timedelta | None = None
        self._channel, self._send = channel, channel.send
        self._observe = observe
        self._name = name
        self._chain = tuple(chain)
        self._caller = Caller(self._chain, observe=observe)

    @property
    def id(self) -> str:
        """The last link: the grant or hand-off that this agent holds."""
        return self._chain[-1]

    @property
    def chain(self) -> list[str]:
        return list(self._chain)

    @property
    def name(self) -> str:
        return self._name

    def __repr__(self) -> str:
        return f"Agent({self._name!r}, chain={self.chain!r})"

    def with_signer(self, signer: Signer, *, sign_actions: bool = False) -> "Agent":
        """Return a copy of this agent that signs its hand-offs with its enrolled key.

        With `sign_actions` it signs each action too. An agent that it hands off to has no signer.
        Through a recorder this raises `InvalidInput`; use `actum.keys.sign_handoff` there.
        """
        if self._log is None:
            raise InvalidInput("an agent signs only beside its log; use actum.keys.sign_handoff")
        keyed = Agent(self._channel, self._name, self._chain, self._observe, self._log)
        keyed._signer, keyed._wait = signer, self._wait
        if sign_actions:
            signing = signer, self._log.authority_domain
            keyed._caller = Caller(self._chain, observe=self._observe, signer=signing)
        return keyed

    def with_wait(self, wait: timedelta | None) -> Self:
        """Return a copy of this agent that has a default for the `wait` of `act`.

        Give it to an adapter, and a call that needs an approval waits for one. The agents that it
        hands off to inherit the default.
        """
        _seconds(wait)
        waiting = copy.copy(self)
        waiting._wait = wait
        return waiting

    def _request_state(self, action_id: str) -> str:
        assert self._log is not None
        return self._log.request(action_id).state

    def act(
        self,
        tool: str,
        args: object = NO_ARGS,
        *,
        action_id: str | None = None,
        attributes: Mapping[str, object] | None = None,
        trace_id: str | None = None,
        span_id: str | None = None,
        wait: timedelta | None = None,
    ) -> Receipt:
        """Record an action durably. Run the tool only after this returns.

        Raises `Denied` if a rule fails; the attempt is then on record. `args` is hashed, and
        stored only if the log keeps payloads. With `action_id`, a retry adds nothing and gets the
        first call's receipt, marked `repeated`, for as long as the authority behind it holds.

        With `wait`, a call that needs an approval asks for one and waits that long. The approved
        call is a new action, whose id is `action_id` with `.2` added if you gave one.
        """
        if wait is None and self._wait is None:
            request = self._action(tool, args, action_id, attributes, trace_id, span_id)
            return self._receipt(tool, self._send(request))

        def once(attempt: int) -> Receipt:
            own_id = attempt_id(action_id, attempt)
            request = self._action(tool, args, own_id, attributes, trace_id, span_id)
            return self._receipt(tool, self._send(request))

        seconds = _seconds(self._wait if wait is None else wait)
        return act_when_approved(once, self._request_state, seconds)

    async def act_async(
        self,
        tool: str,
        args: object = NO_ARGS,
        *,
        action_id: str | None = None,
        attributes: Mapping[str, object] | None = None,
        trace_id: str | None = None,
        span_id: str | None = None,
        wait: timedelta | None = None,
    ) -> Receipt:
        """As `act`. Calls that wait at the same time share one signature and one sync."""
        if wait is None and self._wait is None:
            request = self._action(tool, args, action_id, attributes, trace_id, span_id)
            answer = await self._channel.send_async(request)
            return Receipt(answer) if answer.is_allowed else self._receipt(tool, answer)
        return await self._await_approval(
            tool, args, action_id, attributes, trace_id, span_id, wait
        )

    async def _await_approval(
        self,
        tool: str,
        args: object,
        action_id: str | None,
        attributes: Mapping[str, object] | None,
        trace_id: str | None,
        span_id: str | None,
        wait: timedelta | None,
    ) -> Receipt:
        async def once(attempt: int) -> Receipt:
            own_id = attempt_id(action_id, attempt)
            request = self._action(tool, args, own_id, attributes, trace_id, span_id)
            return self._receipt(tool, await self._channel.send_async(request))

        seconds = _seconds(self._wait if wait is None else wait)
        return await act_when_approved_async(once, self._request_state, seconds)

    def block(
        self,
        tool: str,
        args: object = NO_ARGS,
        *,
        reason: str,
        action_id: str | None = None,
        attributes: Mapping[str, object] | None = None,
        trace_id: str | None = None,
        span_id: str | None = None,
    ) -> Receipt:
        """Record that a check of your own stopped a call, and why. Its verdict is `denied`."""
        if reason is None:
            raise InvalidInput("reason: say why the call was blocked")
        request = self._action(tool, args, action_id, attributes, trace_id, span_id, reason)
        return Receipt(self._send(request))

    block_async = in_thread(block)

    def _action(
        self,
        tool: str,
        args: object,
        action_id: str | None,
        attributes: Mapping[str, object] | None,
        trace_id: str | None,
        span_id: str | None,
        blocked: str | None = None,
    ) -> Request:
        if attributes is None and action_id is trace_id is span_id is blocked is None:
            request = self._caller.act_plainly(tool, args)
            request = request or self._caller.act(plain(tool), encode_value(args))
        else:
            request = self._caller.act(
                plain(tool),
                encode_value(args),
                action_id=plain(action_id),
                attributes=None if attributes is None else encode_value(attributes),
                trace_id=plain(trace_id),
                span_id=plain(span_id),
                blocked=plain(blocked),
            )
        return label(request) if self._has_subjects else request

    def _receipt(self, tool: str, answer: Answer) -> Receipt:
        if not answer.is_allowed:
            answer.require_allowed(self._name, plain(tool))
        return Receipt(answer)

    def finish(
        self, receipt: Receipt, result: object = NO_RESULT, *, status: Status = "ok"
    ) -> None:
        """Record how an action of this agent's ended.

        `result` is hashed, and stored only if the log keeps payloads. An action has one outcome.
        The same one again adds nothing, and another is refused.
        """
        deferring = self._channel.deferring
        (deferring.add if deferring else self._send)(self._outcome(receipt, result, status))

    async def finish_async(
        self, receipt: Receipt, result: object = NO_RESULT, *, status: Status = "ok"
    ) -> None:
        if deferring := self._channel.deferring:
            deferring.add(self._outcome(receipt, result, status))
        else:
            await self._channel.send_async(self._outcome(receipt, result, status))

    def _outcome(self, receipt: Receipt, result: object, status: Status) -> Request:
        if (request := self._caller.finish_plainly(receipt._answer, status, result)) is None:
            text = None if result is NO_RESULT else encode_result(result)
            request = self._caller.finish(receipt._answer, plain(status), text)
        return label(request) if self._has_subjects else request

    def handoff(
        self,
        agent: str,
        scope: Scope | None = None,
        *,
        parent_action: str | None = None,
        expires_at: When | None = None,
        max_depth: int | None = None,
        handoff_id: str | None = None,
        **terms: Unpack[LinkTerms],
    ) -> Self:
        """Pass authority on to another agent, and return that agent.

        A scope, expiry or depth that you leave out is as wide as this agent may pass on.

        `limits`, `budgets` and `approvals` add to the terms of this agent's own chain. Raises
        `Denied` if the hand-off would widen anything, or this agent's chain no longer holds.
        Through a recorder, the child gets a credential that is good for this hand-off alone.
        """
        given = {"parent_action": parent_action, "expires_at": expires_at, "max_depth": max_depth}
        asked = handoff_fields(agent, scope, handoff_id=handoff_id, **given, **terms)
        log, observe = self._log, self._observe
        if log is None or self._signer is None:
            request, child = self._ask_to_hand_off(asked)
            made: Self = child(self._send(request))
            return made
        draft = fields(**asked, parent=self.id, observe=observe)
        signed = core_keys.sign_handoff_at(log._handle, self._signer, draft)
        core_keys.submit(log._handle, signed, observe=observe)
        return self._child(asked["child_agent"], Statement(signed).id)

    def _hands_off_in_thread(self) -> bool:
        """Whether it must first wait for something other than the commit."""
        return self._signer is not None

    def _ask_in_batch(self, *args: Any, **options: Any) -> Asking[Any] | None:
        if self._hands_off_in_thread():
            return None
        return self._ask_to_hand_off(handoff_fields(*args, **options))

    handoff_async = batched(handoff, _ask_in_batch)

    def _ask_to_hand_off(self, asked: dict[str, Any]) -> Asking[Any]:
        return self._caller.handoff(**asked), lambda it: self._child(asked["child_agent"], it.id)

    def _child(self, name: str, link_id: str) -> Self:
        child = type(self)(self._channel, name, (*self._chain, link_id), self._observe, self._log)
        child._wait = self._wait
        return child

    @overload
    def tool(self, name: Callable[P, R], /) -> Callable[P, R]: ...

    @overload
    def tool(
        self, name: str | None = None, *, ignore: Iterable[str] = ()
    ) -> Callable[[Callable[P, R]], Callable[P, R]]: ...

    def tool(
        self, name: Callable[..., Any] | str | None = None, *, ignore: Iterable[str] = ()
    ) -> Callable[..., Any]:
        """Decorate a function, sync or async: the action is durable before it runs, and the
        outcome after. The tool has the function's name unless `name` is given. Parameters in
        `ignore`, such as a connection, are left out of the hash.
        """
        from actum._engine.tool import recorded

        if callable(name):
            return recorded(self, name, None, ())
        return lambda function: recorded(self, function, name, ignore)
