"""The examples of the pages on evidence and keeping records."""

import json
import shutil
from pathlib import Path

import pytest

import actum
from actum import keys, retention, tribunal
from anchors.parties import Key, cosigning, need, serving
from manual import Page, fences
from steady import files_in


@pytest.fixture
def practice():
    """The log `audit`, which the first guide makes and the others go on with."""
    [script] = (it[2] for it in fences("docs/guides/verifying.md") if it[1] == "python")
    exec(script, {})
    with actum.Log.open("audit") as log:
        yield log


def assert_prints_what_it_shows(page):
    shown = "".join(text for _, language, text in fences(page.name) if language == "text")
    assert shown
    for line in shown.splitlines():
        assert line.removesuffix("...") in page.output


def test_the_guide_to_verifying():
    with Page("docs/guides/verifying.md") as page:
        page.run()
    assert_prints_what_it_shows(page)
    assert "BROKEN HERE: revoked" in page.output


def test_the_guide_to_evidence(practice):
    with Page("docs/guides/evidence.md") as page:
        page.save("args.json", "json")
        page.run()
    assert_prints_what_it_shows(page)
    assert "act_1" in Path("case.html").read_text(encoding="utf-8")
    assert "act_2" not in Path("case.json").read_text(encoding="utf-8")
    assert actum.verify("month.bundle.json").actions["unauthorized"] == 1


def test_the_guide_to_witnesses_and_its_reference(practice):
    need("witnessctl")
    witness = Key("witness.example")
    with serving(cosigning(witness)) as url:
        with Page("docs/guides/witnesses.md") as guide:
            guide.save("trust.txt", "text")
            trust = Path("trust.txt").read_text().replace("LOG_KEY", practice.verifier_key)
            trust = trust.replace("WITNESS_KEY https://witness.example", f"{witness.vkey} {url}")
            Path("trust.txt").write_text(trust)
            guide.run()
        with Page("docs/reference/anchors.md") as reference:
            reference.run()
    assert "Consistent" in guide.output
    assert reference.names["anchorer"].last.ok
    assert actum.verify("audit", trust="trust.txt").anchors.witnessed >= 7


def test_the_guide_to_importing():
    with Page("docs/guides/importing.md") as page:
        page.save("chat.json", "json")
        page.run()
    assert_prints_what_it_shows(page)
    assert actum.verify("history").actions["unattributed"] == 1


def test_the_guide_to_retention(practice):
    with Page("docs/guides/retention.md") as page:
        page.save("retention.toml", "toml")
        page.run()
    assert_prints_what_it_shows(page)
    assert "at least 7 years" in page.shell("actum retention plan audit")
    assert len(list(practice.records(kind="hold"))) == 2
    assert not retention.holds(practice)


def test_a_preset_can_be_published(log):
    with Page("docs/reference/retention.md") as page:
        page.run()
        page.shell("actum retention publish audit retention.toml")
    assert len(retention.rule_sets(log)) == 1


def test_the_guide_to_personal_data():
    with Page("docs/guides/personal-data.md") as page:
        page.run()
    assert b"Grace" in Path("customer.json").read_bytes()
    kept = b"".join(files_in(Path("audit")).values())
    assert b"ada@" not in kept and b"Grace" not in kept
    assert "pseudonym:" in page.output


def test_the_guide_to_archives(practice):
    duckdb = pytest.importorskip("duckdb")
    with Page("docs/guides/archives.md") as page:
        page.run()
        page.save("query.sql", "sql")
    rows = duckdb.sql(Path("query.sql").read_text()).fetchall()
    assert rows == [("act_2", "agent:support", "refund", "revoked")]
    assert "act_2" in Path("review.csv").read_text(encoding="utf-8")
    assert actum.verify("rebuilt", key=practice.verifier_key).actions["authorized"] == 1


def test_the_guide_to_disputes(practice):
    with Page("docs/guides/disputes.md") as page:
        page.run()
    assert_prints_what_it_shows(page)
    assert "Verdict: DENY" in Path("refund/judgment.md").read_text(encoding="utf-8")


def test_tribunal(log):
    metrics = {"false_escalation_rate": 0, "rollback_flapping_per_hour": 0, "silent_p0_ratio": 0}
    Path("metrics.json").write_text(json.dumps(metrics | {"audit_trace_coverage": 1}))
    Path("validation.md").write_text("false_escalation_rate < 2%\n")
    Path("requirements.md").write_text("# Refunds\n\nA refund never\nexceeds the balance.\n")
    Path("case").mkdir()
    shutil.copy("requirements.md", "case")
    for role in ("coordinator", "implementer", "verifier", "safety"):
        Path(f"{role}.vkey").write_text(keys.verifier_key(keys.new_key(f"{role}.pem"), role))
    with Page("docs/reference/tribunal.md") as page:
        page.save("spec.yaml", "yaml")
        page.save("cases/too_much.json", "json")
        page.run("Cases")
        shutil.rmtree("refunds/cases")
        shutil.copytree("cases", "refunds/cases")
        for name in ("requirements.md", "spec.yaml", "metrics.json"):
            shutil.copy(name, "refunds")
        page.run(language="sh")
        for judgment in ("out/judgment.md", "refunds/judgment.md", "case/judgment.md"):
            assert "Verdict: APPROVE" in Path(judgment).read_text(encoding="utf-8")
        shutil.rmtree("case")
        shutil.copytree("out", "case", ignore=shutil.ignore_patterns("judgment.md", "*trace*"))
        page.run()
    assert page.names["tribunal"].decide(page.names["dispute"]).verdict.verdict == "APPROVE"


def test_the_tribunals_incomplete_spec_is_completed_as_shown():
    specs = [it for it in fences("docs/reference/tribunal.md") if it[0] == "Why a spec is DEFERRED"]
    incomplete, then = (text for _, _, text in specs)
    case = {"given_snapshot": {"replicas": 4, "replica_limit": 6}, "when_payload": {"percent": 200}}
    expected = {"expected_failure": {"diagnostic_code": "CLAMPED"}}
    Path("case.json").write_text(json.dumps(case | expected))
    Path("spec.yaml").write_text(incomplete)
    report = tribunal.run_duel("spec.yaml", "case.json")
    assert (report.verdict, report.undefined) == (
        "DEFERRED",
        ["wanted", "added", "diagnostic_code"],
    )
    Path("spec.yaml").write_text(incomplete.partition("then:")[0] + then)
    assert tribunal.run_duel("spec.yaml", "case.json").verdict == "PASS"
