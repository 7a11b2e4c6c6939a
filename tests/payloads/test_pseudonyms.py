"""A log with pseudonyms takes and shows names, holds none, and keeps all its rules."""

import json
import shutil

import pyarrow
import pytest

import actum
from actum import keys, operations, payloads, retention
from actum.archive import export
from actum.evidence import open_bundle, summarize, write_bundle
from actum.tribunal._actions import prove_action
from recorder.recorders import Recorder
from reference.both import agree
from steady import files_in

ADA, BO, BOSS = "user:ada@example.com", "user:bo@example.com", "user:boss@example.com"
APPROVALS = [{"scope": "pay:out", "by": [BOSS]}]


@pytest.fixture
def log(tmp_path):
    with actum.Log.create(tmp_path / "audit", origin="example.org/a", pseudonyms=True) as opened:
        opened.publish_policy("p1", {"read": "pay:in", "pay": "pay:out"}, approvals=APPROVALS)
        yield opened


def files_with(folder, text):
    files = files_in(folder).items()
    return {it.relative_to(folder).parts[0] for it, content in files if text.encode() in content}


def denial(agent, tool):
    with pytest.raises(actum.Denied) as refusal:
        agent.act(tool)
    return refusal.value


def work(log):
    """Uses every call that takes a person's name, on a log or through a connection."""
    ada, bo = (log.grant(name, "agent:a", "pay:*") for name in (ADA, BO))
    child = ada.handoff("agent:b", approvals=APPROVALS)
    asked = denial(child, "pay").action_id
    [request] = log.requests()
    assert (request.principal, request.awaiting[0].by) == (ADA, [BOSS])
    log.approve(asked, by=BOSS)
    child.act("pay", action_id="paid")
    log.reject(denial(bo, "pay").action_id, by=BOSS)
    log.suspend(BO, by=BOSS)
    assert denial(bo, "read").code == "suspended" and log.suspended()[0].name == BO
    log.resume(BO, by=BOSS)
    log.publish_policy("p2", {"read": "pay:in", "pay": "pay:out"}, approvals=APPROVALS)
    row = {"tool": "read", "args": "1", "principal": BO, "delegation_chain": bo.chain}
    assert log.append([row]).actions["authorized"] == 1
    assert log.append(pyarrow.Table.from_pylist([row])).actions["authorized"] == 1
    log.revoke(bo.id, by=BO)
    assert log.explain("paid").principal == ADA and "pseudonym:" not in str(log.explain("paid"))
    assert [action.principal for action in log.actions(principal=BO)] == [BO] * 4


def test_names_are_taken_and_shown_and_never_logged(log, cli, tmp_path):
    work(log)
    retention.publish(log, [{"minimum": "1 year", "basis": "a law", "principals": [ADA]}])
    retention.place_hold(log, "Doe", principals=ADA, by=BOSS)
    assert retention.matters_holding(log, log.explain("paid").index) == ["Doe"]
    assert log.batches(principal=ADA).read_all()["principal"].to_pylist() == [ADA] * 2
    assert [it.name for it in summarize(log.path).by_principal] == [BO, ADA]
    assert "pseudonym:" not in cli("show", log.path).stdout
    assert cli("export", log.path, tmp_path / "one.csv", "--one-file").exit_code == 0
    assert ADA in (tmp_path / "one.csv").read_text(encoding="utf-8")
    assert export(log, tmp_path / "out", "jsonl", principal=ADA).rows == 2
    assert files_with(tmp_path / "out", "@example.com") == set()
    assert files_with(log.path, "@example.com") == {"names"}
    assert agree(log.path, key=log.verifier_key)["ok"]


def test_the_same_holds_through_a_recorder(log):
    with Recorder(log).start() as recorder:
        work(recorder.connect("admin"))
        signer, ada = keys.new_key(), recorder.connect("principal", ADA)
        keys.enrol(recorder.connect("admin"), ADA, signer)
        agent = ada.grant(ADA, "agent:c", "pay:*", signer=signer)
        recorder.connect("principal", BOSS).approve(denial(agent, "pay").action_id, by=BOSS)
        agent.act("pay")
        assert [action.principal for action in ada.actions()] == [ADA] * 4
        with pytest.raises(actum.Denied):
            ada.grant(BO, "agent:c", "pay:*")
        ada.suspend(ADA)
        assert denial(agent, "read").code == "suspended"
    assert files_with(log.path, "@example.com") == {"names"}


def test_erasing_the_entry_leaves_no_name_and_a_log_that_verifies(log, cli, tmp_path):
    work(log)
    operations.backup(log.path, tmp_path / "backup")
    pseudonym = cli("pseudonym", log.path, ADA).stdout.strip()
    assert cli("pseudonym", tmp_path / "backup", pseudonym).stdout == f"{ADA}\n"
    assert payloads.erase(log, ADA, dry_run=True).name_erased and files_with(log.path, ADA)
    result = cli("erase", log.path, "--subject", ADA, "--by", BOSS)
    assert result.exit_code == 0 and "1 grant still in force" in result.stdout
    operations.backup(log.path, tmp_path / "backup")
    assert files_with(log.path, ADA) == files_with(tmp_path / "backup", ADA) == set()
    assert files_with(log.path, BOSS) == {"names"}
    assert log.explain("paid").principal == pseudonym
    assert "lacks user:ada" in cli("show", log.path, "--principal", ADA).stderr
    assert agree(log.path, key=log.verifier_key)["ok"]
    log.grant(ADA, "agent:a", "pay:in")
    assert cli("pseudonym", log.path, ADA).stdout.strip() != pseudonym


@pytest.mark.parametrize(
    ("keep", "cause"),
    [
        (lambda log: retention.place_hold(log, "Doe", agents="agent:b"), "the legal hold Doe"),
        (lambda log: log.suspend(ADA), "is suspended"),
    ],
)
def test_a_name_stays_while_a_hold_or_a_suspension_needs_it(log, cli, keep, cause):
    work(log)
    keep(log)
    result = cli("erase", log.path, "--subject", ADA)
    assert result.exit_code == 4 and cause in result.stdout
    assert log.explain("paid").principal == ADA


def test_a_bundle_discloses_only_the_names_that_it_needs(log, cli, tmp_path):
    work(log)
    write_bundle(log, bundle := tmp_path / "case.json", ["paid"])
    assert sorted(open_bundle(bundle).names.values()) == [ADA, BOSS]
    assert BO not in bundle.read_text() and agree(bundle, key=log.verifier_key)["ok"]
    assert "paid" in cli("show", bundle, "--principal", ADA).stdout
    assert b"@example.com" not in prove_action(log, "paid")
    bundle.write_text(bundle.read_text().replace(ADA, BO))
    assert [it["code"] for it in agree(bundle, key=log.verifier_key)["findings"]] == [
        "name_altered"
    ]


def test_a_person_signs_and_is_pinned_by_name(log, tmp_path):
    signer, trust = keys.new_key(), tmp_path / "trust.txt"
    trust.write_text(f"principal {BOSS} {keys.verifier_key(signer, BOSS)}\nquorum none\n")
    log.grant(BOSS, "agent:early", "pay:in").act("read", action_id="early")
    keys.enrol(log, BOSS, signer)
    agent = log.grant(BOSS, "agent:a", "pay:*", signer=signer)
    log.approve(denial(agent, "pay").action_id, signer=signer)
    agent.act("pay")
    log.revoke(agent.id, signer=signer)
    assert keys.list_keys(log)[-1].subject == BOSS
    with pytest.raises(actum.InvalidInput, match="only pseudonyms"):
        keys.submit(log, keys.sign_grant(signer, BOSS, "agent:a", "pay:in", domain=log.origin))
    assert files_with(log.path, BOSS) == {"names"}
    write_bundle(log, tmp_path / "case.json", ["early"])
    export(log, tmp_path / "out")
    reports = [actum.verify(tmp_path / it, trust=trust) for it in ("audit", "case.json", "out")]
    codes = [[finding.code for finding in report.findings] for report in reports]
    assert codes == [["unpinned_key"], ["unpinned_key"], ["pin_unresolved"]]


def test_what_would_miss_a_person_is_refused(log, cli):
    log.grant(ADA, "agent:a", "pay:in")
    with pytest.raises(actum.InvalidInput, match="starts with agent:"):
        log.grant(ADA, BOSS, "pay:out")
    with pytest.raises(actum.InvalidInput, match="can match no pseudonym"):
        retention.place_hold(log, "Doe", principals="user:*")
    for file in log.path.glob("names/*"):
        file.write_bytes(file.read_bytes().replace(b"ada@", b"eve@"))
    assert cli("show", log.path).exit_code == 1 == cli("suspend", log.path, ADA).exit_code
    shutil.rmtree(log.path / "names")
    assert cli("suspend", log.path, ADA).exit_code == 2
    assert cli("show", log.path, "--principal", ADA).exit_code == 2
    assert json.loads(cli("verify", log.path, "--json").stdout)["ok"]


def test_the_option_is_fixed_when_a_log_is_made_and_passes_to_its_successor(log, cli, tmp_path):
    log.grant(ADA, "agent:a", "pay:in", grant_id="g")
    log.close()
    operations.succeed(log.path, tmp_path / "next")
    with actum.Log.open(tmp_path / "next") as successor:
        successor.suspend(ADA)
        assert denial(successor.agent("g"), "read").code == "suspended"
    assert files_with(tmp_path / "next", ADA) == {"names"}
    init = ["init", tmp_path / "plain", "--origin", "example.org/b", "--exist-ok"]
    assert [cli(*init).exit_code, cli(*init, "--pseudonyms").exit_code] == [0, 2]


def test_erasure_finds_a_principals_payloads_and_leaves_callers_text_alone(log):
    with actum.Log.open(log.path, keep_payloads=True) as keeping:
        agent = keeping.grant(ADA, "agent:a", "pay:in")
        pseudonym = json.loads(bytes(keys.statement_of(log, agent.id)))["body"]["principal"]
        agent.act("read", {"n": 1}, attributes={"by": pseudonym})
        assert next(keeping.actions()).attributes == {"by": pseudonym}
        assert len(payloads.erase(keeping, ADA).records) == 1
