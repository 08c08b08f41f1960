"""The real worker, which misbehaves once when the file named on its command line says how."""

import json
import os
import signal
import sqlite3
import sys
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

from bridge.worker import frames
from bridge.worker.serving import serve
from jev_transform import engine
from jev_transform.policy.plan import plan

FAULT = Path(sys.argv[1])
CLOCK = FAULT.with_name("clock")
pipe, connect = sys.stdout.buffer, sqlite3.connect


def due(fault):
    armed = FAULT.exists() and FAULT.read_text() == fault
    if armed:
        FAULT.unlink()
    return armed


def die():
    signal.raise_signal(signal.SIGKILL)


def say(data):
    pipe.write(data)
    pipe.flush()


def watched_connection(*arguments, **options):
    connection, inserted = connect(*arguments, **options), []

    def before(statement):
        if statement.startswith("INSERT INTO cuts"):
            inserted.append(statement)
            if due("dies before a commit"):
                die()
        if statement == "COMMIT" and inserted and due("dies during a commit"):
            die()

    # With a one-page cache, a transaction reaches the file before it is committed.
    with suppress(sqlite3.OperationalError):  # The file may be locked.
        connection.executescript("PRAGMA busy_timeout = 0; PRAGMA cache_size = 1")
    connection.set_trace_callback(before)
    return connection


def slow_plan(*arguments):
    if due("plans slowly"):
        time.sleep(60)
    return plan(*arguments)


def before_edits(frame):
    if due("dies after a commit"):
        die()
    if due("is stopped"):
        signal.raise_signal(signal.SIGSTOP)
    if due("writes garbage"):
        say(b"\xff\x00Traceback (most recent call last):\n")
    if due("writes half a frame"):
        say(frame[: len(frame) // 2])
        die()
    if due("floods stderr"):
        sys.stderr.write("noise " * 5_000_000)
    if due("answers late"):
        time.sleep(10)


def write(frame):
    value = json.loads(frame)
    if value["type"] == "edits":
        before_edits(frame)
        if due("edits what is not there"):
            frame = json.dumps({**value, "edits": [{"action": "remove", "message": 10**6}]}).encode() + b"\n"
    say(frame)
    if value["type"] == "edits" and due("never ends a line"):
        while True:
            say(b"x" * 2**20)


frames.PROTOCOL += int(os.environ.get("PROTOCOL_STEP", 0))
if CLOCK.exists():
    ahead_s, real_time = float(CLOCK.read_text()), time.time
    time.time = lambda: real_time() + ahead_s
engine.plan = slow_plan
sqlite3.connect = watched_connection
sys.stdout = SimpleNamespace(buffer=SimpleNamespace(write=write, flush=pipe.flush))
serve()
