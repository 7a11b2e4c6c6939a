"""The facts of a dispute: all that its verdict depends on."""

from typing import ClassVar, Literal, TypeAlias

import msgspec

from actum._base.documents import Pin
from actum.tribunal._charter import Round
from actum.tribunal._duel import DuelReport
from actum.tribunal._evidence import Evidence, Requirement
from actum.tribunal._invariants import InvariantsReport
from actum.tribunal._matrix import MatrixReport
from actum.tribunal._precedents import Precedent

Choice: TypeAlias = Literal["APPROVE", "DENY", "ABSTAIN"]


class Vote(msgspec.Struct, frozen=True):
    """One role's vote. `critical_risk` turns Safety's DENY into a veto."""

    role: str
    choice: Choice
    evidence_ref: tuple[str, ...] = ()
    reason: str = ""
    critical_risk: bool = False
    round: int = 1


class Submission(msgspec.Struct, frozen=True):
    """The argument and the evidence that one role gave in one round."""

    round: int
    role: str
    argument: str
    evidence_ref: tuple[str, ...]


class CaseFile(msgspec.Struct, frozen=True):
    """Where a dispute stands in its log. `judged` has each round's last verdict so far."""

    case_id: str
    log: str
    keys: dict[str, str]
    records: tuple[int, ...]
    submissions: tuple[Submission, ...]
    judged: dict[int, str]


class EarlierVeto(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A veto in another case of the log, on the same subject or on these same actions."""

    case_id: str
    record: int
    reason: str
    actions: tuple[str, ...]
    same_safety: bool
    """Whether Safety had the same key in that case as in this one."""


class Dispute(msgspec.Struct, frozen=True, kw_only=True):
    """Everything that a verdict depends on.

    With `votes` None, no vote is held and the checks alone decide. Each `_ref` is the reference
    under which that report is cited. `sources` are files that the reports were made from.
    """

    _later: ClassVar = ("matrix", "matrix_ref", "vetoes", "sources")

    subject: str
    case: CaseFile | None = None
    topics: tuple[str, ...] = ()
    duel: DuelReport | None = None
    duel_ref: str = "duel.json"
    invariants: InvariantsReport | None = None
    invariants_ref: str = "invariants.json"
    evidence: tuple[Evidence, ...] = ()
    required: tuple[Requirement, ...] = ()
    rounds: tuple[Round, ...] = ()
    votes: tuple[Vote, ...] | None = ()
    precedents: tuple[Precedent, ...] = ()
    matrix: MatrixReport | None = None
    matrix_ref: str = ""
    """The file in which `matrix` was submitted."""
    vetoes: tuple[EarlierVeto, ...] = ()
    sources: tuple[Pin, ...] = ()

    @property
    def round(self) -> int:
        return self.rounds[-1].number if self.rounds else 1
