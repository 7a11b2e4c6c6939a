"""Faults one after another under load, and the promises that must hold through them."""

import itertools
import shutil
import signal
import threading
import time
from collections import Counter, defaultdict

import actum
from steady import wait_for

BUDGET = 5


class Storm:
    def __init__(self, cluster, postgres, relay, workers=4):
        self.cluster, self.postgres, self.relay = cluster, postgres, relay
        self.receipts, self.errors, self.ended = [], [], []
        self.pauses = defaultdict(list)
        """For each kind of fault, the longest that a call waited in each, in seconds."""
        self._waits, self._stop = [], threading.Event()
        grant = cluster.admin.grant
        agents = [grant("user:a", f"agent:{n}", "search:read") for n in range(workers)]
        self._calls = [0] * workers
        self._threads = [threading.Thread(target=self._work, args=it) for it in enumerate(agents)]

    def _work(self, number, agent):
        try:
            own = self.cluster.connect(agent.token)
            agent = own.agent()
            for call in itertools.takewhile(lambda _: not self._stop.is_set(), itertools.count()):
                began = time.monotonic()
                # Every fifth call is a sub-agent's, whose token is made while the faults strike.
                caller = agent if call % 5 else agent.handoff("agent:child", "search:read")
                receipt = caller.act("search", {"worker": number, "call": call})
                caller.finish(receipt, call)
                self.receipts.append(receipt)
                self._waits.append(time.monotonic() - began)
                self._calls[number] += 1
                time.sleep(0.005)
        except Exception as error:
            self.errors.append(error)

    def _wait_for_calls(self):
        before = list(self._calls)
        wait_for(
            lambda: self.errors or all(n > m + 2 for n, m in zip(self._calls, before, strict=True))
        )
        assert not self.errors

    def lose_the_leader(self, leader):
        leader.stop(signal.SIGKILL)
        shutil.rmtree(leader.folder)
        self._wait_for_calls()
        leader.start()

    def stop_and_wake_the_leader(self, leader):
        leader.process.send_signal(signal.SIGSTOP)
        wait_for(self.cluster.other(leader).leads)
        self._wait_for_calls()
        self._end_some_authority()
        leader.process.send_signal(signal.SIGCONT)

    def crash_the_database(self, leader):
        self.postgres.stop()
        self.postgres.start()

    def cut_a_commit_that_lands(self, leader):
        self.relay.cut_next_commit(lands=True)
        wait_for(lambda: not self.relay.cuts)

    def cut_a_commit_that_is_lost(self, leader):
        self.relay.cut_next_commit(lands=False)
        wait_for(lambda: not self.relay.cuts)

    def restart_the_leader(self, leader):
        assert leader.stop() == 0
        self._wait_for_calls()
        leader.start()

    FAULTS = (
        lose_the_leader,
        stop_and_wake_the_leader,
        crash_the_database,
        cut_a_commit_that_lands,
        cut_a_commit_that_is_lost,
        restart_the_leader,
    )

    def _end_some_authority(self):
        admin, budgets = (
            self.cluster.admin,
            [{"scope": "payments:write", "sum": "amount", "max": BUDGET}],
        )
        revoked = admin.grant("user:a", "agent:revoked", "payments:write")
        spent = admin.grant("user:a", "agent:spent", "payments:write", budgets=budgets)
        self.receipts.append(spent.act("pay", {"amount": BUDGET}))
        admin.revoke(revoked.id)
        self.ended += [(revoked, "revoked"), (spent, "budget_exceeded")]

    def _check_it_stays_ended(self, ended):
        for agent, code in ended:
            try:
                agent.act("pay", {"amount": 1})
            except actum.Denied as refusal:
                assert refusal.code == code
            else:
                raise AssertionError(f"{agent.id} works again")

    def run(self, count):
        for thread in self._threads:
            thread.start()
        try:
            for fault in itertools.islice(itertools.cycle(self.FAULTS), count):
                self._wait_for_calls()
                leader, first = self.cluster.leader(), len(self._waits)
                self._end_some_authority()
                fault(self, leader)
                self._check_it_stays_ended(self.ended[-4:])
                self._wait_for_calls()
                self.pauses[fault.__name__].append(max(self._waits[first:]))
        finally:
            self._stop.set()
            for thread in self._threads:
                thread.join()
        assert not self.errors
        self._check_it_stays_ended(self.ended)
        self.cluster.settle()
        for host in self.cluster.hosts:
            self._check_folder(host)

    def _check_folder(self, host):
        key = self.cluster.admin.verifier_key
        assert actum.verify(host.folder, key=key, every_seal=True).ok
        with host.read() as log:
            actions = [it for it in log.actions() if it.verdict == "authorized"]
            places = {action.action_id: action.index for action in actions}
            assert len(places) == len(actions)
            assert places == {receipt.action_id: receipt.index for receipt in self.receipts}
            outcomes = Counter(it.action_id for it in log.records(kind="outcome"))
            assert outcomes == Counter(it.action_id for it in actions if it.tool == "search")
            # A seal that conflicted with any other would be over a root that this log never had.
            for receipt in self.receipts:
                given, own = receipt.proof, log.prove(receipt.index)
                assert (given.size, given.root) == (own.size, own.root)
