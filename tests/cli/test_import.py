import gzip
import json
from collections import Counter

import pytest

from actum import Log
from steady import files_in

TRACES = [
    "chat/gpt-4o-airline.json",
    "otlp/openai_agents_genai.json",
    "otlp/pydantic_ai.json",
    "otlp/smolagents.json",
    "otlp/tempo_helm.json",
]


def transcript(*tools):
    calls = ({"id": tool, "function": {"name": tool, "arguments": "{}"}} for tool in tools)
    return json.dumps([{"role": "assistant", "tool_calls": [call]} for call in calls])


def first_part(trace):
    """The file as it was before its last episodes or spans were written."""
    if isinstance(trace, list):
        return trace[: len(trace) // 2]
    resources = trace.get("resourceSpans") or trace["batches"]
    for scope in (scope for resource in resources for scope in resource["scopeSpans"]):
        del scope["spans"][(len(scope["spans"]) + 1) // 2 :]
    return trace


@pytest.fixture
def counts(shared):
    known = json.loads((shared / "traces/calls_by_tool.json").read_text())
    assert sorted(known) == TRACES
    return known


@pytest.mark.parametrize("name", TRACES)
def test_a_real_trace_imports_once_and_verifies(ask, log, shown, shared, counts, name):
    call = ("import", log.path, shared / "traces" / name, "--from", name.split("/")[0])
    total = sum(counts[name].values())
    assert ask(*call)["actions"]["unattributed"] == total
    again = ask(*call)
    assert (again["actions"]["unattributed"], again["skipped"]) == (0, total)
    actions = shown("--kind", "action")
    assert Counter(action["tool"] for action in actions) == counts[name]
    assert all(action["imported"] for action in actions)
    report = ask("verify", log.path)
    assert (report["ok"], report["actions"]["unattributed"]) == (True, total)


@pytest.mark.parametrize("name", TRACES[:2])
def test_a_grown_trace_adds_only_the_new_calls(ask, log, shown, write, shared, counts, name):
    whole, form = (shared / "traces" / name).read_bytes(), name.split("/")[0]
    path = write("trace.json", json.dumps(first_part(json.loads(whole))))
    early = ask("import", log.path, path, "--from", form)["actions"]["unattributed"]
    assert 0 < early < sum(counts[name].values())
    assert ask("import", log.path, write("trace.json", whole), "--from", form)["skipped"] == early
    assert Counter(action["tool"] for action in shown("--kind", "action")) == counts[name]


def test_a_bad_file_adds_nothing_and_a_rerun_goes_on(cli, ask, log, write):
    first, second = write("a.json", transcript("a")), write("b.json", transcript("b", "c")[:-1])
    call = ("import", log.path, first, second, "--from", "chat", "--agent", "agent:old")
    result = cli(*call)
    assert result.exit_code == 2
    assert "a.json: imported 1 tool call" in result.stdout
    assert "b.json" in result.stderr
    assert [action.tool for action in log.actions()] == ["a"]
    write("b.json", transcript("b", "c"))
    assert [file["skipped"] for file in ask(*call)["files"]] == [1, 0]
    assert [action.tool for action in log.actions(agent="agent:old")] == ["a", "b", "c"]


def test_import_reads_standard_input(ask, log):
    added = ask("import", log.path, "-", "--from", "chat", input=transcript("a", "b"))
    assert added["actions"]["unattributed"] == 2


def lines(*values):
    return "".join(json.dumps(value) + "\n" for value in values)


def rollout(sessions, second, *parcels):
    """A Codex session. `sessions` is its own id, then those that it was forked from."""
    items = (
        {"type": "function_call", "name": "track", "arguments": f"[{it}]", "call_id": f"call_{it}"}
        for it in parcels
    )
    return lines(
        *({"type": "session_meta", "payload": {"id": it}} for it in sessions),
        *(
            {"timestamp": 1743508800 + second + at, "type": "response_item", "payload": item}
            for at, item in enumerate(items)
        ),
    )


def claude_code(tokens, call_id="t", when=1743508800.5):
    use = {"type": "tool_use", "id": call_id, "name": "track", "input": {"n": 1.0, "é": 2**70}}
    message = {"role": "assistant", "content": [use], "usage": {"output_tokens": tokens}}
    return lines({"type": "assistant", "uuid": "u", "timestamp": when, "message": message})


def tool_span(number, kind):
    attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "track"}
    ids = {"trace_id": "ab" * 16, "span_id": f"{number}", "parent_id": f"{number - 1}"}
    return lines({"name": "track", "kind": kind, "attributes": attributes, **ids})


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(
    ("count", "texts"),
    [
        (4, [rollout("p", 0, 1, 1), rollout("fp", 30, 1, 1, 2), rollout("gfp", 60, 1, 1, 2, 3)]),
        (3, [rollout("p", 0, 1), rollout("fp", 30, 1, 1), rollout("q", 60, 1)]),
        (1, [claude_code(1), claude_code(9)]),
        (1, [claude_code(1, "toolu_01T1SrbUgaSJkHWJ", when) for when in (2e9, 3e9)]),
        (2, [claude_code(1, "functions.track_parcel:12", when) for when in (2e9, 3e9)]),
        (1, [tool_span(2, "CLIENT"), tool_span(3, "SERVER")]),
    ],
    ids=["forks", "no replays", "copied line", "random id", "counted id", "client and server"],
)
def test_a_call_in_several_files_counts_once(ask, log, write, count, texts, step):
    paths = [write(f"{at}.jsonl", text) for at, text in enumerate(texts)][::step]
    assert ask("import", log.path, *paths, "--dry-run")["actions"]["unattributed"] == count
    added = [ask("import", log.path, path)["actions"]["unattributed"] for path in paths]
    assert sum(added) == count
    assert ask("import", log.path, *paths)["actions"]["unattributed"] == 0
    assert sum(log.import_file(it, source="s").actions["unattributed"] for it in paths) == count


def test_a_call_that_an_earlier_release_imported_is_not_added_again(log, write):
    built_in = {"type": "code_interpreter_call", "id": "ci_1", "code": "print(7)"}
    after = {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"}
    reply = json.loads(transcript("f"))[0]
    observations = [{"type": "GENERATION", "output": reply}, {"type": "TOOL", "name": "f"}]
    replayed = {"call_id": "call_1", "time_from": "episode"}
    earlier = [
        ("imp_97402efcb60292251c23784d9e73be62", "code_interpreter_call", None, None),
        ("imp_7141df64fd0e402c1bd4b941e4cbdc7c", "f", {}, None),
        ("imp_0f63cb954c57beb6e66aed2cdab2b046", "f", {}, None),
        ("imp_ee951e61b4918f13cfaa7aa2da2b3232", "track", [1], replayed),
    ]
    names = ("action_id", "tool", "args", "attributes")
    log.append(dict(zip(names, row, strict=True), imported=True) for row in earlier)
    texts = [lines([built_in, after]), lines({"observations": observations})]
    for text in [*texts, rollout("p", 0, 1), rollout("fp", 30, 1)]:
        added = log.import_file(write("f.jsonl", text))
        assert (added.actions["unattributed"], added.skipped > 0) == (0, True)


def test_a_folder_is_imported_whole_and_each_failure_is_named(cli, log, tmp_path):
    folder = tmp_path / "sessions"
    (folder / "c/subagents").mkdir(parents=True)
    (folder / "c/again").symlink_to(folder)
    for name, content in {
        "a-bad.jsonl": b'{"role": "assis',
        "b-empty.jsonl": b"",
        "b-summary.jsonl": b'{"type": "summary", "leafUuid": "a"}',
        "c/subagents/agent.jsonl": claude_code(1).encode(),
        "c/subagents/agent.meta.json": b'{"agentType": "scout"}',
        "d.json.gz": gzip.compress(transcript("d").encode()),
        "e-cut.json.gz": gzip.compress(transcript("e").encode())[:-12],
        "f.log": transcript("f").encode("utf-16"),
        "notes.md": b"# Notes",
        "picture.png": b"\x89PNG\r\n",
    }.items():
        (folder / name).write_bytes(content)
    result = cli("import", log.path, folder)
    assert result.exit_code == 2
    assert [action.tool for action in log.actions()] == ["track", "d", "f"]
    said = result.stdout.replace(f"{folder}/", "")
    assert "agent.jsonl: imported 1 tool call (Claude Code session)." in said
    assert said.endswith(
        "In all: imported 3 tool calls from 5 files.\n"
        "Failed, and added nothing: a-bad.jsonl, e-cut.json.gz.\n"
        "Passed over, as neither transcripts nor traces: "
        "c/subagents/agent.meta.json, notes.md, picture.png.\n"
    )
    answer = json.loads(cli("import", log.path, folder, "--json").stdout)
    assert (answer["skipped"], len(answer["failed"]), len(answer["passed_over"])) == (3, 2, 3)
    assert cli("import", log.path, folder / "notes.md").exit_code == 2
    (tmp_path / "nothing").mkdir()
    assert "no transcripts" in cli("import", log.path, tmp_path / "nothing").stderr


def test_a_dry_run_shows_the_first_calls_and_writes_nothing(cli, log, write):
    log.import_file(write("a.json", transcript("a")))
    log.checkpoint()
    before = files_in(log.path)
    result = cli("import", log.path, write("a.json", transcript(*"abcdefg")), "--dry-run")
    assert (
        "would import 6 tool calls (OpenAI chat); the log already held 1.\n  b  {}\n"
        in result.stdout
    )
    assert result.stdout.endswith("  f  {}\nNothing was written.\n")
    assert (result.exit_code, files_in(log.path)) == (0, before)


def test_each_shared_case_has_its_right_count(cli, shared, tmp_path):
    cases = json.loads((shared / "cases/expected.json").read_text())["cases"].values()
    commands = [(case["command"].split(), case) for case in cases]
    imports = [(words[3:-2], case) for words, case in commands if words[1] == "import"]
    assert len(imports) > 25
    for number, (names, case) in enumerate(imports):
        with Log.create(tmp_path / f"{number}", origin="example.com/c") as log:
            result = cli("import", log.path, *(shared / "cases" / name for name in names))
            got = (result.exit_code, len(list(log.actions())))
        if names == ["refused-otlp-logs.json"]:
            assert got == (2, 0) and "OTLP logs" in result.stderr
        elif names == ["zero-model-spans-only.json"]:
            assert got == (0, 0) and "1 requested call" in result.stderr
        else:
            assert got == (0, case["right"]["actions"]), names
