from pathlib import Path

import pytest
from click.testing import CliRunner

import actum
from actum.cli import main

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """Keeps every test's keys and pins to itself."""
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("ACTUM_HOME", str(folder))
    return folder


@pytest.fixture
def patient(monkeypatch):
    """However short a client's timeout, each try waits for a busy machine's answer."""
    monkeypatch.setattr("actum._engine.remote.transport.TRY_SECONDS_MIN", 60)


@pytest.fixture
def shared():
    if not SHARED.is_dir():
        pytest.skip("the folder ../shared is absent")
    return SHARED


@pytest.fixture
def log(tmp_path):
    """An open log whose policy lists three tools."""
    with actum.Log.create(tmp_path / "audit", origin="example.com/agents") as opened:
        tools = {
            "ledger.read": "payments:read",
            "ledger.pay": "payments:write",
            "web.search": "search:read",
        }
        opened.publish_policy("policy_1", tools=tools)
        yield opened


@pytest.fixture
def agent(log):
    """May call ledger.read and web.search."""
    return log.grant("user:a@example.com", "agent:planner", "payments:read,search:*")


@pytest.fixture
def cli():
    """Runs the command in this process."""

    def run(*args, input=None):
        return CliRunner().invoke(main, list(map(str, args)), input=input, catch_exceptions=False)

    return run
