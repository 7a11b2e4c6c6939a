import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import actum
from actum import archive
from actum.bulk import verify_all

distributed = pytest.importorskip("distributed")


@pytest.fixture
def cluster():
    """A real scheduler on loopback with two worker processes, which nothing restarts."""
    options = {"n_workers": 0, "host": "127.0.0.1", "scheduler_port": 0, "protocol": "tcp"}
    with (
        distributed.LocalCluster(**options, dashboard_address="127.0.0.1:0") as local,
        distributed.Client(local, set_as_default=False) as client,
    ):
        command = [sys.executable, "-m", "distributed.cli.dask_worker", local.scheduler_address]
        command += ["--no-nanny", "--nthreads=1", "--host=127.0.0.1", "--no-dashboard"]
        workers = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            client.wait_for_workers(2, timeout=120)
            yield client
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


def test_findings_equal_the_local_run_when_a_worker_is_killed_mid_run(cluster, history):
    path = history(rounds=30)
    [(address, pid), _] = cluster.run(os.getpid).items()
    # A stopped worker is still handed tasks, so it is sure to hold some when it dies.
    os.kill(pid, signal.SIGSTOP)
    with ThreadPoolExecutor(1) as thread:
        try:
            running = thread.submit(verify_all, [path], scheduler=cluster.scheduler.address)
            deadline = time.monotonic() + 60
            while not cluster.processing()[address]:
                assert time.monotonic() < deadline and not running.done()
                time.sleep(0.05)
        finally:
            os.kill(pid, signal.SIGKILL)
        report = running.result(timeout=120).reports[str(path)]
    assert report == actum.verify(path)
    assert [finding.code for finding in report.findings] == ["revoked"]


def test_an_export_made_on_the_cluster_verifies_there(cluster, history, tmp_path):
    path, out, address = history(rounds=4), tmp_path / "out", cluster.scheduler.address
    with actum.Log.open(path) as log:
        archive.export(log, out, scheduler=address)
    report = verify_all([out], scheduler=address).reports[str(out)]
    assert report == actum.verify(out)
    assert (report.intact, report.actions) == (True, actum.verify(path).actions)


def test_a_lost_scheduler_is_a_service_failure(history, cli, monkeypatch):
    monkeypatch.setattr("actum._base.cluster.CONNECT_SECONDS", 6)
    options = {"n_workers": 0, "host": "127.0.0.1", "scheduler_port": 0, "protocol": "tcp"}
    with ThreadPoolExecutor(1) as thread:
        with distributed.LocalCluster(**options, dashboard_address="127.0.0.1:0") as local:
            address = local.scheduler_address
            running = thread.submit(cli, "verify", history(rounds=2), "--scheduler", address)
            deadline = time.monotonic() + 60
            while not local.scheduler.tasks:
                assert time.monotonic() < deadline and not running.done()
                time.sleep(0.05)
        result = running.result(timeout=120)
    assert (result.exit_code, f"{address} was lost" in result.stderr) == (5, True)
