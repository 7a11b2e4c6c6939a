"""With `fail_open`, tools run while a recorder that only observes is away, and the log is told."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import time
import urllib.request

import pytest

import actum
import actum.keys
from actum._engine.remote import outage, transport
from integrations.gateways import gateway, serving
from manual import ROOT
from recorder.recorders import Recorder
from steady import wait_for

FIELDS = {"gap_id": "gap_" + "0" * 32, "link": "g", "calls": 2, "tools": {"<b>\x1b": 2}}
REPORT = FIELDS | {"since": "2026-01-01T10:00:00Z", "until": "2026-01-01T10:05:00Z"}


@pytest.fixture
def own(tmp_path, patient):
    with Recorder(tmp_path / "log") as recorder:
        recorder.log.grant("user:a", "agent:a", "payments:read", grant_id="g")
        recorder.own_token = recorder.token("agent", "agent:a")
        yield recorder


def failing_open(own):
    return own.connect(token=own.own_token, fail_open=True, timeout=0.5)


def gaps(own, count=0):
    for _ in range(300):
        if len(found := [it.tools for it in own.log.records(kind="gap")]) >= count:
            break
        time.sleep(0.1)
    return found


def test_tools_run_in_an_outage_and_stop_once_the_recorder_enforces(own, monkeypatch):
    # A busy machine must not pass for a recorder that hangs.
    monkeypatch.setattr(outage, "QUICK_LOOK_SECONDS_MAX", 60)
    own.start("--observe")
    agent = failing_open(own).agent()
    child, strict = agent.handoff("agent:child"), own.connect(token=own.own_token, timeout=0.5)
    strict, before = strict.agent(), agent.act("ledger.read")
    own.stop(signal.SIGKILL)
    assert agent.tool("ledger.pay")(lambda: "paid")() == "paid"
    missed = asyncio.run(agent.act_async("ledger.pay"))
    assert (missed.verdict, missed.code, missed.index) == ("unattributed", "unrecorded", -1)
    agent.finish(before)
    child.act("web.search")
    with pytest.raises(actum.InvalidInput):
        agent.act("")
    with pytest.raises(actum.StorageError):
        strict.act("ledger.read")
    own.start()
    with pytest.raises(actum.Denied):
        agent.act("ledger.pay")
    assert sorted(gaps(own, 2), key=str) == [{"ledger.pay": 2}, {"web.search": 1}]
    agent.handoff("agent:later", parent_action=missed.action_id).act("ledger.read")
    agent.act("ledger.read")
    own.stop(signal.SIGKILL)
    with pytest.raises(actum.StorageError):
        agent.act("ledger.read")


def test_an_observed_grant_of_an_enforcing_recorder_does_not_fail_open(own):
    own.log.grant("user:a", "agent:a", "payments:read", grant_id="trial", observe=True)
    own.start()
    agent = failing_open(own).agent("trial")
    assert agent.act("ledger.pay").verdict == "unauthorized"
    own.stop(signal.SIGKILL)
    with pytest.raises(actum.StorageError):
        agent.act("ledger.read")


def test_an_outage_does_not_revive_a_revoked_credential(own, cli):
    own.start("--observe")
    agent = failing_open(own).agent()
    cli("credential", "revoke", own.log.path, own.credentials.find(own.own_token).id)
    with pytest.raises(actum.Denied):
        agent.act("ledger.read")
    own.stop(signal.SIGKILL)
    with pytest.raises(actum.StorageError):
        agent.act("ledger.read")


def test_a_hung_recorder_delays_one_call_and_the_next_client_reports_the_gap(own, monkeypatch):
    own.start("--observe")
    with failing_open(own) as log, monkeypatch.context() as patch:
        agent = log.agent()
        patch.setattr(transport, "TRY_SECONDS_MIN", 1)
        own.process.send_signal(signal.SIGSTOP)
        assert {agent.act("ledger.read").code for _ in range(100)} == {"unrecorded"}
        own.stop(signal.SIGKILL)
    own.start("--observe")
    assert gaps(own) == []
    failing_open(own)
    assert gaps(own) == [{"ledger.read": 100}]


@pytest.mark.parametrize("quick_seconds", [0, 60], ids=["slow looks", "quick looks"])
def test_an_outage_ends_for_a_client_whose_gap_another_has_reported(
    own, monkeypatch, quick_seconds
):
    monkeypatch.setattr(outage, "QUICK_LOOK_SECONDS_MAX", quick_seconds)
    monkeypatch.setattr(outage, "LOOK_INTERVAL_SECONDS", 600)
    own.start("--observe")
    agent = failing_open(own).agent()
    own.stop(signal.SIGKILL)
    assert agent.act("ledger.read").code == "unrecorded"
    own.start("--observe")
    failing_open(own)
    assert gaps(own) == [{"ledger.read": 1}]
    assert agent.act("ledger.read").verdict == "authorized"


def test_a_call_is_recorded_if_the_outage_ends_before_it_is_noted(own, monkeypatch):
    monkeypatch.setattr(outage, "LOOK_INTERVAL_SECONDS", 600)
    own.start("--observe")
    agent, excuses = failing_open(own).agent(), outage.Outage.excuses
    own.stop(signal.SIGKILL)
    assert agent.act("ledger.read").code == "unrecorded"

    def overtaken(self, link, **options):
        is_excused = excuses(self, link, **options)
        own.start("--observe")
        self._look()
        return is_excused

    monkeypatch.setattr(outage.Outage, "excuses", overtaken)
    assert (agent.act("ledger.read").verdict, gaps(own)) == ("authorized", [{"ledger.read": 1}])


def test_a_report_is_checked_recorded_once_and_shown_everywhere(own, cli, tmp_path):
    def post(token=own.own_token, **changes):
        return own.http("POST", "/v1/gap", json.dumps(REPORT | changes), token)

    own.start()
    assert post(own.token("agent", "agent:b")).status == post(own.token("auditor")).status == 403
    backwards, long = {"until": "2025-01-01T00:00:00Z"}, {"tools": {"x" * 2000: 1}}
    for wrong in [{"calls": 0}, {"calls": 1}, {"since": "soon"}, {"agent": "b"}, backwards, long]:
        assert post(**wrong).status == 400, wrong
    first = post()
    own.stop()
    own.start()
    assert (first.status, post().data) == (200, first.data)
    cli("export", own.log.path, tmp_path / "archive")
    for source in (own.log.path, tmp_path / "archive"):
        shown = cli("show", source).stdout
        assert "agent:a ran 2 calls unrecorded under g" in shown and "\x1b" not in shown
        verified = cli("verify", source)
        assert (verified.exit_code, "calls_unrecorded" in verified.output) == (0, True)
        assert "2 calls ran while the recorder was away" in cli("summary", source).stdout
    for form in ("text", "json", "ocsf"):
        assert (
            "gap"
            in cli(
                "tail", own.log.path, "--once", "--kind", "gap", "--start", 0, "--format", form
            ).stdout.lower()
        )
    assert "unrecorded  " not in cli("summary", own.log.path, "--since", "2026-01-02").stdout
    cli("summary", own.log.path, "--out", tmp_path / "summary.html")
    assert "Calls that ran unrecorded" in (tmp_path / "summary.html").read_text()
    command = [sys.executable, ROOT / "reference/verify.py", own.log.path, "--key"]
    second = subprocess.run([*command, own.log.verifier_key], capture_output=True, text=True)
    assert (second.returncode, "calls_unrecorded" in second.stdout) == (0, True), second.stderr


def test_the_hook_fails_open_only_after_it_has_heard_the_recorder_observe(own):
    def hook(name="PreToolUse"):
        event = {"hook_event_name": name, "session_id": "s", "tool_name": "ledger.read"}
        words = ["hook", own.url, "--grant", "g", "--fail-open", "--timeout", "6"]
        return subprocess.run(
            [sys.executable, "-m", "actum", *words],
            input=json.dumps(event | {"tool_input": {}, "tool_use_id": "t"}).encode(),
            env=os.environ | {"ACTUM_TOKEN": own.own_token},
        ).returncode

    own.start("--observe")
    assert (hook(), hook("PostToolUse")) == (0, 0)
    own.stop(signal.SIGKILL)
    assert (hook(), hook("PostToolUse"), hook()) == (0, 0, 0)
    assert own.start().http("GET", "/health").status == 200
    assert (hook(), gaps(own)) == (0, [{"ledger.read": 2}])
    own.stop(signal.SIGKILL)
    assert hook() == 2


def test_the_proxy_and_the_gateway_fail_open_and_follow_a_rotation(own, cli, home):
    from starlette.responses import JSONResponse

    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "web.search"}}
    line, reply = json.dumps(message) + "\n", {"jsonrpc": "2.0", "id": 1, "result": {"content": []}}
    own.start("--observe")
    options, env = ["--grant", "g", "--fail-open"], {"ACTUM_TOKEN": own.own_token}
    server = [
        sys.executable,
        "-uc",
        f"import sys\nfor _ in sys.stdin: print({json.dumps(reply)!r})",
    ]
    command = [sys.executable, "-m", "actum", "mcp-proxy", own.url, *options, "--", *server]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with (
        serving(JSONResponse(reply)) as upstream,
        gateway(own.url, upstream, *options, **env) as gate,
        subprocess.Popen(command, env=os.environ | env, **pipes) as proxy,
    ):

        def call_both():
            proxy.stdin.write(line)
            headers = {"Content-Type": "application/json"}
            request = urllib.request.Request(gate.url, line.encode(), headers)
            with urllib.request.urlopen(request, timeout=60) as answer:
                assert json.load(answer) == json.loads(proxy.stdout.readline()) == reply

        call_both()
        actum.keys.rotate(own.log)
        call_both()
        own.stop()
        call_both()
        own.start("--observe")
        assert gaps(own, 1) == [{"web.search": 2}]
        wait_for(lambda: not list(home.glob("gaps/*/*.due")))
        call_both()
    assert (len(list(own.log.actions())), gaps(own)) == (6, [{"web.search": 2}])
    refused = cli("mcp-gateway", own.url, "--upstream", upstream, "--port", 0, "--fail-open")
    assert (refused.exit_code, "needs --grant" in refused.stderr) == (2, True)


def test_a_client_of_the_first_release_sees_a_gap_as_a_kind_it_does_not_know(own):
    token = own.start().token("admin")
    assert own.http("POST", "/v1/gap", json.dumps(REPORT), token).status == 200
    page = own.http("GET", "/v1/records?kind=gap", token=token).data
    assert json.loads(page)["kind"] == "unknown"
