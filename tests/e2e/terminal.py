"""Runs a program on a pseudo-terminal, and reads its screen as a user would see it."""

import fcntl
import os
import pty
import re
import select
import signal
import struct
import subprocess
import termios
import time
from contextlib import suppress

import pyte

PATIENCE_S = 90
ENTER, ESCAPE = "\r", "\x1b"

# Questions and options for newer terminals, which pyte would print as text or fail on.
_UNKNOWN = re.compile(rb"\x1b[P_].*?\x1b\\|\x1b\[[>=<?][\d;]*[mnuqc]|\x1b\[[?\d;]*(?:\$p| q)", re.DOTALL)


class Terminal:
    def __init__(self, command, cwd, env, columns=160, rows=40):
        self.screen = pyte.Screen(columns, rows)
        self.text = ""
        self._stream = pyte.ByteStream(self.screen)
        self._pty, theirs = pty.openpty()
        self._set_size(columns, rows)
        env = env | {"TERM": "xterm-256color", "COLORTERM": "truecolor", "LANG": "C.UTF-8", "PWD": str(cwd)}
        streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
        self._process = subprocess.Popen(command, cwd=cwd, env=env, start_new_session=True, **streams)
        os.close(theirs)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        """Ends the program, and then whatever it left running in its own process group."""
        self._process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(3)
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        os.close(self._pty)

    def resize(self, columns, rows):
        self.screen.resize(rows, columns)
        self._set_size(columns, rows)
        self._process.send_signal(signal.SIGWINCH)

    def type(self, keys):
        os.write(self._pty, keys.encode())
        self.watch(0.2)

    def enter(self, text):
        """A key that follows at once would be taken for part of a paste."""
        self.type(text)
        self.watch(0.5)
        self.type(ENTER)

    def watch(self, seconds):
        """Takes in all that the program draws in this time."""
        drawn, end = b"", time.monotonic() + seconds
        while select.select([self._pty], [], [], max(0.02, end - time.monotonic()))[0]:
            drawn += os.read(self._pty, 2**16)
            if time.monotonic() > end + 0.5:
                break
        self._stream.feed(_UNKNOWN.sub(b"", drawn))
        if self.screen.dirty:
            self.screen.dirty.clear()
            self.text = "\n".join(line.rstrip() for line in self.screen.display)

    def wait_until(self, condition, what):
        deadline = time.monotonic() + PATIENCE_S
        while not (found := condition()):
            assert time.monotonic() < deadline, f"waited in vain for {what}:\n{self.text}"
            self.watch(0.2)
        return found

    def wait_for(self, pattern):
        return self.wait_until(lambda: re.search(pattern, self.text), repr(pattern))

    def wait_for_no(self, pattern):
        self.wait_until(lambda: not re.search(pattern, self.text), f"{pattern!r} to go")

    def _set_size(self, columns, rows):
        fcntl.ioctl(self._pty, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))
