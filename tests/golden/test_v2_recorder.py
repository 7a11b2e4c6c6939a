"""Recorders go on from stored credentials, a follower's view, unreported calls and a journal."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

import actum
from failover.cluster import Host, Postgres, postgres_folder
from golden.v2.stored import key_of, lay_out, narrowed, parse_lines, records_of, tokens_of, verdict
from recorder.recorders import Recorder
from reference.both import agree
from steady import wait_for

TOKENS = tokens_of("hosts")


@pytest.fixture
def hosts(tmp_path, home):
    return lay_out("hosts", tmp_path, home)


@pytest.fixture
def centre(hosts):
    with Recorder(actum.Log.open(hosts / "authority")) as recorder:
        yield recorder.start()


def test_the_files_of_credentials_have_version_2(hosts, home):
    versions = []
    for file in (home / "credentials").iterdir():
        with closing(sqlite3.connect(file)) as database:
            versions += database.execute("PRAGMA user_version").fetchone()
    assert versions == [2, 2]


def test_each_token_has_the_rights_that_it_had(centre):
    def connect(name):
        return centre.connect(token=TOKENS[name])

    def code(call, *arguments):
        with pytest.raises(actum.Denied) as refusal:
            call(*arguments)
        return refusal.value.code

    assert code(connect, "replaced") == code(connect, "revoked") == "bad_credential"
    assert verdict(connect("link").agent(), "search") == "authorized"
    issuer = connect("issuer")
    assert verdict(issuer.grant("user:new", "agent:new", "search:read"), "search") == "authorized"
    assert code(issuer.grant, "user:new", "agent:new", "payments:write") == "forbidden"
    assert code(connect("approver").grant, "user:b@example.com", "agent:b", "*") == "forbidden"
    lead = connect("agent").agent()
    paid = [verdict(lead, "pay", {"amount": 300}) for _ in range(2)]
    assert paid == ["authorized", "approval_required"]
    assert verdict(connect("admin").agent("far"), "pay", {"amount": 1}) == "wrong_home"


def test_the_next_client_reports_the_calls_that_an_outage_left_unrecorded(centre):
    centre.connect(token=TOKENS["agent"], fail_open=True)
    [gap] = wait_for(lambda: list(centre.log.records(kind="gap", start=28)))
    assert (gap.link, gap.calls, gap.tools) == ("lead", 3, {"pay": 2, "search": 1})


def test_the_follower_goes_on_following(hosts, centre, cli, monkeypatch):
    monkeypatch.setenv("ACTUM_FOLLOW_TOKEN", TOKENS["host"])
    with Recorder(actum.Log.open(hosts / "follower"), "--follow", centre.url) as east:
        admin = east.start().connect(token=TOKENS["follower"])
        centre.log.grant("user:a@example.com", "agent:new", "search:read", grant_id="new")
        wait_for(lambda: list(east.log.grants(agent="agent:new")))
        paid = [verdict(admin.agent("far"), "pay", {"amount": it}) for it in (41, 40)]
        assert paid == ["budget_exceeded", "authorized"]
        assert verdict(admin.agent("paused"), "search") == "suspended"
        assert east.stop() == centre.stop() == 0
    together = cli("verify", hosts / "authority", hosts / "follower", "--json")
    reports = json.loads(together.stdout)["reports"].values()
    assert [it["code"] for report in reports for it in report["findings"]] == ["calls_unrecorded"]
    assert agree(hosts / "follower", key=key_of("hosts/follower"))["ok"]


def test_the_journal_is_served_from_its_copy_and_rebuilds_a_lost_one(tmp_path, home, cli):
    if postgres_folder() is None:
        pytest.skip("PostgreSQL is not installed; .ci/tools/postgres.sh installs it")
    folder, tokens = lay_out("journal", tmp_path, home), tokens_of("journal")
    with pytest.raises(actum.InvalidInput, match="is kept in a journal"):
        actum.Log.open(folder / "log")
    with Postgres() as postgres:
        database = postgres.new_database()
        postgres.ask(database, (folder / "journal.sql").read_text())
        postgres.ask(database, "UPDATE head SET backup = %s", [str(folder / "backup")])
        hosts = [Host(tmp_path / name, postgres.url(database)) for name in ("with", "without")]
        shutil.copytree(folder / "log", hosts[0].folder)
        # 60 of the budget's 100 are used, and each host takes 20 more.
        for host in hosts:
            shutil.copytree(home, host.home, dirs_exist_ok=True)
            host.start()
            try:
                with actum.connect(host.url, tokens["link"], timeout=60) as client:
                    paid = [verdict(client.agent(), "pay", {"amount": it}) for it in (41, 20)]
                with actum.connect(host.url, tokens["admin"], timeout=60) as admin:
                    assert admin.explain("trimmed").principal == "user:a@example.com"
            finally:
                host.stop()
            assert paid == ["budget_exceeded", "authorized"]
    shown = parse_lines(cli("show", hosts[1].folder, "--json").stdout_bytes)
    stored = records_of("journal/log")
    assert narrowed(shown[: len(stored)], stored) == stored
    assert shown[-1]["totals"] == {"life/0/g": "100"}
    assert agree(hosts[1].folder, key=key_of("journal/log"), every_seal=True)["ok"]
