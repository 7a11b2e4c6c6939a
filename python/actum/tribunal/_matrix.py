"""Tier rotation: one spec, tried by several pairs of implementer and verifier."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from actum._base.documents import Document, Pin, convert, digest, parse_json
from actum._base.files import StrPath
from actum.errors import InvalidInput
from actum.tribunal._documents import FORMAT_VERSION, require_version, to_json, write_text
from actum.tribunal._duel import CaseResult, Outcome, try_case, worst
from actum.tribunal._spec import CODE, Counterexample, Spec, read_cases, read_spec
from actum.tribunal._tiers import Form, Pair, Panel, Reply, parse_tiers

T = TypeVar("T")

_FORMS = {
    "minimal_form": '{"evidence_format": "minimal_form", "diagnostic_code": CODE}',
    "extended_form": '{"evidence_format": "extended_form", "diagnostic_code": CODE, '
    '"evidence_by_invariant": {INVARIANT: true or false, ...}}',
}
_IMPLEMENTER = (
    "You are the implementer. Apply the spec to the case. Reply with one JSON object and nothing "
    "else: {forms}. CODE is the code of the first diagnostic that matches, or null."
)
_EVERY_INVARIANT = " List every invariant of the spec, spelt as it is there."
_VERIFIER = (
    "You are the verifier. Decide whether the implementer's evidence is right for this spec and "
    'case. Reply with one JSON object and nothing else: {"verdict": "PASS" or "FAIL" or '
    '"DEFERRED", "reasons": [TEXT, ...]}.'
)


class _Claim(msgspec.Struct, omit_defaults=True):
    evidence_format: Form
    diagnostic_code: str | None
    evidence_by_invariant: dict[str, bool | None] | None = None


class _Review(msgspec.Struct):
    verdict: Outcome
    reasons: list[str] = []


class PairCase(msgspec.Struct, frozen=True):
    """How one pair of tiers did on one counterexample."""

    counterexample_id: str
    evidence_format: Form | None
    verdict: Outcome
    reasons: list[str]


class PairResult(msgspec.Struct, frozen=True):
    """How one implementer's tier and one verifier's did together."""

    pair_id: str
    impl: str
    verifier: str
    note: str
    verdict: Outcome
    cases: list[PairCase]


class Summary(msgspec.Struct, frozen=True, omit_defaults=True):
    """Which pairs passed, failed or deferred, and whether they disagree."""

    signal: str
    pass_pairs: list[str]
    fail_pairs: list[str]
    diverging: bool
    deferred_pairs: list[str] = []


class MatrixReport(msgspec.Struct, frozen=True, kw_only=True):
    """The contents of matrix.json. `tighten` says what validation.md leaves to the tier."""

    version: int = FORMAT_VERSION
    spec_id: str
    verdict: Outcome = "PASS"
    total_pairs: int
    summary: Summary
    tighten: list[str] = []
    pairs: list[PairResult]
    inputs: list[Pin] = []
    replies_blake3: str | None = None

    @property
    def finding(self) -> str:
        passing = f"{len(self.summary.pass_pairs)} of {self.total_pairs} pairs pass"
        return f"the spec is tier-dependent: {passing}" if self.summary.diverging else passing


class _Rejected(Exception):
    """A case did not pass. `remedy` is what validation.md should say if other pairs pass it."""

    def __init__(self, reasons: list[str], remedy: str, verdict: Outcome = "FAIL") -> None:
        super().__init__(reasons, remedy, verdict)
        self.reasons, self.remedy, self.verdict = reasons, remedy, verdict


def run_matrix(
    spec: StrPath,
    cases: StrPath,
    tiers: StrPath,
    *,
    record: StrPath | None = None,
    replay: StrPath | None = None,
) -> MatrixReport:
    """Try every case with every pair of tiers.

    The replies of commands and endpoints are written to the file `record`. With `replay` they
    are read from such a file, and nothing is run or called.
    """
    parsed, tiers_file = read_spec(spec), Document.read(tiers)
    counterexamples = read_cases(cases, parsed)
    by_name, pairs = parse_tiers(tiers_file, parsed.spec_id)
    panel = Panel(by_name, Path(tiers).absolute().parent, replay)
    hearings = [_Hearing(parsed, case, try_case(parsed, case), panel) for case in counterexamples]
    rulings = [[hearing.hear(pair) for hearing in hearings] for pair in pairs]
    results = []
    for pair, row in zip(pairs, rulings, strict=True):
        heard = [case for case, _ in row]
        verdict = worst(case.verdict for case in heard)
        results.append(PairResult(pair.id, pair.impl, pair.verifier, pair.note, verdict, heard))
    # Pairs that fail on different cases diverge too, though their verdicts are the same.
    split = [c for c in zip(*rulings, strict=True) if len({case.verdict for case, _ in c}) > 1]
    recording = panel.recording()
    if record is not None and recording.replies:
        write_text(record, to_json(recording))
    return MatrixReport(
        spec_id=parsed.spec_id,
        verdict=worst(result.verdict for result in results),
        total_pairs=len(results),
        summary=_summary(results, bool(split)),
        tighten=list(dict.fromkeys(remedy for column in split for _, remedy in column if remedy)),
        pairs=results,
        inputs=[parsed.pin, *(c.pin for c in counterexamples), tiers_file.pin(Path(tiers).name)],
        replies_blake3=digest(to_json(recording).encode()) if recording.replies else None,
    )


def parse_matrix(document: Document) -> MatrixReport:
    """Read matrix.json back. Its verdicts are derived from the cases, and never improved."""
    report = convert(document.json(), MatrixReport, document.name)
    require_version(report.version, document.name)
    if len(report.pairs) != report.total_pairs:
        raise InvalidInput(f"{document.name}: the total does not agree with the pairs")
    if not report.pairs or not all(pair.cases for pair in report.pairs):
        raise InvalidInput(f"{document.name}: a matrix without pairs or cases proves nothing")
    pairs = []
    for pair in report.pairs:
        if any(case.verdict == "PASS" and case.reasons for case in pair.cases):
            raise InvalidInput(f"{document.name}: {pair.pair_id} says PASS against its findings")
        verdict = worst([pair.verdict, *(case.verdict for case in pair.cases)])
        pairs.append(msgspec.structs.replace(pair, verdict=verdict))
    rows = {frozenset((it.counterexample_id, it.verdict) for it in pair.cases) for pair in pairs}
    diverging = report.summary.diverging or len(rows) > 1
    verdict = worst(
        [report.verdict, "DEFERRED" if diverging else "PASS", *(p.verdict for p in pairs)]
    )
    summary = _summary(pairs, diverging)
    return msgspec.structs.replace(report, verdict=verdict, summary=summary, pairs=pairs)


def _summary(pairs: list[PairResult], diverging: bool) -> Summary:
    def ids(verdict: Outcome) -> list[str]:
        return [pair.pair_id for pair in pairs if pair.verdict == verdict]

    signal = "tier_dependent_spec" if diverging else "consistent"
    return Summary(signal, ids("PASS"), ids("FAIL"), diverging, ids("DEFERRED"))


@dataclass(frozen=True)
class _Hearing:
    """One case, with what the spec's own rules make of it. No tier can overrule that."""

    spec: Spec
    case: Counterexample
    truth: CaseResult
    panel: Panel

    def hear(self, pair: Pair) -> tuple[PairCase, str]:
        name, form = self.case.counterexample_id, None
        try:
            claim = self.claim(pair.impl)
            form = claim.evidence_format
            self.review(pair.verifier, claim)
            self.cross_check(claim)
        except _Rejected as rejected:
            verdict = worst([rejected.verdict, self.truth.verdict])
            reasons = rejected.reasons + self.truth.reasons
            return PairCase(name, form, verdict, reasons), rejected.remedy
        return PairCase(name, form, self.truth.verdict, self.truth.reasons), ""

    def request(self, role: str, instructions: str) -> dict[str, Any]:
        task = {"role": role, "instructions": instructions, "spec": self.spec.source}
        return task | self.case.question()

    def claim(self, name: str) -> _Claim:
        tier = self.panel.tiers[name]
        form = tier.impl_produces
        if tier.declared and form is not None:
            extended = self.truth.invariants if form == "extended_form" else None
            return _Claim(form, self.truth.actual[CODE], extended)
        instructions = _IMPLEMENTER.format(
            forms=_FORMS[form] if form else " or ".join(_FORMS.values())
        )
        if form != "minimal_form":
            instructions += _EVERY_INVARIANT
        reply = self.panel.ask(name, self.request("implementer", instructions))
        return _parse(reply, _Claim)

    def review(self, name: str, claim: _Claim) -> None:
        tier, form = self.panel.tiers[name], claim.evidence_format
        if (known := tier.verif_recognizes) is not None and form not in known:
            raise _Rejected(
                [f"verifier doesn't recognize evidence_format={form!r}, knows only {known}"],
                f"validation.md must name one evidence format that every tier reads: "
                f"{name} cannot verify {form}.",
            )
        if tier.declared:
            return
        request = self.request("verifier", _VERIFIER) | {"evidence": msgspec.to_builtins(claim)}
        review = _parse(self.panel.ask(name, request), _Review)
        if review.verdict != "PASS":
            raise _Rejected(
                [f"verifier: {reason}" for reason in review.reasons or [review.verdict]],
                f"validation.md must say what evidence settles {self.case.counterexample_id}: "
                f"{name} did not accept the {form} it was given.",
                review.verdict,
            )

    def cross_check(self, claim: _Claim) -> None:
        name, expected = self.case.counterexample_id, self.case.expected[CODE]
        # Where the spec itself gives no code, a tier that gives none either is not at fault.
        if claim.diagnostic_code not in (expected, self.truth.actual[CODE]):
            raise _Rejected(
                [f"implementer gave {CODE} {claim.diagnostic_code}, expected {expected}"],
                f"validation.md must spell out why {name} gives {expected}.",
            )
        if claim.evidence_format == "minimal_form":
            return
        claimed = {"".join(k.split()): v for k, v in (claim.evidence_by_invariant or {}).items()}
        for invariant, holds in self.truth.invariants.items():
            if holds and not claimed.get("".join(invariant.split())):
                raise _Rejected(
                    [f"implementer's evidence_by_invariant does not uphold {invariant}"],
                    f"validation.md must say how to show that {invariant} holds.",
                )


def _parse(reply: Reply, shape: type[T]) -> T:
    """Return a reply that is one JSON object of this shape, bare or in one code block."""
    remedy = (
        f"validation.md must give the exact form of the {reply.role}'s reply: "
        f"{reply.tier} did not produce it."
    )
    if reply.error is not None:
        raise _Rejected([f"{reply.role} {reply.error}"], remedy)
    fenced = re.fullmatch(r"\s*```(?:json)?\s*(.*)```\s*", reply.text, re.DOTALL)
    where = f"malformed reply from the {reply.role}"
    try:
        return convert(parse_json(fenced[1] if fenced else reply.text, where), shape, where)
    except InvalidInput as error:
        raise _Rejected([str(error)], remedy) from None
