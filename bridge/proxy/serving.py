"""Runs the proxy on a loopback port, in a thread of its own."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import NamedTuple

import uvicorn

from bridge.hosts.records import record_of
from bridge.proxy.app import Proxy
from bridge.proxy.prices import store_prices, stored_prices, with_prices
from bridge.proxy.pruning import Pruning
from bridge.proxy.services import Services
from bridge.proxy.upstream import Upstream
from jev_transform.config.settings import Settings
from jev_transform.errors import InputError, SettingsError
from jev_transform.library.gateway import Gateway
from jev_transform.log import Log
from jev_transform.provider.model import Model
from jev_transform.service.front_end import FrontEnd
from jev_transform.service.process import service
from jev_transform.store.database import PATIENCE_MS

KEEP_ALIVE_S = 3600
"""A client that reuses a connection at the moment when we close it would see an error."""


class Running(NamedTuple):
    url: str
    services: Services


@contextmanager
def proxy_to(
    url: str,
    host: str,
    settings: Settings,
    show: Log,
    *,
    port: int = 0,
    token: str = "",
    directory: str = "",
    model_named: Callable[[str], Model] | None = None,
) -> Iterator[Running]:
    """Listens for as long as the block lasts. `model_named` is for a client that summarises at a size that it knows."""
    upstream, front_end = Upstream(url), FrontEnd(service(PATIENCE_MS), host, settings, show, directory=directory)
    front_end.keeps_records = True
    if model_named:
        front_end.record_of = record_of
    try:
        front_end.use_judge()
    except SettingsError as error:
        front_end.hold = "there is no judge"
        front_end.log("warn", str(error))
    gateway = Gateway(front_end, client_summarises=model_named is not None)
    prices = stored_prices() if model_named else {}
    pruning = Pruning(
        gateway, upstream, lambda name: with_prices(model_named(name), prices) if model_named else Model(id=name)
    )
    services = Services(pruning, token, is_launch=model_named is not None)
    try:
        listener = socket.create_server(("127.0.0.1", port), backlog=1024)
    except (OSError, OverflowError) as error:
        raise InputError(f"Port {port} cannot be used ({error}). Choose another, or leave --port out.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    quiet = {
        "log_config": None,
        "log_level": "critical",
        "access_log": False,
        "server_header": False,
        "date_header": False,
    }
    config = uvicorn.Config(
        Proxy(upstream, pruning, services),
        interface="asgi3",
        ws="none",
        lifespan="off",
        proxy_headers=False,
        timeout_keep_alive=KEEP_ALIVE_S,
        **quiet,  # type: ignore[arg-type]
    )
    server = uvicorn.Server(config)
    threading.Thread(target=server.run, args=[[listener]], name="jev-proxy", daemon=True).start()
    threading.Thread(target=_warm_up, args=[not prices], daemon=True).start()
    try:
        yield Running(f"http://127.0.0.1:{listener.getsockname()[1]}/{services.token}", services)
    finally:
        server.should_exit = True
        if model_named:
            store_prices([each.model for each in list(pruning.latest.values())], prices)


def _warm_up(needs_price_list: bool) -> None:
    """Loads what the first request needs while the client starts."""
    for name in ["httpcore", "anyio._backends._asyncio", *["jev_transform.provider.price_list"] * needs_price_list]:
        with suppress(ImportError):
            import_module(name)
