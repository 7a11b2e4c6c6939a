"""The public calls, as a program would make them."""

import asyncio
import dataclasses
import hashlib
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from uuid import UUID

import pydantic
import pytest

import actum
from steady import files_in


def test_the_first_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [{"tool": "web.search", "args": {"q": "rates"}}]
    # fmt: off
    with actum.Log.create("audit", origin="example.com/agents", exist_ok=True) as log:
        log.publish_policy("policy_1", tools={"ledger.read": "payments:read", "web.search": "search:read"})  # noqa: E501
        agent = log.grant(principal="user:a@example.com", agent="agent:planner", scope="payments:read,search:*")  # noqa: E501
        receipt = agent.act("ledger.read", {"account": 7})
        child = agent.handoff("agent:research-01", scope="search:read", parent_action=receipt.action_id)  # noqa: E501
        log.revoke(agent.id)
        with pytest.raises(actum.Denied) as denial:
            child.act("web.search", {})
        log.append(rows)
        key = log.verifier_key
    report = actum.verify("audit", key=key)
    # fmt: on
    assert (denial.value.code, denial.value.link) == ("revoked", agent.id)
    assert child.chain == [agent.id, child.id]
    assert (report.ok, report.intact, report.records, report.findings) == (True, True, 9, [])
    counts = {"authorized": 1, "denied": 1, "unauthorized": 0, "unattributed": 1, "disposed": 0}
    assert report.actions == counts


def test_a_log_is_made_once_and_keeps_its_origin_and_key(log):
    with pytest.raises(actum.InvalidInput, match="already a log"):
        actum.Log.create(log.path, origin=log.origin)
    with pytest.raises(actum.InvalidInput, match="has the origin"):
        actum.Log.create(log.path, origin="example.com/other", exist_ok=True)
    with actum.Log.create(log.path, origin=log.origin, exist_ok=True) as again:
        assert (again.verifier_key, again.size) == (log.verifier_key, 2)
    assert not any(b"PRIVATE" in it for it in files_in(log.path).values())


def test_a_policy_version_never_changes(log):
    for _ in range(2):
        log.publish_policy("policy_2", {"t": "a:b"})
    with pytest.raises(actum.InvalidInput, match="never changes"):
        log.publish_policy("policy_2", {"t": "a:c"})
    assert log.size == 3


def test_a_refused_handoff_is_no_record(log, agent):
    with pytest.raises(actum.Denied) as denial:
        agent.handoff("agent:b", "payments:*")
    assert (denial.value.code, denial.value.action_id, log.size) == ("scope_exceeded", None, 3)


def test_a_revocation_through_another_handle_binds_the_next_action(log, agent):
    before = agent.act("ledger.read")
    with actum.Log.open(log.path) as other:
        other.revoke(agent.id, by="user:a@example.com", reason="done")
    with pytest.raises(actum.Denied) as denial:
        agent.act("ledger.read")
    assert log.explain(denial.value.action_id).chain[0].revocation.reason == "done"
    assert log.explain(before.action_id).verdict == "authorized"


def test_observe_mode_records_what_enforce_mode_would_block(log, agent):
    with actum.Log.open(log.path, mode="observe") as observing:
        receipt = observing.agent(agent.id).act("ledger.pay", action_id="once")
    assert (receipt.verdict, receipt.code) == ("unauthorized", "scope_exceeded")
    assert [action.decision for action in log.actions()] == ["allowed"]
    report = actum.verify(log.path)
    assert (report.intact, report.ok, bool(report)) == (True, False, False)
    with pytest.raises(actum.Denied):
        agent.act("ledger.pay", action_id="once")


def test_a_retry_gets_the_first_receipt_even_after_reopening(log, agent):
    first = agent.act("ledger.read", {"a": 1, "b": 2}, action_id="call-1")
    log.close()
    with actum.Log.open(log.path) as reopened:
        again = reopened.agent(agent.id).act("ledger.read", {"b": 2, "a": 1}, action_id="call-1")
        assert (again, again.proof, reopened.size) == (first, first.proof, 4)


def test_a_retry_of_a_denied_action_is_denied_and_adds_nothing(log, agent):
    for _ in range(2):
        with pytest.raises(actum.Denied) as denial:
            agent.act("ledger.pay", action_id="call-1")
        assert (denial.value.action_id, log.size) == ("call-1", 4)


@pytest.mark.parametrize(("tool", "args"), [("ledger.read", 2), ("web.search", 1)])
def test_an_id_cannot_be_reused_for_another_call(log, agent, tool, args):
    agent.act("ledger.read", 1, action_id="call-1")
    with pytest.raises(actum.InvalidInput, match="another action"):
        agent.act(tool, args, action_id="call-1")
    assert log.size == 4


def test_a_row_that_ran_is_not_taken_for_a_blocked_one_with_its_id(log):
    row = {"action_id": "call-1", "tool": "t", "args": {}}
    log.append([row | {"decision": "blocked"}])
    with pytest.raises(actum.InvalidInput, match="action_id"):
        log.append([row])


def test_one_bad_row_stops_them_all_and_equal_rows_are_all_kept(log):
    row = {"tool": "t", "args": {}}
    with pytest.raises(actum.InvalidInput, match=r"row 3.*timestamp"):
        log.append([row, row, row | {"timestamp": "yesterday"}])
    appended = log.append([row, row])
    assert (appended.start, appended.end, appended.actions["unattributed"]) == (2, 4, 2)


def test_arguments_may_hold_what_python_tools_take(log, agent):
    @dataclasses.dataclass
    class Account:
        id: UUID

    class Payment(pydantic.BaseModel):
        amount: Decimal

    args = {
        "at": datetime(2025, 4, 1, 12, tzinfo=UTC),
        "big": 2**70 + 1,
        "blob": b"\xff\xfe",
        "pay": Payment(amount=Decimal("1.10")),
        "to": Account(UUID(int=255)),
    }
    text = (
        '{"at":"2025-04-01T12:00:00Z","big":1180591620717411303425,"blob":"//4=",'
        '"pay":{"amount":"1.10"},"to":{"id":"00000000-0000-0000-0000-0000000000ff"}}'
    )
    agent.act("ledger.read", args)
    log.append([{"tool": "ledger.read", "args": args}])
    digest = "sha256:" + hashlib.sha256(text.encode()).hexdigest()
    assert [action.args_hash for action in log.actions()] == [digest, digest]


def test_a_grant_may_expire_after_a_span_of_time(log):
    past = {"not_before": timedelta(hours=-2), "expires_at": timedelta(hours=-1)}
    log.grant("u", "a", "*", expires_at=timedelta(hours=1)).act("ledger.read")
    with pytest.raises(actum.Denied, match="expired"):
        log.grant("u", "a", "*", **past).act("ledger.read")


def seals(log):
    report = actum.verify(log.path, every_seal=True)
    assert report.ok
    return report.seals_checked


def test_tasks_that_wait_together_share_one_seal_and_get_their_own_answers(log, agent):
    async def crowd():
        calls = [agent.act_async("ledger.read" if n else "ledger.pay", n) for n in range(200)]
        return await asyncio.gather(*calls, return_exceptions=True)

    before = seals(log)
    denial, *receipts = asyncio.run(crowd())
    assert (seals(log) - before, denial.code) == (1, "scope_exceeded")
    assert [r.action_id for r in receipts] == [
        a.action_id for a in log.actions(verdict="authorized")
    ]
    assert all(receipt.proof.verify(log.verifier_key) for receipt in receipts[::20])


def test_threads_that_wait_together_share_seals(log, agent):
    start = threading.Barrier(16)

    def work(_):
        start.wait()
        return [agent.act("ledger.read", n) for n in range(25)]

    before = seals(log)
    with ThreadPoolExecutor(16) as pool:
        receipts = [receipt for some in pool.map(work, range(16)) for receipt in some]
    assert {(r.index, r.action_id) for r in receipts} == {
        (action.index, action.action_id) for action in log.actions()
    }
    assert len(set(receipts)) == 400 > seals(log) - before
