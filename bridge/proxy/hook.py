"""The command that Codex runs before each tool. It passes the call to the proxy, and prints the answer."""

import os
import sys
from contextlib import suppress
from http.client import HTTPConnection, HTTPException
from urllib.parse import urlsplit

GUARD_VARIABLE = "JEV_COMPACTION_GUARD_URL"
DEADLINE_S = 5


def relay_hook() -> None:
    """Prints nothing if there is no answer, so that the call runs."""
    url = urlsplit(os.environ.get(GUARD_VARIABLE, ""))
    with suppress(OSError, HTTPException):
        if url.port:
            connection = HTTPConnection("127.0.0.1", url.port, timeout=DEADLINE_S)
            connection.request("POST", url.path, sys.stdin.buffer.read())
            if (response := connection.getresponse()).status == 200:
                sys.stdout.buffer.write(response.read())
