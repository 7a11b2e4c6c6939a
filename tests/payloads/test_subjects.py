"""Erasure says what stays, and a subject's data can be exported, held and checked."""

import json
import time

import pytest

import actum
from actum import payloads, retention
from actum._engine.payloads.store import Store
from reference.both import agree
from steady import files_in

CLERK = "user:ada@example.com"


@pytest.fixture
def clerk(log):
    """Has paid two customers, read about one, and made one call about nobody."""
    rules = [{"minimum": "0 days", "basis": "a test"}]
    retention.publish(
        log, [*rules, {"minimum": "7 years", "basis": "SOX", "tools": ["ledger.pay"]}]
    )
    agent = log.grant(CLERK, "agent:a", "payments:*")
    calls = [("pay7", "ledger.pay", 7), ("pay70", "ledger.pay", 70), ("read7", "ledger.read", 7)]
    for action_id, tool, number in calls:
        with payloads.about(f"customer:{number}"):
            agent.finish(agent.act(tool, {"customer": number}, action_id=action_id), {"ok": True})
    agent.act("ledger.read", {"own": True}, action_id="own")
    return agent


def kept(log):
    def has(action):
        return Store(log.path).load(action.args_hash, action.index) is not None

    return [action.action_id for action in log.actions() if has(action)]


def test_erase_says_what_remains_and_what_was_inside_its_minimum(log, clerk, cli):
    other = log.grant("user:bo", "agent:b", "payments:*")
    other.act("ledger.read", attributes={"cc": "ada@example.com", "not": "nada@example.com"})
    other.act("ledger.read", attributes={"not": "nada@example.com"})
    time.sleep(1)
    for option in ["--dry-run"], []:
        result = cli("erase", log.path, "--subject", CLERK, *option)
        assert result.exit_code == 0
        assert "4 payloads inside the retention minimum, 4 of them about other" in result.stdout
        assert "the name in 5 action records, until retention disposes" in result.stdout
        assert "the name in 1 grant record, for good" in result.stdout
    again = payloads.erase(log, CLERK)
    assert again.records == [] and [it.count for it in again.remains[:2]] == [5, 1]


def test_an_option_spares_what_is_inside_its_minimum(log, clerk, cli):
    time.sleep(1)
    result = cli("erase", log.path, "--subject", CLERK, "--spare-retained", "--json")
    done = json.loads(result.stdout)
    assert (result.exit_code, len(done["records"]), len(done["spared"])) == (4, 3, 4)
    assert done["within_minimum"] == [] and kept(log) == ["pay7", "pay70"]


def test_erase_says_that_a_name_goes_from_actions_inside_their_minimum(tmp_path, cli):
    path = tmp_path / "named"
    with actum.Log.create(path, origin="example.com/a", deployer="org:a", pseudonyms=True) as log:
        log.publish_policy("p", {"pay": "payments:write", "read": "payments:read"})
        sox = {"minimum": "7 years", "basis": "SOX", "tools": ["pay"]}
        retention.publish(log, [{"minimum": "0 days", "basis": "a test"}, sox])
        agent = log.grant(CLERK, "agent:a", "payments:*")
        for tool in ("pay", "pay", "read"):
            agent.act(tool)
    time.sleep(1)

    def erase(*options):
        return cli("erase", path, "--subject", CLERK, *options)

    link = "its link to 2 actions inside the retention minimum. --spare-retained"
    assert f"would cut {link} keeps the name" in erase("--dry-run").stdout
    assert json.loads(erase("--dry-run", "--json").stdout)["remains"][0]["count"] == 2
    spared = erase("--spare-retained")
    assert spared.exit_code == 4 and "its link" not in spared.stdout
    assert f"name cut {link} would have kept the name" in erase().stdout


def test_a_subject_gets_its_own_data_and_not_that_of_others(log, clerk, cli, tmp_path):
    def export(subject):
        out = tmp_path / subject
        assert cli("subject-access", log.path, "--subject", subject, "--out", out).exit_code == 0
        assert cli("subject-access", log.path, "--subject", subject, "--out", out).exit_code == 2
        return json.loads(out.read_bytes())

    customer = export("customer:7")
    assert [it["action_id"] for it in customer["records"]] == ["pay7", "read7"]
    assert [it["value"] for it in customer["payloads"]] == [{"customer": 7}, {"ok": True}] * 2
    employee = export(CLERK)
    assert [it["kind"] for it in employee["records"]] == ["grant", *["action"] * 4]
    assert [it["value"] for it in employee["payloads"]] == [{"own": True}]
    assert employee["counts"]["withheld"] == 6
    assert export("nobody")["counts"]["records"] == 0


def test_a_hold_by_subject_keeps_past_and_future_records_and_payloads(log, clerk, cli):
    assert cli("hold", "place", log.path, "Doe", "--subject", "customer:7").stderr == ""
    assert (
        "no action of customer:8"
        in cli("hold", "place", log.path, "X", "--subject", "customer:8").stderr
    )
    with payloads.about("customer:7"):
        clerk.act("ledger.read", {"customer": 7}, action_id="later")
    assert "subjects customer:7" in cli("hold", "list", log.path).stdout
    assert not any(b"customer:7" in it.read_bytes() for it in log.path.glob("segments/*"))
    time.sleep(1)
    assert retention.plan(log).actions["authorized"] == 1 == retention.apply(log).dropped
    assert {matter for it in payloads.erase(log, CLERK).held for matter in it.matters} == {"Doe"}
    assert kept(log) == ["pay7", "read7", "later"]
    assert [it["code"] for it in agree(log.path, key=log.verifier_key)["findings"]] == [
        "hold_unchecked"
    ]
    assert cli("erase", log.path, "--subject", "customer:7").exit_code == 4
    retention.release_hold(log, "Doe")
    assert payloads.erase(log, "customer:7").name_erased and kept(log) == []
    assert not any(b"customer:7" in it for it in files_in(log.path).values())


def test_a_hold_whose_subject_is_lost_keeps_everything(log, clerk, caplog):
    retention.place_hold(log, "Doe", subjects="customer:70")
    for file in log.path.glob("names/*"):
        file.unlink()
    time.sleep(1)
    with actum.Log.open(log.path) as again:
        assert retention.apply(again).dropped == 0 and "all is held" in caplog.text


def test_a_plan_counts_payload_bytes(log, clerk, cli):
    time.sleep(1)
    size = len('{"customer":7}{"ok":true}{"own":true}')
    assert f"3 kept payloads of {size} bytes" in cli("retention", "plan", log.path).stdout
    assert retention.apply(log).plan.payload_bytes == size and kept(log) == ["pay7", "pay70"]


def test_one_command_checks_all_payloads(log, clerk, cli, place_of):
    payloads.erase(log, "customer:70")
    result = cli("verify", log.path, "--payloads")
    assert result.exit_code == 0 and "5 match their records; 2 were erased" in result.stdout
    altered = place_of(log.explain("pay7")).path
    altered.write_bytes(altered.read_bytes().replace(b'"customer":7', b'"customer":8', 1))
    Store(log.path).discard(place_of(log.explain("own")))
    report = actum.verify(log.path, payloads=True)
    found = [(it.code, it.action_id) for it in report.findings]
    assert found == [("payload_altered", "pay7"), ("payload_missing", "own")]
    assert cli("verify", log.path, "--payloads").exit_code == 1 and actum.verify(log.path).ok
