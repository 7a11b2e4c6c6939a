import asyncio
import json
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow
import pytest
import trustme

import actum
from anchors.parties import Key, cosigning, serving
from recorder.recorders import Recorder
from steady import wait_for


@pytest.fixture
def own(tmp_path):
    """A recorder that has not been started."""
    with Recorder(tmp_path / "log") as made:
        yield made


def test_kill_9_under_load_loses_and_repeats_nothing(tmp_path_factory):
    folder, stopping = tmp_path_factory.mktemp("k"), threading.Event()
    with (
        Recorder(folder / "log", "--socket", folder / "s") as recorder,
        ThreadPoolExecutor() as pool,
    ):
        root = recorder.start().connect("admin").grant("user:a", "agent:root", "search:*")
        receipts, children = [], []

        async def work(hands_off):
            while not stopping.is_set():
                agent = root
                if hands_off:
                    children.append(agent := await root.handoff_async("agent:child"))
                receipts.append(receipt := await agent.act_async("web.search", len(receipts)))
                await agent.finish_async(receipt, 1)

        async def load():
            await asyncio.gather(*(work(number < 3) for number in range(40)))

        running = pool.submit(asyncio.run, load())
        try:
            for kills_left in (2, 1, 0):
                target = len(receipts) + 150
                wait_for(lambda target=target: len(receipts) > target or running.done())
                if kills_left:
                    recorder.stop(signal.SIGKILL)
                    recorder.start()
        finally:
            stopping.set()
        running.result()
        log, promised = recorder.log, sorted((one.index, one.action_id) for one in receipts)
        assert [(action.index, action.action_id) for action in log.actions()] == promised
        outcomes = log.records(kind="outcome")
        assert sorted((one.action_index, one.action_id) for one in outcomes) == promised
        handoffs = sorted(one.handoff_id for one in log.records(kind="handoff"))
        assert handoffs == sorted(child.id for child in children)
        assert recorder.stop() == 0 and not (folder / "s").exists()
        report = actum.verify(log.path)
        assert report.ok and report.checkpoint.records_after == 0


@pytest.mark.parametrize("form", ["arrow", "lines"])
def test_an_upload_cut_by_kill_9_is_written_once(own, tmp_path, form):
    count, digest = 400_000, "sha256:" + "0" * 64
    admin, start = own.start().connect("admin"), own.log.size
    with ThreadPoolExecutor() as pool:
        if form == "arrow":
            columns = {"tool": "t", "args_hash": digest}
            table = pyarrow.table({name: pyarrow.repeat(columns[name], count) for name in columns})
            upload = pool.submit(admin.append, table)
        else:
            (tmp_path / "rows").write_bytes(b'{"tool":"t","args":1}\n' * count)
            upload = pool.submit(admin.append_file, tmp_path / "rows")
        wait_for(lambda: own.log.size > start or upload.done())
        own.stop(signal.SIGKILL)
        own.start()
        appended = upload.result()
    assert appended.actions["unattributed"] + appended.skipped == count
    assert actum.verify(own.log.path).actions["unattributed"] == count


def test_a_full_queue_answers_429_and_a_stop_answers_those_in_it(own, patient):
    own.start("--queue-max", 1)
    agent = own.connect("admin").grant("user:a", "agent:a", "search:*")
    token, receipt = own.token("admin"), agent.act("web.search")
    body = json.dumps({"requests": [{"op": "resume", "name": "agent:a"}]})
    # Another writer holds the credentials, so the hand-off stays in the queue.
    with ThreadPoolExecutor() as pool:
        with own.credentials.transaction():
            waiting = pool.submit(agent.handoff, "agent:b", parent_action=receipt.action_id)
            wait_for(lambda: b"queued_requests 1" in own.http("GET", "/metrics", token=token).data)
            refused = own.http("POST", "/v1/batch", body, token)
            assert (refused.status, refused.headers["Retry-After"]) == (429, "1")
            with pytest.raises(actum.StorageError, match="too many requests"):
                own.connect(token=token, timeout=0.9).grant("user:a", "agent:c", "search:*")
            own.process.send_signal(signal.SIGTERM)
            time.sleep(0.3)
        assert own.log.agent(waiting.result().id).name == "agent:b"
    assert own.process.wait(60) == 0


def test_without_its_recorder_no_tool_runs_and_the_mode_is_the_recorders(own, patient):
    own.log.grant("user:a", "agent:a", "search:*")
    agent, ran = own.start("--observe").connect("agent", "agent:a", timeout=2).agent(), []
    pay = agent.tool("ledger.pay")(lambda: ran.append(1))
    pay()
    assert [action.verdict for action in own.log.actions()] == ["unauthorized"]
    own.stop()
    with pytest.raises(actum.StorageError, match="unavailable"):
        pay()
    own.start()
    with pytest.raises(actum.Denied):
        pay()
    assert ran == [1]


def test_tls_is_served_and_checked(own, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    certificate = authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem
    certificate.write_to_path(tmp_path / "cert.pem")
    assert own.start("--tls-cert", tmp_path / "cert.pem").url.startswith("https://127.0.0.1:")
    agent = own.connect("admin", ca=tmp_path / "ca.pem").grant("user:a", "agent:a", "search:*")
    assert agent.act("web.search").verdict == "authorized"
    with pytest.raises(actum.StorageError, match="certificate verify failed"):
        own.connect("admin")


def test_a_witness_cosigns_in_the_background(own, tmp_path):
    key, trust = Key("witness"), tmp_path / "trust"
    with serving(cosigning(key)) as url:
        trust.write_text(f"witness w {key.vkey} {url}\nquorum w\n")
        own.start("--trust", trust, "--anchor-every", 0.1, "--public-tiles")
        wait_for(lambda: list(own.log.records(kind="anchor")))
        assert "\u2014 witness " in own.http("GET", "/checkpoint").data.decode()
        assert own.http("GET", "/tile/entries/000.p/2").status == 200
        assert own.stop() == 0


def test_plain_http_beyond_loopback_is_refused(log, cli, monkeypatch):
    monkeypatch.setattr("socket.create_server", lambda *_, **__: pytest.fail("it listened"))
    result = cli("serve", log.path, "--host", "0.0.0.0")
    assert result.exit_code == 2 and "--insecure" in result.stderr


def test_a_file_in_the_sockets_place_is_kept(log, cli, tmp_path):
    (tmp_path / "s").write_text("mine")
    assert cli("serve", log.path, "--socket", tmp_path / "s").exit_code == 5
    assert (tmp_path / "s").read_text() == "mine"


def test_a_missing_extra_names_its_install_command(log, cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    monkeypatch.delitem(sys.modules, "actum._recorder.listen", raising=False)
    monkeypatch.delattr("actum._recorder.listen", raising=False)
    result = cli("serve", log.path)
    assert result.exit_code == 2 and 'pip install ".[server]"' in result.stderr
