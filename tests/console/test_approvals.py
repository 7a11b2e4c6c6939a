import json

import pytest

import actum
from actum import keys, payloads
from actum._recorder.console import arguments, requests
from actum._recorder.console.text import visible
from console.visits import attempt, link, listed, new_shop, words

CALL = {"amount": 300, "card": {"digits": [4242, "42"]}, "note": "lost parcel"}
APPROVAL = {"decision": "approved", "by": "user:boss"}


def ask(log, args=CALL, action_id="asked"):
    assert not attempt(log.agent("g"), "refund", args, action_id=action_id)


def test_an_approver_sees_the_call_and_lets_it_through_once(shop, host):
    ask(shop)
    ask(shop, action_id="again")
    page = host.get("approvals")
    assert listed(page, "request") == ["asked"]
    assert "and 1 time since" in words(page) and "Waits for user:boss" in words(page)
    told = words(host.get("request", id="asked"))
    for said in "Match the logged hash", "amount 300", "digits[0] 4242", "note lost parcel":
        assert said in told
    assert "will pass once" in words(host.post("answer", APPROVAL, id="asked"))
    assert [attempt(shop.agent("g"), "refund", CALL) for _ in range(2)] == [True, False]
    assert "Approved and used" in words(host.get("request", id="asked"))


def test_a_rejection_ends_the_request(shop, host):
    ask(shop)
    done = host.post("answer", {"decision": "rejected", "reason": "it arrived"}, id="asked")
    assert "it arrived" in words(done) and shop.request("asked").state == "rejected"
    assert "No call waits" in words(host.get("approvals"))
    assert host.post("answer", APPROVAL, id="asked").status_code == 403


def test_a_named_admin_may_reject_as_an_approver(shop, visit):
    ask(shop)
    admin = visit(shop, by="user:ops")
    assert "Reject as user:boss" in words(admin.get("request", id="asked"))
    admin.post("answer", {"decision": "rejected", "chosen": "user:boss"}, id="asked")
    assert shop.request("asked").state == "rejected"


def test_an_approver_who_has_enrolled_a_key_must_sign(shop, host, tmp_path):
    keys.enrol(shop, "user:boss", keys.new_key(tmp_path / "boss.pem"))
    ask(shop)
    refused = host.post("answer", APPROVAL, id="asked")
    assert refused.status_code == 403 and "sign" in words(refused)
    assert shop.request("asked").state == "open"


def test_it_says_when_only_a_hash_is_known(tmp_path, visit):
    with new_shop(tmp_path / "log") as log:
        ask(log)
        told = words(visit(log).get("request", id="asked"))
        assert log.request("asked").args_hash in told
    for said in "Only a hash is known", "amount 300", "arguments that this page does not show":
        assert said in told


def test_altered_arguments_are_not_shown(shop, host):
    ask(shop)
    [pack] = shop.path.glob("payloads/v2/*.pack")
    pack.write_bytes(pack.read_bytes().replace(b"lost parcel", b"free parcel"))
    told = words(host.get("request", id="asked"))
    assert "Altered" in told and "parcel" not in told
    assert host.get("arguments", id="asked").status_code == 404


def test_erased_arguments_are_said_to_be_so(shop, host):
    with payloads.about("ada"):
        ask(shop)
    payloads.erase(shop, subject="ada")
    assert "was erased" in words(host.get("request", id="asked"))


def test_long_arguments_are_never_shown_in_part(shop, host):
    ask(shop, call := {"amount": 300, "text": "x" * arguments.SHOWN_CHARACTERS_MAX})
    page = host.get("request", id="asked")
    assert "too long to show" in words(page) and "x" * 20 not in page.text
    assert host.client.get(link(page, "Download them")).json() == call


def test_deep_and_wide_arguments_are_shown_whole(shop, host):
    deep = json.loads("[" * 40 + '"core"' + "]" * 40)
    ask(shop, {"amount": 300, "deep": deep, "wide": [*range(900), "last"], "none": {}})
    told = words(host.get("request", id="asked"))
    assert '"core"' in told and '"last"' in told and "none {}" in told


@pytest.mark.parametrize(
    "code", [0x0, 0x9, 0xA0, 0xAD, 0x200D, 0x202E, 0x2066, 0x2800, 0x3164, 0xFE0F, 0xE0041]
)
def test_a_character_that_draws_nothing_is_spelled_out(code):
    assert visible(f"é<{chr(code)}字") == f"<bdi>é&lt;<mark>U+{code:04X}</mark>字</bdi>"


def test_an_approver_is_warned_of_what_can_deceive(shop, host):
    ask(shop, {"amount": 300, "to\u200b": "p\u0430ypal \u202egpj.exe"})
    ask(shop, {"amount": 300, "note": "Привет,\nAda"}, "plain")
    told = words(host.get("request", id="asked"))
    for said in "toU+200B", "U+202Egpj.exe", "that are invisible", "mixes Latin":
        assert said in told
    told = words(host.get("request", id="plain"))
    assert "invisible" not in told and "mixes" not in told


def test_a_page_reads_only_the_latest_requests_and_says_so(shop, host, monkeypatch):
    monkeypatch.setattr(requests, "READ_MAX", 2)
    for number in range(5):
        ask(shop, {"amount": 300 + number}, f"r{number}")
    page = host.get("approvals")
    assert "an earlier one may still wait" in words(page)
    seen = [listed(page, "request")]
    while older := link(page, "Look further back"):
        seen.append(listed(page := host.client.get(older), "request"))
    assert seen == [["r3", "r4"], ["r1", "r2"], ["r0"]]
    assert actum.verify(shop.path).ok
