"""Runs the real command in a process of its own."""

import os
import resource
import subprocess

from tests.paths import WORKER

MEMORY_CAP = 2**30
CPU_CAP_S = 30


def _cap():
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_CAP_S, CPU_CAP_S))


def run(*arguments, stdin=b"", **variables):
    """Under a cap on memory and on processor time. The exit status, stdout and stderr."""
    env = {"HOME": os.environ["HOME"], "PATH": os.defpath, **variables}
    done = subprocess.run([WORKER, *arguments], input=stdin, env=env, capture_output=True, preexec_fn=_cap)
    return done.returncode, done.stdout.decode(errors="replace"), done.stderr.decode(errors="replace")
