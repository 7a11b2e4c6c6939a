"""A log whose key is outside the engine."""

import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import actum
from keys.parties import ALICE, ORIGIN, PLANNER, Outside, found, run_python


@pytest.fixture
def signer():
    return Outside()


@pytest.fixture
def log(tmp_path, signer):
    with actum.Log.create(tmp_path / "log", origin=ORIGIN, signer=signer) as opened:
        opened.publish_policy("p", {"t": "a:b"})
        yield opened


@pytest.fixture
def agent(log):
    return log.grant(ALICE, PLANNER, "a:b")


def test_the_host_keeps_no_private_key(log, agent, signer, home):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: agent.act("t", n), range(20)))
    assert (log.verifier_key, list(home.rglob("*.pem"))) == (signer.vkey(ORIGIN), [])
    assert actum.verify(log.path, every_seal=True).actions["authorized"] == 20
    for wrong in (None, Outside()):
        with pytest.raises(actum.NotFound, match="needs its private key"):
            actum.Log.open(log.path, signer=wrong)
    actum.Log.create(log.path, origin=ORIGIN, signer=signer, exist_ok=True).close()
    for origin, exist_ok in ((ORIGIN, False), ("other", True)):
        with pytest.raises(actum.InvalidInput, match=r"already a log|has the origin"):
            actum.Log.create(log.path, origin=origin, signer=signer, exist_ok=exist_ok)


@pytest.mark.parametrize(
    "fault",
    [lambda _: 1 / 0, lambda _: bytes(64), lambda _: b"short", lambda _: None, Outside().sign],
)
def test_a_failed_or_wrong_signature_is_never_sealed(log, agent, signer, fault):
    pinned, size = log.checkpoint(), log.size
    signer.fault = fault
    for write in (lambda: agent.act("t"), log.checkpoint):
        with pytest.raises(actum.StorageError, match="the signer failed"):
            write()
    assert (log.size, (log.path / "checkpoint").read_text()) == (size, pinned)
    with pytest.raises(actum.StorageError, match="the signer failed"):
        log.append([{"tool": "t", "args": 1}] * 9000)
    signer.fault = None
    agent.act("t")
    report = actum.verify(log.path, every_seal=True)
    assert (found(report), sum(report.actions.values())) == ([], 1)


def test_what_is_no_signer_of_this_log_is_refused(tmp_path):
    actum.Log.create(tmp_path / "log", origin=ORIGIN).close()
    short = Outside()
    short.public_key = lambda: b"short"
    for signer, words in (("key.pem", "load_key"), (short, "32 bytes"), (Outside(), "never")):
        with pytest.raises(actum.InvalidInput, match=words):
            actum.Log.open(tmp_path / "log", signer=signer)


def test_a_signer_that_uses_the_log_gets_an_error(log, agent, signer):
    log.checkpoint()
    signer.fault = lambda _: log.size
    with pytest.raises(actum.StorageError, match="may not use a log"):
        agent.act("t")
    signer.fault = None


def test_the_timer_signs_checkpoints_from_its_own_thread(log, agent, signer):
    called = threading.Event()

    def watch(message):
        if threading.current_thread() is not threading.main_thread():
            called.set()
        return signer.key.sign(message).signature

    log.checkpoint()
    signer.fault = watch
    size = agent.act("t").index + 1
    assert called.wait(60)
    assert log.size == size
    assert actum.verify(log.path).checkpoint.size == size


def test_neither_dropping_nor_exiting_waits_for_a_signer_for_ever(tmp_path):
    code = """
        import gc, sys, threading, time
        sys.path.insert(0, sys.argv[2])
        import actum
        from keys.parties import Outside

        signer, entered, row = Outside(), threading.Event(), {"tool": "t", "args": 1}

        def slow(message):
            if threading.current_thread() is not threading.main_thread():
                entered.set()
                time.sleep(0.2)
                gc.collect()
            return signer.key.sign(message).signature

        def busy():
            log = actum.Log.create(sys.argv[1], origin="o", signer=signer, exist_ok=True)
            entered.clear()
            log.append([row])
            return log

        signer.fault = slow
        gc.disable()
        log = busy()
        entered.wait()
        del log
        cycle = [busy()]
        cycle.append(cycle)
        del cycle
        entered.wait()
        log = busy()
        entered.wait()
        log.append([row])
    """
    run_python(code, tmp_path / "log", Path(__file__).parents[1])
    report = actum.verify(tmp_path / "log")
    assert (report.ok, report.records, report.checkpoint.size) == (True, 5, 5)
