import json
import shutil
import socket
import subprocess
import time
import uuid

import pytest

import actum
from steady import reserved_port

START_SECONDS = 120


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    """A real S3 server on loopback, and the settings that lead boto3 to it alone."""
    boto3 = pytest.importorskip("boto3")
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS is not installed")
    folder = tmp_path_factory.mktemp("weed")
    keys = {"accessKey": "test", "secretKey": "test-secret"}
    identity = {"name": "test", "credentials": [keys], "actions": ["Admin", "Read", "Write"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    parts = ["master", "volume", "filer", "s3"]
    names = [f"{part}.port{suffix}" for part in parts for suffix in ("", ".grpc")]
    ports = {name: reserved_port() for name in names}
    command = ["weed", "server", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", f"-dir={folder}", "-s3"]
    command += ["-master.telemetry=false", "-s3.port.iceberg=0", f"-s3.config={folder}/s3.json"]
    command += ["-volume.max=500", "-master.volumeSizeLimitMB=64"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    settings = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
        "AWS_ACCESS_KEY_ID": keys["accessKey"],
        "AWS_SECRET_ACCESS_KEY": keys["secretKey"],
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    with (
        (folder / "weed.log").open("w") as output,
        subprocess.Popen(command, cwd=folder, stdout=output, stderr=output) as server,
        pytest.MonkeyPatch.context() as patch,
    ):
        try:
            for name, value in settings.items():
                patch.setenv(name, value)
            wait_for(ports["s3.port"], server, folder / "weed.log")
            yield boto3.Session().client("s3")
        finally:
            server.kill()


def wait_for(port, server, log_file):
    deadline = time.monotonic() + START_SECONDS
    while time.monotonic() < deadline and server.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.2)
    pytest.fail(f"the S3 server did not start:\n{log_file.read_text()[-2000:]}")


@pytest.fixture
def new_bucket(s3_server):
    def make(**options):
        name = f"b{uuid.uuid4().hex}"
        s3_server.create_bucket(Bucket=name, **options)
        return name

    return make


@pytest.fixture
def history(tmp_path):
    """Makes a closed log of many segments. A revocation lies far from the action that breaks it."""

    def make(name="audit", rounds=12, rows=50):
        with actum.Log.create(
            tmp_path / name, origin=f"example.com/{name}", segment_bytes=2000
        ) as log:
            log.publish_policy("p1", tools={"read": "files:read"})
            kept = log.grant("user:a", "agent:kept", "files:*")
            ended = log.grant("user:b", "agent:boss", "files:*")
            child = ended.handoff("agent:child")
            for number in range(rounds):
                row = {"tool": "read", "delegation_chain": kept.chain}
                log.append([{**row, "args": [number, each]} for each in range(rows)])
                if number == 1:
                    log.revoke(ended.id)
            log.append([{"tool": "read", "args": {}, "delegation_chain": child.chain}])
        return log.path

    return make
