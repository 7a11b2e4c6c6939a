"""Credentials that end, are replaced or are capped, and the records of who changed what."""

import json
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest

import actum
from actum import keys
from actum._engine.remote.token import secret_hash
from actum._engine.remote.transport import Transport
from recorder.conftest import NUMBERS
from recorder.recorders import TOOLS, Recorder
from reference.both import agree


@pytest.fixture
def change(recorder, cli):
    """Runs `actum credential` on the log's folder, and gives its JSON."""

    def run(verb, *words):
        result = cli("credential", verb, recorder.log.path, *words, "--json")
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    return run


def refused(code):
    return pytest.raises(actum.Denied, check=lambda error: error.code == code)


def last(log, kind):
    return list(log.records(kind=kind))[-1]


def test_a_token_expires_under_an_open_connection_with_those_it_handed_off(recorder, change):
    link = recorder.log.grant("user:a", "agent:brief", "search:*").id
    # On a slow machine it may end before its first use, and a longer life is tried.
    for life in ("3s", "12s", "60s"):
        made = change("add", "--link", link, "--expires-at", life)
        with suppress(actum.Denied):
            agent = recorder.connect(token=made["token"]).agent()
            child = agent.handoff("agent:child")
            agent.act("web.search"), child.act("web.search")
            break
    else:
        pytest.fail("the token was never accepted")
    left = datetime.fromisoformat(made["expires_at"]) - datetime.now(UTC)
    time.sleep(max(left.total_seconds(), 0))
    for one in (agent, child):
        with refused("bad_credential"):
            one.act("web.search")
    replaced_at, renewed = datetime.now(UTC), change("replace", made["id"])
    assert datetime.fromisoformat(renewed["expires_at"]) >= replaced_at + left
    lasting = change("replace", renewed["id"], "--expires-at", "1h")
    recorder.connect(token=lasting["token"]).agent().act("web.search")


@pytest.mark.parametrize("role", [["admin"], ["issuer", "--name", "user:*", "--scope", "*"]])
def test_conversations_outlive_the_token_that_started_them_unless_asked(recorder, change, role):
    first = change("add", "--role", *role)
    old = recorder.connect(token=first["token"])
    conversation = old.grant("user:a", "agent:chat", "search:*")
    second = change("replace", first["id"], "--old-until", "1h")
    old.grant("user:a", "agent:chat", "search:*")
    third = change("replace", second["id"])
    with refused("bad_credential"):
        recorder.connect(token=second["token"])
    done = change("revoke", third["id"])
    assert (set(done["revoked"]), done["spared"]) == (
        {it["id"] for it in (first, second, third)},
        2,
    )
    with refused("bad_credential"):
        old.grant("user:a", "agent:chat", "search:*")
    conversation.finish(conversation.act("web.search"))
    conversation.handoff("agent:helper").act("web.search")
    with refused("bad_credential"):
        old.revoke(conversation.id)
    assert len(change("revoke", third["id"], "--cascade")["revoked"]) == 3
    with refused("bad_credential"):
        conversation.act("web.search")


def test_an_issuer_grants_and_revokes_within_its_names_and_scope_alone(recorder, change):
    made = change("add", "--role", "issuer", "--name", "user:*", "--scope", "search:*")
    issuer = recorder.connect(token=made["token"])
    agent = issuer.grant("user:anyone", "agent:chat", "search:read")
    receipt = agent.act("web.search")
    wide = recorder.log.grant("user:anyone", "agent:chat", "payments:read")
    foreign = recorder.log.grant("service:x", "agent:chat", "search:read")
    for beyond in (
        lambda: issuer.grant("service:x", "agent:chat", "search:read"),
        lambda: issuer.grant("user:anyone", "agent:chat", ["search:read", "payments:read"]),
        lambda: issuer.grant("user:anyone", "agent:chat", "*"),
        lambda: issuer.grant("user:anyone", "agent:chat", "search:read", observe=True),
        lambda: issuer.revoke(wide.id),
        lambda: issuer.revoke(foreign.id),
        lambda: issuer.revoke(agent.id, by="user:other"),
        lambda: issuer.publish_policy("mine", TOOLS),
        lambda: issuer.approve(receipt.action_id, by="user:anyone"),
        lambda: issuer.suspend("user:*"),
        lambda: issuer.agent(agent.id),
        lambda: list(issuer.records()),
    ):
        with refused("forbidden"):
            beyond()
    listed = {link.id for link in issuer.grants(agent="agent:chat")}
    assert agent.id in listed and listed.isdisjoint({wide.id, foreign.id})
    issuer.revoke(agent.id)
    revocation = last(recorder.log, "revocation")
    assert (revocation.by, revocation.credential) == ("user:anyone", made["id"])


def test_a_cap_binds_signed_grants_whichever_of_its_tokens_brings_them(recorder, change):
    name, key = f"user:signer{next(NUMBERS)}", keys.new_key()
    keys.enrol(recorder.log, name, key)
    made = change("add", "--role", "principal", "--name", name, "--scope", "search:*")
    principal = recorder.connect(token=made["token"])
    agent = principal.grant(name, "agent:capped", "search:read", signer=key)
    with refused("forbidden"):
        principal.grant(name, "agent:capped", "payments:write", signer=key)
    domain = recorder.log.authority_domain
    wide = keys.sign_grant(key, principal=name, agent="agent:capped", scope="*", domain=domain)
    for token in (made["token"], agent.token, agent.handoff("agent:below").token):
        assert recorder.http("POST", "/v1/statements", bytes(wide), token).status == 403
    issuer = change("add", "--role", "issuer", "--name", "user:other*", "--scope", "*")
    assert recorder.http("POST", "/v1/statements", bytes(wide), issuer["token"]).status == 403
    uncapped = recorder.token("principal", name)
    assert recorder.http("POST", "/v1/statements", bytes(wide), uncapped).status == 200


def test_an_admin_manages_credentials_by_url_and_the_log_says_who(
    recorder, change, cli, monkeypatch
):
    admin = change("add", "--role", "admin", "--name", "user:root", "--by", "user:installer")
    assert last(recorder.log, "credential").by == "user:installer"
    monkeypatch.setenv("ACTUM_TOKEN", admin["token"])

    def ask(verb, *words):
        return json.loads(cli("credential", verb, recorder.url, *words, "--json").stdout)

    start = recorder.log.size
    made = ask("add", "--role", "auditor", "--expires-at", "30d")
    new = ask("replace", made["id"])
    assert recorder.connect(token=new["token"]).role == "auditor"
    life = datetime.fromisoformat(new["expires_at"]) - datetime.now(UTC)
    assert timedelta(days=29) < life < timedelta(days=30)
    assert set(ask("revoke", new["id"])["revoked"]) == {made["id"], new["id"]}
    records = list(recorder.log.records(kind="credential", start=start))
    assert [(it.change, it.id, it.replaces) for it in records] == [
        ("add", made["id"], None),
        ("replace", new["id"], made["id"]),
        ("revoke", new["id"], None),
    ]
    assert {(it.by, it.credential) for it in records} == {("user:root", admin["id"])}
    assert (
        f"in place of {made['id']} by user:root"
        in cli("show", recorder.log.path, "--kind", "credential").stdout
    )
    listed = cli("credential", "list", recorder.url).stdout
    assert listed == cli("credential", "list", recorder.log.path).stdout
    assert f"{new['id']}  revoked" in listed


@pytest.mark.parametrize("verb", ["add", "replace", "revoke", "list"])
@pytest.mark.parametrize("role", ["agent", "principal", "auditor", "issuer"])
def test_nobody_else_manages_credentials(recorder, role, verb):
    reply = recorder.http("POST", f"/v1/credentials/{verb}", b"{}", recorder.token(role, "user:a"))
    assert reply.status == 403


def test_a_repeated_request_makes_one_credential_and_one_record(recorder):
    admin, start = recorder.token("admin"), recorder.log.size

    def twice(verb, **asked):
        body = json.dumps(asked)
        first, second = (
            recorder.http("POST", f"/v1/credentials/{verb}", body, admin) for _ in "12"
        )
        assert (first.status, first.data) == (200, second.data)
        return json.loads(first.data)["id"]

    made = twice("add", role="auditor", credential_hash=secret_hash("01"))
    twice("replace", id=made, credential_hash=secret_hash("02"))
    assert len(list(recorder.log.records(kind="credential", start=start))) == 2
    taken = json.dumps({"role": "admin", "credential_hash": secret_hash("02")})
    assert recorder.http("POST", "/v1/credentials/add", taken, admin).status == 400


@pytest.mark.parametrize(
    "words",
    [
        ["--role", "issuer", "--name", "user:*"],
        ["--role", "issuer", "--name", "*:a", "--scope", "a:b"],
        ["--role", "principal", "--name", "user:*"],
        ["--role", "principal", "--name", "user:a", "--scope", "read"],
        ["--role", "admin", "--scope", "a:b"],
        ["--role", "admin", "--expires-at", "2001-01-01T00:00:00Z"],
        ["--role", "admin", "--by", " "],
    ],
)
def test_bad_bounds_make_neither_a_credential_nor_a_record(log, cli, words):
    size = log.size
    assert cli("credential", "add", log.path, *words).exit_code == 2
    assert (cli("credential", "list", log.path).stdout, log.size) == ("", size)


def test_without_the_logs_key_a_token_is_still_revoked_and_the_command_says_so(log, cli, home):
    made = json.loads(cli("credential", "add", log.path, "--role", "admin", "--json").stdout)
    for key in home.rglob("*.pem"):
        key.unlink()
    done = cli("credential", "revoke", log.path, made["id"])
    assert done.exit_code == 0 and "no record of it" in done.stderr
    assert "revoked" in cli("credential", "list", log.path).stdout


def test_authors_are_on_record_and_concealed_where_people_are(tmp_path, cli):
    log = actum.Log.create(tmp_path / "log", origin="example.com/agents", pseudonyms=True)

    def add(*words):
        return json.loads(cli("credential", "add", log.path, *words, "--json").stdout)

    cli("policy", log.path, "p1", "--tool", "a=a:b", "--by", "user:first")
    admin = add("--role", "admin", "--name", "user:root", "--by", "user:first")
    issuer = add("--role", "issuer", "--name", "user:*", "--scope", "search:*")
    with Recorder(log).start() as recorder:
        remote = recorder.connect(token=admin["token"])
        remote.publish_policy("p2", TOOLS)
        remote.publish_policy("p2", TOOLS, by="user:again")
        remote.publish_policy("p3", TOOLS, by="user:stated")
        backend = recorder.connect(token=issuer["token"])
        backend.revoke(backend.grant("user:guest", "agent:chat", "search:read").id)
        assert [(it.by, it.credential) for it in log.records(kind="policy")] == [
            ("user:first", None),
            ("user:root", admin["id"]),
            ("user:stated", admin["id"]),
        ]
        assert [it.names for it in log.records(kind="credential")] == [("user:root",), ("user:*",)]
    stored = b"".join(path.read_bytes() for path in (log.path / "segments").iterdir())
    assert not any(
        name in stored for name in (b"user:first", b"user:root", b"user:stated", b"user:guest")
    )
    assert actum.verify(log.path).ok
    agree(log.path, key=log.verifier_key)


def test_an_admin_that_replaces_its_own_token_gets_it_although_the_reply_is_lost(
    recorder, change, cli, monkeypatch
):
    old, call = change("add", "--role", "admin"), Transport.call
    monkeypatch.setenv("ACTUM_TOKEN", old["token"])

    def twice(self, method, path, *rest):
        if path.endswith("/replace"):
            call(self, method, path, *rest)
        return call(self, method, path, *rest)

    monkeypatch.setattr(Transport, "call", twice)
    token = cli("credential", "replace", recorder.url, old["id"]).stdout
    assert recorder.connect(token=token).role == "admin"
    assert last(recorder.log, "credential").replaces == old["id"]


def test_a_cascade_reaches_the_tokens_that_a_thief_got_by_replacing(
    recorder, change, cli, monkeypatch
):
    leaked, other = change("add", "--role", "admin"), change("add", "--role", "auditor")
    monkeypatch.setenv("ACTUM_TOKEN", leaked["token"])
    stolen = [
        json.loads(cli("credential", "replace", recorder.url, it["id"], "--json").stdout)
        for it in (other, leaked)
    ]
    assert "--cascade" in cli("credential", "revoke", recorder.log.path, leaked["id"]).output
    change("revoke", leaked["id"], "--cascade")
    for it in stolen:
        with refused("bad_credential"):
            recorder.connect(token=it["token"])


def test_what_an_admin_does_in_anothers_name_says_whose_credential_asked(recorder, change, cli):
    made, name = change("add", "--role", "admin"), f"agent:asker{next(NUMBERS)}"
    admin, terms = recorder.connect(token=made["token"]), [{"scope": "*", "by": ["user:boss"]}]
    with pytest.raises(actum.Denied) as asked:
        admin.grant("user:a", name, "search:*", approvals=terms).act("web.search")
    admin.approve(asked.value.action_id, by="user:boss")
    admin.suspend(name, by="user:boss")
    admin.resume(name, by="user:boss")
    for kind in "approval", "suspension", "resume":
        assert last(recorder.log, kind).credential == made["id"]
        shown = cli("show", recorder.log.path, "--kind", kind).stdout
        assert f"by user:boss with the credential {made['id']}" in shown
    agree(recorder.log.path, key=recorder.log.verifier_key)


def test_nobody_can_sign_a_credential_into_a_statement(log, agent, cli, tmp_path):
    key = keys.new_key()
    keys.enrol(log, "user:a@example.com", key)
    signed = keys.sign_revocation(key, agent.id, by="user:a@example.com", domain=log.origin)
    document = json.loads(bytes(signed))
    document["body"]["credential"] = "an admin's"
    (tmp_path / "statement").write_text(json.dumps(document))
    result = cli("submit", log.path, tmp_path / "statement")
    assert (result.exit_code, "only a recorder" in result.output) == (2, True), result.output


def test_an_approver_answers_and_can_grant_nothing(recorder, change):
    made, name = change("add", "--role", "approver", "--name", "user:boss"), f"a{next(NUMBERS)}"
    terms = [{"scope": "*", "by": ["user:boss"]}]
    agent = recorder.log.grant("user:a", name, "search:*", approvals=terms)
    with pytest.raises(actum.Denied) as asked:
        agent.act("web.search")
    approver = recorder.connect(token=made["token"])
    approver.approve(asked.value.action_id)
    assert agent.act("web.search").verdict == "authorized"
    with refused("forbidden"):
        approver.grant("user:boss", name, "search:read")
