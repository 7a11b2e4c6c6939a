"""A recorder that keeps arguments and results."""

import asyncio
import hashlib
import hmac
import json
import os
import subprocess
import sys

import pytest

import actum
from actum import payloads
from actum._base.http import Response
from recorder.recorders import Recorder
from steady import files_in


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ACTUM_HOME", str(home))
        recorder = Recorder(tmp_path_factory.mktemp("keeping") / "log", "--payloads").start()
    with recorder:
        yield recorder, home


@pytest.fixture
def keeping(started, home, monkeypatch):
    monkeypatch.setenv("ACTUM_HOME", str(started[1]))
    return started[0]


@pytest.fixture
def agent(keeping):
    return keeping.connect("admin").grant("user:clerk", "agent:support", "search:*")


def kept(recorder, action_id, part="args"):
    return payloads.read(recorder.log, action_id, part).value


def test_what_is_kept_is_salted_checked_and_erasable(keeping, agent, cli):
    with payloads.about("customer:7"):
        done, running = (
            agent.act("web.search", {"q": "Ada King"}),
            agent.act("web.search", [2**70, 0.1]),
        )
        with pytest.raises(actum.Denied) as denial:
            agent.act("ledger.pay", {"to": "Ada King"})
    agent.finish(done, {"name": "Ada King"})
    agent.finish(done, {"name": "Ada King"})
    other = agent.act("web.search", {"q": "Bob"})
    assert next(keeping.log.actions(start=done.index)).args_hash.startswith("hmac-sha256:")
    assert kept(keeping, done.action_id, "result") == {"name": "Ada King"}
    assert kept(keeping, running.action_id) == [2**70, 0.1]
    assert kept(keeping, denial.value.action_id) == {"to": "Ada King"}
    payloads.erase(keeping.log, "customer:7")
    agent.finish(running, "Ada King again")
    assert not any(b"Ada King" in it for it in files_in(keeping.log.path).values())
    assert kept(keeping, other.action_id) == {"q": "Bob"}
    assert cli("verify", keeping.log.path, "--payloads").stdout.count("payload_") == 0


def test_concurrent_calls_each_keep_their_own(keeping, agent):
    async def call(number):
        receipt = await agent.act_async("web.search", {"n": number})
        await agent.finish_async(receipt, -number)
        return receipt.action_id

    async def together():
        return await asyncio.gather(*map(call, range(100)))

    for number, action_id in enumerate(asyncio.run(together())):
        assert (kept(keeping, action_id), kept(keeping, action_id, "result")) == (
            {"n": number},
            -number,
        )


def test_repeats_and_approvals_hold_although_hashes_are_salted(keeping):
    admin, asking = keeping.connect("admin"), [{"scope": "search:read", "by": ["user:boss"]}]
    agent = admin.grant("user:clerk", "agent:support", "search:*", approvals=asking)
    with pytest.raises(actum.Denied) as denial:
        agent.act("web.search", {"q": 1})
    admin.approve(denial.value.action_id, by="user:boss")
    first = agent.act("web.search", {"q": 1}, action_id="approved")
    again = agent.act("web.search", {"q": 1}, action_id="approved")
    assert again.repeated and again.index == first.index
    with pytest.raises(actum.InvalidInput, match="another action"):
        agent.act("web.search", {"q": 2}, action_id="approved")


def test_a_receipt_for_other_arguments_is_refused(keeping, monkeypatch):
    admin = keeping.connect("admin")
    agent = admin.grant("user:clerk", "agent:support", "search:*")
    receipt, call = agent.act("web.search", "mine"), admin._transport.call

    def swapping(method, path, body, query) -> Response:
        for value in (b'"mine"', b'"ours"') if body else ():
            digest = hashlib.sha256(value).hexdigest().encode()
            body = body.replace(value, b'"else"').replace(
                digest, hashlib.sha256(b'"else"').hexdigest().encode()
            )
        return call(method, path, body, query)

    monkeypatch.setattr(admin._transport, "call", swapping)
    with pytest.raises(actum.Damaged, match="another action"):
        agent.act("web.search", "mine")
    with pytest.raises(actum.Damaged, match="another record"):
        agent.finish(receipt, "ours")


def test_a_result_too_large_to_send_does_not_cost_its_outcome(keeping, agent):
    receipt = agent.act("web.search")
    agent.finish(receipt, "x" * (9 << 20))
    assert keeping.log.explain(receipt.action_id).outcome.result_hash.startswith("sha256:")


def test_plain_http_gets_the_salt_and_may_not_withhold_arguments(keeping, agent):
    def post(path, body, **headers):
        reply = keeping.http("POST", path, json.dumps(body), agent.token, **headers)
        return reply.status, json.loads(reply.data)

    status, reply = post("/v1/act", {"tool": "web.search", "args": {"q": 1}, "subjects": ["c:1"]})
    digest = hmac.digest(bytes.fromhex(reply["salt"]), b'{"q":1}', "sha256").hex()
    assert (status, json.loads(reply["body"])["args_hash"]) == (200, f"hmac-sha256:{digest}")
    assert post("/v1/act", {"tool": "web.search", "args": 1, "subjects": [" "]})[0] == 400
    hashed = {"tool": "web.search", "args_hash": "sha256:" + "0" * 64}
    assert post("/v1/act", hashed)[1]["code"] == "args_required"
    first_release = {"op": "act", "link": agent.id, "action_id": "old", **hashed}
    assert (
        post("/v1/batch", {"requests": [first_release]})[1]["results"][0]["verdict"] == "authorized"
    )
    act = {"op": "act", "link": agent.id, "tool": "web.search", "action_id": "pair", "args": 1}
    end = {"op": "outcome", "action_id": "pair", "status": "ok", "result": 2}
    batch = {"requests": [act, end, end | {"action_id": "none"}]}
    results = post("/v1/batch", batch, Actum_Protocol="2")[1]["results"]
    assert (kept(keeping, "pair", "result"), results[2]["problem"]["error"]) == (2, "not_found")


def test_a_hook_sends_its_call_and_its_result(keeping, agent):
    call = {"session_id": "s", "tool_name": "web.search", "tool_use_id": "t", "tool_input": [1]}
    command = [sys.executable, "-m", "actum", "hook", keeping.url, "--grant", agent.id]
    options = {"env": os.environ | {"ACTUM_TOKEN": agent.token}, "text": True, "check": True}
    for more in (
        {"hook_event_name": "PreToolUse"},
        {"hook_event_name": "PostToolUse", "tool_response": 2},
    ):
        subprocess.run(command, input=json.dumps(call | more), **options)
    *_, action = keeping.log.actions()
    assert (kept(keeping, action.action_id), kept(keeping, action.action_id, "result")) == ([1], 2)


def test_another_agent_cannot_add_a_result(keeping, agent):
    receipt = agent.act("web.search")
    stranger = keeping.connect("admin").grant("user:other", "agent:other", "search:*")
    with pytest.raises(actum.NotFound):
        stranger.finish(receipt, "planted")
    assert not any(b"planted" in it.read_bytes() for it in keeping.log.path.rglob("*.pack"))


def test_an_open_connection_starts_sending_when_the_recorder_starts_keeping(tmp_path):
    with Recorder(tmp_path / "log").start() as recorder:
        agent = recorder.connect("admin").grant("user:a", "agent:a", "search:*")
        plain = agent.act("web.search", 1, action_id="before")
        recorder.stop()
        recorder.start("--payloads")
        with payloads.about("customer:1"):
            receipt = agent.act("web.search", 2)
        agent.finish(receipt, 3)
        assert agent.act("web.search", 1, action_id="before").index == plain.index
        assert kept(recorder, receipt.action_id, "result") == 3
        payloads.erase(recorder.log, "customer:1")
        with pytest.raises(actum.NotFound, match="erased"):
            kept(recorder, receipt.action_id)
