import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import actum
from actum import retention
from actum.operations import backup, status
from engine.forge import Forge, action, grant, policy


def verify(copy, **options):
    return actum.verify(copy, checkpoint=copy / "checkpoint", **options)


def test_only_changed_segments_are_copied(tmp_path):
    with actum.Log.create(tmp_path / "log", origin="a.example/b", segment_bytes=1000) as log:
        for _ in range(30):
            log.append([{"tool": "t", "args": {}}])
        first = backup(log.path, tmp_path / "copy")
        assert first.segments_copied == first.segments > 3
        assert backup(log.path, tmp_path / "copy").bytes_copied == 0
        log.append([{"tool": "t", "args": {}}])
        assert backup(log.path, tmp_path / "copy").segments_copied == 1
        report = verify(tmp_path / "copy")
        assert (report.ok, report.records, report.checkpoint.size) == (True, 32, 32)


def test_each_backup_of_a_busy_log_holds_all_that_was_acknowledged_before_it(log, agent, tmp_path):
    stop, acted, acknowledged, sizes = threading.Event(), threading.Event(), [], []

    def keep_busy():
        with actum.Log.open(log.path, segment_bytes=4000) as own:
            while not stop.is_set():
                acknowledged.append(own.agent(agent.id).act("ledger.read").action_id)
                acted.set()

    with ThreadPoolExecutor(2) as pool:
        writers = [pool.submit(keep_busy) for _ in range(2)]
        try:
            while len(sizes) < 6 or len(acknowledged) < 60:
                acted.clear()
                assert acted.wait(60)
                before = set(acknowledged.copy())
                done = backup(log.path, tmp_path / "copy")
                report = verify(tmp_path / "copy", every_seal=True)
                assert (report.ok, report.findings, report.records) == (True, [], done.records)
                with actum.Log.open(tmp_path / "copy", read_only=True) as copy:
                    assert before <= {logged.action_id for logged in copy.actions()}
                sizes.append(done.records)
        finally:
            stop.set()
    assert [writer.exception() for writer in writers] == [None, None]
    assert sizes == sorted(sizes)
    assert sizes[0] < sizes[-1]
    assert done.segments > 1


def test_a_disposal_reaches_the_copy(home, tmp_path):
    forge, copy = Forge(), tmp_path / "copy"
    forge.add(policy(), grant(), action(action_id="due-to-go"), action(action_id="under-hold"))
    forge.install_key(home)

    def stored():
        return b"".join(path.read_bytes() for path in copy.rglob("*") if path.is_file())

    with actum.Log.open(forge.save(tmp_path / "log")) as log:
        backup(log.path, copy)
        earlier = (copy / "checkpoint").read_text()
        assert b"due-to-go" in stored()
        retention.publish(log, [{"preset": "eu-ai-act"}])
        retention.place_hold(log, "Doe v. Acme", ranges=[range(4, 5)])
        assert retention.apply(log, confirm_clock=True).dropped == 1
        backup(log.path, copy)
    assert b"due-to-go" not in stored()
    assert b"under-hold" in stored()
    for report in (verify(copy), actum.verify(copy, checkpoint=earlier)):
        assert (report.ok, report.findings) == (True, [])
        assert (report.actions["disposed"], report.actions["authorized"]) == (1, 1)


def test_a_backup_needs_no_key(log, agent, tmp_path, monkeypatch):
    agent.act("ledger.read")
    monkeypatch.setenv("ACTUM_HOME", str(tmp_path / "elsewhere"))
    assert backup(log.path, tmp_path / "copy").unsigned
    report = verify(tmp_path / "copy", key=log.verifier_key)
    assert (report.ok, report.records) == (True, log.size)


def test_a_writer_refuses_a_backup_even_without_a_pin(log, home, tmp_path, cli):
    assert cli("backup", log.path, tmp_path / "copy").exit_code == 0
    log.close()
    next(home.rglob("checkpoint")).unlink()
    with pytest.raises(actum.Damaged, match=r"is a backup.*actum succeed"):
        actum.Log.open(tmp_path / "copy")
    shown = json.loads(cli("status", tmp_path / "copy", "--json").stdout)
    assert (shown["backup"], shown["size"], shown["pin"]) == (True, 2, None)
    assert "backup" in shown["refusal"]


def test_another_log_or_history_is_never_overwritten(log, home, tmp_path):
    copy = tmp_path / "copy"
    log.checkpoint()
    fork = shutil.copytree(log.path, tmp_path / "fork")
    log.grant("p", "a", "x:y")
    backup(log.path, copy)
    log.close()
    for name in ("checkpoint", "folder"):
        next(home.rglob(name)).unlink()
    with pytest.raises(actum.Damaged, match="this copy of the log lags"):
        backup(fork, copy)
    with actum.Log.open(fork) as forked:
        forked.grant("p", "b", "x:y")
    actum.Log.create(tmp_path / "other", origin=log.origin).close()
    with pytest.raises(actum.Damaged, match="another history"):
        backup(fork, copy)
    with pytest.raises(actum.InvalidInput, match="another log"):
        backup(tmp_path / "other", copy)
    with pytest.raises(actum.InvalidInput, match="no backup"):
        backup(log.path, fork)
    assert verify(copy).ok


def test_erasures_reach_the_copy(log, tmp_path):
    payloads, copied = log.path / "payloads/ab", tmp_path / "copy/payloads/ab"
    payloads.mkdir(parents=True)
    (payloads / "deleted").write_text("secret")
    (payloads / "blanked").write_text("secret")
    backup(log.path, tmp_path / "copy")
    assert (copied / "deleted").read_text() == "secret"
    (payloads / "deleted").unlink()
    (payloads / "blanked").write_text("------")
    backup(log.path, tmp_path / "copy")
    assert {path.name: path.read_text() for path in copied.iterdir()} == {"blanked": "------"}


def test_status_shows_a_live_log(log, cli):
    log.checkpoint()
    found = status(log.path)
    assert (found.size, found.segments, found.keys) == (2, 1, [log.verifier_key])
    assert (found.pin.size, found.refusal) == (2, None)
    assert found.bytes == next(log.path.glob("segments/*.seg")).stat().st_size
    assert found.checkpoint_age_seconds is not None
    assert log.verifier_key in cli("status", log.path).stdout
