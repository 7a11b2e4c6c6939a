"""An authority log and its follower, each behind a recorder, with credentials and an outage."""

import os
import time
from unittest.mock import patch

import actum
from golden.v2.recipes.steps import (
    FAR_AHEAD,
    PAY,
    TOOLS,
    attempt,
    credential,
    describe,
    write_json,
)
from recorder.recorders import Recorder

DOMAIN, OWNER, APPROVER = "example.com/authority", "user:a@example.com", "user:b@example.com"


def make_credentials(url, follower_key):
    def add(*words):
        return credential("add", url, *words)

    issuer = ("--role", "issuer", "--name", "user:*", "--scope", "search:*")
    made = {
        "agent": add("--name", "agent:lead"),
        "approver": add("--role", "approver", "--name", APPROVER),
        "host": add("--role", "host", "--key", follower_key),
        "replaced": add(*issuer, "--expires-at", FAR_AHEAD),
        "revoked": add("--role", "auditor"),
    }
    made["issuer"] = credential("replace", url, made["replaced"]["id"], "--expires-at", FAR_AHEAD)
    credential("revoke", url, made["revoked"]["id"])
    return {name: it["token"] for name, it in made.items()}


def give_authority(centre, tokens, follower_key):
    admin = centre.connect(token=tokens["admin"])
    approval = {"scope": PAY, "by": [APPROVER], "unless": [{"fact": "amount", "max": 200}]}
    admin.publish_policy("policy_1", TOOLS, approvals=[approval])
    budgets = [{"scope": PAY, "sum": "amount", "max": 100}]
    admin.grant(OWNER, "agent:lead", "*", grant_id="lead")
    admin.grant(OWNER, "agent:far", PAY, grant_id="far", budgets=budgets, home=follower_key)
    admin.grant(OWNER, "agent:paused", "*", grant_id="paused")
    issuer = centre.connect(token=tokens["issuer"])
    tokens["link"] = issuer.grant(OWNER, "agent:chat", "search:read", grant_id="chat").token
    issuer.revoke(issuer.grant(OWNER, "agent:chat", "search:read", grant_id="ended").id)
    admin.suspend("agent:far")
    admin.resume("agent:far")
    admin.suspend("agent:paused", reason="a drill")

    lead = centre.connect(token=tokens["agent"]).agent()
    lead.finish(lead.act("search", {"q": "rates"}), ["a page"])
    attempt(lead, "pay", {"amount": 300}, "request")
    centre.connect(token=tokens["approver"]).approve("request", expires_at=FAR_AHEAD)


def follow(centre, east, tokens):
    with patch.dict(os.environ, ACTUM_FOLLOW_TOKEN=tokens["host"]):
        east.start("--follow", centre.url, "--max-age", 3600)
    tokens["follower"] = credential("add", "follower", "--role", "admin")["token"]
    admin = east.connect(token=tokens["follower"])
    admin.agent("far").act("pay", {"amount": 60}, action_id="at-home")
    attempt(admin.agent("paused"), "search", {}, "suspended")
    east.stop()


def have_outages(centre, token):
    """The log is told of the first. The calls of the second still wait under the home."""
    centre.stop()
    centre.start("--observe")
    with actum.connect(centre.url, token, fail_open=True, timeout=2) as client:
        lead = client.agent()
        centre.stop()
        lead.act("search")
    centre.start("--observe")
    with actum.connect(centre.url, token, fail_open=True, timeout=2) as client:
        lead = client.agent()
        while not list(centre.log.records(kind="gap")):
            time.sleep(0.1)
        centre.stop()
        for tool in ("search", "pay", "pay"):
            lead.act(tool, {"amount": 1})


def make():
    authority = actum.Log.create("authority", origin=DOMAIN)
    follower = actum.Log.create("follower", origin="example.com/east", authority_domain=DOMAIN)
    admin = credential("add", "authority", "--role", "admin", "--name", OWNER)["token"]
    with Recorder(authority) as centre, Recorder(follower) as east:
        centre.start()
        with patch.dict(os.environ, ACTUM_TOKEN=admin):
            tokens = {"admin": admin, **make_credentials(centre.url, follower.verifier_key)}
        give_authority(centre, tokens, follower.verifier_key)
        follow(centre, east, tokens)
        have_outages(centre, tokens["agent"])
    write_json("tokens.json", tokens)
    describe("authority")
    describe("follower")
