"""The command that Codex runs for its hooks, and Claude Code for its status line. It runs often, so it loads little.

It passes its input to the proxy of this launch, and prints the answer.
"""

import json
import os
import socket
import sys
from contextlib import suppress

PROXY_VARIABLE = "JEV_COMPACTION_PROXY"
SECRET_VARIABLE = "JEV_COMPACTION_SECRET"
UPSTREAM_VARIABLE = "JEV_COMPACTION_UPSTREAM"
"""What a launch tells its client: the proxy's URL, the key to its own routes, and any base URL that it replaced."""
OWN = ".jev"
"""With this after the token, a path is for the proxy itself."""
DEADLINE_S = 5


def relay(route: str) -> None:
    """Prints nothing if there is no answer, so that the client goes on."""
    with suppress(OSError, KeyError, ValueError):
        port, token = os.environ[PROXY_VARIABLE].removeprefix("http://127.0.0.1:").split("/")
        body, secret = sys.stdin.buffer.read(), os.environ[SECRET_VARIABLE]
        head = f"POST /{token}{OWN}/{route} HTTP/1.0\r\nAuthorization: Bearer {secret}\r\nContent-Length: {len(body)}"
        with socket.create_connection(("127.0.0.1", int(port)), DEADLINE_S) as connection:
            connection.sendall(f"{head}\r\n\r\n".encode() + body)
            status, _, answer = connection.makefile("rb").read().partition(b"\r\n\r\n")
        if status.startswith(b"HTTP/1.1 200"):
            sys.stdout.buffer.write(answer if route == "hook" else json.loads(answer).encode())
