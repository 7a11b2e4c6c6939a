"""Two recorders and their clients, under faults. benches/test_failover.py runs many more."""

import os
import signal

import pytest

import actum
from failover.cluster import TOOLS, Cluster, Postgres, Relay
from failover.storm import Storm
from operations.test_full_disk import RULES, disk, fill  # noqa: F401
from steady import wait_for


def test_no_fault_loses_repeats_or_undoes_anything(tmp_path, postgres, database):
    with (
        Relay(postgres.port) as relay,
        Cluster(tmp_path, postgres.url(database, relay.port)) as cluster,
    ):
        storm = Storm(cluster.start(), postgres, relay)
        storm.run(len(Storm.FAULTS))
    assert len(storm.pauses) == len(Storm.FAULTS)


def test_a_promoted_replica_goes_on_if_synchronous_and_is_refused_if_behind(tmp_path, postgres):
    with Postgres() as primary:
        name = primary.new_database()
        with Postgres(primary) as current, Postgres(primary) as lagging:
            hosts = ",".join(f"127.0.0.1:{it.port}" for it in (primary, current))
            with Cluster(tmp_path, f"postgresql://actum@{hosts}/{name}") as cluster:
                host = cluster.first.start()
                assert "set synchronous_standby_names" in host.errors.read_text()
                founded = "SELECT to_regclass('actum_journal.credentials') IS NOT NULL"
                wait_for(lambda: lagging.ask(name, founded) == [(True,)])
                lagging.promote()
                primary.ask(name, "ALTER SYSTEM SET synchronous_standby_names = '*'")
                primary.ask(name, "SELECT pg_reload_conf()")
                states = "SELECT sync_state FROM pg_stat_replication"
                wait_for(lambda: primary.ask(name, states) == [("sync",)])
                admin = cluster.connect()
                admin.publish_policy("policy_1", TOOLS)
                agent = admin.grant("user:a", "agent:a", "search:read")
                admin.revoke(agent.id)
                admin.checkpoint()

                primary.stop()
                current.promote()
                with pytest.raises(actum.Denied, match="revoked"):
                    agent.act("search", {})

                host.stop(signal.SIGKILL)
                host.journal = lagging.url(name)
                code, output = host.run(*host.serve_arguments())
                assert (code, "ahead of the journal" in output) == (1, True), output
                # Without its folder, the host still has its pin.
                host.folder.rename(tmp_path / "away")
                code, output = host.run(*host.serve_arguments())
                assert (code, "pinned checkpoint" in output) == (1, True), output


def test_a_connection_that_the_database_leaves_unanswered_is_given_up(idle, postgres, database):
    idle.first.start()
    admin = idle.connect()
    admin.publish_policy("policy_1", TOOLS)
    agent = admin.grant("user:a", "agent:a", "search:read")
    query = """SELECT pid FROM pg_stat_activity
        WHERE datname = %s AND query = 'SELECT made FROM changes' AND state = 'idle'"""
    [(backend,)] = postgres.ask(database, query, [database])
    os.kill(backend, signal.SIGSTOP)
    try:
        assert agent.act("search", {}).verdict == "authorized"
    finally:
        os.kill(backend, signal.SIGCONT)


def test_on_a_full_disk_a_leader_revokes_disposes_and_starts(disk, postgres, database, patient):  # noqa: F811
    with Cluster(disk, postgres.url(database)) as cluster:
        host = cluster.first
        host.errors = disk.parent / "errors"
        (disk.parent / "rules.toml").write_text(RULES)
        host.check("retention", "publish", host.folder, disk.parent / "rules.toml")
        host.start()
        admin = cluster.connect()
        admin.publish_policy("policy_1", TOOLS)
        grant = admin.grant("user:a", "agent:a", "search:read")
        agent = cluster.connect(grant.token, timeout=1).agent()
        agent.act("search", {})
        fill(disk)
        with pytest.raises(actum.StorageError):
            for number in range(10_000):
                agent.act("search", number, attributes={"filler": os.urandom(400).hex()})
        admin.revoke(agent.id)
        host.stop()
        host.start()
        host.check("retention", "apply", host.folder)
        assert [it.target for it in admin.records(kind="revocation")] == [agent.id]
        assert admin.removed().disposed > 0
