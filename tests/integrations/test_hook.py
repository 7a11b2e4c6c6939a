import hashlib
import json
import os
import shutil
import subprocess
import sys

import pytest

from actum.tribunal._evidence import resolve_evidence


def event(tool="read", name="PreToolUse", **more):
    call = {"tool_name": tool, "tool_input": {"account": 7}, "tool_use_id": "toolu_1"}
    return {"hook_event_name": name, "session_id": "s1", **call, **more}


def denial(answer):
    code, out, err = answer
    reason = {"permissionDecision": "deny", "permissionDecisionReason": err.strip()}
    assert code == 2
    assert json.loads(out)["hookSpecificOutput"] == {"hookEventName": "PreToolUse", **reason}
    return err


def tickets(site, home):
    return [*home.glob("hooks/*"), *site.log.path.glob("cache/hooks/*")]


SILENCE = (0, "", "")


def test_an_allowed_call_says_nothing_and_gets_its_outcome(site, hook, home):
    ends = [
        event(name="PostToolUse", tool_response={"ok": True}),
        event(name="PostToolUseFailure", error="no such account"),
        event(name="PostToolUseFailure", error="stopped", is_interrupt=True),
    ]
    for end in ends:
        assert hook(site, event()) == hook(site, end) == SILENCE
    assert [line[3] for line in site.story()] == ["ok", "error", "cancelled"]
    assert tickets(site, home) == []


def test_a_reused_call_id_is_judged_again(site, hook):
    """The agent's id is no action id, so nothing passes on the strength of an earlier call."""
    assert hook(site, event()) == SILENCE
    assert "(scope_exceeded)" in denial(hook(site, event("pay")))
    assert hook(site, event("search", name="PostToolUse"))[0] == 1
    assert hook(site, event(tool_input={"account": 8})) == SILENCE
    site.log.revoke(site.agent.id)
    assert "(revoked)" in denial(hook(site, event()))
    assert [line[2:] for line in site.story()] == [("authorized",), ("denied",)] * 2
    assert len({it.args_hash for it in site.log.actions(tool="read")}) == 2


@pytest.mark.parametrize("value", [{"é": [1.0, 2**70, 1e-7, "😀"]}, "\ud800", float("inf"), None])
def test_the_short_path_records_what_the_agent_api_would(folder, hook, value):
    hook(folder, event(tool_input=value))
    hook(folder, event(name="PostToolUse", tool_input=value, tool_response=value))
    folder.agent.finish(folder.agent.act("read", value), value)
    by_hook, by_api = folder.log.actions()
    assert by_hook.args_hash == by_api.args_hash
    first, second = folder.log.records(kind="outcome")
    assert first.result_hash == second.result_hash is not None


def test_a_sub_agent_gets_one_hand_off_that_can_be_revoked(site, hook):
    scout, words = {"agent_id": "a1", "agent_type": "Scout"}, ["--subagent", "Scout=search:read"]
    assert "scope_exceeded" in denial(hook(site, event("read", **scout), *words))
    wide = event("pay", agent_id="wide", agent_type="Payer")
    reason = denial(hook(site, wide, "--subagent", "Payer=payments:write"))
    assert "the hand-off to agent:Payer failed" in reason
    assert hook(site, event("search", **scout), *words) == SILENCE
    [handoff] = site.handoffs()
    site.log.revoke(handoff.handoff_id)
    assert hook(site, event("search", "PostToolUse", **scout), *words) == SILENCE
    assert "revoked" in denial(hook(site, event("search", **scout), *words))
    assert hook(site, event("read", agent_id="a2"), *words) == SILENCE
    assert site.story() == [
        ("agent:Scout", "read", "denied"),
        ("agent:Scout", "search", "authorized", "ok"),
        ("agent:Scout", "search", "denied"),
        ("agent:a2", "read", "authorized"),
    ]


def test_a_tightened_scope_binds_a_running_sub_agent_below_its_first_hand_off(site, hook):
    scout = {"agent_id": "a1", "agent_type": "Scout"}
    wide, tight = (["--subagent", f"Scout={it}"] for it in ("search:*,payments:read", "search:*"))
    assert hook(site, event(**scout), *wide) == SILENCE
    assert hook(site, event(name="PostToolUse", **scout), *tight) == SILENCE
    assert "scope_exceeded" in denial(hook(site, event(**scout), *tight))
    assert hook(site, event("search", **scout), *tight) == SILENCE
    site.log.revoke(site.handoffs()[0].handoff_id)
    assert "revoked" in denial(hook(site, event("search", **scout), *tight))
    assert [line[2:] for line in site.story()] == [
        ("authorized", "ok"),
        ("denied",),
        ("authorized",),
        ("denied",),
    ]


def test_a_changed_scope_is_refused_once_the_first_is_forgotten(site, hook):
    scout = {"agent_id": "a1", "agent_type": "Scout"}
    assert hook(site, event(**scout)) == SILENCE
    hook(site, {"hook_event_name": "SessionEnd", "session_id": "s1"})
    assert "hand-off" in denial(hook(site, event(**scout), "--subagent", "Scout=search:*"))
    assert "hand-off" in denial(hook(site, event(agent_id="a1", agent_type="Other")))


def test_parallel_calls_without_ids_each_get_their_own_outcome(site, hook):
    a, b = ({"tool_use_id": None, "tool_input": {"path": it}} for it in "ab")
    ends = [("PostToolUseFailure", a), ("PostToolUse", b), ("PostToolUse", b)]
    for name, call in [("PreToolUse", a), ("PreToolUse", b), ("PreToolUse", b), *ends]:
        assert hook(site, event(name=name, **call)) == SILENCE
    assert [line[3:] for line in site.story()] == [("error",), ("ok",), ("ok",)]


@pytest.mark.parametrize("call_id", ["toolu_1", None])
def test_rewritten_arguments_are_an_action_of_their_own(site, hook, call_id):
    hook(site, event(tool_use_id=call_id))
    ran = event(name="PostToolUse", tool_use_id=call_id, tool_input={"account": 8})
    assert hook(site, ran) == SILENCE
    asked, rewritten = site.log.actions()
    assert [line[2:] for line in site.story()] == [
        ("authorized", "cancelled"),
        ("authorized", "ok"),
    ]
    assert rewritten.args_hash == "sha256:" + hashlib.sha256(b'{"account":8}').hexdigest()
    assert rewritten.attributes["rewritten_from"] == asked.action_id


def test_a_call_that_the_first_release_admitted_gets_its_outcome(folder, hook):
    hook(folder, event())
    [ticket] = (folder.log.path / "cache/hooks").glob("*.*.*.*")
    old = ticket.with_name(".".join(ticket.name.split(".")[:2]))
    old.write_text(json.dumps(json.loads(ticket.read_text())[0]))
    ticket.unlink()
    assert hook(folder, event(name="PostToolUse")) == SILENCE
    assert [line[2:] for line in folder.story()] == [("authorized", "ok")]


def test_a_rewritten_call_among_others_without_ids_closes_none_of_them(folder, hook):
    for account in (1, 2):
        hook(folder, event(tool_use_id=None, tool_input=account))
    folder.log.revoke(folder.agent.id)
    assert hook(folder, event(name="PostToolUse", tool_use_id=None, tool_input=3)) == SILENCE
    assert [line[2:] for line in folder.story()] == [*[("authorized",)] * 2, ("unauthorized", "ok")]


def test_parallel_first_calls_of_a_sub_agent_share_its_hand_off(site):
    options = {"stdin": subprocess.PIPE, "env": {**os.environ, **site.env}}
    hooks = [subprocess.Popen(site.command("hook"), **options) for _ in range(3)]
    for number, process in enumerate(hooks):
        process.stdin.write(json.dumps(event(agent_id="a1", tool_use_id=number)).encode())
        process.stdin.close()
    assert [process.wait() for process in hooks] == [0, 0, 0]
    assert (len(site.handoffs()), len(site.story())) == (1, 3)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (b"", "not JSON"),
        (b'{"hook_event_name": "PreTool', "not JSON"),
        (b"\xff\x00\xfe", "not JSON"),
        pytest.param(b"[" * 100_000, "recursion", id="deep"),
        ([], "not a JSON object"),
        ({"tool_name": "read", "tool_input": {}}, "hook_event_name"),
        ({"hook_event_name": "PreToolUse"}, "tool_name"),
        ({"hook_event_name": "PreToolUse", "tool_name": "read"}, "tool_input"),
        (event(7), "tool_name"),
        (event("x" * 5000), "tool"),
        (event(agent_id=["a"]), "agent_id"),
        (event(name="ToolWillRun"), "ToolWillRun"),
    ],
)
def test_unreadable_input_is_denied(folder, hook, given, cause):
    assert cause in denial(hook(folder, given))
    assert folder.story() == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_input_from_a_windows_shell_is_read(folder, hook, encoding):
    assert hook(folder, (json.dumps(event()) + "\r\n").encode(encoding)) == SILENCE
    assert len(folder.story()) == 1


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "LOG --grant ID"),
        ("LOG --grant", "--grant needs a value"),
        ("LOG --grant nobody", "nobody"),
        ("LOG/absent --grant ID", "absent"),
        ("LOG --grant ID --grant other", "twice"),
        ("LOG --grant ID --observ", "--observ"),
        ("LOG --grant ID --help", "--help"),
        ("LOG --grant ID --timeout nan", "--timeout"),
        ("LOG --grant ID --subagent Scout", "TYPE=SCOPE"),
        ("LOG --grant ID --key k", "--key"),
    ],
)
def test_a_bad_argument_is_denied_before_a_tool_and_only_reported_after(folder, hook, words, cause):
    words = [
        it.replace("ID", folder.agent.id).replace("LOG", folder.source) for it in words.split()
    ]
    assert cause in denial(hook(folder, event(), *words, bare=True))
    assert hook(folder, event(name="PostToolUse"), *words, bare=True)[:2] == (1, "")


def test_a_log_without_its_key_denies(folder, hook, monkeypatch, tmp_path):
    monkeypatch.setenv("ACTUM_HOME", str(tmp_path / "elsewhere"))
    assert "could not be recorded" in denial(hook(folder, event()))


def test_an_unreachable_recorder_denies(orphaned):
    options = {"input": json.dumps(event()), "env": {**os.environ, **orphaned.env}, "text": True}
    done = subprocess.run(
        orphaned.command("hook", "--timeout", "2"), capture_output=True, **options
    )
    assert "could not be recorded" in denial((done.returncode, done.stdout, done.stderr))


def test_a_missing_engine_denies(folder, tmp_path):
    source = os.path.join(os.environ["PYTHONPATH"], "actum")
    shutil.copytree(source, tmp_path / "actum", ignore=shutil.ignore_patterns("_core*"))
    command = [sys.executable, "-S", *folder.command("hook")[1:]]
    options = {"input": json.dumps(event()), "capture_output": True, "text": True, "cwd": tmp_path}
    done = subprocess.run(command, **options)
    assert "_core" in denial((done.returncode, done.stdout, done.stderr))


def test_a_hook_that_hangs_denies_by_itself(folder):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(folder.command("hook", "--timeout", "0.05"), text=True, **pipes) as hung:
        assert "0.05 seconds" in denial((hung.wait(60), hung.stdout.read(), hung.stderr.read()))


def test_other_events_pass_and_the_end_of_a_session_clears_its_declined_calls(folder, hook, home):
    hook(folder, event())
    hook(folder, event(session_id="s2"))
    assert hook(folder, event(name="PermissionRequest")) == SILENCE
    for name in ("Stop", "SessionEnd"):
        assert hook(folder, {"hook_event_name": name, "session_id": "s1"}) == SILENCE
    assert (len(tickets(folder, home)), len(folder.story())) == (1, 2)


def test_its_evidence_file_resolves_before_a_tribunal(folder, hook, tmp_path):
    for given in (event("pay"), event(), event(name="PostToolUse")):
        hook(folder, given, "--evidence", tmp_path / "hooks.jsonl")
    assert (
        resolve_evidence("hook:hooks.jsonl", tmp_path).summary
        == "2 PreToolUse, 1 PostToolUse; denies pay"
    )
    lines = [json.loads(it) for it in (tmp_path / "hooks.jsonl").read_text().splitlines()]
    denied, allowed = (it.action_id for it in folder.log.actions())
    told = [(it.get("decision"), it["action_id"]) for it in lines]
    assert told == [("deny", denied), ("allow", allowed), (None, allowed)]

    denial(hook(folder, event(), "--evidence", tmp_path / "absent" / "hooks.jsonl"))
    assert folder.story()[-1][2:] == ("authorized", "cancelled")


def test_it_starts_without_the_heavy_modules(folder):
    command = [sys.executable, "-S", "-X", "importtime", *folder.command("hook")[1:]]
    done = subprocess.run(command, input=json.dumps(event()), capture_output=True, text=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert (done.returncode, done.stdout) == (0, "") and "actum._core" in loaded
    assert not loaded & {"click", "msgspec", "typing", "pathlib", "dataclasses", "argparse"}


def test_it_has_help(cli):
    assert "--evidence" in cli("hook", "--help").stdout
