"""The steps that several recipes take."""

import json
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import actum

LONG_AGO, FAR_AHEAD = "2020-01-01T00:00:00Z", "9000-01-01T00:00:00Z"
PASSPHRASE = "for tests alone"
PAY = "payments:write"
TOOLS = {"search": "search:read", "pay": {"scope": PAY, "facts": {"amount": "number"}}}


def command(*words):
    """What an `actum` command prints."""
    line = [sys.executable, "-m", "actum", *map(str, words)]
    return subprocess.run(line, stdout=subprocess.PIPE, check=True, timeout=120).stdout


def credential(*words):
    return json.loads(command("credential", *words, "--json"))


def attempt(agent, tool, args, action_id):
    with suppress(actum.Denied):
        agent.act(tool, args, action_id=action_id)


def write_json(name, value):
    Path(name).write_text(json.dumps(value, indent=1) + "\n")


def describe(folder):
    """Notes beside a log its first key, its last checkpoint, and what `show` prints of it."""
    Path(f"{folder}.vkey").write_bytes(command("key", folder).splitlines(keepends=True)[0])
    Path(f"{folder}.checkpoint").write_bytes(Path(folder, "checkpoint").read_bytes())
    Path(f"{folder}.jsonl").write_bytes(command("show", folder, "--json"))
