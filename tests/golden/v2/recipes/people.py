"""A log with pseudonyms, payloads and an encrypted key, and its bundle and backup."""

import actum
from actum import evidence, keys, operations, payloads, retention
from golden.v2.recipes.steps import PASSPHRASE, TOOLS, describe

KEPT, ERASED, HELD = "user:é@example.com", "user:b@example.com", "customer:c@example.com"


def make():
    options = {"pseudonyms": True, "keep_payloads": True, "passphrase": PASSPHRASE}
    with actum.Log.create("log", origin="example.com/people", **options) as log:
        log.publish_policy("policy_1", TOOLS)
        kept = log.grant(KEPT, "agent:kept", "search:read", grant_id="kept")
        erased = log.grant(ERASED, "agent:erased", "search:read", grant_id="erased")
        kept.finish(kept.act("search", {"q": "é\t😀"}, action_id="kept"), ["a page"])
        erased.finish(erased.act("search", {"q": "to erase"}, action_id="erased"), ["to erase"])
        with payloads.about(HELD):
            kept.finish(kept.act("search", {"q": "an order"}, action_id="held"), {"order": 7})
        retention.place_hold(log, "matter_1", subjects=[HELD], by=KEPT, reason="a notice")
        log.revoke("erased")
        payloads.erase(log, ERASED, by=KEPT, reason="request 1")
        keys.rotate(log, passphrase=PASSPHRASE)
        kept.act("search", {"q": "later"}, action_id="later")
        evidence.write_bundle(log, "bundle.json", ["kept", "erased", "later"], payloads=True)
    operations.backup("log", "backup")
    describe("log")
