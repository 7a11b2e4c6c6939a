import time
from datetime import timedelta

import pytest
from msgspec.structs import replace

import actum
from actum import keys
from terms.shop import BOSS, BUDGET, PAY, TOOLS, denial, findings, outcome, refund


@pytest.fixture
def agent(log):
    return log.grant("user:a", "agent:s", PAY, approvals=[BOSS], budgets=[BUDGET])


def ask(agent, amount=300):
    said = denial(agent, "refund", refund(amount))
    assert said.code == "approval_required"
    return said.action_id


def refused(answer, *args, **options):
    with pytest.raises(actum.Denied) as caught:
        answer(*args, **options)
    return caught.value.code


def test_an_approval_lets_that_very_call_through_once(log, agent):
    assert outcome(agent, 200) == "ok"
    first, again = ask(agent), ask(agent)
    [listed] = log.requests()
    assert (listed.action_id, listed.repeats, listed.facts["amount"]) == (first, 1, "300")
    assert [(it.link, it.by) for it in listed.awaiting] == [(agent.id, BOSS["by"])]
    log.approve(first, by="user:boss")
    assert (log.requests(), log.request(again).state) == ([], "approved")
    assert outcome(agent, 301) == outcome(agent.handoff("agent:c"), 300) == "approval_required"
    assert [outcome(agent, 300), outcome(agent, 300)] == ["ok", "approval_required"]
    assert [log.request(it).state for it in (first, again)] == ["spent", "lapsed"]
    assert refused(log.approve, first, by="user:cfo") == "request_closed"
    assert len(log.requests(link=agent.id)) == 2
    assert findings(log.path) == []


def test_a_fact_that_cannot_be_read_is_not_waved_through(log):
    agent = log.grant("user:a", "agent:s", PAY, approvals=[BOSS])
    assert outcome(agent, "1 or so") == outcome(agent, None) == "approval_required"
    always = log.grant("user:a", "agent:s", PAY, approvals=[BOSS | {"unless": []}])
    assert outcome(always, 1) == "approval_required"


def test_each_term_needs_its_own_different_names_and_no_agent_counts(log):
    log.publish_policy("p2", TOOLS, approvals=[{"scope": PAY, "by": ["user:risk", "agent:s"]}])
    agent = log.grant("user:a", "agent:s", PAY, approvals=[BOSS | {"needed": 2}])
    asked = ask(agent)
    for stranger in "agent:s", "user:a":
        assert refused(log.approve, asked, by=stranger) == "wrong_approver"
    for name in "user:boss", "user:boss", "user:risk":
        log.approve(asked, by=name)
        assert outcome(agent, 300) == "approval_required"
    log.approve(asked, by="user:cfo")
    assert outcome(agent, 300) == "ok"


def test_one_rejection_ends_a_request(log, agent):
    asked, again = ask(agent), ask(agent)
    log.approve(asked, by="user:boss")
    assert refused(log.reject, asked, by="user:other") == "wrong_approver"
    log.reject(asked, by="user:cfo", reason="fraud")
    assert [log.request(it).state for it in (asked, again)] == ["rejected", "rejected"]
    assert refused(log.approve, asked, by="user:boss") == "request_closed"
    assert [it.reason for it in log.explain(asked).approvals] == [None, "fraud"]
    log.approve(ask(agent), by="user:boss")
    assert outcome(agent, 300) == "ok"


def test_an_approval_expires_and_lifts_nothing_else(log, agent):
    asked = ask(agent, 900)
    log.approve(asked, by="user:boss", expires_at=timedelta(seconds=2))
    time.sleep(2)
    assert log.request(asked).state == "open"
    with pytest.raises(actum.InvalidInput, match="has passed"):
        log.approve(asked, by="user:boss", expires_at=timedelta(seconds=-1))
    log.approve(asked, by="user:boss")
    assert [outcome(agent, 200), outcome(agent, 900)] == ["ok", "budget_exceeded"]
    log.revoke(agent.id)
    assert (outcome(agent, 900), log.request(asked).state) == ("revoked", "lapsed")


def test_only_a_request_can_be_approved(log, agent):
    others = agent.act("refund", refund(1)), denial(agent, "refund", refund(5000))
    for other in others:
        with pytest.raises(actum.InvalidInput, match="is no request"):
            log.approve(other.action_id, by="user:boss")


def test_an_approver_with_a_key_signs_for_one_log_and_what_was_shown(log, agent, tmp_path):
    key = keys.new_key()
    keys.enrol(log, "user:boss", key)
    asked = ask(agent)
    assert refused(log.approve, asked, by="user:boss") == "signature_required"
    assert refused(log.approve, asked, by="user:boss", signer=keys.new_key()) == "bad_signature"
    request = log.request(asked)
    with actum.Log.create(tmp_path / "other", origin=log.origin) as other:
        astray = keys.sign_approval(key, replace(request, log=other.verifier_key), by="user:boss")
    assert refused(keys.submit, log, astray) == "wrong_log"
    with pytest.raises(actum.InvalidInput, match="facts"):
        keys.sign_approval(key, replace(request, facts={"amount": "3"}), by="user:boss")
    statement = keys.sign_approval(key, request, by="user:boss")
    assert keys.submit(log, statement).added
    receipt = agent.act("refund", refund(300))
    assert not keys.submit(log, statement).added
    assert outcome(agent, 300) == "approval_required"
    assert [it.attestation for it in log.explain(receipt.action_id).approvals] == ["enrolled_key"]
    log.reject(log.requests()[0].action_id, signer=key)
    assert findings(log.path) == []


def test_an_approval_from_another_process_binds_the_next_call(log, agent):
    with actum.Log.open(log.path) as other:
        other.approve(ask(agent), by="user:boss")
        assert outcome(agent, 300) == "ok"
        assert outcome(other.agent(agent.id), 300) == "approval_required"


@pytest.mark.parametrize("enrolled", [None, "fake", "real"])
def test_a_verifiers_pin_holds_an_approver_to_the_real_key(log, tmp_path, enrolled):
    signers = {"real": keys.new_key(), "fake": keys.new_key()}
    if enrolled:
        keys.enrol(log, "user:boss", signers[enrolled])
    agent = log.grant("user:a", "agent:s", PAY, approvals=[BOSS])
    log.reject(denial(agent, "refund", refund(301)).action_id, by="user:boss")
    asked = denial(agent, "refund", refund(300)).action_id
    log.approve(asked, by="user:boss", signer=signers.get(enrolled))
    trust = tmp_path / "trust"
    trust.write_text(f"principal user:boss {keys.verifier_key(signers['real'], 'user:boss')}\n")
    found = [(it.code, it.index, it.end) for it in actum.verify(log.path, trust=trust).findings]
    assert found == ([] if enrolled == "real" else [("unpinned_key", log.size - 1, log.size)])
