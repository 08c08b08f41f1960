"""The real shim under Bun, with the real worker behind it. Every request is checked against the rules."""

import itertools
import json
import os
import shlex
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from collections import defaultdict
from concurrent.futures import Future
from contextlib import closing, suppress
from pathlib import Path

from jev_transform.store.ledger import ledger_path
from tests.paths import BUN, SHIM, WORKER
from tests.plugin_shim.rules import Rules

HERE = Path(__file__).parent
MODEL = {"limit": {"context": 2_000_000, "output": 8000}, "cost": {"input": 3, "cache": {"read": 0.3, "write": 3.75}}}
PATIENCE_S = 60


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_running(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


def megabytes_of(pid):
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(pid)])) / 1024


class Host:
    """`faulty` puts `faulty_worker.py` around the worker; `prelude` is shell code that runs before it."""

    def __init__(self, folder, env, *, shim=SHIM, model=MODEL, faulty=False, prelude=""):
        self.folder, self.project = folder, folder / "project"
        self.project.mkdir(parents=True, exist_ok=True)
        self.logs, self.toasts = [], []
        self._rules = defaultdict(lambda: Rules(shaping=env.get("JEV_SHAPE") == "1"))
        self._command = [BUN, HERE / "host.mjs", shim, json.dumps(model)]
        self._ids, self._waiting, self._writing = itertools.count(), {}, threading.Lock()
        worker = [sys.executable, str(HERE / "faulty_worker.py"), str(folder / "fault")] if faulty else [str(WORKER)]
        launcher = folder / "worker"
        launcher.write_text(f'#!/bin/sh\necho $$ >> "$0.pids"\n{prelude}\nexec {shlex.join(worker)} "$@"\n')
        launcher.chmod(0o700)
        self.env = {"HOME": os.environ["HOME"], "PATH": os.defpath, "JEV_WORKER": str(launcher), **env}
        self.ledger, self.ledger_is_held = ledger_path(), False
        self.start()

    def start(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen(self._command, cwd=self.project, env=self.env, **pipes)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def stop(self):
        self.process.stdin.close()
        self._reader.join(PATIENCE_S)
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()

    def restart(self):
        self.stop()
        self.start()

    def call(self, command, **given):
        number = next(self._ids)
        self._waiting[number] = Future()
        with self._writing:
            self.process.stdin.write(json.dumps({"id": number, "command": command, **given}).encode() + b"\n")
            self.process.stdin.flush()
        reply = self._waiting[number].result(PATIENCE_S)
        del self._waiting[number]
        assert "thrown" not in reply
        return reply.get("result")

    def request(self, history, session="one", **options):
        """The messages as the model would get them."""
        messages = [{**message, "info": {**message["info"], "sessionID": session}} for message in history]
        sent = self.call("request", session=session, messages=messages, **options)
        for message in sent:
            del message["info"]["sessionID"]
        self._rules[session].check(history, sent, self.rows(session), summary=options.get("summary", False))
        return sent

    def recall(self, query, session="one"):
        return self.call("recall", session=session, query=query)

    def guard(self, tool, arguments, session="one"):
        """The refusal, or None if the call may run."""
        return self.call("guard", session=session, tool=tool, args=arguments)

    def expect_back(self, part, session="one"):
        """The user has asked for this result's original, so the rules let it return."""
        self._rules[session].restored.add(part)

    def leave(self, session):
        self.call("leave", session=session)
        del self._rules[session]

    def rows(self, session="one"):
        """The session's cuts in the ledger, or None if it cannot be read. Reading takes no lock."""
        if self.ledger_is_held:  # Closing the file here would release the lock that this process holds on it.
            return None
        with suppress(sqlite3.Error), closing(sqlite3.connect(f"file:{self.ledger}?immutable=1", uri=True)) as db:
            return set(db.execute("SELECT * FROM cuts WHERE session = ?", [session]))
        return None

    def arm(self, fault):
        """The faulty worker commits this fault once, at its next chance."""
        (self.folder / "fault").write_text(fault)

    def set_worker_clock(self, ahead_s):
        """The faulty worker's clock is this far ahead, from its next start."""
        (self.folder / "clock").write_text(str(ahead_s))

    def kill_worker(self):
        """Returns when the shim has had the chance to notice."""
        pid = self.workers[-1]
        if is_running(pid):
            os.kill(pid, signal.SIGKILL)
        wait_until(lambda: not is_running(pid))
        self.call("hooks")

    def wait_out_back_off(self):
        self.call("skip", ms=600_000)

    @property
    def workers(self):
        """The process ids of all that the shim has started."""
        path = self.folder / "worker.pids"
        return [int(pid) for pid in path.read_text().split()] if path.exists() else []

    @property
    def warnings(self):
        return [log["message"] for log in self.logs if log["level"] == "warn"]

    def _read(self):
        for line in self.process.stdout:
            said = json.loads(line)
            if "id" in said:
                self._waiting[said["id"]].set_result(said)
            elif "log" in said:
                self.logs.append(said["log"])
            else:
                self.toasts.append(said["toast"])
