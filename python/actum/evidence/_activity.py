"""Counts actions and adds up their facts, for a summary or a report."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import date, datetime
from decimal import Context, Decimal
from typing import Any, Protocol, get_args

import msgspec

from actum.records import Declaration, Verdict

# A fact has 36 digits at most, so no sum is ever rounded.
_EXACT = Context(prec=80)


class Counts(msgspec.Struct, frozen=True, kw_only=True):
    """The actions of one day, principal, agent or tool. Those that name none are under None."""

    name: str | None
    authorized: int = 0
    denied: int = 0
    unauthorized: int = 0
    unattributed: int = 0

    @property
    def total(self) -> int:
        return self.authorized + self.denied + self.unauthorized + self.unattributed


class Cause(msgspec.Struct, frozen=True, kw_only=True):
    """The rule that some actions broke or, if they broke none, the reason that the host gave."""

    code: str | None
    reason: str | None
    count: int


class Sum(msgspec.Struct, kw_only=True):
    """A number fact of one tool, over the `calls` that went ahead, whatever their outcomes.

    `unauthorized` is the part of `total` that went ahead against a rule. `blocked` is the sum over
    the `blocked_calls`. `uncounted` calls went ahead with the fact missing or unreadable, and are
    in no total.
    """

    tool: str
    fact: str
    calls: int = 0
    total: Decimal = Decimal(0)
    unauthorized: Decimal = Decimal(0)
    largest: Decimal | None = None
    blocked_calls: int = 0
    blocked: Decimal = Decimal(0)
    uncounted: int = 0


class Activity(msgspec.Struct, frozen=True, kw_only=True):
    """What some actions add up to. Days are in UTC, and other lists have the largest first."""

    actions: dict[str, int]
    by_day: list[Counts]
    by_principal: list[Counts]
    by_agent: list[Counts]
    by_tool: list[Counts]
    sums: list[Sum]
    denials: list[Cause]
    unauthorized: list[Cause]


class Counted(Protocol):
    @property
    def timestamp(self) -> datetime: ...
    @property
    def principal(self) -> str | None: ...
    @property
    def agent(self) -> str | None: ...
    @property
    def tool(self) -> str: ...
    @property
    def verdict(self) -> str: ...
    @property
    def code(self) -> str | None: ...
    @property
    def reason(self) -> str | None: ...
    @property
    def facts(self) -> Mapping[str, Any] | None: ...


class Tally:
    def __init__(self) -> None:
        self._by: defaultdict[str, Counter[tuple[Any, str]]] = defaultdict(Counter)
        self._causes: Counter[tuple[str, str | None, str | None]] = Counter()
        self._sums: dict[tuple[str, str], Sum] = {}

    def add(
        self, actions: Iterable[Counted], declared: Callable[[str], Mapping[str, Declaration]]
    ) -> None:
        """`declared` gives a tool's facts under the policy in force for these actions."""
        actions = list(actions)
        alike = Counter(
            (it.timestamp.date(), it.principal, it.agent, it.tool, it.verdict, it.code, it.reason)
            for it in actions
        )
        for (*names, verdict, code, reason), count in alike.items():
            for by, name in zip(("day", "principal", "agent", "tool"), names, strict=True):
                self._by[by][name, verdict] += count
            self._causes[verdict, code, None if code else reason] += count
        for tool in {key[3] for key in alike}:
            for fact in (name for name, it in declared(tool).items() if it.type == "number"):
                total = self._sums.setdefault((tool, fact), Sum(tool=tool, fact=fact))
                _add_up(total, (it for it in actions if it.tool == tool))

    def activity(self) -> Activity:
        verdicts = Counter[str]()
        for (verdict, *_), count in self._causes.items():
            verdicts[verdict] += count
        return Activity(
            actions={verdict: verdicts[verdict] for verdict in get_args(Verdict)},
            by_day=sorted(self._counts("day"), key=lambda it: it.name or ""),
            by_principal=self._ranked("principal"),
            by_agent=self._ranked("agent"),
            by_tool=self._ranked("tool"),
            sums=[self._sums[key] for key in sorted(self._sums)],
            denials=self._causes_of("denied"),
            unauthorized=self._causes_of("unauthorized"),
        )

    def _counts(self, by: str) -> Iterator[Counts]:
        rows: defaultdict[str | None, dict[str, int]] = defaultdict(dict)
        for (name, verdict), count in self._by[by].items():
            rows[name.isoformat() if isinstance(name, date) else name][verdict] = count
        return (Counts(name=name, **counts) for name, counts in rows.items())

    def _ranked(self, by: str) -> list[Counts]:
        return sorted(self._counts(by), key=lambda it: (-it.total, it.name or ""))

    def _causes_of(self, wanted: str) -> list[Cause]:
        return [
            Cause(code=code, reason=reason, count=count)
            for (verdict, code, reason), count in self._causes.most_common()
            if verdict == wanted
        ]


def _add_up(total: Sum, actions: Iterable[Counted]) -> None:
    for action in actions:
        value = (action.facts or {}).get(total.fact)
        if value is None or isinstance(value, dict):
            total.uncounted += action.verdict != "denied"
            continue
        amount = Decimal(0)
        for item in (value,) if isinstance(value, str) else value:
            amount = _EXACT.add(amount, Decimal(item))
        if action.verdict == "denied":
            total.blocked_calls += 1
            total.blocked = _EXACT.add(total.blocked, amount)
        else:
            total.calls += 1
            total.total = _EXACT.add(total.total, amount)
            if action.verdict == "unauthorized":
                total.unauthorized = _EXACT.add(total.unauthorized, amount)
            total.largest = amount if total.largest is None else max(total.largest, amount)
