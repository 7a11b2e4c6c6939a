import asyncio
import hashlib
import http.client
import json
import os
import ssl
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, closing
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from actum._gates.gateway.events import Splitter
from integrations.conftest import SCOPE, TOOLS, Recent, Site
from integrations.gateways import Shop, gateway, serving
from manual import Page
from recorder.recorders import Recorder
from steady import reserved_port

mcp = pytest.importorskip("mcp")
pytest.importorskip("aiohttp")

NODE_PACKAGE = Path(__file__).parents[2] / "clients/typescript"
MODERN = "2026-07-28"
POLICY = {**TOOLS, "pay": {"scope": "payments:write", "facts": {"amount": "number"}}}
PING = '{"jsonrpc": "2.0", "id": 2, "method": "ping"}'
OLDER_CALL = (
    '{"jsonrpc": "2.0", "id": 1, "method": "tools/call", '
    '"params": {"name": "read", "arguments": {"account": 5}}}'
)


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """A gateway on the log's folder, which takes its callers' grants from their tokens."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ACTUM_HOME", str(home := tmp_path_factory.mktemp("gateway_home")))
        host, shop = Recorder(tmp_path_factory.mktemp("gateway") / "audit"), Shop()
        host.log.publish_policy("shop", POLICY)
        with (
            host,
            serving(shop) as upstream,
            gateway(host.log.path, upstream, "--hide-tools") as it,
        ):
            yield SimpleNamespace(host=host, shop=shop, upstream=upstream, url=it.url, home=home)


def caller(world, scope=SCOPE, **terms):
    log = Recent(world.host.log)
    agent = log.grant("user:a@example.com", "agent:main", scope, **terms)
    site = Site(log, agent, world.url)
    site.token = world.host.credentials.add([log.verifier_key], "agent", ["agent:main"], agent.id)
    site.token = site.token[1].text()
    return site


@pytest.fixture
def site(world, monkeypatch):
    monkeypatch.setenv("ACTUM_HOME", str(world.home))
    world.shop.requests.clear()
    world.shop.script = None
    return caller(world)


def ended(site, outcomes):
    """The reply does not wait for its outcome's commit."""
    deadline = time.monotonic() + 30
    while len(list(site.log.records(kind="outcome"))) < outcomes and time.monotonic() < deadline:
        time.sleep(0.01)
    return [line[1:] for line in site.story()]


@asynccontextmanager
async def client_of(site, mode):
    import httpx2
    from mcp.client.streamable_http import streamable_http_client

    async with httpx2.AsyncClient(headers={"Authorization": f"Bearer {site.token}"}) as http:
        transport = streamable_http_client(site.source, http_client=http)
        async with mcp.Client(transport, mode=mode) as client:
            yield client


def send(site, body, method="POST", **headers):
    given = {"Authorization": f"Bearer {site.token}", "Content-Type": "application/json"}
    given["Accept"] = "application/json, text/event-stream"
    given |= {name.replace("_", "-"): value for name, value in headers.items()}
    connect = http.client.HTTPConnection
    if site.source.startswith("https:"):
        connect = partial(http.client.HTTPSConnection, context=site.tls)
    connection = connect(urlsplit(site.source).netloc, timeout=60)
    connection.request(method, "/mcp", body, {k: v for k, v in given.items() if v is not None})
    return connection


def post(site, body, **headers):
    with closing(send(site, body, **headers)) as connection:
        reply = connection.getresponse()
        reply.text = reply.read().decode()
    return reply


def call(tool="read", arguments='{"account": 5}'):
    meta = {"protocolVersion": MODERN, "clientCapabilities": {}}
    meta = json.dumps({f"io.modelcontextprotocol/{name}": it for name, it in meta.items()})
    params = f'{{"name": "{tool}", "arguments": {arguments}, "_meta": {meta}}}'
    return f'{{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {params}}}'


def modern(site, body, tool="read", **headers):
    mirrored = {"Mcp_Protocol_Version": MODERN, "Mcp_Method": "tools/call", "Mcp_Name": tool}
    return post(site, body, **mirrored | headers)


def opened(site):
    """The id of a new session."""
    params = {"protocolVersion": "2025-11-25", "capabilities": {}}
    params["clientInfo"] = {"name": "test", "version": "1"}
    hello = {"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params}
    return post(site, json.dumps(hello)).headers["Mcp-Session-Id"]


@pytest.mark.parametrize(("mode", "version"), [("auto", MODERN), ("legacy", "2025-11-25")])
def test_the_python_client_works_within_its_grant_until_that_is_revoked(world, site, mode, version):
    world.shop.progress_seen.clear()

    async def on_progress(*_):
        world.shop.progress_seen.set()

    async def talk():
        async with client_of(site, mode) as client:
            assert client.protocol_version == version
            assert [it.name for it in (await client.list_tools()).tools] == ["read", "search"]
            assert (await client.call_tool("read", {"account": 5})).content[0].text == "20 €"
            assert (await client.call_tool("read", {"account": 0})).is_error
            found = await client.call_tool("search", {}, progress_callback=on_progress)
            assert found.content[0].text == "streamed"
            paid = await client.call_tool("pay", {"amount": 1})
            assert paid.is_error and "(scope_exceeded)" in paid.content[0].text
            await client.read_resource("shop://prices")
            site.log.revoke(site.agent.id)
            assert "(revoked)" in (await client.call_tool("read", {"account": 5})).content[0].text
            with pytest.raises(mcp.MCPError, match="revoked"):
                await client.read_resource("shop://other")

    asyncio.run(talk())
    assert ended(site, 3) == [
        *[("read", "authorized", "ok"), ("read", "authorized", "error")],
        *[("search", "authorized", "ok"), ("pay", "denied"), ("read", "denied")],
    ]
    assert sum(b"tools/call" in body for _, body in world.shop.requests) == 3
    assert not any(site.token in str(headers) for headers, _ in world.shop.requests)


NODE_CLIENTS = """
const [url, token] = process.argv.slice(1);
const options = { requestInit: { headers: { Authorization: `Bearer ${token}` } } };
const next = await import("@modelcontextprotocol/client");
const first = {
  ...(await import("@modelcontextprotocol/sdk/client/index.js")),
  ...(await import("@modelcontextprotocol/sdk/client/streamableHttp.js")),
};
for (const [sdk, settings] of [[first, {}], [next, { versionNegotiation: { mode: "auto" } }]]) {
  const client = new sdk.Client({ name: "test", version: "1" }, settings);
  await client.connect(new sdk.StreamableHTTPClientTransport(new URL(url), options));
  const { tools } = await client.listTools();
  const read = await client.callTool({ name: "read", arguments: { account: 5 } });
  const paid = await client.callTool({ name: "pay", arguments: { amount: 1 } });
  console.log(JSON.stringify([tools.length, read.content[0].text, paid.isError]));
  await client.close();
}
"""


@pytest.fixture
def node_modules():
    if not (NODE_PACKAGE / "node_modules").is_dir():
        pytest.skip("the TypeScript packages are absent; .ci/tools/typescript.sh installs them")
    return NODE_PACKAGE / "node_modules"


def test_the_typescript_clients_of_both_protocols_work(world, site, node_modules):
    command = ["node", "--input-type=module", "-e", NODE_CLIENTS, site.source, site.token]
    printed = subprocess.check_output(command, cwd=NODE_PACKAGE, timeout=120)
    assert list(map(json.loads, printed.splitlines())) == [[2, "20 €", True]] * 2
    assert ended(site, 2) == [("read", "authorized", "ok"), ("pay", "denied")] * 2
    calls = [headers for headers, body in world.shop.requests if b"tools/call" in body]
    assert [it["mcp-protocol-version"] == MODERN for it in calls] == [False, True]


# The reference server has no option for its address.
ON_LOOPBACK = """data:text/javascript,import { Server } from "node:net";
const { listen } = Server.prototype;
Server.prototype.listen = function (port, done) {
  return listen.call(this, port, "127.0.0.1", done);
};"""


def test_a_third_partys_server_under_one_grant_and_a_clean_stop(folder, node_modules):
    port = reserved_port()
    program = node_modules / ".bin/mcp-server-everything"
    command = ["node", "--import", ON_LOOPBACK, program, "streamableHttp"]
    env = {"PATH": os.environ["PATH"], "PORT": str(port)}
    folder.log.publish_policy("policy_2", {"echo": "files:read", "get-env": "secrets:read"})
    upstream, grant = f"http://127.0.0.1:{port}/mcp", ("--grant", folder.agent.id)

    async def talk():
        async with client_of(folder, "auto") as client:
            assert "get-env" in [it.name for it in (await client.list_tools()).tools]
            assert "hi" in (await client.call_tool("echo", {"message": "hi"})).content[0].text
            assert (await client.call_tool("get-env", {})).is_error

    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with ExitStack() as stack:
        server = stack.enter_context(subprocess.Popen(command, env=env, **pipes))
        stack.callback(server.kill)
        process = stack.enter_context(gateway(folder.source, upstream, *grant))
        assert any(b"listening" in line for line in server.stderr)
        folder.source, folder.token = process.url, "unread"
        asyncio.run(talk())
        listening = send(folder, None, "GET", Mcp_Session_Id=opened(folder))
        stream = stack.enter_context(closing(listening)).getresponse()
        process.terminate()
        stream.read()
        assert (stream.status, process.wait(25)) == (200, 0)
    assert ended(folder, 1) == [("echo", "authorized", "ok"), ("get-env", "denied")]


def test_a_limit_binds_the_very_bytes_that_are_forwarded_through_a_recorder(world, site):
    limit = {"scope": "payments:write", "fact": "amount", "max": 200}
    site = caller(world, "payments:write", limits=[limit])
    with gateway(world.host.start().url, world.upstream, "--hide-tools") as process:
        site.source = process.url

        async def listed():
            async with client_of(site, "auto") as client:
                return [it.name for it in (await client.list_tools()).tools]

        assert asyncio.run(listed()) == ["pay"]
        for arguments, words in [
            ('{"amount": 2.001e2}', "limit_exceeded"),
            ('{"Amount": 900}', "fact_missing"),
            ('{"amount": 1, "Amount": 900}', "for one argument"),
            ('{"amount": 1, "amount": 900}', "stands twice"),
            ('{"amount": 200.00000000000000001}', "would round"),
            ('{"\\u0061mount":  1.5e2}', "paid"),
        ]:
            assert words in modern(site, body := call("pay", arguments), "pay").text
        assert ended(site, 1) == [("pay", "denied")] * 2 + [("pay", "authorized", "ok")]
        site.token = site.token[:-8] + "0" * 8
        assert modern(site, body, "pay").status == 401
    assert world.shop.paid == [150] and world.shop.requests[-1][1] == body.encode()
    *_, action = site.log.actions()
    assert action.facts == {"amount": "150"}
    assert action.args_hash == "sha256:" + hashlib.sha256(b'{"amount":150}').hexdigest()


@pytest.mark.parametrize(
    ("body", "headers", "status", "words"),
    [
        (call(), {"Mcp_Name": "pay"}, 400, "mcp-name disagrees"),
        (call(), {"Mcp_Name": "=?base64?cGF5?="}, 400, "mcp-name disagrees"),
        (call(), {"Mcp_Name": None}, 400, "mcp-name is missing"),
        (call(), {"Mcp_Method": "tools/list"}, 400, "mcp-method disagrees"),
        (call(), {"Mcp_Protocol_Version": "2025-11-25"}, 400, "version disagrees"),
        (call(), {"Mcp_Param_Account": "6"}, 400, "mcp-param-account"),
        (call(), {"Mcp_Param_Other": "6"}, 400, "list them again"),
        (call().replace("tools/call", "ping"), {}, 400, "mcp-method disagrees"),
        (call().replace('"id": 1, ', ""), {}, 400, "needs an id"),
        (call().replace('"id": 1', '"id": 1.0'), {}, 400, "needs an id"),
        (call(arguments='{"account": NaN}'), {}, 400, "NaN"),
        (f"[{call()}]", {}, 400, "not in a batch"),
        (call().encode("utf-16"), {}, 400, "UTF-8"),
        ("[" * 100_000, {}, 400, "not one JSON value"),
        (call(), {"Content_Type": "application/json; charset=utf-7"}, 415, "UTF-8"),
        (call(), {"Content_Encoding": "gzip"}, 415, "Content-Encoding"),
        (call(), {"Content_Length": str(5 << 20)}, 413, "at most"),
        (call(), {"Origin": "https://example.com"}, 403, "web page"),
        (call(), {"Authorization": None}, 401, "names no grant"),
        (call(), {"Authorization": "Bearer other"}, 401, "names no grant"),
    ],
    ids=lambda it: it[:24] if isinstance(it, str) else "",
)
def test_an_unclear_request_never_reaches_the_server(world, site, body, headers, status, words):
    reply = modern(site, body, **headers)
    assert reply.status == status and words in json.loads(reply.text)["error"]["message"]
    assert world.shop.requests == site.story() == []


def test_a_session_serves_only_the_grant_that_opened_it(world, site):
    session = opened(site)
    assert post(site, PING, Mcp_Session_Id=session).status == 200
    for name in (session, world.shop.requests[-1][0]["mcp-session-id"]):
        assert post(caller(world), PING, Mcp_Session_Id=name).status == 404


@pytest.mark.parametrize(
    ("status", "kind", "words"),
    [
        (401, None, "refused the gateway's credential"),
        (307, None, "redirects"),
        (500, "text/plain", ": down"),
        (200, "text/event-stream", "without an answer"),
    ],
)
def test_a_call_that_the_server_does_not_answer_ends_as_an_error(world, site, status, kind, words):
    from starlette.responses import Response

    leads_round = {"Location": world.upstream, "WWW-Authenticate": "Bearer", "Set-Cookie": "a=b"}
    world.shop.script = Response(": down\n\n", status, leads_round, kind)
    reply = modern(site, call())
    assert words in reply.text and not any(name in reply.headers for name in leads_round)
    assert ended(site, 1) == [("read", "authorized", "error")]


def test_a_hang_up_cancels_a_call_of_the_2026_protocol(world, site):
    async def unfinished(scope, receive, send):
        headers = [(b"content-type", b"text/event-stream")]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        while (await receive())["type"] != "http.disconnect":
            pass

    world.shop.script = unfinished
    headers = {"Mcp_Protocol_Version": MODERN, "Mcp_Method": "tools/call", "Mcp_Name": "read"}
    with closing(send(site, call(), **headers)) as connection:
        connection.getresponse().close()
    assert ended(site, 1) == [("read", "authorized", "cancelled")]


def test_a_hang_up_hides_no_outcome_of_the_older_protocol(world, site):
    gone = threading.Event()

    async def late(scope, receive, send):
        headers = [(b"content-type", b"text/event-stream")]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await asyncio.to_thread(gone.wait, 30)
        answer = b'data: {"jsonrpc": "2.0", "id": 1, "result": {"content": []}}\n\n'
        await send({"type": "http.response.body", "body": answer})

    session = opened(site)
    world.shop.script = late
    with closing(send(site, OLDER_CALL, Mcp_Session_Id=session)) as connection:
        connection.getresponse().close()
    assert "under way" in post(site, OLDER_CALL, Mcp_Session_Id=session).text
    gone.set()
    assert ended(site, 1) == [("read", "authorized", "ok")]


def test_a_call_waits_for_its_approval_unless_it_is_cancelled(world, site):
    site = caller(world, approvals=[{"scope": "payments:read", "by": ["user:boss"]}])

    def asked(count):
        deadline = time.monotonic() + 30
        while len(requests := list(site.log.actions())) < count and time.monotonic() < deadline:
            time.sleep(0.01)
        return requests[count - 1].action_id

    with gateway(site.log.path, world.upstream, "--wait", 60) as process:
        site.source = process.url
        session = {"Mcp_Session_Id": opened(site)}
        with closing(send(site, OLDER_CALL, **session)) as connection:
            asked(1)
            cancel = {"method": "notifications/cancelled", "params": {"requestId": 1}}
            assert post(site, json.dumps({"jsonrpc": "2.0", **cancel}), **session).status == 202
            assert connection.getresponse().status == 202
        with closing(send(site, OLDER_CALL.replace("5", "4"), **session)) as connection:
            site.log.approve(asked(2), by="user:boss")
            assert "25 €" in connection.getresponse().read().decode()
        assert ended(site, 1) == [("read", "denied")] * 2 + [("read", "authorized", "ok")]
    assert sum(b"tools/call" in body for _, body in world.shop.requests) == 1


def test_nothing_passes_while_the_recorder_is_away(world, tmp_path):
    with Recorder(tmp_path / "away") as host:
        host.log.publish_policy("shop", POLICY)
        agent = host.log.grant("user:a@example.com", "agent:main", SCOPE)
        token = host.token("agent", "agent:main")
        options = host.start().url, world.upstream, "--grant", agent.id
        with gateway(*options, ACTUM_TOKEN=token) as process:
            site = SimpleNamespace(source=process.url, token="unread")
            world.shop.script = None
            assert "20 €" in post(site, OLDER_CALL, Mcp_Session_Id=opened(site)).text
            host.stop()
            world.shop.requests.clear()
            read = '{"jsonrpc": "2.0", "id": 2, "method": "resources/list"}'
            with closing(send(site, read)) as connection:
                assert "could not be recorded" in modern(site, call()).text
                assert b"could not be checked" in connection.getresponse().read()
    assert world.shop.requests == []


def test_a_client_recovers_from_a_gateway_that_has_not_seen_its_tools(world, site):
    async def talk():
        async with client_of(site, "auto") as client:
            return (await client.call_tool("read", {"account": 5})).content[0].text

    with gateway(site.log.path, world.upstream) as process:
        site.source = process.url
        assert modern(site, call(), Mcp_Param_Account="5").status == 400
        assert asyncio.run(talk()) == "20 €"
        assert modern(site, call(), Mcp_Param_Account="5").status == 200
        assert "account disagrees" in modern(site, call(), Mcp_Param_Account="6").text


def test_concurrent_calls_share_one_budget_and_each_gets_its_outcome(world, site):
    budget = {"scope": "payments:write", "sum": "amount", "max": 50}
    site, paid = caller(world, "payments:write", budgets=[budget]), len(world.shop.paid)
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda _: modern(site, call("pay", '{"amount": 1}'), "pay"), range(80)))
    assert Counter(ended(site, 50)) == {("pay", "authorized", "ok"): 50, ("pay", "denied"): 30}
    assert len(world.shop.paid) == paid + 50


def test_a_token_must_be_an_agents_and_in_force(world, site):
    assert post(site, PING).status != 401
    world.host.credentials.revoke(world.host.credentials.find(site.token).id)
    for token in (site.token, world.host.token("admin"), world.host.token("agent", "agent:new")):
        assert post(site, PING, Authorization=f"Bearer {token}").status == 401
    assert len(world.shop.requests) == 1


def test_observing_over_tls_on_both_sides_with_a_header_for_the_server(world, site, tmp_path):
    authority = pytest.importorskip("trustme").CA()
    authority.cert_pem.write_to_path(ca := tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        chain := tmp_path / "chain.pem"
    )
    shop, path = Shop(), site.log.path
    options = ["--upstream-ca", ca, "--tls-cert", chain, "--upstream-header", "X-Key=SHOP_KEY"]
    with serving(shop, ssl_certfile=chain) as upstream:
        with gateway(path, upstream) as process:
            site.source = process.url
            assert modern(site, call()).status == 502 and shop.requests == []
            assert ended(site, 1) == [("read", "authorized", "error")]
        with gateway(path, upstream, *options, "--observe", SHOP_KEY="k") as process:
            site.source, site.tls = process.url, ssl.create_default_context(cafile=ca)
            assert "paid" in modern(site, call("pay", '{"amount": 1}'), "pay", X_Key="own").text
            assert ended(site, 2)[1] == ("pay", "unauthorized", "ok")
    assert shop.requests[0][0].getlist("x-key") == ["k"]


def test_the_manuals_example(world, site, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Page("docs/guides/mcp.md") as page:
        page.swaps = {"http://127.0.0.1:3001/mcp": world.upstream, "read_text_file": "read"}
        page.run()
        site.source, site.token = page.swaps["http://127.0.0.1:7470"], page.output.split()[-1]
        assert "20 €" in post(site, OLDER_CALL, Mcp_Session_Id=opened(site)).text


def test_an_answer_on_a_resumed_stream_is_the_calls_outcome(world, site):
    from starlette.responses import Response

    session = {"Mcp_Session_Id": opened(site)}
    world.shop.script = Response("id: 7\ndata:\n\n", media_type="text/event-stream")
    assert post(site, OLDER_CALL, **session).text == "id: 7\ndata:\n\n"
    assert "under way" in post(site, OLDER_CALL, **session).text
    answer = (
        'id: 8\r\ndata: {"jsonrpc": "2.0", "id": 1,\r\ndata: "result": {"isError": true}}\r\n\r\n'
    )
    world.shop.script = Response(answer, media_type="text/event-stream")
    assert post(site, None, method="GET", Last_Event_Id="7", **session).text == answer
    assert ended(site, 1) == [("read", "authorized", "error")]


@pytest.mark.parametrize("first", [OLDER_CALL, PING.replace('"id": 2', '"id": 1')])
def test_the_late_answer_to_a_cancelled_request_cannot_pass_for_a_calls(world, site, first):
    from starlette.responses import Response

    session = {"Mcp_Session_Id": opened(site)}
    world.shop.script = Response(status_code=202)
    cancel = '{"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}'
    assert [post(site, body, **session).status for body in (first, cancel)] == [202, 202]
    assert "under way" in post(site, OLDER_CALL, **session).text
    late = 'data: {"jsonrpc": "2.0", "id": 1, "result": {}}\n\n'
    world.shop.script = Response(late, media_type="text/event-stream")
    assert post(site, None, method="GET", **session).text == late
    world.shop.script = None
    assert "20 €" in post(site, OLDER_CALL, **session).text
    statuses = ["cancelled", "ok"] if first == OLDER_CALL else ["ok"]
    assert [line[2] for line in ended(site, len(statuses))] == statuses


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
def test_events_are_the_same_wherever_a_stream_is_cut(end):
    stream = b"id: 1$data: a$$: note$$data: b$$".replace(b"$", end)
    for cut in range(len(stream)):
        splitter = Splitter()
        events = splitter.feed(stream[:cut]) + splitter.feed(stream[cut:])
        assert [it.split() for it in events] == [it.split() for it in stream.split(end * 2)[:3]]
        assert b"".join(events) + splitter.unfinished == stream


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--upstream", "ftp://127.0.0.1/mcp"], "write http://"),
        (["--upstream-header", "X-Key"], "NAME=VARIABLE"),
        (["--upstream-header", "X-Key=ACTUM_TEST_UNSET"], "set ACTUM_TEST_UNSET"),
        (["--grant", "absent"], "absent"),
        (["--grant", "g", "--host", "0.0.0.0"], "anyone who reaches"),
    ],
)
def test_a_bad_option_is_named(folder, cli, world, words, cause):
    result = cli("mcp-gateway", folder.source, "--port", 0, "--upstream", world.upstream, *words)
    assert result.exit_code == 2 and cause in result.output
