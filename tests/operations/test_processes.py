"""Real processes on one log: killed, forked, interrupted, and short of room."""

import asyncio
import itertools
import json
import multiprocessing
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import actum

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
FORK = multiprocessing.get_context("fork")
PATIENCE_SECONDS = 60


def start(job, *args):
    process = FORK.Process(target=job, args=args, daemon=True)
    process.start()
    return process


def exit_codes(*processes):
    for process in processes:
        process.join(PATIENCE_SECONDS)
    codes = [process.exitcode for process in processes]
    for process in processes:
        process.kill()
    return codes


def logged_ids(path):
    report = actum.verify(path, every_seal=True)
    assert report.ok, report.findings
    with actum.Log.open(path, read_only=True) as log:
        ids = [action.action_id for action in log.actions()]
    assert len(ids) == len(set(ids))
    return set(ids)


@pytest.mark.parametrize(("stop", "rounds"), [(signal.SIGKILL, 200), (signal.SIGINT, 10)])
def test_no_acknowledged_action_is_lost_to_a_signal(log, agent, stop, rounds):
    def write(pipe):
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with actum.Log.open(log.path, segment_bytes=20_000) as own:
            actor = own.agent(agent.id)
            while True:
                os.write(pipe, f"{actor.act('ledger.read').action_id}\n".encode())

    log.close()
    chance, acknowledged = random.Random(3), set()
    for _ in range(rounds):
        reading, writing = os.pipe()
        writer = start(write, writing)
        os.close(writing)
        with open(reading) as lines:
            acknowledged.add(lines.readline().strip())
            time.sleep(chance.random() / 200)
            os.kill(writer.pid, stop)
            assert exit_codes(writer) == [-stop if stop == signal.SIGKILL else 1]
            acknowledged.update(lines.read().split())
    assert len(acknowledged) >= rounds
    assert acknowledged <= logged_ids(log.path)


def test_a_revocation_binds_eight_busy_processes_and_raises_no_alarm(log, agent):
    busy, done = FORK.Barrier(8 * 3 + 2, timeout=PATIENCE_SECONDS), FORK.Event()

    def act_until_denied(actor):
        actor.act("ledger.read")
        busy.wait()
        with pytest.raises(actum.Denied, match="revoked"):
            while True:
                actor.act("ledger.read")

    def write():
        with actum.Log.open(log.path, segment_bytes=20_000) as own, ThreadPoolExecutor(3) as pool:
            list(pool.map(act_until_denied, [own.agent(agent.id)] * 3))

    def audit():
        busy.wait()
        assert actum.verify(log.path).ok
        while not done.is_set():
            assert actum.verify(log.path).ok

    def revoke():
        busy.wait()
        time.sleep(0.5)
        log.revoke(agent.id)

    auditor = start(audit)
    codes = exit_codes(start(revoke), *(start(write) for _ in range(8)))
    done.set()
    assert codes + exit_codes(auditor) == [0] * 10
    [revocation] = log.records(kind="revocation")
    assert max(action.index for action in log.actions(verdict="authorized")) < revocation.index
    assert len(logged_ids(log.path)) > 48
    assert len(list(log.actions(verdict="denied"))) == 24


def test_a_handle_works_in_children_forked_from_a_busy_parent(log, agent):
    stop = threading.Event()

    def keep_busy():
        while not stop.is_set():
            agent.act("web.search")

    def child():
        agent.act("ledger.read")
        asyncio.run(agent.act_async("ledger.read"))
        log.close()

    with ThreadPoolExecutor(3) as pool:
        threads = [pool.submit(keep_busy) for _ in range(3)]
        try:
            codes = exit_codes(*(start(child) for _ in range(10)))
        finally:
            stop.set()
    assert (codes, [thread.exception() for thread in threads]) == ([0] * 10, [None] * 3)
    assert len(list(log.actions(tool="ledger.read"))) == 20 < len(logged_ids(log.path))


def test_a_cancelled_call_is_recorded_as_cancelled(log, agent):
    @agent.tool("ledger.read")
    async def wait():
        await asyncio.Event().wait()

    async def cancel_at_each_stage():
        for turns in range(1, 13):
            task = asyncio.create_task(wait())
            for _ in range(turns):
                await asyncio.sleep(0)
                # Holding the loop up lets a commit end, so each turn brings the call one stage on.
                time.sleep(0.01)
            task.cancel()
            await asyncio.wait([task])
            # Two more calls, since a follow-up goes with the batch after the cancelled call's.
            for _ in range(2):
                await agent.act_async("web.search")

    asyncio.run(cancel_at_each_stage())
    assert [outcome.status for outcome in log.records(kind="outcome")] == ["cancelled"] * 12
    assert len(logged_ids(log.path)) == 36


@pytest.fixture
def fill(tmp_path):
    """Puts tmp_path/small on a tiny disk, or else caps file sizes. Filling returns the undo."""
    small = tmp_path / "small"
    small.mkdir()
    command = ["mount", "-t", "tmpfs", "-o", "size=256k", "tmpfs", small]
    mounted = subprocess.run(command, capture_output=True).returncode == 0
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill():
        if not mounted:
            resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
            return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        with pytest.raises(OSError, match="No space"):
            (small / "filler").write_bytes(bytes(1 << 20))
        return (small / "filler").unlink

    yield fill
    if mounted:
        subprocess.run(["umount", "--lazy", small], check=True)


@pytest.mark.filterwarnings("ignore:the outcome of")
def test_a_full_disk_raises_before_the_tool_runs_and_writing_resumes(tmp_path, fill):
    with actum.Log.create(tmp_path / "small/log", origin="example.com/full") as log:
        log.publish_policy("1", tools={"pay": "a:b"})
        runs = []
        pay = log.grant("p", "a", "a:b").tool("pay")(lambda: runs.append(1))
        make_room = fill()
        try:
            with pytest.raises(actum.StorageError):
                for _ in range(5000):
                    pay()
        finally:
            make_room()
        runs_when_full = len(runs)
        pay()
    assert len(logged_ids(log.path)) == len(runs) == runs_when_full + 1


def test_a_clock_that_jumps_and_steps_back_does_not_stop_the_log(log, agent):
    library = next(Path("/usr/lib").glob("**/faketime/libfaketimeMT.so.1"), None)
    if library is None:
        pytest.skip("libfaketime is not installed")
    script = """
import actum, os, sys
with actum.Log.open(sys.argv[1]) as log:
    for os.environ["FAKETIME"] in ["+5y", "+0", "+1h", "+0"]:
        log.agent(sys.argv[2]).act("ledger.read")
"""
    faked = {"LD_PRELOAD": str(library), "FAKETIME": "+0", "FAKETIME_NO_CACHE": "1"}
    env = {**os.environ, **faked, "FAKETIME_DONT_FAKE_MONOTONIC": "1"}
    subprocess.run([sys.executable, "-c", script, log.path, agent.id], env=env, check=True)
    agent.act("ledger.read")
    assert (len(logged_ids(log.path)), len(list(log.records(kind="clock")))) == (5, 2)


def grow(log):
    """Makes a log large enough to have index files."""
    for batch in itertools.count():
        if any(log.path.glob("cache/*.run")):
            return
        log.append({"tool": "t", "args": {}, "action_id": f"{batch}-{n}"} for n in range(10_000))


@pytest.mark.parametrize("spoil", [Path.unlink, lambda path: path.write_bytes(b"?" * 9999)])
def test_spoiled_caches_are_rebuilt_even_under_a_live_handle(log, agent, spoil):
    first = agent.act("ledger.read", action_id="mine")
    grow(log)
    for path in list(log.path.glob("cache/*")):
        spoil(path)
    assert agent.act("ledger.read", action_id="mine") == first
    log.revoke(agent.id)
    log.close()
    for path in list(log.path.glob("cache/*")):
        spoil(path)
    with actum.Log.open(log.path) as again:
        assert again.explain("0-7").tool == "t"
        with pytest.raises(actum.Denied, match="revoked"):
            again.agent(agent.id).act("ledger.read")
    assert any(log.path.glob("cache/*.run"))
    assert actum.verify(log.path).ok


@pytest.mark.parametrize("caches", [True, False])
def test_a_read_only_copy_can_be_verified_shown_and_explained(log, agent, cli, caches):
    action_id = agent.act("ledger.read").action_id
    grow(log)
    log.close()
    for path in [] if caches else list(log.path.glob("cache/*")):
        path.unlink()
    commands = [["verify", "--key", log.verifier_key], ["show"], ["explain", action_id], ["status"]]

    def read():
        return [cli(name, ".", *rest, "--json") for name, *rest in commands]

    def as_a_stranger():
        os.environ["ACTUM_HOME"] = "/nonexistent"
        os.chdir(shutil.copytree(log.path, Path(folder, "copy")))
        expected = [result.stdout for result in read()[:3]]
        subprocess.run(["chmod", "-R", "a=rX", "."], check=True)
        if os.getuid() == 0:
            os.setuid(65534)
        results = read()
        assert [result.exit_code for result in results] == [0] * 4, results[-1].output
        assert [result.stdout for result in results[:3]] == expected
        assert cli("checkpoint", ".").exit_code != 0

    # The folders above tmp_path are closed to other users.
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        assert exit_codes(start(as_a_stranger)) == [0]


def test_a_killed_append_goes_on_where_it_stopped(tmp_path, cli):
    count, rows = 300_000, tmp_path / "rows.jsonl"
    rows.write_text(
        "".join(f'{{"tool":"t","args_hash":"sha256:{n:064x}"}}\n' for n in range(count))
    )
    # On a busy machine the kill may come too late, and a new log is tried.
    for attempt in range(5):
        with actum.Log.create(tmp_path / f"log-{attempt}", origin="example.com/agents") as log:
            [segment] = log.path.glob("segments/*.seg")
        appender = start(cli, "append", log.path, rows)
        while appender.is_alive() and segment.stat().st_size < 5_000_000:
            time.sleep(0.001)
        appender.kill()
        codes = exit_codes(appender)
        skipped = json.loads(cli("append", log.path, rows, "--json").stdout)["skipped"]
        if skipped < count:
            break
    assert codes == [-signal.SIGKILL] and 0 < skipped < count
    log = actum.Log.open(log.path, read_only=True)
    assert [int(action.args_hash[7:], 16) for action in log.actions()] == list(range(count))
    assert actum.verify(log.path).ok


def test_an_event_loop_that_was_used_before_a_fork_works_in_the_child(log, agent):
    with asyncio.Runner() as runner:
        loop = runner.get_loop()
        loop.run_until_complete(agent.act_async("web.search"))
        child = start(lambda: loop.run_until_complete(agent.act_async("ledger.read")))
        assert exit_codes(child) == [0]
    assert len(logged_ids(log.path)) == 2


OUTLIVE_MAIN = """
import asyncio, sys, threading, actum

agent = actum.Log.open(sys.argv[1]).agent(sys.argv[2])
asyncio.run(agent.act_async("web.search"))

def work():
    threading.main_thread().join()
    print(asyncio.run(agent.act_async("ledger.read")).action_id)

threading.Thread(target=work).start()
"""


def test_an_event_loop_that_outlives_the_main_thread_is_answered(log, agent):
    call = [sys.executable, "-c", OUTLIVE_MAIN, log.path, agent.id]
    printed = subprocess.check_output(call, text=True, timeout=PATIENCE_SECONDS)
    assert printed.strip() in logged_ids(log.path)
