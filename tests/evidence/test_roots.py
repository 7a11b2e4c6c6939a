"""Root records let a bundle leave out what does not bear on it, and nothing that does."""

import base64
import json
import random
import shutil
from contextlib import suppress
from pathlib import Path

import pytest

import actum
from actum import keys
from actum.evidence import write_bundle
from engine import forge
from engine.forge import b64, sha256
from keys.parties import KEY, Outside, key_record
from reference.both import agree

GOLDEN = Path(__file__).parents[1] / "golden" / "v1"
TOOLS = {"ledger.read": "payments:read"}
ALICE, BOSS = "user:a@example.com", "user:boss"
COUNTED_KINDS_END = 64


def kind_of(record):
    return base64.b64decode(record["envelope"])[1]


def kinds(document):
    return [kind_of(record) for record in document["records"] if record["body"]]


def bodies(document, kind):
    shown = (it for it in document["records"] if it["body"] and kind_of(it) == kind)
    return [json.loads(record["body"]) for record in shown]


def without(document, *indexes):
    return document | {"records": [it for it in document["records"] if it["index"] not in indexes]}


def damage(report):
    return [it["code"] for it in report["findings"] if it["severity"] == "damage"]


def codes(report):
    return [finding["code"] for finding in report["findings"]]


def verdicts(report):
    assert report["intact"], report["findings"]
    return [(verdict["verdict"], verdict["code"]) for verdict in report["verdicts"]]


def observed(log, link_id):
    """Logs a call that goes ahead whatever its verdict."""
    with actum.Log.open(log.path, mode="observe") as observing:
        return observing.agent(link_id).act("ledger.read")


def add_strangers(log, numbers):
    """For each number a revocation, a suspension, a key and a policy that concern nobody else."""
    for n in numbers:
        log.grant(f"user:stranger{n}", f"agent:stranger{n}", "*", grant_id=f"stranger{n}")
        log.revoke(f"stranger{n}", reason="dismissed")
        log.suspend(f"user:stranger{n}", reason="dismissed")
        keys.enrol(log, f"user:stranger{n}", Outside(n))
        log.publish_policy(f"stranger{n}", TOOLS)


@pytest.fixture
def bundle(tmp_path):
    def make(log, *action_ids, **options):
        write_bundle(log, tmp_path / "made.json", action_ids, **options)
        return json.loads((tmp_path / "made.json").read_bytes())

    return make


@pytest.fixture
def check(tmp_path):
    """Gives the report on a bundle's JSON, on which both verifiers must agree."""

    def run(document, key):
        (tmp_path / "checked.json").write_text(json.dumps(document))
        return agree(tmp_path / "checked.json", key=key)

    return run


def test_a_bundle_shows_nothing_of_strangers_and_hardly_grows_with_them(log, agent, bundle, check):
    sizes = []
    for before, after in (range(2), range(2, 4)), (range(4, 34), range(34, 64)):
        add_strangers(log, before)
        log.publish_policy(version := f"own{len(sizes)}", TOOLS)
        action = agent.act("ledger.read")
        add_strangers(log, after)
        document = bundle(log, action.action_id)
        assert verdicts(check(document, log.verifier_key)) == [("authorized", None)]
        assert kinds(document) == [
            *(forge.GENESIS, forge.GRANT, forge.POLICY, forge.ROOT, forge.ACTION, forge.ROOT)
        ]
        assert [it["policy_version"] for it in bodies(document, forge.POLICY)] == [version]
        assert [it["index"] for it in document["maps"]] == [action.index - 1, log.size - 1]
        assert not any(word in json.dumps(document) for word in ("stranger", "dismissed"))
        sizes.append(len(json.dumps(document)))
    assert sizes[1] < 1.5 * sizes[0] < 12_000


def test_roots_begin_with_the_ninth_trust_record_or_the_first_revocation(log, agent, tmp_path):
    def roots(log):
        return [record.index for record in log.records(kind="root")]

    for n in range(2, 8):
        log.publish_policy(f"policy_{n}", TOOLS)
    assert roots(log) == []
    log.publish_policy("policy_8", TOOLS)
    agent.act("ledger.read")
    assert roots(log) == [10]
    with actum.Log.create(tmp_path / "other", origin="example.com/other") as other:
        other.revoke(other.grant(ALICE, "agent:a", "*").id)
        assert roots(other) == [3]
        assert [record.kind for record in other.records()] == ["genesis", "grant", "revocation"]


def revoke_the_grant(log, grant, child):
    log.revoke(grant.id)


def revoke_the_handoff(log, grant, child):
    log.revoke(child.id)


def suspend_the_principal(log, grant, child):
    log.suspend(ALICE)


def suspend_the_agent_between(log, grant, child):
    log.suspend("agent:planner")


def suspend_the_agent_again(log, grant, child):
    log.suspend("agent:clerk")
    log.resume("agent:clerk")
    log.suspend("agent:clerk")


def withdraw_the_tool(log, grant, child):
    log.publish_policy("strict", {"web.search": "search:read"})


@pytest.mark.parametrize(
    ("event", "fault"),
    [
        (revoke_the_grant, "revoked"),
        (revoke_the_handoff, "revoked"),
        (suspend_the_principal, "suspended"),
        (suspend_the_agent_between, "suspended"),
        (suspend_the_agent_again, "suspended"),
        (withdraw_the_tool, "unknown_tool"),
    ],
)
def test_what_bound_an_action_cannot_be_left_out(event, fault, log, agent, bundle, check):
    child = agent.handoff("agent:clerk")
    add_strangers(log, [0])
    earlier = child.act("ledger.read")
    start = log.size
    event(log, agent, child)
    end = log.size
    log.suspend("user:stranger")
    action = observed(log, child.id)
    add_strangers(log, [1])
    key, document = log.verifier_key, bundle(log, earlier.action_id, action.action_id)
    assert verdicts(check(document, key)) == [("authorized", None), ("unauthorized", fault)]

    binding = [it["index"] for it in document["records"] if start <= it["index"] < end]
    assert binding == list(range(start, end, 2))
    code = "trust_record_omitted" if event is withdraw_the_tool else "revocation_omitted"
    for hidden in binding[-1:], binding:
        assert damage(check(without(document, *hidden), key)) == [code]

    # The root from before the event cannot take the place of the action's own.
    first, own, last = document["maps"]
    fallen_back = without(document, *binding, own["index"]) | {"maps": [first, last]}
    assert damage(check(fallen_back, key)) in (["revocation_omitted"], ["trust_record_omitted"])


def test_each_key_record_of_a_signer_is_needed(log, bundle, check):
    old, new, planner, boss = map(Outside, range(100, 104))
    for subject, signer in (ALICE, old), ("agent:planner", planner), (BOSS, boss):
        keys.enrol(log, subject, signer)
    keys.enrol(log, ALICE, new, replaces=old)
    add_strangers(log, range(2))
    terms = [{"scope": "payments:read", "by": [BOSS]}]
    agent = log.grant(ALICE, "agent:planner", "payments:read", signer=new, approvals=terms)
    with pytest.raises(actum.Denied) as request:
        agent.act("ledger.read")
    log.approve(request.value.action_id, by=BOSS, signer=boss)
    action = agent.act("ledger.read")
    domain = "example.com/agents"
    keys.recover(log, keys.sign_recovery(Outside(104), ALICE, domain=domain, reason="lost"))
    add_strangers(log, [2])
    key, document = log.verifier_key, bundle(log, action.action_id)

    report = check(document, key)
    assert (verdicts(report), codes(report)) == ([("authorized", None)], ["key_recovered"])
    subjects = [it["subject"] for it in bodies(document, KEY)]
    assert subjects == [ALICE, "agent:planner", BOSS, ALICE, ALICE]
    for record in document["records"]:
        if kind_of(record) == KEY:
            report = check(without(document, record["index"]), key)
            assert damage(report) == ["trust_record_omitted"]
        elif kind_of(record) == forge.APPROVAL:
            report = check(without(document, record["index"]), key)
            assert verdicts(report) == [("unauthorized", "approval_required")]


def test_a_revocation_after_the_action_cannot_be_left_out(log, agent, bundle, check):
    add_strangers(log, [0])
    action = agent.act("ledger.read")
    index = log.size
    log.revoke(agent.id)
    add_strangers(log, [1])
    key, document = log.verifier_key, bundle(log, action.action_id)
    assert verdicts(check(document, key)) == [("authorized", None)]
    assert [it["target"] for it in bodies(document, forge.REVOCATION)] == [agent.id]
    assert damage(check(without(document, index), key)) == ["revocation_omitted"]


def test_edited_maps_are_refused(log, agent, bundle, check):
    other = log.grant("user:b", "agent:b", "*")
    log.revoke(agent.id)
    add_strangers(log, range(2))
    action, unrelated = observed(log, agent.id), other.act("ledger.read")
    add_strangers(log, [2])
    key, document = log.verifier_key, bundle(log, action.action_id)
    own, last = document["maps"]
    proof, root = base64.b64decode(own["proof"]), bodies(document, forge.ROOT)[0]["root"]
    omitted = {"revocation_omitted", "trust_record_omitted"}

    def outcome(maps):
        [code] = damage(check(document | {"maps": maps}, key))
        return code

    def with_proof(data):
        return [own | {"proof": b64(data)}, last]

    assert outcome([own, own, last]) == "bad_proof"
    assert outcome([own | {"proof": last["proof"]}, last]) == "bad_proof"
    assert outcome([own, last, own | {"index": 0}]) == "bad_proof"
    assert outcome([own, last, own | {"index": 2**64 - 1}]) == "bad_proof"
    assert outcome([own | {"extra": 1}, last]) == "malformed_bundle"
    for data in b"", proof[:-1], proof + b"\0":
        assert outcome(with_proof(data)) == "bad_proof"
    for at in random.Random(1).sample(range(len(proof)), 40):
        changed = proof[:at] + bytes([proof[at] ^ 1]) + proof[at + 1 :]
        assert outcome(with_proof(changed)) == "bad_proof", at
    for maps in [], [own], [last]:
        assert outcome(maps) in omitted

    # These parts are true, and do not reach the topics that the action needs.
    assert outcome(with_proof(b"\0" + bytes.fromhex(root))) in omitted
    borrowed = bundle(log, unrelated.action_id)["maps"]
    assert [it["index"] for it in borrowed] == [own["index"], last["index"]]
    assert outcome(borrowed) in omitted


@pytest.mark.parametrize("seed", range(4))
def test_a_bundle_gives_the_logs_verdict_and_needs_each_counted_record(seed, log, bundle, check):
    rng, names = random.Random(seed), ["agent:0", "agent:1", "agent:2", "user:0", "user:1"]
    links = [log.grant(f"user:{n % 2}", f"agent:{n % 3}", "*", grant_id=f"g{n}") for n in range(6)]
    add_strangers(log, [0])
    for step in range(30):
        link, name = rng.choice(links), rng.choice(names)
        with suppress(actum.Denied):
            match rng.randrange(6):
                case 0:
                    log.revoke(link.id)
                case 1 if name in {it.name for it in log.suspended()}:
                    log.resume(name)
                case 1:
                    log.suspend(name)
                case 2:
                    log.publish_policy(f"p{step}", rng.choice([TOOLS, TOOLS, {"t": "a:b"}]))
                case 3:
                    links.append(link.handoff(rng.choice(names[:3])))
                case _:
                    observed(log, link.id)
    actions = list(log.actions())
    assert len(actions) > 4
    for action in actions:
        document = bundle(log, action.action_id)
        assert verdicts(check(document, log.verifier_key)) == [(action.verdict, action.code)]
        for record in document["records"]:
            if kind_of(record) < COUNTED_KINDS_END:
                assert not check(without(document, record["index"]), log.verifier_key)["intact"]


def root_record(writer, hidden=()):
    """The root as docs/spec/format.md defines it, but for the records at the `hidden` indexes."""
    values = {}
    for index, record in enumerate(writer.records):
        if record.kind >= COUNTED_KINDS_END or index in hidden:
            continue
        topic = bytes(32)
        for sort, member in enumerate(["policy_version", "subject", "name", "target"], 1):
            if member in record.body:
                topic = bytes([sort]) + sha256(record.body[member].encode())[1:]
        if record.kind == forge.POLICY and topic not in values:
            values[b"\1" * 32] = sha256(bytes(32) + index.to_bytes(8))
        values[topic] = sha256(values.get(topic, bytes(32)) + index.to_bytes(8))

    def hash_of(topics):
        if len(topics) == 1:
            return sha256(b"\2" + topics[0] + values[topics[0]])
        shift = (int.from_bytes(topics[0]) ^ int.from_bytes(topics[-1])).bit_length() - 1
        left = [it for it in topics if not int.from_bytes(it) >> shift & 1]
        return sha256(bytes([3, 255 - shift]) + hash_of(left) + hash_of(topics[len(left) :]))

    return forge.Record(forge.ROOT, {"root": hash_of(sorted(values)).hex()})


@pytest.fixture
def writer():
    """Has each sort of topic, and no root yet. Record 8 revokes the grant `g`."""
    writer = forge.Forge(version=2)
    said = {"name": "user:b", "by": "user:a", "timestamp": forge.time_text(forge.START)}
    suspension = forge.Record(forge.SUSPENSION, said | {"nonce": "0" * 32})
    writer.add(
        forge.policy(policy_version="policy_0"),
        forge.policy(),
        forge.grant(),
        key_record("enrol", Outside(1), subject="user:b"),
        suspension,
        forge.Record(forge.RESUME, said | {"suspensions": [suspension.hash.hex()]}),
        forge.revocation("other"),
        forge.revocation("g"),
    )
    return writer


@pytest.fixture
def saved(writer, tmp_path):
    """Ends the forged log with an action under `g`, in a segment of its own."""

    def save():
        writer.roll()
        writer.add(forge.action())
        return writer.save(tmp_path / "forged")

    return save


def test_a_root_made_from_the_format_page_is_accepted(writer, saved, bundle, check):
    writer.add(root_record(writer))
    path = saved()
    assert codes(agree(path, key=writer.key)) == ["revoked"]
    with actum.Log.open(path, read_only=True) as log:
        document = bundle(log, "a", checkpoint=writer.checkpoint())
    assert [it["index"] for it in document["records"]] == [0, 2, 3, 8, 9, 10]
    assert verdicts(check(document, writer.key)) == [("unauthorized", "revoked")]


@pytest.mark.parametrize("hidden", [0, 1, 2, 4, 5, 6, 7, 8])
def test_a_root_that_passes_over_a_record_is_damage(hidden, writer, saved):
    index = writer.add(root_record(writer, [hidden]))
    # A later root that is right does not make up for it.
    writer.add(forge.revocation("later"))
    writer.add(root_record(writer))
    path = saved()
    report = agree(path, key=writer.key)
    assert [(it["code"], it["index"]) for it in report["findings"]] == [("wrong_root", index)]
    for threads in 1, 2:
        report = actum.verify(path, key=writer.key, threads=threads)
        found = [(it.code, it.index) for it in report.findings if it.severity == "damage"]
        assert (report.intact, found) == (False, [("wrong_root", index)])


@pytest.mark.parametrize("has_root_before", [False, True])
@pytest.mark.parametrize("has_root_after", [False, True])
def test_a_repeated_policy_version_cannot_pass_for_the_first(
    has_root_before, has_root_after, tmp_path, bundle, check
):
    writer = forge.Forge(version=2)
    first = writer.add(forge.policy())
    in_force = writer.add(forge.policy(policy_version="strict"))
    writer.add(forge.grant())
    if has_root_before:
        writer.add(root_record(writer))
    repeat = writer.add(forge.policy())
    if has_root_after:
        writer.add(root_record(writer))
    writer.add(forge.action())
    writer.add(root_record(writer))
    path = writer.save(tmp_path / "forged")
    assert codes(agree(path, key=writer.key)) == ["duplicate_id", "stale_policy"]
    with actum.Log.open(path, read_only=True) as log:
        document = bundle(log, "a", checkpoint=writer.checkpoint())
    assert verdicts(check(document, writer.key)) == [("unauthorized", "stale_policy")]

    # Nor does the repeat count when the maker picks it from the log and hides what came before.
    records = {it["index"]: it for it in document["records"]}
    records[repeat] = writer.disclose(repeat)
    for hidden in [first], [in_force], [first, in_force]:
        picked = document | {"records": [records[at] for at in sorted(records)]}
        report = check(without(picked, *hidden), writer.key)
        assert set(damage(report)) == {"trust_record_omitted"}


def test_a_repeated_root_is_wrong_after_a_revocation(writer, saved):
    writer.add(stale := root_record(writer), stale)
    index = writer.add(forge.revocation("later"), stale) + 1
    report = agree(saved(), key=writer.key)
    assert [(it["code"], it["index"]) for it in report["findings"]] == [("wrong_root", index)]


def test_no_bundle_is_made_on_a_wrong_root(writer, saved, bundle):
    writer.add(root_record(writer, [8]))
    with actum.Log.open(saved(), read_only=True) as log, pytest.raises(actum.Damaged, match="root"):
        bundle(log, "a", checkpoint=writer.checkpoint())


@pytest.mark.parametrize("body", [{}, {"root": "A" * 64}, {"root": "0" * 62}, {"root": 0}])
def test_a_root_that_is_no_hash_is_malformed(body, writer, saved):
    writer.add(forge.Record(forge.ROOT, body))
    assert codes(agree(saved(), key=writer.key)) == ["malformed_record"]


@pytest.mark.parametrize("has_earlier_root", [False, True])
def test_a_missing_root_is_no_damage_and_hides_nothing(
    has_earlier_root, writer, saved, bundle, check
):
    if has_earlier_root:
        writer.add(root_record(writer))
    index = writer.add(forge.revocation("later"))
    path = saved()
    assert codes(agree(path, key=writer.key)) == ["revoked"]
    with actum.Log.open(path, read_only=True) as log:
        document = bundle(log, "a", checkpoint=writer.checkpoint())
    targets = [it["target"] for it in bodies(document, forge.REVOCATION)]
    assert targets == (["g", "later"] if has_earlier_root else ["other", "g", "later"])
    assert verdicts(check(document, writer.key)) == [("unauthorized", "revoked")]
    for hidden in 8, index:
        assert damage(check(without(document, hidden), writer.key)) == ["revocation_omitted"]


def call(log, link_id):
    return log.agent(link_id).act("ledger.read").action_id


def append_row(log, link_id):
    log.append([{"tool": "ledger.read", "args": {}, "delegation_chain": [link_id]}])
    return list(log.actions())[-1].action_id


@pytest.mark.parametrize("act", [call, append_row])
def test_a_change_of_the_logs_key_gets_a_root_and_cannot_be_left_out(
    act, log, agent, bundle, check
):
    key = log.verifier_key
    add_strangers(log, [0])
    before = act(log, agent.id)
    rotation = log.size
    keys.rotate(log)
    assert [it.index for it in log.records(kind="root", start=rotation)] == [rotation + 1]
    assert verdicts(check(bundle(log, before), key)) == [("authorized", None)]

    after = act(log, agent.id)
    add_strangers(log, [1])
    for action_id in before, after:
        document = bundle(log, action_id)
        assert verdicts(check(document, key)) == [("authorized", None)]
        assert [it["change"] for it in bodies(document, KEY)] == ["rotate"]
        assert damage(check(without(document, rotation), key)) == ["trust_record_omitted"]
    assert agree(log.path, key=key, every_seal=True)["ok"]


@pytest.mark.parametrize("is_bulk", [False, True])
def test_a_log_of_format_1_gets_roots_once_it_is_written_to(is_bulk, tmp_path, home, bundle, check):
    key = (GOLDEN / "vkey").read_text().strip()
    folder = home / "logs" / sha256(key.encode())[:16].hex()
    folder.mkdir(parents=True)
    shutil.copy(GOLDEN / "test-key.pem", folder / f"{key.split('+')[1]}.pem")
    with actum.Log.open(shutil.copytree(GOLDEN / "log", tmp_path / "old")) as log:
        size, denied = log.size, next(log.actions(start=9))
        if is_bulk:
            log.append([{"tool": "pay", "args": {}, "delegation_chain": ["g"]}])
        else:
            log.agent("g").act("pay")
        [action] = log.actions(start=size)
        assert [it.index for it in log.records(kind="root")] == [action.index - 1]
        add_strangers(log, [0])
        new, old = bundle(log, action.action_id), bundle(log, denied.action_id)
    assert agree(log.path, key=key, every_seal=True)["ok"]

    assert verdicts(check(new, key)) == [("authorized", None)]
    assert bodies(new, forge.REVOCATION) == []
    assert len(bodies(new, forge.CLOCK)) == 1

    # An action of format 1 has no root of its own, so the counters vouch for all before it.
    assert verdicts(check(old, key)) == [("denied", "revoked")]
    assert [it["index"] for it in old["maps"]] == [old["records"][-1]["index"]]
    assert "stranger" not in json.dumps(old)
    assert damage(check(without(old, 8), key)) == ["revocation_omitted"]
