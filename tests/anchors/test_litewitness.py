import hashlib
import os
import socket
import subprocess
import tempfile
from contextlib import ExitStack
from datetime import UTC, datetime

import pytest

import actum
from actum import keys
from actum.anchors import anchor, check_log_anchors
from anchors.parties import Key, grow, need, run
from steady import reserved_port, wait_for

WITNESS = Key("witness.example")


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def witnessed(log, trust, tmp_path):
    """A trust file whose quorum is one real litewitness, which knows `log`."""
    need("litewitness", "witnessctl", "ssh-agent", "ssh-add")
    pem = pytest.importorskip("cryptography.hazmat.primitives.serialization")
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    private = Ed25519PrivateKey.from_private_bytes(WITNESS.seed).private_bytes(
        pem.Encoding.PEM, pem.PrivateFormat.OpenSSH, pem.NoEncryption()
    )
    with ExitStack() as stack:

        def start(*args):
            process = stack.enter_context(subprocess.Popen(args, stdout=subprocess.DEVNULL))
            stack.callback(process.terminate)

        # A socket's path must be short.
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        agent, db = f"{folder}/agent", ["-db", str(tmp_path / "db")]
        start("ssh-agent", "-D", "-a", agent)
        run("witnessctl", "add-log", *db, "-origin", log.origin)
        run("witnessctl", "add-key", *db, "-origin", log.origin, "-key", log.verifier_key)
        wait_for(lambda: os.path.exists(agent))
        run("ssh-add", "-", input=private, env=os.environ | {"SSH_AUTH_SOCK": agent})
        port = reserved_port()
        key = ["-ssh-agent", agent, "-key", hashlib.sha256(WITNESS.public).hexdigest()]
        start("litewitness", *db, *key, "-name", WITNESS.name, "-listen", f"127.0.0.1:{port}")
        wait_for(lambda: listens(port))
        yield trust(f"witness lite {WITNESS.vkey} http://127.0.0.1:{port}", "quorum lite")


def test_it_cosigns_growth_and_refuses_a_rollback_and_a_fork(log, twin, witnessed, cli, tmp_path):
    started = datetime.now(UTC)
    for count in (1, 300, 5):
        grow(log, count)
        size = log.size
        result = cli("anchor", log.path, "--trust", witnessed)
        assert (result.exit_code, "Cosigned by lite." in result.stdout) == (0, True), result.output
    found = check_log_anchors(log, witnessed)
    assert (found.findings, found.witnessed) == ([], size)
    assert found.bounds(size - 1).not_before <= datetime.now(UTC)
    assert found.bounds(size - 1).not_after >= started

    for count, words in [(1, "a rollback or a fork"), (size - 3, "other records"), (9, "a fork")]:
        grow(twin, count, tool="other")
        refused = anchor(twin, witnessed)
        assert (refused.ok, refused.index, refused.failures[0].fork) == (False, None, True)
        assert words in refused.failures[0].message
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ACTUM_HOME", str(tmp_path / "twin-home"))
        assert cli("anchor", twin.path, "--trust", witnessed).exit_code == 1

    # After a round that missed its quorum, the witness is shown the same size again.
    grow(log)
    stricter = tmp_path / "stricter"
    both = f"witness absent {Key('absent').vkey}\ngroup both all lite absent\nquorum both"
    stricter.write_text(witnessed.read_text().replace("quorum lite", both))
    missed = anchor(log, stricter)
    assert (missed.ok, missed.cosigned_by, missed.index) == (False, ("lite",), None)
    assert anchor(log, witnessed).ok


def test_it_follows_a_rotation_once_it_is_told(log, twin, witnessed, tmp_path):
    assert anchor(log, witnessed).ok
    later = keys.rotate(log)
    [failure] = anchor(log, witnessed).failures
    assert later in failure.message and not failure.fork
    named = ["-db", tmp_path / "db", "-origin", log.origin, "-key"]
    run("witnessctl", "add-key", *named, later)
    run("witnessctl", "del-key", *named, log.verifier_key)
    grow(twin, 9)
    assert "does not know" in anchor(twin, witnessed).failures[0].message
    assert anchor(log, witnessed).ok
    report = actum.verify(log.path, key=log.verifier_key, trust=witnessed)
    assert (report.findings, report.anchors.witnessed) == ([], log.size - 1)
