"""A log with every sort of term, and its bundle, archive, backup and successors."""

import asyncio
import shutil
import subprocess
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

import actum
from actum import archive, evidence, keys, operations, retention
from golden.v2.recipes.steps import FAR_AHEAD, LONG_AGO, PAY, attempt, command, describe

OWNER, SIGNER, APPROVER = "user:a@example.com", "user:b@example.com", "user:c@example.com"
TOOLS = {
    "search": "search:read",
    "pay": {
        "scope": PAY,
        "facts": {"amount": "number", "account": {"type": "text", "from": "/customer/id"}},
    },
    "split": {"scope": PAY, "facts": {"amount": {"type": "number", "list": True}}},
    "read": {"scope": "files:read", "facts": {"path": "path"}},
    "fetch": {"scope": "web:read", "facts": {"url": "host"}},
}
TERMS = {
    "tool_patterns": {"shell.*": {"scope": "shell:run", "facts": {"line": "command"}}},
    "limits": [
        {"scope": PAY, "fact": "amount", "min": 0, "max": 900},
        {"scope": "files:read", "fact": "path", "under": ["/data"]},
        {"scope": "web:read", "fact": "url", "in": ["example.com"]},
        {"scope": "shell:run", "fact": "line", "under": ["git status"]},
    ],
    "budgets": [
        {"scope": "web:read", "max": 100, "per": "month"},
        {"scope": "shell:run", "max": 2, "each": "agent"},
    ],
    "approvals": [
        {"scope": PAY, "by": [SIGNER, APPROVER], "unless": [{"fact": "amount", "max": 200}]}
    ],
}
RULES = [
    {"name": "brief", "basis": "a test", "minimum": "1 second", "scope": "search:read"},
    {"preset": "sox", "scope": PAY},
]


def payment(amount):
    return {"amount": amount, "customer": {"id": 7}}


def give_authority(log):
    log.publish_policy("policy_1", TOOLS, by=OWNER, **TERMS)
    retention.publish(log, RULES)
    keys.enrol(log, SIGNER, keys.new_key("signer.pem"))
    periods = [{"scope": "search:read", "max": 5, "per": it} for it in ("minute", "hour", "day")]
    for name, scope, terms in [
        ("clerk", "*", {"budgets": [{"scope": PAY, "sum": "amount", "max": 2000}]}),
        ("reader", "search:read", {"budgets": [{"scope": "search:read", "max": 3}]}),
        ("pair", PAY, {"approvals": [{"scope": PAY, "by": [OWNER, APPROVER], "needed": 2}]}),
        ("trial", PAY, {"observe": True}),
        ("paused", "*", {}),
        ("nightly", "*", {"budgets": [*periods, {"scope": "files:read", "max": 5, "per": "day"}]}),
    ]:
        log.grant(OWNER, f"agent:{name}", scope, grant_id=name, not_before=LONG_AGO, **terms)


def make_calls_to_evict(log):
    clerk = log.agent("clerk")
    clerk.finish(clerk.act("pay", payment(100), action_id="evicted"), {"paid": True})
    log.agent("trial").act("pay", payment(901), action_id="evicted-violation")
    log.close_segment()


def make_calls_to_dispose_of(log):
    reader = log.agent("reader")
    for _ in range(2):
        reader.finish(reader.act("search"))
    log.agent("trial").act("search")


def step_the_clock_back(log):
    """The calls of the day before write their daily totals as `ahead`."""
    script = """
import actum
with actum.Log.open("log") as log:
    log.agent("nightly").act("search")
    log.agent("nightly").act("read", {"path": "/data/a"}, action_id="ahead")
"""
    log.agent("nightly").act("search")
    log.agent("nightly").act("read", {"path": "/data/a"}, action_id="before-the-step")
    subprocess.run(["faketime", "-f", "-1d", sys.executable, "-c", script], check=True, timeout=120)


def meet_the_terms(log):
    clerk = log.agent("clerk")
    for action_id, tool, args in [
        ("paid", "pay", payment("19.90")),
        ("split", "split", {"amount": [30, 50.1]}),
        ("too-much", "pay", payment(901)),
        ("unreadable", "pay", payment("a lot")),
        ("read", "read", {"path": "/data/é"}),
        ("outside", "read", {"path": "/data2"}),
        ("fetched", "fetch", {"url": "https://EXAMPLE.com/a"}),
        ("ran", "shell.run", {"line": "git status -s"}),
    ]:
        attempt(clerk, tool, args, action_id)
    budget = {"scope": PAY, "sum": "amount", "max": 50}
    limit = {"scope": PAY, "fact": "amount", "max": 60}
    terms = {"limits": [limit], "budgets": [budget]}
    junior = clerk.handoff("agent:junior", PAY, handoff_id="junior", **terms)
    attempt(junior, "pay", payment(51), "over-budget")
    log.revoke("junior", by=OWNER, reason="done")
    attempt(junior, "pay", payment(1), "revoked")


def ask_for_approvals(log, signer):
    clerk = log.agent("clerk")
    for action_id, amount in {"spent": 300, "unspent": 400, "rejected": 500, "open": 600}.items():
        attempt(clerk, "pay", payment(amount), action_id)
    log.approve("spent", by=APPROVER)
    clerk.act("pay", payment(300), action_id="approved")
    approval = keys.sign_approval(signer, log.request("unspent"), by=SIGNER, expires_at=FAR_AHEAD)
    approval.write("approval.json")
    keys.submit(log, approval)
    log.reject("rejected", by=APPROVER, reason="no invoice")
    keys.sign_rejection(signer, log.request("open"), by=SIGNER).write("unsent-rejection.json")
    attempt(log.agent("pair"), "pay", payment(10), "half")
    log.approve("half", by=APPROVER, expires_at=FAR_AHEAD)


def suspend(log):
    log.suspend("agent:clerk", by=OWNER, reason="a drill")
    attempt(log.agent("clerk"), "pay", payment(1), "suspended")
    log.resume("agent:clerk", by=OWNER)
    log.suspend("agent:paused", by=OWNER)


async def call_at_once(log):
    """One batch has many actors, and the next has their outcomes, with each form of id."""
    agents = [log.grant(OWNER, f"agent:task-{n}", "files:read") for n in range(3)]
    agents += [it.handoff(f"{it.name}-child") for it in agents] + [log.agent("clerk")]
    ids = [None] * 5 + ["act_" + "0123456789abcdef" * 2, "at-once"]
    statuses = ["ok"] * 5 + ["cancelled", "error"]
    receipts = await asyncio.gather(
        *(
            agent.act_async("read", {"path": "/data/a"}, action_id=action_id)
            for agent, action_id in zip(agents, ids, strict=True)
        )
    )
    await asyncio.gather(
        *(
            agent.finish_async(receipt, {"bytes": 1}, status=status)
            for agent, receipt, status in zip(agents, receipts, statuses, strict=True)
        )
    )


def acknowledge(log, signer):
    log.agent("trial").act("pay", payment(902), action_id="acknowledged")
    report = actum.verify("log")
    statement = operations.sign_acknowledgement(log, report, reason="a trial", signer=signer)
    statement.write("acknowledgement.json")
    keys.submit(log, statement)
    log.agent("trial").act("pay", payment(300), action_id="unacknowledged")


def dispose_and_evict(log, evict_before):
    """An eviction record has the archive's whole path, so that is one which any machine has."""
    place = Path("/tmp/example-archive")
    place.mkdir()
    try:
        archive.store(log, place)
        time.sleep(2)
        retention.apply(log)
        archive.store(log, place, evict_before=evict_before)
        archive.store(log, place)
    finally:
        shutil.move(place, "archive")


def make():
    with actum.Log.create("log", origin="example.com/shop", deployer="org:example") as log:
        give_authority(log)
        signer = keys.load_key("signer.pem")
        make_calls_to_evict(log)
        evict_before = datetime.now(UTC)
        make_calls_to_dispose_of(log)
        step_the_clock_back(log)
        meet_the_terms(log)
        keys.rotate(log)
        ask_for_approvals(log, signer)
        suspend(log)
        asyncio.run(call_at_once(log))
        acknowledge(log, signer)
        dispose_and_evict(log, evict_before)
        evidence.write_bundle(log, "bundle.json", tool="pay")
        archive.export(log, "filtered", "jsonl", verdict="unauthorized")
        pin = f"principal {SIGNER} {keys.verifier_key(signer, SIGNER)}"
        Path("trust").write_text(f"log {log.verifier_key}\n{pin}\n")
    command("tail", "log", "--once", "--start", 0, "--cursor", "cursor")
    operations.succeed("log", "between", origin="example.com/shop-2")
    operations.succeed("between", "successor", origin="example.com/shop-3")
    shutil.rmtree("between")
    with actum.Log.open("successor") as log:
        log.agent("clerk").act("pay", payment(25), action_id="carried-on")
    describe("log")
    describe("successor")
