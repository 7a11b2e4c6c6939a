"""A summary adds up what the log holds, and says what it cannot see."""

import json
from contextlib import suppress
from datetime import date
from decimal import Decimal

import pytest

import actum
from actum import retention
from actum.archive import store
from actum.evidence import summarize

AMOUNT = {"scope": "pay:out", "facts": {"amount": "number"}}
APPROVAL = {"scope": "pay:out", "unless": [{"fact": "amount", "max": 100}], "by": ["user:boss"]}


@pytest.fixture
def shop(tmp_path):
    with actum.Log.create(tmp_path / "shop", origin="example.com/shop", deployer="Acme") as log:
        log.publish_policy("p1", {"refund": AMOUNT, "search": "search:read"}, approvals=[APPROVAL])
        start = {"not_before": "2025-01-01T00:00:00Z"}
        ada = log.grant("user:ada", "agent:a", "pay:out,search:read", grant_id="ada", **start)
        bo = log.grant("user:bo", "agent:b", "search:read", grant_id="bo", **start)

        def row(agent, time, tool, **args):
            return {"delegation_chain": agent.chain, "timestamp": time, "tool": tool, "args": args}

        log.append(
            [
                row(ada, "2025-04-01T23:59:59Z", "refund", amount="0.10"),
                row(ada, "2025-04-02T01:00:00+02:00", "refund", amount="0.20"),
                row(ada, "2025-04-02T00:00:00Z", "search"),
                row(bo, "2025-04-02T12:00:00Z", "refund", amount="many"),
            ]
        )
        with pytest.raises(actum.Denied) as refusal:
            ada.act("refund", {"amount": 150})
        log.approve(refusal.value.action_id, by="user:boss")
        ada.act("refund", {"amount": 150})
        for agent in ada, bo:
            with suppress(actum.Denied):
                agent.act("refund", {"amount": 900})
        bo.block("search", reason="rate limit")
        log.revoke("bo")
        retention.place_hold(log, "Doe v. Acme", principals="user:ada")
        yield log


def test_what_went_ahead_against_a_rule_is_told_apart(shop, cli):
    shop.append([{"delegation_chain": ["bo"], "tool": "refund", "args": {"amount": "7.5"}}])
    [total] = summarize(shop.path).sums
    assert (total.total, total.unauthorized) == (Decimal("157.8"), Decimal("7.5"))
    rows = [line.split() for line in cli("summary", shop.path).stdout.splitlines()]
    assert ["refund", "amount", "4", "157.8", "7.5", "1,950", "1"] in rows


def test_it_counts_and_adds_exactly(shop):
    it = summarize(shop.path)
    assert it.actions == {"authorized": 4, "denied": 4, "unauthorized": 1, "unattributed": 0}
    assert [(day.name, day.total) for day in it.by_day[:2]] == [
        ("2025-04-01", 2),
        ("2025-04-02", 2),
    ]
    assert [(one.name, one.total) for one in it.by_principal] == [("user:ada", 6), ("user:bo", 3)]
    assert [(one.name, one.denied) for one in it.by_tool] == [("refund", 3), ("search", 1)]
    [total] = it.sums
    assert (total.total, total.calls, total.uncounted) == (Decimal("150.3"), 3, 1)
    assert (total.blocked, total.blocked_calls) == (1950, 3)
    causes = {(cause.code or cause.reason): cause.count for cause in it.denials}
    assert causes == {"approval_required": 2, "scope_exceeded": 1, "rate limit": 1}
    asked = it.approvals
    assert (asked.requested, asked.spent, asked.waiting) == (2, 1, 1)
    assert asked.approved_by == {"user:boss": 1}
    assert [(grant.grant_id, grant.actions) for grant in it.open_grants] == [("ada", 6)]
    assert ([hold.matter for hold in it.holds], it.unacknowledged) == (["Doe v. Acme"], 1)


def test_a_plain_date_is_a_day_in_utc(shop, cli):
    day = {"since": date(2025, 4, 1), "until": "2025-04-02"}
    assert [action.facts["amount"] for action in shop.actions(**day)] == ["0.1", "0.2"]
    result = cli("summary", shop.path, "--since", "2025-04-01", "--until", "2025-04-02")
    assert "period      1 April 2025 (UTC)\n  actions     2 authorized\n" in result.stdout
    assert cli("show", shop.path, "--since", "2025-02-30").exit_code == 2
    assert cli("grant", shop.path, "--expires-at", "2030-01-01").exit_code == 2


def test_what_was_evicted_is_owned_up_to_and_the_archive_has_it(shop, cli, tmp_path):
    whole = summarize(shop.path)
    store(shop, tmp_path / "archive", evict_before="2200-01-01")
    result = cli("summary", shop.path, "--json", "--out", tmp_path / "page.html")
    left = json.loads(result.stdout)
    assert (left["removed"]["evicted"], sum(left["actions"].values())) == (9, 0)
    assert [(it["kind"], it["records"]) for it in left["removals"]] == [("eviction", 9)]
    assert "incomplete" in result.stderr
    assert "This summary is incomplete" in (tmp_path / "page.html").read_text(encoding="utf-8")
    archived = summarize(tmp_path / "archive")
    assert (archived.by_day, archived.sums) == (whole.by_day, whole.sums)


def test_requests_warn_of_those_that_were_evicted(shop, caplog, tmp_path):
    assert len(shop.requests()) == 1 and not caplog.messages
    store(shop, tmp_path / "archive", evict_before="2200-01-01")
    assert shop.requests() == [] and "9 were evicted" in caplog.text


def test_a_damaged_log_gets_no_summary(shop, cli, tmp_path):
    shop.close()
    [segment] = shop.path.glob("segments/*")
    segment.write_bytes(segment.read_bytes().replace(b"user:bo", b"user:cy"))
    result = cli("summary", shop.path, "--out", tmp_path / "page.html")
    assert (result.exit_code, result.stdout) == (1, "") and not (tmp_path / "page.html").exists()
