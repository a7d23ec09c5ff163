"""Runs the service with Uvicorn."""

import gc
import socket
import sys
from collections.abc import Callable

import uvicorn

from troth.core.errors import InputError
from troth.core.formatting import escape_control_characters
from troth.service.app import create_app
from troth.service.auth import Tokens
from troth.service.logs import configure_logging
from troth.service.registry import ForumRegistry
from troth.service.timeouts import TimeoutHTTPProtocol

# Scoring releases the GIL hundreds of times, and under load waits one switch interval to reacquire it.
_GIL_SWITCH_INTERVAL_SECONDS = 0.0002
# In container objects. With the default, the rows of every batch trigger collections and survive them.
_GC_THRESHOLD = 20_000


def create_server_socket(host: str, port: int) -> socket.socket:
    """Return a listening IPv4 or IPv6 socket. If `port` is 0, the operating system chooses a free port."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        server_socket = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(
            f"Cannot listen on host {escape_control_characters(host)}, port {port}: {error.strerror}."
        ) from error
    # Accepted sockets inherit this. asyncio does not set it for them, because this socket's `proto` is 0, and
    # Nagle's algorithm would then delay each response body by 40 ms.
    server_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return server_socket


def create_server(registry: ForumRegistry, tokens: Tokens) -> uvicorn.Server:
    config = uvicorn.Config(
        create_app(registry, tokens),
        http=TimeoutHTTPProtocol,
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="warning",
        access_log=False,  # a request path can contain the id of a voter who asked to be erased
        timeout_graceful_shutdown=5,
    )
    return uvicorn.Server(config)


def run_server(
    registry: ForumRegistry, server_socket: socket.socket, tokens: Tokens, on_startup: Callable[[], None]
) -> None:
    """Start the background threads, call `on_startup`, and then serve requests until interrupted."""
    sys.setswitchinterval(_GIL_SWITCH_INTERVAL_SECONDS)
    configure_logging()
    server = create_server(registry, tokens)
    gc.set_threshold(_GC_THRESHOLD)
    gc.freeze()  # a full collection would scan the imported modules, and stall every request meanwhile
    with registry.run_background_threads():
        on_startup()
        server.run([server_socket])
