"""A stored log's pseudonyms, payloads and encrypted keys, and its bundle and backup."""

import pytest

import actum
from actum import evidence, operations, payloads
from golden.v2.stored import key_of, lay_out
from reference.both import agree

KEY, PASSPHRASE = key_of("people/log"), "for tests alone"
KEPT, HELD = "user:é@example.com", "customer:c@example.com"


@pytest.fixture(autouse=True)
def folder(tmp_path, home, monkeypatch):
    monkeypatch.chdir(lay_out("people", tmp_path, home))


@pytest.mark.parametrize("path", ["log", "backup"])
def test_names_and_payloads_read_unless_they_were_erased(path):
    report = actum.verify(path, key=KEY, payloads=True)
    assert (report.findings, report.payloads.matching, report.payloads.erased) == ([], 5, 2)
    with actum.Log.open(path, read_only=True) as log:
        assert [it.action_id for it in log.actions(principal=KEPT)] == ["kept", "held", "later"]
        assert log.explain("erased").principal.startswith("pseudonym:")
        assert payloads.read(log, "kept").value == {"q": "é\t😀"}
        assert payloads.read(log, "held", "result").value == {"order": 7}
        with pytest.raises(actum.NotFound, match="erased"):
            payloads.read(log, "erased")


def test_the_passphrase_opens_it_for_writing_and_the_hold_still_binds():
    with pytest.raises(actum.InvalidInput, match="passphrase"):
        actum.Log.open("log", passphrase="another")
    with actum.Log.open("log", passphrase=PASSPHRASE, keep_payloads=True) as log:
        log.agent("kept").act("search", {"q": "new"}, action_id="new")
        assert payloads.read(log, "new").value == {"q": "new"}
        erased = payloads.erase(log, HELD)
        assert [(it.index, *it.matters) for it in erased.held] == [(8, "matter_1"), (9, "matter_1")]
        assert list(payloads.erase(log, KEPT).records) == [4, 5, 17, 18]
    assert actum.verify("log", payloads=True).findings == []
    assert agree("log", key=KEY)["ok"]


def test_the_bundle_discloses_what_was_not_erased():
    assert agree("bundle.json", key=KEY)["findings"] == []
    bundle = evidence.open_bundle("bundle.json", key=KEY)
    assert [bundle.explain(it).principal == KEPT for it in ("kept", "erased")] == [True, False]
    assert [(it.action_id, it.part, it.value) for it in bundle.payloads] == [
        ("kept", "args", {"q": "é\t😀"}),
        ("kept", "result", ["a page"]),
        ("later", "args", {"q": "later"}),
    ]


def test_the_backup_takes_no_records_and_starts_a_successor():
    with pytest.raises(actum.Damaged, match="is a backup"):
        actum.Log.open("backup")
    assert operations.backup("log", "backup").records == 18
    operations.succeed("backup", "next")
    with actum.Log.open("next") as log:
        assert log.explain(log.agent("kept").act("search").action_id).principal == KEPT
