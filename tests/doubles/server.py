"""A loopback HTTP server that hands every JSON POST to one function."""

import json
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import zstandard


@dataclass
class Received:
    path: str
    headers: dict
    body: dict
    port: int


@dataclass
class Response:
    """`body` is JSON data, bytes, or an iterator of chunks. Status 0 drops the connection."""

    status: int = 200
    body: object = None
    headers: dict = field(default_factory=dict)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        data = self.rfile.read(int(self.headers["Content-Length"]))
        is_packed = self.headers["Content-Encoding"] == "zstd"
        body = json.loads(zstandard.ZstdDecompressor().decompressobj().decompress(data) if is_packed else data)
        headers = {name.lower(): value for name, value in self.headers.items()}
        received = Received(self.path, headers, body, self.client_address[1])
        self.server.owner.received.append(received)
        with suppress(OSError):  # the client may have given up
            self._write(self.server.owner.respond(received))

    def do_GET(self):
        page = self.server.owner.pages.get(self.path.rpartition("/")[2])
        self._write(Response(200, page) if page else Response(426 if self.headers["Upgrade"] else 404))

    def _write(self, response):
        body = json.dumps(response.body).encode() if isinstance(response.body, dict | list) else response.body or b""
        self.close_connection = not response.status or not isinstance(body, bytes)
        if not response.status:
            return
        self.send_response(response.status)
        length = {"Content-Length": len(body)} if isinstance(body, bytes) else {"Connection": "close"}
        for name, value in {"Content-Type": "application/json", **length, **response.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        for chunk in [body] if isinstance(body, bytes) else body:
            self.wfile.write(chunk)

    def log_message(self, *_):
        pass


class _Listener(ThreadingHTTPServer):
    request_queue_size = 64

    def handle_error(self, request, address):
        if not isinstance(sys.exception(), OSError):
            super().handle_error(request, address)


class Server:
    """Subclasses define `respond`. Use one as a context manager."""

    def __init__(self):
        self.received = []
        self.pages = {}
        """What a GET is answered with, by the last part of its path."""
        self.closing = threading.Event()
        self._listener = _Listener(("127.0.0.1", 0), _Handler)
        self._listener.owner = self
        self.url = f"http://127.0.0.1:{self._listener.server_port}"

    def __enter__(self):
        threading.Thread(target=self._listener.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._listener.shutdown()
        self._listener.server_close()
