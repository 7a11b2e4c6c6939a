"""An answer about actions tells of the unrecorded calls that it might otherwise have had."""

import json

import pytest

from actum._engine.engine import Engine
from actum.export import export
from recorder.recorders import Recorder

TIMES = {"since": "2026-01-01T10:00:00Z", "until": "2026-01-01T10:05:00Z"}
REPORT = TIMES | {"gap_id": "gap_" + "0" * 32, "calls": 2, "tools": {"web.search": 2}}
WARNING = "2 calls ran unrecorded"


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    """The links g > lead > child > grandchild, g > sibling and other, with a gap under lead."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ACTUM_HOME", str(home := tmp_path_factory.mktemp("home")))
        with Recorder(tmp_path_factory.mktemp("gaps") / "log") as recorder:
            recorder.log.grant("user:b", "agent:b", "search:*", grant_id="other").act("web.search")
            top = agent = recorder.log.grant("user:a", "agent:a", "search:*", grant_id="g")
            top.handoff("agent:sibling", handoff_id="sibling")
            for name in ("lead", "child", "grandchild"):
                agent = agent.handoff(f"agent:{name}", handoff_id=name)
            agent.act("web.search")
            body = json.dumps(REPORT | {"link": "lead"})
            assert (
                recorder.start().http("POST", "/v1/gap", body, recorder.token("admin")).status
                == 200
            )
            export(recorder.log, recorder.log.path.with_name("archive"))
            yield recorder, home


@pytest.fixture
def recorder(started, home, monkeypatch):
    monkeypatch.setenv("ACTUM_HOME", str(started[1]))
    monkeypatch.setenv("ACTUM_TOKEN", started[0].token("auditor"))
    return started[0]


@pytest.mark.parametrize(
    ("chosen", "is_listed", "might_match"),
    [
        ("--grant g", True, True),
        ("--grant lead", True, True),
        ("--principal user:a", True, True),
        ("--agent agent:lead", True, True),
        # A hook counts a sub-agent's calls under its own link.
        ("--grant grandchild", False, True),
        ("--agent agent:child", False, True),
        ("--agent agent:child --grant g", False, True),
        ("--grant sibling", False, False),
        ("--grant other", False, False),
        ("--principal user:b", False, False),
        ("--agent agent:a", False, False),
        ("--grant g --since 2026-01-02", True, False),
        ("--grant g --until 2026-01-01", False, False),
        ("--until 2026-01-02", False, True),
        ("--end 3", False, True),
        ("--tool web.search", None, True),
        ("--verdict unauthorized", None, True),
        ("--tool ledger.read", None, False),
    ],
)
def test_a_gap_goes_with_its_link_and_its_calls(recorder, cli, chosen, is_listed, might_match):
    for source in (recorder.log.path, recorder.url, recorder.log.path.with_name("archive")):
        listed = cli("show", source, "--kind", "gap", *chosen.split())
        assert (None if listed.exit_code else "gap" in listed.stdout) == is_listed
        assert (WARNING in cli("show", source, *chosen.split()).stderr) == might_match
    summed = cli("summary", recorder.log.path, *chosen.split()).stdout
    assert ("2 calls ran while" in summed) == might_match


def test_a_list_that_has_the_gap_record_does_not_warn(recorder, cli):
    for chosen in ([], ["--start", 1]):
        assert cli("show", recorder.log.path, *chosen).stderr == ""
    assert WARNING in cli("show", recorder.log.path, "--kind", "action").stderr


def test_files_of_chosen_actions_come_with_the_warning(recorder, cli, tmp_path):
    assert cli("export", recorder.log.path, tmp_path / "archive").stderr == ""
    for link in ("g", "other"):
        for command, *where in [
            ("bundle", "--out", tmp_path / "bundle.json"),
            ("report", "--out", tmp_path / "report.html"),
            ("export", tmp_path / "one.csv", "--one-file"),
            ("export", tmp_path / link),
        ]:
            done = cli(command, recorder.log.path, *where, "--grant", link)
            assert (done.exit_code, WARNING in done.stderr) == (0, link == "g"), command


@pytest.mark.parametrize(
    ("role", "names", "is_own"),
    [
        ("principal", ["user:a"], True),
        ("principal", ["user:b"], False),
        ("principal", ["user:b", "user:c"], False),
        ("agent", ["agent:lead"], True),
        ("agent", ["agent:b", "agent:c"], False),
    ],
)
def test_a_principal_or_an_agent_sees_its_own_gaps_alone(
    recorder, cli, monkeypatch, role, names, is_own
):
    monkeypatch.setenv("ACTUM_TOKEN", token := recorder.token(role, *names))
    assert len(list(recorder.connect(token=token).records(kind="gap"))) == is_own
    for chosen in ([], ["--start", 0], ["--grant", "g"]):
        shown = cli("show", recorder.url, *chosen)
        assert (shown.exit_code, WARNING in shown.stderr) == (0, is_own), chosen


def test_a_damaged_gap_record_keeps_nobody_from_the_sound_records(log, agent, cli, tmp_path):
    agent.act("web.search")
    end, rows = log.size, [{"tool": "t", "args": n} for n in range(200_000)]
    log.append(rows)
    log.close_segment()
    Engine(log).write("gap", agent=agent.name, link=agent.id, **REPORT)
    log.close_segment()
    log.append(rows)
    log.close()
    middle = sorted(log.path.glob("segments/*.seg"))[1]
    content = bytearray(middle.read_bytes())
    content[len(content.rstrip(b"\0")) - 100] ^= 1
    middle.write_bytes(content)
    for command in (["show"], ["bundle", "--out", tmp_path / "bundle.json"]):
        done = cli(*command, log.path, "--end", end)
        assert (done.exit_code, "gap records cannot be read" in done.stderr) == (0, True), command
