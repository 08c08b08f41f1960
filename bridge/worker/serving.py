"""The process behind a shim: frames in on stdin, frames out on stdout, until stdin ends.

Each frame is answered in a thread of its own, so that a slow session does not hold up the others.
"""

import gc
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from functools import cache, partial
from typing import TYPE_CHECKING, BinaryIO

from bridge.worker import frames
from bridge.worker.answering import Worker
from jev_transform.service.process import tidy_before_exit

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

PIECE_BYTES = 2**16
PARTING_S = 0.5
"""When stdin ends, frames that are still being answered get this long to finish."""


def serve() -> None:
    # Ctrl-C reaches the host's children too. Whether it ends the session is for the host to say.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sink, sys.stdout = sys.stdout.buffer, sys.stderr
    source = os.fdopen(sys.stdin.fileno(), "rb", PIECE_BYTES)
    writing = threading.Lock()

    def send(frame: frames.FromWorker) -> None:
        with writing, suppress(OSError):  # The host has gone, and stdin is about to say so.
            sink.write(frames.encode(frame))
            sink.flush()

    # A session is very many small objects that stay, and looking among them for garbage only takes time.
    gc.set_threshold(100_000)
    worker, answering = Worker(send), list["Future[None]"]()
    for work in filter(None, map(worker.accept, iter(partial(_next_line, source), b""))):
        answering = [*(each for each in answering if not each.done()), _threads().submit(work)]
        del work  # It holds the frame, which can be a whole session, and the next one may be hours away.
    deadline = time.monotonic() + PARTING_S
    for each in answering:
        with suppress(TimeoutError):
            each.exception(deadline - time.monotonic())
    tidy_before_exit()
    os._exit(0)  # An ordinary exit would wait for a thread that is still looking up or asking the judge.


@cache
def _threads() -> "Executor":
    from concurrent.futures import ThreadPoolExecutor  # The answer to a hello need not wait for it.

    return ThreadPoolExecutor(sys.maxsize)  # An idle thread is used again, which is quicker than starting one.


def _next_line(source: BinaryIO) -> bytearray:
    """Empty at the end of the input. An over-long line comes cut short, to be refused, and its rest is skipped.

    A line can be a whole session. Reading it in one call would take twice its size in memory.
    """
    line = bytearray()
    while piece := source.readline(PIECE_BYTES):
        if len(line) <= frames.LARGEST_FRAME:
            line += piece
        if line.isspace():
            line.clear()
        elif piece.endswith(b"\n"):
            break
    return line
