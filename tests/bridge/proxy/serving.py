"""Runs the real `jev-compaction serve`."""

import json
import os
import subprocess
from contextlib import contextmanager

from tests.doubles.server import Response, Server
from tests.paths import WORKER


@contextmanager
def serve(upstream, *options, **variables):
    """Gives the base URL, with the process as its `process`."""
    env = {"HOME": os.environ["HOME"], "PATH": os.defpath, **variables}
    with subprocess.Popen(
        [WORKER, "serve", "--upstream", upstream, *options], env=env, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            url = Url(process.stdout.readline().strip())
            url.process = process
            yield url
        finally:
            process.terminate()


class Url(str):
    process = None


class Measuring(Server):
    """A provider that counts four characters as a token, and refuses a request that is over its window."""

    def __init__(self, window=10**9):
        super().__init__()
        self.window = window

    def respond(self, received):
        if (size := len(json.dumps(received.body)) // 4) > self.window:
            return Response(400, {"error": {"message": f"prompt is too long: {size} tokens > {self.window} maximum"}})
        return Response(200, {"usage": {"prompt_tokens": size, "completion_tokens": 20}})
