import json
import os
import shutil
import time
from pathlib import Path

import pytest

import actum
from actum import operations, payloads, retention
from actum._core import retention as engine
from actum._engine.payloads import packs, store
from actum._engine.payloads.store import Store
from actum.payloads import _erasure
from actum.payloads._erasure import Held
from steady import files_in

ADA = "customer:ada"


def act_about(agent, subject, **options):
    with payloads.about(subject):
        return agent.act("ledger.read", {"secret": f"of {subject}"}, **options)


def all_bytes(folder):
    return b"".join(files_in(folder).values())


def leave_orphan(log, agent, monkeypatch):
    """The writer dies between its payload and its record."""
    write = Store.write

    def die(self, *given):
        write(self, *given)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Store, "write", die)
        act_about(agent, ADA)


def test_erasure_leaves_no_value_salt_or_name(log, agent, cli, place_of, tmp_path, monkeypatch):
    hers, his = act_about(agent, ADA), act_about(agent, "customer:bob")
    agent.finish(hers, "her balance")
    leave_orphan(log, agent, monkeypatch)
    salt = payloads.read(log, hers.action_id).salt
    os.link(place_of(hers).path, tmp_path / "link")
    operations.backup(log.path, tmp_path / "copy")
    assert "Would erase 2" in cli("erase", log.path, "--subject", ADA, "--dry-run").stdout
    assert salt.encode() in all_bytes(log.path)

    done = cli("erase", log.path, "--subject", ADA, "--reason", "ticket 4")
    assert (done.exit_code, "Erased 2 payloads and 1 orphan" in done.stdout) == (0, True)
    operations.backup(log.path, tmp_path / "copy")
    left = all_bytes(tmp_path)
    assert not any(text.encode() in left for text in (ADA, "her balance", salt))
    [record] = log.records(kind="erasure")
    assert (record.records, record.orphans) == ((hers.index, his.index + 1), 1)
    assert payloads.read(log, his.action_id).value == {"secret": "of customer:bob"}
    with pytest.raises(actum.NotFound, match=f"erased, as record {record.index}"):
        payloads.read(log, hers.action_id, "result")
    assert actum.verify(log.path).ok
    assert payloads.erase(log, ADA).erasures == []


def test_a_principal_is_a_subject_down_the_chain(log, agent):
    receipt = agent.handoff("agent:child").act("ledger.read", [1])
    log.grant("user:b", "agent:other", "payments:read").act("ledger.read", [2])
    assert payloads.erase(log, "user:a@example.com").records == [receipt.index]


def test_neither_a_retry_nor_a_late_result_brings_data_back(log, agent, files):
    first = act_about(agent, ADA, action_id="call-1")
    payloads.erase(log, ADA)
    for args in ({"amount": 1_000_000}, {"to": ADA}):
        with pytest.raises(actum.InvalidInput, match=r"was erased.*cannot be compared"):
            agent.act("ledger.read", args, action_id="call-1")
    agent.finish(first, "her balance")
    assert (files(), log.explain("call-1").outcome.result_hash) == ([], None)


@pytest.mark.parametrize("others", [0, 100], ids=["remembered", "read again"])
def test_a_result_is_erased_with_the_subjects_of_its_action(log, agent, files, others):
    with payloads.about(*(f"customer:{number}" for number in range(others))):
        receipt = act_about(agent, ADA)
    agent.finish(receipt, "her balance")
    assert len(files()) == 2
    payloads.erase(log, ADA)
    assert files() == []


@pytest.mark.parametrize("bad", [{"subject": " "}, {"reason": f"for {ADA}."}, {"by": ADA}])
def test_a_record_may_not_name_the_subject(log, agent, files, bad):
    act_about(agent, ADA)
    with pytest.raises(actum.InvalidInput, match=next(iter(bad))):
        payloads.erase(log, **{"subject": ADA} | bad)
    assert len(files()) == 1


def test_the_record_comes_first_and_a_second_run_finishes(log, agent, files, monkeypatch):
    indexes = [act_about(agent, ADA).index for _ in range(3)]

    def die(file):
        raise KeyboardInterrupt

    monkeypatch.setattr(_erasure, "PAYLOADS_PER_RECORD_MAX", 2)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(packs, "finish_erasing", die)
        payloads.erase(log, ADA)
    assert [list(each.records) for each in log.records(kind="erasure")] == [indexes[:2]]
    assert (payloads.erase(log, ADA).records, files()) == (indexes[2:], [])
    assert ADA.encode() not in all_bytes(log.path)


@pytest.mark.parametrize("index_noted", [True, False])
def test_a_hold_keeps_an_action_and_its_result(log, agent, cli, monkeypatch, index_noted):
    if not index_noted:
        monkeypatch.setattr(Store, "note_indexes", lambda *_: None)
    held, free = act_about(agent, ADA), act_about(agent, ADA)
    agent.finish(held, "her balance")
    retention.place_hold(log, "m-1", ranges=[range(held.index, held.index + 1)])
    done = cli("erase", log.path, "--subject", ADA, "--json")
    said = json.loads(done.stdout)
    assert (done.exit_code, said["records"], said["orphans"]) == (4, [free.index], 0)
    assert [each["matters"] for each in said["held"]] == [["m-1"]] * 2
    assert payloads.read(log, held.action_id, "result").value == "her balance"
    retention.release_hold(log, "m-1")
    assert payloads.erase(log, ADA).records == [held.index, free.index + 1]


def test_a_hold_placed_at_the_last_moment_wins(log, agent, monkeypatch):
    receipts, mark = [act_about(agent, ADA) for _ in range(2)], packs.mark

    def hold_first(place, how):
        if how == packs.ERASED:
            retention.place_hold(log, "m-1")
        mark(place, how)

    monkeypatch.setattr(packs, "mark", hold_first)
    done = payloads.erase(log, ADA)
    assert (done.records, [each.index for each in done.held]) == ([], [r.index for r in receipts])
    assert all(payloads.read(log, each.action_id).value for each in receipts)


@pytest.mark.parametrize("own", ["user:a@example.com", "user:a*"])
def test_an_orphan_is_kept_only_by_a_hold_that_could_cover_it(log, agent, monkeypatch, own):
    leave_orphan(log, agent, monkeypatch)
    retention.place_hold(log, "other", principals="user:b")
    retention.place_hold(log, "own", principals=own)
    assert payloads.erase(log, ADA).held == [Held(index=None, matters=["own"])]
    retention.release_hold(log, "own")
    assert payloads.erase(log, ADA).orphans == 1


def test_a_torn_line_goes_and_a_damaged_one_is_reported(log, agent, cli, files, place_of):
    damaged = place_of(act_about(agent, ADA))
    sound = damaged.path.read_bytes()
    damaged.path.write_bytes(sound.replace(b'["customer', b'?"customer') + b'-1, "customer:ad')
    later = act_about(agent, "customer:bob")
    done = cli("erase", log.path, "--subject", ADA)
    assert (done.exit_code, str(damaged) in done.stdout) == (1, True)
    assert files() == [damaged, place_of(later)]
    assert b'-1, "customer' not in all_bytes(log.path)
    assert payloads.read(log, later.action_id).value == {"secret": "of customer:bob"}
    assert payloads.erase(log, "user:a@example.com").unreadable == files() == []


def test_a_value_that_a_power_cut_joined_to_another_goes_with_any_erasure(log, agent, monkeypatch):
    leave_orphan(log, agent, monkeypatch)
    [pack] = log.path.glob("payloads/v2/*")
    pack.write_bytes(pack.read_bytes()[:-4] + bytes(9) + b'of customer:bob"}\n')
    assert payloads.erase(log, "customer:bob").orphans == 1
    assert b"customer:bob" not in all_bytes(log.path)


def test_packs_follow_each_other_and_go_once_they_keep_nothing(log, agent, monkeypatch):
    monkeypatch.setattr(store, "PACK_BYTES_TARGET", 300)
    with actum.Log.open(log.path, keep_payloads=True) as other:
        agents = agent, other.agent(agent.id)
        subjects = [ADA] * 6 + ["customer:bob", ADA] * 3
        receipts = [act_about(agents[n % 2], subject) for n, subject in enumerate(subjects)]
        for receipt in receipts:
            agents[1].finish(receipt, receipt.index)
    before = len(list(log.path.glob("payloads/v2/*")))
    assert len(payloads.erase(log, ADA).records) == 2 * subjects.count(ADA)
    assert 3 < len(list(log.path.glob("payloads/v2/*"))) <= before - 3
    for receipt in receipts[6::2]:
        assert payloads.read(log, receipt.action_id, "result").value == receipt.index
    with pytest.raises(actum.NotFound, match="erased"):
        payloads.read(log, receipts[0].action_id)
    assert actum.verify(log.path, payloads=True).ok


def test_the_files_of_the_first_layout_are_erased_too(tmp_path):
    golden = Path(__file__).parents[1] / "golden" / "v1" / "payloads" / "log"
    shutil.copytree(golden, tmp_path / "log")
    old = Store(tmp_path / "log")
    kept, gone = [place for shelf in old.shelves() for place, _ in old.settled(shelf)]
    os.link(gone.path, tmp_path / "link")
    content, asked = kept.path.read_bytes(), []

    def is_held(place):
        asked.append(place)
        return asked == [kept, kept]

    old.remove([kept, gone], is_held)
    assert kept.path.read_bytes() == content
    assert not gone.path.exists() and set((tmp_path / "link").read_bytes()) == {0}


def test_a_later_layout_is_not_passed_over(log):
    (log.path / "payloads" / "v3").mkdir()
    with pytest.raises(actum.InvalidInput, match="later release"):
        payloads.erase(log, ADA)


@pytest.mark.parametrize("index_noted", [True, False])
def test_disposal_takes_payloads_along(log, agent, files, monkeypatch, index_noted):
    if not index_noted:
        monkeypatch.setattr(Store, "note_indexes", lambda *_: None)
    rule = {"name": "r", "basis": "b", "minimum": "1 second", "tools": ["ledger.read"]}
    retention.publish(log, [rule])
    gone, held, also_gone = (act_about(agent, ADA) for _ in range(3))
    agent.finish(gone, "her balance")
    with pytest.raises(actum.Denied) as unruled:
        agent.act("ledger.pay", [1])
    retention.place_hold(log, "m-1", ranges=[range(held.index, also_gone.index)])
    time.sleep(2.1)
    assert retention.apply(log).dropped == 3
    # With neither a note nor a body, the first action's file might be the held one's.
    assert len(files()) == (2 if index_noted else 3)
    assert payloads.read(log, held.action_id).value == {"secret": f"of {ADA}"}
    retention.release_hold(log, "m-1")
    assert (retention.apply(log).dropped, len(files())) == (1, 1)
    assert payloads.read(log, unruled.value.action_id).value == [1]


@pytest.mark.parametrize("index_noted", [True, False])
def test_an_evicted_action_keeps_its_payload_and_its_hold(
    log, agent, files, monkeypatch, index_noted
):
    if not index_noted:
        monkeypatch.setattr(Store, "note_indexes", lambda *_: None)
    act_about(agent, ADA)
    [(start, end)] = engine.closed_segments(log._handle, roll=True)
    engine.evict(log._handle, start, end, "archive", "sha256:" + "0" * 64)
    assert list(log.actions()) == []
    assert payloads.remove_disposed(log) == 0
    retention.place_hold(log, "m-1", agents=agent.name)
    assert (len(payloads.erase(log, ADA).held), len(files())) == (1, 1)
    retention.release_hold(log, "m-1")
    payloads.erase(log, ADA)
    assert files() == []
