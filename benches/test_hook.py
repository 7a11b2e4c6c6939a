"""`actum hook` against a bare Python start. ACTUM_BENCH_RECORDS sets the size of the log."""

import json
import os
import statistics
import subprocess
import sys
import time

import pyarrow
import pytest

import actum
import live

RECORDS = int(os.environ.get("ACTUM_BENCH_RECORDS", 10_000_000))
ROWS_PER_APPEND = 500_000
ROUNDS = 60
RATIO_MAX = 3

# What an installer writes as the `actum` program.
PROGRAM = "import sys\nfrom actum._entry import main\nsys.exit(main())\n"
CALL = {"tool_name": "Read", "tool_input": {"file_path": "a.py"}}


@pytest.fixture(scope="module")
def large_log(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hook")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ACTUM_HOME", str(folder / "home"))
        with actum.Log.create(folder / "audit", origin="example.com/agents") as log:
            log.publish_policy("policy_1", tools={"Read": "files:read"})
            agent = log.grant("user:a@example.com", "agent:coder", "files:read")
            for start in range(0, RECORDS, ROWS_PER_APPEND):
                numbers = range(start, min(start + ROWS_PER_APPEND, RECORDS))
                columns = {
                    "tool": ["Read"] * len(numbers),
                    "delegation_chain": [agent.chain] * len(numbers),
                    "args_hash": [f"sha256:{number:064x}" for number in numbers],
                }
                log.append(pyarrow.table(columns))
    (folder / "program").write_text(PROGRAM)
    return folder, agent.id


@pytest.fixture(scope="module", params=["folder", "URL"])
def place(request, large_log):
    """Its name, what the hook is given as LOG, and its environment."""
    folder, grant = large_log
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ACTUM_HOME", str(folder / "home"))
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        if request.param == "folder":
            yield request.param, folder / "audit", dict(os.environ)
            return
        token = live.new_token(folder / "audit", "--link", grant)
        with live.serving(folder / "audit") as (url, _):
            yield request.param, url, {**os.environ, "ACTUM_TOKEN": token}


@pytest.mark.parametrize("agent_id", [None, "a1"], ids=["agent", "sub-agent"])
@pytest.mark.parametrize("event", ["PreToolUse", "PostToolUse"])
def test_a_hook_takes_at_most_three_python_starts(
    benchmark, figure, large_log, place, event, agent_id
):
    (folder, grant), (where, source, env) = large_log, place
    bare_s = []

    def python(*words, given=b""):
        subprocess.run([sys.executable, *words], input=given, env=env, check=True)

    def hook(name):
        given = {"hook_event_name": name, "tool_use_id": "1", "agent_id": agent_id, **CALL}
        given["session_id"] = where
        words = ["hook", source, "--grant", grant]
        python(folder / "program", *words, given=json.dumps(given).encode())

    def before_each_round():
        """The baseline takes turns with the hook, so that both meet the same load."""
        if event == "PostToolUse":
            hook("PreToolUse")
        start = time.perf_counter()
        python("-c", "pass")
        bare_s.append(time.perf_counter() - start)
        return (event,), {}

    with actum.Log.open(folder / "audit", read_only=True) as log:
        size = log.size
        benchmark.pedantic(hook, setup=before_each_round, rounds=ROUNDS, warmup_rounds=2)
        assert log.size >= size + ROUNDS >= RECORDS + ROUNDS

    bare = statistics.median(bare_s)
    ratio = benchmark.stats.stats.median / bare
    benchmark.extra_info.update(records=RECORDS, bare_python_s=bare, ratio=ratio)
    case = f"hook on a {where}, {event}{' of a sub-agent' if agent_id else ''}, {RECORDS:,} records"
    figure(f"{case}: {ratio:.2f} times a bare Python start of {bare * 1000:.1f} ms")
    assert ratio <= RATIO_MAX
