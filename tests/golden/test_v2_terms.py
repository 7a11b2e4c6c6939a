"""A stored log's terms carry on, and the evidence that was taken from it still opens."""

import json
from pathlib import Path

import pytest

import actum
from actum import archive, evidence, keys, operations
from golden.v2.stored import findings, key_of, lay_out, narrowed, parse_lines, records_of, verdict
from reference.both import agree

KEY, RECORDS = key_of("shop/log"), records_of("shop/log")
OWNER, SIGNER = "user:a@example.com", "user:b@example.com"
LATE_VIOLATIONS = [("limit_exceeded", 75, 76), ("approval_required", 77, None)]


@pytest.fixture(autouse=True)
def folder(tmp_path, home, monkeypatch):
    monkeypatch.chdir(lay_out("shop", tmp_path, home))


@pytest.fixture
def log():
    """Whatever a test adds, the log must extend its stored checkpoint and gain no finding."""
    before = findings(actum.verify("log"))
    with actum.Log.open("log") as opened:
        yield opened
    assert agree("log", key=KEY, checkpoint=Path("log.checkpoint").read_bytes().decode())["intact"]
    assert set(findings(actum.verify("log"))) <= set(before)


def pay(agent, amount):
    return verdict(agent, "pay", {"amount": amount, "customer": {"id": 7}})


def test_each_call_keeps_its_verdict(log):
    named = [it for it in log.actions() if not it.action_id.startswith("act_")]
    assert {it.action_id: it.code for it in named if it.verdict == "denied"} == {
        **dict.fromkeys(["too-much", "outside"], "limit_exceeded"),
        **dict.fromkeys(["spent", "unspent", "rejected", "open", "half"], "approval_required"),
        "unreadable": "fact_missing",
        "over-budget": "budget_exceeded",
        "revoked": "revoked",
        "suspended": "suspended",
    }
    counts = {"authorized": 15, "denied": 11, "unauthorized": 2, "disposed": 5, "evicted": 2}
    assert narrowed(actum.verify("log").actions, counts) == counts
    assert evidence.confirm("log", "split", {"amount": [30, 50.1]})
    assert actum.verify("log", trust="trust").acknowledgements[0].attestation == "pinned_key"


def test_budgets_carry_on(log):
    clerk, reader = log.agent("clerk"), log.agent("reader")
    # The clerk has used 500 of 2,000.
    assert {pay(clerk, amount) for amount in [200] * 7 + [100]} == {"authorized"}
    assert pay(clerk, "0.01") == "budget_exceeded"
    # Only a totals record still tells of the reader's two calls.
    assert [verdict(reader, "search") for _ in range(2)] == ["authorized", "budget_exceeded"]
    ran = [verdict(clerk, "shell.run", {"line": "git status"}) for _ in range(2)]
    assert ran == ["authorized", "budget_exceeded"]


def test_suspensions_and_observing_carry_on():
    with actum.Log.open("log") as log:
        assert verdict(log.agent("paused"), "search") == "suspended"
        log.resume("agent:paused")
        assert verdict(log.agent("paused"), "search") == "authorized"
        assert pay(log.agent("trial"), 901) == "unauthorized"


def test_approvals_carry_on(log):
    clerk = log.agent("clerk")
    assert [it.action_id for it in log.requests()] == ["open", "half"]
    assert pay(clerk, 300) == pay(clerk, 500) == "approval_required"
    assert [pay(clerk, 400) for _ in range(2)] == ["authorized", "approval_required"]
    log.approve("open", by=SIGNER, signer=keys.load_key("signer.pem"))
    assert pay(clerk, 600) == "authorized"
    log.approve("half", by=OWNER)
    assert pay(log.agent("pair"), 10) == "authorized"


def test_the_statements_are_admitted_as_they_were(log):
    names = ("approval", "acknowledgement", "unsent-rejection")
    submitted = [keys.submit(log, keys.Statement.read(f"{name}.json")) for name in names]
    assert [(it.index, it.added) for it in submitted] == [(44, False), (76, False), (81, True)]
    assert log.request("open").state == "rejected"


def test_the_cursor_goes_on_where_it_stopped(log, cli):
    log.agent("clerk").act("search", action_id="new")
    tailed = cli("tail", "log", "--once", "--cursor", "cursor", "--format", "json").stdout_bytes
    assert [it["action_id"] for it in parse_lines(tailed)] == ["new"]


def test_the_successor_is_the_home_of_its_ancestors_budgets():
    with actum.Log.open("successor") as log:
        assert next(log.records()).predecessor.ancestors == (KEY,)
        clerk = log.agent("clerk")
        assert {pay(clerk, amount) for amount in [200] * 7 + [75]} == {"authorized"}
        assert pay(clerk, "0.01") == "budget_exceeded"
        assert verdict(log.agent("paused"), "search") == "suspended"
    assert agree("successor", key=key_of("shop/successor"))["ok"]


def test_the_bundle_proves_what_the_log_holds(cli):
    stored = json.loads(Path("bundle.json").read_bytes())
    assert (stored["version"], bool(stored["maps"])) == (2, True)
    assert agree("bundle.json", key=KEY)["intact"]
    expected = [("disposed_violation", 0, None), *LATE_VIOLATIONS, ("records_removed", 0, None)]
    assert findings(actum.verify("bundle.json", key=KEY)) == expected
    shown = parse_lines(cli("show", "bundle.json", "--kind", "action", "--json").stdout_bytes)
    payments = [it for it in RECORDS if it.get("tool") == "pay"]
    assert narrowed(shown, payments) == payments


def test_the_archive_alone_gives_the_log_back(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("ACTUM_HOME", str(tmp_path / "without-keys"))
    assert json.loads(Path("archive/manifest.json").read_bytes())["actum_export"] == 2
    note = Path("log.checkpoint").read_bytes().decode()
    report = archive.rebuild("archive", "rebuilt", key=KEY, checkpoint=note)
    early = [("limit_exceeded", 12, 76), ("disposed_violation", 13, 76)]
    assert findings(report) == early + LATE_VIOLATIONS
    assert agree("rebuilt", key=KEY, checkpoint=note)["intact"]
    shown = parse_lines(cli("show", "rebuilt", "--json").stdout_bytes)
    evicted = [(it["kind"], it["action_id"]) for it in shown[10:13]]
    assert evicted == [
        ("action", "evicted"),
        ("outcome", "evicted"),
        ("action", "evicted-violation"),
    ]
    assert narrowed(shown[13:], RECORDS[13:]) == RECORDS[13:]


def test_the_archive_restores_evicted_calls_and_takes_new_ones():
    with actum.Log.open("log") as log:
        assert archive.restore(log, "archive").restored == 3
        assert log.explain("evicted").outcome.status == "ok"
        log.agent("clerk").act("search")
        archive.export(log, "archive")
    report = actum.verify("archive", key=KEY)
    assert (report.intact, report.records) == (True, 83)
    assert operations.status("log").refusal is None


def test_the_filtered_export_keeps_its_count_of_removed_records(log):
    assert [it.code for it in actum.verify("filtered", key=KEY).findings] == ["partial_export"]
    removed = archive.export(log, "filtered", "jsonl", verdict="unauthorized").manifest.removed
    assert (removed.disposed, removed.evicted, removed.unauthorized) == (5, 2, 2)
