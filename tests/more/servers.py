"""Starts the real servers that `make test-more` installs, on loopback, with a scratch home and no environment."""

import os
import socket
import subprocess
import time
from contextlib import suppress

import httpx
import redis

from tests.paths import ROOT, WORKER

MORE = ROOT / ".more"
START_S = 150


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Program:
    """Subclasses give `is_ready`. Use one as a context manager."""

    def __init__(self, folder, command, env=None):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.command = folder, [str(each) for each in command]
        self.env = {"HOME": str(folder), "PATH": os.defpath, **(env or {})}

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    @property
    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def start(self):
        with (self.folder / "log").open("a") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self.process = subprocess.Popen(self.command, cwd=self.folder, env=self.env, **streams)
        deadline = time.monotonic() + START_S
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.HTTPError, redis.RedisError):
                if self.is_ready():
                    return
            time.sleep(0.1)
        self.stop()
        raise AssertionError(f"{self.command[0]} did not start:\n{self.log[-3000:]}")

    def stop(self):
        self.process.terminate()
        try:
            self.process.wait(30)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()


class Redis(Program):
    """It keeps its values when it is stopped and started again."""

    PASSWORD = "made-up-redis-password"

    def __init__(self, folder):
        port = free_port()
        options = ["--bind", "127.0.0.1", "--port", port, "--requirepass", self.PASSWORD]
        super().__init__(folder, [MORE / "servers" / "bin" / "redis-server", *options])
        self.url = f"redis://:{self.PASSWORD}@127.0.0.1:{port}/0"
        self.client = redis.Redis.from_url(self.url)

    def is_ready(self):
        return self.client.ping()

    def values(self):
        return {key: self.client.get(key) for key in self.client.scan_iter(_type="string")}


class Llama(Program):
    """llama-server with Qwen's tokenizer. `template` names a chat template that comes with llama.cpp."""

    def __init__(self, folder, window, template="Qwen-Qwen3-0.6B"):
        port, models = free_port(), MORE / "models"
        options = ["--model", models / "tiny.gguf", "--ctx-size", window, "--host", "127.0.0.1", "--port", port]
        options += ["--threads", 1, "--parallel", 1, "--flash-attn", "on", "--cache-ram", 0, "--no-warmup", "--jinja"]
        options += ["--chat-template-file", models / "templates" / f"{template}.jinja"]
        super().__init__(folder, [MORE / "servers" / "bin" / "llama-server", *options])
        self.url = f"http://127.0.0.1:{port}"
        self.client = httpx.Client(base_url=self.url, trust_env=False, timeout=120)

    def is_ready(self):
        return self.client.get("/health").is_success


class Serve(Program):
    """`jev-compaction serve`, with no settings."""

    def __init__(self, folder, upstream):
        super().__init__(folder, [WORKER, "serve", "--upstream", upstream])

    def is_ready(self):
        self.url = next((line for line in self.log.splitlines() if line.startswith("http://127.0.0.1:")), "")
        return self.url
