"""Runs the real `jev-compaction serve`."""

import os
import subprocess
from contextlib import contextmanager

from tests.paths import WORKER


@contextmanager
def serve(upstream, **variables):
    """Gives the base URL, with the process as its `process`."""
    env = {"HOME": os.environ["HOME"], "PATH": os.defpath, **variables}
    with subprocess.Popen(
        [WORKER, "serve", "--upstream", upstream], env=env, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            url = Url(process.stdout.readline().strip())
            url.process = process
            yield url
        finally:
            process.terminate()


class Url(str):
    process = None
