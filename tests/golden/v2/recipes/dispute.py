"""Two cases on one subject, whose entries have version 2. The second meets the first's veto."""

import shutil
from contextlib import chdir
from pathlib import Path

import actum
from actum import keys, tribunal
from golden.v2.recipes.steps import TOOLS, command, describe

EXAMPLES = Path(__file__).resolve().parents[4] / "examples/tribunal"
ROLES = ("coordinator", "implementer", "verifier", "safety")


def prepare(name):
    folder = Path(name)
    folder.mkdir()
    shutil.copy(EXAMPLES / "audit_coverage/precedents.md", folder)
    shutil.copy(EXAMPLES / "autoscale_200pct/metrics.json", folder)
    (folder / "charter.yaml").write_text("must_vote: [safety]\nmust_approve: [verifier]\n")
    (folder / "validation.md").write_text("silent_p0_ratio == 0\n")
    with chdir(folder):
        sources = ["--metrics", "metrics.json", "--thresholds", "validation.md"]
        command("tribunal", "invariants", *sources, "--out", "invariants.json")
    return folder


def make():
    roles = {role: keys.new_key(f"{role}.pem") for role in ROLES}
    coordinator, implementer, verifier, safety = roles.values()
    with actum.Log.create("log", origin="example.com/dispute") as log:
        log.publish_policy("policy_1", TOOLS)
        agent = log.grant("user:a@example.com", "agent:a", "payments:*")
        log.revoke(agent.handoff("agent:b").id)
        agent.act("pay", {"amount": 900}, action_id="disputed")
        case = tribunal.open_case(prepare("vetoed"), log, "The payment", **roles)
        case.vote(safety, "DENY", "validation.md", "It has no limit.", critical_risk=True)
        case.judge(coordinator)
        case = tribunal.open_case(prepare("reopened"), log, "The payment", **roles)
        case.submit(verifier, "invariants.json")
        case.vote(implementer, "APPROVE", "record:disputed", "It was within its grant.")
        case.judge(coordinator)
    describe("log")
