"""A recorder remembers what each sender may do, and must forget it in time.

The token in a batch's header is checked afresh for every batch. So each request here has a token
of its own, and travels under the header of another credential that stays in force.
"""

import itertools
import json
import os
import time
from datetime import UTC, datetime, timedelta

import pytest

import actum

HASH = "sha256:" + "0" * 64
NUMBERS = itertools.count()


def act(token, link):
    named = {"action_id": f"permit_{next(NUMBERS)}", "tool": "web.search", "args_hash": HASH}
    return {"op": "act", "token": token, "link": link, **named}


def outcome(token, action, link=None):
    named = {"op": "outcome", "token": token, "action_id": action["action_id"], "status": "ok"}
    return named | ({} if link is None else {"link": link})


@pytest.fixture
def send(recorder):
    """Sends one batch, and says how each request ended."""
    carrier = recorder.token("agent", "agent:carrier")

    def end(result):
        told = result.get("problem", result)
        return told.get("code") or told.get("error") or told.get("verdict") or "recorded"

    def post(*requests, header=carrier):
        body = json.dumps({"requests": requests})
        response = recorder.http("POST", "/v1/batch", body, header, Actum_Protocol="2")
        assert response.status == 200, response.data
        return [end(result) for result in json.loads(response.data)["results"]]

    return post


@pytest.fixture
def hire(recorder):
    """Makes a grant to a new name. Gives a credential's id and token, and the grant's id."""

    def make(**options):
        name = f"agent:permit_{next(NUMBERS)}"
        link = recorder.log.grant("user:a", name, "search:*").id
        keys = [recorder.log.verifier_key]
        credential_id, token = recorder.credentials.add(keys, "agent", [name], **options)
        return credential_id, token.text(), link

    return make


def use(send, token, link):
    """Has both of a sender's permits remembered. Gives an action that is still open."""
    done, still_open = act(token, link), act(token, link)
    assert send(done, still_open) == ["authorized"] * 2
    assert send(outcome(token, done)) == ["recorded"]
    return still_open


def test_a_revoked_credential_and_its_child_stop_with_the_next_batch(recorder, send, hire, cli):
    (credential_id, token, link), (_, other, other_link) = hire(), hire()
    child = recorder.connect(token=token).agent(link).handoff("agent:child")
    mine, childs = use(send, token, link), use(send, child.token, child.id)
    use(send, other, other_link)
    assert cli("credential", "revoke", recorder.log.path, credential_id).exit_code == 0
    size = recorder.log.size
    asked = act(token, link), outcome(token, mine), act(child.token, child.id)
    assert send(*asked, outcome(child.token, childs)) == ["bad_credential"] * 4
    assert recorder.log.size == size
    assert send(act(other, other_link)) == ["authorized"]


@pytest.mark.parametrize("fate", ["expired", "replaced"])
def test_a_credential_ends_on_time_though_nothing_is_written(recorder, send, hire, fate):
    # On a slow machine it may end before its first use, and a longer life is tried.
    for seconds in (0.5, 2, 8, 30):
        end = datetime.now(UTC) + timedelta(seconds=seconds)
        try:
            credential_id, token, link = hire(expires_at=end + timedelta(days=fate == "replaced"))
        except actum.InvalidInput:
            continue
        if fate == "replaced":
            recorder.credentials.replace(
                credential_id, os.urandom(32).hex(), old_until=end, expires_at=None, by=None
            )
        done, still_open = act(token, link), act(token, link)
        ends = send(done, still_open) + send(outcome(token, done))
        if datetime.now(UTC) < end:
            break
    assert ends == ["authorized", "authorized", "recorded"]
    while datetime.now(UTC) <= end:
        time.sleep(0.02)
    size = recorder.log.size
    assert send(act(token, link), outcome(token, still_open)) == ["bad_credential"] * 2
    assert recorder.log.size == size


def test_a_remembered_permit_does_not_outlast_its_link(recorder, send, hire):
    _, token, link = hire()
    child = recorder.connect(token=token).agent(link).handoff("agent:child")
    still_open = use(send, token, link)
    use(send, child.token, child.id)
    recorder.log.revoke(link)
    assert send(act(token, link), act(child.token, child.id)) == ["revoked"] * 2
    assert send(outcome(token, still_open)) == ["recorded"]


def test_a_revocation_binds_the_rest_of_its_own_batch(send, hire):
    _, token, link = hire()
    revoke = {"op": "revoke", "token": token, "target": link}
    assert send(act(token, link), revoke, act(token, link)) == ["authorized", "recorded", "revoked"]


def test_a_permit_is_for_one_token_and_one_link(recorder, send, hire):
    (_, token, link), (_, other, other_link) = hire(), hire()
    child = recorder.connect(token=token).agent(link).handoff("agent:child")
    senders = [(token, link), (other, other_link), (child.token, child.id)]
    actions = [use(send, *sender) for sender in senders]
    size = recorder.log.size
    for (mine, my_link), (theirs, action) in itertools.product(
        senders, zip(senders, actions, strict=True)
    ):
        if mine != theirs[0]:
            endings = [outcome(mine, action, it) for it in (None, my_link, theirs[1])]
            assert send(act(mine, theirs[1]), *endings) == ["forbidden", *["not_found"] * 3]
    assert recorder.log.size == size


def test_a_token_and_a_link_that_join_to_the_same_text_share_no_permit(send, hire):
    _, token, link = hire()
    shifted = act(token + link[0], link[1:]), act(token[:-1], token[-1] + link)
    assert send(act(token, link), *shifted) == ["authorized", *["bad_credential"] * 2]


def test_a_request_without_a_token_has_that_of_its_own_batch(send, hire):
    _, token, link = hire()
    assert send(act(None, link), header=token) == ["authorized"]
    assert send(act(None, link)) == ["forbidden"]
    assert send(act("", link), header=token) == ["bad_credential"]


def test_a_refusal_is_not_remembered(recorder, send):
    token, link = recorder.token("agent", "agent:early"), f"grant_late_{next(NUMBERS)}"
    assert send(act(token, link)) == ["forbidden"]
    recorder.log.grant("user:a", "agent:early", "search:*", grant_id=link)
    assert send(act(token, link)) == ["authorized"]
