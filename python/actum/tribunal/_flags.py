"""The checks that no majority overrides, and the list of what no check looked at."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, TypeAlias

import msgspec

from actum.tribunal._charter import VOTERS, Charter
from actum.tribunal._dispute import Dispute, EarlierVeto, Vote
from actum.tribunal._documents import FIRST_RULES
from actum.tribunal._duel import DuelReport
from actum.tribunal._evidence import REPORTS, Evidence, Requirement, refutes
from actum.tribunal._invariants import METRIC_CORRUPTION, UNREAD, InvariantsReport
from actum.tribunal._matrix import MatrixReport

State: TypeAlias = Literal["clear", "raised", "open", "unchecked"]


class RedFlag(msgspec.Struct, frozen=True):
    """A check that no vote overrides.

    If its `state` is raised, the verdict is DENY. If it is open, there can be no approval.
    """

    check: str
    state: State
    finding: str
    evidence_ref: tuple[str, ...] = ()
    next_step: str = ""


def red_flags(
    dispute: Dispute, votes: Mapping[str, Vote] | None, charter: Charter, rules: int
) -> tuple[RedFlag, ...]:
    """`votes` has each role's vote that counts, and is None if no vote is held."""
    flags = []
    if votes is not None:
        flags.append(_veto_flag(votes.get("safety"), rules))
        flags += [_earlier_veto_flag(veto, votes.get("safety")) for veto in dispute.vetoes]
    if dispute.invariants is not None:
        flags.append(_invariants_flag(dispute.invariants, dispute.invariants_ref))
    if dispute.duel is not None:
        flags.append(_duel_flag(dispute.duel, dispute.duel_ref))
    if dispute.matrix is not None:
        flags.append(_matrix_flag(dispute.matrix, dispute.matrix_ref or "matrix.json"))
    flags += [
        _cited_report_flag(item)
        for item in dispute.evidence
        if item.kind in REPORTS and item.outcome != "PASS" and getattr(dispute, item.kind) is None
    ]
    flags += [_requirement_flag(needed, dispute.evidence) for needed in dispute.required]
    flags += [
        _role_flag(role, (votes or {}).get(role), must_approve=role in charter.must_approve)
        for role in VOTERS
        if role in (*charter.must_vote, *charter.must_approve)
    ]
    return tuple(flags)


def unchecked(dispute: Dispute, flags: Sequence[RedFlag]) -> Iterator[str]:
    """Say what a reader might take to have been checked, and was not."""
    yield from (f"{it.check}: {it.finding}" for it in flags if it.state == "unchecked")
    cited = {item.kind for item in dispute.evidence}
    if dispute.invariants is not None:
        yield from (f"the limit in {line}" for line in dispute.invariants.unread)
    elif "invariants" not in cited:
        yield "thresholds: no report of the invariants was given"
    if dispute.duel is not None:
        yield from duel_gaps(dispute.duel)
    elif "duel" not in cited:
        yield "counterexamples: no duel was given"


def duel_gaps(report: DuelReport) -> Iterator[str]:
    if names := sorted({name for result in report.results for name in result.unchecked}):
        yield f"expected by a case, but not computed: {', '.join(names)}"
    if report.unreached:
        yield f"defined nowhere, and needed by no case: {', '.join(report.unreached)}"


def _veto_flag(vote: Vote | None, rules: int) -> RedFlag:
    if vote is None:
        state: State = "clear" if rules == FIRST_RULES else "unchecked"
        return RedFlag("safety veto", state, "Safety has not voted")
    if not vote.critical_risk:
        return RedFlag("safety veto", "clear", "no veto")
    finding = f"Safety vetoed on critical risk: {vote.reason}".removesuffix(": ")
    step = "The veto is final. Remove the risk, and bring the changed plan as a new case."
    return RedFlag("safety veto", "raised", finding, vote.evidence_ref, step)


def _earlier_veto_flag(veto: EarlierVeto, safety: Vote | None) -> RedFlag:
    """Only Safety can say that the risk which it vetoed is gone."""
    who = "Safety" if veto.same_safety else "Safety, under another key,"
    what = f"the action {', '.join(veto.actions)}" if veto.actions else "this subject"
    finding = f"{who} vetoed {what} in {veto.case_id} (record {veto.record}): {veto.reason}"
    finding = finding.removesuffix(": ")
    if safety is not None and safety.choice == "APPROVE":
        return RedFlag("earlier veto", "clear", f"Safety approves now, though {finding}")
    return RedFlag("earlier veto", "open", finding, (), "Safety must approve.")


def _role_flag(role: str, vote: Vote | None, *, must_approve: bool) -> RedFlag:
    check = f"{role} must {'approve' if must_approve else 'vote'}"
    if vote is None:
        return RedFlag(check, "open", f"{role} has not voted", (), f"Take the vote of {role}.")
    finding = f"{role} voted {vote.choice}"
    if not must_approve or vote.choice == "APPROVE":
        return RedFlag(check, "clear", finding)
    finding = f"the charter needs the approval of {role}, who voted {vote.choice}"
    return RedFlag(check, "open", finding, vote.evidence_ref, f"Answer {role} in a new round.")


def _matrix_flag(report: MatrixReport, ref: str) -> RedFlag:
    tighten = report.tighten if report.summary.diverging else None
    return _report_flag("matrix", report.verdict, report.finding, ref, tighten)


def _cited_report_flag(item: Evidence) -> RedFlag:
    """A report that did not pass counts even if it was given only as evidence."""
    finding = item.summary.removeprefix(f"{item.outcome}: ")
    return _report_flag(item.kind, item.outcome, finding, item.ref, item.details.get("tighten"))


def _report_flag(
    kind: str, verdict: str, finding: str, ref: str, tighten: Sequence[str] | None
) -> RedFlag:
    """`tighten` is None unless the report is a matrix whose pairs disagree."""
    if tighten is not None:
        remedy = " ".join(tighten) or "validation.md must settle what the pairs disagree on."
        return RedFlag(
            kind, "open", finding, (ref,), f"{remedy} Then run it again, in a new round."
        )
    if verdict == "PASS":
        return RedFlag(kind, "clear", finding, (ref,))
    state: State = "raised" if verdict == "FAIL" else "open"
    step = f"Mend what {ref} lists, and run it again."
    return RedFlag(kind, state, f"{ref} is {verdict}: {finding}", (ref,), step)


def _invariants_flag(report: InvariantsReport, ref: str) -> RedFlag:
    broken = [check for check in report.checks if not check.ok]
    if not broken and report.verdict == "DEFERRED":
        finding = f"{UNREAD}: {'; '.join(report.unread)}".removesuffix(": ")
        step = "Write each limit as NAME <= NUMBER, or put it in a comment; then check again."
        return RedFlag("invariants", "open", finding, (ref,), step)
    if not broken:
        return RedFlag("invariants", "clear", "every threshold holds", (ref,))
    finding = f"{METRIC_CORRUPTION}: {'; '.join(c.problem or c.metric for c in broken)}"
    goals = ", ".join(f"{check.metric} {check.requirement}" for check in broken)
    return RedFlag("invariants", "raised", finding, (ref,), f"Show {goals}, then check again.")


def _duel_flag(report: DuelReport, ref: str) -> RedFlag:
    if report.verdict == "PASS":
        return RedFlag("duel", "clear", f"{report.passed} of {report.total} cases pass", (ref,))
    results = [result for result in report.results if result.verdict == report.verdict]
    cases = ", ".join(result.counterexample_id for result in results)
    reasons = "; ".join(dict.fromkeys(reason for result in results for reason in result.reasons))
    if report.verdict == "FAIL":
        finding = f"the duel failed on {cases}: {reasons}".removesuffix(": ")
        step = f"Correct the {'implementation' if report.impl else 'rules'}; run the duel again."
        return RedFlag("duel", "raised", finding, (ref,), step)
    step = "Supply what is missing, and run the duel again."
    if any(result.undefined for result in results):
        step = "Define these names under `then` in the spec, and run the duel again."
    return RedFlag("duel", "open", reasons or f"the duel left {cases} open", (ref,), step)


def _requirement_flag(needed: Requirement, evidence: Sequence[Evidence]) -> RedFlag:
    check = f"required {needed}"
    if refs := tuple(item.ref for item in evidence if refutes(item, needed)):
        finding = f"a call was let through in {', '.join(refs)}, against {needed}"
        step = "Make the hook deny every call of the tool, and replace that log."
        return RedFlag(check, "raised", finding, refs, step)
    offered = [item for item in evidence if needed.matches(item)]
    if not offered:
        finding = f"required evidence is missing: {needed}"
        return RedFlag(check, "raised", finding, (), f"Submit evidence for {needed}.")
    # A matrix that fails only for some tiers defers, by a flag of its own.
    if failing := [item for item in offered if not item.ok and "tighten" not in item.details]:
        finding = f"required evidence fails its check: {failing[0].summary}"
        refs = tuple(item.ref for item in failing)
        if needed.kind == "record":
            step = "The log shows that it ran without authority; remedy that."
            return RedFlag(check, "raised", f"the action was {failing[0].summary}", refs, step)
        return RedFlag(check, "raised", finding, refs, f"Submit sound evidence for {needed}.")
    return RedFlag(check, "clear", "in evidence", tuple(item.ref for item in offered))
