"""The verdict, as a pure function of the evidence, the votes and the charter.

Nothing here reads a file or a clock, so the same dispute gives the same trace anywhere.
"""

from collections.abc import Sequence
from decimal import Decimal
from typing import ClassVar

import msgspec

from actum.errors import Denied, InvalidInput
from actum.tribunal._charter import VOTERS, Charter
from actum.tribunal._dispute import Choice, Dispute, Vote
from actum.tribunal._documents import FIRST_RULES, FORMAT_VERSION, LATEST_RULES
from actum.tribunal._evidence import Evidence
from actum.tribunal._flags import RedFlag, red_flags, unchecked
from actum.tribunal._precedents import Precedent, Verdict, match_precedents

_NEW_ROUND = "Change requirements.md, hooks.md or validation.md to answer this, in a new round."


class Tally(msgspec.Struct, frozen=True):
    """The count of the votes. `set_aside` says, by a vote's position, why it did not count."""

    counted: dict[str, Vote]
    set_aside: dict[int, str]
    approve_weight: float
    deny_weight: float


class Policy(msgspec.Struct, frozen=True):
    """The charter in force, the count under it, and the name of the rule that decided."""

    charter: Charter
    tally: Tally | None
    rule: str


class Ruling(msgspec.Struct, frozen=True):
    """The verdict and its reason.

    `open` lists the points that are still to be settled, and `unchecked` what played no part.
    """

    _later: ClassVar = ("unchecked",)

    verdict: Verdict
    reason: str
    evidence_ref: tuple[str, ...]
    next_step: str
    open: tuple[str, ...] = ()
    precedents_cited: tuple[str, ...] = ()
    unchecked: tuple[str, ...] = ()


class DecisionTrace(msgspec.Struct, frozen=True, kw_only=True):
    """The contents of decision_trace.json. Of the precedents, `facts` holds those that match."""

    version: int = FORMAT_VERSION
    facts: Dispute
    red_flags: tuple[RedFlag, ...]
    policy: Policy
    verdict: Ruling


def require_admissible(vote: Vote, evidence: Sequence[Evidence], charter: Charter) -> None:
    """Raise unless this vote counts, given the evidence on record."""
    if vote.role not in VOTERS:
        raise Denied(f"{vote.role} has no vote; only {', '.join(VOTERS)} do", "no_vote")
    if vote.choice not in ("APPROVE", "DENY", "ABSTAIN"):
        raise InvalidInput(f"a vote is APPROVE, DENY or ABSTAIN, not {vote.choice!r}")
    if vote.critical_risk and (vote.role, vote.choice) != ("safety", "DENY"):
        raise InvalidInput("only a DENY from safety can declare a critical risk")
    if not vote.evidence_ref and vote.choice != "ABSTAIN":
        raise InvalidInput("no argument counts without an evidence_ref")
    on_record = {item.ref: item for item in evidence}
    for ref in vote.evidence_ref:
        if ref not in on_record:
            raise InvalidInput(f"{ref} is not in evidence")
        if vote.choice == "APPROVE" and not on_record[ref].ok:
            raise InvalidInput(f"{ref} fails its own check, so no approval can rest on it")
    plain = all(on_record[ref].kind in ("file", "precedent") for ref in vote.evidence_ref)
    if charter.checked_evidence and plain and vote.choice != "ABSTAIN":
        raise Denied(
            "the charter takes no vote on plain text alone; cite also a report, an action, a diff, "
            "a hook log, a schema or a scenario",
            "plain_evidence",
        )


def decide(dispute: Dispute, charter: Charter | None = None) -> DecisionTrace:
    """Derive the verdict, with the trace of how it follows."""
    return derive(dispute, charter or Charter(), LATEST_RULES)


def derive(dispute: Dispute, charter: Charter, rules: int) -> DecisionTrace:
    if dispute.votes is None and dispute.invariants is None:
        raise InvalidInput("without votes, a judgment needs the invariants")
    facts = msgspec.structs.replace(dispute, precedents=_offered(dispute))
    tally = None if dispute.votes is None else _count(dispute, charter)
    flags = red_flags(dispute, tally.counted if tally else None, charter, rules)
    rule, ruling = _rule(facts, flags, tally, charter)
    if rules > FIRST_RULES:
        ruling = msgspec.structs.replace(ruling, unchecked=tuple(unchecked(dispute, flags)))
    if tally is not None and ruling.verdict != "APPROVE" and dispute.round >= charter.round_limit:
        last = f"This is the last of {charter.round_limit} rounds: anything more needs a new case."
        step = f"{ruling.next_step.replace(_NEW_ROUND, '')} {last}".strip()
        ruling = msgspec.structs.replace(ruling, next_step=step)
    elif dispute.case is not None and rule == "red_flag":
        ruling = msgspec.structs.replace(ruling, next_step=f"{ruling.next_step} {_NEW_ROUND}")
    return DecisionTrace(
        facts=facts, red_flags=flags, policy=Policy(charter, tally, rule), verdict=ruling
    )


def _offered(dispute: Dispute) -> tuple[Precedent, ...]:
    """Return the precedents on a topic or a breached metric, and those cited, oldest first."""
    checks = dispute.invariants.checks if dispute.invariants else []
    breached = [check.metric for check in checks if not check.ok]
    cited = [name for item in dispute.evidence if item.kind == "precedent" for name in item.covers]
    return tuple(match_precedents(dispute.precedents, [*dispute.topics, *breached, *cited]))[::-1]


def _count(dispute: Dispute, charter: Charter) -> Tally:
    """Count each role's last vote of this round. A veto stands from any round, for good."""
    counted: dict[str, Vote] = {}
    positions: dict[str, int] = {}
    set_aside: dict[int, str] = {}
    for position, vote in enumerate(dispute.votes or ()):
        earlier = counted.get(vote.role)
        veto = (vote.role, vote.choice, vote.critical_risk) == ("safety", "DENY", True)
        # What an earlier round's veto cited may have been replaced since, and it stands anyway.
        standing_veto = veto and vote.round < dispute.round and bool(vote.evidence_ref)
        if earlier and earlier.critical_risk:
            set_aside[position] = "the veto is final"
        elif vote.round != dispute.round and not standing_veto:
            set_aside[position] = "cast in another round"
        elif not standing_veto and (fault := _fault(vote, dispute.evidence, charter)):
            set_aside[position] = fault
        else:
            if earlier:
                set_aside[positions[vote.role]] = "replaced by a later vote"
            counted[vote.role], positions[vote.role] = vote, position

    def weigh(choice: Choice) -> float:
        roles = [role for role, vote in counted.items() if vote.choice == choice]
        return float(sum(Decimal(str(charter.weight(role))) for role in roles))

    return Tally(counted, dict(sorted(set_aside.items())), weigh("APPROVE"), weigh("DENY"))


def _fault(vote: Vote, evidence: Sequence[Evidence], charter: Charter) -> str | None:
    try:
        require_admissible(vote, evidence, charter)
    except (Denied, InvalidInput) as error:
        return str(error)
    return None


def _rule(
    dispute: Dispute, flags: Sequence[RedFlag], tally: Tally | None, charter: Charter
) -> tuple[str, Ruling]:
    if raised := [flag for flag in flags if flag.state == "raised"]:
        ruling = _from_flags("DENY", raised)
        if raised[0].check == "safety veto":
            return "safety_veto", msgspec.structs.replace(ruling, next_step=raised[0].next_step)
        return "red_flag", ruling
    by_votes = None if tally is None else _from_votes(dispute, tally, charter)
    if by_votes and by_votes[1].verdict == "DENY":
        return by_votes
    if unsettled := [flag for flag in flags if flag.state == "open"]:
        ruling = _from_flags("DEFERRED", unsettled)
        points = (*(flag.finding for flag in unsettled), *(by_votes[1].open if by_votes else ()))
        return "open_check", msgspec.structs.replace(ruling, open=tuple(dict.fromkeys(points)))
    if by_votes:
        return by_votes
    refs = tuple(ref for flag in flags for ref in flag.evidence_ref)
    reason = "every invariant holds"
    if dispute.duel is not None:
        reason = f"every case of the duel passes and {reason}"
    return "checks_alone", Ruling("APPROVE", reason, refs, "The change may go ahead.")


def _from_flags(verdict: Verdict, flags: Sequence[RedFlag]) -> Ruling:
    return Ruling(
        verdict,
        "; ".join(flag.finding for flag in flags),
        tuple(dict.fromkeys(ref for flag in flags for ref in flag.evidence_ref)),
        " ".join(flag.next_step for flag in flags),
    )


def _from_votes(dispute: Dispute, tally: Tally, charter: Charter) -> tuple[str, Ruling]:
    votes = tally.counted
    absent = [role for role in VOTERS if role not in votes]

    def cited(*choices: str) -> tuple[str, ...]:
        chosen = [vote for vote in votes.values() if vote.choice in choices]
        return tuple(dict.fromkeys(ref for vote in chosen for ref in vote.evidence_ref))

    def deferred(reason: str, precedents: tuple[str, ...] = ()) -> Ruling:
        step = f"Take the vote of {' and '.join(absent)}." if absent else _NEW_ROUND
        points = (reason, *(f"{role} has not voted" for role in absent))
        return Ruling("DEFERRED", reason, cited("APPROVE", "DENY"), step, points, precedents)

    if len(votes) < charter.quorum:
        return "quorum", deferred(f"{len(votes)} of the {charter.quorum} votes needed were cast")
    rule, side, reason, precedents = _prevailing(dispute, tally)
    approvals = sum(vote.choice == "APPROVE" for vote in votes.values())
    if side == "DENY":
        return rule, Ruling("DENY", reason, cited("DENY"), _NEW_ROUND, (), precedents)
    if side == "DEFERRED":
        return rule, deferred(reason, precedents)
    if approvals < charter.quorum:
        short = f"{reason}, but there are only {approvals} of the {charter.quorum} approvals needed"
        return "quorum", deferred(short, precedents)
    step = "The change may go ahead."
    return rule, Ruling("APPROVE", reason, cited("APPROVE"), step, (), precedents)


def _prevailing(dispute: Dispute, tally: Tally) -> tuple[str, Verdict, str, tuple[str, ...]]:
    """Return the rule that picks a side, the side, the reason and the precedents relied on."""
    approve, deny = tally.approve_weight, tally.deny_weight
    if approve > deny:
        return "majority", "APPROVE", f"approvals outweigh denials, {approve:g} to {deny:g}", ()
    if deny > approve:
        return "majority", "DENY", f"denials outweigh approvals, {deny:g} to {approve:g}", ()
    if not approve:
        return "quorum", "DEFERRED", "every vote is an abstention", ()
    tie = f"the vote is tied, {approve:g} to {deny:g}"
    safety = tally.counted.get("safety")
    if safety is not None and safety.choice != "ABSTAIN":
        return "tie_to_safety", safety.choice, f"{tie}, and Safety voted {safety.choice}", ()
    if matching := match_precedents(dispute.precedents, dispute.topics):
        latest = matching[0]
        reason = f"{tie}, and the latest matching precedent, {latest.case_id}, is {latest.verdict}"
        return "tie_to_precedent", latest.verdict, reason, (latest.case_id,)
    return "tie_unbroken", "DEFERRED", f"{tie}, with no Safety vote or precedent to break it", ()
