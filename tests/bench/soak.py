"""Many sessions through two real shims and their workers, with seeded faults of every kind.

The driver checks each request: it does not fail, and its prefix changes only by a cut or by a restore that was asked
for. Sessions end and others begin, so memory and the ledger have a level to settle at.
"""

import itertools
import random
import sqlite3
import time
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field

from jev_transform.store.ledger import DAY_S, Ledger, ledger_path
from jev_transform.store.review import restore
from tests.bench.hosting import report
from tests.doubles.jev import JevDouble
from tests.doubles.server import Response
from tests.plugin_shim.driver import Host, megabytes_of
from tests.plugin_shim.messages import command, output, prompt
from tests.plugin_shim.rules import MARKER, results

STEPS_A_SESSION = range(14, 26)
JEV_FAILURES = [Response(500, {}), Response(429, {}), Response(200, b"not JSON"), Response(0)]
SETTINGS = {"JEV_COMPACTION_THRESHOLD": "1000", "JEV_CACHE_TTL_S": "300", "JEV_RETRIES": "0", "JEV_PAUSE_MS": "100"}


@dataclass
class Conversation:
    name: str
    host: Host
    steps: int
    history: list = field(default_factory=lambda: [prompt()])
    sent: list = field(default_factory=list)

    def markers(self):
        """By the id of their part."""
        return {part: match["id"] for part, text in results(self.sent).items() if (match := MARKER.search(text))}


class Soak:
    """`rarity` is the number of requests for each kill of a worker. The other faults are in proportion."""

    def __init__(self, folder, jev, seed, sessions, rarity):
        self.random, self.rarity, self.counts = random.Random(seed), rarity, Counter()
        self.hosts = [Host(folder / f"host{number}", jev.env | SETTINGS, faulty=True) for number in range(2)]
        self._names = itertools.count()
        self._live = [self._begin() for _ in range(sessions)]
        self._lock, self._locked_for, self._jev_failures = None, 0, []
        jev.score = lambda question: (0.1, 0.1) if "job3" in question else (0.9, 0.1)
        jev.interfere = lambda _: self._jev_failures.pop() if self._jev_failures else None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._unlock()
        for host in self.hosts:
            host.stop()

    def run(self, requests):
        faults = {self._kill: 1, self._lock_ledger: 0.25, self._jump_clock: 4, self._restore: 4, self._fail_jev: 1}
        for _ in range(requests):
            place = self.random.randrange(len(self._live))
            conversation = self._live[place]
            for fault, weight in faults.items():
                if self.random.random() < weight / self.rarity:
                    fault(conversation)
            self._request(conversation)
            self._locked_for -= 1
            if self._locked_for <= 0:
                self._unlock()
            if len(conversation.history) >= conversation.steps and not self._lock:
                self._end(conversation)
                self._live[place] = self._begin()

    def megabytes(self):
        """Of the shims, of their workers, and of the ledger."""
        for host in self.hosts:
            host.wait_out_back_off()
            host.request([prompt()], "probe")
        shims = sum(host.call("memory") for host in self.hosts) / 2**20
        return shims, sum(megabytes_of(host.workers[-1]) for host in self.hosts), ledger_path().stat().st_size / 2**20

    def _begin(self):
        host = self.random.choice(self.hosts)
        return Conversation(f"session{next(self._names)}", host, self.random.choice(STEPS_A_SESSION))

    def _request(self, conversation):
        conversation.host.ledger_is_held = self._lock is not None
        name = f"{conversation.name}-job{len(conversation.history)}"
        conversation.history.append(prompt("Go on.") if self.random.random() < 0.1 else command(name, output(name, 30)))
        before, conversation.sent = (
            conversation.sent,
            conversation.host.request(conversation.history, conversation.name),
        )
        self.counts["requests"] += 1
        self.counts["changed prefixes"] += conversation.sent[: len(before)] != before

    def _end(self, conversation):
        """Every marker is recalled. Then the user deletes the session, or leaves it for months."""
        host, originals = conversation.host, results(conversation.history)
        host.wait_out_back_off()
        for part, marker in conversation.markers().items():
            assert host.recall(marker, conversation.name) == originals[part]
            self.counts["recalls"] += 1
        host.leave(conversation.name)
        if self.random.random() < 0.5:
            host.call("delete", session=conversation.name)
        else:
            with closing(sqlite3.connect(ledger_path(), timeout=30)) as db, db:
                db.execute("UPDATE sessions SET seen = ? WHERE id = ?", [time.time() - 365 * DAY_S, conversation.name])

    def _kill(self, conversation):
        host = conversation.host
        host.set_worker_clock(self.random.choice([0, 0, 0, -91, 91]) * DAY_S)
        host.wait_out_back_off()
        if self.random.random() < 0.5:
            host.arm(self.random.choice(["dies before a commit", "dies during a commit", "dies after a commit"]))
        elif host.workers:
            host.kill_worker()
        self.counts["kills"] += 1

    def _lock_ledger(self, _):
        if not self._lock and self.counts["recalls"]:
            self._lock, self._locked_for = sqlite3.connect(ledger_path(), timeout=30), self.random.randrange(5, 30)
            self._lock.execute("BEGIN EXCLUSIVE")
            self.counts["locks"] += 1

    def _unlock(self):
        if self._lock:
            self._lock.close()
            self._lock = None

    def _jump_clock(self, conversation):
        conversation.host.call("jump", ms=self.random.choice([-91, 0, 2, 2, 91]) * DAY_S * 1000)
        self.counts["clock jumps"] += 1

    def _restore(self, conversation):
        if not self._lock and (markers := conversation.markers()):
            part = self.random.choice(sorted(markers))
            with closing(Ledger(ledger_path(), patience_ms=30_000)) as ledger:
                restore(ledger, markers[part], conversation.name)
            conversation.host.expect_back(part, conversation.name)
            self.counts["restores"] += 1

    def _fail_jev(self, _):
        self._jev_failures = [self.random.choice(JEV_FAILURES)] * 2
        self.counts["failures of Jev"] += 1


def long_soak(files):
    with JevDouble() as jev, Soak(files.small.parent, jev, seed=1, sessions=50, rarity=150) as soak:
        sizes = []
        for _ in range(20):
            soak.run(500)
            sizes.append(soak.megabytes())
            jev.received.clear(), jev.replies.clear()
    print("ok   soak:", ", ".join(f"{count:,} {what}" for what, count in soak.counts.items()))
    for what, own in zip(("shims' memory", "workers' memory", "ledger"), zip(*sizes, strict=True), strict=True):
        middle, last = max(own[5:10]), max(own[15:])
        report(f"soak: {what}, most in the last quarter / in the second", last / middle, 1.25, f"{last:.1f} MB")
