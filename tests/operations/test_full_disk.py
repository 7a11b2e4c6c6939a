"""On a full disk, authority can be ended and records disposed of. The home is on that disk too."""

import asyncio
import json
import os
import subprocess
import time

import pytest

import actum
from actum import keys
from recorder.recorders import TOOLS, Recorder

RULES = '[[rule]]\nminimum = "1 second"\nbasis = "a test"\n'


@pytest.fixture
def disk(tmp_path, monkeypatch):
    small = tmp_path / "small"
    small.mkdir()
    command = ["mount", "-t", "tmpfs", "-o", "size=6m", "tmpfs", small]
    if subprocess.run(command, capture_output=True).returncode:
        pytest.skip("a small filesystem cannot be mounted here")
    monkeypatch.setenv("ACTUM_HOME", str(small / "home"))
    yield small
    subprocess.run(["umount", "--lazy", small], check=True)


def fill(disk):
    with open(disk / "filler", "ab", buffering=0) as file, pytest.raises(OSError, match="No space"):
        while True:
            file.write(bytes(4096))


def act_until_full(agent):
    with pytest.raises(actum.StorageError, match="No space"):
        for number in range(10_000):
            agent.act("ledger.read", {"number": number})


def new_log(disk, **options):
    log = actum.Log.create(disk / "log", origin="example.com/full", **options)
    log.publish_policy("policy_1", tools=TOOLS)
    for name in "abcd":
        log.grant("user:a", f"agent:{name}", "payments:read", grant_id=name)
    return log


def rows(count):
    for _ in range(count):
        cited = {"agent": "agent:a", "delegation_chain": ["a"], "principal": "user:a"}
        yield {"tool": "ledger.read", "args": {"text": os.urandom(8).hex()}, **cited}


def succeeds(result):
    assert result.exit_code == 0, result.output


@pytest.mark.parametrize("pseudonyms", [False, True])
def test_commands_revoke_and_suspend(disk, cli, tmp_path, pseudonyms):
    signer = keys.new_key(tmp_path / "key.pem")
    with new_log(disk, pseudonyms=pseudonyms) as log:
        keys.submit(log, keys.sign_enrolment(signer, "agent:c", domain=log.authority_domain))
        fill(disk)
        act_until_full(log.agent("a"))
    why = ["--reason", "x" * 1000]
    for words in [
        ("revoke", disk / "log", "a", "--by", "user:new", *why),
        ("revoke", disk / "log", "a"),
        ("revoke", disk / "log", "c", "--sign-with", tmp_path / "key.pem", *why),
        *(("suspend", disk / "log", f"agent:{name}", *why) for name in "bwxyz"),
    ]:
        fill(disk)
        succeeds(cli(*words))
    assert os.statvfs(disk).f_bavail == 0
    report = actum.verify(disk / "log")
    assert (report.ok, report.checkpoint.size) == (True, report.records)
    (disk / "filler").unlink()
    with actum.Log.open(disk / "log") as log:
        for name in "abc":
            with pytest.raises(actum.Denied):
                log.agent(name).act("ledger.read")


def test_a_recorder_revokes_and_even_starts_but_admits_no_action(disk, cli, monkeypatch, patient):
    with Recorder(new_log(disk)) as recorder:
        monkeypatch.setenv("ACTUM_TOKEN", recorder.token("admin"))
        agent = recorder.start().connect("agent", "agent:d", timeout=0.5).agent()
        recorder.credentials.close()
        fill(disk)
        act_until_full(agent)
        why = ["--reason", "x" * 1000]
        succeeds(cli("revoke", recorder.url, "a", *why))
        succeeds(cli("suspend", recorder.url, "agent:b", *why))
        assert recorder.http("GET", "/health").status == 503
        assert recorder.stop() == 0
        fill(disk)
        succeeds(cli("revoke", recorder.start().url, "c", *why))
        act_until_full(agent)
        (disk / "filler").unlink()
        assert recorder.http("GET", "/health").status == 200
        assert agent.act("ledger.read").verdict == "authorized"
        assert [it.target for it in recorder.log.records(kind="revocation")] == ["a", "c"]


def test_revocations_pass_among_actions_and_hand_offs_that_cannot(disk, patient):
    with Recorder(new_log(disk)) as recorder:
        token, admin = recorder.start().token("admin"), recorder.connect("admin", timeout=0.5)
        agent = recorder.connect("agent", "agent:d", timeout=0.5).agent()
        fill(disk)
        act_until_full(agent)
        act = {"op": "act", "link": "d", "tool": "ledger.read", "args": {}, "action_id": "one"}
        batch = json.dumps({"requests": [act, {"op": "revoke", "target": "a"}]})
        reply = recorder.http("POST", "/v1/batch", batch, token, Actum_Protocol="2")
        refused, revoked = json.loads(reply.data)["results"]
        assert (refused["problem"]["error"], "proof" in revoked) == ("unavailable", True)

        async def crowd():
            children = [agent.handoff_async(f"agent:{number}") for number in range(50)]
            stops = [asyncio.to_thread(admin.revoke, name) for name in "bc"]
            return await asyncio.gather(*children, *stops, return_exceptions=True)

        ends = asyncio.run(crowd())
        assert all(isinstance(it, actum.StorageError) for it in ends[:50]), ends
        assert sorted(it.target for it in recorder.log.records(kind="revocation")) == list("abc")


@pytest.mark.parametrize(
    "options", [{}, {"segment_bytes": 200_000}, {"keep_payloads": True}], ids=str
)
def test_retention_makes_room_on_a_disk_that_the_log_has_filled(disk, cli, tmp_path, options):
    (tmp_path / "rules.toml").write_text(RULES)
    with new_log(disk, **options) as log:
        succeeds(cli("retention", "publish", log.path, tmp_path / "rules.toml"))
        agent = log.agent("a")
        agent.finish(agent.act("ledger.read", {"kept": 1}), "result")
        with pytest.raises(actum.StorageError, match="No space"):
            while True:
                log.append(list(rows(4000)))
        fill(disk)
        act_until_full(agent)
    # A period runs from the end of its record's second.
    time.sleep(2)
    fill(disk)
    succeeds(cli("retention", "apply", disk / "log"))
    succeeds(cli("verify", disk / "log"))
    with actum.Log.open(disk / "log") as log:
        assert sum(sum(it.actions.values()) for it in log.records(kind="disposal")) > 4000
        assert log.agent("a").act("ledger.read").verdict == "authorized"


def test_a_batch_that_fills_the_disk_leaves_no_tail_that_blocks_a_revocation(disk, cli):
    with new_log(disk) as log:
        (disk / "filler").write_bytes(bytes(5 << 20))
        with pytest.raises(actum.StorageError, match="No space"):
            log.append(list(rows(30_000)))
    fill(disk)
    succeeds(cli("revoke", disk / "log", "a"))


def test_a_tail_from_a_crash_is_set_aside_with_room_from_the_reserve(disk, cli):
    new_log(disk).close()
    with open(next((disk / "log/segments").iterdir()), "ab") as segment:
        segment.write(b"torn" * 2000)
    fill(disk)
    succeeds(cli("revoke", disk / "log", "a"))


def test_the_reserve_has_no_length_and_is_in_no_backup(disk, cli, tmp_path):
    new_log(disk).close()
    held = (disk / "log/cache/reserve").stat()
    assert (held.st_size, held.st_blocks * 512) == (0, 80 << 10)
    succeeds(cli("backup", disk / "log", tmp_path / "backup"))
    assert not list((tmp_path / "backup").rglob("reserve"))
