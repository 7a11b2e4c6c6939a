"""A folder as a journal's copy: what reaches every host, and what is refused."""

import json
import shutil
import signal
import time

import pyarrow
import pytest

import actum
from actum import retention
from failover.cluster import TOOLS, Cluster, Host
from recorder.recorders import Recorder
from steady import files_in, wait_for


def on(host, monkeypatch):
    """The host's folder, opened for writing in this process."""
    monkeypatch.setenv("ACTUM_HOME", str(host.home))
    return actum.Log.open(host.folder)


def test_commands_go_through_the_journal_at_the_leader_and_are_refused_at_a_standby(
    cluster, monkeypatch
):
    first, second = cluster.hosts
    agent = cluster.admin.grant("user:a", "agent:a", "search:read")
    code, output = second.run("revoke", second.folder, agent.id)
    assert (code, "standby" in output, str(first.folder) in output) == (5, True, True), output
    agent.act("search", {})

    # Several frames in a batch, and several batches.
    rows = {"delegation_chain": [[agent.id]] * 70_000, "tool": ["search"] * 70_000}
    cluster.admin.append(pyarrow.table(rows | {"args_hash": ["sha256:" + "0" * 64] * 70_000}))
    first.check("revoke", first.folder, agent.id)
    first.check("hold", "place", first.folder, "matter_1")
    made = second.check("credential", "add", second.folder, "--role", "auditor", "--json")
    warning, made = made.splitlines()
    assert "no record of it" in warning
    auditor = cluster.connect(json.loads(made)["token"])
    with pytest.raises(actum.InvalidInput, match="payloads"):
        actum.Log.open(first.folder, keep_payloads=True)
    assert "journal leave" in first.run("succeed", first.folder, first.home / "next")[1]
    with pytest.raises(actum.InvalidInput):
        cluster.admin.grant("user:a", "agent:a", "search:read", grant_id="a\0b")

    first.stop(signal.SIGKILL)
    with pytest.raises(actum.Denied, match="revoked"):
        agent.act("search", {})
    with second.read() as log:
        assert [hold.matter for hold in retention.holds(log)] == ["matter_1"]
    assert actum.verify(second.folder, key=auditor.verifier_key).actions["authorized"] == 70_001
    status = json.loads(second.check("journal", "status", second.folder, "--json"))
    assert status["leader"].endswith(str(second.folder)) and status["size"] == auditor.size
    first.check("credential", "revoke", first.folder, json.loads(made)["id"])
    with pytest.raises(actum.Denied, match="credential"):
        auditor.checkpoint()


def test_credentials_are_managed_by_url_across_a_takeover(cluster, cli, monkeypatch):
    first = cluster.first
    made = first.check("credential", "add", first.folder, "--role", "admin", "--json")
    monkeypatch.setenv("ACTUM_TOKEN", json.loads(made)["token"])

    def ask(verb, *words):
        return cli("credential", verb, ",".join(cluster.urls), *words, "--json").stdout

    old = json.loads(ask("add", "--role", "issuer", "--name", "user:*", "--scope", "search:*"))
    agent = cluster.connect(old["token"]).grant("user:a", "agent:a", "search:read")
    first.stop()
    new = json.loads(ask("replace", old["id"]))
    assert json.loads(ask("revoke", new["id"]))["spared"] == 1
    agent.act("search", {})
    ask("revoke", new["id"], "--cascade")
    with pytest.raises(actum.Denied, match="credential"):
        agent.act("search", {})
    assert ask("list").count('"state":"revoked"') == 3
    changes = [it.change for it in cluster.admin.records(kind="credential")]
    assert changes[-4:] == ["add", "replace", "revoke", "revoke"]
    assert "do not go with a journal" in first.run(*first.serve_arguments(), "--payloads")[1]


def test_a_writer_from_before_the_journal_is_stopped(idle, monkeypatch):
    with on(idle.first, monkeypatch) as log:
        log.publish_policy("policy_1", TOOLS)
        agent = log.grant("user:a", "agent:a", "search:read")
        idle.first.start()
        for _ in range(2):
            with pytest.raises(actum.StorageError, match="now kept in a journal"):
                agent.act("search", {})
    idle.connect().agent(agent.id).act("search", {})


def test_a_host_without_the_key_in_office_takes_no_lease(cluster, postgres, database):
    first, second = cluster.hosts
    assert "other hosts" in first.check("keys", "rotate", first.folder)
    assert first.stop() == 0
    wait_for(lambda: "unable to lead" in second.errors.read_text())
    assert "cannot lead" in second.check("journal", "status", second.folder)
    assert postgres.ask(database, "SELECT lease_ends < now() FROM head") == [(True,)]
    second.copy_keys_from(first)
    cluster.admin.grant("user:a", "agent:a", "search:read").act("search", {})


def test_a_hook_finds_the_leader(cluster, cli, monkeypatch):
    agent = cluster.admin.grant("user:a", "agent:a", "search:read")
    monkeypatch.setenv("ACTUM_TOKEN", agent.token)
    event = json.dumps({"hook_event_name": "PreToolUse", "tool_name": "search", "tool_input": {}})
    for urls in cluster.urls, cluster.urls[::-1]:
        assert cli("hook", ",".join(urls), "--grant", agent.id, input=event).exit_code == 0
    assert [it.verdict for it in cluster.admin.actions()] == ["authorized"] * 2


def test_an_altered_journal_is_not_copied(idle, postgres, database):
    first, second = idle.hosts
    first.start()
    idle.connect().publish_policy("policy_1", TOOLS)
    first.stop()
    flip = "set_byte(bytes, 150, get_byte(bytes, 150) # 1)"
    postgres.ask(database, f"UPDATE pieces SET bytes = {flip} WHERE start > 0")
    code, output = second.run(*second.serve_arguments())
    assert (code, "It was altered" in output) == (1, True), output
    with second.read() as log:
        assert not list(log.records(kind="policy"))


def test_a_torn_copy_is_mended_from_the_journal(cluster):
    agent = cluster.admin.grant("user:a", "agent:a", "search:read")
    for number in range(5):
        agent.act("search", number)
    cluster.settle()
    second = cluster.second
    second.stop(signal.SIGKILL)
    last = max(second.folder.glob("segments/*.seg"))
    torn = bytearray(last.read_bytes())
    torn[len(torn) // 2] ^= 1
    last.write_bytes(torn)
    second.start()
    assert actum.verify(second.folder, key=cluster.admin.verifier_key).actions["authorized"] == 5


def test_disposal_and_erasure_reach_the_journal_its_backup_and_every_host(
    tmp_path, postgres, database, monkeypatch
):
    def copies():
        kept = postgres.ask(
            database, "SELECT bytes FROM pieces UNION SELECT name::bytea FROM names"
        )
        folders = first.folder, second.folder, backup
        held = [b"".join(files_in(folder).values()) for folder in folders]
        return [b"".join(row or b"" for (row,) in kept), *held]

    with Cluster(tmp_path, postgres.url(database), "--pseudonyms") as cluster:
        (first, second), backup = cluster.hosts, tmp_path / "backup"
        with on(first, monkeypatch) as log:
            log.publish_policy("policy_0", TOOLS)
            log.grant("user:early@example.com", "agent:a", "search:read", grant_id="g")
            retention.publish(log, [{"minimum": "1 second", "basis": "a test"}])
        cluster.start()
        agent = cluster.admin.grant("user:late@example.com", "agent:a", "search:read")
        agent.act("search", {}, attributes={"note": "a marked body"})
        acted_at = time.monotonic()
        first.check("close-segment", first.folder)
        trimmed = json.loads(first.check("journal", "trim", first.folder, backup, "--json"))
        assert trimmed["bytes_freed"] > 0

        # A new host starts from the backup, or says that it cannot.
        second.stop()
        shutil.rmtree(second.folder)
        backup.rename(tmp_path / "away")
        code, output = second.run(*second.serve_arguments())
        assert (code, str(backup) in output) == (5, True), output
        code, output = first.run("retention", "apply", first.folder, "--overdue-only")
        assert (code, "cannot be reached" in output) == (5, True), output
        (tmp_path / "away").rename(backup)
        second.start()
        assert [b"a marked body" in it for it in copies()] == [False, True, True, True]
        assert all(b"user:late@" in it and b"user:early@" in it for it in copies())

        time.sleep(max(0, acted_at + 2 - time.monotonic()))
        first.check("retention", "apply", first.folder)
        first.check("erase", first.folder, "--subject", "user:late@example.com")
        wait_for(lambda: len(list(second.folder.glob("names/*"))) == 2)
        cluster.settle()
        assert not any(b"a marked body" in it or b"user:late@" in it for it in copies())
        for folder in first.folder, second.folder, backup:
            assert actum.verify(
                folder, key=cluster.admin.verifier_key, checkpoint=backup / "checkpoint"
            ).ok

        # The same person has the same pseudonym at the next leader.
        first.stop()
        cluster.admin.suspend("user:early@example.com")
        with pytest.raises(actum.Denied, match="suspended"):
            cluster.admin.agent("g").act("search", {})


def test_leaving_keeps_records_and_credentials(cluster, postgres, database, monkeypatch):
    first, second = cluster.hosts
    agent = cluster.admin.grant("user:a", "agent:a", "search:read")
    assert "stop them all" in first.run("journal", "leave", first.folder)[1]
    second.stop()
    agent.act("search", {})
    first.stop()
    second.check("journal", "leave", second.folder)
    code, output = first.run("revoke", first.folder, agent.id)
    assert (code, "does not hold that journal" in output) == (1, True), output
    with Recorder(on(second, monkeypatch)) as recorder:
        recorder.start().connect(token=agent.token).agent().act("search", {})
    assert actum.verify(second.folder).actions["authorized"] == 2


def test_a_follower_is_answered_by_whichever_host_leads(cluster, tmp_path, monkeypatch):
    east = actum.Log.create(
        tmp_path / "east", origin="example.com/east", authority_domain="example.com/agents"
    )
    add = "credential", "add", cluster.first.folder, "--json", "--role", "host"
    made = json.loads(cluster.first.check(*add, "--key", east.verifier_key))
    monkeypatch.setenv("ACTUM_FOLLOW_TOKEN", made["token"])
    cluster.admin.grant("user:a", "agent:a", "search:read", grant_id="g")
    with Recorder(east, "--follow", ",".join(cluster.urls)) as follower:
        follower.start().connect("admin").agent("g").act("search", {})
        cluster.first.stop()
        cluster.admin.revoke("g")
        wait_for(lambda: list(east.records(kind="revocation")))


def test_what_cannot_join_a_journal_is_told_why(idle, tmp_path, postgres, monkeypatch):
    first, second = idle.hosts

    def refusal(host, journal):
        code, output = host.run("serve", host.folder, "--port", 0, "--journal", journal)
        assert "s3cret" not in output
        return code, output

    assert "actum init" in refusal(second, second.journal)[1]
    assert refusal(first, "mysql://me:s3cret@127.0.0.1/log")[0] == 2
    assert refusal(first, postgres.url("absent").replace("actum@", "actum:s3cret@"))[0] == 5
    first.start()
    other = Host(tmp_path / "other", first.journal)
    monkeypatch.setenv("ACTUM_HOME", str(other.home))
    with actum.Log.create(other.folder, origin="example.com/other", keep_payloads=True) as log:
        log.publish_policy("policy_1", TOOLS)
        log.grant("user:a", "agent:a", "search:read").act("search", {"q": 1})
    assert "another log" in refusal(other, first.journal)[1]
    assert "payloads" in refusal(other, postgres.url(postgres.new_database()))[1]


def test_a_standby_finds_restored_actions_and_so_repeats_none(cluster, tmp_path):
    first, second = cluster.hosts
    agent = cluster.admin.grant("user:a", "agent:a", "search:read")
    earlier = agent.act("search", {}, action_id="once")
    first.check("close-segment", first.folder)
    first.check("archive", first.folder, tmp_path / "archive", "--evict-before", "0s")
    cluster.settle()
    second.stop()
    first.check("restore", first.folder, tmp_path / "archive")
    second.start()
    with second.read() as log:
        assert log.explain("once").index == earlier.index
    first.stop()
    again = agent.act("search", {}, action_id="once")
    assert (again.repeated, again.index) == (True, earlier.index)
