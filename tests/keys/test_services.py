"""Keys in a real Vault, and in a stub of AWS KMS."""

import base64
import json
import os
import shutil
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

import actum
from actum import keys
from actum._base.http import Unanswered, post
from manual import Page, fences
from recorder.recorders import Recorder
from steady import reserved_port

ARN = "arn:aws:kms:us-east-1:111122223333:key/1234"


@pytest.fixture(scope="module")
def vault_url(tmp_path_factory):
    if not shutil.which("vault"):
        pytest.skip("vault is not installed")
    address = f"127.0.0.1:{reserved_port()}"
    options = ["-dev-root-token-id=root", "-dev-no-store-token", f"-dev-listen-address={address}"]
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path_factory.mktemp("vault"))}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(["vault", "server", "-dev", *options], env=env, **quiet) as server:
        try:
            for _ in range(600):
                try:
                    ask(f"http://{address}", "sys/mounts/transit", type="transit")
                    break
                except (Unanswered, AssertionError):
                    time.sleep(0.1)
            yield f"http://{address}"
        finally:
            server.kill()


def ask(url, path, **body):
    asked = json.dumps(body).encode()
    reply = post(f"{url}/v1/{path}", asked, "application/json", 30, {"X-Vault-Token": "root"})
    assert reply.status in (200, 204), reply
    return json.loads(reply.body or "{}")


@pytest.fixture
def vault(vault_url, monkeypatch, tmp_path):
    monkeypatch.setenv("VAULT_ADDR", vault_url)
    monkeypatch.setenv("VAULT_TOKEN", "root")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    return lambda path, **body: ask(vault_url, path, **body)


def test_a_recorder_signs_in_vault_with_the_least_rights_through_a_rotation(
    vault, cli, home, monkeypatch, tmp_path, patient
):
    [policy] = [text for _, language, text in fences("docs/reference/keys.md") if language == "hcl"]
    vault("sys/policies/acl/recorder", policy=policy)

    def renew():
        token = vault("auth/token/create", policies=["recorder"])["auth"]["client_token"]
        (tmp_path / ".vault-token").write_text(token)
        return token

    token = renew()
    with Page("docs/reference/keys.md") as page:
        shell = page.shell

        def with_least_rights(line):
            if line.startswith("actum init"):
                del os.environ["VAULT_TOKEN"]
            return shell(line)

        for heading in ("Signing beside the log", "Signing away from the host", "Hardware tokens"):
            page.leave(heading)
        page.shell = with_least_rights
        page.run()
        [url] = page.swaps.values()
        with actum.connect(url, timeout=1.5) as log:
            log.publish_policy("policy_1", {"web.search": "search:read"})
            agent = log.grant("user:a", "agent:a", "search:*")
            vault("transit/keys/audit/rotate")
            agent.act("web.search")
            vault("auth/token/revoke", token=token)
            with pytest.raises(actum.StorageError, match="403"):
                agent.act("web.search")
        renew()
        assert cli("keys", "rotate", "audit", "--to", "vault:transit/audit").exit_code == 0
        with actum.Log.open("audit", read_only=True) as local:
            both = local.verifier_keys
        with actum.connect(url, agent.token, key=both) as log:
            assert log.agent().act("web.search").proof.verify(both[1])
    report = actum.verify("audit")
    assert report.ok and report.actions["authorized"] == 2
    assert not list(home.rglob("*.pem"))


def test_what_vault_cannot_give_is_named(vault, monkeypatch):
    vault("transit/keys/cipher")
    keys.new_key("vault:transit/taken")
    for call, uri, cause in (
        (keys.load_key, "vault:transit/cipher", "needs a plain ed25519 key"),
        (keys.load_key, "vault:transit/absent", "no such key"),
        (keys.load_key, "vault:taken", "MOUNT/NAME"),
        (keys.new_key, "vault:transit/taken", "already"),
    ):
        with pytest.raises(actum.InvalidInput, match=cause):
            call(uri)
    monkeypatch.delenv("VAULT_TOKEN")
    with pytest.raises(actum.InvalidInput, match="VAULT_TOKEN"):
        keys.load_key("vault:transit/taken")
    monkeypatch.delenv("VAULT_ADDR")
    with pytest.raises(actum.InvalidInput, match="VAULT_ADDR"):
        keys.load_key("vault:transit/taken")


class Kms(BaseHTTPRequestHandler):
    """The two calls that Actum makes, as the API reference of KMS describes them."""

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        key, status = self.server.key, 200
        if asked["KeyId"] not in (ARN, "alias/audit"):
            status, reply = 400, {"__type": "NotFoundException", "message": "no such key"}
        elif self.headers["X-Amz-Target"] == "TrentService.GetPublicKey":
            form = serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
            public = base64.b64encode(key.public_key().public_bytes(*form)).decode()
            reply = {"KeyId": ARN, "KeySpec": self.server.spec, "PublicKey": public}
        elif (asked["SigningAlgorithm"], asked["MessageType"]) != ("ED25519_SHA_512", "RAW"):
            status, reply = 400, {"__type": "ValidationException"}
        elif self.server.denies:
            status, reply = 400, {"__type": "AccessDeniedException", "message": "denied"}
        else:
            signature = key.sign(base64.b64decode(asked["Message"]))
            reply = {"Signature": base64.b64encode(signature).decode()}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def kms(monkeypatch):
    pytest.importorskip("boto3")
    with ThreadingHTTPServer(("127.0.0.1", 0), Kms) as stub:
        stub.key, stub.spec, stub.denies = (
            Ed25519PrivateKey.generate(),
            "ECC_NIST_EDWARDS25519",
            False,
        )
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        for name, value in {
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_ENDPOINT_URL_KMS": f"http://127.0.0.1:{stub.server_port}",
            "no_proxy": "127.0.0.1",
        }.items():
            monkeypatch.setenv(name, value)
        threading.Thread(target=stub.serve_forever, args=(0.01,), daemon=True).start()
        yield stub
        stub.shutdown()


def test_a_recorder_signs_in_kms(kms, home, tmp_path, monkeypatch, patient):
    monkeypatch.setenv("ACTUM_SIGNER", "awskms:alias/audit")
    with Recorder(tmp_path / "log").start() as recorder:
        token = recorder.connect("admin").grant("user:a", "agent:a", "search:*").token
        recorder.connect(token=token).agent().act("web.search")
        agent = recorder.connect(token=token, timeout=0.5).agent()
        kms.denies = True
        with pytest.raises(actum.StorageError, match="kms:Sign"):
            agent.act("web.search")
        recorder.stop(9)
        kms.denies = False
    assert actum.verify(tmp_path / "log").actions["authorized"] == 1
    assert not list(home.rglob("*.pem"))


def test_what_kms_cannot_give_is_named(kms):
    with pytest.raises(actum.NotFound, match="no such key"):
        keys.load_key("awskms:alias/absent")
    with pytest.raises(actum.InvalidInput, match="4096"):
        keys.load_key(f"awskms:{ARN}").sign(bytes(4097))
    kms.spec = "RSA_2048"
    with pytest.raises(actum.InvalidInput, match="ECC_NIST_EDWARDS25519"):
        keys.load_key("awskms:alias/audit")
