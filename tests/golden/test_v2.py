"""The logs of format 2, kept as they were written. Every later release must pass these."""

import json
import re
from unittest.mock import patch

import pytest

import actum
from actum import keys, tribunal
from golden.v2.stored import HERE, findings, key_of, lay_out, narrowed, parse_lines, records_of
from reference.both import agree, reference

# Each log's size, and the code, index and acknowledgement of each of its findings.
LOGS = {
    "shop/log": (
        81,
        [
            ("evicted_violation", 0, 76),
            ("disposed_violation", 13, 76),
            ("limit_exceeded", 75, 76),
            ("approval_required", 77, None),
            ("evicted", 0, None),
        ],
    ),
    "shop/successor": (24, []),
    "people/log": (18, []),
    "hosts/authority": (28, [("calls_unrecorded", 27, None)]),
    "hosts/follower": (16, []),
    "journal/log": (11, []),
    "dispute/log": (15, []),
}
# The kinds that format 2 adds or adds to, each with the members that must occur in some record.
ADDED = {
    "acknowledgement": "log findings signature",
    "action": "facts totals request_hash",
    "approval": "request call expires_at reason credential signature",
    "credential": "names scope expires_at replaces revoked by credential",
    "disposal": "acknowledged_in",
    "erasure": "names",
    "eviction": "acknowledged_in",
    "gap": "tools",
    "genesis": "pseudonyms predecessor",
    "grant": "budgets approvals home observe",
    "handoff": "limits budgets home",
    "hold": "subjects",
    "policy": "tool_patterns tool_facts pattern_facts limits budgets approvals by credential",
    "resume": "suspensions credential source",
    "revocation": "credential",
    "suspension": "nonce reason credential source",
    "totals": "accounts",
}


@pytest.fixture
def copy(tmp_path, home):
    return lambda name: lay_out(name.partition("/")[0], tmp_path, home).parent / name


@pytest.mark.parametrize("name", LOGS)
def test_it_verifies_by_its_pins_and_both_verifiers_agree(copy, name):
    path, note = copy(name), (HERE / f"{name}.checkpoint").read_bytes().decode()
    report = actum.verify(path, every_seal=True)
    assert (report.records, findings(report)) == LOGS[name]
    assert (report.key, report.checkpoint.records_after) == (key_of(name), 0)
    assert agree(path, key=key_of(name), checkpoint=note, every_seal=True)["intact"]


@pytest.mark.parametrize("name", LOGS)
def test_it_reads_the_same(copy, cli, name):
    shown, stored = parse_lines(cli("show", copy(name), "--json").stdout_bytes), records_of(name)
    assert narrowed(shown, stored) == stored


def test_the_logs_hold_each_kind_and_member_that_the_format_adds(copy):
    records = [record for name in LOGS for record in records_of(name)]
    held = {(record["kind"], member) for record in records for member in record}
    assert {(kind, it) for kind, members in ADDED.items() for it in members.split()} <= held
    with actum.Log.open(copy("shop/log"), read_only=True) as log:
        assert [it.index for it in log.records(kind="root")] == [34, 37, 49, 52, 54]


def test_the_segments_hold_each_encoding_that_the_format_adds():
    """The reference verifier, which writes nothing, is watched as it decodes them."""
    outcomes, forms, differences = [], set(), []
    read_outcomes, members_of = reference.read_outcomes, reference.members_of
    read_actors, inflated = reference.read_actors, reference.Cursor.inflated

    def watch_outcomes(cursor, count):
        outcomes.extend(map(json.loads, bodies := list(read_outcomes(cursor, count))))
        return bodies

    def watch_cells(cells):
        forms.update(form for form, _, _ in cells)
        return members_of(cells)

    def watch_actors(cursor, count_max):
        are_differences = cursor.data[cursor.offset] == 0
        actors = read_actors(cursor, count_max)
        differences.extend(actors if are_differences else [])
        return actors

    watchers = {"read_outcomes": watch_outcomes, "members_of": watch_cells}
    with (
        patch.multiple(reference, read_actors=watch_actors, **watchers),
        patch.object(reference.Cursor, "inflated", autospec=True, side_effect=inflated) as inflate,
    ):
        for name in LOGS:
            reference.verify(HERE / name, reference.parse_key(key_of(name)), None, False)

    assert {file.read_bytes()[8:10] for file in HERE.rglob("*.seg")} == {b"\0\2"}
    assert inflate.called and forms == set(range(6))
    links = {link.partition("_")[0] for actor in differences for link in actor["delegation_chain"]}
    assert links >= {"grant", "hand", "clerk"}
    assert {it["status"] for it in outcomes} == {"ok", "error", "cancelled"}
    hashes = {it.get("result_hash", "").partition(":")[0] for it in outcomes}
    assert hashes == {"", "sha256", "hmac-sha256"}
    for form in ("act_[0-9A-Z]{26}", "act_r[0-9A-Z]{26}", "act_[0-9a-f]{32}", "at-once"):
        assert any(re.fullmatch(form, it["action_id"]) for it in outcomes), form


def test_the_durable_end_mark_shows_that_a_copy_lost_a_segment(copy, tmp_path, monkeypatch):
    path = copy("shop/log")
    for file in (path / "checkpoint", max(path.glob("segments/*"))):
        file.unlink()
    monkeypatch.setenv("ACTUM_HOME", str(tmp_path / "elsewhere"))
    assert "behind_mark" in [it.code for it in actum.verify(path, key=key_of("shop/log")).findings]


@pytest.mark.parametrize(("name", "verdict"), [("vetoed", "DENY"), ("reopened", "DEFERRED")])
def test_a_case_replays_unchanged(copy, name, verdict):
    folder = copy("dispute") / name
    replayed = tribunal.replay(folder, key=key_of("dispute/log"))
    assert (replayed.verdict, replayed.log_checked) == (verdict, True)
    assert tribunal.render_judgment(replayed.trace) == (folder / "judgment.md").read_text()
    entries = parse_lines((folder / "docket/entries.jsonl").read_bytes())
    assert {entry["body"]["version"] for entry in entries} == {2}


def test_the_open_case_goes_on(copy):
    folder = copy("dispute")
    with actum.Log.open(folder / "log") as log:
        case = tribunal.Case(folder / "reopened", log)
        case.vote(keys.load_key(folder / "safety.pem"), "DENY", "validation.md", critical_risk=True)
        trace = case.judge(keys.load_key(folder / "coordinator.pem"))
    assert trace.verdict.verdict == "DENY"
    assert tribunal.replay(folder / "reopened", key=key_of("dispute/log")).trace == trace
