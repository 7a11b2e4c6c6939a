"""`actum hook`: one event from a coding agent, on standard input.

A coding agent runs the tool unless its hook says no, so whatever goes wrong before a tool must end
in a denial. That includes importing the engine, which therefore happens late.
"""

import _thread
import json
import os
import sys
import time

from actum._gates.dialects import Dialect, dialect_of, text_of
from actum._gates.source import check_options, is_url
from actum._gates.tickets import Tickets
from actum._gates.words import agent_name, refusal, refused_handoff
from actum.errors import Damaged, Denied, InvalidInput, StorageError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from actum._gates.hook_log import HookLog, Ticket
    from actum._gates.hook_outage import HookOutage

EXIT_WARN = 1
EXIT_DENY = 2
TIMEOUT_DEFAULT_S = 20.0
PRINT_SETTINGS = "--print-settings"
UNRECORDED = "unrecorded", -1
"""The ticket of a call that ran while the recorder was away."""
_WITH_VALUES = (
    "--grant",
    "--subagent",
    "--evidence",
    "--key",
    "--timeout",
    "--wait",
    PRINT_SETTINGS,
)


class Options:
    """Read by hand, because argparse alone would use up the time that a hook may take to start."""

    def __init__(self, words: list[str]) -> None:
        self.observe = self.fail_open = False
        self.scopes: dict[str, str] = {}
        values: dict[str, str] = {}
        rest = iter(words)
        for word in rest:
            name, equals, value = word.partition("=")
            if word == "--observe":
                self.observe = True
            elif word == "--fail-open":
                self.fail_open = True
            elif name in _WITH_VALUES:
                value = value if equals else next(rest, "")
                if not value or value.startswith("--"):
                    raise InvalidInput(f"{name} needs a value")
                if name == "--subagent":
                    self._add_scope(value)
                elif values.setdefault(name, value) != value:
                    raise InvalidInput(f"{name} is given twice")
            elif word.startswith("-") or "LOG" in values:
                raise InvalidInput(f"{word}: unknown argument; see actum hook --help")
            else:
                values["LOG"] = word
        if "LOG" not in values or "--grant" not in values:
            raise InvalidInput("write actum hook LOG --grant ID")
        self.log, self.grant = values["LOG"], values["--grant"]
        self.key, self.evidence = values.get("--key"), values.get("--evidence")
        self.timeout_s = _seconds("--timeout", values.get("--timeout", TIMEOUT_DEFAULT_S))
        self.wait_s = _seconds("--wait", values["--wait"]) if "--wait" in values else 0
        self.settings_for = values.get(PRINT_SETTINGS)
        check_options(self.log, self.observe, self.key, self.fail_open)

    def words(self) -> list[str]:
        """The same options, for a hook that starts in any folder."""
        log = self.log if is_url(self.log) else os.path.abspath(self.log)
        pairs = [
            ("--grant", self.grant),
            *(("--subagent", "=".join(pair)) for pair in self.scopes.items()),
            ("--key", self.key),
            ("--evidence", self.evidence and os.path.abspath(self.evidence)),
            ("--timeout", f"{self.timeout_s:g}" * (self.timeout_s != TIMEOUT_DEFAULT_S)),
            ("--wait", f"{self.wait_s:g}" * bool(self.wait_s)),
        ]
        given = (word for name, value in pairs if value for word in (name, value))
        return [log, *given, *["--observe"] * self.observe, *["--fail-open"] * self.fail_open]

    def _add_scope(self, pair: str) -> None:
        kind, _, scope = pair.partition("=")
        if not kind or not scope:
            raise InvalidInput(f"--subagent {pair}: write TYPE=SCOPE, as in Explore=files:read")
        self.scopes[agent_name(kind)] = scope


def _seconds(name: str, text: str | float) -> float:
    try:
        if 0 < float(text) <= 86_400:
            return float(text)
    except ValueError:
        pass
    raise InvalidInput(f"{name} {text}: write a number of seconds, above 0 and up to a day")


class Hook:
    def __init__(self) -> None:
        self._event: dict[str, Any] = {}
        self._event_name, self._dialect = "", Dialect()
        self._options: Options | None = None
        # Until the event is known to be another, a tool may be waiting on the answer.
        self._tool_waits = True
        self.done = False

    def serve(self, words: list[str]) -> None:
        try:
            self._options = options = Options(words)
        except InvalidInput:
            if not sys.stdin.isatty():
                self._read_event(TIMEOUT_DEFAULT_S)
            raise
        self._read_event(options.timeout_s + options.wait_s)
        name, dialect = self._event_name, self._dialect
        if name in dialect.before:
            self._before(options)
        elif name in dialect.after:
            self._after(options)
        elif name == dialect.session_end:
            # A call that the user declined has no later event, so its ticket is still there.
            self._tickets(options).clear()
        elif self._tool_waits:
            raise InvalidInput(f"{name} may precede a tool, but is no event that this hook knows")
        if dialect.consent:
            _write(1, dialect.consent)

    def _read_event(self, timeout_s: float) -> None:
        _thread.start_new_thread(self._give_up_after, (timeout_s,))
        try:
            event = json.loads(sys.stdin.buffer.read())
        except ValueError as error:
            raise InvalidInput(f"standard input is not JSON: {error}") from None
        if not isinstance(event, dict):
            raise InvalidInput("standard input is not a JSON object")
        self._event = event
        self._event_name = name = text_of(event, "hook_event_name")
        self._dialect = dialect_of(name, event)
        self._tool_waits = self._dialect.awaits(name, event)
        if "conversation_id" in event:
            event.setdefault("session_id", event["conversation_id"])

    def _give_up_after(self, timeout_s: float) -> None:
        """A coding agent that tires of its hook runs the tool, so the hook gives up first."""
        time.sleep(timeout_s)
        if not self.done:
            os._exit(self.fail(TimeoutError(f"no answer within {timeout_s:g} seconds")))

    def _name(self, options: Options, *fields: str) -> str:
        """The same in every process that serves this grant and these fields of the event."""
        return _hash([options.grant, *(self._event.get(field) for field in fields)])

    def _tickets(self, options: Options) -> Tickets:
        from actum import _core

        place = _core.home() if is_url(options.log) else os.path.join(options.log, "cache")
        return Tickets(os.path.join(place, "hooks"), self._name(options, "session_id"))

    def _call_names(self, options: Options) -> tuple[str, str]:
        call = self._name(options, "agent_id", "tool_name", "tool_use_id")
        return call, self._name(options, "session_id", "tool_input")

    def _sub_agent(self) -> str:
        field = "agent_type" if self._event.get("agent_type") else "agent_id"
        return agent_name(text_of(self._event, field))

    def _scopes(self, options: Options) -> list[str | None]:
        """The scope of each hand-off on the way to the caller.

        A running sub-agent whose scope is changed gets a second hand-off below its first. A new
        one beside the first would escape the first's revocation.
        """
        if not self._event.get("agent_id"):
            return []
        scope = options.scopes.get(self._sub_agent())
        first = self._tickets(options).read(self._name(options, "agent_id"), scope)
        return [first] if scope in (first, None) else [first, scope]

    def _open(self, options: Options, scopes: list[str | None], observe: bool) -> "HookLog":
        log: HookLog
        if is_url(options.log):
            from actum._gates.hook_recorder import RecorderLog

            log = RecorderLog(options.log, options.grant, options.key, _outage(options))
        else:
            from actum._gates.hook_log import FolderLog

            log = FolderLog(options.log, options.grant, observe)
        unique = self._name(options, "session_id", "agent_id")
        for depth, scope in enumerate(scopes):
            handoff_id = "hand_" + (_hash([unique, scope]) if depth else unique)
            try:
                log.become(self._sub_agent(), scope, handoff_id)
            except Denied as denied:
                raise refused_handoff(self._sub_agent(), denied) from None
        return log

    def _attributes(self) -> dict[str, str]:
        names = {"call_id": "tool_use_id", "session_id": "session_id", "agent_id": "agent_id"}
        return {name: str(self._event[it]) for name, it in names.items() if self._event.get(it)}

    def _before(self, options: Options) -> None:
        tool, args = self._dialect.call(self._event_name, self._event)
        scopes, outage = self._scopes(options), _outage(options)
        try:
            self._record(options, scopes, tool, args)
        except (Denied, Damaged):
            # An outage must not let a caller go on that was stopped before it.
            if outage:
                outage.forget()
            raise
        except StorageError:
            if not (outage and outage.admit(tool)):
                raise
            self._let_run(options, scopes, UNRECORDED)
            _write(2, f"actum: the recorder at {options.log} is away, so {tool} runs unrecorded")

    def _let_run(self, options: Options, scopes: list[str | None], ticket: "Ticket") -> None:
        if self._event_name == self._dialect.before[0]:
            place = os.urandom(8).hex() if ticket == UNRECORDED else f"{ticket[1]:020}"
            self._tickets(options).put([ticket, scopes], *self._call_names(options), place)
        self._testify(decision="allow", action_id=None if ticket == UNRECORDED else ticket[0])

    def _record(self, options: Options, scopes: list[str | None], tool: str, args: object) -> None:
        tickets = self._tickets(options)
        log = self._open(options, scopes, options.observe)
        try:
            if len(scopes) == 1:
                tickets.put(scopes[0], self._name(options, "agent_id"))
            ticket = log.act(tool, args, self._attributes(), options.wait_s)
            try:
                self._let_run(options, scopes, ticket)
            except OSError:
                log.finish(ticket, "cancelled")
                raise
        finally:
            log.close()

    def _after(self, options: Options) -> None:
        """Arguments that no ticket has were rewritten, by another hook or by the user."""
        name, event, dialect = self._event_name, self._event, self._dialect
        tickets, (call, arguments) = self._tickets(options), self._call_names(options)
        refused, waiting = dialect.was_refused(name, event), tickets.count(call)
        exact = tickets.take(call, arguments)
        if not exact and (old := tickets.take_first_releases(call)):
            exact = old, self._scopes(options)
        is_plain = waiting == 1 or event.get("tool_use_id")
        taken = exact or (tickets.take(call) if is_plain else None)
        if refused and not taken:
            return
        if not waiting:
            raise InvalidInput(f"no {dialect.before[0]} hook admitted this call")
        listed, scopes = taken or ((), self._scopes(options))
        ticket, status = tuple(listed), "cancelled" if refused else dialect.status(name, event)
        if ticket == UNRECORDED:
            return self._testify(status=status, action_id=None)
        result = [event[it] for it in dialect.result_fields if it in event]
        # The tool has run, so what breaks a rule now is unauthorized, not denied.
        log = self._open(options, scopes, observe=True)
        try:
            if not (exact or refused) and "tool_input" in event:
                if ticket:
                    log.finish(ticket, "cancelled")
                origin = {"rewritten_from": ticket[0] if ticket else "unknown"}
                ticket = log.act(*dialect.call(name, event), self._attributes() | origin)
            if status and ticket:
                log.finish(ticket, status, *result[:1])
        finally:
            log.close()
        self._testify(status=status, action_id=ticket[0] if ticket else None)

    def _testify(self, **facts: object) -> None:
        if self._options is None or self._options.evidence is None:
            return
        fields = ("hook_event_name", "tool_name", "tool_use_id", "session_id", "agent_id")
        entry = {field: self._event[field] for field in fields if field in self._event}
        if self._event_name in self._dialect.before:
            # Some events name no tool, or name it otherwise than the policy does.
            entry["tool_name"] = self._dialect.call(self._event_name, self._event)[0]
        # One unbuffered write keeps the lines of parallel hooks whole.
        with open(self._options.evidence, "ab", buffering=0) as file:
            file.write(json.dumps({**entry, **facts}).encode() + b"\n")

    def fail(self, error: BaseException) -> int:
        """Never raises. Agents differ on which they read, so a denial is given in both forms."""
        if not self._tool_waits:
            _write(2, f"actum: the hook recorded nothing: {error}")
            return EXIT_WARN
        reason = refusal(error)
        if isinstance(error, Denied):
            try:
                self._testify(decision="deny", code=error.code, action_id=error.action_id)
            except OSError as second:
                reason += f" The evidence file was not written: {second}"
        _write(1, json.dumps(self._dialect.denial(self._event_name, reason)))
        _write(2, reason)
        return EXIT_DENY


def _outage(options: Options) -> "HookOutage | None":
    if not options.fail_open:
        return None
    from actum._gates.hook_outage import HookOutage

    return HookOutage(options.log, options.grant, options.key)


def _hash(value: object) -> str:
    from actum import _core

    return _core.digest(json.dumps(json.dumps(value, sort_keys=True)).encode())[-32:]


def _print_settings(words: list[str]) -> int:
    from actum._gates.hook_settings import settings

    try:
        options = Options(words)
        found = settings(
            str(options.settings_for), options.words(), options.timeout_s + options.wait_s
        )
    except InvalidInput as error:
        _write(2, f"actum: {error}")
        return error.exit_code
    for line in json.dumps(found, indent=2).splitlines():
        _write(1, line)
    return 0


def _write(descriptor: int, line: str) -> None:
    """Unbuffered, since a stream that Python cannot flush at exit changes the exit code."""
    from actum._base.text import inert

    try:
        os.write(descriptor, inert(line).encode() + b"\n")
    except OSError:
        return


def run(words: list[str]) -> int:
    """An allowed call gets no "allow", which would skip the user's permission prompts."""
    if any(word.partition("=")[0] == PRINT_SETTINGS for word in words):
        return _print_settings(words)
    hook = Hook()
    try:
        hook.serve(words)
    except BaseException as error:
        return hook.fail(error)
    finally:
        hook.done = True
    return 0
