import time
from datetime import UTC, datetime, timedelta

import pytest

import actum
from actum import keys, retention
from actum.operations import backup, status, succeed
from steady import files_in


def codes(path, *agents):
    def code(log, agent):
        try:
            return log.agent(agent.id).act("ledger.read").verdict
        except actum.Denied as denied:
            return denied.code
        except actum.NotFound:
            return "unknown"

    with actum.Log.open(path) as log:
        found = [code(log, agent) for agent in agents]
    assert actum.verify(path).ok
    return found


def damage(log, text):
    [segment] = log.path.glob("segments/*.seg")
    assert text in segment.read_bytes()
    segment.write_bytes(segment.read_bytes().replace(text, b"\1" * len(text)))


def test_authority_is_carried_and_nothing_dead_returns(log, agent, tmp_path):
    end = datetime.now(UTC) + timedelta(seconds=3)
    expired = log.grant("p", "brief", "payments:read", expires_at=end).handoff("late")
    child, revoked = agent.handoff("child"), agent.handoff("revoked")
    below = revoked.handoff("below")
    log.revoke(revoked.id)
    log.close()
    time.sleep(max(0, end.timestamp() - time.time()))
    done = succeed(log.path, tmp_path / "next")
    assert (done.gap, [record.code for record in done.left_behind]) == (False, ["expired"])
    assert done.predecessor.checkpoint == (log.path / "checkpoint").read_text()
    assert done.key != log.verifier_key
    assert codes(tmp_path / "next", child, below, expired) == ["authorized", "revoked", "unknown"]


def test_a_handoff_keeps_its_parent_action(log, agent, tmp_path):
    action_id = [agent.act("ledger.read") for _ in range(3)][-1].action_id
    child = agent.handoff("child", parent_action=action_id)
    succeed(log.path, tmp_path / "next")
    assert codes(tmp_path / "next", child) == ["authorized"]


def test_subjects_keys_are_carried_and_the_logs_own_are_not(log, tmp_path):
    old, new = keys.new_key(), keys.new_key()
    keys.enrol(log, "user:alice", old)
    signed = log.grant("user:alice", "agent:a", "payments:read", signer=old)
    keys.enrol(log, "user:alice", new, replaces=old)
    keys.rotate(log)
    done = succeed(log.path, tmp_path / "next")
    assert (done.carried["key"], done.left_behind) == (2, [])
    with actum.Log.open(tmp_path / "next") as successor:
        assert list(successor.verifier_keys) == [done.key]
        for signer, code in [(None, "signature_required"), (old, "bad_signature")]:
            with pytest.raises(actum.Denied) as refusal:
                successor.grant("user:alice", "agent:b", "payments:read", signer=signer)
            assert refusal.value.code == code
        later = successor.grant("user:alice", "agent:b", "payments:read", signer=new)
    assert codes(tmp_path / "next", signed, later) == ["authorized", "authorized"]


def test_retention_rules_and_standing_holds_bind_the_successor(log, agent, tmp_path):
    retention.publish(log, [{"preset": "eu-ai-act"}])
    retention.publish(log, [{"preset": "sox"}])
    retention.place_hold(log, "open", principals="user:a@example.com")
    retention.place_hold(log, "settled")
    retention.release_hold(log, "settled")
    done = succeed(log.path, tmp_path / "next")
    assert (done.carried["retention"], done.carried["hold"]) == (2, 3)
    with actum.Log.open(tmp_path / "next") as successor:
        index = successor.agent(agent.id).act("ledger.read").index
        assert retention.matters_holding(successor, index) == ["open"]
        assert (retention.due_at(successor, index) - datetime.now(UTC)).days // 365 == 7
    assert actum.verify(tmp_path / "next").findings == []


def test_revocations_are_read_past_damage(log, agent, tmp_path, cli):
    revoked = agent.handoff("revoked")
    log.grant("p", "lost-in-damage", "x:y")
    unvouched = agent.handoff("unvouched")
    log.revoke(revoked.id)
    log.close()
    damage(log, b"lost-in-damage")
    before = files_in(log.path)
    result = cli("succeed", log.path, tmp_path / "next")
    assert "Revocations in that gap may be missing" in result.stderr
    assert unvouched.id in result.stdout
    assert status(log.path).refusal
    assert files_in(log.path) == before
    assert codes(tmp_path / "next", agent, revoked, unvouched) == [
        "authorized",
        "revoked",
        "unknown",
    ]


def test_a_revocation_is_read_from_a_broken_frame_or_counted_as_lost(log, agent, tmp_path):
    legible, garbled = agent.handoff("legible"), agent.handoff("garbled")
    log.revoke(legible.id)
    log.revoke(garbled.id, reason="garble-this")
    agent.act("ledger.read")
    log.close()
    damage(log, b"garble-this")
    [segment] = log.path.glob("segments/*.seg")
    data = bytearray(segment.read_bytes())
    data[data.rindex(b"\xffFR1", 0, data.index(b'{"by"'))] = 0
    segment.write_bytes(data)
    done = succeed(log.path, tmp_path / "next")
    assert (done.gap, done.revocations_salvaged, done.revocations_lost) == (True, 1, 1)
    assert codes(tmp_path / "next", legible) == ["revoked"]


def test_a_restored_backup_takes_later_revocations_from_the_original(log, agent, tmp_path):
    backup(log.path, tmp_path / "copy")
    log.revoke(agent.id)
    log.close()
    done = succeed(tmp_path / "copy", tmp_path / "next", revocations_from=log.path)
    assert (done.gap, done.predecessor.sound_size, done.predecessor.known_size) == (True, 3, 5)
    assert codes(tmp_path / "next", agent) == ["revoked"]


def test_an_unknown_log_needs_its_key(log, tmp_path, monkeypatch):
    monkeypatch.setenv("ACTUM_HOME", str(tmp_path / "elsewhere"))
    with pytest.raises(actum.Damaged, match="--key"):
        succeed(log.path, tmp_path / "next")
    assert succeed(log.path, tmp_path / "next", key=log.verifier_key).gap
    with pytest.raises(actum.InvalidInput, match="already a log"):
        succeed(log.path, tmp_path / "next", key=log.verifier_key)
