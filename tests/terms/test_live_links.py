"""`grants` lists what is live, with what is left of each budget, also through a recorder."""

import asyncio
import json
import time
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

import actum
from actum._engine import controls
from recorder.recorders import Recorder
from terms.shop import BUDGET, PAY, TOOLS, refund


def ids(links):
    return [link.id for link in links]


@pytest.fixture
def tree(log):
    log.publish_policy("p2", TOOLS, budgets=[{"scope": PAY, "max": 5, "each": "agent"}])
    ada = log.grant("user:ada", "agent:lead", "payments:*,search:*", grant_id="a", budgets=[BUDGET])
    clerk = ada.handoff("agent:clerk", PAY, handoff_id="a1")
    clerk.handoff("agent:temp", handoff_id="a11")
    ada.handoff("agent:scout", "search:read", handoff_id="a2")
    log.grant("user:bo", "agent:clerk", "search:*", grant_id="b", expires_at=timedelta(hours=1))
    clerk.act("refund", refund("19.9"))
    return log


def test_links_come_newest_first_and_are_filtered(tree):
    assert ids(tree.grants()) == ["b", "a2", "a11", "a1", "a"]
    assert ids(tree.grants(principal="user:ada")) == ["a2", "a11", "a1", "a"]
    assert ids(tree.grants(agent="agent:clerk")) == ["b", "a1"]
    assert ids(tree.grants(scope=PAY)) == ids(tree.grants(scope="payments:*")) == ["a11", "a1", "a"]
    assert ids(tree.grants(grant="a1")) == ["a11", "a1"]
    [link] = tree.grants(agent="agent:temp")
    assert (link.parent, link.chain, link.principal) == ("a1", ["a", "a1", "a11"], "user:ada")
    assert ids(tree.grants(before=link.index)) == ["a1", "a"]
    for bad in ({"scope": "payments"}, {"grant": "never"}, {"before": -1}):
        with pytest.raises(actum.InvalidInput):
            tree.grants(**bad)


def test_what_has_ended_is_left_out_and_what_may_come_back_is_marked(tree):
    soon = timedelta(seconds=3)
    tree.grant("user:cy", "agent:brief", "*", expires_at=soon).handoff("agent:briefer")
    later = tree.grant("user:cy", "agent:later", "*", grant_id="c", not_before=timedelta(days=1))
    tree.revoke(later.handoff("agent:never").id)
    tree.revoke("a1")
    tree.suspend("agent:lead")
    time.sleep(soon.total_seconds())
    links = list(tree.grants())
    assert [(it.id, it.suspended) for it in links] == [
        ("c", False),
        ("b", False),
        ("a2", True),
        ("a", True),
    ]
    assert links[0].starts_at > datetime.now(UTC) and links[1].starts_at is None
    tree.resume("agent:lead")
    assert not any(it.suspended for it in tree.grants())


def test_each_budget_that_binds_a_link_says_what_is_left(tree):
    def left(log, agent):
        [link] = log.grants(agent=agent)
        return [(it.link, it.owner, it.max, it.left) for it in link.budgets]

    expected = [
        (None, "agent:lead", 5, 4),
        (None, "agent:clerk", 5, 4),
        (None, "agent:temp", 5, 5),
        ("a", "a", 1000, Decimal("980.1")),
    ]
    assert left(tree, "agent:temp") == expected
    assert left(tree, "agent:scout") == []
    tree.close()
    with actum.Log.open(tree.path, read_only=True) as reader:
        assert left(reader, "agent:temp") == expected
    with actum.open_verified(tree.path) as verified:
        assert left(verified, "agent:temp") == expected


def test_pages_lose_and_repeat_nothing_among_many_revoked_links(log, monkeypatch):
    async def fill():
        granting = (
            log.grant_async("user:a", "agent:a", "*", grant_id=f"g{n}") for n in range(2400)
        )
        await asyncio.gather(*granting)
        await asyncio.gather(*(log.revoke_async(f"g{n}") for n in range(2400) if n % 100))

    asyncio.run(fill())
    live = [it.grant_id for it in log.records(kind="grant") if int(it.grant_id[1:]) % 100 == 0]
    assert ids(log.grants()) == live[::-1]
    monkeypatch.setattr(controls, "PAGE_LINKS_MIN", 1)
    assert ids(log.grants()) == live[::-1]


def test_people_are_listed_and_found_by_their_own_names(tmp_path):
    with actum.Log.create(tmp_path / "hidden", origin="example.com/a", pseudonyms=True) as log:
        log.grant("user:ada", "agent:a", "*")
        assert [it.principal for it in log.grants(principal="user:ada")] == ["user:ada"]


def test_a_recorder_shows_each_caller_what_it_may_revoke(tree):
    with Recorder(tree).start() as recorder:
        auditor = recorder.connect("auditor")
        assert list(auditor.grants()) == list(tree.grants())
        assert ids(auditor.grants(scope=PAY, agent="agent:clerk")) == ["a1"]
        bo = recorder.connect("principal", "user:bo")
        assert (ids(bo.grants()), ids(bo.grants(principal="user:ada"))) == (["b"], [])
        assert ids(bo.grants(grant="a")) == ids(bo.grants(grant="never")) == []
        assert ids(recorder.connect("agent", "agent:clerk").grants()) == ["b", "a11", "a1"]
        namesake = recorder.connect("admin").grant("user:cy", "agent:clerk", "*", grant_id="c")
        own = recorder.connect(token=namesake.token)
        assert (ids(own.grants()), ids(own.grants(grant="a"))) == (["c"], [])


def test_the_command_says_what_is_left_and_how_to_go_on(tree, cli):
    tree.suspend("agent:temp")
    assert cli("grants", tree.path, "--agent", "agent:temp").stdout.splitlines() == [
        "a11  agent:temp  payments:write  for user:ada via a1  SUSPENDED, never expires",
        "  4 of 5 calls left in payments:write, by the policy for agent:lead",
        "  4 of 5 calls left in payments:write, by the policy for agent:clerk",
        "  5 of 5 calls left in payments:write, by the policy for agent:temp",
        "  980.1 of 1,000 amount left in payments:write, shared under a",
    ]
    first = cli("grants", tree.path, "--limit", 2, "--json")
    rest = cli("grants", tree.path, "--json", *first.stderr.split()[-2:])
    lines = (first.stdout + rest.stdout).splitlines()
    assert [json.loads(line)["id"] for line in lines] == ids(tree.grants())
    assert cli("grants", tree.path, "--agent", "x").stdout == "No such grant or hand-off is live.\n"
