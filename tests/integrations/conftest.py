import io
import json
import os
import shutil
import signal
import sys
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import pytest

import actum
from actum._gates.hook import run
from actum.fleet import connect
from recorder.recorders import Recorder
from steady import reserved_port

# No framework may send traces or anything else off the machine.
os.environ.update(
    LANGSMITH_TRACING="false",
    LANGCHAIN_TRACING_V2="false",
    OPENAI_AGENTS_DISABLE_TRACING="1",
    OTEL_TRACES_EXPORTER="none",
)

SCOPE = "payments:read,search:*,files:read"
TOOLS = {
    "read": "payments:read",
    "fail": "payments:read",
    "pay": "payments:write",
    "search": "search:read",
    "delegate": "search:read",
}


@dataclass
class Site:
    """An agent as an adapter gets it, and its log as the host sees it."""

    log: actum.Log
    agent: actum.Agent
    source: str
    cut_off: object = None
    env: dict = field(default_factory=dict)

    def story(self):
        """Each action's agent, tool and verdict, and the status of each outcome that it has."""
        outcomes = list(self.log.records(kind="outcome"))
        return [
            (
                it.agent,
                it.tool,
                it.verdict,
                *(o.status for o in outcomes if o.action_index == it.index),
            )
            for it in self.log.actions()
        ]

    def handoffs(self):
        return list(self.log.records(kind="handoff"))

    def command(self, name, *words):
        return [sys.executable, "-m", "actum", name, self.source, "--grant", self.agent.id, *words]


@pytest.fixture
def folder(tmp_path):
    """The agent may call every tool but `pay`."""
    with actum.Log.create(tmp_path / "audit", origin="example.com/agents") as log:
        log.publish_policy("policy_1", tools=TOOLS)
        grant = log.grant("user:a@example.com", "agent:main", SCOPE)
        with actum.Log.open(log.path) as own:
            yield Site(log, own.agent(grant.id), str(log.path), own.close)


class Recent:
    """A log that several tests share, read from where this test began."""

    def __init__(self, log):
        self._log = log
        self.actions = partial(log.actions, start=log.size)
        self.records = partial(log.records, start=log.size)

    def __getattr__(self, name):
        return getattr(self._log, name)


def start_recorder(tmp_path_factory):
    pytest.importorskip("uvicorn")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ACTUM_HOME", str(tmp_path_factory.mktemp("recorder_home")))
        return Recorder(tmp_path_factory.mktemp("recorder") / "audit").start()


@pytest.fixture(scope="session")
def adapters_recorder(tmp_path_factory):
    with start_recorder(tmp_path_factory) as started:
        yield started


@pytest.fixture
def connected(adapters_recorder):
    """As `folder`, through a recorder. The test's own ACTUM_HOME holds no key."""
    log, url = Recent(adapters_recorder.log), adapters_recorder.url
    log.publish_policy(f"tools_{log.size}", tools=TOOLS)
    grant = log.grant("user:a@example.com", "agent:main", SCOPE)
    token = adapters_recorder.token("agent", "agent:main")
    with connect(url, token, timeout=60) as connection:
        yield Site(log, connection.agent(grant.id), url, env={"ACTUM_TOKEN": token})


@pytest.fixture(scope="session")
def orphaned(tmp_path_factory):
    """An agent whose recorder has been killed."""
    with start_recorder(tmp_path_factory) as recorder:
        recorder.log.publish_policy("tools", tools=TOOLS)
        grant = recorder.log.grant("user:a@example.com", "agent:main", SCOPE)
        token = recorder.token("agent", "agent:main")
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("actum._engine.remote.transport.TRY_SECONDS_MIN", 60)
            agent = recorder.connect(token=token, timeout=1).agent(grant.id)
        recorder.stop(signal.SIGKILL)
        reserved_port(int(recorder.url.rpartition(":")[2]))
        yield Site(recorder.log, agent, recorder.url, env={"ACTUM_TOKEN": token})


@pytest.fixture(params=["closed", "orphaned"])
def broken(request):
    if request.param == "orphaned":
        return request.getfixturevalue("orphaned")
    closed = request.getfixturevalue("folder")
    closed.cut_off()
    return closed


@pytest.fixture(params=["folder", "connected"])
def site(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    """Lets a process that starts in another folder import the package under test."""
    monkeypatch.setenv("PYTHONPATH", str(Path(actum.__file__).parents[1]))


@pytest.fixture
def filesystem_server():
    return shutil.which("mcp-server-filesystem") or pytest.skip(
        "mcp-server-filesystem is not on PATH; .ci/tools/mcp.sh installs it"
    )


@pytest.fixture
def hook(monkeypatch, capfd):
    """Runs the hook in this process, and gives its exit code, output and errors."""

    def call(site, given, *words, bare=False):
        data = given if isinstance(given, bytes) else json.dumps(given).encode()
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        for name, value in site.env.items():
            monkeypatch.setenv(name, value)
        start = [] if bare else [site.source, "--grant", site.agent.id]
        return run([*start, *map(str, words)]), *capfd.readouterr()

    return call
